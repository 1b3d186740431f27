#include "layers.h"

#include "balance.h"
#include "float28.h"
#include "panel.h"
#include "simd/integers.h"

#define KINDS(X)                                  \
    X(CL_DIRECT, cl_direct)                       \
    X(CL_WINOGRAD, cl_winograd)                   \
    X(CL_WINOGRAD_ROWS, cl_winograd_rows)         \
    X(CL_DEPTHWISE, cl_depthwise)                 \
    X(CL_MAX_POOL, cl_max_pool)                   \
    X(CL_AVERAGE_POOL, cl_average_pool)           \
    X(CL_CHANNEL_MAP, cl_channel_map)             \
    X(CL_LOCAL_NORM, cl_local_norm)               \
    X(CL_SPACE_TO_DEPTH, cl_space_to_depth)       \
    X(CL_REPEAT, cl_repeat_channels)              \
    X(CL_UNFOLD, cl_unfold)                       \
    X(CL_QUANTIZE, cl_quantize_layer)             \
    X(CL_DEQUANTIZE, cl_dequantize_layer)         \
    X(CL_CODED_PRODUCT, cl_coded_product)         \
    X(CL_ROUNDED_PRODUCT, cl_rounded_product)     \
    X(CL_SPARSE_ROW, cl_sparse_row)               \
    X(CL_INTEGER, cl_integer)                     \
    X(CL_INTEGER_WINOGRAD, cl_integer_winograd)   \
    X(CL_INTEGER_DEPTHWISE, cl_integer_depthwise) \
    X(CL_BYTE_MAX_POOL, cl_byte_max_pool)         \
    X(CL_BYTE_AVERAGE_POOL, cl_byte_average_pool) \
    X(CL_BYTE_MAP, cl_byte_map)                   \
    X(CL_LOOKUP, cl_lookup)                       \
    X(CL_BYTE_SHUFFLE, cl_byte_shuffle)
#define DECLARE(kind, name) extern const cl_layer_kernel CL_ISA_NAME(name);
#define ENTRY(kind, name) [kind] = &CL_ISA_NAME(name),

KINDS(DECLARE)
int CL_ISA_NAME(cl_word_items)(void);
void CL_ISA_NAME(cl_find_range)(const float *items, int64_t count, float range[2]);

static int to_halves(const float *from, int64_t count, uint16_t *to) {
    vf error = v_zero();
    for (int64_t at = 0; at < count; at += VL) {
        v_store_half(to + at, v_load(from + at));
        error = v_add(error, v_abs(v_sub(v_load_half(to + at), v_load(from + at))));
    }
    return v_sum(error) == 0;
}

const cl_layers CL_ISA_NAME(cl_layers) = {
    .kinds = {KINDS(ENTRY)},
    .lanes = VL,
    .panel_lanes = PANEL_VECTORS * VL,
    .quads_flip = QUADS_FLIP,
#ifdef V_SMALL_QUADS
    .has_small_quads = 1,
#endif
    .word_items = CL_ISA_NAME(cl_word_items),
    .find_range = CL_ISA_NAME(cl_find_range),
#ifdef V_COMPRESSES
    .balance = balance_panel,
#endif
    .to_halves = to_halves,
#ifdef V_FLOAT28
    .unit_of_28 = find_unit,
    .to_float28 = encode_28,
    .from_float28 = decode_28,
#endif
};
