"""Operators without a GPU kernel: they run on the CPU, between copies."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import partial

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.executor import Program, Step
from caffe_lite._ext.locking import BlobLock
from caffe_lite._ext.tensor import Tensor
from caffe_lite.gpu import FallbackWarning
from caffe_lite.ops.execution.binding import OperatorLocation, Unexplained
from caffe_lite.ops.schema.dtypes import BYTES
from caffe_lite.ops.schema.operator import Action, Operator
from caffe_lite.ops.schema.spec import Spec

_reported: set[tuple[str, str]] = set()


def copy_on(device: str, tensor: Tensor) -> Tensor:
    """For reading only: the copy is kept until the tensor changes, so that a weight crosses over once."""
    return tensor if tensor.device == device else Spec.of(tensor).keep(("copy", device), partial(tensor.to, device))


def _report(kind: str, form: str) -> None:
    if (kind, form) not in _reported:
        lack = f"{kind} has no GPU kernel" + (form and f" for {form}")
        # No line of Python is to blame, so it names none.
        warnings.warn_explicit(f"{lack}, so it runs on the CPU, with copies", FallbackWarning, "caffe_lite", 0)
        _reported.add((kind, form))


def _movable(blob: Blob) -> bool:
    return blob.is_tensor("cpu") and blob.get().dtype != BYTES


class Fallback:
    """An operator's CPU kernel as a step on a GPU. Strings stay on the CPU, and so does what it updates there."""

    def __init__(self, operator: Operator, place: OperatorLocation, device: str) -> None:
        self._operator, self._device = operator, device
        self._inputs = [Blob() for _ in range(operator.input_count)]
        self._outputs = [Blob() for _ in range(operator.output_count)]
        self._program = Program([Step(Unexplained(operator, place), self._inputs, self._outputs)])

    def action(self, form: str) -> Action:
        """`form` is what the operator's binding declined, if it has one."""
        return partial(self._run, form)

    def _run(self, form: str, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        if any(blob.on_gpu for blob in inputs):
            _report(self._operator.type, form)
        for own, blob in zip(self._inputs, inputs):
            own.reset(copy_on("cpu", blob.get()))
        self._program.run()
        for own, blob in zip(self._outputs, outputs):
            stays = not _movable(own) or (blob in inputs and not blob.on_gpu)
            blob.get_mutable_tensor("cpu" if stays else self._device).copy_from(own.get())


def on_cpu_copies(action: Action, kind: str, device: str) -> Action:
    """For a BlobOperator, which may find its blobs by name: those on a GPU hold copies on the CPU while it runs.

    An output that is also an input goes back to where it was, and any other to the operator's device.
    """

    def run_on_copies(inputs: Sequence[Blob], outputs: Sequence[Blob], lent: dict[Blob, Tensor]) -> None:
        try:
            for blob, tensor in lent.items():
                blob.reset(tensor.to("cpu"))
            action(inputs, outputs)
            for blob in outputs:
                if blob in lent and _movable(blob):
                    lent[blob].copy_from(blob.get())
                elif blob in lent:
                    del lent[blob]
                elif blob not in inputs and _movable(blob):
                    blob.reset(blob.get().to(device))
        finally:
            for blob, tensor in lent.items():
                blob.reset(tensor)

    def run(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        lent = {blob: blob.get() for blob in inputs if blob.on_gpu}
        if not lent and device == "cpu":
            action(inputs, outputs)
            return
        if lent and device != "cpu":
            _report(kind, "")
        with BlobLock(writes=list(lent)):  # other nets may be reading them
            run_on_copies(inputs, outputs, lent)

    return run
