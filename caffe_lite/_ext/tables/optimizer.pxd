# kernels/optimizer.h. Declarations only: `<const cl_optimizer*>cpu.table("optimizer")` is the table.
from libc.stdint cimport int64_t

cdef extern from "optimizer.h" nogil:
    enum:
        CL_RULE_INPUTS
        CL_RULE_OPERANDS

    ctypedef struct cl_rule_settings:
        float rate, epsilon, weight_decay, momentum, decay, correction, beta, lambda1, lambda2, low, high

    ctypedef struct cl_update:
        cl_rule_settings settings
        char* data[CL_RULE_OPERANDS]
        int64_t by_piece[CL_RULE_OPERANDS]
        int64_t by_row[CL_RULE_OPERANDS]
        const int64_t* rows
        const int64_t* sources
        const float* factors
        float* squares

    ctypedef void (*cl_rule)(
        const cl_update* update, const int64_t* pieces, int64_t count, int64_t width) noexcept nogil

    ctypedef struct cl_optimizer:
        cl_rule (*find_rule)(const char* name) noexcept nogil
        float (*sum_of_squares)(const float* x, int64_t count) noexcept nogil
        float (*dot)(const float* x, const float* y, int64_t count) noexcept nogil
        bint (*copy_rows)(
            const void* indices, int index_bytes, int64_t count, int64_t limit, int64_t* rows) noexcept nogil
        void (*count_up)(int64_t first, int64_t count, int64_t* pieces) noexcept nogil
