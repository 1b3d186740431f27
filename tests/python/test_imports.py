import ast
from graphlib import TopologicalSorter
from pathlib import Path

import caffe_lite.python

ROOT = Path(caffe_lite.python.__file__).parents[2]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "caffe_lite" / "python").rglob("*.py")
    if path.parent.name != "predictor"
}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                yield inner if inner in MODULES else node.module


def test_no_modules_import_each_other():
    graph = {name: MODULES.keys() & imported_by(path) for name, path in MODULES.items()}
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("caffe_lite.python.handles") < order.index("caffe_lite.python.net")
