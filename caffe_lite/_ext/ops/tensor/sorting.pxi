# The largest items, and the distinct ones.
from caffe_lite._ext.tables.reduce cimport CL_FEW_PLACES, CL_RANKED_LINES, cl_ranking, cl_reduce

cdef const cl_reduce* reductions = <const cl_reduce*>cpu.table("reduce")

cdef enum:
    SHORT_LINE = 64  # in a longer one, most items are refused at a glance
    FEWEST_LINES = 8  # that are worth ranking side by side


cdef inline void sift_down(uint64_t* heap, int64_t size, int64_t at, uint64_t value) noexcept nogil:
    """Puts `value` in the place of item `at` of a heap that has its least item on top."""
    cdef int64_t child = 2 * at + 1
    while child < size:
        child += heap[min(child + 1, size - 1)] < heap[child]
        if value <= heap[child]:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = value


cdef void largest(const float* x, int64_t count, int64_t stride, int64_t k, uint64_t* found) noexcept nogil:
    """The positions of the k largest of `count` items, the largest first; 0 < k <= count < 2^32."""
    cdef int64_t at
    cdef uint64_t rank
    cdef float least
    for at in range(k):
        found[at] = cl_ranking(x[at * stride], at)
    for at in range(k // 2 - 1, -1, -1):
        sift_down(found, k, at, found[at])
    least = x[<uint32_t>~found[0] * stride]
    for at in range(k, count):
        if not x[at * stride] <= least:
            rank = cl_ranking(x[at * stride], at)
            if rank > found[0]:
                sift_down(found, k, 0, rank)
                least = x[<uint32_t>~found[0] * stride]
    for at in range(k - 1, -1, -1):
        rank = found[0]
        sift_down(found, at, 0, found[at])
        found[at] = <uint32_t>~rank


cdef void sort_down(const float* x, int64_t count, int64_t stride, int64_t k, uint64_t* found) noexcept nogil:
    """As `largest`, by sorting all items, with room for two `Keyed` each after the k positions."""
    cdef Keyed* items = <Keyed*>(found + k)
    cdef int64_t at
    for at in range(count):
        items[at] = Keyed(~cl_ranking(x[at * stride], at) >> 32, at)
    items = radix_sorted(items, items + count, count)
    for at in range(k):
        found[at] = items[at].position


cdef inline void write_top(
    Call* call, const uint64_t* found, int64_t kept, int64_t k, int64_t inner, int64_t source, int64_t target
) noexcept nogil:
    """One line of TopK's outputs, from `kept` positions."""
    cdef const float* x = <const float*>call.inputs[0].data
    cdef int64_t place, position
    for place in range(k):
        position = <int64_t>found[place] if place < kept else -1
        (<float*>call.outputs[0].data)[target] = x[source + position * inner] if place < kept else 0
        (<int64_t*>call.outputs[1].data)[target] = position
        if call.output_count > 2:
            (<int64_t*>call.outputs[2].data)[target] = source + position * inner if place < kept else -1
        target += inner


cdef class TopK(Kernel):
    """TopK(axis): x [outer, n, inner] -> values, positions and flat positions, each [outer, k, inner]"""

    cdef int axis

    def __init__(self, int axis):
        self.axis = axis

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t k = call.outputs[0].shape[self.axis], count = call.inputs[0].shape[self.axis]
        return self.split(call, NULL, call.outputs[0].size // k, count + 32 * k)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const float* x = <const float*>call.inputs[0].data
        cdef int64_t k = call.outputs[0].shape[self.axis], count = call.inputs[0].shape[self.axis]
        cdef int64_t inner = extent(call.inputs, self.axis + 1, call.inputs[0].rank), kept = min(k, count)
        cdef int64_t line, source
        if 0 < kept <= CL_FEW_PLACES and count <= SHORT_LINE and (inner == 1 or inner >= FEWEST_LINES):
            self.rank_side_by_side(call, count, k, inner, begin, end)
            return OK
        cdef bint sorts = kept >= 256 and 8 * kept >= count
        cdef int64_t nbytes = (kept + 1) * sizeof(uint64_t) + sorts * 2 * count * sizeof(Keyed)
        cdef uint64_t* found = <uint64_t*>cpu.scratch(nbytes)
        if found == NULL:
            return out_of_memory(call, nbytes)
        for line in range(begin, end):
            source = line // inner * count * inner + line % inner
            if sorts:
                sort_down(x + source, count, inner, kept, found)
            elif kept:
                largest(x + source, count, inner, kept, found)
            write_top(call, found, kept, k, inner, source, line // inner * k * inner + line % inner)
        return OK

    cdef void rank_side_by_side(
        self, Call* call, int64_t count, int64_t k, int64_t inner, int64_t begin, int64_t end
    ) noexcept nogil:
        cdef uint64_t best[CL_FEW_PLACES * CL_RANKED_LINES]
        cdef uint64_t found[CL_FEW_PLACES]
        cdef int64_t line, lines, place, source, target, kept = min(k, count)
        cdef int64_t apart = count if inner == 1 else 1, outputs_apart = k if inner == 1 else 1
        while begin < end:
            lines = min(end - begin, CL_RANKED_LINES if inner == 1 else min(inner - begin % inner, CL_RANKED_LINES))
            source, target = begin // inner * count * inner + begin % inner, begin // inner * k * inner + begin % inner
            reductions.rank_lines(<const float*>call.inputs[0].data + source, lines, apart, count, inner, best)
            for line in range(lines):
                for place in range(kept):
                    found[place] = <uint32_t>~best[place * CL_RANKED_LINES + line]
                write_top(call, found, kept, k, inner, source + line * apart, target + line * outputs_apart)
            begin += lines


cdef class FlexibleTopK(Kernel):
    """x [rows, n], k [rows] -> values and positions, each [sum of k]"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t row, k, rows = call.inputs[1].size, count = call.inputs[0].shape[call.inputs[0].rank - 1]
        cdef int64_t* offsets = <int64_t*>temporary(call, rows + 1, sizeof(int64_t))
        if offsets == NULL:
            return FAILED
        offsets[0] = 0
        for row in range(rows):
            k = integer_at(&call.inputs[1], row)
            if not 0 < k <= count:
                return fail(call, 1, "k is %lld, but must be from 1 to the %lld items of a row", k, count)
            offsets[row + 1] = offsets[row] + k
        if size_rows(call, 0, offsets[rows]) or size_rows(call, 1, offsets[rows]):
            return FAILED
        return self.split(call, offsets, rows, 4 * count)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const int64_t* offsets = <const int64_t*>shared
        cdef int64_t row, at, count = call.inputs[0].shape[call.inputs[0].rank - 1]
        cdef uint64_t* positions = <uint64_t*>call.outputs[1].data
        cdef const float* x
        for row in range(begin, end):
            x = <const float*>call.inputs[0].data + row * count
            largest(x, count, 1, offsets[row + 1] - offsets[row], positions + offsets[row])
            for at in range(offsets[row], offsets[row + 1]):
                (<float*>call.outputs[0].data)[at] = x[positions[at]]
        return OK


cdef class Unique(Kernel):
    """x [n] -> its distinct values in ascending order, and each item's place among them [n]"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t at, distinct = 0, count = call.inputs[0].size
        cdef uint64_t sign = <uint64_t>1 << 63
        cdef Keyed* items = <Keyed*>temporary(call, 2 * count, sizeof(Keyed))
        if items == NULL:
            return FAILED
        for at in range(count):
            items[at] = Keyed(<uint64_t>integer_at(call.inputs, at) ^ sign, at)
        items = radix_sorted(items, items + count, count)
        for at in range(count):
            if at == 0 or items[at].key != items[distinct - 1].key:
                items[distinct].key = items[at].key
                distinct += 1
            if call.output_count > 1:
                (<int32_t*>call.outputs[1].data)[items[at].position] = <int32_t>(distinct - 1)
        if size_rows(call, 0, distinct):
            return FAILED
        for at in range(distinct):
            set_integer(call.outputs, at, <int64_t>(items[at].key ^ sign))
        return OK
