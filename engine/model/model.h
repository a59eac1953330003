/* The inside of a Model (see engine/model.h): a weighted list of members, which may be of any families.
 *
 * A member is one design with the weights of one fit, or of several folds. Its outputs are the mean of theirs, taken
 * before the link. The model's prediction is the weighted mean of its members' predictions; see mixture.h. */
#pragma once

#include "engine/model.h"
#include "engine/model/drift.h"
#include "engine/model/intervals.h"
#include "engine/model/scorer.h"
#include "engine/prepare/backbone.h"

#define MODEL_RECORD_KEY "traind"

typedef struct {
    const Design *design;
    double weight;
    int fold_count;
    const TensorFile *tensors; /* by fold, under the names that the family gave them */
    void **weights;            /* by fold, once they are loaded */
} Member;

struct Model {
    Arena arena;
    const TensorFile *file;
    bool is_ours; /* else it has only the file */
    const json_t *schema, *lookup;
    const DecodedSchema *decoded_schema;
    Target target;
    Link link;
    Member *members;
    int member_count;
    double temperature;         /* of their mixture */
    const Variable **variables; /* by tensor of the file; NULL for one that is no variable of a design */
    Profiles profiles;          /* of the first member's features */
    const Intervals *intervals; /* may be NULL */
    Backbones backbones;        /* whose embeddings its members read */
    int64_t memory_bytes;
    int64_t workspace_bytes;  /* of that, what each further thread takes again */
    double flops_per_row;     /* of the first member, with no step left out as padding */
    double all_flops_per_row; /* of all the members and their backbones */
    double gpu_flops_per_row; /* of the members that a GPU can run, less their backbones */
    struct InferencePool *pool;
};

typedef struct {
    const Member *members; /* of one target */
    int count;
    double temperature; /* counts only for several */
    bool is_partial;    /* a fit's among several, whose file leaves out the backbones */
} Mixture;

/* `schema` covers the columns of all the members, and `profiles` may be NULL. */
bool model_save(Mixture mixture, const json_t *schema, const json_t *profiles, const char *path, Error *error);
/* What held-out rows have settled for a model. Each may be left out. */
typedef struct {
    OptionalNumber threshold;
    json_t *intervals; /* their record */
    json_t *shifts;    /* by target, what is added to its values */
    json_t *lookup, *key_schema;
} Amendment;

/* Writes that into a saved model. */
bool model_amend(const char *path, Amendment amendment, Error *error);
/* As model_load, from a file that outlives it. */
Model *model_open(const TensorFile *file, Error *error);
/* False, with an error, for someone else's file. */
bool model_require_ours(const Model *model, Error *error);
/* The first member that has layers, or else the first. */
const Member *model_layered_member(const Model *model);
/* What the names of a fold's tensors start with in the model's file. */
const char *model_tensor_prefix(const Member *members, int count, int member, int fold, Arena *arena);

/* export.c. What a model, or a converted download of one, says of its classes. */
const LoadedClasses *model_loaded_classes(const Model *model, Arena *arena);

/* predict.c. As model_predict, for rows whose outputs are known already. */
bool model_predict_from(const Model *model, const Dataset *dataset, const PredictOptions *options,
                        const double *outputs, FILE *stream, Error *error);

/* Even one such row is worth several threads. */
#define HEAVY_ROW_FLOPS 1e9

/* inference.c: the model at work on one dataset. */
typedef struct Inference Inference;

typedef struct {
    const char *layer; /* of the first member that has layers, whose output is wanted; NULL for the link's input */
    int64_t rows;      /* about so many in all */
    int threads;
    json_t *warnings;
    const Series *series; /* a forecast's, whose ordered rows the dataset is; else NULL */
} InferenceOptions;

/* Gives the model a pool, with one inference ready, which small requests then share. Returns the bytes that it takes.
 */
int64_t inference_pool_create(Model *model, Error *error);
/* From now on, each inference of the model and of its backbones opens such a device for the members that can run on a
 * GPU. NULL stands for the CPU. No inference may be open. */
typedef const Device *DeviceOpener(Arena *arena, Error *error);
void model_use_device(const Model *model, DeviceOpener *open_device);
Inference *inference_open(const Model *model, const Dataset *dataset, InferenceOptions options, Error *error);
void inference_close(Inference *inference);
/* The most rows that one run takes, and what it gives for each. */
int64_t inference_block_rows(const Inference *inference);
Shape inference_shape(const Inference *inference);
Team *inference_team(const Inference *inference);
/* The first member's. */
const Feed *inference_feed(const Inference *inference);
/* Encodes `count` rows from `first` on, and gives the outputs of `rows`, which count from there; NULL on error.
 * A series is encoded whole when it is opened, and both numbers are then 0. */
const double *inference_run(Inference *inference, int64_t first, int64_t count, RowSet rows, Error *error);
/* The same for one member and the dataset's first rows: its sources, and its own outputs. */
const Source *inference_encode_member(Inference *inference, int member, int64_t count, Error *error);
const double *inference_run_member(Inference *inference, int member, int64_t count, Error *error);
/* For one row, in all its folds. */
double inference_member_flops(const Inference *inference, int member);

/* evaluate.c. Adds to the scorer those of the rows, in ascending order, that have a usable label. Returns how many, or
 * −1. */
int64_t model_score_rows(const Model *model, const Dataset *dataset, const Labels *labels, RowSet rows, int threads,
                         Scorer *scorer, json_t *warnings, Error *error);
/* As model_evaluate, on just these rows, which are in ascending order, and which this column weighs unless it is NULL.
 * A forecast is scored on the windows that end at them, in any order. */
json_t *model_evaluate_rows(const Model *model, const Dataset *dataset, RowSet rows, const char *weight_column,
                            int threads, Error *error);
