# What an operator's CPU loop is written against.
from libc.stdint cimport int64_t
from libc.stdio cimport snprintf

from caffe_lite._ext.array cimport Array

# What `run` returns. Anything but OK comes from `fail`, `out_of_memory` or a helper below.
cdef enum:
    OK = 0
    FAILED = 1

cdef enum:
    MESSAGE_SIZE = 240

# Memory for temporaries that lasts from step to step, so that its pages are not faulted in each time.
cdef struct Reserve:
    char* memory
    int64_t nbytes
    int64_t asked  # by the current step

# The state of one thread's run through a program.
cdef struct Context:
    void* temporaries  # those that the reserve had no room for
    Reserve* reserve  # may be NULL
    int64_t failures
    bint displaced  # an output moved to new memory during this step
    bint no_memory
    int culprit
    char message[MESSAGE_SIZE]

# One run of a kernel. The shapes and dtypes are those that `infer` accepted and gave.
cdef struct Call:
    Array* inputs
    Array* outputs
    int input_count
    int output_count
    Context* context
    int (*size_output)(Call* call, int index, const int64_t* sizes) noexcept nogil
    void* step


cdef class Sized:
    cdef int link(self, int64_t* field, size) except -1
    cdef void reshape(self) noexcept nogil


cdef class Kernel(Sized):
    cdef int run(self, Call* call) noexcept nogil
    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil
    cdef int split(self, Call* call, void* shared, int64_t count, int64_t item_cost) noexcept nogil


cdef void* zeroed(Py_ssize_t count, size_t itemsize) except NULL
cdef bint first_failure(Call* call, int culprit) noexcept nogil
cdef int out_of_memory(Call* call, int64_t nbytes) noexcept nogil
cdef void* temporary(Call* call, int64_t count, int64_t itemsize) noexcept nogil
cdef void free_temporaries(Context* context) noexcept nogil


cdef inline int fail(Call* call, int culprit, const char* message, long long a, long long b) noexcept nogil:
    """Ends the run with an error about input `culprit` (-1 for none). The message takes a and b as %lld."""
    if first_failure(call, culprit):
        snprintf(call.context.message, MESSAGE_SIZE, message, a, b)
    return FAILED


cdef inline int size_output(Call* call, int index, const int64_t* sizes) noexcept nogil:
    """Allocates an output whose inferred shape has Nones, which `sizes` replaces in order.

    Only from `run`, not from `part`. A second call with smaller sizes keeps the data.
    """
    return call.size_output(call, index, sizes)


cdef inline int size_rows(Call* call, int index, int64_t size) noexcept nogil:
    """`size_output` for a shape with one None."""
    return call.size_output(call, index, &size)
