/* Part of typed.c: products of matrices whose sums are not float32. */

enum { TILE_VECTORS = V_REGISTERS / 8 };

/* The sums of a tile stay in registers. The last tile of a row overlaps the others. */
#define DEFINE_PRODUCT(T)                                                                                       \
    CL_INLINE void tiles_##T(const T *a, const T *b, T *y, int64_t depth, int64_t width, int rows, int columns) { \
        for (int64_t next = 0; next < width; next += columns) {                                                 \
            int64_t left = cl_min(next, width - columns);                                                       \
            T sums[CL_PRODUCT_ROWS][TILE_VECTORS * sizeof(vf) / sizeof(T)] = {{0}};                             \
            for (int64_t k = 0; k < depth; k++)                                                                 \
                CL_UNROLL for (int i = 0; i < rows; i++)                                                        \
                    for (int j = 0; j < columns; j++) sums[i][j] += a[i * depth + k] * b[k * width + left + j]; \
            CL_UNROLL for (int i = 0; i < rows; i++)                                                            \
                for (int j = 0; j < columns; j++) y[i * width + left + j] = sums[i][j];                         \
        }                                                                                                       \
    }                                                                                                           \
    CL_INLINE void band_##T(const T *a, const T *b, T *y, int64_t depth, int64_t width, int rows) {             \
        enum { LANES = sizeof(vf) / sizeof(T) };                                                                \
        if (width >= TILE_VECTORS * LANES) tiles_##T(a, b, y, depth, width, rows, TILE_VECTORS * LANES);        \
        else if (width >= LANES) tiles_##T(a, b, y, depth, width, rows, LANES);                                 \
        else tiles_##T(a, b, y, depth, width, rows, 1);                                                         \
    }                                                                                                           \
    static void multiply_##T(const T *a, const T *b, T *y, int64_t rows, int64_t depth, int64_t width) {        \
        if (rows == CL_PRODUCT_ROWS) band_##T(a, b, y, depth, width, CL_PRODUCT_ROWS);                          \
        else for (int64_t i = 0; i < rows; i++) band_##T(a + i * depth, b, y + i * width, depth, width, 1);     \
    }
DEFINE_PRODUCT(double)
DEFINE_PRODUCT(int32_t)
DEFINE_PRODUCT(int64_t)

static void multiply(const void *a, const void *b, void *y, int dtype, int64_t rows, int64_t depth, int64_t width) {
    if (dtype == CL_FLOAT64) multiply_double(a, b, y, rows, depth, width);
    else if (dtype == CL_INT32) multiply_int32_t(a, b, y, rows, depth, width);
    else multiply_int64_t(a, b, y, rows, depth, width);
}

CL_INLINE void weigh_tiles(const float *x, const int64_t *indices, const double *weights, int64_t count, float *y,
                           int64_t width, int columns) {
    for (int64_t next = 0; next < width; next += columns) {
        int64_t left = cl_min(next, width - columns);
        double sums[2 * VL] = {0};
        for (int64_t k = 0; k < count; k++)
            CL_UNROLL for (int j = 0; j < columns; j++) sums[j] += weights[k] * x[indices[k] * width + left + j];
        CL_UNROLL for (int j = 0; j < columns; j++) y[left + j] = (float)sums[j];
    }
}

static void weigh_rows(const float *x, const int64_t *indices, const double *weights, int64_t count, float *y,
                       int64_t width) {
    if (width >= 2 * VL) weigh_tiles(x, indices, weights, count, y, width, 2 * VL);
    else if (width >= 4) weigh_tiles(x, indices, weights, count, y, width, 4);
    else weigh_tiles(x, indices, weights, count, y, width, 1);
}
