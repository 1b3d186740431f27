# The discrete Fourier transform of any length, in float64, on several lines at once.
# A length with a prime factor above LARGEST_RADIX goes through Bluestein's convolution.

cdef const cl_fourier* fourier = <const cl_fourier*>cpu.table("fourier")


cdef struct Plan:
    int64_t length  # half of a real signal's even length, whose items then count in pairs as complex numbers
    int64_t padded  # the length that `transform` works on
    int64_t lanes
    Complexes roots  # exp(-2 pi i k / padded)
    Complexes chirp  # exp(-pi i k^2 / length), for Bluestein
    Complexes response  # the transform of the chirp's conjugate, over `padded`
    Complexes halves  # exp(-pi i k / length), for such a real signal


cdef inline Complexes complexes(double* memory, int64_t index, int64_t count) noexcept nogil:
    """One of the vectors of `count` numbers that lie in `memory`."""
    return Complexes(memory + 2 * index * count, memory + (2 * index + 1) * count)


cdef inline Complexes moved(Complexes x, int64_t by) noexcept nogil:
    return Complexes(x.real + by, x.imaginary + by)


cdef inline void clear_complexes(Complexes x, int64_t count) noexcept nogil:
    memset(x.real, 0, count * sizeof(double))
    memset(x.imaginary, 0, count * sizeof(double))


cdef inline int64_t padded_length(int64_t length) noexcept nogil:
    cdef int64_t factor, rest = length, padded = 1
    for factor in range(2, LARGEST_RADIX + 1):
        while rest % factor == 0:
            rest //= factor
    while padded < 2 * length - 1:
        padded *= 2
    return length if rest == 1 else padded


cdef inline void transform(const Plan* plan, Complexes* x, Complexes* spare, int64_t lanes) noexcept nogil:
    fourier.transform(plan.roots, plan.padded, lanes, x, spare)


cdef inline void multiply(Complexes x, Complexes factors, int64_t count, int64_t lanes) noexcept nogil:
    """Each row of [count, lanes] by its factor."""
    cdef int64_t row, at
    cdef double c, s
    for row in range(count):
        c, s = factors.real[row], factors.imaginary[row]
        for at in range(row * lanes, (row + 1) * lanes):
            x.real[at], x.imaginary[at] = x.real[at] * c - x.imaginary[at] * s, x.real[at] * s + x.imaginary[at] * c


cdef inline void swap_parts(Complexes* x) noexcept nogil:
    """Before and after a transform, this makes it the inverse one."""
    x.real, x.imaginary = x.imaginary, x.real


cdef void transform_any(const Plan* plan, Complexes* x, Complexes* spare) noexcept nogil:
    if plan.padded == plan.length:
        transform(plan, x, spare, plan.lanes)
        return
    multiply(x[0], plan.chirp, plan.length, plan.lanes)
    transform(plan, x, spare, plan.lanes)
    multiply(x[0], plan.response, plan.padded, plan.lanes)
    swap_parts(x)
    transform(plan, x, spare, plan.lanes)
    swap_parts(x)
    multiply(x[0], plan.chirp, plan.length, plan.lanes)


cdef inline void fill_roots(Complexes roots, int64_t count, int64_t period) noexcept nogil:
    cdef int64_t k
    for k in range(count):
        roots.real[k], roots.imaginary[k] = cos(2 * M_PI * k / period), -sin(2 * M_PI * k / period)


cdef int make_plan(Call* call, Plan* plan, bint is_halved) noexcept nogil:
    """Fills in the tables for its `length`."""
    cdef int64_t k, square = 0, padded = padded_length(plan.length)
    cdef double* memory = <double*>temporary(call, padded, (4 if padded == plan.length else 10) * sizeof(double))
    if memory == NULL:
        return FAILED
    plan.padded, plan.roots, plan.halves = padded, complexes(memory, 0, padded), complexes(memory, 1, padded)
    fill_roots(plan.roots, padded, padded)
    fill_roots(plan.halves, plan.length if is_halved else 0, 2 * plan.length)
    if padded == plan.length:
        return OK
    cdef Complexes spare = complexes(memory, 4, padded)
    plan.chirp, plan.response = complexes(memory, 2, padded), complexes(memory, 3, padded)
    clear_complexes(plan.response, padded)
    for k in range(plan.length):
        plan.chirp.real[k] = cos(M_PI * square / plan.length)
        plan.chirp.imaginary[k] = -sin(M_PI * square / plan.length)
        plan.response.real[k] = plan.response.real[(padded - k) % padded] = plan.chirp.real[k] / padded
        plan.response.imaginary[k] = plan.response.imaginary[(padded - k) % padded] = -plan.chirp.imaginary[k] / padded
        square = (square + 2 * k + 1) % (2 * plan.length)
    transform(plan, &plan.response, &spare, 1)
    return OK


