# kernels/slopes.h. Declarations only: `<const cl_slopes*>cpu.table("slopes")` is the table.
from libc.stdint cimport int64_t


cdef extern from "slopes.h" nogil:
    ctypedef void (*cl_slope)(
        const float* at, const float* dy, float* dx, int64_t count, float p, float q) noexcept nogil

    ctypedef struct cl_slopes:
        cl_slope (*find)(const char* name) noexcept nogil
