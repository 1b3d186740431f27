"""Import rules for Fourier transforms. ONNX defines the Hann, Hamming and Blackman windows as functions."""

from __future__ import annotations

from typing import Any

from caffe_lite.onnx.draft import Size, Term, need
from caffe_lite.onnx.importing.axes import around, varies
from caffe_lite.onnx.importing.builder import NetDraft, imports, read_one, table
from caffe_lite.ops.schema.dtypes import INDICES, INT64, REALS

table(INDICES, MelWeightMatrix=lambda b, *inputs, output_datatype=1: b.MelWeightMatrix(*inputs))


@imports("DFT", REALS, ("inverse", "onesided"))
def fourier(b: NetDraft, x: Term, length: Term | None = None, axis: Any = None, **settings: int) -> Term:
    def along(signals: Term, at: int) -> Term:
        rank = signals.rank
        need(at < rank - 1, "its last axis holds the parts of complex numbers, so it cannot be transformed")
        return b.swap(b.shaped(b.DFT(b.swap(signals, at, -2, rank), length, **settings), [-1] * rank), at, -2, rank)

    if not varies(axis):
        return along(x, x.axis((1 if b.version < 20 else -2) if axis is None else read_one(axis, "axis")))
    blocks, axis = around(b, x, axis)
    axis = b.Gather(b.constant(range(x.rank - 1)), axis)  # refuses the last
    before, count, after = b.sizes(blocks)
    y = along(b.reshape(blocks, [before, count, after // b.size(x, -1), b.size(x, -1)]), 1)
    sizes = b.ScatterElements(b.vector([*b.sizes(x)[:-1], b.size(y, -1)]), axis, b.vector([b.size(y, 1)]))
    return b.shaped(b.Reshape(y, sizes, zeros="zero"), [-1] * x.rank)


@imports("STFT", REALS)
def short_time(
    b: NetDraft, x: Term, step: Term, window: Term | None = None, length: Term | None = None, *, onesided: int = 1
) -> Term:
    x = b.unsqueeze(x, [2]) if x.rank == 2 else x  # as PyTorch exports it
    width: Size = b.size(window, 0) if window else b.size(x, 1)
    width = b.reshape(b.cast(length, INT64), [1]) if length else width
    last = b.reshape(b.vector([b.size(x, 1) - width + 1]), [])
    starts = b.shaped(b.Range(b.constant(0, INT64), last, b.reshape(b.cast(step, INT64), [])), [-1])
    places = b.unsqueeze(starts, [1]) + b.shaped(b.count_along(width), [width])
    frames = b.Gather(x, places, axis=1)
    return b.DFT(frames * b.reshape(window, [width, 1]) if window else frames, onesided=onesided)
