"""RecordQueue: records on their way from some threads' blobs to others'.

A record goes in or out, and the status is written, with no Python in between. So neither another thread nor Ctrl-C
can lose or repeat one.
"""

from collections import deque

from caffe_lite._ext.locking import Condition

from libc.string cimport memcpy

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport BOOL, BYTES, Array
from caffe_lite._ext.blob cimport Blob
from caffe_lite._ext.tensor cimport Tensor
from caffe_lite._ext.tensor_impl cimport describe


cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(void* anything)

cdef enum:
    SMALL_COPY = 1 << 18  # bytes; not worth giving up the GIL for
    MOST_SPARES = 2  # of large records
    SPARE_BYTES = 1 << 22

cdef Array flag
describe(&flag, (), BOOL)


cdef int set_status(Blob status, bint failed) except -1:
    if status is not None:
        if status.tensor == NULL:
            status.reset(Tensor())
        (<Tensor>status.content).impl.prepare(&flag)
        (<char*>status.tensor.array.data)[0] = failed
    return 0


cdef bint is_plain(Blob blob) noexcept:
    """Whether it holds numbers in the CPU's memory."""
    return blob.tensor != NULL and blob.tensor.buffer != NULL and blob.tensor.array.dtype != BYTES


cdef Tensor spare_in(Blob blob):
    """Its tensor if nothing else can see that or its memory, and else None."""
    if not is_plain(blob) or Py_REFCNT(<void*>blob.content) > 1 or Py_REFCNT(blob.tensor.impl) > 1:
        return None
    cdef Tensor tensor = <Tensor>blob.content
    return tensor if Py_REFCNT(<void*>tensor.impl.storage) == 1 and tensor.impl.storage.owner is None else None


cdef object copy_of(Blob blob, Tensor target):
    """Of a tensor, in the target's memory where that serves. Any other content is given as it is."""
    if not is_plain(blob):
        return blob.content.clone() if isinstance(blob.content, Tensor) else blob.content
    cdef const Array* source = &blob.tensor.array
    cdef size_t nbytes = source.size * source.itemsize
    if target is None:
        target = Tensor()
    target.impl.prepare(source)
    if nbytes > SMALL_COPY:
        with nogil:
            memcpy(target.impl.state.array.data, source.data, nbytes)
    elif nbytes:
        memcpy(target.impl.state.array.data, source.data, nbytes)
    return target


cdef class RecordQueue:
    """RecordQueue(capacity, num_blobs): first in, first out.

    A record is a list with a content for each blob, or else whatever `combine` makes those of. A `status` blob gets
    a bool scalar, which is true if the queue's being closed made the call fail.
    """

    cdef readonly Py_ssize_t capacity, num_blobs
    cdef readonly bint closed
    cdef str failure  # why it was closed before its time, or None
    cdef bint finished  # a reader has been told that no more will come
    cdef object records
    cdef list wanted  # by each reader that waits; it may be more than the capacity
    cdef list spares  # records whose memory nothing uses
    cdef object filled, emptied

    thread_safe = True

    def __cinit__(self, Py_ssize_t capacity, Py_ssize_t num_blobs):
        self.capacity, self.num_blobs = capacity, num_blobs
        self.records, self.wanted, self.spares = deque(), [], []
        self.filled, self.emptied = Condition(), Condition()

    def __len__(self):
        return len(self.records)

    def close(self):
        self.closed = True
        self.filled.notify()
        self.emptied.notify()

    def abandon(self, str reason):
        """Closes it because those that use it have failed, which a reader must not take for the end of the data."""
        if not self.closed:
            self.failure = reason
            self.close()

    cdef bint has_room(self, Py_ssize_t count) except -1:
        """More than the capacity is let in where nothing could move otherwise."""
        cdef Py_ssize_t held = len(self.records)
        return held + count <= self.capacity or held == 0 or (bool(self.wanted) and held < max(self.wanted))

    cdef bint await_room(self, Py_ssize_t count) except -1:
        while not (self.closed or self.has_room(count)):
            self.emptied.wait(lambda: self.closed or self.has_room(count))
        return not self.closed

    cdef int await_records(self, Py_ssize_t count, seconds) except -1:
        cdef double deadline = cpu.now() + (seconds or 0)
        self.wanted.append(count)
        try:
            if count > 1:
                self.emptied.notify()
            while not (self.closed or len(self.records) >= count):
                left = None if seconds is None else deadline - cpu.now()
                if not self.filled.wait(lambda: self.closed or len(self.records) >= count, left):
                    raise TimeoutError(f"the queue got no {'record' if count == 1 else 'batch'} in {seconds:g} seconds")
        finally:
            self.wanted.remove(count)
        return 0

    cpdef bint put(self, list records, Blob status=None) except -1:
        """Adds all of the records, or none. As in Caffe2, a closed queue takes what needs no waiting."""
        cdef bint taken = (self.has_room(len(records)) and not self.finished) or self.await_room(len(records))
        set_status(status, not taken)
        if taken:
            self.records.extend(records)
            self.filled.notify()
        return taken

    def enqueue(self, blobs, Blob status=None):
        """Adds a record of the blobs as they are now. Tensors are copied, and objects that may change are moved."""
        cdef Blob blob
        cdef Py_ssize_t at
        if len(blobs) != self.num_blobs:
            raise ValueError(f"a record has {self.num_blobs} blobs, not {len(blobs)}")
        cdef list record = self.spares.pop() if self.spares else [None] * self.num_blobs
        for at in range(self.num_blobs):
            record[at] = copy_of(<Blob?>blobs[at], record[at])
        if not self.put([record], status):
            return False
        for blob, content in zip(blobs, record):
            if blob.content is content and not (isinstance(content, bytes) or getattr(content, "thread_safe", False)):
                blob.reset(None)
        return True

    cdef int keep_spare(self, list record) except -1:
        """A reader may empty the queue before its writer's next turn, which then needs as many records again."""
        cdef Tensor tensor
        cdef Py_ssize_t nbytes = 0, count = len(self.spares)
        for tensor in record:
            nbytes += 0 if tensor is None else tensor.impl.state.buffer.nbytes
        if count < MOST_SPARES or (count < self.capacity and nbytes * (count + 1) <= SPARE_BYTES):
            self.spares.append(record)
        return 0

    def dequeue(self, blobs, Py_ssize_t count=1, combine=None, Blob status=None, seconds=None):
        """Moves a record into the blobs; or `combine(records)` of so many, or of fewer once the queue is closed.

        After an exception the records are still in the queue.
        """
        cdef Blob blob
        if count < 1 or (combine is None and (count > 1 or len(blobs) < self.num_blobs)):
            raise ValueError(f"{len(blobs)} blobs cannot take {count} records of {self.num_blobs}")
        if not self.closed and len(self.records) < count:
            self.await_records(count, seconds)
        if not self.records:
            self.finished = True
            if self.failure is not None:
                raise RuntimeError(f"the queue was closed by an error: {self.failure}")
            set_status(status, True)
            return False
        records = [self.records.popleft() for _ in range(min(count, len(self.records)))]
        try:
            contents = records[0] if combine is None else combine(records)
            set_status(status, False)
        except BaseException:
            self.records.extendleft(reversed(records))
            self.filled.notify()
            raise
        self.emptied.notify()
        if combine is None:
            self.keep_spare([spare_in(<Blob?>each) for each in blobs[:self.num_blobs]])
        for blob, content in zip(blobs, contents):
            blob.reset(content)
        return True
