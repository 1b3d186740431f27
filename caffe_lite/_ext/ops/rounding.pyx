"""The CPU loops of fake quantization. A tensor is seen as [outer, channels, inner], with a limit for each channel."""

from libc.float cimport FLT_MAX, FLT_MIN
from libc.stdint cimport int64_t
from libc.string cimport memset

from caffe_lite._ext cimport cpu
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, fail, temporary

cdef extern from "rounding.h" nogil:
    ctypedef void (*cl_level_map)(
        const float* x, const float* dy, float* y, int64_t count, const float* steps, int each, float low, float high
    ) noexcept nogil

    ctypedef struct cl_rounding:
        cl_level_map (*find)(const char* name) noexcept nogil
        void (*measure)(const float* x, int64_t count, float* largest, int each) noexcept nogil

cdef const cl_rounding* rounding = <const cl_rounding*>cpu.table("rounding")

cdef enum:
    PIECES = 16  # of a tensor, which are measured apart


cdef class ByChannel(Kernel):
    cdef int64_t channels, inner

    def __init__(self, channels, inner):
        self.link(&self.channels, channels)
        self.link(&self.inner, inner)

    cdef inline int64_t channel_at(self, int64_t at) noexcept nogil:
        return at // self.inner % self.channels

    cdef inline int64_t run_length(self, int64_t at, int64_t end) noexcept nogil:
        """The items from `at` on that are of one channel; or, if `inner` is 1, of one channel after another."""
        cdef int64_t period = self.channels if self.inner == 1 else self.inner
        return min(end - at, period - at % period)


cdef inline int check_limit(Call* call, int64_t channel) noexcept nogil:
    if 0 <= (<const float*>call.inputs[1].data)[channel] <= FLT_MAX:
        return OK
    return fail(call, 1, "limit %lld is negative or not finite", channel, 0)


cdef class Limits(ByChannel):
    """Limits(channels, inner, rate): X, and the limits so far if they are averaged -> limits"""

    cdef float rate

    def __init__(self, channels, inner, float rate):
        super().__init__(channels, inner)
        self.rate = rate

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t channel, piece, size = call.inputs[0].size
        cdef float largest, before
        cdef float* pieces = <float*>temporary(call, self.channels, PIECES * sizeof(float))
        if pieces == NULL:
            return FAILED
        memset(pieces, 0, self.channels * PIECES * sizeof(float))
        self.split(call, pieces, PIECES, size // (4 * PIECES))
        for channel in range(self.channels):
            largest = 0
            for piece in range(PIECES):
                largest = max(largest, pieces[piece * self.channels + channel])
            if call.input_count > 1:
                if check_limit(call, channel) != OK:
                    return FAILED
                before = (<const float*>call.inputs[1].data)[channel]
                if before > 0:
                    largest = before + (1 - self.rate) * (largest - before) if size else before
            (<float*>call.outputs[0].data)[channel] = largest
        return OK

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t count, at = call.inputs[0].size * begin // PIECES, last = call.inputs[0].size * end // PIECES
        cdef float* largest = <float*>shared + begin * self.channels
        while at < last:
            count = self.run_length(at, last)
            rounding.measure(<float*>call.inputs[0].data + at, count, largest + self.channel_at(at), self.inner == 1)
            at += count
        return OK


cdef class LevelMap(ByChannel):
    """LevelMap(name, channels, inner, low, high): X, limits, dY? -> a function from kernels/isa/rounding.c"""

    cdef cl_level_map function
    cdef float low, high

    def __init__(self, str name, channels, inner, float low, float high):
        super().__init__(channels, inner)
        self.function, self.low, self.high = rounding.find(name.encode()), low, high
        if self.function == NULL:
            raise KeyError(name)

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t channel
        cdef float step
        cdef float* steps = <float*>temporary(call, self.channels, sizeof(float))
        if steps == NULL:
            return FAILED
        for channel in range(self.channels):
            if check_limit(call, channel) != OK:
                return FAILED
            step = (<const float*>call.inputs[1].data)[channel] / self.high
            steps[channel] = step if step >= FLT_MIN else 0
        return self.split(call, steps, call.inputs[0].size, 1)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const float* x = <const float*>call.inputs[0].data
        cdef const float* dy = <const float*>call.inputs[2].data if call.input_count > 2 else x
        cdef int64_t count
        while begin < end:
            count = self.run_length(begin, end)
            self.function(x + begin, dy + begin, <float*>call.outputs[0].data + begin, count,
                          <float*>shared + self.channel_at(begin), self.inner == 1, self.low, self.high)
            begin += count
        return OK
