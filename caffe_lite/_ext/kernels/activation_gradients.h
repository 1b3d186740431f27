/* The gradients of activations. dx may be dy. */
#ifndef CL_ACTIVATION_GRADIENTS_H
#define CL_ACTIVATION_GRADIENTS_H

#include "platform.h"

/* dx = dy * the slope of an activation with coefficients p and q, told from its input or its output `at`. */
typedef void (*cl_derivative)(const float *at, const float *dy, float *dx, int64_t count, float p, float q);

typedef struct cl_activation_gradients {
    /* NULL if there is none of this name. */
    cl_derivative (*find)(const char *name);
} cl_activation_gradients;

#endif
