"""The operators that most nets have, and their gradients, at sizes that are no multiple of a vector."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np


def cases(scale: int) -> Iterator[tuple[str, str, list[np.ndarray], int, dict[str, object]]]:
    rng = np.random.default_rng(0)

    def floats(*shape: int) -> np.ndarray:
        return rng.random(shape, np.float32)

    rows, image = floats(70 * scale, 330), floats(scale, 24, 27, 29)
    labels, ids = rng.integers(330, size=len(rows), dtype=np.int32), rng.integers(len(rows), size=len(rows))
    for kind in ("Relu", "Sigmoid", "Softmax", "Copy", "SumElements", "ReduceFrontSum", "ReduceBackMax", "Transpose"):
        yield kind, kind, [rows], 1, {}
    for kind in ("Sum", "Mul", "ReluGradient", "TanhGradient", "SoftmaxGradient", "DotProduct", "SquaredL2Distance"):
        yield kind, kind, [rows, rows], 1, {}
    yield "AddGradient of a bias", "AddGradient", [rows, rows, rows[0]], 2, {"broadcast": 1}
    yield "MulGradient", "MulGradient", [rows, rows, rows], 2, {}
    yield "WeightedSum", "WeightedSum", [rows, floats(1), rows, floats(1)], 1, {}
    yield "Dropout", "Dropout", [rows], 2, {"is_test": 0}
    yield "Concat", "Concat", [rows, rows], 2, {}
    yield "Split", "Split", [rows], 3, {}
    yield "Gather", "Gather", [rows, ids], 1, {}
    yield "BatchGather", "BatchGather", [rows, labels[:70]], 1, {}
    yield "BooleanMask", "BooleanMask", [rows, ids % 2 == 0], 1, {}
    yield "SparseToDense", "SparseToDense", [ids, rows], 1, {}
    yield "UnsortedSegmentSum", "UnsortedSegmentSum", [rows, ids.astype(np.int32)], 1, {}
    yield "Unique", "Unique", [rng.integers(500, size=3000 * scale)], 2, {}
    yield "TopK", "TopK", [rows], 2, {"k": 5}
    yield "Accuracy", "Accuracy", [rows, labels], 1, {}
    yield "LabelCrossEntropy", "LabelCrossEntropy", [rows, labels], 1, {}
    yield "SoftmaxWithLoss", "SoftmaxWithLoss", [rows, labels], 2, {}
    yield "LayerNorm", "LayerNorm", [rows], 3, {}
    for kind in ("ConstantFill", "UniformFill", "GaussianFill"):
        yield kind, kind, [rows], 1, {}
    weights, bias = floats(90, 330), floats(90)
    yield "FC", "FC", [rows, weights, bias], 1, {}
    yield "FCGradient", "FCGradient", [rows, weights, floats(len(rows), 90)], 3, {}
    yield "BatchMatMul", "BatchMatMul", [floats(20 * scale, 27, 16)] * 2, 1, {"trans_b": 1}
    window = {"kernel": 3, "pad": 1}
    for note, filters, group in (("", floats(24, 24, 3, 3), 1), (" depthwise", floats(24, 1, 3, 3), 24)):
        yield f"Conv{note}", "Conv", [image, filters, bias[:24]], 1, {**window, "group": group}
        yield f"ConvGradient{note}", "ConvGradient", [image, filters, image], 3, {**window, "group": group}
    yield "ConvTranspose", "ConvTranspose", [image, floats(24, 12, 2, 2), bias[:12]], 1, {"kernel": 2, "stride": 2}
    for kind in ("MaxPool", "AveragePool"):
        yield kind, kind, [image], 1, {"kernel": 2, "stride": 2}
        yield f"{kind} global", kind, [image], 1, {"global_pooling": 1}
        yield f"{kind}Gradient", f"{kind}Gradient", [image] * 3, 1, window
    yield "PadImage", "PadImage", [image], 1, {"pad": 2, "mode": "reflect"}
    yield "ResizeNearest", "ResizeNearest", [image], 1, {"width_scale": 2.0, "height_scale": 2.0}
    yield "ChannelShuffle", "ChannelShuffle", [image], 1, {"group": 3}
