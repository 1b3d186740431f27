"""GradientRegistry: differentiates operators. `core` exports it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, MutableSequence, Sequence
from typing import Any, ClassVar, TypeVar

from caffe_lite.ops.execution.binding import OperatorLocation
from caffe_lite.ops.schema.gradients import Backward, Rule, map_gradient, required_rule
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python.references import BlobReference, text_of, unannounced

Function = TypeVar("Function", bound=Callable[..., Any])
GradientMap = dict[BlobReference, Any]  # each value is a BlobReference, or a GradientSlice of two


class GradientRegistry:
    """The operators' own gradient rules, and functions that are registered in their place."""

    gradient_registry_: ClassVar[dict[str, Callable[..., Any]]] = {}

    @classmethod
    def RegisterGradient(cls, op_type: str) -> Callable[[Function], Function]:
        """A decorator for `function(op, output_gradients)`, which returns `(operators, input_gradients)`.

        A gradient is a blob's name, a GradientSlice of two, or None.
        """

        def register(function: Function) -> Function:
            cls.gradient_registry_[op_type] = function
            return function

        return register

    @classmethod
    def GetGradientForOp(
        cls, op: caffe2_pb2.OperatorDef, g_output: Sequence[Any]
    ) -> tuple[list[caffe2_pb2.OperatorDef], list[Any]]:
        """One operator's gradient operators and its inputs' gradients, given a gradient or None for each output."""
        from caffe_lite.graph.autodiff import CONTROL_RULES, backward_pass

        given = [map_gradient(text_of, gradient) for gradient in g_output]
        if op.type in CONTROL_RULES:
            ys = {name: gradient for name, gradient in zip(op.output, given) if gradient is not None}
            found = backward_pass([op], ys, rule_for=cls._rule_for)
            return found.operators, [found.gradients.get(name) for name in op.input]
        with OperatorLocation(op).blamed():
            g = Backward(op, given)
            cls._rule_for(op.type)(g)
        for operator in () if g.is_users else g.operators:
            operator.is_gradient_op = True
        return g.operators, g.input_gradients

    @classmethod
    def GetBackwardPass(
        cls, operators: Iterable[caffe2_pb2.OperatorDef], ys: Any, ys_generate_gradient: bool = False
    ) -> tuple[list[caffe2_pb2.OperatorDef], GradientMap]:
        """The operators that compute gradients, and each blob's gradient. `ys` is as for Net.AddGradientOperators."""
        return differentiate(list(operators), ys)

    @classmethod
    def _rule_for(cls, op_type: str) -> Rule:
        function = cls.gradient_registry_.get(op_type)
        if function is None:
            return required_rule(op_type)

        def rule(g: Backward) -> None:
            with unannounced():
                operators, gradients = function(g.definition, g.output_gradients)
            g.is_users = True
            operators = [operators] if isinstance(operators, caffe2_pb2.OperatorDef) else operators or []
            g.operators = [caffe2_pb2.OperatorDef.FromString(operator.SerializeToString()) for operator in operators]
            g.input_gradients = [map_gradient(text_of, gradient) for gradient in gradients]

        return rule


def differentiate(
    operators: MutableSequence[caffe2_pb2.OperatorDef], ys: Any, skip: int = 0, may_edit: bool = False
) -> tuple[list[caffe2_pb2.OperatorDef], GradientMap]:
    """With `may_edit`, changes the forward operators so that they save the values that their gradients need."""
    from caffe_lite.graph.autodiff import backward_pass

    if not isinstance(ys, Mapping | list | tuple):
        raise TypeError(f"ys must be a list of blobs or a dict from blobs to their gradients, not {ys!r}")
    pairs = ys.items() if isinstance(ys, Mapping) else [(y, None) for y in ys]
    seeds = {text_of(y): map_gradient(text_of, gradient) for y, gradient in pairs}
    forward = operators[skip:]
    found = backward_pass(forward, seeds, may_edit=may_edit, rule_for=GradientRegistry._rule_for)
    if may_edit:
        found.edits.apply(operators, len(operators) - len(forward))
    return found.operators, {BlobReference(x): map_gradient(BlobReference, dx) for x, dx in found.gradients.items()}
