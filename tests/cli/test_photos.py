"""Image files of every depth and size read like their 8-bit twins."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from caffe_lite.cli.photos import open_photo

GREY = np.arange(256, dtype=np.uint8).reshape(16, 16)


@pytest.fixture(autouse=True)
def _in_a_new_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def read(name, array, white=None, **saving):
    Image.fromarray(array).save(name, **saving)
    return np.asarray(open_photo(Path(name), "L", white))


@pytest.mark.parametrize(
    ("name", "array", "white"),
    [
        ("a.tif", GREY.astype("f4") / 255, None),
        ("a.tif", GREY.astype("f4"), None),
        ("a.tif", GREY.astype("i4"), None),
        ("a.tif", GREY.astype("u2") * 257, None),
        ("a.tif", (GREY.astype("u2") * 257).astype(">u2"), None),
        ("a.pgm", GREY.astype("i4") * 257, None),
        ("a.png", GREY.astype("u2") * 16, 4080),
        ("a.tif", GREY.astype("i4") << 20, 255 << 20),
        ("a.tif", GREY.astype("f4") / 100, 2.55),
    ],
)
def test_wide_grey(name, array, white):
    assert np.array_equal(read(name, array, white), GREY)


def test_wide_grey_in_which_zero_is_white():
    tags = {ExifTags.Base.PhotometricInterpretation: 0}
    assert np.array_equal(read("a.tif", GREY.astype("u2") * 257, tiffinfo=tags), 255 - GREY)


@pytest.mark.parametrize("array", [GREY.astype("f4") / 100, GREY.astype("i4") * 16, GREY.astype("f4") - 1])
def test_a_range_that_is_not_known_is_asked_for(array):
    with pytest.raises(ValueError, match=r"a\.tif .* doesn't say which is white: add --white"):
        read("a.tif", array)


def test_nan_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        read("a.tif", np.float32([[0, np.nan]]), 1)


def png(depth, colour_type, row, transparent):
    """Two pixels in a row."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", 2, 1, depth, colour_type, 0, 0, 0)
    chunks = {b"IHDR": header, b"tRNS": transparent, b"IDAT": zlib.compress(b"\0" + row), b"IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks, chunks.values()))


@pytest.mark.parametrize(
    ("data", "second"),
    [
        (png(16, 0, b"\x12\x34\x12\x12", b"\x12\x34"), 0x12),
        (png(16, 2, b"\x12\x34" * 3 + b"\x12\x12" * 3, b"\x12\x34" * 3), 0x12),
        (png(16, 2, b"\x12\x34" * 3 + b"\x34\x34" * 3, b"\x12\x34" * 3), 0x34),
        (png(4, 0, b"\x12", b"\0\1"), 34),
        (png(2, 0, b"\x60", b"\0\1"), 170),
    ],
)
def test_the_transparent_colour_is_laid_over_white_at_every_depth(data, second):
    Path("a.png").write_bytes(data)
    assert np.asarray(open_photo(Path("a.png"), "L")).tolist() == [[255, second]]


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_pillows_limit_on_pixels_is_lifted_and_restored(monkeypatch, name):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert np.array_equal(read(name, GREY), GREY)
    assert Image.MAX_IMAGE_PIXELS == 10


def test_a_size_beyond_memory_is_refused_before_decoding():
    Path("a.pgm").write_bytes(b"P5 2000000 2000000 255 ")
    with pytest.raises(MemoryError, match="2000000 x 2000000 pixels"):
        open_photo(Path("a.pgm"))
