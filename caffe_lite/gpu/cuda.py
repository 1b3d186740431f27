"""NVIDIA cards, through PyCUDA. What that lacks, such as graphs, is called in the driver's library itself."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_uint64
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from caffe_lite.gpu.driver import GRAPH_PARAMETERS, Bytes, Driver, GraphCalls, T, Work
from caffe_lite.gpu.errors import GpuError

_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_DEVICE_ORDINAL = 9  # of CUpointer_attribute
_NON_BLOCKING = 1  # of CUstream_flags
_CAUSES = {34: f"{_LIBRARY} is the CUDA toolkit's stub, not NVIDIA's driver", 100: "the CUDA driver finds no GPU"}
_GRAPH_NAMES = GraphCalls(
    "cuStreamBeginCapture_v2",
    "cuStreamEndCapture",
    "cuGraphInstantiateWithFlags",
    "cuGraphDestroy",
    "cuGraphLaunch",
    "cuGraphExecDestroy",
)
_FIRST_WITH_GRAPHS = 12000  # of the driver's versions, as far as they are used here


def toolkit_version() -> int:
    """That of the toolkit which PyCUDA was built with, as CUDA writes it: 12040 for 12.4."""
    major, minor, _ = import_module("pycuda.driver").get_version()
    return int(1000 * major + 10 * minor)


def driver_version() -> int:
    """The latest CUDA that the driver runs, in the same form."""
    return int(import_module("pycuda.driver").get_driver_version())


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(_LIBRARY)


def _check(status: int, function: Any, _: object) -> int:
    if status:
        words = c_char_p()
        _library().cuGetErrorString(status, byref(words))
        raise GpuError(f"{function.__name__} failed: {(words.value or b'error %d' % status).decode()}")
    return status


def _graph_calls() -> GraphCalls:
    calls = GraphCalls(*(_library()[name] for name in _GRAPH_NAMES))
    for function, parameters in zip(calls, GRAPH_PARAMETERS):
        function.argtypes, function.errcheck = parameters, _check
    return calls


def _architecture(card: Any) -> str:
    return "sm_{}{}".format(*card.compute_capability())


class CudaDriver(Driver):
    """Works in the card's primary context, so that PyTorch and CuPy can use the same memory."""

    @staticmethod
    def start() -> list[str]:
        try:
            status = _library().cuInit(0)  # first, because PyCUDA crashes on the stub
        except OSError:
            raise GpuError(f"NVIDIA's CUDA driver ({_LIBRARY}) is not installed") from None
        if status:
            raise GpuError(_CAUSES.get(status, f"the CUDA driver does not start: cuInit gives error {status}"))
        try:
            api = import_module("pycuda.driver")
        except ModuleNotFoundError:
            raise GpuError("PyCUDA is not installed; pip install 'caffe_lite[cuda]' adds it") from None
        except ImportError as error:
            raise GpuError(f"PyCUDA does not load: {error}") from None
        api.init()
        return [_architecture(api.Device(index)) for index in range(api.Device.count())]

    def __init__(self, index: int) -> None:
        self._api = api = import_module("pycuda.driver")
        try:
            card = api.Device(index)
            self.model, self.architecture = card.name(), _architecture(card)
            self.lanes = card.get_attribute(api.device_attribute.WARP_SIZE)
            self.processors = card.get_attribute(api.device_attribute.MULTIPROCESSOR_COUNT)
            context = card.retain_primary_context()
        except api.Error as error:
            raise GpuError(f"CUDA GPU {index} cannot be opened: {error}") from None
        # PyCUDA's destructors would call the driver from another thread, a forked child or an exiting interpreter.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        self._push, self._pop = context.push, context.pop
        self._allocations: dict[int, Any] = {}
        self._kept: list[Any] = []
        super().__init__(_graph_calls() if driver_version() >= _FIRST_WITH_GRAPHS else None)

    def _run(self, call: Callable[[], T]) -> T:
        try:
            # The push is inside, so that Ctrl-C cannot leave the context pushed: PyCUDA would abort at exit.
            try:
                self._push()
                return call()
            finally:
                self._pop()
        except self._api.Error as error:
            first = error.__context__ if isinstance(error.__context__, self._api.Error) else error
            raise (MemoryError if isinstance(first, self._api.MemoryError) else GpuError)(str(first)) from None

    def _new_stream(self, *, blocking: bool) -> Any:
        return self._keep(partial(self._api.Stream, 0 if blocking else _NON_BLOCKING))

    def _synchronize_card(self) -> None:
        self.run(self._api.Context.synchronize)

    def launch(self, kernel: Any, grid: tuple[int, ...], block: tuple[int, ...], arguments: bytes) -> Work:
        call = kernel.prepare(f"{len(arguments)}s").prepared_async_call  # they are packed already
        return lambda stream: call(grid, block, stream, arguments)

    def copy(self, target: int, source: int, nbytes: int) -> Work:
        return partial(self._api.memcpy_dtod_async, target, source, nbytes)

    def zero(self, target: int, nbytes: int) -> Work:
        return partial(self._api.memset_d8_async, target, 0, nbytes)

    def upload(self, target: int, source: Bytes) -> Work:
        return partial(self._api.memcpy_htod_async, target, source)

    def download(self, target: Bytes, source: int) -> Work:
        return partial(self._api.memcpy_dtoh_async, target, source)

    def record(self, event: Any) -> Work:
        return partial(event.record)

    def synchronize(self) -> None:
        self.run(self._stream.synchronize)

    def card_of(self, address: int) -> int:
        card = c_int()
        if self.run(partial(_library().cuPointerGetAttribute, byref(card), _DEVICE_ORDINAL, c_uint64(address))):
            raise GpuError(f"the address {address:#x} is not in a CUDA GPU's memory")
        return card.value

    def allocate(self, nbytes: int) -> int:
        allocation = self.run(partial(self._api.mem_alloc, nbytes))
        self._allocations[int(allocation)] = allocation
        return int(allocation)

    def free(self, address: int) -> None:
        self.run(lambda: self._allocations.pop(address).free())

    def allocate_pinned(self, nbytes: int) -> Bytes:
        return np.asarray(self._keep(partial(self._api.pagelocked_empty, nbytes, np.uint8)))

    def load(self, image: bytes) -> Any:
        return self._keep(partial(self._api.module_from_buffer, image))

    def kernel(self, module: Any, name: str) -> Any:
        return self.run(partial(module.get_function, name))

    def event(self) -> Any:
        return self._keep(self._api.Event)

    def milliseconds(self, start: Any, end: Any) -> float:
        self.run(end.synchronize)
        return float(self.run(partial(end.time_since, start)))

    def memory(self) -> tuple[int, int]:
        free, total = self.run(self._api.mem_get_info)
        return free, total

    def _keep(self, make: Callable[[], Any]) -> Any:
        self._kept.append(made := self.run(make))
        return made
