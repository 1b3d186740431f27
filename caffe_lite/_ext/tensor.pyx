"""Tensor: the handle on a TensorImpl, and its Python interface."""

import math
import operator

import numpy as np

from caffe_lite._ext.cpu import CountedArrays

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF, Py_XINCREF
from libc.stdint cimport int64_t
from libc.string cimport memmove

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport BYTES, NO_TYPE, Array
from caffe_lite._ext.storage cimport Storage, borrowed, device_name, holding_strings
from caffe_lite._ext.tensor_impl cimport capacity, describe, dtype_code, dtype_of

cdef size_t LARGEST_WITH_GIL = 1 << 14  # bytes to copy
cdef size_t LARGEST_UNCOUNTED = 1 << 10  # bytes, of the order of an array's own object


cdef class Tensor:
    """Tensor(shape=(0,), dtype=None, device="cpu"): a contiguous array whose memory is allocated on first write.

    `Tensor(impl)` is another handle on an existing TensorImpl.
    """

    def __cinit__(self, shape=None, dtype=None, device="cpu"):
        self.impl = shape if isinstance(shape, TensorImpl) else TensorImpl.__new__(TensorImpl, device)
        if shape is not None and shape is not self.impl:
            self.resize(shape)
        if dtype is not None:
            self.checked().set_dtype(dtype_code(dtype))

    @staticmethod
    def undefined():
        """The one tensor that stands for no tensor. It is false, and cannot be changed."""
        return UNDEFINED

    @staticmethod
    def from_numpy(array):
        """A tensor on the array's own memory, which must be contiguous, aligned and in native byte order."""
        if not isinstance(array, np.ndarray):
            raise TypeError(f"from_numpy takes a NumPy array, not {type(array).__name__}")
        if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative) or array.dtype.kind in "STU":
            raise ValueError(
                "from_numpy shares memory, so it needs a C-contiguous, aligned array of native numbers or of bytes "
                "objects; Tensor().copy_from(array) takes any array"
            )
        cdef Tensor tensor = Tensor(array.shape, array.dtype)
        cdef Storage storage
        if array.dtype.hasobject:
            if not all([isinstance(item, bytes) for item in array.flat]):
                raise TypeError("an object array must hold only bytes")
            storage = holding_strings(np.asarray(array))
        else:
            address, read_only = array.__array_interface__["data"]
            storage = borrowed(address, array.nbytes, array, read_only, None)
        tensor.impl.attach(storage, 0)
        return tensor

    cdef TensorImpl checked(self):
        if self.impl is UNDEFINED.impl:
            raise RuntimeError("the tensor is undefined")
        return self.impl

    cdef bint is_on_cpu(self) noexcept:
        """The undefined one is nowhere."""
        return self.impl is not UNDEFINED.impl and self.impl.gpu is None

    cdef TensorImpl with_rows(self):
        if self.checked().state.array.rank == 0:
            raise ValueError("a scalar tensor has no rows")
        return self.impl

    @property
    def defined(self):
        return self.impl is not UNDEFINED.impl

    @property
    def device(self):
        return self.impl.device

    @property
    def dtype(self):
        """A NumPy dtype (`object` for bytes), or None before the first write."""
        return self.impl.dtype

    @property
    def shape(self):
        return self.impl.shape

    @property
    def ndim(self):
        return self.impl.state.array.rank

    @property
    def size(self):
        return self.impl.state.array.size

    @property
    def strides(self):
        """In items."""
        sizes = [max(size, 1) for size in self.shape]
        return tuple([math.prod(sizes[axis + 1:]) for axis in range(len(sizes))])

    @property
    def itemsize(self):
        return self.impl.state.array.itemsize

    @property
    def nbytes(self):
        return self.impl.state.array.size * self.impl.state.array.itemsize

    @property
    def capacity_nbytes(self):
        return capacity(&self.impl.state)

    @property
    def storage(self):
        """None until memory is allocated."""
        return self.impl.storage

    @property
    def storage_offset(self):
        """In items."""
        return self.impl.offset()

    @property
    def data_ptr(self):
        return <size_t>self.impl.state.array.data

    @property
    def version(self):
        return self.impl.state.buffer.version if self.impl.state.buffer else 0

    def mutable_data(self, dtype=None):
        """A writable NumPy view, of memory that is allocated now if need be. Its items are not initialised."""
        self.checked().require_host()
        self.allocate(dtype)
        return self.impl.view(True)

    def allocate(self, dtype=None):
        """As `mutable_data` without the view, and so on any device: `data_ptr` may then be written through."""
        cdef TensorImpl impl = self.checked()
        cdef Array like = impl.state.array
        if dtype is not None:
            like.dtype = dtype_code(dtype)
        if like.dtype == NO_TYPE:
            raise TypeError("the tensor has no dtype yet: give one to mutable_data or allocate")
        impl.prepare(&like)

    def to(self, device):
        """The tensor itself if it is on this device, and else a copy there."""
        if device_name(device) == self.checked().device:
            return self
        return copied(self, device)

    def numpy(self, *, writable=True):
        """A view of the data. While a writable one lives, nothing computed from the data is cached."""
        return self.checked().view(writable)

    cpdef copy_as_array(self):
        """A NumPy array of its own with the items, which must be on the CPU. Unless small it is within the limit."""
        cdef TensorImpl impl = self.checked()
        cdef Array items = impl.state.array
        cdef Storage held = impl.storage
        cdef size_t nbytes = items.size * items.itemsize
        cdef int64_t at
        if held is None or impl.gpu is not None:
            return impl.view(False)
        if nbytes <= LARGEST_UNCOUNTED:
            array = cpu.empty_array(&items, dtype_of(items.dtype))
        else:
            with CountedArrays():
                array = cpu.empty_array(&items, dtype_of(items.dtype))
        if items.dtype == BYTES:
            for at in range(items.size):
                Py_XINCREF((<PyObject**>items.data)[at])
            memmove(cpu.data_of(array), items.data, nbytes)
        else:
            move_bytes(cpu.data_of(array), items.data, nbytes)
        return array

    def resize(self, shape):
        """Sets the shape. The memory, with its data, is kept by the keep-on-shrink rule."""
        cdef Array like
        describe(&like, shape, NO_TYPE)
        self.checked().resize(&like)

    def resize_like(self, Tensor other not None):
        self.resize(other.checked().shape)

    def reshape(self, shape):
        """Sets a shape with the same number of items."""
        cdef Array like
        describe(&like, shape, NO_TYPE)
        if like.size != self.checked().state.array.size:
            raise ValueError(f"cannot reshape {self.shape} to {shape}: the number of items differs; resize allows it")
        self.impl.resize(&like)

    def extend(self, rows, growth_pct=50):
        """Adds uninitialised rows. When they don't fit, the capacity grows by at least `growth_pct` percent."""
        cdef TensorImpl impl = self.with_rows()
        cdef Array like
        rows, growth_pct = operator.index(rows), float(growth_pct)
        if rows < 0 or not 0 <= growth_pct < math.inf:
            raise ValueError(f"cannot extend by {rows} rows with a growth of {growth_pct}%")
        old_rows, *row = self.shape
        describe(&like, (old_rows + rows, *row), NO_TYPE)
        if impl.storage is not None and like.size * impl.state.array.itemsize > capacity(&impl.state):
            self.reserve_space(max(old_rows + rows, math.ceil(old_rows * (100 + growth_pct) / 100)))
        impl.state.reserved = True
        impl.resize(&like)

    def extend_to(self, rows, growth_pct=50):
        rows = operator.index(rows)
        if rows < self.with_rows().shape[0]:
            raise ValueError(f"cannot extend {self.shape[0]} rows to {rows}; shrink_to removes rows")
        self.extend(rows - self.shape[0], growth_pct)

    def reserve_space(self, rows):
        """Makes room for this many rows, keeping the shape and the data."""
        cdef TensorImpl impl = self.with_rows()
        cdef Array room
        if impl.state.array.dtype == NO_TYPE:
            raise TypeError("the tensor has no dtype yet, so the size of a row is unknown")
        describe(&room, (rows, *self.shape[1:]), impl.state.array.dtype)
        if impl.storage is None or room.size * room.itemsize > capacity(&impl.state):
            impl.allocate(max(room.size, impl.state.array.size))
        impl.state.reserved = True

    def shrink_to(self, rows):
        """Keeps the first rows, and all of the memory."""
        cdef TensorImpl impl = self.with_rows()
        rows = operator.index(rows)
        if not 0 <= rows <= self.shape[0]:
            raise ValueError(f"cannot shrink {self.shape[0]} rows to {rows}")
        impl.state.array.size = rows * self.size_from_dim(1)
        impl.state.array.shape[0] = rows

    def copy_from(self, source):
        """Takes the shape, dtype and values of a tensor or of any array. Text becomes UTF-8 bytes."""
        cdef TensorImpl impl = self.checked()
        cdef Array like
        if isinstance(source, Tensor) and (<Tensor>source).impl.gpu is not None:
            copy_from_gpu(impl, (<Tensor>source).impl)
            return
        array = source.numpy(writable=False) if isinstance(source, Tensor) else np.asarray(source)
        dtype = array.dtype
        if dtype.kind in "OSTU":
            array = as_bytes(array)
            dtype = array.dtype
        describe(&like, array.shape, dtype_code(dtype if dtype.isnative else dtype.newbyteorder("=")))
        impl.prepare(&like)
        if impl.gpu is None and like.dtype != BYTES and dtype.isnative and array.flags.c_contiguous:
            copy_items(array, impl.storage, impl.state.array)
        elif impl.gpu is None:
            impl.view(True)[...] = array
        else:
            impl.gpu.upload(self.data_ptr, array.astype(self.dtype, copy=False))

    def clone(self):
        return copied(self, self.checked().device)

    def share_data(self, Tensor source not None):
        """Uses the memory and dtype of a tensor with as many items; the shape stays."""
        cdef TensorImpl impl = self.checked(), other = source.checked()
        cdef int64_t offset = other.offset()
        if other.state.array.size != impl.state.array.size:
            raise ValueError(f"a tensor of shape {self.shape} cannot share the data of one of shape {source.shape}")
        if other.gpu is not impl.gpu:
            raise ValueError(f"a tensor on {impl.device} cannot share the data of one on {other.device}")
        if other.storage is None and other.state.array.size:
            raise RuntimeError("the source tensor has no data yet")
        impl.state.array.dtype, impl.state.array.itemsize = other.state.array.dtype, other.state.array.itemsize
        impl.attach(other.storage, offset)

    def share_storage(self, Storage storage not None, dtype, offset=0):
        """Uses the storage's memory from item `offset` on; the shape stays."""
        cdef TensorImpl impl = self.checked()
        cdef Array like
        describe(&like, self.shape, dtype_code(dtype))
        if like.dtype in (NO_TYPE, BYTES) or storage.strings is not None or storage.buffer.data == NULL:
            raise TypeError("only allocated memory that holds numbers can be shared")
        if storage.gpu is not impl.gpu:
            raise ValueError(f"a tensor on {impl.device} cannot use memory on {storage.device}")
        offset = operator.index(offset)
        if offset < 0 or (offset + like.size) * like.itemsize > storage.buffer.nbytes:
            raise ValueError(f"{like.size} items of {np.dtype(dtype)} at {offset} don't fit in {storage.nbytes} bytes")
        if <size_t>storage.buffer.data % like.itemsize:
            raise ValueError(f"the memory is not aligned for {np.dtype(dtype)}")
        impl.state.array.dtype, impl.state.array.itemsize = like.dtype, like.itemsize
        impl.attach(storage, offset)

    def share_external_pointer(self, size_t address, dtype, owner, capacity_nbytes=None):
        """Uses the memory at `address` on its device, and keeps `owner` alive while anything does; the shape stays."""
        if address == 0:
            raise ValueError("the address is null")
        nbytes = self.size * np.dtype(dtype).itemsize if capacity_nbytes is None else capacity_nbytes
        self.share_storage(borrowed(address, nbytes, owner, False, self.impl.gpu), dtype)

    def free_memory(self):
        """Lets go of the storage; the shape and dtype stay."""
        self.checked().attach(None, 0)

    def size_from_dim(self, first):
        return math.prod(self.shape[checked_bound(first, self.ndim):])

    def size_to_dim(self, end):
        return math.prod(self.shape[:checked_bound(end, self.ndim)])

    def size_between_dim(self, one, other):
        """The product of the dimensions strictly between two axes."""
        low, high = sorted([checked_bound(one, self.ndim - 1), checked_bound(other, self.ndim - 1)])
        return math.prod(self.shape[low + 1:high])

    def canonical_axis_index(self, axis):
        if not -self.ndim <= operator.index(axis) < self.ndim:
            raise IndexError(f"axis {axis} is out of range for {self.ndim} dimensions")
        return axis % self.ndim

    def debug_string(self):
        if not self.defined:
            return "undefined tensor"
        kind = {None: "untyped", np.dtype(object): "bytes"}.get(self.dtype, self.dtype)
        memory = "not allocated" if self.storage is None else f"capacity {self.capacity_nbytes} bytes"
        return f"{kind}{list(self.shape)} on {self.device}, {memory}"

    def __array__(self, dtype=None, copy=None):
        array = self.numpy(writable=not copy)
        dtype = array.dtype if dtype is None else dtype
        if copy is False and dtype != array.dtype:
            raise ValueError(f"a tensor of {array.dtype} cannot be seen as {dtype} without a copy")
        return array.astype(dtype, copy=bool(copy))

    def __getbuffer__(self, Py_buffer* view, int flags):
        cdef TensorImpl impl = self.impl
        if impl.gpu is not None or impl.state.array.dtype == BYTES or (impl.storage is None and self.size):
            raise BufferError(f"only allocated numbers on the CPU are a buffer, not {self.debug_string()}")
        cdef Py_buffer filled
        PyObject_GetBuffer(self.numpy(), &filled, flags)
        Py_DECREF(view.obj)  # the None that Cython put there
        view[0] = filled

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        from caffe_lite._ext import dlpack
        return dlpack.export(self, max_version, dl_device, copy)

    def __dlpack_device__(self):
        from caffe_lite._ext import dlpack
        return dlpack.device_of(self)

    @property
    def __cuda_array_interface__(self):
        """Waits for the GPU. The consumer holds this tensor, not its memory, which is therefore kept with it."""
        if not self.device.startswith("cuda") or self.storage is None:
            raise AttributeError("only an allocated CUDA tensor has __cuda_array_interface__")
        self.impl.gpu.synchronize()
        self.lent = self.lent or {}
        if self.storage not in self.lent:
            self.lent[self.storage] = self.storage.window(0, 0)
        data = self.data_ptr if self.size else 0, self.storage.read_only
        return {"shape": self.shape, "typestr": self.dtype.str, "data": data, "strides": None, "version": 3}

    def __bool__(self):
        return self.defined

    def __copy__(self):
        return Tensor(self.impl)

    def __deepcopy__(self, memo):
        return self.clone() if self.defined else self

    def __repr__(self):
        return f"<Tensor: {self.debug_string()}>"

    def __str__(self):
        """With the values, which NumPy abbreviates."""
        if self.storage is None:
            return repr(self)
        return f"{self.debug_string().partition(', capacity')[0]}\n{self.to('cpu').numpy(writable=False)}"


