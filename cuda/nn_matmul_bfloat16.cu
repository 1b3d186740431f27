// nn_matmul.cu for bfloat16 operands.
#include "dense_product.cuh"

DENSE_PRODUCTS(BFloat)
