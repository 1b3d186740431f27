# Reading and writing at given indices.


cdef const int64_t* checked_indices(Call* call, int index, int64_t size, bint wrap) noexcept nogil:
    """Input `index` as positions below `size`; with `wrap`, negative ones count from the end.

    On NULL the error is set.
    """
    cdef int64_t at, given, position
    cdef int64_t* positions = <int64_t*>temporary(call, call.inputs[index].size, sizeof(int64_t))
    if positions == NULL:
        return NULL
    for at in range(call.inputs[index].size):
        given = integer_at(&call.inputs[index], at)
        position = given + size if wrap and given < 0 else given
        if not 0 <= position < size:
            fail(call, index, "index %lld is out of range for a dimension of size %lld", given, size)
            return NULL
        positions[at] = position
    return positions


cdef inline void gather_items(item* y, const item* x, const int64_t* positions, int64_t count) noexcept nogil:
    cdef int64_t at
    for at in range(count):
        y[at] = x[positions[at]]


cdef void gather(
    char* y, const char* x, const int64_t* positions, int64_t count, int64_t width, int64_t itemsize
) noexcept nogil:
    """Copies the rows of `width` items at `positions`."""
    cdef int64_t at, nbytes = width * itemsize
    if width == 1 and itemsize == 4:
        gather_items(<uint32_t*>y, <const uint32_t*>x, positions, count)
    elif width == 1 and itemsize == 8:
        gather_items(<uint64_t*>y, <const uint64_t*>x, positions, count)
    else:
        for at in range(count):
            move(y + at * nbytes, x + positions[at] * nbytes, nbytes)


cdef class Gather(Kernel):
    """Gather(axis, wrap, match_outer): data [outer, n, inner], indices [k] or [outer, k] -> [outer, k, inner]"""

    cdef int axis
    cdef bint wrap, match_outer

    def __init__(self, int axis, bint wrap, bint match_outer):
        self.axis, self.wrap, self.match_outer = axis, wrap, match_outer

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* data = &call.inputs[0]
        cdef int64_t inner = extent(data, self.axis + 1, data.rank)
        if call.outputs[0].size == 0:
            return OK
        cdef const int64_t* positions = checked_indices(call, 1, data.shape[self.axis], self.wrap)
        if positions == NULL:
            return FAILED
        return self.split(call, <void*>positions, call.outputs[0].size // inner, (inner + 1) // 2)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* data = &call.inputs[0]
        cdef const Array* indices = &call.inputs[1]
        cdef int64_t inner = extent(data, self.axis + 1, data.rank), nbytes = inner * data.itemsize
        cdef int64_t count = extent(indices, self.axis if self.match_outer else 0, indices.rank)
        cdef int64_t outer = begin // count, first = begin % count, taken
        while begin < end:
            taken = min(count - first, end - begin)
            gather(<char*>call.outputs[0].data + begin * nbytes,
                   <const char*>data.data + outer * data.shape[self.axis] * nbytes,
                   <const int64_t*>shared + (begin if self.match_outer else first), taken, inner, data.itemsize)
            begin, outer, first = begin + taken, outer + 1, 0
        return OK
