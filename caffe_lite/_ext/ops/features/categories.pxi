# Loops that sort values into categories.


cdef class Stump(Kernel):
    """Stump(threshold, low, high): float32 x -> low up to the threshold, and else high"""

    cdef float threshold, low, high

    def __init__(self, float threshold, float low, float high):
        self.threshold, self.low, self.high = threshold, low, high

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.inputs[0].size, 1)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const float* x = <const float*>call.inputs[0].data
        cdef float* y = <float*>call.outputs[0].data
        cdef float threshold = self.threshold, low = self.low, high = self.high
        cdef int64_t at
        for at in range(begin, end):
            y[at] = low if x[at] <= threshold else high
        return OK


cdef class PositionsByKey(Kernel):
    """PositionsByKey(threshold=0): keys -> for each key from 0 up, the positions that have it

    The key of a float32 is 0 up to the threshold, and else 1.
    """

    cdef float threshold

    def __init__(self, float threshold=0):
        self.threshold = threshold

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* x = &call.inputs[0]
        cdef int* keys = <int*>temporary(call, x.size, sizeof(int))
        cdef int64_t* counts = <int64_t*>temporary(call, call.output_count, sizeof(int64_t))
        cdef char** ends = <char**>temporary(call, call.output_count, sizeof(char*))
        cdef char* end
        cdef int64_t at, key, itemsize = call.outputs[0].itemsize
        if keys == NULL or counts == NULL or ends == NULL:
            return FAILED
        memset(counts, 0, call.output_count * sizeof(int64_t))
        for at in range(x.size):
            key = not (<const float*>x.data)[at] <= self.threshold if x.dtype == FLOAT32 else integer_at(x, at)
            if not 0 <= key < call.output_count:
                return fail(call, 0, "key %lld is out of range for %lld categories", key, call.output_count)
            keys[at] = <int>key
            counts[key] += 1
        for key in range(call.output_count):
            if size_rows(call, <int>key, counts[key]):
                return FAILED
            ends[key] = <char*>call.outputs[key].data
        for at in range(x.size):
            end = ends[keys[at]]
            ends[keys[at]] = end + itemsize
            if itemsize == 4:
                (<int32_t*>end)[0] = <int32_t>at
            else:
                (<int64_t*>end)[0] = at
        return OK


cdef class CrossCategories(WithTable):
    """CrossCategories(keys, terms, columns): float32 [n, d] -> int64 [n], the sum of the terms of each row's keys

    The key of the value v in the i-th of `columns` is i * 2^32 + v, for v's integer part in the range of int32.
    """

    cdef const int64_t[::1] terms, columns

    def __init__(self, keys, terms, columns):
        super().__init__(keys)
        self.terms, self.columns = np.array(terms, np.int64), np.array(columns, np.int64)

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.outputs[0].size, 4 * self.columns.shape[0])

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t row, at, found, total, width = row_size(call.inputs)
        cdef float value
        for row in range(begin, end):
            total = 0
            for at in range(self.columns.shape[0]):
                value = (<const float*>call.inputs[0].data)[row * width + self.columns[at]]
                if -2147483648.0 <= value < 2147483648.0:
                    found = slot_of(self.table, (at << 32) + <int64_t>value).position
                    total += self.terms[found] if found >= 0 else 0
            (<int64_t*>call.outputs[0].data)[row] = total
        return OK
