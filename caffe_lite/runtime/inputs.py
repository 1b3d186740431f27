"""What is known of a model's input, the conversions that this makes unambiguous, and how a net records it."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from caffe_lite._ext.tensor import Tensor
from caffe_lite._ext.tensor_impl import RANK_LIMIT
from caffe_lite.ops.schema.dtypes import BY_CODE, FLOAT32, Array, DType, name_of
from caffe_lite.proto import caffe2_pb2

Shape = tuple[int | None, ...]

# The predict net's argument that lists its inputs, as JSON. Caffe2 ignores arguments that it doesn't know.
_RECORD = "caffe_lite_inputs"
_DTYPES = {name_of(dtype): dtype for dtype in BY_CODE.values()}
CHANNELS = {"bgr": [2, 1, 0], "rgb": [0, 1, 2], "grey": [0], "bgra": [2, 1, 0, 3], "rgba": [0, 1, 2, 3]}


@dataclass(frozen=True)
class PixelFormat:
    """How an input takes an image: a value from 0 to 255 becomes `(value - mean) / std`. What isn't known is empty."""

    channels: str = ""  # a key of CHANNELS
    mean: tuple[float, ...] = ()  # one value, or one for each channel
    std: tuple[float, ...] = ()
    linear: bool = False  # whether sRGB's gamma is undone first

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> PixelFormat:
        """Raises ValueError, LookupError or TypeError for anything but what `asdict` gives."""
        mean, std = (tuple(map(float, fields[key])) for key in ("mean", "std"))
        if fields["channels"] not in ("", *CHANNELS) or bool(mean) != bool(std):
            raise ValueError("it is not a pixel format")
        return cls(fields["channels"], mean, std, bool(fields["linear"]))

    def __str__(self) -> str:
        mean, std = (",".join(f"{value:g}" for value in values) for values in (self.mean, self.std))
        return f"{'linear ' * self.linear}{self.channels}, mean {mean}, std {std}"


CAFFE2_PIXELS = PixelFormat("bgr", (0.0,), (1.0,))


@dataclass(frozen=True)
class Expected:
    """What a net's operators tell of one input. None stands for anything."""

    dtype: DType | None = None
    shape: Shape | None = None  # the batch size is never fixed
    channels_last: bool = False
    example: tuple[int, ...] | None = None  # the shape of the init net's stand-in for it
    narrow: bool = False  # whether float64 is taken to mean float32
    pixels: PixelFormat = CAFFE2_PIXELS

    @property
    def channel_count(self) -> int | None:
        """If it is a batch of images."""
        shapes = [shape for shape in (self.shape, self.example) if shape and len(shape) == 4]
        return shapes[0][-1 if self.channels_last else 1] if shapes else None

    def fits(self, array: Array | Tensor) -> bool:
        return (self.dtype is None or array.dtype == self.dtype) and self._has_shape(array.shape)

    def misfit(self, array: Array) -> str | None:
        """How the array differs from what is known, as the likely cause of a run that failed."""
        if not self.fits(array):
            return f"but should be {self}"
        if self.example and array.shape[1:] != self.example[1:]:
            return f"and the model was saved with the shape {list(self.example)}"
        return None

    def _has_shape(self, shape: tuple[int, ...]) -> bool:
        if self.shape is None:
            return True
        return len(shape) == len(self.shape) and all(size in (None, given) for size, given in zip(self.shape, shape))

    def convert(self, array: Array) -> Array:
        """Mends the dtype and a missing batch axis; anything else is left for the operators to refuse."""
        wants_floats = self.dtype is not None and self.dtype == FLOAT32 and array.dtype.kind in "fiub"
        if wants_floats or (self.narrow and array.dtype.kind == "f" and array.itemsize == 8):
            array = array.astype(FLOAT32, copy=False)
        if self.shape is None or array.ndim >= len(self.shape):
            return array
        one_channel = (1, *array.shape, 1) if self.channels_last else (1, 1, *array.shape)
        return next(
            (array.reshape(shape) for shape in ((1, *array.shape), one_channel) if self._has_shape(shape)), array
        )

    def __str__(self) -> str:
        sizes = "..." if self.shape is None else ", ".join("?" if size is None else str(size) for size in self.shape)
        return f"{'' if self.dtype is None else name_of(self.dtype)}[{sizes}]"


