// Never launched. A card counts as usable only if this compiles for it.
#include "common.cuh"

KERNEL probe(const __half* x, float* y) { *y = widened(*x); }
