/* Embedding bags: reductions over chosen rows of a table, whose rows may be quantized. */
#ifndef CL_EMBEDDING_H
#define CL_EMBEDDING_H

#include "platform.h"

/* A fused row is its items, lowest bits first, then a scale and a bias: float32 for 8 bits, otherwise float16. */
typedef enum { CL_ROWS_FLOAT, CL_ROWS_HALF, CL_ROWS_FUSED8, CL_ROWS_FUSED4, CL_ROWS_FUSED2 } cl_row_format;

/* The last three are for CL_ROWS_FLOAT without weights. An empty bag gives zeros. */
typedef enum { CL_BAG_SUM, CL_BAG_MEAN, CL_BAG_MAX, CL_BAG_LOG_SUM_EXP, CL_BAG_LOG_MEAN_EXP } cl_bag_reducer;

typedef struct {
    const void *table; /* [rows, row_bytes], with `width` items in a row */
    int64_t rows, row_bytes, width;
    cl_row_format format;
    cl_bag_reducer reducer;
    const void *ids;        /* the row at each position */
    int id_bytes;           /* 4 or 8; with 0 there are no ids, and a position is its row */
    const float *weights;   /* for each position, or NULL */
    const int64_t *offsets; /* bag b is the positions from offsets[b] up to offsets[b + 1] */
    float *output;          /* [bags, width] */
    const float *coefficients; /* NULL, or the scales and biases [rows, 2] of CL_ROWS_FUSED8 rows that lack them */
} cl_bags;

typedef struct cl_embedding {
    /* Reduces the bags from `begin` up to `end`. Returns the position of an id that is no row, or else -1. */
    int64_t (*reduce)(const cl_bags *bags, int64_t begin, int64_t end);
} cl_embedding;

#endif
