"""What an ONNX model declares of its inputs: their types, and ONNX's metadata for images."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict

from caffe_lite.onnx.standard import protos
from caffe_lite.ops.schema.dtypes import DType
from caffe_lite.runtime.inputs import Declared, Expected, PixelFormat, Shape

_FORMAT, _GAMMA, _RANGE = "Image.BitmapPixelFormat", "Image.ColorSpaceGamma", "Image.NominalPixelRange"
_OWN = "caffe_lite.pixels"  # each image input's PixelFormat, where ONNX's keys cannot express them all
_FORMATS = {"grey": "Gray8", "rgb": "Rgb8", "bgr": "Bgr8", "rgba": "Rgba8", "bgra": "Bgra8"}
_RANGES = {  # as a mean and a std
    "NominalRange_0_255": ((0.0,), (1.0,)),
    "Normalized_0_1": ((0.0,), (255.0,)),
    "Normalized_1_1": ((127.5,), (127.5,)),
    "NominalRange_16_235": ((-16 * 255 / 219,), (255 / 219,)),
}
_IMAGE, _BATCH, _CHANNEL, _FEATURE = "IMAGE", "DATA_BATCH", "DATA_CHANNEL", "DATA_FEATURE"


def _pixel_formats(proto: protos.ModelProto) -> dict[str, PixelFormat]:
    """ONNX's keys and values ignore case. They hold for the inputs marked as images, or else for all."""
    entries = {str(entry.key).lower(): str(entry.value) for entry in proto.metadata_props}
    form, gamma, span = (entries.get(key.lower(), "").lower() for key in (_FORMAT, _GAMMA, _RANGE))
    channels = next((channels for channels, name in _FORMATS.items() if name.lower() == form), "")
    mean, std = next((scale for name, scale in _RANGES.items() if name.lower() == span), ((), ()))
    images = [x for x in proto.graph.input if x.type.denotation == _IMAGE] or proto.graph.input
    formats = {x.name: PixelFormat(channels, mean, std, gamma == "linear") for x in images}
    try:
        own = {name: PixelFormat.from_json(fields) for name, fields in json.loads(entries.get(_OWN, "{}")).items()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        raise ValueError(f"its metadata {_OWN!r} is corrupt") from None
    return formats | own


def declared_inputs(types: Mapping[str, tuple[DType, Shape | None]], proto: protos.ModelProto) -> dict[str, Declared]:
    """The inputs of these types, with what the model says of their pixels."""
    formats = _pixel_formats(proto)
    axes = {x.name: [size.denotation for size in x.type.tensor_type.shape.dim] for x in proto.graph.input}
    inputs = {}
    for name, (dtype, shape) in types.items():
        channels_last = axes[name][-1] == _CHANNEL if _CHANNEL in axes.get(name, ()) else None
        inputs[name] = Declared.of(dtype, shape, formats.get(name), channels_last)
    return inputs


def declare_images(proto: protos.ModelProto, inputs: Mapping[str, Expected]) -> None:
    """Marks these inputs as batches of images, if anything is known of their pixels, and notes that."""
    formats = {}
    for x in proto.graph.input:
        expected, axes = inputs.get(x.name), x.type.tensor_type.shape.dim
        if expected is None or expected.pixels == PixelFormat():
            continue
        formats[x.name] = expected.pixels
        x.type.denotation = _IMAGE
        for axis, role in zip(axes, (_BATCH, _FEATURE, _FEATURE, _FEATURE)):
            axis.denotation = role
        axes[-1 if expected.channels_last else 1].denotation = _CHANNEL
    entries = {}
    if len(set(formats.values())) == 1:
        pixels = next(iter(formats.values()))
        span = next((name for name, scale in _RANGES.items() if scale == (pixels.mean, pixels.std)), None)
        entries = {_FORMAT: _FORMATS.get(pixels.channels), _GAMMA: "Linear" if pixels.linear else "SRGB", _RANGE: span}
    if formats and not entries.get(_RANGE):
        entries[_OWN] = json.dumps({name: asdict(pixels) for name, pixels in formats.items()})
    for key, value in entries.items():
        if value:
            proto.metadata_props.add(key=key, value=value)
