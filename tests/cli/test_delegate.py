import numpy as np
import pytest
from harness import assert_alike
from models import BIAS, WEIGHT, X, linear, write
from onnx_tools import onnxruntime

from caffe_lite.proto.arguments import make_operator

CPU = "CPUExecutionProvider"


@pytest.fixture
def model(tmp_path):
    init, net = linear()
    net.op.extend([make_operator("NanCheck", ["y"], ["y"]), make_operator("Tanh", ["y"], ["y"])])
    np.save(tmp_path / "x.npy", X)
    return write(tmp_path / "model", (init, net))


def test_run_gives_the_providers_their_options(cli, model, monkeypatch):
    asked, original = [], onnxruntime.InferenceSession

    def noting(source, options, providers, **keywords):
        asked.append((providers, options.intra_op_num_threads))
        return original(source, options, providers, **keywords)

    monkeypatch.setattr(onnxruntime, "InferenceSession", noting)
    options = "--delegate", CPU, "--delegate-option", "shapes=a:1,b=2", "--threads", 1
    cli("run", *options, model, "-i", "x.npy", "--output", "y.npy")
    assert_alike(np.load("y.npy"), np.tanh(X @ WEIGHT.T + BIAS))
    assert asked == [([(CPU, {"shapes": "a:1,b=2"})], 1)] * 2


def test_inspect_shows_the_split(cli, model):
    shown = cli("inspect", model, "--delegate", CPU).splitlines()
    assert shown[0].endswith("Name Part Why not delegated")
    assert [line.partition(" y ")[2] for line in shown[1:4]] == ["1", "2 ONNX cannot express this operator", "3"]
    assert f"Part 1 {CPU}: 1 operator, from 'x' to 'y'" in shown
    shown = cli("inspect", model, "--delegate", CPU, "--delegate-except", "Tanh", "--shape", "2,20")
    assert "Part 2 caffe_lite: 2 operators, from 'y' to 'y'" in shown


def test_profile_times_each_part(cli, model):
    assert f"2 {CPU}" in cli("profile", model, "--delegate", CPU, "--shape", "2,20", "--runs", 1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--delegate", "Absent"], "the provider 'Absent' is missing"),
        (["--delegate-option", "a=1", "--delegate", CPU], "goes after the --delegate"),
        (["--delegate", CPU, "--delegate-option", "a"], "takes KEY=VALUE"),
        (["--delegate-except", "FC"], "none is given"),
    ],
)
@pytest.mark.parametrize("command", ["bench", "inspect"])
def test_mistakes(cli, model, command, arguments, words):
    assert words in cli.error(command, model, "-i", "x.npy", *arguments)
