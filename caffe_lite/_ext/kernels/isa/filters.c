/* A filter gradient as a matrix product: its rows are the weights' views of x, and its depth is the batch's pixels. */
#include "correlation.h"
#include "pool.h"

enum { DEPTH = 256, MOST_SHARES = 16, SUMS_FLOATS = 1 << 19, WORTH_A_TASK = 1 << 18 /* multiplications */ };

typedef struct {
    const cl_correlation *shape;
    const float *x, *dy;
    float *dw, *sums;
    int64_t shares, part_tasks;
} job;

static int64_t share_count(const cl_correlation *shape) {
    if (shape->points) return 1;
    int64_t most = cl_min(shape->batch * shape->pixels / (2 * DEPTH), SUMS_FLOATS / share_floats(shape)), count = 1;
    while (2 * count <= cl_min(most, MOST_SHARES)) count *= 2;
    return count;
}

static int64_t work_floats(const cl_correlation *shape) {
    return share_count(shape) * share_floats(shape) + (shape->points ? tiles_floats(shape) : 0);
}

/* [pixel][column], for `depth` of the batch's pixels from `first` on. Up to VL more pixels may be overwritten. */
static void pack_panel(const job *all, int64_t channel, cl_panel panel, int64_t first, int64_t depth, float *to) {
    const cl_correlation *shape = all->shape;
    int64_t channels = shape->groups * shape->columns, pixels = shape->pixels;
    if (shape->channels_last) {
        for (const float *from = all->dy + first * channels + channel; depth--; from += channels, to += panel.width)
            for (int v = 0; v < panel.width; v += VL) v_store(to + v, v_load_some(from + v, panel.columns - v));
        return;
    }
    for (int64_t run; depth; depth -= run, first += run, to += run * panel.width) {
        run = cl_min(depth, pixels - first % pixels);
        const float *from = all->dy + (first / pixels * channels + channel) * pixels + first % pixels;
        for (int v = 0; v < panel.width; v += VL)
            for (int64_t k = 0; k < run; k += VL) {
                vf block[VL];
                v_load_transposed(block, from + v * pixels + k, pixels, panel.columns - v, run - k);
                CL_UNROLL for (int i = 0; i < VL; i++) v_store(to + (k + i) * panel.width + v, block[i]);
            }
    }
}

/* The windows of up to `count` pixels, counted from the first one's image. Returns how many fit in 32 bits. */
static int64_t find_windows(const cl_correlation *shape, int64_t first, int64_t count, int32_t *offsets) {
    int64_t pixel = first % shape->pixels, image = 0, found = 0;
    for (; found < count && image + shape->windows[pixel] <= INT32_MAX; found++) {
        offsets[found] = (int32_t)(image + shape->windows[pixel]);
        if (++pixel == shape->pixels) pixel = 0, image += shape->image_floats;
    }
    return found;
}

/* As multiply_panel, but each column has items of its own in the rows. */
static void multiply_lanes(const cl_product *p, int64_t rows) {
    enum { TOGETHER = 5 };
    for (int v = 0; v < p->columns; v += VL)
        for (int64_t row = 0; row < rows; row += TOGETHER) {
            const float *from[TOGETHER];
            vf sums[TOGETHER];
            CL_UNROLL for (int m = 0; m < TOGETHER; m++)
                from[m] = p->rows[cl_min(row + m, rows - 1)] + p->shift + v, sums[m] = v_zero();
            for (int64_t k = 0; k < p->depth; k++) {
                vf dy = v_load(p->weights + k * p->output_pitch + v);
                CL_UNROLL for (int m = 0; m < TOGETHER; m++)
                    sums[m] = v_fma(v_load_some(from[m] + p->offsets[k], p->columns - v), dy, sums[m]);
            }
            for (int m = 0; m < cl_min(TOGETHER, rows - row); m++) {
                float *to = p->output + (row + m) * p->output_pitch + v;
                v_store(to, p->residual ? v_add(sums[m], v_load(to)) : sums[m]);
            }
        }
}

typedef struct {
    float panel[(DEPTH + VL) * WIDEST_PANEL * VL];
    int32_t offsets[DEPTH];
    const float *rows[];
} working_memory;

