"""Calls the operators of a library that was built against include/caffe_lite/operator.h, and serves them."""

import numpy as np

cimport cython
from cpython.buffer cimport PyBUF_WRITE
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy, memset

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport Array
from caffe_lite._ext.kernel cimport (
    FAILED, MESSAGE_SIZE, OK, Call, Kernel, first_failure, size_output, temporary,
)
from caffe_lite._ext.tensor_impl cimport dtype_code, dtype_of

from caffe_lite._ext.tensor_impl import DTYPES


cdef extern from "../../include/caffe_lite/operator.h" nogil:
    enum:
        CFL_ABI_VERSION, CFL_CPU, CFL_GPU, CFL_MAX_RANK, CFL_UNKNOWN
        CFL_INT, CFL_FLOAT, CFL_STRING, CFL_INTS, CFL_FLOATS, CFL_TENSOR
    ctypedef struct cfl_tensor:
        void* data
        int64_t size
        int32_t dtype, device, rank
        int64_t shape[16]
    ctypedef struct cfl_value:
        int32_t kind
        int64_t i
        double f
        const char* s
        const int64_t* ints
        const double* floats
        int64_t count
        const cfl_tensor* tensor
    ctypedef struct cfl_argument:
        const char* name
        const char* doc
        cfl_value value
        int32_t required
    ctypedef struct cfl_call:
        const void* services
        int32_t input_count, output_count
        const cfl_tensor* inputs
        cfl_tensor* outputs
        const cfl_value* arguments
    ctypedef int (*cfl_function)(cfl_call*) noexcept
    ctypedef int (*cfl_part)(cfl_call*, void*, int64_t, int64_t) noexcept
    ctypedef struct cfl_services:
        int (*fail)(cfl_call*, const char*) noexcept
        int (*size_output)(cfl_call*, int32_t, const int64_t*) noexcept
        int (*temporary)(cfl_call*, cfl_tensor*) noexcept
        int (*copy)(cfl_call*, const cfl_tensor*, const cfl_tensor*) noexcept
        int (*parallel)(cfl_call*, int64_t, int64_t, cfl_part, void*) noexcept
        int (*launch)(cfl_call*, const char*, int64_t, int64_t, const cfl_value*, int32_t) noexcept
    ctypedef struct cfl_operator:
        const char* name
        const char* doc
        const char* inputs
        const char* outputs
        const cfl_argument* arguments
        uint32_t dtypes
        cfl_function infer, cpu, gpu
        int64_t (*flops)(cfl_call*) noexcept
        const char* gradient_of
        const char* const* changes
        int32_t has_effects
    ctypedef struct cfl_library:
        int32_t abi_version, count
        const cfl_operator* const* operators

include "plugin_services.pxi"

KINDS = {CFL_INT: "int", CFL_FLOAT: "float", CFL_STRING: "str", CFL_INTS: "tuple[int, ...]",
         CFL_FLOATS: "tuple[float, ...]"}


cdef str text(const char* letters):
    return letters.decode(errors="replace") if letters else ""


@cython.final
cdef class Entry:
    """One operator's description."""

    cdef const cfl_operator* operator
    cdef readonly str name, doc, inputs, outputs, gradient_of
    cdef readonly list arguments  # (name, doc, kind, default, required)
    cdef readonly list dtypes, changes
    cdef readonly bint has_infer, has_gpu, has_effects


cdef Entry entry_of(const cfl_operator* operator):
    cdef Entry entry = Entry()
    cdef const cfl_argument* argument = operator.arguments
    entry.operator, entry.name, entry.doc = operator, text(operator.name), text(operator.doc)
    entry.inputs, entry.outputs = text(operator.inputs), text(operator.outputs)
    entry.gradient_of, entry.has_effects = text(operator.gradient_of), operator.has_effects != 0
    entry.has_infer, entry.has_gpu = operator.infer != NULL, operator.gpu != NULL
    entry.dtypes = [dtype for code, dtype in DTYPES.items() if (operator.dtypes or 2) >> code & 1 and ITEMSIZES[code]]
    entry.arguments, entry.changes = [], []
    if operator.cpu == NULL:
        raise ValueError(f"operator {entry.name!r} has no cpu function")
    while operator.changes and operator.changes[len(entry.changes)]:
        entry.changes.append(text(operator.changes[len(entry.changes)]))
    while argument and argument.name:
        if argument.value.kind not in KINDS:
            raise ValueError(f"argument {text(argument.name)!r} of operator {entry.name!r} has no valid kind")
        defaults = {CFL_INT: argument.value.i, CFL_FLOAT: argument.value.f, CFL_STRING: text(argument.value.s)}
        entry.arguments.append((text(argument.name), text(argument.doc), KINDS[argument.value.kind],
                                defaults.get(argument.value.kind, ()), argument.required != 0))
        argument += 1
    return entry


