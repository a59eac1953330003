/* The settings of trees that a spec leaves out. */
#include "engine/families/trees/trees.h"

typedef struct {
    int64_t max_leaves, min_leaf_rows, bins;
    double row_share, column_share;
    GainKind gain;
    double noise;
    double class_l2, value_l2; /* for a task with classes, and for any other */
} Defaults;

static const Defaults BY_SHAPE[] = {
    [SHAPE_LEAF_WISE] = {16, 3, 128, 0.8, 0.3, GAIN_ROWS, 1, 0.5, 3},
    [SHAPE_SYMMETRIC] = {64, 1, 128, 0.8, 0.3, GAIN_ROWS, 1, 0.3, 3},
    [SHAPE_RANDOMIZED] = {31, 2, 128, 0.8, 0.5, GAIN_HESSIAN, 0, 0.3, 1},
};
static const Defaults PLAIN = {0, 3, MOST_BINS, 1, 1, GAIN_HESSIAN, 0, 1, 1};

/* More rows bear larger trees and longer steps, which keeps the rounds within bounds. */
enum { USUAL_ROWS = 30000, MOST_USUAL_LEAVES = 128 };
static const double USUAL_RATE = 0.04, MOST_USUAL_RATE = 0.15;
/* The rates of so many rounds add up to these. */
static const double LONGEST_RUN = 80, UNWATCHED_RUN = 16, PATIENCE = 6;
enum { MOST_USUAL_EPOCHS = 10000 };

static void settle_integer(OptionalInteger *field, int64_t value) {
    if (!field->is_set) *field = some_integer(value);
}

static void settle_number(OptionalNumber *field, double value) {
    if (!field->is_set) *field = some_number(value);
}

/* A symmetric tree's depth and its leaves each follow from the other. */
static void choose_size(TreesSpec *model, int64_t usual_leaves) {
    if (model->max_depth.is_set)
        settle_integer(&model->max_leaves, size_min(MOST_LEAVES, INT64_C(1) << size_min(model->max_depth.value, 30)));
    settle_integer(&model->max_leaves, usual_leaves);
    if (model->shape.value == SHAPE_SYMMETRIC)
        settle_integer(&model->max_depth, (int64_t)ceil(log2((double)model->max_leaves.value)));
}

static void choose_model(TreesSpec *model, const Defaults *defaults, int64_t rows) {
    double excess = fmax(1, (double)rows / USUAL_ROWS);
    choose_size(model, size_min(MOST_USUAL_LEAVES, llround((double)defaults->max_leaves * sqrt(excess))));
    settle_number(&model->learning_rate, fmin(MOST_USUAL_RATE, round(100 * USUAL_RATE * cbrt(excess)) / 100));
    settle_integer(&model->min_leaf_rows, defaults->min_leaf_rows);
    settle_integer(&model->bins, defaults->bins);
    settle_number(&model->row_share, defaults->row_share);
    settle_number(&model->column_share, defaults->column_share);
    settle_number(&model->noise, defaults->noise);
    if (!model->gain.is_set) model->gain = some_choice(defaults->gain);
}

static int64_t rounds_for(double run, double learning_rate) {
    return (int64_t)fmin(MOST_USUAL_EPOCHS, ceil(run / learning_rate));
}

/* A job that does not say how long to train keeps its best round. */
static const TrainingSpec *choose_training(const Choice *choice, const Fold *fold, double rate, Arena *arena) {
    const TrainingSpec *given = choice->spec.training;
    TrainingSpec *training = given ? ARENA_COPY(arena, given) : SECTION_DEFAULTS(TrainingSpec, TRAINING_FIELDS, arena);
    bool is_open = !training->epochs.is_set && !training->early_stopping && !training->converge;
    if ((is_open || choice->defaults.always_stops_early) && fold->validation.count > 0) {
        EarlyStoppingSpec *early_stopping = SECTION_DEFAULTS(EarlyStoppingSpec, EARLY_STOPPING_FIELDS, arena);
        early_stopping->patience = rounds_for(PATIENCE, rate);
        training->early_stopping = early_stopping;
    }
    bool stops_itself = training->early_stopping || training->converge;
    settle_integer(&training->epochs, rounds_for(stops_itself ? LONGEST_RUN : UNWATCHED_RUN, rate));
    return training;
}

void trees_choose(Choice *choice, const Fold *fold, Arena *arena) {
    Spec *spec = &choice->spec;
    Design *design = &choice->design;
    TreesSpec *model = ARENA_COPY(arena, trees_spec_of(design));
    bool is_plain = model->max_leaves.is_set;
    if (!model->shape.is_set) model->shape = some_choice(SHAPE_LEAF_WISE);
    const Defaults *defaults = is_plain ? &PLAIN : &BY_SHAPE[model->shape.value];
    choose_model(model, defaults, fold->training.count);
    model->inputs = tree_inputs_settle(model->inputs, is_plain, design, fold, arena);
    design->model = &model->base;
    bool has_classes = design->link.loss == LOSS_LOGISTIC || design->link.loss == LOSS_SOFTMAX;
    RegularizationSpec regularization = {.l2 = has_classes ? defaults->class_l2 : defaults->value_l2};
    if (!spec->regularization) spec->regularization = ARENA_COPY(arena, &regularization);
    spec->training = choose_training(choice, fold, model->learning_rate.value, arena);
}
