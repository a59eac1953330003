/* What the files of this folder share. */
#pragma once

#include "engine/devices/cuda/gpu.h"
#include "engine/devices/cuda/module.h"

/* Tickets on their way to the GPU, each followed by its rows: a pinned buffer, and its twin there. */
typedef struct {
    char *pinned, *twin;
    int64_t capacity, used, sent;
} Queue;

/* The GPU's copy of some of the host's memory, for as long as any runner uses it. */
typedef struct Copy {
    const void *original;
    int64_t bytes;
    void *memory;
    int users;
    struct Copy *next;
} Copy;

struct Gpu {
    Accelerator accelerator; /* first, so that its address is the Gpu's */
    Backend backend;
    bool allows_tf32;
    const GpuModule *module;
    GpuContext *context;
    Queue queue;
    Copy *copies;
    GpuTally tally;
};

/* One of a plan's inputs. */
typedef struct {
    const Value *value;
    void *destination;
    const Source *kept; /* the host's source of which `copy` is the GPU's; NULL if there is none */
    Source copy;
} Inlet;

/* All that the launches for a slice depend on. */
typedef struct {
    int64_t rows;
    bool adds;               /* to the gradient of the slices before */
    const GpuUpdate *update; /* NULL unless it ends a step */
} SliceKind;

typedef struct {
    SliceKind kind;
    int64_t uses;
    GpuRecording *recording;
} Routine;

enum { MOST_WAITING_SLICES = 128 };

struct Runner {
    Gpu *gpu;
    const Plan *plan;
    FlatBuffers host;
    Error *error;
    Arena arena;
    /* The GPU's: */
    void *variables, *gradient, *direction;
    char *workspace;
    GpuInput *sparse_inputs;
    double *magnitudes;
    void **addresses; /* by the id of a value that owns its memory */

    void *landing; /* for a chunk's results, or an op's magnitudes */
    Inlet *inlets;
    int64_t widest_input;
    Routine *routines;
    int routine_count;
    SliceKind waiting[MOST_WAITING_SLICES]; /* queued, but not yet launched */
    int waiting_count;
    double raised_jitter;
    bool has_newer_variables; /* than the host, as a stepper has moved them */
};

/* In inlets.c. */
void runner_keep(Runner *runner, const Source *feed, int64_t rows);
void runner_drop_copies(Runner *runner);
/* The room that inlets_write takes in the queue. */
int64_t inlets_bytes(const Runner *runner, const Source *feed, RowSet rows);
const GpuInput *inlets_write(Runner *runner, const Source *feed, RowSet rows);

/* In queue.c. A part of the queue has an address on each side. */
typedef struct {
    void *here, *there;
} Parcel;

int64_t queue_room_for(int64_t bytes);
Parcel queue_take(Queue *queue, int64_t bytes);
void queue_free(Gpu *gpu);
/* A stretch of work is runner_begin, any number of slices, and runner_wait, which is false after a fault. */
void runner_begin(Runner *runner);
/* What makes a pass a step. The outcome's address is the GPU's. */
typedef struct {
    const GpuUpdate *update;
    StepOrder order;
    GpuOutcome *outcome;
} StepEnd;

/* Queues the pass's slice that starts at row `first`, and returns its rows. `end` may be NULL. */
int64_t runner_queue(Runner *runner, const Pass *pass, int64_t first, const StepEnd *end);
void runner_launch_waiting(Runner *runner);
bool runner_wait(Runner *runner);

/* In runner.c. */
Runner *runner_create(Accelerator *accelerator, const Plan *plan, FlatBuffers buffers, Error *error);
void runner_free(Runner *runner);
double runner_run(Runner *runner, const Pass *pass);
double runner_raised_jitter(const Runner *runner);
/* Launches the kernels for the ticket at hand. With a pass that has a watcher, it waits for each op. */
void runner_launch(Runner *runner, SliceKind kind, const Pass *watched);
