# Loops that draw items by weight, or drop ids at random.


cdef class Drawing(Kernel):
    cdef int64_t[::1] stream

    def __init__(self, stream):
        self.stream = stream


cdef inline double fine_unit(uint64_t key, uint64_t index) noexcept nogil:
    """Uniform in [0, 1), with 53 bits."""
    return <int64_t>(random_bits(key, index) >> 11) / 9007199254740992.0


cdef class DrawFromRows(Drawing):
    """weights [n, k], values? -> int32 positions [n], values?"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef uint64_t key = next_key(&self.stream[0])
        return self.split(call, &key, call.outputs[0].size, 5 + 2 * call.inputs[0].shape[1])

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t row, at, width = call.inputs[0].shape[1]
        cdef double* edges = <double*>cpu.scratch((width + 1) * sizeof(double))
        cdef double total
        cdef float least
        if edges == NULL:
            return out_of_memory(call, width * sizeof(double))
        for row in range(begin, end):
            weights, total, least = <const float*>call.inputs[0].data + row * width, 0, 0
            for at in range(width):
                edges[at] = total
                total += weights[at]
                least = min(least, weights[at])
            if least < 0 or not isfinite(total):
                return fail(call, 0, "row %lld has a weight that is negative or not finite", row, 0)
            at = bin_of(edges, width, fine_unit((<uint64_t*>shared)[0], row) * total) if total else 0
            (<int32_t*>call.outputs[0].data)[row] = <int32_t>at
            if call.output_count > 1:
                copy_items(&call.outputs[1], row, &call.inputs[1], row * width + at, 1)
        return OK


cdef class DrawFromTotals(Drawing):
    """DrawFromTotals(stream, checks): running totals [k] -> int32 positions. `checks` has it confirm that they rise."""

    cdef bint checks

    def __init__(self, stream, bint checks):
        super().__init__(stream)
        self.checks = checks

    cdef int run(self, Call* call) noexcept nogil:
        cdef uint64_t key = next_key(&self.stream[0])
        cdef const float* totals = <const float*>call.inputs[0].data
        cdef int64_t at, count = call.inputs[0].size
        if call.outputs[0].size == 0:
            return OK
        cdef int rises = 0 <= totals[0] and 0 < totals[count - 1] < INFINITY
        for at in range(1, count if self.checks else 0):
            rises &= totals[at - 1] <= totals[at]
        if not rises:
            return fail(call, 0, "the totals must rise from 0 or more to a positive, finite value", 0, 0)
        return self.split(call, &key, call.outputs[0].size, 30)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const float* totals = <const float*>call.inputs[0].data
        cdef int64_t at, found, left, half, count = call.inputs[0].size
        cdef double drawn
        for at in range(begin, end):
            drawn, found, left = fine_unit((<uint64_t*>shared)[0], at) * totals[count - 1], 0, count
            while left > 1:
                half = left >> 1
                found += half & -<int64_t>(totals[found + half - 1] <= drawn)
                left -= half
            (<int32_t*>call.outputs[0].data)[at] = <int32_t>found
        return OK


cdef class DropIds(Drawing):
    """DropIds(stream, ratio, replacement, by_item): int64 ids, lengths -> ids, lengths"""

    cdef float ratio
    cdef int64_t replacement
    cdef bint by_item

    def __init__(self, stream, float ratio, int64_t replacement, bint by_item):
        super().__init__(stream)
        self.ratio, self.replacement, self.by_item = ratio, replacement, by_item

    cdef int run(self, Call* call) noexcept nogil:
        cdef const int64_t* offsets = offsets_of(call, 1, call.inputs[0].size)
        cdef const int64_t* ids = <const int64_t*>call.inputs[0].data
        cdef uint64_t key = next_key(&self.stream[0])
        cdef int64_t at, dropped
        if offsets == NULL:
            return FAILED
        if not self.by_item:
            return self.drop_lists(call, offsets, key)
        for at in range(call.inputs[0].size):
            dropped = -<int64_t>(random_unit(key, at) < self.ratio)
            (<int64_t*>call.outputs[0].data)[at] = (self.replacement & dropped) | (ids[at] & ~dropped)
        copy_items(&call.outputs[1], 0, &call.inputs[1], 0, call.inputs[1].size)
        return OK

    cdef int drop_lists(self, Call* call, const int64_t* offsets, uint64_t key) noexcept nogil:
        cdef int64_t row, length, kept = 0, rows = call.inputs[1].size
        if size_rows(call, 0, offsets[rows] + rows):
            return FAILED
        for row in range(rows):
            length = offsets[row + 1] - offsets[row]
            if random_unit(key, row) < self.ratio:
                length, (<int64_t*>call.outputs[0].data)[kept] = 1, self.replacement
            else:
                copy_items(call.outputs, kept, call.inputs, offsets[row], length)
            set_integer(&call.outputs[1], row, length)
            kept += length
        return size_rows(call, 0, kept)
