"""Compiles kernels for NVIDIA cards inside the process, with NVRTC."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache, partial
from pathlib import Path
from typing import Any

from caffe_lite.gpu import libraries
from caffe_lite.gpu.errors import GpuError
from caffe_lite.gpu.exiting import before_exit

_INTEGER_TYPES = {8: "char", 16: "short", 32: "int", 64: "long long"}
# NVRTC has the C library's functions built in, but none of its headers.
_HEADERS = {
    "float.h": """
        #define FLT_EPSILON 1.1920928955078125e-7f
        #define FLT_MAX 3.4028234663852886e38f
        #define FLT_MIN 1.1754943508222875e-38f
        #define DBL_EPSILON 2.220446049250313e-16
        #define DBL_MAX 1.7976931348623157e308
        #define DBL_MIN 2.2250738585072014e-308""",
    "limits.h": """
        #define INT_MAX 2147483647
        #define INT_MIN (-INT_MAX - 1)
        #define UINT_MAX 4294967295u
        #define LLONG_MAX 9223372036854775807ll
        #define LLONG_MIN (-LLONG_MAX - 1)""",
    "math.h": """
        #define INFINITY __int_as_float(0x7f800000)
        #define NAN __int_as_float(0x7fc00000)
        #define M_PI 3.14159265358979323846""",
    "stdint.h": "".join(
        f"typedef signed {name} int{bits}_t; typedef unsigned {name} uint{bits}_t;"
        for bits, name in _INTEGER_TYPES.items()
    ),
    "stddef.h": "",
    "string.h": "",
}


def _check(status: int, function: Any, _: object) -> int:
    if status:
        raise GpuError(f"{function.__name__} failed: {_library()[0].nvrtcGetErrorString(status).decode()}")
    return status


@cache
def _library() -> tuple[ctypes.CDLL, str]:
    library, path = libraries.load("nvrtc", "NVRTC")
    library.nvrtcGetErrorString.restype = c_char_p
    for name in ("Version", "CreateProgram", "GetProgramLogSize", "GetProgramLog", "GetCUBINSize", "GetCUBIN"):
        getattr(library, f"nvrtc{name}").errcheck = _check
    return library, path


def _release() -> tuple[int, int]:
    major, minor = c_int(), c_int()
    _library()[0].nvrtcVersion(byref(major), byref(minor))
    return major.value, minor.value


def version() -> str:
    """Differs wherever the code may. NVRTC doesn't tell its patch level, for which the library's size stands."""
    return repr((_release(), os.path.getsize(_library()[1]), _HEADERS))


def check_driver(driver_version: int) -> None:
    """Raises unless the driver loads what NVRTC makes."""
    if (major := _release()[0]) > (supported := driver_version // 1000):
        raise GpuError(
            f"NVRTC is CUDA {major}'s, and the driver goes up to CUDA {supported}; "
            "update the driver, or install 'caffe_lite[cuda12]' in the place of 'caffe_lite[cuda]'"
        )


def _strings(words: Sequence[str]) -> ctypes.Array[c_char_p]:
    return (c_char_p * len(words))(*map(os.fsencode, words))


def _result(program: c_void_p, get_size: Any, get: Any) -> bytes:
    size = c_size_t()
    get_size(program, byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    get(program, buffer)
    return buffer.raw


def _compile(source: Path, options: Sequence[str]) -> tuple[bytes, str]:
    nvrtc, program = _library()[0], c_void_p()
    headers = _strings([f"#pragma once\n{text}\n" for text in _HEADERS.values()]), _strings(list(_HEADERS))
    nvrtc.nvrtcCreateProgram(byref(program), source.read_bytes(), os.fsencode(source), len(_HEADERS), *headers)
    try:
        failed = nvrtc.nvrtcCompileProgram(program, len(options), _strings(options))
        log = _result(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        remarks = log.rstrip(b"\0").decode(errors="replace")
        if failed:
            major, minor = _release()
            raise GpuError(f"NVRTC {major}.{minor} fails on {source}:\n{remarks[:4000].strip()}")
        return _result(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN), remarks
    finally:
        nvrtc.nvrtcDestroyProgram(byref(program))


def compile_source(architecture: str, source: Path, *flags: str) -> tuple[bytes, str]:
    """The code object, and the compiler's remarks."""
    folders = f"-I{source.parent}", f"-I{libraries.header_folder()}"
    # Without a compiler for the host, functions that name no execution space are the device's.
    options = [f"--gpu-architecture={architecture}", "--std=c++17", "-default-device", *folders, *flags]
    return before_exit(partial(_compile, source, options))
