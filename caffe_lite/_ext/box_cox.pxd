# kernels/box_cox.h. Declarations only: `<const cl_box_cox*>cpu.table("box_cox")` is the table.
from libc.stdint cimport int64_t

cdef extern from "box_cox.h" nogil:
    const double CL_BOX_COX_FLOOR

    ctypedef struct cl_box_cox:
        void (*transform)(
            const float* x, const float* power, const float* shift, float* y, int64_t count) noexcept nogil
