"""What RecurrentNetwork and its gradient share: their arguments, and a step net on blobs of its own."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import text_format

from caffe_lite import gpu
from caffe_lite._ext.ops.stepping import Window
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops import REQUIRED, OperatorError, arg, require
from caffe_lite.ops.control.flow import NetOperator
from caffe_lite.ops.execution.devices import device_of
from caffe_lite.ops.execution.observer_scope import observer_scope
from caffe_lite.ops.schema.dtypes import INT32
from caffe_lite.ops.schema.operator import Runnable, Scope
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator

Operators = Sequence[caffe2_pb2.OperatorDef]


class Link(NamedTuple):
    """At time step t the step net's blob `internal` is `external[t + offset : t + offset + window]`."""

    internal: str
    external: str
    offset: int
    window: int = 1

    @property
    def end(self) -> int:
        return self.offset + self.window


@dataclass
class Steps:
    """What a forward run leaves for its gradient. The next run reuses the memory."""

    count: int = 0
    timesteps: Tensor = field(default_factory=lambda: Tensor([0], INT32))
    states: dict[str, Tensor] = field(default_factory=dict)
    kept: dict[str, list[Any]] = field(default_factory=dict)  # a blob's content after each time step
    linked: list[tuple[Link, Tensor]] = field(default_factory=list)

    def start(self, count: int) -> None:
        self.count = count
        if self.timesteps.size < count:
            self.timesteps.copy_from(np.arange(count, dtype=INT32))

    def __repr__(self) -> str:
        return f"<the blobs of {self.count} time steps>"


def net_in(argument: caffe2_pb2.Argument | None) -> caffe2_pb2.NetDef:
    """Older files hold a step net as text."""
    if argument is None or argument.HasField("n"):
        return argument.n if argument else caffe2_pb2.NetDef()
    require(argument.HasField("s"), f"argument {argument.name!r} must be a net")
    try:
        return text_format.Parse(argument.s.decode(), caffe2_pb2.NetDef())
    except (text_format.ParseError, ValueError, RecursionError) as error:
        raise OperatorError(f"argument {argument.name!r} is not a valid text net: {error!s:.200}") from None


def zipped(what: str, *columns: Sequence[Any]) -> list[tuple[Any, ...]]:
    require(len(set(map(len, columns))) == 1, f"the arguments that describe its {what} differ in length")
    return list(zip(*columns))


def first_uses(operators: Operators) -> tuple[set[str], set[str]]:
    """The blobs that are read before they are written, and all that are written."""
    read: set[str] = set()
    written: set[str] = set()
    for operator in operators:
        read.update(set(operator.input) - written)
        if operator.type in ("If", "While"):  # their nets use these names, and need not declare them
            for inner in (first_uses(given.n.op) for given in operator.arg if given.HasField("n")):
                read |= inner[0] - written
                written |= inner[1]
        written.update(operator.output)
    return read, written


class Recurrence(NetOperator):
    """The arguments of RecurrentNetwork, which its gradient has too."""

    any_device = True

    step_net: caffe2_pb2.Argument = arg(REQUIRED, "The net of one time step.")
    timestep: str = arg("timestep", "The step net's int32 blob [1] that counts the time steps from 0.")
    recurrent_states: tuple[str, ...] = arg((), "The states' names. Each holds its initial rows, then one a time step.")
    initial_recurrent_state_ids: tuple[int, ...] = arg((), "For each state, the input that is its initial value.")
    link_internal: tuple[str, ...] = arg((), "Blobs of the step net that are rows of a state or of a sequence.")
    link_external: tuple[str, ...] = arg((), "That state or sequence, for each.")
    link_offset: tuple[int, ...] = arg((), "Its row at the first time step.")
    link_window: tuple[int, ...] = arg((), "Its number of rows; 1 by default.")
    alias_src: tuple[str, ...] = arg((), "States whose rows become outputs.")
    alias_dst: tuple[str, ...] = arg((), "Those outputs.")
    alias_offset: tuple[int, ...] = arg((), "The first row of each, which counts from the end if it is negative.")
    backward_step_net: caffe2_pb2.Argument | None = arg(None, "The gradient operators of one time step.")

    def check_arguments(self) -> None:
        super().check_arguments()
        self.device = device_of(self.definition.device_option)
        self.step, self.backward_step = net_in(self.step_net), net_in(self.backward_step_net)
        windows = self.link_window or [1] * len(self.link_offset)
        rows = zipped("links", self.link_internal, self.link_external, self.link_offset, windows)
        self.links = [Link(*row) for row in rows]
        require(min(windows, default=1) > 0, "link_window must be positive")
        self.initials = dict(zipped("states", self.recurrent_states, self.initial_recurrent_state_ids))
        require(len(self.initials) == len(self.recurrent_states), "recurrent_states repeats a name")
        self.aliases = zipped("aliases", self.alias_src, self.alias_dst, self.alias_offset)
        for source in self.alias_src:
            require(source in self.initials, f"alias_src names {source!r}, which is not among recurrent_states")
        read, written = first_uses(self.step.op)
        self.results = written - read - {*self.link_internal, self.timestep}  # what each time step makes for itself

    def check_places(self, name: str, places: Iterable[int], count: int) -> None:
        for place in places:
            require(0 <= place < count, f"{name} holds {place}, which is not in the range from 0 to {count - 1}")


