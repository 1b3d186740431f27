// A stand-in libcublasLt.so.13: column-major products, held to what the heuristic was told. It takes every liberty that
// it is given, so TF32 always rounds the operands, and the workspace is always written.
#include <cublasLt.h>

#include <cstring>
#include <vector>

#include "card.h"

using namespace stand_in;

namespace {

constexpr size_t WORKSPACE = 1024;

struct Layout {
    cudaDataType type;
    int64_t rows, columns, leading, stride = 0;
    int32_t count = 1;

    size_t itemsize() const { return type == CUDA_R_32F ? 4 : 2; }
    size_t nbytes() const { return ((count - 1) * stride + (columns - 1) * leading + rows) * itemsize(); }
    int64_t at(int64_t matrix, int64_t row, int64_t column) const { return matrix * stride + column * leading + row; }
};

struct Operation {
    cublasComputeType_t compute;
    int32_t transposed[2] = {CUBLAS_OP_N, CUBLAS_OP_N};
    uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
    const void* bias = nullptr;
};

struct Preference {
    uint64_t workspace = 0;
    uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK, alignments[4] = {256, 256, 256, 256};
};

template <class T> T& as(void* handle) { return *static_cast<T*>(handle); }

template <class H, class T> cublasStatus_t create(H* handle, T value) {
    return *handle = reinterpret_cast<H>(new T(value)), CUBLAS_STATUS_SUCCESS;
}

template <class T> cublasStatus_t destroy(void* handle) { return delete &as<T>(handle), CUBLAS_STATUS_SUCCESS; }

template <class T> cublasStatus_t set(T& field, const void* value, size_t nbytes) {
    return nbytes == sizeof field ? memcpy(&field, value, nbytes), CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

float load(const void* data, cudaDataType type, int64_t at) {
    if (type == CUDA_R_16F) return __half2float(static_cast<const __half*>(data)[at]);
    if (type == CUDA_R_16BF) return __bfloat162float(static_cast<const __nv_bfloat16*>(data)[at]);
    return static_cast<const float*>(data)[at];
}

void store(void* data, cudaDataType type, int64_t at, float value) {
    if (type == CUDA_R_16F) static_cast<__half*>(data)[at] = __float2half(value);
    else if (type == CUDA_R_16BF) static_cast<__nv_bfloat16*>(data)[at] = __float2bfloat16(value);
    else static_cast<float*>(data)[at] = value;
}

// One matrix of an operand, with the depth innermost.
std::vector<float> along_depth(const void* data, const Layout& layout, int64_t matrix, bool depth_is_rows, bool tf32) {
    std::vector<float> items(layout.rows * layout.columns);
    for (int64_t column = 0; column < layout.columns; column++) {
        for (int64_t row = 0; row < layout.rows; row++) {
            float item = load(data, layout.type, layout.at(matrix, row, column));
            uint32_t bits;
            memcpy(&bits, &item, 4), bits &= tf32 ? ~0x1fffu : ~0u, memcpy(&item, &bits, 4);
            items[depth_is_rows ? column * layout.rows + row : row * layout.columns + column] = item;
        }
    }
    return items;
}

bool fit(const Operation& o, const Layout& a, const Layout& b, const Layout& d) {
    bool ta = o.transposed[0], tb = o.transposed[1];
    return (ta ? a.columns : a.rows) == d.rows && (tb ? b.rows : b.columns) == d.columns &&
           (ta ? a.rows : a.columns) == (tb ? b.columns : b.rows) && a.count == d.count && b.count == d.count &&
           (o.epilogue == CUBLASLT_EPILOGUE_DEFAULT || (o.epilogue == CUBLASLT_EPILOGUE_BIAS && o.bias));
}

}  // namespace

size_t cublasLtGetVersion() { return 130000; }
const char* cublasLtGetStatusString(cublasStatus_t) { return "the stand-in refuses it"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
    return current_card < 0 ? CUBLAS_STATUS_NOT_INITIALIZED : create(handle, current_card);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
    bool known = type == CUDA_R_32F || type == CUDA_R_16F || type == CUDA_R_16BF;
    if (!known || !rows || !columns || leading < int64_t(rows)) return CUBLAS_STATUS_INVALID_VALUE;
    return create(layout, Layout{type, int64_t(rows), int64_t(columns), leading});
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* made, cublasComputeType_t compute, cudaDataType_t scale) {
    bool known = scale == CUDA_R_32F && (compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_FAST_TF32);
    return known ? create(made, Operation{compute}) : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* made) { return create(made, Preference{}); }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy<Layout>(layout); }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) { return destroy<Operation>(operation); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t made) { return destroy<Preference>(made); }

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t which,
                                                const void* value, size_t nbytes) {
    switch (which) {
        case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return set(as<Layout>(layout).count, value, nbytes);
        case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return set(as<Layout>(layout).stride, value, nbytes);
        default: return CUBLAS_STATUS_INVALID_VALUE;
    }
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t which,
                                              const void* value, size_t nbytes) {
    Operation& operation = as<Operation>(handle);
    switch (which) {
        case CUBLASLT_MATMUL_DESC_TRANSA: return set(operation.transposed[0], value, nbytes);
        case CUBLASLT_MATMUL_DESC_TRANSB: return set(operation.transposed[1], value, nbytes);
        case CUBLASLT_MATMUL_DESC_EPILOGUE: return set(operation.epilogue, value, nbytes);
        case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return set(operation.bias, value, nbytes);
        default: return CUBLAS_STATUS_INVALID_VALUE;
    }
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t which, const void* value,
                                                    size_t nbytes) {
    Preference& preference = as<Preference>(handle);
    switch (which) {
        case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return set(preference.workspace, value, nbytes);
        case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return set(preference.reductions, value, nbytes);
        case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return set(preference.alignments[0], value, nbytes);
        case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return set(preference.alignments[1], value, nbytes);
        case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return set(preference.alignments[2], value, nbytes);
        case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return set(preference.alignments[3], value, nbytes);
        default: return CUBLAS_STATUS_INVALID_VALUE;
    }
}

