# Determinants.


cdef double determinant(double* m, int64_t side) noexcept nogil:
    """By Gaussian elimination with partial pivoting, which overwrites the matrix."""
    cdef int64_t step, pivot, row, at
    cdef double factor, product = 1
    for step in range(side):
        pivot = step
        for row in range(step + 1, side):
            if fabs(m[row * side + step]) > fabs(m[pivot * side + step]):
                pivot = row
        for at in range(step, side):
            m[step * side + at], m[pivot * side + at] = m[pivot * side + at], m[step * side + at]
        product *= m[step * side + step] if pivot == step else -m[step * side + step]
        for row in range(step + 1, side):
            factor = m[row * side + step] / m[step * side + step] if m[row * side + step] else 0
            for at in range(step + 1, side):
                m[row * side + at] -= factor * m[step * side + at]
    return product


cdef class Determinant(Kernel):
    """[stack, side, side] -> [stack]"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t side = call.inputs[0].shape[call.inputs[0].rank - 1]
        return self.split(call, &side, call.outputs[0].size, side * side * (side // 4 + 2))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t index, at, side = (<int64_t*>shared)[0]
        cdef double* matrix = <double*>scratch(call, side * side * sizeof(double))
        if matrix == NULL:
            return FAILED
        for index in range(begin, end):
            for at in range(side * side):
                matrix[at] = real_at(call.inputs, index * side * side + at)
            set_real(call.outputs, index, determinant(matrix, side))
        return OK
