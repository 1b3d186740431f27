"""Finding and opening GPUs."""

from __future__ import annotations

import os
import threading
from functools import cache
from typing import TYPE_CHECKING

from caffe_lite._ext.storage import device_name, open_gpus_with
from caffe_lite.gpu.errors import GpuError

if TYPE_CHECKING:
    from caffe_lite.gpu.device import Gpu
    from caffe_lite.gpu.driver import Driver

KINDS = ("cuda", "hip")

_opened: dict[str, Gpu] = {}
_abandoned: list[Gpu] = []  # a parent process's, which inherited tensors still release their memory to
_lock = threading.RLock()
_started: set[str] = set()  # the kinds whose driver runs in this process
_inherited: set[str] = set()  # those whose driver ran in a process that this one was forked from


@cache
def _start(kind: str) -> tuple[type[Driver], int] | str:
    """The kind's driver and its number of cards, or what is missing."""
    from caffe_lite.gpu import cuda, hip, kernels

    driver: type[Driver] = cuda.CudaDriver if kind == "cuda" else hip.HipDriver
    try:
        cards = driver.start()
        _started.add(kind)
        kernels.check_available(kind)
    except GpuError as error:
        return str(error)
    return driver, cards


def _state(kind: str) -> tuple[type[Driver], int] | str:
    if kind not in KINDS:
        raise ValueError(f"a kind of GPU is 'cuda' or 'hip', not {kind!r}")
    with _lock:
        return _Inherited.CAUSE if kind in _inherited else _start(kind)


def missing(kind: str) -> str | None:
    """Why no GPU of this kind can be used, or None if one can."""
    state = _state(kind)
    return state if isinstance(state, str) else None


def count(kind: str) -> int:
    """The number of usable GPUs of a kind: "cuda" or "hip"."""
    state = _state(kind)
    return 0 if isinstance(state, str) else state[1]


def get(device: str) -> Gpu:
    """The GPU of this name, such as "cuda" or "hip:1". It is opened on first use, and stays open."""
    if gpu := _opened.get(device):
        return gpu
    from caffe_lite.gpu.device import Gpu

    name = device_name(device)
    kind, _, index = name.partition(":")
    with _lock:
        if name not in _opened:
            state = _state(kind)
            if isinstance(state, str):
                raise GpuError(f"device {name!r} is not available: {state}")
            driver, cards = state
            if int(index) >= cards:
                raise GpuError(f"device {name!r} is not available: the last {kind.upper()} GPU is {kind}:{cards - 1}")
            _opened[name] = Gpu(name, driver(int(index)))
        return _opened[name]


def opened() -> list[Gpu]:
    """The GPUs that this process has used."""
    return list(_opened.values())


class _Inherited:
    """Takes a driver's place in the child of a fork."""

    CAUSE = (
        "a GPU driver does not survive a fork; start processes with multiprocessing's 'spawn', or before using a GPU"
    )

    def __getattr__(self, name: str) -> object:
        raise GpuError(self.CAUSE)


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    _inherited.update(_started)
    for gpu in _opened.values():
        gpu.abandon(_Inherited())
        _abandoned.append(gpu)
    _opened.clear()


open_gpus_with(get)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
