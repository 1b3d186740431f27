"""The CPU loops of the features family."""

import numpy as np

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, ceil, exp, expm1, fabs, isfinite, log, nextafter, nextafterf
from libc.stdint cimport INT32_MAX, INT64_MAX, int8_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport FLOAT32, FLOAT64, INT32, Array, integer_at, row_size
from caffe_lite._ext.tables.columns cimport CL_BAND, CL_BOX_COX_FLOOR, cl_columns
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, fail, out_of_memory, size_rows, temporary
from caffe_lite._ext.ops.id_table cimport IdTable, Slot, empty_table, put, slot_of, slots_for
from caffe_lite._ext.ops.items cimport clear, copy_bytes, put_integer, set_integer
from caffe_lite._ext.ops.lengths cimport offsets_of
from caffe_lite._ext.ops.radix cimport key_of_real
from caffe_lite._ext.ops.random cimport next_key, random_bits, random_unit

cdef const cl_columns* kernels = <const cl_columns*>cpu.table("columns")


cdef inline double real_at(const Array* array, int64_t at) noexcept nogil:
    return (<const float*>array.data)[at] if array.dtype == FLOAT32 else (<const double*>array.data)[at]


cdef inline void copy_items(Array* y, int64_t to, const Array* x, int64_t first, int64_t count) noexcept nogil:
    copy_bytes(<char*>y.data + to * x.itemsize, <const char*>x.data + first * x.itemsize, count * x.itemsize)


cdef inline int64_t bin_of(const double* edges, int64_t bins, double x) noexcept nogil:
    """The last bin whose left edge is not above x, or else the first."""
    cdef int64_t half, found = 0
    while bins > 1:
        half = bins >> 1
        found += half & -<int64_t>(edges[found + half] <= x)
        bins -= half
    return found


include "features/columns.pxi"
include "features/dense.pxi"
include "features/ids.pxi"
include "features/merge.pxi"
include "features/gradients.pxi"
include "features/distributions.pxi"
include "features/draws.pxi"
include "features/categories.pxi"
