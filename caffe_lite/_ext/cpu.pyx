"""The one extension that the C kernels and the thread pool are linked into; the others cimport it."""

import operator
import os

from caffe_lite._ext import containers

cimport cython
from libc.stdint cimport uint64_t

include "numpy_api.pxi"
include "memory.pxi"


cdef extern from "pool.h" nogil:
    enum: CL_MAX_THREADS
    void cl_pool_init()
    void cl_set_threads(int count)
    int cl_set_call_threads(int count)
    int cl_threads()
    int cl_parallel(int64_t count, Task task, void* context)
    void cl_set_poll(Poll poll, void* context)
    void* cl_scratch(size_t nbytes)
    int64_t cl_take_ticket(int64_t* counter)
    void* cl_allocate(size_t nbytes)
    void cl_free(void* memory)
    double cl_now()
    uint64_t cl_get_float_mode()
    void cl_set_float_mode(uint64_t mode)
    uint64_t cl_flushing_denormals(uint64_t mode)

cdef extern from "chain.h" nogil:
    int cl_run_chain(const void* links, int count, const void* images)

cdef extern from "division.h":
    void cl_observe_divisions(void (*observer)(double total, double busiest) noexcept nogil)

cdef extern from "dispatch.h":
    const char* cl_usable_isa(int index)
    int cl_has_bfloat_products()
    int cl_has_separate_adders()
    const void* cl_find_table(const char* isa, const char* topic)


def usable_isas():
    """The instruction sets that this build has and this CPU runs, best first."""
    names = []
    while cl_usable_isa(len(names)) != NULL:
        names.append(cl_usable_isa(len(names)).decode())
    return names


def checked_threads(count):
    if not 1 <= operator.index(count) <= CL_MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {CL_MAX_THREADS}, not {count}")
    return operator.index(count)


def set_num_threads(count):
    """Sets how many threads, the caller included, may work on one operator. Calls at once share them."""
    cl_set_threads(checked_threads(count))


def get_num_threads():
    """How many threads, the caller included, may work on one operator."""
    return cl_threads()


@cython.final
@cython.freelist(8)
cdef class ThreadShare:
    """ThreadShare(count=None), for `with`: a call that takes up to so many threads, and leaves others their share."""

    cdef int count, before

    def __cinit__(self, count=None):
        self.count = cl_threads() if count is None else checked_threads(count)

    def __enter__(self):
        self.before = cl_set_call_threads(self.count)

    def __exit__(self, kind, error, traceback):
        cl_set_call_threads(self.before)


def usable_cores():
    """Those that the process may run on, or as many as its container's quota of CPU time is worth."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, min(containers.core_limits(), default=cores))


cdef default_threads():
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    return usable_cores()


ISA = os.environ.get("CAFFE_LITE_ISA", "").lower() or usable_isas()[0]
if ISA not in usable_isas():
    raise ImportError(f"CAFFE_LITE_ISA is {ISA!r}, but this machine runs only {', '.join(usable_isas())}")
cl_pool_init()
cl_set_threads(min(default_threads(), CL_MAX_THREADS))


cdef list divisions = None


cdef void note_division(double total, double busiest) noexcept nogil:
    with gil:
        if divisions is not None:
            divisions.append((total, busiest))


def record_divisions(list found):
    """For tests: has the C kernels' jobs add what kernels/division.h tells of them. None ends that."""
    global divisions
    divisions = found
    if found is None:
        cl_observe_divisions(NULL)
    else:
        cl_observe_divisions(note_division)


def has_separate_adders():
    return cl_has_separate_adders() != 0


def has_bfloat_products():
    """Whether the chosen instruction set multiplies bfloat16s."""
    return ISA == "avx512" and cl_has_bfloat_products() != 0


cdef const void* table(const char* topic) except NULL:
    cdef const void* found = cl_find_table(ISA.encode(), topic)
    if found == NULL:
        raise ImportError(f"no {ISA} kernels for {topic.decode()}")
    return found


cdef int parallel(int64_t count, Task task, void* context) noexcept nogil:
    return cl_parallel(count, task, context)


cdef void set_poll(Poll poll, void* context) noexcept nogil:
    cl_set_poll(poll, context)


cdef int threads() noexcept nogil:
    return cl_threads()


cdef int set_call_threads(int count) noexcept nogil:
    return cl_set_call_threads(count)


cdef void* scratch(size_t nbytes) noexcept nogil:
    return cl_scratch(nbytes)


cdef int64_t take_ticket(int64_t* counter) noexcept nogil:
    return cl_take_ticket(counter)


cdef void* allocate(size_t nbytes) noexcept nogil:
    return cl_allocate(nbytes)


cdef void release(void* memory) noexcept nogil:
    cl_free(memory)


cdef double now() noexcept nogil:
    return cl_now()


cdef unsigned long long flush_denormals() noexcept nogil:
    cdef uint64_t mode = cl_get_float_mode()
    cl_set_float_mode(cl_flushing_denormals(mode))
    return mode


cdef unsigned long long float_mode() noexcept nogil:
    return cl_get_float_mode()


cdef void restore_float_mode(unsigned long long mode) noexcept nogil:
    cl_set_float_mode(mode)


cdef int run_chain(const void* links, int count, const void* images) noexcept nogil:
    return cl_run_chain(links, count, images)
