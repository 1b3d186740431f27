# kernels/recurrent.h. Declarations only: `<const cl_recurrent*>cpu.table("recurrent")` is the table.
from libc.stdint cimport int64_t

cdef extern from "recurrent.h" nogil:
    ctypedef struct cl_cell_function:
        int kind
        float alpha, beta

    ctypedef struct cl_cell:
        cl_cell_function functions[3]
        float clip
        int couples_gates
        const float* peepholes

    ctypedef struct cl_recurrence:
        int64_t steps, batch, width
        int gates, directions, reverse, batch_first, linear_before_reset, word_items
        cl_cell cells[2]
        const float* weights
        const float* bias
        const int64_t* lengths
        const float* input
        float* output
        const float* initial[2]
        float* last[2]

    ctypedef struct cl_recurrent:
        int64_t (*packed_floats)(const cl_recurrence* layer) noexcept nogil
        void (*pack)(const cl_recurrence* layer, const float* weights, float* packed) noexcept nogil
        int (*run)(const cl_recurrence* layer) noexcept nogil
