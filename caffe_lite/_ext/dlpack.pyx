"""DLPack, in both directions. The structs are those of its version 1, and of the unversioned form before that."""

import numpy as np

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New, PyCapsule_SetName
from cpython.ref cimport Py_DECREF, Py_INCREF, PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from caffe_lite._ext.array cimport BYTES, MAX_RANK
from caffe_lite._ext.tensor cimport Tensor


cdef extern from "Python.h":
    int Py_IsInitialized() nogil
    int capsule_is_valid "PyCapsule_IsValid"(PyObject* capsule, const char* name)
    void* capsule_pointer "PyCapsule_GetPointer"(PyObject* capsule, const char* name)

cdef struct DLTensor:
    char* data
    int32_t device_type, device_id
    int32_t ndim
    uint8_t code, bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides
    uint64_t byte_offset

cdef struct Unversioned:
    DLTensor tensor
    void* context
    void (*deleter)(Unversioned*) noexcept nogil

cdef struct Versioned:
    uint32_t major, minor
    void* context
    void (*deleter)(Versioned*) noexcept nogil
    uint64_t flags
    DLTensor tensor

cdef enum:
    READ_ONLY = 1
    IS_COPIED = 2

DEVICE_TYPES = {"cpu": 1, "cuda": 2, "hip": 10}
KINDS = {1: "cpu", 2: "cuda", 3: "cpu", 10: "hip", 11: "cpu", 13: "cuda"}  # pinned memory is the CPU's
CODES = {"i": 0, "u": 1, "f": 2, "b": 6}


def device_of(Tensor tensor not None):
    kind, _, index = tensor.device.partition(":")
    return DEVICE_TYPES[kind], int(index or 0)


@cython.final
cdef class Loan:
    """An exported tensor's description and memory. Its consumer holds one reference, through the deleter."""

    cdef Unversioned unversioned
    cdef Versioned versioned
    cdef int64_t shape[MAX_RANK]
    cdef int64_t strides[MAX_RANK]
    cdef object memory


cdef void end_loan(void* loan) noexcept nogil:
    if Py_IsInitialized():
        with gil:
            Py_DECREF(<object>loan)


cdef void delete_unversioned(Unversioned* managed) noexcept nogil:
    end_loan(managed.context)


cdef void delete_versioned(Versioned* managed) noexcept nogil:
    end_loan(managed.context)


cdef void drop_unused(PyObject* capsule) noexcept:
    """A consumer renames the capsule that it takes."""
    if capsule_is_valid(capsule, "dltensor"):
        delete_unversioned(<Unversioned*>capsule_pointer(capsule, "dltensor"))
    elif capsule_is_valid(capsule, "dltensor_versioned"):
        delete_versioned(<Versioned*>capsule_pointer(capsule, "dltensor_versioned"))


def export(Tensor tensor not None, max_version, dl_device, copy):
    """The capsule for `Tensor.__dlpack__`. A GPU's work is finished first, whatever the consumer's stream."""
    cdef bint versioned = max_version is not None and max_version[0] >= 1
    cdef Tensor given = tensor
    if tensor.dtype is None or tensor.impl.state.array.dtype == BYTES or (tensor.storage is None and tensor.size):
        raise BufferError(f"only allocated numbers can be exported, not {tensor.debug_string()}")
    if dl_device is not None and tuple(dl_device) != device_of(tensor):
        if copy is False or tuple(dl_device) != (DEVICE_TYPES["cpu"], 0):
            raise BufferError(f"a tensor on {tensor.device} cannot be exported to device {tuple(dl_device)}")
        tensor = tensor.to("cpu")
    elif copy:
        tensor = tensor.clone()
    cdef bint read_only = tensor.storage is not None and tensor.impl.state.buffer.read_only
    if read_only and not versioned:
        raise BufferError("a read-only tensor needs DLPack 1.0")
    if tensor.impl.gpu is not None:
        tensor.impl.gpu.synchronize()

    cdef Loan loan = Loan()
    cdef DLTensor* described = &loan.unversioned.tensor
    loan.memory = tensor.storage and tensor.storage.window(0, 0)
    for axis, (size, stride) in enumerate(zip(tensor.shape, tensor.strides)):
        loan.shape[axis], loan.strides[axis] = size, stride
    described.data, described.ndim = <char*>tensor.impl.state.array.data, tensor.ndim
    described.device_type, described.device_id = device_of(tensor)
    described.code, described.bits, described.lanes = CODES[tensor.dtype.kind], 8 * tensor.itemsize, 1
    described.shape, described.strides = loan.shape, loan.strides
    loan.unversioned.context, loan.unversioned.deleter = <void*>loan, delete_unversioned
    flags = READ_ONLY * read_only | IS_COPIED * (tensor is not given)
    loan.versioned = Versioned(1, 0, <void*>loan, delete_versioned, flags, described[0])
    if versioned:
        capsule = PyCapsule_New(&loan.versioned, "dltensor_versioned", <void (*)(object) noexcept>drop_unused)
    else:
        capsule = PyCapsule_New(&loan.unversioned, "dltensor", <void (*)(object) noexcept>drop_unused)
    Py_INCREF(loan)
    return capsule


@cython.final
cdef class Taken:
    """Taken(capsule): another library's tensor, which is given back when this goes."""

    cdef Unversioned* unversioned
    cdef Versioned* versioned
    cdef readonly size_t address
    cdef readonly tuple shape, strides  # the strides are in bytes, or None
    cdef readonly object dtype
    cdef readonly str device
    cdef readonly bint read_only

    def __cinit__(self, capsule):
        if PyCapsule_IsValid(capsule, "dltensor"):
            self.unversioned = <Unversioned*>PyCapsule_GetPointer(capsule, "dltensor")
            PyCapsule_SetName(capsule, "used_dltensor")
            self.read(&self.unversioned.tensor)
        elif PyCapsule_IsValid(capsule, "dltensor_versioned"):
            self.versioned = <Versioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
            PyCapsule_SetName(capsule, "used_dltensor_versioned")
            if self.versioned.major != 1:
                raise BufferError(f"the tensor is in DLPack {self.versioned.major}, and caffe_lite knows version 1")
            self.read_only = self.versioned.flags & READ_ONLY
            self.read(&self.versioned.tensor)
        else:
            raise TypeError(f"{type(capsule).__name__} is not an unused DLPack capsule, and has no __dlpack__")

    cdef int read(self, const DLTensor* tensor) except -1:
        letters = [letter for letter, code in CODES.items() if code == tensor.code]
        if not letters or tensor.lanes != 1 or tensor.bits not in (8, 16, 32, 64):
            raise TypeError(f"no tensor holds DLPack's type {tensor.code} of {tensor.bits} bits")
        self.dtype = np.dtype(f"{letters[0]}{tensor.bits // 8}")
        self.device = device_named(tensor.device_type, tensor.device_id)
        self.address = <size_t>tensor.data + tensor.byte_offset
        self.shape = tuple([tensor.shape[axis] for axis in range(tensor.ndim)])
        if tensor.strides:
            self.strides = tuple([tensor.strides[axis] * (tensor.bits // 8) for axis in range(tensor.ndim)])
        return 0

    def __dealloc__(self):
        if self.unversioned and self.unversioned.deleter:
            self.unversioned.deleter(self.unversioned)
        if self.versioned and self.versioned.deleter:
            self.versioned.deleter(self.versioned)


cpdef str device_named(int device_type, int index):
    if device_type not in KINDS:
        raise BufferError(f"caffe_lite has no device of DLPack's type {device_type}")
    return "cpu" if KINDS[device_type] == "cpu" else f"{KINDS[device_type]}:{index}"
