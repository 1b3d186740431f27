from libc.stdint cimport int64_t

from caffe_lite._ext.array cimport Array
from caffe_lite._ext.storage cimport Buffer, Storage

# All that the executor needs of a tensor while it has no GIL.
cdef struct TensorState:
    Array array
    Buffer* buffer  # NULL until memory is allocated
    bint reserved
    void* impl  # the TensorImpl that this struct is part of


cdef class TensorImpl:
    cdef TensorState state
    cdef readonly Storage storage
    cdef readonly str device
    cdef object gpu  # None on the CPU
    cdef int64_t offset(self) noexcept
    cdef void attach(self, Storage storage, int64_t offset) noexcept
    cdef int resize(self, const Array* like) except -1
    cdef int set_dtype(self, int dtype) except -1
    cdef int allocate(self, int64_t count) except -1
    cdef int prepare(self, const Array* like) except -1
    cdef int require_host(self) except -1
    cdef int require_holdable(self, int dtype) except -1
    cdef object view(self, bint writable)


cdef int dtype_code(dtype) except -1
cdef object dtype_of(int code)
cdef tuple shape_of(const Array* array)
cdef int describe(Array* array, shape, int dtype) except -1
cdef bint count_items(Array* array) noexcept nogil
cdef int64_t capacity(const TensorState* state) noexcept nogil
cdef bint prepare_in_place(TensorState* state, const Array* like) noexcept nogil
