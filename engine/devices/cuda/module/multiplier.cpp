/* The libraries are column-major, so they see each matrix transposed, and get c = a·b as cᵀ = bᵀ·aᵀ. Their A is our b.
 */
#include "engine/devices/cuda/module/multiplier.h"

#include <cublasLt.h>

/* It is fixed, since a limit that followed the free memory would change the algorithm, and with it the bits. */
static const uint64_t MOST_WORKSPACE_BYTES = 32 << 20;
static const char DOING[] = "multiplying matrices";

static cudaDataType_t data_type(ElementType type) {
    if (type == ELEMENT_BFLOAT16) return CUDA_R_16BF;
    return type == ELEMENT_FLOAT32 ? CUDA_R_32F : CUDA_R_64F;
}

static cublasComputeType_t compute_type(const GpuContext &context, ElementType type) {
    if (type == ELEMENT_FLOAT64) return CUBLAS_COMPUTE_64F;
    return type == ELEMENT_FLOAT32 && context.precision.allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

static cublasOperation_t form_of(Factor factor) {
    return factor.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

static bool check_sides(GpuContext &context, const Multiplication &of) {
    for (int64_t length : {of.height, of.depth, of.a.stride, of.b.stride, of.result.stride, of.batch})
        if (!check_side(context, length)) return false;
    return true;
}

void multiplier_run(GpuContext &context, const Multiplication &of) {
    cublasHandle_t blas = blas_of(context);
    if (!check_sides(context, of)) return;
    const double doubles[] = {of.scale, (double)of.adds};
    const float floats[] = {(float)of.scale, (float)of.adds};
    bool is_double = of.type == ELEMENT_FLOAT64;
    const void *alpha = is_double ? (const void *)doubles : floats;
    const void *beta = is_double ? (const void *)&doubles[1] : &floats[1];
    cudaDataType_t type = data_type(of.type), result_type = data_type(of.result_type);
    int m = (int)of.width, n = (int)of.height, k = (int)of.depth;
    void *result = const_cast<void *>(of.result.elements);
    cublasStatus_t status;
    if (of.batch == 1)
        status = cublasGemmEx(blas, form_of(of.b), form_of(of.a), m, n, k, alpha, of.b.elements, type, (int)of.b.stride,
                              of.a.elements, type, (int)of.a.stride, beta, result, result_type, (int)of.result.stride,
                              compute_type(context, of.type), CUBLAS_GEMM_DEFAULT);
    else
        status = cublasGemmStridedBatchedEx(blas, form_of(of.b), form_of(of.a), m, n, k, alpha, of.b.elements, type,
                                            (int)of.b.stride, of.b.step, of.a.elements, type, (int)of.a.stride,
                                            of.a.step, beta, result, result_type, (int)of.result.stride, of.result.step,
                                            (int)of.batch, compute_type(context, of.type), CUBLAS_GEMM_DEFAULT);
    check(context, status, DOING);
}

static cublasLtEpilogue_t code_of(const Epilogue &epilogue) {
    switch (epilogue.kind) {
    case Epilogue::BIAS: return CUBLASLT_EPILOGUE_BIAS;
    case Epilogue::RELU_GRADIENT: return CUBLASLT_EPILOGUE_DRELU_BGRAD;
    case Epilogue::SUM_OF_B: return CUBLASLT_EPILOGUE_BGRADA;
    default: break;
    }
    if (epilogue.mask) return epilogue.vector ? CUBLASLT_EPILOGUE_RELU_AUX_BIAS : CUBLASLT_EPILOGUE_RELU_AUX;
    return epilogue.vector ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
}

/* Allocations are aligned to 256 bytes, so this is the same whenever a job runs. */
static uint32_t alignment_of(const Factor &factor) {
    uintptr_t bits = (uintptr_t)factor.elements | 256;
    return (uint32_t)(bits & -bits);
}

namespace {

/* cuBLASLt's description of one product. These are plain memory on the host, and so may be made during a capture. */
struct Description {
    GpuContext &context;
    cublasLtMatmulDesc_t operation = nullptr;
    cublasLtMatrixLayout_t a = nullptr, b = nullptr, result = nullptr;
    cublasLtMatmulPreference_t preference = nullptr;

    Description(GpuContext &gpu, const Multiplication &of, const Epilogue &epilogue) : context(gpu) {
        check(context, cublasLtMatmulDescCreate(&operation, compute_type(context, of.type), CUDA_R_32F), DOING);
        check(context, cublasLtMatmulPreferenceCreate(&preference), DOING);
        lay_out(&a, of.type, of.a, of.height, of.depth);
        lay_out(&b, of.type, of.b, of.depth, of.width);
        lay_out(&result, of.result_type, of.result, of.height, of.width);
        set(CUBLASLT_MATMUL_DESC_TRANSA, (int32_t)form_of(of.b));
        set(CUBLASLT_MATMUL_DESC_TRANSB, (int32_t)form_of(of.a));
        set(CUBLASLT_MATMUL_DESC_EPILOGUE, (uint32_t)code_of(epilogue));
        if (epilogue.vector) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, epilogue.vector);
        /* With this pointer set, an epilogue that has no use for it gets no algorithm. */
        if (epilogue.mask) {
            set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, epilogue.mask);
            set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, (int64_t)size_round_up(of.width, RELU_MASK_ALIGNMENT));
        }
        prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, MOST_WORKSPACE_BYTES);
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(of.b));
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(of.a));
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(of.result));
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(of.result));
        /* The other ways to share out the depth would add up its parts in the result's type. */
        if (of.result_type == ELEMENT_BFLOAT16)
            prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, (uint32_t)CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    }
    Description(const Description &) = delete;
    ~Description() {
        for (cublasLtMatrixLayout_t layout : {a, b, result})
            if (layout) cublasLtMatrixLayoutDestroy(layout);
        if (preference) cublasLtMatmulPreferenceDestroy(preference);
        if (operation) cublasLtMatmulDescDestroy(operation);
    }

    /* The height and the width are those after any transposition. */
    void lay_out(cublasLtMatrixLayout_t *layout, ElementType type, Factor factor, int64_t height, int64_t width) {
        if (factor.is_transposed) std::swap(height, width);
        check(context,
              cublasLtMatrixLayoutCreate(layout, data_type(type), (uint64_t)width, (uint64_t)height, factor.stride),
              DOING);
    }
    template <class Setting> void set(cublasLtMatmulDescAttributes_t attribute, Setting setting) {
        if (has_failed(context)) return;
        check(context, cublasLtMatmulDescSetAttribute(operation, attribute, &setting, sizeof setting), DOING);
    }
    template <class Setting> void prefer(cublasLtMatmulPreferenceAttributes_t attribute, Setting setting) {
        if (has_failed(context)) return;
        check(context, cublasLtMatmulPreferenceSetAttribute(preference, attribute, &setting, sizeof setting), DOING);
    }
};

} // namespace

