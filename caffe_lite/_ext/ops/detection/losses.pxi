# The losses that detectors train with, and their gradients.

cdef enum:
    LOSS_BLOCK = 1024

cdef struct Summing:
    double* sums  # one for each block
    float factor  # of every term: 1 for a loss, which is scaled once it is summed


cdef inline const float* floats_in(Call* call, int index) noexcept nogil:
    return <const float*>call.inputs[index].data


cdef inline int64_t blocks_in(int64_t count) noexcept nogil:
    return (count + LOSS_BLOCK - 1) // LOSS_BLOCK


cdef class SummedLoss(Kernel):
    """inputs -> [], which is scale * the sum of some terms / max(divisor, 1).

    If `backward`: inputs, dloss -> the gradient of input 0. The terms are summed in fixed blocks, so that the result
    doesn't depend on the number of threads.
    """

    cdef double scale
    cdef bint backward

    def __init__(self, double scale, bint backward):
        self.scale, self.backward = scale, backward

    cdef double divisor(self, Call* call) noexcept nogil:
        return 1

    cdef int64_t blocks(self, Call* call) noexcept nogil:
        return blocks_in(call.inputs[0].size)

    cdef int block(self, Call* call, int64_t index, float factor, double* total) noexcept nogil:
        """Adds its terms to `total`, or writes their slopes."""
        return OK

    cdef float* slopes(self, Call* call, int64_t first) noexcept nogil:
        return <float*>call.outputs[0].data + first if self.backward else NULL

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t at, blocks = self.blocks(call)
        cdef double total = 0, divisor = self.divisor(call)
        cdef double factor = self.scale / (1 if divisor < 1 else divisor)
        cdef Summing job = Summing(<double*>temporary(call, blocks, sizeof(double)), 1)
        if job.sums == NULL:
            return FAILED
        if self.backward:
            job.factor = <float>(factor * floats_in(call, call.input_count - 1)[0])
        if self.split(call, &job, blocks, 2 * call.inputs[0].size // max(blocks, 1)):
            return FAILED
        if not self.backward:
            for at in range(blocks):
                total += job.sums[at]
            (<float*>call.outputs[0].data)[0] = <float>(total * factor)
        return OK

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef Summing* job = <Summing*>shared
        cdef int64_t index
        for index in range(begin, end):
            job.sums[index] = 0
            if self.block(call, index, job.factor, &job.sums[index]):
                return FAILED
        return OK


cdef class SmoothL1(SummedLoss):
    """SmoothL1(scale, backward, beta) of predictions, targets, inside weights and outside weights."""

    cdef float beta

    def __init__(self, double scale, bint backward, float beta):
        super().__init__(scale, backward)
        self.beta = beta

    cdef double divisor(self, Call* call) noexcept nogil:
        return call.inputs[0].shape[0]

    cdef int block(self, Call* call, int64_t index, float factor, double* total) noexcept nogil:
        cdef int64_t at = index * LOSS_BLOCK
        total[0] += kernels.huber(
            floats_in(call, 0) + at, floats_in(call, 1) + at, floats_in(call, 2) + at, floats_in(call, 3) + at,
            self.beta, factor, self.slopes(call, at), min(call.inputs[0].size - at, LOSS_BLOCK))
        return OK


cdef class SelectedSmoothL1(SmoothL1):
    """Of predictions [N, C, H, W], targets [M, 4], locations [M, 4] and a normalizer.

    It is one block, since locations may repeat.
    """

    cdef double divisor(self, Call* call) noexcept nogil:
        return floats_in(call, 3)[0]

    cdef int64_t blocks(self, Call* call) noexcept nogil:
        return 1

    cdef int block(self, Call* call, int64_t index, float factor, double* total) noexcept nogil:
        cdef int64_t row, at, side, plane = call.inputs[0].shape[2] * call.inputs[0].shape[3]
        cdef float* dx = self.slopes(call, 0)
        cdef float[4] box
        if self.backward:
            clear(&call.outputs[0])
        for row in range(call.inputs[2].shape[0]):
            at = located(&call.inputs[0], floats_in(call, 2) + 4 * row)
            if at < 0:
                return fail(call, 2, "location %lld is outside the predictions", row, 0)
            for side in range(4):
                box[side] = floats_in(call, 0)[at + side * plane]
            total[0] += kernels.huber(
                box, floats_in(call, 1) + 4 * row, NULL, NULL, self.beta, factor, &box[0] if self.backward else NULL, 4)
            for side in range(4 if self.backward else 0):
                dx[at + side * plane] += box[side]
        return OK


cdef inline int64_t located(const Array* x, const float* location) noexcept nogil:
    """The offset of (image, channel, row, column); -1 unless that and the three channels after it exist."""
    cdef int64_t axis, at = 0
    for axis in range(4):
        if not 0 <= location[axis] < <double>(x.shape[axis] - (3 if axis == 1 else 0)):
            return -1
        at = at * x.shape[axis] + <int64_t>location[axis]
    return at


cdef class SigmoidFocal(SummedLoss):
    """SigmoidFocal(scale, backward, classes, alpha, gamma) of logits, labels and a normalizer.

    The logits are [groups, classes, inner] and the labels [groups, inner]. A block is some of one group's labels.
    """

    cdef int64_t classes
    cdef float hit, miss, gamma

    def __init__(self, double scale, bint backward, int64_t classes, float alpha, float gamma):
        super().__init__(scale, backward)
        self.classes, self.hit, self.miss, self.gamma = classes, alpha, 1 - alpha, gamma

    cdef double divisor(self, Call* call) noexcept nogil:
        return floats_in(call, 2)[0]

    cdef int64_t inner(self, Call* call) noexcept nogil:
        return call.inputs[0].shape[2] * call.inputs[0].shape[3]

    cdef int64_t highest_label(self) noexcept nogil:
        return self.classes

    cdef int64_t blocks(self, Call* call) noexcept nogil:
        cdef int64_t inner = self.inner(call)
        return call.inputs[1].size // max(inner, 1) * blocks_in(inner)

    cdef int block(self, Call* call, int64_t index, float factor, double* total) noexcept nogil:
        cdef int64_t at, label, inner = self.inner(call), highest = self.highest_label()
        cdef int64_t group = index // blocks_in(inner), first = index % blocks_in(inner) * LOSS_BLOCK
        cdef int64_t count = min(inner - first, LOSS_BLOCK)
        cdef float[LOSS_BLOCK] labels
        for at in range(count):
            label = integer_at(&call.inputs[1], group * inner + first + at)
            if not -1 <= label <= highest:
                return fail(call, 1, "label %lld is not between -1 and %lld", label, highest)
            labels[at] = label
        total[0] += self.terms(call, labels, count, group * self.classes * inner + first, factor)
        return OK

    cdef double terms(self, Call* call, const float* labels, int64_t count, int64_t at, float factor) noexcept nogil:
        """For `count` neighbouring labels, whose first class starts at the offset `at`."""
        cdef cl_focus focus = cl_focus(0, self.hit * factor, self.miss * factor, self.gamma)
        cdef int64_t target, inner = self.inner(call)
        cdef double total = 0
        for target in range(1, self.classes + 1):
            focus.target = target
            total += kernels.focal(&focus, floats_in(call, 0) + at, labels, self.slopes(call, at), count)
            at += inner
        return total


cdef class SigmoidEntropy(SigmoidFocal):
    """SigmoidEntropy(scale, backward, normalizes) of logits and targets: one class, without focus or balance."""

    cdef bint normalizes

    def __init__(self, double scale, bint backward, bint normalizes):
        super().__init__(scale, backward, 1, 1, 0)
        self.miss, self.normalizes = 1, normalizes

    cdef double divisor(self, Call* call) noexcept nogil:
        cdef int64_t at, count = 0
        for at in range(call.inputs[1].size if self.normalizes else 0):
            count += integer_at(&call.inputs[1], at) != -1
        return count

    cdef int64_t inner(self, Call* call) noexcept nogil:
        return call.inputs[0].size


cdef class SoftmaxFocal(SigmoidFocal):
    """As SigmoidFocal, with the groups' softmax as input 3."""

    cdef int64_t highest_label(self) noexcept nogil:
        return self.classes - 1

    cdef double terms(self, Call* call, const float* labels, int64_t count, int64_t at, float factor) noexcept nogil:
        cdef const float* softmax = floats_in(call, 3) + at
        cdef float* dx = self.slopes(call, at)
        cdef int64_t item, row, inner = self.inner(call)
        cdef float[LOSS_BLOCK] pulls  # the slope of each label's loss, with regard to -ln p
        cdef float p, surprise, weight
        cdef double total = 0
        for item in range(count):
            pulls[item] = 0
            if labels[item] < 0:
                continue
            p = softmax[<int64_t>labels[item] * inner + item]
            surprise = -logf(FLT_MIN if p < FLT_MIN else p)
            weight = (self.hit if labels[item] else self.miss) * factor * powf(1 - p, self.gamma)
            total += weight * surprise
            pulls[item] = weight * (1 + self.gamma * p * surprise / (1 - p)) if p != 1 else weight
        for row in range(self.classes if self.backward else 0):
            for item in range(count):
                dx[item] = pulls[item] * (softmax[item] - (labels[item] == <float>row))
            dx, softmax = dx + inner, softmax + inner
        return total
