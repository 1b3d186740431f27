# What a lock covers, and whether two locks conflict.

from cpython.mem cimport PyMem_Free, PyMem_Realloc

from caffe_lite._ext.blob cimport Blob
from caffe_lite._ext.storage cimport Storage
from caffe_lite._ext.tensor cimport Tensor


cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(void* anything)


# Memory, or an object, that another blob may reach too.
cdef struct Extent:
    size_t start, end
    bint written
    void* blob


cdef inline bint overlap(const Extent* a, const Extent* b) noexcept:
    return a.start < b.end and b.start < a.end


@cython.final
cdef class Extents:
    cdef Extent* items
    cdef Py_ssize_t count, room

    def __dealloc__(self):
        PyMem_Free(self.items)

    cdef int add(self, Blob blob, void* start, size_t nbytes, bint written) except -1:
        cdef void* grown
        if self.count == self.room:
            grown = PyMem_Realloc(self.items, (2 * self.room + 8) * sizeof(Extent))
            if grown == NULL:
                raise MemoryError()
            self.items, self.room = <Extent*>grown, 2 * self.room + 8
        self.items[self.count] = Extent(<size_t>start, <size_t>start + nbytes, written, <void*>blob)
        self.count += 1
        return 0

    cdef int add_content(self, Blob blob, bint written) except -1:
        """What only this blob refers to needs no extent. Operators may change any object that they are given."""
        if not isinstance(blob.content, Tensor):
            if blob.content is None or isinstance(blob.content, bytes):
                return 0
            if getattr(type(blob.content), "thread_safe", False):
                return 0
            return self.add(blob, <void*>blob.content, 1, True)
        cdef bint shared = Py_REFCNT(<void*>blob.content) > 1 or Py_REFCNT(<void*>(<Tensor>blob.content).impl) > 1
        cdef void* storage = <void*>(<Tensor>blob.content).impl.storage
        if shared:
            self.add(blob, <void*>(<Tensor>blob.content).impl, 1, written)
        if storage != <void*>None and (shared or Py_REFCNT(storage) > 1 or (<Storage>storage).owner is not None):
            self.add(blob, (<Storage>storage).buffer.data, (<Storage>storage).buffer.nbytes, written)
        return 0

    cdef bint clash_with(self, Extents other) noexcept:
        """Whether one of these that is written overlaps any of the other's."""
        cdef Py_ssize_t mine, theirs
        for mine in range(self.count):
            for theirs in range(other.count if self.items[mine].written else 0):
                if overlap(&self.items[mine], &other.items[theirs]):
                    return True
        return False

    cdef set overlapping(self):
        cdef Py_ssize_t one, other
        found = set()
        for one in range(self.count):
            for other in range(self.count if self.items[one].written else 0):
                if self.items[one].blob != self.items[other].blob and overlap(&self.items[one], &self.items[other]):
                    found.add((<object>self.items[one].blob, <object>self.items[other].blob))
        return found


@cython.final
cdef class Footprint:
    """The blobs that are written, and those that are only read."""

    cdef frozenset writes, reads

    def __cinit__(self, reads, writes):
        self.writes = frozenset(writes)
        self.reads = frozenset(reads) - self.writes

    cdef Extents extents(self):
        """As the blobs are now."""
        cdef Extents found = Extents.__new__(Extents)
        for blob in self.writes:
            found.add_content(<Blob?>blob, True)
        for blob in self.reads:
            found.add_content(<Blob?>blob, False)
        return found

    cdef bint conflicts_with(self, Footprint other) except -1:
        if not (self.writes.isdisjoint(other.writes) and self.writes.isdisjoint(other.reads)
                and self.reads.isdisjoint(other.writes)):
            return True
        if len(self.writes) + len(self.reads) > len(other.writes) + len(other.reads):
            self, other = other, self
        cdef Extents mine = self.extents()
        if not mine.count:
            return False
        cdef Extents theirs = other.extents()
        return mine.clash_with(theirs) or theirs.clash_with(mine)
