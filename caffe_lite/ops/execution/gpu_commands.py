"""What Launches record, and how that becomes calls to the driver once the operands have addresses."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from caffe_lite.ops.schema.dtypes import UINT8
from caffe_lite.ops.schema.spec import Spec

if TYPE_CHECKING:
    from caffe_lite.gpu.cublas import Matmul
    from caffe_lite.gpu.device import Gpu
    from caffe_lite.gpu.driver import Work

_INT, _LONG_LONG = struct.Struct("i"), struct.Struct("q")


class Pointer(NamedTuple):
    """An address inside an operand."""

    memory: Spec
    offset: int = 0  # in bytes


def pointer(operand: Spec | Pointer) -> Pointer:
    return operand if isinstance(operand, Pointer) else Pointer(operand.base or operand)


# The places in packed arguments that are filled in later: with an address, or with what a function returns.
_Holes = list[tuple[int, Pointer | Callable[[], Any]]]


def _encoded(value: Any) -> tuple[bytes, int, _Holes]:
    """An argument's bytes, its alignment and its holes; Launches.launch lists the kinds."""
    if isinstance(value, int):
        return (_INT.pack(value), 4, []) if isinstance(value, bool) else (_LONG_LONG.pack(value), 8, [])
    if isinstance(value, (np.generic, np.ndarray)):
        return value.tobytes(), value.dtype.alignment, []
    if isinstance(value, (Spec, Pointer)):
        return bytes(8), 8, [(0, pointer(value))]
    if isinstance(value, tuple):
        fields, alignment, holes = _laid_out(value)
        return fields + bytes(-len(fields) % alignment), alignment, holes
    if isinstance(value, float):
        with np.errstate(over="ignore"):
            return np.float32(value).tobytes(), 4, []
    return (bytes(8), 8, []) if value is None else (*_encoded(value())[:2], [(0, value)])


def _laid_out(values: Iterable[Any]) -> tuple[bytes, int, _Holes]:
    """As C lays out a struct, without the padding at its end."""
    packed, widest, holes = bytearray(), 1, []
    for value in values:
        encoded, alignment, inner = _encoded(value)
        if len(packed) % alignment:
            packed += bytes(-len(packed) % alignment)
        for offset, filler in inner:
            holes.append((len(packed) + offset, filler))
        packed += encoded
        if alignment > widest:
            widest = alignment
    return bytes(packed), widest, holes


class Launch:
    """Its arguments are packed once; a call only fills in the holes."""

    def __init__(
        self, source: str, kernel: str, grid: tuple[int, ...], block: tuple[int, ...], arguments: Iterable[Any]
    ) -> None:
        self._kernel, self._sizes = (source, kernel), (grid, block)
        self._packed, _, holes = _laid_out(arguments)
        self._pointers = [(offset, filler) for offset, filler in holes if isinstance(filler, Pointer)]
        self._functions = [(offset, filler) for offset, filler in holes if not isinstance(filler, Pointer)]
        self._called = False  # the first call takes the functions' values that packing asked for
        self.operands = [memory for _, (memory, _) in self._pointers]
        self.varies = bool(self._functions)

    def work(self, gpu: Gpu, addresses: Mapping[Spec, int]) -> Work | None:
        packed = bytearray(self._packed)
        for at, (memory, offset) in self._pointers:
            _LONG_LONG.pack_into(packed, at, addresses[memory] + offset)
        for at, function in self._functions if self._called else ():
            value = _encoded(function())[0]
            packed[at : at + len(value)] = value
        self._called = True
        return gpu.driver.launch(gpu.kernel(*self._kernel), *self._sizes, bytes(packed))


class Copy:
    varies = False

    def __init__(self, target: Pointer, source: Pointer | None, nbytes: int) -> None:
        """Without a source it writes zeros."""
        self._ends, self._nbytes = [target] if source is None else [target, source], nbytes
        self.operands = [memory for memory, _ in self._ends]

    def work(self, gpu: Gpu, addresses: Mapping[Spec, int]) -> Work | None:
        """None if the target lies on the source."""
        target, *source = (addresses[memory] + offset for memory, offset in self._ends)
        if not source:
            return gpu.driver.zero(target, self._nbytes)
        return None if source[0] == target else gpu.driver.copy(target, source[0], self._nbytes)


class LibraryProduct:
    varies = False

    def __init__(self, matmul: Matmul, a: Pointer, b: Pointer, d: Pointer, bias: Spec | None) -> None:
        workspace = Spec([matmul.workspace_bytes], UINT8) if matmul.workspace_bytes else None
        self._matmul = matmul
        self._pointers = [a, b, d, *(pointer(spec) if spec else None for spec in (bias, workspace))]
        self.operands = [memory for memory, _ in filter(None, self._pointers)]

    def work(self, gpu: Gpu, addresses: Mapping[Spec, int]) -> Work | None:
        return self._matmul.work(*(addresses[each.memory] + each.offset if each else 0 for each in self._pointers))


Command = Launch | Copy | LibraryProduct


def operands(commands: Iterable[Command]) -> list[Spec]:
    """The memory that the commands use."""
    return list({spec: None for command in commands for spec in command.operands})
