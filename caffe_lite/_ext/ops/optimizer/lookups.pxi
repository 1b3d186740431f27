# Updates of embedding tables that need more of each index than its row.


cdef class FusedLookup(Update):
    """FusedLookup(rule, settings, layout, mean, weights): the gradient has a row for each bag of the last input.

    `weights` is the input with one for each index, whose gradient is output 2, or else NONE.
    """

    cdef bint mean
    cdef int weights, grad

    def __init__(self, str rule, dict settings, layout, bint mean, int weights):
        super().__init__(rule, settings, layout)
        self.mean, self.weights, self.grad = mean, weights, layout.grad

    cdef int attach(self, Call* call, Job* job, int at, int place) noexcept nogil:
        if place != self.grad or self.is_output[at]:
            return Update.attach(self, call, job, at, place)
        job.update.data[at] = <char*>call.inputs[place].data
        return OK

    cdef int adjust(self, Call* call, Job* job) noexcept nogil:
        cdef const int64_t* offsets = offsets_of(call, call.input_count - 1, job.pieces)
        cdef int64_t* sources = <int64_t*>temporary(call, job.pieces, sizeof(int64_t))
        cdef float* shares = <float*>temporary(call, job.pieces if self.mean else 0, sizeof(float))
        cdef int64_t bag, at
        if offsets == NULL or sources == NULL or shares == NULL:
            return FAILED
        for bag in range(call.inputs[call.input_count - 1].size):
            for at in range(offsets[bag], offsets[bag + 1]):
                sources[at] = bag
            for at in range(offsets[bag], offsets[bag + 1] if self.mean else 0):
                shares[at] = <float>1 / (offsets[bag + 1] - offsets[bag])
        job.update.sources, job.update.factors = sources, shares if self.mean else NULL
        if self.weights != NONE:
            job.update.factors = <const float*>call.inputs[self.weights].data
            self.differentiate_weights(job, output_floats(call, 2))
        return OK

    cdef void differentiate_weights(self, const Job* job, float* result) noexcept nogil:
        """Before any row changes."""
        cdef const float* table = <const float*>job.update.data[0]
        cdef const float* grad = <const float*>job.update.data[2]
        cdef int64_t at, width = job.width
        for at in range(job.pieces):
            result[at] = kernels.dot(table + job.update.rows[at] * width, grad + job.update.sources[at] * width, width)


cdef class SmartDecay(Update):
    """Tells the rule how many iterations ago each row was updated. Output 3 has each row's last one, counted from 1."""

    cdef int adjust(self, Call* call, Job* job) noexcept nogil:
        cdef int64_t at, iteration = integer_at(&call.inputs[self.iteration], 0)
        cdef int64_t* seen = <int64_t*>call.outputs[3].data
        cdef const int64_t* rows = job.update.rows
        cdef float* gaps = <float*>temporary(call, job.pieces, sizeof(float))
        if gaps == NULL:
            return FAILED
        if not 0 <= iteration < INT64_MAX:
            return fail(call, self.iteration, "the iteration, %lld, is negative or too large", iteration, 0)
        for at in range(job.pieces):
            if not 0 <= seen[rows[at]] <= iteration + 1:
                return fail(call, 3, "a row was last seen at step %lld, but this is step %lld", seen[rows[at]],
                            iteration + 1)
        for at in range(job.pieces):
            gaps[at] = iteration + 1 - seen[rows[at]]
            seen[rows[at]] = iteration + 1
        job.update.factors = gaps
        return OK


cdef class CountRows(Kernel):
    """CountRows(halflife): last iterations, counts, indices, iteration -> the first two, updated in part"""

    cdef double halflife

    def __init__(self, double halflife):
        self.halflife = halflife

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* indices = &call.inputs[2]
        cdef int64_t* last = <int64_t*>call.outputs[0].data
        cdef double* counts = <double*>call.outputs[1].data
        cdef int64_t at, row, rows = call.outputs[0].size, iteration = integer_at(&call.inputs[3], 0)
        if self.halflife <= 0:
            return OK
        for at in range(indices.size):
            if not 0 <= integer_at(indices, at) < rows:
                return fail(call, 2, "index %lld is out of range for %lld rows", integer_at(indices, at), rows)
        for at in range(indices.size):
            row = integer_at(indices, at)
            if last[row] < iteration:
                counts[row] *= exp2((<double>last[row] - <double>iteration) / self.halflife)
            counts[row] += 1
            last[row] = iteration
        return OK
