"""Shapes and dtypes of a net's blobs, without running it."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import islice, product

from caffe_lite._ext.tensor_impl import RANK_LIMIT
from caffe_lite.ops import Operator, OperatorError, Spec, registry
from caffe_lite.ops.binding import Place
from caffe_lite.ops.dtypes import BOOL, FLOAT32, INT32, INT64, UINT8
from caffe_lite.ops.operator import ITEM_LIMIT
from caffe_lite.ops.spec import ValueNotKnownError
from caffe_lite.proto import caffe2_pb2

_GUESSES = (FLOAT32, INT32, INT64, UINT8, BOOL)
_MOST_GUESSES = len(_GUESSES) ** 4


def infer_specs(
    nets: Iterable[caffe2_pb2.NetDef], given: Mapping[str, Spec], untyped: Collection[str] = ()
) -> dict[str, Spec]:
    """Each blob's Spec after the last net. Blobs whose shapes depend on data that isn't given are left out.

    The float32 of the `untyped` blobs is a guess, which gives way to the dtype that an operator needs.
    """
    specs, guessed = dict(given), set(untyped)
    for net in nets:
        for index, definition in enumerate(net.op):
            outputs: list[Spec] = []
            open_inputs = [name for name in dict.fromkeys(definition.input) if name in guessed]
            if all(name in specs for name in definition.input) and registry.find(definition.type):
                with Place(definition, net.name, index).blamed(), suppress(ValueNotKnownError):
                    outputs = _infer(registry.create(definition), specs, open_inputs)
            for name in definition.output:
                specs.pop(name, None)
                guessed.discard(name)
            last = {spec.name: spec for spec in outputs}  # of the outputs with one name
            specs.update({name: spec for name, spec in last.items() if spec.known})
            guessed.update(name for name, spec in last.items() if open_inputs and spec.dtype == FLOAT32)
    return specs


def _infer(operator: Operator, specs: dict[str, Spec], open_inputs: list[str]) -> list[Spec]:
    """Tries other dtypes for the open inputs if theirs are refused, and keeps in `specs` those that serve."""
    names = operator.definition.input
    for spec in (specs[name] for name in names):
        if spec.rank > RANK_LIMIT or abs(math.prod(filter(None, spec.shape))) > ITEM_LIMIT:
            raise OperatorError(f"no tensor is as large as {spec}")
    try:
        return operator.infer_all([specs[name] for name in names])
    except OperatorError:
        for dtypes in islice(product(_GUESSES, repeat=len(open_inputs)), _MOST_GUESSES):
            trial = {name: Spec(specs[name].shape, dtype, name) for name, dtype in zip(open_inputs, dtypes)}
            with suppress(OperatorError):
                outputs = operator.infer_all([trial.get(name, specs[name]) for name in names])
                specs.update(trial)
                return outputs
        raise
