# kernels/optimizer.h. Declarations only: `<const cl_optimizer*>cpu.table("optimizer")` is the table.
from libc.stdint cimport int64_t

cdef extern from "optimizer.h" nogil:
    enum:
        CL_RULE_INPUTS
        CL_RULE_OUTPUTS

    ctypedef struct cl_rule_settings:
        float rate, epsilon, weight_decay, momentum, decay, correction, beta, lambda1, lambda2, low, high

    ctypedef struct cl_rule_operands:
        const void* inputs "in"[CL_RULE_INPUTS]
        void* outputs "out"[CL_RULE_OUTPUTS]

    ctypedef float (*cl_rule)(
        const cl_rule_operands* operands, int64_t count, const cl_rule_settings* settings) noexcept nogil

    ctypedef struct cl_optimizer:
        cl_rule (*find_rule)(const char* name) noexcept nogil
        float (*sum_of_squares)(const float* x, int64_t count) noexcept nogil

cdef extern from "platform.h" nogil:
    void cl_prefetch(const void* address) noexcept
