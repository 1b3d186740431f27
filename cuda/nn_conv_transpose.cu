// Products in which neither operand is dense: transposed convolution, and the gradients of convolution.
#include "product.cuh"

PRODUCTS(Patches<float>, Patches<float>)
