// Convolution as an implicit product of the filters and the image's patches.
#include "product.cuh"

PRODUCTS(Matrix<float>, Patches<float>)
