# kernels/columns.h. Declarations only: `<const cl_columns*>cpu.table("columns")` is the table.
from libc.stdint cimport int32_t, int64_t

cdef extern from "columns.h" nogil:
    enum:
        CL_BAND

    const double CL_BOX_COX_FLOOR

    ctypedef struct cl_columns:
        void (*count_below)(const float* bounds, int64_t size, const float* x, int32_t* counts) noexcept nogil
        void (*box_cox)(const float* x, const float* power, const float* shift, float* y, int64_t count) noexcept nogil
