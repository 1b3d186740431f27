# Drawing classes.


cdef inline int64_t first_above(const double* totals, int64_t count, double drawn) noexcept nogil:
    cdef int64_t middle, low = 0, high = count - 1
    while low < high:
        middle = (low + high) // 2
        if totals[middle] > drawn:
            high = middle
        else:
            low = middle + 1
    return low


cdef class Multinomial(Kernel):
    """Multinomial(stream): logits [batch, classes] -> [batch, draws]"""

    cdef int64_t[::1] stream

    def __init__(self, stream):
        self.stream = stream

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t row, at, classes = call.inputs[0].shape[1], draws = call.outputs[0].shape[1]
        cdef uint64_t key = next_key(&self.stream[0])
        cdef const float* x
        cdef double largest, total, unit
        cdef double* totals = <double*>temporary(call, classes, sizeof(double))
        if totals == NULL:
            return FAILED
        for row in range(call.outputs[0].shape[0] if draws else 0):
            x = <const float*>call.inputs[0].data + row * classes
            largest, total = -INFINITY, 0
            for at in range(classes):
                largest = max(largest, x[at])
            for at in range(classes):
                total += exp(x[at] - largest)
                totals[at] = total
            if not total >= 1:
                return fail(call, 0, "row %lld needs a finite logit, and no NaN or positive infinity", row, 0)
            for at in range(row * draws, (row + 1) * draws):
                unit = (random_bits(key, at) >> 11) / 9007199254740992.0  # 53 bits
                (<int64_t*>call.outputs[0].data)[at] = first_above(totals, classes, unit * total)
        return OK
