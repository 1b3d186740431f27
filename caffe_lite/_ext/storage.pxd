from libc.stdint cimport int64_t, uint64_t

from caffe_lite._ext.array cimport Array

cdef struct Buffer:
    char* data
    int64_t nbytes
    uint64_t version
    int64_t outside_writers  # live writable views, and owners that may write, which `version` cannot see
    bint read_only


cdef class Storage:
    cdef Buffer buffer
    cdef readonly str device
    cdef object gpu  # None on the CPU
    cdef object owner  # keeps borrowed memory alive; None when the memory is this object's own
    cdef object strings  # the object array behind a bytes tensor
    cdef dict derived
    cdef uint64_t derived_version
    cdef object view(self, const Array* items, dtype, bint writable)


cpdef str device_name(device)
cdef object gpu_named(str name)
cdef Storage on_host(int64_t nbytes)
cdef Storage borrowed(size_t address, int64_t nbytes, owner, bint read_only, gpu)
cdef Storage holding_strings(strings)
