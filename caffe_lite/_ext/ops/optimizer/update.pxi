# The engine that applies a rule to a whole parameter, or to the rows that a list of indices names.

cdef enum:
    BATCH = 2048  # the indices that a thread sifts for its own rows at a time

cdef dict NO_SETTINGS = dict.fromkeys(
    "rate epsilon weight_decay momentum decay correction beta lambda1 lambda2 low high".split(), 0)


cdef struct Job:
    cl_rule rule
    cl_update update
    int64_t pieces, width, size  # the last two count the items of a piece, and of the parameter
    int64_t shares


cdef void apply_to_shares(const Job* job, int64_t first_share, int64_t end_share) noexcept nogil:
    """Every row belongs to one share, so a repeated index is applied in order, by one thread."""
    cdef int64_t mine[BATCH]
    cdef int64_t batch, first, end, piece, count, share
    for batch in range((job.pieces + BATCH - 1) // BATCH):
        count = 0
        first, end = batch * BATCH, min((batch + 1) * BATCH, job.pieces)
        if end_share - first_share == job.shares:
            count = end - first
            kernels.count_up(first, count, mine)
        else:
            for piece in range(first, end):
                mine[count] = piece
                # Runs of 16 rows stay together, since one value a row fills a cache line with as many.
                share = <uint64_t>(<uint32_t>(job.update.rows[piece] >> 4) * <uint32_t>0x9E3779B1) * job.shares >> 32
                count += (first_share <= share) & (share < end_share)
        job.rule(&job.update, mine, count, job.width)


cdef void convert(const Array* numbers, float* result) noexcept nogil:
    cdef int64_t at
    for at in range(numbers.size):
        result[at] = <float>((<double*>numbers.data)[at] if numbers.dtype == FLOAT64 else integer_at(numbers, at))


cdef cl_rule rule_named(str name) except NULL:
    cdef cl_rule rule = kernels.find_rule(name.encode())
    if rule == NULL:
        raise KeyError(name)
    return rule


cdef class Update(Kernel):
    """Update(rule, settings, layout): a rule of kernels/isa/optimizer.c; see Layout in ops/optimizer/base.py."""

    cdef cl_rule rule
    cdef cl_rule_settings settings
    cdef int places[CL_RULE_OPERANDS]
    cdef int sources[CL_RULE_OPERANDS]  # for each output that is a table, the input that it starts as
    cdef bint is_output[CL_RULE_OPERANDS]
    cdef bint is_table[CL_RULE_OPERANDS]
    cdef int param, rate, indices, iteration

    def __init__(self, str rule, dict settings, layout):
        self.rule, self.settings = rule_named(rule), NO_SETTINGS | settings
        self.param, self.indices = layout.param, layout.indices
        self.rate, self.iteration = layout.rate, layout.iteration
        for at in range(CL_RULE_OPERANDS):
            self.places[at], self.sources[at] = NONE, layout.tables.get(at, NONE)
        # A table is read from its output, so that a repeated index sees the earlier update.
        outputs = {source: output for output, source in layout.tables.items()}
        for at, place in enumerate(layout.inputs):
            self.places[at], self.is_output[at] = outputs.get(place, place), place in outputs
            self.is_table[at] = place != layout.grad
        for at, place in enumerate(layout.outputs, CL_RULE_INPUTS):
            self.places[at], self.is_output[at], self.is_table[at] = place, True, place in layout.tables

    cdef int run(self, Call* call) noexcept nogil:
        cdef Job job
        cdef int output
        for output in range(call.output_count):
            if self.sources[output] != NONE and call.inputs[self.sources[output]].dtype != call.outputs[output].dtype:
                convert(&call.inputs[self.sources[output]], <float*>call.outputs[output].data)
        if self.prepare(call, &job) or self.adjust(call, &job):
            return FAILED
        return self.launch(call, &job)

    cdef int adjust(self, Call* call, Job* job) noexcept nogil:
        """For a subclass, to change the rule or its settings for this run."""
        return OK

    cdef int prepare(self, Call* call, Job* job) noexcept nogil:
        """Checks everything, and writes to no output."""
        cdef const Array* param = &call.inputs[self.param]
        cdef int at
        memset(job, 0, sizeof(Job))
        job.rule, job.update.settings = self.rule, self.settings
        job.size, job.width, job.pieces = param.size, BLOCK, (param.size + BLOCK - 1) // BLOCK
        if self.rate != NONE:
            job.update.settings.rate = scalar(call, self.rate)
        if self.indices != NONE and self.read_rows(call, job):
            return FAILED
        for at in range(CL_RULE_OPERANDS):
            if self.attach(call, job, at, self.places[at]):
                return FAILED
        return OK

    cdef int read_rows(self, Call* call, Job* job) noexcept nogil:
        cdef const Array* indices = &call.inputs[self.indices]
        cdef int64_t* rows = <int64_t*>temporary(call, indices.size, sizeof(int64_t))
        cdef int64_t at, limit = call.inputs[self.param].shape[0]
        if rows == NULL:
            return FAILED
        if not kernels.copy_rows(indices.data, indices.itemsize, indices.size, limit, rows):
            for at in range(indices.size):
                if not 0 <= rows[at] < limit:
                    return fail(call, self.indices, "index %lld is out of range for %lld rows", rows[at], limit)
        job.update.rows, job.width, job.pieces = rows, row_size(&call.inputs[self.param]), indices.size
        return OK

    cdef int attach(self, Call* call, Job* job, int at, int place) noexcept nogil:
        """Makes an input or an output the job's operand `at`."""
        cdef const Array* array
        if place == NONE or job.pieces == 0:
            return OK
        array = &call.outputs[place] if self.is_output[at] else &call.inputs[place]
        job.update.data[at] = <char*>array.data
        if job.update.rows == NULL:
            job.update.by_piece[at] = array.size // job.size * array.itemsize * BLOCK
        elif self.is_table[at]:
            job.update.by_row[at] = array.size // call.inputs[self.param].shape[0] * array.itemsize
        elif array.size == job.pieces * job.width:
            job.update.by_piece[at] = job.width * array.itemsize
        else:
            return fail(call, NONE if self.is_output[at] else place, "%lld indices need a row of %lld items each",
                        job.pieces, job.width)
        return OK

    cdef int launch(self, Call* call, Job* job) noexcept nogil:
        if job.size == 0:
            return OK
        if job.update.rows == NULL:
            return self.split(call, job, job.pieces, BLOCK // 2)
        job.shares = cpu.threads()
        return self.split(call, job, job.shares, job.pieces * (16 + job.width) // job.shares)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Job* job = <const Job*>shared
        cdef int64_t piece
        if job.update.rows:
            apply_to_shares(job, begin, end)
        else:
            for piece in range(begin, end):
                job.rule(&job.update, &piece, 1, min(job.width, job.size - piece * job.width))
        return OK
