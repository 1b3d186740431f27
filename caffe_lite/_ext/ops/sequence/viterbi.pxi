# The best path through a chain of classes, for conditional random fields.


cdef class Viterbi(Kernel):
    """scores [steps, classes], transitions [classes, classes] -> int32 [steps]"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t step, old, new, steps = call.inputs[0].shape[0], classes = call.inputs[0].shape[1]
        cdef const float* scores = <const float*>call.inputs[0].data
        cdef const float* transitions = <const float*>call.inputs[1].data
        cdef int32_t* path = <int32_t*>call.outputs[0].data
        cdef float* totals = <float*>temporary(call, (steps + 1) * classes, sizeof(float))
        cdef float* best
        cdef float before, total
        if totals == NULL:
            return FAILED
        if steps == 0:
            return OK
        # Forwards only the totals are kept, in a loop that vectorises. The way back finds each choice again.
        memcpy(totals, scores, classes * sizeof(float))
        for step in range(1, steps):
            best = totals + step * classes
            for new in range(classes):
                best[new] = best[-classes] + transitions[new]
            for old in range(1, classes):
                before = best[old - classes]
                for new in range(classes):
                    total = before + transitions[old * classes + new]
                    best[new] = total if total > best[new] else best[new]
            for new in range(classes):
                best[new] += scores[step * classes + new]
        path[steps - 1] = kernels.first_largest(totals + (steps - 1) * classes, <int32_t>classes)
        best = totals + steps * classes
        for step in range(steps - 2, -1, -1):
            for old in range(classes):
                best[old] = totals[step * classes + old] + transitions[old * classes + path[step + 1]]
            path[step] = kernels.first_largest(best, <int32_t>classes)
        return OK


cdef class SwapBest(Kernel):
    """scores [steps, classes], path [steps] -> the scores, updated in part"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t step, chosen, best, classes = call.inputs[0].shape[1]
        cdef float* row
        for step in range(call.inputs[1].size):
            chosen, row = integer_at(&call.inputs[1], step), <float*>call.outputs[0].data + step * classes
            if not 0 <= chosen < classes:
                return fail(call, 1, "class %lld is out of range for %lld classes", chosen, classes)
            best = kernels.first_largest(row, <int32_t>classes)
            row[best], row[chosen] = row[chosen], row[best]
        return OK
