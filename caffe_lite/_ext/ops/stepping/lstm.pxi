# The time steps of a plain LSTM without its step net; see ops/sequence/fused_lstm.py.

cdef const cl_sequence* kernels = <const cl_sequence*>cpu.table("sequence")


cdef float* floats(Tensor tensor, int64_t count) except NULL:
    """The data of a float32 tensor on the CPU, of this many items."""
    cdef const Array* array = &tensor.checked().state.array
    if array.data == NULL or array.dtype != FLOAT32 or array.size != count or tensor.impl.gpu is not None:
        raise ValueError(f"a tensor of {count} floats was expected")
    return <float*>array.data


cdef class LstmLoop:
    """LstmLoop(forget_bias, drop_states). `load` comes before each run."""

    cdef cl_lstm lstm
    cdef bint goes_back
    cdef int64_t steps
    cdef const int64_t[::1] lengths
    cdef Tensor packed
    cdef object packed_from

    def __cinit__(self, float forget_bias, bint drop_states):
        self.lstm.forget_bias, self.lstm.drop_states = forget_bias, drop_states

    def load(self, Tensor weights not None, Tensor bias not None, const int64_t[::1] lengths not None, int64_t steps,
             bint backward):
        """Packs the weights [4 * width, width], unless they are as last time."""
        cdef cl_lstm* lstm = &self.lstm
        cdef int64_t width = weights.shape[1], columns = 4 * width + CL_LSTM_SLACK
        cdef int64_t count = columns * (width + CL_LSTM_SLACK + 2)  # with the bias, and a table of offsets
        cdef const float* source = floats(weights, 4 * width * width)
        version = weights.storage.derive((weights.storage_offset, width, backward, "lstm"), object)
        if self.packed is None or self.packed.size != count:
            self.packed = Blob().get_mutable_tensor("cpu", [count], np.float32)
        cdef float* packed = floats(self.packed, count)
        if version is not self.packed_from:
            with nogil:
                kernels.lstm_pack(source, width, backward, packed + columns)
        memmove(packed, floats(bias, 4 * width), 4 * width * sizeof(float))
        memset(packed + 4 * width, 0, CL_LSTM_SLACK * sizeof(float))
        self.packed_from, self.lengths, self.steps, self.goes_back = version, lengths, steps, backward
        lstm.bias, lstm.weights = packed, packed + columns
        lstm.width, lstm.batch, lstm.lengths = width, lengths.shape[0], &lengths[0]

    def forward(self, Tensor sequence not None, Tensor hidden not None, Tensor cell not None, list gates not None):
        cdef cl_lstm* lstm = &self.lstm
        cdef int64_t row = lstm.batch * lstm.width
        lstm.input = floats(sequence, self.steps * 4 * row)
        lstm.hidden, lstm.cell = floats(hidden, (self.steps + 1) * row), floats(cell, (self.steps + 1) * row)
        self.run(gates)

    def backward(self, Tensor cell not None, list gates not None, outputs, states, Tensor dsequence not None):
        """`outputs` and `states` each hold a gradient for the hidden state and one for the cell; see cl_lstm."""
        cdef cl_lstm* lstm = &self.lstm
        cdef int64_t row = lstm.batch * lstm.width
        lstm.cell, lstm.dgates = floats(cell, (self.steps + 1) * row), floats(dsequence, self.steps * 4 * row)
        for at in range(2):
            lstm.doutputs[at] = NULL if outputs[at] is None else floats(outputs[at], self.steps * row)
            lstm.dstates[at] = floats(states[at], (self.steps + 1) * row)
            memmove(lstm.dstates[at], lstm.dstates[at] + self.steps * row, row * sizeof(float))
        self.run(gates)

    cdef int run(self, list gates) except -1:
        cdef int64_t step, done = 0, row = self.lstm.batch * 4 * self.lstm.width
        cdef int failed
        cdef size_t[::1] addresses = np.empty(self.steps, np.uintp)
        for step in range(self.steps):
            addresses[step] = <size_t>floats(gates.__getitem__(step), row)
        self.lstm.gates = <float**>&addresses[0]
        while done < self.steps:
            with nogil:
                failed = sweep_on(&self.lstm, self.goes_back, self.steps, &done)
            if failed:
                raise MemoryError("cannot allocate a time step's products")
            PyErr_CheckSignals()
        return 0
