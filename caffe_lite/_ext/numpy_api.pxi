# NumPy's C functions, from its table, so that a build needs none of its headers.

from importlib import import_module

import numpy as np

from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport Py_INCREF

from caffe_lite._ext.array cimport MAX_RANK, Array

# The places in the table, the flags and an array's first fields are the same from 1.22 on.
cdef enum:
    NEW_FROM_DESCR = 94
    SET_BASE_OBJECT = 282
    SET_HANDLER = 304
    DEFAULT_HANDLER = 306
    CONTIGUOUS = 0x1
    WRITEABLE = 0x400

cdef struct ArrayFields:
    char* data
    int rank
    Py_ssize_t* shape
    Py_ssize_t* strides
    PyObject* base
    PyObject* dtype
    int flags

# Each takes over a reference: to the dtype, and to the base.
ctypedef object (*NewFromDescr)(object kind, object dtype, int rank, const Py_ssize_t* shape, const Py_ssize_t* strides,
                                void* data, int flags, PyObject* parent)
ctypedef int (*SetBaseObject)(object array, object base) except -1

cdef void** numpy_table = <void**>PyCapsule_GetPointer(
    import_module(f"numpy.{'core' if np.__version__.startswith('1.') else '_core'}._multiarray_umath")._ARRAY_API, NULL)
cdef object ndarray = np.ndarray


cdef object new_array(const Array* like, dtype, void* data, int flags):
    cdef Py_ssize_t shape[MAX_RANK]
    cdef int axis
    for axis in range(like.rank):
        shape[axis] = like.shape[axis]
        if shape[axis] != like.shape[axis]:
            raise ValueError(f"NumPy cannot hold a dimension of {like.shape[axis]}")
    Py_INCREF(dtype)
    return (<NewFromDescr>numpy_table[<int>NEW_FROM_DESCR])(ndarray, dtype, like.rank, shape, NULL, data, flags, NULL)


cdef object empty_array(const Array* like, dtype):
    return new_array(like, dtype, NULL, 0)


cdef inline const ArrayFields* fields_of(array) noexcept:
    return <const ArrayFields*>(<char*><void*>array + sizeof(PyObject))


cdef void* data_of(array) noexcept:
    return fields_of(array).data


cdef bint is_writable(array) noexcept:
    return (fields_of(array).flags & WRITEABLE) != 0


cdef bint read_layout(array, Array* layout) noexcept:
    cdef const ArrayFields* fields = fields_of(array)
    cdef int axis
    if fields.rank > MAX_RANK or not fields.flags & CONTIGUOUS:
        return False
    layout.rank = fields.rank
    for axis in range(fields.rank):
        layout.shape[axis] = fields.shape[axis]
    return True


cdef object array_on(const Array* items, dtype, bint writable, base):
    new = new_array(items, dtype, items.data, WRITEABLE if writable else 0)
    Py_INCREF(base)
    (<SetBaseObject>numpy_table[<int>SET_BASE_OBJECT])(new, base)
    return new
