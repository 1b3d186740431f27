# Moving RoIs between the levels of a feature pyramid.

cdef enum:
    ROI_COLUMNS = 5
    ROI_BYTES = 4 * ROI_COLUMNS


cdef class Pyramid(Kernel):
    """If it `collects`: rois of each level, scores of each level -> the best rois.

    With `levels`: those rois, or else the input -> the rois of each level, and the permutation that restores them.
    """

    cdef bint collects
    cdef int64_t levels
    cdef float canonical_index, canonical_scale, plus

    def __init__(self, bint collects, int64_t levels=0, float canonical_index=0, float canonical_scale=1, bint plus=1):
        self.collects, self.levels = collects, levels
        self.canonical_index, self.canonical_scale, self.plus = canonical_index, canonical_scale, plus

    cdef int run(self, Call* call) noexcept nogil:
        if self.collects and self.collect(call):
            return FAILED
        if self.levels:
            return self.distribute(call, &call.outputs[0] if self.collects else &call.inputs[0])
        return OK

    cdef int collect(self, Call* call) noexcept nogil:
        cdef int level, levels = call.input_count // 2
        cdef int64_t i, total = 0, wanted = call.outputs[0].shape[0]
        for level in range(levels):
            total += call.inputs[level].shape[0]
        cdef Ranked* order = <Ranked*>temporary(call, 2 * total, sizeof(Ranked))
        cdef const float** rois = <const float**>temporary(call, total, sizeof(float*))
        if order == NULL or rois == NULL:
            return FAILED
        total = 0
        for level in range(levels):
            for i in range(call.inputs[level].shape[0]):
                order[total] = ranked((<const float*>call.inputs[levels + level].data)[i], total)
                rois[total] = <const float*>call.inputs[level].data + i * ROI_COLUMNS
                total += 1
        sort_best(order, order + total, total, wanted)
        for i in range(wanted):
            memcpy(<float*>call.outputs[0].data + i * ROI_COLUMNS, rois[index_of(order[i])], ROI_BYTES)
        return OK

    cdef inline int32_t level_of(self, const float* box) noexcept nogil:
        cdef float side = sqrtf((box[2] - box[0] + self.plus) * (box[3] - box[1] + self.plus))
        cdef float level = floorf(self.canonical_index + log2f(side / self.canonical_scale + <float>1e-6))
        return <int32_t>at_most(level, self.levels - 1) if level > 0 else 0

    cdef int distribute(self, Call* call, const Array* rois) noexcept nogil:
        cdef Array* outputs = call.outputs + self.collects
        cdef int32_t* restore = <int32_t*>outputs[self.levels].data
        cdef int64_t i, level, first = 0
        cdef int64_t* counts = <int64_t*>temporary(call, 2 * self.levels, sizeof(int64_t))
        if counts == NULL:
            return FAILED
        cdef int64_t* firsts = counts + self.levels
        memset(counts, 0, self.levels * sizeof(int64_t))
        for i in range(rois.shape[0]):
            restore[i] = self.level_of(box_of(rois, i, UPRIGHT))
            counts[restore[i]] += 1
        for level in range(self.levels):
            if size_rows(call, <int>(self.collects + level), counts[level]):
                return FAILED
            firsts[level] = first
            first += counts[level]
            counts[level] = 0
        for i in range(rois.shape[0]):
            level = restore[i]
            memcpy(
                <float*>outputs[level].data + counts[level] * ROI_COLUMNS, <const float*>rois.data + i * ROI_COLUMNS,
                ROI_BYTES)
            restore[i] = <int32_t>(firsts[level] + counts[level])
            counts[level] += 1
        return OK
