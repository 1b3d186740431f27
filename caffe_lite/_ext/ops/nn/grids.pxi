# Loops that put pixels on another grid. Images are [planes, height, width, depth], and no output is empty.


cdef class GridKernel(Kernel):
    """A base for kernels that take their rows and columns from two Positions, whose tables last for one run."""

    cdef Positions down, across
    cdef int64_t depth
    cdef int64_t* rows
    cdef int64_t* columns

    def __init__(self, Positions down not None, Positions across not None, depth):
        self.down, self.across = down, across
        self.link(&self.depth, depth)

    cdef int allocate_tables(self, Call* call) noexcept nogil:
        self.rows = <int64_t*>temporary(call, self.down.steps + self.across.steps, sizeof(int64_t))
        if self.rows == NULL:
            return FAILED
        self.columns = self.rows + self.down.steps
        return OK


cdef class Regrid(GridKernel):
    """Regrid(down, across, depth, fill=0): each pixel is a copy of another, or else `fill`."""

    cdef int64_t run_start, run_end  # the longest run of columns that are adjacent in the input too
    cdef bint doubling, fills
    cdef float fill

    def __init__(self, down, across, depth, float fill=0):
        super().__init__(down, across, depth)
        self.fill = fill

    cdef void find_shortcuts(self) noexcept nogil:
        cdef int64_t start = 0, at
        self.doubling = self.depth == 1 and self.across.steps == 2 * self.across.size
        self.run_start, self.run_end, self.fills = 0, 0, False
        for at in range(self.across.steps):
            self.doubling &= self.columns[at] == at // 2
            if self.columns[at] < 0:
                start, self.fills = at + 1, True
            elif at > start and self.columns[at] != self.columns[at - 1] + 1:
                start = at
            if at + 1 - start > self.run_end - self.run_start:
                self.run_start, self.run_end = start, at + 1

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t line = self.across.steps * self.depth
        if self.allocate_tables(call):
            return FAILED
        self.down.write(self.rows)
        self.across.write(self.columns)
        self.find_shortcuts()
        return self.split(call, NULL, call.outputs[0].size // line, 10 + line // 4)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t line = self.across.steps * self.depth, pitch = self.across.size * self.depth, at
        cdef int64_t plane = begin // self.down.steps, row = begin % self.down.steps
        cdef float* y
        for at in range(begin, end):
            y = target(call, 0) + at * line
            if self.rows[row] < 0:
                fill_floats(y, line, self.fill)
            elif at > begin and row and self.rows[row] == self.rows[row - 1]:
                memcpy(y, y - line, line * sizeof(float))
            else:
                self.copy_row(source(call, 0) + (plane * self.down.size + self.rows[row]) * pitch, y)
            row += 1
            if row == self.down.steps:
                plane, row = plane + 1, 0
        return OK

    cdef inline void copy_row(self, const float* x, float* y) noexcept nogil:
        cdef int64_t at
        cdef float value
        if self.doubling:
            for at in range(self.across.size):
                value = x[at]
                y[2 * at] = value
                y[2 * at + 1] = value
            return
        self.copy_pixels(x, y, 0, self.run_start)
        if self.run_end:
            memcpy(y + self.run_start * self.depth, x + self.columns[self.run_start] * self.depth,
                   (self.run_end - self.run_start) * self.depth * sizeof(float))
        self.copy_pixels(x, y, self.run_end, self.across.steps)

    cdef inline void copy_pixels(self, const float* x, float* y, int64_t begin, int64_t end) noexcept nogil:
        cdef const int64_t* columns = self.columns
        cdef int64_t at, depth = self.depth
        cdef float fill = self.fill
        if depth == 1:
            while begin + 4 <= end and not self.fills:
                y[begin], y[begin + 1], y[begin + 2], y[begin + 3] = (
                    x[columns[begin]], x[columns[begin + 1]], x[columns[begin + 2]], x[columns[begin + 3]])
                begin += 4
            for at in range(begin, end):
                y[at] = fill if columns[at] < 0 else x[columns[at]]
            return
        for at in range(begin, end):
            if columns[at] < 0:
                fill_floats(y + at * depth, depth, fill)
            else:
                memcpy(y + at * depth, x + columns[at] * depth, depth * sizeof(float))


cdef inline void fill_floats(float* y, int64_t count, float value) noexcept nogil:
    cdef int64_t at
    for at in range(count):
        y[at] = value


cdef class Bilinear(GridKernel):
    """Bilinear(down, across, depth): each pixel is a blend of four."""

    cdef float* row_shares  # of the row after `rows[i]`, if there is one
    cdef float* column_shares

    cdef int find_blends(self, Call* call) noexcept nogil:
        self.row_shares = <float*>temporary(call, self.down.steps + self.across.steps, sizeof(float))
        if self.row_shares == NULL or self.allocate_tables(call):
            return FAILED
        self.column_shares = self.row_shares + self.down.steps
        self.down.write_blends(self.rows, self.row_shares)
        self.across.write_blends(self.columns, self.column_shares)
        return OK

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t line = self.across.steps * self.depth
        return self.find_blends(call) or self.split(call, NULL, call.outputs[0].size // line, 10 + line)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        """Blending along a row is the slower way, so that is done on whichever image has fewer rows."""
        cdef int64_t line = self.across.size * self.depth, stretched = self.across.steps * self.depth, at, row
        cdef bint along_first = self.down.steps > self.down.size
        cdef int64_t floats = 2 * stretched if along_first else line
        cdef float* upper = <float*>cpu.scratch(floats * sizeof(float))
        if upper == NULL:
            return out_of_memory(call, floats * sizeof(float))
        cdef float* lower = upper + floats // 2
        cdef const float* x
        cdef const float* below
        cdef const float* in_upper = NULL
        cdef const float* in_lower = NULL
        for at in range(begin, end):
            row = at % self.down.steps
            x = source(call, 0) + (at // self.down.steps * self.down.size + self.rows[row]) * line
            below = x + line if self.rows[row] + 1 < self.down.size else x
            if not along_first:
                blend(x, below, self.row_shares[row], upper, line)
                self.stretch(upper, target(call, 0) + at * stretched)
                continue
            if x != in_upper and x == in_lower:
                upper, lower, in_upper, in_lower = lower, upper, in_lower, in_upper
            if x != in_upper:
                self.stretch(x, upper)
            if below != in_lower:
                self.stretch(below, lower)
            in_upper, in_lower = x, below
            blend(upper, lower, self.row_shares[row], target(call, 0) + at * stretched, stretched)
        return OK

    cdef void stretch(self, const float* x, float* y) noexcept nogil:
        cdef int64_t depth = self.depth, last = self.across.size - 1, column, left, right
        cdef const int64_t* columns = self.columns
        cdef const float* shares = self.column_shares
        for column in range(self.across.steps):
            left = columns[column]
            right = min(left + 1, last)
            if depth == 1:
                blend(x + left, x + right, shares[column], y + column, 1)
            else:
                blend(x + left * depth, x + right * depth, shares[column], y + column * depth, depth)


cdef inline void blend(const float* a, const float* b, float share, float* y, int64_t count) noexcept nogil:
    cdef float rest = 1 - share
    cdef int64_t at
    for at in range(count):
        y[at] = rest * a[at] + share * b[at]


cdef class NarrowTranspose(Kernel):
    """NarrowTranspose(rows, columns): transposes each matrix of x [..., rows, columns], one of whose sizes is 2 to 4.

    Square tiles would be mostly empty.
    """

    cdef int64_t rows, columns, length, pieces
    cdef int planes
    cdef bint from_planes

    def __init__(self, rows, columns):
        self.link(&self.rows, rows)
        self.link(&self.columns, columns)
        self.reshape()

    cdef void reshape(self) noexcept nogil:
        self.planes, self.length = <int>min(self.rows, self.columns), max(self.rows, self.columns)
        self.from_planes, self.pieces = self.rows < self.columns, (self.length + PIECE - 1) // PIECE

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t matrices = call.inputs[0].size // (self.planes * self.length)
        return self.split(call, NULL, matrices * self.pieces, 5 + self.planes * min(self.length, PIECE) // 4)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t start = begin // self.pieces * self.planes * self.length, first = begin % self.pieces * PIECE
        cdef const float* x = source(call, 0) + start
        cdef float* y = target(call, 0) + start
        cdef int64_t count
        for _ in range(end - begin):
            count = min(PIECE, self.length - first)
            if self.from_planes:
                patches.interleave(x + first, self.length, y + first * self.planes, count, self.planes)
            else:
                patches.deinterleave(x + first * self.planes, y + first, self.length, count, self.planes)
            first += count
            if first == self.length:
                x, y, first = x + self.planes * self.length, y + self.planes * self.length, 0
        return OK
