"""Recognises operators that a net spells out in several, as nets from ONNX do, so that the other passes see them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from caffe_lite.graph.ir import Graph, Node, OperatorNode, Uses, Value
from caffe_lite.graph.passes.dead_code import remove_dead_nodes
from caffe_lite.graph.passes.matching import activation_of, feeder, is_float, is_float_or_bytes, scalar
from caffe_lite.graph.passes.norm_patterns import group_norm, row_norm
from caffe_lite.graph.passes.quantized import coding_of
from caffe_lite.ops import Spec
from caffe_lite.ops.nn.window import SIZE_LIMIT, LegacyPad
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.sizes import is_fixed, same_shape

_node = OperatorNode.of

# By the curve: the coefficients of its argument in x, the highest power's first.
_GELU_ARGUMENTS = {"Erf": [math.sqrt(0.5), 0], "Tanh": [c * math.sqrt(2 / math.pi) for c in (0.044715, 0, 1, 0)]}


def _global_pool(node: Any, uses: Uses) -> list[Node] | None:
    """A mean or maximum over an image's height and width."""
    x, y = node.inputs[0], node.outputs[0]
    if x.spec.rank != 4 or set(node.operator.reduced_axes(x.spec)) != {2, 3}:
        return None
    pooled = y if y.spec.rank == 4 else Value(Spec([*y.spec.shape, 1, 1], name=y.spec.name))
    pool = _node("AveragePool" if node.operator.average else "MaxPool", [x], pooled, node, global_pooling=True)
    return [pool] if pooled is y else [pool, _node("Flatten", [pooled], y, node)]


def _shuffle(node: Any, uses: Uses) -> list[Node] | None:
    """Splitting the channels into two axes, exchanging those, and merging them again."""
    swap, y = feeder(node.inputs[0], uses, "Transpose"), node.outputs[0]
    split = swap and feeder(swap.inputs[0], uses, "Reshape")
    if not split or y.spec.rank != 4 or not same_shape(split.inputs[0].spec.shape, y.spec.shape):
        return None
    shape = swap.inputs[0].spec.shape
    if swap.operator.axes != (0, 2, 1, *range(3, len(shape))) or not is_fixed(shape[1]):
        return None
    if not same_shape((shape[0], shape[1] * shape[2]), y.spec.shape[:2]):
        return None
    return [_node("ChannelShuffle", split.inputs[:1], y, node, group=shape[1])]


def _swish(node: Any, uses: Uses) -> list[Node] | None:
    for x, gate in (node.inputs, node.inputs[::-1]):
        if (sigmoid := feeder(gate, uses, "Sigmoid")) and sigmoid.inputs[0] is x:
            return [_node("Swish", [x], node.outputs[0], node)]
        hard = feeder(gate, uses, "HardSigmoid")
        if hard and hard.inputs[0] is x and hard.operator.coefficients() == (float(FLOAT32.type(1 / 6)), 0.5):
            return [_node("HardSwish", [x], node.outputs[0], node)]
    return None


def _factors(node: Any, uses: Uses, depth: int) -> tuple[float, list[Value]]:
    """A product's constant factor and its others, through `depth` more products that nothing else reads."""
    kind, operands, constant = node.operator.type, node.inputs, 1.0
    if kind == "Scale":
        constant = node.operator.scale
    elif kind == "Div" and (divisor := scalar(operands[1])):
        constant, operands = 1 / divisor, operands[:1]
    elif kind != "Mul":
        return 1.0, node.outputs[:1]
    others: list[Value] = []
    for value in operands:
        if (number := scalar(value)) is not None:
            constant *= number
        elif depth and (inner := uses.feeder(value, OperatorNode)):
            more, values = _factors(inner, uses, depth - 1)
            constant, others = constant * more, others + values
        else:
            others.append(value)
    return constant, others


def _polynomial(value: Value, x: Value, uses: Uses, depth: int = 6) -> list[float]:
    """The value's coefficients in x, through operators that nothing else reads; none if it is something else."""
    if value is x:
        return [1, 0]
    if (number := scalar(value)) is not None:
        return [number] if math.isfinite(number) else []
    node = depth and feeder(value, uses, "Add", "Mul", "Div", "Scale", "Pow", "Sqr")
    if not node or not all(terms := [_polynomial(operand, x, uses, depth - 1) for operand in node.inputs]):
        return []
    match node.operator.type:
        case "Add":
            return list(np.polyadd(*terms))
        case "Div" if divisor := scalar(node.inputs[1]):
            terms[1] = [1 / divisor]
        case "Scale":
            terms.append([node.operator.scale])
        case "Sqr":
            terms *= 2
        case "Pow" if len(terms) == 1 and node.operator.exponent == 3:
            terms *= 3
        case "Div" | "Pow":
            return []
    product = np.ones(1)
    for term in terms:
        product = np.convolve(product, term)
    return list(product)


def _gelu(node: Any, uses: Uses) -> list[Node] | None:
    """x * (1 + erf(x / sqrt(2))) / 2, or with the tanh of a cubic for the erf, with the factors in any order."""
    half, factors = _factors(node, uses, 1)
    if half != 0.5 or len(factors) != 2:
        return None
    for x, gate in (factors, factors[::-1]):
        add = same_shape(x.spec.shape, node.outputs[0].spec.shape) and feeder(gate, uses, "Add")
        terms = [term for term in add.inputs if scalar(term) != 1] if add else []
        curve = len(terms) == 1 and feeder(terms[0], uses, "Erf", "Tanh")
        if not curve:
            continue
        found, wanted = _polynomial(curve.inputs[0], x, uses), _GELU_ARGUMENTS[curve.operator.type]
        if len(found) == len(wanted) and np.allclose(found, wanted, rtol=1e-6, atol=0):
            return [_node("Gelu", [x], node.outputs[0], node, fast_gelu=curve.operator.type == "Tanh")]
    return None


