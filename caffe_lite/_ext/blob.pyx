"""Blob: the box that a workspace keeps under each name."""

from libc.stdint cimport int64_t

from caffe_lite._ext.array cimport BOOL, INT32, INT64, Array, integer_at
from caffe_lite._ext.ops.items cimport set_integer
from caffe_lite._ext.storage cimport device_name
from caffe_lite._ext.tensor_impl cimport describe, dtype_code, dtype_of


cdef class Blob:
    """Blob(content=None): holds any one object, most often a tensor."""

    def __init__(self, content=None):
        self.reset(content)

    cpdef void reset(self, content=None):
        """Replaces the content; with None, empties the blob."""
        cdef bint on_cpu = isinstance(content, Tensor) and (<Tensor>content).is_on_cpu()
        self.tensor = &(<Tensor>content).impl.state if on_cpu else NULL
        self.content = content

    @property
    def empty(self):
        return self.content is None

    @property
    def type_name(self):
        return "nothing" if self.content is None else type(self.content).__name__

    def is_type(self, kind):
        return isinstance(self.content, kind)

    def is_tensor(self, device=None):
        if self.tensor == NULL and not (isinstance(self.content, Tensor) and self.content):
            return False
        return device is None or device == self.content.device or device_name(device) == self.content.device

    @property
    def on_gpu(self):
        """Whether it holds a tensor that is not on the CPU."""
        return self.tensor == NULL and self.is_tensor()

    @property
    def flag(self):
        """The item of a bool tensor on the CPU that has one, and else None."""
        if self.tensor and self.tensor.buffer and self.tensor.array.dtype == BOOL and self.tensor.array.size == 1:
            return (<const char*>self.tensor.array.data)[0] != 0

    @property
    def integer(self):
        """The item of an int32 or int64 tensor on the CPU that has one, and else None."""
        if self.tensor and self.tensor.buffer and self.tensor.array.dtype in (INT32, INT64):
            return integer_at(&self.tensor.array, 0) if self.tensor.array.size == 1 else None

    def copy_as_array(self):
        """That of its tensor if that is on the CPU, and else None."""
        return (<Tensor>self.content).copy_as_array() if self.tensor else None

    def set_scalar(self, int64_t value, dtype):
        """Makes it hold a bool, int32 or int64 scalar on the CPU."""
        cdef Array like
        cdef Tensor tensor = self.content if self.tensor else Tensor()
        like.rank, like.size = 0, 1
        like.dtype = tensor.impl.state.array.dtype
        if dtype is not dtype_of(like.dtype):
            like.dtype = dtype_code(dtype)
        tensor.impl.prepare(&like)
        set_integer(&tensor.impl.state.array, 0, value)
        self.reset(tensor)

    def get(self, kind=object):
        """The content, which must be there and of this type."""
        if self.content is None:
            raise TypeError("the blob is empty")
        if not isinstance(self.content, kind):
            raise TypeError(f"the blob holds {self.type_name}, not {kind.__name__}")
        return self.content

    def get_mutable(self, kind):
        """The content if it is of this type, or else a new `kind()` that replaces it."""
        if not isinstance(self.content, kind):
            self.reset(kind())
        return self.content

    cpdef Tensor get_mutable_tensor(self, device="cpu", shape=None, dtype=None):
        """The blob's tensor, or a new one if it holds none on this device.

        With a shape and a dtype the tensor takes them and has memory: its old buffer, where that can serve.
        """
        cdef Array like
        cdef Tensor tensor = self.content if self.is_tensor(device) else Tensor(device=device)
        describe(&like, tensor.shape if shape is None else shape, dtype_code(dtype))
        if dtype is None:
            tensor.impl.resize(&like)
        else:
            tensor.impl.prepare(&like)
        self.reset(tensor)
        return tensor

    def swap(self, Blob other not None):
        mine = self.content
        self.reset(other.content)
        other.reset(mine)

    def __repr__(self):
        return f"Blob({self.content!r})"
