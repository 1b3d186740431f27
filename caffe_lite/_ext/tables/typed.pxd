# kernels/typed.h. Declarations only: `<const cl_typed*>cpu.table("typed")` is the table.
from libc.stdint cimport int64_t, uint8_t

from caffe_lite._ext.tables.binary cimport cl_operands

cdef extern from "typed.h" nogil:
    enum: CL_DTYPES, CL_PRODUCT_ROWS

    ctypedef int (*cl_itemwise)(const void* a, const void* b, void* y, int64_t count) noexcept nogil

    ctypedef struct cl_steps:
        int64_t size, source, target

    ctypedef struct cl_typed:
        cl_itemwise (*find)(const char* name, int dtype) noexcept nogil
        int (*broadcast)(
            cl_itemwise function, const cl_operands* operands, int64_t itemsize, int64_t y_itemsize) noexcept nogil
        void (*convert)(const void* x, int x_dtype, void* y, int y_dtype, int64_t count) noexcept nogil
        void (*copy)(
            const void* x, void* y, const cl_steps* outer, const cl_steps* inner, int64_t itemsize) noexcept nogil
        void (*choose)(
            const uint8_t* conditions, const void* a, const void* b, void* y, int64_t count, int64_t itemsize
        ) noexcept nogil
        int64_t (*extreme)(const void* x, int dtype, int64_t count, int largest) noexcept nogil
        void (*ramp)(void* y, int dtype, int64_t start, int64_t step, int64_t count) noexcept nogil
        void (*multiply)(
            const void* a, const void* b, void* y, int dtype, int64_t rows, int64_t depth, int64_t width) noexcept nogil
        void (*weigh_rows)(
            const float* x, const int64_t* indices, const double* weights, int64_t count, float* y, int64_t width
        ) noexcept nogil
