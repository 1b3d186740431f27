// nn_attention.cu for bfloat16 operands.
#include "attention.cuh"

ATTENTION(BFloat)
