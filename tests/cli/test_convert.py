import shutil
from pathlib import Path

import numpy as np
import pytest
from models import EXAMPLE

import caffe_lite
from caffe_lite.python import workspace

pytest.importorskip("onnx")

SNEAKER = EXAMPLE / "sneaker.npy"


def test_every_verb_takes_what_convert_writes(cli, tmp_path):
    assert "data float32[?, 1, ?, ?]" in cli("convert", EXAMPLE, "free.onnx")
    assert "data float32[?, 1, 28, 28]" in cli("convert", EXAMPLE, "m.onnx", "--input", SNEAKER)
    shutil.copy(EXAMPLE / "labels.txt", tmp_path)
    assert "7 Sneaker" in cli("run", "m.onnx", "--input", SNEAKER, "--top", 1)
    assert "data float32[1, 1, 28, 28]" in cli("bench", "m.onnx", "--runs", 1)
    assert "Conv" in cli("profile", "m.onnx", "--runs", 1)
    assert "Conv" in cli("inspect", "m.onnx")
    assert "[3, 1, 28, ?]" in cli("convert", "free.onnx", "again.onnx", "--shape", "3,1,28,?", "--fixed-batch")


def test_an_onnx_model_becomes_nets_again(cli):
    cli("convert", EXAMPLE / "init_net.pb", EXAMPLE / "predict_net.pb", "m.onnx")
    cli("convert", "m.onnx", "nets")
    for model, result in (("nets", "back.npy"), (EXAMPLE, "own.npy")):
        cli("run", model, "--input", SNEAKER, "--output", result)
    np.testing.assert_allclose(np.load("back.npy"), np.load("own.npy"), atol=1e-6)
    assert "already exists" in cli.error("convert", "m.onnx", "nets")
    assert "the model itself" in cli.error("convert", "m.onnx", "m.onnx")


def test_mistakes_leave_no_file(cli, tmp_path):
    assert "must be named .onnx" in cli.error("convert", EXAMPLE, "m.pb")
    assert "has no input 'x'" in cli.error("convert", EXAMPLE, "m.onnx", "--shape", "x=1,1,28,28")
    assert "is not a shape" in cli.error("convert", EXAMPLE, "m.onnx", "--shape", "big")
    assert "Conv" in cli.error("convert", EXAMPLE, "m.onnx", "--shape", "1,1")
    assert "folder does not exist" in cli.error("convert", EXAMPLE, "absent/m.onnx")
    assert not list(tmp_path.iterdir())


def test_without_onnx_it_says_what_to_install(python):
    code = f"""
        import sys
        sys.modules["onnx"], sys.stderr = None, sys.stdout
        from caffe_lite.cli import main
        main(["convert", {str(EXAMPLE)!r}, "m.onnx"])"""
    assert "pip install 'caffe_lite[onnx]'" in python(code)


def test_nets_keep_the_sizes_that_their_onnx_model_declared(cli):
    cli("convert", EXAMPLE, "m.onnx", "--input", SNEAKER, "--fixed-batch")
    cli("convert", "m.onnx", "nets")
    assert "data float32[1, 1, 28, 28]" in cli("convert", "nets", "again.onnx")
    assert "cannot take float32[?, 1, 29, 29]" in cli.error("convert", "nets", "other.onnx", "--shape", "1,1,29,29")
    image = np.load(SNEAKER)
    plain = workspace.Predictor(*(Path("nets", name).read_bytes() for name in ("init_net.pb", "predict_net.pb")))
    for model in (caffe_lite.load("nets"), plain):
        assert model.run([image])[0].argmax() == 7
        for other in (np.pad(image, [(0, 0), (0, 0), (0, 1), (0, 1)]), np.concatenate([image, image])):
            with pytest.raises(RuntimeError, match=r"declares float32\[1, 1, 28, 28\] for 'data'"):
                model.run([other])
