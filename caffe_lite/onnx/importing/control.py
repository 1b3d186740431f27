"""Import rules for the operators that hold graphs. ONNX's own inference cannot check those one node at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from caffe_lite.onnx.draft import Term, need
from caffe_lite.onnx.importing import sequences
from caffe_lite.onnx.importing.builder import NetDraft
from caffe_lite.onnx.inference import dims_of
from caffe_lite.onnx.standard import protos
from caffe_lite.ops.schema.dtypes import BOOL, CODES, INT64


class Subgraph(NamedTuple):
    proto: protos.GraphProto
    add: Callable[[Sequence[Term]], list[Term]]  # adds its nodes for these inputs, and gives its outputs

    def passes_on(self, source: int, target: int) -> bool:
        """Whether an output is just an input, through any Identity nodes."""
        name = self.proto.output[target].name
        for node in reversed(self.proto.node):
            if node.op_type == "Identity" and not node.domain and node.input and name in node.output:
                name = node.input[0]
        return bool(name == self.proto.input[source].name)


def _scalar(b: NetDraft, x: Term, dtype: object, what: str) -> Term:
    need(x.dtype == dtype and x.is_tensor, f"its {what} must be a tensor of {dtype}")
    return x if x.shape == () else b.shaped(b.Reshape(x, b.constant([])), [])


# Adds a turn, given its number, the condition and the state. Gives the next condition and state, and what to collect.
Turn = Callable[[Term, Term, list[Term]], list[Term]]


def _repeat(
    b: NetDraft, count: Term | None, condition: Term, initial: Sequence[Term], turn: Turn, constant: Sequence[bool]
) -> tuple[list[Term], list[Term]]:
    """The last state, and a sequence for each collected value.

    `constant` tells which of the condition and the state never change; so weights that are passed along stay weights.
    """
    given = [condition, *initial]
    changing = [at for at in range(len(given)) if not constant[at]]

    def whole(changed: Sequence[Term]) -> list[Term]:
        found = dict(zip(changing, changed))
        return [found.get(at, x) for at, x in enumerate(given)]

    def both(condition: Term, in_range: Term | None) -> Term:
        always = condition.array is not None and condition.array.item()
        return condition if in_range is None else in_range if always else b.And(condition, in_range)

    def step(state: list[Term]) -> list[Term]:
        number, (condition, *values) = state[1], whole(state[2:])
        following = number + 1
        in_range = count and b.LT(following, count)
        results = turn(number, condition, values)
        results[0] = condition if constant[0] else _scalar(b, results[0], BOOL, "body's condition")
        return [both(results[0], in_range), following, *(results[at] for at in changing), *results[len(given) :]]

    zero = b.constant(0, INT64)
    first = both(condition, count and b.LT(zero, count))
    state, collected = b.repeat([first, zero, *(given[at] for at in changing)], step)
    return whole(state[2:])[1:], collected


def _stacked(b: NetDraft, collected: Term, axis: int = 0) -> Term:
    """Without any turns, the sizes that aren't fixed are 0."""
    shape = [size or 0 for size in collected.shape or ()]
    shape.insert(axis % (len(shape) + 1), 0)
    return sequences.concat_from_sequence(b, collected, axis, 1, empty_shape=shape, dtype=CODES[collected.dtype])


def choose(b: NetDraft, condition: Term, *, then_branch: Subgraph, else_branch: Subgraph) -> list[Term]:
    return b.choose(condition, partial(then_branch.add, []), partial(else_branch.add, []))


def loop(
    b: NetDraft, count: Term | None = None, condition: Term | None = None, *initial: Term, body: Subgraph
) -> list[Term]:
    """As in ONNX Runtime, the body's condition ends the loop even if the node has none."""
    need(all(initial), "it needs all of its initial values")
    need(len(body.proto.input) == 2 + len(initial), f"its body must take {2 + len(initial)} inputs")
    need(len(body.proto.output) > len(initial), f"its body must give at least {1 + len(initial)} outputs")
    ranks = [len(dims_of(declared.type) or ()) for declared in body.proto.input[:2]]

    def turn(number: Term, condition: Term, state: list[Term]) -> list[Term]:
        return body.add([*(b.unsqueeze(x, range(rank)) for x, rank in zip((number, condition), ranks)), *state])

    count = count and _scalar(b, count, INT64, "trip count")
    condition = _scalar(b, condition, BOOL, "condition") if condition else b.constant(True)
    constant = [body.passes_on(at + 1, at) for at in range(1 + len(initial))]
    state, collected = _repeat(b, count, condition, initial, turn, constant)
    stacked = [_stacked(b, each) for each in collected]
    if constant[0] and condition.array is not None and condition.array.item() and count and count.array is not None:
        for y in stacked:
            y.shape = y.shape and (max(0, count.array.item()), *y.shape[1:])
    return state + stacked


