# Nests of loops over two strided operands.
from libc.stdint cimport int64_t

cdef struct Loop:
    int64_t size
    int64_t a, b  # the operands' strides


cdef inline int merge_loops(Loop* loops, int count) noexcept nogil:
    """Turns loops, listed innermost first, into the fewest that do the same, and gives their number."""
    cdef Loop* inner
    cdef int at, kept = 0
    for at in range(count):
        if loops[at].size == 1:
            continue
        inner = &loops[max(kept - 1, 0)]
        if kept and loops[at].a == inner.size * inner.a and loops[at].b == inner.size * inner.b:
            inner.size *= loops[at].size
        else:
            loops[kept] = loops[at]
            kept += 1
    return kept
