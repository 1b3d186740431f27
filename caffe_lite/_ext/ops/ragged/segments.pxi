# The segment engine: every way of grouping rows becomes offsets, and perhaps ids and weights, for kernels/embedding.h.

cdef const cl_embedding* embedding = <const cl_embedding*>cpu.table("embedding")

# In the order of cl_row_format and cl_bag_reducer.
FORMATS = ("float32", "float16", "fused8", "fused4", "fused2")
REDUCERS = ("Sum", "Mean", "Max", "LogSumExp", "LogMeanExp")


cdef int64_t count_segments(Call* call, int index, int64_t limit) noexcept nogil:
    """One more than the largest id in input `index`, or `limit` unless that is negative; -1 with the error set."""
    cdef int64_t at, segment, largest = -1
    if limit >= 0:
        return limit
    for at in range(call.inputs[index].size):
        segment = integer_at(&call.inputs[index], at)
        if segment < 0 or segment > MAX_LENGTH:
            fail(call, index, "id %lld, at position %lld, is negative or too large", segment, at)
            return -1
        largest = max(largest, segment)
    return largest + 1


cdef class Segments(Kernel):
    """The base of the reductions: input 0 has the rows, and the last input groups them.

    `width` is the items in a row. `weights` and `indices` say which inputs those are, or are 0 where there is none.
    """

    cdef cl_bags plan
    cdef int weights, indices

    def __init__(self, str reducer, str row_format, width, int weights=0, int indices=0):
        self.plan.reducer = <cl_bag_reducer><int>REDUCERS.index(reducer)
        self.plan.format = <cl_row_format><int>FORMATS.index(row_format)
        self.weights, self.indices = weights, indices
        self.link(&self.plan.width, width)

    cdef int group(self, Call* call, cl_bags* bags, int64_t positions) noexcept nogil:
        """Sets the offsets, and sizes the output if its rows depend on the data."""
        return FAILED

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* table = &call.inputs[0]
        cdef int64_t positions = call.inputs[self.indices].shape[0]
        cdef cl_bags bags = self.plan
        bags.table, bags.rows, bags.row_bytes = table.data, table.shape[0], row_bytes(table)
        if self.indices:
            bags.ids, bags.id_bytes = call.inputs[self.indices].data, call.inputs[self.indices].itemsize
        if self.weights:
            bags.weights = <const float*>call.inputs[self.weights].data
        if self.group(call, &bags, positions):
            return FAILED
        if call.outputs[0].size == 0:
            return OK
        bags.output = <float*>call.outputs[0].data
        cdef int64_t count = call.outputs[0].shape[0]
        return self.split(call, &bags, count, (1 + positions // count) * (4 + bags.width // 4))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const cl_bags* bags = <const cl_bags*>shared
        cdef int64_t wrong = embedding.reduce(bags, begin, end)
        if wrong < 0:
            return OK
        wrong = (<const int64_t*>bags.ids)[wrong] if bags.id_bytes == 8 else (<const int32_t*>bags.ids)[wrong]
        return fail(call, self.indices, "index %lld is out of range for %lld rows", wrong, bags.rows)


cdef class ByLengths(Segments):
    cdef int group(self, Call* call, cl_bags* bags, int64_t positions) noexcept nogil:
        bags.offsets = offsets_of(call, call.input_count - 1, positions)
        return FAILED if bags.offsets == NULL else OK


cdef class ByLengthsAndPlace(ByLengths):
    """The weights are for each place in a segment."""

    cdef int group(self, Call* call, cl_bags* bags, int64_t positions) noexcept nogil:
        cdef int64_t bag, length, places = call.inputs[self.weights].size
        cdef float* weights = <float*>temporary(call, positions, sizeof(float))
        if weights == NULL or ByLengths.group(self, call, bags, positions):
            return FAILED
        for bag in range(call.outputs[0].shape[0]):
            length = bags.offsets[bag + 1] - bags.offsets[bag]
            if length > places:
                return fail(call, self.weights, "a segment has %lld items, but there are %lld weights", length, places)
            copy_bytes(weights + bags.offsets[bag], bags.weights, length * sizeof(float))
        bags.weights = weights
        return OK


cdef class ByLengthsApart(Segments):
    """After the lengths come the scales and biases of 8-bit rows."""

    cdef int group(self, Call* call, cl_bags* bags, int64_t positions) noexcept nogil:
        bags.coefficients = <const float*>call.inputs[call.input_count - 1].data
        bags.offsets = offsets_of(call, call.input_count - 2, positions)
        return FAILED if bags.offsets == NULL else OK


cdef inline bint is_unpruned(const Array* mapping) noexcept nogil:
    """A mapping of just [0] marks a table with nothing left out."""
    return mapping.size == 1 and integer_at(mapping, 0) == 0


cdef class ByLengthsPruned(Segments):
    """After the lengths comes a map from indices to rows, with -1 for a row of zeros that was left out."""

    cdef int group(self, Call* call, cl_bags* bags, int64_t positions) noexcept nogil:
        cdef const Array* mapping = &call.inputs[call.input_count - 1]
        cdef int64_t bag, at, row, first = 0, end, kept = 0
        cdef int64_t* offsets = <int64_t*>offsets_of(call, call.input_count - 2, positions)
        cdef int64_t* ids = <int64_t*>temporary(call, positions, sizeof(int64_t))
        cdef float* weights = <float*>temporary(call, positions, sizeof(float))
        cdef float share = 1
        if offsets == NULL or ids == NULL or weights == NULL:
            return FAILED
        bags.offsets = offsets
        if is_unpruned(mapping):
            return OK
        for bag in range(call.outputs[0].shape[0]):
            end = offsets[bag + 1]
            if bags.reducer == CL_BAG_MEAN:
                share = <float>1 / max(1, end - first)
            for at in range(first, end):
                row = integer_at(&call.inputs[self.indices], at)
                if not 0 <= row < mapping.size:
                    return fail(call, self.indices, "index %lld is out of range for %lld rows", row, mapping.size)
                ids[kept], weights[kept] = integer_at(mapping, row), bags.weights[at] if self.weights else share
                kept += ids[kept] != -1
            first, offsets[bag + 1] = end, kept
        bags.ids, bags.id_bytes, bags.weights, bags.reducer = ids, sizeof(int64_t), weights, CL_BAG_SUM
        return OK


cdef class BySortedIds(Segments):
    cdef int group(self, Call* call, cl_bags* bags, int64_t positions) noexcept nogil:
        cdef int last = call.input_count - 1
        cdef int64_t at, segment, count = 0
        cdef int64_t* offsets = <int64_t*>temporary(call, positions + 1, sizeof(int64_t))
        if offsets == NULL:
            return FAILED
        for at in range(positions):
            segment = integer_at(&call.inputs[last], at)
            if segment == count:
                offsets[count] = at
                count += 1
            elif segment != count - 1 or at == 0:
                return fail(call, last, "ids must rise from 0 without gaps, but position %lld has %lld", at, segment)
        offsets[count] = positions
        bags.offsets = offsets
        return size_rows(call, 0, count)


cdef class ByUnsortedIds(Segments):
    """`count` is the number of segments, or negative for as many as the ids need. A counting sort groups the rows."""

    cdef int64_t count

    def __init__(self, count, *arguments):
        super().__init__(*arguments)
        self.link(&self.count, count)

    cdef int group(self, Call* call, cl_bags* bags, int64_t positions) noexcept nogil:
        cdef int64_t at, to, count = count_segments(call, call.input_count - 1, self.count)
        if count < 0 or (self.count < 0 and size_rows(call, 0, count)):
            return FAILED
        cdef int64_t* offsets = <int64_t*>temporary(call, min(count, MAX_LENGTH) + 2, sizeof(int64_t))
        cdef int64_t* segments = <int64_t*>temporary(call, 2 * positions, sizeof(int64_t))
        cdef float* weights = <float*>temporary(call, positions, sizeof(float))
        if offsets == NULL or segments == NULL or weights == NULL:
            return FAILED
        cdef int64_t* ids = segments + positions
        memset(offsets, 0, (count + 2) * sizeof(int64_t))
        for at in range(positions):
            segments[at] = integer_at(&call.inputs[call.input_count - 1], at)
            if not 0 <= segments[at] < count:
                return fail(call, call.input_count - 1, "id %lld is out of range for %lld segments",
                            segments[at], count)
            offsets[segments[at] + 2] += 1
        for at in range(count):
            offsets[at + 2] += offsets[at + 1]
        for at in range(positions):  # moves offsets[segment + 1] from the segment's start to its end
            to = offsets[segments[at] + 1]
            offsets[segments[at] + 1] += 1
            ids[to] = integer_at(&call.inputs[self.indices], at) if self.indices else at
            if self.weights:
                weights[to] = bags.weights[at]
        bags.offsets, bags.ids, bags.id_bytes = offsets, ids, sizeof(int64_t)
        bags.weights = weights if self.weights else NULL
        return OK
