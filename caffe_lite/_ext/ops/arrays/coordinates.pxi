# Finding, reading and writing items by their coordinates.

cdef enum:
    ASSIGN, ADD, MULTIPLY, LARGEST, SMALLEST

ctypedef fused word:
    uint32_t
    uint64_t


cdef inline void advance(int64_t* index, const Array* array, int rank) noexcept nogil:
    """To the next coordinates along the first `rank` axes, in row-major order."""
    cdef int axis
    for axis in range(rank - 1, -1, -1):
        index[axis] += 1
        if index[axis] < array.shape[axis]:
            return
        index[axis] = 0


cdef inline int64_t row_start(const int64_t* index, const Array* data, int indexed) noexcept nogil:
    """The place in `data` of these coordinates, with 0 along the indexed axis."""
    cdef int64_t start = 0
    cdef int axis
    for axis in range(data.rank):
        start = start * data.shape[axis] + (0 if axis == indexed else index[axis])
    return start


cdef inline int64_t coordinate(Call* call, int64_t at, int64_t size) noexcept nogil:
    """An item of input 1, counted from the front. On -1 the error is set."""
    cdef int64_t given = integer_at(&call.inputs[1], at)
    if -size <= given < size:
        return given + size if given < 0 else given
    fail(call, 1, "index %lld is out of range for a dimension of size %lld", given, size)
    return -1


cdef inline int64_t addressed(Call* call, const Array* data, int first, int64_t which, int64_t place) noexcept nogil:
    """The slice of `data` that a tuple of input 1 addresses from axis `first` on, within slice `place` of the axes
    before. On -1 the error is set.
    """
    cdef int64_t at, position, length = call.inputs[1].shape[call.inputs[1].rank - 1]
    for at in range(length):
        position = coordinate(call, which * length + at, data.shape[first + at])
        if position < 0:
            return -1
        place = place * data.shape[first + at] + position
    return place


