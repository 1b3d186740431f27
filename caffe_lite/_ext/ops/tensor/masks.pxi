# Choosing items by bool tensors.


cdef class Mask(Kernel):
    """data [n, ...], mask [n] -> the chosen rows, and their positions"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* data = &call.inputs[0]
        cdef const uint8_t* mask = <const uint8_t*>call.inputs[1].data
        cdef int64_t row, kept = 0
        cdef int64_t* positions = <int64_t*>temporary(call, data.shape[0], sizeof(int64_t))
        if positions == NULL:
            return FAILED
        for row in range(data.shape[0]):
            positions[kept] = row
            kept += mask[row] != 0
        if size_rows(call, 0, kept) or (call.output_count > 1 and size_rows(call, 1, kept)):
            return FAILED
        if call.output_count > 1:
            move(<char*>call.outputs[1].data, <const char*>positions, kept * sizeof(int64_t))
        return self.split(call, positions, kept, (row_size(data) + 1) // 2)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* data = &call.inputs[0]
        gather(<char*>call.outputs[0].data + begin * row_size(data) * data.itemsize, <const char*>data.data,
               <const int64_t*>shared + begin, end - begin, row_size(data), data.itemsize)
        return OK


cdef class Unmask(Kernel):
    """mask [n], values [k], mask [n], values [k], ... -> [n]"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t at, itemsize = call.outputs[0].itemsize
        cdef int64_t* used = <int64_t*>temporary(call, call.input_count, sizeof(int64_t))
        cdef int values
        if used == NULL:
            return FAILED
        memset(used, 0, call.input_count * sizeof(int64_t))
        for at in range(call.outputs[0].size):
            values = 1
            while values < call.input_count and not (<const uint8_t*>call.inputs[values - 1].data)[at]:
                values += 2
            if values > call.input_count:
                return fail(call, -1, "no mask is true at position %lld", at, 0)
            if used[values] == call.inputs[values].size:
                return fail(call, values, "its %lld values run out at position %lld", used[values], at)
            move(<char*>call.outputs[0].data + at * itemsize,
                 <const char*>call.inputs[values].data + used[values] * itemsize, itemsize)
            used[values] += 1
        for values in range(1, call.input_count, 2):
            if used[values] != call.inputs[values].size:
                return fail(call, values, "it has %lld values, but its mask takes only %lld",
                            call.inputs[values].size, used[values])
        return OK


cdef class Choose(Kernel):
    """condition [n], if_true [n, width], if_false [n, width] -> [n, width]"""

    cdef int run(self, Call* call) noexcept nogil:
        if call.outputs[0].size == 0:
            return OK
        return self.split(call, NULL, call.inputs[0].size, call.outputs[0].size // call.inputs[0].size)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* y = &call.outputs[0]
        cdef int64_t row, nbytes = y.size // call.inputs[0].size * y.itemsize
        cdef const char* x
        if nbytes > y.itemsize:
            for row in range(begin, end):
                x = <const char*>call.inputs[1 if (<const uint8_t*>call.inputs[0].data)[row] else 2].data
                if x != y.data:
                    memcpy(<char*>y.data + row * nbytes, x + row * nbytes, nbytes)
        else:
            typed.choose(<const uint8_t*>call.inputs[0].data + begin, <char*>call.inputs[1].data + begin * nbytes,
                         <char*>call.inputs[2].data + begin * nbytes, <char*>y.data + begin * nbytes, end - begin,
                         nbytes)
        return OK


cdef enum:
    STAGED = 1024  # items, of an operand that is the same along a row


cdef class ChooseBroadcast(Kernel):
    """ChooseBroadcast(shape, strides): condition, if_true, if_false -> an output of this shape

    Each input has its strides, of which the last is 0 or 1.
    """

    cdef int64_t shape[MAX_RANK]
    cdef int64_t strides[3][MAX_RANK]
    cdef int last

    def __init__(self, shape, strides):
        if not 0 < len(shape) <= MAX_RANK:
            raise ValueError(f"cannot broadcast to {len(shape)} dimensions")
        self.last = len(shape) - 1
        for axis, size in enumerate(shape):
            self.link(&self.shape[axis], size)
            for index in range(3):
                self.link(&self.strides[index][axis], strides[index][axis])

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.outputs[0].size, 1)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef uint64_t staged[3][STAGED]
        cdef const char* staged_from[3]
        cdef const char* operands[3]
        cdef int64_t place[MAX_RANK]
        cdef int64_t at, count, rest = begin, width = self.shape[self.last], itemsize = call.outputs[0].itemsize
        cdef cl_steps once = cl_steps(1, 0, 0), repeats = cl_steps(min(width, STAGED), 0, 1)
        cdef int axis, index
        if begin == end:
            return OK
        for axis in range(self.last, -1, -1):
            place[axis], rest = rest % self.shape[axis], rest // self.shape[axis]
        memset(staged_from, 0, sizeof(staged_from))
        while begin < end:
            count = min(min(width - place[self.last], end - begin), STAGED)
            for index in range(3):
                at = 0
                for axis in range(self.last + 1):
                    at += place[axis] * self.strides[index][axis]
                operands[index] = <const char*>call.inputs[index].data + at * call.inputs[index].itemsize
                if self.strides[index][self.last] == 0:
                    if staged_from[index] != operands[index]:
                        typed.copy(operands[index], staged[index], &once, &repeats, call.inputs[index].itemsize)
                    staged_from[index], operands[index] = operands[index], <const char*>staged[index]
            typed.choose(<const uint8_t*>operands[0], operands[1], operands[2],
                         <char*>call.outputs[0].data + begin * itemsize, count, itemsize)
            begin, axis = begin + count, self.last
            place[axis] += count
            while axis and place[axis] == self.shape[axis]:
                place[axis], axis = 0, axis - 1
                place[axis] += 1
        return OK
