# The gradients of the segment reductions, and of LengthsTopK.

cdef cl_map scale_row = vector.find_map("scale")
cdef cl_map exp_row = vector.find_map("exp")
cdef cl_fold row_product = (<const cl_reduce*>cpu.table("reduce")).find("product").rows

cdef struct Membership:
    int64_t* segments  # of each position
    int64_t* sizes  # of each segment


cdef class Spread(Kernel):
    """Spread(reducer, names): gives each position its share of its segment's gradient, and its weight's gradient.

    `names` tells the inputs apart: "dreduced"; "lengths" or "segment_ids"; and any of "weights", "data", "indices" and
    "reduced". All that have a row for each position have as many. The outputs' rows are left open.
    """

    cdef bint linear, averages, largest
    cdef int gradient, lengths, ids, weights, data, indices, reduced, counted

    def __init__(self, str reducer, list names):
        places = {name: at for at, name in enumerate(names)}
        self.linear, self.averages, self.largest = reducer in ("Sum", "Mean"), "Mean" in reducer, reducer == "Max"
        self.gradient, self.lengths, self.ids, self.weights, self.data, self.indices, self.reduced = [
            places.get(name, -1)
            for name in ("dreduced", "lengths", "segment_ids", "weights", "data", "indices", "reduced")]
        self.counted = next((at for at in (self.ids, self.indices, self.weights, self.data) if at >= 0), -1)

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t at, segment, count = call.inputs[self.gradient].shape[0]
        cdef int64_t positions = call.inputs[self.counted].shape[0] if self.counted >= 0 else -1
        cdef const int64_t* offsets = NULL
        cdef Membership members
        cdef int output
        if self.lengths >= 0:
            offsets = offsets_of(call, self.lengths, positions)
            if offsets == NULL:
                return FAILED
            positions = offsets[count]
        for output in range(call.output_count):
            if size_rows(call, output, positions):
                return FAILED
        if call.outputs[call.output_count - 1].size == 0:
            return OK
        members.segments = <int64_t*>temporary(call, positions, sizeof(int64_t))
        members.sizes = <int64_t*>temporary(call, count, sizeof(int64_t))
        if members.segments == NULL or members.sizes == NULL:
            return FAILED
        for segment in range(count):
            members.sizes[segment] = offsets[segment + 1] - offsets[segment] if offsets else 0
            for at in range(members.sizes[segment]):
                members.segments[offsets[segment] + at] = segment
        for at in range(0 if offsets else positions):
            members.segments[at] = segment = integer_at(&call.inputs[self.ids], at)
            if not 0 <= segment < count:
                return fail(call, self.ids, "id %lld is out of range for %lld segments", segment, count)
            members.sizes[segment] += 1
        return self.split(call, &members, positions, 4 + row_size(&call.outputs[0]) // 4)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Membership* members = <const Membership*>shared
        cdef int64_t at, segment, width = row_size(&call.outputs[0])
        cdef const float* dy
        cdef float* dx
        cdef float share = 1
        for at in range(begin, end):
            segment = members.segments[at]
            dy = <const float*>call.inputs[self.gradient].data + segment * width
            dx = <float*>call.outputs[0].data + at * width
            if self.weights >= 0:
                share = (<const float*>call.inputs[self.weights].data)[at]
            elif self.averages:
                share = <float>1 / members.sizes[segment]
            if self.linear:
                scale_row(dy, dx, width, share, 0)
            else:
                self.by_values(<const float*>call.inputs[self.data].data + at * width,
                               <const float*>call.inputs[self.reduced].data + segment * width, dy, share, dx, width)
            if call.output_count > 1 and self.weigh(call, at, dy, width):
                return FAILED
        return OK

    cdef void by_values(
        self, const float* x, const float* y, const float* dy, float share, float* dx, int64_t width
    ) noexcept nogil:
        cdef int64_t i
        if self.largest:
            for i in range(width):
                dx[i] = dy[i] if x[i] == y[i] else 0
            return
        for i in range(width):
            dx[i] = x[i] - y[i]
        exp_row(dx, dx, width, 0, 0)
        for i in range(width):
            dx[i] *= dy[i] * share

    cdef int weigh(self, Call* call, int64_t at, const float* dy, int64_t width) noexcept nogil:
        cdef int64_t row = integer_at(&call.inputs[self.indices], at) if self.indices >= 0 else at
        cdef int64_t rows = call.inputs[self.data].shape[0]
        cdef double total = 0
        if not 0 <= row < rows:
            return fail(call, self.indices, "index %lld is out of range for %lld rows", row, rows)
        if width:
            row_product(dy, <const float*>call.inputs[self.data].data + row * width, 0, width, 1, &total)
        (<float*>call.outputs[1].data)[at] = <float>total
        return OK


cdef class SegmentTopKGradient(Kernel):
    """lengths [n], places [n, k], dvalues [n, k] -> [sum of lengths]"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t segment, at, place, length, count = call.inputs[0].size, k = call.inputs[1].shape[1]
        cdef const int64_t* offsets = offsets_of(call, 0, -1)
        if offsets == NULL or size_rows(call, 0, offsets[count]):
            return FAILED
        clear(&call.outputs[0])
        for segment in range(count):
            length = offsets[segment + 1] - offsets[segment]
            for at in range(segment * k, segment * k + min(k, length)):
                place = integer_at(&call.inputs[1], at)
                if not 0 <= place < length:
                    return fail(call, 1, "place %lld is out of range for a segment of %lld", place, length)
                (<float*>call.outputs[0].data)[offsets[segment] + place] = (<const float*>call.inputs[2].data)[at]
        return OK