def _hard_swish(node: Any, uses: Uses) -> list[Node] | None:
    """x * clip(x + 3, 0, 6) / 6, with the factors in any order."""
    sixth, factors = _factors(node, uses, 1)
    if not math.isclose(sixth, 1 / 6, rel_tol=1e-6) or len(factors) != 2:
        return None
    for x, gate in (factors, factors[::-1]):
        clip = feeder(gate, uses, "Clip", "ReluN")
        clamp = clip and activation_of(clip, 0)
        if not (clamp and (clamp.low, clamp.high) == (0, 6) and same_shape(x.spec.shape, node.outputs[0].spec.shape)):
            continue
        if _polynomial(clip.inputs[0], x, uses) == [1, 3]:
            return [_node("HardSwish", [x], node.outputs[0], node)]
    return None


def _activation(node: Any, uses: Uses) -> list[Node] | None:
    return _gelu(node, uses) or _hard_swish(node, uses)


def _norm(node: Any, uses: Uses) -> list[Node] | None:
    return row_norm(node, uses) or group_norm(node, uses)


def _reshaped(node: Any, uses: Uses) -> list[Node] | None:
    return _shuffle(node, uses) or group_norm(node, uses)


def _gated(node: Any, uses: Uses) -> list[Node] | None:
    swish = _swish(node, uses) if node.operator.type == "Mul" else None
    return swish or _activation(node, uses) or _norm(node, uses)


def _zero_border(node: Any, channels_last: bool) -> Sequence[int] | None:
    """If the node adds one to images: its widths before each spatial dimension, and then after each."""
    padding, (x, *others) = node.operator, node.inputs
    if padding.mode != "constant" or not is_float(x):
        return None
    if padding.type == "PadImage":
        fits = padding.value == 0 and padding.channels_last == channels_last and min(padding.sides()) >= 0
        return padding.sides() if fits else None
    if not all(value.is_constant for value in others) or any(value.spec.value.any() for value in others[1:]):
        return None
    amounts = np.zeros((2, x.spec.rank), np.int64)
    amounts[:, list(padding.axes) or slice(None)] = others[0].spec.value.reshape(2, -1)
    spatial = amounts[:, 1:-1] if channels_last else amounts[:, 2:]
    return spatial.ravel().tolist() if amounts.min() >= 0 and spatial.sum() == amounts.sum() else None


def _padding_of(value: Value, uses: Uses) -> Any:
    """The operator that pads it. In an 8-bit model, rounding the result as its input was changes no item or zero."""
    rounded = feeder(value, uses, "DequantizeLinear")
    rounding = rounded and feeder(rounded.inputs[0], uses, "QuantizeLinear")
    border = feeder(rounding.inputs[0] if rounding else value, uses, "PadImage", "PadTensor")
    if not (border and rounding):
        return border
    given = coding_of(uses.writer.get(border.inputs[0]), "DequantizeLinear")
    keeps = given and given == coding_of(rounding, "QuantizeLinear") == coding_of(rounded, "DequantizeLinear")
    return border if keeps else None


def _padded_window(node: Any, uses: Uses) -> list[Node] | None:
    """A border of zeros before a convolution or an average."""
    window, border = node.operator, _padding_of(node.inputs[0], uses)
    if not border or window.legacy_pad != LegacyPad.NOT_SET or getattr(window, "global_pooling", False):
        return None
    if not (widths := _zero_border(border, window.channels_last)):
        return None
    count = len(widths) // 2
    own = sum(window.paddings(count), ())
    pads = [added + had for added, had in zip(widths, own)]
    if max(pads) >= SIZE_LIMIT:
        return None
    settings = {f"{name}s": window.setting(name, count, 1) for name in ("stride", "dilation")}
    if window.type == "Conv":
        settings["group"] = window.group
    else:
        kernels = window.setting("kernel", count, 0)
        if any(pad >= kernel for pad, kernel in zip(pads, kernels * 2)) or (any(own) and not window.count_include_pad):
            return None
        settings.update(kernels=kernels, count_include_pad=1)
    inputs = [border.inputs[0], *node.inputs[1:]]
    return [_node(window.type, inputs, node.outputs[0], node, pads=pads, order=window.order, **settings)]


# By the last operator of each.
_PATTERNS = {
    "ReduceMean": _global_pool,
    "ReduceMax": _global_pool,
    "Reshape": _reshaped,
    "Mul": _gated,
    "Div": _gated,
    "Add": _norm,
    "Scale": _activation,
    "Conv": _padded_window,
    "AveragePool": _padded_window,
}


def rewrite_patterns(graph: Graph) -> None:
    uses = Uses(graph)
    nodes: list[Node] = []
    for node in graph.nodes:
        rewrite = _PATTERNS.get(node.operator.type) if isinstance(node, OperatorNode) else None
        takes = is_float_or_bytes if rewrite is _reshaped else is_float
        suits = rewrite and takes(node.inputs[0]) and takes(node.outputs[0]) and uses.only_first_is_read(node)
        nodes += (rewrite and suits and rewrite(node, uses)) or [node]
    graph.nodes = nodes
    remove_dead_nodes(graph)
