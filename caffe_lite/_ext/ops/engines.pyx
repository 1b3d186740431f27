"""Kernels that every family builds on: strided copies, constants, float maps, products and sequences of kernels."""

import numpy as np

from cpython.mem cimport PyMem_Free
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport llabs
from libc.string cimport memcpy, memmove, memset

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport MAX_RANK, Array
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, temporary, zeroed
from caffe_lite._ext.loops cimport Loop, merge_loops
from caffe_lite._ext.ops.items cimport set_integer
from caffe_lite._ext.tensor_impl cimport count_items, describe, dtype_code
from caffe_lite._ext.tables.typed cimport CL_PRODUCT_ROWS, cl_steps, cl_typed
from caffe_lite._ext.tables.vector cimport cl_map, cl_vector

cdef const cl_vector* vector = <const cl_vector*>cpu.table("vector")
cdef const cl_typed* typed = <const cl_typed*>cpu.table("typed")
cdef int64_t ENDLESS = <int64_t>1 << 61  # bytes that nothing can allocate

cdef enum:
    MAX_LOOPS = 2 * MAX_RANK + 2
    FEW = 4  # items, which are quicker moved one at a time
    SHORT = 256
    BLOCK = 4096  # the items in one piece of a long run


cdef class Map(Kernel):
    """Map(name, p=0, q=0): a function from kernels/isa/vector.c on each item of a float32 tensor."""

    is_brief = True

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

    is_brief = True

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
        cdef cl_steps once = cl_steps(1, 0, 0), repeats = cl_steps(end - begin, 0, 1)
        if self.zero:
            memset(output, 0, (end - begin) * itemsize)
        elif self.values.shape[0] == itemsize:
            typed.copy(&self.values[0], output, &once, &repeats, itemsize)
        else:
            memcpy(output, &self.values[begin * itemsize], (end - begin) * itemsize)
        return OK


def merged_loops(nest):
    """Turns (size, stride, stride) loops, outermost first, into the fewest that do the same, innermost first."""
    cdef Loop loops[MAX_LOOPS]
    nest = list(nest)[::-1]
    if len(nest) > MAX_LOOPS:
        raise ValueError("too many dimensions")
    for at, (size, a, b) in enumerate(nest):
        loops[at] = Loop(size, a, b)
    return [(loops[at].size, loops[at].a, loops[at].b) for at in range(merge_loops(loops, len(nest)))]


cdef inline Loop pop_loop(Loop* loops, int* count, int at) noexcept nogil:
    cdef Loop loop = loops[at]
    count[0] -= 1
    memmove(loops + at, loops + at + 1, (count[0] - at) * sizeof(Loop))
    return loop


