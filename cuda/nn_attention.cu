// Scaled dot-product attention as one kernel.
#include "attention.cuh"

ATTENTION(float)
