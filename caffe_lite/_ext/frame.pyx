"""Frame: one thread's sizes and memory for a compiled graph. A new size is evaluated and laid out here, in C."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free
from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memmove

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport BOOL, BYTES, Array, integer_at
from caffe_lite._ext.blob cimport Blob
from caffe_lite._ext.kernel cimport zeroed
from caffe_lite._ext.ops.items cimport set_integer
from caffe_lite._ext.sequences cimport Rows, TensorSequence, room_for_rows
from caffe_lite._ext.sizes cimport CHANGED, REFUSED, SizeProgram
from caffe_lite._ext.storage cimport Storage
from caffe_lite._ext.tensor cimport Tensor
from caffe_lite._ext.tensor_impl cimport TensorImpl, TensorState, dtype_code

cdef int64_t ENDLESS = INT64_MAX // 2


cdef struct Span:
    int64_t start, end

cdef struct Placed:
    void* impl  # a TensorImpl
    int buffer

cdef struct Input:
    TensorState* tensor
    int dtype, rank


# The free spans of an endless arena, in order.
cdef struct Gaps:
    Span* spans
    int count


cdef inline void remove_gap(Gaps* gaps, int at) noexcept nogil:
    gaps.count -= 1
    memmove(gaps.spans + at, gaps.spans + at + 1, (gaps.count - at) * sizeof(Span))


cdef Span take(Gaps* gaps, int64_t nbytes) noexcept nogil:
    """From the lowest gap that fits, which tends to be memory that is still in cache."""
    cdef int at = 0
    while at < gaps.count - 1 and gaps.spans[at].end - gaps.spans[at].start < nbytes:
        at += 1
    cdef Span taken = Span(gaps.spans[at].start, min(gaps.spans[at].start + nbytes, ENDLESS))
    gaps.spans[at].start = taken.end
    if taken.end == gaps.spans[at].end:
        remove_gap(gaps, at)
    return taken


cdef void give_back(Gaps* gaps, Span span) noexcept nogil:
    cdef int at = 0
    while gaps.spans[at].start < span.end:
        at += 1
    if gaps.spans[at].start == span.end:
        gaps.spans[at].start = span.start
    else:
        memmove(gaps.spans + at + 1, gaps.spans + at, (gaps.count - at) * sizeof(Span))
        gaps.spans[at], gaps.count = span, gaps.count + 1
    if at and gaps.spans[at - 1].end == span.start:
        gaps.spans[at - 1].end = gaps.spans[at].end
        remove_gap(gaps, at)


@cython.final
cdef class Frame:
    """Frame(sizes, inputs, events, placed, size_tensors, alignment)

    `inputs` has (name, blob, dtype, rank) for each. The first results of `sizes` are the buffers' sizes in bytes.
    `events` takes buffer b with b, and frees it with ~b. `placed` has (tensor, buffer) for each value in the arena.
    The remaining results are the items of `size_tensors`.
    """

    cdef readonly SizeProgram sizes
    cdef readonly int64_t nbytes  # of arena, at the present sizes
    cdef list names, blobs, tensors, size_tensors
    cdef int* events
    cdef Placed* placed  # one for each of the `tensors`
    cdef Input* inputs
    cdef TensorState*** pointers
    cdef Span* buffers
    cdef Span* gaps
    cdef int buffer_count
    cdef int64_t alignment
    cdef Storage arena
    cdef bint moved  # the buffers, since the tensors were placed

    def __cinit__(self, SizeProgram sizes not None, list inputs, list events, list placed, list size_tensors,
                  int64_t alignment):
        self.sizes, self.tensors, self.size_tensors = sizes, [(<Tensor?>each[0]).impl for each in placed], size_tensors
        self.names, self.blobs = [each[0] for each in inputs], [<Blob?>each[1] for each in inputs]
        self.buffer_count, self.alignment = len(events) // 2, alignment
        self.inputs = <Input*>zeroed(len(inputs), sizeof(Input))
        self.pointers = <TensorState***>zeroed(len(inputs), sizeof(void*))
        self.buffers = <Span*>zeroed(self.buffer_count, sizeof(Span))
        self.gaps = <Span*>zeroed(self.buffer_count + 1, sizeof(Span))
        self.events = <int*>zeroed(len(events), sizeof(int))
        self.placed = <Placed*>zeroed(len(placed), sizeof(Placed))
        for at, event in enumerate(events):
            self.events[at] = event
        for at, (_, buffer) in enumerate(placed):
            self.placed[at] = Placed(<void*>self.tensors[at], buffer)
        for at, (_, _, dtype, rank) in enumerate(inputs):
            self.inputs[at] = Input(NULL, dtype_code(dtype), rank)
            self.pointers[at] = &self.inputs[at].tensor

    def __dealloc__(self):
        PyMem_Free(self.inputs)
        PyMem_Free(self.pointers)
        PyMem_Free(self.buffers)
        PyMem_Free(self.gaps)
        PyMem_Free(self.events)
        PyMem_Free(self.placed)

    cpdef bint reshape(self, dict tensors) except -1:
        """Takes its sizes from the inputs in `tensors`. False if the graph was not compiled for such inputs."""
        cdef Py_ssize_t at
        for at in range(len(self.names)):
            tensor = tensors.get(self.names[at])
            if not isinstance(tensor, Tensor) or not self.point_at(at, &(<Tensor>tensor).impl.state):
                return False
        return self.take_sizes() != REFUSED

    cdef inline bint point_at(self, Py_ssize_t at, TensorState* state) noexcept:
        """False unless the input may have that dtype and rank."""
        self.inputs[at].tensor = state
        return state != NULL and state.array.dtype == self.inputs[at].dtype and state.array.rank == self.inputs[at].rank

    cdef int take_sizes(self) noexcept:
        cdef int found = self.sizes.update(self.pointers)
        if found == CHANGED:
            self.lay_out()
            self.write_sizes()
        return found

    cdef void lay_out(self) noexcept:
        cdef Gaps gaps = Gaps(self.gaps, 1)
        cdef int64_t nbytes
        cdef int event
        self.gaps[0], self.nbytes, self.moved = Span(0, INT64_MAX), 0, True
        for event in self.events[:2 * self.buffer_count]:
            if event >= 0:
                nbytes = min(max(self.sizes.result(event), <int64_t>1), ENDLESS - self.alignment)
                self.buffers[event] = take(&gaps, (nbytes + self.alignment - 1) // self.alignment * self.alignment)
                self.nbytes = max(self.nbytes, self.buffers[event].end)
                if self.nbytes == ENDLESS:  # no arena can be had
                    return
            else:
                give_back(&gaps, self.buffers[~event])

    cdef void write_sizes(self) noexcept:
        cdef int result = self.buffer_count
        cdef TensorState* state
        cdef int64_t at, item
        for tensor in self.size_tensors:
            state = &(<Tensor>tensor).impl.state
            for at in range(state.array.size):
                item, result = self.sizes.result(result), result + 1
                state.buffer.version += item != integer_at(&state.array, at)
                set_integer(&state.array, at, item)

    cpdef enter(self, dict tensors, Storage arena):
        """After `reshape`: puts the inputs into their blobs, and the values into an arena of at least `nbytes`."""
        cdef Py_ssize_t at
        if arena is None or arena.buffer.nbytes < self.nbytes:
            raise ValueError("the arena is too small")
        if arena is not self.arena:
            self.leave_arena()
            for impl in self.tensors:
                (<TensorImpl>impl).attach(arena.window(0, 0), 0)
            self.arena = arena
        if self.moved:
            self.place_all()
        for at in range(len(self.names)):
            (<Blob>self.blobs[at]).reset(tensors[self.names[at]])

    cpdef leave(self):
        """Lets go of the inputs."""
        for blob in self.blobs:
            (<Blob>blob).reset()

    cdef int place_all(self) except -1:
        """The last run may have pushed the tensors out of the cache."""
        cdef Py_ssize_t at, last = len(self.tensors) - 1
        for at in range(last + 1):
            cpu.prefetch_bytes(self.placed[min(at + 16, last)].impl, 256)
            cpu.prefetch_bytes(<void*>(<TensorImpl>self.placed[min(at + 8, last)].impl).storage, 128)
            self.place(<TensorImpl>self.placed[at].impl, self.placed[at].buffer)
        self.moved = False
        return 0

    cdef int place(self, TensorImpl impl, int buffer) except -1:
        """As a vector: the step that writes it gives it its shape."""
        cdef Storage window = impl.storage
        if window is None or window.owner is None:  # a step has moved it to memory of its own
            window = self.arena.window(0, 0)
        window.buffer.data = self.arena.buffer.data + self.buffers[buffer].start
        window.buffer.nbytes = self.sizes.result(buffer)
        impl.state.array.rank = 1
        impl.state.array.shape[0] = impl.state.array.size = window.buffer.nbytes // impl.state.array.itemsize
        impl.attach(window, 0)
        return 0

    def leave_arena(self):
        for impl in self.tensors:
            (<TensorImpl>impl).attach(None, 0)
        self.arena, self.moved = None, True


cpdef truth_of(value):
    """The item of a bool tensor on the CPU that has just one; None for anything else."""
    if not isinstance(value, Tensor) or (<Tensor>value).impl is None or (<Tensor>value).impl.gpu is not None:
        return None
    cdef const Array* array = &(<Tensor>value).impl.state.array
    return integer_at(array, 0) != 0 if array.dtype == BOOL and array.size == 1 and array.data else None


include "turns.pxi"
include "replay.pxi"
