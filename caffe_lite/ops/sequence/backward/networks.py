"""The gradient of RecurrentNetwork: the backward step net, run from the last time step to the first."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.ops.stepping import Kept, Slot, copy, rows_of, run_steps
from caffe_lite._ext.tensor import Tensor
from caffe_lite._ext.tensor_impl import RANK_LIMIT
from caffe_lite.ops import Action, OperatorError, Spec, arg, register, require
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.execution.observer_scope import observer_scope
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.gradients import Backward, gradient_rule
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.ops.sequence.backward.deferral import Deferred, defer
from caffe_lite.ops.sequence.fused_lstm import FusedLstm
from caffe_lite.ops.sequence.networks import alias_start, state_shape, steps_in
from caffe_lite.ops.sequence.step_nets import (
    Calls,
    Link,
    Recurrence,
    Steps,
    StepScope,
    clear,
    first_uses,
    unobserved,
    zipped,
)
from caffe_lite.proto.arguments import make_operator


@gradient_rule("RecurrentNetwork")
def _recurrent_network(g: Backward) -> None:
    """Every output that has a gradient passes it on, whatever `outputs_with_grads` foresaw."""
    require(g.forward.backward_step.op, "it has no backward step net; build it without forward_only")
    given = [at for at, gradient in enumerate(g.output_gradients[:-1]) if gradient is not None]
    parameters = [place for argument in g.definition.arg if argument.name == "param" for place in argument.ints]
    g.forward.check_places("param", parameters, len(g.x))
    places = [0, *parameters, *g.forward.initial_recurrent_state_ids]
    inputs = [*map(g.dy, given), *g.x, *g.y]
    sources, targets, offsets = ([alias[part] for alias in g.forward.aliases] for part in range(3))
    names = [g.definition.output[at] for at in given]
    require(set(names) <= set(targets), "an output with a gradient must be a state, or among alias_dst")
    arguments = {"alias_src": sources, "alias_dst": targets, "alias_offset": offsets}
    arguments["outputs_with_grads"] = list(map(targets.index, names))
    g.add("RecurrentNetworkGradient", inputs, list(map(g.dx, places)), inherit=True, **arguments)


@register()
class RecurrentNetworkGradient(Recurrence):
    """The gradients of a RecurrentNetwork's sequence, of its parameters and of its initial states, in that order.

    The inputs are the gradients of the `outputs_with_grads`, then that operator's inputs, then its outputs.
    """

    inputs = "blobs+ steps"
    outputs = "dsequence others*"

    outputs_with_grads: tuple[int, ...] = arg((), "The places in `alias_dst` of the outputs whose gradients are given.")
    param: tuple[int, ...] = arg((), "The inputs that are parameters.")
    param_grads: tuple[str, ...] = arg(
        (), "The backward step net's names for their gradients; by default the outputs'."
    )
    backward_link_internal: tuple[str, ...] = arg((), "As `link_internal`, for the backward step net.")
    backward_link_external: tuple[str, ...] = arg((), "`<state>_grad` for each, or else the sequence's gradient.")
    backward_link_offset: tuple[int, ...] = arg((), "As `link_offset`.")

    def check_arguments(self) -> None:
        super().check_arguments()
        self.first = len(self.outputs_with_grads)  # where the forward inputs start
        forward_count = self.input_count - self.first - 1
        require(forward_count > 0, "it needs the forward operator's inputs after the gradients")
        self.check_places("initial_recurrent_state_ids", self.initials.values(), forward_count)
        self.check_places("param", self.param, forward_count)
        self.check_places("outputs_with_grads", self.outputs_with_grads, len(self.aliases))
        wanted = 1 + len(self.param) + len(self.initials)
        require(self.output_count == wanted, f"it has {wanted} outputs for these parameters and states")
        # Caffe2's memory optimizer renames a step net's blobs, and leaves a note of each.
        notes = {given.name: given.s.decode() for given in self.definition.arg if given.name.endswith(".rename")}
        named = self.param_grads or self.definition.output[1 : 1 + len(self.param)]
        self.totals = [notes.get(f"{name}.rename", name) for name, _ in zipped("parameters", named, self.param)]
        rows = zipped("links", self.backward_link_internal, self.backward_link_external, self.backward_link_offset)
        self.backward_links = [Link(notes.get(f"{name}.rename", name), *rest) for name, *rest in rows]
        self.state_gradients = {f"{name}_grad" for name in self.initials}
        others = set(self.backward_link_external) - self.state_gradients
        require(len(others) <= 1, f"only one of {sorted(others)} can be the sequence's gradient")
        require(len(set(self.outputs_with_grads)) == self.first, "outputs_with_grads repeats an output")

    def infer(self, *inputs: Spec) -> list[Spec]:
        return [inputs[self.first + at] for at in (0, *self.param, *self.initials.values())]

    def prepare(self, scope: Scope) -> Action:
        return _Backward(self, scope).run


class _Loop:
    """The nets of one backward time step: the step net, between operators that add gradients up."""

    def __init__(self, owner: RecurrentNetworkGradient, outer: Scope, *, plain: bool) -> None:
        step, self.deferred = list(owner.backward_step.op), list[Deferred]()
        read, written = first_uses(step)
        self.kept = read & owner.results
        # A state's gradient may grow after its time step, but the sequence's is final.
        self.linked = {link.internal for link in owner.backward_links if link.external not in owner.state_gradients}
        if not plain:
            recorded = {*self.kept, *owner.link_internal}
            step, self.deferred = defer(step, owner.totals, recorded, self.linked)
        # Each output of all time steps adds its gradient to its state's.
        sources = {at: owner.alias_src[at] for at in owner.outputs_with_grads if owner.alias_offset[at] != -1}
        self.added = {at: (f"{name}/gradient_{at}", f"{name}/given_{at}") for at, name in sources.items()}
        before = [make_operator("Sum", pair, pair[:1], {}) for pair in self.added.values()]
        summed = written.intersection(owner.totals) - {name for each in self.deferred for name in (each.dw, each.db)}
        self.sums = {name: f"{name}/total" for name in sorted(summed)}
        after = [make_operator("Sum", [total, name], [total], {}) for name, total in self.sums.items()]

        provided = {owner.timestep, *self.kept, *self.sums.values()}
        provided.update(link.internal for link in (*owner.links, *owner.backward_links))
        provided.update(*self.added.values(), *((each.dy, each.zeros) for each in self.deferred))
        self.scope = StepScope(owner, outer, [*before, *step, *after], provided)
        parts = [before, step, after] if plain else [[*before, *step, *after]]
        self.nets = [self.scope.make_net(owner.backward_step, part) for part in parts]
        self.run = self._run_plainly if plain else self.nets[0].run

    def _run_plainly(self, times: int = 1) -> None:
        before, step, after = self.nets
        with unobserved():
            before.run()
        step.run()
        with unobserved():
            after.run()


class _Backward:
    def __init__(self, owner: RecurrentNetworkGradient, scope: Scope) -> None:
        self.owner, self.outer, self.call = owner, scope, Calls(owner, scope)
        self.fast = _Loop(owner, scope, plain=False)
        fused = FusedLstm.of(owner, scope)
        self.fused = fused if fused and fused.mirrors(owner, owner.backward_links) else None
        self.buffers: dict[object, Blob] = {}
        read, written = first_uses(owner.backward_step.op)
        # The gradients that need no clearing: each time step writes its row, and none reads that row.
        own_rows = [link for link in owner.backward_links if link.offset <= 0]
        self.computed = {link.external for link in own_rows if link.internal in written and not link.offset}
        self.computed -= {link.external for link in own_rows if link.internal in read}

    @cached_property
    def plain(self) -> _Loop:
        """For observers, and for FCs that cannot leave the loop after all."""
        return _Loop(self.owner, self.outer, plain=True)

    def buffer(self, key: object, shape: Sequence[int]) -> Tensor:
        return self.buffers.setdefault(key, Blob()).get_mutable_tensor(self.owner.device, shape, FLOAT32)

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        owner = self.owner
        names, first = owner.definition.input, owner.first
        steps = steps_in(inputs[-1], names[-1])
        places = [*range(first), *(first + at for at in (0, *owner.param, *owner.initials.values()))]
        specs = {at: spec_of(inputs[at], names[at]) for at in places}
        self.check(steps, specs)
        tensors = {at: inputs[at].get(Tensor) for at in places}
        results = [
            # An output that is also an input gets new memory.
            (Blob() if blob in inputs else blob).get_mutable_tensor(owner.device, specs[at].shape, FLOAT32)
            for blob, at in zip(outputs, places[first:])
        ]
        totals = dict(zip(owner.totals, results[1:]))
        first_rows = self.align(steps, tensors)
        states = {name: self.state_gradient(name, steps, tensors) for name in owner.initials}
        if not self.computed - owner.state_gradients:
            clear(results[0])
        given = {output: tensors[at] for at, output in enumerate(owner.outputs_with_grads) if output in self.fast.added}
        self.sweep(steps, given, states, results[0], totals)
        for name, row in first_rows:
            total = rows_of(states[name], 0, row.shape)
            self.call("Sum", [total, row], [total])
        for state, result in zip(states.values(), results[1 + len(owner.param) :]):
            if result.ndim > 1:
                copy(rows_of(state, 0, result.shape), Blob(result), owner.device)
            else:
                self.call("ReduceFrontSum", [rows_of(state, 0, state.shape[1:])], [result])
        for blob, result in zip(outputs, results):
            blob.reset(result)

    def check(self, steps: Steps, specs: dict[int, Spec]) -> None:
        owner, sequence = self.owner, specs[self.owner.first]
        for spec in specs.values():
            spec.expect(FLOAT32)
        sequence.expect(min_rank=2)
        shapes = {name: state_shape(sequence, specs[owner.first + at]) for name, at in owner.initials.items()}
        require(all(shape[0] > sequence.shape[0] for shape in shapes.values()), "each state needs an initial row")
        found = {name: state.shape for name, state in steps.states.items() if state.dtype == FLOAT32}
        if not (
            sequence.shape[0] == steps.count
            and steps.kept.keys() >= self.fast.kept
            and found.items() >= shapes.items()
            and [link for link, _ in steps.linked] == owner.links
        ):
            raise OperatorError(
                f"input {owner.definition.input[-1]!r} comes from a run of another net, or other inputs"
            )
        for at, output in enumerate(owner.outputs_with_grads):
            rows, *row = steps.states[owner.alias_src[output]].shape
            specs[at].expect(shape=[rows - alias_start(owner.alias_offset[output], rows), *row])

    def align(self, steps: Steps, tensors: dict[int, Tensor]) -> list[tuple[str, Tensor]]:
        """Makes the gradients that the loop adds start at row 1. Gives their rows 0, each with its state's name."""
        owner, first_rows = self.owner, []
        for at, output in enumerate(owner.outputs_with_grads):
            name, _, offset = owner.aliases[output]
            if offset not in (1, -1):
                rows, *row = shape = steps.states[name].shape
                clear(whole := self.buffer(("aligned", at), shape))
                part = rows_of(whole, alias_start(offset, rows), tensors[at].shape)
                copy(tensors[at], Blob(part), owner.device)
                tensors[at] = rows_of(whole, 1, (rows - 1, *row))
                first_rows.append((name, rows_of(whole, 0, (1, *row))))
        return first_rows

    def state_gradient(self, name: str, steps: Steps, tensors: dict[int, Tensor]) -> Tensor:
        """Ready for the last time step."""
        owner, state = self.owner, steps.states[name]
        gradient, row = self.buffer(name, state.shape), state.shape[1:]
        first = steps.count if f"{name}_grad" in self.computed else 0
        clear(rows_of(gradient, first, (state.shape[0] - first, *row)))
        for at, output in enumerate(owner.outputs_with_grads):
            if owner.alias_src[output] == name:
                # The loop adds the rows that it reaches, and this the rest.
                start = state.shape[0] - 1 if owner.alias_offset[output] == -1 else steps.count + 1
                shape = (state.shape[0] - start, *row)
                if shape[0]:
                    rows, given = rows_of(gradient, start, shape), tensors[at]
                    self.call("Sum", [rows, rows_of(given, given.shape[0] - shape[0], shape)], [rows])
        return gradient

    def sweep(
        self,
        steps: Steps,
        given: dict[int, Tensor],
        states: dict[str, Tensor],
        dsequence: Tensor,
        totals: dict[str, Tensor],
    ) -> None:
        """Goes back through the time steps. `given` has the gradients of the outputs that hold them all."""
        owner = self.owner
        externals = {f"{name}_grad": state for name, state in states.items()}
        linked = [*steps.linked, *((link, externals.get(link.external, dsequence)) for link in owner.backward_links)]
        stacks = None if observer_scope.get() or not steps.count else self.stacks(steps, linked)
        loop = self.plain if stacks is None else self.fast
        for name in totals.keys() - {name for each in loop.deferred for name in (each.dw, each.db)}:
            clear(totals[name])
            if name in loop.sums:
                loop.scope.blobs[loop.sums[name]].reset(totals[name])
        by_state = {owner.alias_src[output]: gradient for output, gradient in given.items()}
        fused = self.fused if stacks and len(by_state) == len(given) else None
        if not (fused and fused.backward(steps, by_state, states, dsequence)):
            scope, count = loop.scope, steps.count
            slots: list[Slot] = [scope.timestep(steps), *(scope.window(link, whole, count) for link, whole in linked)]
            slots += [Kept(scope.blobs[name], steps.kept[name], False) for name in loop.kept]
            for output, (total, part) in loop.added.items():
                slots.append(scope.window(Link(total, "", 1), states[owner.alias_src[output]], count))
                slots.append(scope.window(Link(part, "", 0), given[output], count))
            for layer, (_, _, dy) in zip(loop.deferred, stacks or ()):
                if layer.dy not in self.fast.linked:
                    slots.append(scope.window(Link(layer.dy, "", 0), dy, count, dy.shape[1:]))
            run_steps(loop.run, slots, count, backwards=True)
        for layer, (x, w, dy) in zip(loop.deferred, stacks or ()):
            self.call("FCGradient", [x, w, dy], [totals[layer.dw], totals[layer.db]], axis=-1)

    def stacks(self, steps: Steps, linked: Sequence[tuple[Link, Tensor]]) -> list[tuple[Tensor, Tensor, Tensor]] | None:
        """X, W and dY of each deferred FC, with time as a new first axis; None if one has unusual shapes."""
        found = []
        series = {
            link.internal: rows_of(whole, link.offset, (steps.count, 1, *whole.shape[1:]))
            for link, whole in linked
            if link.window == 1 and whole.ndim < RANK_LIMIT and 0 <= link.offset <= whole.shape[0] - steps.count
        }
        for layer in self.fast.deferred:
            x = self.stacked(layer.x, steps.kept[layer.x]) if layer.x in self.fast.kept else series.get(layer.x)
            w = self.fast.scope.sequence(layer.w)
            if x is None or x.dtype != FLOAT32 or x.ndim < 2 or layer.axis not in (-1, x.ndim - 2):
                return None
            if w.ndim != 2 or layer.axis_w not in (-1, 1) or w.shape[1] != x.shape[-1]:
                return None
            shape = (*x.shape[:-1], w.shape[0])
            dy = series.get(layer.dy) if layer.dy in self.fast.linked else self.buffer(layer, shape)
            if dy is None or dy.shape != shape:
                return None
            zeros = self.fast.scope.blobs[layer.zeros]
            if zeros.empty or zeros.get().shape != w.shape[1:]:
                clear(zeros.get_mutable_tensor(self.owner.device, w.shape[1:], FLOAT32))
            found.append((x, w, dy))
        return found

    def stacked(self, name: str, contents: Sequence[object]) -> Tensor | None:
        """A copy of a kept blob's tensors, if they are alike."""
        tensors = [content for content in contents if isinstance(content, Tensor) and content.dtype == FLOAT32]
        if len(tensors) < len(contents) or len({tensor.shape for tensor in tensors}) > 1:
            return None
        stack = self.buffer(("stack", name), (len(tensors), *tensors[0].shape))
        for step, tensor in enumerate(tensors):
            copy(tensor, Blob(rows_of(stack, step, tensor.shape)), stack.device)
        return stack
