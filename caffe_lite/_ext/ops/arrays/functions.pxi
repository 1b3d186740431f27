# Elementwise functions that the SIMD tables lack.

ctypedef double (*unary)(double) noexcept nogil

FUNCTIONS = tuple(
    "abs floor ceil exp expm1 log log1p erf sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh".split()
)


cdef class Itemwise(Kernel):
    """Its inputs have the output's shape."""

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.outputs[0].size, 8)


cdef class Function(Itemwise):
    """Function(name): one of FUNCTIONS, on float64."""

    cdef unary function

    def __init__(self, str name):
        cdef unary[20] table
        table[:] = [
            &math.fabs, &math.floor, &math.ceil, &math.exp, &math.expm1, &math.log, &math.log1p, &math.erf, &math.sin,
            &math.cos, &math.tan, &math.asin, &math.acos, &math.atan, &math.sinh, &math.cosh, &math.tanh, &math.asinh,
            &math.acosh, &math.atanh,
        ]
        self.function = table[<int>FUNCTIONS.index(name)]

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t at
        for at in range(begin, end):
            (<double*>call.outputs[0].data)[at] = self.function((<const double*>call.inputs[0].data)[at])
        return OK


cdef class Remainder(Itemwise):
    """Remainder(floors), of reals."""

    cdef bint floors

    def __init__(self, bint floors):
        self.floors = floors

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t at
        cdef double divisor, rest
        for at in range(begin, end):
            divisor = real_at(&call.inputs[1], at)
            rest = fmod(real_at(&call.inputs[0], at), divisor)
            if self.floors and rest == 0:
                rest = copysign(0, divisor)
            elif self.floors and (rest < 0) != (divisor < 0):
                rest += divisor
            set_real(call.outputs, at, rest)
        return OK


cdef class Shift(Itemwise):
    """Shift(left), of int32 or int64."""

    cdef bint left

    def __init__(self, bint left):
        self.left = left

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t at, x
        cdef uint64_t amount
        for at in range(begin, end):
            x, amount = integer_at(&call.inputs[0], at), integer_at(&call.inputs[1], at)
            if self.left:
                set_integer(call.outputs, at, <int64_t>(<uint64_t>x << amount) if amount < 64 else 0)
            else:
                set_integer(call.outputs, at, x >> (<int>amount if amount < 64 else 63))
        return OK


cdef class IntegerPower(Itemwise):
    """By repeated squaring."""

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t at, base, exponent, power
        for at in range(begin, end):
            base, exponent, power = integer_at(&call.inputs[0], at), integer_at(&call.inputs[1], at), 1
            if exponent < 0:
                if base == 0:
                    return fail(call, 0, "0 has no power of %lld", exponent, 0)
                base, exponent = 1 // base, 2 - (exponent & 1)
            while exponent:
                if exponent & 1:
                    power *= base
                base, exponent = base * base, exponent >> 1
            set_integer(call.outputs, at, power)
        return OK
