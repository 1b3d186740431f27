"""`bench` on ranges of sizes, and what `inspect` tells of an ONNX model."""

import pytest
from models import EXAMPLE
from onnx_graphs import decoder
from onnx_tools import onnx

from caffe_lite.runtime.loading import Model


@pytest.fixture
def shapes(cli, monkeypatch):
    """Those of each call's inputs."""
    onnx.save(decoder(), "decoder.onnx")
    seen, run = [], Model.run

    def noting(model, inputs, *more, **options):
        seen.append({name: array.shape for name, array in inputs.items()})
        return run(model, inputs, *more, **options)

    monkeypatch.setattr(Model, "run", noting)
    return seen


def test_named_axes_take_ranges_and_sums(cli, shapes):
    axes = "--axis", "new=1-2", "--axis", "past=0-20/5", "--axis", "total=past+new"
    out = cli("bench", "decoder.onnx", *axes, "--runs", 6)
    assert "Input ids int64[1, 1-2]\nInput mask int64[1, 1-22]\nInput past float32[1, 0-20, 4]" in out
    sizes = {(each["ids"][1], each["past"][1]) for each in shapes}
    assert len(sizes) == len(shapes) == 9
    assert sizes <= {(new, past) for new in (1, 2) for past in range(0, 21, 5)}
    assert all(each["mask"] == (1, each["ids"][1] + each["past"][1]) for each in shapes)


@pytest.mark.parametrize("command", ["bench", "profile"])
def test_a_shape_takes_ranges(cli, shapes, command):
    assert "Input data float32[1-3, 1, 28, 28]" in cli(command, EXAMPLE, "--shape", "1-3x1x28x28", "--runs", 5)
    assert {each["data"][0] for each in shapes} == {1, 2, 3}


def test_a_shape_takes_a_dtype_and_names(cli, shapes):
    cli("bench", EXAMPLE, "--shape", "data=uint8:2,1,side,side", "--axis", "side=28", "--runs", 1)
    assert shapes[0] == {"data": (2, 1, 28, 28)}


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ("new=1", "add --axis total=SIZES"),
        ("new=1 past=1 total=2 lenght=3", "no input has the axis 'lenght'"),
        ("new=1 past=total total=past+new", "in terms of itself"),
        ("new=9-3", "is not an axis"),
        ("new=1-3/0", "is not an axis"),
    ],
)
def test_bad_axes(cli, shapes, axes, message):
    assert message in cli.error("bench", "decoder.onnx", *(f"--axis={axis}" for axis in axes.split()))


def test_inspect_shows_axis_names_and_metadata(cli, shapes):
    out = cli("inspect", "decoder.onnx")
    assert "Producer tests 1.2\nOpsets ai.onnx 17, own 1\nMetadata license: MIT\nInput ids int64[batch, new]" in out
    assert "Output present float32[batch, total, 4]" in out
    out = cli("inspect", "decoder.onnx", "--shape", "past=2,3,4")
    assert "Input past float32[2, 3, 4], declared as float32[batch, past, 4]" in out
