/* How the contexts of one process share the GPU. Each fit has a context, a stream and a thread of its own, so that the
 * kernels of small fits run at the same time.
 *
 * Some calls wait for the whole GPU: freeing memory, and starting or ending a library's handle. Such a call breaks a
 * graph that another thread is capturing. And while other threads go on launching, each of a fit's many frees would
 * wait anew. So launches hold one lock together, while a capture or a batch of frees holds it alone. */
#pragma once

#include <cuda_runtime.h>

/* A thread holds at most one of the two. */
struct SharedLock {
    SharedLock();
    SharedLock(const SharedLock &) = delete;
    ~SharedLock();
};

struct ExclusiveLock {
    ExclusiveLock();
    ExclusiveLock(const ExclusiveLock &) = delete;
    ~ExclusiveLock();
};

void free_later(cudaError_t (*free_memory)(void *), void *memory);
/* Frees all that has been put off. The second takes the lock itself, if there is any. */
void free_now(const ExclusiveLock &lock);
void free_now();
