"""One record's image and labels. A bad record raises ValueError, with the cause alone."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from PIL import Image, ImageOps, UnidentifiedImageError

from caffe_lite._ext.memory import require_room
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.ops.stored.image_settings import ImageSettings, Labels
from caffe_lite.proto.caffe2_legacy_pb2 import CaffeDatum
from caffe_lite.proto.caffe2_pb2 import TensorProto, TensorProtos

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000")  # others may start outside programs
_BYTES_PER_PIXEL = 14  # in all the copies of a decoded image
_NUMBERS: dict[int, tuple[str, type]] = {
    TensorProto.FLOAT: ("float_data", np.float32),
    TensorProto.INT32: ("int32_data", np.int32),
    TensorProto.INT64: ("int64_data", np.int64),
    TensorProto.UINT8: ("int32_data", np.uint8),
}


class UndecodableError(ValueError):
    """The record is in order, but its image file is not."""


class Record(NamedTuple):
    image: Array | bytes  # [height, width, channels], or a file
    rows: list[Array]  # of the labels, and of each further output
    box: Sequence[int]  # top, left, height and width; negative if there is none


def parse(value: memoryview, settings: ImageSettings) -> Record:
    kind = CaffeDatum if settings.use_caffe_datum else TensorProtos
    try:
        message = kind.FromString(bytes(value))
    except DecodeError:
        raise ValueError(f"it is no {kind.__name__}; is use_caffe_datum right?") from None
    box = (settings.bounding_ymin, settings.bounding_xmin, settings.bounding_height, settings.bounding_width)
    if isinstance(message, CaffeDatum):
        return Record(_datum_image(message), [np.array(message.label, np.int32)], box)
    tensors = list(message.protos)
    first_extra = 3 if settings.label_type in (Labels.WEIGHTED_SPARSE, Labels.WEIGHTED_SINGLE) else 2
    if len(tensors) < (count := first_extra + len(settings.extra_sizes)):
        hint = "" if tensors else "; for a Datum set use_caffe_datum"
        raise ValueError(f"it holds {len(tensors)} tensors, not {count}{hint}")
    rows = [_label(tensors, settings)]
    rows += [_numbers(tensors, at, size) for at, size in enumerate(settings.extra_sizes, first_extra)]
    if len(tensors) == count + 1:
        box = _numbers(tensors, count, 4).astype(int).tolist()
    return Record(_tensor_image(tensors), rows, box)


def _raw(data: Array | bytes, shape: Sequence[int], channels: int) -> Array:
    items = np.frombuffer(data, np.uint8) if isinstance(data, bytes) else data
    if channels not in (1, 3) or min(shape) < 1:
        raise ValueError(f"its raw image has the shape {list(shape)}, but needs pixels and 1 or 3 channels")
    if items.size != shape[0] * shape[1] * shape[2]:
        raise ValueError(f"its raw image of shape {list(shape)} has {items.size:,} bytes")
    return items.reshape(shape)


def _datum_image(datum: CaffeDatum) -> Array | bytes:
    if datum.encoded:
        return datum.data
    if datum.float_data and not datum.data:
        raise ValueError("it holds floats, and not an image's bytes")
    return _raw(datum.data, (datum.channels, datum.height, datum.width), datum.channels).transpose(1, 2, 0)


def _tensor_image(tensors: Sequence[TensorProto]) -> Array | bytes:
    image = tensors[0]
    if image.data_type == TensorProto.STRING and len(image.string_data) == 1:
        return image.string_data[0]
    if image.data_type not in (TensorProto.BYTE, TensorProto.UINT8) or len(image.dims) not in (2, 3):
        raise ValueError("its first tensor is neither one string, nor bytes in 2 or 3 dimensions")
    shape = [*image.dims, 1][:3]
    return _raw(_numbers(tensors, 0) if image.int32_data else image.byte_data, shape, shape[2])


def _numbers(tensors: Sequence[TensorProto], index: int, count: int | None = None) -> Array:
    """Whatever the tensor's `dims`, which writers of such records often leave out."""
    tensor = tensors[index]
    if tensor.data_type not in _NUMBERS:
        raise ValueError(f"tensor {index} is not float32, int32, int64 or uint8")
    field, dtype = _NUMBERS[tensor.data_type]
    items: Array = np.array(getattr(tensor, field)[:]).astype(dtype)
    if count is not None and items.size != count:
        raise ValueError(f"tensor {index} holds {items.size} items, not {count}")
    return items


def _label(tensors: Sequence[TensorProto], settings: ImageSettings) -> Array:
    if settings.has_one_label:
        return _numbers(tensors, 1, 1).reshape(())
    if settings.label_type in (Labels.DENSE, Labels.EMBEDDING):
        return _numbers(tensors, 1, settings.num_labels)
    indices = _numbers(tensors, 1)
    if wrong := [index for index in indices.tolist() if not 0 <= index < settings.num_labels or index % 1]:
        raise ValueError(f"its label {wrong[0]} is not one of the {settings.num_labels}")
    is_weighted = settings.label_type == Labels.WEIGHTED_SPARSE
    row = np.zeros(settings.num_labels, np.float32 if is_weighted else indices.dtype)
    row[indices.astype(int)] = _numbers(tensors, 2, indices.size) if is_weighted else 1
    return row


def pixels_of(image: Array | bytes, channels: int) -> Array:
    """Bytes [height, width, channels], in BGR order."""
    if isinstance(image, bytes):
        return _decoded(image, channels)
    if image.shape[2] == channels:
        return image
    if channels == 3:
        return image.repeat(3, axis=2)
    return np.asarray(Image.fromarray(image[..., ::-1]).convert("L"))[..., None]


def _decoded(file: bytes, channels: int) -> Array:
    """Upright, and without its transparency."""
    mode = "RGB" if channels == 3 else "L"
    try:
        image: Image.Image = Image.open(io.BytesIO(file), formats=_FORMATS)
        require_room(_BYTES_PER_PIXEL * image.width * image.height, f"{image.width} x {image.height} pixels")
        image.draft(mode, None)
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM")):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        elif image.mode in ("I", "F"):
            raise ValueError("its values have 32 bits")
        image.info.pop("transparency", None)
        data = (image if image.mode == mode else image.convert(mode)).tobytes("raw", mode[::-1])
    except UnidentifiedImageError:
        raise UndecodableError(f"its {len(file):,} bytes are no image in a known format") from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow answers a damaged file with any exception
        raise UndecodableError(f"its image cannot be decoded: {error}") from None
    return np.frombuffer(data, np.uint8).reshape(image.height, image.width, channels)
