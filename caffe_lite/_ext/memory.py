"""The limit on live CPU memory. It makes an error of what the system would end by killing the process."""

from __future__ import annotations

import os
import re

from caffe_lite._ext import containers, cpu

VARIABLE = "CAFFE_LITE_MEMORY_LIMIT"
_SHARE = 0.9  # the rest is for Python, the libraries and the system
_BYTES_PER_OBJECT = 128
_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


def set_limit(nbytes: int) -> None:
    if nbytes < 0:
        raise ValueError(f"memory_limit cannot be {nbytes}")
    cpu.set_memory_limit(min(nbytes, 2**62))


def room() -> int:
    """How many more bytes may be allocated."""
    return max(cpu.memory_limit() - cpu.memory_in_use(), 0)


def exhausted(cause: str) -> MemoryError:
    """The error for a failed allocation."""
    state = f"{cpu.memory_in_use():,} are in use, and the limit is {cpu.memory_limit():,}"
    return MemoryError(f"{cause} ({state}: see {VARIABLE})")


def require_room(nbytes: int, what: str) -> None:
    """For memory that no allocator here counts, and to refuse before the work starts."""
    if nbytes > room():
        raise exhausted(f"cannot allocate {nbytes:,} bytes for {what}")


def require_objects(count: int, what: str) -> None:
    """Before making a Python object for each of a tensor's items."""
    require_room(count * _BYTES_PER_OBJECT, f"{count:,} {what}")


def explained(error: MemoryError) -> MemoryError:
    """NumPy's refusal, with a word on the limit; any other as it is."""
    if type(error).__module__.startswith("numpy"):
        return exhausted(f"cannot allocate {error._total_size:,} bytes")  # type: ignore[attr-defined]
    return error


def default_limit() -> int:
    if not (asked := os.environ.get(VARIABLE, "").strip()):
        return int(min([cpu.physical_memory(), *containers.memory_limits()]) * _SHARE)
    if not (match := re.fullmatch(r"(\d{1,20}(?:\.\d+)?) ?([KMGT]?)(?:I?B)?", asked.upper())):
        raise ImportError(f"{VARIABLE} is {asked!r}, not a number of bytes such as 512M or 4G")
    return int(float(match[1]) * _UNITS[match[2]])


set_limit(default_limit())
