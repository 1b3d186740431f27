"""Recognises operators that a net spells out in several, as nets from ONNX do, so that the other passes see them."""

from __future__ import annotations

import math
from typing import Any

from caffe_lite.graph.ir import Graph, Node, OperatorNode, Uses, Value
from caffe_lite.graph.passes.dead_code import remove_dead_nodes
from caffe_lite.graph.passes.patterns import is_float
from caffe_lite.ops import Spec, registry
from caffe_lite.ops.dtypes import FLOAT32
from caffe_lite.ops.nn.window import LegacyPad
from caffe_lite.proto.arguments import make_operator


def _node(kind: str, inputs: list[Value], output: Value, like: Node, **arguments: object) -> OperatorNode:
    definition = make_operator(kind, [value.spec.name for value in inputs], [output.spec.name], arguments)
    return OperatorNode(inputs, [output], like.place, registry.create(definition))


def _feeder(value: Value, uses: Uses, kind: str) -> Any:
    node = uses.feeder(value, OperatorNode)
    return node if node and node.operator.type == kind and node.inputs[0].spec.known else None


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
    swap, y = _feeder(node.inputs[0], uses, "Transpose"), node.outputs[0]
    split = swap and _feeder(swap.inputs[0], uses, "Reshape")
    if not split or y.spec.rank != 4 or split.inputs[0].spec.shape != y.spec.shape:
        return None
    shape = swap.inputs[0].spec.shape
    if swap.operator.axes != (0, 2, 1, *range(3, len(shape))) or (shape[0], shape[1] * shape[2]) != y.spec.shape[:2]:
        return None
    return [_node("ChannelShuffle", split.inputs[:1], y, node, group=shape[1])]


def _swish(node: Any, uses: Uses) -> list[Node] | None:
    for x, gate in (node.inputs, node.inputs[::-1]):
        if (sigmoid := _feeder(gate, uses, "Sigmoid")) and sigmoid.inputs[0] is x:
            return [_node("Swish", [x], node.outputs[0], node)]
        hard = _feeder(gate, uses, "HardSigmoid")
        if hard and hard.inputs[0] is x and hard.operator.coefficients() == (float(FLOAT32.type(1 / 6)), 0.5):
            return [_node("HardSwish", [x], node.outputs[0], node)]
    return None


def _scalar(value: Value) -> float | None:
    return float(value.spec.value.item()) if value.is_constant and value.spec.size == 1 else None


def _factors(node: Any, uses: Uses, depth: int) -> tuple[float, list[Value]]:
    """A product's constant factor and its others, through `depth` more products that nothing else reads."""
    kind, operands, constant = node.operator.type, node.inputs, 1.0
    if kind == "Scale":
        constant = node.operator.scale
    elif kind == "Div" and (divisor := _scalar(operands[1])):
        constant, operands = 1 / divisor, operands[:1]
    elif kind != "Mul":
        return 1.0, node.outputs[:1]
    others: list[Value] = []
    for value in operands:
        if (scalar := _scalar(value)) is not None:
            constant *= scalar
        elif depth and (feeder := uses.feeder(value, OperatorNode)):
            more, values = _factors(feeder, uses, depth - 1)
            constant, others = constant * more, others + values
        else:
            others.append(value)
    return constant, others


def _gelu(node: Any, uses: Uses) -> list[Node] | None:
    """x * (1 + erf(x / sqrt(2))) / 2, with the factors in any order."""
    half, factors = _factors(node, uses, 1)
    if half != 0.5 or len(factors) != 2:
        return None
    for x, gate in (factors, factors[::-1]):
        add = _feeder(gate, uses, "Add")
        terms = [term for term in add.inputs if _scalar(term) != 1] if add else []
        erf = len(terms) == 1 and _feeder(terms[0], uses, "Erf")
        if erf and (scaling := uses.feeder(erf.inputs[0], OperatorNode)):
            rate, scaled = _factors(scaling, uses, 0)
            is_whole = x.spec.shape == node.outputs[0].spec.shape
            if scaled == [x] and is_whole and math.isclose(rate, math.sqrt(0.5), rel_tol=1e-6):
                return [_node("Gelu", [x], node.outputs[0], node)]
    return None


def _gated(node: Any, uses: Uses) -> list[Node] | None:
    return _swish(node, uses) or _gelu(node, uses)


def _padded_window(node: Any, uses: Uses) -> list[Node] | None:
    """A border of zeros before a convolution or an average."""
    window, border = node.operator, _feeder(node.inputs[0], uses, "PadImage")
    if not border or window.legacy_pad != LegacyPad.NOT_SET or getattr(window, "global_pooling", False):
        return None
    padding, own = border.operator, sum(window.paddings(2), ())
    if (padding.mode, padding.value, padding.channels_last) != ("constant", 0, window.channels_last):
        return None
    if min(padding.sides()) < 0 or not is_float(border.inputs[0]):
        return None
    pads = [added + had for added, had in zip(padding.sides(), own)]
    settings = {f"{name}s": window.setting(name, 2, 1) for name in ("stride", "dilation")}
    if window.type == "Conv":
        settings["group"] = window.group
    else:
        kernels = window.setting("kernel", 2, 0)
        if any(pad >= kernel for pad, kernel in zip(pads, kernels * 2)) or (any(own) and not window.count_include_pad):
            return None
        settings.update(kernels=kernels, count_include_pad=1)
    inputs = [border.inputs[0], *node.inputs[1:]]
    return [_node(window.type, inputs, node.outputs[0], node, pads=pads, order=window.order, **settings)]


def _copy(node: Any, uses: Uses) -> list[Node] | None:
    """A broadcast to the shape that a tensor already has."""
    x, y = node.inputs[0], node.outputs[0]
    return [_node("Copy", [x], y, node)] if x.spec.shape == y.spec.shape else None


# By the last operator of each.
_IDIOMS = {
    "ReduceMean": _global_pool,
    "ReduceMax": _global_pool,
    "Reshape": _shuffle,
    "Mul": _gated,
    "Div": _gelu,
    "Scale": _gelu,
    "Conv": _padded_window,
    "AveragePool": _padded_window,
    "Expand": _copy,
}


def recognise_idioms(graph: Graph) -> None:
    uses = Uses(graph)
    nodes: list[Node] = []
    for node in graph.nodes:
        rewrite = _IDIOMS.get(node.operator.type) if isinstance(node, OperatorNode) else None
        suits = rewrite and is_float(node.inputs[0]) and is_float(node.outputs[0]) and uses.only_first_is_read(node)
        nodes += (rewrite and suits and rewrite(node, uses)) or [node]
    graph.nodes = nodes
    remove_dead_nodes(graph)
