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
    cdef int64_t* slots  # the symbols, then one for each instruction
    cdef Instruction* instructions
    cdef Source* sources
    cdef Link* links
    cdef int* results
    cdef void** owners
    cdef int symbol_count, instruction_count, link_count, owner_count
    cdef bint valid  # the slots follow from the symbols, which pass the guards
    cdef SizeProgram outer
    cdef list kept
    cdef bint evaluate(self) noexcept nogil
    cdef int update(self, TensorState*** inputs) noexcept nogil
    cdef int64_t result(self, int index) noexcept nogil
    cdef void reshape_kernels(self) noexcept nogil
