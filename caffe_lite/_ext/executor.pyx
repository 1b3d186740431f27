"""Runs a list of bound steps in C, without the GIL.

A step's binding covers some shapes: fixed ones, or all whose sizes pass its guards. While the inputs have such shapes,
running it is a few comparisons and a call; when they don't, it takes the GIL and asks its binder again.
"""

import os

from caffe_lite._ext.cpu import CountedArrays, ThreadShare
from caffe_lite._ext.memory import exhausted

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memmove, memset

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport BYTES, MAX_RANK, Array
from caffe_lite._ext.blob cimport Blob
from caffe_lite._ext.kernel cimport (
    FAILED, OK, Call, Context, Kernel, Reserve, fail, free_temporaries, out_of_memory, zeroed,
)
from caffe_lite._ext.sizes cimport CHANGED, REFUSED, SizeProgram
from caffe_lite._ext.storage cimport Buffer
from caffe_lite._ext.tensor cimport Tensor
from caffe_lite._ext.tensor_impl cimport (
    TensorImpl, TensorState, count_items, describe, dtype_code, prepare_in_place,
)

cdef enum:
    SMALL_VALUE = 128  # bytes; a watched input up to this size is compared by content
    WORK_BETWEEN_CLOCKS = 1 << 18  # output items
    STEP_WORK = 256  # what any step counts as
    MOST_WORK_WITH_GIL = 1 << 12
    MOST_BINDINGS = 6  # of one step
    ANY_INPUT = -2
    NO_INPUT = -1

# Goes up in the child of a fork, where the runs of the parent's other threads never end.
cdef int64_t generation = 1
cdef int64_t runs_in_c = 0  # by all threads


def _after_fork():
    global generation, runs_in_c
    generation, runs_in_c = generation + 1, 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class KernelError(RuntimeError):
    """A loop's complaint about its data; `culprit` is the index of the input, or -1."""

    def __init__(self, message, culprit):
        super().__init__(message)
        self.culprit = culprit


include "bindings.pxi"


