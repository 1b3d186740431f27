# The rows whose labels are positive.

cdef int64_t* positive_rows(Call* call, int64_t* count) noexcept nogil:
    """Their numbers, by the labels in input 1. On NULL the error is set."""
    cdef int64_t* rows = <int64_t*>temporary(call, call.inputs[1].size, sizeof(int64_t))
    cdef int64_t row
    count[0] = 0
    for row in range(call.inputs[1].size if rows else 0):
        rows[count[0]] = row
        count[0] += integer_at(&call.inputs[1], row) > 0
    return rows


cdef inline void copy_row(Array* target, int64_t to, const Array* source, int64_t row) noexcept nogil:
    cdef int64_t nbytes = row_size(source) * source.itemsize
    if nbytes:
        memcpy(<char*>target.data + to * nbytes, <const char*>source.data + row * nbytes, nbytes)


cdef class LabelledRows(Kernel):
    """X [N, ...], labels [N] -> [the positive labels, ...]"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t count
        cdef int64_t* rows = positive_rows(call, &count)
        if rows == NULL or size_rows(call, 0, count):
            return FAILED
        return self.split(call, rows, count, 1 + row_size(&call.inputs[0]) // 4)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t at
        for at in range(begin, end):
            copy_row(&call.outputs[0], at, &call.inputs[0], (<int64_t*>shared)[at])
        return OK


cdef class LabelledRowsGradient(Kernel):
    """X, labels, dY -> dX"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t at, count
        cdef int64_t* rows = positive_rows(call, &count)
        if rows == NULL:
            return FAILED
        if count != call.inputs[2].shape[0]:
            return fail(call, 2, "it has %lld rows, but %lld labels are positive", call.inputs[2].shape[0], count)
        clear(&call.outputs[0])
        for at in range(count):
            copy_row(&call.outputs[0], rows[at], &call.inputs[2], at)
        return OK
