"""The CPU loops of the optimizer family."""

from libc.math cimport M_PI, cos, fabs, floor, fmax, fmin, isinf, log, pow, sqrt
from libc.stdint cimport INT64_MAX, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport FLOAT64, FLOAT32, Array, integer_at, row_size
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, fail, temporary
from caffe_lite._ext.tables.optimizer cimport (
    CL_RULE_INPUTS, CL_RULE_OPERANDS, cl_optimizer, cl_rule, cl_rule_settings, cl_update,
)

cdef const cl_optimizer* kernels = <const cl_optimizer*>cpu.table("optimizer")

cdef enum:
    NONE = -1  # as the index of an input or an output
    BLOCK = 2048  # the items in one piece of a dense tensor


cdef inline float scalar(Call* call, int index) noexcept nogil:
    return (<const float*>call.inputs[index].data)[0]


include "optimizer/update.pxi"
include "optimizer/variants.pxi"
include "optimizer/rates.pxi"