cdef class NonZero(Kernel):
    """bools -> [rank, count]"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* x = &call.inputs[0]
        cdef const uint8_t* mask = <const uint8_t*>x.data
        cdef int64_t index[MAX_RANK]
        cdef int64_t at, row, count = 0, found = 0
        cdef int axis, last = x.rank - 1
        for at in range(x.size):
            count += mask[at] != 0
        if size_rows(call, 0, count):
            return FAILED
        if call.outputs[0].size == 0:
            return OK
        cdef int64_t* y = <int64_t*>call.outputs[0].data
        cdef int64_t width = x.shape[last]
        memset(index, 0, sizeof(index))
        for row in range(x.size // width):
            for at in range(width):
                if mask[row * width + at] and found < count:
                    for axis in range(last):
                        y[axis * count + found] = index[axis]
                    y[last * count + found] = at
                    found += 1
            advance(index, x, last)
        return OK


cdef class GatherTuples(Kernel):
    """GatherTuples(batch_dims): data [batch, k axes, width], indices [batch, n, k] -> [batch, n, width]"""

    cdef int batch_dims

    def __init__(self, int batch_dims):
        self.batch_dims = batch_dims

    cdef int run(self, Call* call) noexcept nogil:
        cdef int last = call.inputs[1].rank - 1
        cdef int64_t width = extent(&call.outputs[0], last, call.outputs[0].rank)
        return self.split(call, &width, extent(&call.inputs[1], 0, last) if width else 0, width // 2 + 4)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* data = &call.inputs[0]
        cdef int64_t at, place, nbytes = (<int64_t*>shared)[0] * data.itemsize
        cdef int64_t each = extent(&call.inputs[1], self.batch_dims, call.inputs[1].rank - 1)
        for at in range(begin, end):
            place = addressed(call, data, self.batch_dims, at, at // each if self.batch_dims else 0)
            if place < 0:
                return FAILED
            copy_bytes(<char*>call.outputs[0].data + at * nbytes, <const char*>data.data + place * nbytes, nbytes)
        return OK


cdef inline int64_t take_items(
    word* y, const word* x, const int64_t* indices, int64_t count, int64_t size, int64_t stride, int64_t step
) noexcept nogil:
    """y[i] = x[indices[i] * stride + i * step], up to the first index that is not from 0 to `size`. Gives how many."""
    cdef int64_t at, given
    for at in range(count):
        given = indices[at]
        if <uint64_t>given >= <uint64_t>size:
            return at
        y[at] = x[given * stride + at * step]
    return count


cdef class GatherItems(Kernel):
    """GatherItems(axis): item i is that of `data` at i, with indices[i] along the axis."""

    cdef int axis

    def __init__(self, int axis):
        self.axis = axis

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t width = call.outputs[0].shape[call.outputs[0].rank - 1]
        return self.split(call, NULL, call.outputs[0].size // width if width else 0, 4 + width)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* data = &call.inputs[0]
        cdef const Array* indices = &call.inputs[1]
        cdef int64_t index[MAX_RANK]
        cdef int64_t row, rest = begin
        cdef int axis, last = data.rank - 1
        index[last] = 0
        for axis in range(last - 1, -1, -1):
            index[axis], rest = rest % indices.shape[axis], rest // indices.shape[axis]
        for row in range(begin, end):
            if self.take_row(call, row * indices.shape[last], row_start(index, data, self.axis)):
                return FAILED
            advance(index, indices, last)
        return OK

    cdef inline int take_row(self, Call* call, int64_t first, int64_t start) noexcept nogil:
        cdef const Array* data = &call.inputs[0]
        cdef int64_t at, position, done = 0, width = call.inputs[1].shape[data.rank - 1], size = data.shape[self.axis]
        cdef int64_t stride = extent(data, self.axis + 1, data.rank), step = self.axis != data.rank - 1
        cdef const char* x = <const char*>data.data + start * data.itemsize
        cdef char* y = <char*>call.outputs[0].data + first * data.itemsize
        cdef const int64_t* given = <const int64_t*>call.inputs[1].data
        if call.inputs[1].dtype == INT64 and data.itemsize == 4:
            done = take_items(<uint32_t*>y, <const uint32_t*>x, given + first, width, size, stride, step)
        elif call.inputs[1].dtype == INT64 and data.itemsize == 8:
            done = take_items(<uint64_t*>y, <const uint64_t*>x, given + first, width, size, stride, step)
        for at in range(done, width):
            position = coordinate(call, first + at, size)
            if position < 0:
                return FAILED
            copy_bytes(y + at * data.itemsize, x + (position * stride + at * step) * data.itemsize, data.itemsize)
        return OK


cdef inline void combine(number* y, const number* x, int64_t count, int reduction) noexcept nogil:
    """A NaN wins a maximum or a minimum."""
    cdef int64_t at
    if reduction == ADD:
        for at in range(count):
            y[at] += x[at]
    elif reduction == MULTIPLY:
        for at in range(count):
            y[at] *= x[at]
    elif reduction == LARGEST:
        for at in range(count):
            y[at] = x[at] if (x[at] > y[at]) | (x[at] != x[at]) else y[at]
    else:
        for at in range(count):
            y[at] = x[at] if (x[at] < y[at]) | (x[at] != x[at]) else y[at]


cdef class ScatterTuples(Kernel):
    """ScatterTuples(reduction): data [k axes, width], indices [n, k], values [n, width]; in order."""

    cdef int reduction

    def __init__(self, int reduction):
        self.reduction = reduction

    cdef inline void update(self, Call* call, int64_t target, int64_t source, int64_t count) noexcept nogil:
        cdef const Array* y = &call.outputs[0]
        cdef const void* x = call.inputs[2].data
        if self.reduction == ASSIGN:
            copy_bytes(<char*>y.data + target * y.itemsize, <const char*>x + source * y.itemsize, count * y.itemsize)
        elif y.dtype == FLOAT32:
            combine(<float*>y.data + target, <const float*>x + source, count, self.reduction)
        elif y.dtype == FLOAT64:
            combine(<double*>y.data + target, <const double*>x + source, count, self.reduction)
        elif y.dtype == INT32:
            combine(<int32_t*>y.data + target, <const int32_t*>x + source, count, self.reduction)
        else:
            combine(<int64_t*>y.data + target, <const int64_t*>x + source, count, self.reduction)

    cdef int run(self, Call* call) noexcept nogil:
        cdef int last = call.inputs[1].rank - 1
        cdef int64_t at, place, width = extent(&call.inputs[2], last, call.inputs[2].rank)
        for at in range(extent(&call.inputs[1], 0, last) if width else 0):
            place = addressed(call, &call.outputs[0], 0, at, 0)
            if place < 0:
                return FAILED
            self.update(call, place * width, at * width, width)
        return OK


cdef inline int64_t add_items(
    float* y, const float* x, const int64_t* indices, int64_t count, int64_t size, int64_t stride, int64_t step
) noexcept nogil:
    """The reverse of `take_items`, as a sum."""
    cdef int64_t at, given
    for at in range(count):
        given = indices[at]
        if <uint64_t>given >= <uint64_t>size:
            return at
        y[given * stride + at * step] += x[at]
    return count


cdef class ScatterItems(ScatterTuples):
    """ScatterItems(reduction, axis): values[i] goes to i, with indices[i] along the axis; in order."""

    cdef int axis

    def __init__(self, int reduction, int axis):
        self.reduction, self.axis = reduction, axis

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* y = &call.outputs[0]
        cdef const Array* indices = &call.inputs[1]
        cdef int64_t index[MAX_RANK]
        cdef int last = y.rank - 1
        cdef int64_t row, at, start, done, position, width = indices.shape[last]
        cdef int64_t stride = extent(y, self.axis + 1, y.rank), step = self.axis != last
        memset(index, 0, sizeof(index))
        for row in range(indices.size // width if width else 0):
            start, done = row_start(index, y, self.axis), 0
            if self.reduction == ADD and y.dtype == FLOAT32 and indices.dtype == INT64:
                done = add_items(<float*>y.data + start, <const float*>call.inputs[2].data + row * width,
                                 <const int64_t*>indices.data + row * width, width, y.shape[self.axis], stride, step)
            for at in range(done, width):
                position = coordinate(call, row * width + at, y.shape[self.axis])
                if position < 0:
                    return FAILED
                self.update(call, start + position * stride + at * step, row * width + at, 1)
            advance(index, indices, last)
        return OK
