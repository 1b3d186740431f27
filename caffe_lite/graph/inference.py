"""Shapes, dtypes and sizes without running anything: of one operator, and of a whole net."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np

from caffe_lite._ext.tensor import Tensor
from caffe_lite._ext.tensor_impl import RANK_LIMIT
from caffe_lite.graph import size_arithmetic
from caffe_lite.graph.budget import FoldingBudget
from caffe_lite.graph.constants import fold
from caffe_lite.graph.instructions import Instruction
from caffe_lite.graph.weights import Weight
from caffe_lite.ops import BlobOperator, Cost, Operator, OperatorError, Spec
from caffe_lite.ops.engines.spelling import SpeltOperator
from caffe_lite.ops.execution.binding import OperatorLocation
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.dtypes import BOOL, FLOAT32, INT32, INT64, UINT8
from caffe_lite.ops.schema.operator import ITEM_LIMIT
from caffe_lite.ops.schema.sizes import is_fixed
from caffe_lite.ops.schema.spec import ValueNotKnownError
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.nets import nets_in

MOST_FOLDED = 1024  # items, of what is computed from sizes by a kernel
_WORK_PER_FOLD = 10**6
_GUESSES = (FLOAT32, INT32, INT64, UINT8, BOOL)
_MOST_GUESSES = len(_GUESSES) ** 4


def infer(operator: Operator, inputs: Sequence[Spec]) -> list[Spec]:
    """The operator's outputs. One that is arithmetic on sizes has its `items`, or is constant if those are fixed."""
    outputs = operator.infer_all(inputs)
    for index, items in enumerate(size_arithmetic.evaluate(operator, inputs, outputs) or ()):
        y = outputs[index]
        if is_fixed(*items):
            outputs[index] = Weight(Tensor.from_numpy(np.array(items, y.dtype).reshape(y.shape)), y.name)
        else:
            y.items = items
    return outputs


def fold_small(instruction: Instruction, inputs: Sequence[Spec], outputs: Sequence[Spec]) -> Sequence[Spec]:
    """The outputs, as constants if a kernel can make them of constants at little cost."""
    if all(y.known and not y.is_constant and is_fixed(*y.shape) and y.size <= MOST_FOLDED for y in outputs):
        return fold(instruction, inputs, FoldingBudget(_WORK_PER_FOLD)) or outputs
    return outputs


class Inferred(NamedTuple):
    """One operator of a net. What isn't known is None."""

    place: OperatorLocation
    depth: int  # of its net, in the arguments of others
    inputs: list[Spec | None]
    outputs: list[Spec | None]
    error: Exception | None

    @property
    def cost(self) -> Cost | None:
        inputs = [spec for spec in self.inputs if spec]
        if len(inputs) < len(self.inputs) or not any(self.outputs):
            return None
        operator = registry.create(self.place.definition)
        has_cost = isinstance(operator, SpeltOperator) or not isinstance(operator, BlobOperator)
        return operator.cost(inputs) if has_cost else None


def infer_net(
    net: caffe2_pb2.NetDef, specs: dict[str, Spec], guessed: set[str] | None = None, depth: int = 0
) -> Iterator[Inferred]:
    """Each operator, followed by those in its nets. `specs` starts with the weights and inputs, and follows along.

    The float32 of the `guessed` blobs gives way to the dtype that an operator needs.
    """
    guessed = set() if guessed is None else guessed
    for index, definition in enumerate(net.op):
        place, error = OperatorLocation(definition, net.name, index), None
        outputs: dict[str, Spec] = {}
        open_inputs = [name for name in dict.fromkeys(definition.input) if name in guessed]
        schema = registry.find(definition.type)
        for at, name in enumerate(definition.input):
            if schema and at in schema.starts_empty:
                specs.setdefault(name, Spec([0], FLOAT32, name))
        if schema and all(name in specs and specs[name].known for name in definition.input):
            try:
                outputs = dict(zip(definition.output, _infer_guessing(place, specs, open_inputs)))
                outputs.update(_recorded_sizes(definition, specs, outputs))
            except ValueNotKnownError:
                pass
            except Exception as raised:
                error = raised
        inputs = list(map(specs.get, definition.input))
        yield Inferred(place, depth, inputs, list(map(outputs.get, definition.output)), error)
        written = list(definition.output)
        for inner in nets_in([definition]):
            for inferred in infer_net(inner, dict(specs), set(guessed), depth + 1):
                written += inferred.place.definition.output
                yield inferred
        for name in written:
            specs.pop(name, None)
            guessed.discard(name)
        specs.update(outputs)
        guessed.update(name for name, spec in outputs.items() if open_inputs and spec.dtype == FLOAT32)


def _recorded_sizes(
    definition: caffe2_pb2.OperatorDef, specs: Mapping[str, Spec], outputs: Mapping[str, Spec]
) -> dict[str, Spec]:
    """The values of an output in which an operator notes its inputs' sizes, for its gradient."""
    if definition.type not in ("Concat", "DepthConcat", "Reshape") or len(outputs) < 2:
        return {}
    operator: Any = registry.create(definition)
    inputs, name = [specs[name] for name in definition.input], definition.output[1]
    sizes = inputs[0].shape if definition.type == "Reshape" else operator.sizes(*inputs)
    if not is_fixed(*sizes):
        return {}
    return {name: Weight(Tensor.from_numpy(np.array(sizes, outputs[name].dtype)), name)}


def _infer_guessing(place: OperatorLocation, specs: dict[str, Spec], open_inputs: list[str]) -> Sequence[Spec]:
    """Tries other dtypes for the open inputs if theirs are refused, and keeps in `specs` those that serve."""
    operator, names = registry.create(place.definition), place.definition.input
    inputs = [specs[name] for name in names]
    for spec in inputs:
        if min(spec.shape, default=0) < 0:
            raise OperatorError(f"{spec} has a negative size; leave out a blob whose shape is not known")
        if spec.rank > RANK_LIMIT or math.prod(filter(None, spec.shape)) > ITEM_LIMIT:
            raise OperatorError(f"no tensor is as large as {spec}")
    try:
        outputs = infer(operator, inputs)
    except OperatorError:
        for dtypes in islice(product(_GUESSES, repeat=len(open_inputs)), _MOST_GUESSES):
            trial = {name: Spec(specs[name].shape, dtype, name) for name, dtype in zip(open_inputs, dtypes)}
            with suppress(OperatorError):
                outputs = infer(operator, [trial.get(name, specs[name]) for name in names])
                specs.update(trial)
                return outputs
        raise
    if not any(isinstance(spec, Weight) for spec in inputs):  # only what comes from sizes, not from a caller's data
        return outputs
    return fold_small(Instruction(operator, place, tuple(names), tuple(place.definition.output)), inputs, outputs)


def infer_specs(
    nets: Iterable[caffe2_pb2.NetDef], given: Mapping[str, Spec], untyped: Collection[str] = ()
) -> dict[str, Spec]:
    """Each blob's Spec after the last net. Blobs whose shapes depend on data that isn't given are left out."""
    specs, guessed = dict(given), set(untyped)
    for net in nets:
        for inferred in infer_net(net, specs, guessed):
            if inferred.error and not inferred.depth:  # an inner net may never run
                raise inferred.place.failure(inferred.error) from None
    return {name: spec for name, spec in specs.items() if spec.known}
