# Stacks of LSTM or GRU layers with cuDNN's packed weights, on the compiled loop of kernels/sequence.h.
# A run is one direction of one layer. Its blobs are in the order in which it takes its time steps.

cdef const cl_matmul* matmul = <const cl_matmul*>cpu.table("matmul")

# For each of the loop's four gates, cuDNN's gate that it takes from the input and from the state, or -1.
cdef int[2][2][4] GATE_SOURCES = [[[0, 1, 3, 2], [0, 1, 3, 2]], [[-1, 0, 1, 2], [2, 0, 1, -1]]]

cdef struct Run:
    cl_lstm lstm
    int64_t steps, inputs  # the second counts the features that it reads
    bint reverse, backward
    int64_t matrices[2]  # where its weights start, for the input and for the state
    int64_t biases[2]
    float* x  # [steps, batch, inputs]
    float* unpacked  # room for four gates' weights
    float* wide  # room for [steps, batch, 4 * width]


cdef int multiply(Call* call, const float* a, bint transposed_a, const float* b, bint transposed_b, float* c,
                  int64_t rows, int64_t depth, int64_t columns) noexcept nogil:
    cdef cl_matrices shape = cl_matrices(rows, columns, depth, transposed_a, transposed_b, NULL)
    cdef int64_t[2] offsets = [0, 0]
    return out_of_memory(call, 2 << 20) if matmul.multiply(&shape, a, b, c, offsets, 1) else OK


cdef inline float* new_floats(Call* call, int64_t count) noexcept nogil:
    return <float*>temporary(call, count, sizeof(float))


cdef inline void copy_floats(float* target, const void* source, int64_t count) noexcept nogil:
    copy_bytes(target, source, count * sizeof(float))


cdef inline void zero_floats(void* target, int64_t count) noexcept nogil:
    if count:
        memset(target, 0, count * sizeof(float))


cdef void move_steps(const Run* run, const float* source, int64_t source_pitch, float* target, int64_t target_pitch,
                     int64_t width, bint add) noexcept nogil:
    """Copies or adds `width` columns of each example, between the order of time and that of the run."""
    cdef int64_t step, example, at, batch = run.lstm.batch
    cdef const float* row
    cdef float* new_row
    for step in range(run.steps):
        for example in range(batch):
            row = source + (step * batch + example) * source_pitch
            new_row = target + ((run.steps - 1 - step if run.reverse else step) * batch + example) * target_pitch
            if add:
                for at in range(width):
                    new_row[at] += row[at]
            else:
                copy_floats(new_row, row, width)


