# Updates that do more than apply one rule with fixed settings.


cdef class CorrectedUpdate(Update):
    """Divides the step by the bias of the first moment, and multiplies it by the root of the second moment's."""

    cdef int adjust(self, Call* call, Job* job) noexcept nogil:
        cdef int64_t iteration = integer_at(&call.inputs[self.iteration], 0)
        if iteration < 0:
            return fail(call, self.iteration, "the iteration, %lld, is negative", iteration, 0)
        self.correct(job, <double>iteration + 1)
        return OK

    cdef void correct(self, Job* job, double steps) noexcept nogil:
        job.settings.correction = sqrt(1 - pow(job.settings.decay, steps)) / (1 - pow(job.settings.momentum, steps))


cdef cl_rule adam_unadapted = rule_named("adam_unadapted")


cdef class RectifiedUpdate(CorrectedUpdate):
    """RAdam (Liu et al., 2019), which ignores the second moment until that has averaged over enough steps."""

    cdef void correct(self, Job* job, double steps) noexcept nogil:
        cdef double left = pow(job.settings.decay, steps), limit = 2 / (1 - <double>job.settings.decay) - 1
        cdef double span = limit - 2 * steps * left / (1 - left)
        if span >= 5:
            CorrectedUpdate.correct(self, job, steps)
            job.settings.correction *= sqrt((span - 4) * (span - 2) * limit / ((limit - 4) * (limit - 2) * span))
        else:
            job.rule, job.settings.correction = adam_unadapted, 1 / (1 - pow(job.settings.momentum, steps))


cdef class ClipByScaling(Update):
    """x, value, factor? -> x, scaled by the limit over the value if that is less than 1. The limit is `high`."""

    cdef int adjust(self, Call* call, Job* job) noexcept nogil:
        cdef float value = scalar(call, 1), limit = job.settings.high * (scalar(call, 2) if call.input_count > 2 else 1)
        job.settings.correction = limit / value if value > limit else 1
        return OK


cdef class Wngrad(Update):
    """Descends at the rate over input 1, and gives that input's next value and the rate as outputs 1 and 2."""

    cdef int run(self, Call* call) noexcept nogil:
        cdef float divisor = scalar(call, 1)
        cdef double squares = 0
        cdef int64_t piece
        cdef Job job
        if self.prepare(call, &job):
            return FAILED
        job.squares = <float*>temporary(call, job.pieces, sizeof(float))
        job.settings.rate /= divisor + job.settings.epsilon
        if job.squares == NULL or self.launch(call, &job):
            return FAILED
        for piece in range(job.pieces if job.size else 0):
            squares += job.squares[piece]
        if squares:
            divisor += squares / (divisor if job.rows else divisor + job.settings.epsilon)
        (<float*>call.outputs[1].data)[0] = divisor
        if call.output_count > 2:
            (<float*>call.outputs[2].data)[0] = job.settings.rate
        return OK


cdef float scale_doubles(const cl_rule_operands* at, int64_t count, const cl_rule_settings* settings) noexcept nogil:
    cdef int64_t item
    for item in range(count):
        (<double*>at.outputs[0])[item] *= settings.correction
    return 0


cdef float add_doubles(const cl_rule_operands* at, int64_t count, const cl_rule_settings* settings) noexcept nogil:
    cdef int64_t item
    for item in range(count):
        (<double*>at.outputs[0])[item] += settings.rate * (<const double*>at.inputs[1])[item]
    return 0


cdef cl_rule scale_floats = rule_named("scale")


cdef class ScatterWeightedSum(Update):
    """table, weight, indices, then pairs of slices and their weight: scales the rows, then adds each of the slices."""

    cdef int run(self, Call* call) noexcept nogil:
        cdef bint floats = call.inputs[0].dtype == FLOAT32
        cdef int place
        cdef Job job
        if self.prepare(call, &job):
            return FAILED
        for place in range(3, call.input_count, 2):
            if self.attach(call, &job, 1, place):
                return FAILED
        job.rule, job.settings.correction = scale_floats if floats else scale_doubles, scalar(call, 1)
        if job.settings.correction != 1 and self.launch(call, &job):
            return FAILED
        job.rule = self.rule if floats else add_doubles
        for place in range(3, call.input_count, 2):
            job.settings.rate = scalar(call, place + 1)
            if self.attach(call, &job, 1, place) or self.launch(call, &job):
                return FAILED
        return OK
