/* The settings of trees that a spec leaves out. */
#include "engine/families/trees/kernels/kernels.h"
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

/* A symmetric tree guards a short table against chance splits; a long one pays for the freedom of a leaf-wise tree. */
enum { FEW_ROWS = 1500, FEW_ROWS_LEAVES = 16, MOST_SYMMETRIC_ROWS = 100000 };
/* More rows bear larger trees and longer steps, which keeps the rounds within bounds. */
enum { USUAL_ROWS = 30000, MOST_USUAL_LEAVES = 128 };
/* Beyond so many inputs, those that are drawn grow only with their root. */
enum { USUAL_INPUTS = 100 };
static const double MOST_RATE_FACTOR = 3.75, MOST_RATE = 0.3;
/* A run is the sum of its rounds' rates. */
static const double LONGEST_RUN = 80, USUAL_RUN = 30, SHORTEST_RUN = 3, PATIENCE = 6;
enum { MOST_USUAL_EPOCHS = 10000 };

static void settle_integer(OptionalInteger *field, int64_t value) {
    if (!field->is_set) *field = some_integer(value);
}

static void settle_number(OptionalNumber *field, double value) {
    if (!field->is_set) *field = some_number(value);
}

/* For people to read in the resolved spec. */
static double in_hundredths(double value) {
    return fmax(1, round(100 * value)) / 100;
}

static double excess_of(int64_t rows) {
    return fmax(1, (double)rows / USUAL_ROWS);
}

static int64_t usual_leaves(TreeShape shape, int64_t rows) {
    if (shape == SHAPE_SYMMETRIC && rows < FEW_ROWS) return FEW_ROWS_LEAVES;
    double leaves = fmin(MOST_USUAL_LEAVES, (double)BY_SHAPE[shape].max_leaves * sqrt(excess_of(rows)));
    return llround(shape == SHAPE_SYMMETRIC ? exp2(floor(log2(leaves))) : leaves);
}

/* A symmetric tree's depth and its leaves each follow from the other. */
static void choose_size(TreesSpec *model, int64_t rows) {
    bool has_size = model->max_leaves.is_set || model->max_depth.is_set;
    if (!model->shape.is_set)
        model->shape = some_choice(has_size || rows > MOST_SYMMETRIC_ROWS ? SHAPE_LEAF_WISE : SHAPE_SYMMETRIC);
    if (model->max_depth.is_set)
        settle_integer(&model->max_leaves, size_min(MOST_LEAVES, INT64_C(1) << size_min(model->max_depth.value, 30)));
    settle_integer(&model->max_leaves, usual_leaves(model->shape.value, rows));
    if (model->shape.value == SHAPE_SYMMETRIC)
        settle_integer(&model->max_depth, (int64_t)ceil(log2((double)model->max_leaves.value)));
}

static void choose_growth(TreesSpec *model, const Defaults *defaults, int64_t inputs) {
    double thinning = defaults == &PLAIN ? 1 : sqrt(USUAL_INPUTS / fmax(USUAL_INPUTS, (double)inputs));
    settle_integer(&model->min_leaf_rows, defaults->min_leaf_rows);
    settle_integer(&model->bins, defaults->bins);
    settle_number(&model->row_share, defaults->row_share);
    settle_number(&model->column_share, in_hundredths(defaults->column_share * thinning));
    settle_number(&model->noise, defaults->noise);
    if (!model->gain.is_set) model->gain = some_choice(defaults->gain);
}

/* A longer table gets more work, though not in proportion. Outputs are summed side by side, a few for the price of
 * one, but each has a gradient to work out. */
static double affordable_rounds(const Choice *choice, const TreesSpec *model, int64_t rows, int64_t inputs) {
    enum { OUTPUTS_PER_PRICE = 4, CYCLES_PER_GRADIENT = 30 };
    double width = (double)choice->design.link.width;
    double cycles =
        trees_round_cycles(model, rows, inputs) * (1 + (fmin(width, MOST_SUMMED_GRADIENTS) - 1) / OUTPUTS_PER_PRICE);
    cycles += CYCLES_PER_GRADIENT * width * (double)rows;
    return choice->defaults.most_flops * sqrt(excess_of(rows)) / (FLOPS_PER_CYCLE * cycles);
}

/* Where early stopping would end, more or less: few rows are soon learnt by heart. */
static double likely_run(int64_t rows) {
    return fmax(SHORTEST_RUN, fmin(USUAL_RUN, sqrt((double)rows) / 4));
}

/* With few rounds to spend, each goes further. Of those that can be afforded, half are kept for a longer run. */
static double choose_rate(const Choice *choice, double affordable, int64_t rows) {
    const TrainingSpec *given = choice->spec.training;
    double usual = choice->defaults.boosting_rate * fmin(MOST_RATE_FACTOR, cbrt(excess_of(rows)));
    double rounds = given && given->epochs.is_set ? fmax(1, (double)given->epochs.value) : affordable / 2;
    return in_hundredths(fmin(MOST_RATE, fmax(usual, likely_run(rows) / rounds)));
}

static int64_t rounds_for(double run, double learning_rate) {
    return (int64_t)fmin(MOST_USUAL_EPOCHS, ceil(run / learning_rate));
}

/* A job that does not say how long to train keeps its best round. */
static const TrainingSpec *choose_training(const Choice *choice, const Fold *fold, double rate, double affordable,
                                           Arena *arena) {
    const TrainingSpec *given = choice->spec.training;
    TrainingSpec *training = given ? ARENA_COPY(arena, given) : SECTION_DEFAULTS(TrainingSpec, TRAINING_FIELDS, arena);
    bool is_open = !training->epochs.is_set && !training->early_stopping && !training->converge;
    if ((is_open || choice->defaults.always_stops_early) && fold->validation.count > 0) {
        EarlyStoppingSpec *early_stopping = SECTION_DEFAULTS(EarlyStoppingSpec, EARLY_STOPPING_FIELDS, arena);
        early_stopping->patience = rounds_for(PATIENCE, rate);
        training->early_stopping = early_stopping;
    }
    bool stops_itself = training->early_stopping || training->converge;
    double run = likely_run(fold->training.count);
    if (stops_itself) run = fmax(run / 2, fmin(LONGEST_RUN, affordable * rate));
    settle_integer(&training->epochs, rounds_for(run, rate));
    return training;
}

void trees_choose(Choice *choice, const Fold *fold, Arena *arena) {
    Spec *spec = &choice->spec;
    Design *design = &choice->design;
    TreesSpec *model = ARENA_COPY(arena, trees_spec_of(design));
    design->model = &model->base;
    bool is_plain = model->max_leaves.is_set;
    model->inputs = tree_inputs_settle(model->inputs, is_plain, design, fold, arena);
    int64_t rows = fold->training.count, inputs = tree_inputs_most(design, model->inputs, rows);
    choose_size(model, rows);
    const Defaults *defaults = is_plain ? &PLAIN : &BY_SHAPE[model->shape.value];
    choose_growth(model, defaults, inputs);
    double affordable = affordable_rounds(choice, model, rows, inputs);
    settle_number(&model->learning_rate, choose_rate(choice, affordable, rows));
    spec->training = choose_training(choice, fold, model->learning_rate.value, affordable, arena);
    bool has_classes = design->link.loss == LOSS_LOGISTIC || design->link.loss == LOSS_SOFTMAX;
    RegularizationSpec regularization = {.l2 = has_classes ? defaults->class_l2 : defaults->value_l2};
    if (!spec->regularization) spec->regularization = ARENA_COPY(arena, &regularization);
}
