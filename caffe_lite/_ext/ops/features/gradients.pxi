# The gradients of the loops that pick and join features.


cdef class MaskedToDenseGradient(MaskedToDense):
    """indices, ddense [rows, ids, ...], lengths? -> [indices, ...]; of a repeated id only the last counted."""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t[2] whole = [0, call.inputs[0].size]
        cdef const int64_t* offsets = offsets_of(call, 2, whole[1]) if call.input_count > 2 else <const int64_t*>whole
        cdef int64_t* taken_in = <int64_t*>temporary(call, self.columns, sizeof(int64_t))
        cdef int64_t row, at, column, width = row_size(&call.outputs[0])
        if offsets == NULL or taken_in == NULL:
            return FAILED
        for column in range(self.columns):
            taken_in[column] = -1
        clear(&call.outputs[0])
        for row in range(call.inputs[2].size if call.input_count > 2 else 1):
            for at in range(offsets[row + 1] - 1, offsets[row] - 1, -1):
                column = slot_of(self.table, integer_at(&call.inputs[0], at)).position
                if column >= 0 and taken_in[column] != row:
                    taken_in[column] = row
                    copy_items(&call.outputs[0], at * width, &call.inputs[1], (row * self.columns + column) * width,
                               width)
        return OK


cdef class SplitFeatures(Kernel):
    """SplitFeatures(group, flagged): groups of `group` inputs, merged values -> each group's values

    A group is (lengths, run lengths?), or if `flagged` (run lengths?, flags). An absent single value gives a zero.
    """

    cdef int group
    cdef bint flagged

    def __init__(self, int group, bint flagged):
        self.group, self.flagged = group, flagged

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* merged = &call.inputs[call.input_count - 1]
        cdef int index, count = call.output_count
        cdef int64_t example, values, total = 0, read = 0, examples = call.inputs[0].size
        cdef int64_t* taken = <int64_t*>temporary(call, count * examples, sizeof(int64_t))
        cdef int64_t* written = <int64_t*>temporary(call, count, sizeof(int64_t))
        cdef bint padded = self.flagged and self.group == 1
        if taken == NULL or written == NULL:
            return FAILED
        for index in range(count):
            values, written[index] = self.count_values(call, index * self.group, taken + index * examples), 0
            if values < 0:
                return FAILED
            total += values
            if total > merged.size:
                break
            if padded:
                clear(&call.outputs[index])
            elif size_rows(call, index, values):
                return FAILED
        if total != merged.size:
            return fail(call, call.input_count - 1, "it has %lld items, which is not as many as the features have",
                        merged.size, 0)
        for example in range(examples):
            for index in range(count):
                values = taken[index * examples + example]
                copy_items(&call.outputs[index], written[index], merged, read, values)
                written[index] += 1 if padded else values
                read += values
        return OK

    cdef int64_t count_values(self, Call* call, int first, int64_t* taken) noexcept nogil:
        """How many values each example has in the group at input `first`; returns the sum, or -1 with the error set."""
        cdef const int64_t* entries = NULL
        cdef const int64_t* runs = NULL
        cdef int64_t example, begin, end, total = 0
        if not self.flagged:
            entries = offsets_of(call, first, call.inputs[first + 1].size if self.group == 2 else -1)
            if entries == NULL:
                return -1
        if self.group == 2:
            runs = offsets_of(call, first + (not self.flagged), -1)
            if runs == NULL:
                return -1
        for example in range(call.inputs[0].size):
            begin = entries[example] if entries else example
            end = entries[example + 1] if entries else (
                example + (integer_at(&call.inputs[first + self.group - 1], example) != 0))
            taken[example] = runs[end] - runs[begin] if runs else end - begin
            total += taken[example]
        return total
