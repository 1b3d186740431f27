# kernels/slopes.h. Declarations only: `<const cl_activation_gradients*>cpu.table("activation_gradients")` is the table.
from libc.stdint cimport int64_t


cdef extern from "activation_gradients.h" nogil:
    ctypedef void (*cl_derivative)(
        const float* at, const float* dy, float* dx, int64_t count, float p, float q) noexcept nogil

    ctypedef struct cl_activation_gradients:
        cl_derivative (*find)(const char* name) noexcept nogil
