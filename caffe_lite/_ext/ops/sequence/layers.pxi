# RNN, GRU and LSTM layers; see ops/sequence/layers.py.

cdef const cl_recurrent* recurrent = <const cl_recurrent*>cpu.table("recurrent")


cdef class Recurrence(Kernel):
    """gates, R, states, a GRU's bias or an LSTM's peepholes?, lengths? -> Y, states

    `functions` has a list of (kind, alpha, beta) for each direction. Without `use`, each run packs R.
    With `word_items`, R's scales follow it, and it must be packed beforehand; see kernels/recurrent.h.
    """

    cdef cl_recurrence layer
    cdef bint has_lengths
    cdef Storage packed

    def __init__(self, int gates, int64_t width, list functions, float clip, *, bint reverse, bint batch_first,
                 bint has_lengths, bint linear_before_reset=False, bint couples_gates=False, int word_items=0):
        cdef cl_recurrence* layer = &self.layer
        cdef int direction, at
        layer.gates, layer.width, layer.directions, layer.reverse = gates, width, len(functions), reverse
        layer.batch_first, layer.linear_before_reset, self.has_lengths = batch_first, linear_before_reset, has_lengths
        layer.word_items = word_items
        for direction in range(layer.directions):
            layer.cells[direction].clip, layer.cells[direction].couples_gates = clip, couples_gates
            for at, (kind, alpha, beta) in enumerate(functions[direction]):
                layer.cells[direction].functions[at] = cl_cell_function(kind, alpha, beta)

    def pack(self, const float[:, :, ::1] weights not None):
        cdef Storage packed = Storage(sizeof(float) * recurrent.packed_floats(&self.layer))
        with nogil:
            recurrent.pack(&self.layer, &weights[0, 0, 0], <float*>packed.buffer.data)
        return packed

    def use(self, Storage packed not None):
        self.packed, self.layer.weights = packed, <const float*>packed.buffer.data

    cdef int run(self, Call* call) noexcept nogil:
        cdef cl_recurrence layer = self.layer
        cdef int at, states = call.output_count - 1, first_state = 3 if layer.word_items else 2
        cdef const float* extra
        cdef float* packed
        layer.steps, layer.batch = call.inputs[0].shape[layer.batch_first], call.inputs[first_state].shape[1]
        if layer.batch == 0:
            return OK
        layer.input, layer.output = <const float*>call.inputs[0].data, <float*>call.outputs[0].data
        for at in range(states):
            layer.initial[at] = <const float*>call.inputs[first_state + at].data
            layer.last[at] = <float*>call.outputs[1 + at].data
        if call.input_count - self.has_lengths > first_state + states:
            extra = <const float*>call.inputs[first_state + states].data
            if layer.gates == 3:
                layer.bias = extra
            else:
                for at in range(layer.directions):
                    layer.cells[at].peepholes = extra + at * 3 * layer.width
        if self.has_lengths:
            layer.lengths = steps_of(call, layer.steps, layer.batch, call.input_count - 1)
            if layer.lengths == NULL:
                return FAILED
        if layer.weights == NULL:
            layer.weights = packed = <float*>temporary(call, recurrent.packed_floats(&layer), sizeof(float))
            if packed == NULL:
                return FAILED
            recurrent.pack(&layer, <const float*>call.inputs[1].data, packed)
        if recurrent.run(&layer):
            return out_of_memory(call, layer.batch * layer.gates * layer.width * sizeof(float))
        return OK
