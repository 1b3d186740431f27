// nn_matmul.cu for float16 operands.
#include "dense_product.cuh"

DENSE_PRODUCTS(__half)
