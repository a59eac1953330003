#include "engine/devices/cuda/module/sharing.h"

#include <mutex>
#include <pthread.h>
#include <utility>
#include <vector>

/* std::shared_mutex prefers readers, and with many fits there is always one that launches. */
static pthread_rwlock_t gpu_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static std::mutex unfreed_mutex;
static std::vector<std::pair<cudaError_t (*)(void *), void *>> unfreed;

SharedLock::SharedLock() {
    pthread_rwlock_rdlock(&gpu_lock);
}

SharedLock::~SharedLock() {
    pthread_rwlock_unlock(&gpu_lock);
}

ExclusiveLock::ExclusiveLock() {
    pthread_rwlock_wrlock(&gpu_lock);
}

ExclusiveLock::~ExclusiveLock() {
    pthread_rwlock_unlock(&gpu_lock);
}

void free_later(cudaError_t (*free_memory)(void *), void *memory) {
    std::lock_guard<std::mutex> guard(unfreed_mutex);
    unfreed.emplace_back(free_memory, memory);
}

void free_now(const ExclusiveLock &) {
    std::lock_guard<std::mutex> guard(unfreed_mutex);
    for (auto [free_memory, memory] : std::exchange(unfreed, {}))
        free_memory(memory);
}

static bool has_unfreed() {
    std::lock_guard<std::mutex> guard(unfreed_mutex);
    return !unfreed.empty();
}

void free_now() {
    if (has_unfreed()) free_now(ExclusiveLock());
}
