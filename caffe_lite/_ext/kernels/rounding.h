/* Fake quantization: rounding runs of floats to whole multiples of a step. */
#ifndef CL_ROUNDING_H
#define CL_ROUNDING_H

#include "platform.h"

/* y[i] = f(x[i], dy[i]), for the levels from `low` to `high`; y may be x or dy. With `each` there is a step for every
 * item, and otherwise one for all. A step is zero or a positive normal number. */
typedef void (*cl_level_map)(const float *x, const float *dy, float *y, int64_t count, const float *steps, int each,
                             float low, float high);

typedef struct cl_rounding {
    /* The function of this name; NULL if there is none. */
    cl_level_map (*find)(const char *name);
    /* Raises `largest` to the finite magnitudes in x: one for each item, or one for all. */
    void (*measure)(const float *x, int64_t count, float *largest, int each);
} cl_rounding;

#endif
