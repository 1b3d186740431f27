# Ramps and random fills.


cdef inline void ramp(real* y, real start, real step, int64_t begin, int64_t end) noexcept nogil:
    cdef int64_t at
    for at in range(begin, end):
        y[at] = start + <real>at * step


cdef class Ramp(Kernel):
    """Ramp(start, step): output[i] = start + i * step. They are floats for an output of floats, and else sizes."""

    cdef int64_t start, step
    cdef double real_start, real_step

    def __init__(self, start, step):
        if isinstance(start, float):
            self.real_start, self.real_step = start, step
        else:
            self.link(&self.start, start)
            self.link(&self.step, step)

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.outputs[0].size, 1)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* y = &call.outputs[0]
        if y.dtype == FLOAT32:
            ramp(<float*>y.data, <float>self.real_start, <float>self.real_step, begin, end)
        elif y.dtype == FLOAT64:
            ramp(<double*>y.data, self.real_start, self.real_step, begin, end)
        else:
            typed.ramp(<char*>y.data + begin * y.itemsize, y.dtype, self.start + begin * self.step, self.step,
                       end - begin)
        return OK


cdef class Draws(Kernel):
    """Fills its output from a stream; `part` is given a pointer to this run's key."""

    cdef int64_t[::1] stream

    cdef int run(self, Call* call) noexcept nogil:
        cdef uint64_t key = next_key(&self.stream[0])
        return self.split(call, &key, call.outputs[0].size, 4)


cdef class Uniform(Draws):
    """Uniform(stream, low, high), in float32 or float16."""

    cdef double low, high

    def __init__(self, stream, double low, double high):
        self.stream, self.low, self.high = stream, low, high

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef uint64_t key = (<uint64_t*>shared)[0]
        cdef int64_t at
        cdef float drawn
        for at in range(begin, end):
            drawn = <float>(self.low + (self.high - self.low) * random_unit(key, at))
            if call.outputs[0].dtype == FLOAT32:
                (<float*>call.outputs[0].data)[at] = drawn
            else:
                (<uint16_t*>call.outputs[0].data)[at] = cl_float_to_half(drawn)
        return OK


cdef class Gaussian(Draws):
    """Gaussian(stream, mean, deviation), in float32, by Marsaglia's polar method: one point gives two items."""

    cdef double mean, deviation

    def __init__(self, stream, double mean, double deviation):
        self.stream, self.mean, self.deviation = stream, mean, deviation

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef float* y = <float*>call.outputs[0].data
        cdef int64_t pair
        cdef uint64_t bits
        cdef double u, v, square, scale
        for pair in range(begin // 2, (end + 1) // 2):
            bits = random_bits((<uint64_t*>shared)[0], pair)
            while True:
                u, v = (<int32_t>bits + 0.5) / 2147483648.0, (<int32_t>(bits >> 32) + 0.5) / 2147483648.0
                square = u * u + v * v
                if square < 1:
                    break
                bits = random_bits(bits, pair)
            scale = self.deviation * sqrt(-2 * log(square) / square)
            if 2 * pair >= begin:
                y[2 * pair] = <float>(self.mean + u * scale)
            if 2 * pair + 1 < end:
                y[2 * pair + 1] = <float>(self.mean + v * scale)
        return OK


cdef class UniformIntegers(Draws):
    """UniformIntegers(stream, low, high), both included, in int32 or int64."""

    cdef int64_t low
    cdef uint64_t span
    cdef uint64_t last_fair  # bits above this would favour the low values

    def __init__(self, stream, low, high):
        self.stream, self.low, self.span = stream, low, high - low
        self.last_fair = UINT64_MAX - (<object>UINT64_MAX + 1) % (high - low + 1)

    cdef inline int64_t draw(self, uint64_t key, uint64_t index) noexcept nogil:
        cdef uint64_t bits = random_bits(key, index)
        while bits > self.last_fair:
            bits = random_bits(bits, index)
        return <int64_t>(<uint64_t>self.low + (bits if self.span == UINT64_MAX else bits % (self.span + 1)))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t at
        for at in range(begin, end):
            set_integer(call.outputs, at, self.draw((<uint64_t*>shared)[0], at))
        return OK


cdef struct IntegerSet:
    int64_t* values
    uint8_t* taken
    uint64_t mask


cdef inline bint add_to(IntegerSet* seen, int64_t value) noexcept nogil:
    """False if the value was there already."""
    cdef uint64_t slot = random_bits(value, 0) & seen.mask
    while seen.taken[slot]:
        if seen.values[slot] == value:
            return False
        slot = (slot + 1) & seen.mask
    seen.values[slot], seen.taken[slot] = value, True
    return True


cdef class DistinctIntegers(UniformIntegers):
    """As UniformIntegers, with no repeats and none of the values of a second input."""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t at, value, wanted = call.outputs[0].size, excluded = 0, slots = 2
        cdef int64_t avoided = call.inputs[1].size if call.input_count > 1 else 0
        cdef uint64_t key = next_key(&self.stream[0]), draws = 0
        while slots < 2 * (wanted + avoided):
            slots *= 2
        cdef int64_t* memory = <int64_t*>temporary(call, slots, sizeof(int64_t) + 1)
        if memory == NULL:
            return FAILED
        cdef IntegerSet seen = IntegerSet(memory, <uint8_t*>(memory + slots), slots - 1)
        memset(seen.taken, 0, slots)
        for at in range(avoided):
            value = integer_at(&call.inputs[1], at)
            if <uint64_t>value - <uint64_t>self.low <= self.span:
                excluded += add_to(&seen, value)
        if wanted and <uint64_t>(wanted + excluded - 1) > self.span:
            return fail(call, -1, "%lld distinct values are wanted, but there are only %lld to draw from",
                        wanted, self.span + 1 - excluded)
        at = 0
        while at < wanted:
            value = self.draw(key, draws)
            draws += 1
            set_integer(call.outputs, at, value)
            at += add_to(&seen, value)
        return OK
