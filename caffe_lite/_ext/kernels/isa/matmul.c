#include "matmul.h"

#include <math.h>
#include <string.h>

#include "division.h"
#include "panel.h"
#include "pool.h"
#include "row_sums.h"
#include "simd/activation.h"
#include "window.h"

enum {
    DOT_ROWS = 4,        /* up to this many rows, a transposed b is read in place */
    MOST_DOTTED = 6144,  /* floats of a b that more rows read, from L1 */
    BLOCK_ROWS = 192,
    FEWEST_ROWS = 12,    /* of a task */
    BLOCK_DEPTH = 512,
    WORTH_A_TASK = 1 << 18 /* multiplications */
};

typedef struct {
    const cl_matrices *shape;
    const float *a, *b;
    float *c;
    const int64_t *offsets;
    int swapped; /* a and b, so that each pair of offsets has b's first */
    int by_dots;
    int64_t count, product_tasks, row_tasks, column_tasks;
} job;

typedef struct {
    const float *a, *b;
    float *c;
} operands;

/* Dot products of `rows` rows of a with `columns` rows of a transposed b, at most VL in all. Returns them by rows. */
CL_INLINE vf dot_tile(const float *a, const float *b, int64_t depth, int rows, int columns) {
    vf totals[VL];
    int64_t k = 0;
    CL_UNROLL for (int i = 0; i < rows * columns; i++) totals[i] = v_zero();
#define DOT_STEP(load)                                                                   \
    {                                                                                    \
        vf items[DOT_ROWS];                                                              \
        CL_UNROLL for (int m = 0; m < rows; m++) items[m] = v_in_register(load(a + m * depth + k)); \
        CL_UNROLL for (int n = 0; n < columns; n++) {                                    \
            vf weights = v_in_register(load(b + n * depth + k));                         \
            CL_UNROLL for (int m = 0; m < rows; m++)                                     \
                totals[m * columns + n] = v_fma(items[m], weights, totals[m * columns + n]); \
        }                                                                                \
    }
#define LOAD_TAIL(from) v_load_n(from, (int)(depth - k))
    for (; k + VL <= depth; k += VL) DOT_STEP(v_load)
    if (k < depth) DOT_STEP(LOAD_TAIL)
    return v_run_sums(totals, rows * columns, VL);
}

CL_INLINE void put_dots(const cl_matrices *shape, operands o, int64_t column, int rows, int columns) {
    float sums[VL], *to = o.c + column;
    v_store(sums, dot_tile(o.a, o.b + column * shape->depth, shape->depth, rows, columns));
    CL_UNROLL for (int m = 0; m < rows; m++, to += shape->columns) {
        memcpy(to, sums + m * columns, (size_t)columns * sizeof(float));
        if (shape->bias) CL_UNROLL for (int n = 0; n < columns; n++) to[n] = sums[m * columns + n] + shape->bias[column + n];
    }
}

CL_INLINE void dot_rows(const cl_matrices *shape, operands o, int64_t first, int64_t end, int rows) {
    const int together = VL / rows < 8 ? VL / rows : 8;
    for (; first + together <= end; first += together) put_dots(shape, o, first, rows, together);
    CL_UNROLL for (int columns = 4; columns; columns /= 2)
        if (columns < together && first + columns <= end) put_dots(shape, o, first, rows, columns), first += columns;
}

static void dot_block(const cl_matrices *shape, operands o, int64_t top, int64_t bottom, int64_t first, int64_t end) {
    o.a += top * shape->depth, o.c += top * shape->columns;
    for (int64_t rows; top < bottom; top += rows, o.a += rows * shape->depth, o.c += rows * shape->columns) {
        rows = bottom - top > 3 && (bottom - top) % 3 ? DOT_ROWS : cl_min(bottom - top, 3);
        if (rows == 1) dot_rows(shape, o, first, end, 1);
        else if (rows == 2) dot_rows(shape, o, first, end, 2);
        else if (rows == 3) dot_rows(shape, o, first, end, 3);
        else dot_rows(shape, o, first, end, DOT_ROWS);
    }
}

enum { STREAMS = 8, STREAM_COLUMNS = 4096 };

CL_INLINE void add_streams(const float *const from[STREAMS], const vf items[STREAMS],
                           float *sums, int64_t column, int64_t present) {
    vf even = v_load(sums + column), odd = v_zero();
    CL_UNROLL for (int i = 0; i < STREAMS; i++) {
        vf *sum = i % 2 ? &odd : &even;
        *sum = v_fma(items[i], v_load_some(from[i] + column, present), *sum);
    }
    v_store(sums + column, v_add(even, odd));
}

