"""AMD cards, through ctypes and the HIP runtime."""

from __future__ import annotations

import ctypes
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_ubyte, c_uint, c_void_p
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from caffe_lite.gpu.driver import GRAPH_PARAMETERS, Bytes, Driver, GraphCalls, T, Work
from caffe_lite.gpu.errors import GpuError

_OUT_OF_MEMORY = 2
_PROCESSORS, _LANES = 63, 87  # of hipDeviceAttribute_t
_DEVICE_ORDINAL = 9  # of hipPointer_attribute
_BUFFER, _BUFFER_SIZE, _END = 1, 2, 3  # the keys of a launch's `extra`
_NON_BLOCKING = 1  # of a stream's flags
_GRAPH_NAMES = GraphCalls(
    "hipStreamBeginCapture",
    "hipStreamEndCapture",
    "hipGraphInstantiateWithFlags",
    "hipGraphDestroy",
    "hipGraphLaunch",
    "hipGraphExecDestroy",
)
_FIRST_WITH_GRAPHS = 60_000_000  # HIP 6. In 5, capture is a beta
_COPY = [c_void_p, c_void_p, c_size_t, c_void_p]
_SIGNATURES: dict[str, list[Any]] = {
    "hipRuntimeGetVersion": [c_void_p],
    "hipGetDevice": [c_void_p],
    "hipSetDevice": [c_int],
    "hipDeviceGetAttribute": [c_void_p, c_int, c_int],
    "hipGetDeviceProperties": [c_void_p, c_int],
    "hipDeviceSynchronize": [],
    "hipPointerGetAttribute": [c_void_p, c_int, c_void_p],
    "hipMalloc": [c_void_p, c_size_t],
    "hipFree": [c_void_p],
    "hipHostMalloc": [c_void_p, c_size_t, c_uint],
    "hipMemGetInfo": [c_void_p, c_void_p],
    "hipMemcpyHtoDAsync": _COPY,
    "hipMemcpyDtoHAsync": _COPY,
    "hipMemcpyDtoDAsync": _COPY,
    "hipMemsetAsync": [c_void_p, c_int, c_size_t, c_void_p],
    "hipModuleLoadData": [c_void_p, c_char_p],
    "hipModuleGetFunction": [c_void_p, c_void_p, c_char_p],
    "hipModuleLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p],
    "hipStreamCreateWithFlags": [c_void_p, c_uint],
    "hipStreamSynchronize": [c_void_p],
    "hipEventCreate": [c_void_p],
    "hipEventRecord": [c_void_p, c_void_p],
    "hipEventSynchronize": [c_void_p],
    "hipEventElapsedTime": [c_void_p, c_void_p, c_void_p],
}


def _load() -> ctypes.CDLL:
    if sys.platform == "win32":
        names = ["amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll"]
    else:
        names = [f"libamdhip64.so{version}" for version in ("", ".7", ".6", ".5")]
        names.append(os.path.join(os.environ.get("ROCM_PATH", "/opt/rocm"), "lib", names[0]))
    for name in names:
        with suppress(OSError):
            return ctypes.CDLL(name)
    raise GpuError(f"ROCm's HIP runtime ({names[0]}) is not installed")


def _check(status: int, function: Any, _: object) -> int:
    if status:
        hip = _runtime()
        hip.hipGetLastError()  # or the next library to ask would take the failure for its own
        message = f"{function.__name__} failed: {hip.hipGetErrorString(status).decode()}"
        raise MemoryError(message) if status == _OUT_OF_MEMORY else GpuError(message)
    return status


def _declared(hip: ctypes.CDLL, name: str, parameters: list[Any]) -> Any:
    function = getattr(hip, name)
    function.argtypes, function.errcheck = parameters, _check
    return function


@cache
def _runtime() -> ctypes.CDLL:
    """The library, whose calls in _SIGNATURES raise when they fail."""
    hip = _load()
    hip.hipGetErrorString.restype = c_char_p
    for name, parameters in _SIGNATURES.items():
        _declared(hip, name, parameters)
    return hip


def _graph_calls() -> GraphCalls | None:
    hip, version = _runtime(), c_int()
    hip.hipRuntimeGetVersion(byref(version))
    if version.value < _FIRST_WITH_GRAPHS:
        return None
    return GraphCalls(*(_declared(hip, *each) for each in zip(_GRAPH_NAMES, GRAPH_PARAMETERS)))


def _model_and_architecture(index: int) -> tuple[str, str]:
    # The struct's layout changes between releases; in all of them it starts with the name.
    properties = ctypes.create_string_buffer(8192)
    _runtime().hipGetDeviceProperties(properties, index)
    model, architectures = properties.value.decode(errors="replace"), re.findall(rb"gfx[0-9a-f]{3,}", properties.raw)
    if not architectures:
        raise GpuError(f"HIP does not give the architecture of {model}")
    return model, architectures[-1].decode()


