# Windows that the tuned layers lack: dilated pools, deformed patches and bicubic samples.


cdef inline int64_t steps_below(int64_t end, int64_t stride, int64_t most) noexcept nogil:
    """How many of 0, stride, 2 * stride and so on lie below `end`."""
    return min(max(end + stride - 1, 0) // stride, most)


cdef class Window(Kernel):
    """Window(axis, path): pools [outer, size, inner] along one axis, to [outer, steps, inner], tap by tap."""

    cdef int axis
    cdef int64_t kernel, stride, dilation, before

    def __init__(self, int axis, path):
        self.axis, self.kernel, self.stride, self.dilation = axis, path.kernel, path.stride, path.dilation
        self.link(&self.before, path.before)

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t block = extent(call.outputs, self.axis, call.outputs[0].rank)
        return self.split(call, NULL, call.outputs[0].size // block if block else 0, block * self.kernel)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        """A few blocks at a time, which stay in the cache for all taps."""
        cdef int64_t tap, last, block = extent(call.outputs, self.axis, call.outputs[0].rank)
        while begin < end:
            last = min(begin + max(2048 // block, 1), end)
            self.start(call, begin * block, last * block)
            for tap in range(self.kernel):
                self.sweep(call, tap * self.dilation - self.before, begin, last)
            self.finish(call, begin, last)
            begin = last
        return OK

    cdef void sweep(self, Call* call, int64_t offset, int64_t begin, int64_t end) noexcept nogil:
        """Takes in the tap that is at `offset` in the first step, at the steps where it lies inside the input."""
        cdef const Array* x = &call.inputs[0]
        cdef int64_t size = x.shape[self.axis], steps = call.outputs[0].shape[self.axis]
        cdef int64_t first = steps_below(-offset, self.stride, steps)
        cdef int64_t count = steps_below(size - offset, self.stride, steps) - first
        cdef int64_t outer, step, target, source, inner = extent(x, self.axis + 1, x.rank)
        for outer in range(begin, end if count else begin):
            target, source = outer * steps + first, outer * size + offset + first * self.stride
            if inner == 1 or self.stride == 1:
                self.meet(call, target * inner, source * inner, count * inner, self.stride)
            else:
                for step in range(count):
                    self.meet(call, (target + step) * inner, (source + step * self.stride) * inner, inner, 1)

    cdef void start(self, Call* call, int64_t begin, int64_t end) noexcept nogil:
        """Gives these items of the outputs the values of an empty window."""

    cdef void meet(self, Call* call, int64_t target, int64_t source, int64_t count, int64_t stride) noexcept nogil:
        """Each of `count` items of the output takes in one of the input, where they are `stride` apart."""

    cdef void finish(self, Call* call, int64_t begin, int64_t end) noexcept nogil:
        """For these blocks, after their last tap."""


cdef class WindowMaximum(Window):
    """A second output tells where each value came from: its flat position, or what a second input holds there."""

    cdef void start(self, Call* call, int64_t begin, int64_t end) noexcept nogil:
        cdef float* y = <float*>call.outputs[0].data
        cdef int64_t at
        for at in range(begin, end):
            y[at] = -INFINITY
        if call.output_count > 1:
            memset(<int64_t*>call.outputs[1].data + begin, 255, (end - begin) * sizeof(int64_t))

    cdef void meet(self, Call* call, int64_t target, int64_t source, int64_t count, int64_t stride) noexcept nogil:
        cdef const float* x = <const float*>call.inputs[0].data + source
        cdef float* y = <float*>call.outputs[0].data + target
        cdef const int64_t* given = <const int64_t*>call.inputs[1].data + source if call.input_count > 1 else NULL
        cdef int64_t at
        cdef float value
        if call.output_count > 1:
            patches.keep_larger(x, given, source, stride, y, <int64_t*>call.outputs[1].data + target, count)
            return
        if stride == 1:
            combine(y, x, count, LARGEST)
            return
        for at in range(count):
            value = x[at * stride]
            y[at] = value if value != value else max(y[at], value)


cdef class PlacesInPlanes(Kernel):
    """x [n, c, ...], flat int64 positions in it [n, c, ...] -> the int32 positions within their planes"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef const int64_t* flat = <const int64_t*>call.inputs[1].data
        cdef int32_t* places = <int32_t*>call.outputs[0].data
        cdef int64_t plane, at, pixels = extent(call.inputs, 2, call.inputs[0].rank)
        cdef int64_t steps = extent(call.outputs, 2, call.outputs[0].rank)
        for plane in range(extent(call.outputs, 0, 2)):
            for at in range(plane * steps, (plane + 1) * steps):
                places[at] = <int32_t>max(flat[at] - plane * pixels, -1)
        return OK


cdef class WindowMean(Window):
    """WindowMean(axis, path, counted): unless that is None, the padding before counts, and so much of that after."""

    cdef bint counts_padding
    cdef int64_t counted

    def __init__(self, int axis, path, counted):
        super().__init__(axis, path)
        self.counts_padding, self.counted = counted is not None, counted or 0

    cdef void start(self, Call* call, int64_t begin, int64_t end) noexcept nogil:
        memset(<float*>call.outputs[0].data + begin, 0, (end - begin) * sizeof(float))

    cdef void meet(self, Call* call, int64_t target, int64_t source, int64_t count, int64_t stride) noexcept nogil:
        cdef const float* x = <const float*>call.inputs[0].data + source
        cdef float* y = <float*>call.outputs[0].data + target
        cdef int64_t at
        if stride == 1:
            combine(y, x, count, ADD)
            return
        for at in range(count):
            y[at] += x[at * stride]

    cdef void finish(self, Call* call, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* x = &call.inputs[0]
        cdef int64_t steps = call.outputs[0].shape[self.axis], inner = extent(x, self.axis + 1, x.rank)
        cdef int64_t outer, step, at, start, count
        for step in range(steps):
            start = step * self.stride - self.before
            count = steps_below(x.shape[self.axis] + self.counted - start, self.dilation, self.kernel)
            count -= 0 if self.counts_padding else steps_below(-start, self.dilation, self.kernel)
            for outer in range(begin, end if count else begin):
                y = <float*>call.outputs[0].data + (outer * steps + step) * inner
                for at in range(inner):
                    y[at] /= <float>count


cdef struct Tap:
    int64_t offset  # negative outside the image
    float weight


cdef inline float blend(const float* plane, const Tap* taps, int count) noexcept nogil:
    cdef int at
    cdef float total = 0
    for at in range(count):
        total += taps[at].weight * (plane[taps[at].offset] if taps[at].offset >= 0 else <float>0)
    return total


cdef inline int add_axis(Tap* taps, int count, const Tap* along, int more, int64_t size) noexcept nogil:
    """Replaces each tap by one for each of those along a further axis, and gives the new count."""
    cdef int at, other
    cdef Tap tap
    for at in range(count - 1, -1, -1):
        tap = taps[at]
        for other in range(more):
            taps[at * more + other] = Tap(
                tap.offset * size + along[other].offset if tap.offset >= 0 and 0 <= along[other].offset < size else -1,
                tap.weight * along[other].weight)
    return count * more


cdef inline int64_t pixel_below(double position, int64_t size) noexcept nogil:
    """Far outside, or for NaN, any pixel that is well outside."""
    return <int64_t>floor(position) if -4 < position < size + 4 else -4


cdef inline float fraction(double position) noexcept nogil:
    return 0 if fabs(position) == INFINITY else <float>(position - floor(position))


cdef class Deform(Kernel):
    """Deform(paths, groups, hard_edges=False): x [n, groups, channels, image],
    offsets [n, groups, places, axes, steps], mask? [n, groups, places, steps] -> [n, groups, channels, places, steps]

    Samples fade to zero over a pixel beyond the image. With `hard_edges` they are zero before the first pixel, and
    keep the last one's value up to the size.
    """

    cdef int axes
    cdef bint hard_edges
    cdef int64_t groups, places
    cdef int64_t[3] kernels, strides, dilations, befores

    def __init__(self, paths, int64_t groups, bint hard_edges=False):
        self.axes, self.groups, self.places, self.hard_edges = len(paths), groups, 1, hard_edges
        for axis in range(self.axes):
            path = paths[axis]
            self.kernels[axis], self.strides[axis], self.dilations[axis] = path.kernel, path.stride, path.dilation
            self.link(&self.befores[axis], path.before)
            self.places *= self.kernels[axis]

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t count = call.inputs[0].shape[0] * self.groups * self.places if call.outputs[0].size else 0
        return self.split(call, NULL, count, 4 * call.outputs[0].size // max(count, 1))

    cdef void find_pair(self, double position, int64_t size, bint slope, Tap* pair) noexcept nogil:
        """The two taps of a sample along one axis, or of its derivative by the position."""
        cdef int64_t low = pixel_below(position, size)
        cdef float share = 1 if slope else fraction(position)
        pair[0], pair[1] = Tap(low, -1 if slope else 1 - share), Tap(low + 1, share)
        if self.hard_edges and low == -1:
            pair[1].offset = -1
        elif self.hard_edges and low == size - 1:
            pair[1].offset = low

    cdef void find_taps(
        self, Call* call, const float* mask, int slope_axis, int64_t index, int64_t steps, Tap* taps
    ) noexcept nogil:
        """For one place in the window of one group of one image, at every step. `slope_axis` is -1 for the samples."""
        cdef const float* offsets = <const float*>call.inputs[1].data + index * self.axes * steps
        cdef int64_t[MAX_RANK] step
        cdef int64_t[3] starts
        cdef int64_t at, size, place = index
        cdef int axis, count
        cdef double position
        cdef Tap[2] pair
        for axis in range(self.axes - 1, -1, -1):
            starts[axis] = place % self.kernels[axis] * self.dilations[axis] - self.befores[axis]
            place //= self.kernels[axis]
        memset(step, 0, sizeof(step))
        for at in range(steps):
            count = 1
            taps[0] = Tap(0, mask[index * steps + at] if mask else 1)
            for axis in range(self.axes):
                position = starts[axis] + step[2 + axis] * self.strides[axis] + <double>offsets[axis * steps + at]
                size = call.inputs[0].shape[2 + axis]
                self.find_pair(position, size, axis == slope_axis, pair)
                count = add_axis(taps, count, pair, 2, size)
            advance(step, &call.inputs[1], 2 + self.axes)
            taps += count

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* x = &call.inputs[0]
        cdef int64_t index, plane, at, channels = x.shape[1] // self.groups
        cdef int64_t pixels = extent(x, 2, x.rank), steps = extent(call.outputs, 2, x.rank)
        cdef int corners = 1 << self.axes
        cdef const float* mask = <const float*>call.inputs[2].data if call.input_count > 2 else NULL
        cdef Tap* taps = <Tap*>scratch(call, steps * corners * sizeof(Tap))
        if taps == NULL:
            return FAILED
        for index in range(begin, end):
            self.find_taps(call, mask, -1, index, steps, taps)
            for plane in range(index // self.places * channels, (index // self.places + 1) * channels):
                y = <float*>call.outputs[0].data + (plane * self.places + index % self.places) * steps
                for at in range(steps):
                    y[at] = blend(<const float*>x.data + plane * pixels, taps + at * corners, corners)
        return OK


cdef enum:
    ZEROS, BORDER, REFLECTION


cdef inline float cubic(float distance) noexcept nogil:
    """Keys's filter with a coefficient of -0.75, for a distance of up to 2."""
    if distance <= 1:
        return <float>((1.25 * distance - 2.25) * distance * distance + 1)
    return <float>(-0.75 * (((distance - 5) * distance + 8) * distance - 4))


cdef class CubicSample(Kernel):
    """CubicSample(padding, align_corners): x [n, channels, h, w], grid [n, points, 2] -> [n, channels, points]"""

    cdef int padding
    cdef bint align_corners

    def __init__(self, int padding, bint align_corners):
        self.padding, self.align_corners = padding, align_corners

    cdef void axis_taps(self, double given, int64_t size, Tap* taps) noexcept nogil:
        cdef double position = (given + 1) / 2 * (size - 1) if self.align_corners else ((given + 1) * size - 1) / 2
        cdef int64_t pixel, period = max(2 * (size - self.align_corners), 1)
        cdef int at
        if self.padding == REFLECTION:
            position = fmod(position, period)
        elif self.padding == BORDER and position == position:
            position = min(max(position, -2), size + 1)
        for at in range(4):
            if self.padding == REFLECTION and position == position:
                pixel = (<int64_t>floor(position) + at - 1 + 2 * period) % period
                pixel = pixel if pixel < size else period - pixel - (not self.align_corners)
            else:
                pixel = pixel_below(position, size) + at - 1
                pixel = min(max(pixel, 0), size - 1) if self.padding == BORDER else pixel
            taps[at] = Tap(pixel, cubic(<float>fabs(fraction(position) + 1 - at)))

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.inputs[1].size // 2, 16 * (4 + call.inputs[0].shape[1]))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* x = &call.inputs[0]
        cdef const float* grid = <const float*>call.inputs[1].data
        cdef int64_t at, plane, points = extent(call.outputs, 2, 4), pixels = extent(x, 2, 4)
        cdef Tap[16] taps
        cdef Tap[4] along
        for at in range(begin, end):
            taps[0] = Tap(0, 1)
            self.axis_taps(grid[2 * at + 1], x.shape[2], along)
            add_axis(taps, 1, along, 4, x.shape[2])
            self.axis_taps(grid[2 * at], x.shape[3], along)
            add_axis(taps, 4, along, 4, x.shape[3])
            for plane in range(at // points * x.shape[1], (at // points + 1) * x.shape[1]):
                (<float*>call.outputs[0].data)[plane * points + at % points] = blend(
                    <const float*>x.data + plane * pixels, taps, 16)
        return OK
