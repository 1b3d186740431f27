# Between packed four-byte pixels and three planes of floats. Both loops split a batch's pixels.

cdef class UnpackPixels(Kernel):
    """UnpackPixels(noise [3, period]): pixels [N, H, W, 4], mean [3] -> [N, 3, H, W]"""

    cdef const float[:, ::1] noise

    def __init__(self, noise):
        self.noise = noise

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.inputs[0].size // 4, 1)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t pixel, count, pixels = extent(&call.outputs[0], 2, 4), period = self.noise.shape[1]
        while begin < end:
            pixel = begin % pixels
            count = min(end - begin, pixels - pixel, period - pixel % period)
            kernels.unpack_pixels(
                <const uint8_t*>call.inputs[0].data + 4 * begin, <const float*>call.inputs[1].data,
                &self.noise[0, pixel % period], period, <float*>call.outputs[0].data + 3 * (begin - pixel) + pixel,
                pixels, count)
            begin += count
        return OK


cdef class PackPixels(Kernel):
    """[N, 3, H, W], mean [3] -> pixels [N, H, W, 4]"""

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.outputs[0].size // 4, 1)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t pixel, count, pixels = extent(&call.inputs[0], 2, 4)
        while begin < end:
            pixel = begin % pixels
            count = min(end - begin, pixels - pixel)
            kernels.pack_pixels(
                <const float*>call.inputs[0].data + 3 * (begin - pixel) + pixel, pixels,
                <const float*>call.inputs[1].data, <uint8_t*>call.outputs[0].data + 4 * begin, count)
            begin += count
        return OK
