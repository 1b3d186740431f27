"""Gradient rules: which operators compute the gradients of an operator's inputs from those of its outputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.operator import Operator
from caffe_lite.ops.schema.spec import OperatorError
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator


class GradientSlice(NamedTuple):
    """A sparse gradient: the blobs that hold some rows' indices, and their values."""

    indices: Any
    values: Any


Gradient = str | GradientSlice | None


def map_gradient(convert: Callable[[Any], Any], gradient: Any) -> Any:
    """Converts a dense gradient, or both parts of a sparse one."""
    if isinstance(gradient, tuple):
        return GradientSlice(*map(convert, gradient))
    return None if gradient is None else convert(gradient)


class Backward:
    """What a rule works on: one forward operator's blob names, and the gradient operators written so far.

    The backward pass may rename the operators' inputs and outputs afterwards, so their arguments must not name them.
    `saved` names the copies of the inputs that the operator overwrites; one is made only if the rule reads it.
    """

    def __init__(
        self,
        definition: caffe2_pb2.OperatorDef,
        output_gradients: Sequence[Gradient],
        saved: Mapping[str, str] | None = None,
    ) -> None:
        self.definition = definition
        self._inputs, self.y = definition.input[:], definition.output[:]
        self.x = [saved.get(name, name) for name in self._inputs] if saved else self._inputs[:]
        if len(output_gradients) != len(self.y):
            raise OperatorError(f"it has {len(self.y)} outputs, but {len(output_gradients)} gradients were given")
        if len(set(self.y)) < len(self.y):
            raise OperatorError("two outputs have the same name; its gradient needs a name for each")
        self.output_gradients = list(output_gradients)
        self.input_gradients: list[Gradient] = [None] * len(self.x)
        self.operators: list[caffe2_pb2.OperatorDef] = []
        self.is_users = False  # whether a program's own function wrote the operators
        self._first_use = dict(zip(self._inputs[::-1], range(len(self.x) - 1, -1, -1)))
        self._forward: Operator | None = None

    @property
    def forward(self) -> Any:
        """The forward operator, with its arguments read."""
        self._forward = self._forward or registry.create(self.definition)
        return self._forward

    def follow(self, rule: Rule) -> None:
        """A rule may take the definition for valid. If it trips over one that isn't, the schema says what is wrong."""
        try:
            rule(self)
        except Exception:
            if registry.find(self.definition.type):
                registry.create(self.definition)
            raise

    def dy(self, index: int = 0) -> str:
        """The gradient of an output, which must have one. A sparse one is made dense."""
        gradient = self.output_gradients[index]
        if gradient is None:
            raise OperatorError(f"it needs a gradient of its output {self.y[index]!r}, which has none")
        if isinstance(gradient, GradientSlice):
            dense = self.output_gradients[index] = f"{self.y[index]}_grad_dense"
            self.add("BatchGatherGradient", [self.y[index], *gradient], [dense], axis=0)
            return dense
        return gradient

    def dy_or_zeros(self, index: int) -> str:
        """As `dy`, for a float32 output that need not lead to the loss."""
        if self.output_gradients[index] is None:
            zeros = self.output_gradients[index] = f"{self.y[index]}_grad_zeros"
            self.add("ConstantFill", [self.y[index]], [zeros], value=0.0)
        return self.dy(index)

    def like(self, index: int = 0) -> str:
        """A blob of an input's shape, for an operator that keeps that shape when it works in place. Needs no copy."""
        return self._inputs[index]

    def dx(self, index: int = 0) -> str:
        """Names an input's dense gradient, which the rule must then write."""
        source = self._inputs[index]
        repeated = self._first_use[source] != index % len(self.x)
        name = self.input_gradients[index] = f"_{source}_grad_of_input_{index}" if repeated else f"{source}_grad"
        return name

    def add(
        self, kind: str, inputs: Sequence[str], outputs: Sequence[str], /, *, inherit: bool = False, **arguments: object
    ) -> None:
        """Writes an operator for the forward one's device. With `inherit` it also gets the forward arguments."""
        operator = make_operator(kind, inputs, outputs, arguments)
        operator.name = ""  # as in Caffe2, so that the definitions compare equal
        if inherit:
            operator.arg.extend([given for given in self.definition.arg[:] if given.name not in arguments])
        if self.definition.HasField("device_option"):
            operator.device_option.CopyFrom(self.definition.device_option)
        if self.definition.HasField("engine"):
            operator.engine = self.definition.engine
        registry.stamp(operator)
        self.operators.append(operator)


