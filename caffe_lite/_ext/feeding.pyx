"""A call's arrays as tensors and back, in C: a decoder passes dozens of each for every token."""

import numpy as np

from caffe_lite._ext.tensor_impl import DTYPES

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Free
from libc.stdint cimport int64_t

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport BYTES, FLOAT64, MAX_RANK, NO_TYPE, Array
from caffe_lite._ext.kernel cimport zeroed
from caffe_lite._ext.storage cimport borrowed
from caffe_lite._ext.tensor cimport Tensor
from caffe_lite._ext.tensor_impl cimport TensorImpl, count_items, dtype_code

cdef enum:
    ANY = -1

cdef object ndarray = np.ndarray
cdef dict number_codes = {dtype: code for code, dtype in DTYPES.items() if code != BYTES}


cdef Tensor tensor_on(array, int dtype):
    """None unless the array is contiguous and aligned."""
    cdef Tensor tensor = Tensor.__new__(Tensor)
    cdef Array* described = &tensor.impl.state.array
    cdef size_t address = <size_t>cpu.data_of(array)
    tensor.impl.set_dtype(dtype)
    if not cpu.read_layout(array, described) or address % described.itemsize or not count_items(described):
        return None
    nbytes = described.size * described.itemsize
    tensor.impl.attach(borrowed(address, nbytes, array, not cpu.is_writable(array), None), 0)
    return tensor


def borrow(value):
    """A tensor on a NumPy array's own memory; None for anything but a contiguous, aligned array of native numbers."""
    code = number_codes.get(value.dtype) if isinstance(value, ndarray) else None
    return None if code is None else tensor_on(value, code)


cdef bint has_shape(const Array* array, const Array* wanted) noexcept:
    cdef int axis
    if wanted.rank == ANY:
        return True
    if array.rank != wanted.rank:
        return False
    for axis in range(array.rank):
        if wanted.shape[axis] != ANY and wanted.shape[axis] != array.shape[axis]:
            return False
    return True


@cython.final
cdef class Feeder:
    """Feeder(inputs, as_tensor): the short way for a call that needs no conversion and deserves no error.

    `inputs` has (name, dtype, shape) for each, in the order of a list, where None stands for anything.
    `as_tensor(name, array)` is asked for the arrays that cannot be borrowed.
    """

    cdef list names
    cdef Array* wanted
    cdef object as_tensor

    def __cinit__(self, list inputs, as_tensor):
        cdef Array* wanted
        cdef Py_ssize_t at, axis
        self.names, self.as_tensor = [each[0] for each in inputs], as_tensor
        self.wanted = <Array*>zeroed(len(inputs), sizeof(Array))
        for at, (_, dtype, shape) in enumerate(inputs):
            wanted = &self.wanted[at]
            wanted.dtype, wanted.rank = dtype_code(dtype), ANY if shape is None else len(shape)
            for axis in range(min(wanted.rank, MAX_RANK)):
                size = shape[axis]
                wanted.shape[axis] = ANY if size is None else min(size, 2**62)

    def __dealloc__(self):
        PyMem_Free(self.wanted)

    def tensors(self, inputs):
        """The tensors by name, or None unless `inputs` is a dict or a list of just the arrays that are wanted."""
        cdef bint by_name = type(inputs) is dict
        cdef dict tensors = {}
        cdef const Array* wanted
        cdef Tensor tensor
        cdef Py_ssize_t at
        cdef int dtype
        if not (by_name or type(inputs) is list) or len(inputs) != len(self.names):
            return None
        for at in range(len(self.names)):
            name, wanted = self.names[at], &self.wanted[at]
            value = (<dict>inputs).get(name) if by_name else inputs[at]
            if type(value) is not ndarray:
                return None
            dtype = number_codes.get(value.dtype, NO_TYPE)
            # Where no dtype is wanted, a float64 may yet be meant as a float32.
            if dtype == NO_TYPE or (dtype != wanted.dtype and (wanted.dtype != NO_TYPE or dtype == FLOAT64)):
                return None
            tensor = tensor_on(value, dtype)
            if tensor is None:
                tensor = self.as_tensor(name, value)
            if not has_shape(&tensor.impl.state.array, wanted):
                return None
            tensors[name] = tensor
        return tensors


def hand_over(names, dict tensors, dict fresh, otherwise, *arguments):
    """An array for each name: on the memory of a `fresh` tensor, which nothing else holds.

    The others are `otherwise(*arguments, name)`.
    """
    cdef list arrays = []
    cdef set claimed = set()
    cdef TensorImpl impl
    for name in names:
        tensor = fresh.get(name)
        if type(tensor) is Tensor and tensors[name] is tensor:
            impl = (<Tensor>tensor).impl
            storage = impl.storage
            if impl.gpu is None and storage is not None and storage.owner is None and storage not in claimed:
                claimed.add(storage)
                arrays.append(impl.view(True))
                continue
        arrays.append(otherwise(*arguments, name))
    return arrays


cdef struct Bounds:
    size_t start, end


cdef Bounds bounds_of(value) except *:
    """Of the memory of an array of numbers or of a CPU tensor; empty for anything else."""
    cdef const Array* array
    cdef Py_buffer view
    cdef Bounds bounds = Bounds(0, 0)
    cdef int64_t reach
    cdef int axis
    if isinstance(value, Tensor) and (<Tensor>value).impl.gpu is None:
        array = &(<Tensor>value).impl.state.array
        return Bounds(<size_t>array.data, <size_t>array.data + array.size * array.itemsize)
    if isinstance(value, ndarray) and value.size and value.dtype.kind in "fiub":
        PyObject_GetBuffer(value, &view, PyBUF_STRIDES)
        bounds = Bounds(<size_t>view.buf, <size_t>view.buf + view.itemsize)
        for axis in range(view.ndim):
            reach = (view.shape[axis] - 1) * view.strides[axis]
            bounds.start, bounds.end = bounds.start + min(reach, 0), bounds.end + max(reach, 0)
        PyBuffer_Release(&view)
    return bounds


def first_overlap(list values, Py_ssize_t count):
    """The places of one of the first `count` values and of a later one whose memory it overlaps, or None."""
    cdef Bounds* bounds = <Bounds*>zeroed(len(values), sizeof(Bounds))
    cdef Py_ssize_t one, other, total = len(values)
    try:
        for one in range(total):
            bounds[one] = bounds_of(values[one])
        for one in range(min(count, total)):
            for other in range(one + 1, total):
                if max(bounds[one].start, bounds[other].start) < min(bounds[one].end, bounds[other].end):
                    return one, other
        return None
    finally:
        PyMem_Free(bounds)
