/* The stand-in's part of cuBLAS; see standin.h. */
#pragma once

#include <cuda_runtime.h>

enum cublasStatus_t { CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_ALLOC_FAILED, CUBLAS_STATUS_EXECUTION_FAILED };
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T };
enum cublasSideMode_t { CUBLAS_SIDE_LEFT, CUBLAS_SIDE_RIGHT };
enum cublasFillMode_t { CUBLAS_FILL_MODE_LOWER, CUBLAS_FILL_MODE_UPPER };
enum cublasDiagType_t { CUBLAS_DIAG_NON_UNIT };
enum cublasMath_t { CUBLAS_DEFAULT_MATH, CUBLAS_TF32_TENSOR_OP_MATH };

using cublasHandle_t = struct Blas *;

const char *cublasGetStatusName(cublasStatus_t status);
cublasStatus_t cublasCreate(cublasHandle_t *handle);
cublasStatus_t cublasDestroy(cublasHandle_t handle);
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream);
cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t bytes);
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t math);

namespace standin {

template <class Real>
cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k,
                    const Real *alpha, const Real *a, int lda, const Real *b, int ldb, const Real *beta, Real *c,
                    int ldc);
template <class Real>
cublasStatus_t gemm_each(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k,
                         const Real *alpha, const Real *a, int lda, long long stride_a, const Real *b, int ldb,
                         long long stride_b, const Real *beta, Real *c, int ldc, long long stride_c, int count);
template <class Real>
cublasStatus_t trsm(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t uplo, cublasOperation_t trans,
                    cublasDiagType_t diag, int m, int n, const Real *alpha, const Real *a, int lda, Real *b, int ldb);

} // namespace standin

#define cublasSgemm standin::gemm<float>
#define cublasDgemm standin::gemm<double>
#define cublasSgemmStridedBatched standin::gemm_each<float>
#define cublasDgemmStridedBatched standin::gemm_each<double>
#define cublasStrsm standin::trsm<float>
#define cublasDtrsm standin::trsm<double>
