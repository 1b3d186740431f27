# kernels/embedding.h. Declarations only: `<const cl_embedding*>cpu.table("embedding")` is the table.
from libc.stdint cimport int64_t

cdef extern from "embedding.h" nogil:
    ctypedef enum cl_row_format:
        pass

    ctypedef enum cl_bag_reducer:
        CL_BAG_SUM
        CL_BAG_MEAN

    ctypedef struct cl_bags:
        const void* table
        int64_t rows, row_bytes, width
        cl_row_format format
        cl_bag_reducer reducer
        const void* ids
        int id_bytes
        const float* weights
        const int64_t* offsets
        float* output
        const float* coefficients

    ctypedef struct cl_embedding:
        int64_t (*reduce)(const cl_bags* bags, int64_t begin, int64_t end) noexcept nogil
