# RoIAlign and RoIAlignRotated. Each bin becomes a list of taps, the pixels that its samples touch with their weights,
# and the list is applied to all channels at once.

# One side of an RoI, in the map's pixels.
cdef struct Side:
    float start
    float bin_size
    double samples  # in each bin

cdef struct Span:
    int64_t first
    int64_t end

cdef struct Features:
    const float* data
    int64_t images
    int64_t channels
    int64_t height
    int64_t width
    int64_t bins_down
    int64_t bins_across
    bint planar  # whether `data` is NCHW
    int64_t pixel_stride
    bint scatters  # whether the taps run backwards, adding each bin to `data`


cdef int check_finite(Call* call, int64_t row, const float* box, int fields, float scale) noexcept nogil:
    """Also keeps every count of an RoI's pixels within an integer."""
    cdef int i
    for i in range(fields):
        if not fabsf(box[i]) * max(scale, 1) < 1e15:
            return fail(call, 1, "RoI %lld has a number that is NaN, infinite or huge", row, 0)
    return OK


cdef inline Span samples_between(const Side* side, float start, double low, double high) noexcept nogil:
    """The samples of the bin at `start` that may lie from `low` to `high`, so that a huge RoI costs no more."""
    cdef double step = side.bin_size / side.samples
    if side.samples <= 4 or not step > 0:
        return Span(0, <int64_t>side.samples)
    cdef double first = min(max(floor((low - start) / step) - 1, 0), side.samples)
    return Span(<int64_t>first, <int64_t>min(max(ceil((high - start) / step) + 1, first), side.samples))


cdef inline float sample_at(const Side* side, float start, int64_t index) noexcept nogil:
    return start + (<float>index + <float>0.5) * side.bin_size / <float>side.samples


cdef inline bint neighbours(float position, int64_t size, int64_t stride, float weight, cl_tap* pair) noexcept nogil:
    """The two pixels that share a sample along one axis; False if it is more than a pixel outside."""
    if not -1 <= position <= size:
        return False
    position = within(position, size - 1)
    cdef int64_t low = min(<int64_t>position, size - 1)
    pair[0] = cl_tap(low * stride, (1 - (position - low)) * weight)
    pair[1] = cl_tap(min(low + 1, size - 1) * stride, (position - low) * weight)
    return True


cdef int64_t axis_taps(const Side* side, int64_t index, int64_t size, int64_t stride, cl_tap* taps) noexcept nogil:
    """A bin's taps along one axis, in ascending order and with no pixel twice; returns how many."""
    cdef float start = side.start + index * side.bin_size
    cdef Side forwards = Side(side.start, -side.bin_size, side.samples)
    if side.bin_size < 0:  # the same samples, from the bin's other end
        start, side = start + side.bin_size, &forwards
    cdef Span span = samples_between(side, start, -1, size)
    cdef cl_tap[2] pair
    cdef int64_t sample, count = 0
    cdef int i
    for sample in range(span.first, span.end):
        if not neighbours(sample_at(side, start, sample), size, stride, <float>(1 / side.samples), pair):
            continue
        for i in range(2):
            if count == 0 or pair[i].offset > taps[count - 1].offset:
                taps[count] = pair[i]
                count += 1
            else:
                taps[count - 1 - (count > 1 and pair[i].offset < taps[count - 1].offset)].weight += pair[i].weight
    return count


cdef struct Moving:
    float* planes  # [images, channels, pixels]
    float* pixels  # [images, pixels, channels]
    int64_t channels
    int64_t area
    bint to_planes

cdef enum:
    PIXEL_BLOCK = 256


cdef class ChannelMover(Kernel):
    """Shares out a transposition of maps between NCHW and NHWC, as a part of another kernel's run."""

    cdef int move(self, Call* call, const Features* maps, float* planes, bint to_planes) noexcept nogil:
        """Between `planes` and the channels-last `maps.data`."""
        cdef Moving job = Moving(planes, <float*>maps.data, maps.channels, maps.height * maps.width, to_planes)
        cdef int64_t blocks = (job.area + PIXEL_BLOCK - 1) // PIXEL_BLOCK
        return self.split(call, &job, maps.images * blocks, maps.channels * min(job.area, PIXEL_BLOCK))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Moving* job = <const Moving*>shared
        cdef int64_t block, start, first, count, blocks = (job.area + PIXEL_BLOCK - 1) // PIXEL_BLOCK
        cdef float* planes
        cdef float* pixels
        for block in range(begin, end):
            start, first = block // blocks * job.channels * job.area, block % blocks * PIXEL_BLOCK
            planes, pixels = job.planes + start + first, job.pixels + start + first * job.channels
            count = min(job.area - first, PIXEL_BLOCK)
            if job.to_planes:
                vector.transpose(pixels, job.channels, planes, job.area, count, job.channels)
            else:
                vector.transpose(planes, job.area, pixels, job.channels, job.channels, count)
        return OK


