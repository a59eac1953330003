/* The stage after a spec: its data, made ready for any model. It settles the task, the features and the split, and all
 * of a job's candidates and folds share it. */
#pragma once

#include "engine/prepare/copies.h"
#include "engine/prepare/features.h"
#include "engine/prepare/series/series.h"
#include "engine/prepare/spread.h"

/* A dataset with its labels. */
typedef struct {
    const Dataset *dataset; /* in a forecast this is the series', and its rows stand for windows */
    const Dataset *as_uploaded;
    const Series *series; /* NULL unless it is a forecast's */
    Labels labels;
    RowSet rows;    /* those that have a label */
    uint8_t *parts; /* by row: the fold in which it is held out, or else HELD_PART, TRAINED_PART or UNUSED_PART */
                    /* A row that every fold trains on has the number of folds. */
    double cut;     /* in a forecast, the time from which on no target is trained on */
} Examples;

/* A longer table has a holdout by default, which is large enough and takes a fifth of the time. */
enum { MOST_FOLDED_ROWS = 100000 };

enum { HELD_PART, TRAINED_PART, UNUSED_PART = UINT8_MAX };

/* The rows that one fit trains on, and those that judge it. A holdout is a job's only fold. */
typedef struct {
    int index;
    const Examples *examples, *validation_examples; /* they differ if the spec has validation.dataset */
    RowSet training, validation;                    /* in file order */
} Fold;

/* What a job inherits from init.from, when it keeps that model's preprocessing. */
typedef struct {
    const Target *target;
    const Features *features;
    const json_t *schema;
    int fold_count;
} Inherited;

/* What init.from tells of the classes that its outputs stand for, when the job does not inherit its target. */
typedef struct {
    const json_t *listed;   /* NULL if it does not say */
    int64_t positive;       /* among those, if there are two */
    bool is_from_elsewhere; /* another program wrote the file */
} LoadedClasses;

typedef struct SeenRows SeenRows; /* see seen.h */

/* What the data's stage must know of the model, which is built only later. */
typedef struct {
    bool is_auto;
    int64_t output_width; /* of a last layer that the spec gives; else 0 */
    Names columns;        /* that it names itself as its inputs; left out if it takes any */
    NameMap id_counts;    /* by each column that it reads as ids, how many it takes */
    int64_t id_count;     /* the same, if it reads every feature so; else 0 */
    int64_t most_inputs;  /* that a category or a text gets by default; 0 for no limit */
    Reading reading;      /* of a forecast of numbers */
    bool splits;          /* it only compares values, as trees do, so it takes them unscaled and with their gaps */
} ModelNeeds;

typedef enum {
    DATA_TABLE,
    DATA_SERIES,
    DATA_STRUCTURED, /* some feature is a picture, readings over time, or a text as tokens */
} DataKind;

/* Of all the shards' first folds together, with those on other machines. */
typedef struct {
    int64_t training_rows, validation_rows;
    int64_t fewest_rows;     /* that one trains on; with shards on other machines, the mean */
    bool validate_one_class; /* all their validation rows are of one class */
} ShardTotals;

/* Of a column's training rows in all the shards. */
typedef struct {
    SpreadSums spread;
    bool has_gaps;
} PooledColumn;

typedef struct {
    Spec spec; /* with its task, loss, features and validation settled */
    const char *scratch_folder;
    const Inherited *inherited; /* may be NULL */
    Target target;
    DataKind kind;
    json_t *schema;              /* how each column that the job uses was read; see dataset.h */
    const double *class_weights; /* NULL if there are none */

    /* The training data is one dataset, or several shards whose rows must not be pooled. What is learnt from shards
     * comes from summaries that each makes alone, and other choices follow the largest. */
    bool is_sharded;
    int shard_count;
    Examples *shards;
    Fold *shard_folds; /* by shard: its own rows in the first fold */
    ShardTotals totals;
    /* NULL unless there are more shards on other machines. There is then one here, with only the columns that all have.
     */
    const RemoteShards *remote;
    const PooledColumn *pooled_columns; /* by its dataset's column */
    int fold_count;                     /* 0 for a holdout */
    Fold first;                         /* the first fold of the largest shard, with any validation dataset */
    bool keeps_copies_together;

    const SeenRows *seen_by_origin; /* NULL unless it is known which of the job's rows init.from has learnt from */
    bool is_unscored;               /* those are the validation rows, or nearly */

    const struct JobBackbones *backbones; /* see backbone.h; may be NULL */
} Prepared;

