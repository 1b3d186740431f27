# The memory limit, and an allocator that holds NumPy's arrays to it.

from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from libc.stdint cimport SIZE_MAX, uint8_t
from libc.string cimport strcpy


cdef extern from "quota.h" nogil:
    void cl_set_memory_limit(int64_t nbytes)
    int64_t cl_memory_limit()
    int64_t cl_memory_in_use()
    bint cl_charge(size_t nbytes)
    void cl_refund(size_t nbytes)
    int64_t cl_physical_memory()


def set_memory_limit(int64_t nbytes):
    cl_set_memory_limit(nbytes)


def memory_limit():
    return cl_memory_limit()


def memory_in_use():
    return cl_memory_in_use()


def physical_memory():
    return cl_physical_memory()


# NumPy's PyDataMem_Handler.
cdef struct Handler:
    char name[127]
    uint8_t version
    void* context
    void* (*malloc)(void* context, size_t nbytes) noexcept
    void* (*calloc)(void* context, size_t count, size_t itemsize) noexcept
    void* (*realloc)(void* context, void* data, size_t nbytes) noexcept
    void (*free)(void* context, void* data, size_t nbytes) noexcept

ctypedef object (*SetHandler)(object handler)

cdef enum:
    HEADER = 16  # before an array's data, for its size, which NumPy doesn't always pass back

cdef Handler* usual = <Handler*>PyCapsule_GetPointer(
    <object>(<PyObject**>numpy_table[<int>DEFAULT_HANDLER])[0], "mem_handler")


cdef void* with_header(void* block, size_t nbytes) noexcept:
    if block == NULL:
        cl_refund(nbytes)
        return NULL
    (<size_t*>block)[0] = nbytes
    return <char*>block + HEADER


cdef void* counted_malloc(void* context, size_t nbytes) noexcept:
    return with_header(usual.malloc(context, nbytes + HEADER), nbytes) if cl_charge(nbytes) else NULL


cdef void* counted_calloc(void* context, size_t count, size_t itemsize) noexcept:
    if (itemsize and count > SIZE_MAX // itemsize) or not cl_charge(count * itemsize):
        return NULL
    return with_header(usual.calloc(context, count * itemsize + HEADER, 1), count * itemsize)


cdef void* counted_realloc(void* context, void* data, size_t nbytes) noexcept:
    cdef size_t* block = <size_t*>(<char*>data - HEADER) if data else NULL
    cdef size_t before = block[0] if block else 0
    data = with_header(usual.realloc(context, block, nbytes + HEADER), nbytes) if cl_charge(nbytes) else NULL
    if data:
        cl_refund(before)
    return data


cdef void counted_free(void* context, void* data, size_t nbytes) noexcept:
    cdef size_t* block
    if data:
        block = <size_t*>(<char*>data - HEADER)
        cl_refund(block[0])
        usual.free(context, block, block[0] + HEADER)


cdef Handler counting = usual[0]
strcpy(counting.name, "caffe_lite")
counting.malloc, counting.calloc = counted_malloc, counted_calloc
counting.realloc, counting.free = counted_realloc, counted_free
cdef object counting_capsule = PyCapsule_New(&counting, "mem_handler", NULL)
cdef SetHandler set_handler = <SetHandler>numpy_table[<int>SET_HANDLER]


cdef class CountedArrays:
    """The NumPy arrays that a thread makes within `with CountedArrays()` are held to the limit while they live."""

    cdef object before

    def __enter__(self):
        self.before = set_handler(counting_capsule)

    def __exit__(self, *_):
        if self.before is not None:
            set_handler(self.before)
