/* Layers on channels-last float images: convolution, pooling and per-channel maps, alone or chained over bands. */
#ifndef CL_LAYERS_H
#define CL_LAYERS_H

#include "platform.h"

/* A window's path along one dimension: step i starts at i * stride - before. */
typedef struct {
    int64_t size, steps, kernel, stride, dilation, before;
} cl_axis;

/* Those from CL_FIRST_CURVE on are too long to apply in registers. Only convolutions and CL_CHANNEL_MAP
 * take them. */
enum { CL_IDENTITY, CL_RELU, CL_CLAMP, CL_SLOPES, CL_HARD_SWISH, CL_SWISH, CL_GELU, CL_FAST_GELU };
enum { CL_FIRST_CURVE = CL_SWISH };

/* What packed weights are stored as. The last is for CL_INTEGER's int16s, as bytes that count 128 more. */
enum { CL_FLOAT32, CL_BFLOAT16, CL_FLOAT16, CL_FLOAT28, CL_BYTES };

/* Of a matrix in CL_FLOAT28; see isa/float28.h. */
typedef struct {
    float unit; /* a power of two */
    float *exceptions;
} cl_float28;

enum { CL_MOST_EXCEPTIONS = 1 << 20 };

/* CL_HARD_SWISH is max(x, -3) * clamp(x * rise + middle, low, high) + shift, which includes any scale after it. */
typedef struct {
    int kind;
    float low, high, rise, middle, shift;
    const float *slopes;
} cl_activation;

enum {
    CL_DIRECT,
    CL_WINOGRAD,
    CL_WINOGRAD_ROWS,
    CL_DEPTHWISE,
    CL_MAX_POOL,
    CL_AVERAGE_POOL,
    CL_CHANNEL_MAP,
    CL_LOCAL_NORM,
    CL_SPACE_TO_DEPTH,
    CL_REPEAT,
    CL_QUANTIZE,
    CL_DEQUANTIZE,
    CL_INTEGER,
    CL_INTEGER_WINOGRAD,
    CL_INTEGER_DEPTHWISE,
    CL_BYTE_MAX_POOL,
    CL_BYTE_AVERAGE_POOL,
    CL_BYTE_MAP,
    CL_LOOKUP,
    CL_BYTE_SHUFFLE,
    CL_CODED_PRODUCT,
    CL_ROUNDED_PRODUCT,
    CL_SPARSE_ROW,
    CL_UNFOLD,
    CL_LAYER_KINDS
};

enum { CL_REAL, CL_UINT8, CL_INT8, CL_INT32 };

/* What an image holds. An 8-bit item stands for (item - zero) * scale, where a signed one counts 128 more. */
typedef struct {
    int type;
    float scale;
    int32_t zero;
} cl_coding;

/* Of packed weights whose columns are scaled to a like size; see isa/balance.h. */
typedef struct {
    float *factors, *terms; /* of each column: what undoes its scale, and what a paired sum starts from */
    float *gains;           /* each input's mean square weight / BALANCED^4: for each part, and then for all */
    int32_t *pairs;         /* whether each part may take paired rows */
} cl_balance;

/* Every per-channel array has at least CL_CHANNEL_SLACK floats after its last channel. */
enum { CL_CHANNEL_SLACK = 16 };

typedef struct {
    int kind;
    int64_t batch, inputs, outputs, groups; /* inputs and outputs count channels */
    cl_axis y, x;
    const float *weights, *bias; /* the bias may be NULL */
    cl_activation activation;    /* after the bias and the residual */

    /* CL_DIRECT and CL_CHANNEL_MAP: the input first becomes prologue(input * scale + shift), if scale is set. */
    const float *scale, *shift;
    cl_activation prologue;

    /* CL_DIRECT and CL_WINOGRAD: for each group, how far each weight's input lies from its window's first float. */
    const int32_t *offsets;
    int64_t block; /* the pixels or tiles that share a pass over the weights */

    /* CL_DIRECT */
    int planar;          /* the input is channels-first */
    int transposed;      /* the input is one matrix [inputs][x.size], and each block of its columns is staged */
    int64_t staged_rows; /* the padded input rows that are copied to scratch at a time; 0 reads the input itself */
    int in_order;        /* all of the offsets together are 0, 1, 2 and so on */
    int skips_zeros;     /* allowed if the weights are finite, and each tap's channels lie in order */
    int fold;            /* the lanes of each output, if it has more than one; see isa/folded.h */
    int narrow;          /* the packed weights' type, if they are stored in fewer bits in the same order */
    cl_float28 float28;  /* if that is their type */
    cl_balance balance;  /* its factors are NULL unless the weights are balanced; then there is no ring or prologue */
    float paired_cost;   /* then the time that paired rows take, over that of plain ones */

    /* CL_WINOGRAD: an input tile is points x points, and a period of tiles has `tile` output rows. Else that is 1. */
    int64_t points, tile;

    /* CL_WINOGRAD_ROWS has the prologue and the offsets of CL_DIRECT, and its block counts periods. */
    int64_t segment;        /* taps; for CL_CODED_PRODUCT and CL_ROUNDED_PRODUCT, the rows that share their scales */
    const float *direct;    /* the weights as CL_DIRECT packs them */
    const int32_t *in_turn; /* 0, 1, 2 and so on, for all segments' channels; CL_CODED_PRODUCT has it too */

    /* CL_QUANTIZE and CL_DEQUANTIZE. If the first has a scale, input * scale + shift counts steps of the output.
     * With an 8-bit output, the activation is CL_RELU, CL_CLAMP or none. */
    cl_coding input, output;

    /* CL_INTEGER is CL_DIRECT on words of `word_items` channels; see integer.c. `scale` is the weights'. The residual
     * is of the output's kind, and an 8-bit one is added after the layer's own result is rounded to `own`, unless
     * real. */
    cl_coding own, residual;
    int64_t channels, word_items;
    const int32_t *weight_zeros; /* of each output channel, or NULL */
    const int32_t *weight_sums;  /* of each output channel's weights, less their zeros */
    int small_quads;             /* it multiplies by vi_small_quads */
    int from_planes;             /* the input is channels-first; integer.c explains its `segment` */

    /* CL_INTEGER_DEPTHWISE: the weights, in words: [words down][words across][channel]. Like CL_BYTE_MAP,
     * it counts the output's steps with `scale` and `shift`.
     * CL_INTEGER_WINOGRAD: 0, 1, 2 and so on, for each of a pixel's words. */
    const void *table;

    /* CL_LOOKUP and the integer convolutions: what each byte of the output becomes in the end, or NULL. */
    const uint8_t *entries;

    /* CL_UNFOLD: the windows along the dimensions that come before y. */
    const cl_axis *depths;
    int64_t depth_count;

    int count_padding; /* CL_AVERAGE_POOL and CL_BYTE_AVERAGE_POOL */

    /* CL_LOCAL_NORM: y = x * (norm_bias + alpha * the sum of squares over `neighbours` channels) ^ -beta */
    int64_t neighbours;
    float alpha, beta, norm_bias;
    int gives_scale; /* y is the bracket alone */
} cl_layer;

