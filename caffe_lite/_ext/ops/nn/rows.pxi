# Loops over the rows of a tensor seen as a matrix.


cdef class RowKernel(Kernel):
    """A base for x [rows, width], whose `part` takes rows."""

    cdef int64_t rows, width

    def __init__(self, rows, width):
        self.link(&self.rows, rows)
        self.link(&self.width, width)

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, self.rows if self.width or call.output_count > 1 else 0, 10 + self.width // 2)


cdef class Softmax(RowKernel):
    """Softmax(rows, width)"""

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t at = begin * self.width
        norm.softmax(source(call, 0) + at, target(call, 0) + at, end - begin, self.width)
        return OK


cdef class Gate(RowKernel):
    """Gate(rows, width): x [rows, 2, width] -> the first half times the sigmoid of the second."""

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const float* x
        cdef int64_t row
        for row in range(begin, end):
            x = source(call, 0) + 2 * row * self.width
            norm.gate(x, x + self.width, target(call, 0) + row * self.width, self.width)
        return OK


cdef enum:
    ROWS_TOGETHER = 4


cdef class RowNorm(RowKernel):
    """RowNorm(rows, width, epsilon, centered, affine): x, gamma, beta -> LayerNorm's outputs, or else RMSNorm's."""

    cdef double epsilon
    cdef bint centered, affine

    def __init__(self, rows, width, double epsilon, bint centered, bint affine):
        super().__init__(rows, width)
        self.epsilon, self.centered, self.affine = epsilon, centered, affine

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const float* gamma = source(call, 1) if self.affine else NULL
        cdef const float* beta = source(call, 2) if self.affine else NULL
        cdef const float* x = source(call, 0)
        cdef cl_moments[ROWS_TOGETHER] moments
        cdef double[ROWS_TOGETHER] deviations
        cdef int64_t i, count, at
        while begin < end:  # each stage for several rows, so that their waits overlap
            count, at = min(end - begin, <int64_t>ROWS_TOGETHER), begin * self.width
            if self.centered:
                norm.row_moments(x + at, count, self.width, moments)
            else:
                for i in range(count):
                    moments[i] = cl_moments(self.width, 0, norm.sum_of_squares(x + at + i * self.width, self.width))
            for i in range(count):
                deviations[i] = sqrt(variance_of(moments[i]) + self.epsilon)
            for i in range(count):
                norm.standardize(
                    x + at, target(call, 0) + at, self.width, moments[i].mean, 1 / deviations[i], gamma, beta)
                if target(call, 1):
                    target(call, 1)[begin] = <float>(moments[i].mean if self.centered else 1 / deviations[i])
                if target(call, 2):
                    target(call, 2)[begin] = <float>deviations[i]
                begin += 1
                at += self.width
        return OK


cdef enum:
    COLUMNS = 512  # in one piece of UnitNorm's work


cdef class UnitNorm(Kernel):
    """UnitNorm(length, inner, p, least): divides x [outer, length, inner] by its Lp norms along the middle axis."""

    cdef int64_t length, inner, strips
    cdef int p
    cdef double least

    def __init__(self, length, inner, int p, double least):
        self.p, self.least = p, least
        self.link(&self.length, length)
        self.link(&self.inner, inner)
        self.link(&self.strips, (inner + COLUMNS - 1) // COLUMNS)

    cdef int run(self, Call* call) noexcept nogil:
        if call.inputs[0].size == 0:
            return OK
        cdef int64_t outer = call.inputs[0].size // (self.length * self.inner)
        return self.split(call, NULL, outer * self.strips, 10 + self.length * min(self.inner, COLUMNS) // 2)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t piece, left, at = begin * self.length
        if self.inner == 1:
            norm.unit_rows(source(call, 0) + at, target(call, 0) + at, end - begin, self.length, self.p, self.least)
            return OK
        for piece in range(begin, end):
            left = piece % self.strips * COLUMNS
            at = piece // self.strips * self.length * self.inner + left
            norm.unit_columns(source(call, 0) + at, target(call, 0) + at, self.length, self.inner,
                              min(COLUMNS, self.inner - left), self.p, self.least)
        return OK


cdef class Drop(Kernel):
    """Drop(ratio, stream): x -> y, mask?, as Dropout in training."""

    cdef float ratio
    cdef int64_t[::1] stream

    def __init__(self, float ratio, int64_t[::1] stream):
        self.ratio, self.stream = ratio, stream

    cdef int run(self, Call* call) noexcept nogil:
        cdef uint64_t key = next_key(&self.stream[0])
        return self.split(call, &key, call.inputs[0].size, 2)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const float* x = source(call, 0)
        cdef float* y = target(call, 0)
        cdef uint8_t* mask = <uint8_t*>target(call, 1)
        cdef uint64_t key = (<uint64_t*>shared)[0]
        cdef float ratio = self.ratio
        cdef float[2] factors = [0, 1 / (1 - ratio)]  # a table, since a branch here cannot be predicted
        cdef int64_t at
        cdef uint8_t kept
        for at in range(begin, end):
            kept = random_unit(key, at) >= ratio
            y[at] = x[at] * factors[kept]
            if mask:
                mask[at] = kept
        return OK