/* One row of a times a b that is not transposed: a sum of b's rows, read once and several at a time. */
static void add_rows(const cl_matrices *shape, operands o, int64_t first, int64_t end, float *sums) {
    for (; first < end; first += STREAM_COLUMNS) {
        int64_t width = cl_min(STREAM_COLUMNS, end - first), whole = width / VL * VL;
        for (int64_t column = 0; column < width; column += VL)
            v_store(sums + column, v_bias(shape->bias, first + column));
        for (int64_t k = 0; k < shape->depth;) {
            const float *from[STREAMS];
            vf items[STREAMS];
            int count = 0;
            for (; k < shape->depth && count < STREAMS; k++)
                from[count] = o.b + k * shape->columns + first, items[count++] = v_set(o.a[k]);
            for (; count < STREAMS; count++) from[count] = sums + STREAM_COLUMNS, items[count] = v_zero();
            for (int64_t column = 0; column < whole; column += VL) add_streams(from, items, sums, column, VL);
            if (whole < width) add_streams(from, items, sums, whole, width - whole);
        }
        memcpy(o.c + first, sums, (size_t)width * sizeof(float));
    }
}

typedef struct {
    float panel[BLOCK_DEPTH * WIDEST_PANEL * VL];
    float a[BLOCK_ROWS * BLOCK_DEPTH]; /* a block of a transposed a, whose long strides would thrash the cache */
    const float *rows[BLOCK_ROWS];
    int32_t offsets[BLOCK_DEPTH];
} working_memory;

static void find_rows(const cl_matrices *shape, const float *a, int64_t top, int64_t rows, int64_t from, int64_t depth,
                      working_memory *memory) {
    if (!shape->transposed_a) {
        for (int64_t m = 0; m < rows; m++) memory->rows[m] = a + (top + m) * shape->depth + from;
        return;
    }
    for (int64_t m = 0; m < rows; m += VL) {
        for (int64_t k = 0; k < depth; k++)
            v_store(memory->a + m * depth + k * VL, v_load_some(a + (from + k) * shape->rows + top + m, rows - m));
        for (int lane = 0; lane < VL; lane++) memory->rows[m + lane] = memory->a + m * depth + lane;
    }
}

static void multiply_panels(const cl_matrices *shape, operands o, int64_t top, int64_t bottom, int64_t first_panel,
                            int64_t end_panel, working_memory *memory) {
    cl_product product = {.rows = memory->rows, .offsets = memory->offsets, .in_order = !shape->transposed_a,
                          .weights = memory->panel, .activation = &no_activation,
                          .output_pitch = shape->columns, .residual_pitch = shape->columns};
    for (int64_t rows; top < bottom; top += rows) {
        rows = cl_ceil_div(bottom - top, cl_ceil_div(bottom - top, BLOCK_ROWS));
        for (int64_t from = 0; from == 0 || from < shape->depth; from += BLOCK_DEPTH) {
            product.depth = cl_min(BLOCK_DEPTH, shape->depth - from);
            product.bias = from ? NULL : shape->bias;
            find_rows(shape, o.a, top, rows, from, product.depth, memory);
            for (int64_t index = first_panel; index < end_panel; index++) {
                if (cl_interrupted(rows * product.depth / 2)) return;
                cl_panel panel = panel_at(shape->columns, index);
                if (shape->transposed_b) pack_matrix(o.b + from, shape->depth, 1, panel, product.depth, memory->panel);
                else pack_matrix(o.b + from * shape->columns, shape->columns, 0, panel, product.depth, memory->panel);
                product.columns = panel.columns;
                product.channel = panel.first;
                product.output = o.c + top * shape->columns + panel.first;
                product.residual = from ? product.output : NULL;
                multiply_panel(&product, rows);
            }
        }
    }
}

/* In cycles. Panels are packed, and few rows or columns don't fill their tiles; each dot product is summed across. */
static int by_dots(const cl_matrices *shape) {
    if (shape->transposed_a && shape->rows > 1) return 0;
    if (shape->transposed_b && shape->rows <= DOT_ROWS) return 1;
    if (shape->columns > VL || shape->columns * shape->depth > MOST_DOTTED) return 0;
    double rows = (double)shape->rows, depth = (double)shape->depth, vectors = (double)cl_ceil_div(shape->depth, VL);
    double dots = rows * (double)shape->columns * (0.65 * vectors + 1.5) + rows + (shape->transposed_b ? 0 : 4 * depth);
    return dots < depth * (0.6 * fmax(rows, 8) + (shape->transposed_b ? 4 : 1));
}

/* A b of at most VL columns, transposed. */
static const float *turned_columns(const cl_matrices *shape, const float *b, float *to) {
    for (int64_t k = 0; k < shape->depth; k += VL) {
        vf block[VL];
        v_load_transposed(block, b + k * shape->columns, shape->columns, shape->depth - k, shape->columns);
        CL_UNROLL for (int n = 0; n < VL; n++)
            if (n < shape->columns) v_store_some(to + n * shape->depth + k, block[n], shape->depth - k);
    }
    return to;
}

