/* Reads a file on several threads, a piece at a time. Each piece goes through three steps, and only the second runs for
 * several pieces at once. The third takes them in the order of the first, so the result does not depend on the threads.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { PIPELINE_MOST_THREADS = 8 };

typedef struct {
    size_t piece_size; /* A piece starts zeroed, and is used again after its commit. */
    int most_threads;
    bool (*take)(void *context, void *piece); /* false if there is none left */
    void (*work)(void *context, void *piece);
    bool (*commit)(void *context, void *piece); /* false ends the run; it may overlap a later piece's `take` */
    void (*release)(void *piece);               /* at the end, for each piece, even a zeroed one; may be NULL */
} PipelineSteps;

void pipeline_run(const PipelineSteps *steps, void *context);

/* Calls `work` on this thread and on one more for each further core, up to `most_threads` in all, and waits for them.
 * Fewer may start, so each must go on until no work is left. */
void run_on_cores(int most_threads, void *(*work)(void *), void *context);
