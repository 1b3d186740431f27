# Loops over each plane of an NCHW tensor: IntegralImage and HeatmapMaxKeypoint.

cdef cl_map exponential = vector.find_map("exp")


cdef class Integrate(Kernel):
    """[N, C, H, W] -> [N, C, H + 1, W + 1]"""

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, extent(&call.outputs[0], 0, 2), extent(&call.outputs[0], 2, 4))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t _plane, _line, i, height = call.inputs[0].shape[2], width = call.inputs[0].shape[3]
        cdef const float* x = <const float*>call.inputs[0].data + begin * height * width
        cdef float* y = <float*>call.outputs[0].data + begin * (height + 1) * (width + 1)
        cdef float total
        for _plane in range(begin, end):
            memset(y, 0, (width + 1) * sizeof(float))
            for _line in range(height):
                y[width + 1] = total = 0
                for i in range(width):
                    total += x[i]
                    y[width + 2 + i] = y[1 + i] + total
                x += width
                y += width + 1
            y += width + 1
        return OK


cdef struct Peak:
    double x
    double y
    double height


cdef inline int64_t mirrored(int64_t index, int64_t size) noexcept nogil:
    return 1 if index < 0 else size - 2 if index == size else index


cdef Peak refine(const float* heatmap, int64_t size, int64_t row, int64_t column) noexcept nogil:
    """One Newton step from a pixel, on the quadratic through its neighbours, of at most one and a half pixels."""
    cdef double[3][3] f
    cdef int i, j
    for i in range(3):
        for j in range(3):
            f[i][j] = heatmap[mirrored(row + i - 1, size) * size + mirrored(column + j - 1, size)]
    cdef double fx = (f[1][2] - f[1][0]) / 2, fy = (f[2][1] - f[0][1]) / 2
    cdef double fxx = f[1][0] - 2 * f[1][1] + f[1][2], fyy = f[0][1] - 2 * f[1][1] + f[2][1]
    cdef double fxy = (f[2][2] - f[2][0] - f[0][2] + f[0][0]) / 4
    cdef double determinant = fxx * fyy - fxy * fxy
    if fabs(determinant) < 1e-4:
        return Peak(column, row, f[1][1])
    cdef double dx = (fxy * fy - fyy * fx) / determinant, dy = (fxy * fx - fxx * fy) / determinant
    cdef double excess = max(max(fabs(dx), fabs(dy)) / 1.5, 1)
    dx, dy = dx / excess, dy / excess
    return Peak(
        column + dx, row + dy, f[1][1] + fx * dx + fy * dy + (fxx * dx * dx + fyy * dy * dy) / 2 + fxy * dx * dy)


cdef class FindKeypoints(Kernel):
    """heatmaps [R, K, S, S], boxes [R, 4 or more] -> [R, 4, K]"""

    cdef bint softmax

    def __init__(self, bint softmax):
        self.softmax = softmax

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, extent(&call.inputs[0], 0, 2), 2 * extent(&call.inputs[0], 2, 4))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t plane, i, best, points = call.inputs[0].shape[1], size = call.inputs[0].shape[2]
        cdef float* powers = <float*>scratch(call, size * size * sizeof(float))
        cdef const float* heatmap
        cdef const float* box
        cdef float* y
        cdef double total
        cdef Peak peak
        if powers == NULL:
            return FAILED
        for plane in range(begin, end):
            heatmap, best = <const float*>call.inputs[0].data + plane * size * size, 0
            for i in range(size * size):
                if heatmap[i] > heatmap[best]:
                    best = i
            peak = refine(heatmap, size, best // size, best % size)
            box = <const float*>call.inputs[1].data + plane // points * call.inputs[1].shape[1]
            y = <float*>call.outputs[0].data + plane // points * 4 * points + plane % points
            y[0] = <float>(box[0] + (peak.x + 0.5) * max(box[2] - box[0], 1) / size)
            y[points] = <float>(box[1] + (peak.y + 0.5) * max(box[3] - box[1], 1) / size)
            y[2 * points], y[3 * points] = <float>peak.height, 0
            if self.softmax:
                for i in range(size * size):
                    powers[i] = heatmap[i] - heatmap[best]
                exponential(powers, powers, size * size, 0, 0)
                total = 0
                for i in range(size * size):
                    total += powers[i]
                y[3 * points] = <float>(1 / total)
        return OK
