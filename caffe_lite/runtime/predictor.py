"""Predictor: a model's weights and its predict net, ready to be called."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import ArrayLike

from caffe_lite._ext.cpu import ThreadShare, checked_threads
from caffe_lite._ext.feeding import Feeder, borrow, hand_over
from caffe_lite._ext.frame import replayed
from caffe_lite._ext.locking import BlobLock
from caffe_lite._ext.tensor import Tensor
from caffe_lite.gpu.faults import checked_at_end
from caffe_lite.graph.compiler import PRECISIONS, CompiledNet
from caffe_lite.graph.constants import Constants
from caffe_lite.graph.instructions import instructions_of, needs_workspace, prune, required_inputs, walk
from caffe_lite.graph.int8 import spell_int8
from caffe_lite.ops.execution.devices import borrow_from_gpu
from caffe_lite.ops.execution.observer_scope import observer_scope
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.ops.schema.int8_tensor import Int8Tensor, Int8TensorCPU
from caffe_lite.ops.schema.spec import tensor_of
from caffe_lite.ops.schema.values import Absent, TensorSequence
from caffe_lite.proto import caffe2_pb2
from caffe_lite.runtime.aliases import sharing_groups, spans_of
from caffe_lite.runtime.gpu_outputs import hand_over_from_gpu
from caffe_lite.runtime.inputs import Declared, Expected, listed
from caffe_lite.runtime.net import BoundNet
from caffe_lite.runtime.observers.subjects import Subject
from caffe_lite.runtime.output_buffers import OutputBuffers
from caffe_lite.runtime.placement import Placement
from caffe_lite.runtime.session import Session
from caffe_lite.runtime.signature import Signature
from caffe_lite.runtime.stage import Stage
from caffe_lite.runtime.weights import InitNet, as_split_net, run_init_net
from caffe_lite.runtime.workspace import Workspace, array_of

Inputs = Sequence[ArrayLike | Tensor] | Mapping[str, ArrayLike | Tensor]

MOST_SELECTIONS = 16  # sets of outputs that stay compiled, beside that of all; the oldest goes first


class _Selection(NamedTuple):
    """The net as compiled for one set of outputs, and its sessions that no thread is using."""

    net: CompiledNet
    idle: list[Session]


def _own_copy(net: bytes | caffe2_pb2.NetDef) -> caffe2_pb2.NetDef:
    try:
        return caffe2_pb2.NetDef.FromString(net.SerializeToString() if isinstance(net, caffe2_pb2.NetDef) else net)
    except DecodeError as error:
        raise RuntimeError(f"the predict net is not a valid NetDef: {error}") from None


def _as_tensor(name: str, value: ArrayLike | Tensor) -> Tensor:
    """On the array's own memory where that will do: a run never writes to its inputs."""
    if isinstance(value, Tensor) and value.device != "cpu" and (value.storage or not value.size):
        return value
    try:
        array = value.numpy(writable=False) if isinstance(value, Tensor) else np.asarray(value)
        return borrow(array) or tensor_of(array)
    except (TypeError, ValueError) as error:
        raise RuntimeError(f"cannot feed input {name!r}: {error}") from None


def borrowed_input(name: str, value: Any) -> Any:
    """As `borrow_from_gpu`."""
    try:
        return borrow_from_gpu(value)
    except (TypeError, ValueError, BufferError) as error:
        raise RuntimeError(f"cannot feed input {name!r}: {error}") from None


