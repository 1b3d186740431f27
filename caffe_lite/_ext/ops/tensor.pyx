"""The CPU loops of the tensor family."""

from cpython.mem cimport PyMem_Free
from libc.math cimport INFINITY, log, sqrt
from libc.stdint cimport UINT64_MAX, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport (
    FLOAT16, FLOAT32, FLOAT64, INT32, INT64, MAX_RANK, Array, extent, integer_at, real, row_size,
)
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, fail, out_of_memory, size_rows, temporary, zeroed
from caffe_lite._ext.ops.items cimport clear, copy_bytes, set_integer
from caffe_lite._ext.ops.radix cimport Keyed, radix_sorted
from caffe_lite._ext.ops.random cimport next_key, random_bits, random_unit
from caffe_lite._ext.tables.quantize cimport cl_quantize
from caffe_lite._ext.tables.typed cimport cl_steps, cl_typed

cdef const cl_typed* typed = <const cl_typed*>cpu.table("typed")

cdef extern from "half.h" nogil:
    uint16_t cl_float_to_half(float x)

cdef extern from "platform.h" nogil:
    void cl_prefetch(const void* address)

ctypedef fused item:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef inline void move(char* y, const char* x, int64_t nbytes) noexcept nogil:
    """`copy_bytes`, which also spares the call for a bool or a byte."""
    if nbytes == 1:
        y[0] = x[0]
    else:
        copy_bytes(y, x, nbytes)


include "tensor/joining.pxi"
include "tensor/indexing.pxi"
include "tensor/masks.pxi"
include "tensor/sorting.pxi"
include "tensor/casting.pxi"
include "tensor/fills.pxi"
include "tensor/gradients.pxi"
