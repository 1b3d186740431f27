"""A name that Caffe2 has is either here or called unsupported; only others are taken for typos."""

import runpy
import traceback
from functools import partial
from pathlib import Path

import pytest

from caffe_lite import functional
from caffe_lite.python import cnn, core, workspace

ROOT = Path(__file__).parents[2]
ATTEMPTS = [
    lambda name: getattr(core.Net("net"), name),
    lambda name: getattr(core.BlobReference("x"), name),
    lambda name: getattr(cnn.CNNModelHelper(), name),
    lambda name: getattr(functional, name),
    lambda name: workspace.RunOperatorOnce(core.CreateOperator(name, [], "y")),
]


def shown(attempt, name):
    """With what Python itself adds to the message."""
    with pytest.raises((AttributeError, RuntimeError)) as caught:
        attempt(name)
    return traceback.format_exception(caught.value)[-1].lower()


@pytest.mark.parametrize("attempt", ATTEMPTS)
def test_operators(attempt):
    real, typo = shown(attempt, "ATen"), shown(attempt, "ATna")
    assert ("unsupported" in real, "did you mean" in real) == (True, False)
    assert ("unsupported" in typo, "did you mean" in typo) == (False, True)


def test_methods_and_functions():
    for owner, name in [
        (cnn.CNNModelHelper(), "add_param_DEPRECATED"),
        (workspace, "StartMint"),
        (workspace.C, "NNGraph"),
    ]:
        text = shown(partial(getattr, owner), name)
        assert ("unsupported" in text, "did you mean" in text, hasattr(owner, name)) == (True, False, False)
    assert "has no attribute 'feedblobb'" in shown(partial(getattr, workspace), "FeedBlobb")


def test_imports(python):
    statements = {
        "from caffe_lite.python import layers": "ImportError caffe2.python.layers",
        "from caffe_lite.python.workspace import StartMint": "ImportError caffe2.python.workspace.StartMint",
        "caffe_lite.compat.install(); import caffe2.python.nomnigraph": "ModuleNotFoundError caffe2.python.nomnigraph",
        "import caffe2.contrib.nccl": "ModuleNotFoundError caffe2.contrib",
        "from caffe2.python import layer_model_helper": "ImportError caffe2.python.layer_model_helper",
        "from caffe2.proto import torch_pb2": "ImportError caffe2.proto.torch_pb2",
        "from caffe2.python import brew; brew.video_input": "AttributeError caffe2.python.brew.video_input",
    }
    code = f"""
import caffe_lite.compat
for statement in {list(statements)}:
    try:
        exec(statement)
    except Exception as error:
        print(type(error).__name__, error)
"""
    for line, expected in zip(python(code).splitlines(), statements.values(), strict=True):
        kind, name = expected.split()
        assert line == f"{kind} caffe_lite does not provide {name}; its docs/compatibility.md lists what is unsupported"


def test_the_page_lists_what_is_lacking():
    pytest.importorskip("onnx")
    pytest.importorskip("pydot")
    script = runpy.run_path(str(ROOT / "scripts" / "generate_unsupported_docs.py"))
    current = script["page"]() == script["PAGE"].read_text(encoding="utf-8")
    assert current, "run scripts/generate_unsupported_docs.py"
