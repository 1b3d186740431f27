"""The CPU loops of the arrays family."""

from cython cimport floating
from libc cimport math
from libc.math cimport INFINITY, M_PI, copysign, cos, exp, fabs, floor, fmod, sin
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport (
    FLOAT32, FLOAT64, INT32, INT64, MAX_RANK, Array, extent, integer_at, number, row_size,
)
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, fail, out_of_memory, size_rows, temporary
from caffe_lite._ext.ops.items cimport clear, copy_bytes, set_integer
from caffe_lite._ext.ops.radix cimport Keyed, radix_sorted
from caffe_lite._ext.ops.random cimport next_key, random_bits
from caffe_lite._ext.tables.fourier cimport LANES, LARGEST_RADIX, Complexes, cl_fourier
from caffe_lite._ext.tables.patches cimport cl_patches

cdef const cl_patches* patches = <const cl_patches*>cpu.table("patches")

include "arrays/reals.pxi"
include "arrays/coordinates.pxi"
include "arrays/totals.pxi"
include "arrays/draws.pxi"
include "arrays/functions.pxi"
include "arrays/matrices.pxi"
include "arrays/ordering.pxi"
include "arrays/fourier.pxi"
include "arrays/windows.pxi"
include "arrays/gradients.pxi"
