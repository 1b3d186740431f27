"""Kernel, the base of every compiled loop, and the services that a loop has while it runs."""

from cpython.mem cimport PyMem_Calloc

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


cdef list divisions = None


def record_splits(list found):
    """As `cpu.record_divisions`, for the jobs of `Kernel.split`."""
    global divisions
    divisions = found


cdef void note_division(int64_t count, int64_t chunk, int64_t item_cost) noexcept nogil:
    cdef int64_t tasks = (count + chunk - 1) // chunk, most = (tasks + cpu.threads() - 1) // cpu.threads() * chunk
    with gil:
        if divisions is not None:
            divisions.append((<double>count * item_cost, <double>min(most, count) * item_cost))


cdef class Sized:
    """Something whose sizes may change between runs, without Python."""

    cdef int link(self, int64_t* field, size) except -1:
        """Sets one of its fields to a size. If that is an expression, the field keeps following it.

        An expression that is taken as a plain number instead makes the step bind again whenever it changes.
        """
        field[0] = size if type(size) is int or not hasattr(size, "linked") else size.linked(self, <size_t>field)
        return 0

    cdef void reshape(self) noexcept nogil:
        """Derives whatever depends on the linked fields, after they have changed. `__init__` should call it too."""


cdef class Kernel(Sized):
    """A loop with its arguments bound. It trusts the checks of the operator's `infer`, and checks only data.

    The base class does nothing, which suits an operator whose outputs are all empty.
    """

    is_brief = False  # whether it takes a few nanoseconds for each item of its first output, and no more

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
        cdef int64_t tasks = 1
        if worth >= 2 and cpu.threads() > 1:
            tasks = <int64_t>min(worth, <double>(cpu.threads() * TASKS_PER_THREAD))
            if tasks > cpu.threads():  # as many for each
                tasks -= tasks % cpu.threads()
        cdef Split job = Split(<void*>self, call, shared, count, (count + tasks - 1) // tasks if tasks > 1 else count)
        if <void*>divisions != <void*>None:
            note_division(count, job.chunk, item_cost)
        if tasks == 1:
            return self.part(call, shared, 0, count)
        return cpu.parallel((count + job.chunk - 1) // job.chunk, run_part, &job)


cdef void* zeroed(Py_ssize_t count, size_t itemsize) except NULL:
    """An array for an object to keep, and to give to PyMem_Free."""
    cdef void* memory = PyMem_Calloc(count + 1, itemsize)
    if memory == NULL:
        raise MemoryError()
    return memory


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