static int multiply_share(void *context, int64_t task) {
    const job *all = context;
    const cl_correlation *shape = all->shape;
    working_memory *memory = cl_scratch(sizeof(working_memory) + (size_t)shape->rows * sizeof(float *));
    if (!memory) return 1;
    for (int64_t row = 0; row < shape->rows; row++) memory->rows[row] = all->x + shape->taps[row];
    int64_t share = task / all->part_tasks, across = task % all->part_tasks, panels = panel_count(shape->columns);
    int64_t total = shape->batch * shape->pixels, parts = shape->groups * panels;
    int64_t begin = total * share / all->shares, end = total * (share + 1) / all->shares;
    cl_product product = {.rows = memory->rows, .offsets = memory->offsets, .weights = memory->panel,
                          .activation = &no_activation};
    for (int64_t first = begin; first < end; first += product.depth) {
        int64_t even = cl_ceil_div(end - first, cl_ceil_div(end - first, DEPTH));
        product.depth = find_windows(shape, first, even, memory->offsets);
        for (int64_t part = parts * across / all->part_tasks; part < parts * (across + 1) / all->part_tasks; part++) {
            if (cl_interrupted(shape->rows * product.depth / 2)) return 1;
            cl_panel panel = panel_at(shape->columns, part % panels);
            int64_t group = part / panels;
            pack_panel(all, group * shape->columns + panel.first, panel, first, product.depth, memory->panel);
            product.shift = first / shape->pixels * shape->image_floats;
            product.shift += shape->depthwise ? panel.first : group * shape->group_floats;
            product.columns = shape->depthwise ? panel.columns : panel.width;
            product.output_pitch = product.residual_pitch = panel.width;
            product.output = panel_sums(shape, all->sums + share * share_floats(shape), group, panel);
            product.residual = first > begin ? product.output : NULL;
            if (shape->depthwise) multiply_lanes(&product, shape->rows);
            else multiply_panel(&product, shape->rows);
        }
    }
    return 0;
}

/* Adds up the shares of some panels, and turns them into rows of dw. */
static int finish_panels(void *context, int64_t task) {
    const job *all = context;
    const cl_correlation *shape = all->shape;
    int64_t panels = panel_count(shape->columns), parts = shape->groups * panels, apart = share_floats(shape);
    for (int64_t part = parts * task / all->part_tasks; part < parts * (task + 1) / all->part_tasks; part++) {
        cl_panel panel = panel_at(shape->columns, part % panels);
        const float *sums = panel_sums(shape, all->sums, part / panels, panel);
        float *to = all->dw + (part / panels * shape->columns + panel.first) * shape->rows;
        for (int v = 0; v < panel.width; v += VL)
            for (int64_t row = 0, left = shape->rows; left > 0; row += VL, left -= VL) {
                vf block[VL];
                CL_UNROLL for (int i = 0; i < VL; i++) {
                    const float *from = sums + (row + cl_min(i, left - 1)) * panel.width + v;
                    block[i] = v_load(from);
                    for (int64_t share = 1; share < all->shares; share++)
                        block[i] = v_add(block[i], v_load(from + share * apart));
                }
                v_transpose(block);
                CL_UNROLL for (int i = 0; i < VL; i++)
                    if (v + i < panel.columns) v_store_some(to + (v + i) * shape->rows + row, block[i], left);
            }
    }
    return 0;
}

static int64_t tasks_for(double work, int64_t most) {
    int64_t tasks = cl_threads() == 1 ? 1 : cl_min(most, 2 * cl_threads());
    return work < (double)tasks * WORTH_A_TASK ? 1 + (int64_t)(work / WORTH_A_TASK) : tasks;
}

static int correlate(const cl_correlation *shape, const float *x, const float *dy, float *dw, float *work) {
    job all = {shape, x, dy, dw, work, share_count(shape), 1};
    int64_t parts = shape->groups * panel_count(shape->columns);
    double floats = (double)share_floats(shape), depth = (double)(shape->batch * shape->pixels);
    all.part_tasks = cl_ceil_div(tasks_for(floats * depth, parts * all.shares), all.shares);
    if (shape->points ? correlate_tiles(shape, x, dy, work)
                      : cl_interruptible(all.shares * all.part_tasks, multiply_share, &all))
        return 1;
    all.part_tasks = tasks_for(8 * floats * (double)all.shares, parts);
    return cl_parallel(all.part_tasks, finish_panels, &all);
}

const cl_filters CL_ISA_NAME(cl_filters) = {work_floats, correlate};
