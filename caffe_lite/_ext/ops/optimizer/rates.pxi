# Learning rates.


cdef class Lars(Kernel):
    """Lars(offset, least): param, grad, weight decay, trust, greatest rate -> rate"""

    cdef double offset, least

    def __init__(self, double offset, double least):
        self.offset, self.least = offset, least

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t block, blocks = (call.inputs[0].size + BLOCK - 1) // BLOCK
        cdef double* squares = <double*>temporary(call, 2 * blocks, sizeof(double))
        cdef double of_param = 0, of_grad = 0, rate = 1
        if squares == NULL or self.split(call, squares, blocks, BLOCK // 4):
            return FAILED
        for block in range(blocks):
            of_param += squares[2 * block]
            of_grad += squares[2 * block + 1]
        if of_param > 0:
            rate = scalar(call, 3) / (sqrt(of_grad / of_param) + scalar(call, 2) + self.offset)
        (<float*>call.outputs[0].data)[0] = fmax(fmin(rate, scalar(call, 4)), self.least)
        return OK

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t block, index, count
        for block in range(begin, end):
            count = min(BLOCK, call.inputs[0].size - block * BLOCK)
            for index in range(2):
                (<double*>shared)[2 * block + index] = sum_of_squares(
                    <const float*>call.inputs[index].data + block * BLOCK, count)
        return OK


cdef double sum_of_squares(const float* x, int64_t count) noexcept nogil:
    cdef double total = kernels.sum_of_squares(x, count)
    cdef int64_t at
    if isinf(total):
        total = 0
        for at in range(count):
            total += <double>x[at] * x[at]
    return total


cdef class AdaptRate(Kernel):
    """AdaptRate(alpha, normalized): rate, grad, step -> the next rate"""

    cdef double alpha
    cdef bint normalized

    def __init__(self, double alpha, bint normalized):
        self.alpha, self.normalized = alpha, normalized

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* grad = &call.inputs[1]
        cdef const Array* step = &call.inputs[2]
        cdef double rate = scalar(call, 0), change = dot(<const float*>grad.data, <const float*>step.data, grad.size)
        if self.normalized:
            change *= rate / (fmax(sqrt(squares_of(grad)), 1e-12) * fmax(sqrt(squares_of(step)), 1e-12))
        output_floats(call, 0)[0] = rate - self.alpha * change
        return OK


# The curves that schedules are made of; ops/optimizer/schedules.py says what their coefficients mean.
cdef enum:
    LINE, STAIRS, POWER, SQUARE_WAVE, TRIANGLE_WAVE, COSINE_WAVE

CURVES = {"line": LINE, "stairs": STAIRS, "power": POWER, "square_wave": SQUARE_WAVE, "triangle_wave": TRIANGLE_WAVE,
          "cosine_wave": COSINE_WAVE}


cdef double cosine_wave(double t, double low, double high, double period, double growth, double decay) noexcept nogil:
    cdef double done = floor(t / period), start = done * period
    if growth != 1:
        # The nudge keeps rounding from putting a period's first iteration at the end of the one before.
        done = floor(log(1 + (t + 1e-3) / period * (growth - 1)) / log(growth))
        start, period = period * (pow(growth, done) - 1) / (growth - 1), period * pow(growth, done)
    return pow(decay, done) * (low + (high - low) * (1 + cos(M_PI * (t - start) / period)) / 2)


cdef double curve_at(int curve, double t, const double* c) noexcept nogil:
    cdef double done
    if curve == LINE:
        return c[0] + c[1] * t
    if curve == STAIRS:
        return pow(c[0], floor(t / c[1]))
    if curve == POWER:
        return pow(fmax(1 + c[0] * t, 0), c[1])
    if curve == COSINE_WAVE:
        return cosine_wave(t, c[0], c[1], c[2], c[3], c[4])
    done = floor(t / c[0])
    if curve == SQUARE_WAVE:
        return c[2] if t - done * c[0] < c[1] else 1 - c[2]
    return 1 + (c[1] - 1) * (1 - fabs(2 * (t / c[0] - done) - 1)) * pow(c[2], done)


cdef class Schedule(Kernel):
    """Schedule(pieces): iteration -> rate, by the last piece that has started.

    A row of `pieces` holds the start, origin, floor, scale, curve and five coefficients.
    """

    cdef const double[:, ::1] pieces

    def __init__(self, pieces):
        self.pieces = pieces

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t iteration = integer_at(&call.inputs[0], 0), at = self.pieces.shape[0] - 1
        while at > 0 and self.pieces[at, 0] > iteration:
            at -= 1
        cdef const double* piece = &self.pieces[at, 0]
        cdef double value = curve_at(<int>piece[4], iteration - piece[1], piece + 5)
        (<float*>call.outputs[0].data)[0] = piece[3] * (piece[2] if value < piece[2] else value)
        return OK


cdef class Increment(Kernel):
    """Increment(tally=None): ..., iteration -> the next one, for an int64 tensor of one item.

    It also counts its runs in the tally's first item, which other threads may share.
    """

    cdef int64_t[::1] tally
    cdef bint tallies

    def __init__(self, tally=None):
        self.tally, self.tallies = tally, tally is not None

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t iteration = (<const int64_t*>call.inputs[call.input_count - 1].data)[0]
        if iteration < 0:
            return fail(call, NONE, "the iteration is negative", 0, 0)
        if iteration == INT64_MAX:
            return fail(call, NONE, "%lld + 1 overflows int64", iteration, 0)
        (<int64_t*>call.outputs[0].data)[0] = iteration + 1
        if self.tallies:
            cpu.take_ticket(&self.tally[0])
        return OK
