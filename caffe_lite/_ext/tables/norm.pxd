# kernels/norm.h. Declarations only: `<const cl_norm*>cpu.table("norm")` is the table.
from libc.stdint cimport int64_t

cdef extern from "norm.h" nogil:
    ctypedef struct cl_moments:
        double count
        double mean
        double squares

    bint cl_is_extreme(double factor)
    void cl_merge_moments(cl_moments* into, cl_moments more)

    ctypedef struct cl_channels:
        int64_t channels
        int64_t inner
        const float* center
        const float* scale
        const float* bias

    ctypedef void (*cl_channel_map)(
        const float* x, float* y, int64_t begin, int64_t end, const cl_channels* by) noexcept nogil

    ctypedef struct cl_norm:
        cl_channel_map affine
        cl_channel_map centered_affine
        cl_channel_map prelu
        cl_moments (*moments)(const float* x, int64_t runs, int64_t stride, int64_t count) noexcept nogil
        unsigned (*standardize_rows)(const float* x, float* y, int rows, int64_t width, bint centered, float epsilon,
                                     const float* gamma, const float* beta, float* means,
                                     float* deviations) noexcept nogil
        int lanes
        void (*column_moments)(const float* x, int64_t rows, int64_t width, cl_moments* result) noexcept nogil
        double (*sum_of_squares)(const float* x, int64_t count) noexcept nogil
        void (*standardize)(const float* x, float* y, int64_t count, double mean, double factor, const float* gamma,
                            const float* beta) noexcept nogil
        void (*unit_rows)(const float* x, float* y, int64_t rows, int64_t count, int p, double least) noexcept nogil
        void (*unit_columns)(
            const float* x, float* y, int64_t rows, int64_t stride, int64_t width, int p, double least) noexcept nogil
        void (*softmax)(const float* x, float* y, int64_t rows, int64_t count) noexcept nogil
        void (*log_softmax)(const float* x, float* y, int64_t rows, int64_t count) noexcept nogil
        void (*gate)(const float* x, const float* gates, float* y, int64_t count) noexcept nogil
