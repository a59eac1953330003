/* A device is one table: it owns buffers, compiles a whole plan, runs it, and updates the variables.
 *
 * Everything above the table is the same for all devices. Only plan.c, flat_buffer.c and executor.c call through it.
 * One thread uses a device at a time, except for the CPU, which keeps no state of its own. */
#pragma once

#include "engine/base/rows.h"
#include "engine/graph/graph.h"
#include "engine/graph/update.h"

typedef struct Device Device;
typedef struct Executor Executor;
typedef struct Pass Pass;
struct Plan;

/* Rough speeds, for choices that must come out the same every time and so cannot rest on a measurement. */
typedef struct {
    double flops_per_second; /* of one lane */
    double seconds_per_pass, seconds_per_op;
    double seconds_per_watched_op; /* what showing an op's output to a watcher adds */
} Speed;

typedef enum { HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE } CopyKind;

/* Over one variable's elements in a flat buffer. A move is from the same element of another buffer. */
typedef struct {
    double squares, squared_moves, zeros;
} VariableSums;

/* A part of the gradient that is summed over the ranks in one go. */
typedef struct {
    int64_t first, end; /* elements of the flat buffer */
    int position;       /* in the plan, of the last op that writes to it */
} GradientBucket;

/* A function that is marked optional may be NULL. A fault is sticky: it sets the error, and later work does nothing. */
struct Device {
    const char *name;    /* as a spec has it */
    const char *kernels; /* two devices with the same kernels round alike */
    void *context;       /* the device's own */

    /* Planning needs only these, and so needs no hardware. */
    Speed speed;
    int most_lanes;
    int64_t most_chunk_rows, most_chunk_bytes;
    bool has_epilogues; /* its products take the further operands that graph_fuse_epilogues gives them */
    /* Optional: the workspace that an op needs beyond its operands, for up to so many rows. */
    int64_t (*scratch_bytes)(const Device *device, const Op *op, int64_t rows);
    /* Optional: a graph of the device's own that does the work of the plan's ops, and its value for the result. */
    const Graph *(*rewrite)(const struct Plan *plan, const Graph *graph, int64_t rows, const Value **result);
    bool has_ranks; /* other processes share each batch */

    /* Buffers start as zeros. A copy comes after all queued work, and is complete when it returns. */
    bool has_host_memory; /* the host can address the buffers, so they need no second copy */
    void *(*allocate)(const Device *device, int64_t bytes, Error *error);
    void (*release)(void *memory, int64_t bytes);
    bool (*copy)(const Device *device, void *to, const void *from, int64_t bytes, CopyKind kind, Error *error);
    /* Only without the host's memory: see flat_measure. */
    bool (*measure)(const Device *device, const VariableTable *table, const void *elements, const void *origin,
                    VariableSums *sums, Error *error);

    /* Makes the executor's `program` from its whole plan, whose values have their addresses by then. The device may
     * fuse or reorder ops as it likes. compile_update adds the executor's rule to the program. */
    bool (*compile)(Executor *executor);
    bool (*compile_update)(Executor *executor);
    void (*free_program)(Executor *executor); /* optional: for what is not in the executor's arena */
    /* Only without the host's memory: the executor has a new communicator, or none any more. The device sums the
     * buckets over the ranks by itself. They are in the order in which they are ready. */
    bool (*join)(Executor *executor, const GradientBucket *buckets, int count);

    /* Each does the work of the function in executor.h with that name, at once or by the end of the next `wait`.
     * `queue` includes the all-reduces over lanes and ranks. */
    void (*keep)(Executor *executor, const Source *feed, int64_t rows); /* optional */
    void (*queue)(Executor *executor, const Pass *pass);
    void (*settle)(Executor *executor, const StepSettings *settings);
    void (*update)(Executor *executor, const StepSettings *settings);
    bool (*wait)(Executor *executor); /* optional */
};
