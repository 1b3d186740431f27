#include "sparse.h"

#include <math.h>

#include "simd/activation.h"

#ifdef V_COMPRESSES

/* Every multiplication loads its weights, so a tile's weights for one piece of the depth have to stay in L1. */
enum { WIDTH = PANEL_VECTORS * VL, MOST_PANELS = VL == 8 ? 6 : 2, PIECE = VL == 8 ? 64 : 48 };
enum { FEWEST_PANELS = VL == 8 ? 3 : 2 };

/* A run is cut into equal pieces of whole vectors. */
static int64_t piece_length(int64_t run) { return cl_round_up(cl_ceil_div(run, cl_ceil_div(run, PIECE)), VL); }
static int64_t piece_count(int64_t depth, int64_t run) { return depth / run * cl_ceil_div(run, piece_length(run)); }

/* The nonzero items of one piece of every row: a row's end in the list, then values and where their weights lie. */
typedef struct {
    int64_t first, length; /* in the depth */
    int64_t count;
    int32_t *ends, *places;
    float *values;
} piece;

static int64_t list_floats(int64_t rows, int64_t run) { return cl_odd_lines(rows * piece_length(run)) + 2 * CL_LINE; }
static int64_t piece_floats(int64_t rows, int64_t run) {
    return cl_round_up(rows, CL_LINE) + 2 * list_floats(rows, run);
}
static int64_t table_floats(int64_t pieces) {
    return cl_round_up(pieces * (int64_t)(sizeof(piece) / sizeof(float)), CL_LINE);
}

int64_t sparse_scratch_floats(int64_t rows, int64_t depth, int64_t run) {
    int64_t pieces = piece_count(depth, run);
    return rows * MOST_PANELS * WIDTH + table_floats(pieces) + pieces * piece_floats(rows, run);
}

double sparse_cost(double density, int64_t run, int64_t panels) {
    if (panels < FEWEST_PANELS) return INFINITY;
    double passes = 7.0 / (double)piece_length(run), lists = (VL == 8 ? 14.0 : 28.0) / (double)(panels * WIDTH);
    return density * (VL == 8 ? 1.3 : 1.4) + passes + lists; /* each multiplication loads its weights */
}

static void list_nonzeros(const cl_product *p, int64_t rows, piece *pieces, int64_t count) {
#define FOUR(k) (k) * WIDTH, (k + 1) * WIDTH, (k + 2) * WIDTH, (k + 3) * WIDTH
#define SIXTEEN(k) FOUR(k), FOUR(k + 4), FOUR(k + 8), FOUR(k + 12)
    static const union {
        int32_t places[64];
        float bits[64];
    } table = {{SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)}};
    for (int64_t row = 0; row < rows; row++)
        for (piece *each = pieces; each < pieces + count; each++) {
            const float *from = p->rows[row] + p->offsets[each->first];
            const float *later = p->rows[cl_min(row + 2, rows - 1)] + p->offsets[each->first];
            float *values = each->values, *places = (float *)each->places;
            int64_t at = each->count, length = each->length;
            for (int64_t k = 0; k < length; k += CL_LINE) cl_prefetch(later + k);
            for (int64_t k = 0; k < length; k += VL) {
                vf items = v_load_some(from + k, length - k);
                unsigned bits = v_nonzero_bits(items);
                v_store(values + at, v_compress(items, bits));
                v_store(places + at, v_compress(v_load(table.bits + k), bits));
                at += v_count_bits(bits);
            }
            each->ends[row] = (int32_t)(each->count = at);
        }
}

