"""Custom operators in C: `load_library`."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from caffe_lite._ext import plugin
from caffe_lite.ops import REQUIRED, Kernel, OperatorError, Spec, require
from caffe_lite.ops.execution import gpu_launches
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.dtypes import BYTES
from caffe_lite.runtime.custom import schemas
from caffe_lite.runtime.custom.recorder import Recorder


@contextmanager
def _its_own_error() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise OperatorError(str(error)) from None


class _LibrarySchema(schemas.CustomSchema):
    entry: ClassVar[plugin.Entry]
    kernels: ClassVar[Path | None]

    @cached_property
    def function(self) -> plugin.Function:
        return plugin.Function(self.entry, list(self.values().values()))

    def infer(self, *inputs: Spec) -> Sequence[Spec]:
        first = inputs[0] if inputs else Spec([], self.entry.dtypes[0])
        first.expect(*self.entry.dtypes)
        for spec in inputs:
            require(spec.dtype != BYTES, f"{spec} must hold numbers")
            if not self.entry.has_infer:
                spec.expect(first.dtype, shape=first.shape)
        outputs = [first] * self.output_count
        if not self.entry.has_infer:
            return outputs
        with _its_own_error():
            return [Spec(*layout) for layout in self.function.infer(inputs, outputs)]

    def cpu(self, *inputs: Spec) -> Kernel:
        return self.function

    def gpu(self, plan: gpu_launches.Launches, *inputs: Spec) -> None:
        assert self.kernels
        with _its_own_error():
            self.function.record(Recorder(plan, self.kernels), inputs, plan.outputs)

    def flops(self, *inputs: Spec) -> int:
        return self.function.flops(inputs, self.infer_all(inputs))

    @property
    def is_pure(self) -> bool:
        return not self.entry.has_effects


def _entries(path: Path) -> list[plugin.Entry]:
    try:
        describe = ctypes.CDLL(str(path)).caffe_lite_library  # ctypes never unloads a library
    except AttributeError:
        raise ValueError("it has no CFL_LIBRARY") from None
    except OSError as error:
        raise ValueError(f"it cannot be loaded: {error}") from None
    describe.restype = ctypes.c_void_p
    return plugin.entries(describe())


def _schemas(entries: Sequence[plugin.Entry], kernels: Path | None) -> dict[str, type[_LibrarySchema]]:
    """The forward operators come first."""
    made: dict[str, type[_LibrarySchema]] = {}
    for entry in sorted(entries, key=lambda entry: bool(entry.gradient_of)):
        forward = made.get(entry.gradient_of)
        if entry.gradient_of and not (forward and entry.name == f"{entry.gradient_of}Gradient"):
            raise ValueError(f"{entry.name!r} must be named after an operator of this library, plus 'Gradient'")
        if entry.name in made or (registry.find(entry.name) and entry.name not in registry.custom_names):
            raise ValueError(f"the name of its operator {entry.name!r} is taken")
        if not entry.dtypes:
            raise ValueError(f"its operator {entry.name!r} takes no dtype that custom operators can have")
        own = [
            schemas.Declared(name, doc, kind, REQUIRED if required else default)
            for name, doc, kind, default, required in entry.arguments
        ]
        described = entry.name, entry.doc, entry.inputs, entry.outputs, own
        changes = dict(enumerate(entry.changes, 2))
        made[entry.name] = schemas.make_schema(
            _LibrarySchema, *described, entry=entry, kernels=kernels, changes=changes
        )
        if forward:
            schemas.check_gradient(forward, made[entry.name])
    return made


def load_library(path: str | os.PathLike[str], kernels: str | os.PathLike[str] | None = None) -> list[str]:
    """Registers the operators of a shared library, all or none, and returns their names. This runs its code.

    `kernels` is the .cu file that their `gpu` functions launch from; without it they run on the CPU.
    """
    file, source = Path(path).resolve(strict=True), None if kernels is None else Path(kernels).resolve(strict=True)
    try:
        made = _schemas(_entries(file), source)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    for name, schema in made.items():
        if schema.entry.gradient_of:
            schemas.register_gradient(schema.entry.gradient_of, schema)
        else:
            schemas.register(schema)
        gpu_launches.replace_binding(name, schema.gpu if source and schema.entry.has_gpu else None)
    return list(made)
