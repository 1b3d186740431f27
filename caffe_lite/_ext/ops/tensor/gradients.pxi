# Putting gradients back in the places that their values were taken from.

cdef enum:
    SLABS = 8


cdef inline void add_rows(
    real* dx, const real* dy, const int64_t* positions, int64_t count, int64_t width, int64_t low, int64_t high
) noexcept nogil:
    """Makes the rows of dx from `low` up to `high`, each the sum of the rows of dy that name it."""
    cdef int64_t at, column
    cdef real* row
    memset(dx + low * width, 0, (high - low) * width * sizeof(real))
    if width == 1:
        for at in range(count):
            if low <= positions[at] < high:
                dx[positions[at]] += dy[at]
        return
    for at in range(count):
        if low <= positions[at] < high:
            row = dx + positions[at] * width
            for column in range(width):
                row[column] += dy[at * width + column]


cdef class GatherGradient(Kernel):
    """GatherGradient(axis, wrap, match_outer): data, indices, dY [outer, k, inner] -> [outer, n, inner]

    Threads divide the output, so that each sum is made in one order.
    """

    cdef int axis
    cdef bint wrap, match_outer

    def __init__(self, int axis, bint wrap, bint match_outer):
        self.axis, self.wrap, self.match_outer = axis, wrap, match_outer

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* dx = &call.outputs[0]
        if dx.size == 0:
            return OK
        cdef const int64_t* positions = checked_indices(call, 1, dx.shape[self.axis], self.wrap)
        if positions == NULL:
            return FAILED
        cdef int64_t slabs = extent(dx, 0, self.axis) * SLABS
        return self.split(call, <void*>positions, slabs, 1 + (dx.size + call.inputs[2].size) // (2 * slabs))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* dx = &call.outputs[0]
        cdef const Array* indices = &call.inputs[1]
        cdef int64_t rows = dx.shape[self.axis], width = extent(dx, self.axis + 1, dx.rank), outer, low, high
        cdef int64_t count = extent(indices, self.axis if self.match_outer else 0, indices.rank)
        cdef const int64_t* positions
        for outer in range(begin // SLABS, (end + SLABS - 1) // SLABS):
            low = rows * max(begin - outer * SLABS, 0) // SLABS
            high = rows * min(end - outer * SLABS, <int64_t>SLABS) // SLABS
            positions = <const int64_t*>shared + (outer * count if self.match_outer else 0)
            if dx.dtype == FLOAT32:
                add_rows(<float*>dx.data + outer * rows * width, <float*>call.inputs[2].data + outer * count * width,
                         positions, count, width, low, high)
            else:
                add_rows(<double*>dx.data + outer * rows * width, <double*>call.inputs[2].data + outer * count * width,
                         positions, count, width, low, high)
        return OK


cdef class MaskGradient(Kernel):
    """mask [n], dY [k, ...] -> [n, ...], with zeros in the rows that the mask dropped"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* dy = &call.inputs[1]
        cdef const uint8_t* mask = <const uint8_t*>call.inputs[0].data
        cdef int64_t row, kept = 0, nbytes = row_size(dy) * dy.itemsize
        clear(&call.outputs[0])
        for row in range(call.inputs[0].size):
            if mask[row]:
                if kept < dy.shape[0]:
                    move(<char*>call.outputs[0].data + row * nbytes, <const char*>dy.data + kept * nbytes, nbytes)
                kept += 1
        if kept != dy.shape[0]:
            return fail(call, 1, "it has %lld rows, but the mask keeps %lld", dy.shape[0], kept)
        return OK


cdef class TopKGradient(Kernel):
    """TopKGradient(axis): dY, indices [outer, k, inner] -> [outer, n, inner]. An index of -1 marks padding."""

    cdef int axis

    def __init__(self, int axis):
        self.axis = axis

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* dx = &call.outputs[0]
        return self.split(call, NULL, extent(dx, 0, self.axis), extent(dx, self.axis, dx.rank)) if dx.size else OK

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* dy = &call.inputs[0]
        cdef int64_t size = call.outputs[0].shape[self.axis], inner = extent(dy, self.axis + 1, dy.rank)
        cdef int64_t taken = dy.shape[self.axis] * inner, outer, at, index
        cdef float* dx
        for outer in range(begin, end):
            dx = <float*>call.outputs[0].data + outer * size * inner
            memset(dx, 0, size * inner * sizeof(float))
            for at in range(outer * taken, (outer + 1) * taken):
                index = integer_at(&call.inputs[1], at)
                if not -1 <= index < size:
                    return fail(call, 1, "index %lld is out of range for a dimension of size %lld", index, size)
                if index >= 0:
                    dx[index * inner + at % inner] += (<const float*>dy.data)[at]
        return OK


cdef class FlexibleTopKGradient(Kernel):
    """X [rows, n], k [rows], dY, indices [sum of k] -> [rows, n]"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* dy = &call.inputs[2]
        cdef float* dx = <float*>call.outputs[0].data
        cdef int64_t width = call.outputs[0].shape[call.outputs[0].rank - 1], row, at, count, first = 0
        cdef const int64_t* positions = checked_indices(call, 3, width, False)
        if positions == NULL:
            return FAILED
        clear(&call.outputs[0])
        for row in range(call.inputs[1].size):
            count = integer_at(&call.inputs[1], row)
            if not 0 <= count <= dy.size - first:
                return fail(call, 1, "count %lld does not fit the %lld values that are left", count, dy.size - first)
            for at in range(first, first + count):
                dx[row * width + positions[at]] += (<const float*>dy.data)[at]
            first += count
        return OK if first == dy.size else fail(call, 1, "the counts add up to %lld, not to %lld", first, dy.size)
