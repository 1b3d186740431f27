// Products of two dense matrices: FC, MatMul and pointwise convolution.
#include "dense_product.cuh"

DENSE_PRODUCTS(float)
