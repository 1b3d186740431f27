# kernels/reduce.h. Declarations only: `<const cl_reduce*>cpu.table("reduce")` is the table.
from libc.stdint cimport int64_t, uint64_t

cdef extern from "reduce.h" nogil:
    enum:
        CL_MAX_TOTALS
        CL_UNUSED
        CL_EACH_TOTAL
        CL_EACH_ITEM
        CL_FEW_PLACES
        CL_RANKED_LINES
        CL_LONGEST_LOCATED

    uint64_t cl_ranking(float x, int64_t position)

    ctypedef void (*cl_fold)(
        const float* a, const float* b, int64_t stride, int64_t count, int64_t outputs, double* totals) noexcept nogil

    ctypedef struct cl_term:
        int operand
        cl_fold rows
        cl_fold columns

    ctypedef struct cl_reduce:
        const cl_term* (*find)(const char* name) noexcept nogil
        void (*locate_in_rows)(
            const float* x, const float* wanted, int64_t count, int64_t rows, int64_t* places) noexcept nogil
        void (*rank_lines)(
            const float* x, int64_t lines, int64_t apart, int64_t count, int64_t stride, uint64_t* best) noexcept nogil
