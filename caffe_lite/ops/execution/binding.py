"""Ties an operator to the tensors in its blobs, for the executor, and words its failures."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.executor import KernelError, Program, Step
from caffe_lite._ext.kernel import Kernel
from caffe_lite._ext.memory import explained
from caffe_lite._ext.sizes import SizeProgram
from caffe_lite._ext.tensor import Tensor
from caffe_lite.gpu.faults import BadDataError
from caffe_lite.ops.schema.dtypes import BYTES, INDICES, INT64, Array
from caffe_lite.ops.schema.operator import Action, BlobOperator, Operator, in_python
from caffe_lite.ops.schema.shape_env import ShapeEnv, Source
from caffe_lite.ops.schema.sizes import MOST_ITEMS, NotFixedError
from caffe_lite.ops.schema.spec import OperatorError, Spec
from caffe_lite.proto import caffe2_pb2

ANY_INPUT = -2  # as a value of `in_place`
_USERS = "_raised_by_python_operator"


def mark_as_users(error: Exception) -> None:
    """Has an exception from the user's function leave the net as it is, with its type and its traceback."""
    vars(error)[_USERS] = True


@dataclass(eq=False, slots=True)
class Binding:
    """What a Step runs, and for how long that stays valid. The other fields are as in Operator."""

    action: Kernel | Action
    outputs: Sequence[Spec] | None = None  # None for an action that accepts any inputs
    in_place: Mapping[int, int] = field(default_factory=dict)
    updates: Mapping[int, int] = field(default_factory=dict)
    watched: Collection[int] = ()  # the inputs whose values went into the binding
    opaque: Collection[int] = ()  # the inputs that are no tensors, and that the kernel leaves alone
    sizes: SizeProgram | None = None  # if it serves many shapes

    def generalize(self, env: ShapeEnv, inputs: Sequence[Spec], outer: SizeProgram | None = None) -> Binding:
        """Makes it serve all the sizes that pass the guards of `env`, in which it was made."""
        if self.outputs is None or not isinstance(self.action, Kernel):
            raise NotFixedError  # a Python function would take the sizes of its first run for those of all
        dimensions = [0 if size is None else size for spec in (*inputs, *self.outputs) for size in spec.dims]
        self.sizes = env.program(dimensions, outer)
        return self


class OperatorLocation:
    """Where an operator stands, for messages."""

    def __init__(self, definition: caffe2_pb2.OperatorDef, net: str | None = None, index: int = 0) -> None:
        self.definition, self.net, self.index = definition, net, index

    @property
    def name(self) -> str:
        """The operator's own, or else its first output's."""
        return self.definition.name or next(iter(self.definition.output), "")

    def __str__(self) -> str:
        names = list(self.definition.output)
        net = f"net {self.net!r}" if self.net else "the net"
        where = [] if self.net is None else [f"operator {self.index} of {net}"]
        where += [f"named {self.definition.name!r}"] if self.definition.name else []
        where += [f"writing {', '.join(map(repr, names[:3]))}{', ...' * (len(names) > 3)}"] if names else []
        return f"{self.definition.type} ({', '.join(where)})" if where else self.definition.type

    def failure(self, error: Exception) -> Exception:
        """The RuntimeError or MemoryError that the user sees, or the user's own exception."""
        if _USERS in vars(error):
            if hasattr(error, "add_note"):
                error.add_note(f"in {self}")
            return error
        if isinstance(error, BadDataError):
            return error
        if isinstance(error, MemoryError):
            error = explained(error)
        worded = isinstance(error, RuntimeError | MemoryError | OSError)
        cause = str(error) if worded else f"{type(error).__name__}: {error}"
        if isinstance(error, KernelError) and 0 <= error.culprit < len(self.definition.input):
            cause = f"{self.definition.input[error.culprit]!r}: {cause}"
        return (MemoryError if isinstance(error, MemoryError) else RuntimeError)(f"{self}: {cause}")

    def blamed(self) -> OperatorLocation:
        """For `with`: an exception in the block leaves it as its `failure`."""
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception) and (failure := self.failure(error)) is not error:
            raise failure from error.__cause__


def spec_of(blob: Blob, name: str) -> Spec:
    if not blob.is_tensor():
        if blob.empty:
            raise OperatorError(f"input {name!r} has no value: it was never fed or computed")
        raise OperatorError(f"input {name!r} holds {blob.type_name}, not a tensor")
    tensor: Tensor = blob.get()
    if tensor.storage is None and tensor.size:
        raise OperatorError(f"input {name!r} has a shape but no data")
    return Spec.of(tensor, name)


def run_once(binder: Any, inputs: Iterable[Tensor | None], output_count: int) -> list[Tensor]:
    """The outputs of a step on blobs of its own."""
    outputs = [Blob() for _ in range(output_count)]
    Program([Step(binder, map(Blob, inputs), outputs)]).run()
    return [blob.get(Tensor) for blob in outputs]


class FixedBinder:
    """Gives a Step the same binding every time."""

    def __init__(self, binding: Binding, place: OperatorLocation) -> None:
        self.binding, self.place = binding, place

    def bind(self, blobs: Sequence[Blob]) -> Binding:
        return self.binding

    def explain(self, error: Exception) -> Exception:
        return self.place.failure(error)


class BlobBinder(FixedBinder):
    """Prefers a BlobOperator's `shortcut` to its action."""

    def __init__(self, operator: BlobOperator, action: Action, place: OperatorLocation) -> None:
        super().__init__(Binding(action), place)
        self.blob_operator = operator

    def bind(self, blobs: Sequence[Blob]) -> Binding:
        if (shortcut := self.blob_operator.shortcut(blobs)) is None:
            return self.binding
        opaque = [index for index, blob in enumerate(blobs) if not blob.is_tensor()]
        return Binding(*shortcut, in_place={0: ANY_INPUT}, opaque=opaque)


