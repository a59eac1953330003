/* Hands out this machine's GPUs. Jobs share one as far as its memory goes, but each rank of a job has one to itself.
 *
 * The inventory lists the GPUs and their free memory. Probing for it may take seconds, so that runs on a thread of its
 * own, and the result is cached for a minute. It is renewed only while no job has a GPU, because a probe takes some of
 * each GPU's memory, and may number them differently. */
#pragma once

#include "store/queue.h"

/* Beyond that, the processes only take each other's turns. */
enum { MOST_JOBS_PER_GPU = 8 };

typedef struct Gpus Gpus;

typedef struct {
    void *context;
    /* Returns the inventory, as engine_list_gpus does. It uses a child process, since the server never loads CUDA. */
    json_t *(*list)(void *context);
    void (*on_done)(void *context); /* called on the probing thread, once the new inventory is in place */
    double (*clock)(void);          /* clock_seconds, outside tests */
} GpuProbe;

Gpus *gpus_create(GpuProbe probe);
/* Waits for a probe that is under way. */
void gpus_free(Gpus *gpus);

/* A copy of the inventory, with `busy`, `jobs` and `most_jobs` added to each GPU. Any thread may call it. It blocks
 * until the first probe has ended, and with `is_for_job` until a stale inventory has been renewed. */
json_t *gpus_describe(Gpus *gpus, bool is_for_job);

/* What a job holds. A zeroed one has no GPU. */
typedef struct {
    bool is_pending;  /* a probe is under way */
    uint64_t numbers; /* a bit for each GPU */
    int64_t bytes;    /* of each */
} GpuGrant;

/* The functions below never block. `first` is the need of the first job in the queue that has one, or zeros. While that
 * job waits, no other is let onto a GPU that is large enough for it, so it is never starved. */

/* Whether no job has a GPU, and so any may start. */
bool gpus_are_idle(Gpus *gpus);
/* False once a probe has found none. */
bool gpus_may_exist(Gpus *gpus);
/* The most that a job may need if it is to start now. A job that no GPU would suit even when idle starts once the
 * largest is, and fails with the reason. */
GpuNeed gpus_offer(Gpus *gpus, GpuNeed first);
/* Reserves the GPUs that have the fewest jobs, and then the most memory, among those with room. The grant is empty if
 * there are too few. If it is pending, call again once `on_done` has been called. */
GpuGrant gpus_acquire(Gpus *gpus, GpuNeed need, GpuNeed first);
/* For a request, which can do without: one GPU that has all the room, by the inventory as it is, or else none. */
GpuGrant gpus_try_acquire(Gpus *gpus, int64_t bytes, GpuNeed first);
void gpus_release(Gpus *gpus, GpuGrant grant);
/* In rising order, as a task lists them. */
json_t *gpu_grant_numbers(GpuGrant grant);
