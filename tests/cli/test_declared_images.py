"""A photo reaches a model as the model declares."""

import json
from pathlib import Path

import numpy as np
import pytest
from models import EXAMPLE, pass_through, write
from PIL import Image

onnx = pytest.importorskip("onnx")

PIXELS = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
NORMALISED = (PIXELS / 255 - MEAN) / STD
CONFIG = {"do_normalize": True, "image_mean": MEAN, "image_std": STD}
BYTES = {"Image.BitmapPixelFormat": "Rgb8", "Image.NominalPixelRange": "NominalRange_0_255"}


def identity(metadata=None, dtype="float32", shape=(1, 3, 8, 8), path="m.onnx", config=None):
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    x, y = (onnx.helper.make_tensor_value_info(name, code, shape) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Identity", ["x"], ["y"])], "g", [x], [y])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 18)], ir_version=8)
    onnx.helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    if config:
        Path("preprocessor_config.json").write_text(json.dumps(config))
    return path


@pytest.fixture
def seen(cli):
    """What a model gives back for the photo, with the channels last."""
    Image.fromarray(PIXELS).save("p.png")

    def run(model, *arguments):
        cli("run", model, "-i", "p.png", "-o", "y.npy", *arguments)
        (result,) = np.load("y.npy")
        return result if result.shape[-1] == 3 else result.transpose(1, 2, 0)

    return run


def close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("form", "span", "dtype", "want"),
    [
        ("Rgb8", "NominalRange_0_255", "float32", PIXELS),
        ("bgr8", "normalized_0_1", "float32", PIXELS[..., ::-1] / 255),
        ("Rgb8", "Normalized_1_1", "float64", PIXELS / 127.5 - 1),
        ("Rgb8", "NominalRange_16_235", "float32", PIXELS / 255 * 219 + 16),
        ("Bgr8", "", "uint8", PIXELS[..., ::-1]),
    ],
)
@pytest.mark.parametrize("shape", [(1, 3, 8, 8), (None, 8, 8, 3)])
def test_onnx_metadata_holds_in_every_form_of_the_model(cli, seen, form, span, dtype, want, shape):
    identity({"Image.BitmapPixelFormat": form, "image.nominalpixelrange": span}, dtype, shape)
    cli("convert", "m.onnx", "nets")
    cli("convert", "nets", "again.onnx")
    for model in ("m.onnx", "nets", "again.onnx"):
        close(seen(model), want)


def test_linear_gamma_and_alpha(seen):
    Image.new("RGBA", (8, 8), (255, 128, 0, 51)).save("p.png")
    metadata = {**BYTES, "Image.BitmapPixelFormat": "Bgra8", "Image.ColorSpaceGamma": "Linear"}
    close(seen(identity(metadata, shape=(1, 4, 8, 8)))[0, 0], [0, 0.2158605 * 255, 255, 51])


@pytest.mark.parametrize(
    ("metadata", "dtype", "options", "lack"),
    [
        ({}, "float32", [], "channel order and range"),
        ({}, "float32", ["--std", 255], "channel order of"),
        ({}, "uint8", [], "channel order of"),
        ({"Image.BitmapPixelFormat": "Rgb8"}, "float32", [], "range of"),
    ],
)
def test_what_is_not_declared_is_asked_for(cli, seen, metadata, dtype, options, lack):
    cli("convert", identity(metadata, dtype), "nets")
    cli("convert", "nets", "again.onnx")
    for model in ("m.onnx", "nets", "again.onnx"):
        message = cli.error("run", model, "-i", "p.png", *options)
        assert f"doesn't declare the {lack}" in message
        assert "--preset imagenet" in message


def test_presets_and_options(cli, seen):
    close(seen(identity(), "--preset", "imagenet"), NORMALISED)
    close(seen("m.onnx", "--preset", "imagenet", "--channels", "bgr"), NORMALISED[..., ::-1])
    close(seen("m.onnx", "--preset", "inception", "--mean", 0), PIXELS / 127.5)
    close(seen("m.onnx", "--channels", "rgb", "--std", 255), PIXELS / 255)
    close(seen(identity(BYTES), "--preset", "caffe2"), PIXELS[..., ::-1])
    assert "cannot hold" in cli.error("run", identity(dtype="uint8"), "-i", "p.png", "--preset", "unit")