def _stamp(spec: Spec) -> object:
    """Differs once the input's values may have changed."""
    assert spec.tensor is not None
    storage = spec.tensor.storage
    return object() if storage is not None and storage.volatile else (spec.tensor.data_ptr, spec.tensor.version)


class OperatorBinder:
    """Binds an operator for whatever its blobs hold. A size that has changed once is a symbol from then on."""

    def __init__(self, operator: Operator, place: OperatorLocation) -> None:
        self.operator, self.place = operator, place
        self._shapes: list[tuple[int, ...]] = []
        self._stamps: dict[int, object] = {}  # of the inputs whose values went into the last binding
        self._changing: set[int] = set()  # the inputs whose values have changed
        self._free: set[tuple[int, int]] = set()  # the inputs' axes whose sizes have changed
        self._takes_symbols = True

    def bind(self, blobs: Sequence[Blob]) -> Binding:
        inputs, shapes = [], []
        for blob, name in zip(blobs, self.operator.reads):
            spec = spec_of(blob, name)
            if blob.on_gpu:
                raise OperatorError(
                    f"input {name!r} is on {blob.get().device}, but the operator runs on the CPU; "
                    "give it that device_option, or copy the input with CopyGPUToCPU"
                )
            inputs.append(spec)
            shapes.append(spec.shape)
        if self._shapes:
            self._note_changes(inputs)
        self._shapes = shapes
        tries_symbols = self._takes_symbols and self._has_symbols(inputs)
        if tries_symbols:
            with suppress(Exception):  # a fault of the inputs comes up again below
                return self._bind_symbolically(inputs)
        binding = self._bind(inputs)
        if tries_symbols:
            self._takes_symbols = False
        return binding

    def _note_changes(self, inputs: Sequence[Spec]) -> None:
        for index, (spec, before) in enumerate(zip(inputs, self._shapes)):
            if spec.shape != before and spec.rank == len(before):
                self._free.update((index, axis) for axis, size in enumerate(before) if size != spec.shape[axis])
            if index in self._stamps and self._stamps[index] != _stamp(spec):
                self._changing.add(index)

    def _holds_sizes(self, index: int, spec: Spec) -> bool:
        return index in self._changing and spec.dtype in INDICES and spec.size <= MOST_ITEMS

    def _has_symbols(self, inputs: Sequence[Spec]) -> bool:
        if self._free or not self._changing:
            return bool(self._free)
        return any(self._holds_sizes(index, inputs[index]) for index in self._changing)

    def _bind_symbolically(self, inputs: Sequence[Spec]) -> Binding:
        with ShapeEnv() as env:
            symbolic = [self._with_symbols(env, index, spec) for index, spec in enumerate(inputs)]
            return self._bind(symbolic).generalize(env, symbolic)

    def _with_symbols(self, env: ShapeEnv, index: int, spec: Spec) -> Spec:
        made = Spec(spec.shape, spec.dtype, spec.name, spec.tensor)
        if self._holds_sizes(index, spec):
            items = enumerate(made.value.ravel().tolist())
            made.items = [env.new_symbol(spec.name, item, Source("item", index, at)) for at, item in items]
            made.value_read = False
            return made
        made.dims = made.shape = tuple(
            env.new_symbol(spec.name, size, Source("axis", index, axis)) if (index, axis) in self._free else size
            for axis, size in enumerate(spec.shape)
        )
        return made

    def _bind(self, inputs: Sequence[Spec], outputs: Sequence[Spec] | None = None) -> Binding:
        operator = self.operator
        for index in self._changing:
            inputs[index].changing = True
        specs = operator.infer_all(inputs) if outputs is None else outputs
        action = operator.cpu(*inputs)
        for spec in (*inputs, *specs):
            if spec.dtype.hasobject and isinstance(action, Kernel):
                action = in_python(partial(self._run_on_strings, specs))
        self._stamps = {}
        for index, spec in enumerate(inputs):
            if spec.value_read:
                self._stamps[index] = _stamp(spec)
        return Binding(action, specs, operator.in_place, operator.updates, list(self._stamps))

    def explain(self, error: Exception) -> Exception:
        return self.place.failure(error)

    def _run_on_strings(self, outputs: Sequence[Spec], *arrays: Array) -> list[Array]:
        """A kernel sees each string as its int64 rank among the inputs' strings, with 0 for the empty one."""
        strings = sorted({b""}.union(*(array.flat for array in arrays if array.dtype == BYTES)))
        ranks = {string: rank for rank, string in enumerate(strings)}
        if not any(array.dtype == BYTES for array in arrays):
            raise OperatorError("it cannot make a bytes tensor")
        numbered = [
            np.array([ranks[item] for item in array.flat], INT64).reshape(array.shape)
            if array.dtype == BYTES
            else array
            for array in arrays
        ]
        results = run_once(Unexplained(self.operator, self.place), map(Tensor.from_numpy, numbered), len(outputs))
        table = np.array(strings, BYTES)
        found = [tensor.numpy() for tensor in results]
        return [
            table[array.ravel()].reshape(array.shape) if spec.dtype == BYTES else array
            for spec, array in zip(outputs, found)
        ]


class Unexplained(OperatorBinder):
    """For a step inside another, which words the failure."""

    def explain(self, error: Exception) -> Exception:
        return error
