# kernels/quantize.h. Declarations only: `<const cl_quantize*>cpu.table("quantize")` is the table.
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint64_t

cdef extern from "quantize.h" nogil:
    ctypedef struct cl_levels:
        float low
        float factor
        int bits

    ctypedef struct cl_quantize:
        void (*bounds)(const float* x, int64_t count, float* low, float* high) noexcept nogil
        void (*pack)(const float* x, uint8_t* y, int64_t count, cl_levels levels) noexcept nogil
        void (*unpack)(const uint8_t* x, float* y, int64_t count, int bits, float scale, float bias) noexcept nogil
        float (*squared_error)(const float* x, int64_t count, cl_levels levels, float scale) noexcept nogil
        void (*pack_planes)(
            const float* x, uint8_t* y, int64_t count, int64_t nbytes, cl_levels levels, const uint64_t* key
        ) noexcept nogil
        void (*unpack_planes)(
            const uint8_t* x, float* y, int64_t count, int64_t nbytes, int bits, float scale, float bias
        ) noexcept nogil
        void (*to_half)(const float* x, uint16_t* y, int64_t count, float limit) noexcept nogil
        void (*from_half)(const uint16_t* x, float* y, int64_t count) noexcept nogil
