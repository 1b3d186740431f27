# The discrete Fourier transform of any length, in float64, on several lines at once.

cdef enum:
    LANES = 4  # lines that lie side by side, so that the innermost loops go by vectors
    LARGEST_RADIX = 61  # a length with a larger prime factor goes through Bluestein's convolution


cdef struct Complexes:
    double* real
    double* imaginary


cdef struct Plan:
    int64_t length
    int64_t padded  # the length that `transform` works on
    int64_t lanes
    Complexes roots  # exp(-2 pi i k / padded)
    Complexes chirp  # exp(-pi i k^2 / length), for Bluestein
    Complexes response  # the transform of the chirp's conjugate, over `padded`


cdef inline Complexes complexes(double* memory, int64_t index, int64_t count) noexcept nogil:
    """One of the vectors of `count` numbers that lie in `memory`."""
    return Complexes(memory + 2 * index * count, memory + (2 * index + 1) * count)


cdef inline Complexes moved(Complexes x, int64_t by) noexcept nogil:
    return Complexes(x.real + by, x.imaginary + by)


cdef inline void clear_complexes(Complexes x, int64_t count) noexcept nogil:
    memset(x.real, 0, count * sizeof(double))
    memset(x.imaginary, 0, count * sizeof(double))


cdef inline int64_t least_factor(int64_t n) noexcept nogil:
    """0 if it is above LARGEST_RADIX."""
    cdef int64_t factor
    for factor in range(2, LARGEST_RADIX + 1):
        if n % factor == 0:
            return factor
    return 0


cdef inline int64_t padded_length(int64_t length) noexcept nogil:
    cdef int64_t rest = length, padded = 1
    while rest > 1 and least_factor(rest):
        rest //= least_factor(rest)
    while padded < 2 * length - 1:
        padded *= 2
    return length if rest == 1 else padded


cdef inline void butterfly(Complexes y, Complexes a, Complexes b, int64_t count, double c, double s) noexcept nogil:
    """The sums, and after them the differences times c + i s."""
    cdef int64_t at
    cdef double u, v
    for at in range(count):
        y.real[at] = a.real[at] + b.real[at]
    for at in range(count):
        y.imaginary[at] = a.imaginary[at] + b.imaginary[at]
    for at in range(count):
        u, v = a.real[at] - b.real[at], a.imaginary[at] - b.imaginary[at]
        y.real[count + at], y.imaginary[count + at] = u * c - v * s, u * s + v * c


cdef inline void add_turned(Complexes y, Complexes x, int64_t count, double c, double s) noexcept nogil:
    cdef int64_t at
    cdef double u, v
    for at in range(count):
        u, v = x.real[at], x.imaginary[at]
        y.real[at] += u * c - v * s
        y.imaginary[at] += u * s + v * c


cdef void transform(const Plan* plan, Complexes* x, Complexes* spare, int64_t lanes) noexcept nogil:
    """Stockham's algorithm on [padded, lanes]. Each pass writes `spare`, and then swaps the two."""
    cdef int64_t radix, j, k, r, root, n = plan.padded, done = 1, run = lanes
    cdef Complexes y
    while n > 1:
        radix = least_factor(n)
        n //= radix
        for j in range(n):
            y = moved(spare[0], run * radix * j)
            if radix == 2:
                butterfly(y, moved(x[0], run * j), moved(x[0], run * (j + n)), run, plan.roots.real[j * done],
                          plan.roots.imaginary[j * done])
                continue
            clear_complexes(y, run * radix)
            for k in range(radix):
                for r in range(radix):
                    root = (j + n * r) * k * done % plan.padded
                    add_turned(moved(y, run * k), moved(x[0], run * (j + n * r)), run, plan.roots.real[root],
                               plan.roots.imaginary[root])
        x[0], spare[0] = spare[0], x[0]
        done, run = done * radix, run * radix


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


