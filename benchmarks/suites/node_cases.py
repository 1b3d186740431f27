"""The cases of nodes.py. A family yields (label, body, values) for `n`, which is 1 or 8."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

Nodes = Iterator[tuple[str, str, dict[str, Any]]]

rng = np.random.default_rng(0)
NOISE = rng.standard_normal(1 << 23, np.float32)


def f(*shape: int) -> np.ndarray:
    """Normal floats."""
    count = math.prod(shape)
    return NOISE[rng.integers(len(NOISE) - count) :][:count].reshape(shape)


def i(below: int, *shape: int) -> np.ndarray:
    return rng.integers(below, size=shape)


def b(*shape: int) -> np.ndarray:
    return f(*shape) > 0


def node(call: str, note: str = "", **values: Any) -> tuple[str, str, dict[str, Any]]:
    """One node on the values in their order. A name of underscores leaves its input out."""
    inputs = ", ".join(name if name.strip("_") else '""' for name in values)
    outputs, _, call = call.rpartition(" = ")
    label = f"{call.partition('<')[0]} {note}".strip()
    return label, f"{outputs or 'y'} = {call}({inputs})", {k: v for k, v in values.items() if k.strip("_")}


def maps(n: int) -> Nodes:
    x = f(n, 77, 520)
    for kind in ("Relu", "Sigmoid", "Tanh", "Erf", "Gelu", "Exp", "Softplus", "Mish", "HardSwish", "Elu", "LeakyRelu"):
        yield node(kind, x=x)
    for kind in ("Sin", "Atan", "Floor", "Round", "Abs", "Sign", "Reciprocal", "IsNaN", "IsInf"):
        yield node(kind, x=x)
    for kind in ("Sqrt", "Log"):
        yield node(kind, x=abs(x))
    for exponent in (2, 3, 0.5, 1.7):
        yield node("Pow", f"by {exponent}", x=abs(x), E=np.float32(exponent))
    yield node("Clip", x=x, L=np.float32(0), H=np.float32(6))
    yield node("Clip", "int64", x=i(999, *x.shape), L=5, H=500)
    yield node("Neg", "int64", x=i(999, *x.shape))
    yield node("Not", x=b(*x.shape))
    yield node("Exp", "float64", x=x.astype(np.float64))
    codes = {"float32": 1, "uint8": 2, "int32": 6, "int64": 7, "bool": 9, "float16": 10, "float64": 11}
    for other in list(codes)[1:]:
        yield node(f"Cast<to={codes[other]}>", f"to {other}", x=abs(x))
        yield node("Cast<to=1>", f"from {other}", x=abs(x).astype(other))
    yield node("Cast<to=9>", "int64 to bool", x=i(2, *x.shape))
    yield node("Cast<to=7>", "bool to int64", x=b(*x.shape))
    yield node("QuantizeLinear", x=x, S=np.float32(0.1), Z=np.uint8(9))
    yield node("DequantizeLinear", x=i(255, *x.shape).astype(np.uint8), S=np.float32(0.1), Z=np.uint8(9))


def broadcasts(n: int) -> Nodes:
    x, ids = f(n, 40, 33, 31), i(999, n, 40, 33, 31)
    others = {"alike": x.shape, "scalar": (), "row": (31,), "channel": (40, 1, 1), "column": (n, 40, 33, 1)}
    for note, shape in {**others, "pixel": (n, 1, 33, 31)}.items():
        yield node("Add", note, x=x, w=f(*shape))
        yield node("Mul", f"int64 {note}", x=ids, w=i(9, *shape))
        yield node("Less", note, x=x, w=f(*shape))
        yield node("Where", note, c=b(*shape), x=x, w=f(*x.shape))
    yield node("Sub", "outer", x=f(100 * n, 1, 4), w=f(1, 90, 4))
    yield node("Mul", "pairs", x=f(9000 * n, 2), w=f(2))
    yield node("Div", "column", x=x, w=f(n, 40, 33, 1))
    yield node("Max", x=x, w=f(*x.shape))
    yield node("Min", "scalar", x=x, W=np.float32(0.3))
    yield node("Sum", x=x, v=f(*x.shape), w=f(*x.shape))
    yield node("PRelu", x=x, W=f(40, 1, 1))
    yield node("Where", "fill", c=b(n, 1, 33, 31), W=np.float32(-1e4), x=x)
    yield node("Where", "int64", c=b(*x.shape), x=ids, W=7)
    for kind in ("Div", "Mod", "Equal", "GreaterOrEqual", "Min"):
        yield node(kind, "int64", x=ids, W=7)
    yield node("Add", "int32", x=ids.astype(np.int32), w=ids.astype(np.int32))
    yield node("Add", "float16", x=x.astype(np.float16), w=x.astype(np.float16))
    yield node("Mul", "float64", x=x.astype(np.float64), w=x.astype(np.float64))
    yield node("And", x=b(*x.shape), w=b(*x.shape))
    yield node("Or", "outer", x=b(n, 200, 1), w=b(n, 1, 200))


def reductions(n: int) -> Nodes:
    x = f(n, 40, 33, 31)
    for note, axes in {"rows": [3], "channels": [1], "pixels": [2, 3], "odd": [1, 3], "all": [0, 1, 2, 3]}.items():
        for kind in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2"):
            yield node(kind, note, x=x, A=axes)
    yield node("ReduceMin", "fours", x=f(9000 * n, 4), A=[1])
    yield node("ReduceSum", "int64", x=i(9, 80 * n, 500), A=[1])
    yield node("ReduceMax", "int64", x=i(999, 80 * n, 500), A=[1])
    for kind in ("ReduceProd", "ReduceLogSumExp", "ReduceSumSquare"):
        yield node(kind, x=x, A=[3])
    for note, axis in (("rows", 3), ("channels", 1)):
        for kind in ("ArgMax", "Softmax", "LogSoftmax", "LpNormalization"):
            yield node(f"{kind}<axis={axis}>", note, x=x)
        yield node("CumSum", note, x=x, A=axis)
    yield node("CumSum", "int64", x=i(2, 80 * n, 500), A=1)
    yield node("ArgMax<axis=1>", "vocabulary", x=f(n, 50257))
    yield node("ArgMax<axis=1>", "three classes", x=f(1, 3, 30 * n, 200))
    yield node("Softmax", "vocabulary", x=f(n, 50257))
    yield node("Softmax", "pairs", x=f(9000 * n, 2))
    yield node("LayerNormalization", x=f(n, 77, 520), S=f(520), B=f(520))
    yield node("LayerNormalization", "short rows", x=f(n, 784, 40), S=f(40), B=f(40))
    yield node("InstanceNormalization", x=x, S=f(40), B=f(40))
    yield node("BatchNormalization", x=x, S=f(40), B=f(40), M=f(40), V=abs(f(40)))
    for note, shape, k in (
        ("vocabulary", (n, 50257), 50),
        ("boxes", (1, 25000 * n), 1000),
        ("experts", (700 * n, 8), 2),
    ):
        yield node("y, z = TopK", note, x=f(*shape), K=[k])
    yield node("y, z = TopK", "neighbours", x=f(64 * n, 1024), K=[20])
    yield node("y, z = TopK", "sort", x=f(1, 3000 * n), K=[3000 * n])
    yield node("y, z = TopK<axis=1>", "channels", x=x, K=[3])


def moves(n: int) -> Nodes:
    x, tokens, end = f(n, 48, 30, 34), f(n, 77, 12, 40), 2**62
    for note, array, perm in (
        ("to channels last", x, [0, 2, 3, 1]),
        ("heads", tokens, [0, 2, 1, 3]),
        ("keys", tokens, [0, 2, 3, 1]),
        ("photo", f(n, 120, 130, 3), [0, 3, 1, 2]),
        ("bytes", i(255, n, 120, 130, 3).astype(np.uint8), [0, 3, 1, 2]),
        ("int64", i(9, 100 * n, 300), [1, 0]),
        ("windows", f(n, 4, 7, 4, 7, 48), [0, 1, 3, 2, 4, 5]),
        ("patches", f(n, 3, 14, 8, 14, 8), [0, 2, 4, 3, 5, 1]),
    ):
        yield node(f"Transpose<perm={perm}>", note, x=array)
    yield node("Concat<axis=1>", "channels", x=x, w=x)
    yield node("Concat<axis=1>", "columns", x=f(9000 * n, 1), v=f(9000 * n, 1), w=f(9000 * n, 2))
    yield node("y, z = Split<axis=3, num_outputs=2>", "halves", x=tokens)
    yield node("y, z = Split<axis=1>", "boxes", x=f(900 * n, 84), S=[4, 80])
    yield node("Slice", "crop", x=x, S=[2, 2], E=[-2, -2], A=[2, 3])
    yield node("Slice", "every other", x=x, S=[0, 1], E=[end, end], A=[2, 3], T=[2, 2])
    yield node("Slice", "reversed", x=x, S=[-1], E=[-end], A=[3], T=[-1])
    for mode in ("constant", "reflect", "edge"):
        yield node(f'Pad<mode="{mode}">', mode, x=x, P=[0, 0, 1, 1] * 2)
    yield node('Pad<mode="reflect">', "audio", x=f(1, 1, 16000 * n), P=[0, 0, 200] * 2)
    yield node("Expand", "heads", x=f(n, 2, 1, 77, 64), S=[1, 1, 4, 1, 1])
    yield node("Expand", "columns", x=i(9, 900 * n, 1), S=[1, 40])
    yield node("Expand", "mask", x=b(n, 1, 1, 200), S=[1, 1, 200, 1])
    yield node("Tile", x=f(n, 77, 32), R=[1, 3, 4])
    yield node("DepthToSpace<blocksize=2>", x=x)
    yield node('DepthToSpace<blocksize=4, mode="CRD">', "pixel shuffle", x=x)
    yield node("SpaceToDepth<blocksize=2>", x=x)
    yield node("Trilu", x=f(n, 200, 200))
    yield node("Reshape", x=x, S=[0, -1])
    yield "ConstantOfShape", "s = Shape(x) y = ConstantOfShape(s)", {"x": x}
    yield node("Range", S=0, x=5000 * n, D=1)


def lookups(n: int) -> Nodes:
    x = f(n, 77, 520)
    yield node("Gather", "embeddings", T=f(9000, 384), x=i(9000, n, 77))
    yield node("Gather", "items", t=f(9000), x=i(9000, 9000 * n))
    yield node("Gather", "position biases", t=f(169, 12), x=i(169, 2401 * n))
    yield node("Gather<axis=2>", "columns", x=x, K=i(520, 200))
    yield node("Gather<axis=1>", "one column", x=f(9000 * n, 4), K=2)
    yield node("GatherElements<axis=2>", "rows", x=x, k=i(520, n, 77, 200))
    yield node("GatherElements<axis=1>", "columns", x=x, k=i(77, n, 30, 520))
    yield node("GatherND", "rows", x=f(50, 50, 64), k=i(50, 500 * n, 2))
    yield node("GatherND", "items", x=f(50, 50, 64), k=i(50, 5000 * n, 3))
    yield node("ScatterND", x=f(900 * n, 64), k=rng.permutation(900 * n)[: 300 * n, None], u=f(300 * n, 64))
    edges = i(900, 600 * n, 1).repeat(32, 1)
    yield node('ScatterElements<reduction="add">', x=f(900, 32), k=edges, u=f(*edges.shape))
    yield node("OneHot", x=i(50, 700 * n), D=50, V=np.float32([0, 1]))
    yield node("NonZero", x=b(100 * n, 200))
    yield node("Compress<axis=0>", x=f(3000 * n, 4), c=b(3000 * n))
    yield node("Unique", x=i(500, 3000 * n))
    corners = abs(f(1, 500 * n, 2)) * 200
    boxes = np.concatenate([corners, corners + 20 + abs(f(1, 500 * n, 2)) * 50], 2)
    limits = {"M": [200], "O": np.float32([0.5]), "T": np.float32([0.1])}
    yield node("NonMaxSuppression", x=boxes, s=f(1, 4, 500 * n), **limits)
    yield node("RoiAlign<output_height=7, output_width=7>", x=f(1, 64, 50, 50), r=boxes[0, ::50] / 16, k=i(1, 10 * n))


def resampling(n: int) -> Nodes:
    x, photo = f(1, 8 * n, 38, 42), f(1, 3, 60 * n, 333)
    for mode in ("nearest", "linear", "cubic"):
        yield node(f'Resize<mode="{mode}">', f"{mode} twice", x=x, _=None, S=np.float32([1, 1, 2, 2]))
        yield node(f'Resize<mode="{mode}">', f"{mode} photo", x=photo, _=None, S=np.float32([1, 1, 0.7, 0.7]))
    corners = 'Resize<mode="linear", coordinate_transformation_mode="align_corners">'
    yield node(corners, "aligned", x=x, _=None, __=None, S=[1, 8 * n, 129, 129])
    yield node('Resize<mode="linear", antialias=1>', "antialiased", x=photo, _=None, S=np.float32([1, 1, 0.4, 0.4]))
    for mode in ("nearest", "linear"):
        yield node(f'Resize<mode="{mode}">', f"{mode} 1-D", x=f(1, 64, 100 * n), _=None, S=np.float32([1, 1, 4]))
        yield node(
            f'Resize<mode="{mode}">', f"{mode} 3-D", x=f(1, 2 * n, 12, 14, 14), _=None, S=np.float32([1, 1, 2, 2, 2])
        )
    yield node("GridSample", x=x, g=f(1, 38, 42, 2) / 2)
    x = f(1, 24 * n, 38, 42)
    for kind in ("MaxPool", "AveragePool"):
        yield node(f"{kind}<kernel_shape=[2,2], strides=[2,2]>", "2 x 2", x=x)
        yield node(f"{kind}<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>", "3 x 3", x=x)
        yield node(f"{kind}<kernel_shape=[5,5], pads=[2,2,2,2]>", "5 x 5", x=x)
        yield node(f"{kind}<kernel_shape=[3], strides=[2]>", "1-D", x=f(1, 64, 500 * n))
        yield node(f"{kind}<kernel_shape=[2,2,2], strides=[2,2,2]>", "3-D", x=f(1, 8 * n, 16, 18, 18))
        yield node(f"Global{kind}", x=x)
    yield node("y, z = MaxPool<kernel_shape=[2,2], strides=[2,2]>", "with indices", x=x)


def convolutions(n: int) -> Nodes:
    for note, attributes, x, w in (
        ("1-D", "pads=[1,1]", (1, 80, 100 * n), (192, 80, 3)),
        ("1-D dilated", "pads=[9,9], dilations=[3]", (1, 48, 300 * n), (48, 48, 7)),
        ("1-D on samples", "strides=[5]", (1, 1, 4000 * n), (128, 1, 10)),
        ("1-D to samples", "pads=[3,3]", (1, 32, 2000 * n), (1, 32, 7)),
        ("1-D depthwise", "pads=[15,15], group=144", (1, 144, 100 * n), (144, 1, 31)),
        ("1-D as a Fourier transform", "strides=[160]", (1, 1, 4000 * n), (402, 1, 400)),
        ("3 x 3", "pads=[1,1,1,1]", (1, 40, 9 * n, 37), (56, 40, 3, 3)),
        ("pointwise", "group=1", (1, 72, 9 * n, 37), (40, 72, 1, 1)),
        ("dilated", "pads=[6,6,6,6], dilations=[6,6]", (1, 48, 9 * n, 33), (48, 48, 3, 3)),
        ("depthwise 7 x 7", "pads=[3,3,3,3], group=96", (1, 96, 7 * n, 28), (96, 1, 7, 7)),
        ("depthwise 9 x 9", "pads=[4,4,4,4], group=96", (1, 96, 7 * n, 28), (96, 1, 9, 9)),
        ("depthwise doubling", "pads=[1,1,1,1], group=32", (1, 32, 7 * n, 28), (64, 1, 3, 3)),
        ("patches", "strides=[16,16]", (1, 3, 32 * n, 224), (192, 3, 16, 16)),
        ("to a photo", "pads=[1,1,1,1]", (1, 32, 16 * n, 100), (3, 32, 3, 3)),
        ("blur", "pads=[2,2,2,2], group=3", (1, 3, 32 * n, 200), (3, 1, 5, 5)),
        ("3-D", "pads=[1,1,1,1,1,1]", (1, 16, 2 * n, 18, 18), (24, 16, 3, 3, 3)),
        ("3-D in time", "pads=[1,0,0,1,0,0]", (1, 48, 2 * n, 14, 14), (48, 48, 3, 1, 1)),
        ("3-D depthwise", "pads=[1,1,1,1,1,1], group=48", (1, 48, 2 * n, 14, 14), (48, 1, 3, 3, 3)),
    ):
        yield node(f"Conv<{attributes}>", note, x=f(*x), W=f(*w), B=f(w[0]))
    for note, attributes, x, w in (
        ("1-D", "strides=[8], pads=[4,4]", (1, 128, 30 * n), (128, 64, 16)),
        ("1-D to samples", "strides=[160]", (1, 402, 25 * n), (402, 1, 400)),
        ("2 x 2", "strides=[2,2]", (1, 64, 5 * n, 30), (64, 32, 2, 2)),
        ("4 x 4", "strides=[2,2], pads=[1,1,1,1]", (1, 64, 5 * n, 30), (64, 32, 4, 4)),
        ("to a photo", "strides=[2,2], pads=[1,1,1,1]", (1, 32, 8 * n, 64), (32, 3, 4, 4)),
        ("depthwise", "strides=[2,2], pads=[1,1,1,1], group=32", (1, 32, 5 * n, 30), (32, 1, 4, 4)),
        ("dilated", "pads=[2,2,2,2], dilations=[2,2]", (1, 48, 5 * n, 30), (48, 48, 3, 3)),
        ("3-D", "strides=[2,2,2]", (1, 32, n, 12, 12), (32, 16, 2, 2, 2)),
    ):
        yield node(f"ConvTranspose<{attributes}>", note, x=f(*x), W=f(*w))


def products(n: int) -> Nodes:
    yield node("MatMul", "weights", x=f(1, 19 * n, 312), W=f(312, 600))
    yield node("MatMul", "one row", x=f(1, 312), W=f(312, 600 * n))
    yield node("MatMul", "weights on the left", W=f(80, 201), x=f(1, 201, 100 * n))
    yield node("MatMul", "inputs", x=f(19 * n, 312), w=f(312, 200))
    yield node("MatMul", "heads", x=f(n, 6, 50, 40), w=f(n, 6, 40, 50))
    yield node("MatMul", "one query", x=f(1, 12, 1, 64), w=f(1, 12, 64, 60 * n))
    yield node("MatMul", "vector", x=f(300 * n, 200), w=f(200))
    yield node("MatMul", "vectors", x=f(12, 40 * n, 96), w=f(12, 96, 1))
    yield node("MatMul", "3 x 3", x=f(500 * n, 3, 3), w=f(500 * n, 3, 3))
    yield node("MatMul", "points", x=f(3000 * n, 3), w=f(3, 3))
    yield node("MatMul", "float64", x=f(19 * n, 100).astype(np.float64), w=f(100, 90).astype(np.float64))
    yield node("Gemm<transB=1>", x=f(3 * n, 500), W=f(300, 500), B=f(300))
    yield node("Gemm<transA=1>", "transposed", x=f(200, 30 * n), w=f(200, 90))
    yield node("MatMulInteger", x=i(255, 19 * n, 312).astype(np.uint8), W=i(60, 312, 600).astype(np.int8))
    for equation, x, w in (
        ("bqhd,bkhd->bhqk", (n, 50, 6, 40), (n, 50, 6, 40)),
        ("bqc,bchw->bqhw", (1, 50, 64), (1, 64, 8 * n, 40)),
        ("bhwc,hkc->bhwk", (6 * n, 14, 14, 64), (14, 14, 64)),
        ("i,j->ij", (300 * n,), (64,)),
        ("bnd,bnd->bn", (n, 300, 64), (n, 300, 64)),
    ):
        yield node(f'Einsum<equation="{equation}">', equation, x=f(*x), w=f(*w))
    for kind, gates in (("LSTM", 4), ("GRU", 3)):
        weights = {"W": f(2, gates * 96, 80) / 9, "R": f(2, gates * 96, 96) / 9}
        yield node(f'{kind}<hidden_size=96, direction="bidirectional">', x=f(40, n, 80), **weights)
    yield node("STFT", x=f(1, 4000 * n, 1), S=160, W=f(400))
    yield node("DFT<onesided=1>", x=f(10 * n, 512, 1))


def control(n: int) -> Nodes:
    turns = 25 * n
    step = "(int64 t, bool go, float[1,32] h) => (bool more, float[1,32] next"
    body = "more = Identity(go) p = MatMul(h, W) next = Tanh(p)"
    values = {"count": turns, "GO": True, "x": f(1, 32), "W": f(32, 32) / 8}
    yield "Loop", f"y = Loop<body = turn {step}) {{ {body} }}>(count, GO, x)", values
    scanning = f"turn {step}, float[1,32] each) {{ {body} each = Neg(next) }}"
    yield "Loop with a scanned output", f"y, z = Loop<body = {scanning}>(count, GO, x)", values
    scan = "turn (float[32] h, float[32] row) => (float[32] next, float[32] each) { next = Add(h, row) each = Neg(h) }"
    yield "Scan", f"y, z = Scan<num_scan_inputs=1, body = {scan}>(x, rows)", {"x": f(32), "rows": f(turns, 32)}
    branches = "then_branch = a () => (float[] p) { p = Relu(x) }, else_branch = b () => (float[] q) { q = Neg(x) }"
    yield "If", f"y = If<{branches.replace('[]', '[?,?]')}>(c)", {"c": True, "x": f(n, 500)}
    pieces = "s = SplitToSequence(x) y = ConcatFromSequence<axis=1>(s)"
    yield "SplitToSequence and ConcatFromSequence", pieces, {"x": f(turns, 32)}


FAMILIES = (maps, broadcasts, reductions, moves, lookups, resampling, convolutions, products, control)
