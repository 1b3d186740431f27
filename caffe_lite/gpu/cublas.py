"""Dense products by NVIDIA's cuBLASLt, which uses tensor cores where the operands' format allows."""

from __future__ import annotations

import ctypes
import weakref
from ctypes import byref, c_char_p, c_float, c_int, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache, partial
from typing import Any, NamedTuple

from caffe_lite.gpu import libraries
from caffe_lite.gpu.driver import Driver, Work
from caffe_lite.gpu.errors import GpuError

# From library_types.h, cublas_api.h and cublasLt.h.
_FORMATS = {"float32": 0, "float16": 2, "bfloat16": 14}
_NO_MEMORY, _NOT_SUPPORTED = 3, 15
_COMPUTE_32F, _COMPUTE_32F_FAST_TF32 = 68, 77
_BATCH_COUNT, _BATCH_OFFSET = 5, 6
_TRANSA, _TRANSB, _EPILOGUE, _BIAS_POINTER = 3, 4, 7, 8
_EPILOGUE_BIAS = 4
_MAX_WORKSPACE, _REDUCTION_SCHEMES, _MIN_ALIGNMENTS = 1, 3, (5, 6, 7, 8)
_REDUCE_IN_COMPUTE_TYPE = 2  # so that a split sum of 16-bit products stays float32

_MOST_WORKSPACE = 32 << 20  # what NVIDIA advises for Hopper; a product takes only what its algorithm needs
_ONE, _ZERO = c_float(1), c_float(0)
_SETTER = [c_void_p, c_int, c_void_p, c_size_t]
_SIGNATURES: dict[str, list[Any]] = {
    "Create": [c_void_p],
    "MatrixLayoutCreate": [c_void_p, c_int, c_uint64, c_uint64, c_int64],
    "MatrixLayoutSetAttribute": _SETTER,
    "MatrixLayoutDestroy": [c_void_p],
    "MatmulDescCreate": [c_void_p, c_int, c_int],
    "MatmulDescSetAttribute": _SETTER,
    "MatmulDescDestroy": [c_void_p],
    "MatmulPreferenceCreate": [c_void_p],
    "MatmulPreferenceSetAttribute": _SETTER,
    "MatmulPreferenceDestroy": [c_void_p],
    "MatmulAlgoGetHeuristic": [*[c_void_p] * 7, c_int, c_void_p, c_void_p],
    "Matmul": [*[c_void_p] * 14, c_size_t, c_void_p],
}


class _Heuristic(ctypes.Structure):
    _fields_ = [
        ("algorithm", c_uint64 * 8),
        ("workspace_bytes", c_size_t),
        ("status", c_int),
        ("waves", c_float),
        ("reserved", c_int * 4),
    ]


class _NotSupportedError(GpuError):
    pass


def _check(status: int, function: Any, _: object) -> int:
    if status:
        error = {_NO_MEMORY: MemoryError, _NOT_SUPPORTED: _NotSupportedError}.get(status, GpuError)
        raise error(f"{function.__name__} failed: {_library().cublasLtGetStatusString(status).decode()}")
    return status


@cache
def _library() -> ctypes.CDLL:
    library, _ = libraries.load("cublasLt", "cuBLASLt")
    library.cublasLtGetStatusString.restype, library.cublasLtGetVersion.restype = c_char_p, c_size_t
    for name, parameters in _SIGNATURES.items():
        function = getattr(library, f"cublasLt{name}")
        function.argtypes, function.errcheck = parameters, _check
    return library


class Matrix(NamedTuple):
    """A stack of column-major matrices, as they lie in memory. Strides are in items."""

    format: str
    rows: int
    columns: int
    column_stride: int
    stack_stride: int
    alignment: int  # in bytes, of every column
    transposed: bool = False  # in the product


