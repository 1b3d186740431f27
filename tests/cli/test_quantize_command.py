import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from models import EXAMPLE

pytest.importorskip("onnx")


def test_the_example_still_finds_the_sneaker(cli):
    pytest.importorskip("PIL")
    out = cli("quantize", EXAMPLE, "small.onnx", "--calibration", EXAMPLE)
    assert "Mode static, 8 bits\nLayers 4 quantized, 0 left in float\nWeights 0.0" in out
    assert re.search(r"Speed .* times as fast\)\nAgreement (0\.99\d\d|1\.0000) on the samples", out)
    assert "Layers that lose most Type Error Result" in out
    assert "\n7 Sneaker" in cli("run", "small.onnx", "-i", EXAMPLE / "sneaker.png", "--labels", EXAMPLE / "labels.txt")


def test_two_nets_and_no_samples(cli):
    out = cli("quantize", EXAMPLE / "init_net.pb", EXAMPLE / "predict_net.pb", "small.onnx", "--mode", "weights")
    assert "made-up inputs; add --calibration" in out


def test_errors_name_their_cause(cli):
    Path("samples").mkdir()
    assert "needs calibration samples" in cli.error("quantize", EXAMPLE, "small.onnx")
    assert "absent" in cli.error("quantize", EXAMPLE, "small.onnx", "--calibration", "absent")
    assert "samples has no samples" in cli.error("quantize", EXAMPLE, "small.onnx", "--calibration", "samples")
    shutil.copy(EXAMPLE / "sneaker.npy", "samples")
    assert "named .onnx" in cli.error("quantize", EXAMPLE, "small.pb", "--calibration", "samples")
    np.save("samples/wrong.npy", np.ones((1, 2, 3), np.float32))
    assert "wrong.npy doesn't suit" in cli.error("quantize", EXAMPLE, "small.onnx", "--calibration", "samples")
    assert not Path("small.onnx").exists()
    cli("convert", EXAMPLE, "float.onnx")
    assert "the model itself" in cli.error("quantize", "float.onnx", "float.onnx", "--mode", "weights")
