# The gradients of pooling over RoIs. Threads share out the channels, so that no two add to one item.

cdef enum:
    CHANNEL_BLOCK = 32


cdef class AlignGradient(Kernel):
    """AlignGradient(forward): X, rois, dY -> dX. The forward taps add each bin's gradient to a channels-last map."""

    cdef Align forward

    def __init__(self, Align forward not None):
        self.forward = forward

    cdef int run(self, Call* call) noexcept nogil:
        cdef Array* dx = &call.outputs[0]
        cdef Features maps = self.forward.features(dx, &call.inputs[2])
        if dx.size == 0 or call.inputs[2].size == 0:  # most levels of a pyramid may have no RoI
            clear(dx)
            return OK
        if not self.forward.channels_last:
            maps.data = <float*>temporary(call, dx.size, sizeof(float))
            if maps.data == NULL:
                return FAILED
        memset(<float*>maps.data, 0, dx.size * sizeof(float))
        maps.scatters = True
        if self.split(call, &maps, (maps.channels + CHANNEL_BLOCK - 1) // CHANNEL_BLOCK,
                      call.inputs[2].size // maps.channels * CHANNEL_BLOCK * 4):
            return FAILED
        return OK if self.forward.channels_last else self.forward.mover.move(call, &maps, <float*>dx.data, True)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef Features maps = (<const Features*>shared)[0]
        cdef int64_t row, image, at, first = begin * CHANNEL_BLOCK, channels = maps.channels
        cdef int64_t bins = maps.bins_down * maps.bins_across
        cdef const float* box
        cdef const float* dy
        cdef float* stage
        cdef Side[2] sides
        maps.channels = min(end * CHANNEL_BLOCK, channels) - first
        cdef int64_t size = bins * maps.channels
        for row in range(call.inputs[2].shape[0]):
            image = image_of(call, 1, row, self.forward.fields, maps.images)
            box = box_of(&call.inputs[1], row, self.forward.fields)
            if image < 0 or self.forward.measure(call, row, &maps, box, sides):
                return FAILED
            stage = <float*>scratch(
                call, (size + 1.0) * sizeof(float) + self.forward.most_taps(&maps, sides) * sizeof(cl_tap))
            if stage == NULL:
                return FAILED
            dy = <const float*>call.inputs[2].data + row * bins * channels
            if self.forward.channels_last:
                for at in range(bins):
                    memcpy(stage + at * maps.channels, dy + at * channels + first, maps.channels * sizeof(float))
            else:
                vector.transpose(dy + first * bins, bins, stage, maps.channels, maps.channels, bins)
            self.forward.pool(&maps, maps.data + image * row_size(&call.outputs[0]) + first, box, sides,
                              <cl_tap*>(stage + size + size % 2), stage)
        return OK


cdef class PoolLargestGradient(Kernel):
    """X [N, C, H, W], rois, argmaxes, dY [R, C, ...] -> dX"""

    cdef int run(self, Call* call) noexcept nogil:
        clear(&call.outputs[0])
        if call.inputs[3].size == 0:
            return OK
        return self.split(call, NULL, call.inputs[3].shape[1], 2 * call.inputs[3].size // call.inputs[3].shape[1])

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* dx = &call.outputs[0]
        cdef int64_t row, image, channel, at, source, pixels = extent(dx, 2, 4), bins = extent(&call.inputs[3], 2, 4)
        cdef float* plane
        for row in range(call.inputs[1].shape[0]):
            image = image_of(call, 1, row, UPRIGHT, dx.shape[0])
            if image < 0:
                return FAILED
            for channel in range(begin, end):
                plane = <float*>dx.data + (image * dx.shape[1] + channel) * pixels
                for at in range((row * dx.shape[1] + channel) * bins, (row * dx.shape[1] + channel + 1) * bins):
                    source = (<const int32_t*>call.inputs[2].data)[at]
                    if not -1 <= source < pixels:
                        return fail(call, 2, "index %lld is out of range for %lld pixels", source, pixels)
                    if source >= 0:
                        plane[source] += (<const float*>call.inputs[3].data)[at]
        return OK


cdef class PoolByPositionGradient(PoolByPosition):
    """X [N, C, H, W], rois, channels, dY -> dX"""

    cdef int run(self, Call* call) noexcept nogil:
        clear(&call.outputs[0])
        return self.split(call, NULL, call.outputs[0].shape[1], 32 * call.inputs[1].shape[0])

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* dx = &call.outputs[0]
        cdef int64_t row, image, channel, line, at, count, bins = call.inputs[3].shape[2], width = dx.shape[3]
        cdef const float* box
        cdef float* plane
        cdef float share
        cdef Span down, across
        for row in range(call.inputs[1].shape[0]):
            image, box = image_of(call, 1, row, UPRIGHT, dx.shape[0]), box_of(&call.inputs[1], row, UPRIGHT)
            if image < 0 or check_finite(call, row, box, UPRIGHT, self.scale):
                return FAILED
            for channel in range(begin, end):
                down = self.bin_of(box[1], box[3], channel // bins % bins, bins, dx.shape[2])
                across = self.bin_of(box[0], box[2], channel % bins, bins, width)
                count = (down.end - down.first) * (across.end - across.first)
                plane = <float*>dx.data + (image * dx.shape[1] + channel) * dx.shape[2] * width
                share = (<const float*>call.inputs[3].data)[row * dx.shape[1] + channel] / max(count, 1)
                for line in range(down.first, down.end):
                    for at in range(line * width + across.first, line * width + across.end):
                        plane[at] += share
        return OK


cdef class IntegrateGradient(Kernel):
    """X [N, C, H, W], dY [N, C, H + 1, W + 1] -> dX: the sum of dY below and to the right of each pixel"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* dx = &call.outputs[0]
        return self.split(call, NULL, extent(dx, 0, 2) if dx.size else 0, 2 * extent(dx, 2, 4))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t plane, line, at, height = call.outputs[0].shape[2], width = call.outputs[0].shape[3]
        cdef const float* dy
        cdef float* dx
        cdef float total
        for plane in range(begin, end):
            for line in range(height - 1, -1, -1):
                dy = <const float*>call.inputs[1].data + (plane * (height + 1) + line + 1) * (width + 1) + 1
                dx, total = <float*>call.outputs[0].data + (plane * height + line) * width, 0
                for at in range(width - 1, -1, -1):
                    total += dy[at]
                    dx[at] = total + dx[at + width] if line < height - 1 else total
        return OK