@cython.final
cdef class Step:
    """Step(binder, inputs, outputs): one operator on its blobs.

    `binder.bind(blobs)` gives a Binding (see ops/execution/binding.py), and `binder.explain(error)` the exception
    to raise for a failure.
    """

    cdef Call call
    # Of the binding in use:
    cdef Port* ports
    cdef void* kernel  # NULL while unbound, and for a Python function
    cdef bint brief
    cdef bint fixed  # it is a kernel for one set of shapes
    cdef bint settled  # while its tensors stay as its last launch left them, it needs no checks and no placing
    cdef int binding_count
    cdef void* order[MOST_BINDINGS]  # the bindings, with the one in use first
    cdef list bindings
    cdef TensorState*** tensors  # of the inputs, then the outputs
    cdef readonly object binder
    cdef readonly tuple inputs, outputs
    cdef list displaced  # a Former for each output that moved, whose memory an input may still point into

    def __cinit__(self, binder, inputs, outputs):
        self.binder, self.inputs, self.outputs, self.displaced = binder, tuple(inputs), tuple(outputs), []
        cdef Blob blob
        cdef int index
        blobs = self.inputs + self.outputs
        self.tensors = <TensorState***>zeroed(len(blobs), sizeof(void*))
        self.call.input_count, self.call.output_count = len(self.inputs), len(self.outputs)
        self.call.size_output, self.call.step = size_output, <void*>self
        for index in range(len(blobs)):
            blob = <Blob?>blobs[index]
            self.tensors[index] = &blob.tensor

    def __dealloc__(self):
        PyMem_Free(self.tensors)

    cdef int bind(self) except -1:
        """Keeps the last few bindings that serve ranges of sizes, since the sizes may come back to those."""
        cdef Bound bound = Bound.__new__(Bound)
        cdef int at
        kept = [bound]
        for at in range(min(self.binding_count, MOST_BINDINGS - 1)):
            if (<Bound>self.order[at]).may_serve_again():
                kept.append(<Bound>self.order[at])
        self.binding_count, self.kernel, self.bindings = 0, NULL, None
        self.fixed = self.settled = False
        bound.note(self.binder.bind(self.inputs), self.tensors, self.call.input_count, self.call.output_count)
        self.bindings, self.binding_count = kept, len(kept)
        for at in range(self.binding_count):
            self.order[at] = <void*>self.bindings[at]
        self.use(0)
        return 0

    cdef void use(self, int at) noexcept nogil:
        cdef void* bound = self.order[at]
        memmove(&self.order[1], &self.order[0], at * sizeof(void*))
        self.order[0] = bound
        self.ports, self.kernel = (<Bound>bound).ports, (<Bound>bound).kernel
        self.brief = (<Bound>bound).brief
        self.fixed = self.kernel != NULL and (<Bound>bound).sizes is None
        self.call.inputs = (<Bound>bound).arrays
        self.call.outputs = self.call.inputs + self.call.input_count

    cdef inline bint stays(self) noexcept nogil:
        """Whether every tensor is as it was after the last launch, so that `compute` suffices. It counts the writes."""
        cdef const TensorState* tensor
        cdef int index
        if not self.settled:
            return False
        for index in range(self.call.input_count + self.call.output_count):
            tensor = self.ports[index].tensor[0]
            if tensor == NULL or tensor.array.data != self.call.inputs[index].data:
                return False
            if not same_type(&tensor.array, &self.call.inputs[index]):
                return False
            if index >= self.call.input_count:
                if tensor.buffer.read_only:
                    return False
                tensor.buffer.version += 1
            elif self.ports[index].watch and not unchanged(self.ports[index].watch, tensor):
                return False
        return True

    cdef inline bint inputs_fit(self) noexcept nogil:
        self.settled = False
        if self.fixed and take_inputs(self.call.inputs, self.ports, self.call.input_count, True):
            return True
        return self.find_binding()

    cdef inline bint is_bound(self) noexcept nogil:
        """To a kernel, for its present inputs."""
        return self.kernel != NULL and self.inputs_fit()

    cdef bint find_binding(self) noexcept nogil:
        cdef int at
        for at in range(self.binding_count):
            if not (<Bound>self.order[at]).guarded or (<Bound>self.order[at]).fits(True):
                if at:
                    self.use(at)
                return True
        return False

    cdef inline bint clashes(self, int index, const TensorState* tensor) noexcept nogil:
        """Whether writing an output into this tensor would destroy an input, or another output."""
        cdef const Array* wanted = &self.call.outputs[index]
        cdef const Array* other
        cdef char* start = <char*>tensor.array.data
        cdef char* end = start + max(nbytes(wanted), nbytes(&tensor.array))
        cdef int allowed = self.ports[self.call.input_count + index].in_place
        cdef int at
        for at in range(self.call.input_count + self.call.output_count):
            other = &self.call.inputs[at]
            if other == wanted or other.data == NULL or other.size == 0:
                continue
            if <char*>other.data < end and start < <char*>other.data + nbytes(other):
                if at >= self.call.input_count or not (allowed == at or allowed == ANY_INPUT):
                    return True
                if other.data != start or other.size != wanted.size or other.dtype != wanted.dtype:
                    return True
        return False

    cdef int allocate(self, int index) noexcept:
        """The slow way to an output's memory."""
        cdef Blob blob = <Blob>self.outputs[index]
        cdef Former former = former_of(blob)
        self.displaced.append(former)
        if blob.tensor == NULL:
            blob.reset(Tensor.__new__(Tensor))
        cdef Tensor tensor = <Tensor>blob.content
        if self.clashes(index, &tensor.impl.state):
            tensor.impl.attach(None, 0)
        try:
            tensor.impl.prepare(&self.call.outputs[index])
        except MemoryError:
            former.swap()
            return out_of_memory(&self.call, nbytes(&self.call.outputs[index]))
        return OK

    cdef inline int place(self, int index) noexcept nogil:
        """Gives an output its shape and memory."""
        cdef Port* port = &self.ports[self.call.input_count + index]
        cdef Array* output = &self.call.outputs[index]
        cdef TensorState** tensor = port.tensor
        if tensor[0] == NULL or self.clashes(index, tensor[0]) or not prepare_in_place(tensor[0], output):
            self.call.context.displaced = True
            with gil:
                if self.allocate(index):
                    return FAILED
        output.data = tensor[0].array.data
        port.sized = True
        if port.updates >= 0 and output.size and output.data != self.call.inputs[port.updates].data:
            self.settled = False
            memcpy(output.data, self.call.inputs[port.updates].data,
                   min(nbytes(output), nbytes(&self.call.inputs[port.updates])))
        return OK

    cdef int launch(self, Context* context) noexcept nogil:
        cdef Port* ports = self.ports + self.call.input_count
        cdef int index, status = OK
        self.call.context, self.settled = context, self.fixed
        for index in range(self.call.output_count):
            self.call.outputs[index].data, ports[index].sized = NULL, False
        for index in range(self.call.output_count):
            if status == OK and not ports[index].open_axes:
                status = self.place(index)
        for index in range(self.call.input_count + self.call.output_count):
            self.settled &= self.call.inputs[index].data != NULL
        if status == OK:
            status = self.compute(context)
        for index in range(self.call.output_count):
            if status == OK and not ports[index].sized:
                status = fail(&self.call, -1, "the kernel gave output %lld no size", index, 0)
        if context.displaced:
            context.displaced = False
            with gil:
                self.displaced.clear()
        return status

    cdef inline int compute(self, Context* context) noexcept nogil:
        self.call.context = context
        cdef int status = (<Kernel>self.kernel).run(&self.call)
        if context.temporaries:
            free_temporaries(context)
        if context.reserve:
            context.reserve.asked = 0
        return status


