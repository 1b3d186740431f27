# kernels/pool_gradients.h. Declarations only: `<const cl_pool_gradients*>cpu.table("pool_gradients")` is the table.
from libc.stdint cimport int64_t

from caffe_lite._ext.tables.patches cimport cl_slide


cdef extern from "pool_gradients.h" nogil:
    ctypedef struct cl_pooled:
        int kind
        float p
        cl_slide path[3]
        int64_t pixels, steps

    ctypedef struct cl_pool_gradients:
        void (*pool_pixels)(const cl_pooled* pool, const float* x, const float* y, const float* dy, float* dx,
                            int64_t pitch, int channels) noexcept nogil
        void (*pool_planes)(const cl_pooled* pool, const float* x, const float* y, const float* dy, float* dx,
                            int planes, float* work) noexcept nogil
        void (*pool_halved)(int is_max, const float* x, const float* y, const float* dy, float* dx, int64_t rows,
                            int64_t width, float* work) noexcept nogil
        int lanes
