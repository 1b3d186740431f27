# Loops that put pixels on another grid. Images are [planes, height, width, depth], and no output is empty.


cdef class Regrid(Kernel):
    """Regrid(height, width, depth, rows, columns, fill=0): y[:, i, j] = x[:, rows[i], columns[j]].

    The indices are int64, and -1 stands for `fill`.
    """

    cdef const int64_t[::1] rows, columns
    cdef int64_t height, width, depth
    cdef int64_t run_start, run_end  # the longest run of columns that are adjacent in the input too
    cdef bint doubling
    cdef float fill

    def __init__(self, int64_t height, int64_t width, int64_t depth, rows, columns, float fill=0):
        cdef int64_t start = 0, at
        self.height, self.width, self.depth, self.fill = height, width, depth, fill
        self.rows, self.columns = rows, columns
        self.doubling = depth == 1 and self.columns.shape[0] == 2 * width
        for at in range(self.columns.shape[0]):
            self.doubling &= self.columns[at] == at // 2
            if self.columns[at] < 0:
                start = at + 1
            elif at > start and self.columns[at] != self.columns[at - 1] + 1:
                start = at
            if at + 1 - start > self.run_end - self.run_start:
                self.run_start, self.run_end = start, at + 1

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t line = self.columns.shape[0] * self.depth
        return self.split(call, NULL, call.outputs[0].size // line, 10 + line // 4)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t line = self.columns.shape[0] * self.depth, at
        cdef int64_t plane = begin // self.rows.shape[0], row = begin % self.rows.shape[0]
        cdef float* y
        for at in range(begin, end):
            y = target(call, 0) + at * line
            if self.rows[row] < 0:
                fill_floats(y, line, self.fill)
            elif at > begin and row and self.rows[row] == self.rows[row - 1]:
                memcpy(y, y - line, line * sizeof(float))
            else:
                self.copy_row(source(call, 0) + (plane * self.height + self.rows[row]) * self.width * self.depth, y)
            row += 1
            if row == self.rows.shape[0]:
                plane, row = plane + 1, 0
        return OK

    cdef inline void copy_row(self, const float* x, float* y) noexcept nogil:
        cdef int64_t at
        cdef float value
        if self.doubling:
            for at in range(self.width):
                value = x[at]
                y[2 * at] = value
                y[2 * at + 1] = value
            return
        self.copy_pixels(x, y, 0, self.run_start)
        if self.run_end:
            memcpy(y + self.run_start * self.depth, x + self.columns[self.run_start] * self.depth,
                   (self.run_end - self.run_start) * self.depth * sizeof(float))
        self.copy_pixels(x, y, self.run_end, self.columns.shape[0])

    cdef inline void copy_pixels(self, const float* x, float* y, int64_t begin, int64_t end) noexcept nogil:
        cdef const int64_t* columns = &self.columns[0]
        cdef int64_t at, depth = self.depth
        cdef float fill = self.fill
        if depth == 1:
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


cdef class Bilinear(Kernel):
    """Bilinear(height, width, depth, rows, row_shares, columns, column_shares).

    An output row lies after the input row `rows[i]`, by the float32 `row_shares[i]` of the way to the next one, if
    there is a next one. Likewise for the columns.
    """

    cdef const int64_t[::1] rows, columns
    cdef const float[::1] row_shares, column_shares
    cdef int64_t height, width, depth

    def __init__(self, int64_t height, int64_t width, int64_t depth, rows, row_shares, columns, column_shares):
        self.height, self.width, self.depth = height, width, depth
        self.rows, self.row_shares, self.columns, self.column_shares = rows, row_shares, columns, column_shares

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t line = self.columns.shape[0] * self.depth
        return self.split(call, NULL, call.outputs[0].size // line, 10 + line)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t depth = self.depth, line = self.width * depth, at, row, column, left
        cdef float* blended = <float*>cpu.scratch((line + depth) * sizeof(float))  # with its last pixel twice
        cdef const float* x
        cdef float* y
        cdef float share
        if blended == NULL:
            return out_of_memory(call, (line + depth) * sizeof(float))
        for at in range(begin, end):
            row = at % self.rows.shape[0]
            x = source(call, 0) + (at // self.rows.shape[0] * self.height + self.rows[row]) * line
            y = target(call, 0) + at * self.columns.shape[0] * depth
            blend(x, x + line if self.rows[row] + 1 < self.height else x, self.row_shares[row], blended, line)
            memcpy(blended + line, blended + line - depth, depth * sizeof(float))
            for column in range(self.columns.shape[0]):
                left, share = self.columns[column], self.column_shares[column]
                if depth == 1:
                    blend(blended + left, blended + left + 1, share, y + column, 1)
                else:
                    blend(blended + left * depth, blended + (left + 1) * depth, share, y + column * depth, depth)
        return OK


cdef inline void blend(const float* a, const float* b, float share, float* y, int64_t count) noexcept nogil:
    cdef float rest = 1 - share
    cdef int64_t at
    for at in range(count):
        y[at] = rest * a[at] + share * b[at]


cdef class NarrowTranspose(Kernel):
    """NarrowTranspose(rows, columns): transposes each matrix of x [..., rows, columns], one of whose sizes is 2 to 4.

    Square tiles would be mostly empty.
    """

    cdef int64_t length, pieces
    cdef int planes
    cdef bint from_planes

    def __init__(self, int64_t rows, int64_t columns):
        self.planes, self.length, self.from_planes = min(rows, columns), max(rows, columns), rows < columns
        self.pieces = (self.length + PIECE - 1) // PIECE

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
