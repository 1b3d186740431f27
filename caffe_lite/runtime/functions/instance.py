"""OperatorInstance: one operator on its blobs, made from a definition or from values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from caffe_lite import gpu
from caffe_lite._ext.blob import Blob
from caffe_lite._ext.exchange import as_tensor
from caffe_lite._ext.executor import Program
from caffe_lite._ext.tensor import Tensor
from caffe_lite.gpu.faults import checked_at_end
from caffe_lite.ops import BlobOperator
from caffe_lite.ops.execution.binding import OperatorLocation, spec_of
from caffe_lite.ops.execution.devices import option_for
from caffe_lite.ops.schema.int8_tensor import Int8Tensor, Int8TensorCPU
from caffe_lite.ops.schema.operator import count_range
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.runtime.functions.ivalue import IValue, Tag, is_array
from caffe_lite.runtime.functions.schema import FunctionSchema, Parameter
from caffe_lite.runtime.net import lock_for, make_step
from caffe_lite.runtime.workspace import Workspace


class OperatorInstance:
    """OperatorInstance(definition, workspace), whose inputs must exist there; or `from_values`."""

    def __init__(self, definition: caffe2_pb2.OperatorDef, workspace: Any) -> None:
        self._workspace: Workspace = getattr(workspace, "runtime", workspace)
        self.definition = caffe2_pb2.OperatorDef()
        self.definition.CopyFrom(definition)
        self._place = OperatorLocation(self.definition)
        with self._place.blamed():
            self.step = make_step(self.definition, self._place, self._workspace)
        self.program, self._lock = Program([self.step]), lock_for([self.step], self._workspace)
        self._targets: list[Tensor | None] = []

    @classmethod
    def from_values(
        cls,
        schema: FunctionSchema,
        values: Sequence[object],
        outputs: Sequence[object] | int | None = None,
        *,
        device_option: caffe2_pb2.DeviceOption | None = None,
    ) -> OperatorInstance:
        """`values` follow `schema.parameters`; None, or the list's end, leaves one out.

        `outputs` is their number, or for each a tensor to write to or None.
        """
        if len(values) > len(schema.parameters):
            raise TypeError(f"{schema} has {len(schema.parameters)} parameters, but {len(values)} values are given")
        given = [*map(IValue, values), *[IValue()] * (len(schema.parameters) - len(values))]
        inputs: list[object] = []
        for index, (parameter, value) in enumerate(zip(schema.inputs, given)):
            several = parameter.type == "Tensor[]" and value.tag in (Tag.LIST, Tag.TUPLE)
            if not (value.is_none or parameter.required) and any(earlier.is_none for earlier in given[:index]):
                raise TypeError(f"{schema.name}: input {parameter.name!r} is given, but one before it is not")
            inputs += [] if value.is_none else value.to_python() if several else [value]
        arguments = {each.name: value.to_python() for each, value in zip(schema.arguments, given[len(schema.inputs) :])}
        targets = [None] * outputs if isinstance(outputs, int) else outputs
        contents = list(map(content_of, inputs))
        count = output_count(schema, arguments) if targets is None else len(targets)
        instance = unfed(schema, len(contents), arguments, count, device_among(contents), device_option)
        instance.feed(contents, targets or ())
        return instance

    def feed(self, contents: Sequence[object], targets: Sequence[object]) -> None:
        for blob, content in zip(self.step.inputs, contents):
            blob.reset(content)
        given = (each.to_python() if isinstance(each, IValue) else each for each in targets)
        self._targets = [None if each is None else as_tensor(each, may_copy=False) for each in given]

    def run(self) -> list[IValue]:
        """Returns the outputs. One that was given is written in place if its device and dtype fit, after a resize if
        its shape doesn't. Otherwise a new tensor takes its place, and it stays as it was.
        """
        with self._lock:
            kept = self._place_targets()
            with checked_at_end():
                self.program.run()
            for blob, target in kept:
                _settle(blob, target)
            contents = [blob.get() for blob in self.step.inputs + self.step.outputs if blob.on_gpu]
            for device in {each.device for each in contents if each.storage and each.storage.volatile}:
                gpu.get(device).synchronize()  # the memory's owner knows nothing of our stream
            return [IValue(blob.get() if blob.is_tensor() else Blob(content_of(blob))) for blob in self.step.outputs]

    def _place_targets(self) -> list[tuple[Blob, Tensor]]:
        """The operator writes to a stand-in on the target's memory where it is known that this will serve."""
        pairs = [(at, target) for at, target in enumerate(self._targets) if target is not None]
        if not pairs:
            return []
        operator = getattr(self.step.binder, "operator", None)
        specs = None
        if operator and not isinstance(operator, BlobOperator):
            with self._place.blamed():
                specs = operator.infer_all(list(map(spec_of, self.step.inputs, self.definition.input)))
        for at, target in pairs:
            if target.storage is not None and target.storage.read_only:
                raise ValueError(f"{self.definition.type}: the tensor for output {at} is read-only")
            stand_in = None
            if specs and target.storage and (specs[at].dims, specs[at].dtype) == (target.shape, target.dtype):
                stand_in = Tensor(target.shape, None, target.device)
                stand_in.share_data(target)
            self.step.outputs[at].reset(stand_in)
        return [(self.step.outputs[at], target) for at, target in pairs]

    def __repr__(self) -> str:
        return f"<OperatorInstance {self._place}>"


