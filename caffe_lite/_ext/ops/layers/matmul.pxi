# Products of matrices that aren't packed beforehand.

from caffe_lite._ext.tables.matmul cimport cl_matmul, cl_matrices

cdef const cl_matmul* matmul = <const cl_matmul*>cpu.table("matmul")


cdef class MatMul(Kernel):
    """a, b [, bias] -> c: a product for each place in `stack`.

    That has (size, a's stride, b's stride) for each of its dimensions. `start` is where b's first matrix lies.
    """

    cdef cl_matrices shape
    cdef Loop stack[MAX_RANK]
    cdef int rank
    cdef int64_t start
    cdef bint takes_bias  # from the third input
    cdef list kept

    def __init__(self, rows, columns, depth, stack=(), *, start=0, transposed_a=False, transposed_b=False, bias=None,
                 takes_bias=False):
        if len(stack) > MAX_RANK:
            raise ValueError("too many dimensions to multiply")
        self.kept, self.rank, self.takes_bias = [], len(stack), takes_bias
        self.shape = cl_matrices(0, 0, 0, transposed_a, transposed_b, per_channel(bias, self.kept))
        self.link(&self.shape.rows, rows)
        self.link(&self.shape.columns, columns)
        self.link(&self.shape.depth, depth)
        self.link(&self.start, start)
        for at, (size, a_stride, b_stride) in enumerate(stack):
            self.link(&self.stack[at].size, size)
            self.link(&self.stack[at].a, a_stride)
            self.link(&self.stack[at].b, b_stride)

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t[2] single = [0, self.start]
        cdef int64_t* offsets = single
        cdef int64_t product, rest, count = 1
        cdef int at
        if self.takes_bias:
            self.shape.bias = with_slack(call, 2)
            if self.shape.bias == NULL:
                return FAILED
        for at in range(self.rank):
            count *= self.stack[at].size
        if count > 1:
            offsets = <int64_t*>temporary(call, 2 * count, sizeof(int64_t))
            if offsets == NULL:
                return FAILED
        for product in range(count):
            rest, offsets[2 * product], offsets[2 * product + 1] = product, 0, self.start
            for at in range(self.rank - 1, -1, -1):
                offsets[2 * product] += rest % self.stack[at].size * self.stack[at].a
                offsets[2 * product + 1] += rest % self.stack[at].size * self.stack[at].b
                rest //= self.stack[at].size
        if matmul.multiply(&self.shape, <float*>call.inputs[0].data, <float*>call.inputs[1].data,
                           <float*>call.outputs[0].data, offsets, count):
            return out_of_memory(call, 2 << 20)
        return OK
