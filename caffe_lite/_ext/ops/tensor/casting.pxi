# Conversions between dtypes.


cdef class Cast(Kernel):
    """Between any two dtypes of numbers."""

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.outputs[0].size, 1)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const char* x = <const char*>call.inputs[0].data + begin * call.inputs[0].itemsize
        cdef char* y = <char*>call.outputs[0].data + begin * call.outputs[0].itemsize
        typed.convert(x, call.inputs[0].dtype, y, call.outputs[0].dtype, end - begin)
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
