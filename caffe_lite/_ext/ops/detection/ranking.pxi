# Ordering by score. A score and its index pack into one integer, so that ascending order is best first, with ties in
# the order of their indices and NaN last.

ctypedef uint64_t Ranked

cdef enum:
    FEW_TO_SORT = 48
    COARSE_BITS = 12
    SIGN_BIT_PLACE = 31


cdef inline uint32_t flipped(uint32_t bits) noexcept nogil:
    """Turns a float's bits into a key that falls as the float rises, and back."""
    return bits ^ (((bits >> SIGN_BIT_PLACE) - <uint32_t>1) >> 1)


cdef inline uint32_t key_of(float score) noexcept nogil:
    cdef uint32_t bits
    score += 0  # -0 ties with 0
    memcpy(&bits, &score, 4)
    return flipped(bits) if score == score else <uint32_t>-1


cdef inline Ranked ranked(float score, int64_t index) noexcept nogil:
    return <Ranked>key_of(score) << 32 | <Ranked>index


cdef inline int64_t index_of(Ranked item) noexcept nogil:
    return <uint32_t>item


cdef inline float score_of(Ranked item) noexcept nogil:
    cdef uint32_t bits = flipped(<uint32_t>(item >> 32))
    cdef float score
    memcpy(&score, &bits, 4)
    return score


cdef void sort_ranked(Ranked* items, Ranked* spare, int64_t count) noexcept nogil:
    """Sorts items that are in the order of their indices. `spare` has room for as many."""
    cdef uint32_t[4][256] places
    cdef uint32_t total
    cdef int64_t i, at
    cdef int digit
    cdef Ranked item
    if count <= FEW_TO_SORT:
        for i in range(1, count):
            item, at = items[i], i
            while at and items[at - 1] > item:
                items[at] = items[at - 1]
                at -= 1
            items[at] = item
        return
    memset(places, 0, sizeof(places))
    for i in range(count):
        for digit in range(4):
            places[digit][items[i] >> (32 + 8 * digit) & 255] += 1
    for digit in range(4):
        total = 0
        for at in range(256):
            places[digit][at], total = total, total + places[digit][at]
        for i in range(count):
            item = items[i]
            at = item >> (32 + 8 * digit) & 255
            spare[places[digit][at]] = item
            places[digit][at] += 1
        items, spare = spare, items


cdef void sort_best(Ranked* items, Ranked* spare, int64_t count, int64_t wanted) noexcept nogil:
    """`sort_ranked`, but only the first `wanted` items mean anything afterwards."""
    cdef uint32_t[1 << COARSE_BITS] tally
    cdef int64_t i, enough = 0
    cdef Ranked bucket = 0
    if count > max(2 * wanted, 1024):
        memset(tally, 0, sizeof(tally))
        for i in range(count):
            tally[items[i] >> (64 - COARSE_BITS)] += 1
        while enough < wanted:
            enough += tally[bucket]
            bucket += 1
        enough = 0
        for i in range(count):
            items[enough] = items[i]
            enough += items[i] >> (64 - COARSE_BITS) < bucket
        count = enough
    sort_ranked(items, spare, count)