typedef struct {
    const Spec *spec;
    ModelNeeds model;
    const Inherited *inherited;
    Names shard_ids; /* in place of the spec's dataset; left out if it has no shards */
    const char *shards_pointer;
    const char *scratch_folder;
    /* The dataset with an id, read by a schema unless that is NULL. Else it adds a mistake at `pointer`. */
    const Dataset *(*open_dataset)(void *context, const char *id, const json_t *schema, const char *pointer);
    void *context;
    /* Examples.parts from an earlier run on the same spec, for so many rows. It spares the dealing. */
    const uint8_t *saved_parts;
    int64_t saved_rows;
    const LoadedClasses *loaded_classes;  /* NULL if there is no init.from, or the job inherits from it */
    const SeenRows *seen_by_origin;       /* may be NULL */
    bool is_submitted;                    /* else the spec is resolved, and what it lacks is not to be chosen */
    bool may_refit;                       /* unasked; not for a sweep's trial, nor a job that release 1.0.0 queued */
    const struct JobBackbones *backbones; /* may be NULL; opening the dataset may add to them */
    const RemoteShards *remote;           /* may be NULL */
} PrepareRequest;

/* False if a mistake stopped it; it goes on past those that it can. It is made in the arena, and must not move. */
bool prepare(Prepared *prepared, const PrepareRequest *request, Arena *arena, Findings findings);

bool prepared_fold(const Prepared *prepared, int index, Fold *fold, Arena *arena, Error *error);
int64_t prepared_count_held(const Prepared *prepared, int fold);
/* The rows that the first folds hold out. */
bool prepared_held_rows(const Prepared *prepared, int fold_count, RowSet *rows, Arena *arena, Error *error);
/* Whether some fold's validation rows are all of one class, so that it has no AUC. */
bool prepared_validates_one_class(const Prepared *prepared);

/* split_windows.c. A fold's validation rows, or with none its training rows: all, or of a forecast's perhaps a sample.
 */
RowSet prepared_baseline_rows(const Fold *fold, Arena *arena);

/* split_copies.c. The same data and the same kind of split, but with each row's copies on its side. NULL, perhaps with
 * no error, where that would change little or cannot be had. It lives in the arena. */
const Prepared *prepared_keep_copies_together(const Prepared *prepared, Arena *arena, Error *error);
/* Warns of copies within the dataset, and of those that a validation dataset has of its rows. */
void prepared_warn_of_copies(const Prepared *prepared, json_t *warnings);

/* Warns of what would make the scores mislead. `start` is the target of init.from, or NULL. */
void prepared_warn_of_pitfalls(const Prepared *prepared, const Target *start, json_t *warnings);

/* A column that the spec names at `pointer`; NULL, with a mistake, if there is none. */
const Column *prepared_find_column(const Prepared *prepared, const char *name, const char *pointer, json_t *mistakes);
/* Passes on what was found of one shard, which the spec has at `pointer`, under its number. False after a mistake. */
bool findings_add_of_shard(Findings findings, Findings own, const char *pointer, int shard);

static inline const Dataset *prepared_dataset(const Prepared *prepared) {
    return prepared->first.examples->dataset;
}

static inline const Column *prepared_feature(const Prepared *prepared, int64_t index) {
    return dataset_column(prepared_dataset(prepared), prepared->spec.features.items[index]);
}

/* NULL unless it has shards on other machines. */
static inline const PooledColumn *prepared_pooled_column(const Prepared *prepared, const char *name) {
    const Dataset *dataset = prepared_dataset(prepared);
    return prepared->remote ? &prepared->pooled_columns[dataset_column(dataset, name) - dataset->columns] : NULL;
}

/* What the encoders and the target's scale are fitted on. All folds share those, and every row trains some fold. */
static inline RowSet prepared_fitting_rows(const Prepared *prepared, const Fold *fold) {
    return prepared->fold_count ? fold->examples->rows : fold->training;
}

static inline ComparedRows prepared_compared_rows(const Prepared *prepared, const Examples *examples, RowSet rows) {
    return (ComparedRows){examples->dataset, prepared->spec.features, prepared->target.columns, rows};
}

static inline bool prepared_has_weights(const Prepared *prepared) {
    return prepared->class_weights || prepared->first.examples->labels.weights;
}

/* The metric that is nearest to the job's loss, and means the same for every model of the target. */
static inline Metric prepared_plain_metric(const Prepared *prepared) {
    if (target_outcomes(&prepared->target)) return METRIC_LOG_LOSS;
    if (prepared->target.task == TASK_COUNT) return METRIC_DEVIANCE;
    if (prepared->spec.loss.value == NAMED_QUANTILE) return METRIC_QUANTILE_LOSS;
    return prepared->spec.loss.value == NAMED_SQUARED_ERROR ? METRIC_RMSE : METRIC_MAE;
}
