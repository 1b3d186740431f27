# The time steps of a plain LSTM without its step net; see ops/sequence/fused_lstm.py.

cdef const cl_sequence* kernels = <const cl_sequence*>cpu.table("sequence")

cdef int64_t WORK_BETWEEN_POLLS = <int64_t>1 << 31  # multiplications

cdef struct Job:
    cl_lstm lstm
    int64_t begin, end, tasks
    bint backward


cdef float* floats(Tensor tensor, int64_t count) except NULL:
    """The data of a float32 tensor on the CPU, of this many items."""
    cdef const Array* array = &tensor.checked().state.array
    if array.data == NULL or array.dtype != FLOAT32 or array.size != count or tensor.impl.gpu is not None:
        raise ValueError(f"a tensor of {count} floats was expected")
    return <float*>array.data


cdef int run_examples(void* context, int64_t index) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef int64_t first = job.lstm.batch * index // job.tasks, end = job.lstm.batch * (index + 1) // job.tasks
    cdef unsigned long long mode
    if not job.backward:
        return kernels.lstm_steps(&job.lstm, job.begin, job.end, first, end)
    mode = cpu.flush_denormals()
    kernels.lstm_steps_back(&job.lstm, job.begin, job.end, first, end)
    cpu.restore_float_mode(mode)
    return 0


cdef class LstmLoop:
    """LstmLoop(forget_bias, drop_states). `load` comes before each run."""

    cdef Job job
    cdef int64_t steps
    cdef const int64_t[::1] lengths
    cdef Tensor packed
    cdef object packed_from

    def __cinit__(self, float forget_bias, bint drop_states):
        self.job.lstm.forget_bias, self.job.lstm.drop_states = forget_bias, drop_states

    def load(self, Tensor weights not None, Tensor bias not None, const int64_t[::1] lengths not None, int64_t steps,
             bint backward):
        """Packs the weights [4 * width, width], unless they are as last time."""
        cdef cl_lstm* lstm = &self.job.lstm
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
        self.packed_from, self.lengths, self.steps, self.job.backward = version, lengths, steps, backward
        lstm.bias, lstm.weights = packed, packed + columns
        lstm.width, lstm.batch, lstm.lengths = width, lengths.shape[0], &lengths[0]

    def forward(self, Tensor sequence not None, Tensor hidden not None, Tensor cell not None, list gates not None):
        cdef cl_lstm* lstm = &self.job.lstm
        cdef int64_t row = lstm.batch * lstm.width
        lstm.input = floats(sequence, self.steps * 4 * row)
        lstm.hidden, lstm.cell = floats(hidden, (self.steps + 1) * row), floats(cell, (self.steps + 1) * row)
        self.run(gates)

    def backward(self, Tensor cell not None, list gates not None, outputs, states, Tensor dsequence not None):
        """`outputs` and `states` each hold a gradient for the hidden state and one for the cell; see cl_lstm."""
        cdef cl_lstm* lstm = &self.job.lstm
        cdef int64_t row = lstm.batch * lstm.width
        lstm.cell, lstm.dgates = floats(cell, (self.steps + 1) * row), floats(dsequence, self.steps * 4 * row)
        for at in range(2):
            lstm.doutputs[at] = NULL if outputs[at] is None else floats(outputs[at], self.steps * row)
            lstm.dstates[at] = floats(states[at], (self.steps + 1) * row)
            memmove(lstm.dstates[at], lstm.dstates[at] + self.steps * row, row * sizeof(float))
        self.run(gates)

    cdef int run(self, list gates) except -1:
        cdef Job* job = &self.job
        cdef int64_t done = 0, count, threads = cpu.threads(), row = job.lstm.batch * 4 * job.lstm.width
        cdef int failed
        cdef size_t[::1] addresses = np.empty(self.steps, np.uintp)
        for count in range(self.steps):
            addresses[count] = <size_t>floats(gates.__getitem__(count), row)
        job.lstm.gates = <float**>&addresses[0]
        job.tasks = min(threads * (1 + (job.lstm.batch - 1) // (threads * CL_LSTM_EXAMPLES)), job.lstm.batch)
        while done < self.steps:
            count = min(self.steps - done, 1 + WORK_BETWEEN_POLLS // (row * job.lstm.width))
            job.begin = self.steps - done - count if job.backward else done
            job.end, done = job.begin + count, done + count
            with nogil:
                failed = cpu.parallel(job.tasks, run_examples, job)
            if failed:
                raise MemoryError("cannot allocate a time step's products")
            PyErr_CheckSignals()
        return 0
