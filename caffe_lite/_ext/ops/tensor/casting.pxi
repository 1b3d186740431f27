# Conversions between dtypes.

cdef enum:
    STAGED = 512  # the float16 items that pass through float32 at a time

ctypedef fused source:
    float
    double
    int8_t
    uint8_t
    int16_t
    uint16_t
    int32_t
    int64_t

ctypedef fused target:
    float
    double
    uint8_t
    uint16_t
    int32_t
    int64_t


cdef void convert_items(const source* x, target* y, int64_t count) noexcept nogil:
    """A float that no integer of the target can hold converts as on x86, whatever the CPU."""
    cdef int64_t at
    cdef source value
    for at in range(count):
        value = x[at]
        if (source is not float and source is not double) or target is float or target is double:
            y[at] = <target>value
        elif target is int64_t:
            y[at] = <int64_t>value if -9223372036854775808.0 <= value < 9223372036854775808.0 else INT64_MIN
        else:
            y[at] = <target>(<int32_t>value if -2147483648.0 <= value < 2147483648.0 else INT32_MIN)


cdef void convert_from(const source* x, void* y, int dtype, int64_t count) noexcept nogil:
    cdef int64_t at
    if dtype == FLOAT32:
        convert_items(x, <float*>y, count)
    elif dtype == FLOAT64:
        convert_items(x, <double*>y, count)
    elif dtype == INT64:
        convert_items(x, <int64_t*>y, count)
    elif dtype == INT32:
        convert_items(x, <int32_t*>y, count)
    elif dtype == INT16 or dtype == UINT16:
        convert_items(x, <uint16_t*>y, count)
    elif dtype == INT8 or dtype == UINT8:
        convert_items(x, <uint8_t*>y, count)
    elif dtype == BOOL:
        for at in range(count):
            (<uint8_t*>y)[at] = x[at] != 0
    else:
        for at in range(count):
            (<uint16_t*>y)[at] = cl_float_to_half(<float>x[at])


cdef void convert_halves(const uint16_t* x, char* y, int dtype, int64_t itemsize, int64_t count) noexcept nogil:
    cdef float staged[STAGED]
    cdef int64_t at, taken
    while count:
        taken = min(count, <int64_t>STAGED)
        for at in range(taken):
            staged[at] = cl_half_to_float(x[at])
        convert_from(<const float*>staged, y, dtype, taken)
        x, y, count = x + taken, y + taken * itemsize, count - taken


cdef class Cast(Kernel):
    """Between any two dtypes of numbers."""

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.outputs[0].size, 1)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const char* x = <const char*>call.inputs[0].data + begin * call.inputs[0].itemsize
        cdef char* y = <char*>call.outputs[0].data + begin * call.outputs[0].itemsize
        cdef int given = call.inputs[0].dtype, wanted = call.outputs[0].dtype
        if given == FLOAT32:
            convert_from(<const float*>x, y, wanted, end - begin)
        elif given == FLOAT64:
            convert_from(<const double*>x, y, wanted, end - begin)
        elif given == FLOAT16:
            convert_halves(<const uint16_t*>x, y, wanted, call.outputs[0].itemsize, end - begin)
        elif given == INT64:
            convert_from(<const int64_t*>x, y, wanted, end - begin)
        elif given == INT32:
            convert_from(<const int32_t*>x, y, wanted, end - begin)
        elif given == INT16:
            convert_from(<const int16_t*>x, y, wanted, end - begin)
        elif given == UINT16:
            convert_from(<const uint16_t*>x, y, wanted, end - begin)
        elif given == INT8:
            convert_from(<const int8_t*>x, y, wanted, end - begin)
        else:
            convert_from(<const uint8_t*>x, y, wanted, end - begin)
        return OK


cdef const cl_quantize* quantize = <const cl_quantize*>cpu.table("quantize")


cdef class ConvertHalf(Kernel):
    """ConvertHalf(limit=inf): float32 to float16, clipped to [-limit, limit], or float16 to float32."""

    cdef float limit

    def __init__(self, float limit=INFINITY):
        self.limit = limit

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, (call.inputs[0].size + 63) // 64, 16)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t first = begin * 64, count = min(end * 64, call.inputs[0].size) - first
        if call.inputs[0].dtype == FLOAT16:
            quantize.from_half(<uint16_t*>call.inputs[0].data + first, <float*>call.outputs[0].data + first, count)
        else:
            quantize.to_half(<float*>call.inputs[0].data + first, <uint16_t*>call.outputs[0].data + first, count,
                             self.limit)
        return OK
