# Reading and writing at given indices.

cdef enum:
    ROWS_AHEAD = 12


ctypedef fused index_item:
    int32_t
    int64_t


cdef inline int64_t copy_in_range(int64_t* y, const index_item* x, int64_t count, int64_t size) noexcept nogil:
    """Stops at the first item that is negative or not below `size`, and gives how many came before it."""
    cdef int64_t at, given
    for at in range(count):
        given = x[at]
        if <uint64_t>given >= <uint64_t>size:
            return at
        y[at] = given
    return count


cdef const int64_t* checked_indices(Call* call, int index, int64_t size, bint wrap) noexcept nogil:
    """Input `index` as positions below `size`; with `wrap`, negative ones count from the end.

    On NULL the error is set.
    """
    cdef const Array* indices = &call.inputs[index]
    cdef int64_t at, given, position, done = 0
    cdef int64_t* positions = <int64_t*>temporary(call, indices.size, sizeof(int64_t))
    if positions == NULL:
        return NULL
    if indices.dtype == INT64:
        done = copy_in_range(positions, <const int64_t*>indices.data, indices.size, size)
    elif indices.dtype == INT32:
        done = copy_in_range(positions, <const int32_t*>indices.data, indices.size, size)
    for at in range(done, indices.size):
        given = integer_at(indices, at)
        position = given + size if wrap and given < 0 else given
        if not 0 <= position < size:
            fail(call, index, "index %lld is out of range for a dimension of size %lld", given, size)
            return NULL
        positions[at] = position
    return positions


cdef inline void gather_items(item* y, const item* x, const int64_t* positions, int64_t count) noexcept nogil:
    cdef int64_t at, whole = count - count % 4
    for at in range(0, whole, 4):
        y[at], y[at + 1], y[at + 2], y[at + 3] = (
            x[positions[at]], x[positions[at + 1]], x[positions[at + 2]], x[positions[at + 3]])
    for at in range(whole, count):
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
    elif nbytes == 16:  # boxes
        for at in range(count):
            memcpy(y + at * 16, x + positions[at] * 16, 16)
    else:
        for at in range(count):
            cl_prefetch(x + positions[min(at + ROWS_AHEAD, count - 1)] * nbytes)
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
        cdef cl_steps once = cl_steps(1, 0, 0), column = cl_steps(end - begin, data.shape[self.axis], 1)
        if count == inner == 1 and not self.match_outer:
            typed.copy(<const char*>data.data + (begin * column.source + (<const int64_t*>shared)[0]) * nbytes,
                       <char*>call.outputs[0].data + begin * nbytes, &once, &column, nbytes)
            return OK
        while begin < end:
            taken = min(count - first, end - begin)
            gather(<char*>call.outputs[0].data + begin * nbytes,
                   <const char*>data.data + outer * data.shape[self.axis] * nbytes,
                   <const int64_t*>shared + (begin if self.match_outer else first), taken, inner, data.itemsize)
            begin, outer, first = begin + taken, outer + 1, 0
        return OK


cdef class AssignRows(Kernel):
    """AssignRows(same_row): output[indices[i]] = rows[i], or the one row given. The last of repeated indices wins."""

    cdef bint same_row

    def __init__(self, bint same_row):
        self.same_row = same_row

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* y = &call.outputs[0]
        cdef int64_t at, nbytes = row_size(y) * y.itemsize, step = 0 if self.same_row else nbytes
        cdef const int64_t* positions = checked_indices(call, 1, y.shape[0], False)
        if positions == NULL:
            return FAILED
        for at in range(call.inputs[1].size):
            move(<char*>y.data + positions[at] * nbytes, <const char*>call.inputs[2].data + at * step, nbytes)
        return OK


cdef class Scatter(Kernel):
    """Scatter(axis): output[i, with indices[i] along the axis] = updates[i], for each index i of `indices`."""

    cdef int axis

    def __init__(self, int axis):
        self.axis = axis

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* y = &call.outputs[0]
        cdef const Array* indices = &call.inputs[1]
        cdef const Array* updates = &call.inputs[2]
        cdef int64_t index[MAX_RANK]
        cdef int64_t at, source, target
        cdef int axis
        cdef const int64_t* positions = checked_indices(call, 1, y.shape[self.axis], False)
        if positions == NULL:
            return FAILED
        memset(index, 0, sizeof(index))
        for at in range(indices.size):
            source = target = 0
            for axis in range(y.rank):
                source = source * updates.shape[axis] + index[axis]
                target = target * y.shape[axis] + (positions[at] if axis == self.axis else index[axis])
            move(<char*>y.data + target * y.itemsize, <const char*>updates.data + source * y.itemsize, y.itemsize)
            for axis in range(y.rank - 1, -1, -1):
                index[axis] += 1
                if index[axis] < indices.shape[axis]:
                    break
                index[axis] = 0
        return OK
