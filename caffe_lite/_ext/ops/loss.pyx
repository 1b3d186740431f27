"""The CPU loops of the loss family."""

import numpy as np

from libc.float cimport FLT_EPSILON, FLT_MIN
from libc.math cimport INFINITY, NAN, exp2f, fabs, fabsf, log2f, logf, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport Array, integer_at, row_size
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, fail, out_of_memory, size_rows, temporary
from caffe_lite._ext.ops.id_table cimport IdTable, empty_table, put, slot_of, slots_for
from caffe_lite._ext.ops.items cimport clear, copy_bytes
from caffe_lite._ext.ops.lengths cimport offsets_of
from caffe_lite._ext.ops.radix cimport Keyed, key_of_real, radix_sorted
from caffe_lite._ext.tables.embedding cimport cl_bags, cl_embedding
from caffe_lite._ext.tables.reduce cimport cl_fold, cl_reduce
from caffe_lite._ext.tables.vector cimport cl_map, cl_vector

cdef const cl_vector* vector = <const cl_vector*>cpu.table("vector")
cdef const cl_reduce* reductions = <const cl_reduce*>cpu.table("reduce")
cdef cl_fold row_sum = reductions.find("sum").rows
cdef cl_fold row_product = reductions.find("product").rows

# Probabilities are raised to this before their logarithm is taken.
LEAST_PROBABILITY = 1e-20
cdef float LARGEST_SURPRISE = -logf(LEAST_PROBABILITY)


cdef inline float* floats(const Array* array) noexcept nogil:
    return <float*>array.data


cdef inline float capped(float surprise) noexcept nogil:
    return LARGEST_SURPRISE if surprise > LARGEST_SURPRISE else surprise


cdef int check_label(Call* call, int64_t label, int64_t classes) noexcept nogil:
    if 0 <= label < classes:
        return OK
    return fail(call, 1, "label %lld is out of range for %lld classes", label, classes)


cdef class LabelCrossEntropy(Kernel):
    """X [rows, classes], labels [rows] -> [rows]"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t row, label, rows = call.inputs[1].size, classes = call.inputs[0].size // max(rows, 1)
        cdef float probability
        for row in range(rows):
            label = integer_at(&call.inputs[1], row)
            if check_label(call, label, classes):
                return FAILED
            probability = floats(&call.inputs[0])[row * classes + label]
            floats(&call.outputs[0])[row] = LARGEST_SURPRISE if probability <= 0 else capped(-logf(probability))
        return OK


cdef class SoftmaxLoss(Kernel):
    """SoftmaxLoss(classes, inner, scale, soft=False, skips=False, by_count=False): the mean cross entropy.

    X [outer, classes, inner], labels, largest, sums, weights? -> []. The others are [outer, inner]: the largest logit,
    and the sum of exp(X - largest). With `soft`, inner is 1 and the labels are [outer, classes]. `skips` leaves out
    the label -1, and `by_count` divides by the number of examples and not by their weight.
    """

    cdef int64_t classes, inner
    cdef double scale
    cdef bint soft, skips, by_count

    def __init__(self, classes, inner, double scale, bint soft=False, bint skips=False, bint by_count=False):
        self.link(&self.classes, classes)
        self.link(&self.inner, inner)
        self.scale, self.soft, self.skips, self.by_count = scale, soft, skips, by_count

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t at, label, examples = call.inputs[2].size
        cdef double loss, weight, total = 0, total_weight = 0
        cdef const float* logits
        cdef float largest, log_sum
        for at in range(examples):
            logits = floats(&call.inputs[0]) + at // self.inner * self.classes * self.inner + at % self.inner
            largest, log_sum = floats(&call.inputs[2])[at], logf(floats(&call.inputs[3])[at])
            if self.soft:
                if self.soft_loss(call, at, logits, largest, log_sum, &loss):
                    return FAILED
            else:
                label = integer_at(&call.inputs[1], at)
                if label == -1 and self.skips:
                    continue
                if check_label(call, label, self.classes):
                    return FAILED
                loss = largest - logits[label * self.inner] + log_sum
                loss = capped(<float>loss) if self.skips else loss
            weight = floats(&call.inputs[4])[at] if call.input_count > 4 else 1
            total, total_weight = total + weight * loss, total_weight + weight
        total *= self.scale
        floats(&call.outputs[0])[0] = total / (examples if self.by_count else total_weight) if total_weight else 0
        return OK

    cdef int soft_loss(
        self, Call* call, int64_t row, const float* logits, float largest, float log_sum, double* loss
    ) noexcept nogil:
        cdef const float* labels = floats(&call.inputs[1]) + row * self.classes
        cdef double total = 0, mass = 0
        cdef int64_t at
        for at in range(self.classes):
            if labels[at] < 0:
                return fail(call, 1, "the probability of class %lld in row %lld is negative", at, row)
            total, mass = total + labels[at] * capped(largest - logits[at] + log_sum), mass + labels[at]
        if not fabs(mass - 1) < 1e-4:
            return fail(call, 1, "the probabilities in row %lld do not sum to 1", row, 0)
        loss[0] = total
        return OK


cdef inline bint is_among_best(const float* scores, int64_t classes, int64_t label, int64_t top) noexcept nogil:
    """A tie goes to the earlier class, and a NaN score is never among the best."""
    cdef float score = scores[label]
    cdef int64_t at, first = 0, end, ahead = 0
    cdef int32_t found
    while first < classes and ahead < top:
        found, end = 0, min(first + min(first + 8, 64), classes)
        for at in range(first, min(end, label)):
            found += scores[at] >= score
        for at in range(max(first, label + 1), end):
            found += scores[at] > score
        first, ahead = end, ahead + found
    return ahead < top and score == score


cdef class Accuracy(Kernel):
    """Accuracy(top): scores [rows, classes], labels [rows] -> []"""

    cdef int64_t top

    def __init__(self, int64_t top):
        self.top = top

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t row, label, right = 0, rows = call.inputs[0].shape[0], classes = call.inputs[0].shape[1]
        for row in range(rows):
            label = integer_at(&call.inputs[1], row)
            if check_label(call, label, classes):
                return FAILED
            right += is_among_best(floats(&call.inputs[0]) + row * classes, classes, label, self.top)
        floats(&call.outputs[0])[0] = <double>right / rows if rows else NAN
        return OK


cdef class ClassAccuracy(Kernel):
    """scores [rows, classes], labels [rows] -> accuracies [classes], amounts [classes]"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t at, label, classes = call.inputs[0].shape[1]
        cdef int32_t* amounts = <int32_t*>call.outputs[1].data
        cdef int64_t* right = <int64_t*>temporary(call, classes, sizeof(int64_t))
        if right == NULL:
            return FAILED
        for at in range(classes):
            right[at] = amounts[at] = 0
        for at in range(call.inputs[1].size):
            label = integer_at(&call.inputs[1], at)
            if check_label(call, label, classes):
                return FAILED
            amounts[label] += 1
            right[label] += is_among_best(floats(&call.inputs[0]) + at * classes, classes, label, 1)
        for at in range(classes):
            floats(&call.outputs[0])[at] = <double>right[at] / max(amounts[at], 1)
        return OK