def entries(size_t address):
    """The operators of the cfl_library at this address."""
    cdef const cfl_library* library = <const cfl_library*>address
    if library.abi_version != CFL_ABI_VERSION:
        raise ValueError(f"it was built for ABI version {library.abi_version}, but this caffe_lite has version "
                         f"{CFL_ABI_VERSION}; build it again")
    return [entry_of(library.operators[index]) for index in range(library.count)]


@cython.final
cdef class Function(Kernel):
    """Function(entry, values): an operator with its arguments' values. As a Kernel it calls the `cpu` function."""

    cdef const cfl_operator* operator
    cdef cfl_value* values
    cdef list held  # what `values` points into

    def __cinit__(self, Entry entry not None, values):
        cdef cfl_value* value
        if entry.operator == NULL or len(values) != len(entry.arguments):
            raise ValueError("the values don't fit the operator")
        self.operator, self.held = entry.operator, []
        self.values = <cfl_value*>zeroed(self.held, len(values) * sizeof(cfl_value))
        for index, given in enumerate(values):
            value = &self.values[index]
            value.kind = self.operator.arguments[index].value.kind
            if value.kind == CFL_INT:
                value.i = given
            elif value.kind == CFL_FLOAT:
                value.f = given
            elif value.kind == CFL_STRING:
                letters = np.frombuffer(given.encode() + b"\0", np.uint8)
                value.s, value.count = <char*>kept(self.held, letters), len(letters) - 1
            elif value.kind == CFL_INTS:
                value.ints, value.count = <int64_t*>kept(self.held, np.array(given, np.int64)), len(given)
            else:
                value.floats, value.count = <double*>kept(self.held, np.array(given, np.float64)), len(given)

    cdef void begin(self, Invocation* invocation, cfl_tensor* tensors, int inputs, int outputs) noexcept nogil:
        memset(invocation, 0, sizeof(Invocation))
        invocation.call.services, invocation.call.arguments = &SERVICES, self.values
        invocation.call.inputs, invocation.call.input_count = tensors, inputs
        invocation.call.outputs, invocation.call.output_count = tensors + inputs, outputs

    cdef list describe(self, Invocation* invocation, inputs, outputs):
        """Begins a call on Specs; the result holds its memory."""
        specs, held = [*inputs, *outputs], []
        cdef cfl_tensor* tensors = <cfl_tensor*>zeroed(held, len(specs) * sizeof(cfl_tensor))
        for index, spec in enumerate(specs):
            set_spec(&tensors[index], spec)
        self.begin(invocation, tensors, len(inputs), len(outputs))
        return held

    def infer(self, inputs, outputs):
        """Each output's dimensions and dtype, starting from those given."""
        cdef Invocation invocation
        _held = self.describe(&invocation, inputs, outputs)
        raise_failure(&invocation, self.operator.infer(&invocation.call))
        return [layout_of(&invocation.call.outputs[index]) for index in range(len(outputs))]

    def flops(self, inputs, outputs):
        cdef Invocation invocation
        _held = self.describe(&invocation, inputs, outputs)
        return max(0, self.operator.flops(&invocation.call)) if self.operator.flops else 0

    def record(self, recorder, inputs, outputs):
        """Calls the `gpu` function. The recorder gives handles for Specs, and takes the launches and copies."""
        cdef Invocation invocation
        cdef cfl_tensor* tensor
        held = self.describe(&invocation, inputs, outputs)
        invocation.recorder, invocation.held = <void*>recorder, <void*>held
        for index, spec in enumerate([*inputs, *outputs]):
            tensor = <cfl_tensor*>&invocation.call.inputs[index]
            tensor.device, tensor.data = CFL_GPU, <void*><size_t>recorder.handle(spec)
        raise_failure(&invocation, self.operator.gpu(&invocation.call))

    cdef int run(self, Call* call) noexcept nogil:
        cdef Invocation invocation
        cdef int index, count = call.input_count + call.output_count
        cdef cfl_tensor* tensors = <cfl_tensor*>temporary(call, count, sizeof(cfl_tensor))
        if tensors == NULL:
            return FAILED
        for index in range(call.input_count):
            set_array(&tensors[index], &call.inputs[index])
        for index in range(call.output_count):
            set_array(&tensors[call.input_count + index], &call.outputs[index])
        self.begin(&invocation, tensors, call.input_count, call.output_count)
        invocation.running, invocation.kernel = call, <void*>self
        if not has_failed(&invocation, self.operator.cpu(&invocation.call)) and not call.context.failures:
            return OK
        if first_failure(call, -1):
            memcpy(call.context.message, invocation.message, MESSAGE_SIZE)
        return FAILED

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef Parts* parts = <Parts*>shared
        return has_failed(parts.invocation, parts.part(&parts.invocation.call, parts.shared, begin, end))
