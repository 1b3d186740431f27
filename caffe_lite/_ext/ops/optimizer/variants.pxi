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
        cdef cl_rule_settings* settings = &job.update.settings
        settings.correction = sqrt(1 - pow(settings.decay, steps)) / (1 - pow(settings.momentum, steps))


cdef cl_rule adam_unadapted = rule_named("adam_unadapted")


cdef class RectifiedUpdate(CorrectedUpdate):
    """RAdam (Liu et al., 2019), which ignores the second moment until that has averaged over enough steps."""

    cdef void correct(self, Job* job, double steps) noexcept nogil:
        cdef cl_rule_settings* settings = &job.update.settings
        cdef double left = pow(settings.decay, steps), limit = 2 / (1 - <double>settings.decay) - 1
        cdef double span = limit - 2 * steps * left / (1 - left)
        if span >= 5:
            CorrectedUpdate.correct(self, job, steps)
            settings.correction *= sqrt((span - 4) * (span - 2) * limit / ((limit - 4) * (limit - 2) * span))
        else:
            job.rule, settings.correction = adam_unadapted, 1 / (1 - pow(settings.momentum, steps))


cdef class ClipByScaling(Update):
    """x, value, factor? -> x, scaled by the limit over the value if that is less than 1. The limit is `high`."""

    cdef int adjust(self, Call* call, Job* job) noexcept nogil:
        cdef float value = scalar(call, 1)
        cdef float limit = job.update.settings.high * (scalar(call, 2) if call.input_count > 2 else 1)
        job.update.settings.correction = limit / value if value > limit else 1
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
        job.update.squares = <float*>temporary(call, job.pieces, sizeof(float))
        job.update.settings.rate /= divisor + job.update.settings.epsilon
        if job.update.squares == NULL or self.launch(call, &job):
            return FAILED
        for piece in range(job.pieces if job.size else 0):
            squares += job.update.squares[piece]
        if squares:
            divisor += squares / (divisor if job.update.rows else divisor + job.update.settings.epsilon)
        (<float*>call.outputs[1].data)[0] = divisor
        if call.output_count > 2:
            (<float*>call.outputs[2].data)[0] = job.update.settings.rate
        return OK


cdef cl_rule scale = rule_named("scale"), scale_double = rule_named("scale_double")


cdef class ScatterWeightedSum(Update):
    """table, weight, indices, then pairs of slices and their weight: scales the rows, then adds each of the slices."""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int place
        cdef Job job
        if self.prepare(call, &job):
            return FAILED
        for place in range(3, call.input_count, 2):
            if self.attach(call, &job, 1, place):
                return FAILED
        job.rule = scale if call.inputs[0].dtype == FLOAT32 else scale_double
        job.update.settings.correction = scalar(call, 1)
        if job.update.settings.correction != 1 and self.launch(call, &job):
            return FAILED
        job.rule = self.rule
        for place in range(3, call.input_count, 2):
            job.update.settings.rate = scalar(call, place + 1)
            if self.attach(call, &job, 1, place) or self.launch(call, &job):
                return FAILED
        return OK


cdef class Storm(Update):
    """Adds the gradient's squares to input 2, as output 2. That sum sets the rate, and the rate the momentum."""

    cdef int adjust(self, Call* call, Job* job) noexcept nogil:
        cdef cl_rule_settings* settings = &job.update.settings
        cdef double total = scalar(call, 2) + squares_of(&call.inputs[3])
        output_floats(call, 2)[0] = total
        settings.rate /= cbrt(settings.beta + total)
        settings.momentum = 1 - settings.momentum * settings.rate * settings.rate
        return OK


cdef class PeriodicScale(Update):
    """PeriodicScale(rule, settings, layout, period, end): keeps its factor only on each period's last iteration."""

    cdef int64_t period, end

    def __init__(self, str rule, dict settings, layout, int64_t period, int64_t end):
        super().__init__(rule, settings, layout)
        self.period, self.end = period, end

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t iteration = integer_at(&call.inputs[self.iteration], 0)
        if iteration < self.end - 1 and (iteration + 1) % self.period == 0:
            return Update.run(self, call)
        if call.outputs[0].size and call.outputs[0].data != call.inputs[0].data:
            memmove(call.outputs[0].data, call.inputs[0].data, call.outputs[0].size * sizeof(float))
        return OK
