# Elementwise functions of two or more tensors.
from caffe_lite._ext.tables.binary cimport cl_binary, cl_binary_function, cl_operands

cdef const cl_binary* binary = <const cl_binary*>cpu.table("binary")


cdef class Binary(Kernel):
    """The base of kernels that apply a function of kernels/isa/binary.c, or else of isa/typed_arithmetic.h."""

    cdef cl_binary_function on_floats
    cdef cl_itemwise by_dtype[CL_DTYPES]
    cdef bint is_costly

    def __init__(self, str name):
        encoded = name.encode()
        self.on_floats = binary.find(encoded)
        for dtype in (FLOAT32, FLOAT64, INT32, INT64, BOOL):
            self.by_dtype[dtype] = typed.find(encoded, dtype)
        self.is_costly = self.by_dtype[INT64] == NULL

    cdef inline int apply(self, Call* call, const cl_operands* operands) noexcept nogil:
        cdef const Array* x = &call.inputs[0]
        if x.dtype == FLOAT32 and self.on_floats:
            self.on_floats(operands)
        elif self.by_dtype[x.dtype] == NULL:
            return fail(call, 0, "there is no loop for its dtype", 0, 0)
        elif typed.broadcast(self.by_dtype[x.dtype], operands, x.itemsize, call.outputs[0].itemsize):
            return fail(call, 1, "integer division by zero", 0, 0)
        return OK

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t cost = 4 * BLOCK if self.is_costly else BLOCK // 4 * call.input_count
        return self.split(call, NULL, ceil_div(call.outputs[0].size, BLOCK), cost)


cdef class Broadcast(Binary):
    """Broadcast(name, a, b, constant=None): a function of two inputs, whose shapes have one rank and fit each other.

    `constant`, an array of one item of A's dtype, stands in for B.
    """

    is_brief = True

    cdef int64_t a_shape[MAX_RANK]
    cdef int64_t b_shape[MAX_RANK]
    cdef Loop loops[MAX_RANK]  # innermost first, and at least two
    cdef int rank, loop_count
    cdef int64_t constant  # only its bytes count
    cdef bint has_constant

    def __init__(self, str name, a, b, constant=None):
        super().__init__(name)
        if len(a) > MAX_RANK:
            raise ValueError("too many dimensions to broadcast")
        self.rank, self.has_constant = len(a), constant is not None
        for axis in range(self.rank):
            self.link(&self.a_shape[axis], a[axis])
            self.link(&self.b_shape[axis], b[axis])
        if self.has_constant:
            item = constant.tobytes()
            memcpy(&self.constant, <const char*>item, min(len(item), 8))
        self.reshape()

    cdef void reshape(self) noexcept nogil:
        cdef int64_t m, n, a_size = 1, b_size = 1
        cdef int at
        for at in range(self.rank):
            m, n = self.a_shape[self.rank - 1 - at], self.b_shape[self.rank - 1 - at]
            self.loops[at] = Loop(n if m == 1 else m, a_size * (m != 1), b_size * (n != 1))
            a_size, b_size = a_size * m, b_size * n
        self.loop_count = merge_loops(self.loops, self.rank)
        for at in range(self.loop_count, 2):
            self.loops[at] = Loop(1, 1, not self.has_constant)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        """Goes through its share of the output by runs of whole rows, or parts of a row at the share's ends."""
        cdef const Loop* loops = self.loops
        cdef int64_t at = begin * BLOCK, stop = min(end * BLOCK, call.outputs[0].size), width = loops[0].size
        cdef int64_t rest, index, a, b, column, row
        cdef cl_operands operands
        cdef int loop
        operands.a_step, operands.b_step = loops[0].a, loops[0].b
        operands.a_stride, operands.b_stride = loops[1].a, loops[1].b
        while at < stop:
            rest, column = at // width, at % width
            rest, row = rest // loops[1].size, rest % loops[1].size
            a = column * operands.a_step + row * operands.a_stride
            b = column * operands.b_step + row * operands.b_stride
            for loop in range(2, self.loop_count):
                rest, index = rest // loops[loop].size, rest % loops[loop].size
                a, b = a + index * loops[loop].a, b + index * loops[loop].b
            operands.a, operands.y = item_at(&call.inputs[0], a), item_at(&call.outputs[0], at)
            operands.b = <char*>&self.constant if self.has_constant else item_at(&call.inputs[1], b)
            operands.columns = min(width - column, stop - at)
            operands.rows = min(loops[1].size - row, (stop - at) // width) if operands.columns == width else 1
            if self.apply(call, &operands):
                return FAILED
            at += operands.rows * operands.columns
        return OK


cdef class Fold(Binary):
    """Fold(name): f(f(X0, X1), X2) and so on, for two or more inputs of one shape, in blocks that stay in cache."""

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef cl_operands operands = cl_operands(NULL, NULL, NULL, 1, 0, 0, 0, 1, 1)
        cdef int64_t block
        cdef int index
        for block in range(begin, end):
            operands.a, operands.y = item_at(&call.inputs[0], block * BLOCK), item_at(&call.outputs[0], block * BLOCK)
            operands.columns = min(call.outputs[0].size - block * BLOCK, <int64_t>BLOCK)
            for index in range(1, call.input_count):
                operands.b = item_at(&call.inputs[index], block * BLOCK)
                if self.apply(call, &operands):
                    return FAILED
                operands.a = operands.y
        return OK


cdef class WeightedSum(Kernel):
    """X0, w0 [1], X1, w1 [1], ... -> the sum of the products, for two or more pairs of float32 tensors."""

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, ceil_div(call.outputs[0].size, BLOCK), BLOCK // 8 * call.input_count)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t block, first
        cdef const float* total
        cdef float* y
        cdef float weight
        cdef int pair
        for block in range(begin, end):
            first = block * BLOCK
            total, weight = <float*>call.inputs[0].data + first, (<float*>call.inputs[1].data)[0]
            y = <float*>call.outputs[0].data + first
            for pair in range(1, call.input_count // 2):
                binary.blend(total, weight, <float*>call.inputs[2 * pair].data + first,
                             (<float*>call.inputs[2 * pair + 1].data)[0], y,
                             min(call.outputs[0].size - first, <int64_t>BLOCK))
                total, weight = y, 1
        return OK
