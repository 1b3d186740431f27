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


cdef class LogSoftmax(RowKernel):
    """LogSoftmax(rows, width)"""

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t at = begin * self.width
        norm.log_softmax(source(call, 0) + at, target(call, 0) + at, end - begin, self.width)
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
    MOST_LANES = 16
    LONGEST_SHORT_ROW = 1024
    FLOATS_TOGETHER = 4096  # of short rows, which stay in L1


@cython.final
cdef class RowNorm(RowKernel):
    """RowNorm(rows, width, epsilon, centered, affine): x, gamma, beta -> LayerNorm's outputs, or else RMSNorm's."""

    cdef double epsilon
    cdef bint centered, affine

    def __init__(self, rows, width, double epsilon, bint centered, bint affine):
        super().__init__(rows, width)
        self.epsilon, self.centered, self.affine = epsilon, centered, affine

    cdef void note_statistics(self, Call* call, int64_t row, double mean, double deviation) noexcept nogil:
        if target(call, 1):
            target(call, 1)[row] = <float>(mean if self.centered else 1 / deviation)
        if target(call, 2):
            target(call, 2)[row] = <float>deviation

    cdef void one_row(self, Call* call, int64_t row, const float* gamma, const float* beta) noexcept nogil:
        cdef const float* x = source(call, 0) + row * self.width
        cdef cl_moments moments = cl_moments(self.width, 0, 0)
        if self.centered:
            moments = norm.moments(x, 1, 0, self.width)
        else:
            moments.squares = norm.sum_of_squares(x, self.width)
        cdef double deviation = sqrt(variance_of(moments) + self.epsilon)
        norm.standardize(x, target(call, 0) + row * self.width, self.width, moments.mean, 1 / deviation, gamma, beta)
        self.note_statistics(call, row, moments.mean, deviation)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const float* gamma = source(call, 1) if self.affine else NULL
        cdef const float* beta = source(call, 2) if self.affine else NULL
        cdef float[MOST_LANES] means, deviations
        cdef int64_t row, count
        cdef unsigned left_out
        if not 0 < self.width <= LONGEST_SHORT_ROW:
            for row in range(begin, end):
                self.one_row(call, row, gamma, beta)
            return OK
        while begin < end:
            count = min(end - begin, FLOATS_TOGETHER // self.width // 4 * 4, <int64_t>norm.lanes)
            left_out = norm.standardize_rows(
                source(call, 0) + begin * self.width, target(call, 0) + begin * self.width, <int>count, self.width,
                self.centered, <float>self.epsilon, gamma, beta, means, deviations)
            for row in range(count):
                if left_out >> row & 1:
                    self.one_row(call, begin + row, gamma, beta)
                else:
                    self.note_statistics(call, begin + row, means[row], deviations[row])
            begin += count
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
