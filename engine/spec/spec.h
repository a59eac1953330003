/* A job's spec, as C types. docs/jobs.md and the field tables say what each member means.
 *
 * A spec is never edited. A stage that settles what was left out makes a copy with its own sections in their places,
 * so the last stage's copy is the resolved spec, which trains the same model again. */
#pragma once

#include "engine/base/element.h"
#include "engine/spec/fields.h"
#include "engine/spec/limits.h"
#include "engine/spec/schedule.h"

typedef enum { TASK_BINARY, TASK_MULTICLASS, TASK_REGRESSION, TASK_COUNT, TASK_MULTILABEL } Task;
typedef enum {
    NAMED_SQUARED_ERROR,
    NAMED_ABSOLUTE_ERROR,
    NAMED_HUBER,
    NAMED_POISSON,
    NAMED_CROSS_ENTROPY,
    NAMED_QUANTILE
} NamedLoss;
typedef enum { DEVICE_AUTO, DEVICE_CPU, DEVICE_CUDA } DeviceChoice;
typedef enum { LAYOUT_KERAS, LAYOUT_TORCH, LAYOUT_THEANO } LayoutKind;
typedef enum {
    METRIC_LOSS,
    METRIC_ACCURACY,
    METRIC_LOG_LOSS,
    METRIC_F1,
    METRIC_AUC,
    METRIC_RMSE,
    METRIC_MAE,
    METRIC_R2,
    METRIC_DEVIANCE,
    METRIC_NLPD,
    METRIC_PRECISION,
    METRIC_RECALL,
    METRIC_AVERAGE_PRECISION,
    METRIC_BALANCED_ACCURACY,
    METRIC_QUANTILE_LOSS,
    METRIC_MASE,
    METRIC_MACRO_F1,
    METRIC_COUNT
} Metric;

extern const char *const TASK_NAMES[], *const LOSS_NAMES[], *const LAYOUT_NAMES[], *const METRIC_NAMES[];
extern const char *const DTYPE_NAMES[];

typedef struct {
    const char *one;
    Names several;
} TargetSpec;

typedef struct {
    const char *text;
    OptionalNumber number;
    OptionalFlag flag;
} ClassLabel;

typedef struct {
    OptionalChoice balanced;
    NumberMap by_class;
} ClassWeightSpec;

typedef struct {
    double false_positive, false_negative;
} CostSpec;

enum { MAXIMIZE_F1, MAXIMIZE_ACCURACY, MAXIMIZE_BALANCED_ACCURACY };

/* Just one member is set. */
typedef struct {
    OptionalNumber threshold;
    OptionalChoice maximize;
    OptionalNumber min_recall, min_precision;
    const CostSpec *costs;
} DecisionSpec;

typedef struct {
    OptionalNumber fraction;
    OptionalInteger folds;
    OptionalFlag shuffle;
    const char *time_column, *group_column, *dataset;
    OptionalFlag refit;
} ValidationSpec;

typedef struct {
    const char *time, *group;
    int64_t window, horizon; /* the window is 0 until it is chosen */
    /* Submission sets these. What release 1.0.0 queued or trained has none, and so counts rows. */
    const char *step;
    IntegerList seasons;
    Names known;
} SequenceSpec;

/* It has the fields of all the encodings, and each one's table names its own. */
typedef struct {
    const struct Encoding *encoding;
    const char *from;
    double norm, bin_weight;
    bool normal_scores;
    int64_t min_count, max_terms, bins;
    OptionalInteger max_levels, length, characters;
    OptionalNumber divisor;
    OptionalChoice match;
    bool word_pairs, trend, parts;
    LIST_OF(unsigned) cycles;
} EncodingSpec;

typedef MAP_OF(const EncodingSpec *) EncodingMap;

enum { SPELLINGS_EXACT, SPELLINGS_MERGE };
enum { WILD_TARGETS_KEEP, WILD_TARGETS_DROP };

typedef struct {
    enum { SCALE_AUTO, SCALE_NONE } scale;
    EncodingMap columns;
    /* Submission sets both. A job that release 1.0.0 queued has neither, and so goes on with their first values. */
    OptionalChoice spellings, wild_targets;
} PreprocessingSpec;

