/* What the stand-in can count, for a test that finds these two functions in it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t launches; /* of our kernels, and one for each call of a library */
    /* What our kernels read and write, to the page. A launch counts a page once for its reads and once for its writes,
     * as if the GPU's caches held all that it uses again. */
    int64_t bytes;
    /* But no cache holds a large batch from one pass over it to the next. These are the bytes that a launch's second
     * pass, which starts at its first __threadfence_block, uses again. */
    int64_t second_pass_bytes;
} StandinCounts;

/* From now on the libraries compute nothing, so that a large step is quick to count. Without the bytes, nor do
 * the kernels. */
void standin_start_counting(bool counts_bytes);
StandinCounts standin_stop_counting(void);