// It has no algorithm for a depth of 13, so that tests can see a refusal. An algorithm notes the alignments.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t first, cublasLtMatrixLayout_t second,
                                              cublasLtMatrixLayout_t added, cublasLtMatrixLayout_t result,
                                              cublasLtMatmulPreference_t wishes, int wanted,
                                              cublasLtMatmulHeuristicResult_t found[], int* count) {
    const Operation& o = as<Operation>(operation);
    const Layout &a = as<Layout>(first), &b = as<Layout>(second), &d = as<Layout>(result);
    const Preference& preference = as<Preference>(wishes);
    if (as<int>(handle) != current_card || wanted < 1 || added != result || !fit(o, a, b, d))
        return CUBLAS_STATUS_INVALID_VALUE;
    bool typed = a.type == b.type && (d.type == a.type || d.type == CUDA_R_32F) &&
                 (a.type == CUDA_R_32F || o.compute == CUBLAS_COMPUTE_32F);
    if (!typed || (o.transposed[0] ? a.rows : a.columns) == 13) return CUBLAS_STATUS_NOT_SUPPORTED;
    const uint32_t* alignments = preference.alignments;
    found[0] = {{{alignments[0], alignments[1], alignments[3]}}, preference.workspace < WORKSPACE ? 0 : WORKSPACE,
                CUBLAS_STATUS_SUCCESS, 1, {}};
    found[0].algo.data[3] = found[0].workspaceSize;
    return *count = 1, CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void* alpha, const void* A,
                              cublasLtMatrixLayout_t first, const void* B, cublasLtMatrixLayout_t second,
                              const void* beta, const void* C, cublasLtMatrixLayout_t added, void* D,
                              cublasLtMatrixLayout_t result, const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
    const Operation o = as<Operation>(operation);
    const Layout a = as<Layout>(first), b = as<Layout>(second), d = as<Layout>(result);
    auto aligned = [](const void* data, const Layout& layout, uint64_t alignment) {
        return (uintptr_t(data) | (layout.count > 1) * layout.stride * layout.itemsize()) % alignment == 0;
    };
    if (as<int>(handle) != current_card || !stream || !algorithm || !fit(o, a, b, d) || C != D || added != result ||
        *static_cast<const float*>(alpha) != 1 || *static_cast<const float*>(beta) != 0 ||
        workspace_bytes < algorithm->data[3] || uintptr_t(workspace) % 256 || !aligned(A, a, algorithm->data[0]) ||
        !aligned(B, b, algorithm->data[1]) || !aligned(D, d, algorithm->data[2]))
        return CUBLAS_STATUS_INVALID_VALUE;
    const bool biased = o.epilogue == CUBLASLT_EPILOGUE_BIAS, tf32 = o.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    Status status = submit(stream, "cublasLtMatmul", [=] {
        auto overlaps = [&](const void* data, const Layout& layout) {
            return uintptr_t(data) < uintptr_t(D) + d.nbytes() && uintptr_t(D) < uintptr_t(data) + layout.nbytes();
        };
        if (!on_card(A, a.nbytes()) || !on_card(B, b.nbytes()) || !on_card(D, d.nbytes()) || overlaps(A, a) ||
            overlaps(B, b) || (biased && !on_card(o.bias, d.rows * d.itemsize())) ||
            (workspace_bytes && !on_card(workspace, workspace_bytes)))
            return refuse(ILLEGAL_ADDRESS, "cublasLtMatmul", "wrong memory");
        if (workspace_bytes) memset(workspace, 0xff, workspace_bytes);
        const int64_t depth = o.transposed[0] ? a.rows : a.columns;
        for (int64_t matrix = 0; matrix < d.count; matrix++) {
            const auto rows = along_depth(A, a, matrix, o.transposed[0], tf32);
            const auto columns = along_depth(B, b, matrix, !o.transposed[1], tf32);
            for (int64_t column = 0; column < d.columns; column++) {
                for (int64_t row = 0; row < d.rows; row++) {
                    double sum = biased ? load(o.bias, d.type, row) : 0;
                    for (int64_t k = 0; k < depth; k++) sum += double(rows[row * depth + k]) * columns[column * depth + k];
                    store(D, d.type, d.at(matrix, row, column), float(sum));
                }
            }
        }
        return SUCCESS;
    });
    return status ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}
