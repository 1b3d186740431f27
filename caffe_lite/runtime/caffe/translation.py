"""Walks a net's layers. It goes on past those that it cannot translate, so that one error names them all."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from caffe_lite._ext.tensor_impl import RANK_LIMIT
from caffe_lite.proto.caffe_pb2 import TEST, TRAIN, NetParameter, NetState
from caffe_lite.runtime.caffe.definition import Definition, Listed, is_included
from caffe_lite.runtime.caffe.draft import RULES, Draft, Layer, LayerError, UnknownRankError, need
from caffe_lite.runtime.caffe.rules import axes, detection, items, losses, sources, weighted, windows  # noqa: F401
from caffe_lite.runtime.caffe.weights import Weights
from caffe_lite.runtime.inputs import listed

# Writes the layer at this place in the definition.
OwnRule = Callable[[Layer, int], None]


def _declare_inputs(draft: Draft, net: NetParameter, first_shape: Sequence[int] | None) -> None:
    shapes: list[Sequence[int] | None] = [list(shape.dim) for shape in net.input_shape]
    shapes = shapes or [net.input_dim[at : at + 4] for at in range(0, len(net.input_dim), 4)]
    if shapes and (len(shapes) != len(net.input) or len(net.input_dim) % 4):
        raise ValueError("each of its inputs needs one input_shape, or four of input_dim")
    for name, shape in zip(net.input, shapes or [first_shape, *[None] * len(net.input)]):
        draft.add_input(name, shape)


def translate_layer(layer: Layer, unknown: str) -> None:
    need(layer.definition.type in RULES, "it is not supported")
    rule, bottoms, tops = RULES[layer.definition.type]
    need(not unknown or not layer.bottoms, f"its field {unknown!r} is not supported")
    need(len(layer.bottoms) in bottoms, f"it cannot have {len(layer.bottoms)} bottoms")
    need(len(layer.tops) in tops, f"it cannot have {len(layer.tops)} tops")
    for name in layer.bottoms:
        need(name in layer.draft.ranks, f"no layer before it makes its bottom {name!r}")
    result, operators = rule(layer), layer.draft.net.op
    if result in layer.bottoms:
        layer.add("Copy", [result], [layer.top])
    elif result:
        assert operators[-1].output[0] == result
        operators[-1].output[0] = layer.top
    need((layer.top_rank or 0) <= RANK_LIMIT, f"its top has more than {RANK_LIMIT} axes")


def _raise_faults(faults: Mapping[tuple[str, str], list[str]]) -> None:
    lines = [f"{kind or 'no type'} ({listed(names)}): {cause}" for (kind, cause), names in faults.items()]
    raise ValueError(f"these layers cannot be translated: {'; '.join(lines)}")


def _outputs(layers: Sequence[Listed], inputs: Mapping[str, object]) -> list[str]:
    """The tops that no layer reads."""
    unread: dict[str, None] = {}
    for layer, _ in layers:
        for name in layer.bottom:
            unread.pop(name, None)
        unread.update((name, None) for name in layer.top if layer.bottom or name not in inputs)
    return list(unread)


def translate(
    definition: Definition,
    weights: Weights,
    *,
    is_test: bool = True,
    state: NetState | None = None,
    first_shape: Sequence[int] | None = None,
    own_rules: Mapping[str, OwnRule] | None = None,
) -> Draft:
    """Raises ValueError, with the cause alone. `first_shape` stands in if the net declares no shapes for its inputs."""
    if state is None:
        state = NetState(phase=TEST if is_test else TRAIN, level=definition.net.state.level)
        state.stage.extend(definition.net.state.stage)
    chosen = {at: each for at, each in enumerate(definition.layers) if is_included(each.layer, state)}
    blobs = [*definition.net.input, *(name for layer, _ in chosen.values() for name in layer.top)]
    draft = Draft(definition.net.name, blobs, is_test)
    _declare_inputs(draft, definition.net, first_shape)
    faults: dict[tuple[str, str], list[str]] = defaultdict(list)
    for at, (parameter, unknown) in chosen.items():
        layer = Layer(draft, parameter, weights.get(parameter.name, ()))
        try:
            if own_rules and parameter.type in own_rules:
                own_rules[parameter.type](layer, at)
            else:
                translate_layer(layer, unknown)
        except LayerError as error:
            if not (faults and isinstance(error, UnknownRankError)):
                faults[parameter.type, str(error)].append(parameter.name)
            layer.top_rank = None
        is_source = not layer.bottoms
        draft.ranks.update((name, layer.top_rank) for name in layer.tops if not (is_source and name in draft.inputs))
    if faults:
        _raise_faults(faults)
    draft.outputs = _outputs(list(chosen.values()), draft.inputs)
    return draft
