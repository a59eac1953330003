/* cuBLAS and cuSOLVER as their manuals define them, column-major, with the manuals' checks of the arguments. */
#include "tests/gpu/standin/standin.h"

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

template <class Real>
cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k,
                    const Real *alpha, const Real *a, int lda, const Real *b, int ldb, const Real *beta, Real *c,
                    int ldc) {
    Stored<const Real> left(a, m, k, lda, transa), right(b, k, n, ldb, transb);
    Stored<Real> result(c, m, n, ldc);
    require(c != a && c != b, "a product must not overwrite its factors");
    bool rounds = handle->math == CUBLAS_TF32_TENSOR_OP_MATH;
    return run(handle, [=, factor = *alpha, kept = *beta] {
        for (int column = 0; column < n; column++) {
            for (int row = 0; row < m; row++) {
                double sum = 0;
                for (int i = 0; i < k; i++)
                    sum += operand(left(row, i), rounds) * operand(right(i, column), rounds);
                result(row, column) = (Real)(factor * sum) + (kept == 0 ? 0 : kept * result(row, column));
            }
        }
    });
}

template <class Real>
cublasStatus_t gemm_each(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k,
                         const Real *alpha, const Real *a, int lda, long long stride_a, const Real *b, int ldb,
                         long long stride_b, const Real *beta, Real *c, int ldc, long long stride_c, int count) {
    require(stride_c >= (long long)(n - 1) * ldc + m, "the results of a batch must not overlap");
    cublasStatus_t status = CUBLAS_STATUS_SUCCESS;
    for (int i = 0; i < count && status == CUBLAS_STATUS_SUCCESS; i++)
        status = gemm(handle, transa, transb, m, n, k, alpha, a + i * stride_a, lda, b + i * stride_b, ldb, beta,
                      c + i * stride_c, ldc);
    return status;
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

FOR_BOTH_TYPES(gemm);
FOR_BOTH_TYPES(gemm_each);
FOR_BOTH_TYPES(trsm);
FOR_BOTH_TYPES(potrf_room);
FOR_BOTH_TYPES(potrf);

} // namespace standin

const char *cublasGetStatusName(cublasStatus_t) {
    return "CUBLAS_STATUS_EXECUTION_FAILED";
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
