# The operators that send each row where its key says.


cdef inline void add_items(const number* x, number* y, int64_t count) noexcept nogil:
    cdef int64_t at
    for at in range(count):
        y[at] += x[at]


cdef void add_row(const Array* x, int64_t source, Array* y, int64_t target, int64_t width) noexcept nogil:
    """Adds `width` items, counting rows of that width."""
    source, target = source * width, target * width
    if x.dtype == FLOAT32:
        add_items(<const float*>x.data + source, <float*>y.data + target, width)
    elif x.dtype == FLOAT64:
        add_items(<const double*>x.data + source, <double*>y.data + target, width)
    elif x.dtype == INT32:
        add_items(<const int32_t*>x.data + source, <int32_t*>y.data + target, width)
    else:
        add_items(<const int64_t*>x.data + source, <int64_t*>y.data + target, width)


cdef class ScatterSum(Kernel):
    """ScatterSum(rows): indices [n], values [n, ...] -> [rows, ...]; a negative `rows` is as many as they need."""

    cdef int64_t rows

    def __init__(self, rows):
        self.link(&self.rows, rows)

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t at, row, width = row_size(&call.inputs[1]), rows = count_segments(call, 0, self.rows)
        if rows < 0 or (self.rows < 0 and size_rows(call, 0, rows)):
            return FAILED
        clear(&call.outputs[0])
        for at in range(call.inputs[0].size):
            row = integer_at(&call.inputs[0], at)
            if not 0 <= row < rows:
                return fail(call, 0, "index %lld is out of range for %lld rows", row, rows)
            add_row(&call.inputs[1], at, &call.outputs[0], row, width)
        return OK


cdef class Partition(Kernel):
    """Partition(keys, divide): input `keys` and those after it, dealt into shards by the keys' remainders.

    With `keys` 1, input 0 has the lengths of their segments. `divide` turns each key into its quotient.
    """

    cdef int keys
    cdef bint divide

    def __init__(self, int keys, bint divide):
        self.keys, self.divide = keys, divide

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t at, count = call.inputs[self.keys].size
        cdef int index, shard, shards = call.output_count // call.input_count
        cdef int* homes = <int*>temporary(call, count, sizeof(int))
        cdef int64_t* sizes = <int64_t*>temporary(call, shards, sizeof(int64_t))
        if homes == NULL or sizes == NULL:
            return FAILED
        memset(sizes, 0, shards * sizeof(int64_t))
        for at in range(count):
            shard = <int>(integer_at(&call.inputs[self.keys], at) % shards)
            homes[at] = shard + shards if shard < 0 else shard
            sizes[homes[at]] += 1
        if self.keys and self.count_lengths(call, homes, shards):
            return FAILED
        for index in range(call.output_count):
            if index % call.input_count >= self.keys and size_rows(call, index, sizes[index // call.input_count]):
                return FAILED
        for index in range(self.keys, call.input_count):
            memset(sizes, 0, shards * sizeof(int64_t))
            self.deal(call, index, homes, sizes, shards)
        return OK

    cdef void deal(self, Call* call, int index, const int* homes, int64_t* dealt, int shards) noexcept nogil:
        cdef const Array* source = &call.inputs[index]
        cdef int64_t at, key, nbytes = row_bytes(&call.outputs[index])
        cdef int output
        for at in range(call.inputs[self.keys].size):
            output = homes[at] * call.input_count + index
            if self.divide and index == self.keys:
                key = integer_at(source, at)
                set_integer(&call.outputs[output], dealt[homes[at]], key // shards - (key % shards < 0))
            else:
                copy_bytes(<char*>call.outputs[output].data + dealt[homes[at]] * nbytes,
                           <const char*>source.data + at * nbytes, nbytes)
            dealt[homes[at]] += 1

    cdef int count_lengths(self, Call* call, const int* homes, int shards) noexcept nogil:
        cdef const int64_t* offsets = offsets_of(call, 0, call.inputs[1].size)
        cdef int64_t segment, at
        if offsets == NULL:
            return FAILED
        for at in range(shards):
            clear(&call.outputs[at * call.input_count])
        for segment in range(call.inputs[0].size):
            for at in range(offsets[segment], offsets[segment + 1]):
                (<int32_t*>call.outputs[homes[at] * call.input_count].data)[segment] += 1
        return OK
