import re
import shutil
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent.parent / "caffe_lite"
ORDER = ["_ext", "proto", "gpu", "ops", "graph", "runtime", "python", "onnx", "cli"]
IMPORT = re.compile(r"^\s*(?:from|c?import) caffe_lite\.(\w+)", re.MULTILINE)


@pytest.mark.parametrize("folder", [name for name in ORDER if (SOURCE / name).is_dir()])
def test_a_folder_imports_only_from_those_above_it(folder):
    below = set(ORDER[ORDER.index(folder) + 1 :])
    files = [path for path in (SOURCE / folder).rglob("*") if path.suffix in (".py", ".pyi", ".pyx", ".pxd", ".pxi")]
    assert files
    for path in files:
        assert not below & set(IMPORT.findall(path.read_text())), path


def test_every_extension_has_a_stub():
    assert [path for path in SOURCE.rglob("*.pyx") if not path.with_suffix(".pyi").exists()] == []


def test_a_source_folder_that_was_never_built_says_so(python, tmp_path):
    shutil.copytree(SOURCE, tmp_path / "caffe_lite", ignore=shutil.ignore_patterns("*.so", "*.pyd", "ops", "kernels"))
    code = "try: import caffe_lite\nexcept ImportError as error: print(error)"
    assert "has no compiled extensions" in python(code)
