"""Guard: tells quickly whether a GPU step's blobs are as they were when its launches were prepared."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcmp

from caffe_lite._ext.array cimport Array
from caffe_lite._ext.blob cimport Blob
from caffe_lite._ext.tensor cimport Tensor
from caffe_lite._ext.tensor_impl cimport TensorImpl, TensorState


cdef struct Seen:
    Array array
    void* device  # the Gpu, or None
    void* buffer
    uint64_t version


cdef inline bint same(const Array* a, const Array* b) noexcept:
    return (a.data == b.data and a.dtype == b.dtype and a.rank == b.rank
            and memcmp(a.shape, b.shape, a.rank * sizeof(int64_t)) == 0)


@cython.final
cdef class Guard:
    """Guard(written, read, watched): each is a list of pairs, a blob and a tensor as the blob's should be.

    All must keep their device, address, shape and dtype, and the watched ones their data too.
    """

    cdef Seen* seen
    cdef list blobs, storages
    cdef Py_ssize_t first_read, first_watched

    def __cinit__(self, list written, list read, list watched):
        cdef Tensor tensor
        cdef Py_ssize_t at
        pairs = written + read + watched
        self.first_read, self.first_watched = len(written), len(written) + len(read)
        self.blobs = [<Blob?>blob for blob, _ in pairs]
        self.storages = [each.storage for _, each in watched]  # so that no other takes their addresses
        self.seen = <Seen*>PyMem_Calloc(len(pairs) + 1, sizeof(Seen))
        if self.seen == NULL:
            raise MemoryError()
        for at in range(len(pairs)):
            tensor = pairs[at][1]
            self.seen[at] = Seen(tensor.impl.state.array, <void*>tensor.impl.gpu, tensor.impl.state.buffer,
                                 tensor.version)

    def __dealloc__(self):
        PyMem_Free(self.seen)

    def holds(self):
        """Counts as a write to the written ones."""
        cdef TensorImpl impl
        cdef TensorState* state
        cdef Seen* seen
        cdef Py_ssize_t at
        for at in range(len(self.blobs)):
            content = (<Blob>self.blobs[at]).content
            if not isinstance(content, Tensor):
                return False
            impl = (<Tensor>content).impl
            state, seen = &impl.state, &self.seen[at]
            if <void*>impl.gpu != seen.device or not same(&state.array, &seen.array):
                return False
            if state.buffer == NULL:
                continue
            if at < self.first_read:
                state.buffer.version += 1
            elif at >= self.first_watched:
                if state.buffer != seen.buffer or state.buffer.version != seen.version or state.buffer.outside_writers:
                    return False
        return True