cdef class StridedCopy(Kernel):
    """StridedCopy(shape, source_strides, target_strides, source_offset=0, target_offset=0), all in items.

    For each index i of `shape`, output[target_offset + i . target_strides] = input[source_offset + i . source_strides].
    Strides may be negative, and the source's zero.
    """

    cdef Loop given[MAX_LOOPS]
    cdef int rank
    cdef int64_t source_offset, target_offset
    # The loops, innermost first, run over pieces, each of up to `piece` columns by `band` rows.
    cdef Loop loops[MAX_LOOPS + 2]
    cdef Loop columns, rows
    cdef int64_t pieces, piece, band
    cdef bint transposes
    cdef int loop_count

    def __init__(self, shape, source_strides, target_strides, source_offset=0, target_offset=0):
        self.link(&self.source_offset, source_offset)
        self.link(&self.target_offset, target_offset)
        for size, source, target in zip(shape, source_strides, target_strides):
            if type(size) is int and size == 1:
                continue
            if self.rank == MAX_LOOPS:
                raise ValueError("too many dimensions to copy")
            self.link(&self.given[self.rank].size, size)
            self.link(&self.given[self.rank].a, source)
            self.link(&self.given[self.rank].b, target)
            self.rank += 1
        self.reshape()

    cdef void reshape(self) noexcept nogil:
        cdef Loop* loops = self.loops + 2
        cdef int at, place, count, along_source = 0
        self.pieces, self.piece, self.rows, self.transposes = 0, 4 * BLOCK, Loop(1, 0, 0), False
        for at in range(self.rank):  # in the target's order
            if self.given[at].size == 0:
                return
            place = at
            while place and llabs(loops[place - 1].b) >= llabs(self.given[at].b):
                loops[place], place = loops[place - 1], place - 1
            loops[place] = self.given[at]
        count = merge_loops(loops, self.rank)
        self.columns = pop_loop(loops, &count, 0) if count else Loop(1, 1, 1)
        while along_source < count and loops[along_source].a != 1:
            along_source += 1
        cdef bint turns = along_source < count and self.columns.b == 1 and self.columns.a > 1
        if turns and self.columns.size > FEW and (loops[along_source].size > FEW or self.columns.size >= SHORT):
            self.rows = pop_loop(loops, &count, along_source)
            self.transposes = self.rows.size > FEW
        elif count and self.columns.size < SHORT:  # a short run becomes the rows, so that a piece has many of them
            self.rows = self.columns
            self.columns = pop_loop(loops, &count, count > 1 and loops[0].size <= FEW < loops[1].size)
        self.band = self.rows.size if self.rows.size < 2 * SHORT else SHORT
        if self.rows.size > 1:
            self.piece = max(64, BLOCK // self.rows.size // 64 * 64)
        self.loops[0] = Loop((self.columns.size + self.piece - 1) // self.piece,
                             self.piece * self.columns.a, self.piece * self.columns.b)
        self.loops[1] = Loop((self.rows.size + self.band - 1) // self.band,
                             self.band * self.rows.a, self.band * self.rows.b)
        self.loop_count, self.pieces = count + 2, 1
        for at in range(self.loop_count):
            self.pieces *= self.loops[at].size

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, self.pieces, 4 + self.band * min(self.piece, self.columns.size) // 2)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t index[MAX_LOOPS + 2]
        cdef int64_t itemsize = call.inputs[0].itemsize, source = self.source_offset, target = self.target_offset
        cdef int64_t rest = begin
        cdef const Loop* loops = self.loops
        cdef int at
        for at in range(self.loop_count):
            index[at], rest = rest % loops[at].size, rest // loops[at].size
            source += index[at] * loops[at].a
            target += index[at] * loops[at].b
        for _ in range(end - begin):
            self.copy_piece(<const char*>call.inputs[0].data + source * itemsize,
                            <char*>call.outputs[0].data + target * itemsize,
                            min(self.piece, self.columns.size - index[0] * self.piece),
                            min(self.band, self.rows.size - index[1] * self.band), itemsize)
            for at in range(self.loop_count):
                index[at] += 1
                source += loops[at].a
                target += loops[at].b
                if index[at] < loops[at].size:
                    break
                index[at] = 0
                source -= loops[at].size * loops[at].a
                target -= loops[at].size * loops[at].b
        return OK

    cdef void copy_piece(self, const char* x, char* y, int64_t count, int64_t height, int64_t itemsize) noexcept nogil:
        cdef cl_steps rows = cl_steps(height, self.rows.a, self.rows.b)
        cdef cl_steps columns = cl_steps(count, self.columns.a, self.columns.b)
        cdef bint in_runs = rows.source == rows.target == 1 and rows.size * itemsize >= 16
        if self.transposes and itemsize == 4:
            vector.transpose(<const float*>x, columns.source, <float*>y, rows.target, count, rows.size)
        elif (rows.size <= 2 * FEW and not in_runs) or self.transposes:
            typed.copy(x, y, &rows, &columns, itemsize)
        else:
            typed.copy(x, y, &columns, &rows, itemsize)


cdef class TypedProduct(Kernel):
    """TypedProduct(rows, depth, width): a [stack, rows, depth], b [stack, depth, width] -> [stack, rows, width]

    In float64, int32 or int64.
    """

    cdef int64_t rows, depth, width

    def __init__(self, rows, depth, width):
        self.link(&self.rows, rows)
        self.link(&self.depth, depth)
        self.link(&self.width, width)

    cdef int run(self, Call* call) noexcept nogil:
        if call.outputs[0].size == 0:
            return OK
        cdef int64_t bands = (self.rows + CL_PRODUCT_ROWS - 1) // CL_PRODUCT_ROWS
        cdef int64_t stack = call.outputs[0].size // (self.rows * self.width)
        return self.split(call, &bands, stack * bands, 8 + self.depth * self.width // 2)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* y = &call.outputs[0]
        cdef int64_t at, matrix, top, row, bands = (<int64_t*>shared)[0]
        for at in range(begin, end):
            matrix, top = at // bands, at % bands * CL_PRODUCT_ROWS
            row = matrix * self.rows + top
            typed.multiply(<char*>call.inputs[0].data + row * self.depth * y.itemsize,
                           <char*>call.inputs[1].data + matrix * self.depth * self.width * y.itemsize,
                           <char*>y.data + row * self.width * y.itemsize,
                           y.dtype, min(self.rows - top, CL_PRODUCT_ROWS), self.depth, self.width)
        return OK


cdef class Sizes(Kernel):
    """Sizes(items): fills an int64, int32 or bool output with sizes."""

    is_brief = True

    cdef int64_t* items

    def __cinit__(self, items):
        self.items = <int64_t*>zeroed(len(items), sizeof(int64_t))
        for at, size in enumerate(items):
            self.link(&self.items[at], size)

    def __dealloc__(self):
        PyMem_Free(self.items)

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t at
        for at in range(call.outputs[0].size):
            set_integer(&call.outputs[0], at, self.items[at])
        return OK


cdef struct Stage:
    void* kernel
    int input_count
    int output_count


cdef class Sequence(Kernel):
    """Sequence(stages, temporaries): kernels one after another; ops/engines/pipeline.py builds it.

    A stage is (kernel, inputs, outputs), and an operand (slot, spec). The slots number the call's inputs, then its
    outputs, then the temporaries, whose sizes in bytes are given.
    """

    cdef list kernels
    cdef Stage* stages
    cdef Array* operands
    cdef int* slots
    cdef int64_t* nbytes  # of each temporary
    cdef int64_t* offsets  # of each temporary, and of their end
    cdef int stage_count, operand_count, temporary_count

    def __cinit__(self, stages, temporaries):
        operands = [operand for _, inputs, outputs in stages for operand in (*inputs, *outputs)]
        self.kernels = [<Kernel?>stage[0] for stage in stages]
        self.stages = <Stage*>zeroed(len(stages), sizeof(Stage))
        self.operands = <Array*>zeroed(len(operands), sizeof(Array))
        self.slots = <int*>zeroed(len(operands), sizeof(int))
        self.nbytes = <int64_t*>zeroed(len(temporaries), sizeof(int64_t))
        self.offsets = <int64_t*>zeroed(len(temporaries) + 1, sizeof(int64_t))
        self.stage_count, self.operand_count, self.temporary_count = len(stages), len(operands), len(temporaries)
        for at, (kernel, inputs, outputs) in enumerate(stages):
            self.stages[at] = Stage(<void*>kernel, len(inputs), len(outputs))
        for at, (slot, spec) in enumerate(operands):
            self.slots[at] = slot
            describe(&self.operands[at], [size if type(size) is int else 1 for size in spec.shape],
                     dtype_code(spec.dtype))
            for axis, size in enumerate(spec.shape):
                self.link(&self.operands[at].shape[axis], size)
        for at, size in enumerate(temporaries):
            self.link(&self.nbytes[at], size)
        self.reshape()

    def __dealloc__(self):
        PyMem_Free(self.stages)
        PyMem_Free(self.operands)
        PyMem_Free(self.slots)
        PyMem_Free(self.nbytes)
        PyMem_Free(self.offsets)

    cdef void reshape(self) noexcept nogil:
        cdef int at
        for at in range(self.operand_count):
            count_items(&self.operands[at])
        for at in range(self.temporary_count):
            self.offsets[at + 1] = min(self.offsets[at] + (min(self.nbytes[at], ENDLESS) + 63) // 64 * 64, ENDLESS)

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t nbytes = self.offsets[self.temporary_count]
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


cdef class Repeat(Kernel):
    """Repeat(kernel, turns, strides): runs a Sequence on one piece of its operands after another.

    `turns` is the first and the end, and `strides` gives the bytes from one piece to the next for each operand.
    """

    cdef Sequence kernel
    cdef int64_t first, end
    cdef int64_t* strides

    def __cinit__(self, Sequence kernel not None, turns, strides):
        self.kernel, self.strides = kernel, <int64_t*>zeroed(len(strides), sizeof(int64_t))
        self.link(&self.first, turns[0])
        self.link(&self.end, turns[1])
        for at, stride in enumerate(strides):
            self.link(&self.strides[at], stride)

    def __dealloc__(self):
        PyMem_Free(self.strides)

    cdef void move(self, Call* call, int64_t turns) noexcept nogil:
        cdef Array* operand
        cdef int at
        for at in range(call.input_count + call.output_count):
            operand = &call.inputs[at] if at < call.input_count else &call.outputs[at - call.input_count]
            operand.data = <char*>operand.data + turns * self.strides[at]

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t turn
        cdef int status
        for turn in range(self.first, self.end):
            self.move(call, turn)
            status = self.kernel.run(call)
            self.move(call, -turn)
            if status:
                return status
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
