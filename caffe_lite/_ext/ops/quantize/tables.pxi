# Codes whose meaning is kept apart from them: a scale and a bias for each row, or a codebook.


cdef inline void restore_bytes(const uint8_t* x, float* y, int64_t count, float scale, float bias) noexcept nogil:
    cdef int64_t at
    for at in range(count):
        y[at] = x[at] * scale + bias


cdef class SplitRows(Kernel):
    """float32 [rows, ...] -> uint8 [rows, ...], scales and biases [rows, 2]"""

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.inputs[0].shape[0], 8 + row_size(call.inputs) // 2)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t row, width = row_size(call.inputs)
        cdef float low, high, scale
        for row in range(begin, end):
            x, coefficients = <const float*>call.inputs[0].data + row * width, <float*>call.outputs[1].data + 2 * row
            quantize.bounds(x, width, &low, &high)
            scale = 1 if high - low < 1e-10 else (high - low) / <float>255
            coefficients[0], coefficients[1] = scale, low
            quantize.pack(x, <uint8_t*>call.outputs[0].data + row * width, width, cl_levels(low, <float>1 / scale, 8))
        return OK


cdef class JoinRows(SplitRows):
    """The inverse of SplitRows."""

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const float* coefficients = <const float*>call.inputs[1].data
        cdef int64_t row, width = row_size(call.inputs)
        for row in range(begin, end):
            restore_bytes(<const uint8_t*>call.inputs[0].data + row * width, <float*>call.outputs[0].data + row * width,
                          width, coefficients[2 * row], coefficients[2 * row + 1])
        return OK


cdef class RestoreBytes(Kernel):
    """RestoreBytes(scale, bias): uint8 -> float32"""

    cdef float scale, bias

    def __init__(self, float scale, float bias):
        self.scale, self.bias = scale, bias

    cdef int run(self, Call* call) noexcept nogil:
        quantize.unpack(<const uint8_t*>call.inputs[0].data, <float*>call.outputs[0].data, call.outputs[0].size, 8,
                        self.scale, self.bias)
        return OK


ctypedef fused code_item:
    uint8_t
    uint16_t
    int32_t


cdef inline int64_t follow_codes(
    const code_item* codes, int64_t count, float* book, int64_t size, float* items, bint backward
) noexcept nogil:
    """Gives the position of the first code that is not in the book, or else `count`."""
    cdef int64_t at = 0, code
    if sizeof(code_item) == 1 and size > 255 and not backward:  # every byte is in the book
        while at + 4 <= count:
            items[at], items[at + 1], items[at + 2], items[at + 3] = (
                book[codes[at]], book[codes[at + 1]], book[codes[at + 2]], book[codes[at + 3]])
            at += 4
    for at in range(at, count):
        code = codes[at]
        if <uint64_t>code >= <uint64_t>size:
            return at
        if backward:
            book[code] += items[at]
        else:
            items[at] = book[code]
    return count


cdef class Decode(Kernel):
    """Decode(backward): codebook, codes+ -> values+; or codebook, codes+, dvalues+ -> dcodebook"""

    cdef bint backward

    def __init__(self, bint backward):
        self.backward = backward

    cdef int run(self, Call* call) noexcept nogil:
        cdef int index, count = call.input_count // 2 if self.backward else call.output_count
        cdef float* book = <float*>(call.outputs[0].data if self.backward else call.inputs[0].data)
        cdef int64_t done, size = call.inputs[0].size
        if self.backward:
            clear(call.outputs)
        for index in range(1, count + 1):
            codes = &call.inputs[index]
            items = <float*>(call.inputs[count + index].data if self.backward else call.outputs[index - 1].data)
            if codes.itemsize == 1:
                done = follow_codes(<const uint8_t*>codes.data, codes.size, book, size, items, self.backward)
            elif codes.itemsize == 2:
                done = follow_codes(<const uint16_t*>codes.data, codes.size, book, size, items, self.backward)
            else:
                done = follow_codes(<const int32_t*>codes.data, codes.size, book, size, items, self.backward)
            if done < codes.size:
                return fail(call, index, "code %lld is out of range for %lld values", integer_at(codes, done), size)
        return OK
