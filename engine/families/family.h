/* A family is a kind of model, such as networks or Gaussian processes, behind one table of functions. The rest of the
 * engine works through that table, and never asks which family it has. tests/unit/test_family.c has a whole small one.
 *
 *     Choice ─ check ─► resolved spec          Fit ─ open, advance ─► weights ─ save ─► tensors
 *     Design ─ load ─► weights ─ open_predictor, predict ─► outputs ─ Link ─► predictions
 *
 * Each function makes what it needs in the arena that it is given, so the table has none that frees. */
#pragma once

#include "engine/base/safetensors.h"
#include "engine/base/team.h"
#include "engine/families/link.h"
#include "engine/fit.h"
#include "engine/graph/flat_buffer.h"
#include "engine/onnx/encoders.h"
#include "engine/prepare/prepared.h"
#include "engine/spec/training_defaults.h"

typedef struct Family Family;

/* All that says what a model computes, short of what it has learnt. A job makes one from its spec, and a model file
 * keeps the first part, so training and prediction share one path. */
typedef struct {
    const char *name; /* may be NULL */
    const ModelSpec *model;
    ElementType dtype;
    NamedLoss loss;
    Names frozen;
    const Target *target;
    Features features;
    /* design_open adds the groups of features, and these: */
    const Family *family;
    VariableTable variables; /* the layout of its weights */
    Link link;
    const void *own; /* the family's */
} Design;

/* The tensors that init.from gives. */
typedef struct {
    const TensorFile *folds; /* each fold of the job goes on from one of these, in turn */
    int fold_count;
    bool is_ours; /* else it is someone else's safetensors file */
} Origin;

/* What a job may use. */
typedef struct {
    int threads;          /* for a spec that names none */
    int ranks_on_machine; /* that share those */
} Resources;

/* An estimate, from fixed speeds. */
typedef struct {
    double on_cpu, on_gpu;
} RoughSeconds;

/* The stage after Prepared: one candidate, which is then fitted on each fold. */
typedef struct {
    const Prepared *prepared;
    const char *candidate; /* its name, if the auto model has several */
    const Origin *origin;  /* may be NULL */
    bool inherits_model;   /* from init.from */
    Resources resources;
    TrainingDefaults defaults;
    Spec spec;
    Design design;
    /* A refit has no rows to choose these on, and takes them from the fits that were scored. Else they are 0. */
    int64_t last_epoch; /* short of the spec's epochs, which its schedule spans */
    double temperature;
    /* `check` resolves the spec, and adds these: */
    struct Gpu *gpu;                 /* NULL on the CPU */
    int64_t memory_bytes, gpu_bytes; /* that one fit takes beyond its rows, in each rank */
    bool is_batch_bound;             /* a smaller batch would save most of that */
    bool is_gpu_batch_bound;
    int64_t gpu_row_bytes;       /* about what its rows take, if they stay on the GPU */
    RoughSeconds fit_seconds;    /* 0 for a family that has only the CPU */
    int64_t validation_interval; /* in epochs, where one costs less than to validate and report it; else 0 */
    json_t *summary;
} Choice;

/* Runs a model on blocks of encoded rows. One thread uses it at a time. */
typedef struct {
    const Design *design;
    FlatBuffer *weights;
    Team *team;
    /* These suit a family that reads every feature and has the link's outputs; `open_predictor` may change them. */
    Shape shape;        /* of a row of outputs */
    int64_t block_rows; /* the most that one call takes */
    FeedNeeds needs;
    bool is_hidden; /* its outputs are a hidden layer's, which mean nothing in another fold's model */
    double flops_per_row;
    int64_t memory_bytes;
    void *own;
    double *outputs; /* [block_rows, shape] */
    /* For a family that reads a forecast's history: the series, all of whose rows the feed has. Its user sets it. */
    const Series *series;
} Predictor;

typedef struct {
    const char *layer; /* whose output is wanted; NULL for the link's input */
    int64_t rows;      /* about so many in all */
    Team *team;
    const Device *device; /* that has the weights */
    int64_t most_bytes;   /* 0 for no limit */
} PredictorRequest;

/* Shares out one fold's outputs among the columns, as their exact Shapley values. It never changes once it is open. */
typedef struct {
    const Design *design;
    const void *weights;
    /* `open_attributor` sets these. */
    double *base; /* the outputs when no column is known; it comes zeroed */
    double flops_per_row;
    const void *own;
} Attributor;

/* A choice in training on one fold. */
struct Fit {
    const Choice *choice;
    Fold fold;
    bool takes_steps;                     /* else it only holds, scores and saves the weights that it is given */
    const Source *feed, *validation_feed; /* all the rows of the fold's two datasets, encoded */
    const Device *device;
    FlatBuffer *weights; /* zeros at first; a family that grows wraps weights of its own form in their place */
    Ranks *ranks;
    State *state; /* whatever changes as it trains must join this, to be in its checkpoints */
    Arena *arena;
    Error *error;
    /* `open` sets these. It may leave the predictor to be made in the usual way. */
    int64_t steps_per_epoch;
    double flops_per_step;
    Predictor *predictor;
    void *own;

    Position position;
    StopReason stop_reason;
    double learning_rate; /* of the last step */
    void (*on_step)(Fit *fit, double loss, bool must_keep);
    void *context; /* for that */
};

/* An error goes to the fit's own where there is one. */
struct Family {
    Variant variant; /* the spec's `model`, whose struct starts with a ModelSpec */
    ElementType usual_dtype;

