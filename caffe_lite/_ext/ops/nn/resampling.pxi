# Resizing one axis of [outer, size, inner] at a time. No output is empty.


cdef class AlongAxis(Kernel):
    """Its `part` takes the output's runs of `inner` items."""

    cdef Stretched axis
    cdef int64_t inner

    def __init__(self, Stretched axis not None, inner):
        self.axis = axis
        self.link(&self.inner, inner)


cdef struct Taps:
    int64_t count  # for each step
    int64_t* indices
    double* weights


cdef class Resample(AlongAxis):
    """Resample(axis, inner, mode, antialias, cubic_a, exclude_outside), with the meanings of ONNX's Resize."""

    cdef int radius  # of the filter: 0 for the nearest item, 1 if it is linear and 2 if it is cubic
    cdef double cubic_a
    cdef bint antialias, exclude_outside

    def __init__(self, axis, inner, str mode, bint antialias, double cubic_a, bint exclude_outside):
        super().__init__(axis, inner)
        self.radius = ("nearest", "linear", "cubic").index(mode)
        self.antialias, self.cubic_a, self.exclude_outside = antialias, cubic_a, exclude_outside

    cdef double weight(self, double distance) noexcept nogil:
        cdef double d = distance, a = self.cubic_a
        if d >= self.radius:
            return 0
        if self.radius == 1:
            return 1 - d
        return ((a + 2) * d - a - 3) * d * d + 1 if d <= 1 else (((d - 5) * d + 8) * d - 4) * a

    cdef void find_taps(self, int64_t step, double shrink, Taps taps) noexcept nogil:
        cdef int64_t* indices = taps.indices + step * taps.count
        cdef double* weights = taps.weights + step * taps.count
        if self.radius == 0:
            indices[0], weights[0] = self.axis.index(step), 1
            return
        cdef double total = 0, at = clipped(self.axis.position(step), -1, self.axis.size)
        cdef int64_t tap, place
        for tap in range(taps.count):
            place = <int64_t>floor(at) + 1 - taps.count // 2 + tap
            indices[tap] = min(max(place, 0), self.axis.size - 1)
            weights[tap] = self.weight(fabs(place - at) * shrink)
            if self.exclude_outside and place != indices[tap]:
                weights[tap] = 0
            total += weights[tap]
        for tap in range(taps.count):
            weights[tap] /= total

    cdef double shrink(self) noexcept nogil:
        return min(self.axis.width() / self.axis.size, 1.0) if self.antialias else 1

    cdef int64_t tap_count(self) noexcept nogil:
        return max(1, 2 * <int64_t>ceil(self.radius / self.shrink()))

    def taps(self):
        """The int64 indices and the float64 weights that make each step, both [steps, taps]."""
        shape = self.axis.steps, self.tap_count()
        found = np.empty(shape, np.int64), np.empty(shape, np.float64)
        cdef int64_t[:, ::1] indices = found[0]
        cdef double[:, ::1] weights = found[1]
        cdef int64_t step
        for step in range(self.axis.steps):
            self.find_taps(step, self.shrink(), Taps(indices.shape[1], &indices[0, 0], &weights[0, 0]))
        return found

    cdef int run(self, Call* call) noexcept nogil:
        cdef double shrink = self.shrink()
        cdef int64_t step, steps = self.axis.steps
        cdef Taps taps
        taps.count = self.tap_count()
        taps.indices = <int64_t*>temporary(call, steps, taps.count * sizeof(int64_t))
        taps.weights = <double*>temporary(call, steps, taps.count * sizeof(double))
        if taps.indices == NULL or taps.weights == NULL:
            return FAILED
        for step in range(steps):
            self.find_taps(step, shrink, taps)
        return self.split(call, &taps, call.outputs[0].size // self.inner, taps.count * (1 + self.inner // 2))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef Taps taps = (<Taps*>shared)[0]
        cdef int64_t inner = self.inner, steps = self.axis.steps, step = begin % steps, at, tap
        cdef const float* x = source(call, 0) + begin // steps * self.axis.size * inner
        cdef float* y = target(call, 0)
        cdef double total
        for at in range(begin, end):
            if inner == 1:
                total = 0
                for tap in range(step * taps.count, (step + 1) * taps.count):
                    total += taps.weights[tap] * x[taps.indices[tap]]
                y[at] = <float>total
            else:
                tap = step * taps.count
                typed.weigh_rows(x, taps.indices + tap, taps.weights + tap, taps.count, y + at * inner, inner)
            step += 1
            if step == steps:
                step, x = 0, x + self.axis.size * inner
        return OK


cdef class Extrapolate(AlongAxis):
    """Extrapolate(axis, inner, value): overwrites the output's steps that lie outside the input."""

    cdef float value

    def __init__(self, axis, inner, float value):
        super().__init__(axis, inner)
        self.value = value

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.outputs[0].size // self.inner, 8 + self.inner // 4)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t at
        for at in range(begin, end):
            if self.axis.leaves(at % self.axis.steps):
                fill_floats(target(call, 0) + at * self.inner, self.inner, self.value)
        return OK
