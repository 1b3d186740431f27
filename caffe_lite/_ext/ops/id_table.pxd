# A hash table from int64 keys to positions. Inline functions only: there is no module behind this file.
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

cdef struct Slot:
    int64_t key
    int64_t position  # negative while the slot is free

cdef struct IdTable:
    Slot* slots
    uint64_t mask


cdef inline int64_t slots_for(int64_t keys) noexcept nogil:
    cdef int64_t count = 2
    while count < 2 * keys:
        count *= 2
    return count


cdef inline IdTable empty_table(void* memory, int64_t keys) noexcept nogil:
    """A table for up to this many keys, in memory for `slots_for(keys)` Slots."""
    memset(memory, 0xFF, slots_for(keys) * sizeof(Slot))
    return IdTable(<Slot*>memory, slots_for(keys) - 1)


cdef inline Slot* slot_of(IdTable table, int64_t key) noexcept nogil:
    """The key's slot, or else the free one where it belongs."""
    cdef uint64_t at = <uint64_t>key
    at = (at ^ at >> 32) * 0x9E3779B97F4A7C15ULL
    at = (at ^ at >> 32) * 0x9E3779B97F4A7C15ULL >> 24 & table.mask
    while table.slots[at].position >= 0 and table.slots[at].key != key:
        at = (at + 1) & table.mask
    return &table.slots[at]


cdef inline int64_t put(IdTable table, int64_t key, int64_t position) noexcept nogil:
    """Returns the position that the key had before, which is negative if it is new."""
    cdef Slot* slot = slot_of(table, key)
    cdef int64_t before = slot.position
    slot.key, slot.position = key, position
    return before