def _settle(blob: Blob, target: Tensor) -> None:
    """Makes the target the result, if it fits."""
    if not blob.is_tensor(target.device) or target.dtype not in (None, blob.get().dtype):
        return
    result: Tensor = blob.get()
    if (result.shape, result.data_ptr) != (target.shape, target.data_ptr):
        if result.shape != target.shape and target.storage and target.storage.borrowed:
            target.free_memory()  # another library's array cannot change its shape, so it is left alone
        target.copy_from(result)
    blob.reset(target)


def content_of(value: object) -> object:
    """What a blob holds for this input: an array, a number or a list as a tensor, and else the thing itself."""
    if isinstance(value, IValue):
        value = value.to_python()
    if isinstance(value, Int8Tensor):
        return Int8TensorCPU.of(value)
    if isinstance(value, Blob):
        return None if value.empty else value.get()
    return as_tensor(value) if isinstance(value, list | tuple | int | float) or is_array(value) else value


def device_among(contents: Sequence[object]) -> str:
    return next((each.device for each in contents if isinstance(each, Tensor) and each.device != "cpu"), "cpu")


def output_count(schema: FunctionSchema, arguments: Mapping[str, Any]) -> int:
    """The outputs that cannot be left out; for Split, as many as `split` lists."""
    fewest = count_range(schema.operator.outputs)[0]
    if schema.name in ("Split", "DepthSplit") and arguments.get("split") is not None:
        return len(arguments["split"])
    return fewest


def _names(parameters: Sequence[Parameter], count: int, taken: Sequence[str] = ()) -> list[str]:
    """For messages. The last parameter stands for all that remain."""
    names = [each.name for each in parameters] or ["extra"]
    if count > len(names):
        names[-1:] = [f"{names[-1]}[{index}]" for index in range(count - len(names) + 1)]
    return [f"new {name}" if name in taken else name for name in names[:count]]


def unfed(
    schema: FunctionSchema,
    input_count: int,
    arguments: Mapping[str, object],
    outputs: int,
    device: str = "cpu",
    device_option: caffe2_pb2.DeviceOption | None = None,
) -> OperatorInstance:
    """On empty blobs of its own."""
    inputs = _names(schema.inputs, input_count)
    try:
        definition = make_operator(schema.name, inputs, _names(schema.outputs, outputs, inputs), arguments)
    except ValueError as error:
        raise TypeError(f"{schema.name}: {error}") from None
    definition.device_option.CopyFrom(option_for(device))
    if device_option is not None:
        definition.device_option.MergeFrom(device_option)
    workspace = Workspace()
    for name in inputs:
        workspace.create_blob(name)
    return OperatorInstance(definition, workspace)