cdef int size_output(Call* call, int index, const int64_t* sizes) noexcept nogil:
    cdef Port* port = &(<Step>call.step).ports[call.input_count + index]
    cdef Array* output = &call.outputs[index]
    cdef int64_t before = output.size
    cdef int axis
    for axis in range(MAX_RANK):
        if port.open_axes >> axis & 1:
            output.shape[axis] = sizes[0]
            sizes += 1
    if not count_items(output):
        return fail(call, -1, "output %lld would have a negative size, or too many elements", index, 0)
    if port.sized and output.size <= before:
        (<Step>call.step).tensors[call.input_count + index][0].array = output[0]
        return OK
    return (<Step>call.step).place(index)


# The steps of one call: from `begin` up to `end`, so many times.
cdef struct Span:
    Py_ssize_t begin, end
    Py_ssize_t at
    int64_t times
    double* clocks  # NULL, or as for `run_timed`
    double started  # the step `at`


cdef inline void advance(Span* span) noexcept nogil:
    cdef double* clock
    cdef double now
    if span.clocks:
        clock, now = span.clocks + 3 * span.at, cpu.now()
        clock[0], span.started = now - span.started, now
        clock[1] += clock[0]
        clock[2] += 1
    span.at += 1
    if span.at == span.end:
        span.at, span.times = span.begin, span.times - 1


include "lookahead.pxi"
include "signals.pxi"


