# kernels/fourier.h. Declarations only: `<const cl_fourier*>cpu.table("fourier")` is the table.
from libc.stdint cimport int64_t

cdef extern from "fourier.h" nogil:
    enum:
        LANES "CL_FOURIER_LANES"
        LARGEST_RADIX "CL_LARGEST_RADIX"

    ctypedef struct Complexes "cl_complexes":
        double* real
        double* imaginary

    ctypedef struct cl_fourier:
        void (*transform)(Complexes roots, int64_t length, int64_t lanes, Complexes* x, Complexes* spare) noexcept nogil
        void (*untangle)(Complexes roots, int64_t half, int64_t lanes, Complexes x, Complexes y) noexcept nogil
