"""A tensor's shape, dtype and memory, and the rules for when that memory is kept."""

import operator

import numpy as np

from caffe_lite._ext import cpu, memory

from libc.stdint cimport INT64_MAX
from libc.string cimport memcpy

from caffe_lite._ext.array cimport (
    BOOL, BYTES, FLOAT16, FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, MAX_RANK, NO_TYPE, UINT8, UINT16,
)
from caffe_lite._ext.storage cimport device_name, gpu_named, holding_strings, on_host

# Small enough that no count of bytes overflows.
cdef int64_t MAX_ITEMS = (<int64_t>1 << 59) - 1
RANK_LIMIT = MAX_RANK

DTYPES = {
    code: np.dtype(name)
    for code, name in [
        (FLOAT16, "float16"), (FLOAT32, "float32"), (FLOAT64, "float64"), (INT8, "int8"), (INT16, "int16"),
        (INT32, "int32"), (INT64, "int64"), (UINT8, "uint8"), (UINT16, "uint16"), (BOOL, "bool"), (BYTES, "object"),
    ]
}
cdef dict dtypes = DTYPES
cdef dict codes = {dtype: code for code, dtype in dtypes.items()}
cdef int[FLOAT64 + 1] itemsizes = [dtypes[code].itemsize if code in dtypes else 0 for code in range(FLOAT64 + 1)]
cdef set plain_dtypes = {type(dtype) for dtype in codes}

cdef bint keep_on_shrink = True
cdef int64_t max_slack = INT64_MAX


cdef class Flags:
    """How much memory may be in use, and when a tensor that shrinks keeps its own."""

    @property
    def keep_on_shrink(self):
        return keep_on_shrink

    @keep_on_shrink.setter
    def keep_on_shrink(self, bint keep):
        global keep_on_shrink
        keep_on_shrink = keep

    @property
    def max_keep_on_shrink_memory(self):
        """The most unused bytes that a tensor keeps."""
        return max_slack

    @max_keep_on_shrink_memory.setter
    def max_keep_on_shrink_memory(self, nbytes):
        global max_slack
        if operator.index(nbytes) < 0:
            raise ValueError(f"max_keep_on_shrink_memory cannot be {nbytes}")
        max_slack = min(operator.index(nbytes), INT64_MAX)

    @property
    def memory_limit(self):
        """The most bytes that `memory_in_use` may reach; an allocation beyond it is a MemoryError."""
        return cpu.memory_limit()

    @memory_limit.setter
    def memory_limit(self, nbytes):
        memory.set_limit(operator.index(nbytes))

    @property
    def memory_in_use(self):
        """The bytes of the process's live CPU tensors, packed weights and working memory."""
        return cpu.memory_in_use()

    def __repr__(self):
        return (f"flags(keep_on_shrink={self.keep_on_shrink}, max_keep_on_shrink_memory={max_slack}, "
                f"memory_limit={self.memory_limit})")


flags = Flags()


cdef int dtype_code(dtype) except -1:
    if dtype is None:
        return NO_TYPE
    code = codes.get(dtype) if type(dtype) in plain_dtypes else None
    if code is not None:
        return code
    dtype = np.dtype(dtype)
    code = BYTES if dtype.kind == "S" else codes.get(dtype)
    if code is None:
        raise TypeError(f"a tensor cannot hold {dtype}: it takes float16/32/64, int8/16/32/64, uint8/16, bool or bytes")
    return code


cdef object dtype_of(int code):
    return dtypes.get(code)


cdef tuple shape_of(const Array* array):
    return tuple([array.shape[axis] for axis in range(array.rank)])


cdef bint count_items(Array* array) noexcept nogil:
    """Sets `size` from the shape. False if a dimension is negative, or the nonzero ones multiply past the limit."""
    cdef int64_t product = 1
    cdef bint empty = False
    cdef int axis
    for axis in range(array.rank):
        if array.shape[axis] == 0:
            empty = True
        elif array.shape[axis] < 0 or array.shape[axis] > MAX_ITEMS // product:
            return False
        else:
            product *= array.shape[axis]
    array.size = 0 if empty else product
    return True


cdef int describe(Array* array, shape, int dtype) except -1:
    given = shape if type(shape) is tuple or hasattr(shape, "__iter__") else (shape,)
    cdef list sizes = [size if type(size) is int else operator.index(size) for size in given]
    if len(sizes) > MAX_RANK:
        raise ValueError(f"a tensor has at most {MAX_RANK} dimensions, not {len(sizes)}")
    array.data, array.rank, array.dtype = NULL, len(sizes), dtype
    array.itemsize = itemsizes[dtype]
    for axis, size in enumerate(sizes):
        if size < 0:
            raise ValueError(f"the shape {sizes} has a negative dimension")
        array.shape[axis] = min(size, MAX_ITEMS + 1)
    if not count_items(array):
        raise MemoryError(f"a tensor of shape {sizes} has too many elements")
    return 0


cdef int64_t capacity(const TensorState* state) noexcept nogil:
    return state.buffer.nbytes - (<char*>state.array.data - state.buffer.data) if state.buffer else 0


cdef inline bint suits(const TensorState* state, int64_t nbytes) noexcept nogil:
    """The keep-on-shrink rule: whether the buffer holds this many bytes without too much to spare."""
    cdef int64_t slack = capacity(state) - nbytes
    return slack >= 0 and (state.reserved or (keep_on_shrink and slack <= max_slack))


