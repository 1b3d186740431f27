"""A plain LSTM's step net as one compiled loop, in which each thread takes some examples through all time steps.

Nothing passes between the threads' caches, and the results are those of the step net, bit for bit.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.cpu import get_num_threads
from caffe_lite._ext.ops.stepping import LstmLoop
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops.execution.devices import device_of
from caffe_lite.ops.execution.observer_scope import observer_scope
from caffe_lite.ops.nn.linear import FEW_ROWS
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES, INT64
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.ops.sequence.step_nets import Link, Recurrence, Steps
from caffe_lite.proto import caffe2_pb2

# Every thread reads all the weights at each time step, which must be worth it: for this many examples each, if the
# weights stay in a cache, and otherwise for four times as many.
FEWEST_EXAMPLES, CACHED_WEIGHTS = 8, 1 << 19


def _is_plain(owner: Recurrence, net: caffe2_pb2.NetDef, kinds: list[str]) -> bool:
    options = [owner.definition.device_option, net.device_option, *(each.device_option for each in net.op)]
    return [each.type for each in net.op] == kinds and all(device_of(option) == "cpu" for option in options)


def _settings(definition: caffe2_pb2.OperatorDef) -> tuple[object, ...]:
    operator = registry.create(definition)
    return tuple(getattr(operator, name) for name in operator.arguments())


def _old_then_new(states: Sequence[str]) -> list[tuple[str, int]]:
    """The states' rows before a time step and after it, as a Link names them."""
    return [(state, offset) for offset in (0, 1) for state in states]


def _is_float(tensor: object, *shape: int) -> bool:
    if not (isinstance(tensor, Tensor) and tensor and tensor.storage):
        return False
    return (tensor.device, tensor.dtype, tensor.shape) == ("cpu", FLOAT32, shape)


class FusedLstm:
    """`of` recognises the step net, whose operators have been checked. Each run says whether it could do the work."""

    def __init__(self, owner: Recurrence, scope: Scope, states: Sequence[str], input_t: Link) -> None:
        self.fc, _, self.unit = owner.step.op
        self.states, self.input_t, self.gates = states, input_t, self.fc.output[0]
        self.blobs = [scope.create_blob(name) for name in (*self.fc.input[1:], *self.unit.input[3:-1])]
        unit: Any = registry.create(self.unit)
        self.loop = LstmLoop(unit.forget_bias, unit.drop_states)
        self.scratch = Tensor()

    @classmethod
    def of(cls, owner: Recurrence, scope: Scope) -> FusedLstm | None:
        if not _is_plain(owner, owner.step, ["FC", "Sum", "LSTMUnit"]):
            return None
        fc, add, unit = owner.step.op
        links = {link.internal: link for link in owner.links}
        hidden, cell, gates, *lengths, timestep = unit.input
        linked = [hidden, cell, *unit.output, *(name for name in add.input if name != gates)]
        if len(owner.links) != 5 or sorted(links) != sorted(linked):
            return None
        states, input_t = [links[hidden].external, links[cell].external], links[linked[-1]]
        rows = [*_old_then_new(states), (input_t.external, 0)]
        product: Any = registry.create(fc)
        fits = (
            {*owner.links} == {Link(name, *row) for name, row in zip(linked, rows)}
            and sorted(states) == sorted(owner.initials)
            and input_t.external not in states
            and [fc.input[0], *fc.output, *add.output, timestep] == [hidden, gates, gates, owner.timestep]
            and len(add.input) == 2
            and len({*linked, gates, timestep, *fc.input[1:], *lengths}) == 9 + len(lengths)  # all distinct
            and product.axis in (2, -1)
            and product.axis_w == 1
        )
        return cls(owner, scope, states, input_t) if fits else None

    def mirrors(self, owner: Recurrence, links: Sequence[Link]) -> bool:
        """Whether the backward step net, with these links, is the plain gradient."""
        if not _is_plain(owner, owner.backward_step, ["LSTMUnitGradient", "FCGradient", "Sum"]):
            return False
        unit, fc, add = owner.backward_step.op
        (direct, dcell, dgates), (dhidden,), incoming = unit.output, add.output, unit.input[-2:]
        gradients = [f"{state}_grad" for state in self.states]
        expected = {Link(name, *row) for name, row in zip([dhidden, dcell, *incoming], _old_then_new(gradients))}
        others = [link for link in links if link not in expected]
        return (
            [(link.internal, link.offset, link.external in gradients) for link in others] == [(dgates, 0, False)]
            and len({*links}) == len({link.internal for link in links}) == 5
            and list(unit.input[:-2]) == [*self.unit.input, *self.unit.output]
            and list(fc.input) == [*self.fc.input[:2], dgates]
            and sorted(add.input) == sorted([direct, *fc.output[2:]])
            and len({direct, dcell, dgates, *fc.output}) == 6
            and (_settings(unit), _settings(fc)) == (_settings(self.unit), _settings(self.fc))
        )

    def _load(self, steps: Steps, *, backward: bool) -> bool:
        """Gives the loop its weights and lengths, if the blobs are as usual and it is the faster way."""
        hidden, cell = (steps.states[name] for name in self.states)
        (_, batch, width), threads = hidden.shape, get_num_threads()
        fewest = FEWEST_EXAMPLES * (1 if 4 * width * width <= CACHED_WEIGHTS else 4)
        if observer_scope.get() or batch <= FEW_ROWS or (threads > 1 and batch < threads * fewest):
            return False
        if not (steps.count and width and all(blob.is_tensor("cpu") and blob.get().storage for blob in self.blobs)):
            return False
        weights, bias, *lengths = (blob.get() for blob in self.blobs)
        if not (
            all(_is_float(state, steps.count + 1, batch, width) for state in (hidden, cell))
            and _is_float(weights, 4 * width, width)
            and _is_float(bias, 4 * width)
            and all(each.dtype in INDICES and each.size == batch for each in lengths)
        ):
            return False
        counts = lengths[0].numpy(writable=False).ravel() if lengths else np.full(batch, steps.count)
        self.loop.load(weights, bias, counts.astype(INT64), steps.count, backward)
        return True

    def forward(self, steps: Steps) -> bool:
        hidden, cell = (steps.states[name] for name in self.states)
        sequence, shape = dict(steps.linked)[self.input_t], (1, hidden.shape[1], 4 * hidden.shape[2])
        if not (_is_float(sequence, steps.count, *shape[1:]) and self._load(steps, backward=False)):
            return False
        gates = steps.kept.get(self.gates) or [self.scratch]
        gates[:] = [
            each if _is_float(each, *shape) else Blob().get_mutable_tensor("cpu", shape, FLOAT32) for each in gates
        ]
        if self.gates not in steps.kept:
            self.scratch, gates = gates[0], gates * steps.count
        self.loop.forward(sequence, hidden, cell, gates)
        return True

    def backward(self, steps: Steps, given: dict[str, Tensor], gradients: dict[str, Tensor], dsequence: Tensor) -> bool:
        """`given` has the gradients of the outputs of all time steps. Of each of `gradients`, row 0 is computed."""
        hidden, cell = (steps.states[name] for name in self.states)
        gates, shape = steps.kept[self.gates], (hidden.shape[1], 4 * hidden.shape[2])
        usual = all(_is_float(each, 1, *shape) for each in gates) and _is_float(dsequence, steps.count, *shape)
        if not (usual and all(each.device == "cpu" for each in given.values()) and self._load(steps, backward=True)):
            return False
        outputs, states = [given.get(name) for name in self.states], [gradients[name] for name in self.states]
        self.loop.backward(cell, gates, outputs, states, dsequence)
        return True
