"""The loop that Caffe2's own ONNX importer wrote."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.locking import check_cancelled
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops import REQUIRED, Action, OperatorError, arg, register, require
from caffe_lite.ops.control.flow import NetOperator
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.schema.dtypes import INDICES, INT32, INT64, DType
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.ops.schema.reading import is_true, single_value
from caffe_lite.ops.schema.spec import tensor_of
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator


def _tensor_in(blob: Blob, name: str) -> Tensor:
    if not blob.is_tensor():
        raise OperatorError(f"{name!r} holds {blob.type_name}, not a tensor")
    return blob.get(Tensor)


class _Collection:
    """The values that a blob has after each turn, joined along their first dimension."""

    def __init__(self, blob: Blob, name: str) -> None:
        self._blob, self._name = blob, name
        self._kind: tuple[tuple[int, ...], DType] | None = None
        self.joined = tensor_of(np.empty(0, INT32))

    def add_turn(self) -> None:
        value = _tensor_in(self._blob, self._name).to("cpu").numpy(writable=False)
        rows = np.atleast_1d(value)
        if self._kind is None:
            self._kind, self.joined = (value.shape, value.dtype), tensor_of(rows)
        elif self._kind != (value.shape, value.dtype):
            raise OperatorError(f"the shape or the dtype of {self._name!r} changed from one turn to another")
        elif len(rows):
            self.joined.extend(len(rows))
            self.joined.mutable_data()[-len(rows) :] = rows


@register()
class ONNXWhile(NetOperator):
    """Runs `body` up to `most_turns` times, and while the condition is true; each limit counts only if it is asked for.

    The body's external inputs are the int64 number of the turn, the condition and the carried values. Its external
    outputs are the next condition, the next carried values, and any values to collect. It also sees the outer blobs.

    The operator gives the last carried values, and then each collected one, joined along its first dimension. Without
    a turn those are empty int32 vectors.
    """

    inputs = "most_turns condition carried*"
    outputs = "carried_then_collected*"
    keeps_to_its_blobs = False
    body: caffe2_pb2.NetDef = arg(REQUIRED, "The net.")
    has_trip_count: bool = arg(False, "Whether `most_turns` counts.")
    has_cond: bool = arg(False, "Whether the condition counts.")
    disable_scopes: bool = arg(False, "Whether the blobs that the body writes stay in the operator's workspace.")
    num_loop_carried_deps: int = arg(-1, "How many inputs are carried, if more follow that only declare what it reads.")

    def check_arguments(self) -> None:
        super().check_arguments()
        given, wanted = self.input_count - 2, self.num_loop_carried_deps
        self.carried = given if wanted == -1 else wanted
        require(0 <= self.carried <= given, f"num_loop_carried_deps is {wanted}, but it has {given} inputs to carry")
        require(len(self.body.external_input) >= 2 + self.carried, f"its body needs {2 + self.carried} external inputs")
        require(self.output_count >= self.carried, f"it needs an output for each of its {self.carried} carried values")
        count = 1 + self.output_count
        require(len(self.body.external_output) == count, f"its body needs {count} external outputs")

    def _turn(self, state: Sequence[str]) -> caffe2_pb2.NetDef:
        """Moves the state into the body's inputs, runs the body, and takes the next state from its outputs."""
        number, condition, *carried = state

        def copies(sources: Iterable[str], targets: Iterable[str]) -> list[caffe2_pb2.OperatorDef]:
            return [make_operator("Copy", [source], [target]) for source, target in zip(sources, targets)]

        operators = [*copies(state, self.body.external_input), *self.body.op]
        operators += copies(self.body.external_output, [condition, *carried])
        turn = caffe2_pb2.NetDef(name=self.body.name, op=[*operators, make_operator("Iter", [number], [number])])
        if self.body.HasField("device_option"):
            turn.device_option.CopyFrom(self.body.device_option)
        return turn

    def prepare(self, scope: Scope) -> Action:
        for name in {name for each in self.body.op for name in each.output} if self.disable_scopes else ():
            scope.create_blob(name)
        inner, given = scope.child(), self.body.external_input[: 2 + self.carried]
        for name in given:
            inner.create_local_blob(name)
        state = [f"{name}/next turn {at}" for at, name in enumerate(given)]
        number, condition, *carried = map(inner.create_local_blob, state)
        turn, collected = inner.make_net(self._turn(state)), self.body.external_output[1 + self.carried :]
        sources = [inner.create_blob(name) for name in collected]

        def loop(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            names = self.definition.input
            collections = list(map(_Collection, sources, collected))
            most = max(single_value(spec_of(inputs[0], names[0]), *INDICES), 0) if self.has_trip_count else None
            number.get_mutable_tensor().copy_from(np.array([0], INT64))
            first = is_true(spec_of(inputs[1], names[1])) if self.has_cond else True
            condition.get_mutable_tensor().copy_from(np.array([first]))
            for blob, source, name in zip(carried, inputs[2:], names[2:]):
                blob.reset(_tensor_in(source, name).clone())
            for _ in itertools.islice(itertools.count(), most):
                if self.has_cond and not is_true(spec_of(condition, self.body.external_output[0])):
                    break
                check_cancelled()
                turn.run()
                for collection in collections:
                    collection.add_turn()
            results = [*(blob.get() for blob in carried), *(each.joined for each in collections)]
            for blob, result in zip(outputs, results):
                blob.get_mutable_tensor().copy_from(result)

        return loop
