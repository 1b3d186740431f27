"""The actions of the dataset family: functions of their arguments, then of the input and the output blobs.

They hold the GIL, because any column may be of strings. That also makes the objects here safe to share between threads,
as long as no Python runs between looking at one and changing it. Making an output may run Python.
"""

import numpy as np

from caffe_lite._ext.executor import KernelError
from caffe_lite._ext.memory import exhausted, require_objects, require_room

from codecs import BOM_UTF8

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_AsStringAndSize, PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Free
from cpython.ref cimport PyObject, Py_XDECREF, Py_XINCREF
from libc.errno cimport ERANGE, errno
from libc.math cimport isinf
from libc.stdint cimport INT32_MAX, INT32_MIN, int64_t, uint8_t, uint64_t
from libc.stdlib cimport strtod, strtof, strtoll
from libc.string cimport memchr, memcmp, memcpy

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport BYTES, FLOAT32, FLOAT64, INT32, INT64, MAX_RANK, Array, integer_at, row_size
from caffe_lite._ext.blob cimport Blob
from caffe_lite._ext.kernel cimport zeroed
from caffe_lite._ext.ops.id_table cimport IdTable, Slot, empty_table, put, slot_of, slots_for
from caffe_lite._ext.ops.items cimport copy_bytes, set_integer
from caffe_lite._ext.ops.random cimport next_key, random_bits
from caffe_lite._ext.tensor cimport Tensor
from caffe_lite._ext.tensor_impl cimport (
    TensorImpl, capacity, count_items, dtype_code, dtype_of, prepare_in_place, shape_of,
)

include "dataset/blobs.pxi"
include "dataset/tables.pxi"
include "dataset/cursors.pxi"
include "dataset/shuffles.pxi"
include "dataset/packing.pxi"
include "dataset/lookups.pxi"
include "dataset/collectors.pxi"
include "dataset/text.pxi"
