# The gradients of the windows that the tuned layers lack.


cdef class DeformImageGradient(Deform):
    """x, offsets, dpatches -> dx. Each thread has planes of its own."""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t planes = extent(call.inputs, 0, 2) if call.outputs[0].size else 0
        clear(call.outputs)
        return self.split(call, NULL, planes, 4 * call.inputs[2].size // max(planes, 1))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* x = &call.inputs[0]
        cdef int64_t index, group, plane, at, channels = x.shape[1] // self.groups
        cdef int64_t pixels = extent(x, 2, x.rank), steps = extent(&call.inputs[1], 2, x.rank)
        cdef Tap* taps = <Tap*>scratch(call, (steps << self.axes) * sizeof(Tap))
        if taps == NULL:
            return FAILED
        for index in range(begin // channels * self.places, ((end - 1) // channels + 1) * self.places):
            self.find_taps(call, NULL, -1, index, steps, taps)
            group = index // self.places
            for plane in range(max(begin, group * channels), min(end, (group + 1) * channels)):
                dpatch = <const float*>call.inputs[2].data + (plane * self.places + index % self.places) * steps
                dx = <float*>call.outputs[0].data + plane * pixels
                for at in range(steps << self.axes):
                    if taps[at].offset >= 0:
                        dx[taps[at].offset] += taps[at].weight * dpatch[at >> self.axes]
        return OK


cdef class DeformOffsetsGradient(Deform):
    """x, offsets, dpatches -> doffsets"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t count = extent(call.outputs, 0, 2)
        clear(call.outputs)
        return self.split(call, NULL, count, 4 * self.axes * call.inputs[2].size // max(count, 1))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* x = &call.inputs[0]
        cdef int64_t row, index, plane, at, channels = x.shape[1] // self.groups
        cdef int64_t pixels = extent(x, 2, x.rank), steps = extent(call.outputs, 2, x.rank)
        cdef int corners = 1 << self.axes
        cdef Tap* taps = <Tap*>scratch(call, steps * corners * sizeof(Tap))
        if taps == NULL:
            return FAILED
        for row in range(begin, end):
            index, total = row // self.axes, <float*>call.outputs[0].data + row * steps
            self.find_taps(call, NULL, <int>(row % self.axes), index, steps, taps)
            for plane in range(index // self.places * channels, (index // self.places + 1) * channels):
                dpatch = <const float*>call.inputs[2].data + (plane * self.places + index % self.places) * steps
                for at in range(steps):
                    total[at] += dpatch[at] * blend(<const float*>x.data + plane * pixels, taps + at * corners, corners)
        return OK


cdef class AddAtPlaces(Kernel):
    """x [n, c, ...], dy [n, c, ...], int32 places in the planes of x, or -1 for none -> dx"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t planes = extent(call.inputs, 0, 2) if call.inputs[1].size else 0
        clear(call.outputs)
        return self.split(call, NULL, planes, 2 * call.inputs[1].size // max(planes, 1))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t plane, at, place, pixels = extent(call.inputs, 2, call.inputs[0].rank)
        cdef int64_t steps = extent(&call.inputs[1], 2, call.inputs[1].rank)
        for plane in range(begin, end):
            for at in range(plane * steps, (plane + 1) * steps):
                place = (<const int32_t*>call.inputs[2].data)[at]
                if 0 <= place < pixels:
                    (<float*>call.outputs[0].data)[plane * pixels + place] += (<const float*>call.inputs[1].data)[at]
                elif place != -1:
                    return fail(call, 2, "index %lld is out of range for %lld pixels", place, pixels)
        return OK


cdef struct Nest:
    int rank
    int64_t[MAX_RANK] sizes
    int64_t[MAX_RANK] strides


cdef int64_t* visited_offsets(Call* call, const Nest* nest, int64_t count) noexcept nogil:
    """The `count` offsets of a nest of loops, in order. On NULL the error is set."""
    cdef int64_t* offsets = <int64_t*>temporary(call, count, sizeof(int64_t))
    cdef int64_t at, inner = 1
    cdef int axis
    if offsets == NULL:
        return NULL
    offsets[0] = 0
    for axis in range(nest.rank - 1, -1, -1):
        for at in range(inner, inner * nest.sizes[axis]):
            offsets[at] = offsets[at - inner] + nest.strides[axis]
        inner *= nest.sizes[axis]
    return offsets


cdef class AddPatches(Kernel):
    """AddPatches(rows, items): patches [rows, items], not empty -> the image of their sums.

    Each argument is a nest of loops, as (size, stride in the image).
    """

    cdef Nest rows, items

    def __init__(self, rows, items):
        self.follow(&self.rows, rows)
        self.follow(&self.items, items)

    cdef int follow(self, Nest* nest, loops) except -1:
        if len(loops) > MAX_RANK:
            raise ValueError("too many dimensions")
        nest.rank = len(loops)
        for axis in range(nest.rank):
            self.link(&nest.sizes[axis], loops[axis][0])
            self.link(&nest.strides[axis], loops[axis][1])
        return 0

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t row, at, count = call.inputs[0].shape[0], width = call.inputs[0].shape[1]
        cdef const int64_t* starts = visited_offsets(call, &self.rows, count)
        cdef const int64_t* offsets = visited_offsets(call, &self.items, width)
        if starts == NULL or offsets == NULL:
            return FAILED
        clear(call.outputs)
        for row in range(count):
            image, patch = <float*>call.outputs[0].data + starts[row], <const float*>call.inputs[0].data + row * width
            for at in range(width):
                image[offsets[at]] += patch[at]
        return OK
