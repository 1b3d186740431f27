#include "sampling.h"

#include <string.h>

#include "taps.h"

static void clear(float *x, int64_t count) { memset(x, 0, (size_t)count * sizeof(float)); }

/* GridSample */

static void locate_points(const cl_sampler *s, const float *grid, int points, neighbours *axes) {
    const int padding = s->padding, nearest = s->nearest;
    float given[3][CL_POINTS];
    if (s->rank == 2)
        for (int64_t p = 0; p < points; p++) given[0][p] = grid[2 * p], given[1][p] = grid[2 * p + 1];
    else
        for (int64_t p = 0; p < points; p++)
            given[0][p] = grid[3 * p], given[1][p] = grid[3 * p + 1], given[2][p] = grid[3 * p + 2];
    for (int p = points; p % VL; p++) given[0][p] = given[1][p] = given[2][p] = 0;
    for (int axis = 0; axis < s->rank; axis++) {
        const int64_t size = s->sizes[axis];
        const float half = (float)(size - s->align_corners) / 2, start = s->align_corners ? 0 : -0.5f;
        for (int p = 0; p < points; p += VL) {
            vf from_edge = v_add(v_load(given[axis] + p), v_set(1)), rate = v_set(half);
            if (padding == CL_REFLECTION) { /* the period is 4, so this is exact however far out the point is */
                rate = v_select(v_less(from_edge, v_zero()), v_set(-half), rate);
                from_edge = v_abs(from_edge);
                from_edge = v_fnma(v_floor(v_mul(from_edge, v_set(0.25f))), v_set(4), from_edge);
                vmask back = v_less(v_set(2), from_edge);
                rate = v_select(back, v_sub(v_zero(), rate), rate);
                from_edge = v_select(back, v_sub(v_set(4), from_edge), from_edge);
            }
            if (half == 0) from_edge = v_clip(from_edge, -1, 1); /* or infinity would become NaN */
            vf place = v_fma(from_edge, v_set(half), v_set(start));
            set_neighbours(axes + axis, p, place, rate, size, padding != CL_ZEROS, nearest);
        }
    }
}

static void sample(const cl_sampler *s, const float *x, const float *grid, float *y, int64_t begin, int64_t end,
                   float *scratch) {
    const pixels image = {x, scratch, s->channels};
    neighbours axes[3];
    taps t;
    clear(scratch, s->channels);
    for (int64_t first = begin; first < end; first += CL_POINTS) {
        const int points = (int)cl_min(CL_POINTS, end - first);
        locate_points(s, grid + first * s->rank, points, axes);
        make_taps(&t, axes, s->sizes, s->rank, s->nearest, NO_AXIS, points);
        if (s->planar_input)
            for (int64_t c = 0; c < s->channels; c++)
                blend_plane(&t, x + c * s->pixels, y + c * s->points + first, points);
        else if (s->planar_output) blend(&t, image, y + first, s->points, points);
        else blend(&t, image, y + first * s->channels, 0, points);
    }
}

/* For each tap, its pixel's dot product with the point's dy. */
static void dot_taps(const cl_sampler *s, const taps *t, const float *x, const float *dy, int points,
                     float (*dots)[CL_POINTS]) {
    const int64_t channels = s->channels;
    clear(dots[0], t->count * CL_POINTS);
    if (s->planar_input)
        for (int64_t c = 0; c < channels; c++, x += s->pixels, dy += s->points) {
            float found[8][CL_POINTS];
            gather(t, t->count, x, found, points);
            for (int tap = 0; tap < t->count; tap++)
                for (int p = 0; p < points; p++) dots[tap][p] += found[tap][p] * dy[p];
        }
    else
        for (int p = 0; p < points; p++, dy += channels)
            for (int tap = 0; tap < t->count; tap++) {
                const float *pixel = x + t->pixel[tap][p] * channels;
                vf sums = v_zero();
                for (int64_t c = 0; c < channels; c += VL)
                    sums = v_fma(v_load_some(pixel + c, channels - c), v_load_some(dy + c, channels - c), sums);
                dots[tap][p] = v_sum(sums);
            }
}

static void grid_gradient(const cl_sampler *s, const float *x, const float *grid, const float *dy, float *dgrid,
                          int64_t begin, int64_t end) {
    const int rank = s->rank;
    float dots[8][CL_POINTS], sums[CL_POINTS];
    neighbours axes[3];
    taps t;
    for (int64_t first = begin; first < end; first += CL_POINTS) {
        const int points = (int)cl_min(CL_POINTS, end - first);
        locate_points(s, grid + first * rank, points, axes);
        for (int axis = 0; axis < rank; axis++) {
            make_taps(&t, axes, s->sizes, rank, 0, axis, points);
            if (axis == 0) dot_taps(s, &t, x, dy + first * (s->planar_input ? 1 : s->channels), points, dots);
            for (int p = 0; p < points; p += VL) {
                vf sum = v_zero();
                for (int tap = 0; tap < t.count; tap++)
                    sum = add_weighted(sum, t.weight[tap] + p, v_load(dots[tap] + p));
                v_store(sums + p, sum);
            }
            for (int p = 0; p < points; p++) dgrid[(first + p) * rank + axis] = sums[p];
        }
    }
}

