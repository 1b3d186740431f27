# kernels/sequence.h. Declarations only: `<const cl_sequence*>cpu.table("sequence")` is the table.
from libc.stdint cimport int32_t, int64_t

cdef extern from "sequence.h" nogil:
    ctypedef struct cl_sequence:
        void (*lstm)(const float* gates, const float* cell, float* new_hidden, float* new_cell, int64_t width,
                     float forget_bias) noexcept nogil
        void (*gru)(const float* gates, const float* hidden, float* new_hidden, int64_t width) noexcept nogil
        void (*lstm_gradient)(const float* gates, const float* cell, const float* new_cell, const float* dnew_hidden,
                              const float* dnew_cell, float* dcell, float* dgates, int64_t width,
                              float forget_bias) noexcept nogil
        void (*gru_gradient)(const float* gates, const float* hidden, const float* dnew_hidden, float* dhidden,
                             float* dgates, int64_t width) noexcept nogil
        int32_t (*first_largest)(const float* x, int32_t count) noexcept nogil
