# Conversions between lengths, offsets, ranges and segment ids.


cdef class SplitLengths(Kernel):
    """SplitLengths(parts): int32 [...] -> each length as `parts` even ones, the larger first"""

    cdef int32_t parts

    def __init__(self, int32_t parts):
        self.parts = parts

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.inputs[0].size, 2 + self.parts // 4)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const int32_t* lengths = <const int32_t*>call.inputs[0].data
        cdef int32_t* y = <int32_t*>call.outputs[0].data
        cdef int32_t length, each, rest, place, parts = self.parts
        # Eight stores at once need no loop; the later lengths overwrite the excess.
        cdef int64_t at, roomy = end - 8 if parts <= 8 else begin
        for at in range(begin, end):
            length = lengths[at]
            if length < 0:
                return fail(call, 0, "length %lld, at position %lld, is negative", length, at)
            each, rest = length // parts, length % parts
            if at < roomy:
                for place in range(8):
                    y[at * parts + place] = each + (place < rest)
            else:
                for place in range(parts):
                    y[at * parts + place] = each + (place < rest)
        return OK


cdef class LengthsToOffsets(Kernel):
    """lengths [n] -> offsets [n] or [n + 1], or ranges [n, 2]"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef const int64_t* offsets = offsets_of(call, 0, -1)
        cdef int64_t at, step = call.outputs[0].rank
        if offsets == NULL:
            return FAILED
        for at in range(call.outputs[0].shape[0]):
            if put_integer(call, 0, step * at, offsets[at]):
                return FAILED
            if step == 2:
                set_integer(&call.outputs[0], 2 * at + 1, offsets[at + 1] - offsets[at])
        return OK


cdef class LengthsToShape(Kernel):
    cdef int run(self, Call* call) noexcept nogil:
        cdef const int64_t* offsets = offsets_of(call, 0, -1)
        cdef int64_t at
        if offsets == NULL:
            return FAILED
        for at in range(call.inputs[0].size):
            if offsets[at + 1] - offsets[at] != offsets[1]:
                return fail(call, 0, "the lengths must be equal, not %lld and %lld",
                            offsets[1], offsets[at + 1] - offsets[at])
        return put_integer(call, 0, 0, call.inputs[0].size) or put_integer(call, 0, 1, offsets[1])


cdef class Expand(Kernel):
    """The base for lengths [n] -> four-byte items [sum of lengths]; `part` is given the offsets."""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t count = call.inputs[0].size
        cdef const int64_t* offsets = offsets_of(call, 0, -1)
        if offsets == NULL or size_rows(call, 0, offsets[count]):
            return FAILED
        return self.split(call, <void*>offsets, count, 4 + offsets[count] // max(count, 1) // 4)


cdef class ExpandIds(Expand):
    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const int64_t* offsets = <const int64_t*>shared
        cdef int32_t* y = <int32_t*>call.outputs[0].data
        cdef int64_t segment, at
        for segment in range(begin, end):
            for at in range(offsets[segment], offsets[segment + 1]):
                y[at] = <int32_t>segment
        return OK


cdef class ExpandPlaces(Expand):
    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const int64_t* offsets = <const int64_t*>shared
        cdef int32_t* y = <int32_t*>call.outputs[0].data
        cdef int64_t segment, at
        for segment in range(begin, end):
            for at in range(offsets[segment], offsets[segment + 1]):
                y[at] = <int32_t>(at - offsets[segment])
        return OK


cdef class ExpandWeights(Expand):
    cdef float power

    def __init__(self, float power):
        self.power = power

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const int64_t* offsets = <const int64_t*>shared
        cdef int64_t segment, length
        cdef float weight
        for segment in range(begin, end):
            length = offsets[segment + 1] - offsets[segment]
            weight = powf(length, -self.power)
            repeat(<char*>call.outputs[0].data + 4 * offsets[segment], 4 * length, <const char*>&weight, 4)
        return OK


cdef class CountIds(Kernel):
    """Sorted ids, and perhaps a tensor with a row for each segment -> lengths [segments] or ranges [segments, 2]"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef bint given = call.input_count > 1
        cdef int64_t at, segment, previous = 0, total = 0
        cdef int64_t count = count_segments(call, 0, call.inputs[1].shape[0] if given else -1)
        if count < 0 or (not given and size_rows(call, 0, count)):
            return FAILED
        if call.inputs[0].size > INT32_MAX:
            return fail(call, 0, "%lld ids are too many to count in int32", call.inputs[0].size, 0)
        cdef int step = call.outputs[0].rank
        cdef int32_t* y = <int32_t*>call.outputs[0].data
        clear(&call.outputs[0])
        for at in range(call.inputs[0].size):
            segment = integer_at(&call.inputs[0], at)
            if not 0 <= segment < count:
                return fail(call, 0, "id %lld is out of range for %lld segments", segment, count)
            if segment < previous:
                return fail(call, 0, "the ids must be sorted, but %lld follows %lld", segment, previous)
            y[segment * step + step - 1] += 1
            previous = segment
        if step == 2 and call.inputs[0].size:
            for segment in range(previous + 1):  # as in Caffe2, segments after the last id start at 0
                y[2 * segment] = <int32_t>total
                total += y[2 * segment + 1]
        return OK


cdef class CountMasked(Kernel):
    """lengths [n], mask [sum of lengths] -> the true items of each segment"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef const int64_t* offsets = offsets_of(call, 0, call.inputs[1].size)
        cdef const uint8_t* mask = <const uint8_t*>call.inputs[1].data
        cdef int64_t segment, at, count
        if offsets == NULL:
            return FAILED
        for segment in range(call.inputs[0].size):
            count = 0
            for at in range(offsets[segment], offsets[segment + 1]):
                count += mask[at] != 0
            set_integer(&call.outputs[0], segment, count)
        return OK
