/* This machine's GPUs: what there is, and which of them have a job. Each takes one job at a time.
 *
 * A survey may take seconds, so it runs on a thread of its own. One that is a minute old is made again for the next
 * job, but only while no job has a GPU: looking takes some of each one's memory, and their numbers may change. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

enum { NO_GPU = -1, GPU_AWAITED = -2 };

typedef struct Gpus Gpus;

typedef struct {
    void *context;
    /* Gives what engine_survey_gpus does, from a child process, since CUDA must never be loaded into the server. */
    json_t *(*survey)(void *context);
    void (*announce)(void *context); /* that a survey has ended */
    double (*clock)(void);           /* clock_seconds, outside tests */
} GpuProbe;

Gpus *gpus_create(GpuProbe probe);
/* Waits for a survey that is under way. */
void gpus_free(Gpus *gpus);

/* The survey, with `busy` for each GPU. It waits for the first, and with `is_for_job` for a fresh one. For any thread.
 */
json_t *gpus_describe(Gpus *gpus, bool is_for_job);

/* The rest never wait, and are for the supervisor's thread. */

/* The most that a job may need of a GPU's memory to start now. With the roomiest GPU idle, or none at all, there is no
 * bound, since waiting would not help: the worker then says what is wrong. */
int64_t gpus_room(Gpus *gpus);
/* The number of the idle one that had the most memory free, or NO_GPU. After GPU_AWAITED, ask again once the survey's
 * end is announced. */
int gpus_take(Gpus *gpus);
/* It takes whatever gpus_take gave. */
void gpus_give_back(Gpus *gpus, int number);
