"""The loop of a recurrent network. Before each time step it points the step net's blobs at that step's data.

The shapes stay the same from step to step, so the net's operators stay bound.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t
from libc.string cimport memmove, memset

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport BYTES, FLOAT32, Array
from caffe_lite._ext.blob cimport Blob
from caffe_lite._ext.tables.sequence cimport CL_LSTM_EXAMPLES, CL_LSTM_SLACK, cl_lstm, cl_sequence
from caffe_lite._ext.storage cimport Storage
from caffe_lite._ext.tensor cimport Tensor
from caffe_lite._ext.tensor_impl cimport describe, shape_of


cdef class Slot:
    """A blob of the step net that holds something else at each time step."""

    cdef Blob blob
    cdef int64_t steps

    cdef int enter(self, int64_t step) except -1:
        return 0

    cdef int leave(self, int64_t step) except -1:
        return 0


cdef class Kept(Slot):
    """Kept(blob, contents, written): the blob holds `contents[step]`, which if `written` is what the step left."""

    cdef list contents
    cdef bint written

    def __cinit__(self, Blob blob not None, list contents not None, bint written):
        self.blob, self.contents, self.written, self.steps = blob, contents, written, len(contents)

    cdef int enter(self, int64_t step) except -1:
        self.blob.reset(self.contents.__getitem__(step))
        return 0

    cdef int leave(self, int64_t step) except -1:
        if self.written:
            self.contents.__setitem__(step, self.blob.content)
        return 0


cdef class Window(Slot):
    """Window(blob, name, whole, shape, first, steps, written): the blob is a view of `whole` at row `first + step`.

    If it is `written`, and an operator gives it other memory, its values are copied back.
    """

    cdef str name
    cdef Tensor view
    cdef Storage storage
    cdef Array like
    cdef int64_t start, stride
    cdef bint written

    def __cinit__(self, Blob blob not None, str name, Tensor whole not None, shape, int64_t first, int64_t steps,
                  bint written):
        cdef const Array* array = &whole.checked().state.array
        self.blob, self.name, self.steps, self.written = blob, name, steps, written
        self.view, self.storage = Tensor(device=whole.device), whole.impl.storage
        describe(&self.like, shape, array.dtype)
        if array.rank == 0 or array.dtype == BYTES or (array.size and self.storage is None):
            raise RuntimeError(f"{name!r} must be linked to a tensor of numbers that has rows")
        self.stride = array.size // array.shape[0] if array.size else 0
        if steps and not (0 <= first <= array.shape[0] - steps
                          and (first + steps - 1) * self.stride + self.like.size <= array.size):
            raise RuntimeError(f"the link of {name!r} leaves its {array.shape[0]} rows within {steps} time steps")
        self.start = whole.impl.offset() + first * self.stride

    cdef int enter(self, int64_t step) except -1:
        self.view.impl.state.array = self.like
        self.view.impl.attach(self.storage, self.start + step * self.stride)
        self.like.data = self.view.impl.state.array.data
        self.blob.reset(self.view)
        return 0

    cdef int leave(self, int64_t step) except -1:
        if not self.written:
            return 0
        if not self.blob.is_tensor():
            raise RuntimeError(f"the step net must leave a tensor in {self.name!r}")
        cdef Tensor found = self.blob.content
        cdef const Array* left = &found.impl.state.array
        if left.size != self.like.size or left.dtype != self.like.dtype:
            raise RuntimeError(f"the step net makes {self.name!r} {found.dtype}{list(found.shape)}, but its link "
                               f"needs the dtype and the size of {list(shape_of(&self.like))}")
        if left.data == self.like.data or left.size == 0:
            return 0
        result = Tensor(shape_of(&self.like), device=found.device)
        result.share_data(found)
        self.enter(step)
        self.view.copy_from(result)
        return 0


def rows_of(Tensor whole not None, int64_t first, shape):
    """A view of a tensor of numbers from a row on."""
    cdef Window window = Window(Blob(), "a state", whole, shape, first, 0 not in shape, False)
    window.start *= window.steps
    window.enter(0)
    return window.view


def copy(Tensor source not None, Blob target not None, str device):
    """Gives the blob a copy of a tensor of numbers. A view that has its size is filled where it is."""
    cdef Array like = source.checked().state.array
    cdef Tensor tensor = target.content if target.is_tensor(device) else target.get_mutable_tensor(device)
    if device != "cpu" or source.impl.gpu is not None or like.dtype == BYTES or like.data == NULL:
        tensor.copy_from(source)
        return
    held = source.impl.storage  # which `prepare` might otherwise free
    tensor.impl.prepare(&like)
    memmove(tensor.impl.state.array.data, like.data, like.size * like.itemsize)
    del held


def run_steps(run, slots, int64_t steps, bint backwards=False):
    """Calls `run` once for each time step."""
    cdef tuple fixed = tuple(slots)
    cdef Slot slot
    cdef int64_t count, step
    for slot in fixed:
        if slot is None or slot.steps < steps:
            raise RuntimeError(f"a blob of the step net has no values for {steps} time steps")
    for count in range(steps):
        step = steps - 1 - count if backwards else count
        for slot in fixed:
            slot.enter(step)
        run()
        for slot in fixed:
            slot.leave(step)
        PyErr_CheckSignals()


include "sequence/sweep.pxi"
include "stepping/lstm.pxi"
