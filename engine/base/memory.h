/* Allocation, and sizes that cannot overflow.
 *
 * Bookkeeping uses memory_alloc, which ends the process when even that is refused. Whatever grows with a user's
 * data uses memory_try_alloc, which reports an error. Both give zeroed memory that free() releases. */
#pragma once

#include "engine/base/error.h"

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum { CACHE_LINE = 64 };

void *memory_alloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *memory_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
char *memory_copy_text(const char *text) __attribute__((returns_nonnull));
void *memory_try_alloc(int64_t count, size_t size, Error *error);

/* A local pointer that is declared SCOPED is freed when its block ends, as a json_auto_t is. */
#define SCOPED __attribute__((cleanup(memory_free_variable)))
void memory_free_variable(const void *pointer_variable);

/* Zeroed, page-aligned memory straight from the system, for large buffers. Pages cost nothing until touched. */
void *memory_map(int64_t bytes, Error *error);
void memory_unmap(void *memory, int64_t bytes);

/* Sizes saturate at SIZE_HUGE, so a chain of them is checked once, against its limit. */
#define SIZE_HUGE (INT64_C(1) << 61)

static inline int64_t size_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t size_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t size_add(int64_t a, int64_t b) {
    return size_min(size_min(a, SIZE_HUGE) + size_min(b, SIZE_HUGE), SIZE_HUGE);
}

static inline int64_t size_multiply(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_HUGE : size_min(product, SIZE_HUGE);
}

static inline int64_t size_divide_up(int64_t size, int64_t unit) {
    return (size + unit - 1) / unit;
}

static inline int64_t size_round_up(int64_t size, int64_t unit) {
    return size_divide_up(size, unit) * unit;
}
