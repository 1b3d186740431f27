// nn_attention.cu for float16 operands.
#include "attention.cuh"

ATTENTION(__half)
