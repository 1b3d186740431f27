from libc.stdint cimport int64_t

from caffe_lite._ext.array cimport Array
from caffe_lite._ext.tensor_impl cimport TensorImpl


cdef class Rows:
    cdef TensorImpl source
    cdef Array each
    cdef int64_t count
    cdef bint add(self, const Array* row) noexcept
    cdef list tensors(self)


cdef class TensorSequence:
    cdef list items
    cdef Py_ssize_t used, length
    cdef int unpack(self) except -1
    cdef const Array* first(self) except NULL
    cpdef TensorSequence appended(self, item)


cdef Rows room_for_rows(const Array* like, int64_t count)
