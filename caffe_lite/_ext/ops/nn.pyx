"""The CPU loops of the nn family, for float32: normalising, padding, resizing and taking patches."""

import numpy as np

cimport cython
from libc.math cimport ceil, fabs, floor, pow, sqrt
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from caffe_lite._ext cimport cpu
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, Sized, out_of_memory, temporary
from caffe_lite._ext.tables.norm cimport (
    cl_channel_map, cl_channels, cl_is_extreme, cl_merge_moments, cl_moments, cl_norm,
)
from caffe_lite._ext.tables.norm_gradients cimport cl_mix, cl_norm_gradients, cl_sums
from caffe_lite._ext.ops.random cimport next_key, random_unit
from caffe_lite._ext.tables.patches cimport (
    CL_MOST_POOLED_ROWS, CL_WIDEST_POOL, cl_inside, cl_patches, cl_plane_pool, cl_plane_pool_band, cl_plane_pool_pitch,
    cl_slide, cl_span,
)
from caffe_lite._ext.tables.pool_gradients cimport cl_pool_gradients, cl_pooled
from caffe_lite._ext.tables.typed cimport cl_typed
from caffe_lite._ext.tables.activation_gradients cimport cl_derivative, cl_activation_gradients

cdef enum:
    PIECE = 4096  # the items in one piece of a long run

cdef const cl_norm* norm = <const cl_norm*>cpu.table("norm")
cdef const cl_typed* typed = <const cl_typed*>cpu.table("typed")
cdef const cl_patches* patches = <const cl_patches*>cpu.table("patches")
cdef const cl_activation_gradients* activation_gradients = (
    <const cl_activation_gradients*>cpu.table("activation_gradients")
)
cdef const cl_norm_gradients* back_norm = <const cl_norm_gradients*>cpu.table("norm_gradients")
cdef const cl_pool_gradients* back_pool = <const cl_pool_gradients*>cpu.table("pool_gradients")


cdef inline const float* source(Call* call, int index) noexcept nogil:
    return <const float*>call.inputs[index].data


cdef inline float* target(Call* call, int index) noexcept nogil:
    """NULL for an optional output that is absent."""
    return <float*>call.outputs[index].data if index < call.output_count else NULL


include "nn/attention.pxi"
include "nn/rotary.pxi"
include "nn/channels.pxi"
include "nn/positions.pxi"
include "nn/grids.pxi"
include "nn/resampling.pxi"
include "nn/rows.pxi"
include "nn/windows.pxi"
include "nn/map_gradients.pxi"
include "nn/norm_gradients.pxi"