cdef Tensor copied(Tensor source, device):
    cdef Array items = source.impl.state.array
    cdef Storage held = source.impl.storage
    cdef Tensor copy
    if held is not None and source.impl.gpu is None and device == "cpu" and items.dtype not in (BYTES, NO_TYPE):
        copy = Tensor.__new__(Tensor)
        copy.impl.prepare(&items)
        move_bytes(copy.impl.state.array.data, items.data, items.size * items.itemsize)
        return copy
    copy = Tensor(source.shape, source.dtype, device)
    if held is not None:
        copy.copy_from(source)
    return copy


cdef int copy_from_gpu(TensorImpl target, TensorImpl source) except -1:
    cdef Array like = source.state.array
    cdef Storage held = source.storage  # the target may be the source, and let go of it
    if held is None and like.size:
        raise RuntimeError(f"the tensor of shape {source.shape} has no data yet")
    like.dtype = like.dtype or dtype_code(np.float32)
    target.prepare(&like)
    if target.gpu is None:
        source.gpu.download(target.view(True), <size_t>like.data)
    elif target.gpu is source.gpu:
        target.gpu.copy(<size_t>target.state.array.data, <size_t>like.data, like.size * like.itemsize)
    else:
        between = np.empty(like.size * like.itemsize, np.uint8)
        source.gpu.download(between, <size_t>like.data)
        target.gpu.upload(<size_t>target.state.array.data, between)
    return 0


