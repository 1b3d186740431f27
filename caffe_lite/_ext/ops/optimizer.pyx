"""The CPU loops of the optimizer family."""

from libc.math cimport M_PI, cbrt, cos, exp, exp2, fabs, floor, fmax, fmin, isinf, log, pow, sqrt, sqrtf
from libc.stdint cimport INT64_MAX, int64_t, uint32_t, uint64_t
from libc.string cimport memmove, memset

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport FLOAT64, FLOAT32, Array, integer_at, row_size
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, fail, temporary
from caffe_lite._ext.ops.lengths cimport offsets_of
from caffe_lite._ext.tables.optimizer cimport (
    CL_RULE_INPUTS, CL_RULE_OPERANDS, cl_optimizer, cl_rule, cl_rule_settings, cl_update,
)

cdef const cl_optimizer* kernels = <const cl_optimizer*>cpu.table("optimizer")

cdef enum:
    NONE = -1  # as the index of an input or an output
    BLOCK = 2048  # the items in one piece of a dense tensor


cdef inline float scalar(Call* call, int index) noexcept nogil:
    return (<const float*>call.inputs[index].data)[0]


cdef inline float* output_floats(Call* call, int index) noexcept nogil:
    return <float*>call.outputs[index].data


cdef double dot(const float* x, const float* y, int64_t count) noexcept nogil:
    """In blocks, so that a long sum stays accurate."""
    cdef double total = 0
    cdef int64_t block
    for block in range((count + BLOCK - 1) // BLOCK):
        total += kernels.dot(x + block * BLOCK, y + block * BLOCK, min(BLOCK, count - block * BLOCK))
    return total


cdef inline double squares_of(const Array* array) noexcept nogil:
    return dot(<const float*>array.data, <const float*>array.data, array.size)


include "optimizer/update.pxi"
include "optimizer/variants.pxi"
include "optimizer/rates.pxi"
include "optimizer/lookups.pxi"
include "optimizer/whole_tensors.pxi"
