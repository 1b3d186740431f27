"""The CPU loops of the arrays family."""

from libc.math cimport INFINITY, exp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from caffe_lite._ext.array cimport FLOAT32, FLOAT64, INT32, MAX_RANK, Array, extent, integer_at, number
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, fail, size_rows, temporary
from caffe_lite._ext.ops.items cimport copy_bytes
from caffe_lite._ext.ops.random cimport next_key, random_bits

include "arrays/coordinates.pxi"
include "arrays/totals.pxi"
include "arrays/draws.pxi"