class StepScope:
    """Blobs for the nets of one time step. What they read without making it comes from the operator's workspace."""

    def __init__(self, owner: Recurrence, outer: Scope, operators: Operators, provided: Collection[str]) -> None:
        self._owner, self._outer, self._scope = owner, outer, outer.child()
        read, self.written = first_uses(operators)
        self.blobs = {name: self._scope.create_local_blob(name) for name in {*provided, *(self.written - read)}}

    def make_net(self, like: caffe2_pb2.NetDef, operators: Operators) -> Runnable:
        net = caffe2_pb2.NetDef(name=like.name, op=operators)
        net.device_option.CopyFrom((like if like.HasField("device_option") else self._owner.definition).device_option)
        return self._scope.make_net(net)

    def sequence(self, name: str) -> Tensor:
        """A tensor of the operator's workspace that a link names."""
        if (blob := self._outer.find_blob(name)) is None:
            raise OperatorError(f"a link names {name!r}, which is neither a state nor in the workspace")
        if not blob.is_tensor():
            raise OperatorError(f"a link names {name!r}, which holds {blob.type_name}, not a tensor")
        return blob.get(Tensor)

    def window(self, link: Link, whole: Tensor, steps: int, shape: Sequence[int] | None = None) -> Window:
        name, shape = link.internal, (link.window, *whole.shape[1:]) if shape is None else shape
        return Window(self.blobs[name], name, whole, shape, link.offset, steps, name in self.written)

    def timestep(self, steps: Steps) -> Window:
        return self.window(Link(self._owner.timestep, "", 0), steps.timesteps, steps.count)


@contextmanager
def unobserved() -> Iterator[None]:
    """Observers count the nets that run inside an operator as its time steps."""
    outer = observer_scope.set(None)
    try:
        yield
    finally:
        observer_scope.reset(outer)


class Calls:
    """Runs single operators on tensors, on the owner's device. Each kind stays bound between calls."""

    def __init__(self, owner: Recurrence, scope: Scope) -> None:
        self._device, self._scope = owner.definition.device_option, scope.child({})
        self._nets: dict[str, tuple[dict[str, object], Runnable]] = {}

    def __call__(self, kind: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], **arguments: object) -> None:
        names = [f"{kind}_{at}" for at in range(len(inputs) + len(outputs))]
        blobs = [self._scope.create_blob(name) for name in names]
        for blob, tensor in zip(blobs, [*inputs, *outputs]):
            blob.reset(tensor)
        if kind not in self._nets or self._nets[kind][0] != arguments:
            operator = make_operator(kind, names[: len(inputs)], names[len(inputs) :], arguments)
            net = caffe2_pb2.NetDef(op=[operator], device_option=self._device)
            self._nets[kind] = arguments, self._scope.make_net(net)
        with unobserved():
            self._nets[kind][1].run()


def clear(tensor: Tensor) -> None:
    if tensor.device == "cpu":
        tensor.copy_from(np.broadcast_to(np.zeros((), tensor.dtype), tensor.shape))
    elif tensor.size:
        tensor.allocate()  # which also marks it as written
        driver = gpu.get(tensor.device).driver
        driver.enqueue([driver.zero(tensor.data_ptr, tensor.nbytes)])