static void image_gradient(const cl_sampler *s, const float *grid, const float *dy, float *dx, int64_t begin,
                           int64_t end) {
    neighbours axes[3];
    taps t;
    if (s->planar_input || end - begin == s->channels) clear(dx + begin * s->pixels, (end - begin) * s->pixels);
    else
        for (int64_t pixel = 0; pixel < s->pixels; pixel++) clear(dx + pixel * s->channels + begin, end - begin);
    for (int64_t first = 0; first < s->points; first += CL_POINTS) {
        const int points = (int)cl_min(CL_POINTS, s->points - first);
        locate_points(s, grid + first * s->rank, points, axes);
        make_taps(&t, axes, s->sizes, s->rank, s->nearest, NO_AXIS, points);
        if (s->planar_input)
            for (int64_t c = begin; c < end; c++)
                spread_plane(&t, dy + c * s->points + first, dx + c * s->pixels, points);
        else spread(&t, dy + first * s->channels + begin, dx + begin, s->channels, end - begin, points);
    }
}

/* BilateralSlice. A row of the image samples a sheet, [depth][columns] cells, that is mixed from two of the grid's. */

typedef struct {
    int64_t low, high;
    float share; /* of `high` */
} row_pair;

static row_pair rows_around(const cl_slicer *s, int64_t row) {
    const double place = fmin(fmax((row + 0.5) * s->rows / s->height - 0.5, 0), (double)(s->rows - 1));
    const int64_t low = (int64_t)place;
    return (row_pair){low, cl_min(low + 1, s->rows - 1), (float)(place - low)};
}

/* The scratch holds a row's coefficients for CL_POINTS pixels, then its sheet, then zeros. */
static pixels mix_sheet(const cl_slicer *s, const float *grid, int64_t row, float *scratch) {
    const int64_t count = cl_coefficients(s), size = s->depth * s->columns * count;
    const row_pair pair = rows_around(s, row);
    const float *low = grid + pair.low * size, *high = pair.share ? grid + pair.high * size : NULL;
    float *sheet = scratch + CL_POINTS * count;
    if (high)
        for (int64_t i = 0; i < size; i++) sheet[i] = low[i] * (1 - pair.share) + high[i] * pair.share;
    clear(sheet + size, count);
    return (pixels){high ? sheet : low, sheet + size, count};
}

static void locate_pixels(const cl_slicer *s, const float *guide, int64_t first, int points, neighbours *axes) {
    const vf centres = v_add(v_lane_numbers(), v_set(0.5f));
    const vf across = v_set((float)s->columns / (float)s->width), depth = v_set((float)s->depth);
    for (int p = 0; p < points; p += VL) {
        vf column = v_add(centres, v_set((float)(first + p))), level = v_load_some(guide + p, points - p);
        set_neighbours(axes, p, v_fma(column, across, v_set(-0.5f)), v_zero(), s->columns, 1, 0);
        set_neighbours(axes + 1, p, v_fma(level, depth, v_set(-0.5f)), depth, s->depth, 1, 0);
    }
}

static void make_cell_taps(taps *t, const cl_slicer *s, const neighbours *axes, int derived, int points) {
    const int64_t sizes[] = {s->columns, s->depth};
    make_taps(t, axes, sizes, 2, 0, derived, points);
}

/* One output of the affine maps of a vector of pixels. `maps` has a plane of CL_POINTS for each coefficient. */
CL_INLINE vf mapped(const cl_slicer *s, const float *maps, int64_t output, const float *x, int left) {
    maps += output * (s->inputs + s->has_offset) * CL_POINTS;
    vf sum = s->has_offset ? v_load_some(maps + s->inputs * CL_POINTS, left) : v_zero();
    for (int64_t i = 0; i < s->inputs; i++)
        sum = v_fma(v_load_some(maps + i * CL_POINTS, left), v_load_some(x + i * s->height * s->width, left), sum);
    return sum;
}

static void slice(const cl_slicer *s, const cl_slice_inputs *in, float *y, int64_t row, float *scratch) {
    const pixels sheet = mix_sheet(s, in->grid, row, scratch);
    const int64_t plane = s->height * s->width;
    neighbours axes[2];
    taps t;
    for (int64_t first = 0, at = row * s->width; first < s->width; first += CL_POINTS, at += CL_POINTS) {
        const int points = (int)cl_min(CL_POINTS, s->width - first);
        locate_pixels(s, in->guide + at, first, points, axes);
        make_cell_taps(&t, s, axes, NO_AXIS, points);
        blend(&t, sheet, scratch, CL_POINTS, points);
        for (int64_t o = 0; o < s->outputs; o++)
            for (int p = 0; p < points; p += VL)
                v_store_some(y + o * plane + at + p, mapped(s, scratch + p, o, in->x + at + p, points - p), points - p);
    }
}

