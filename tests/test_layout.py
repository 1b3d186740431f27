import ast
import re
import shutil
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent.parent / "caffe_lite"
ORDER = ["_ext", "proto", "gpu", "ops", "graph", "runtime", "python", "onnx", "delegates", "quantization", "cli"]
IMPORT = re.compile(r"^\s*(?:from|c?import) caffe_lite\.(\w+)", re.MULTILINE)


@pytest.mark.parametrize("folder", [name for name in ORDER if (SOURCE / name).is_dir()])
def test_a_folder_imports_only_from_those_above_it(folder):
    below = set(ORDER[ORDER.index(folder) + 1 :])
    files = [path for path in (SOURCE / folder).rglob("*") if path.suffix in (".py", ".pyi", ".pyx", ".pxd", ".pxi")]
    assert files
    for path in files:
        assert not below & set(IMPORT.findall(path.read_text())), path


def imported_by(path, modules):
    """Imports inside functions count. Those for annotations alone don't."""
    tree = ast.parse(path.read_text())
    tree.body = [node for node in tree.body if "TYPE_CHECKING" not in ast.dump(getattr(node, "test", ast.Pass()))]
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                yield inner if inner in modules else node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_no_modules_import_each_other():
    modules = {
        ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in SOURCE.rglob("*.py")
    }
    graph = {name: modules.keys() & imported_by(path, modules) for name, path in modules.items()}
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("caffe_lite.graph.compiler") < order.index("caffe_lite.runtime.predictor")


def test_every_extension_has_a_stub():
    assert [path for path in SOURCE.rglob("*.pyx") if not path.with_suffix(".pyi").exists()] == []


def test_a_source_folder_that_was_never_built_says_so(python, tmp_path):
    shutil.copytree(SOURCE, tmp_path / "caffe_lite", ignore=shutil.ignore_patterns("*.so", "*.pyd", "ops", "kernels"))
    code = "try: import caffe_lite\nexcept ImportError as error: print(error)"
    assert "has no compiled extensions" in python(code)
