// The CPU's counter-based random numbers (_ext/ops/random.pxd), so that a seed draws the same on every device.
#pragma once

#include "common.cuh"

DEVICE u64 random_bits(u64 key, u64 index) {
    u64 bits = key + (index + 1) * 0x9E3779B97F4A7C15ull;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ull;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBull;
    return bits ^ (bits >> 31);
}

// Uniform in [0, 1).
DEVICE float random_unit(u64 key, u64 index) { return (int)(random_bits(key, index) >> 40) * (1.0f / 16777216); }
