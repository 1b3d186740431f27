# Running totals and products along an axis.


cdef inline void cumulate(
    number* y, const number* x, int64_t count, int64_t inner, bint multiplies, bint exclusive, bint reverse
) noexcept nogil:
    """Over `count` rows of `inner` items."""
    cdef int64_t row, at, step = -inner if reverse else inner
    cdef number total
    if reverse:
        x, y = x + (count - 1) * inner, y + (count - 1) * inner
    for at in range(inner):
        y[at] = <number>multiplies if exclusive else x[at]
    if not exclusive and count > 1:
        x += step
    if inner == 1:
        total = y[0]
        for row in range(count - 1):
            total = total * x[row * step] if multiplies else total + x[row * step]
            y[(row + 1) * step] = total
        return
    for row in range(count - 1):
        if multiplies:
            for at in range(inner):
                y[step + at] = y[at] * x[at]
        else:
            for at in range(inner):
                y[step + at] = y[at] + x[at]
        x, y = x + step, y + step


cdef class Cumulate(Kernel):
    """Cumulate(axis, multiplies, exclusive, reverse)"""

    cdef int axis
    cdef bint multiplies, exclusive, reverse

    def __init__(self, int axis, bint multiplies, bint exclusive, bint reverse):
        self.axis, self.multiplies, self.exclusive, self.reverse = axis, multiplies, exclusive, reverse

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t block = extent(&call.inputs[0], self.axis, call.inputs[0].rank)
        return self.split(call, NULL, call.inputs[0].size // block if block else 0, block)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* x = &call.inputs[0]
        cdef int64_t outer, count = x.shape[self.axis], inner = extent(x, self.axis + 1, x.rank)
        cdef char* target
        cdef const char* source
        for outer in range(begin, end):
            target = <char*>call.outputs[0].data + outer * count * inner * x.itemsize
            source = <const char*>x.data + outer * count * inner * x.itemsize
            if x.dtype == FLOAT32:
                cumulate(<float*>target, <float*>source, count, inner, self.multiplies, self.exclusive, self.reverse)
            elif x.dtype == FLOAT64:
                cumulate(<double*>target, <double*>source, count, inner, self.multiplies, self.exclusive, self.reverse)
            elif x.dtype == INT32:
                cumulate(<int32_t*>target, <int32_t*>source, count, inner, self.multiplies, self.exclusive,
                         self.reverse)
            else:
                cumulate(<int64_t*>target, <int64_t*>source, count, inner, self.multiplies, self.exclusive,
                         self.reverse)
        return OK


cdef inline void multiply_rows(
    number* y, const number* x, int64_t count, int64_t inner, int64_t begin, int64_t end
) noexcept nogil:
    cdef int64_t outer, row, at
    cdef number a, b, c, d
    while inner == 1 and begin + 4 <= end:  # four products, which don't wait for each other
        a = b = c = d = 1
        for at in range(begin * count, (begin + 1) * count):
            a, b, c, d = a * x[at], b * x[at + count], c * x[at + 2 * count], d * x[at + 3 * count]
        y[begin], y[begin + 1], y[begin + 2], y[begin + 3] = a, b, c, d
        begin += 4
    for at in range(begin * inner, end * inner):
        y[at] = 1
    for outer in range(begin, end):
        for row in range(outer * count, (outer + 1) * count):
            combine(y + outer * inner, x + row * inner, inner, MULTIPLY)


cdef class Product(Kernel):
    """Product(first, end): over the axes from `first` up to `end`."""

    cdef int first, end

    def __init__(self, int first, int end):
        self.first, self.end = first, end

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* x = &call.inputs[0]
        return self.split(call, NULL, extent(x, 0, self.first) if call.outputs[0].size else 0,
                          extent(x, self.first, x.rank))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* x = &call.inputs[0]
        cdef void* y = call.outputs[0].data
        cdef int64_t count = extent(x, self.first, self.end), inner = extent(x, self.end, x.rank)
        if x.dtype == FLOAT32:
            multiply_rows(<float*>y, <const float*>x.data, count, inner, begin, end)
        elif x.dtype == FLOAT64:
            multiply_rows(<double*>y, <const double*>x.data, count, inner, begin, end)
        elif x.dtype == INT32:
            multiply_rows(<int32_t*>y, <const int32_t*>x.data, count, inner, begin, end)
        else:
            multiply_rows(<int64_t*>y, <const int64_t*>x.data, count, inner, begin, end)
        return OK
