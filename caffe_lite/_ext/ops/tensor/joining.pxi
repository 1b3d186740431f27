# Concatenating and splitting.

cdef enum:
    BAND = 16384  # the bytes of the whole tensor in one piece of work


cdef class Interleave(Kernel):
    """Interleave(rows, sizes, splitting): each row of the whole tensor is a row of every piece in turn.

    Joining, the pieces are the inputs, and a second output takes `sizes`. Splitting, the pieces are the outputs.
    """

    cdef int64_t* sizes
    cdef int64_t rows
    cdef bint splitting

    def __cinit__(self, rows, sizes, bint splitting):
        self.sizes, self.splitting = <int64_t*>zeroed(len(sizes), sizeof(int64_t)), splitting
        self.link(&self.rows, rows)
        for at, size in enumerate(sizes):
            self.link(&self.sizes[at], size)

    def __dealloc__(self):
        PyMem_Free(self.sizes)

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* whole = call.inputs if self.splitting else call.outputs
        cdef int at
        if not self.splitting and call.output_count > 1:
            for at in range(call.input_count):
                (<int32_t*>call.outputs[1].data)[at] = <int32_t>self.sizes[at]
        return self.split(call, NULL, (whole.size * whole.itemsize + BAND - 1) // BAND, BAND // 8)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* whole = call.inputs if self.splitting else call.outputs
        cdef int64_t nbytes = whole.size * whole.itemsize, width = nbytes // self.rows
        cdef int64_t at = begin * BAND, stop = min(end * BAND, nbytes), row, column, rows, columns
        while at < stop:
            row, column = at // width, at % width
            columns = min(width - column, stop - at)
            rows = max(1, min(stop - at, 4 * BAND) // width) if columns == width else 1
            self.move_block(call, row, rows, column, column + columns)
            at += rows * columns
        return OK

    cdef void move_block(self, Call* call, int64_t row, int64_t rows, int64_t left, int64_t right) noexcept nogil:
        """Moves the bytes from `left` up to `right` of some rows of the whole."""
        cdef const Array* whole = call.inputs if self.splitting else call.outputs
        cdef const Array* pieces = call.outputs if self.splitting else call.inputs
        cdef int64_t width = whole.size * whole.itemsize // self.rows, start = 0, own, first, last
        cdef char* in_whole
        cdef char* in_piece
        cdef int index
        for index in range(call.output_count if self.splitting else call.input_count):
            own = pieces[index].size * whole.itemsize // self.rows
            first, last = max(left, start), min(right, start + own)
            if first < last:
                in_whole = <char*>whole.data + row * width + first
                in_piece = <char*>pieces[index].data + row * own + first - start
                if self.splitting:
                    move_rows(in_piece, own, in_whole, width, rows, last - first)
                else:
                    move_rows(in_whole, width, in_piece, own, rows, last - first)
            start += own


cdef void move_rows(
    char* y, int64_t y_stride, const char* x, int64_t x_stride, int64_t rows, int64_t nbytes
) noexcept nogil:
    cdef int64_t row
    if x == y and (rows == 1 or x_stride == y_stride):  # a piece that was computed in its place
        return
    for row in range(rows):
        move(y + row * y_stride, x + row * x_stride, nbytes)