@dataclass(frozen=True)
class Declared(Expected):
    """An input as the model declares it, a fixed batch size included. The net is right for no other."""

    @classmethod
    def of(
        cls, dtype: DType, shape: Shape | None, pixels: PixelFormat | None = None, channels_last: bool | None = None
    ) -> Declared:
        pixels = pixels or PixelFormat()
        if not shape:
            return cls(dtype, shape, pixels=pixels)
        if channels_last is None:
            counts = [len(CHANNELS[pixels.channels])] if pixels.channels else [1, 3]
            channels_last = len(shape) == 4 and shape[3] in counts and shape[1] not in counts
        has_example = None not in shape[1:] and dtype.kind == "f"
        example = tuple(1 if size is None else size for size in shape) if has_example else None
        return cls(dtype, shape, channels_last, example, pixels=pixels)

    def convert(self, array: Array) -> Array:
        """Numbers become the declared floats, and integers the declared integers if they fit."""
        if array.dtype.name == "bfloat16":
            array = array.astype(FLOAT32)
        if self.dtype is not None and array.dtype != self.dtype and array.dtype.kind in "fiub":
            whole = array.dtype.kind in "iu" and np.array_equal(array, array.astype(self.dtype))
            array = array.astype(self.dtype) if whole or self.dtype.kind == "f" else array
        return super().convert(array)


def listed(names: Sequence[str]) -> str:
    """The first few, for a message."""
    return (", ".join(map(repr, names[:5])) or "none") + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def record_inputs(net: caffe2_pb2.NetDef, inputs: Mapping[str, Declared | None]) -> None:
    """Notes in a predict net which blobs are its inputs. None leaves an input's type to the operators."""
    entries: list[dict[str, object]] = []
    for name, declared in inputs.items():
        entry: dict[str, object] = {"name": name}
        if declared and declared.dtype is not None:
            entry.update(dtype=name_of(declared.dtype), shape=declared.shape)
            entry.update(channels_last=declared.channels_last, pixels=asdict(declared.pixels))
        entries.append(entry)
    argument = next((each for each in net.arg if each.name == _RECORD), None) or net.arg.add(name=_RECORD)
    argument.s = json.dumps(entries).encode()


def record_names(net: caffe2_pb2.NetDef, names: Sequence[str]) -> None:
    """As `record_inputs`, keeping the types that the net declares already."""
    declared = recorded_inputs(net) or {}
    record_inputs(net, {name: declared.get(name) for name in names})


def _declared(entry: Mapping[str, Any]) -> Declared | None:
    if "dtype" not in entry:
        return None
    shape = entry["shape"]
    if shape is not None:
        shape = tuple(shape)
        if len(shape) > RANK_LIMIT or not all(size is None or (type(size) is int and size >= 0) for size in shape):
            raise ValueError("it is not a shape")
    pixels = PixelFormat.from_json(entry["pixels"])
    return Declared.of(_DTYPES[entry["dtype"]], shape, pixels, bool(entry["channels_last"]))


def recorded_inputs(net: caffe2_pb2.NetDef) -> dict[str, Declared | None] | None:
    """None if the net has no record."""
    for argument in net.arg:
        if argument.name == _RECORD:
            try:
                return {str(entry["name"]): _declared(entry) for entry in json.loads(argument.s)}
            except (ValueError, LookupError, TypeError, RecursionError, OverflowError):
                raise ValueError(f"the list of inputs in the predict net's argument {_RECORD!r} is corrupt") from None
    return None
