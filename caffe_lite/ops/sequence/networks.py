"""RecurrentNetwork: a step net that runs over a sequence."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.memory import require_objects
from caffe_lite._ext.ops.stepping import Kept, Slot, copy, rows_of, run_steps
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops import Action, BlobOperator, OperatorError, Spec, arg, register, require
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.schema.dtypes import BYTES, REALS
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.ops.sequence.fused_lstm import FusedLstm
from caffe_lite.ops.sequence.step_nets import Calls, Recurrence, Steps, StepScope, clear, first_uses


def state_shape(sequence: Spec, initial: Spec) -> tuple[int, int, int]:
    """A state over all time: its initial rows, and then one for each time step."""
    sequence.expect(min_rank=2)
    initial.expect(*REALS, min_rank=1)
    steps, batch = sequence.shape[:2]
    *front, given_batch, width = initial.shape if initial.rank > 1 else (batch, *initial.shape)
    if len(front) > 1 or given_batch != batch:
        raise OperatorError(f"the initial state {initial} must be [D], [N, D] or [rows, N, D] for {sequence}")
    return steps + (front[0] if front else 1), batch, width


def alias_start(offset: int, rows: int) -> int:
    require(-rows <= offset <= rows, f"alias_offset {offset} is out of range for a state of {rows} rows")
    return offset + rows if offset < 0 else offset


def steps_in(blob: Blob, name: str) -> Steps:
    require(blob.is_type(Steps), f"input {name!r} must be the last output of a RecurrentNetwork that has run")
    return blob.get(Steps)


@register()
class RecurrentNetwork(Recurrence):
    """Runs `step_net` once for each time step of `sequence` [T, N, ...]. `recurrent.recurrent_net` builds it.

    An initial state is [rows, N, D], [N, D], or [D] for every example alike. The step net reads its other blobs, such
    as weights, from the workspace, and those that it makes are its own. With a `backward_step_net`, `steps` keeps them.
    An output is one of `alias_dst`, or else a whole state under its own name.
    """

    inputs = "sequence others*"
    outputs = "states* steps"

    recompute_blobs_on_backward: tuple[str, ...] = arg((), "Blobs that the backward step net makes again for itself.")

    def check_arguments(self) -> None:
        super().check_arguments()
        self.check_places("initial_recurrent_state_ids", self.initials.values(), self.input_count)
        whole = [name for name in self.definition.output if name in self.initials and name not in self.alias_dst]
        self.aliases += [(name, name, 0) for name in whole]

    def infer(self, *inputs: Spec) -> list[Spec]:
        found = {}
        for source, target, offset in self.aliases:
            initial = inputs[self.initials[source]]
            rows, *row = state_shape(inputs[0], initial)
            found[target] = Spec([rows - alias_start(offset, rows), *row], initial.dtype)
        return [found.get(name, Spec([None])) for name in self.definition.output]

    def kept(self) -> set[str]:
        """The step net's blobs that have memory of their own at each time step."""
        again = set(self.recompute_blobs_on_backward) - first_uses(self.backward_step.op)[0]
        return self.results - again if self.backward_step.op else set()

    def prepare(self, scope: Scope) -> Action:
        return _Forward(self, scope).run


class _Forward:
    def __init__(self, owner: RecurrentNetwork, scope: Scope) -> None:
        self.owner, self.kept, self.call = owner, owner.kept(), Calls(owner, scope)
        self.names = list(owner.definition.input)
        self.scope = StepScope(owner, scope, owner.step.op, [*owner.link_internal, owner.timestep])
        self.net = self.scope.make_net(owner.step, owner.step.op)
        self.fused = FusedLstm.of(owner, scope)
        self.targets = [scope.create_blob(name) for _, name, _ in owner.aliases]
        linked = {(link.external, link.offset) for link in owner.links if link.internal in self.scope.written}
        # The rows that need no clearing: each time step writes its own, and reads only earlier ones.
        self.computed = linked - {(link.external, link.offset) for link in owner.links if link.window > 1}
        read = first_uses(owner.step.op)[0]
        for link in (link for link in owner.links if link.internal in read):
            self.computed -= {(name, row) for name, row in linked if name == link.external and row < link.end}

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        owner, sequence = self.owner, spec_of(inputs[0], self.names[0])
        sequence.expect(min_rank=2)
        steps: Steps = outputs[-1].get_mutable(Steps)
        count = sequence.shape[0]
        if count > steps.count:  # an empty sequence may have any length
            require_objects(len(self.kept) * (count - steps.count), "blobs of time steps")
        steps.start(count)
        steps.states = states = {
            name: self.initial_state(name, steps.states.get(name), sequence, spec_of(inputs[at], self.names[at]))
            for name, at in owner.initials.items()
        }
        steps.linked = [(link, states.get(link.external) or self.scope.sequence(link.external)) for link in owner.links]
        steps.kept = {name: [*steps.kept.get(name, ()), *[None] * count][:count] for name in self.kept}
        if not (self.fused and self.fused.forward(steps)):
            slots: list[Slot] = [self.scope.window(link, whole, count) for link, whole in steps.linked]
            slots += [Kept(self.scope.blobs[name], contents, True) for name, contents in steps.kept.items()]
            run_steps(self.net.run, [*slots, self.scope.timestep(steps)], count)
        for (source, _, offset), target in zip(owner.aliases, self.targets):
            rows, batch, width = states[source].shape
            first = alias_start(offset, rows)
            copy(rows_of(states[source], first, (rows - first, batch, width)), target, owner.device)

    def initial_state(self, name: str, state: Tensor | None, sequence: Spec, initial: Spec) -> Tensor:
        """Rows that no time step writes are zeros."""
        shape, given, device = state_shape(sequence, initial), initial.tensor, self.owner.device
        assert given is not None
        if state is None or (state.shape, state.dtype, state.device) != (shape, initial.dtype, device):
            state = Blob(state).get_mutable_tensor(device, shape, initial.dtype)
        if (name, shape[0] - sequence.shape[0]) not in self.computed:
            clear(state)
        if initial.rank > 1:
            copy(given, Blob(rows_of(state, 0, initial.shape)), device)
        else:
            self.call("Tile", [given], [rows_of(state, 0, [shape[1] * shape[2]])], tiles=shape[1])
        return state


@register()
class RecurrentNetworkBlobFetcher(BlobOperator):
    """Copies the blobs that a RecurrentNetwork kept of its step net into the workspace, and gives their names.

    A name is `<prefix>_<the step net's name for it><time step>`.
    """

    inputs = "steps"
    outputs = "names"
    any_device = finds_blobs = True

    prefix: str = arg("rnn", "What the names start with.")

    def prepare(self, scope: Scope) -> Action:
        def fetch(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            steps, names = steps_in(inputs[0], self.definition.input[0]), []
            for step in range(steps.count):
                found = {name: contents[step] for name, contents in steps.kept.items()}
                for link, whole in steps.linked:
                    found[link.internal] = rows_of(whole, link.offset + step, (link.window, *whole.shape[1:]))
                for name, content in sorted(found.items()):
                    if isinstance(content, Tensor) and content:
                        names.append(f"{self.prefix}_{name}{step}")
                        blob = scope.create_blob(names[-1])
                        with scope.lock_on(writes=[blob]):
                            blob.reset(content.clone())
            outputs[0].get_mutable_tensor().copy_from(np.array([name.encode() for name in names], BYTES))

        return fetch
