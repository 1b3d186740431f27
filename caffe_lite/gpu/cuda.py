"""NVIDIA cards, through PyCUDA."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterable
from functools import partial
from importlib import import_module
from typing import Any

from caffe_lite.gpu.driver import Bytes, Call
from caffe_lite.gpu.errors import GpuError

_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_DEVICE_ORDINAL = 9  # of CUpointer_attribute
_CAUSES = {34: f"{_LIBRARY} is the CUDA toolkit's stub, not NVIDIA's driver", 100: "the CUDA driver finds no GPU"}


def toolkit_version() -> int:
    """That of the toolkit which PyCUDA was built with, as CUDA writes it: 12040 for 12.4."""
    major, minor, _ = import_module("pycuda.driver").get_version()
    return int(1000 * major + 10 * minor)


class CudaDriver:
    """Works in the card's primary context, so that PyTorch and CuPy can use the same memory."""

    @staticmethod
    def start() -> int:
        try:
            status = ctypes.CDLL(_LIBRARY).cuInit(0)  # first, because PyCUDA crashes on the stub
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
        return int(api.Device.count())

    def __init__(self, index: int) -> None:
        self._api = api = import_module("pycuda.driver")
        try:
            card = api.Device(index)
            self.model: str = card.name()
            self.architecture = "sm_{}{}".format(*card.compute_capability())
            self.lanes: int = card.get_attribute(api.device_attribute.WARP_SIZE)
            self.processors: int = card.get_attribute(api.device_attribute.MULTIPROCESSOR_COUNT)
            context = card.retain_primary_context()
        except api.Error as error:
            raise GpuError(f"CUDA GPU {index} cannot be opened: {error}") from None
        # PyCUDA's destructors would call the driver from another thread, a forked child or an exiting interpreter.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        self._push, self._pop = context.push, context.pop
        self._allocations: dict[int, Any] = {}
        self._kept: list[Any] = []
        self._stream = self.run([api.Stream])

    @property
    def stream_handle(self) -> int:
        return int(self._stream.handle)

    def run(self, calls: Iterable[Call]) -> Any:
        result = None
        try:
            # The push is inside, so that Ctrl-C cannot leave the context pushed: PyCUDA would abort at exit.
            try:
                self._push()
                for call in calls:
                    result = call()
            finally:
                self._pop()
        except self._api.Error as error:
            first = error.__context__ if isinstance(error.__context__, self._api.Error) else error
            raise (MemoryError if isinstance(first, self._api.MemoryError) else GpuError)(str(first)) from None
        return result

    def launch(self, kernel: Any, grid: tuple[int, ...], block: tuple[int, ...], arguments: bytes) -> Call:
        # What `prepared_async_call` ends in, once it has packed the arguments again.
        return partial(kernel._launch_kernel, grid, block, arguments, 0, self._stream)

    def copy(self, target: int, source: int, nbytes: int) -> Call:
        return partial(self._api.memcpy_dtod_async, target, source, nbytes, self._stream)

    def zero(self, target: int, nbytes: int) -> Call:
        return partial(self._api.memset_d8_async, target, 0, nbytes, self._stream)

    def upload(self, target: int, source: Bytes) -> Call:
        return partial(self._api.memcpy_htod_async, target, source, self._stream)

    def download(self, target: Bytes, source: int) -> Call:
        return partial(self._api.memcpy_dtoh_async, target, source, self._stream)

    def record(self, event: Any) -> Call:
        return partial(event.record, self._stream)

    def synchronize(self) -> None:
        self.run([self._stream.synchronize])

    def synchronize_all(self) -> None:
        self.run([self._api.Context.synchronize])

    def card_of(self, address: int) -> int:
        card, ask = ctypes.c_int(), ctypes.CDLL(_LIBRARY).cuPointerGetAttribute  # PyCUDA lacks it
        if self.run([partial(ask, ctypes.byref(card), _DEVICE_ORDINAL, ctypes.c_uint64(address))]):
            raise GpuError(f"the address {address:#x} is not in a CUDA GPU's memory")
        return card.value

    def allocate(self, nbytes: int) -> int:
        allocation = self.run([partial(self._api.mem_alloc, nbytes)])
        self._allocations[int(allocation)] = allocation
        return int(allocation)

    def free(self, address: int) -> None:
        self.run([self._allocations.pop(address).free])

    def load(self, image: bytes) -> Any:
        return self._keep(partial(self._api.module_from_buffer, image))

    def kernel(self, module: Any, name: str) -> Any:
        return self.run([partial(module.get_function, name)])

    def event(self) -> Any:
        return self._keep(self._api.Event)

    def milliseconds(self, start: Any, end: Any) -> float:
        return float(self.run([end.synchronize, partial(end.time_since, start)]))

    def memory(self) -> tuple[int, int]:
        free, total = self.run([self._api.mem_get_info])
        return free, total

    def _keep(self, make: Call) -> Any:
        self._kept.append(made := self.run([make]))
        return made
