import re
import shutil
from pathlib import Path

import pytest
from models import EXAMPLE


@pytest.mark.parametrize(
    "page",
    [
        "caffe.md",
        "concurrency.md",
        "distributed.md",
        "data.md",
        "delegates.md",
        "gradients.md",
        "gpu.md",
        "tensors.md",
        "observers.md",
        "onnx.md",
        "extending.md",
        "python-api.md",
        "predictor.md",
        "recurrent.md",
        "quantization.md",
        "reliability.md",
        "serving.md",
        "storage.md",
        "training.md",
    ],
)
def test_the_examples_in_the_reference_pages_run(python, tmp_path, page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    assert "assert" in code
    if "load_source" in code and not any(map(shutil.which, ("cc", "gcc", "clang", "cl"))):
        pytest.skip("needs a C compiler")
    if "onnx" in code:
        pytest.importorskip("onnx")
    if "delegate=" in code:
        pytest.importorskip("onnxruntime")
    if "examples/" in code:
        shutil.copytree(EXAMPLE, tmp_path / "examples" / EXAMPLE.name)
    assert python(code + "\nprint('done')") == "done"
