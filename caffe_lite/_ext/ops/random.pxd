# Counter-based random numbers: SplitMix64's mixing of a key and an index, so any thread can make any draw.
# Inline functions only: there is no module behind this file.
#
# A kernel keeps its operator's `stream` (ops/engines/seeding.py) as an `int64_t[::1]`, takes
# `next_key(&self.stream[0])` once in `run`, and draws by item index in `part`.
from libc.stdint cimport int64_t, uint32_t, uint64_t

from caffe_lite._ext cimport cpu


cdef inline uint64_t random_bits(uint64_t key, uint64_t index) noexcept nogil:
    """64 bits, whose halves serve as two draws."""
    cdef uint64_t bits = key + (index + 1) * 0x9E3779B97F4A7C15ULL
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline uint64_t next_key(int64_t* stream) noexcept nogil:
    """A new key for each run. A stream is a seed, then the number of keys taken."""
    return random_bits(random_bits(<uint64_t>stream[0], 0), <uint64_t>cpu.take_ticket(&stream[1]))


cdef inline float unit_float(uint32_t bits) noexcept nogil:
    """Uniform in [0, 1), from the top 24 bits."""
    return <float><int>(bits >> 8) * <float>(1.0 / 16777216)


cdef inline float random_unit(uint64_t key, uint64_t index) noexcept nogil:
    """Uniform in [0, 1)."""
    return unit_float(<uint32_t>(random_bits(key, index) >> 32))
