"""Turns a Plan's commands into calls to the driver, once its operands have addresses."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from caffe_lite.ops.gpu_plan import Command, Launch, Pointer, pointer
from caffe_lite.ops.spec import Spec

if TYPE_CHECKING:
    from caffe_lite.gpu.device import Gpu
    from caffe_lite.gpu.driver import Call

Addresses = Callable[[Spec], int]

_INT, _LONG_LONG = struct.Struct("i"), struct.Struct("q")


def _address(operand: Spec | Pointer, addresses: Addresses) -> int:
    memory, offset = pointer(operand)
    return addresses(memory) + offset


def _encoded(value: Any, addresses: Addresses) -> tuple[bytes, int]:
    """An argument's bytes and alignment; Plan.launch lists the kinds."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tobytes(), value.dtype.alignment
    if isinstance(value, bool):
        return _INT.pack(value), 4
    if isinstance(value, int):
        return _LONG_LONG.pack(value), 8
    if isinstance(value, float):
        with np.errstate(over="ignore"):
            return np.float32(value).tobytes(), 4
    if value is None or isinstance(value, Spec | Pointer):
        return _LONG_LONG.pack(0 if value is None else _address(value, addresses)), 8
    if isinstance(value, tuple):
        fields, alignment = pack(value, addresses)
        return fields + bytes(-len(fields) % alignment), alignment
    return _encoded(value(), addresses)


def pack(values: Iterable[Any], addresses: Addresses) -> tuple[bytes, int]:
    """The values as C lays them out in a struct, without the padding at its end, and that struct's alignment."""
    packed, widest = bytearray(), 1
    for value in values:
        encoded, alignment = _encoded(value, addresses)
        packed += bytes(-len(packed) % alignment) + encoded
        widest = max(widest, alignment)
    return bytes(packed), widest


def leaves(commands: Iterable[Command]) -> Iterator[Any]:
    """The commands' arguments, with structs taken apart."""
    pending = [command.arguments if isinstance(command, Launch) else command[:2] for command in commands]
    while pending:
        value = pending.pop()
        if isinstance(value, tuple) and not isinstance(value, Pointer):
            pending += value
        else:
            yield value


def operands(commands: Iterable[Command]) -> list[Spec]:
    """The memory that the commands use."""
    return list(dict.fromkeys(pointer(leaf).memory for leaf in leaves(commands) if isinstance(leaf, Spec | Pointer)))


def prepare(gpu: Gpu, commands: Iterable[Command], addresses: Addresses) -> list[Call]:
    calls, driver = [], gpu.driver
    for command in commands:
        if isinstance(command, Launch):
            kernel = gpu.kernel(command.source, command.kernel)
            calls.append(driver.launch(kernel, command.grid, command.block, pack(command.arguments, addresses)[0]))
        elif command.source is None:
            calls.append(driver.zero(_address(command.target, addresses), command.nbytes))
        elif (target := _address(command.target, addresses)) != (source := _address(command.source, addresses)):
            calls.append(driver.copy(target, source, command.nbytes))
    return calls
