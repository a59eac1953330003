/* The part of NCCL's interface that traind uses, which has not changed since NCCL 2.0. It is written out so that the
 * module builds without NCCL; where there is nccl.h, that is used instead. */
#pragma once

#include <cuda_runtime.h>

#if defined(__NVCC__) && __has_include(<nccl.h>)
#include <nccl.h>
#else
using ncclComm_t = struct ncclComm *;
struct ncclUniqueId {
    char internal[128];
};
enum ncclResult_t : int { ncclSuccess = 0, ncclUnhandledCudaError = 1, ncclSystemError = 2 };
enum ncclDataType_t : int { ncclFloat32 = 7, ncclFloat64 = 8 };
enum ncclRedOp_t : int { ncclSum = 0 };

#pragma GCC visibility push(default)
extern "C" {
const char *ncclGetErrorString(ncclResult_t result);
ncclResult_t ncclGetUniqueId(ncclUniqueId *id);
ncclResult_t ncclCommInitRank(ncclComm_t *communicator, int rank_count, ncclUniqueId id, int rank);
ncclResult_t ncclCommDestroy(ncclComm_t communicator);
ncclResult_t ncclAllReduce(const void *terms, void *sums, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                           ncclComm_t communicator, cudaStream_t stream);
}
#pragma GCC visibility pop
#endif