/* One piece of all rows through `panels` panels. The sums wait in `partial` between pieces. */
CL_INLINE void multiply_piece(const cl_product *p, const piece *part, int64_t rows, float *partial, uintptr_t ahead,
                              int panels) {
    const int vectors = panels * PANEL_VECTORS, first = part->first == 0, last = part->first + part->length == p->depth;
    const int64_t panel_floats = p->depth * WIDTH;
    const float *weights[MOST_PANELS], *values = part->values;
    const int32_t *places = part->places;
    CL_UNROLL for (int i = 0; i < panels; i++)
        weights[i] = cl_opaque(p->weights + i * panel_floats + part->first * WIDTH);
    int64_t at = 0, lines = PIECE * WIDTH / CL_LINE, lines_per_row = cl_ceil_div(lines, rows);
    for (int64_t row = 0; row < rows; row++, partial += vectors * VL) {
        for (int64_t line = 0; line < lines_per_row && lines > 0; line++, lines--, ahead += 64)
            CL_UNROLL for (int i = 0; i < panels; i++) cl_prefetch_l2((const float *)ahead + i * panel_floats);
        int64_t output_row = p->scaled ? p->scaled[row].place : row;
        float *output = p->output + output_row * p->output_pitch;
        const float *residual = p->residual ? p->residual + output_row * p->residual_pitch : NULL;
        if (last)
            CL_UNROLL for (int i = 0; i < vectors * VL; i += CL_LINE) cl_prefetch((residual ? residual : output) + i);
        vf sums[MOST_PANELS * PANEL_VECTORS];
        const float *start = !first ? partial : p->bias && !p->scaled ? p->bias + p->channel : NULL;
        if (start) CL_UNROLL for (int v = 0; v < vectors; v++) sums[v] = v_load(start + v * VL);
        else CL_UNROLL for (int v = 0; v < vectors; v++) sums[v] = v_zero();
        for (int64_t end = part->ends[row]; at < end; at++) {
            vf item = v_set(values[at]);
            int64_t place = places[at];
            CL_UNROLL for (int v = 0; v < vectors; v++)
                sums[v] = v_fma(item, v_load(weights[v / PANEL_VECTORS] + place + v % PANEL_VECTORS * VL), sums[v]);
        }
        if (!last) {
            CL_UNROLL for (int v = 0; v < vectors; v++) v_store(partial + v * VL, sums[v]);
            continue;
        }
        if (p->scaled) restore_row(p, row, p->channel, sums, vectors);
        if (residual) CL_UNROLL for (int v = 0; v < vectors; v++) sums[v] = v_add(sums[v], v_load(residual + v * VL));
        v_activate_row(sums, vectors, p->activation, p->channel);
        CL_UNROLL for (int v = 0; v < vectors; v++) v_store(output + v * VL, sums[v]);
    }
}

static void multiply_tile(const cl_product *p, const piece *pieces, int64_t count, int64_t rows, float *partial,
                          int panels) {
    for (int64_t i = 0; i < count; i++) {
        int64_t next = i + 1 < count ? pieces[i + 1].first : panels * p->depth;
        uintptr_t ahead = (uintptr_t)(p->weights + next * WIDTH);
        CL_UNROLL for (int form = 1; form <= MOST_PANELS; form++)
            if ((VL > 8 || form >= FEWEST_PANELS) && panels == form) /* an odd count of wide panels leaves one */
                multiply_piece(p, &pieces[i], rows, partial, ahead, form);
    }
}

void multiply_sparse(const cl_product *product, int64_t rows, int64_t run, int64_t panels, float *scratch) {
    int64_t count = piece_count(product->depth, run), length = piece_length(run);
    piece *pieces = (piece *)(scratch + rows * MOST_PANELS * WIDTH);
    float *lists = (float *)pieces + table_floats(count);
    for (int64_t i = 0, first = 0; i < count; first += pieces[i++].length, lists += piece_floats(rows, run)) {
        float *values = lists + cl_round_up(rows, CL_LINE);
        pieces[i] = (piece){first, cl_min(length, run - first % run), 0, (int32_t *)lists,
                            (int32_t *)(values + list_floats(rows, run)), values};
    }
    list_nonzeros(product, rows, pieces, count);
    cl_product p = *product;
    for (int64_t tiles = cl_ceil_div(panels, MOST_PANELS); tiles; tiles--) {
        int taken = (int)cl_ceil_div(panels, tiles);
        multiply_tile(&p, pieces, count, rows, scratch, taken);
        panels -= taken;
        p.weights += taken * WIDTH * p.depth;
        p.channel += taken * WIDTH;
        p.output += taken * WIDTH;
        if (p.residual) p.residual += taken * WIDTH;
    }
}

#endif
