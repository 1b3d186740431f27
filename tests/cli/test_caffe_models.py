from pathlib import Path

import numpy as np
import pytest
from caffe_models import inputs, layer, write
from PIL import Image

import caffe_lite

X = np.random.default_rng(0).standard_normal((1, 3, 5, 5), np.float32)
TEXT = (
    inputs(data=X)
    + layer("Convolution", "convolution_param { num_output: 3 kernel_size: 1 bias_term: false }", "data", "conv")
    + layer("Pooling", "pooling_param { pool: AVE kernel_size: 2 stride: 2 }", "conv", "pool")
    + layer("Crop", "", "conv pool", "crop")
)


@pytest.fixture
def files(tmp_path):
    return write(tmp_path, TEXT, conv=[np.eye(3).reshape(3, 3, 1, 1)])


def test_an_image_is_given_in_bgr_at_the_declared_size(cli, files):
    Image.new("RGB", (40, 40), (10, 20, 30)).save("photo.png")
    cli("run", *files, "--input", "photo.png", "--output", "crop.npy")
    np.testing.assert_allclose(np.load("crop.npy"), np.broadcast_to([[[30]], [[20]], [[10]]], (1, 3, 3, 3)))


def test_inspect_knows_every_shape(cli, files):
    assert "crop float32[1, 3, 3, 3]" in cli("inspect", files[0].parent)


@pytest.mark.parametrize("target", ["nets", "model.onnx"])
def test_convert(cli, files, target):
    if target.endswith(".onnx"):
        pytest.importorskip("onnx")
    cli("convert", *files, target)
    np.testing.assert_allclose(caffe_lite.load(target)(X)[0], X[..., :3, :3], atol=1e-6)


def test_convert_drops_no_option(cli, files):
    assert "convert it to .onnx" in cli.error("convert", *files, "nets", "--mean", "104")
    assert not Path("nets").exists()
