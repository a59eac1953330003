#include "engine/base/memory.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

static void *or_abort(void *memory) {
    if (memory) return memory;
    fputs("traind: out of memory\n", stderr);
    abort();
}

static void *refuse(int64_t bytes, Error *error) {
    error_set(error, ERROR_INTERNAL, "out_of_memory", "the system refused %.1f MB of memory", (double)bytes / 1e6);
    return NULL;
}

void *memory_alloc(size_t count, size_t size) {
    return or_abort(calloc(count ? count : 1, size ? size : 1));
}

void *memory_resize(void *memory, size_t count, size_t size) {
    return or_abort(reallocarray(memory, count ? count : 1, size));
}

char *memory_copy_text(const char *text) {
    return or_abort(strdup(text));
}

void *memory_try_alloc(int64_t count, size_t size, Error *error) {
    int64_t bytes = size_multiply(size_max(count, 1), (int64_t)size);
    void *memory = bytes < SIZE_HUGE ? calloc(1, (size_t)bytes) : NULL;
    return memory ? memory : refuse(bytes, error);
}

void memory_free_variable(const void *pointer_variable) {
    free(*(void *const *)pointer_variable);
}

void *memory_map(int64_t bytes, Error *error) {
    size_t length = (size_t)size_max(bytes, 1);
    void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return refuse(bytes, error);
    if (bytes >= HUGE_PAGE) madvise(memory, length, MADV_HUGEPAGE);
    return memory;
}

void memory_unmap(void *memory, int64_t bytes) {
    if (memory) munmap(memory, (size_t)size_max(bytes, 1));
}
