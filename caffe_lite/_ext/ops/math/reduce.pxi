# Reductions of a tensor seen as [outer, count, inner] to [outer, inner].
from caffe_lite._ext.tables.reduce cimport (
    CL_EACH_ITEM, CL_EACH_TOTAL, CL_LONGEST_LOCATED, CL_MAX_TOTALS, cl_fold, cl_reduce, cl_term,
)

cdef const cl_reduce* reductions = <const cl_reduce*>cpu.table("reduce")
cdef const cl_term* scaled_square = reductions.find("scaled_square")

cdef enum:
    ADD, MAX, MIN

cdef enum:
    TILE_ITEMS = 1 << 14  # the items that a tile of short rows covers
    CHUNK_ITEMS = 1 << 16  # the least that is worth a partial total
    ENOUGH_TILES = 64
    LANES = 16

# A float sum of squares outside these bounds has overflowed or lost terms, and is redone on scaled items.
cdef double SMALLEST_SQUARES = 2.0 ** -80, SCALE_UP = 2.0 ** 90, SCALE_DOWN = 2.0 ** -70

# Real for float32 and float64 items, and whole for integers.
cdef union Total:
    double real
    int64_t whole

ctypedef fused wide:
    double
    int64_t


cdef inline int total_dtype(const Array* x) noexcept nogil:
    return FLOAT64 if x.dtype in (FLOAT32, FLOAT64) else INT64


cdef inline bint is_nan(double x) noexcept nogil:
    return x != x


cdef inline bint are_finite(const double* x, int64_t count) noexcept nogil:
    """By their bits, which vectorizes: only an exponent of all ones carries into the sign."""
    cdef uint64_t bits, carries = 0, lowest = <uint64_t>1 << 52
    cdef int64_t i
    for i in range(count):
        memcpy(&bits, x + i, sizeof(bits))
        carries |= (bits & 0x7FF * lowest) + lowest
    return not carries >> 63


cdef inline void fold_items(
    int function, bint square, const number* x, int64_t stride, int64_t count, int64_t width, wide* totals
) noexcept nogil:
    """totals[i] = the ADD, MAX or MIN of x[j * stride + i], for j below `count`, which is positive."""
    cdef int64_t i, j
    cdef wide item
    for i in range(width):
        totals[i] = 0 if function == ADD else <wide>x[i]
    for j in range(count):
        if function == ADD and not square:
            for i in range(width):
                totals[i] += <wide>x[j * stride + i]
            continue
        for i in range(width):
            item = <wide>x[j * stride + i]
            if square:
                totals[i] += item * item
            elif is_nan(item) or (item > totals[i] if function == MAX else item < totals[i]):
                totals[i] = item


cdef void fold_plainly(
    int function, bint square, int dtype, const void* x, int64_t stride, int64_t count, int64_t width, Total* totals
) noexcept nogil:
    if dtype == FLOAT32:
        fold_items(function, square, <const float*>x, stride, count, width, <double*>totals)
    elif dtype == FLOAT64:
        fold_items(function, square, <const double*>x, stride, count, width, <double*>totals)
    elif dtype == INT32:
        fold_items(function, square, <const int32_t*>x, stride, count, width, <int64_t*>totals)
    else:
        fold_items(function, square, <const int64_t*>x, stride, count, width, <int64_t*>totals)


