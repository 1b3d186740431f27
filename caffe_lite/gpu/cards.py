"""Finding and opening GPUs."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from caffe_lite._ext.storage import device_name, open_gpus_with
from caffe_lite.gpu import exiting  # noqa: F401 (its handler is registered now)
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


class _Cards(NamedTuple):
    """Those of one kind."""

    refusals: list[str | None]  # why each cannot be used; one for all if the driver is missing
    open: Callable[[int], Driver] | None = None


@cache
def _start(kind: str) -> _Cards:
    from caffe_lite.gpu import cuda, hip

    driver = cuda.CudaDriver if kind == "cuda" else hip.HipDriver
    try:
        architectures = driver.start()
    except GpuError as error:
        return _Cards([str(error)])
    _started.add(kind)
    refusals = {architecture: _refusal(kind, architecture) for architecture in set(architectures)}
    return _Cards([refusals[architecture] for architecture in architectures], driver)


def _refusal(kind: str, architecture: str) -> str | None:
    from caffe_lite.gpu import cuda, kernels, nvrtc

    try:
        kernels.code_object(kind, architecture, "probe")
        if kind == "cuda" and not kernels.packaged(kind, architecture, "probe"):
            nvrtc.check_driver(cuda.driver_version())
    except GpuError as error:
        return f"no kernel can be made for {architecture}: {error}"
    return None


def _cards(kind: str) -> _Cards:
    if kind not in KINDS:
        raise ValueError(f"a kind of GPU is 'cuda' or 'hip', not {kind!r}")
    with _lock:
        return _Cards([_Inherited.CAUSE]) if kind in _inherited else _start(kind)


def missing(kind: str) -> str | None:
    """Why `count` is 0, or None if it isn't."""
    return _cards(kind).refusals[0]


def count(kind: str) -> int:
    """The number of "cuda" or "hip" GPUs, up to the first that cannot be used."""
    refusals = _cards(kind).refusals
    return next((index for index, refusal in enumerate(refusals) if refusal), len(refusals))


def get(device: str) -> Gpu:
    """The GPU of this name, such as "cuda" or "hip:1". It is opened on first use, and stays open."""
    if gpu := _opened.get(device):
        return gpu
    from caffe_lite.gpu.device import Gpu

    name = device_name(device)
    kind, _, index = name.partition(":")
    with _lock:
        if name not in _opened:
            cards = _cards(kind)
            if cards.open and int(index) >= len(cards.refusals):
                refusal: str | None = f"the last {kind.upper()} GPU is {kind}:{len(cards.refusals) - 1}"
            else:
                refusal = cards.refusals[int(index) if cards.open else 0]
            if refusal or not cards.open:
                raise GpuError(f"device {name!r} is not available: {refusal}")
            _opened[name] = Gpu(name, cards.open(int(index)))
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