cdef inline bint keeps_buffer(const TensorState* state, int64_t count) noexcept nogil:
    return state.buffer == NULL or count == state.array.size or suits(state, count * state.array.itemsize)


cdef inline void set_shape(Array* array, const Array* like) noexcept nogil:
    cdef int axis
    array.size, array.rank = like.size, like.rank
    for axis in range(like.rank):
        array.shape[axis] = like.shape[axis]


cdef bint prepare_in_place(TensorState* state, const Array* like) noexcept nogil:
    """TensorImpl.prepare where that needs no new memory; False where it does."""
    if state.buffer == NULL or state.buffer.read_only or state.array.dtype != like.dtype:
        return False
    if not keeps_buffer(state, like.size):
        return False
    set_shape(&state.array, like)
    state.buffer.version += 1
    return True


cdef class TensorImpl:
    """TensorImpl(device="cpu"): the shape, dtype and storage that Tensor handles share."""

    def __cinit__(self, device="cpu"):
        self.device = device_name(device)
        self.gpu = gpu_named(self.device)
        self.state.array.rank = 1
        self.state.impl = <void*>self

    @property
    def shape(self):
        return shape_of(&self.state.array)

    @property
    def dtype(self):
        return dtype_of(self.state.array.dtype)

    def __repr__(self):
        return f"TensorImpl(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    cdef int64_t offset(self) noexcept:
        """In items, from the start of the storage."""
        if self.state.buffer == NULL:
            return 0
        return (<char*>self.state.array.data - self.state.buffer.data) // self.state.array.itemsize

    cdef void attach(self, Storage storage, int64_t offset) noexcept:
        if storage is None:
            self.state.buffer, self.state.array.data = NULL, NULL
        else:
            self.state.buffer = &storage.buffer
            self.state.array.data = storage.buffer.data + offset * self.state.array.itemsize
        self.storage = storage

    cdef int resize(self, const Array* like) except -1:
        if not keeps_buffer(&self.state, like.size):
            self.attach(None, 0)
        set_shape(&self.state.array, like)
        return 0

    cdef int set_dtype(self, int dtype) except -1:
        cdef Array* array = &self.state.array
        if dtype == array.dtype:
            return 0
        self.require_holdable(dtype)
        if not keeps_buffer_as(self, dtype, array.size):
            self.attach(None, 0)
        array.dtype, array.itemsize = dtype, itemsizes[dtype]
        return 0

    cdef int allocate(self, int64_t count) except -1:
        """Moves to new memory for `count` items, with the data that it had."""
        cdef Array* array = &self.state.array
        cdef Storage storage
        if array.dtype == BYTES:
            with cpu.CountedArrays():
                strings = np.empty(count, object)
            strings.fill(b"")
            storage = holding_strings(strings)
            if self.storage is not None:
                storage.strings[:array.size] = self.view(False).reshape(-1)
        else:
            nbytes = count * array.itemsize
            storage = on_host(nbytes) if self.gpu is None else Storage(nbytes, self.device)
            if self.storage is not None and self.gpu is not None:
                self.gpu.copy(storage.data_ptr, <size_t>array.data, array.size * array.itemsize)
            elif self.storage is not None and array.size:
                memcpy(storage.buffer.data, array.data, array.size * array.itemsize)
        if self.storage is not None:
            storage.buffer.version = self.state.buffer.version
        self.attach(storage, 0)
        return 0

    cdef int prepare(self, const Array* like) except -1:
        """Takes `like`'s shape and dtype, with memory that may be written. If there is none, nothing changes."""
        self.require_holdable(like.dtype)
        cdef bint keeps = keeps_buffer_as(self, like.dtype, like.size)
        cdef TensorState before = self.state
        cdef Storage held = self.storage
        if not keeps:
            self.attach(None, 0)
        set_shape(&self.state.array, like)
        if like.dtype != before.array.dtype:
            self.state.array.dtype, self.state.array.itemsize = like.dtype, itemsizes[like.dtype]
        if self.storage is None or self.state.buffer.read_only:
            try:
                self.allocate(like.size)
            except BaseException:
                self.state, self.storage = before, held
                raise
        self.state.buffer.version += 1
        return 0

    cdef int require_host(self) except -1:
        if self.gpu is not None:
            raise TypeError(f"the tensor is on {self.device}, where NumPy cannot see it; to('cpu') copies it")
        return 0

    cdef int require_holdable(self, int dtype) except -1:
        if dtype == BYTES and self.gpu is not None:
            raise TypeError(f"a tensor on {self.device} cannot hold bytes; strings stay on the CPU")
        return 0

    cdef object view(self, bint writable):
        self.require_host()
        if self.storage is not None:
            return self.storage.view(&self.state.array, dtype_of(self.state.array.dtype), writable)
        if self.state.array.size:
            raise RuntimeError(f"the tensor of shape {self.shape} has no data yet; mutable_data(dtype) allocates it")
        return np.empty(self.shape, self.dtype if self.state.array.dtype else np.float32)


cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(void* anything)


cdef bint keeps_buffer_as(TensorImpl impl, int dtype, int64_t count) except -1:
    """Memory that only this tensor holds is kept for a new plain dtype too, if it suits that."""
    if dtype == impl.state.array.dtype:
        return keeps_buffer(&impl.state, count)
    if dtype == BYTES or impl.storage is None or impl.storage.owner is not None or impl.offset():
        return False
    return Py_REFCNT(<void*>impl.storage) == 1 and suits(&impl.state, count * itemsizes[dtype])
