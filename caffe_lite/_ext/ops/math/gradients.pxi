# The gradient loops that the broadcast and reduce engines don't cover.
from caffe_lite._ext.tables.vector cimport cl_map, cl_vector

cdef const cl_vector* maps = <const cl_vector*>cpu.table("vector")

cdef enum:
    DERIVATIVES = 1024  # how many are worked out at a time, to stay in the first cache


cdef class ChainRule(Kernel):
    """ChainRule(gradient, name, p=0, q=0): input `gradient` times a function (vector.c) of the other input."""

    cdef cl_map function
    cdef cl_binary_function multiply
    cdef int gradient
    cdef float p, q

    def __init__(self, int gradient, str name, float p=0, float q=0):
        self.function, self.multiply = maps.find_map(name.encode()), binary.find(b"gated")
        self.gradient, self.p, self.q = gradient, p, q
        if self.function == NULL:
            raise KeyError(name)

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, ceil_div(call.outputs[0].size, DERIVATIVES), DERIVATIVES // 2)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef float derivatives[DERIVATIVES]
        cdef cl_operands operands = cl_operands(&derivatives[0], NULL, NULL, 1, 0, 0, 0, 1, 1)
        cdef int64_t block, first
        for block in range(begin, end):
            first = block * DERIVATIVES
            operands.b, operands.y = item_at(&call.inputs[self.gradient], first), item_at(&call.outputs[0], first)
            operands.columns = min(call.outputs[0].size - first, <int64_t>DERIVATIVES)
            self.function(<float*>call.inputs[1 - self.gradient].data + first, derivatives, operands.columns,
                          self.p, self.q)
            self.multiply(&operands)
        return OK


cdef inline void fill_prefix(
    number* dx, const number* dy, int64_t divisor, int64_t length, int64_t count, int64_t stride
) noexcept nogil:
    cdef number share
    cdef int64_t place
    if number is float or number is double:
        share = dy[0] / divisor
    else:
        share = dy[0] // divisor
    for place in range(count):
        dx[place * stride] = share if place < length else 0


cdef class SpreadPrefixes(Kernel):
    """SpreadPrefixes(count, inner, mean): dY, lengths [outer, inner] -> [outer, count, inner], in which each item
    of dY, or its share, fills the first `length` places. The rest are 0.
    """

    cdef int64_t count, inner
    cdef bint mean

    def __init__(self, count, inner, bint mean):
        self.link(&self.count, count)
        self.link(&self.inner, inner)
        self.mean = mean

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.inputs[0].size, 8 + self.count)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t at, length, divisor, count = self.count, inner = self.inner
        cdef int dtype = call.inputs[0].dtype
        cdef char* dy
        cdef char* dx
        for at in range(begin, end):
            length = integer_at(&call.inputs[1], at)
            if not 0 <= length <= count:
                return fail(call, -1, "length %lld is not between 0 and %lld", length, count)
            divisor = max(length, 1) if self.mean else 1
            dy, dx = item_at(&call.inputs[0], at), item_at(&call.outputs[0], at // inner * count * inner + at % inner)
            if dtype == FLOAT32:
                fill_prefix(<float*>dx, <const float*>dy, divisor, length, count, inner)
            elif dtype == FLOAT64:
                fill_prefix(<double*>dx, <const double*>dy, divisor, length, count, inner)
            elif dtype == INT32:
                fill_prefix(<int32_t*>dx, <const int32_t*>dy, divisor, length, count, inner)
            else:
                fill_prefix(<int64_t*>dx, <const int64_t*>dy, divisor, length, count, inner)
        return OK
