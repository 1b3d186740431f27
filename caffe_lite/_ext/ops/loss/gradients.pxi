# The gradients that no engine covers.
from libc.string cimport memset

from caffe_lite._ext.tables.binary cimport cl_binary
from caffe_lite._ext.tables.vector cimport cl_map, cl_vector

cdef const cl_binary* binary = <const cl_binary*>cpu.table("binary")
cdef cl_map scale_row = (<const cl_vector*>cpu.table("vector")).find_map("scale")


cdef class LabelCrossEntropyGradient(Kernel):
    """X [rows, classes], labels [rows], dY [rows] -> dX"""

    cdef float least

    def __init__(self):
        self.least = LEAST_PROBABILITY

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.inputs[1].size, 4 + call.inputs[0].size // max(4 * call.inputs[1].size, 1))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t row, label, classes = call.inputs[0].size // call.inputs[1].size
        cdef float* dx
        for row in range(begin, end):
            label = integer_at(&call.inputs[1], row)
            if check_label(call, label, classes):
                return FAILED
            dx = floats(&call.outputs[0]) + row * classes
            memset(dx, 0, classes * sizeof(float))
            dx[label] = -floats(&call.inputs[2])[row] / max(floats(&call.inputs[0])[row * classes + label], self.least)
        return OK


cdef class SoftmaxLossGradient(SoftmaxLoss):
    """X, labels, weights?, softmax, dloss [] -> dX, with SoftmaxLoss's arguments and shapes."""

    cdef inline float weight(self, Call* call, int64_t example) noexcept nogil:
        return floats(&call.inputs[2])[example] if call.input_count == 5 else 1

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t at, examples = call.inputs[1].size // (max(self.classes, 1) if self.soft else 1)
        cdef double total_weight = 0
        cdef float factor = 0
        for at in range(examples):
            if not (self.skips and integer_at(&call.inputs[1], at) == -1):
                total_weight += self.weight(call, at)
        if total_weight:
            factor = self.scale / (examples if self.by_count else total_weight)
            factor *= floats(&call.inputs[call.input_count - 1])[0]
        return self.split(call, &factor, examples, 4 + self.classes // (4 if self.inner == 1 else 1))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t example, first, label, at, classes = self.classes, inner = self.inner
        cdef const float* p
        cdef float* dx
        cdef float factor, chosen
        for example in range(begin, end):
            first = example // inner * classes * inner + example % inner
            p, dx = floats(&call.inputs[call.input_count - 2]) + first, floats(&call.outputs[0]) + first
            factor = (<float*>shared)[0] * self.weight(call, example)
            if self.soft:
                binary.blend(p, factor, floats(&call.inputs[1]) + first, -factor, dx, classes)
                continue
            label = integer_at(&call.inputs[1], example)
            if label == -1 and self.skips:
                for at in range(classes):
                    dx[at * inner] = 0
                continue
            if check_label(call, label, classes):
                return FAILED
            chosen = (p[label * inner] - 1) * factor
            if inner == 1:
                scale_row(p, dx, classes, factor, 0)
            else:
                for at in range(classes):
                    dx[at * inner] = p[at * inner] * factor
            dx[label * inner] = chosen
        return OK


cdef class HingeGradient(Hinge):
    """Hinge's inputs and dloss -> the gradient of each input of scores."""

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const float* x = floats(&call.inputs[0])
        cdef const float* dloss = floats(&call.inputs[call.input_count - 1])
        cdef int64_t at, label
        cdef float slope
        for at in range(begin, end):
            label = integer_at(&call.inputs[call.input_count - 2], at)
            if call.output_count == 2:
                slope = 0 if self.margin - label * (x[at] - floats(&call.inputs[1])[at]) < 0 else -label
                floats(&call.outputs[1])[at] = -slope * dloss[at]
            else:
                slope = -1 if label == 1 else x[at] >= self.margin
            floats(&call.outputs[0])[at] = slope * dloss[at]
        return OK


cdef class TwoClassesGradient(Kernel):
    """dY [..., 2] -> dX [...]"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef const float* dy = floats(&call.inputs[0])
        cdef int64_t at
        for at in range(call.outputs[0].size):
            floats(&call.outputs[0])[at] = dy[2 * at + 1] - dy[2 * at]
        return OK


cdef class CosineGradient(Cosine):
    """CosineGradient(least_norm): X [rows, n], Y [rows, n], dZ [rows] -> dX, dY"""

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.inputs[2].size, 32 + call.inputs[0].size // max(call.inputs[2].size, 1))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t row, at, n = call.inputs[0].size // call.inputs[2].size
        cdef const float* rows[2]
        cdef double squares[2]
        cdef double dot, across, along
        cdef int side
        for row in range(begin, end):
            rows[0], rows[1] = floats(&call.inputs[0]) + row * n, floats(&call.inputs[1]) + row * n
            dot = dot_in_doubles(rows[0], rows[1], n)
            for side in range(2):
                squares[side] = dot_in_doubles(rows[side], rows[side], n)
            across = floats(&call.inputs[2])[row]
            across /= max(sqrt(squares[0]), self.least_norm) * max(sqrt(squares[1]), self.least_norm)
            for side in range(2):
                along = -across * dot / squares[side] if sqrt(squares[side]) > self.least_norm else 0
                for at in range(n):
                    floats(&call.outputs[side])[row * n + at] = across * rows[1 - side][at] + along * rows[side][at]
        return OK


cdef class PaddedDotGradient(PaddedDot):
    """X [rows, m], Y [rows, n], dZ [rows] -> dX, dY"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t rows = call.inputs[2].size
        return self.split(call, NULL, rows, 8 + (call.inputs[0].size + call.inputs[1].size) // max(2 * rows, 1))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int shorter = call.inputs[0].size > call.inputs[1].size, longer = 1 - shorter
        cdef int64_t m = call.inputs[shorter].size // call.inputs[2].size
        cdef int64_t n = call.inputs[longer].size // call.inputs[2].size
        cdef int64_t row, copy, at, copies = n // m if self.replicate and m else 1
        cdef float* d_short
        cdef float* d_long
        cdef float dz
        for row in range(begin, end):
            d_short, d_long = floats(&call.outputs[shorter]) + row * m, floats(&call.outputs[longer]) + row * n
            dz = floats(&call.inputs[2])[row]
            for at in range(m):
                d_short[at] = 0
            for copy in range(copies):
                binary.blend(d_short, 1, floats(&call.inputs[longer]) + row * n + copy * m, dz, d_short, m)
                scale_row(floats(&call.inputs[shorter]) + row * m, d_long + copy * m, m, dz, 0)
            for at in range(copies * m, n):
                d_long[at] = 0 if self.replicate else dz * self.padding
        return OK
