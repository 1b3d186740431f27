# Recurrent cells, and loops that arrange or mask time steps.


cdef class Cell(Kernel):
    """Cell(has_lengths, drop_states, forget_bias=0): states, gates, lengths?, timestep -> states

    It is an LSTM if it has two states, and a GRU if it has one.
    """

    cdef bint has_lengths, drop_states
    cdef float forget_bias

    def __init__(self, bint has_lengths, bint drop_states, float forget_bias=0):
        self.has_lengths, self.drop_states, self.forget_bias = has_lengths, drop_states, forget_bias

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* state = &call.outputs[0]
        return self.split(call, NULL, state.shape[1] if state.size else 0, 3 * call.output_count * state.shape[2])

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t example, at, width = call.outputs[0].shape[2]
        cdef int64_t timestep = integer_at(&call.inputs[call.input_count - 1], 0)
        cdef int state, states = call.output_count
        cdef const float* gates = <const float*>call.inputs[states].data
        cdef const float* before = <const float*>call.inputs[states - 1].data
        cdef float* hidden = <float*>call.outputs[0].data
        for example in range(begin, end):
            at = example * width
            if self.has_lengths and timestep >= integer_at(&call.inputs[states + 1], example):
                for state in range(states):
                    if self.drop_states:
                        memset(<float*>call.outputs[state].data + at, 0, width * sizeof(float))
                    elif call.outputs[state].data != call.inputs[state].data:
                        memcpy(<float*>call.outputs[state].data + at, <const float*>call.inputs[state].data + at,
                               width * sizeof(float))
            elif states == 2:
                kernels.lstm(gates + 4 * at, before + at, hidden + at, <float*>call.outputs[1].data + at, width,
                             self.forget_bias)
            else:
                kernels.gru(gates + 3 * at, before + at, hidden + at, width)
        return OK


cdef class CellGradient(Cell):
    """Cell's inputs, its outputs, their gradients -> the gradients of the states and of the gates"""

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int state, states = call.output_count - 1
        cdef const Array* dnew = &call.inputs[call.input_count - states]
        cdef int64_t example, at, width = call.outputs[0].shape[2]
        cdef int64_t timestep = integer_at(&call.inputs[states + 1 + self.has_lengths], 0)
        cdef const float* gates = <const float*>call.inputs[states].data
        cdef const float* before = <const float*>call.inputs[states - 1].data
        cdef const float* after = <const float*>call.inputs[call.input_count - states - 1].data
        cdef float* dbefore = <float*>call.outputs[states - 1].data
        cdef float* dgates = <float*>call.outputs[states].data
        for example in range(begin, end):
            at = example * width
            if self.has_lengths and timestep >= integer_at(&call.inputs[states + 1], example):
                memset(dgates + (states + 2) * at, 0, (states + 2) * width * sizeof(float))
                for state in range(states):
                    if self.drop_states:
                        memset(<float*>call.outputs[state].data + at, 0, width * sizeof(float))
                    else:
                        memcpy(<float*>call.outputs[state].data + at, <const float*>dnew[state].data + at,
                               width * sizeof(float))
            elif states == 2:
                memset(<float*>call.outputs[0].data + at, 0, width * sizeof(float))
                kernels.lstm_gradient(
                    gates + 4 * at, before + at, after + at, <const float*>dnew[0].data + at,
                    <const float*>dnew[1].data + at, dbefore + at, dgates + 4 * at, width, self.forget_bias)
            else:
                kernels.gru_gradient(
                    gates + 3 * at, before + at, <const float*>dnew[0].data + at, dbefore + at, dgates + 3 * at, width)
        return OK


