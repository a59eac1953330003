/* Setting a job up: from a spec and its data to a design, a plan and a recipe, with every choice written into the
 * spec. It runs at submission, and again in the worker on the resolved spec, where it has nothing left to choose. */
#pragma once

#include "engine/devices/cuda/gpu.h"
#include "engine/features/series.h"
#include "engine/job.h"
#include "engine/models/layout.h"
#include "engine/models/model_file.h"
#include "engine/models/summary.h"
#include "engine/optim/recipe.h"
#include "engine/setup/job_fields.h"

/* A dataset, read for the target. */
typedef struct {
    Dataset *dataset;
    Labels labels;
    /* In a forecast `dataset` is the series', and its rows stand for windows. Else these are NULL. */
    Series *series;
    Dataset *unordered;
} Table;

static inline Dataset *table_as_opened(const Table *table) {
    return table->unordered ? table->unordered : table->dataset;
}

typedef struct Setup {
    const JobEnvironment *environment;
    json_t *spec, *mistakes, *warnings;
    Error *error; /* for what is not the spec's fault */
    Arena arena;

    Model *origin;      /* init.from */
    const Design *kept; /* the origin's design, if its preprocessing is kept */
    json_t *record;     /* of the design, as it grows */
    Target target;
    Table table, other_table; /* the second is validation.dataset */
    const Table *validation_table;
    RowSet usable_rows; /* those of the table that have a target */
    uint8_t *parts;     /* by row: its side of the split, or its fold; see split.h */
    int fold_count;     /* 0 for a job with no folds */
    int fold;           /* which the next two are of, from 0 */
    RowSet training_rows, validation_rows;
    Mapping row_lists;
    double *class_weights; /* NULL if there are none */

    json_t *candidates;         /* the names of those that the auto model compares; the design is the first's */
    const struct Setup *lender; /* of the datasets, for a candidate other than the first */
    json_t *fitted_records;     /* that the candidates share: each encoder's, by its column and settings */
    Design design;
    TensorFile tensors;     /* of the origin or, if that is an ensemble, of this fold's member */
    Layout layout;          /* of the origin */
    const Tensor **sources; /* by tensor of the layout: the origin's, or NULL */
    bool *loaded;           /* by variable */
    Plan *plan;
    Predictor *predictor; /* planned, not started */
    Recipe recipe;
    int64_t epochs, batch_rows, steps_per_epoch;
    int64_t epoch_rows;   /* that the steps of an epoch take */
    int lanes, ranks;     /* the lanes are each rank's */
    int64_t memory_bytes; /* of each rank */

    struct Setup *parties; /* NULL unless the job is federated; see parties.h */
    int party_count, largest_party;
    Gpu *gpu; /* NULL on the CPU */
    int64_t gpu_bytes;
} Setup;

/* False, with the error set, if the job cannot run. Close it in any case; it must not move. */
bool setup_open(Setup *setup, const json_t *spec, const JobEnvironment *environment, json_t *mistakes, Error *error);
void setup_close(Setup *setup);
/* Opens the spec of `first` again, with only one of its candidates. `first` must outlive it. */
bool setup_open_candidate(Setup *setup, const json_t *spec, const Setup *first, size_t index);
/* Makes it ready to train this fold; at first it is for fold 0. */
bool setup_enter_fold(Setup *setup, int fold);
/* In pitfalls.c: adds the warnings that only a submission needs. */
void setup_warn_of_pitfalls(Setup *setup);

/* Before the first executor: takes the GPU, if the job has one, and checks that enough of its memory is free. */
bool setup_start_device(const Setup *setup, Error *error);

/* With the recipe's treatment and the source of each variable. */
Summary setup_summary(const Setup *setup);
/* Puts the starting values in a flat buffer. */
bool setup_fill_variables(const Setup *setup, void *values, Error *error);

static inline json_t *setup_section(const Setup *setup, const char *key) {
    return json_object_get(setup->spec, key);
}

/* It is the auto model only until that has made its choice. */
static inline bool setup_model_is(const Setup *setup, const ModelFamily *family) {
    return text_equals(json_text_at(setup_section(setup, "model"), "type"), family->variant.name);
}

