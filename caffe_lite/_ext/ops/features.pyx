"""The CPU loops of the features family."""

import numpy as np

from libc.math cimport expm1, log
from libc.stdint cimport INT32_MAX, INT64_MAX, int8_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport FLOAT32, FLOAT64, INT32, Array, integer_at, row_size
from caffe_lite._ext.columns cimport CL_BAND, CL_BOX_COX_FLOOR, cl_columns
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, fail, size_rows, temporary
from caffe_lite._ext.ops.id_table cimport IdTable, Slot, empty_table, put, slot_of, slots_for
from caffe_lite._ext.ops.lengths cimport offsets_of

cdef const cl_columns* kernels = <const cl_columns*>cpu.table("columns")


cdef inline void set_integer(Array* array, int64_t at, int64_t value) noexcept nogil:
    """For an int32 or int64 array."""
    if array.dtype == INT32:
        (<int32_t*>array.data)[at] = <int32_t>value
    else:
        (<int64_t*>array.data)[at] = value


cdef inline double real_at(const Array* array, int64_t at) noexcept nogil:
    return (<const float*>array.data)[at] if array.dtype == FLOAT32 else (<const double*>array.data)[at]


cdef inline void copy_items(Array* y, int64_t to, const Array* x, int64_t first, int64_t count) noexcept nogil:
    cdef int64_t size = x.itemsize, nbytes = count * size
    if nbytes == 4:
        memcpy(<char*>y.data + to * size, <const char*>x.data + first * size, 4)
    elif nbytes == 8:
        memcpy(<char*>y.data + to * size, <const char*>x.data + first * size, 8)
    elif nbytes:
        memcpy(<char*>y.data + to * size, <const char*>x.data + first * size, nbytes)


include "features/columns.pxi"
include "features/dense.pxi"
include "features/ids.pxi"
include "features/merge.pxi"
include "features/gradients.pxi"
