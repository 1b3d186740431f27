"""Kernel, the base of every compiled loop, and the services that a loop has while it runs."""

from caffe_lite._ext cimport cpu

# In the units of `item_cost`: about a nanosecond, or one item read and written.
cdef int64_t WORTH_A_TASK = 16384
cdef int64_t TASKS_PER_THREAD = 8


cdef struct Split:
    void* kernel
    Call* call
    void* shared
    int64_t count
    int64_t chunk


cdef int run_part(void* context, int64_t index) noexcept nogil:
    cdef Split* job = <Split*>context
    return (<Kernel>job.kernel).part(job.call, job.shared, index * job.chunk, min(job.count, (index + 1) * job.chunk))


cdef class Kernel:
    """A loop with its arguments bound. It trusts the checks of the operator's `infer`, and checks only data.

    The base class does nothing, which suits an operator whose outputs are all empty.
    """

    cdef int run(self, Call* call) noexcept nogil:
        return OK

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        """Does the items from `begin` up to `end` for `split`, on any thread."""
        return OK

    cdef int split(self, Call* call, void* shared, int64_t count, int64_t item_cost) noexcept nogil:
        """Calls `part` over `count` items, on the pool where the work is worth it."""
        cdef double worth = <double>count * item_cost / WORTH_A_TASK
        if count <= 0:
            return OK
        if worth < 2 or cpu.threads() == 1:
            return self.part(call, shared, 0, count)
        cdef int64_t tasks = <int64_t>min(worth, <double>(cpu.threads() * TASKS_PER_THREAD))
        cdef Split job = Split(<void*>self, call, shared, count, (count + tasks - 1) // tasks)
        return cpu.parallel((count + job.chunk - 1) // job.chunk, run_part, &job)


cdef bint first_failure(Call* call, int culprit) noexcept nogil:
    if cpu.take_ticket(&call.context.failures):
        return False
    call.context.culprit = culprit
    return True


cdef int out_of_memory(Call* call, int64_t nbytes) noexcept nogil:
    if first_failure(call, -1):
        call.context.no_memory = True
        snprintf(call.context.message, MESSAGE_SIZE, "cannot allocate %lld bytes", <long long>nbytes)
    return FAILED


cdef void* temporary(Call* call, int64_t count, int64_t itemsize) noexcept nogil:
    """Uninitialised memory that lasts until `run` returns; not for `part`, which has `cpu.scratch`.

    On NULL the error is set: return FAILED.
    """
    cdef int64_t limit = <int64_t>1 << 62
    cdef int64_t nbytes = count * itemsize if 0 <= count <= limit // max(itemsize, 1) else limit
    cdef Reserve* reserve = call.context.reserve
    cdef int64_t start
    if reserve and nbytes < limit - reserve.asked:
        start = reserve.asked
        reserve.asked += nbytes // 64 * 64 + 64
        if reserve.asked <= reserve.nbytes:
            return reserve.memory + start
    cdef void** block = <void**>cpu.allocate(nbytes + 64)
    if block == NULL:
        out_of_memory(call, nbytes)
        return NULL
    block[0] = call.context.temporaries
    call.context.temporaries = block
    return <char*>block + 64


cdef void free_temporaries(Context* context) noexcept nogil:
    """Also grows the reserve, if the step outgrew it."""
    cdef Reserve* reserve = context.reserve
    cdef void** block
    while context.temporaries != NULL:
        block = <void**>context.temporaries
        context.temporaries = block[0]
        cpu.release(block)
    if reserve and reserve.asked > reserve.nbytes and not context.failures:
        cpu.release(reserve.memory)
        reserve.memory = <char*>cpu.allocate(reserve.asked)
        reserve.nbytes = reserve.asked if reserve.memory else 0