cdef class Pack(Kernel):
    """values [sum of lengths, ...], lengths [N], like? -> [longest, N, ...], padded with zeros"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef const int64_t* offsets = offsets_of(call, 1, call.inputs[0].shape[0])
        cdef int64_t at, longest = call.inputs[2].shape[0] if call.input_count > 2 else 0
        if offsets == NULL:
            return FAILED
        for at in range(call.inputs[1].size):
            longest = max(longest, offsets[at + 1] - offsets[at])
        if size_rows(call, 0, longest):
            return FAILED
        return self.split(call, <void*>offsets, longest if call.outputs[0].size else 0, row_size(&call.outputs[0]))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const int64_t* offsets = <const int64_t*>shared
        cdef int64_t step, at, count = call.inputs[1].size, nbytes = row_size(&call.inputs[0]) * call.inputs[0].itemsize
        cdef char* y
        for step in range(begin, end):
            for at in range(count):
                y = <char*>call.outputs[0].data + (step * count + at) * nbytes
                if offsets[at] + step < offsets[at + 1]:
                    memcpy(y, <const char*>call.inputs[0].data + (offsets[at] + step) * nbytes, nbytes)
                else:
                    memset(y, 0, nbytes)
        return OK


cdef class Unpack(Kernel):
    """packed [T, N, ...], lengths [N] -> [sum of lengths, ...]"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t at, count = call.inputs[1].size, steps = call.inputs[0].shape[0]
        cdef const int64_t* offsets = offsets_of(call, 1, -1)
        if offsets == NULL:
            return FAILED
        for at in range(count):
            if offsets[at + 1] - offsets[at] > steps:
                return fail(call, 1, "length %lld is above the %lld time steps", offsets[at + 1] - offsets[at], steps)
        if size_rows(call, 0, offsets[count]):
            return FAILED
        if call.outputs[0].size == 0:
            return OK
        return self.split(call, <void*>offsets, count, call.outputs[0].size // count)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const int64_t* offsets = <const int64_t*>shared
        cdef int64_t at, step, count = call.inputs[1].size
        cdef int64_t nbytes = row_size(&call.outputs[0]) * call.outputs[0].itemsize
        for at in range(begin, end):
            for step in range(offsets[at + 1] - offsets[at]):
                memcpy(<char*>call.outputs[0].data + (offsets[at] + step) * nbytes,
                       <const char*>call.inputs[0].data + (step * count + at) * nbytes, nbytes)
        return OK


cdef class Reverse(Kernel):
    """packed [T, N, ...], lengths [N] -> the same with each sequence reversed"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* x = &call.inputs[0]
        cdef const int64_t* lengths = steps_of(call, x.shape[0], x.shape[1])
        if lengths == NULL:
            return FAILED
        return self.split(call, <void*>lengths, x.shape[0] if x.size else 0, row_size(x))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const int64_t* lengths = <const int64_t*>shared
        cdef const Array* x = &call.inputs[0]
        cdef int64_t step, at, source, count = x.shape[1], nbytes = extent(x, 2, x.rank) * x.itemsize
        for step in range(begin, end):
            for at in range(count):
                source = lengths[at] - 1 - step if step < lengths[at] else step
                memcpy(<char*>call.outputs[0].data + (step * count + at) * nbytes,
                       <const char*>x.data + (source * count + at) * nbytes, nbytes)
        return OK


cdef inline int64_t clamped(int64_t value, int64_t low, int64_t high) noexcept nogil:
    return max(low, min(value, high))


cdef class Mask(Kernel):
    """Mask(rows, columns, repeats, before, after, fill): x, anchors? -> x as [batch, rows, columns, repeats], masked

    A row keeps the columns from `before` below its anchor to `after` above it. Without input 1, that is its own number.
    """

    cdef int64_t rows, columns, repeats, before, after
    cdef float fill

    def __init__(self, rows, columns, repeats, int64_t before, int64_t after, float fill):
        self.link(&self.rows, rows)
        self.link(&self.columns, columns)
        self.link(&self.repeats, repeats)
        self.before, self.after, self.fill = before, after, fill

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t size = call.inputs[0].size, width = self.columns * self.repeats
        return self.split(call, NULL, size // width if size else 0, 4 + width // 2)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t at, item, anchor, first, last, width = self.columns * self.repeats, far = <int64_t>1 << 60
        cdef float fill = self.fill
        cdef const float* x
        cdef float* y
        for at in range(begin, end):
            x, y = <const float*>call.inputs[0].data + at * width, <float*>call.outputs[0].data + at * width
            anchor = at % self.rows
            if call.input_count > 1:
                anchor = clamped(integer_at(&call.inputs[1], anchor), -far, far)
            first = clamped(anchor - self.before, 0, self.columns)
            last = clamped(anchor + self.after + 1, first, self.columns) * self.repeats
            first *= self.repeats
            for item in range(first):
                y[item] = fill
            if x != y:
                memcpy(y + first, x + first, (last - first) * sizeof(float))
            for item in range(last, width):
                y[item] = fill
        return OK


cdef class Sinusoid(Kernel):
    """Sinusoid(alpha, amplitude): positions -> [..., size]"""

    cdef double alpha, amplitude

    def __init__(self, double alpha, double amplitude):
        self.alpha, self.amplitude = alpha, amplitude

    cdef int run(self, Call* call) noexcept nogil:
        if call.outputs[0].size == 0:
            return OK
        cdef int64_t at, size = call.outputs[0].shape[2]
        cdef double* frequencies = <double*>temporary(call, size, sizeof(double))
        if frequencies == NULL:
            return FAILED
        for at in range(size):
            frequencies[at] = pow(self.alpha, -<double>at / size)
        return self.split(call, frequencies, call.inputs[0].shape[0], size * (16 + call.inputs[0].shape[1]))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t at, item, position, previous = 0, size = call.outputs[0].shape[2], batch = call.inputs[0].shape[1]
        cdef double angle
        cdef float* y
        for at in range(begin * batch, end * batch):
            position, y = integer_at(&call.inputs[0], at), <float*>call.outputs[0].data + at * size
            if at > begin * batch and position == previous:
                memcpy(y, y - size, size * sizeof(float))
                continue
            previous = position
            for item in range(size):
                angle = position * (<const double*>shared)[item]
                y[item] = self.amplitude * (cos(angle) if item & 1 else sin(angle))
        return OK
