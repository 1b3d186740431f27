// nn_conv.cu for bfloat16 operands.
#include "product.cuh"

PRODUCTS(Matrix<BFloat>, Patches<BFloat>)
