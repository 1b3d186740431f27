# Loops that prepare or undo a lookup of ids.


ctypedef fused id_item:
    int32_t
    int64_t


cdef int64_t remap_ids(Call* call, const id_item* ids, id_item* rows, const int64_t* offsets) noexcept nogil:
    """Gives the number that are kept, or -1 with the error set."""
    cdef const int32_t* mapping = <const int32_t*>call.inputs[2].data
    cdef const float* weights = <const float*>call.inputs[3].data if call.output_count > 2 else NULL
    cdef int64_t bag, at, row, before, kept = 0, size = call.inputs[2].size
    cdef bint pruned = not is_unpruned(&call.inputs[2])
    for bag in range(call.inputs[1].size):
        before = kept
        for at in range(offsets[bag], offsets[bag + 1]):
            row = ids[at]
            if pruned and <uint64_t>row >= <uint64_t>size:
                fail(call, 0, "index %lld is out of range for %lld rows", row, size)
                return -1
            row = mapping[row] if pruned else row
            rows[kept] = <id_item>row
            if weights:
                (<float*>call.outputs[2].data)[kept] = weights[at]
            kept += (row != -1) | (not pruned)
        set_integer(&call.outputs[1], bag, kept - before)
    return kept


cdef class RemapIds(Kernel):
    """ids, lengths, mapping, weights? -> the ids' rows, lengths, weights?, without the ids that map to -1"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t kept, count = call.inputs[0].size
        cdef const int64_t* offsets = offsets_of(call, 1, count)
        if offsets == NULL or self.size_outputs(call, count):
            return FAILED
        if call.inputs[0].dtype == INT32:
            kept = remap_ids(call, <const int32_t*>call.inputs[0].data, <int32_t*>call.outputs[0].data, offsets)
        else:
            kept = remap_ids(call, <const int64_t*>call.inputs[0].data, <int64_t*>call.outputs[0].data, offsets)
        return FAILED if kept < 0 else self.size_outputs(call, kept)

    cdef int size_outputs(self, Call* call, int64_t count) noexcept nogil:
        return size_rows(call, 0, count) or (call.output_count > 2 and size_rows(call, 2, count))


cdef class MergeShards(Kernel):
    """keys, shards+ -> a row for each key: the next one of shard (key mod shards)"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int shard, shards = call.input_count - 1
        cdef int64_t at, nbytes = row_bytes(&call.inputs[1])
        cdef int64_t* taken = <int64_t*>temporary(call, shards, sizeof(int64_t))
        if taken == NULL:
            return FAILED
        memset(taken, 0, shards * sizeof(int64_t))
        for at in range(call.inputs[0].size):
            shard = <int>(integer_at(call.inputs, at) % shards)
            shard += shards if shard < 0 else 0
            if taken[shard] == call.inputs[1 + shard].shape[0]:
                return fail(call, 1 + shard, "its %lld rows are too few for its keys", taken[shard], 0)
            copy_bytes(<char*>call.outputs[0].data + at * nbytes,
                       <const char*>call.inputs[1 + shard].data + taken[shard] * nbytes, nbytes)
            taken[shard] += 1
        return OK


cdef class Digits(Kernel):
    """Digits(source): input `source` [n] -> int64 [n, digits], lowest first

    The inputs before it have as many rows as each digit has values.
    """

    cdef int source

    def __init__(self, int source):
        self.source = source

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t* digits = <int64_t*>call.outputs[0].data
        cdef int64_t at, given, rest
        cdef int place
        for at in range(call.inputs[self.source].size):
            given = rest = integer_at(&call.inputs[self.source], at)
            for place in range(self.source):
                digits[at * self.source + place] = rest % call.inputs[place].shape[0]
                rest //= call.inputs[place].shape[0]
            if given < 0 or rest:
                return fail(call, self.source, "index %lld, at position %lld, is out of range", given, at)
        return OK


cdef class SegmentNumbers(Kernel):
    """SegmentNumbers(lengths): input `lengths` -> the int64 segment of each item, whose number is known"""

    cdef int lengths

    def __init__(self, int lengths):
        self.lengths = lengths

    cdef int run(self, Call* call) noexcept nogil:
        cdef const int64_t* offsets = offsets_of(call, self.lengths, call.outputs[0].size)
        cdef int64_t segment, at
        if offsets == NULL:
            return FAILED
        for segment in range(call.inputs[self.lengths].size):
            for at in range(offsets[segment], offsets[segment + 1]):
                (<int64_t*>call.outputs[0].data)[at] = segment
        return OK


cdef class ClearPastLengths(Kernel):
    """x [steps, n, ...], lengths [n] -> x, which the output already holds, with zeros past each length"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef Array* y = &call.outputs[0]
        cdef int64_t example, step, length, nbytes = extent(y, 2, y.rank) * y.itemsize
        for example in range(y.shape[1]):
            length = integer_at(&call.inputs[1], example)
            if length < 0:
                return fail(call, 1, "length %lld, at position %lld, is negative", length, example)
            for step in range(length, y.shape[0] if nbytes else 0):
                memset(<char*>y.data + (step * y.shape[1] + example) * nbytes, 0, nbytes)
        return OK
