"""The CPU loops of the math family, among them the broadcast and reduce engines that other families use too."""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memset

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport BOOL, FLOAT32, FLOAT64, INT32, INT64, MAX_RANK, Array, integer_at, number, real
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, fail, temporary
from caffe_lite._ext.loops cimport Loop, merge_loops
from caffe_lite._ext.tables.typed cimport CL_DTYPES, cl_itemwise, cl_typed

cdef const cl_typed* typed = <const cl_typed*>cpu.table("typed")

cdef enum:
    BLOCK = 4096  # the items in one piece of a long run


cdef inline int64_t ceil_div(int64_t a, int64_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline char* item_at(const Array* array, int64_t at) noexcept nogil:
    return <char*>array.data + at * array.itemsize


include "math/broadcast.pxi"
include "math/reduce.pxi"
include "math/unary.pxi"
include "math/gradients.pxi"