cdef class Hinge(Kernel):
    """Hinge(margin): (X1, X2, labels) -> the ranking loss, or (similarities, labels) -> the embedding loss."""

    cdef float margin

    def __init__(self, float margin):
        self.margin = margin

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.outputs[0].size, 2)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const float* x = floats(&call.inputs[0])
        cdef bint ranking = call.input_count == 3
        cdef int64_t at, label
        cdef float excess
        for at in range(begin, end):
            label = integer_at(&call.inputs[call.input_count - 1], at)
            excess = self.margin - label * (x[at] - floats(&call.inputs[1])[at]) if ranking else x[at] - self.margin
            floats(&call.outputs[0])[at] = 1 - x[at] if label == 1 and not ranking else 0 if excess < 0 else excess
        return OK


cdef class TwoClasses(Kernel):
    """X [...] -> [..., 2], holding 1 - X and X."""

    cdef int run(self, Call* call) noexcept nogil:
        cdef const float* x = floats(&call.inputs[0])
        cdef float* y = floats(&call.outputs[0])
        cdef int64_t at
        for at in range(call.inputs[0].size):
            y[2 * at], y[2 * at + 1] = 1 - x[at], x[at]
        return OK


cdef inline double dot_in_doubles(const float* x, const float* y, int64_t count) noexcept nogil:
    """No product of floats overflows here."""
    cdef double total = 0
    cdef int64_t at
    for at in range(count):
        total += <double>x[at] * y[at]
    return total


cdef inline double dot_of(const float* x, const float* y, int64_t count) noexcept nogil:
    cdef double total
    row_product(x, y, 0, count, 1, &total)
    return total if total - total == 0 else dot_in_doubles(x, y, count)


cdef class Cosine(Kernel):
    """Cosine(least_norm): X [rows, n], Y [rows, n] -> [rows]"""

    cdef double least_norm

    def __init__(self, double least_norm):
        self.least_norm = least_norm

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.outputs[0].size, 32 + call.inputs[0].size // max(call.outputs[0].size, 1))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t row, n = call.inputs[0].size // call.outputs[0].size
        cdef const float* x
        cdef const float* y
        cdef double norms
        for row in range(begin, end):
            x, y = floats(&call.inputs[0]) + row * n, floats(&call.inputs[1]) + row * n
            norms = max(sqrt(dot_of(x, x, n)), self.least_norm) * max(sqrt(dot_of(y, y, n)), self.least_norm)
            floats(&call.outputs[0])[row] = <float>(dot_of(x, y, n) / norms)
        return OK


cdef class PaddedDot(Kernel):
    """PaddedDot(padding, replicate): X [rows, m], Y [rows, n] -> [rows], with the shorter rows padded or repeated."""

    cdef float padding
    cdef bint replicate

    def __init__(self, float padding, bint replicate):
        self.padding, self.replicate = padding, replicate

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t rows = call.outputs[0].size
        return self.split(call, NULL, rows, 8 + (call.inputs[0].size + call.inputs[1].size) // max(4 * rows, 1))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int first_longer = call.inputs[0].size > call.inputs[1].size
        cdef const Array* shorter = &call.inputs[first_longer]
        cdef const Array* longer = &call.inputs[1 - first_longer]
        cdef int64_t row, copy, m = shorter.size // call.outputs[0].size, n = longer.size // call.outputs[0].size
        cdef double total, piece
        for row in range(begin, end):
            total = 0
            for copy in range(n // m if self.replicate and m else 1):
                row_product(floats(shorter) + row * m, floats(longer) + row * n + copy * m, 0, m, 1, &piece)
                total += piece
            if not self.replicate and n > m:
                row_sum(floats(longer) + row * n + m, NULL, 0, n - m, 1, &piece)
                total += piece * self.padding
            floats(&call.outputs[0])[row] = <float>total
        return OK


include "loss/gradients.pxi"
include "loss/ranking.pxi"
include "loss/divergence.pxi"
include "loss/hierarchy.pxi"
