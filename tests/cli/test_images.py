import sys
from pathlib import Path

import numpy as np
import pytest
from harness import assert_same
from models import EXAMPLE, linear, pass_through, stand_in, write
from PIL import ExifTags, Image

PIXELS = np.random.default_rng(0).integers(256, size=(4, 8, 3), dtype=np.uint8)
GREY = PIXELS[..., 0]


@pytest.fixture
def seen(cli, tmp_path):
    """The one image that a model is given for a file."""

    def run(image, arguments="--size 4x8 --channels rgb", pair=None, **saving):
        image.save("image.png", **saving)
        cli("run", write(tmp_path, pair or pass_through()), "-i", "image.png", "-o", "y.npy", *arguments.split())
        (result,) = np.load("y.npy")
        return result

    return run


def planes(pixels):
    return np.atleast_3d(pixels).transpose(2, 0, 1).astype(np.float32)


def test_channel_order_mean_and_std(seen):
    image = Image.fromarray(PIXELS)
    assert_same(seen(image, "--size 4x8"), planes(PIXELS[..., ::-1]))
    normalised = seen(image, "--size 4x8 --channels rgb --mean 1,2,300 --std 2")
    assert_same(normalised, planes((PIXELS - np.array([1, 2, 300])) / 2))


def test_names_may_be_spelt_as_in_caffe2(seen):
    assert_same(seen(Image.fromarray(GREY), "--size 4x8 --channels GRAY --layout NCHW", pass_through(1)), planes(GREY))


def test_options_that_cannot_be_meant_get_a_warning(cli):
    run = "run", EXAMPLE, "--mean", 0.5, "--std", 0.25, "-i"
    assert "no effect: --mean, --std" in cli.warning(*run, EXAMPLE / "sneaker.npy")
    assert "pixels run from 0 to 255" in cli.warning(*run, EXAMPLE / "sneaker.png")


def test_a_failure_on_a_guessed_size_names_the_option(cli, tmp_path):
    run = "run", write(tmp_path, linear()), "-i", EXAMPLE / "sneaker.png"
    assert "may need --size" in cli.error(*run)
    assert "--size" not in cli.error(*run, "--size", 3)


def test_crops_the_centre_or_stretches(seen):
    image = Image.fromarray(PIXELS)
    assert_same(seen(image, "--size 4 --channels rgb"), planes(PIXELS[:, 2:6]))
    assert_same(seen(image, "--size 2 --crop 0.5 --channels rgb"), planes(PIXELS[1:3, 3:5]))
    assert_same(seen(image, "--size 4 --stretch --channels rgb"), planes(np.asarray(image.resize((4, 4)))))
    assert seen(image, "").shape == (3, 224, 224)


def test_the_model_tells_size_layout_and_channels(seen):
    init, predict = pass_through(1, "NHWC")
    init.op.append(stand_in("data", [1, 4, 8, 1]))
    assert_same(seen(Image.fromarray(GREY), "", (init, predict)), GREY[..., None].astype(np.float32))


def test_grey_of_8_and_16_bits(seen):
    for pixels in (GREY, GREY.astype(np.uint16) * 257):
        assert_same(seen(Image.fromarray(pixels)), planes(np.dstack([GREY] * 3)))


def test_palette_and_alpha(seen):
    indexed = Image.fromarray(np.arange(32, dtype=np.uint8).reshape(4, 8))
    indexed.putpalette(PIXELS.tobytes())
    assert_same(seen(indexed), planes(PIXELS))
    alpha = np.full((4, 8), 255, np.uint8)
    alpha[0, 0] = 0
    over_white = planes(np.where(alpha[..., None], PIXELS, 255))
    assert_same(seen(indexed, transparency=0), over_white)
    assert_same(seen(Image.fromarray(np.dstack([PIXELS, alpha]))), over_white)


def test_exif_rotation(seen):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    assert_same(seen(Image.fromarray(np.rot90(PIXELS)), exif=exif), planes(PIXELS))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-i init_net.pb", "init_net.pb is neither an image nor"),
        ("-i cut.png", "cut.png cannot be read as an image"),
        ("-i image.png --mean 1,2", "--mean has 2 values"),
        ("-i image.png --mean nan", "'nan' is not one number, or three"),
        ("-i image.png --std 0", "--std cannot be 0"),
        ("-i image.png --crop 224", "--crop must be above 0 and at most 1"),
        ("-i image.png --crop 0", "--crop must be above 0"),
        ("image.png", "if image.png is an input, put --input before it"),
        ("-i image.png --size 0", "'0' is not a size"),
    ],
)
def test_mistakes_get_one_line(cli, tmp_path, arguments, message):
    Image.fromarray(PIXELS).save("image.png")
    Path("cut.png").write_bytes(Path("image.png").read_bytes()[:80])
    assert message in cli.error("run", write(tmp_path, pass_through()), *arguments.split())


def test_without_pillow_it_names_the_extra(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    assert "caffe_lite[image]" in cli.error("run", write(tmp_path, pass_through()), "-i", "image.png")
