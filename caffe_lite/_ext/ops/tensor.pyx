"""The CPU loops of the tensor family."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from caffe_lite._ext.array cimport Array, extent, integer_at
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, fail, temporary

ctypedef fused item:
    uint32_t
    uint64_t


cdef inline void move(char* y, const char* x, int64_t nbytes) noexcept nogil:
    """memcpy, without the call for the sizes of single items."""
    if nbytes == 4:
        memcpy(y, x, 4)
    elif nbytes == 8:
        memcpy(y, x, 8)
    elif nbytes == 1:
        y[0] = x[0]
    elif nbytes:
        memcpy(y, x, nbytes)


include "tensor/joining.pxi"
include "tensor/indexing.pxi"
