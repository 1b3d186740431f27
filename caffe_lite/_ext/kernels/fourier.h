/* The passes of a fast Fourier transform in float64, on several lines that lie side by side: [item][lane]. */
#ifndef CL_FOURIER_H
#define CL_FOURIER_H

#include "platform.h"

enum { CL_FOURIER_LANES = 8, CL_LARGEST_RADIX = 61 };

typedef struct {
    double *real, *imaginary;
} cl_complexes;

typedef struct cl_fourier {
    /* Stockham's algorithm, for a length without prime factors above CL_LARGEST_RADIX. roots[k] is
     * exp(-2 pi i k / length). Each pass writes `spare`, and then swaps the two. */
    void (*transform)(cl_complexes roots, int64_t length, int64_t lanes, cl_complexes *x, cl_complexes *spare);
    /* The first half + 1 items of a real signal's transform, from that of its even items plus i times its odd ones.
     * roots[k] is exp(-pi i k / half). */
    void (*untangle)(cl_complexes roots, int64_t half, int64_t lanes, cl_complexes x, cl_complexes y);
} cl_fourier;

#endif