cdef class Align(Kernel):
    """X [N, C, H, W], rois [R, (1 +) fields] -> [R, C, bins down, bins across], or both with the channels last

    Channels that come first are moved last, unless the RoIs are too few to pay for that.
    """

    cdef bint channels_last, aligned
    cdef public bint allows_inverted
    cdef float scale
    cdef int64_t samples
    cdef int fields
    cdef ChannelMover mover

    def __init__(self, bint channels_last, float scale, int64_t samples, bint aligned):
        self.channels_last, self.scale, self.samples, self.aligned = channels_last, scale, samples, aligned
        self.mover = ChannelMover()

    cdef Features features(self, const Array* x, const Array* y) noexcept nogil:
        cdef int down = 1 if self.channels_last else 2
        cdef int64_t channels = x.shape[3 if self.channels_last else 1]
        return Features(
            <const float*>x.data, x.shape[0], channels, x.shape[down], x.shape[down + 1], y.shape[down],
            y.shape[down + 1], False, channels, False)

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* x = &call.inputs[0]
        cdef const Array* y = &call.outputs[0]
        cdef Features maps = self.features(x, y)
        if y.size == 0:
            return OK
        if not self.channels_last and maps.channels > 1:
            if y.size < x.size // 16:
                maps.planar, maps.pixel_stride = True, 1
            else:
                maps.data = <float*>temporary(call, x.size, sizeof(float))
                if maps.data == NULL or self.mover.move(call, &maps, <float*>x.data, False):
                    return FAILED
        return self.split(call, &maps, y.shape[0], row_size(y) * (8 if maps.planar else 1))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Features* maps = <const Features*>shared
        cdef int64_t row, image, size = row_size(&call.outputs[0])
        cdef bint staged = not (self.channels_last or maps.planar or maps.channels == 1)
        cdef const float* box
        cdef float* y
        cdef cl_tap* taps
        cdef float* stage
        cdef double tap_count
        cdef Side[2] sides
        for row in range(begin, end):
            image, box = image_of(call, 1, row, self.fields, maps.images), box_of(&call.inputs[1], row, self.fields)
            if image < 0 or self.measure(call, row, maps, box, sides):
                return FAILED
            tap_count = self.most_taps(maps, sides)
            stage = <float*>scratch(call, (size + 1.0) * sizeof(float) + tap_count * sizeof(cl_tap))
            if stage == NULL:
                return FAILED
            y, taps = <float*>call.outputs[0].data + row * size, <cl_tap*>(stage + size + size % 2)
            self.pool(
                maps, maps.data + image * maps.channels * maps.height * maps.width, box, sides, taps,
                stage if staged else y)
            if staged:
                vector.transpose(stage, maps.channels, y, size // maps.channels, size // maps.channels, maps.channels)
        return OK

    cdef int measure(self, Call* call, int64_t row, const Features* maps, const float* box, Side* sides) noexcept nogil:
        """Fills in the width and then the height. A rotated box's sides count from its centre."""
        cdef float start, length, offset = 0.5 if self.aligned else 0
        cdef int i
        if check_finite(call, row, box, self.fields, self.scale):
            return FAILED
        for i in range(2):
            start = box[i] * self.scale - offset
            length = box[2 + i] * self.scale if self.fields == ROTATED else box[2 + i] * self.scale - offset - start
            if self.aligned and length < 0 and not self.allows_inverted:
                return fail(call, 1, "RoI %lld has a negative size", row, 0)
            if not self.aligned:
                length = max(length, 1)
            sides[i].start = -length / 2 if self.fields == ROTATED else start
            sides[i].bin_size = length / (maps.bins_down if i else maps.bins_across)
            sides[i].samples = self.samples if self.samples > 0 else max(ceilf(sides[i].bin_size), 0)
        return OK

    cdef inline void blend(
        self, const Features* maps, const float* x, const cl_tap* rows, int64_t row_count, const cl_tap* columns,
        int64_t column_count, float* y, int64_t index,
    ) noexcept nogil:
        """Writes one bin of an RoI, for every channel."""
        cdef int64_t channel, r, k
        cdef float total, line
        cdef float* pixel
        if maps.scatters:
            for r in range(row_count):
                for k in range(column_count):
                    pixel = <float*>x + rows[r].offset + columns[k].offset
                    binary.blend(pixel, 1, y + index * maps.channels, rows[r].weight * columns[k].weight, pixel,
                                 maps.channels)
            return
        if not maps.planar:
            kernels.blend(x, rows, row_count, columns, column_count, y + index * maps.channels, maps.channels)
            return
        for channel in range(maps.channels):
            total = 0
            for r in range(row_count):
                line = 0
                for k in range(column_count):
                    line += columns[k].weight * x[rows[r].offset + columns[k].offset]
                total += rows[r].weight * line
            y[channel * maps.bins_down * maps.bins_across + index] = total
            x += maps.height * maps.width

    cdef double most_taps(self, const Features* maps, const Side* sides) noexcept nogil:
        """The room that `pool` needs."""
        return 0

    cdef void pool(
        self, const Features* maps, const float* x, const float* box, const Side* sides, cl_tap* taps, float* y
    ) noexcept nogil:
        pass


cdef class AlignUpright(Align):
    """A bin's taps are the product of a list for its rows and one for its columns."""

    def __cinit__(self):
        self.fields = UPRIGHT

    cdef double most_taps(self, const Features* maps, const Side* sides) noexcept nogil:
        return maps.bins_across * (1 + min(2 * sides[0].samples, maps.width)) + maps.height

    cdef void pool(
        self, const Features* maps, const float* x, const float* box, const Side* sides, cl_tap* taps, float* y
    ) noexcept nogil:
        # Each column's list follows a header, whose offset is the list's length.
        cdef cl_tap* rows = taps
        cdef cl_tap* header
        cdef int64_t down, across, row_count
        for across in range(maps.bins_across):
            rows.offset = axis_taps(&sides[0], across, maps.width, maps.pixel_stride, rows + 1)
            rows += 1 + rows.offset
        for down in range(maps.bins_down):
            row_count = axis_taps(&sides[1], down, maps.height, maps.width * maps.pixel_stride, rows)
            header = taps
            for across in range(maps.bins_across):
                self.blend(maps, x, rows, row_count, header + 1, header.offset, y, down * maps.bins_across + across)
                header += 1 + header.offset


cdef class AlignRotated(Align):
    def __cinit__(self):
        self.fields = ROTATED

    cdef double most_taps(self, const Features* maps, const Side* sides) noexcept nogil:
        if self.samples > 0:
            return 4 * sides[0].samples * sides[1].samples
        # Adaptive samples are at least half a pixel apart, and `samples_between` adds a few.
        cdef double crossing = 2 * (maps.height + maps.width + 4.0) + 8
        return 4 * min(sides[0].samples, crossing) * min(sides[1].samples, crossing)

    cdef void pool(
        self, const Features* maps, const float* x, const float* box, const Side* sides, cl_tap* taps, float* y
    ) noexcept nogil:
        cdef float offset = 0.5 if self.aligned else 0
        cdef float centre_x = box[0] * self.scale - offset, centre_y = box[1] * self.scale - offset
        cdef float cosine = <float>cos(box[4] * M_PI / 180), sine = <float>sin(box[4] * M_PI / 180)
        # The map lies within `reach` of this point, in the box's frame.
        cdef double to_x = maps.width / 2.0 - centre_x, to_y = maps.height / 2.0 - centre_y
        cdef double middle_u = to_x * cosine - to_y * sine, middle_v = to_x * sine + to_y * cosine
        cdef double reach = (maps.height + maps.width + 4) / 2.0
        cdef cl_tap whole = cl_tap(0, <float>(1 / max(sides[0].samples * sides[1].samples, 1)))
        cdef cl_tap[2] rows, columns
        cdef int64_t index, i, j, count
        cdef float left, top, u, v
        cdef Span across, down
        cdef int corner
        for index in range(maps.bins_down * maps.bins_across):
            left = sides[0].start + index % maps.bins_across * sides[0].bin_size
            top = sides[1].start + index // maps.bins_across * sides[1].bin_size
            across = samples_between(&sides[0], left, middle_u - reach, middle_u + reach)
            down = samples_between(&sides[1], top, middle_v - reach, middle_v + reach)
            count = 0
            for i in range(down.first, down.end):
                v = sample_at(&sides[1], top, i)
                for j in range(across.first, across.end):
                    u = sample_at(&sides[0], left, j)
                    if not neighbours(u * cosine + v * sine + centre_x, maps.width, maps.pixel_stride, 1, columns):
                        continue
                    if not neighbours(
                        v * cosine - u * sine + centre_y, maps.height, maps.width * maps.pixel_stride, 1, rows
                    ):
                        continue
                    for corner in range(4):
                        taps[count].offset = rows[corner >> 1].offset + columns[corner & 1].offset
                        taps[count].weight = rows[corner >> 1].weight * columns[corner & 1].weight
                        count += 1
            self.blend(maps, x, &whole, 1, taps, count, y, index)
