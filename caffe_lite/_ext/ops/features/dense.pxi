# Loops between sparse and dense forms of a batch.


cdef inline int bad_column(Call* call, int culprit, int64_t column, int64_t width) noexcept nogil:
    return fail(call, culprit, "index %lld is out of range for %lld columns", column, width)


cdef class SparseToDense(Kernel):
    """SparseToDense(segmented, has_values=False, fill=0, adds=False): lengths?, indices, values? -> [rows, width]

    Without lengths each row has one index, and without values they are 1.
    """

    cdef bint segmented, has_values, adds
    cdef float fill

    def __init__(self, bint segmented, bint has_values=False, float fill=0, bint adds=False):
        self.segmented, self.has_values, self.fill, self.adds = segmented, has_values, fill, adds

    cdef int run(self, Call* call) noexcept nogil:
        cdef const int64_t* offsets = offsets_of(call, 0, call.inputs[1].size) if self.segmented else NULL
        if self.segmented and offsets == NULL:
            return FAILED
        return self.split(call, <void*>offsets, call.outputs[0].shape[0], 4 + call.outputs[0].shape[1] // 4)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const int64_t* offsets = <const int64_t*>shared
        cdef int64_t row, at, column, first, last, width = call.outputs[0].shape[1]
        cdef float value, fill = self.fill
        cdef float* y
        for row in range(begin, end):
            y = <float*>call.outputs[0].data + row * width
            for at in range(width):
                y[at] = fill
            first, last = offsets[row] if offsets else row, offsets[row + 1] if offsets else row + 1
            for at in range(first, last):
                column = integer_at(&call.inputs[self.segmented], at)
                if not 0 <= column < width:
                    return bad_column(call, self.segmented, column, width)
                value = (<const float*>call.inputs[2].data)[at] if self.has_values else 1
                y[column] = y[column] + value if self.adds else value
        return OK


cdef class DenseToSparse(Kernel):
    """DenseToSparse(last_only): lengths [rows], indices, dense [rows, width] -> a value for each index"""

    cdef bint last_only

    def __init__(self, bint last_only):
        self.last_only = last_only

    cdef int run(self, Call* call) noexcept nogil:
        cdef const int64_t* offsets = offsets_of(call, 0, call.inputs[1].size)
        cdef int64_t row, at, column, width = call.inputs[2].shape[1], size = call.outputs[0].itemsize
        cdef int64_t marks = width if self.last_only and call.inputs[1].size else 0
        cdef int64_t* seen_at = <int64_t*>temporary(call, marks, sizeof(int64_t))
        if offsets == NULL or seen_at == NULL:
            return FAILED
        for column in range(marks):
            seen_at[column] = -1
        for row in range(call.inputs[0].size):
            for at in range(offsets[row], offsets[row + 1]):
                column = integer_at(&call.inputs[1], at)
                if not 0 <= column < width:
                    return bad_column(call, 1, column, width)
                copy_items(&call.outputs[0], at, &call.inputs[2], row * width + column, 1)
                if self.last_only:
                    if seen_at[column] >= offsets[row]:
                        memset(<char*>call.outputs[0].data + seen_at[column] * size, 0, size)
                    seen_at[column] = at
        return OK


cdef class MatchValues(Kernel):
    """data [rows, width], lengths [width], values -> [rows, values], 1 where the column's item equals the value"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef const int64_t* offsets = offsets_of(call, 1, call.inputs[2].size)
        if offsets == NULL:
            return FAILED
        cdef int64_t width = call.inputs[2].size
        return self.split(call, <void*>offsets, call.inputs[0].shape[0] if width else 0, width)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const int64_t* offsets = <const int64_t*>shared
        cdef Array values = call.inputs[2], y = call.outputs[0]
        cdef int64_t row, column, at, item, width = call.inputs[1].size
        for row in range(begin, end):
            for column in range(width):
                item = integer_at(&call.inputs[0], row * width + column)
                for at in range(offsets[column], offsets[column + 1]):
                    set_integer(&y, row * values.size + at, integer_at(&values, at) == item)
        return OK


cdef class NonzeroColumns(Kernel):
    """float32 [rows, width] -> int32 lengths [rows], int32 columns"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef const float* x = <const float*>call.inputs[0].data
        cdef int32_t* found = <int32_t*>temporary(call, call.inputs[0].size + 1, sizeof(int32_t))
        cdef int64_t row, column, before, count = 0, width = call.inputs[0].shape[1]
        if found == NULL:
            return FAILED
        for row in range(call.inputs[0].shape[0]):
            before = count
            for column in range(width):
                found[count] = <int32_t>column
                count += x[row * width + column] != 0
            (<int32_t*>call.outputs[0].data)[row] = <int32_t>(count - before)
        if size_rows(call, 1, count):
            return FAILED
        copy_bytes(call.outputs[1].data, found, count * sizeof(int32_t))
        return OK


cdef class RemoveRows(Kernel):
    """data, indices -> the rows that no index names"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t at, row, rows = call.inputs[0].shape[0], kept = rows, width = row_size(&call.inputs[0])
        cdef uint8_t* removed = <uint8_t*>temporary(call, rows, 1)
        if removed == NULL:
            return FAILED
        memset(removed, 0, rows)
        for at in range(call.inputs[1].size):
            row = integer_at(&call.inputs[1], at)
            if not 0 <= row < rows:
                return fail(call, 1, "index %lld is out of range for %lld rows", row, rows)
            kept -= not removed[row]
            removed[row] = True
        if size_rows(call, 0, kept):
            return FAILED
        at = 0
        for row in range(rows):
            if not removed[row]:
                copy_items(&call.outputs[0], at * width, &call.inputs[0], row * width, width)
                at += 1
        return OK
