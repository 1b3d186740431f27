// nn_conv_transpose.cu for float16 operands.
#include "product.cuh"

PRODUCTS(Patches<__half>, Patches<__half>)
