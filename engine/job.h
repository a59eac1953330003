/* A job: a spec that is checked and resolved at submission, and trained later, maybe by several workers in turn. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/base/files.h"
#include "engine/base/remote_shards.h"
#include "engine/comm/ranks.h"
#include "engine/data/dataset.h"

#include <jansson.h>

enum { JOB_ID_SIZE = 64 };

/* `survey` gives a new reference to what engine_list_gpus does, and is called only for a job that may use a GPU. With
 * no function, or no survey, the GPUs are not known here: "cuda" is then taken on trust, and "auto" is the CPU. */
typedef struct {
    void *context;
    json_t *(*survey)(void *context);
} GpuSurveyor;

static inline json_t *gpu_surveyor_ask(GpuSurveyor surveyor) {
    return surveyor.survey ? surveyor.survey(surveyor.context) : NULL;
}

typedef struct Coordinator Coordinator; /* see fit.h */

/* Gives a job another view of a dataset that it has opened; see dataset_with_columns. NULL after an error. */
typedef struct {
    void *context;
    const Dataset *(*view)(void *context, const char *id, const Dataset *dataset, Arena *arena, Error *error);
} DatasetViewer;

/* Where a spec's references lead, and what the machine offers. */
typedef struct {
    void *context;
    /* Both return false if there is no such thing. A model's `reference` may be a name; `id` gets what it means now. */
    bool (*find_dataset)(void *context, const char *id, Path *folder);
    bool (*find_model)(void *context, const char *reference, char id[JOB_ID_SIZE], Path *file);
    const char *scratch_folder;
    int default_threads;  /* for a spec that names none; a job too small to gain from them gets fewer */
    int64_t memory_limit; /* in bytes; 0 for none */
    RankOffer rank_offer;
    Ranks *ranks; /* for job_run, of a spec that has several: each calls it, and the leader's outcome counts */
    GpuSurveyor gpus;
    const Coordinator *coordinator; /* for job_run, of a federated spec */
    const char *prepared_file;      /* a JOB_PREPARED_FILE, for job_resolve to write; or NULL */
    const char *ranking_metric;     /* a sweep's, or NULL: a job that would not measure it has a mistake at "/metric" */
    DatasetViewer viewer;           /* zeroed, a job reads its datasets as they are */
    const RemoteShards *remote;     /* where a federated spec lists only the one shard that is here; else NULL */
} JobEnvironment;

/* Checks all that can be known before training, and returns {spec, summary, memory_bytes, gpu_memory_bytes, warnings},
 * where `spec` is resolved. For a wrong spec it returns NULL with the code "invalid_spec", and appends {pointer,
 * detail} for every mistake to the array `mistakes`. It reads the dataset, so it may take seconds. Thread-safe. */
json_t *job_resolve(const json_t *spec, const JobEnvironment *environment, json_t *mistakes, Error *error);

/* The processes that a resolved spec runs as. */
int job_rank_count(const json_t *spec);

typedef enum {
    JOB_GO_ON,
    JOB_STOP,       /* succeed with the model so far */
    JOB_SUSPEND,    /* write a checkpoint and return */
    JOB_CHECKPOINT, /* write one and go on */
} JobCommand;

/* Any of the job's threads may call these: `report` one at a time, and `command` together. An event is an object whose
 * "event" is one of:
 *
 *   start     {}: forget the epochs and steps of earlier workers; those that still count follow.
 *   progress  {progress: {fraction, epoch, epochs, step, samples_per_second, eta_seconds, loss}}, ten a second.
 *   epoch     {epoch: {epoch, step, seconds, learning_rate, train, validation}}, and `parties` if it is federated.
 *   steps     {steps: [{step, loss, learning_rate}]}
 *   summary   {summary}, which replaces the one before.
 *   warnings  {warnings}: all that training has found so far, beyond those of job_resolve.
 *
 * In a job of several fits, progress, epochs and steps also name their `candidate` and `fold`, or have `refit`. Each
 * fit counts its own epochs, while the steps count on. Fits that train side by side are told one after another. */
typedef struct {
    void *context;
    void (*report)(void *context, const json_t *event);
    JobCommand (*command)(void *context, int64_t finished_epochs); /* asked between steps, so it must be cheap */
} JobObserver;

typedef enum { JOB_SUCCEEDED, JOB_SUSPENDED, JOB_FAILED } JobOutcome;

#define JOB_MODEL_FILE "model.safetensors"
#define JOB_RECORD_FILE "record"
/* The split and the fitted encoders of a large dataset. A job that finds it in its folder starts sooner. */
#define JOB_PREPARED_FILE "prepared"

/* The file beside a trained model's that says which rows it has trained on, and how it scored. A model may have none:
 * one that was uploaded, or that release 1.0.0 trained. */
Path provenance_path(const char *model_file);
bool provenance_check(const char *model_file, Error *error);

/* Trains a resolved spec in `folder`, from the checkpoint there if there is one, and leaves JOB_MODEL_FILE in it, with
 * its provenance.
 * Once that is safely on disk, it adds "result" and the finished job's "spec" to the object `finished`. The process may
 * be killed at any instant: the next call ends with the same bits. */
JobOutcome job_run(const json_t *spec, const JobEnvironment *environment, const char *folder,
                   const JobObserver *observer, json_t *finished, Error *error);

typedef struct {
    const char *new_file, *live_file;
    const json_t *live_result; /* of the live model's job, with its "validation_rows"; may be NULL */
} ComparedModels;

/* Whether a job that has publish.if_better, and has succeeded in `folder`, should replace the live model: {score,
 * previous_score, is_wanted, detail?}. It is an error if the two cannot be compared, as for another target. */
json_t *job_compare(const json_t *spec, const JobEnvironment *environment, const char *folder, ComparedModels models,
                    Error *error);
bool job_metric_is_better(const char *metric, double score, double than);

/* A job with folds or candidates has a subfolder like its own for each fit, where JOB_MODEL_FILE and then
 * JOB_RECORD_FILE are written when that ends. */
/* Verifies the checkpoints in a job's folder: the files `checkpoint` and `checkpoint.previous`, and `history`, which
 * only grows, and so must be copied after them. */
bool job_check_folder(const char *folder, Error *error);

/* The finished epochs in the folder's newest checkpoint and in the one before; 0 for one that is absent or damaged. */
typedef struct {
    int64_t epochs[2];
} CheckpointList;

CheckpointList job_list_checkpoints(const char *folder);
/* Deletes those but the one at this epoch, so that the job goes on from there. */
bool job_keep_checkpoint(const char *folder, int64_t epoch, Error *error);

/* Appends a summary as Keras's table. `line_length` and `positions` are the user's text, or NULL for the defaults. */
bool job_summary_table(const json_t *summary, const char *line_length, const char *positions, Buffer *table,
                       Error *error);
