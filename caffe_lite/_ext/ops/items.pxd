# Writing an Array's items. Inline functions only: there is no module behind this file.
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memcpy, memset

from caffe_lite._ext.array cimport INT32, Array
from caffe_lite._ext.kernel cimport OK, Call, fail


cdef inline void copy_bytes(void* target, const void* source, int64_t nbytes) noexcept nogil:
    """memcpy, but safe with an empty tensor's NULL, and without the call for the sizes of most single items."""
    if nbytes == 4:
        memcpy(target, source, 4)
    elif nbytes == 8:
        memcpy(target, source, 8)
    elif nbytes:
        memcpy(target, source, nbytes)


cdef inline void clear(Array* array) noexcept nogil:
    if array.size:
        memset(array.data, 0, array.size * array.itemsize)


cdef inline void set_integer(Array* array, int64_t at, int64_t value) noexcept nogil:
    """For a bool, int32 or int64 array, and a value that fits."""
    if array.dtype == INT32:
        (<int32_t*>array.data)[at] = <int32_t>value
    elif array.itemsize == 1:
        (<char*>array.data)[at] = value != 0
    else:
        (<int64_t*>array.data)[at] = value


cdef inline int put_integer(Call* call, int index, int64_t at, int64_t value) noexcept nogil:
    """`set_integer` on an output, for a count that may not fit."""
    if call.outputs[index].dtype == INT32 and value > INT32_MAX:
        return fail(call, -1, "%lld is too large for int32", value, 0)
    set_integer(&call.outputs[index], at, value)
    return OK
