# Rotary position embedding.

cdef inline const float* strided_row(
    const float* data, const cl_strides* strides, int64_t batch, int64_t head, int64_t row
) noexcept nogil:
    return data + strides.start + batch * strides.batch + head * strides.head + row * strides.row


cdef class Rotary(Kernel):
    """Rotary(shape, strides): x, cos, sin -> x * cos + [-second half of x, first half] * sin.

    `shape` is the result's [batch, heads, rows, items]. `strides` has the fields of a cl_strides for each input.
    """

    cdef int64_t shape[4]
    cdef cl_strides strides[3]

    def __init__(self, shape, strides):
        for at in range(4):
            self.link(&self.shape[at], shape[at])
        for at in range(3):
            link_strides(self, &self.strides[at], strides[at])

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, self.shape[0] * self.shape[1], self.shape[2] * self.shape[3])

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t index, batch, head, row, at, rows = self.shape[2], half = self.shape[3] // 2
        cdef float* y = target(call, 0) + begin * rows * 2 * half
        cdef const float* x
        cdef const float* cosines
        cdef const float* sines
        for index in range(begin, end):
            batch, head = index // self.shape[1], index % self.shape[1]
            for row in range(rows):
                x = strided_row(source(call, 0), &self.strides[0], batch, head, row)
                cosines = strided_row(source(call, 1), &self.strides[1], batch, head, row)
                sines = strided_row(source(call, 2), &self.strides[2], batch, head, row)
                for at in range(half):
                    y[at] = x[at] * cosines[at] - x[at + half] * sines[at]
                for at in range(half, 2 * half):
                    y[at] = x[at] * cosines[at] + x[at - half] * sines[at]
                y += 2 * half
        return OK
