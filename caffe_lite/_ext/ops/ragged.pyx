"""The CPU loops of the ragged family."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport Array, integer_at, row_size
from caffe_lite._ext.embedding cimport cl_bag_reducer, cl_bags, cl_embedding, cl_row_format
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, fail, size_rows, temporary
from caffe_lite._ext.ops.lengths cimport offsets_of

cdef int64_t MAX_LENGTH = <int64_t>1 << 59


cdef inline int64_t row_bytes(const Array* array) noexcept nogil:
    return row_size(array) * array.itemsize


cdef inline void copy_bytes(void* target, const void* source, int64_t nbytes) noexcept nogil:
    """An empty tensor's NULL is safe here, as it is not in memcpy."""
    if nbytes:
        memcpy(target, source, nbytes)


include "ragged/segments.pxi"


cdef class Tile(Kernel):
    """data [rows, ...], lengths [rows] -> [sum of lengths, ...]"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t rows = call.inputs[1].size
        cdef const int64_t* offsets = offsets_of(call, 1, -1)
        if offsets == NULL or size_rows(call, 0, offsets[rows]):
            return FAILED
        if call.outputs[0].size == 0:
            return OK
        return self.split(call, <void*>offsets, rows, 1 + call.outputs[0].size // rows)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const int64_t* offsets = <const int64_t*>shared
        cdef int64_t row, copy, nbytes = row_size(&call.inputs[0]) * call.inputs[0].itemsize
        for row in range(begin, end):
            for copy in range(offsets[row], offsets[row + 1]):
                memcpy(<char*>call.outputs[0].data + copy * nbytes, <char*>call.inputs[0].data + row * nbytes, nbytes)
        return OK
