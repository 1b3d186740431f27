# Scaled dot-product attention.

cdef extern from "attention.h" nogil:
    ctypedef struct cl_strides:
        int64_t start, batch, head, row

    ctypedef struct cl_attention_shape:
        int64_t batch, heads, key_group, value_group, queries, keys, depth, width
        cl_strides q, k, v, mask, y
        float scale, floor
        int zeroes_nan, may_pair

    ctypedef struct cl_attention:
        int (*attend)(const cl_attention_shape* shape, const float* q, const float* k, const float* v,
                      const float* mask, float* y) noexcept nogil

cdef const cl_attention* attention = <const cl_attention*>cpu.table("attention")


cdef int link_strides(Kernel owner, cl_strides* fields, strides) except -1:
    start, batch, head, row = strides
    owner.link(&fields.start, start)
    owner.link(&fields.batch, batch)
    owner.link(&fields.head, head)
    return owner.link(&fields.row, row)


cdef class Attention(Kernel):
    """Attention(sizes, strides, scale, floor, zeroes_nan, may_pair): q, k, v, mask? -> y.

    `sizes` are the first fields of a cl_attention_shape, which attention.h explains. `strides` has the fields of a
    cl_strides for each of q, k, v, the mask and y.
    """

    cdef cl_attention_shape shape

    def __init__(self, sizes, strides, float scale, float floor, bint zeroes_nan, bint may_pair):
        cdef cl_attention_shape* s = &self.shape
        cdef int64_t* fields[8]
        cdef cl_strides* operands[5]
        fields[:] = [&s.batch, &s.heads, &s.key_group, &s.value_group, &s.queries, &s.keys, &s.depth, &s.width]
        operands[:] = [&s.q, &s.k, &s.v, &s.mask, &s.y]
        s.scale, s.floor, s.zeroes_nan, s.may_pair = scale, floor, zeroes_nan, may_pair
        for at in range(8):
            self.link(fields[at], sizes[at])
        for at in range(5):
            link_strides(self, operands[at], strides[at])

    cdef int run(self, Call* call) noexcept nogil:
        cdef const float* mask = source(call, 3) if call.input_count > 3 else NULL
        if attention.attend(&self.shape, source(call, 0), source(call, 1), source(call, 2), mask, target(call, 0)):
            return out_of_memory(call, 4 * self.shape.keys * (self.shape.depth + self.shape.width))
        return OK
