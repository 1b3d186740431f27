# Elementwise functions of two or more tensors.
from caffe_lite._ext.tables.binary cimport cl_binary, cl_binary_function, cl_operands

cdef const cl_binary* binary = <const cl_binary*>cpu.table("binary")

cdef enum:
    ADD, SUB, MUL, DIV, MAX, MIN, POW, MOD, FLOOR_MOD, AND, OR, XOR, EQ, NE, LT, LE, GT, GE, FLOATS_ONLY

BINARY_NAMES = "add sub mul div max min pow mod floor_mod and or xor eq ne lt le gt ge".split()

cdef enum:
    REPEATS = 256  # the copies of a broadcast item that a plain loop reads as its operand

ctypedef fused operand:
    float
    double
    int32_t
    int64_t
    uint8_t


cdef inline void compare(int function, const operand* a, const operand* b, uint8_t* y, int64_t count) noexcept nogil:
    cdef int64_t i
    cdef uint8_t negated = function == NE
    if function == GT or function == GE:
        a, b = b, a
    if function == EQ or function == NE:
        for i in range(count):
            y[i] = <uint8_t>(a[i] == b[i]) ^ negated
    elif function == LT or function == GT:
        for i in range(count):
            y[i] = a[i] < b[i]
    else:
        for i in range(count):
            y[i] = a[i] <= b[i]


cdef inline bint calculate(int function, const operand* a, const operand* b, operand* y, int64_t count) noexcept nogil:
    """False for an integer division by zero. Dividing the lowest integer by -1 wraps, as the other functions do."""
    cdef int64_t i
    cdef operand divisor, rest
    if function == ADD:
        for i in range(count):
            y[i] = a[i] + b[i]
    elif function == SUB:
        for i in range(count):
            y[i] = a[i] - b[i]
    elif function == MUL:
        for i in range(count):
            y[i] = a[i] * b[i]
    elif function == MAX:
        for i in range(count):
            y[i] = a[i] if a[i] > b[i] or a[i] != a[i] else b[i]
    elif function == MIN:
        for i in range(count):
            y[i] = a[i] if a[i] < b[i] or a[i] != a[i] else b[i]
    elif operand is float or operand is double:
        for i in range(count):
            y[i] = a[i] / b[i] if function == DIV else powf(a[i], b[i]) if operand is float else pow(a[i], b[i])
    elif function == AND:
        for i in range(count):
            y[i] = a[i] & b[i]
    elif function == OR:
        for i in range(count):
            y[i] = a[i] | b[i]
    elif function == XOR:
        for i in range(count):
            y[i] = a[i] ^ b[i]
    elif operand is not uint8_t:
        for i in range(count):
            divisor = b[i]
            if divisor == 0:
                return False
            if divisor == -1:
                y[i] = -a[i] if function == DIV else 0
            elif function == DIV:
                y[i] = a[i] // divisor
            else:
                rest = a[i] % divisor
                y[i] = rest + divisor if function == FLOOR_MOD and rest != 0 and (rest ^ divisor) < 0 else rest
    return True


cdef bint apply_plainly(int function, const cl_operands* o, operand* repeated) noexcept nogil:
    """What a cl_binary_function does, for any dtype; `repeated` has room for REPEATS items."""
    cdef const operand* a
    cdef const operand* b
    cdef operand value
    cdef int64_t row, piece, first, count, i
    for row in range(o.rows):
        a, b = <const operand*>o.a + row * o.a_stride, <const operand*>o.b + row * o.b_stride
        if not (o.a_step and o.b_step):
            value = b[0] if o.a_step else a[0]
            for i in range(min(o.columns, <int64_t>REPEATS)):
                repeated[i] = value
            if o.a_step:
                b = repeated
            else:
                a = repeated
        for piece in range(ceil_div(o.columns, REPEATS)):
            first, count = row * o.columns + piece * REPEATS, min(o.columns - piece * REPEATS, <int64_t>REPEATS)
            if function >= EQ:
                compare(function, a, b, <uint8_t*>o.y + first, count)
            elif not calculate(function, a, b, <operand*>o.y + first, count):
                return False
            a, b = a + count * o.a_step, b + count * o.b_step
    return True


cdef class Binary(Kernel):
    """The base of kernels that apply one of BINARY_NAMES, or on float32 any function of kernels/isa/binary.c."""

    cdef int function
    cdef cl_binary_function on_floats

    def __init__(self, str name):
        self.on_floats = binary.find(name.encode())
        self.function = FLOATS_ONLY if self.on_floats and name not in BINARY_NAMES else BINARY_NAMES.index(name)

    cdef inline int apply(self, Call* call, const cl_operands* operands) noexcept nogil:
        cdef float floats[REPEATS]
        cdef double doubles[REPEATS]
        cdef int32_t ints[REPEATS]
        cdef int64_t longs[REPEATS]
        cdef uint8_t bools[REPEATS]
        cdef int dtype = call.inputs[0].dtype
        cdef bint done = True
        if dtype == FLOAT32 and self.on_floats:
            self.on_floats(operands)
        elif dtype == FLOAT32:
            done = apply_plainly(self.function, operands, &floats[0])
        elif dtype == FLOAT64:
            done = apply_plainly(self.function, operands, &doubles[0])
        elif dtype == INT32:
            done = apply_plainly(self.function, operands, &ints[0])
        elif dtype == INT64:
            done = apply_plainly(self.function, operands, &longs[0])
        else:
            done = apply_plainly(self.function, operands, &bools[0])
        return OK if done else fail(call, 1, "integer division by zero", 0, 0)

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t cost = 4 * BLOCK if self.function in (POW, FLOATS_ONLY) else BLOCK // 4 * call.input_count
        return self.split(call, NULL, ceil_div(call.outputs[0].size, BLOCK), cost)


cdef class Broadcast(Binary):
    """Broadcast(name, a, b, constant=None): a function of two inputs, whose shapes have one rank and fit each other.

    `constant`, an array of one item of A's dtype, stands in for B.
    """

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
