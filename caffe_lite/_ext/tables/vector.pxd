# kernels/vector.h. Declarations only: `<const cl_vector*>cpu.table("vector")` is the table.
from libc.stdint cimport int64_t

cdef extern from "vector.h" nogil:
    ctypedef void (*cl_map)(const float* x, float* y, int64_t count, float p, float q) noexcept nogil

    ctypedef struct cl_vector:
        cl_map (*find_map)(const char* name) noexcept nogil
        void (*transpose)(
            const float* x, int64_t x_stride, float* y, int64_t y_stride, int64_t rows, int64_t columns) noexcept nogil
        void (*copy_padded)(const float* x, float* y, int64_t count, int64_t zeros) noexcept nogil