class _Stream(NamedTuple):
    handle: int


def _work(function: Any, *arguments: object) -> Work:
    """For a function whose last parameter is a stream."""
    return lambda stream: function(*arguments, stream.handle)


class HipDriver(Driver):
    @staticmethod
    def start() -> list[str]:
        hip, count = _runtime(), c_int()
        if hip.hipInit(0) or hip.hipGetDeviceCount(byref(count)) or not count.value:
            raise GpuError("the HIP runtime finds no GPU")
        return [_model_and_architecture(index)[1] for index in range(count.value)]

    def __init__(self, index: int) -> None:
        self._hip, self._index = _runtime(), index
        self._images: list[bytes] = []  # a module may read its image when a kernel is first launched
        self.model, self.architecture = _model_and_architecture(index)
        self.lanes = self._made(c_int(), self._hip.hipDeviceGetAttribute, _LANES, index)
        self.processors = self._made(c_int(), self._hip.hipDeviceGetAttribute, _PROCESSORS, index)
        super().__init__(_graph_calls())

    def _run(self, call: Callable[[], T]) -> T:
        outer = c_int()
        self._hip.hipGetDevice(byref(outer))
        try:
            if outer.value != self._index:
                self._hip.hipSetDevice(self._index)
            return call()
        finally:
            if outer.value != self._index:
                self._hip.hipSetDevice(outer)

    def _new_stream(self, *, blocking: bool) -> _Stream:
        return _Stream(self._made(c_void_p(), self._hip.hipStreamCreateWithFlags, 0 if blocking else _NON_BLOCKING))

    def _synchronize_card(self) -> None:
        self.run(self._hip.hipDeviceSynchronize)

    def launch(self, kernel: Any, grid: tuple[int, ...], block: tuple[int, ...], arguments: bytes) -> Work:
        buffer, size = ctypes.create_string_buffer(arguments), c_size_t(len(arguments))
        extra: Any = (c_void_p * 5)(_BUFFER, ctypes.addressof(buffer), _BUFFER_SIZE, ctypes.addressof(size), _END)
        extra.pointees = buffer, size
        call = partial(self._hip.hipModuleLaunchKernel, c_void_p(kernel), *map(c_uint, (*grid, *block, 0)))
        return lambda stream: call(stream.handle, None, extra)

    def copy(self, target: int, source: int, nbytes: int) -> Work:
        return _work(self._hip.hipMemcpyDtoDAsync, target, source, nbytes)

    def zero(self, target: int, nbytes: int) -> Work:
        return _work(self._hip.hipMemsetAsync, target, 0, nbytes)

    def upload(self, target: int, source: Bytes) -> Work:
        return _work(self._hip.hipMemcpyHtoDAsync, target, source.ctypes, source.nbytes)

    def download(self, target: Bytes, source: int) -> Work:
        return _work(self._hip.hipMemcpyDtoHAsync, target.ctypes, source, target.nbytes)

    def record(self, event: Any) -> Work:
        return _work(self._hip.hipEventRecord, event)

    def synchronize(self) -> None:
        self.run(partial(self._hip.hipStreamSynchronize, self._stream.handle))

    def card_of(self, address: int) -> int:
        return int(self._made(c_int(), self._hip.hipPointerGetAttribute, _DEVICE_ORDINAL, address))

    def allocate(self, nbytes: int) -> int:
        return int(self._made(c_void_p(), self._hip.hipMalloc, nbytes))

    def free(self, address: int) -> None:
        self.run(partial(self._hip.hipFree, address))

    def allocate_pinned(self, nbytes: int) -> Bytes:
        address = self._made(c_void_p(), self._hip.hipHostMalloc, nbytes, 0)
        return np.ctypeslib.as_array((c_ubyte * nbytes).from_address(address))

    def load(self, image: bytes) -> Any:
        self._images.append(image)
        return self._made(c_void_p(), self._hip.hipModuleLoadData, image)

    def kernel(self, module: Any, name: str) -> Any:
        return self._made(c_void_p(), self._hip.hipModuleGetFunction, module, name.encode())

    def event(self) -> Any:
        return self._made(c_void_p(), self._hip.hipEventCreate)

    def milliseconds(self, start: Any, end: Any) -> float:
        self.run(partial(self._hip.hipEventSynchronize, end))
        return float(self._made(c_float(), self._hip.hipEventElapsedTime, start, end))

    def memory(self) -> tuple[int, int]:
        total = c_size_t()
        return self._made(c_size_t(), self._hip.hipMemGetInfo, byref(total)), total.value

    def _made(self, result: Any, function: Any, *arguments: object) -> Any:
        """What a function stores through its first parameter."""
        self.run(partial(function, byref(result), *arguments))
        return result.value