/* Either comes before anything is launched. The second is for settings that this version cannot combine. */
static bool is_refusal(cublasStatus_t status) {
    return status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE;
}

/* True after a fault too, since nothing else is worth trying then. A handle of cuBLAS is also one of cuBLASLt. */
static bool try_epilogue(GpuContext &context, const Multiplication &of, const Epilogue &epilogue) {
    cublasLtHandle_t handle = (cublasLtHandle_t)blas_of(context);
    if (!check_sides(context, of)) return true;
    Description described(context, of, epilogue);
    if (has_failed(context)) return true;
    cublasLtMatmulHeuristicResult_t best = {};
    int count = 0;
    cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle, described.operation, described.b, described.a, described.result,
                                       described.result, described.preference, 1, &best, &count);
    if (is_refusal(status)) return false;
    if (!check(context, status, DOING)) return true;
    if (count == 0 || best.state != CUBLAS_STATUS_SUCCESS) return false;
    void *workspace = best.workspaceSize ? scratch_take(context, (int64_t)best.workspaceSize) : nullptr;
    if (has_failed(context)) return true;
    void *result = const_cast<void *>(of.result.elements);
    const float alpha = (float)of.scale, beta = of.adds;
    status = cublasLtMatmul(handle, described.operation, &alpha, of.b.elements, described.b, of.a.elements, described.a,
                            &beta, result, described.result, result, described.result, &best.algo, workspace,
                            best.workspaceSize, context.stream);
    if (is_refusal(status)) return false;
    check(context, status, DOING);
    return true;
}

bool multiplier_try(GpuContext &context, const Multiplication &product, const Epilogue &epilogue) {
    if (product.type == ELEMENT_FLOAT64) return false;
    bool lacks_mask = epilogue.kind == Epilogue::RELU_GRADIENT && !context.relu_masks.count(epilogue.mask);
    bool is_done = !lacks_mask && try_epilogue(context, product, epilogue);
    context.relu_masks.erase(epilogue.mask);
    if (is_done && epilogue.kind == Epilogue::RELU && epilogue.mask) context.relu_masks.insert(epilogue.mask);
    context.tally.refused_epilogues += !is_done;
    return is_done;
}
