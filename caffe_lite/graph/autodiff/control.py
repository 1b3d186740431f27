"""The gradients of If, Do and While: each is an operator of the same kind that runs its nets' backward passes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from caffe_lite.graph.autodiff.history import Names, nets_of, outer_names, uses_of_net
from caffe_lite.ops.schema.gradients import Backward
from caffe_lite.ops.schema.spec import require
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.proto.nets import nested_operators


class InnerPass(NamedTuple):
    operators: list[caffe2_pb2.OperatorDef]
    gradients: dict[str, str]  # dense, of the values from before the net


class Differentiate(Protocol):
    def __call__(
        self,
        net: caffe2_pb2.NetDef,
        ys: Mapping[str, str],
        defined: Collection[str],
        protected: Collection[str],
        volatile: Collection[str],
    ) -> InnerPass:
        """A backward pass that writes to no name in `protected`. It edits the net to save the values that it needs."""


@dataclass
class Control:
    """What these rules have beside a Backward, whose blobs are all that the operator and its nets use."""

    operator: caffe2_pb2.OperatorDef  # a copy, which takes the forward one's place if that may be edited
    differentiate: Differentiate
    names: Names
    volatile: Collection[str]
    may_edit: bool
    preparations: list[caffe2_pb2.OperatorDef] = field(default_factory=list)  # to run before the forward operator


def beside(source: caffe2_pb2.OperatorDef, operator: caffe2_pb2.OperatorDef) -> caffe2_pb2.OperatorDef:
    """Puts the operator on the other's device."""
    if source.HasField("device_option"):
        operator.device_option.CopyFrom(source.device_option)
    return operator


def _step(g: Backward, kind: str, inputs: Sequence[str], output: str, **arguments: object) -> caffe2_pb2.OperatorDef:
    return beside(g.definition, make_operator(kind, inputs, [output], arguments))


def _backward_net(forward: caffe2_pb2.NetDef, operators: Iterable[caffe2_pb2.OperatorDef]) -> caffe2_pb2.NetDef:
    device = forward.device_option if forward.HasField("device_option") else None
    return caffe2_pb2.NetDef(name=f"{forward.name}_grad", op=operators, device_option=device)


def _output_gradients(g: Backward) -> dict[str, str]:
    return {name: g.dy(index) for index, name in enumerate(g.y) if g.output_gradients[index] is not None}


def _add_declaring(g: Backward, kind: str, condition: str, **nets: caffe2_pb2.NetDef) -> None:
    """Adds an If or a While that declares every blob of its nets, so that the outer pass can check and name them."""
    uses = [uses_of_net(net.op) for net in nets.values()]
    reads = dict.fromkeys([condition, *(name for each in uses for name in each.reads)])
    g.add(kind, list(reads), list(dict.fromkeys(name for each in uses for name in each.writes)), inherit=False, **nets)


def _if(g: Backward, control: Control) -> None:
    """An input that has a gradient in only one branch gets zeros in the other."""
    ys, inputs = _output_gradients(g), list(g.definition.input)
    branches = {"else_net": caffe2_pb2.NetDef(name="else"), **nets_of(control.operator)}
    passes = {
        key: control.differentiate(branches[key], ys, inputs, [*g.x, *g.y], control.volatile)
        for key in ("then_net", "else_net")
    }
    for index, name in enumerate(inputs):
        if any(name in found.gradients for found in passes.values()):
            result = g.input_gradients[index] = control.names.unused(f"{name}_grad_of_branch")
            for found in passes.values():
                if name in found.gradients:
                    found.operators.append(_step(g, "Copy", [found.gradients[name]], result))
                else:
                    found.operators.append(_step(g, "ConstantFill", [g.x[index]], result, value=0.0))
    if any(g.input_gradients):
        nets = {key: _backward_net(branches[key], found.operators) for key, found in passes.items()}
        _add_declaring(g, "If", g.x[0], **nets)
        _name_results(g)


def _name_results(g: Backward) -> None:
    """Moves the inputs' gradients to their usual names, which the inner passes were free to use."""
    for index, result in enumerate(list(g.input_gradients)):
        if isinstance(result, str):
            g.add("Copy", [result], [g.dx(index)])


def _do(g: Backward, control: Control) -> None:
    """The gradient Do sees the workspace that the forward one left in the scope, and takes it off the stack."""
    forward, scope = control.operator, control.operator.output[-1]
    reuses = any(given.name == "reuse_workspace" and given.i for given in forward.arg)
    require(not reuses, "with reuse_workspace, later runs overwrite what its gradient needs")
    net, bound = nets_of(forward)["net"], outer_names(forward)
    inner = {outer: name for name, outer in bound.items()}
    ys: dict[str, str] = {}
    reads: dict[str, str] = {}
    for name, gradient in _output_gradients(g).items():
        if name in inner:
            ys[inner[name]] = reads.setdefault(gradient, control.names.unused(f"{inner[name]}_grad_outside"))
    defined = [inner[name] for name in g.definition.input if name in inner]
    volatile = {inner[name] for name in control.volatile if name in inner}
    found = control.differentiate(net, ys, defined, bound, volatile)
    writes = {}
    for index, name in enumerate(g.definition.input):
        if inner.get(name) in found.gradients:
            result = writes[g.dx(index)] = control.names.unused(f"{inner[name]}_grad_returned")
            found.operators.append(_step(g, "Copy", [found.gradients[inner[name]]], result))
    reads.update((bound[name], name) for name in uses_of_net(found.operators).reads if name in bound)
    g.operators.append(beside(forward, _do_operator(_backward_net(net, found.operators), reads, writes, scope)))


