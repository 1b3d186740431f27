"""Kernels that every family builds on: strided copies, constants, float maps, and sequences of other kernels."""

import numpy as np

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport MAX_RANK, Array
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, temporary
from caffe_lite._ext.tensor_impl cimport describe, dtype_code
from caffe_lite._ext.vector cimport cl_map, cl_vector

cdef const cl_vector* vector = <const cl_vector*>cpu.table("vector")

cdef enum:
    MAX_LOOPS = 2 * MAX_RANK + 2
    FEW = 4  # items, which are quicker moved one at a time
    SHORT = 256
    BLOCK = 4096  # the items in one piece of a long run

ctypedef fused item:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef class Map(Kernel):
    """Map(name, p=0, q=0): a function from kernels/isa/vector.c on each item of a float32 tensor."""

    cdef cl_map function
    cdef float p, q

    def __init__(self, str name, float p=0, float q=0):
        self.function, self.p, self.q = vector.find_map(name.encode()), p, q
        if self.function == NULL:
            raise KeyError(name)

    cdef int run(self, Call* call) noexcept nogil:
        if call.inputs[0].size <= BLOCK:
            return self.part(call, NULL, 0, 1)
        return self.split(call, NULL, (call.inputs[0].size + BLOCK - 1) // BLOCK, BLOCK // 4)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t first = begin * BLOCK, count = min(end * BLOCK, call.inputs[0].size) - first
        self.function(<float*>call.inputs[0].data + first, <float*>call.outputs[0].data + first, count, self.p, self.q)
        return OK


cdef class Constant(Kernel):
    """Constant(values): fills the output with an array of its dtype, which has one item or as many as the output."""

    cdef const uint8_t[::1] values
    cdef bint zero

    def __init__(self, values):
        values = np.ascontiguousarray(values).reshape(-1)
        self.values = values.view(np.uint8)
        self.zero = values.size == 1 and not values.view(np.uint8).any()

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.outputs[0].size, 1)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t itemsize = call.outputs[0].itemsize
        cdef char* output = <char*>call.outputs[0].data + begin * itemsize
        if self.zero:
            memset(output, 0, (end - begin) * itemsize)
        elif self.values.shape[0] == itemsize:
            copy_run(<const char*>&self.values[0], 0, output, 1, end - begin, itemsize)
        else:
            memcpy(output, &self.values[begin * itemsize], (end - begin) * itemsize)
        return OK


cdef inline void copy_items(const item* x, int64_t x_stride, item* y, int64_t y_stride, int64_t count) noexcept nogil:
    cdef int64_t at
    cdef item value = x[0]
    if x_stride == 0 and y_stride == 1:
        for at in range(count):
            y[at] = value
    else:
        for at in range(count):
            y[at * y_stride] = x[at * x_stride]


cdef inline void copy_run(
    const char* x, int64_t x_stride, char* y, int64_t y_stride, int64_t count, int64_t itemsize
) noexcept nogil:
    if x_stride == 1 and y_stride == 1:
        if x != y:
            memcpy(y, x, count * itemsize)
    elif itemsize == 4:
        copy_items(<const uint32_t*>x, x_stride, <uint32_t*>y, y_stride, count)
    elif itemsize == 8:
        copy_items(<const uint64_t*>x, x_stride, <uint64_t*>y, y_stride, count)
    elif itemsize == 2:
        copy_items(<const uint16_t*>x, x_stride, <uint16_t*>y, y_stride, count)
    else:
        copy_items(<const uint8_t*>x, x_stride, <uint8_t*>y, y_stride, count)


cdef list merged_loops(shape, source_strides, target_strides):
    """[size, source stride, target stride] in the target's order, as few as can be."""
    loops = []
    for size, source, target in sorted(zip(shape, source_strides, target_strides), key=lambda loop: -abs(loop[2])):
        if loops and loops[len(loops) - 1][1:] == [size * source, size * target]:
            size *= loops.pop()[0]
        if size != 1:
            loops.append([size, source, target])
    return loops or [[1, 1, 1]]