static void pixel_gradients(const cl_slicer *s, const cl_slice_inputs *in, float *dx, float *dguide, int64_t row,
                            float *scratch) {
    const pixels sheet = mix_sheet(s, in->grid, row, scratch);
    const int64_t plane = s->height * s->width, terms = s->inputs + s->has_offset;
    neighbours axes[2];
    taps t;
    for (int64_t first = 0, at = row * s->width; first < s->width; first += CL_POINTS, at += CL_POINTS) {
        const int points = (int)cl_min(CL_POINTS, s->width - first);
        locate_pixels(s, in->guide + at, first, points, axes);
        make_cell_taps(&t, s, axes, NO_AXIS, points);
        blend(&t, sheet, scratch, CL_POINTS, points);
        for (int64_t i = 0; i < s->inputs; i++)
            for (int p = 0, left = points; left > 0; p += VL, left -= VL) {
                vf sum = v_zero();
                for (int64_t o = 0; o < s->outputs; o++)
                    sum = v_fma(v_load_some(scratch + (o * terms + i) * CL_POINTS + p, left),
                                v_load_some(in->dy + o * plane + at + p, left), sum);
                v_store_some(dx + i * plane + at + p, sum, left);
            }
        make_cell_taps(&t, s, axes, 1, points);
        blend(&t, sheet, scratch, CL_POINTS, points);
        for (int p = 0, left = points; left > 0; p += VL, left -= VL) {
            vf sum = v_zero();
            for (int64_t o = 0; o < s->outputs; o++)
                sum = v_fma(mapped(s, scratch + p, o, in->x + at + p, left),
                            v_load_some(in->dy + o * plane + at + p, left), sum);
            v_store_some(dguide + at + p, sum, left);
        }
    }
}

/* The gradients of some pixels' coefficients, `pitch` floats for each pixel. */
static void map_gradients(const cl_slicer *s, const float *x, const float *dy, float *dmaps, int64_t pitch,
                          int points) {
    const int64_t plane = s->height * s->width, terms = s->inputs + s->has_offset;
    for (int p = 0; p < points; p += VL)
        for (int64_t k = 0, output = 0, term = 0; k < pitch; k += VL) {
            vf block[VL];
            CL_UNROLL for (int i = 0; i < VL; i++) {
                block[i] = output < s->outputs ? v_load_some(dy + output * plane + p, points - p) : v_zero();
                if (term < s->inputs) block[i] = v_mul(block[i], v_load_some(x + term * plane + p, points - p));
                if (++term == terms) term = 0, output++;
            }
            v_transpose(block);
            CL_UNROLL for (int i = 0; i < VL; i++) v_store(dmaps + (p + i) * pitch + k, block[i]);
        }
}

static void cell_gradients(const cl_slicer *s, const cl_slice_inputs *in, float *dgrid, int64_t grid_row,
                           float *scratch) {
    const int64_t count = cl_coefficients(s), pitch = cl_round_up(count, VL), cells = s->depth * s->columns;
    float *sheet = scratch + CL_POINTS * pitch;
    neighbours axes[2];
    taps t;
    clear(dgrid += grid_row * cells * count, cells * count);
    for (int64_t row = cl_max(0, (grid_row - 1) * s->height / s->rows); row < s->height; row++) {
        const row_pair pair = rows_around(s, row);
        const float weight = pair.low == grid_row ? 1 - pair.share : pair.high == grid_row ? pair.share : 0;
        if (pair.low > grid_row) break;
        if (weight == 0) continue;
        clear(sheet, cells * pitch);
        for (int64_t first = 0, at = row * s->width; first < s->width; first += CL_POINTS, at += CL_POINTS) {
            const int points = (int)cl_min(CL_POINTS, s->width - first);
            map_gradients(s, in->x + at, in->dy + at, scratch, pitch, points);
            locate_pixels(s, in->guide + at, first, points, axes);
            make_cell_taps(&t, s, axes, NO_AXIS, points);
            spread(&t, scratch, sheet, pitch, pitch, points);
        }
        for (int64_t cell = 0; cell < cells; cell++)
            for (int64_t k = 0; k < count; k++) dgrid[cell * count + k] += weight * sheet[cell * pitch + k];
    }
}

const cl_sampling CL_ISA_NAME(cl_sampling) = {
    .sample = sample,
    .grid_gradient = grid_gradient,
    .image_gradient = image_gradient,
    .slice = slice,
    .pixel_gradients = pixel_gradients,
    .cell_gradients = cell_gradients,
};