def _scan(
    b: NetDraft,
    add: Callable[[Sequence[Term]], list[Term]],
    initial: Sequence[Term],
    scanned: Sequence[Term],
    input_axes: Sequence[int] = (),
    input_directions: Sequence[int] = (),
    output_axes: Sequence[int] = (),
    output_directions: Sequence[int] = (),
) -> list[Term]:
    zeros = [0] * len(scanned)
    need({len(input_axes), len(input_directions)} <= {0, len(scanned)}, "it needs a setting for each scanned input")
    axes = [x.axis(axis) for x, axis in zip(scanned, input_axes or zeros)]
    fixed = {x.dims[axis] for x, axis in zip(scanned, axes)} - {None}
    need(len(fixed) < 2, "its scanned inputs differ in length")
    # With the longest, reading from a shorter one fails.
    lengths = [b.vector([b.size(x, axis)]) for x, axis in zip(scanned, axes)]
    count = _scalar(b, b.Max(*lengths), INT64, "length")

    def turn(number: Term, condition: Term, state: list[Term]) -> list[Term]:
        places = [count - 1 - number if backwards else number for backwards in input_directions or zeros]
        results = add([*state, *(b.Gather(x, place, axis=axis) for x, place, axis in zip(scanned, places, axes))])
        need(len(results) >= len(state), f"its body must give at least {len(state)} outputs")
        return [condition, *results]

    state, collected = _repeat(b, count, b.constant(True), initial, turn, [True, *[False] * len(initial)])
    zeros = [0] * len(collected)
    need({len(output_axes), len(output_directions)} <= {0, len(zeros)}, "it needs a setting for each scanned output")
    for sequence, axis, backwards in zip(collected, output_axes or zeros, output_directions or zeros):
        y = _stacked(b, sequence, axis)
        if fixed and y.shape is not None:
            y.shape = tuple(next(iter(fixed)) if at == y.axis(axis) else size for at, size in enumerate(y.shape))
        state.append(b.cut(y, axis, -1, -(2**63), -1) if backwards else y)
    return state


def scan(
    b: NetDraft,
    *inputs: Term,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Term]:
    if batched := b.version < 9:
        need(inputs and inputs[0] is None, "sequence_lens is unsupported")
        inputs = inputs[1:]
    need(all(inputs), "it needs all of its inputs")
    need(0 < num_scan_inputs <= len(inputs), f"it cannot scan {num_scan_inputs} of its {len(inputs)} inputs")

    def one(terms: Sequence[Term]) -> list[Term]:
        settings = scan_input_axes, scan_input_directions or directions, scan_output_axes, scan_output_directions
        return _scan(b, body.add, terms[:-num_scan_inputs], terms[-num_scan_inputs:], *settings)

    return _scan(b, one, [], inputs) if batched else one(inputs)


def sequence_map(b: NetDraft, *inputs: Term, body: Subgraph) -> list[Term]:
    need(inputs and all(inputs) and inputs[0].is_sequence, "it needs a sequence first, and all of its inputs")
    # With the longest, reading from a shorter one fails.
    count = b.Max(*(sequences.sequence_length(b, x) for x in inputs if x.is_sequence))

    def turn(number: Term, condition: Term, state: list[Term]) -> list[Term]:
        return [condition, *body.add([sequences.sequence_at(b, x, number) if x.is_sequence else x for x in inputs])]

    return _repeat(b, count, b.constant(True), [], turn, [True])[1]


RULES: dict[str, Callable[..., list[Term]]] = {"If": choose, "Loop": loop, "Scan": scan, "SequenceMap": sequence_map}