def _do_operator(
    net: caffe2_pb2.NetDef, reads: Mapping[str, str], writes: Mapping[str, str], scope: str
) -> caffe2_pb2.OperatorDef:
    """`reads` and `writes` map outer names to inner ones."""
    places = {name: place for place, name in enumerate([*reads.values(), *writes.values()])}
    arguments = {"net": net, "inner_blobs": list(places), "outer_blobs_idx": list(places.values())}
    return make_operator("Do", [*reads, scope], [*writes, scope], arguments)


def _while(g: Backward, control: Control) -> None:
    """Runs the body's backward pass once for each workspace that the body left in its scope.

    The gradients of the blobs that the body writes are carried from each turn to the one before; those of the blobs
    that it only reads are added up.
    """
    body, inputs = _framed_body(control), list(g.definition.input)
    uses = uses_of_net(body.op)
    written, defined = set(uses.writes), list(dict.fromkeys([*inputs, *sorted(uses.optional)]))
    carried = {name: control.names.unused(f"{name}_grad_carried") for name in _output_gradients(g)}
    while True:  # until the pass has been given a gradient for every written blob that it gives one to
        edited = deepcopy(body)
        ys = {name: gradient for name, gradient in carried.items() if name in written}
        found = control.differentiate(edited, ys, defined, [*g.x, *g.y, *carried.values()], g.y)
        more = [name for name in found.gradients if name in written and name not in carried]
        if not more:
            break
        carried.update((name, control.names.unused(f"{name}_grad_carried")) for name in more)
    body.CopyFrom(edited)
    test = nets_of(control.operator).get("cond_net", caffe2_pb2.NetDef())
    for name in uses_of_net(test.op).writes:
        needed = name in carried or name in found.gradients
        require(not needed, f"its cond_net writes {name!r}, which needs a gradient; compute that in the loop_net")
    places = {name: place for place, name in enumerate(g.y)}
    for name, gradient in carried.items():
        g.add("Copy", [g.dy_or_zeros(places[name])], [gradient])
        if name in written and name in found.gradients:
            found.operators.append(_step(g, "Copy", [found.gradients[name]], gradient))
        elif name in written:
            found.operators.append(_step(g, "ConstantFill", [gradient], gradient, value=0.0))
    for index, name in enumerate(inputs):
        total = carried.get(name)
        if name in found.gradients and name not in written:
            if total is None:
                total = control.names.unused(f"{name}_grad_total")
                g.add("ConstantFill", [g.x[index]], [total], value=0.0)
            found.operators.append(_step(g, "Sum", [total, found.gradients[name]], total))
        g.input_gradients[index] = total
    if ys:
        more_turns = control.names.unused(f"{body.op[0].output[-1]}_has_more")
        ask = make_operator("HasScope", body.op[0].output[-1:], [more_turns])
        g.operators.append(deepcopy(ask))
        loop_net, cond_net = _backward_net(body, found.operators), caffe2_pb2.NetDef(name="has_more", op=[ask])
        _add_declaring(g, "While", more_turns, loop_net=loop_net, cond_net=cond_net)
    _name_results(g)


def _framed_body(control: Control) -> caffe2_pb2.NetDef:
    """The loop's body, as a single Do, so that each turn has a workspace in which to keep values."""
    body = nets_of(control.operator)["loop_net"]
    if [operator.type for operator in body.op] != ["Do"]:
        require(control.may_edit, "its loop_net must be a single Do; Net.AddGradientOperators would make it one")
        uses, scope = uses_of_net(body.op), control.names.unused(f"{body.name}_turns")
        own = {operator.output[0] for operator in nested_operators(body.op) if operator.type == "CreateScope"}
        reads, writes = ({name: name for name in names if name not in own} for names in (uses.reads, uses.writes))
        inner = deepcopy(body)
        del inner.external_input[:], inner.external_output[:], body.op[:]
        body.op.append(_do_operator(inner, reads, writes, scope))
        control.names.scopes.add(scope)
        control.operator.input.append(scope)
        control.operator.output.append(scope)
        control.preparations.append(make_operator("CreateScope", [], [scope]))
    return body


CONTROL_RULES: dict[str, Callable[[Backward, Control], None]] = {"If": _if, "Do": _do, "While": _while}