cdef class Stack(Kernel):
    """Stack(...): x, hidden, cell, weights -> y, hidden, cell, kept, an empty tensor

    `kept` has each run's input, hidden states, cells and gates, and then each upper layer's dropout factors. If it is
    empty, a temporary takes its place.
    """

    cdef bint is_gru
    cdef int64_t width, layers, directions, gates
    cdef float dropout
    cdef int64_t[::1] stream

    def __init__(self, bint is_gru, int64_t width, int64_t layers, int64_t directions, float dropout, stream):
        self.is_gru, self.width, self.layers, self.directions = is_gru, width, layers, directions
        self.gates, self.dropout, self.stream = 3 if is_gru else 4, dropout, stream

    cdef int64_t inputs_before(self, Call* call, int64_t index) noexcept nogil:
        """The features that the runs before this one read, together."""
        cdef int64_t first = min(index, self.directions)
        return first * call.inputs[0].shape[2] + (index - first) * self.directions * self.width

    cdef int64_t kept_before(self, Call* call, int64_t index) noexcept nogil:
        cdef int64_t steps = call.inputs[0].shape[0], batch = call.inputs[0].shape[1]
        return batch * (steps * self.inputs_before(call, index) + index * (6 * steps + 2) * self.width)

    cdef float* factors(self, Call* call, float* kept, int64_t layer) noexcept nogil:
        """Those of this layer's input, which is not the first; for one past the last, the end of `kept`."""
        cdef int64_t items = call.inputs[0].shape[0] * call.inputs[0].shape[1] * self.directions * self.width
        return kept + self.kept_before(call, self.layers * self.directions) + (layer - 1) * items * (self.dropout > 0)

    cdef int prepare(self, Call* call, Run* run, bint backward) noexcept nogil:
        """Allocates what all runs use in turn."""
        cdef int64_t at, steps = call.inputs[0].shape[0], batch = call.inputs[0].shape[1], width = self.width
        cdef int64_t columns = 4 * width + CL_LSTM_SLACK
        memset(run, 0, sizeof(Run))
        run.steps, run.backward = steps, backward
        run.lstm.batch, run.lstm.width, run.lstm.is_gru = batch, width, self.is_gru
        run.lstm.gates = <float**>temporary(call, steps, sizeof(float*))
        run.lstm.bias = new_floats(call, columns * (width + CL_LSTM_SLACK + 2))  # then the packed weights
        run.unpacked = new_floats(call, 4 * width * max(call.inputs[0].shape[2], self.directions * width))
        run.wide = new_floats(call, steps * batch * 4 * width)
        cdef int64_t* lengths = <int64_t*>temporary(call, batch, sizeof(int64_t))
        if not (run.lstm.gates and run.lstm.bias and run.unpacked and run.wide and lengths):
            return FAILED
        for at in range(batch):
            lengths[at] = steps
        run.lstm.lengths, run.lstm.weights = lengths, run.lstm.bias + columns
        run.lstm.input = run.lstm.dgates = run.wide
        return OK

    cdef void enter(self, Call* call, Run* run, float* kept, int64_t index) noexcept nogil:
        """Points at one run's blobs, and packs its recurrent weights."""
        cdef int64_t step, width = self.width, slab = run.lstm.batch * width, runs = self.layers * self.directions
        cdef int64_t before = self.inputs_before(call, index), rows = self.gates * width
        run.inputs, run.reverse = self.inputs_before(call, index + 1) - before, index % self.directions
        run.matrices[0] = rows * (before + index * width)
        run.matrices[1] = run.matrices[0] + rows * run.inputs
        run.biases[0] = rows * (self.inputs_before(call, runs) + runs * width + 2 * index)
        run.biases[1] = run.biases[0] + rows
        run.x = kept + self.kept_before(call, index)
        run.lstm.hidden = run.x + run.steps * run.lstm.batch * run.inputs
        run.lstm.cell = run.lstm.hidden + (run.steps + 1) * slab
        for step in range(run.steps):
            run.lstm.gates[step] = run.lstm.cell + (run.steps + 1 + 4 * step) * slab
        self.unpack(call, run.matrices[1], 1, width * width, run.unpacked)
        kernels.lstm_pack(run.unpacked, width, run.backward, <float*>run.lstm.weights)

    cdef void unpack(self, Call* call, int64_t start, int side, int64_t size, float* target) noexcept nogil:
        """Gives the loop's four gates their `size` weights each."""
        cdef int gate, source
        for gate in range(4):
            source = GATE_SOURCES[self.is_gru][side][gate]
            if source < 0:
                zero_floats(target + gate * size, size)
            else:
                copy_floats(target + gate * size, <const float*>call.inputs[3].data + start + source * size, size)

    cdef int sweep(self, Call* call, Run* run) noexcept nogil:
        cdef int64_t done = 0
        while done < run.steps:
            if sweep_on(&run.lstm, run.backward, run.steps, &done):
                return out_of_memory(call, CL_LSTM_EXAMPLES * 4 * self.width * sizeof(float))
        return OK

    cdef int run(self, Call* call) noexcept nogil:
        cdef Run run
        cdef int64_t layer, index, at
        cdef const float* x = <const float*>call.inputs[0].data
        cdef float* y = <float*>call.outputs[0].data
        cdef float* kept = <float*>call.outputs[3].data
        cdef float* factors
        cdef uint64_t key
        if call.outputs[1].size == 0:
            return OK
        if call.outputs[3].size == 0:
            kept = new_floats(call, self.kept_before(call, self.layers * self.directions))
        if kept == NULL or self.prepare(call, &run, False):
            return FAILED
        for layer in range(self.layers):
            if layer and self.dropout:
                key, factors = next_key(&self.stream[0]), self.factors(call, kept, layer)
                for at in range(call.outputs[0].size):
                    factors[at] = (random_unit(key, at) >= self.dropout) / (1 - self.dropout)
                    y[at] *= factors[at]
            for index in range(layer * self.directions, (layer + 1) * self.directions):
                self.enter(call, &run, kept, index)
                move_steps(&run, <const float*>y if layer else x, run.inputs, run.x, run.inputs, run.inputs, False)
                if self.forward(call, &run, index):
                    return FAILED
            for at in range(self.directions):  # only now, since both directions read y
                self.write_output(call, &run, kept, layer * self.directions + at, y + at * self.width)
        return OK

    cdef int forward(self, Call* call, Run* run, int64_t index) noexcept nogil:
        cdef int64_t at, width = self.width, slab = run.lstm.batch * width
        cdef float* bias = <float*>run.lstm.bias
        zero_floats(bias + 4 * width, CL_LSTM_SLACK)
        self.unpack(call, run.biases[0], 0, width, bias)
        self.unpack(call, run.biases[1], 1, width, run.unpacked)
        for at in range(4 * width):
            bias[at] += run.unpacked[at]
        copy_floats(run.lstm.hidden, <const float*>call.inputs[1].data + index * slab, slab)
        if self.is_gru:
            zero_floats(run.lstm.cell, (run.steps + 1) * slab)
        else:
            copy_floats(run.lstm.cell, <const float*>call.inputs[2].data + index * slab, slab)
        self.unpack(call, run.matrices[0], 0, width * run.inputs, run.unpacked)
        if run.steps and multiply(
                call, run.x, False, run.unpacked, True, run.wide, run.steps * run.lstm.batch, run.inputs, 4 * width):
            return FAILED
        if self.sweep(call, run):
            return FAILED
        copy_floats(<float*>call.outputs[1].data + index * slab, run.lstm.hidden + run.steps * slab, slab)
        copy_floats(<float*>call.outputs[2].data + index * slab, run.lstm.cell + run.steps * slab, slab)
        return OK

    cdef void write_output(self, Call* call, Run* run, float* kept, int64_t index, float* y) noexcept nogil:
        cdef const float* hidden = kept + self.kept_before(call, index) + run.lstm.batch * run.steps * run.inputs
        run.reverse = index % self.directions
        move_steps(run, hidden + run.lstm.batch * self.width, self.width, y, self.directions * self.width, self.width,
                   False)


