"""The CPU loops of the sequence family."""

from libc.math cimport cos, frexp, isfinite, ldexp, pow, sin
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport Array, extent, integer_at, row_size
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, fail, out_of_memory, size_rows, temporary
from caffe_lite._ext.ops.id_table cimport IdTable, Slot, empty_table, slot_of, slots_for
from caffe_lite._ext.ops.items cimport copy_bytes
from caffe_lite._ext.ops.lengths cimport offsets_of
from caffe_lite._ext.ops.random cimport next_key, random_unit
from caffe_lite._ext.storage cimport Storage
from caffe_lite._ext.tables.matmul cimport cl_matmul, cl_matrices
from caffe_lite._ext.tables.recurrent cimport cl_cell_function, cl_recurrence, cl_recurrent
from caffe_lite._ext.tables.sequence cimport CL_LSTM_EXAMPLES, CL_LSTM_SLACK, cl_lstm, cl_sequence

cdef const cl_sequence* kernels = <const cl_sequence*>cpu.table("sequence")


cdef const int64_t* steps_of(Call* call, int64_t limit, int64_t count, int source=1) noexcept nogil:
    """The lengths of `count` sequences: input `source`, each checked against `limit`, or else all `limit`."""
    cdef int64_t* lengths = <int64_t*>temporary(call, count, sizeof(int64_t))
    cdef int64_t at
    for at in range(count if lengths else 0):
        lengths[at] = integer_at(&call.inputs[source], at) if call.input_count > source else limit
        if not 0 <= lengths[at] <= limit:
            fail(call, source, "length %lld is negative, or above the %lld time steps", lengths[at], limit)
            return NULL
    return lengths


include "sequence/steps.pxi"
include "sequence/layers.pxi"
include "sequence/decoders.pxi"
include "sequence/viterbi.pxi"
include "sequence/sweep.pxi"
include "sequence/stacks.pxi"
