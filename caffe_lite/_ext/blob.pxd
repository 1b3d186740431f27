from caffe_lite._ext.tensor cimport Tensor
from caffe_lite._ext.tensor_impl cimport TensorState


cdef class Blob:
    cdef object content
    cdef TensorState* tensor  # NULL unless the content is a defined tensor on the CPU: no CPU kernel sees a GPU's
    cpdef void reset(self, content=*)
    cpdef Tensor get_mutable_tensor(self, device=*, shape=*, dtype=*)
