# Loops that place each value of a column among that column's sorted boundaries, and other maps of dense features.


# Up to CL_BAND rows of one searched column.
cdef struct Band:
    int64_t row, search  # the first row, and which of the searches this is
    int64_t offset, size  # of the search's bounds
    int rows
    float x[CL_BAND]
    int32_t below[CL_BAND]


cdef class Search(Kernel):
    """Search(width, columns, lengths, bounds): the base of loops over a float32 input, seen as rows of `width`.

    Search i places the values of `columns[i]` among the next `lengths[i]` bounds. All of these are trusted.
    """

    cdef const int64_t[::1] columns, offsets
    cdef const float[::1] bounds
    cdef int64_t width

    def __init__(self, int64_t width, columns, lengths, bounds):
        self.width, self.columns, self.bounds = width, np.array(columns, np.int64), np.array(bounds, np.float32)
        self.offsets = np.cumsum(np.append([0], lengths), dtype=np.int64)

    cdef int run(self, Call* call) noexcept nogil:
        if call.outputs[0].size == 0:
            return OK
        cdef int64_t rows = call.inputs[0].size // self.width
        return self.split(call, NULL, (rows + CL_BAND - 1) // CL_BAND, 2 * CL_BAND * self.columns.shape[0])

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t at, search, width = self.width, rows = call.inputs[0].size // width
        cdef const float* x
        cdef int row
        cdef Band band
        memset(band.x, 0, sizeof(band.x))
        for at in range(begin, end):
            band.row, band.rows = at * CL_BAND, <int>min(CL_BAND, rows - at * CL_BAND)
            for search in range(self.columns.shape[0]):
                band.search, band.offset = search, self.offsets[search]
                band.size = self.offsets[search + 1] - band.offset
                x = <const float*>call.inputs[0].data + band.row * width + self.columns[search]
                for row in range(band.rows):
                    band.x[row] = x[row * width]
                kernels.count_below(&self.bounds[band.offset], band.size, band.x, band.below)
                self.emit(&band, call.outputs[0].data)
        return OK

    cdef void emit(self, const Band* band, void* output) noexcept nogil:
        pass


cdef class Buckets(Search):
    """Buckets(..., nan_is_last): the int32 number of bounds below each value."""

    cdef bint nan_is_last

    def __init__(self, width, columns, lengths, bounds, bint nan_is_last):
        super().__init__(width, columns, lengths, bounds)
        self.nan_is_last = nan_is_last

    cdef void emit(self, const Band* band, void* output) noexcept nogil:
        cdef int64_t row, rows = band.rows, width = self.columns.shape[0]
        cdef int32_t* y = <int32_t*>output + band.row * width + band.search
        cdef int32_t for_nan = <int32_t>band.size if self.nan_is_last else 0
        for row in range(rows):
            y[row * width] = band.below[row] if band.x[row] == band.x[row] else for_nan


cdef class BucketsOneHot(Search):
    """A row of float32 flags, one for each bucket of each search. A value on equal bounds takes their middle."""

    cdef void emit(self, const Band* band, void* output) noexcept nogil:
        cdef int64_t row, end, width = self.bounds.shape[0] + self.columns.shape[0]
        cdef float* y = <float*>output + band.row * width
        if band.search == 0:
            memset(y, 0, band.rows * width * sizeof(float))
        for row in range(band.rows):
            end = band.below[row]
            while end < band.size and not band.x[row] < self.bounds[band.offset + end]:
                end += 1
            y[row * width + band.offset + band.search + (band.below[row] + end) // 2] = 1


cdef class Piecewise(Search):
    """Piecewise(..., pieces, complement): a function that is linear between the bounds, and constant outside.

    Each search has one more row of `pieces` than bounds: (origin, value there, slope, value on the piece's upper
    bound). With `complement` there are two columns, and the first becomes 1 less the second.
    """

    cdef const double[:, ::1] pieces
    cdef bint complement

    def __init__(self, width, columns, lengths, bounds, pieces, bint complement=False):
        super().__init__(width, columns, lengths, bounds)
        self.pieces, self.complement = np.ascontiguousarray(pieces, np.float64), complement

    cdef void emit(self, const Band* band, void* output) noexcept nogil:
        cdef float* y = <float*>output + band.row * self.width + self.columns[band.search]
        cdef const double* piece
        cdef int64_t row, below
        cdef float x
        for row in range(band.rows):
            x, below = band.x[row], band.below[row]
            piece = &self.pieces[band.offset + band.search + below, 0]
            if below < band.size and x == self.bounds[band.offset + below]:
                x = piece[3]
            elif 0 < below < band.size:
                x = piece[1] + piece[2] * (x - piece[0])
            elif x == x:
                x = piece[1]
            y[row * self.width] = x
            if self.complement:
                y[row * self.width - 1] = 1 - x


cdef class Histogram(Kernel):
    """Histogram(edges): counts the items of all inputs that lie in each [edge, next edge)."""

    cdef const double[::1] edges

    def __init__(self, edges):
        self.edges = np.array(edges, np.float64)

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t* counts = <int64_t*>call.outputs[0].data
        cdef const double* edges = &self.edges[0]
        cdef int64_t index, at, bins = call.outputs[0].size
        cdef double x
        memset(counts, 0, bins * sizeof(int64_t))
        for index in range(call.input_count):
            for at in range(call.inputs[index].size):
                x = real_at(&call.inputs[index], at)
                counts[bin_of(edges, bins, x)] += (edges[0] <= x) & (x < edges[bins])
        return OK


cdef class EvenHistogram(Kernel):
    """EvenHistogram(low, high, totals): x -> counts, and `totals` after adding them to it."""

    cdef float low, high
    cdef int64_t[::1] totals

    def __init__(self, float low, float high, totals):
        self.low, self.high, self.totals = low, high, totals

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t* counts = <int64_t*>call.outputs[0].data
        cdef int64_t at, buckets = call.outputs[0].size - 2
        cdef float x, place, width = (self.high - self.low) / buckets
        memset(counts, 0, (buckets + 2) * sizeof(int64_t))
        for at in range(call.inputs[0].size):
            x = (<const float*>call.inputs[0].data)[at]
            place = (x - self.low) / width
            if x < self.low:
                counts[0] += 1
            elif x >= self.high:
                counts[buckets + 1] += 1
            elif x == x:
                counts[1 + <int64_t>place if place < <double>buckets else buckets] += 1
        for at in range(buckets + 2):
            self.totals[at] += counts[at]
            (<int64_t*>call.outputs[1].data)[at] = self.totals[at]
        return OK


cdef class BoxCox(Kernel):
    """x [rows, width], powers [width], shifts [width] -> y"""

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.inputs[0].shape[0] if call.inputs[0].size else 0, 2 * call.inputs[1].size)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t row, at, width = call.inputs[1].size
        cdef double x, power
        for row in range(begin, end):
            if call.inputs[0].dtype == FLOAT32:
                kernels.box_cox(<const float*>call.inputs[0].data + row * width, <const float*>call.inputs[1].data,
                                <const float*>call.inputs[2].data, <float*>call.outputs[0].data + row * width, width)
                continue
            for at in range(width):
                x = real_at(&call.inputs[0], row * width + at) + real_at(&call.inputs[2], at)
                x, power = log(CL_BOX_COX_FLOOR if x < CL_BOX_COX_FLOOR else x), real_at(&call.inputs[1], at)
                (<double*>call.outputs[0].data)[row * width + at] = expm1(power * x) / power if power else x
        return OK