/* A batch's rows, one image after another. Pixels lie `pitch` floats apart. With a ring, row r is in slot r % ring. */
typedef struct {
    float *data;
    int64_t pitch, row_pitch, ring, itemsize;
} cl_image;

CL_INLINE float *cl_row(const cl_image *image, int64_t row) {
    return image->data + (image->ring ? row % image->ring : row) * image->row_pitch;
}

CL_INLINE int64_t cl_span(const cl_axis *axis) { return (axis->kernel - 1) * axis->dilation + 1; }

/* How a layer's work divides. A slab is `tile` output rows of one image; its units are pixels, tiles or a whole row.
 * The parts divide the output channels. */
typedef struct {
    int64_t units_per_slab, parts;
    int64_t scratch_floats;
    int64_t weight_floats;
    int64_t unit_cost; /* about the nanoseconds of one unit, over all parts */
    int cuts_rows;     /* its units are rows, and a piece of one is a layer by itself, with the same results */
} cl_layout;

/* Some units and parts of a layer. The residual's data is NULL if there is none; it may be the output. */
typedef struct {
    cl_image input, output, residual;
    int64_t begin, end, first_part, end_part;
    float *scratch;
} cl_work;

/* Output o's weight k, of [inputs / groups][y.kernel][x.kernel], is data[outputs[o] + inputs[k]] * scales[o]. It is
 * zero where inputs[k] is negative. The scales may be NULL. */
typedef struct {
    const float *data, *scales;
    const int64_t *outputs, *inputs;
    int outputs_in_order, inputs_in_order; /* the table is 0, 1, 2 and so on */
} cl_weights;

typedef struct {
    cl_layout (*layout)(const cl_layer *layer);
    void (*run)(const cl_layer *layer, const cl_work *work);
    /* Lays out one part's weights, and returns whether they are all finite. */
    int (*pack)(const cl_layer *layer, const cl_weights *weights, int64_t part, float *packed);
} cl_layer_kernel;

typedef struct cl_layers {
    const cl_layer_kernel *kinds[CL_LAYER_KINDS];
    int lanes, panel_lanes;
    int quads_flip;         /* what CL_INTEGER flips in unsigned bytes to multiply them */
    int has_small_quads;
    int (*word_items)(void); /* the most that this CPU takes */
    /* The least and the largest of the items and 0. The second is NaN if any item is. */
    void (*find_range)(const float *items, int64_t count, float range[2]);
    /* Scales one part of a CL_DIRECT layer's packed weights, and fills in its share of `balance`. May be NULL. */
    void (*balance)(const cl_layer *layer, int64_t part, float *packed, const cl_balance *balance);
    /* Converts whole vectors of floats to float16, and returns whether that was exact. */
    int (*to_halves)(const float *from, int64_t count, uint16_t *to);
    /* The rest may be NULL, and take whole vectors. The best unit by a sample, or 0 if none leaves few exceptions. */
    float (*unit_of_28)(const float *weights, int64_t count);
    /* In place. Returns the number of exceptions, or -1 if there is no `room` for them, which spoils the weights. */
    int64_t (*to_float28)(float *weights, int64_t count, const cl_float28 *format, int64_t room);
    void (*from_float28)(const uint8_t *codes, int64_t count, const cl_float28 *format, float *weights);
} cl_layers;

#endif