@cython.final
cdef class Program:
    """Program(steps, flush_denormals=False, keeps_temporaries=False, runs_cold=False).

    One thread at a time may run it, or touch its blobs. It `runs_cold` if a run reads more than the cache holds.
    """

    cdef readonly tuple steps
    cdef void** order
    cdef Py_ssize_t count
    cdef bint flush, keeps_temporaries, runs_cold
    cdef Reserve reserve
    cdef Signals signals
    cdef int64_t running  # the generation in which the current run began, or 0

    def __cinit__(self, steps, bint flush_denormals=False, bint keeps_temporaries=False, bint runs_cold=False):
        self.steps, self.flush, self.keeps_temporaries = tuple(steps), flush_denormals, keeps_temporaries
        self.runs_cold, self.signals = runs_cold, Signals()
        self.order = <void**>zeroed(len(self.steps), sizeof(void*))
        for step in self.steps:
            self.order[self.count] = <void*><Step?>step
            self.count += 1

    def __dealloc__(self):
        PyMem_Free(self.order)
        cpu.release(self.reserve.memory)

    def run(self, int64_t times=1):
        self.execute(Span(0, self.count, 0, times, NULL, 0))

    def run_timed(self, Py_ssize_t begin, Py_ssize_t end, double[:, ::1] clocks not None):
        """Runs some steps. Each has a row in `clocks`: its last seconds, their sum, and the number of its runs."""
        if not 0 <= begin <= end <= self.count or clocks.shape[0] != self.count or clocks.shape[1] != 3:
            raise ValueError("the steps or the clocks don't fit the program")
        self.execute(Span(begin, end, begin, 1, &clocks[0, 0], cpu.now()))

    cdef inline int enter(self) except -1:
        if self.running == generation:
            raise RuntimeError("the net is already running")
        self.running, self.signals.overtaken = generation, False
        return 0

    cdef inline void prepare(self, Context* context) noexcept nogil:
        context.temporaries, context.failures, context.displaced, context.no_memory = NULL, 0, False, False
        context.reserve = &self.reserve if self.keeps_temporaries else NULL
        context.message[0] = 0

    cdef int execute(self, Span span) except -1:
        cdef Context context
        self.enter()
        counted = None  # until a step needs Python
        try:
            while span.times > 0 and span.begin < span.end:
                self.prepare(&context)
                if (<Step>self.order[span.at]).kernel:  # or it might wait for the GIL for nothing
                    self.run_kernels(&context, &span)
                    self.signals.check()
                    if span.times == 0:
                        break
                if counted is None:
                    counted = CountedArrays()
                    counted.__enter__()
                self.attend_or_explain(<Step>self.order[span.at], &context)
                self.signals.check()
                advance(&span)
        finally:
            self.running = 0
            if counted is not None:
                counted.__exit__()
        return 0

    cdef inline int run_kernels(self, Context* context, Span* span) except -1:
        """The first few brief ones keep the GIL: a thread that waits for it would take far longer to give it back."""
        if (<Step>self.order[span.at]).brief:
            self.run_bound(context, span, True)
        if span.times > 0 and not context.failures and (<Step>self.order[span.at]).kernel:
            self.run_without_gil(context, span)
        return 0

    cdef inline int run_without_gil(self, Context* context, Span* span) except -1:
        """Beside other runs it counts as a call of the pool, so that they leave it a core between its jobs too."""
        global runs_in_c
        share = ThreadShare() if runs_in_c > 0 else None
        if share is not None:
            share.__enter__()
        runs_in_c += 1
        with nogil:
            self.run_bound(context, span, False)
        runs_in_c -= 1
        if share is not None:
            share.__exit__(None, None, None)
        return 0

    cdef void run_bound(self, Context* context, Span* span, bint has_gil) noexcept nogil:
        """Runs until the end, a step that needs Python or must not hold the GIL, or the time to poll for signals."""
        cdef int64_t work = 0
        cdef void* step
        cdef bint stays
        self.signals.begin(self.flush, True)
        while span.times > 0:
            step = self.signals.step = self.order[span.at]
            if self.runs_cold:
                look_ahead(self.order + span.at, span.end - span.at)
            stays = (<Step>step).stays()
            if not stays and not (<Step>step).is_bound():
                break
            work += STEP_WORK + (<Step>step).call.inputs[0].size + (<Step>step).call.outputs[0].size
            if has_gil and (work > MOST_WORK_WITH_GIL or not (<Step>step).brief):
                break
            if work > WORK_BETWEEN_CLOCKS:
                self.signals.start_clock()
            if (<Step>step).compute(context) if stays else (<Step>step).launch(context):
                break
            advance(span)
            if work > WORK_BETWEEN_CLOCKS:
                work = 0
                if self.signals.are_due():
                    break
        self.signals.end()

    cdef int attend_or_explain(self, Step step, Context* context) except -1:
        try:
            return self.attend(step, context)
        except Exception as error:
            raise step.binder.explain(error) from error.__cause__

    cdef int attend(self, Step step, Context* context) except -1:
        """Does the step that `run_bound` stopped at, or raises its failure."""
        cdef bint again = self.signals.overtaken
        if again:
            self.signals.overtaken, context.failures = False, 0
        if not context.failures:
            if not step.inputs_fit():
                step.bind()
            if step.kernel == NULL:
                (<Bound>step.order[0]).action(step.inputs, step.outputs)
                return 0
            with nogil:
                self.signals.step = <void*>step
                self.signals.begin(self.flush, not again)
                step.launch(context)
                self.signals.end()
            if self.signals.overtaken:
                self.signals.settle()
                return self.attend(step, context)
        if context.failures and self.signals.raised is None:
            message = context.message.decode(errors="replace")
            raise exhausted(message) if context.no_memory else KernelError(message, context.culprit)
        return 0


include "branches.pxi"