cdef checked_bound(axis, int last):
    if not 0 <= operator.index(axis) <= last:
        raise IndexError(f"dimension {axis} is not between 0 and {last}")
    return axis


cdef int copy_items(source, Storage held, Array target) except -1:
    """From a contiguous array, which may lie in the target's own memory. That is `held` while others run."""
    cdef Py_buffer view
    PyObject_GetBuffer(source, &view, PyBUF_SIMPLE)
    move_bytes(target.data, view.buf, min(view.len, target.size * target.itemsize))
    PyBuffer_Release(&view)
    return 0


cdef void move_bytes(void* target, const void* source, size_t nbytes) noexcept:
    if nbytes > LARGEST_WITH_GIL:
        with nogil:
            memmove(target, source, nbytes)
    elif nbytes:
        memmove(target, source, nbytes)


cdef as_bytes(array):
    cdef list items = array.reshape(-1).tolist()
    cdef Py_ssize_t at
    cdef bint converted = array.dtype.kind != "O"
    for at in range(len(items)):
        item = items[at]
        if type(item) is bytes:
            continue
        if not isinstance(item, (bytes, str)):
            raise TypeError(f"an object array must hold bytes or str, not {type(item).__name__}")
        items[at], converted = item.encode() if isinstance(item, str) else bytes(item), True
    return np.fromiter(items, object, len(items)).reshape(array.shape) if converted else array


cdef Tensor UNDEFINED = Tensor()
