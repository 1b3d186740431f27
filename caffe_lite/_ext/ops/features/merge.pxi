# Loops that join several batches of features, example by example.


cdef int compare_ids(const void* a, const void* b) noexcept nogil:
    return ((<const int64_t*>a)[0] > (<const int64_t*>b)[0]) - ((<const int64_t*>a)[0] < (<const int64_t*>b)[0])


cdef class MergeIds(Kernel):
    """Pairs of lengths and ids -> lengths, and each example's distinct ids in order"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int source, sources = call.input_count // 2
        cdef const int64_t** offsets = <const int64_t**>temporary(call, sources, sizeof(int64_t*))
        cdef int64_t example, at, size, first, total = 0, count = 0
        if offsets == NULL:
            return FAILED
        for source in range(sources):
            offsets[source] = offsets_of(call, 2 * source, call.inputs[2 * source + 1].size)
            if offsets[source] == NULL:
                return FAILED
            total += call.inputs[2 * source + 1].size
        cdef int64_t* ids = <int64_t*>temporary(call, total, sizeof(int64_t))
        if ids == NULL or size_rows(call, 1, total):
            return FAILED
        for example in range(call.inputs[0].size):
            size, first = 0, count
            for source in range(sources):
                for at in range(offsets[source][example], offsets[source][example + 1]):
                    ids[size] = integer_at(&call.inputs[2 * source + 1], at)
                    size += 1
            qsort(ids, size, sizeof(int64_t), compare_ids)
            for at in range(size):
                if at == 0 or ids[at] != ids[at - 1]:
                    set_integer(&call.outputs[1], count, ids[at])
                    count += 1
            if put_integer(call, 0, example, count - first):
                return FAILED
        return size_rows(call, 1, count)


# One group of inputs, which holds entries: a key with a value, or with a run of them.
cdef struct Source:
    const Array* payload  # the values, or the keys and then the values of maps
    const int64_t* examples  # where each example's entries start; NULL if flags tell which entries exist
    const Array* keys_or_flags
    const Array* run_lengths  # NULL if each entry has one value
    int64_t used  # the values of the runs so far


cdef class MergeFeatures(Kernel):
    """MergeFeatures(group, ids): groups of `group` inputs -> lengths, keys, run lengths?, keys of maps?, values

    If `ids` is None, each group is laid out as the outputs are. Otherwise it lacks the first two, and ends in flags,
    [examples] or [examples, features], that tell which entries exist; `ids` holds those features' keys.
    """

    cdef const int64_t[::1] ids
    cdef int group
    cdef bint flagged

    def __init__(self, int group, ids):
        self.group, self.flagged, self.ids = group, ids is not None, np.array(ids or (), np.int64)

    cdef int run(self, Call* call) noexcept nogil:
        cdef int index, first, count = call.input_count // self.group
        cdef int first_payload = 2 if call.output_count == 3 else 3
        cdef Source* sources = <Source*>temporary(call, count, sizeof(Source))
        cdef int64_t entries = 0, values = 0
        cdef Source* source
        if sources == NULL:
            return FAILED
        for index in range(count):
            source, first = &sources[index], index * self.group
            source.used, source.examples = 0, NULL
            source.keys_or_flags = &call.inputs[first + (self.group - 1 if self.flagged else 1)]
            if not self.flagged:
                source.examples = offsets_of(call, first, source.keys_or_flags.size)
                if source.examples == NULL:
                    return FAILED
                first += 2
            source.run_lengths = &call.inputs[first] if first_payload == 3 else NULL
            source.payload = &call.inputs[first + first_payload - 2]
            if source.run_lengths and not self.flagged and offsets_of(call, first, source.payload.size) == NULL:
                return FAILED
            entries += source.keys_or_flags.size
            values += source.payload.size
        if self.size_outputs(call, first_payload, entries, values):
            return FAILED
        return self.merge(call, sources, count, first_payload)

    cdef int size_outputs(self, Call* call, int first_payload, int64_t entries, int64_t values) noexcept nogil:
        cdef int index
        for index in range(1, call.output_count):
            if size_rows(call, index, entries if index < first_payload else values):
                return FAILED
        return OK

    cdef int merge(self, Call* call, Source* sources, int count, int first_payload) noexcept nogil:
        cdef int64_t example, entry, begin, end, key, before, start, length, entries = 0, values = 0
        cdef int64_t features = self.ids.shape[0] // count
        cdef int index, output
        cdef Source* source
        for example in range(call.outputs[0].size):
            before = entries
            for index in range(count):
                source = &sources[index]
                begin = example * features if self.flagged else source.examples[example]
                end = begin + features if self.flagged else source.examples[example + 1]
                for entry in range(begin, end):
                    key = integer_at(source.keys_or_flags, entry)
                    if self.flagged:
                        if not key:
                            continue
                        key = self.ids[index * features + entry - begin]
                    set_integer(&call.outputs[1], entries, key)
                    start, length = entry, 1
                    if source.run_lengths:
                        start, length = source.used, integer_at(source.run_lengths, entry)
                        if not 0 <= length <= source.payload.size - start:
                            return fail(call, <int>(source.run_lengths - call.inputs),
                                        "length %lld is negative, or above the %lld values that are left",
                                        length, source.payload.size - start)
                        source.used += length
                        set_integer(&call.outputs[2], entries, length)
                    for output in range(call.output_count - first_payload):
                        copy_items(call.outputs + first_payload + output, values, source.payload + output,
                                   start, length)
                    entries, values = entries + 1, values + length
            if put_integer(call, 0, example, entries - before):
                return FAILED
        return self.size_outputs(call, first_payload, entries, values)
