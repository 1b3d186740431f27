# Functions of one tensor that the float32 maps don't cover.

cdef enum:
    SCALE, CUBE, SIGN, SQRT, REPLACE_NAN


cdef inline void map_items(int function, const number* x, number* y, int64_t count, number p) noexcept nogil:
    cdef int64_t i
    if function == SCALE and p == -1:
        for i in range(count):
            y[i] = -x[i]
    elif function == SCALE:
        for i in range(count):
            y[i] = x[i] * p
    elif function == CUBE:
        for i in range(count):
            y[i] = x[i] * x[i] * x[i]
    elif function == SIGN:
        for i in range(count):
            y[i] = <int>(x[i] > 0) - <int>(x[i] < 0)
    elif function == SQRT:
        for i in range(count):
            y[i] = <number>sqrt(x[i])
    else:
        for i in range(count):
            y[i] = x[i] if x[i] == x[i] else p


cdef class WideMap(Kernel):
    """WideMap(name, p=0): some of the functions of kernels/isa/vector.c, on float64, int32 or int64."""

    cdef int function
    cdef double p

    def __init__(self, str name, double p=0):
        self.function, self.p = ["scale", "cube", "sign", "sqrt", "replace_nan"].index(name), p

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.inputs[0].size, 1)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef char* x = item_at(&call.inputs[0], begin)
        cdef char* y = item_at(&call.outputs[0], begin)
        if call.inputs[0].dtype == FLOAT64:
            map_items(self.function, <const double*>x, <double*>y, end - begin, self.p)
        elif call.inputs[0].dtype == INT32:
            map_items(self.function, <const int32_t*>x, <int32_t*>y, end - begin, <int32_t>self.p)
        else:
            map_items(self.function, <const int64_t*>x, <int64_t*>y, end - begin, <int64_t>self.p)
        return OK


cdef inline int64_t first_outside(const real* x, int64_t count, real low, real high) noexcept nogil:
    """-1 if there is none. The first loop has no branch, so that it goes by vectors."""
    cdef int64_t i
    cdef int inside = 1
    for i in range(count):
        inside &= <int>(low <= x[i]) & <int>(x[i] <= high)
    for i in range(0 if inside else count):
        if not low <= x[i] <= high:
            return i
    return -1


cdef class Within(Kernel):
    """Within(index, low, high, complaint): fails if an item of an input of reals is outside [low, high], or NaN.

    The complaint takes the item's position as %lld.
    """
    cdef int index
    cdef double low, high
    cdef bytes complaint
    cdef const char* text

    def __init__(self, int index, double low, double high, str complaint):
        self.index, self.low, self.high, self.complaint = index, low, high, complaint.encode()
        self.text = self.complaint

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* x = &call.inputs[self.index]
        cdef int64_t at
        if x.dtype == FLOAT32:
            at = first_outside[float](<const float*>x.data, x.size, <float>self.low, <float>self.high)
        else:
            at = first_outside[double](<const double*>x.data, x.size, self.low, self.high)
        return OK if at < 0 else fail(call, self.index, self.text, at, 0)


cdef class RootsOfScales(Kernel):
    """data, scales [rows] -> float32 [rows]: each scale's square root, or 1 for a scale of 0."""

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* scales = &call.inputs[1]
        cdef int64_t i
        cdef double scale
        for i in range(scales.size):
            scale = (<float*>scales.data)[i] if scales.dtype == FLOAT32 else <double>integer_at(scales, i)
            if not scale >= 0:
                return fail(call, 1, "the scale at position %lld is negative or NaN", i, 0)
            (<float*>call.outputs[0].data)[i] = <float>sqrt(scale) if scale else 1
        return OK
