"""Runs an operator on a GPU: records its Launches, gives the operands memory, and replays the launches."""

from __future__ import annotations

import os
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.guard import Guard
from caffe_lite._ext.storage import Storage
from caffe_lite._ext.tensor import Tensor
from caffe_lite.gpu import faults
from caffe_lite.ops.execution.binding import ANY_INPUT, Binding, OperatorLocation, spec_of
from caffe_lite.ops.execution.gpu_commands import Command, Copy, Pointer, operands
from caffe_lite.ops.execution.gpu_fallback import Fallback, copy_on
from caffe_lite.ops.execution.gpu_launches import RECORD, Launches, NoKernelError, binding_for
from caffe_lite.ops.schema.dtypes import BYTES, Array, DType
from caffe_lite.ops.schema.operator import Action, Operator
from caffe_lite.ops.schema.spec import Spec, require

if TYPE_CHECKING:
    from caffe_lite.gpu.cublas import Cublas
    from caffe_lite.gpu.device import Gpu
    from caffe_lite.gpu.driver import Work

ALIGNMENT = 16  # of every operand, so that a kernel may use float4
_TEMPORARY_ALIGNMENT = 256

_Pairs = list[tuple[Blob, Tensor]]


def _snapshot(blob: Blob, name: str) -> Tensor:
    """A tensor on an input's memory, which stays as it is when the input is resized."""
    if not blob.is_tensor() or blob.get().storage is None:
        spec_of(blob, name)  # raises, unless it is only empty
    tensor = blob.get()
    copy = Tensor(tensor.shape, None, tensor.device)
    copy.share_data(tensor)
    return copy


def _overlaps(start: int, nbytes: int, tensor: Tensor) -> bool:
    return tensor.size > 0 and tensor.data_ptr < start + nbytes and start < tensor.data_ptr + tensor.nbytes


