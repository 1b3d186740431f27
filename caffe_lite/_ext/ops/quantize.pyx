"""The CPU loops of the quantize family."""

from libc.math cimport INFINITY, isinf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport FLOAT16, Array, extent, integer_at, row_size
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, fail, out_of_memory, size_rows
from caffe_lite._ext.ops.items cimport clear
from caffe_lite._ext.ops.random cimport next_key, random_bits
from caffe_lite._ext.tables.quantize cimport cl_levels, cl_quantize

cdef extern from "half.h" nogil:
    float cl_half_to_float(uint16_t half)
    uint16_t cl_float_to_half(float x)

cdef const cl_quantize* quantize = <const cl_quantize*>cpu.table("quantize")

# Caffe2 adds this to a divisor that may be zero, and the bytes depend on it.
cdef float EPSILON = 1e-8

# A row of planes starts with its bits an item, its unused places, and its least and greatest values as float32.
cdef enum:
    HEADER = 10

# The search for a narrower range takes so many steps, of a range that has so many.
cdef enum:
    NARROWINGS = 32
    RANGE_STEPS = 200


cdef inline int64_t last_size(const Array* array) noexcept nogil:
    return array.shape[array.rank - 1]


cdef class FusedRows(Kernel):
    """The base for rows of `bits`-bit codes that end with a scale and a bias, as float16 or else as float32."""

    cdef int bits
    cdef bint half_scale

    def __init__(self, int bits, bint half_scale):
        self.bits, self.half_scale = bits, half_scale

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* output = &call.outputs[0]
        if output.size == 0:
            return OK
        return self.split(call, NULL, extent(output, 0, output.rank - 1), 8 + last_size(output) // 2)


cdef struct Grid:
    cl_levels levels
    float scale


cdef inline Grid half_grid(float low, float high, int bits) noexcept nogil:
    """Even steps over a range, with a scale and a bias that float16 holds."""
    low = cl_half_to_float(cl_float_to_half(low))
    cdef float scale = cl_half_to_float(cl_float_to_half((high - low) / <float>((1 << bits) - 1)))
    scale = 1 if scale == 0 else scale
    return Grid(cl_levels(low, <float>1 / scale, bits), scale)


cdef inline float error_within(const float* x, int64_t width, float low, float high, int bits) noexcept nogil:
    cdef Grid grid = half_grid(low, high, bits)
    return quantize.squared_error(x, width, grid.levels, grid.scale)


cdef void narrow_range(const float* x, int64_t width, int bits, float* low, float* high) noexcept nogil:
    """Moves in whichever end then leaves the smaller error, step by step, and keeps the best local minimum."""
    cdef float start = low[0], end = high[0], step = (end - start) / <float>RANGE_STEPS
    cdef float raised, lowered, error = error_within(x, width, start, end, bits), least = error
    for _ in range(NARROWINGS):
        raised = error_within(x, width, start + step, end, bits)
        lowered = error_within(x, width, start, end - step, bits)
        if error < min(raised, lowered, least):
            least, low[0], high[0] = error, start, end
        if raised < lowered:
            start, error = start + step, raised
        else:
            end, error = end - step, lowered


cdef class Fuse(FusedRows):
    """Fuse(bits, half_scale, greedy=False, widens=False): float32 or float16 [..., width] -> uint8 [..., a fused row]

    With a `half_scale`, `greedy` searches for a better range, and `widens` stores the row as an 8-bit one.
    """

    cdef bint greedy, widens

    def __init__(self, int bits, bint half_scale, bint greedy=False, bint widens=False):
        super().__init__(bits, half_scale)
        self.greedy, self.widens = greedy, widens

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t row, width = last_size(&call.inputs[0]), nbytes = last_size(&call.outputs[0])
        cdef float* x = <float*>call.inputs[0].data
        cdef uint8_t* y = <uint8_t*>call.outputs[0].data
        cdef float* widened = NULL
        if call.inputs[0].dtype == FLOAT16:
            widened = <float*>cpu.scratch((width + 1) * sizeof(float))
            if widened == NULL:
                return out_of_memory(call, width * sizeof(float))
        for row in range(begin, end):
            if widened:
                quantize.from_half(<uint16_t*>x + row * width, widened, width)
            self.fuse(widened if widened else x + row * width, y + row * nbytes, width)
        return OK

    cdef void fuse(self, const float* x, uint8_t* y, int64_t width) noexcept nogil:
        cdef float low, high, top = (1 << self.bits) - 1
        cdef uint16_t halves[2]
        cdef Grid grid
        quantize.bounds(x, width, &low, &high)
        if self.greedy:
            narrow_range(x, width, self.bits, &low, &high)
        if self.half_scale:
            grid = half_grid(low, high, self.bits)
        else:
            grid = Grid(cl_levels(low, top / (high - low + EPSILON), self.bits), (high - low) / top)
        if self.widens:
            quantize.pack_planes(x, y, width, width, grid.levels, NULL)
        else:
            quantize.pack(x, y, width, grid.levels)
        if self.half_scale and not self.widens:
            halves[0], halves[1] = cl_float_to_half(grid.scale), cl_float_to_half(grid.levels.low)
            memcpy(y + width * self.bits // 8, halves, 4)
        else:
            memcpy(y + width, &grid.scale, 4)
            memcpy(y + width + 4, &grid.levels.low, 4)


cdef class Unfuse(FusedRows):
    """The inverse of Fuse, for every row or for those that a second input names."""

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t row, source, width = last_size(&call.outputs[0]), nbytes = last_size(&call.inputs[0])
        cdef float* y = <float*>call.outputs[0].data
        cdef float* wide = NULL
        if call.outputs[0].dtype == FLOAT16:
            wide = <float*>cpu.scratch(width * sizeof(float))
            if wide == NULL:
                return out_of_memory(call, width * sizeof(float))
        for row in range(begin, end):
            source = row
            if call.input_count > 1:
                source = integer_at(&call.inputs[1], row)
                if not 0 <= source < call.inputs[0].shape[0]:
                    return fail(call, 1, "index %lld is out of range for %lld rows", source, call.inputs[0].shape[0])
            self.unfuse(<uint8_t*>call.inputs[0].data + source * nbytes, wide if wide else y + row * width, width)
            if wide:
                quantize.to_half(wide, <uint16_t*>y + row * width, width, INFINITY)
        return OK

    cdef void unfuse(self, const uint8_t* x, float* y, int64_t width) noexcept nogil:
        cdef float coefficients[2]
        cdef uint16_t halves[2]
        if self.half_scale:
            memcpy(halves, x + width * self.bits // 8, 4)
            coefficients[0], coefficients[1] = cl_half_to_float(halves[0]), cl_half_to_float(halves[1])
        else:
            memcpy(coefficients, x + width, 8)
        quantize.unpack(x, y, width, self.bits, coefficients[0], coefficients[1])


cdef class PackPlanes(Kernel):
    """PackPlanes(bits, stream): float32 [rows, width] -> uint8 [rows, HEADER + codes]; None rounds to the nearest."""

    cdef int bits
    cdef bint random
    cdef int64_t[::1] stream

    def __init__(self, int bits, stream):
        self.bits, self.random, self.stream = bits, stream is not None, stream

    cdef int run(self, Call* call) noexcept nogil:
        cdef uint64_t key = next_key(&self.stream[0]) if self.random else 0
        return self.split(call, &key, call.inputs[0].shape[0], 8 + call.inputs[0].shape[1] // 2)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t row, width = call.inputs[0].shape[1], nbytes = call.outputs[0].shape[1] - HEADER
        cdef float low, high, gap, factor
        cdef const float* x
        cdef uint8_t* y
        cdef uint64_t key
        for row in range(begin, end):
            x, y = <float*>call.inputs[0].data + row * width, <uint8_t*>call.outputs[0].data + row * (HEADER + nbytes)
            quantize.bounds(x, width, &low, &high)
            y[0], y[1] = self.bits, <uint8_t>(nbytes * 8 // self.bits - width)
            memcpy(y + 2, &low, 4)
            memcpy(y + 6, &high, 4)
            gap = gap_between(low, high, self.bits)
            factor = <float>1 / gap
            if not self.random or isinf(factor):  # otherwise EPSILON would bias a row of small values
                factor = <float>1 / (gap + EPSILON)
            key = random_bits((<uint64_t*>shared)[0], row)
            quantize.pack_planes(x, y + HEADER, width, nbytes, cl_levels(low, factor, self.bits),
                                 &key if self.random else NULL)
        return OK


cdef inline float gap_between(float low, float high, int bits) noexcept nogil:
    return (high - low) / <float>((1 << bits) - 1)


cdef class UnpackPlanes(Kernel):
    """The inverse of PackPlanes. The first row's header gives the width, and the others must agree."""

    cdef int run(self, Call* call) noexcept nogil:
        cdef const uint8_t* x = <const uint8_t*>call.inputs[0].data
        cdef int64_t rows = call.inputs[0].shape[0], nbytes = call.inputs[0].shape[1] - HEADER
        if rows == 0:
            return size_rows(call, 0, 0)
        cdef int header[2]
        header[0], header[1] = x[0], x[1]
        if header[0] not in (1, 2, 4, 8) or header[1] >= 8 // header[0] or (header[1] and not nbytes):
            return fail(call, 0, "the header is invalid: %lld bits an item, %lld unused", header[0], header[1])
        if size_rows(call, 0, nbytes * 8 // header[0] - header[1]):
            return FAILED
        return self.split(call, header, rows, 4 + call.outputs[0].shape[1] // 4)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const int* header = <const int*>shared
        cdef int64_t row, width = call.outputs[0].shape[1], nbytes = call.inputs[0].shape[1] - HEADER
        cdef const uint8_t* x
        cdef float ends[2]
        for row in range(begin, end):
            x = <const uint8_t*>call.inputs[0].data + row * (HEADER + nbytes)
            if x[0] != header[0] or x[1] != header[1]:
                return fail(call, 0, "row %lld has another layout than the first", row, 0)
            memcpy(ends, x + 2, 8)
            quantize.unpack_planes(x + HEADER, <float*>call.outputs[0].data + row * width, width, nbytes, header[0],
                                   gap_between(ends[0], ends[1], header[0]), ends[0])
        return OK


include "quantize/tables.pxi"
