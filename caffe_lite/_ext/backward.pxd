# kernels/backward.h. Declarations only: `<const cl_backward*>cpu.table("backward")` is the table.
from libc.stdint cimport int64_t

from caffe_lite._ext.patches cimport cl_slide


cdef extern from "backward.h" nogil:
    ctypedef void (*cl_slope)(
        const float* at, const float* dy, float* dx, int64_t count, float p, float q) noexcept nogil

    ctypedef struct cl_sums:
        double dy
        double products

    ctypedef struct cl_mix:
        float scale
        float center
        float slope
        float shift

    ctypedef struct cl_pooled:
        int kind
        float p
        cl_slide path[3]
        int64_t pixels, steps

    ctypedef struct cl_backward:
        cl_slope (*find_slope)(const char* name) noexcept nogil
        void (*softmax)(const float* y, const float* dy, float* dx, int64_t rows, int64_t count) noexcept nogil
        cl_sums (*sums)(const float* x, const float* dy, const float* gamma, int64_t count, float center) noexcept nogil
        void (*mix)(
            const float* x, const float* dy, const float* gamma, float* dx, int64_t count, cl_mix by) noexcept nogil
        void (*column_sums)(const float* x, const float* dy, int64_t rows, int64_t width, const float* centers,
                            float* sums) noexcept nogil
        void (*mix_columns)(
            const float* x, const float* dy, float* dx, int64_t rows, int64_t width, const float* by) noexcept nogil
        void (*local_norm)(const float* x, const float* dy, float* dx, float* work, int64_t count, int64_t step,
                           int64_t reach, float alpha, float beta, float bias) noexcept nogil
        void (*pool_pixels)(const cl_pooled* pool, const float* x, const float* y, const float* dy, float* dx,
                            int64_t pitch, int channels) noexcept nogil
        void (*pool_planes)(const cl_pooled* pool, const float* x, const float* y, const float* dy, float* dx,
                            int planes, float* work) noexcept nogil
        void (*pool_halved)(int is_max, const float* x, const float* y, const float* dy, float* dx, int64_t rows,
                            int64_t width, float* work) noexcept nogil
        int lanes
