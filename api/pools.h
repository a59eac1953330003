/* Thread pools, for work that would stall the I/O threads.
 *
 * There is a pool for each kind of work and each of four size classes, and work waits only for its own pool. So an
 * upload never waits behind evaluations, and a small evaluation never waits behind large ones. */
#pragma once

#include "engine/base/error.h"

#include <microhttpd.h>
#include <stdint.h>

typedef enum {
    WORK_INLINE,      /* quick enough for an I/O thread, so it has no pool */
    WORK_STORE,       /* commits, and reads that are always short */
    WORK_READ,        /* reads of one record, which may be large */
    WORK_LIST,        /* reads of many records */
    WORK_ROWS,        /* reads of a dataset's rows */
    WORK_UPLOAD,      /* decompressing and parsing an upload */
    WORK_CHECK,       /* checking a job's spec in the server */
    WORK_CHILD_CHECK, /* the same in a child process */
    WORK_SWEEP,       /* checking the trials of a sweep */
    WORK_PREDICT,     /* predicting or evaluating in the server */
    WORK_CHILD_INFER, /* the same in a model's worker */
    WORK_BATCH,       /* the same for a few rows and a large model, which wait to share a batch */
    WORK_EXPORT,      /* verifying or converting a model's file */
    WORK_PARTY,       /* waiting for the reply to a coordinator's message */
    WORK_KIND_COUNT,
} WorkKind;

/* The upper bounds of the size classes but the last. */
enum { WORK_TINY_BYTES = 64 << 10, WORK_SMALL_BYTES = 1 << 20, WORK_MEDIUM_BYTES = 64 << 20 };

typedef struct Work {
    WorkKind kind;
    int64_t bytes; /* an estimate of its size, as the length of an input that would take as long to parse */
    struct MHD_Connection *connection;
    void (*run)(void *context);
    void *context;
    struct Work *next;
} Work;

typedef struct Pools Pools;

Pools *pools_create(void);
/* For an I/O thread. Suspends the connection, and resumes it when the work is done. ERROR_BUSY if it did neither. */
bool pools_submit(Pools *pools, Work *work, Error *error);
/* Refuses new work, and waits for the rest. */
void pools_close(Pools *pools);
void pools_free(Pools *pools);
