# kernels/binary.h. Declarations only: `<const cl_binary*>cpu.table("binary")` is the table.
from libc.stdint cimport int64_t

cdef extern from "binary.h" nogil:
    ctypedef struct cl_operands:
        const void* a
        const void* b
        void* y
        int64_t rows, columns, a_stride, b_stride, a_step, b_step

    ctypedef void (*cl_binary_function)(const cl_operands* operands) noexcept nogil

    ctypedef struct cl_binary:
        cl_binary_function (*find)(const char* name) noexcept nogil
        void (*blend)(
            const float* a, float a_weight, const float* b, float b_weight, float* y, int64_t count) noexcept nogil
