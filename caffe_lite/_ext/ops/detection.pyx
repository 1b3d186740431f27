"""The CPU loops of the detection family."""

from libc.float cimport FLT_MIN
from libc.math cimport (
    M_PI, NAN, ceil, ceilf, cos, expf, fabs, fabsf, floor, floorf, log2f, logf, powf, roundf, sin, sqrtf, truncf,
)
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove, memset

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport FLOAT32, Array, extent, integer_at, row_size
from caffe_lite._ext.tables.binary cimport cl_binary
from caffe_lite._ext.tables.detection cimport (
    CL_AREA, CL_BOTTOM, CL_BOX_BLOCK, CL_BOX_FIELDS, CL_LEFT, CL_RIGHT, CL_TOP, cl_box_row, cl_coding, cl_detection,
    cl_focus, cl_tap,
)
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, fail, out_of_memory, size_rows, temporary
from caffe_lite._ext.ops.items cimport clear
from caffe_lite._ext.tables.vector cimport cl_map, cl_vector

cdef const cl_detection* kernels = <const cl_detection*>cpu.table("detection")
cdef const cl_binary* binary = <const cl_binary*>cpu.table("binary")
cdef const cl_vector* vector = <const cl_vector*>cpu.table("vector")

# The numbers that describe a box: (x1, y1, x2, y2), or (centre x, centre y, width, height, degrees anticlockwise).
cdef enum:
    UPRIGHT = 4
    ROTATED = 5


cdef inline float at_most(float value, float limit) noexcept nogil:
    return limit if limit < value else value


cdef inline float within(float value, float limit) noexcept nogil:
    return 0 if value < 0 else at_most(value, limit)


cdef inline void* scratch(Call* call, double nbytes) noexcept nogil:
    """The thread's scratch memory. On NULL the error is set."""
    cdef int64_t size = <int64_t>min(nbytes + 64, 4e18)
    cdef void* memory = cpu.scratch(size)
    if memory == NULL:
        out_of_memory(call, size)
    return memory


cdef inline const float* box_of(const Array* rois, int64_t row, int fields) noexcept nogil:
    """A row of RoIs, past its image index if it has one."""
    return <const float*>rois.data + (row + 1) * rois.shape[1] - fields


cdef inline int64_t image_of(Call* call, int rois, int64_t row, int fields, int64_t images) noexcept nogil:
    """The image that a row of input `rois` belongs to; -1, with the error set, if there is no such image."""
    cdef int64_t columns = call.inputs[rois].shape[1]
    cdef float image = (<const float*>call.inputs[rois].data)[row * columns] if columns > fields else 0
    if 0 <= image < <double>images:
        return <int64_t>image
    fail(call, rois, "RoI %lld names an image that is not in the batch of %lld", row, images)
    return -1


include "detection/ranking.pxi"
include "detection/overlap.pxi"
include "detection/regression.pxi"
include "detection/suppression.pxi"
include "detection/pyramid.pxi"
include "detection/align.pxi"
include "detection/pooling.pxi"
include "detection/maps.pxi"
include "detection/gradients.pxi"
include "detection/losses.pxi"
include "detection/selection.pxi"
include "detection/stylizer.pxi"
