from caffe_lite._ext.tensor_impl cimport TensorImpl


cdef class Tensor:
    cdef readonly TensorImpl impl
    cdef dict lent  # the memory that went out through __cuda_array_interface__
    cdef TensorImpl checked(self)
    cdef TensorImpl with_rows(self)
    cpdef copy_as_array(self)
    cdef bint is_on_cpu(self) noexcept
