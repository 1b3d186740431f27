"""Reference-counted memory. Tensors and NumPy views each hold the Storage, so neither can outlive it."""

from caffe_lite._ext.memory import exhausted

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from cpython.pylifecycle cimport Py_IsInitialized

from caffe_lite._ext cimport cpu


cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(void* anything)

cdef extern from "pages.h":
    void cl_merge_pages(void* memory, size_t nbytes)


cdef object open_gpu = None


def open_gpus_with(opener):
    """`opener(name)` gives the caffe_lite.gpu.device.Gpu that allocates and copies a device's memory."""
    global open_gpu
    open_gpu = opener


cpdef str device_name(device):
    """The one spelling of a device's name: "cuda" is "cuda:0"."""
    if device == "cpu":
        return "cpu"
    if isinstance(device, str):
        kind, colon, index = device.partition(":")
        if kind in ("cuda", "hip") and (not colon or (index.isdecimal() and len(index) < 10)):
            return f"{kind}:{int(index or 0)}"
    raise ValueError(f"unknown device {device!r}; devices are named like 'cpu', 'cuda', 'cuda:1' and 'hip:0'")


cdef object gpu_named(str name):
    """None for the CPU."""
    return None if name == "cpu" else open_gpu(name)


@cython.no_gc_clear
cdef class Storage:
    """Storage(nbytes, device="cpu"): a raw, 64-byte-aligned buffer with a write version."""

    def __init__(self, int64_t nbytes, device="cpu"):
        if self.device is not None:
            raise TypeError("a Storage is initialised once")
        if nbytes < 0:
            raise ValueError(f"a Storage cannot have {nbytes} bytes")
        self.device = device_name(device)
        self.gpu = gpu_named(self.device)
        if self.gpu is not None:
            self.buffer.data, self.buffer.nbytes = <char*><size_t>self.gpu.pool.allocate(nbytes), nbytes
            return
        allocate_on_host(self, nbytes)

    def __dealloc__(self):
        if self.owner is not None or self.buffer.data == NULL:
            return
        if self.gpu is None:
            cpu.release(self.buffer.data)
        elif Py_IsInitialized():  # not while the interpreter exits, when the Gpu may be half gone
            self.gpu.pool.release(<size_t>self.buffer.data, self.buffer.nbytes)

    @property
    def nbytes(self):
        return self.buffer.nbytes

    @property
    def data_ptr(self):
        return <size_t>self.buffer.data

    @property
    def version(self):
        """Goes up when an operator writes the memory, and when a writable view of it is made or dropped."""
        return self.buffer.version

    @property
    def read_only(self):
        return self.buffer.read_only

    @property
    def borrowed(self):
        """Whether the memory belongs to another object."""
        return self.owner is not None

    @property
    def volatile(self):
        """Whether the memory may change while the version doesn't: it is borrowed, or has a writable view."""
        return self.buffer.outside_writers != 0

    def derive(self, key, make):
        """`make()`, kept under `key` until the memory changes: the home of packed weights.

        A result that holds a view of this memory is not kept, because the two could never be freed.
        """
        if self.buffer.outside_writers:
            return make()
        if self.derived is None or self.derived_version != self.buffer.version:
            self.derived, self.derived_version = {}, self.buffer.version
        kept = self.derived
        if key in kept:
            return kept[key]
        cdef Py_ssize_t holders = Py_REFCNT(<void*>self)
        made = make()
        return made if Py_REFCNT(<void*>self) > holders else kept.setdefault(key, made)

    def window(self, int64_t offset, int64_t nbytes):
        """A Storage on part of this one's memory, with a version of its own. It counts as a writable view."""
        if self.strings is not None or offset < 0 or not 0 <= nbytes <= self.buffer.nbytes - offset:
            raise ValueError(f"no window of {nbytes} bytes at {offset} in a Storage of {self.buffer.nbytes}")
        cdef size_t address = <size_t>self.buffer.data + offset
        return borrowed(address, nbytes, exported(self, True), self.buffer.read_only, self.gpu)

    cdef object view(self, const Array* items, dtype, bint writable):
        """Of items that lie in it."""
        cdef int64_t offset
        writable = writable and not self.buffer.read_only
        if self.strings is not None:
            self.buffer.version += writable
            offset = (<char*>items.data - self.buffer.data) // items.itemsize
            array = self.strings[offset:offset + items.size].reshape([items.shape[at] for at in range(items.rank)])
            array.setflags(writable)
            return array
        if items.data == NULL:
            return cpu.empty_array(items, dtype)
        return cpu.array_on(items, dtype, writable, exported(self, writable))

    def __repr__(self):
        return f"Storage({self.buffer.nbytes}, device={self.device!r})"


@cython.no_gc_clear
cdef class Export:
    """The base of a NumPy view: keeps the Storage alive, and counts as a writer while it lives."""

    cdef readonly Storage storage
    cdef bint writable

    def __getbuffer__(self, Py_buffer* view, int flags):
        if self.storage is None or self.storage.gpu is not None:
            raise BufferError("no memory to export")
        PyBuffer_FillInfo(view, self, self.storage.buffer.data, self.storage.buffer.nbytes, not self.writable, flags)

    def __dealloc__(self):
        if self.storage is not None:
            self.storage.buffer.outside_writers -= self.writable
            self.storage.buffer.version += self.writable


cdef Export exported(Storage storage, bint writable):
    cdef Export export = Export.__new__(Export)
    export.storage, export.writable = storage, writable
    storage.buffer.outside_writers += writable
    storage.buffer.version += writable
    return export


cdef int allocate_on_host(Storage storage, int64_t nbytes) except -1:
    storage.buffer.data = <char*>cpu.allocate(nbytes)
    if storage.buffer.data == NULL:
        raise exhausted(f"cannot allocate {nbytes:,} bytes")
    cl_merge_pages(storage.buffer.data, nbytes)
    storage.buffer.nbytes = nbytes
    return 0


cdef Storage on_host(int64_t nbytes):
    cdef Storage storage = Storage.__new__(Storage)
    storage.device = "cpu"
    allocate_on_host(storage, nbytes)
    return storage


cdef Storage borrowed(size_t address, int64_t nbytes, owner, bint read_only, gpu):
    cdef Storage storage = Storage.__new__(Storage)
    storage.owner, storage.gpu, storage.device = (owner,), gpu, "cpu" if gpu is None else gpu.name
    storage.buffer.data, storage.buffer.nbytes, storage.buffer.read_only = <char*>address, nbytes, read_only
    storage.buffer.outside_writers = 1
    return storage


cdef Storage holding_strings(strings):
    cdef Storage storage = borrowed(strings.ctypes.data, strings.nbytes, strings, not strings.flags.writeable, None)
    storage.strings = strings.reshape(-1)
    return storage