cdef void fold_row(int function, bint square, const Array* x, int64_t at, int64_t count, Total* total) noexcept nogil:
    """`fold_plainly` for one contiguous run. A long one goes as LANES columns, which don't wait for each other."""
    cdef Total lanes[LANES + 1]
    cdef int64_t rest = count % LANES
    if function != ADD and total_dtype(x) == INT64:
        total.whole = typed.extreme(item_at(x, at), x.dtype, count, function == MAX)
        return
    if count < 2 * LANES:
        fold_plainly(function, square, x.dtype, item_at(x, at), 1, count, 1, total)
        return
    fold_plainly(function, square, x.dtype, item_at(x, at), LANES, count // LANES, LANES, lanes)
    if rest:
        fold_plainly(function, square, x.dtype, item_at(x, at + count - rest), 1, rest, 1, &lanes[LANES])
    fold_plainly(function, False, total_dtype(x), lanes, 1, LANES + (rest > 0), 1, total)


cdef void store_totals(const Total* totals, int64_t width, double divisor, Array* y, int64_t at) noexcept nogil:
    cdef const double* reals = <const double*>totals
    cdef double factor = 1 / divisor
    cdef float* floats = <float*>item_at(y, at)
    cdef int64_t i, whole
    if y.dtype == FLOAT32:
        for i in range(width):
            floats[i] = <float>(reals[i] * factor)
    elif y.dtype == FLOAT64:
        for i in range(width):
            (<double*>y.data)[at + i] = reals[i] / divisor
    else:
        for i in range(width):
            whole = totals[i].whole if divisor <= 1 else totals[i].whole // <int64_t>divisor
            if y.dtype == INT32:
                (<int32_t*>y.data)[at + i] = <int32_t>whole
            else:
                (<int64_t*>y.data)[at + i] = whole


cdef class Reduce(Kernel):
    """Reduce(term, outer, count, inner, items=1, scale=1): ops/engines/reduction.py builds it, for positive sizes.

    Each total is divided by `items` and multiplied by `scale`.

    A tile is a run of outputs. Where there are few tiles, `count` is cut into chunks, so that threads can share the
    work; the cuts depend on the shape alone.
    """

    cdef const cl_term* term
    cdef int function
    cdef bint square, norm, is_sum, is_deviation, mean
    cdef double scale, divisor
    cdef int64_t outer, count, inner, items
    cdef int64_t line, width, across, tiles  # `across` tiles of up to `width` outputs cover each `line` of outputs
    cdef int64_t chunk, chunks

    def __init__(self, str term, outer, count, inner, items=1, double scale=1):
        self.norm, self.square = term == "norm", term == "square"
        self.is_sum, self.is_deviation = term == "sum", term == "deviation"
        self.term = reductions.find(("square" if self.norm else term).encode())
        if self.term == NULL:
            raise KeyError(term)
        self.function = MAX if term == "max" else MIN if term == "min" else ADD
        self.scale = scale
        self.link(&self.outer, outer)
        self.link(&self.count, count)
        self.link(&self.inner, inner)
        self.link(&self.items, items)
        self.reshape()

    cdef void reshape(self) noexcept nogil:
        cdef int64_t outer = self.outer, count = self.count, inner = self.inner
        self.divisor = self.items / self.scale
        self.line = outer if inner == 1 else inner
        cdef int64_t widest = min(ceil_div(TILE_ITEMS, count), CL_MAX_TOTALS) if inner == 1 else CL_MAX_TOTALS
        self.width = min(self.line, widest)
        self.across = ceil_div(self.line, self.width)
        self.tiles = outer * inner // self.line * self.across
        self.chunk = count
        if self.tiles < ENOUGH_TILES:
            self.chunk = min(count, max(ceil_div(CHUNK_ITEMS, self.width), ceil_div(count * self.tiles, ENOUGH_TILES)))
        self.chunks = ceil_div(count, self.chunk)

    cdef int run(self, Call* call) noexcept nogil:
        cdef Total totals[CL_MAX_TOTALS]
        cdef Total* partials = NULL  # [chunks, outputs]
        cdef int64_t piece, first, width, outputs = self.outer * self.inner
        cdef int dtype = total_dtype(&call.inputs[0])
        if self.chunks > 1:
            partials = <Total*>temporary(call, self.chunks * outputs, sizeof(Total))
            if partials == NULL:
                return FAILED
        self.split(call, partials, self.tiles * self.chunks, 1 + self.width * (self.chunk + 8) // 4)
        for piece in range(ceil_div(outputs, CL_MAX_TOTALS) if partials else 0):
            first = piece * CL_MAX_TOTALS
            width = min(outputs - first, <int64_t>CL_MAX_TOTALS)
            fold_plainly(self.function, False, dtype, partials + first, outputs, self.chunks, width, totals)
            self.finish(call, totals, first, width)
        return OK

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef Total totals[CL_MAX_TOTALS]
        cdef int64_t task, tile, chunk, first, width, start
        for task in range(begin, end):
            tile, chunk = task // self.chunks, task % self.chunks
            first = tile // self.across * self.line + tile % self.across * self.width
            width, start = min(self.width, self.line - first % self.line), chunk * self.chunk
            self.fold(call, first, width, start, min(self.chunk, self.count - start), totals)
            if shared:
                memcpy(<Total*>shared + chunk * self.outer * self.inner + first, totals, width * sizeof(Total))
            else:
                self.finish(call, totals, first, width)
        return OK

    cdef void fold(
        self, Call* call, int64_t first, int64_t width, int64_t start, int64_t count, Total* totals
    ) noexcept nogil:
        """The totals of `count` items from `start` on, for `width` outputs from `first` on."""
        cdef const Array* x = &call.inputs[0]
        cdef int64_t i, at = (first // self.inner * self.count + start) * self.inner + first % self.inner
        cdef const float* b = NULL
        if x.dtype == FLOAT32:
            if self.term.operand in (CL_EACH_ITEM, CL_EACH_TOTAL):
                b = <float*>call.inputs[1].data + (at if self.term.operand == CL_EACH_ITEM else first)
            self.fold_floats(self.term, <float*>x.data + at, b, count, width, <double*>totals)
            if self.norm:
                self.mend_squares(<float*>x.data + at, count, width, <double*>totals)
            elif (self.mean or self.items > 1) and (self.is_sum or self.square or self.is_deviation):
                self.mend_overflow(<float*>x.data + at, b, count, width, <double*>totals)
        elif self.inner > 1:
            fold_plainly(self.function, self.square, x.dtype, item_at(x, at), self.inner, count, width, totals)
        else:
            for i in range(width):
                fold_row(self.function, self.square, x, at + i * self.count, count, totals + i)

    cdef inline void fold_floats(
        self, const cl_term* term, const float* a, const float* b, int64_t count, int64_t width, double* totals
    ) noexcept nogil:
        cdef cl_fold function = term.rows if self.inner == 1 else term.columns
        function(a, b, self.count if self.inner == 1 else self.inner, count, width, totals)

    cdef void mend_squares(self, const float* x, int64_t count, int64_t width, double* totals) noexcept nogil:
        """Redoes the run of outputs that holds all of the doubtful sums."""
        cdef float scales[CL_MAX_TOTALS]
        cdef int64_t i, first = 0
        while first < width and SMALLEST_SQUARES <= totals[first] < INFINITY:
            first += 1
        if first == width:
            return
        while SMALLEST_SQUARES <= totals[width - 1] < INFINITY:
            width -= 1
        for i in range(first, width):
            scales[i] = SCALE_UP if totals[i] < SMALLEST_SQUARES else SCALE_DOWN if totals[i] == INFINITY else 1
        x += first * self.count if self.inner == 1 else first
        self.fold_floats(scaled_square, x, &scales[first], count, width - first, totals + first)
        for i in range(first, width):
            totals[i] /= <double>scales[i] * scales[i]

    cdef void mend_overflow(
        self, const float* x, const float* means, int64_t count, int64_t width, double* totals
    ) noexcept nogil:
        """Redoes in float64 each total that is not finite, since its mean may be."""
        cdef int64_t i, j, apart = self.count if self.inner == 1 else 1
        cdef double item
        if are_finite(totals, width):
            return
        for i in range(width):
            if fabs(totals[i]) < INFINITY:
                continue
            totals[i] = 0
            for j in range(count):
                item = <double>x[i * apart + j * self.inner] - (means[i] if self.is_deviation else 0)
                totals[i] += item if self.is_sum else item * item

    cdef void finish(self, Call* call, Total* totals, int64_t first, int64_t width) noexcept nogil:
        cdef double* reals = <double*>totals
        cdef int64_t i
        if self.norm:
            for i in range(width):
                reals[i] = sqrt(reals[i])
        store_totals(totals, width, self.divisor, &call.outputs[0], first)


cdef class ReducePrefixes(Reduce):
    """ReducePrefixes(term, outer, count, inner, mean): X, lengths [outer * inner] -> a total of each output's first
    `length` items, or 0 if there are none. `count` may be 0.
    """

    cdef int64_t limit

    def __init__(self, str term, outer, count, inner, bint mean):
        super().__init__(term, outer, count if count else 1, inner)
        self.mean = mean
        self.link(&self.limit, count)

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, self.outer * self.inner, 8 + self.count // 2)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* x = &call.inputs[0]
        cdef int64_t at, length
        cdef Total total
        for at in range(begin, end):
            length, total.whole = integer_at(&call.inputs[1], at), 0
            if not 0 <= length <= self.limit:
                return fail(call, 1, "length %lld is not between 0 and %lld", length, self.limit)
            if length and self.inner == 1:
                self.fold(call, at, 1, 0, length, &total)
            elif length:
                fold_plainly(self.function, False, x.dtype,
                             item_at(x, at // self.inner * self.count * self.inner + at % self.inner),
                             self.inner, length, 1, &total)
            store_totals(&total, 1, max(length, 1) if self.mean else 1, &call.outputs[0], at)
        return OK


cdef enum:
    LOCATED_TOGETHER = 512  # lines
    SHORT_LINE = 12  # items; a search that stops early mispredicts its end


cdef inline void locate_together(
    const number* x, const number* wanted, int64_t* y, int32_t count, int64_t step, int64_t lines, int64_t apart
) noexcept nogil:
    """Without a branch, from the last item to the first. A line with a NaN wants one."""
    cdef int32_t[LOCATED_TOGETHER] found
    cdef int32_t index, differs
    cdef int64_t at
    cdef number item
    memset(found, 0, lines * sizeof(int32_t))
    for index in range(count - 1, -1, -1):
        for at in range(lines):
            item = x[index * step + at * apart]
            differs = -((item != wanted[at]) & (not is_nan(item)))
            found[at] = found[at] & differs | index & ~differs
    for at in range(lines):
        y[at] = found[at]


cdef inline int64_t locate_one(const number* x, number wanted, int64_t count, int64_t step) noexcept nogil:
    cdef int64_t index = 0
    if is_nan(wanted):
        while index < count - 1 and not is_nan(x[index * step]):
            index += 1
    else:
        while index < count - 1 and x[index * step] != wanted:
            index += 1
    return index


cdef inline void locate(
    const number* x, const number* wanted, int64_t* y, int64_t count, int64_t inner, int64_t at, int64_t end
) noexcept nogil:
    cdef const number* line
    cdef int64_t lines
    while at < end:
        line = x + at * count if inner == 1 else x + at // inner * count * inner + at % inner
        lines = min(end - at, <int64_t>LOCATED_TOGETHER)
        if inner == 1 and count <= SHORT_LINE:
            locate_together(line, wanted + at, y + at, <int32_t>count, 1, lines, count)
        elif inner >= 4 and count <= INT32_MAX:
            lines = min(lines, inner - at % inner)
            locate_together(line, wanted + at, y + at, <int32_t>count, inner, lines, 1)
        else:
            lines, y[at] = 1, locate_one(line, wanted[at], count, inner)
        at += lines


cdef class Locate(Kernel):
    """Locate(count, inner): X [outer, count, inner], wanted [outer, inner] -> where each first occurs, even a NaN."""

    cdef int64_t count, inner

    def __init__(self, count, inner):
        self.link(&self.count, count)
        self.link(&self.inner, inner)

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.outputs[0].size, 4 + self.count // 2)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef void* x = call.inputs[0].data
        cdef void* wanted = call.inputs[1].data
        cdef int64_t* y = <int64_t*>call.outputs[0].data
        if call.inputs[0].dtype == FLOAT32 and self.inner == 1 and 4 < self.count <= CL_LONGEST_LOCATED:
            reductions.locate_in_rows(<const float*>x + begin * self.count, <const float*>wanted + begin, self.count,
                                      end - begin, y + begin)
        elif call.inputs[0].dtype == FLOAT32:
            locate(<const float*>x, <const float*>wanted, y, self.count, self.inner, begin, end)
        elif call.inputs[0].dtype == FLOAT64:
            locate(<const double*>x, <const double*>wanted, y, self.count, self.inner, begin, end)
        elif call.inputs[0].dtype == INT32:
            locate(<const int32_t*>x, <const int32_t*>wanted, y, self.count, self.inner, begin, end)
        else:
            locate(<const int64_t*>x, <const int64_t*>wanted, y, self.count, self.inner, begin, end)
        return OK
