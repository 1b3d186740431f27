import re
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
