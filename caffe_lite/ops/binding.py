"""Ties an operator to the tensors in its blobs, for the executor, and words its failures."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.executor import KernelError, Program, Step
from caffe_lite._ext.kernel import Kernel
from caffe_lite._ext.memory import explained
from caffe_lite._ext.tensor import Tensor
from caffe_lite.gpu.faults import BadDataError
from caffe_lite.ops.dtypes import BYTES, INT64, Array
from caffe_lite.ops.operator import Action, BlobOperator, Operator, in_python
from caffe_lite.ops.spec import OperatorError, Spec
from caffe_lite.proto import caffe2_pb2

ANY_INPUT = -2  # as a value of `in_place`
_USERS = "_raised_by_python_operator"


def mark_as_users(error: Exception) -> None:
    """Has an exception from the user's function leave the net as it is, with its type and its traceback."""
    vars(error)[_USERS] = True


@dataclass
class Binding:
    """What a Step runs, and for how long that stays valid. The other fields are as in Operator."""

    action: Kernel | Action
    outputs: Sequence[Spec] | None = None  # None for an action that accepts any inputs
    in_place: Mapping[int, int] = field(default_factory=dict)
    updates: Mapping[int, int] = field(default_factory=dict)
    ragged: Collection[int] = ()
    watched: Collection[int] = ()  # the inputs whose values went into the binding
    opaque: Collection[int] = ()  # the inputs that are no tensors, and that the kernel leaves alone


class Place:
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

    def blamed(self) -> _Blame:
        """For `with`: an exception in the block leaves it as its `failure`."""
        return _Blame(self)


class _Blame:
    """A generator would take several times as long, for every operator that is made."""

    def __init__(self, place: Place) -> None:
        self._place = place

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception) and (failure := self._place.failure(error)) is not error:
            raise failure from error.__cause__


def spec_of(blob: Blob, name: str) -> Spec:
    if blob.empty:
        raise OperatorError(f"input {name!r} has no value: it was never fed or computed")
    if not blob.is_tensor():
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

    def __init__(self, binding: Binding, place: Place) -> None:
        self.binding, self.place = binding, place

    def bind(self, blobs: Sequence[Blob]) -> Binding:
        return self.binding

    def explain(self, error: Exception) -> Exception:
        return self.place.failure(error)


class BlobBinder(FixedBinder):
    """Prefers a BlobOperator's `shortcut` to its action."""

    def __init__(self, operator: BlobOperator, action: Action, place: Place) -> None:
        super().__init__(Binding(action), place)
        self._operator = operator

    def bind(self, blobs: Sequence[Blob]) -> Binding:
        if (shortcut := self._operator.shortcut(blobs)) is None:
            return self.binding
        opaque = [index for index, blob in enumerate(blobs) if not blob.is_tensor()]
        return Binding(*shortcut, in_place={0: ANY_INPUT}, opaque=opaque)


class OperatorBinder:
    """Binds an operator anew for whatever its blobs hold."""

    def __init__(self, operator: Operator, place: Place) -> None:
        self.operator, self.place = operator, place
        self._shapes: list[tuple[int, ...]] | None = None
        self._watched: list[int] = []
        self._changing: set[int] = set()

    def bind(self, blobs: Sequence[Blob]) -> Binding:
        operator = self.operator
        inputs = [spec_of(blob, name) for blob, name in zip(blobs, operator.definition.input)]
        shapes = [spec.shape for spec in inputs]
        if shapes == self._shapes:  # so it is the watched values that have changed, and they will again
            self._changing.update(self._watched)
        for index in self._changing:
            inputs[index].changing = True
        for blob, spec in zip(blobs, inputs):
            if blob.on_gpu:
                raise OperatorError(
                    f"input {spec.name!r} is on {blob.get().device}, but the operator runs on the CPU; "
                    "give it that device_option, or copy the input with CopyGPUToCPU"
                )
        outputs = operator.infer_all(inputs)
        action = operator.cpu(*inputs)
        if isinstance(action, Kernel) and any(spec.dtype == BYTES for spec in (*inputs, *outputs)):
            action = in_python(lambda *arrays: self._run_on_strings(arrays, outputs))
        watched = [index for index, spec in enumerate(inputs) if spec.value_read]
        self._shapes, self._watched = shapes, watched
        ragged = operator.ragged if isinstance(action, Kernel) else ()
        return Binding(action, outputs, operator.in_place, operator.updates, ragged, watched)

    def explain(self, error: Exception) -> Exception:
        return self.place.failure(error)

    def _run_on_strings(self, arrays: Sequence[Array], outputs: Sequence[Spec]) -> list[Array]:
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
