/* cuBLASLt's products with an epilogue, as its header defines them, and with the gaps that it had on an H100. */
#include "tests/gpu/standin/matrices.h"

#include <cublasLt.h>

using namespace standin;

enum { WORKSPACE_BYTES = 512, RELU_BIT = 2, BIAS_BIT = 4, AUXILIARY_BIT = 128 };

struct MatmulSettings {
    cublasComputeType_t compute;
    int32_t a_form = CUBLAS_OP_N, b_form = CUBLAS_OP_N;
    uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
    void *vector = nullptr;
    uint8_t *mask = nullptr;
    int64_t mask_leading = 0; /* in bits */

    bool has_mask() const {
        return epilogue & AUXILIARY_BIT;
    }
    bool has_vector() const {
        return epilogue & BIAS_BIT || epilogue == CUBLASLT_EPILOGUE_DRELU_BGRAD || epilogue == CUBLASLT_EPILOGUE_BGRADA;
    }
};

struct MatmulPreference {
    uint64_t workspace_bytes = 0;
    uint32_t reductions = 7, alignments[4] = {256, 256, 256, 256};
};

template <class Setting> static cublasStatus_t take(Setting &setting, const void *given, size_t bytes) {
    if (bytes != sizeof setting) return CUBLAS_STATUS_INVALID_VALUE;
    memcpy(&setting, given, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

template <class Object> static cublasStatus_t destroy(Object *object) {
    delete object;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *operation, cublasComputeType_t compute,
                                        cudaDataType_t scale_type) {
    require(scale_type == (compute == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F), "scales have the sums' type");
    *operation = new MatmulSettings{compute};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
    return destroy(operation);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute,
                                              const void *setting, size_t bytes) {
    switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return take(operation->a_form, setting, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB: return take(operation->b_form, setting, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return take(operation->epilogue, setting, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return take(operation->vector, setting, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER: return take(operation->mask, setting, bytes);
    default: return take(operation->mask_leading, setting, bytes);
    }
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType_t type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
    *layout = new MatrixLayout{type, (int64_t)rows, (int64_t)columns, leading};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
    return destroy(layout);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) {
    *preference = new MatmulPreference;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
    return destroy(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void *setting,
                                                    size_t bytes) {
    if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return take(preference->workspace_bytes, setting, bytes);
    if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return take(preference->reductions, setting, bytes);
    return take(preference->alignments[attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES], setting, bytes);
}

static bool has_algorithm(const MatmulSettings &of, cudaDataType_t type) {
    if (type == CUDA_R_64F || (of.mask && !of.has_mask()) || refuses("epilogues")) return false;
    if (of.epilogue & RELU_BIT && refuses("relu")) return false;
    return of.epilogue != CUBLASLT_EPILOGUE_BGRADA || of.a_form == CUBLAS_OP_N;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int most,
                                              cublasLtMatmulHeuristicResult_t *offers, int *count) {
    const MatmulSettings &of = *operation;
    bool lacks_mask = of.has_mask() && (!of.mask || of.mask_leading % 128 != 0 || of.mask_leading < d->rows);
    /* The module would take an error here for a refusal, and go round its own mistake. */
    require(handle && most >= 1 && !lacks_mask && (of.vector || !of.has_vector()), "an epilogue needs its operands");
    require(are_supported(a->type, b->type, d->type, of.compute), "a product's types must go together");
    /* It has three ways to say that there is none. */
    *count = has_algorithm(of, a->type) && preference->workspace_bytes >= WORKSPACE_BYTES;
    if (*count == 0 && of.epilogue == CUBLASLT_EPILOGUE_BGRADA) return CUBLAS_STATUS_INVALID_VALUE;
    if (*count == 0) return of.has_mask() ? CUBLAS_STATUS_NOT_SUPPORTED : CUBLAS_STATUS_SUCCESS;
    offers[0] = {{{}, preference->reductions != CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}, WORKSPACE_BYTES};
    memcpy(offers[0].algo.alignments, preference->alignments, sizeof preference->alignments);
    return CUBLAS_STATUS_SUCCESS;
}

/* The header does not say how a mask's bits lie, so here they lie as nobody would guess. Nor does it say what the ReLU
 * makes of a NaN, so here it hides one. */
static void apply_epilogue(const MatmulSettings &of, const Product &product, const Matrix &d) {
    std::vector<double> results = product.compute();
    for (int64_t row = 0; row < d.rows; row++) {
        double sum = 0;
        for (int64_t column = 0; column < d.columns; column++) {
            double result = results[(size_t)(column * d.rows + row)];
            uint8_t unused = 0, bit = 0x80 >> row % 8;
            uint8_t &bits = of.has_mask() ? of.mask[(column * of.mask_leading + row) / 8] : unused;
            if (of.epilogue & BIAS_BIT) result += load(d.type, of.vector, row);
            if (of.epilogue & RELU_BIT) bits = result > 0 ? bits & ~bit : bits | bit;
            if (bits & bit) result = 0;
            d.set(row, column, result);
            sum += result;
        }
        for (int64_t i = 0; of.epilogue == CUBLASLT_EPILOGUE_BGRADA && i < product.a.width(); i++)
            sum = (i > 0 ? sum : 0) + product.a.get(row, i);
        if (of.has_vector() && !(of.epilogue & BIAS_BIT)) store(d.type, of.vector, row, sum);
    }
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void *alpha, const void *a,
                              cublasLtMatrixLayout_t a_layout, const void *b, cublasLtMatrixLayout_t b_layout,
                              const void *beta, const void *c, cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *algorithm, void *workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
    const MatmulSettings of = *operation;
    Product product(Matrix(a, *a_layout, (cublasOperation_t)of.a_form),
                    Matrix(b, *b_layout, (cublasOperation_t)of.b_form), Matrix(c, *c_layout), alpha, beta, of.compute);
    Matrix result(d, *d_layout);
    const void *operands[] = {a, b, c, d};
    for (int i = 0; i < 4; i++)
        require((uintptr_t)operands[i] % algorithm->alignments[i] == 0, "operands must be as aligned as was promised");
    require(result.type != CUDA_R_16BF || !algorithm->sums_in_result_type, "no sum may be kept in bfloat16");
    require(workspace_bytes >= WORKSPACE_BYTES && (uintptr_t)workspace % 256 == 0,
            "cuBLASLt needs the workspace that it has asked for, aligned to 256 bytes");
    require((uintptr_t)of.vector % 16 == 0 && (uintptr_t)of.mask % 16 == 0, "a bias and a mask must be aligned");
    require_device_bytes(workspace, workspace_bytes);
    if (of.has_vector()) require_device_bytes(of.vector, (size_t)result.rows * type_bytes(result.type));
    if (of.has_mask()) require_device_bytes(of.mask, (size_t)(result.columns * of.mask_leading / 8));
    bool is_queued = enqueue_call(stream, [=] {
        memset(workspace, 0xFF, WORKSPACE_BYTES);
        apply_epilogue(of, product, result);
    });
    return is_queued ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
