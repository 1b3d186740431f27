# kernels/matmul.h. Declarations only: `<const cl_matmul*>cpu.table("matmul")` is the table.
from libc.stdint cimport int64_t

cdef extern from "matmul.h" nogil:
    ctypedef struct cl_matrices:
        int64_t rows, columns, depth
        int transposed_a, transposed_b
        const float* bias

    ctypedef struct cl_matmul:
        int (*multiply)(const cl_matrices* shape, const float* a, const float* b, float* c, const int64_t* offsets,
                        int64_t count) noexcept nogil
