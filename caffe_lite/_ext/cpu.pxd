from libc.stdint cimport int64_t

from caffe_lite._ext.array cimport Array

ctypedef int (*Task)(void* context, int64_t index) noexcept nogil
ctypedef int (*Poll)(void* context) noexcept nogil

# The chosen instruction set's table from kernels/isa/<topic>.c.
cdef const void* table(const char* topic) except NULL

# See pool.h and platform.h.
cdef int parallel(int64_t count, Task task, void* context) noexcept nogil
cdef void set_poll(Poll poll, void* context) noexcept nogil
cdef int threads() noexcept nogil
cdef int set_call_threads(int count) noexcept nogil
cdef void* scratch(size_t nbytes) noexcept nogil
cdef int64_t take_ticket(int64_t* counter) noexcept nogil
cdef void* allocate(size_t nbytes) noexcept nogil
cdef void release(void* memory) noexcept nogil
cdef double now() noexcept nogil

# Starts flushing denormals, and returns the mode to restore.
cdef unsigned long long flush_denormals() noexcept nogil
cdef unsigned long long float_mode() noexcept nogil
cdef void restore_float_mode(unsigned long long mode) noexcept nogil

# See chain.h.
cdef int run_chain(const void* links, int count, const void* images) noexcept nogil

# NumPy arrays of an Array's shape: on new memory, or on its own, which is not NULL and which `base` keeps alive.
cdef object empty_array(const Array* like, dtype)
cdef object array_on(const Array* items, dtype, bint writable, base)
# Of an ndarray. `read_layout` sets the rank and the shape, or gives False for one that a tensor cannot lie on.
cdef void* data_of(array) noexcept
cdef bint is_writable(array) noexcept
cdef bint read_layout(array, Array* layout) noexcept


cdef extern from "platform.h" nogil:
    void prefetch_bytes "cl_prefetch_bytes"(const void* start, size_t nbytes)
