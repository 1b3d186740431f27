/* Runs layers on the thread pool: one over a whole tensor, or several over bands of rows that stay in cache. */
#ifndef CL_CHAIN_H
#define CL_CHAIN_H

#include "layers.h"

enum { CL_MAX_LINKS = 8 };

typedef struct {
    const cl_layer *layer;
    const cl_layer_kernel *kernel;
    cl_layout layout;
    int64_t band; /* the most slabs in one call, when chained */
} cl_link;

/* The images are the first link's input, and the last one's output and residual. Nonzero without scratch memory,
 * or if it was interrupted, which a lone layer without weights never is. */
int cl_run_chain(const cl_link *links, int count, const cl_image images[3]);

#endif
