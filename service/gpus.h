/* Hands out this machine's GPUs, each to one job at a time.
 *
 * The inventory lists the GPUs and their free memory. Probing for it may take seconds, so that runs on a thread of its
 * own, and the result is cached for a minute. It is renewed only while no job has a GPU, because a probe takes some of
 * each GPU's memory, and may number them differently. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

enum { NO_GPU = -1, GPU_PENDING = -2 /* a probe is under way */ };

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

/* A copy of the inventory, with `busy` added to each GPU. Any thread may call it. It blocks until the first probe has
 * ended, and with `is_for_job` until a stale inventory has been renewed. */
json_t *gpus_describe(Gpus *gpus, bool is_for_job);

/* The functions below never block, and are for the supervisor's thread. */

/* The most GPU memory that a job may need if it is to start now. It is INT64_MAX if the GPU with the most free memory
 * is idle, or if there is no GPU: waiting would not help then, so the job starts, and fails with the reason. */
int64_t gpus_memory_limit(Gpus *gpus);
/* Reserves the idle GPU with the most free memory, and returns its number, or NO_GPU. After GPU_PENDING, call it again
 * once `on_done` has been called. */
int gpus_acquire(Gpus *gpus);
/* Takes any result of gpus_acquire, and ignores those that are not a GPU's number. */
void gpus_release(Gpus *gpus, int number);
