from libc.stdint cimport int64_t

from caffe_lite._ext.tensor_impl cimport TensorState

# What `update` finds.
cdef enum:
    REFUSED
    UNCHANGED
    CHANGED

cdef struct Instruction:
    int operation
    int a, b  # slots

cdef struct Source:
    int kind, input, position

cdef struct Link:
    int64_t* field
    int slot


cdef class SizeProgram:
    cdef size_t nbytes  # of the six arrays, which lie one after another
    cdef int64_t* slots  # the symbols, then one for each instruction
    cdef Link* links
    cdef void** owners
    cdef Source* sources
    cdef Instruction* instructions
    cdef int* results
    cdef int symbol_count, instruction_count, link_count, owner_count
    cdef bint valid  # the slots follow from the symbols, which pass the guards
    cdef SizeProgram outer
    cdef list kept
    cdef bint evaluate(self) noexcept nogil
    cdef int update(self, TensorState*** inputs) noexcept nogil
    cdef int64_t result(self, int index) noexcept nogil
    cdef void reshape_kernels(self) noexcept nogil