static int run_task(void *context, int64_t task) {
    const job *all = context;
    const cl_matrices *shape = all->shape;
    int64_t across = task % all->column_tasks, down = task / all->column_tasks % all->row_tasks;
    int64_t share = task / all->column_tasks / all->row_tasks, panels = panel_count(shape->columns);
    int64_t first_panel = panels * across / all->column_tasks, end_panel = panels * (across + 1) / all->column_tasks;
    cl_panel last = panel_at(shape->columns, end_panel - 1);
    int64_t first = panel_at(shape->columns, first_panel).first, end = last.first + last.columns;
    int64_t top = shape->rows * down / all->row_tasks, bottom = shape->rows * (down + 1) / all->row_tasks;
    working_memory *memory = cl_scratch(sizeof(working_memory));
    if (!memory) return 1;
    for (int k = 0; k < cl_min(BLOCK_DEPTH, shape->depth); k++) memory->offsets[k] = shape->transposed_a ? k * VL : k;
    for (int64_t i = all->count * share / all->product_tasks; i < all->count * (share + 1) / all->product_tasks; i++) {
        if (cl_interrupted((end - first) * shape->depth / 8 + shape->rows)) return 1;
        operands o = {all->a + all->offsets[2 * i + all->swapped], all->b + all->offsets[2 * i + !all->swapped],
                      all->c + i * shape->rows * shape->columns};
        if (shape->rows == 1 && !shape->transposed_b) {
            memset(memory->a + STREAM_COLUMNS, 0, (size_t)cl_min(STREAM_COLUMNS, end - first) * sizeof(float));
            add_rows(shape, o, first, end, memory->a);
        } else if (all->by_dots) {
            if (!shape->transposed_b) o.b = turned_columns(shape, o.b, memory->a);
            dot_block(shape, o, top, bottom, first, end);
        } else {
            multiply_panels(shape, o, top, bottom, first_panel, end_panel, memory);
        }
    }
    return 0;
}

static int64_t share_of(int64_t total, int64_t index, int64_t shares) {
    return total * (index + 1) / shares - total * index / shares;
}

static double cost_of(const void *context, int64_t first, int64_t end) {
    const job *all = context;
    int64_t panels = panel_count(all->shape->columns);
    double cost = 0;
    for (int64_t task = first; task < end; task++) {
        int64_t products = share_of(all->count, task / all->column_tasks / all->row_tasks, all->product_tasks);
        int64_t rows = share_of(all->shape->rows, task / all->column_tasks % all->row_tasks, all->row_tasks);
        int64_t own_panels = share_of(panels, task % all->column_tasks, all->column_tasks);
        cost += (double)products * (double)cl_max(rows, 8) * (double)own_panels;
    }
    return cost * (double)all->shape->columns / (double)panels * (double)all->shape->depth / CL_PRODUCTS_A_NANOSECOND;
}

static int multiply(const cl_matrices *shape, const float *a, const float *b, float *c, const int64_t *offsets,
                    int64_t count) {
    if (!count || !shape->rows || !shape->columns) return 0;
    /* A single column would fill one lane. As a row, times a transposed, it has the same items. */
    const cl_matrices turned = {1, shape->rows, shape->depth, .transposed_b = !shape->transposed_a};
    int swapped = shape->columns == 1 && !shape->bias && shape->depth >= VL;
    if (swapped) shape = &turned;
    double work = (double)count * (double)cl_max(shape->rows, 8) * (double)shape->columns * (double)shape->depth;
    int64_t tasks = cl_threads() == 1 || (shape->rows == 1 && count == 1) ? cl_threads() : 4 * cl_threads();
    if (work < (double)tasks * WORTH_A_TASK) tasks = 1 + (int64_t)(work / WORTH_A_TASK);
    job all = {shape, swapped ? b : a, swapped ? a : b, c, offsets, swapped, by_dots(shape), count,
               cl_min(count, tasks), 1, 1};
    tasks = cl_ceil_div(tasks, all.product_tasks);
    all.row_tasks = cl_max(1, cl_min(tasks, shape->rows / (BLOCK_ROWS / 2)));
    all.column_tasks = cl_min(cl_ceil_div(tasks, all.row_tasks), panel_count(shape->columns));
    /* Each task packs its own panels, so shorter ones are only for threads that would else be idle. */
    int64_t others = all.product_tasks * all.column_tasks, wanted = cl_min(cl_threads(), tasks * all.product_tasks);
    all.row_tasks = cl_max(all.row_tasks, cl_min(wanted / others, shape->rows / FEWEST_ROWS));
    cl_report_division(others * all.row_tasks, cost_of, &all);
    return cl_interruptible(others * all.row_tasks, run_task, &all);
}

const cl_matmul CL_ISA_NAME(cl_matmul) = {multiply};
