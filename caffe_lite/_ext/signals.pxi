# Runs Python's signal handlers during a program: between steps, and within a long product or convolution.

import threading

from caffe_lite._ext.kernel cimport first_failure
from caffe_lite._ext.storage cimport Storage

cdef double SECONDS_BETWEEN_POLLS = 0.05

cdef extern from "pythread.h" nogil:
    unsigned long this_thread "PyThread_get_thread_ident"()

cdef unsigned long main_thread = threading.main_thread().ident  # the only one that runs handlers


def _become_main_thread():
    global main_thread
    main_thread = this_thread()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_become_main_thread)


@cython.final
@cython.freelist(8)
cdef class Former:
    """What a blob held before an output moved to new memory."""

    cdef Blob blob
    cdef object content
    cdef TensorImpl impl  # None unless the content was a tensor, which the blob keeps
    cdef TensorState state
    cdef Storage storage

    cdef void swap(self) noexcept:
        """Exchanges that with what it holds now."""
        if self.impl is None:
            content = self.blob.content
            self.blob.reset(self.content)
            self.content = content
        else:
            self.impl.state, self.state = self.state, self.impl.state
            self.impl.storage, self.storage = self.storage, self.impl.storage


cdef Former former_of(Blob blob):
    cdef Former former = Former.__new__(Former)
    former.blob, former.content = blob, blob.content
    if blob.tensor:
        former.impl = <TensorImpl>blob.tensor.impl
        former.state, former.storage = former.impl.state, former.impl.storage
    return former


cdef list operands_of(Step step):
    """Differs once a blob of the step has been written. It also keeps their memory alive."""
    cdef Blob blob
    found = []
    for blob in step.inputs + step.outputs:
        if blob.tensor != NULL and blob.tensor.buffer != NULL:
            found.append(((<TensorImpl>blob.tensor.impl).storage, blob.tensor.buffer.version))
    return found


@cython.final
cdef class Signals:
    """One program's watch for signals.

    A step that is given up leaves no half-written output: one that moved, as all in-place ones do, has its former
    value again, and any other is filled with NaN.
    """

    cdef void* step  # the one that runs
    cdef double deadline  # 0 until there is enough work to read the clock for
    cdef uint64_t float_mode  # the caller's
    cdef bint flushes, on_main_thread
    cdef object raised  # by a handler, within the step
    cdef bint overtaken  # a handler wrote to the step's blobs, so the step must start again
    cdef list operands  # of a step that was given up

    cdef inline void begin(self, bint flush, bint within_steps) noexcept nogil:
        self.deadline, self.flushes, self.on_main_thread = 0, flush, this_thread() == main_thread
        self.float_mode = cpu.flush_denormals() if flush else cpu.float_mode()
        if self.on_main_thread and within_steps:
            cpu.set_poll(poll, <void*>self)

    cdef inline void end(self) noexcept nogil:
        cpu.set_poll(NULL, NULL)
        if self.flushes:
            cpu.restore_float_mode(self.float_mode)

    cdef inline void start_clock(self) noexcept nogil:
        if self.deadline == 0:
            self.deadline = cpu.now() + SECONDS_BETWEEN_POLLS

    cdef inline bint are_due(self) noexcept nogil:
        self.start_clock()
        return self.on_main_thread and cpu.now() > self.deadline

    cdef bint handle_within_step(self) noexcept:
        """The handlers see the values from before the step, where those still exist. True to give the step up."""
        cdef Step step = <Step>self.step
        cdef Former former
        self.operands = operands_of(step)
        for former in step.displaced:
            former.swap()
        before = operands_of(step)
        try:
            PyErr_CheckSignals()
            self.overtaken = operands_of(step) != before
        except BaseException as error:
            self.raised = error
        if self.raised is not None or self.overtaken:
            self.operands += before
            return True
        for former in step.displaced:
            former.swap()
        self.operands = None
        return False

    cdef inline int check(self) except -1:
        """Between steps: raises what a handler raises, or has raised."""
        if self.operands is not None:
            self.settle()
        return PyErr_CheckSignals()

    cdef int settle(self) except -1:
        cdef Step step = <Step>self.step
        cdef TensorState* tensor
        cdef int index
        for index in range(step.call.output_count):
            tensor = step.tensors[step.call.input_count + index][0]
            if tensor != NULL and tensor.array.size > 0 and tensor.array.data == step.call.outputs[index].data:
                memset(tensor.array.data, 0xFF, nbytes(&tensor.array))
        raised, self.raised, self.operands = self.raised, None, None
        if raised is not None:
            raise raised
        return 0


cdef int poll(void* signals) noexcept nogil:
    if not (<Signals>signals).are_due():
        return False
    cdef uint64_t mode = cpu.float_mode()
    cdef bint given_up
    cpu.restore_float_mode((<Signals>signals).float_mode)
    with gil:
        given_up = (<Signals>signals).handle_within_step()
    cpu.restore_float_mode(mode)
    (<Signals>signals).deadline = cpu.now() + SECONDS_BETWEEN_POLLS
    if given_up:
        first_failure(&(<Step>(<Signals>signals).step).call, -1)
    return given_up
