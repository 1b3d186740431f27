"""Import rules for Resize and Upsample."""

from __future__ import annotations

from typing import Any

from caffe_lite.onnx.draft import Term, need
from caffe_lite.onnx.importing.builder import NetDraft, imports, read
from caffe_lite.onnx.importing.math import saturated
from caffe_lite.ops.nn.interpolation import Interpolate
from caffe_lite.ops.schema.dtypes import FLOAT32, INT8, INT16, INT32, UINT8, UINT16

_HALF = 1 << 16


@imports("Upsample", (FLOAT32, INT8, UINT8, INT16, UINT16, INT32))
@imports("Resize", (FLOAT32, INT8, UINT8, INT16, UINT16, INT32), tuple(Interpolate.arguments()))
def resize(
    b: NetDraft, x: Term, *inputs: Term | None, scales: Any = None, mode: str = "nearest", **settings: Any
) -> Term:
    """Integers are interpolated as floats and rounded towards zero, as in ONNX Runtime."""

    def as_floats(items: Term, **changes: float) -> Term:
        items = b.as_levels(items)
        if b.version < 11:
            return _by_first_rules(b, items, (inputs and inputs[0]) or b.constant(scales, FLOAT32), mode)
        return _by_attributes(b, items, inputs, mode, settings | changes)

    if x.dtype == INT32 and mode == "nearest":  # float32 holds each half exactly
        high = x / _HALF
        return b.cast(as_floats(high, extrapolation_value=0), INT32) * _HALF + b.cast(
            as_floats(x - high * _HALF), INT32
        )
    if mode == "nearest" and settings.get("coordinate_transformation_mode") != "tf_crop_and_resize":
        return b.from_levels(as_floats(x), x.dtype)
    return saturated(b, as_floats(x), x.dtype) if x.dtype != FLOAT32 and mode == "cubic" else as_floats(x)


def _given(term: Term | None) -> Term | None:
    """An empty tensor stands for an absent one."""
    return None if term is None or term.shape == (0,) else term


def _by_attributes(b: NetDraft, x: Term, inputs: tuple[Term | None, ...], mode: str, settings: dict[str, Any]) -> Term:
    roi, scales, sizes = map(_given, [*inputs, None, None, None][:3])
    need(bool(scales) != bool(sizes), "it needs either scales or sizes")
    kind = settings.get("coordinate_transformation_mode")
    floors = (mode, kind, settings.get("nearest_mode")) == ("nearest", "asymmetric", "floor")
    if scales and floors and "axes" not in settings:
        return _asymmetric(b, x, scales, mode)
    region = b.cast(roi, FLOAT32) if roi and kind == "tf_crop_and_resize" else None
    return b.Interpolate(x, scales or sizes, region, mode=mode, **settings)


def _by_first_rules(b: NetDraft, x: Term, scales: Term, mode: str) -> Term:
    """In opset 10, the nearest item is the next one along an axis that shrinks, and else the previous one."""
    if b.version == 10 and mode == "nearest" and (scales.array is None or scales.array.min(initial=1) < 1):
        shrinking, scales = (limit(*b.broadcast(scales, 1)) for limit in (b.Min, b.Max))
        x = b.Interpolate(x, shrinking, coordinate_transformation_mode="asymmetric", nearest_mode="ceil")
    return _asymmetric(b, x, scales, mode)


def _asymmetric(b: NetDraft, x: Term, scales: Term, mode: str) -> Term:
    if mode == "nearest" and scales.array is not None and read(scales, "scales")[:-2] == [1, 1]:
        return b.ResizeNearest(x, height_scale=scales.array[2], width_scale=scales.array[3])
    return b.Interpolate(x, scales, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