Rule = Callable[[Backward], None]
AnyRule = TypeVar("AnyRule", bound=Rule)
Schema = TypeVar("Schema", bound=type[Operator])

_rules: dict[str, Rule] = {}


def gradient_rule(*names: str) -> Callable[[AnyRule], AnyRule]:
    """Registers a function as the rule of these forward operators."""

    def decorate(rule: AnyRule) -> AnyRule:
        for name in names:
            if _rules.setdefault(name, rule) is not rule:
                raise ValueError(f"operator {name} has two gradient rules")
        return rule

    return decorate


def replace_rule(name: str, rule: Rule | None) -> None:
    """For a custom operator."""
    _rules.pop(name, None)
    if rule:
        _rules[name] = rule


def spelt_rule(schema: type[Operator]) -> Rule:
    """The rule that a gradient operator's signature spells; see `gradient_of`."""

    def rule(g: Backward) -> None:
        sources = (g.x.__getitem__, g.y.__getitem__, g.dx, g.dy)
        forward = g.forward.inputs, len(g.x), g.forward.outputs, len(g.y)
        inputs = [sources[source](at) for source, at in _spelt(schema.inputs, *forward)]
        outputs = [sources[source](at) for source, at in _spelt(schema.outputs, *forward)]
        g.add(f"{g.definition.type}Gradient", inputs, outputs, inherit=True)

    return rule


def gradient_of(*names: str) -> Callable[[Schema], Schema]:
    """Registers a schema as `<name>Gradient` for each forward operator, with the rule that its signature spells.

    Its `inputs` and `outputs` use the names in the forward signature, with `d` in front for a gradient: "Y dY" and
    "dX". One that the forward operator leaves out is left out. The forward arguments are passed on.
    """

    def decorate(schema: Schema) -> Schema:
        gradient_rule(*names)(spelt_rule(schema))
        return registry.register(*(f"{name}Gradient" for name in names))(schema)

    return decorate


@lru_cache(maxsize=1024)
def _spelt(signature: str, x: str, x_count: int, y: str, y_count: int) -> list[tuple[int, int]]:
    """For each blob of a gradient operator's signature, which of X, Y, dX and dY it is among, and its place there."""
    inputs, outputs = _positions(x, x_count), _positions(y, y_count)
    found = []
    for name in (word.rstrip("?+*") for word in signature.split()):
        places = [inputs.get(name, ()), outputs.get(name, ())]
        if name[0] == "d" and name not in inputs and name not in outputs:
            places += [inputs.get(name[1:], ()), outputs.get(name[1:], ())]
        found += [(source, at) for source, among in enumerate(places) for at in among]
    return found


def _positions(signature: str, count: int) -> dict[str, range]:
    """Which of `count` blobs each name stands for; only the last may stand for several."""
    words = signature.split()
    return {w.rstrip("?+*"): range(at, count if w[-1] in "+*" else min(at + 1, count)) for at, w in enumerate(words)}


def no_gradient(*names: str) -> None:
    """Declares that these operators' inputs get no gradient, and that this is no error."""
    gradient_rule(*names)(lambda g: None)


def find_rule(name: str) -> Rule | None:
    return registry.search(_rules, name)


def required_rule(name: str) -> Rule:
    rule = find_rule(name)
    if rule is None:
        raise OperatorError("it has no gradient; put StopGradient after it if none is needed")
    return rule


def differentiate(definition: caffe2_pb2.OperatorDef, output_gradients: Sequence[Gradient]) -> Backward:
    """Applies an operator's rule."""
    backward = Backward(definition, output_gradients)
    backward.follow(required_rule(definition.type))
    return backward