    /* Declares the design's variables. It may also choose its groups of features and its link, which are otherwise one
     * of all the features and the task's usual one. */
    bool (*declare)(Design *design, Arena *arena, Findings findings);
    /* Settles all that the spec left open, for a fit on this fold. Its training must get its epochs. */
    void (*check)(Choice *choice, const Fold *fold, Arena *arena, Findings findings);
    /* Gives the weights their starting values. */
    bool (*open)(Fit *fit);
    /* Takes one step or more within the epoch, and calls fit_count_step for each. */
    bool (*advance)(Fit *fit);
    /* Fills predictor->outputs for up to block_rows rows. */
    void (*predict)(Predictor *predictor, const Source *feed, RowSet rows);
    /* Between the weights and a model file's tensors, which may come from anyone. See weights_to_tensors. */
    TensorFile (*save)(const Design *design, const void *weights, Arena *arena);
    void *(*load)(const Design *design, const TensorFile *tensors, Arena *arena, Error *error);

    /* The rest are optional. */
    const void *traits;        /* what tells it from other families that have the same functions */
    bool averages_folds;       /* the mean of the folds' weights is a model of their mean output */
    const char *why_unsharded; /* the reason, if it cannot train on shards */
    bool runs_on_gpu;          /* else its fits and its predictors have the CPU for their device */
    bool has_no_optimizer;     /* nor a schedule, batches or weight decay */
    void (*find_needs)(const ModelSpec *model, ModelNeeds *needs, Arena *arena);
    /* In place of `check`, when a mistake has stopped that: finds what else it can. The design may not be open. */
    void (*check_rest)(const Choice *choice, Arena *arena, Findings findings);
    void (*end_epoch)(Fit *fit, int64_t finished_epochs);
    /* Changes the weights so that every output is multiplied by a factor. False if this design cannot have that, which
     * is all that it tells for NULL weights. */
    bool (*scale_outputs)(const Design *design, void *weights, double factor);
    /* For a family that grows: each epoch adds to its weights, and changes nothing that was there. Cuts them back to
     * what they were after so many epochs, if they have more. Such a family adds its weights to the fit's state. */
    void (*truncate)(const Design *design, void *weights, int64_t epochs);
    /* Has the ranks share each step from now on; with NULL the fit works alone again. */
    void (*join_ranks)(Fit *fit, Ranks *ranks);
    bool (*open_predictor)(Predictor *predictor, PredictorRequest request, Arena *arena, Error *error);
    /* The summary as training goes on, in place of the choice's; it adds warnings of what that shows. */
    json_t *(*summarise)(const Fit *fit, json_t *warnings);
    /* Adds to a summary what the trained weights tell people, such as coefficients. */
    void (*explain)(const Design *design, const void *weights, json_t *summary);
    /* Without these two, a prediction's explanation is sampled. `background` has so many typical rows. The second adds
     * to each encoder's number its part in direction·(outputs − base), for the feed's first row. */
    void (*open_attributor)(Attributor *attributor, const Source *background, int64_t rows, Arena *arena);
    void (*attribute)(const Attributor *attributor, const Source *feed, const double *direction, double *by_encoder);
    /* The link's input as ONNX nodes; NULL after an error. */
    OnnxValue *(*export_onnx)(const Design *design, const void *weights, OnnxEncoders *encoders);
    /* The tensors as another framework has them. */
    bool (*export_layout)(const Design *design, LayoutKind layout, const TensorFile *ours, TensorFile *theirs,
                          Arena *arena, Error *error);
};

/* The key in an exported file's metadata that names its layout. */
#define LAYOUT_METADATA_KEY "traind_layout"

/* The registry, in registry.c. It ends with NULL. */
extern const Family *const FAMILIES[];
VariantAt family_at;

static inline const Family *family_of(const ModelSpec *model) {
    return (const Family *)model->type;
}

static inline uint64_t fit_seed(const Fit *fit) {
    return spec_seed(&fit->choice->spec, fit->fold.index);
}

static inline int64_t choice_validation_interval(const Choice *choice) {
    return size_max(1, choice->validation_interval);
}

/* Completes a design whose first part is set. Mistakes point into a spec. It must not move once it is open. */
bool design_open(Design *design, Arena *arena, Findings findings);
/* Every group of features, in the design's type. */
FeedNeeds design_needs(const Design *design, Arena *arena);

Predictor *predictor_open(const Design *design, FlatBuffer *weights, PredictorRequest request, Arena *arena,
                          Error *error);
/* The same for weights that `load` gave, on the CPU unless the request has a device. */
Predictor *predictor_open_loaded(const Design *design, void *weights, PredictorRequest request, Arena *arena,
                                 Error *error);
/* The rows that a predictor takes at once, whose outputs are so wide. */
int64_t predictor_block_rows(const Design *design, int64_t width, int64_t rows, int lanes);

static inline const double *predictor_run(Predictor *predictor, const Source *feed, RowSet rows) {
    predictor->design->family->predict(predictor, feed, rows);
    return predictor->outputs;
}

/* A `save` and a `load` that keep each of the design's variables as a tensor of its name. */
TensorFile weights_to_tensors(const Design *design, const void *weights, Arena *arena);
void *weights_from_tensors(const Design *design, const TensorFile *file, Arena *arena, Error *error);
/* For a tensor of the variable's shape: whether the variable can hold its values. */
bool tensor_fits_bounds(const Tensor *tensor, const Variable *variable);
