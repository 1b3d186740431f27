# A stable sort of 64-bit keys. Inline functions only: there is no module behind this file.
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

cdef struct Keyed:
    uint64_t key
    int64_t position


cdef inline Keyed* radix_sorted(Keyed* items, Keyed* spare, int64_t count) noexcept nogil:
    """Sorts by key, a byte at a time, skipping bytes that all keys share. The result is in one of the two arrays."""
    cdef int64_t starts[257]
    cdef int64_t at
    cdef uint64_t varying = 0
    cdef int shift, digit
    for at in range(count):
        varying |= items[at].key ^ items[0].key
    for shift in range(0, 64, 8):
        if not varying >> shift & 255:
            continue
        memset(starts, 0, sizeof(starts))
        for at in range(count):
            starts[(items[at].key >> shift & 255) + 1] += 1
        for digit in range(256):
            starts[digit + 1] += starts[digit]
        for at in range(count):
            digit = items[at].key >> shift & 255
            spare[starts[digit]] = items[at]
            starts[digit] += 1
        items, spare = spare, items
    return items


cdef inline uint64_t key_of_real(double value) noexcept nogil:
    """A key in the order of the values. Both zeros are alike, and NaN is the largest."""
    cdef uint64_t bits = 0, sign = <uint64_t>1 << 63
    memcpy(&bits, &value, sizeof(bits))
    if value != value:
        return ~<uint64_t>0
    return -bits if bits & sign else bits | sign
