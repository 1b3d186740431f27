# kernels/detection.h. Declarations only: `<const cl_detection*>cpu.table("detection")` is the table.
from libc.stdint cimport int64_t, uint8_t

cdef extern from "detection.h" nogil:
    ctypedef struct cl_tap:
        int64_t offset
        float weight

    enum:
        CL_LEFT
        CL_TOP
        CL_RIGHT
        CL_BOTTOM
        CL_AREA
        CL_BOX_FIELDS
        CL_BOX_BLOCK

    ctypedef struct cl_coding:
        int fields
        float plus
        float factors[4]
        float lowest_angle
        float highest_angle
        float clip_angle

    ctypedef float cl_box_row[CL_BOX_BLOCK]

    ctypedef struct cl_focus:
        float target
        float hit
        float miss
        float gamma

    ctypedef struct cl_detection:
        void (*move_boxes)(
            const cl_coding* coding, const float* size, float scale, cl_box_row* centred, cl_box_row* boxes,
            int64_t count) noexcept nogil
        void (*blend)(
            const float* x, const cl_tap* rows, int64_t row_count, const cl_tap* columns, int64_t column_count,
            float* y, int64_t channels) noexcept nogil
        int (*overlaps)(
            const float* box, const float* boxes, int64_t stride, int64_t count, float plus, float threshold,
            float* ratios) noexcept nogil
        void (*unpack_pixels)(
            const uint8_t* pixels, const float* mean, const float* noise, int64_t noise_stride, float* planes,
            int64_t stride, int64_t count) noexcept nogil
        void (*pack_pixels)(
            const float* planes, int64_t stride, const float* mean, uint8_t* pixels, int64_t count) noexcept nogil
        double (*focal)(
            const cl_focus* focus, const float* x, const float* labels, float* dx, int64_t count) noexcept nogil
        double (*huber)(
            const float* x, const float* y, const float* inside, const float* outside, float beta, float factor,
            float* dx, int64_t count) noexcept nogil
