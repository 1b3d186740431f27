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