class _Descriptor:
    """One of the library's objects on the host."""

    def __init__(self, kind: str, *arguments: int) -> None:
        library, self.handle = _library(), c_void_p()
        getattr(library, f"cublasLt{kind}Create")(byref(self.handle), *arguments)
        weakref.finalize(self, getattr(library, f"cublasLt{kind}Destroy"), self.handle).atexit = False
        self._set = getattr(library, f"cublasLt{kind}SetAttribute")

    def __setitem__(self, attribute: int, value: Any) -> None:
        self._set(self.handle, attribute, byref(value), ctypes.sizeof(value))


def _layout(matrix: Matrix, count: int) -> _Descriptor:
    layout = _Descriptor("MatrixLayout", _FORMATS[matrix.format], matrix.rows, matrix.columns, matrix.column_stride)
    if count > 1:
        layout[_BATCH_COUNT], layout[_BATCH_OFFSET] = c_int32(count), c_int64(matrix.stack_stride)
    return layout


class Matmul:
    """D = A B + bias for a stack of `count`, with float32 sums. The bias has D's format and an item for each row.

    One thread at a time may use it.
    """

    def __init__(
        self, handle: c_void_p, a: Matrix, b: Matrix, d: Matrix, count: int, *, biased: bool, tf32: bool
    ) -> None:
        """Needs the card to be current."""
        self._handle, self._layouts = handle, [_layout(matrix, count) for matrix in (a, b, d)]
        compute = _COMPUTE_32F_FAST_TF32 if tf32 and a.format == "float32" else _COMPUTE_32F
        self._operation = operation = _Descriptor("MatmulDesc", compute, _FORMATS["float32"])
        operation[_TRANSA], operation[_TRANSB] = c_int32(a.transposed), c_int32(b.transposed)
        if biased:  # the heuristic reads only the pointer's alignment
            operation[_EPILOGUE], operation[_BIAS_POINTER] = c_uint32(_EPILOGUE_BIAS), c_void_p(16)
        preference = _Descriptor("MatmulPreference")
        preference[_MAX_WORKSPACE] = c_uint64(_MOST_WORKSPACE)
        preference[_REDUCTION_SCHEMES] = c_uint32(_REDUCE_IN_COMPUTE_TYPE)
        for attribute, matrix in zip(_MIN_ALIGNMENTS, (a, b, d, d)):
            preference[attribute] = c_uint32(matrix.alignment)
        self._chosen, found = _Heuristic(), c_int()
        layouts = (layout.handle for layout in (*self._layouts, self._layouts[2]))
        _library().cublasLtMatmulAlgoGetHeuristic(
            handle, operation.handle, *layouts, preference.handle, 1, byref(self._chosen), byref(found)
        )
        if not found.value or self._chosen.status:
            raise _NotSupportedError
        self.workspace_bytes: int = self._chosen.workspace_bytes

    def work(self, a: int, b: int, d: int, bias: int, workspace: int) -> Work:
        """The bias starts at a multiple of 16 bytes and the workspace at one of 256; each is 0 if there is none."""
        of_a, of_b, of_d = (layout.handle for layout in self._layouts)
        operands = byref(_ONE), a, of_a, b, of_b, byref(_ZERO), d, of_d, d, of_d
        how = byref(self._chosen), workspace, self.workspace_bytes
        multiply = partial(_library().cublasLtMatmul, self._handle, self._operation.handle, *operands, *how)

        def work(stream: Any) -> None:
            if bias:
                self._operation[_BIAS_POINTER] = c_void_p(bias)
            multiply(stream.handle)

        return work


class Cublas:
    """The library on one card."""

    def __init__(self, driver: Driver) -> None:
        """Raises a GpuError if it is missing, or doesn't start on this driver."""
        self._handle = c_void_p()
        driver.run(partial(_library().cublasLtCreate, byref(self._handle)))
        self._driver, number = driver, _library().cublasLtGetVersion()
        self.version = f"{number // 10000}.{number // 100 % 100}.{number % 100}"

    def matmul(self, a: Matrix, b: Matrix, d: Matrix, count: int, *, biased: bool, tf32: bool) -> Matmul | None:
        """None if it has no algorithm for these."""
        try:
            return self._driver.run(partial(Matmul, self._handle, a, b, d, count, biased=biased, tf32=tf32))
        except _NotSupportedError:
            return None
