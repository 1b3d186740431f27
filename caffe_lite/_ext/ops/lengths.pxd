# Checked use of a vector of lengths. Inline functions only: there is no module behind this file.
from libc.stdint cimport int64_t

from caffe_lite._ext.array cimport Array, integer_at
from caffe_lite._ext.kernel cimport Call, fail, temporary


cdef inline const int64_t* offsets_of(Call* call, int index, int64_t total) noexcept nogil:
    """The size + 1 running sums of input `index`, which must come to `total` unless that is negative.

    On NULL the error is set.
    """
    cdef const Array* lengths = &call.inputs[index]
    cdef int64_t* offsets = <int64_t*>temporary(call, lengths.size + 1, sizeof(int64_t))
    cdef int64_t at, length
    if offsets == NULL:
        return NULL
    offsets[0] = 0
    for at in range(lengths.size):
        length = integer_at(lengths, at)
        if length < 0 or length > (<int64_t>1 << 59) - offsets[at]:
            fail(call, index, "length %lld, at position %lld, is negative or too large", length, at)
            return NULL
        offsets[at + 1] = offsets[at] + length
    if total >= 0 and offsets[lengths.size] != total:
        fail(call, index, "the lengths sum to %lld, but there are %lld items", offsets[lengths.size], total)
        return NULL
    return offsets
