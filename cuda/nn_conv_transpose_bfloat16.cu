// nn_conv_transpose.cu for bfloat16 operands.
#include "product.cuh"

PRODUCTS(Patches<BFloat>, Patches<BFloat>)