def test_an_export_declares_its_pixels(cli, seen, tmp_path):
    cli("convert", write(tmp_path / "nets", pass_through()), "plain.onnx")
    declared = {entry.key: entry.value for entry in onnx.load("plain.onnx").metadata_props}
    assert declared == {**BYTES, "Image.BitmapPixelFormat": "Bgr8", "Image.ColorSpaceGamma": "SRGB"}
    close(seen("plain.onnx", "--size", 8), PIXELS[..., ::-1])
    cli("convert", "nets", "own.onnx", "--preset", "imagenet")
    cli("convert", identity(), "converted", "--preset", "imagenet")
    for model in ("own.onnx", "converted"):
        close(seen(model, "--size", 8), NORMALISED)
    cli("convert", EXAMPLE, "grey.onnx", "--shape", "1,1,28,28")
    assert "as grey, mean 0, std 1" in cli("run", "grey.onnx", "-i", EXAMPLE / "sneaker.png")


@pytest.mark.parametrize(
    ("config", "want"),
    [
        (CONFIG, NORMALISED),
        ({**CONFIG, "do_normalize": False, "rescale_factor": 0.5}, PIXELS / 2),
        ({"do_rescale": False, "image_mean": 100, "image_std": 2}, PIXELS / 2 - 50),
        ({"size": 8, "do_flip_channel_order": True}, PIXELS[..., ::-1] / 255),
    ],
)
def test_a_preprocessor_config(cli, seen, config, want):
    Path("onnx").mkdir()
    close(seen(identity(config=config)), want)
    close(seen(identity(path="onnx/m.onnx")), want)
    Path("elsewhere").mkdir()
    for target in ("elsewhere/nets", "elsewhere/m.onnx"):
        cli("convert", "m.onnx", target)
        close(seen(target), want)


@pytest.mark.parametrize(
    ("config", "columns", "rows"),
    [
        ({"size": {"shortest_edge": 8}, "do_center_crop": True, "crop_size": 4}, slice(6, 10), slice(2, 6)),
        ({"size": 8, "do_center_crop": True, "crop_size": {"height": 8, "width": 8}}, slice(4, 12), slice(8)),
        ({"size": 4, "crop_pct": 0.5}, slice(6, 10), slice(2, 6)),
        ({"size": {"height": 8, "width": 16}}, slice(16), slice(8)),
        ({"size": {"shortest_edge": 12, "longest_edge": 16}, "do_pad": True}, slice(16), slice(8)),
    ],
)
def test_a_preprocessor_config_frames_the_photo(seen, config, columns, rows):
    wide = np.hstack([PIXELS, PIXELS[::-1]])
    Image.fromarray(wide).save("p.png")
    close(seen(identity(shape=(1, 3, None, None), config=config)), wide[rows, columns] / 255)


def test_a_preprocessor_config_stretches_with_its_own_filter(seen):
    want = np.asarray(Image.fromarray(PIXELS).resize((6, 4), Image.Resampling.BILINEAR))
    close(seen(identity(shape=(1, 3, 4, 6), config={"size": 224, "resample": 2})), want / 255)


@pytest.mark.parametrize(
    ("metadata", "config", "message"),
    [
        (BYTES, CONFIG, "declare different pixels"),
        ({}, {**CONFIG, "do_pad": True}, "its step do_pad is unsupported"),
        ({}, {**CONFIG, "size": "large"}, "'large' is not a size"),
        ({}, [1], "preprocessor_config.json cannot be read"),
        ({}, {"do_normalize": True, "sampling_rate": 16000}, "doesn't declare"),
    ],
)
def test_a_config_that_cannot_be_followed_is_an_error(cli, seen, metadata, config, message):
    assert message in cli.error("run", identity(metadata, config=config), "-i", "p.png")
    close(seen("m.onnx", "--preset", "raw"), PIXELS)
