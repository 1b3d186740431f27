# Optimizers whose step for an item depends on sums over other items.


cdef class GroupFtrl(Kernel):
    """GroupFtrl(alpha, beta, lambda1, lambda2): param, n_z, grad, alpha? -> the first two; a column is a group."""

    cdef float alpha, beta, lambda1, lambda2

    def __init__(self, float alpha, float beta, float lambda1, float lambda2):
        self.alpha, self.beta, self.lambda1, self.lambda2 = alpha, beta, lambda1, lambda2

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t rows = call.inputs[0].shape[0], columns = row_size(&call.inputs[0])
        if call.inputs[0].size == 0:
            return OK
        cdef float* shrinks = <float*>temporary(call, columns, sizeof(float))
        return FAILED if shrinks == NULL else self.split(call, shrinks, columns, 4 * rows)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const float* param = <const float*>call.inputs[0].data
        cdef const float* pairs = <const float*>call.inputs[1].data
        cdef const float* grad = <const float*>call.inputs[2].data
        cdef float* new_param = output_floats(call, 0)
        cdef float* new_pairs = output_floats(call, 1)
        cdef float* shrinks = <float*>shared
        cdef int64_t row, column, at, rows = call.inputs[0].shape[0], columns = row_size(&call.inputs[0])
        cdef float n, z, norm, beta = self.beta, lambda2 = self.lambda2, limit = self.lambda1 * sqrtf(rows)
        cdef float inverse_rate = <float>1 / (scalar(call, 3) if call.input_count > 3 else self.alpha)
        memset(shrinks + begin, 0, (end - begin) * sizeof(float))
        for row in range(rows):
            for column in range(begin, end):
                at = row * columns + column
                n = pairs[2 * at] + grad[at] * grad[at]
                z = pairs[2 * at + 1] + grad[at] - (sqrtf(n) - sqrtf(pairs[2 * at])) * inverse_rate * param[at]
                new_pairs[2 * at], new_pairs[2 * at + 1] = n, z
                shrinks[column] += z * z
        for column in range(begin, end):
            norm = sqrtf(shrinks[column])
            shrinks[column] = 0 if norm <= limit else limit / norm - 1
        for row in range(rows):
            for column in range(begin, end):
                at = row * columns + column
                z = shrinks[column] * new_pairs[2 * at + 1]
                new_param[at] = z / ((beta + sqrtf(new_pairs[2 * at])) * inverse_rate + lambda2) if z else z
        return OK


# YellowFin's operands, which are both its first inputs and its outputs, and then its other inputs.
cdef enum:
    PARAM, MOMENT, RATE, MOMENTUM, CURVATURES, MEAN, MEAN_SQUARE, AVERAGES, GRAD, ITERATION

# The items of AVERAGES.
cdef enum:
    NORM, SQUARED_NORM, LOG_LEAST, LOG_GREATEST, DISTANCE


cdef class YellowFin(Kernel):
    """YellowFin(beta, epsilon, nesterov, debias): a step with momentum, and then the next rate and momentum."""

    cdef float beta, epsilon
    cdef bint nesterov, debias

    def __init__(self, float beta, float epsilon, bint nesterov, bint debias):
        self.beta, self.epsilon, self.nesterov, self.debias = beta, epsilon, nesterov, debias

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t iteration = integer_at(&call.inputs[ITERATION], 0)
        if iteration < 1:
            return fail(call, ITERATION, "the iteration counts from 1, but it is %lld", iteration, 0)
        if self.split(call, NULL, call.inputs[GRAD].size, 2):
            return FAILED
        self.tune(call, iteration)
        return OK

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const float* grad = <const float*>call.inputs[GRAD].data
        cdef float* param = output_floats(call, PARAM)
        cdef float* moment = output_floats(call, MOMENT)
        cdef float* mean = output_floats(call, MEAN)
        cdef float* mean_square = output_floats(call, MEAN_SQUARE)
        cdef float new, rate = scalar(call, RATE), momentum = scalar(call, MOMENTUM)
        cdef float ahead = momentum if self.nesterov else 0, kept = self.beta, taken = 1 - self.beta
        cdef int64_t at
        for at in range(begin, end):
            new = momentum * moment[at] + rate * grad[at]
            param[at] -= new + ahead * (new - moment[at])
            moment[at] = new
        for at in range(begin, end):
            mean[at] = kept * mean[at] + taken * grad[at]
            mean_square[at] = kept * mean_square[at] + taken * grad[at] * grad[at]
        return OK

    cdef double follow(self, float* average, double value) noexcept nogil:
        average[0] = self.beta * average[0] + (1 - <double>self.beta) * value
        return average[0]

    cdef void tune(self, Call* call, int64_t iteration) noexcept nogil:
        cdef float* averages = output_floats(call, AVERAGES)
        cdef float* window = output_floats(call, CURVATURES)
        cdef int64_t at, width = call.outputs[CURVATURES].size
        cdef double unbias = 1 / (1 - pow(self.beta, iteration)) if self.debias else 1
        cdef double squared = fmax(squares_of(&call.inputs[GRAD]), self.epsilon)
        window[(iteration - 1) % width] = log(squared)
        cdef double least = window[0], greatest = window[0]
        for at in range(min(width, iteration)):
            least, greatest = fmin(least, window[at]), fmax(greatest, window[at])
        least = fmax(exp(unbias * self.follow(averages + LOG_LEAST, least)), self.epsilon)
        greatest = fmax(exp(unbias * self.follow(averages + LOG_GREATEST, greatest)), self.epsilon)
        cdef double norm = self.follow(averages + NORM, sqrt(squared))
        squared = self.follow(averages + SQUARED_NORM, squared)
        cdef double distance = unbias * self.follow(averages + DISTANCE, norm / squared)
        if iteration == 1:
            return
        cdef double variance = fmax(unbias * (squared - unbias * squares_of(&call.outputs[MEAN])), self.epsilon)
        cdef double spread = sqrt(greatest / least)
        cdef double root = fmax(best_root(pow(distance * least, 2) / (2 * variance)), (spread - 1) / (spread + 1))
        self.follow(output_floats(call, MOMENTUM), root * root)
        self.follow(output_floats(call, RATE), pow(1 - root, 2) / least)


cdef double best_root(double p) noexcept nogil:
    """The x from 0 to 1 for which p x = (1 - x)^3, by Vieta's substitution."""
    cdef double w = cbrt(-p * (1 + sqrt(1 + 4 * p / 27)) / 2)
    return 1 + w - p / (3 * w) if p > 0 else 1
