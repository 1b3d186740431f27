# kernels/patches.h. Declarations only: `<const cl_patches*>cpu.table("patches")` is the table.
from libc.stdint cimport int64_t

cdef extern from "patches.h" nogil:
    ctypedef struct cl_slide:
        int64_t size
        int64_t steps
        int64_t kernel
        int64_t stride
        int64_t dilation
        int64_t before

    ctypedef struct cl_span:
        int64_t first
        int64_t end

    cl_span cl_inside(int64_t start, int64_t step, int64_t count, int64_t size)

    enum: CL_MOST_POOLED_ROWS, CL_WIDEST_POOL

    ctypedef struct cl_plane_pool:
        cl_slide path[3]
        int is_max, counts_padding

    int64_t cl_plane_pool_pitch(const cl_plane_pool* pool)
    int64_t cl_plane_pool_band(const cl_plane_pool* pool)

    ctypedef struct cl_patches:
        void (*unfold_plane)(const float* image, float* patches, const cl_slide* path) noexcept nogil
        void (*fold_plane)(const float* patches, float* image, const cl_slide* path) noexcept nogil
        void (*unfold_rows)(
            const float* image, float* patches, const cl_slide* path, int64_t channels, cl_span band) noexcept nogil
        void (*fold_rows)(
            const float* patches, float* image, const cl_slide* path, int64_t channels, cl_span band) noexcept nogil
        void (*interleave)(const float* x, int64_t stride, float* y, int64_t count, int planes) noexcept nogil
        void (*deinterleave)(const float* x, float* y, int64_t stride, int64_t count, int planes) noexcept nogil
        void (*halve)(int is_max, const float* x, float* y, int64_t rows, int64_t width, float* work) noexcept nogil
        void (*pool_planes)(
            const cl_plane_pool* pool, const float* x, float* y, cl_span rows, float* work) noexcept nogil
        void (*keep_larger)(
            const float* x, const int64_t* given, int64_t first, int64_t stride, float* y, int64_t* places,
            int64_t count) noexcept nogil
