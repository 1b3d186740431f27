"""A model as a plain list of layers, for the engines that don't read ONNX.

Each is a dict of `kind`, `inputs`, `output`, the output's `shape`, and the settings of its kind. `layers.json` has a
text in place of the list if the model doesn't fit.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from caffe_lite import Tensor
from caffe_lite.graph.constants import Constants
from caffe_lite.graph.control_flow import first_block
from caffe_lite.graph.instructions import instructions_of, prune
from caffe_lite.graph.ir import Uses, Value
from caffe_lite.graph.passes.dead_code import remove_identities
from caffe_lite.graph.passes.matching import affine_of
from caffe_lite.graph.passes.patterns import rewrite_patterns
from caffe_lite.graph.tracing import Start, Tracer
from caffe_lite.ops.schema.shape_env import ShapeEnv
from caffe_lite.runtime.loading import Model

# The arguments that each kind of layer keeps.
SETTINGS = {
    "LRN": ("size", "alpha", "beta", "bias"),
    "ChannelShuffle": ("group",),
    "Clip": ("min", "max"),
    "BatchMatMul": ("trans_a", "trans_b"),
    "BatchGather": (),
    "SparseLengthsSum": (),
    **dict.fromkeys(("Relu", "Sigmoid", "Swish"), ()),
}


class UnfitError(Exception):
    pass


def _window(operator: Any, axes: Any) -> dict[str, Any]:
    if len(axes) != 2 or min(axis.before for axis in axes) < 0:
        raise UnfitError(f"this {operator.type}")
    found = {name: [getattr(axis, name) for axis in axes] for name in ("kernel", "stride", "dilation", "before")}
    return found | {"after": [max(axis.reach - axis.before - axis.size, axis.before) for axis in axes]}


def _describe(node: Any) -> tuple[str, list[Value | np.ndarray], dict[str, Any]]:
    operator, specs = node.operator, [value.spec for value in node.inputs]
    kind, x, y = operator.type, specs[0], node.outputs[0].spec
    if not y.known or getattr(operator, "channels_last", False):
        raise UnfitError(f"this {kind}")
    if y.rank > 1 and y.dtype == np.float32 and (affine := affine_of(node, 1)):
        return "Affine", list(affine), {}
    if kind == "Conv":
        return kind, node.inputs, _window(operator, operator.window(*specs[:2])) | {"group": operator.group}
    if kind in ("MaxPool", "AveragePool") and not operator.count_include_pad:
        whole = all(axis.steps == 1 and axis.kernel - axis.before >= axis.size for axis in operator.window(x))
        return kind, node.inputs, _window(operator, operator.window(x)) | {"whole": whole}
    if kind == "FC" and y.rank == 2 and specs[1].tensor is not None:
        return kind, [node.inputs[0], specs[1].value.reshape(y.shape[1], -1), node.inputs[2]], {}
    if (
        kind in ("Sum", "Add", "Mul")
        and len(specs) == 2
        and specs[1].rank == x.rank
        and not getattr(operator, "broadcast", 0)
    ):
        return kind.replace("Sum", "Add"), node.inputs, {}
    if kind == "Concat":
        return "Stack" if operator.add_axis else kind, node.inputs, {"axis": operator.canonical_axis(x)}
    if kind == "Softmax" and x.size_from(x.axis(operator.axis)) == x.shape[operator.axis]:
        return kind, node.inputs, {"axis": x.axis(operator.axis)}
    if operator.is_view:
        return "Reshape", node.inputs[:1], {}
    if kind not in SETTINGS:
        raise UnfitError(kind)
    return kind, node.inputs, {name: getattr(operator, name) for name in SETTINGS[kind]}


def _layers(model: Model, inputs: dict[str, np.ndarray], weights: dict[str, np.ndarray]) -> dict[str, Any]:
    tensors = [
        {name: Tensor.from_numpy(array.copy()) for name, array in group.items()} for group in (inputs, model.weights())
    ]
    block = first_block(prune(instructions_of(model.net), model.output_names)[0], model.output_names)
    with ShapeEnv() as env:
        tracer = Tracer(Start(block), tensors[0], Constants(tensors[1]), env, symbolic=False)
        graph, rest = tracer.graph, tracer.trace()
    if rest.index < len(rest.block.instructions) or rest.block.targets:
        raise UnfitError("shapes that depend on the data")
    rewrite_patterns(graph)
    remove_identities(graph)
    names, uses = {value: name for name, value in graph.inputs.items()}, Uses(graph)

    def name_of(value: Value | np.ndarray) -> str:
        if isinstance(value, Value) and not value.is_constant:
            return names.setdefault(value, f"value{len(names)}")
        weights[name := f"weight{len(weights)}"] = value.spec.value if isinstance(value, Value) else value.astype("f")
        return name

    layers = []
    for node in graph.nodes:
        kind, operands, settings = _describe(node)
        if not uses.only_first_is_read(node):
            raise UnfitError(f"the second output of {kind}")
        y = node.outputs[0]
        layers.append(
            {
                "kind": kind,
                "inputs": list(map(name_of, operands)),
                "output": name_of(y),
                "shape": y.spec.shape,
                **settings,
            }
        )
    return {"layers": layers, "outputs": [name_of(graph.outputs[name]) for name in model.output_names]}


def write_layers(model: Model, inputs: dict[str, np.ndarray], folder: Path) -> None:
    weights: dict[str, np.ndarray] = {}
    try:
        described: object = _layers(model, inputs, weights)
    except UnfitError as error:
        described = f"this benchmark cannot give it {error}"
    (folder / "layers.json").write_text(json.dumps(described))
    np.savez(folder / "weights.npz", **weights)