cdef int make_plan(Call* call, Plan* plan) noexcept nogil:
    """Fills in the tables for its `length`."""
    cdef int64_t k, square = 0, padded = padded_length(plan.length)
    cdef double* memory = <double*>temporary(call, padded, (2 if padded == plan.length else 8) * sizeof(double))
    if memory == NULL:
        return FAILED
    plan.padded, plan.roots = padded, complexes(memory, 0, padded)
    for k in range(padded):
        plan.roots.real[k], plan.roots.imaginary[k] = cos(2 * M_PI * k / padded), -sin(2 * M_PI * k / padded)
    if padded == plan.length:
        return OK
    cdef Complexes spare = complexes(memory, 3, padded)
    plan.chirp, plan.response = complexes(memory, 1, padded), complexes(memory, 2, padded)
    clear_complexes(plan.response, padded)
    for k in range(plan.length):
        plan.chirp.real[k] = cos(M_PI * square / plan.length)
        plan.chirp.imaginary[k] = -sin(M_PI * square / plan.length)
        plan.response.real[k] = plan.response.real[(padded - k) % padded] = plan.chirp.real[k] / padded
        plan.response.imaginary[k] = plan.response.imaginary[(padded - k) % padded] = -plan.chirp.imaginary[k] / padded
        square = (square + 2 * k + 1) % (2 * plan.length)
    transform(plan, &plan.response, &spare, 1)
    return OK


cdef class Fourier(Kernel):
    """Fourier(length, inverse, onesided): [lines, any number of items, 1 or 2] -> [lines, items kept, 1 or 2]"""

    cdef int64_t length
    cdef bint inverse, mirrors

    def __init__(self, length, bint inverse, bint onesided):
        self.link(&self.length, length)
        self.inverse, self.mirrors = inverse, inverse and onesided

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t lines = extent(call.inputs, 0, call.inputs[0].rank - 2)
        cdef Plan plan
        if lines == 0:
            return OK
        plan.length, plan.lanes = self.length, min(lines, LANES)
        if make_plan(call, &plan):
            return FAILED
        return self.split(call, &plan, (lines + plan.lanes - 1) // plan.lanes, 16 * plan.padded * plan.lanes)

    cdef void load(self, const Array* given, int64_t line, Complexes x, int64_t lanes) noexcept nogil:
        cdef int64_t at, count = given.shape[given.rank - 2], parts = given.shape[given.rank - 1]
        for at in range(min(count, self.length // 2 + 1 if self.mirrors else self.length)):
            x.real[at * lanes] = real_at(given, (line * count + at) * parts)
            if parts == 2:
                x.imaginary[at * lanes] = real_at(given, (line * count + at) * parts + 1)
        for at in range(1, (self.length + 1) // 2 if self.mirrors else 0):
            x.real[(self.length - at) * lanes] = x.real[at * lanes]
            x.imaginary[(self.length - at) * lanes] = -x.imaginary[at * lanes]

    cdef void store(self, Array* y, int64_t line, Complexes x, int64_t lanes) noexcept nogil:
        cdef int64_t at, count = y.shape[y.rank - 2], parts = y.shape[y.rank - 1]
        cdef double scale = 1.0 / self.length if self.inverse else 1
        for at in range(count):
            set_real(y, (line * count + at) * parts, x.real[at * lanes] * scale)
            if parts == 2:
                set_real(y, (line * count + at) * parts + 1, x.imaginary[at * lanes] * scale)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Plan* plan = <const Plan*>shared
        cdef int64_t block, lane, first, size = plan.padded * plan.lanes
        cdef int64_t lines = extent(call.inputs, 0, call.inputs[0].rank - 2)
        cdef double* memory = <double*>scratch(call, 4 * size * sizeof(double))
        if memory == NULL:
            return FAILED
        cdef Complexes x = complexes(memory, 0, size), spare = complexes(memory, 1, size)
        for block in range(begin, end):
            first = block * plan.lanes
            clear_complexes(x, size)
            for lane in range(min(plan.lanes, lines - first)):
                self.load(call.inputs, first + lane, moved(x, lane), plan.lanes)
            if self.inverse:
                swap_parts(&x)
            transform_any(plan, &x, &spare)
            if self.inverse:
                swap_parts(&x)
            for lane in range(min(plan.lanes, lines - first)):
                self.store(call.outputs, first + lane, moved(x, lane), plan.lanes)
        return OK
