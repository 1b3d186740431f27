"""Other libraries' arrays as tensors, without a copy where their layout allows."""

import math
import sys
from contextlib import suppress
from functools import partial

import numpy as np

cimport cython
from cpython.buffer cimport PyBUF_ND, PyBuffer_Release, PyObject_GetBuffer

from caffe_lite._ext.array cimport BYTES, MAX_RANK, NO_TYPE, Array
from caffe_lite._ext.storage cimport borrowed, gpu_named
from caffe_lite._ext.tensor cimport Tensor


from caffe_lite._ext import dlpack
from caffe_lite._ext.tensor_impl import DTYPES

cdef object ndarray = np.ndarray
cdef dict PLAIN_CODES = {dtype: code for code, dtype in DTYPES.items() if code != BYTES}


class LayoutError(ValueError):
    """Memory that is not one aligned row-major block, which a tensor cannot share."""


@cython.no_gc_clear
cdef class GpuLease:
    """Keeps borrowed GPU memory from its owner until our launches on it are over."""

    cdef object gpu, owner

    def __dealloc__(self):
        if self.gpu is not None:
            with suppress(SystemExit):  # see gpu/exiting.py
                self.gpu.driver.synchronize()


cdef Tensor on_memory(size_t address, shape, strides, dtype, owner, bint read_only, str device):
    cdef Tensor tensor = Tensor(shape, dtype, device)
    cdef GpuLease lease
    if not tensor.size:
        tensor.allocate()
        return tensor
    steps = zip(shape, strides or (), tensor.strides)
    if address % tensor.itemsize or any([size > 1 and given != own * tensor.itemsize for size, given, own in steps]):
        raise LayoutError(f"an array of shape {tuple(shape)} and byte strides {strides} is not contiguous and aligned")
    if tensor.impl.gpu is not None:
        lease = GpuLease()
        lease.gpu, lease.owner = tensor.impl.gpu, owner
        owner = lease
    tensor.impl.attach(borrowed(address, tensor.nbytes, owner, read_only, tensor.impl.gpu), 0)
    return tensor


def capsule_of(source, **stream):
    try:
        return source.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:  # the protocol's way to ask a producer from before version 1
        return source.__dlpack__(**stream)


def capsule_on_card(source, stream):
    """PyTorch exports only from the current card, and keeps a note of its own on which that is."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(source, torch.Tensor):
        return capsule_of(source, stream=stream)
    with torch.cuda.device(source.device):
        return capsule_of(source, stream=stream)


def from_dlpack(source):
    """A tensor on the memory of anything with `__dlpack__`, or of a capsule. It keeps that memory alive."""
    if hasattr(source, "__dlpack__"):
        gpu = gpu_named(dlpack.device_named(*source.__dlpack_device__()))
        if gpu is None:
            source = capsule_of(source)
        else:
            source = gpu.driver.run(partial(capsule_on_card, source, gpu.driver.stream_handle))
    taken = dlpack.Taken(source)
    return on_memory(taken.address, taken.shape, taken.strides, taken.dtype, taken, taken.read_only, taken.device)


def from_cuda_array(source):
    """The same for `__cuda_array_interface__`, which doesn't say its device."""
    described = source.__cuda_array_interface__
    if described.get("mask") is not None:
        raise TypeError("a masked array is no tensor")
    address, read_only = described["data"]
    gpu = gpu_named("cuda:0")
    device = f"cuda:{gpu.driver.card_of(address)}" if math.prod(described["shape"]) else gpu.name
    gpu_named(device).driver.synchronize_all()
    dtype = np.dtype(described["typestr"])
    return on_memory(address, described["shape"], described.get("strides"), dtype, source, read_only, device)


cdef Tensor from_plain_array(array):
    """None unless it is a C-contiguous, aligned array of numbers. This is `Tensor.from_numpy`, made quick."""
    cdef Py_buffer view
    cdef Array like
    cdef int axis
    like.dtype = PLAIN_CODES.get(array.dtype, NO_TYPE)
    if like.dtype == NO_TYPE:
        return None
    try:
        PyObject_GetBuffer(array, &view, PyBUF_ND)
    except ValueError:
        return None
    like.rank, like.itemsize, like.size = view.ndim, view.itemsize, view.len // view.itemsize
    for axis in range(min(view.ndim, MAX_RANK)):
        like.shape[axis] = view.shape[axis]
    PyBuffer_Release(&view)
    if like.rank > MAX_RANK or like.size == 0 or <size_t>view.buf % like.itemsize:
        return None
    cdef Tensor tensor = Tensor.__new__(Tensor)
    tensor.impl.state.array = like
    tensor.impl.attach(borrowed(<size_t>view.buf, view.len, array, view.readonly, None), 0)
    return tensor


cpdef Tensor as_tensor(value, bint may_copy=True):
    """A Tensor itself, or one on an array's memory. Any other layout, and a list, is copied; its floats are float32."""
    cdef Tensor tensor
    if isinstance(value, Tensor):
        return value
    if type(value) is ndarray and (tensor := from_plain_array(value)) is not None:
        return tensor
    if isinstance(value, ndarray):
        array = np.asarray(value)
    elif hasattr(value, "__dlpack__"):
        try:
            return from_dlpack(value)
        except LayoutError:
            if not may_copy or dlpack.device_named(*value.__dlpack_device__()) != "cpu":
                raise
            array = np.from_dlpack(value)
    elif hasattr(value, "__cuda_array_interface__"):
        return from_cuda_array(value)
    else:
        array = np.asarray(value)
        if isinstance(value, (list, tuple, float)) and not isinstance(value, np.generic) and array.dtype == np.float64:
            array = array.astype(np.float32)
    if not may_copy and array.size == 0:
        return Tensor(array.shape, array.dtype)
    if (tensor := from_plain_array(array)) is not None and (may_copy or array.base is not None or array is value):
        return tensor
    if not may_copy:
        raise LayoutError(f"a {type(value).__name__} of {array.dtype} is not a contiguous and aligned array of numbers")
    tensor = Tensor()
    tensor.copy_from(array)
    return tensor
