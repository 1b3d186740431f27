# kernels/norm_gradients.h. Declarations only: `<const cl_norm_gradients*>cpu.table("norm_gradients")` is the table.
from libc.stdint cimport int64_t


cdef extern from "norm_gradients.h" nogil:
    ctypedef struct cl_sums:
        double dy
        double products

    ctypedef struct cl_mix:
        double scale
        double center
        double slope
        double shift

    ctypedef struct cl_norm_gradients:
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
        int lanes