class Recording:
    """Commands whose operands all have addresses, but for the temporaries and the record of faults."""

    def __init__(
        self, gpu: Gpu, commands: Sequence[Command], addresses: dict[Spec, int], held: Sequence[object] = ()
    ) -> None:
        """`held` is the memory behind the addresses that neither the operands nor the step's blobs hold."""
        self._gpu, self._commands, self._addresses, self._held = gpu, commands, addresses, held
        used = operands(commands)
        self.checks = RECORD in used
        self.varies = any(command.varies for command in commands)
        self._offsets: dict[Spec, int] = {}
        self.scratch_bytes = 0
        for spec in used:
            if spec not in addresses and spec is not RECORD:
                self._offsets[spec] = self.scratch_bytes
                self.scratch_bytes += -(-max(spec.nbytes, 1) // _TEMPORARY_ALIGNMENT) * _TEMPORARY_ALIGNMENT
        self._work: list[Work] = []
        self._prepared_for: object = None

    def work(self, scratch: int, record: int) -> list[Work]:
        """With the temporaries and the record at these addresses."""
        addresses = {spec: scratch + offset for spec, offset in self._offsets.items()}
        addresses.update({**self._addresses, RECORD: record})
        return [work for command in self._commands if (work := command.work(self._gpu, addresses))]

    def run(self) -> None:
        """The temporaries are borrowed from the pool for each run, so that a net's operators share them."""
        gpu = self._gpu
        record = gpu.record if self.checks else None
        scratch = gpu.pool.allocate(self.scratch_bytes) if self.scratch_bytes else 0
        try:
            if self.varies or self._prepared_for != (scratch, record):
                self._work, self._prepared_for = self.work(scratch, record.address if record else 0), (scratch, record)
            if self._work:
                gpu.driver.enqueue(self._work)
        finally:
            if record:
                record.armed = True
            if scratch:
                gpu.pool.release(scratch, self.scratch_bytes)


class Ready(NamedTuple):
    """A step's last run, which serves again while the guard holds."""

    guard: Guard
    recording: Recording
    read_by_host: list[Blob]  # the inputs whose values the recording depends on
    written_by_host: list[Blob]  # the outputs that the recording doesn't write


class _Placement:
    """The memory of a plan's operands, for the tensors that the blobs hold now. It is the plan's Site."""

    def __init__(self, step: GpuStep, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        self._step, self._gpu, self._outputs = step, step.gpu, outputs
        self.device, self.lanes, self.processors = step.gpu.name, step.gpu.driver.lanes, step.gpu.driver.processors
        self.tf32 = step.tf32
        self.given = list(map(_snapshot, inputs, step.input_names))
        self._versions = [tensor.version for tensor in self.given]
        self.placed: dict[int, Tensor] = {}
        self.copied: dict[int, Tensor] = {}  # inputs from another device
        self.addresses: dict[Spec, int] = {}
        self.temporaries: list[Storage] = []  # those that must outlast one batch of commands
        self._after: list[Command] = []

    def key(self, watched: Sequence[int]) -> list[Hashable]:
        """What a plan depends on, if it has read the values of these inputs."""
        key: list[Hashable] = [(tensor.shape, tensor.dtype is None or tensor.dtype.char) for tensor in self.given]
        for index in watched:
            tensor = self.given[index]
            volatile = tensor.storage is not None and tensor.storage.volatile
            key.append(object() if volatile else (tensor.storage, tensor.data_ptr, self._versions[index]))
        return key

    def overwrote(self, index: int) -> bool:
        return self.given[index].version != self._versions[index]

    def cublas(self) -> Cublas | None:
        return None if isinstance(self._gpu.cublas, str) else self._gpu.cublas

    def check(self, prefix: str, template: str) -> int:
        return faults.code_for(f"{self._step.place}: {prefix}", template)

    def execute(self, plan: Launches, commands: Sequence[Command]) -> None:
        commands = [*self.locate(plan, operands(commands)), *commands]
        for spec in operands(commands):
            if spec not in self.addresses and spec is not RECORD:
                self.temporaries.append(Storage(spec.nbytes, self.device))
                self.addresses[spec] = self.temporaries[-1].data_ptr
        Recording(self._gpu, commands, self.addresses).run()

    def download(self, plan: Launches, start: Pointer, count: int, dtype: DType) -> Array:
        self.execute(plan, self.locate(plan, [start.memory]))
        values = np.empty(count, dtype)
        self._gpu.download(values, self.addresses[start.memory] + start.offset)
        return values

    def finish(self, plan: Launches) -> Recording:
        """Places every output, and gives what remains to be run."""
        for index, values in plan.host_outputs.items():
            self.placed[index] = Tensor()  # a new one, because the blob's may be an input that is yet to be read
            self.placed[index].copy_from(values)
            self._outputs[index].reset(self.placed[index])
        outputs = [spec for index, spec in enumerate(plan.outputs) if index not in plan.host_outputs]
        require(all(spec.known for spec in outputs), "its GPU binding gave an output no size")
        before = self.locate(plan, [*operands(plan.commands), *outputs])
        held = self.copied, self.temporaries
        return Recording(self._gpu, [*before, *plan.commands, *self._after], self.addresses, held)

    def locate(self, plan: Launches, used: Sequence[Spec]) -> list[Command]:
        """Gives addresses to the operands that are tensors. Returns the commands that must come before their use."""
        commands: list[Command] = []
        for spec in used:
            if spec in self.addresses:
                continue
            if spec in plan.inputs:
                commands += self._locate_input(plan.inputs.index(spec), spec)
            elif spec in plan.outputs:
                commands += self._locate_output(plan, plan.outputs.index(spec), spec)
            elif spec.tensor is not None:
                self.addresses[spec] = spec.tensor.data_ptr
        return commands

    def _locate_input(self, index: int, spec: Spec) -> list[Command]:
        tensor = self.given[index]
        if tensor.device != self.device:
            tensor = self.copied[index] = copy_on(self.device, tensor)
        if not tensor.data_ptr % ALIGNMENT or not tensor.size:
            self.addresses[spec] = tensor.data_ptr
            return []
        return [Copy(Pointer(spec), self._stand_in(spec, tensor), spec.nbytes)]

    def _locate_output(self, plan: Launches, index: int, spec: Spec) -> list[Command]:
        blob, updated = self._outputs[index], self._step.operator.updates.get(index)
        if blob.is_tensor(self.device) and self._clashes(blob.get(), spec, plan.in_place.get(index, updated)):
            blob.get().free_memory()
        tensor = self.placed[index] = blob.get_mutable_tensor(self.device, spec.shape, spec.dtype)
        if not tensor.data_ptr % ALIGNMENT or not tensor.size:
            self.addresses[spec] = tensor.data_ptr
        else:
            self._after.append(Copy(self._stand_in(spec, tensor), Pointer(spec), spec.nbytes))
        if updated is None or not (nbytes := min(spec.nbytes, plan.inputs[updated].nbytes)):
            return []
        return [*self.locate(plan, [plan.inputs[updated]]), Copy(Pointer(spec), Pointer(plan.inputs[updated]), nbytes)]

    def _stand_in(self, spec: Spec, tensor: Tensor) -> Pointer:
        """Gives the operand of a misaligned tensor memory of its own; returns the tensor's address."""
        self.temporaries.append(Storage(spec.nbytes, self.device))
        actual = Spec(spec.shape, spec.dtype)
        self.addresses.update({spec: self.temporaries[-1].data_ptr, actual: tensor.data_ptr})
        return Pointer(actual)

    def _clashes(self, tensor: Tensor, wanted: Spec, allowed: int | None) -> bool:
        """Whether writing an output into this tensor would destroy an input, or another output."""
        start, nbytes = tensor.data_ptr, max(tensor.nbytes, wanted.nbytes)
        exact = start, wanted.size, wanted.dtype
        for index, other in enumerate([*self.given, *self.placed.values()]):
            permitted = index < len(self.given) and allowed in (index, ANY_INPUT)
            fine = permitted and (other.data_ptr, other.size, other.dtype) == exact
            if start and other.device == self.device and _overlaps(start, nbytes, other) and not fine:
                return True
        return False


class GpuStep:
    """The binder of an operator on a GPU, and its action.

    While the blobs hold what they held, a run is one Guard and the prepared calls. If only addresses have changed the
    plan is kept, and the new ones are written into its arguments.
    """

    def __init__(self, operator: Operator, place: OperatorLocation, gpu: Gpu, *, tf32: bool = False) -> None:
        self.operator, self.place, self.gpu = operator, place, gpu
        self.tf32 = tf32 or os.environ.get("CAFFE_LITE_GPU_TF32") == "1"
        self.input_names = list(operator.definition.input)
        self._fallback = Fallback(operator, place, gpu.name)
        self._plan: Launches | Action | None = None
        self._watched: list[int] = []  # the inputs whose values went into the plan
        self._planned_for: list[Hashable] = []
        self.ready: Ready | None = None

    def bind(self, blobs: Sequence[Blob]) -> Binding:
        return Binding(self._run)

    def explain(self, error: Exception) -> Exception:
        return self.place.failure(error)

    def _run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        ready = self.ready
        if ready and ready.guard.holds():
            ready.recording.run()
            return
        self.ready = None
        placement = _Placement(self, inputs, outputs)
        plan = self._plan
        if plan is None or placement.key(self._watched) != self._planned_for:
            plan = self._record(placement)
        if not isinstance(plan, Launches):
            plan(inputs, outputs)
            return
        recording = placement.finish(plan)
        recording.run()
        if plan.reusable and not any(map(placement.overwrote, [*self._watched, *placement.copied])):
            written: _Pairs = []
            read: _Pairs = []
            watched: _Pairs = []
            for index, pair in enumerate(zip(inputs, placement.given)):
                (watched if index in self._watched or index in placement.copied else read).append(pair)
            read_by_host = [blob for blob, _ in watched]
            for index, tensor in placement.placed.items():
                (watched if index in plan.host_outputs else written).append((outputs[index], tensor))
            written_by_host = [outputs[index] for index in plan.host_outputs]
            self.ready = Ready(Guard(written, read, watched), recording, read_by_host, written_by_host)

    def _record(self, placement: _Placement) -> Launches | Action:
        self._plan, operator = None, self.operator
        inputs = list(map(Spec.of, placement.given, self.input_names))
        outputs = operator.infer_all(inputs)
        plan = Launches(operator, inputs, outputs, placement)
        found: Launches | Action
        try:
            binding = binding_for(operator)
            if binding is None:
                raise NoKernelError("")
            plan.require(all(spec.dtype != BYTES for spec in (*inputs, *outputs)), "strings")
            binding(operator, plan, *inputs)
            found = plan.action or plan
            self._watched = [index for index, spec in enumerate(inputs) if spec.value_read]
        except NoKernelError as form:
            found, self._watched = self._fallback.action(str(form)), []
        if plan.reusable:
            self._plan, self._planned_for = found, placement.key(self._watched)
        plan.close()
        return found
