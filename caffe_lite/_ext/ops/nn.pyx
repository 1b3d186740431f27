"""The CPU loops of the nn family, apart from convolution, pooling and matrix products. All are for float32."""

from libc.math cimport sqrt
from libc.stdint cimport int64_t, uint8_t, uint64_t

from caffe_lite._ext cimport cpu
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, temporary
from caffe_lite._ext.norm cimport cl_channel_map, cl_channels, cl_merge_moments, cl_moments, cl_norm
from caffe_lite._ext.ops.random cimport next_key, random_unit

cdef const cl_norm* norm = <const cl_norm*>cpu.table("norm")


cdef inline const float* source(Call* call, int index) noexcept nogil:
    return <const float*>call.inputs[index].data


cdef inline float* target(Call* call, int index) noexcept nogil:
    """NULL for an optional output that is absent."""
    return <float*>call.outputs[index].data if index < call.output_count else NULL


include "nn/channels.pxi"
include "nn/rows.pxi"
