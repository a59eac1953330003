/* cuBLAS and cuSOLVER as their manuals define them, column-major, with the manuals' checks of the arguments. */
#include "tests/gpu/standin/matrices.h"

#include <algorithm>
#include <cusolverDn.h>

struct Blas {
    cudaStream_t stream;
    bool has_workspace;
    cublasMath_t math;
};

struct Solver {
    cudaStream_t stream;
};

namespace standin {

/* As it is stored, it has so many rows and columns. */
template <class Real> struct Stored {
    Real *elements;
    int64_t leading;
    bool is_transposed;

    Stored(Real *first, int rows, int columns, int stride, cublasOperation_t form = CUBLAS_OP_N)
        : elements(first), leading(stride), is_transposed(form == CUBLAS_OP_T) {
        if (is_transposed) std::swap(rows, columns);
        require(rows > 0 && columns > 0 && leading >= rows,
                "a leading dimension must cover a column, which is not empty");
        require_device_bytes(elements, (size_t)((columns - 1) * leading + rows) * sizeof(Real));
    }
    Real &operator()(int64_t row, int64_t column) const {
        return is_transposed ? elements[row * leading + column] : elements[column * leading + row];
    }
};

static cublasStatus_t run(cublasHandle_t handle, std::function<void()> work) {
    require(handle->has_workspace, "cuBLAS needs a workspace, set after its stream, to be captured");
    return enqueue_call(handle->stream, std::move(work)) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

/* op(A)·X = alpha·B on the left, and X·op(A) = alpha·B on the right, which is the same for the transposes. */
template <class Real>
cublasStatus_t trsm(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t uplo, cublasOperation_t trans,
                    cublasDiagType_t, int m, int n, const Real *alpha, const Real *a, int lda, Real *b, int ldb) {
    bool is_right = side == CUBLAS_SIDE_RIGHT;
    int order = is_right ? n : m, count = is_right ? m : n;
    Stored<const Real> triangle(a, order, order, lda, trans);
    Stored<Real> x(b, m, n, ldb);
    triangle.is_transposed ^= x.is_transposed = is_right;
    bool is_lower = (uplo == CUBLAS_FILL_MODE_LOWER) != triangle.is_transposed;
    return run(handle, [=, factor = *alpha] {
        for (int column = 0; column < count; column++) {
            for (int turn = 0; turn < order; turn++) {
                int row = is_lower ? turn : order - 1 - turn;
                double rest = factor * x(row, column);
                for (int known = is_lower ? 0 : row + 1; known < (is_lower ? row : order); known++)
                    rest -= (double)triangle(row, known) * x(known, column);
                x(row, column) = (Real)(rest / triangle(row, row));
            }
        }
    });
}

template <class Real> cusolverStatus_t potrf_room(cusolverDnHandle_t, cublasFillMode_t, int n, Real *, int, int *room) {
    *room = n + 3;
    return CUSOLVER_STATUS_SUCCESS;
}

template <class Real> static int factor_lower(Stored<Real> matrix, int order) {
    for (int column = 0; column < order; column++) {
        for (int row = column; row < order; row++) {
            Real rest = matrix(row, column);
            for (int k = 0; k < column; k++)
                rest -= matrix(row, k) * matrix(column, k);
            if (row == column && !(rest > 0)) return column + 1;
            matrix(row, column) = row == column ? std::sqrt(rest) : rest / matrix(column, column);
        }
    }
    return 0;
}

template <class Real>
cusolverStatus_t potrf(cusolverDnHandle_t handle, cublasFillMode_t uplo, int n, Real *a, int lda, Real *workspace,
                       int room, int *info) {
    Stored<Real> matrix(a, n, n, lda, uplo == CUBLAS_FILL_MODE_UPPER ? CUBLAS_OP_T : CUBLAS_OP_N);
    require(room >= n + 3, "cuSOLVER needs the workspace that it has asked for");
    require_device_bytes(workspace, (size_t)room * sizeof(Real));
    require_device_bytes(info, sizeof *info);
    bool is_queued = enqueue_call(handle->stream, [=] {
        std::fill_n(workspace, room, NAN);
        *info = factor_lower(matrix, n);
    });
    return is_queued ? CUSOLVER_STATUS_SUCCESS : CUSOLVER_STATUS_EXECUTION_FAILED;
}

#define FOR_BOTH_TYPES(name)                    \
    template decltype(name<float>) name<float>; \
    template decltype(name<double>) name<double>

FOR_BOTH_TYPES(trsm);
FOR_BOTH_TYPES(potrf_room);
FOR_BOTH_TYPES(potrf);

} // namespace standin

/* The rows and the columns are those after the transposition. */
static standin::Matrix matrix_at(const void *first, cudaDataType_t type, long long offset, int rows, int columns,
                                 int leading, cublasOperation_t form) {
    if (form == CUBLAS_OP_T) std::swap(rows, columns);
    return {(const char *)first + (size_t)offset * standin::type_bytes(type), {type, rows, columns, leading}, form};
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb,
                                          int m, int n, int k, const void *alpha, const void *a, cudaDataType_t a_type,
                                          int lda, long long a_step, const void *b, cudaDataType_t b_type, int ldb,
                                          long long b_step, const void *beta, void *c, cudaDataType_t c_type, int ldc,
                                          long long c_step, int count, cublasComputeType_t compute, cublasGemmAlgo_t) {
    if (!standin::are_supported(a_type, b_type, c_type, compute)) return CUBLAS_STATUS_NOT_SUPPORTED;
    standin::require(count == 1 || c_step >= (long long)(n - 1) * ldc + m, "the results of a batch must not overlap");
    standin::require(c_type != CUDA_R_16BF || handle->math == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION,
                     "no sum may be kept in bfloat16");
    std::vector<standin::Product> products;
    for (int i = 0; i < count; i++)
        products.emplace_back(matrix_at(a, a_type, i * a_step, m, k, lda, transa),
                              matrix_at(b, b_type, i * b_step, k, n, ldb, transb),
                              matrix_at(c, c_type, i * c_step, m, n, ldc, CUBLAS_OP_N), alpha, beta, compute);
    return standin::run(handle, [=] {
        for (const standin::Product &product : products) {
            std::vector<double> results = product.compute();
            for (int64_t at = 0; at < (int64_t)results.size(); at++)
                product.c.set(at % m, at / m, results[(size_t)at]);
        }
    });
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n,
                            int k, const void *alpha, const void *a, cudaDataType_t a_type, int lda, const void *b,
                            cudaDataType_t b_type, int ldb, const void *beta, void *c, cudaDataType_t c_type, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
    return cublasGemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, a, a_type, lda, 0, b, b_type, ldb, 0,
                                      beta, c, c_type, ldc, 0, 1, compute, algorithm);
}

const char *cublasGetStatusName(cublasStatus_t status) {
    static const char *const NAMES[] = {"CUBLAS_STATUS_SUCCESS", "CUBLAS_STATUS_ALLOC_FAILED",
                                        "CUBLAS_STATUS_INVALID_VALUE", "CUBLAS_STATUS_EXECUTION_FAILED",
                                        "CUBLAS_STATUS_NOT_SUPPORTED"};
    return NAMES[status];
}

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    standin::require_no_capture("cuBLAS must not start while a graph is captured");
    *handle = new Blas{};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    delete handle;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
    handle->stream = stream;
    handle->has_workspace = false;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t bytes) {
    standin::require((uintptr_t)workspace % 256 == 0, "cuBLAS's workspace must be aligned to 256 bytes");
    standin::require_device_bytes(workspace, bytes);
    handle->has_workspace = true;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t math) {
    handle->math = math;
    return CUBLAS_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t *handle) {
    standin::require_no_capture("cuSOLVER must not start while a graph is captured");
    *handle = new Solver{};
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) {
    delete handle;
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
    handle->stream = stream;
    return CUSOLVER_STATUS_SUCCESS;
}