/* The first member of each family's own settings, and of the auto model's. */
typedef struct {
    const Variant *type;
} ModelSpec;

typedef struct {
    NumberMap by_part;
    LIST_OF(JsonList) pairs;
} MultiplierSpec;

/* It has the fields of all the optimizers, and each one's table names its own. */
typedef struct {
    const Variant *type;
    double learning_rate, momentum, rho, beta_1, beta_2, epsilon;
    bool nesterov, amsgrad;
    int64_t memory, update_interval, sample_size;
    MultiplierSpec lr_multipliers;
    OptionalNumber clip_value, clip_norm;
} OptimizerSpec;

typedef struct {
    double l1, l2;
} PenaltySpec;

typedef struct {
    double l1, l2;
    MAP_OF(const PenaltySpec *) variables;
    OptionalInteger iterations;
    OptionalChoice scale;
} WeightDecaySpec;

enum { DECAY_NORMALIZED, DECAY_BY_LEARNING_RATE };

typedef struct {
    double mu;
    int64_t every_epochs;
} ProximalSpec;

typedef struct {
    double l1, l2;
    const WeightDecaySpec *weight_decay;
    OptionalFlag decouple;
    const ProximalSpec *proximal;
} RegularizationSpec;

typedef struct {
    OptionalInteger rows;
    OptionalChoice full;
} BatchSize;

typedef struct {
    enum { CONVERGE_DIFF, CONVERGE_ABS, CONVERGE_WEIGHT_DIFF } type;
    double tol;
} ConvergeSpec;

typedef struct {
    Metric metric;
    int64_t patience;
    double min_delta;
    bool restore_best;
    OptionalFlag calibrate;
} EarlyStoppingSpec;

typedef struct {
    OptionalInteger epochs;
    BatchSize batch_size;
    bool shuffle;
    const ConvergeSpec *converge;
    const EarlyStoppingSpec *early_stopping;
    double checkpoint_seconds;
} TrainingSpec;

typedef struct {
    const char *from;
    LayoutKind layout;
    TextMap rename;
    Names skip;
    enum { PREPROCESSING_KEEP, PREPROCESSING_REFIT } preprocessing;
    JsonMap variables;
} InitSpec;

typedef struct {
    int64_t ranks;
} DistributedSpec;

typedef struct {
    const char *url, *token;
} LinkSpec;

/* Just one member is set. */
typedef struct {
    const char *dataset;
    const LinkSpec *link;
} PartySpec;

enum { MODE_HORIZONTAL, MODE_VERTICAL };
enum { AGGREGATION_MASKED, AGGREGATION_PAILLIER, AGGREGATION_PLAIN };

extern const char *const MODE_NAMES[], *const AGGREGATION_NAMES[];

typedef struct {
    LIST_OF(PartySpec) parties;
    int64_t local_epochs;
    /* These are only for parties with links, which the service drives. */
    OptionalChoice mode, aggregation;
    const char *key;
} FederatedSpec;

typedef struct {
    const char *name;
    OptionalChoice if_better; /* a Metric */
} PublishSpec;

typedef struct {
    const char *url, *secret;
} WebhookSpec;

typedef struct {
    const char *name;
    Names tags;
    int64_t priority;
    const char *dataset;
    TargetSpec target;
    OptionalChoice task; /* a Task */
    ClassLabel positive_class;
    ClassWeightSpec class_weight;
    const DecisionSpec *decision;
    Names features, ignore;
    const char *sample_weight, *exposure;
    const ValidationSpec *validation;
    const SequenceSpec *sequence;
    const PreprocessingSpec *preprocessing;
    const ModelSpec *model;
    OptionalChoice loss; /* a NamedLoss */
    OptionalNumber quantile;
    const OptimizerSpec *optimizer;
    const ScheduleSpec *schedule;
    const RegularizationSpec *regularization;
    const TrainingSpec *training;
    const InitSpec *init;
    Names frozen;
    DeviceChoice device;
    OptionalFlag tf32, bf16;
    OptionalChoice dtype; /* an ElementType */
    int64_t seed;
    OptionalInteger threads;
    OptionalInteger threads_per_fit;
    const DistributedSpec *distributed;
    const FederatedSpec *federated;
    OptionalNumber max_runtime_seconds;
    const PublishSpec *publish;
    const WebhookSpec *webhook;
} Spec;

