#include "typed.h"

#include "simd/simd.h"
#include "typed_arithmetic.h"
#include "typed_conversions.h"
#include "typed_copies.h"
#include "typed_products.h"

const cl_typed CL_ISA_NAME(cl_typed) = {
    .find = find, .broadcast = broadcast, .convert = convert, .copy = copy, .choose = choose, .extreme = extreme,
    .ramp = ramp, .multiply = multiply, .weigh_rows = weigh_rows};