cdef inline void mirror(Complexes x, int64_t length, int64_t lanes) noexcept nogil:
    """Completes a real signal's spectrum from its first half."""
    cdef int64_t k, lane
    for k in range(1, (length + 1) // 2):
        for lane in range(lanes):
            x.real[(length - k) * lanes + lane] = x.real[k * lanes + lane]
            x.imaginary[(length - k) * lanes + lane] = -x.imaginary[k * lanes + lane]


cdef inline void read_line(const floating* items, int64_t count, bint in_pairs, Complexes x,
                           int64_t lanes) noexcept nogil:
    cdef int64_t at
    if not in_pairs:
        for at in range(count):
            x.real[at * lanes] = items[at]
        return
    for at in range(count // 2):
        x.real[at * lanes], x.imaginary[at * lanes] = items[2 * at], items[2 * at + 1]
    if count % 2:
        x.real[count // 2 * lanes] = items[count - 1]


cdef inline void write_line(floating* items, int64_t count, bint in_pairs, Complexes x, int64_t lanes,
                            double scale) noexcept nogil:
    cdef int64_t at
    if not in_pairs:
        for at in range(count):
            items[at] = x.real[at * lanes] * scale
        return
    for at in range(count // 2):
        items[2 * at], items[2 * at + 1] = x.real[at * lanes] * scale, x.imaginary[at * lanes] * scale


cdef class Fourier(Kernel):
    """Fourier(length, inverse, onesided): [lines, any number of items, 1 or 2] -> [lines, items kept, 1 or 2]"""

    cdef int64_t length
    cdef bint inverse, onesided

    def __init__(self, length, bint inverse, bint onesided):
        self.link(&self.length, length)
        self.inverse, self.onesided = inverse, onesided

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* x = call.inputs
        cdef int64_t lines = extent(x, 0, x.rank - 2)
        cdef bint is_halved = not self.inverse and x.shape[x.rank - 1] == 1 and self.length % 2 == 0
        cdef Plan plan
        if lines == 0:
            return OK
        plan.length, plan.lanes = self.length >> is_halved, LANES if lines > 2 else 1
        if make_plan(call, &plan, is_halved):
            return FAILED
        return self.split(call, &plan, (lines + plan.lanes - 1) // plan.lanes, 8 * plan.padded * plan.lanes)

    cdef void load(self, const Array* given, int64_t line, const Plan* plan, Complexes x) noexcept nogil:
        cdef int64_t parts = given.shape[given.rank - 1], size = given.shape[given.rank - 2] * parts
        cdef int64_t wanted = self.length // 2 + 1 if self.inverse and self.onesided else self.length
        cdef int64_t count = min(size, parts * wanted)
        cdef bint in_pairs = parts == 2 or plan.length < self.length
        if given.dtype == FLOAT32:
            read_line(<const float*>given.data + line * size, count, in_pairs, x, plan.lanes)
        else:
            read_line(<const double*>given.data + line * size, count, in_pairs, x, plan.lanes)

    cdef void store(self, Array* y, int64_t line, Complexes x, int64_t lanes) noexcept nogil:
        cdef int64_t parts = y.shape[y.rank - 1], size = y.shape[y.rank - 2] * parts
        cdef double scale = 1.0 / self.length if self.inverse else 1
        if y.dtype == FLOAT32:
            write_line(<float*>y.data + line * size, size, parts == 2, x, lanes, scale)
        else:
            write_line(<double*>y.data + line * size, size, parts == 2, x, lanes, scale)

    cdef void transform_block(self, const Plan* plan, Complexes* x, Complexes* spare) noexcept nogil:
        if self.inverse:
            if self.onesided:
                mirror(x[0], self.length, plan.lanes)
            swap_parts(x)
        transform_any(plan, x, spare)
        if self.inverse:
            swap_parts(x)
        if plan.length < self.length:
            fourier.untangle(plan.halves, plan.length, plan.lanes, x[0], spare[0])
            x[0], spare[0] = spare[0], x[0]
            if not self.onesided:
                mirror(x[0], self.length, plan.lanes)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Plan* plan = <const Plan*>shared
        cdef int64_t block, lane, first, lines = extent(call.inputs, 0, call.inputs[0].rank - 2)
        cdef int64_t size = max(plan.padded, self.length) * plan.lanes + 3 * LANES  # so that they differ in cache sets
        cdef double* memory = <double*>scratch(call, 4 * size * sizeof(double))
        if memory == NULL:
            return FAILED
        cdef Complexes x = complexes(memory, 0, size), spare = complexes(memory, 1, size)
        for block in range(begin, end):
            first = block * plan.lanes
            clear_complexes(x, plan.padded * plan.lanes)
            for lane in range(min(plan.lanes, lines - first)):
                self.load(call.inputs, first + lane, plan, moved(x, lane))
            self.transform_block(plan, &x, &spare)
            for lane in range(min(plan.lanes, lines - first)):
                self.store(call.outputs, first + lane, moved(x, lane), plan.lanes)
        return OK
