"""Operators that print, summarize and check tensors."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import quote

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite.ops import Action, BlobOperator, Operator, OperatorError, Spec, arg, in_python, register, require
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.schema.dtypes import BOOL, BYTES, FLOAT32, FLOAT64, INDICES, Array
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.proto import caffe2_pb2

_DEFAULT_LIMIT = 1000


def _log_file(scope: Scope, name: str) -> Callable[[str], None]:
    """Empties a file in the workspace's root folder, and gives what adds a line. No name leads out of the folder."""
    path = Path(scope.root_folder, quote(name, safe=""))
    path.write_text("")

    def add(line: str) -> None:
        with path.open("a", encoding="utf-8") as file:
            print(line, file=file)

    return add


class _Logging(BlobOperator):
    keeps_to_its_blobs = True

    @classmethod
    def reaches_outside(cls, definition: caffe2_pb2.OperatorDef) -> str:
        logs = any(given.name == "to_file" and (given.i or given.f) for given in definition.arg)
        return "read or write files" if logs else ""


@register()
class Print(_Logging):
    """Writes a line with a blob's name, dtype, shape and first items to standard error."""

    outputs = ""
    to_file: bool = arg(False, "Whether to write to `<input>.log` in the workspace's root folder instead.")
    limit: int = arg(0, f"The most items to show; 0 means {_DEFAULT_LIMIT}.")
    every_n: int = arg(1, "Prints on the first run, and then once in this many.")

    def check_arguments(self) -> None:
        require(self.limit >= 0, f"limit cannot be {self.limit}")
        require(self.every_n >= 1, f"every_n must be at least 1, not {self.every_n}")

    def prepare(self, scope: Scope) -> Action:
        name, runs = self.definition.input[0], itertools.count()
        write = _log_file(scope, f"{name}.log") if self.to_file else lambda line: print(line, file=sys.stderr)

        def show(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            if next(runs) % self.every_n == 0:
                write(self._line(inputs[0], name))

        return show

    def _line(self, blob: Blob, name: str) -> str:
        if not blob.is_tensor():
            return f"{name!r} holds {blob.type_name}"
        x = spec_of(blob, name)
        items = x.value.ravel()[: self.limit or _DEFAULT_LIMIT]
        shown = [repr(item) if x.dtype == BYTES else str(item) for item in items] + ["..."] * (items.size < x.size)
        return f"{x}: {', '.join(shown)}"


@register()
class Summarize(_Logging):
    """The least and greatest items of a float32 tensor, their mean, and their sample standard deviation."""

    outputs = "summary?"
    to_file: bool = arg(False, "Whether each run adds the four to `<input>.summary` in the workspace's root folder.")

    def infer(self, x: Spec) -> Spec:
        x.expect(FLOAT32)
        require(x.size, f"{x} has no items")
        return Spec([4])

    def prepare(self, scope: Scope) -> Action:
        name = self.definition.input[0]
        write = _log_file(scope, f"{name}.summary") if self.to_file else None

        def summarize(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            spec = spec_of(inputs[0], name)
            self.infer(spec)
            x = spec.value
            with np.errstate(all="ignore"):
                deviation = x.std(dtype=FLOAT64, ddof=1) if x.size > 1 else 0
                summary = np.array([x.min(), x.max(), x.mean(dtype=FLOAT64), deviation], FLOAT32)
            if write:
                write(" ".join(map(str, summary)))
            for blob in outputs:
                blob.get_mutable_tensor().copy_from(summary)

        return summarize


@register()
class Assert(Operator):
    """Fails unless every item of a bool or integer tensor is true, or not zero."""

    outputs = ""
    error_msg: str = arg("", "Text to add to the error.")

    def infer(self, x: Spec) -> list[Spec]:
        x.expect(BOOL, *INDICES)
        return []

    def cpu(self, x: Spec) -> Action:
        def check(array: Array) -> list[Array]:
            if not array.all():
                cause = f"item {np.argmin(array != 0)} of {x} is {'false' if x.dtype == BOOL else 'zero'}"
                raise OperatorError(f"{cause}: {self.error_msg}" if self.error_msg else cause)
            return []

        return in_python(check)

    @property
    def is_pure(self) -> bool:
        return False


@register("Fail", "ThrowException")
class Fail(Operator):
    """Always fails. An imported model has one in place of a branch that doesn't suit its inputs."""

    inputs = ""
    outputs = "never_written*"
    message: str = arg("it always fails", "The cause to give.")

    def infer(self) -> Spec:
        raise OperatorError(self.message)

    @property
    def is_pure(self) -> bool:
        return False
