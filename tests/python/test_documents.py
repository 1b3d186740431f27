import re
import shutil
from pathlib import Path

import pytest
from models import EXAMPLE

DOCS = Path(__file__).parents[2] / "docs"
PAGES = {path.name: path.read_text(encoding="utf-8") for path in sorted(DOCS.glob("*.md"))}


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if "```python" in text])
def test_the_examples_in_the_reference_pages_run(python, tmp_path, page):
    text = PAGES[page]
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
