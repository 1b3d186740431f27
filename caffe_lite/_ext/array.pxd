# A tensor as C code sees it. Declarations only: there is no module behind this file.
from libc.stdint cimport int16_t, int32_t, int64_t, int8_t, uint16_t, uint8_t

cdef enum:
    MAX_RANK = 16

# The codes of TensorProto.DataType.
cdef enum:
    NO_TYPE = 0
    FLOAT32 = 1
    INT32 = 2
    BYTES = 4
    BOOL = 5
    UINT8 = 6
    INT8 = 7
    UINT16 = 8
    INT16 = 9
    INT64 = 10
    FLOAT16 = 12
    FLOAT64 = 13

# Always contiguous and row-major. `data` may be NULL when `size` is 0.
cdef struct Array:
    void* data
    int64_t size
    int dtype
    int itemsize
    int rank
    int64_t shape[MAX_RANK]

ctypedef fused real:
    float
    double

ctypedef fused number:
    float
    double
    int32_t
    int64_t


cdef inline int64_t extent(const Array* array, int first, int end) noexcept nogil:
    """The product of the dimensions from `first` up to `end`."""
    cdef int64_t product = 1
    cdef int axis
    for axis in range(first, end):
        product *= array.shape[axis]
    return product


cdef inline int64_t row_size(const Array* array) noexcept nogil:
    return extent(array, 1, array.rank)


cdef inline int64_t integer_at(const Array* array, int64_t at) noexcept nogil:
    """An item of an integer or bool array. Check the value that this returns; don't read the item twice."""
    if array.dtype == INT32:
        return (<const int32_t*>array.data)[at]
    if array.dtype == INT64:
        return (<const int64_t*>array.data)[at]
    if array.dtype == INT16:
        return (<const int16_t*>array.data)[at]
    if array.dtype == UINT16:
        return (<const uint16_t*>array.data)[at]
    if array.dtype == INT8:
        return (<const int8_t*>array.data)[at]
    return (<const uint8_t*>array.data)[at]