def _as_int8(name: str, value: Int8Tensor) -> Int8TensorCPU:
    try:
        return Int8TensorCPU.of(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise RuntimeError(f"cannot feed input {name!r}: {error}") from None


def _unpacked(value: Any) -> Any:
    """A sequence as a list of arrays that belong to the caller, and an absent value as None."""
    if isinstance(value, TensorSequence):
        return list(map(array_of, value))
    return None if isinstance(value, Absent) else value


class Predictor(Subject):
    """Runs `init_net` once, and `predict_net` on every call; each is a NetDef or its serialized bytes.

    Any number of threads may call `run` at once. With `optimize=False` the net runs operator by operator, as in a
    workspace, and calls take turns; so does a net that keeps state in its weights, writes through an Alias or spans
    several devices. The weights and the inputs go to the device of the operators that read them.

    A call works on up to `threads` threads; with None, on `get_num_threads()`. With `precision="bfloat16"`, products
    with weights round their operands to that, on a CPU that multiplies it faster. GPUs also take "float16" and "tf32".
    """

    _confined = False  # see Workspace.confined

    def __init__(
        self,
        init_net: InitNet,
        predict_net: bytes | caffe2_pb2.NetDef,
        *,
        optimize: bool = True,
        threads: int | None = None,
        precision: str = "float32",
    ) -> None:
        super().__init__()
        if precision not in PRECISIONS:
            raise ValueError(f"precision must be one of {', '.join(PRECISIONS)}, not {precision!r}")
        self.precision = precision
        self.threads = None if threads is None else checked_threads(threads)
        self.net = _own_copy(predict_net)
        instructions = instructions_of(self.net)
        self._workspace = Workspace()
        self._workspace.confined = self._confined
        init_net = as_split_net(init_net)
        with ThreadShare(self.threads):
            run_init_net(init_net, self._workspace)
        blobs = {name: self._workspace.create_blob(name) for name in self._workspace.blob_names()}
        self._placement = Placement(self.net, instructions)
        for name, blob in blobs.items():
            if blob.is_tensor():
                blob.reset(self._placement.placed(name, blob.get()))
        last_output = list(self.net.op[-1].output[:1]) if self.net.op else []
        self.output_names: list[str] = list(self.net.external_output) or last_output
        named = {name for each in walk(instructions) for name in each.reads}
        contents = {name: blob.get() for name, blob in blobs.items() if not blob.empty}
        self._spelt = None if self._placement.uses_gpu else spell_int8(instructions, contents, self.output_names)
        self._accepted = {*self.net.external_input, *blobs, *named}
        if self._spelt:
            instructions = self._spelt.instructions
            for name, tensor in self._spelt.tensors.items():
                blobs[name] = self._workspace.create_blob(name)
                blobs[name].reset(tensor)
        self._constants = Constants({name: blob.get() for name, blob in blobs.items() if blob.is_tensor()})
        live, needs = prune(instructions, self.output_names)
        every = list(walk(instructions))
        # The weights that it overwrites and also reads, under their own names or through an Alias in the init net.
        written = {name for each in every for name in (*each.writes, *each.inner_writes)}
        aliased = {name for group in sharing_groups(spans_of(blobs)) if not group.isdisjoint(needs) for name in group}
        self._state = written & blobs.keys() & (needs | aliased)
        compilable = not needs_workspace(instructions)
        plain = all(blobs[name].is_tensor() for name in blobs.keys() & needs)
        self._optimize = optimize and compilable and plain and not self._placement.mixed
        self._takes_turns = any(each.has_effects for each in every)
        self._may_replay = not (self._state or self._spelt or self._takes_turns)
        # What every call must give. Only a net's declaration tells what the nets inside its operators read.
        declared = self.net.external_input
        wanted = required_inputs(live, needs, declared) if compilable and not self._takes_turns else declared
        self.signature = Signature(init_net.net, self.net, wanted, blobs)
        self.input_names: list[str] = [name for name in wanted if name not in blobs or name in self.signature.stand_ins]
        self._live = live
        self._whole = self._last = self._select(self.output_names)
        self._selections: dict[frozenset[str], _Selection] = {}
        for name, weight in self._constants.weights.items():
            if self._optimize and not self._state:
                blobs[name].reset()  # so that a weight can go once it is packed
            else:
                weight.pin()
        self._compiling, self._turn = BlobLock(), self._workspace.lock
        self._nets: dict[frozenset[str], tuple[Workspace, BoundNet]] = {}

    def run(
        self, inputs: Inputs, outputs: Sequence[str] | None = None, *, out: Mapping[str, Array] | None = None
    ) -> list[Array]:
        """The arrays for `outputs`, or for all of `output_names`, which belong to the caller.

        A dict names its inputs, and may replace weights for this call. A list follows the net's `external_input`,
        as in Caffe2, or `input_names` where weights stand before those. In an exported net it replaces no weight.

        What only other outputs need is not computed. An output that `out` has an array for is written into that.
        """
        return self._call(inputs, self._feeder.tensors(inputs) or self._tensors(inputs), outputs, out)

    __call__ = run

    def run_named(
        self, inputs: Inputs, outputs: Sequence[str] | None = None, *, out: Mapping[str, Array] | None = None
    ) -> dict[str, Array]:
        """As `run`, with each array under its output's name."""
        return dict(zip(self.output_names if outputs is None else outputs, self.run(inputs, outputs, out=out)))

    def run_tensors(self, inputs: Inputs, outputs: Sequence[str] | None = None) -> list[Tensor]:
        """As `run`, with each array as a Tensor on the device that computed it. Other libraries take it by DLPack."""
        results: list[Any] = self._call(inputs, self._tensors(self._prepared(inputs)), outputs, None, stay=True)
        return [Tensor.from_numpy(y) if isinstance(y, np.ndarray) else y for y in results]

    def _prepared(self, inputs: Inputs) -> Inputs:
        """With the conversions that a subclass's `run` makes."""
        return inputs

    @property
    def definition(self) -> caffe2_pb2.NetDef:
        """The predict net, under the name that every observer's subject has."""
        return self.net

    @property
    def device(self) -> str:
        """Where its operators run; "cpu" too for a net that spans several devices."""
        return self._placement.device

    @cached_property
    def _feeder(self) -> Feeder:
        declared = {name: each for name, each in self.signature.expected.items() if isinstance(each, Declared)}
        known = {name: declared.get(name, Declared()) for name in self._list_order(len(self.input_names))}
        return self._feeder_for(known)

    def _feeder_for(self, inputs: Mapping[str, Expected]) -> Feeder:
        """Takes just these inputs, if `_named` would."""
        usable = self._accepted >= inputs.keys() >= set(self.input_names)
        return Feeder([(name, each.dtype, each.shape) for name, each in inputs.items() if usable], _as_tensor)

    def _tensors(self, inputs: Inputs) -> dict[str, Any]:
        tensors: dict[str, Any] = dict(self._named(inputs))
        for name, value in tensors.items():
            if isinstance(value, Int8Tensor):
                tensors[name] = _as_int8(name, value)
            elif not isinstance(value, TensorSequence | Absent):
                tensor = _as_tensor(name, value)
                tensors[name] = tensor if self._placement.uses_gpu else tensor.to("cpu")
        return tensors

    def _select(self, outputs: Sequence[str]) -> _Selection:
        live, _ = prune(self._live, outputs)
        sizes = self.signature.fixed_sizes()
        return _Selection(CompiledNet(live, outputs, self._constants, self.device, sizes, self.precision), [])

    def _selection(self, outputs: Sequence[str]) -> _Selection:
        if isinstance(outputs, str) or not isinstance(outputs, Collection):
            raise TypeError("the outputs' names go in a list, even when there is only one")
        key = frozenset(outputs)
        if selection := self._selections.get(key):
            return selection
        if unknown := [name for name in outputs if name not in self.output_names]:
            raise ValueError(f"the net has no output {unknown[0]!r}; it gives {listed(self.output_names)}")
        with self._compiling:
            if key not in self._selections:
                chosen = [name for name in self.output_names if name in key]
                added = self._whole if chosen == self.output_names else self._select(chosen)
                self._selections = dict([*self._selections.items(), (key, added)][-MOST_SELECTIONS:])
            return self._selections[key]

    def _call(
        self,
        inputs: Inputs,
        tensors: dict[str, Tensor],
        outputs: Sequence[str] | None,
        out: Mapping[str, Array] | None,
        stay: bool = False,
    ) -> list[Array]:
        """With `stay`, the outputs that are on a GPU are tensors there."""
        selection = self._whole if outputs is None else self._selection(outputs)
        names, buffers = self.output_names if outputs is None else outputs, None
        if out is not None:
            given: Iterable[object] = inputs.values() if isinstance(inputs, Mapping) else inputs
            buffers = OutputBuffers(out, names, [*given, *tensors.values()])
        replays = self._may_replay and out is None and not self.observers and not observer_scope.get()
        if replays and (fresh := replayed(selection.idle, tensors, self.threads)) is not None:
            self._last = selection
            return hand_over(names, tensors, fresh, self._result, tensors, None)
        if not self._placement.uses_gpu:
            return self._run(tensors, selection, names, buffers, stay)
        with checked_at_end():
            placed = {name: self._placement.placed(name, x) for name, x in tensors.items() if isinstance(x, Tensor)}
            return self._run(tensors | placed, selection, names, buffers, stay)

    def _run(
        self,
        tensors: dict[str, Tensor],
        selection: _Selection,
        names: Sequence[str],
        buffers: OutputBuffers | None,
        stay: bool,
    ) -> list[Array]:
        compiled = self._optimize and self._state <= tensors.keys() and (not self._spelt or self._spelt.takes(tensors))
        if compiled and not (self.observers or self._takes_turns):
            return self._run_compiled(tensors, selection, names, buffers, stay)
        with self._turn:
            if compiled and all(observer.accepts_fused for observer in self.observers):
                run = partial(self._run_compiled, tensors, selection, names, buffers, stay)
            else:
                run = partial(self._run_in_workspace, tensors, names, buffers, stay)
            return self._observe(run) if self.observers else run()

    def weights(self) -> dict[str, Array]:
        """The tensors that the init net made, as read-only arrays."""
        added = self._spelt.tensors if self._spelt else ()
        return {name: weight.value for name, weight in self._constants.weights.items() if name not in added}

    def stages(self) -> list[Stage]:
        """The compiled graphs that the last call ran, in order; for inspection."""
        return [stage for session in self._last.idle[-1:] for stage in session.last_stages]

    def _list_order(self, count: int) -> Sequence[str]:
        """The inputs that the items of a list go to."""
        names = self.net.external_input[:count]
        reaches_weights = self.signature.exported and not self.signature.weights.isdisjoint(names)
        if len(names) < count or not set(names) >= set(self.input_names) or reaches_weights:
            return self.input_names
        return names

    def _named(self, inputs: Inputs) -> Mapping[str, ArrayLike | Tensor]:
        if isinstance(inputs, Mapping):
            named = {str(name): value for name, value in inputs.items()}
        elif isinstance(inputs, np.ndarray | Tensor):
            raise TypeError("the inputs go in a list or a dict, even when there is only one")
        else:
            names = self._list_order(len(inputs))
            if len(names) != len(inputs):
                raise RuntimeError(f"the net takes the inputs {self.input_names}, but {len(inputs)} were given")
            named = dict(zip(names, inputs))
        named = {name: borrowed_input(name, value) for name, value in named.items()}
        if unknown := sorted(named.keys() - self._accepted):
            raise RuntimeError(f"the net has no input {unknown[0]!r}; it takes {self.input_names}")
        if missing := [name for name in self.input_names if name not in named]:
            raise RuntimeError(f"input {missing[0]!r} was not given; the net takes {self.input_names}")
        self.signature.check(named)
        return named

    def _run_compiled(
        self,
        tensors: dict[str, Any],
        selection: _Selection,
        names: Sequence[str],
        buffers: OutputBuffers | None,
        stay: bool,
    ) -> list[Array]:
        try:
            session = selection.idle.pop()
        except IndexError:
            session = Session(selection.net, self._workspace, self._compiling)
        try:
            if self._placement.uses_gpu:
                return self._run_on_gpu(session, tensors, names, buffers, stay)
            with ThreadShare(self.threads):
                fresh = session.run(tensors, buffers.tensors if buffers else None)
            for name in buffers.tensors if buffers else ():
                fresh.pop(name, None)
            return hand_over(names, tensors, fresh, self._result, tensors, buffers)
        finally:
            selection.idle.append(session)
            self._last = selection

    def _run_on_gpu(
        self, session: Session, tensors: dict[str, Any], names: Sequence[str], buffers: OutputBuffers | None, stay: bool
    ) -> list[Array]:
        try:
            with ThreadShare(self.threads):
                session.run(tensors)
        finally:
            session.end_call()
        return hand_over_from_gpu(names, tensors, partial(self._result, tensors, buffers), buffers, stay=stay)

    def _result(self, tensors: dict[str, Any], buffers: OutputBuffers | None, name: str) -> Any:
        """An output whose memory cannot go to the caller as it is."""
        weight = None if name in tensors else self._constants.weights.get(name)
        tensor = weight.tensor if weight else tensors.get(name)
        if tensor is None:
            raise RuntimeError(f"output {name!r} has no value: the net never computed it")
        if buffers and name in buffers.tensors:
            return buffers.fill(name, tensor)
        if isinstance(tensor, TensorSequence | Absent):
            return _unpacked(tensor)
        if isinstance(tensor, Int8TensorCPU):
            return tensor.fetched()
        if not isinstance(tensor, Tensor):
            raise RuntimeError(f"output {name!r} holds {type(tensor).__name__}, not a tensor")
        return array_of(tensor)

    def _run_in_workspace(
        self, tensors: dict[str, Any], outputs: Sequence[str], buffers: OutputBuffers | None, stay: bool
    ) -> list[Array]:
        """The inputs live in a child workspace, so that one that replaces a weight does so for this call only."""
        with ThreadShare(self.threads):
            names = frozenset(tensors)
            if names not in self._nets:
                for name, weight in self._constants.weights.items():
                    if (blob := self._workspace.get_blob(name)).empty and not self._nets:
                        blob.reset(weight.pin())
                child = self._workspace.child()
                for name in names:
                    child.create_local_blob(name)
                for name in self._accepted:
                    child.create_blob(name)
                self._nets = {names: (child, BoundNet(self.net, child, flush_denormals=True))}
            child, net = self._nets[names]
            for name in self.output_names:  # or a branch that isn't taken would give the last call's result
                if name not in tensors and not self._workspace.find_blob(name):
                    child.create_blob(name).reset()
            for name, tensor in tensors.items():
                if isinstance(tensor, Tensor):
                    child.get_blob(name).get_mutable_tensor(tensor.device).copy_from(tensor)
                else:
                    child.get_blob(name).reset(tensor)
            net.run()

            def fetched(name: str) -> Any:
                value = child.fetch(name)
                return buffers.fill(name, value) if buffers and name in buffers.tensors else _unpacked(value)

            on_gpu = {name: y.get() for name in outputs if (y := child.find_blob(name)) and y.on_gpu}
            return hand_over_from_gpu(outputs, on_gpu, fetched, buffers, stay=stay)
