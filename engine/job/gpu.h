/* A job's use of a GPU as a whole: whether it gains from one, and how much of one it reserves. */
#pragma once

#include "engine/job/resolved.h"

/* Over a job's candidates. */
typedef struct {
    RoughSeconds training, embedding; /* of all the fits that a GPU could take, and of the rows' backbones */
    /* Of those that are on a GPU; 0 if there is none: */
    int64_t fit_bytes;       /* the largest fit */
    int64_t row_bytes;       /* the rows of all, which may stream instead */
    int64_t embedding_bytes; /* before any fit starts */
    bool is_batch_bound;     /* a smaller batch would save most of the largest fit */
    bool allows_tf32, uses_bf16;
} GpuDemands;

void gpu_demands_add(GpuDemands *demands, const Choice *choice);

static inline bool gpu_is_demanded(const GpuDemands *demands) {
    return demands->fit_bytes > 0 || demands->embedding_bytes > 0;
}

/* The survey of the GPUs that the job would get; NULL where those are not known here. */
json_t *job_survey_gpus(const Job *job, const Spec *spec);
/* Adds a mistake if the spec asks for GPUs that are not there. */
void job_check_gpus(const Job *job, const Spec *spec);

bool gpu_would_gain(const GpuDemands *demands);
/* Whether any GPU has the memory free. */
bool gpu_has_room(const GpuDemands *demands, const json_t *survey);
/* Adds a mistake if even the largest GPU is too small. */
void gpu_check_size(const GpuDemands *demands, const json_t *survey, json_t *mistakes);
/* How many fits the largest GPU holds at once; at least 1. */
int64_t gpu_most_fits(const GpuDemands *demands, const json_t *survey);
/* What the job reserves, in each rank. */
int64_t gpu_reserved_bytes(const GpuDemands *demands, int64_t fits_at_once, const json_t *survey);

/* A DeviceOpener: a stream on the first visible GPU, in full float32, so that a model answers as on the CPU. */
const Device *gpu_open_for_inference(Arena *arena, Error *error);
