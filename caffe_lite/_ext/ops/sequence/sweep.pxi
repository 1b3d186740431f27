# Runs the compiled LSTM loop on the pool: each thread takes some examples through the time steps.

cdef int64_t WORK_BETWEEN_POLLS = <int64_t>1 << 31  # multiplications

cdef struct Stretch:
    const cl_lstm* lstm
    int64_t begin, end, tasks
    bint backward


cdef int run_examples(void* context, int64_t index) noexcept nogil:
    cdef const Stretch* job = <const Stretch*>context
    cdef int64_t first = job.lstm.batch * index // job.tasks, end = job.lstm.batch * (index + 1) // job.tasks
    cdef unsigned long long mode
    if not job.backward:
        return kernels.lstm_steps(job.lstm, job.begin, job.end, first, end)
    mode = cpu.flush_denormals()
    kernels.lstm_steps_back(job.lstm, job.begin, job.end, first, end)
    cpu.restore_float_mode(mode)
    return 0


cdef int sweep_on(const cl_lstm* lstm, bint backward, int64_t steps, int64_t* done) noexcept nogil:
    """Takes as many of the time steps that are left as Ctrl-C can wait for. Nonzero without memory."""
    cdef int64_t threads = cpu.threads()
    cdef int64_t count = min(steps - done[0], 1 + WORK_BETWEEN_POLLS // (4 * lstm.batch * lstm.width * lstm.width))
    cdef int64_t begin = steps - done[0] - count if backward else done[0]
    cdef int64_t tasks = min(threads * (1 + (lstm.batch - 1) // (threads * CL_LSTM_EXAMPLES)), lstm.batch)
    cdef Stretch job = Stretch(lstm, begin, begin + count, tasks, backward)
    done[0] += count
    return cpu.parallel(tasks, run_examples, &job)
