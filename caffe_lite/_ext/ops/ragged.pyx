"""The CPU loops of the ragged family."""

import numpy as np

from libc.math cimport powf
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport FLOAT32, FLOAT64, INT32, Array, extent, integer_at, number, row_size
from caffe_lite._ext.tables.embedding cimport (
    CL_BAG_MEAN, CL_BAG_SUM, cl_bag_reducer, cl_bags, cl_embedding, cl_row_format,
)
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, fail, out_of_memory, size_rows, temporary
from caffe_lite._ext.ops.items cimport clear, copy_bytes, put_integer, set_integer
from caffe_lite._ext.ops.lengths cimport offsets_of
from caffe_lite._ext.tables.reduce cimport cl_fold, cl_reduce
from caffe_lite._ext.tables.vector cimport cl_map, cl_vector

cdef const cl_vector* vector = <const cl_vector*>cpu.table("vector")

# Counts are kept below this, so that sums of a few cannot overflow.
cdef int64_t MAX_LENGTH = <int64_t>1 << 59


cdef inline int64_t row_bytes(const Array* array) noexcept nogil:
    return row_size(array) * array.itemsize


include "ragged/segments.pxi"
include "ragged/runs.pxi"
include "ragged/lengths.pxi"
include "ragged/scatter.pxi"
include "ragged/ranking.pxi"
include "ragged/gradients.pxi"
include "ragged/lookups.pxi"