static inline bool setup_names_target(const Setup *setup, const char *column) {
    const json_t *target = setup_section(setup, "target");
    return text_equals(json_string_value(target), column) || json_lists_text(target, column);
}

/* Once the features are chosen. */
static inline const Column *setup_feature_at(const Setup *setup, size_t index) {
    const json_t *name = json_array_get(setup_section(setup, "features"), index);
    return dataset_column(setup->table.dataset, json_string_value(name));
}

/* preprocessing.columns */
static inline json_t *setup_encodings(const Setup *setup) {
    return json_object_get(setup_section(setup, "preprocessing"), "columns");
}

/* Each fold has its own, which no nearby seed shares. */
static inline uint64_t setup_seed(const Setup *setup) {
    return (uint64_t)json_integer_at(setup->spec, "seed") + ((uint64_t)setup->fold << 48);
}

/* What the encoders and the target's scale are fitted on. All folds share them, and every row trains some. */
static inline RowSet setup_fitting_rows(const Setup *setup) {
    return setup->fold_count ? setup->usable_rows : setup->training_rows;
}

static inline bool setup_scales(const Setup *setup) {
    return text_equals(json_text_at(setup_section(setup, "preprocessing"), "scale"), "auto");
}

/* The metric that is nearest to the job's loss, and means the same for every model of the target. */
static inline const char *setup_plain_metric(const Setup *setup) {
    if (setup->target.classes) return "log_loss";
    if (setup->target.task == TASK_COUNT) return "deviance";
    return text_equals(json_text_at(setup->spec, "loss"), "squared_error") ? "rmse" : "mae";
}

static inline bool setup_has_weights(const Setup *setup) {
    return setup->class_weights || setup->table.labels.weights;
}

/* The steps, in their order. One that returns false has said why, and leaves nothing for the next to go on. */
bool setup_open_origin(Setup *setup);                           /* origin.c */
bool setup_choose_target(Setup *setup);                         /* task.c */
bool setup_choose_features(Setup *setup);                       /* columns.c */
bool setup_split_rows(Setup *setup);                            /* split.c */
bool setup_fit_target(Setup *setup);                            /* task.c */
void setup_choose_model(Setup *setup);                          /* defaults.c */
bool setup_fit_encoders(Setup *setup);                          /* columns.c */
void setup_check_ids(Setup *setup);                             /* ids.c */
void setup_check_start(Setup *setup);                           /* start.c */
void setup_choose_training(Setup *setup, double flops_per_row); /* defaults.c */

/* In device.c. The second resolves the device, and returns whether it is a GPU, for which it has then planned again. */
void setup_check_device(Setup *setup);
bool setup_move_to_gpu(Setup *setup, const Graph *graph);

/* For start.c, in origin.c: finds the origin's tensors for the variables, and copies them into a flat buffer. */
void setup_match_origin(Setup *setup);
void setup_load_origin(const Setup *setup, void *values);

/* For split.c, in defaults.c: the folds of a job that says nothing of its validation; 0 for a holdout. */
int setup_choose_folds(const Setup *setup);
/* In split.c: makes this part the validation rows, and the others the training rows. */
void setup_hold_out_part(Setup *setup, int part);
/* The rows of the first folds. The list takes the place of the training and the validation rows. */
RowSet setup_rows_of_folds(Setup *setup, int count);
/* Whether there are validation rows, and all of them, or all those of a fold, have the same class. */
bool setup_validates_one_class(Setup *setup);
/* For columns.c, in ids.c: by the name of each feature that an embedding reads, the least input_dim. */
json_t *setup_id_columns(const Setup *setup);

/* In task.c: reads the labels anew, as the target now is. */
bool setup_read_labels(Setup *setup, Table *table, Error *error);

/* For the steps: the dataset with this id, read by the schema if there is one. */
bool setup_open_table(Setup *setup, Table *table, const char *id, const json_t *schema, const char *pointer);
/* For the steps: a column that the spec names at `pointer`; NULL, with a mistake, if there is none. */
const Column *setup_find_column(Setup *setup, const char *name, const char *pointer);
/* For the steps: an error of the user's making becomes a mistake at `pointer`. Returns false. */
bool setup_blame(Setup *setup, const char *pointer, const Error *error);
