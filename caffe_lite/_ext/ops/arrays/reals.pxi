# For loops that compute in float64 on arrays of float32 or float64.


cdef inline double real_at(const Array* array, int64_t at) noexcept nogil:
    return (<const float*>array.data)[at] if array.dtype == FLOAT32 else (<const double*>array.data)[at]


cdef inline void set_real(Array* array, int64_t at, double value) noexcept nogil:
    if array.dtype == FLOAT32:
        (<float*>array.data)[at] = <float>value
    else:
        (<double*>array.data)[at] = value


cdef inline void* scratch(Call* call, int64_t nbytes) noexcept nogil:
    """The thread's own memory. On NULL the error is set."""
    cdef void* memory = cpu.scratch(nbytes + 1)
    if memory == NULL:
        out_of_memory(call, nbytes)
    return memory
