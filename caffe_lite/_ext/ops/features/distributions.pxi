# Loops that describe how the float32 or float64 values of all inputs are spread.


cdef inline double value_at(const Array* array, int64_t at, bint magnitudes) noexcept nogil:
    return fabs(real_at(array, at)) if magnitudes else real_at(array, at)


cdef inline double set_real(Array* array, int64_t at, double value) noexcept nogil:
    """Gives the value as it was stored."""
    if array.dtype == FLOAT32:
        (<float*>array.data)[at] = <float>value
    else:
        (<double*>array.data)[at] = value
    return real_at(array, at)


cdef int64_t count_values(Call* call) noexcept nogil:
    cdef int64_t count = 0
    cdef int index
    for index in range(call.input_count):
        count += call.inputs[index].size
    return count


cdef class FittedHistogram(Kernel):
    """FittedHistogram(logarithmic, start, magnitudes): X+ -> edges [bins + 1], counts [bins + 1]"""

    cdef bint logarithmic, magnitudes
    cdef double start

    def __init__(self, bint logarithmic, double start, bint magnitudes):
        self.logarithmic, self.start, self.magnitudes = logarithmic, start, magnitudes

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t at, bins = call.outputs[0].size - 1
        cdef double x, low = INFINITY, high = -INFINITY
        cdef int index
        clear(&call.outputs[0])
        clear(&call.outputs[1])
        for index in range(call.input_count):
            for at in range(call.inputs[index].size):
                x = value_at(&call.inputs[index], at, self.magnitudes)
                if not isfinite(x):
                    return fail(call, index, "item %lld is not finite", at, 0)
                low, high = min(low, x), max(high, x)
        if low > high:
            return OK
        if self.logarithmic:
            low, high = max(low, self.start), max(high, self.start)
        if low == high:
            for at in range(bins + 1):
                set_real(call.outputs, at, low)
            (<int64_t*>call.outputs[1].data)[0] = count_values(call)
            return OK
        cdef double* edges = <double*>temporary(call, bins + 1, sizeof(double))
        if edges == NULL:
            return FAILED
        self.find_edges(call.outputs, low, high, edges)
        for index in range(call.input_count):
            self.count(&call.inputs[index], edges, bins, <int64_t*>call.outputs[1].data)
        return OK

    cdef void find_edges(self, Array* stored, double low, double high, double* edges) noexcept nogil:
        """The last edge lies a ten-thousandth of the range above `high`, and no less than one float above it."""
        cdef int64_t at, bins = stored.size - 1
        cdef double edge, share, end = min(high + (high * 1e-4 - low * 1e-4), DBL_MAX)
        cdef double first = log(low) if self.logarithmic else low, last = log(end) if self.logarithmic else end
        edges[0] = set_real(stored, 0, low)
        for at in range(1, bins):
            share = <double>at / bins
            edge = first * (1 - share) + last * share
            edges[at] = set_real(stored, at, min(max(exp(edge) if self.logarithmic else edge, edges[at - 1]), end))
        edge = nextafterf(<float>high, INFINITY) if stored.dtype == FLOAT32 else nextafter(high, INFINITY)
        edges[bins] = set_real(stored, bins, max(end, edge))

    cdef void count(self, const Array* values, const double* edges, int64_t bins, int64_t* counts) noexcept nogil:
        """Even bins are guessed, and searched for only where rounding makes the guess wrong."""
        cdef int64_t at, found
        cdef double x, guess, density = bins / (edges[bins] - edges[0])
        for at in range(values.size):
            x = value_at(values, at, self.magnitudes)
            guess = (x - edges[0]) * density
            found = <int64_t>guess if 0 <= guess < bins else 0
            if self.logarithmic or not (edges[found] <= x < edges[found + 1]):
                found = bin_of(edges, bins, x)
            counts[found] += 1


cdef class Quantile(Kernel):
    """Quantile(share, magnitudes): X+, not all empty -> the least value that `share` of the values don't exceed

    It is selected by its key, from the highest byte to the lowest.
    """

    cdef float share
    cdef bint magnitudes

    def __init__(self, float share, bint magnitudes):
        self.share, self.magnitudes = share, magnitudes

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t at, count = count_values(call), filled = 0
        cdef double* values = <double*>temporary(call, count, sizeof(double))
        cdef int index, shift
        if values == NULL:
            return FAILED
        for index in range(call.input_count):
            for at in range(call.inputs[index].size):
                values[filled + at] = value_at(&call.inputs[index], at, self.magnitudes)
            filled += call.inputs[index].size
        # The product is rounded to float32, as the share was: 0.1 of 10 values is 1 of them.
        cdef int64_t rank = count if self.share == 1 else <int64_t>ceil(<float>(<double>self.share * count))
        rank = min(max(rank, 1), count) - 1
        for shift in range(56, -1, -8):
            count = keep_bucket(values, count, shift, &rank)
        set_real(call.outputs, 0, values[0])
        return OK


cdef int64_t keep_bucket(double* values, int64_t count, int shift, int64_t* rank) noexcept nogil:
    """Keeps the values whose keys have the same byte as the one of this rank. Gives their count, and its new rank."""
    cdef int64_t[256] sizes
    cdef int64_t at, kept = 0
    cdef uint64_t digit = 0
    memset(sizes, 0, sizeof(sizes))
    for at in range(count):
        sizes[key_of_real(values[at]) >> shift & 255] += 1
    while rank[0] >= sizes[digit]:
        rank[0] -= sizes[digit]
        digit += 1
    if sizes[digit] == count:
        return count
    for at in range(count):
        value = values[kept] = values[at]
        kept += key_of_real(value) >> shift & 255 == digit
    return kept