/* The sections' tables, in sections.c. job/fields.c puts them together with those of the registries. */
extern const Field COLUMN_ITEM[], NAME_ITEM[], PENALTY_FIELDS[], SEQUENCE_FIELDS[], VALIDATION_FIELDS[], INIT_FIELDS[];
extern const Field REGULARIZATION_FIELDS[], WEIGHT_DECAY_FIELDS[], TRAINING_FIELDS[], EARLY_STOPPING_FIELDS[];
extern const Field DECISION_FIELDS[];

/* These three are in job/fields.c. The spec is NULL unless it is an object. */
Spec *spec_decode(const json_t *given, Arena *arena, json_t *mistakes);
json_t *spec_encode(const Spec *spec);
/* Whether some party of a spec is another service. The service drives such a job, which the engine would refuse. */
bool spec_has_links(const json_t *spec);

/* A section with nothing but its defaults. */
#define SECTION_DEFAULTS(Struct, table, arena) \
    ((Struct *)field_defaults(&(Field){SECTION_ITEM(Struct), .fields = (table)}, NULL, arena))

/* The columns to predict, as one list. It borrows from the spec. */
static inline Names spec_targets(const Spec *spec) {
    return spec->target.one ? (Names){(const char **)&spec->target.one, 1} : spec->target.several;
}

/* NULL if preprocessing.columns does not name the column. */
static inline const EncodingSpec *spec_encoding(const Spec *spec, const char *column) {
    int64_t index = name_map_find(&spec->preprocessing->columns.keys, column);
    return index >= 0 ? spec->preprocessing->columns.items[index] : NULL;
}

static inline bool spec_merges_spellings(const Spec *spec) {
    return spec->preprocessing->spellings.value == SPELLINGS_MERGE;
}

static inline bool spec_scales(const Spec *spec) {
    return spec->preprocessing->scale == SCALE_AUTO;
}

/* That optimizer needs the same loss every time, so nothing in its model may be random. */
static inline bool spec_names_lbfgs(const Spec *spec) {
    return spec->optimizer && text_equals(spec->optimizer->type->name, "lbfgs");
}

static inline int spec_ranks(const Spec *spec) {
    return spec->distributed ? (int)spec->distributed->ranks : 1;
}

/* The passes over each shard's rows in one of the job's epochs. */
static inline int64_t spec_local_epochs(const Spec *spec) {
    return spec->federated ? spec->federated->local_epochs : 1;
}

static inline bool spec_calibrates(const Spec *spec) {
    return spec->training && spec->training->early_stopping && spec->training->early_stopping->calibrate.value;
}

static inline Metric spec_watched_metric(const Spec *spec) {
    return spec->training->early_stopping ? spec->training->early_stopping->metric : METRIC_LOSS;
}

/* To the auto model, a number of epochs is only a budget. With 0 nothing trains, and a start from another model trains
 * as long as it is told to. */
static inline bool spec_leaves_stopping_open(const Spec *spec) {
    const TrainingSpec *given = spec->training;
    return !given || !(given->early_stopping || given->converge || spec->init ||
                       (given->epochs.is_set && given->epochs.value == 0));
}

/* Whether the auto model is free to train folds and candidates. A spec that steers the training gets one model. */
static inline bool spec_allows_many_fits(const Spec *spec) {
    return spec_leaves_stopping_open(spec) && !spec->optimizer && !spec->init && !spec->distributed &&
           !spec->federated && spec->frozen.count == 0;
}

/* Each fold has a seed of its own, which no nearby seed shares. */
static inline uint64_t spec_seed(const Spec *spec, int fold) {
    return (uint64_t)spec->seed + ((uint64_t)fold << 48);
}
