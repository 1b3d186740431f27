from caffe_lite._ext.tensor_impl cimport TensorImpl


cdef class Tensor:
    cdef readonly TensorImpl impl
    cdef TensorImpl checked(self)
    cdef TensorImpl with_rows(self)
