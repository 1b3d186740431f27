// nn_conv.cu for float16 operands.
#include "product.cuh"

PRODUCTS(Matrix<__half>, Patches<__half>)