cdef class StackGradient(Stack):
    """x, hidden, cell, weights, kept, y, dy, dhidden?, dcell? -> the gradients of the first four"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef Run run
        cdef int64_t layer, index, at, width = self.width, size = call.inputs[6].size
        cdef int64_t rows = call.inputs[0].shape[0] * call.inputs[0].shape[1]
        cdef float* kept = <float*>call.inputs[4].data
        cdef const float* dy = <const float*>call.inputs[6].data
        cdef float* between = new_floats(call, 2 * size)  # the layers' gradients take turns in its halves
        cdef float* room = new_floats(call, rows * max(call.inputs[0].shape[2], self.directions * self.width))
        cdef float* dx
        cdef const float* factors
        zero_floats(call.outputs[2].data, call.outputs[2].size)
        zero_floats(call.outputs[3].data, 0 if rows else call.outputs[3].size)
        if call.outputs[1].size == 0:
            return OK
        if between == NULL or room == NULL or self.prepare(call, &run, True):
            return FAILED
        for layer in range(self.layers - 1, -1, -1):
            dx = between + layer % 2 * size if layer else <float*>call.outputs[0].data
            for at in range(self.directions):
                index = layer * self.directions + at
                self.enter(call, &run, kept, index)
                move_steps(&run, dy + at * width, self.directions * width, room, width, width, False)
                if self.backward(call, &run, index, room):
                    return FAILED
                move_steps(&run, room, run.inputs, dx, run.inputs, run.inputs, at > 0)
            if layer and self.dropout:
                factors = self.factors(call, kept, layer)
                for at in range(size):
                    dx[at] *= factors[at]
            dy = dx
        return OK

    cdef int backward(self, Call* call, Run* run, int64_t index, float* room) noexcept nogil:
        """`room` has the gradient of the run's outputs, and gets that of its inputs."""
        cdef int64_t row, at, width = self.width, slab = run.lstm.batch * width, rows = run.steps * run.lstm.batch
        cdef int state
        run.lstm.doutputs[0] = room
        for state in range(1 if self.is_gru else 2):
            run.lstm.dstates[state] = <float*>call.outputs[1 + state].data + index * slab
            if call.input_count > 7:
                copy_floats(run.lstm.dstates[state], <const float*>call.inputs[7 + state].data + index * slab, slab)
            else:
                zero_floats(run.lstm.dstates[state], slab)
        if rows == 0:
            return OK
        if self.sweep(call, run):
            return FAILED
        zero_floats(run.unpacked, 4 * width)
        for row in range(rows):
            for at in range(4 * width):
                run.unpacked[at] += run.wide[row * 4 * width + at]
        self.pack(call, run.biases[0], 0, width, run.unpacked)
        self.pack(call, run.biases[1], 1, width, run.unpacked)
        if multiply(call, run.wide, True, run.x, False, run.unpacked, 4 * width, rows, run.inputs):
            return FAILED
        self.pack(call, run.matrices[0], 0, width * run.inputs, run.unpacked)
        if multiply(call, run.wide, True, run.lstm.hidden, False, run.unpacked, 4 * width, rows, width):
            return FAILED
        self.pack(call, run.matrices[1], 1, width * width, run.unpacked)
        self.unpack(call, run.matrices[0], 0, width * run.inputs, run.unpacked)
        return multiply(call, run.wide, False, run.unpacked, False, room, rows, 4 * width, run.inputs)

    cdef void pack(self, Call* call, int64_t start, int side, int64_t size, const float* gradients) noexcept nogil:
        """The reverse of `unpack`, into the weights' gradient."""
        cdef int gate, source
        for gate in range(4):
            source = GATE_SOURCES[self.is_gru][side][gate]
            if source >= 0:
                copy_floats(<float*>call.outputs[3].data + start + source * size, gradients + gate * size, size)


cdef class CopyWeights(Kernel):
    """CopyWeights(start): x, weights -> the run of them from `start`; or x, weights, that run -> the weights"""

    cdef int64_t start

    def __init__(self, start):
        self.link(&self.start, start)

    cdef int run(self, Call* call) noexcept nogil:
        cdef float* output = <float*>call.outputs[0].data
        if call.input_count > 2:
            copy_floats(output + self.start, call.inputs[2].data, call.inputs[2].size)
        else:
            copy_floats(output, <const float*>call.inputs[1].data + self.start, call.outputs[0].size)
        return OK
