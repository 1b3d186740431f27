# Pooling over the whole pixels of each bin of an RoI: RoIPool and PSRoIPool.

cdef inline Span pixels_between(float low, float high, int64_t size) noexcept nogil:
    return Span(min(<int64_t>within(low, size), size), min(<int64_t>within(high, size), size))


cdef class PoolRegions(Kernel):
    """X [N, C, H, W], rois [R, 5] -> Y [R, channels, bins down, bins across], and optionally an int32 for each item"""

    cdef float scale

    def __init__(self, float scale):
        self.scale = scale

    cdef int run(self, Call* call) noexcept nogil:
        if call.outputs[0].size == 0:
            return OK
        return self.split(call, NULL, call.inputs[1].shape[0], 8 * row_size(&call.outputs[0]))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* x = &call.inputs[0]
        cdef const Array* y = &call.outputs[0]
        cdef int64_t row, image, i, size = row_size(y)
        cdef Span* rows = <Span*>scratch(call, (y.shape[2] + y.shape[3]) * sizeof(Span) + size * sizeof(int32_t))
        cdef const float* box
        if rows == NULL:
            return FAILED
        cdef Span* columns = rows + y.shape[2]
        for row in range(begin, end):
            image, box = image_of(call, 1, row, UPRIGHT, x.shape[0]), box_of(&call.inputs[1], row, UPRIGHT)
            if image < 0 or check_finite(call, row, box, UPRIGHT, self.scale):
                return FAILED
            for i in range(y.shape[2]):
                rows[i] = self.bin_of(box[1], box[3], i, y.shape[2], x.shape[2])
            for i in range(y.shape[3]):
                columns[i] = self.bin_of(box[0], box[2], i, y.shape[3], x.shape[3])
            self.pool(
                call, <const float*>x.data + image * row_size(x), rows, columns, <float*>y.data + row * size,
                <int32_t*>call.outputs[1].data + row * size if call.output_count > 1
                else <int32_t*>(columns + y.shape[3]))
        return OK

    cdef Span bin_of(self, float low, float high, int64_t index, int64_t bins, int64_t size) noexcept nogil:
        """The pixels of one bin along an axis where the RoI runs from `low` to `high`."""
        return Span(0, 0)

    cdef void pool(
        self, Call* call, const float* x, const Span* rows, const Span* columns, float* y, int32_t* sources
    ) noexcept nogil:
        pass


cdef class PoolLargest(PoolRegions):
    cdef Span bin_of(self, float low, float high, int64_t index, int64_t bins, int64_t size) noexcept nogil:
        cdef float start = roundf(low * self.scale)
        cdef float step = max(roundf(high * self.scale) - start + 1, 1) / bins
        return pixels_between(start + floorf(index * step), start + ceilf((index + 1) * step), size)

    cdef void pool(
        self, Call* call, const float* x, const Span* rows, const Span* columns, float* y, int32_t* sources
    ) noexcept nogil:
        cdef const int64_t* shape = call.outputs[0].shape
        cdef int64_t _channel, down, across, line, at, best_at, width = call.inputs[0].shape[3]
        cdef float best, total
        for _channel in range(shape[1]):
            for down in range(shape[2]):
                for across in range(shape[3]):
                    best_at, best, total = -1, 0, 0
                    if rows[down].first < rows[down].end and columns[across].first < columns[across].end:
                        best_at = rows[down].first * width + columns[across].first
                        best = x[best_at]
                        for line in range(rows[down].first, rows[down].end):
                            for at in range(line * width + columns[across].first, line * width + columns[across].end):
                                best_at = at if x[at] > best else best_at
                                best = x[at] if x[at] > best else best
                                total += fabsf(x[at])
                    if total != total:
                        best, best_at = NAN, first_nan(x, rows[down], columns[across], width)
                    y[0], sources[0] = best, <int32_t>best_at
                    y += 1
                    sources += 1
            x += call.inputs[0].shape[2] * width


cdef int64_t first_nan(const float* x, Span rows, Span columns, int64_t width) noexcept nogil:
    cdef int64_t line, at
    for line in range(rows.first, rows.end):
        for at in range(line * width + columns.first, line * width + columns.end):
            if x[at] != x[at]:
                return at
    return -1


cdef class PoolByPosition(PoolRegions):
    """Each item of an RoI's output is a mean over the channel with the same index."""

    cdef Span bin_of(self, float low, float high, int64_t index, int64_t bins, int64_t size) noexcept nogil:
        cdef float start = roundf(low) * self.scale
        cdef float step = max((roundf(high) + 1) * self.scale - start, <float>0.1) / bins
        return pixels_between(floorf(index * step + start), ceilf((index + 1) * step + start), size)

    cdef void pool(
        self, Call* call, const float* x, const Span* rows, const Span* columns, float* y, int32_t* sources
    ) noexcept nogil:
        cdef int64_t channel, line, at, count, bins = call.outputs[0].shape[2], width = call.inputs[0].shape[3]
        cdef Span down, across
        cdef float total
        for channel in range(call.inputs[0].shape[1]):
            down, across, total = rows[channel // bins % bins], columns[channel % bins], 0
            for line in range(down.first, down.end):
                for at in range(line * width + across.first, line * width + across.end):
                    total += x[at]
            count = (down.end - down.first) * (across.end - across.first)
            y[channel], sources[channel] = total / count if count else 0, <int32_t>channel
            x += call.inputs[0].shape[2] * width
