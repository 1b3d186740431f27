# The operators that put the items of a segment in order.

cdef struct Keyed:
    int64_t key
    int64_t place


cdef int by_key_then_place(const void* first, const void* second) noexcept nogil:
    cdef Keyed a = (<const Keyed*>first)[0], b = (<const Keyed*>second)[0]
    return (a.key > b.key) - (a.key < b.key) or (a.place > b.place) - (a.place < b.place)


cdef class RangesToDense(Kernel):
    """RangesToDense(tally, min_observation, max_mismatched, max_empty): data, ranges, keys? -> [examples, length] each

    `tally` counts, over all runs, the examples and then each feature's mismatched and empty ranges.
    """

    cdef int64_t[::1] tally
    cdef int64_t min_observation
    cdef float max_mismatched, max_empty

    def __init__(self, tally, int64_t min_observation, float max_mismatched, float max_empty):
        self.tally, self.min_observation = tally, min_observation
        self.max_mismatched, self.max_empty = max_mismatched, max_empty

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t* tally = &self.tally[0]
        cdef int feature
        for feature in range(call.output_count):
            if self.gather(call, feature, tally + 1 + 2 * feature):
                return FAILED
        tally[0] += call.inputs[1].shape[0]
        cdef float observed = max(tally[0], self.min_observation)
        for feature in range(call.output_count):
            if tally[1 + 2 * feature] > observed * self.max_mismatched:
                return fail(call, 1, "feature %lld has had %lld ranges of the wrong length, above max_mismatched_ratio",
                            feature, tally[1 + 2 * feature])
            if tally[2 + 2 * feature] > observed * self.max_empty:
                return fail(call, 1, "feature %lld has had %lld empty ranges, above max_empty_ratio",
                            feature, tally[2 + 2 * feature])
        return OK

    cdef int gather(self, Call* call, int feature, int64_t* tally) noexcept nogil:
        cdef Array* output = &call.outputs[feature]
        cdef int64_t example, at, length, width = output.shape[1], itemsize = output.itemsize
        cdef const char* data = <const char*>call.inputs[0].data
        cdef Keyed* order = NULL
        cdef char* row
        cdef Run run
        if call.input_count > 2:
            order = <Keyed*>temporary(call, min(width, call.inputs[0].size), sizeof(Keyed))
            if order == NULL:
                return FAILED
        clear(output)
        for example in range(output.shape[0]):
            length = integer_at(&call.inputs[1], 2 * (example * call.output_count + feature) + 1)
            if length != width:
                tally[length == 0] += 1
                continue
            if read_range(call, example * call.output_count + feature, &run):
                return FAILED
            row, length = <char*>output.data + example * width * itemsize, min(width, run.count)
            if order == NULL:
                memcpy(row, data + run.source * itemsize, length * itemsize)
                continue
            for at in range(length):
                order[at] = Keyed(integer_at(&call.inputs[2], run.source + at), run.source + at)
            qsort(order, length, sizeof(Keyed), by_key_then_place)
            for at in range(length):
                memcpy(row + at * itemsize, data + order[at].place * itemsize, itemsize)
        return OK


cdef inline uint64_t rank_of(float value, int64_t place) noexcept nogil:
    """Greater for a greater value, with NaN above all, and then for an earlier place."""
    cdef uint32_t bits = 0x7FFFFFFF
    if value == 0:
        bits = 0
    elif value == value:
        memcpy(&bits, &value, 4)
    bits = ~bits if bits >> 31 else bits | <uint32_t>1 << 31
    return <uint64_t>bits << 32 | <uint32_t>~place


cdef void replace_least(uint64_t* heap, int64_t size, uint64_t rank) noexcept nogil:
    cdef int64_t at = 0, child = 1
    while child < size:
        child += child + 1 < size and heap[child + 1] < heap[child]
        if rank <= heap[child]:
            break
        heap[at], at, child = heap[child], child, 2 * child + 1
    heap[at] = rank


cdef class SegmentTopK(Kernel):
    """float32 data, int32 lengths [n] -> values and places [n, k]"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t count = call.outputs[0].shape[0]
        cdef const int64_t* offsets = offsets_of(call, 1, -1)
        if offsets == NULL:
            return FAILED
        if offsets[count] > call.inputs[0].size:
            return fail(call, 1, "the lengths sum to %lld, but there are %lld items",
                        offsets[count], call.inputs[0].size)
        return self.split(call, <void*>offsets, count, 4 + 4 * offsets[count] // max(count, 1))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const int64_t* offsets = <const int64_t*>shared
        cdef int64_t segment, at, length, kept, k = call.outputs[0].shape[1]
        cdef uint64_t* heap = <uint64_t*>cpu.scratch(k * sizeof(uint64_t))
        cdef const float* x
        cdef float* values
        cdef int32_t* places
        if heap == NULL:
            return out_of_memory(call, k * sizeof(uint64_t))
        for segment in range(begin, end):
            x, length = <const float*>call.inputs[0].data + offsets[segment], offsets[segment + 1] - offsets[segment]
            values, places = <float*>call.outputs[0].data + segment * k, <int32_t*>call.outputs[1].data + segment * k
            kept = min(k, length)
            memset(heap, 0, kept * sizeof(uint64_t))  # below every rank
            for at in range(length):
                if rank_of(x[at], at) > heap[0]:
                    replace_least(heap, kept, rank_of(x[at], at))
            for at in range(kept - 1, -1, -1):
                places[at] = <int32_t>~heap[0]
                values[at] = x[places[at]]
                replace_least(heap, at, heap[at])
            for at in range(kept, k):
                values[at], places[at] = 0, -1
        return OK