cdef class StridedCopy(Kernel):
    """StridedCopy(shape, source_strides, target_strides, source_offset=0, target_offset=0), all in items.

    For each index i of `shape`, output[target_offset + i . target_strides] = input[source_offset + i . source_strides].
    Strides may be negative, and the source's zero.
    """

    # The loops run over pieces, each of up to `piece` columns by all `rows`.
    cdef int64_t sizes[MAX_LOOPS]
    cdef int64_t source_strides[MAX_LOOPS]
    cdef int64_t target_strides[MAX_LOOPS]
    cdef int64_t source_offset, target_offset, pieces, piece
    cdef int64_t columns, source_step, target_step, rows, row_source, row_target
    cdef bint transposes
    cdef int loops

    def __init__(self, shape, source_strides, target_strides, int64_t source_offset=0, int64_t target_offset=0):
        self.source_offset, self.target_offset = source_offset, target_offset
        if 0 in shape:
            return
        loops = merged_loops(shape, source_strides, target_strides)
        self.columns, self.source_step, self.target_step = loops.pop()
        self.rows, self.piece = 1, 4 * BLOCK
        along_source = [loop for loop in loops if loop[1] == 1]
        if along_source and self.target_step == 1 and self.source_step > 1 and self.columns > FEW:
            loops.remove(along_source[0])
            self.rows, self.row_source, self.row_target = along_source[0]
            self.transposes = self.rows > FEW
        elif loops and self.columns < SHORT:  # a short run becomes the rows, so that a piece has many of them
            self.rows, self.row_source, self.row_target = self.columns, self.source_step, self.target_step
            self.columns, self.source_step, self.target_step = loops.pop()
        if self.rows > 1:
            self.piece = max(64, BLOCK // self.rows // 64 * 64)
        across = (self.columns + self.piece - 1) // self.piece
        loops.append([across, self.piece * self.source_step, self.piece * self.target_step])
        if len(loops) > MAX_LOOPS:
            raise ValueError("too many dimensions to copy")
        self.loops, self.pieces = len(loops), 1
        for at, (size, source, target) in enumerate(loops):
            self.sizes[at], self.source_strides[at], self.target_strides[at] = size, source, target
            self.pieces *= size

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, self.pieces, 4 + self.rows * min(self.piece, self.columns) // 2)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t index[MAX_LOOPS]
        cdef int64_t itemsize = call.inputs[0].itemsize, source = self.source_offset, target = self.target_offset
        cdef int64_t rest = begin
        cdef int loop, last = self.loops - 1
        for loop in range(last, -1, -1):
            index[loop], rest = rest % self.sizes[loop], rest // self.sizes[loop]
            source += index[loop] * self.source_strides[loop]
            target += index[loop] * self.target_strides[loop]
        for _ in range(end - begin):
            self.copy_piece(<const char*>call.inputs[0].data + source * itemsize,
                            <char*>call.outputs[0].data + target * itemsize,
                            min(self.piece, self.columns - index[last] * self.piece), itemsize)
            for loop in range(last, -1, -1):
                index[loop] += 1
                source += self.source_strides[loop]
                target += self.target_strides[loop]
                if index[loop] < self.sizes[loop]:
                    break
                index[loop] = 0
                source -= self.sizes[loop] * self.source_strides[loop]
                target -= self.sizes[loop] * self.target_strides[loop]
        return OK

    cdef void copy_piece(self, const char* x, char* y, int64_t columns, int64_t itemsize) noexcept nogil:
        cdef int64_t at
        if self.transposes and itemsize == 4:
            vector.transpose(<const float*>x, self.source_step, <float*>y, self.row_target, columns, self.rows)
        elif self.rows <= 2 * FEW or self.transposes:
            for at in range(self.rows):
                copy_run(x + at * self.row_source * itemsize, self.source_step,
                         y + at * self.row_target * itemsize, self.target_step, columns, itemsize)
        else:
            for at in range(columns):
                copy_run(x + at * self.source_step * itemsize, self.row_source,
                         y + at * self.target_step * itemsize, self.row_target, self.rows, itemsize)


cdef struct Stage:
    void* kernel
    int input_count
    int output_count


cdef class Sequence(Kernel):
    """Sequence(stages, temporaries): kernels one after another; ops/pipeline.py builds it.

    A stage is (kernel, inputs, outputs), and an operand (slot, spec). The slots number the call's inputs, then its
    outputs, then the temporaries, whose sizes in bytes are given.
    """

    cdef list kernels
    cdef Stage* stages
    cdef Array* operands
    cdef int* slots
    cdef const int64_t[::1] offsets
    cdef int stage_count, operand_count

    def __cinit__(self, stages, temporaries):
        operands = [operand for _, inputs, outputs in stages for operand in (*inputs, *outputs)]
        self.kernels = [<Kernel?>stage[0] for stage in stages]
        self.offsets = np.cumsum([0] + [(nbytes + 63) // 64 * 64 for nbytes in temporaries], dtype=np.int64)
        self.stages = <Stage*>PyMem_Calloc(len(stages) + 1, sizeof(Stage))
        self.operands = <Array*>PyMem_Calloc(len(operands) + 1, sizeof(Array))
        self.slots = <int*>PyMem_Calloc(len(operands) + 1, sizeof(int))
        if self.stages == NULL or self.operands == NULL or self.slots == NULL:
            raise MemoryError()
        self.stage_count, self.operand_count = len(stages), len(operands)
        for at, (kernel, inputs, outputs) in enumerate(stages):
            self.stages[at] = Stage(<void*>kernel, len(inputs), len(outputs))
        for at, (slot, spec) in enumerate(operands):
            self.slots[at] = slot
            describe(&self.operands[at], spec.shape, dtype_code(spec.dtype))

    def __dealloc__(self):
        PyMem_Free(self.stages)
        PyMem_Free(self.operands)
        PyMem_Free(self.slots)

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t nbytes = self.offsets[self.offsets.shape[0] - 1]
        cdef char* memory = <char*>temporary(call, nbytes, 1) if nbytes else NULL
        cdef int at, slot, given = call.input_count + call.output_count
        cdef Call inner = call[0]
        if nbytes and memory == NULL:
            return FAILED
        for at in range(self.operand_count):
            slot = self.slots[at]
            if slot >= given:
                self.operands[at].data = memory + self.offsets[slot - given]
            elif slot >= call.input_count:
                self.operands[at].data = call.outputs[slot - call.input_count].data
            else:
                self.operands[at].data = call.inputs[slot].data
        inner.inputs = self.operands
        for at in range(self.stage_count):
            inner.input_count, inner.output_count = self.stages[at].input_count, self.stages[at].output_count
            inner.outputs = inner.inputs + inner.input_count
            if (<Kernel>self.stages[at].kernel).run(&inner):
                return FAILED
            inner.inputs = inner.outputs + inner.output_count
        return OK


cdef class Flushing(Kernel):
    """Flushing(kernel): runs it with denormals taken as zero, which on some CPUs are a hundred times slower."""

    cdef Kernel kernel

    def __init__(self, Kernel kernel not None):
        self.kernel = kernel

    cdef int run(self, Call* call) noexcept nogil:
        cdef uint64_t mode = cpu.flush_denormals()
        cdef int status = self.kernel.run(call)
        cpu.restore_float_mode(mode)
        return status
