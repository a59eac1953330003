/* Boosted trees that all the series and all the steps of the horizon share. A training row is one step after one
 * origin, and lags.c gives its inputs. */
#include "engine/base/random.h"
#include "engine/base/state.h"
#include "engine/families/forecast/forecaster.h"
#include "engine/families/forecast/lags.h"
#include "engine/families/trees/booster.h"

enum { USUAL_SAMPLES = 60000, MOST_USUAL_SAMPLES = 500000, MOST_SAMPLED_INPUTS = 1 << 25, USUAL_ROUNDS = 200 };
/* So many of the rows see only the end of their past, as a request or a new series may have no more. */
static const double SHORTENED_SHARE = 0.1;
static const double MOST_WEIGHT = 100;

static const SeriesTreesSpec *settings_of(const Design *design) {
    return (const SeriesTreesSpec *)design->model;
}

static BoosterSettings booster_settings(const SeriesTreesSpec *settings, uint64_t seed) {
    return (BoosterSettings){SHAPE_LEAF_WISE,
                             GAIN_HESSIAN,
                             settings->learning_rate,
                             (int)settings->max_leaves,
                             .min_leaf_rows = settings->min_leaf_rows,
                             .row_share = 1,
                             .column_share = 0.5,
                             .seed = seed};
}

static int64_t check(Choice *choice, Arena *arena) {
    const Examples *examples = choice->prepared->first.examples;
    SeriesTreesSpec *settings = ARENA_COPY(arena, settings_of(&choice->design));
    int64_t inputs = lags_count(&choice->design), steps = examples->series->ordered.rows;
    int64_t usual = size_max(USUAL_SAMPLES, size_min(steps, MOST_USUAL_SAMPLES));
    if (!settings->samples.is_set) settings->samples = some_integer(size_min(usual, MOST_SAMPLED_INPUTS / inputs));
    if (!settings->rounds.is_set) settings->rounds = some_integer(USUAL_ROUNDS);
    choice->design.model = &settings->base;
    int64_t rows = size_min(settings->samples.value, size_multiply(steps, choice->design.target->width));
    BoosterSettings booster = booster_settings(settings, 0);
    return rows * (inputs * (int64_t)(sizeof(float) + 1) + 2 * (int64_t)sizeof(double)) +
           booster_memory_bytes(rows, inputs, 1, &booster);
}

static Forest *create_forest(const Design *design, Arena *arena) {
    return forest_create(1, lags_count(design), arena);
}

/* A count's mean is wanted, and its frame may make it negative. */
static LossKind loss_of(const Design *design) {
    return design->link.loss == LOSS_POISSON ? LOSS_SQUARED : design->link.loss;
}

/* The median of such a series is 0, which is no forecast, so trees that learn medians leave it alone. */
static bool goes_by_rate(Past past) {
    const Design *design = past.history->panel->design;
    int64_t first = size_max(past.first, past.end - size_max(16, design->target->sequence.window));
    return loss_of(design) == LOSS_ABSOLUTE && history_is_intermittent(past.history, first, past.end);
}

static void forecast(const ForecasterWeights *weights, const History *history, double *values) {
    const Design *design = history->panel->design;
    int64_t horizon = design->target->sequence.horizon, stride = stride_for(horizon);
    Past past = {history, 0, history->count};
    SCOPED float *inputs = memory_alloc((size_t)((lags_count(design) + 1) * stride), sizeof *inputs);
    SCOPED Frame *frames = memory_alloc((size_t)horizon, sizeof *frames);
    float *outputs = inputs + lags_count(design) * stride;
    for (int64_t step = 0; step < horizon; step++)
        frames[step] = lags_write(past, step + 1, inputs + step, stride);
    forest_predict(weights->forest, inputs, stride, horizon, outputs);
    bool is_all_zero = history_magnitude(history, 0, history->count) == 0;
    for (int64_t step = 0; step < horizon; step++)
        values[step] = is_all_zero || goes_by_rate(past) ? lags_usual_rate(past)
                                                         : frames[step].base + frames[step].scale * outputs[step];
}

typedef struct {
    uint64_t key;
    int64_t rows, stride;
    float *inputs; /* [input, stride] */
    Labels labels;
    Booster *booster;
} Training;

/* Its weight makes its loss that of the error in units of its series' changes, which is what MASE measures. */
static void add_row(void *context, const History *history, int64_t origin, int64_t turn) {
    Training *training = context;
    const Design *design = history->panel->design;
    int64_t step = origin + 1 + turn, row = training->rows, window = design->target->sequence.window;
    Past past = {history, 0, origin + 1};
    double chance = random_uniform(training->key, (uint64_t)row) / SHORTENED_SHARE;
    if (chance < 1) past.first = size_max(0, past.end - llround(pow((double)window, fmin(1, 0.3 + chance))));
    if (step >= history->count || isnan(history->values[step]) || goes_by_rate(past) ||
        history_magnitude(history, past.first, past.end) == 0)
        return;
    Frame frame = lags_write(past, turn + 1, training->inputs + row, training->stride);
    double label = (history->values[step] - frame.base) / frame.scale;
    double weight = fmin(frame.scale / history_scale(history, 0, history->count), MOST_WEIGHT);
    if (loss_of(design) == LOSS_SQUARED) weight *= weight;
    training->labels.values[row] = label;
    training->labels.weights[row] = weight * series_weight(history->panel->series, history->first_row + step);
    training->rows += isfinite((float)label) && training->labels.weights[row] > 0;
}

static void save_forest(void *owner, TensorFile *tensors, Arena *arena) {
    const Training *training = owner;
    forest_save(booster_forest(training->booster), tensors, arena);
}

static bool restore_forest(void *owner, const TensorFile *tensors, Error *error) {
    const Training *training = owner;
    Forest *forest = booster_forest(training->booster);
    if (!forest_load(forest, tensors, error)) return false;
    forest_predict(forest, training->inputs, training->stride, training->rows, booster_restart(training->booster));
    return true;
}

static void read_rows(void *context, RowSet rows, float *values, int64_t stride) {
    const struct {
        const Training *training;
        int32_t count;
    } *source = context;
    for (int32_t input = 0; input < source->count; input++)
        for (int64_t i = 0; i < rows.count; i++)
            values[input * stride + i] =
                source->training->inputs[input * source->training->stride + row_set_at(rows, i)];
}

static bool open_booster(ForecasterFit *own, Training *training) {
    Fit *fit = own->fit;
    const Design *design = own->panel.design;
    RowSet rows = {.count = training->rows};
    struct {
        const Training *training;
        int32_t count;
    } source = {training, lags_count(design)};
    const BinnedTable *table =
        binned_table_read((RowReader){read_rows, &source, source.count}, rows, 63, own->team, fit->arena, fit->error);
    weights_rescale(training->labels.weights, training->rows);
    Objective objective = {loss_of(design), 1, &training->labels, 1, rows, .quantile = design->target->quantile};
    training->booster = table ? booster_open(table, objective, booster_settings(settings_of(design), fit_seed(fit)),
                                             own->team, fit->arena, fit->error)
                              : NULL;
    if (!training->booster) return false;
    own->weights->forest = booster_forest(training->booster);
    fit->state->growing = (GrowingState){save_forest, restore_forest, training};
    fit->steps_per_epoch = settings_of(design)->rounds.value;
    return true;
}

/* Series of one value each give no rows, and then there are no trees. */
static bool open_fit(ForecasterFit *own) {
    Fit *fit = own->fit;
    const Design *design = own->panel.design;
    const Target *target = design->target;
    int64_t most = size_min(settings_of(design)->samples.value, own->panel.series->ordered.rows * target->width);
    Training *training = own->own = ARENA_NEW(fit->arena, Training);
    *training = (Training){random_key(fit_seed(fit), RANDOM_SAMPLE, 1), .stride = stride_for(most)};
    training->inputs = arena_try_alloc(fit->arena, lags_count(design) * training->stride, sizeof(float), fit->error);
    training->labels.values = arena_try_alloc(fit->arena, most, sizeof(double), fit->error);
    training->labels.weights = arena_try_alloc(fit->arena, most, sizeof(double), fit->error);
    if (error_is_set(fit->error)) return false;
    forecaster_sample(own, (Sampling){most, target->sequence.horizon, add_row, training});
    return training->rows == 0 || open_booster(own, training);
}

static double advance(ForecasterFit *own) {
    const Training *training = own->own;
    return training->booster && booster_advance(training->booster) ? booster_loss(training->booster) : NAN;
}

const Family SERIES_TREES_FAMILY = {
    {"series_trees",
     TABLE(
         {FIELD(SeriesTreesSpec, scale), "\"level\"", "A series is measured in its recent size, or its recent changes.",
          CHOICES("level", "change")},
         {FIELD(SeriesTreesSpec, samples), NULL, "The pairs of an origin and a step that it trains on, at most.",
          BETWEEN(1, 1e8)},
         {FIELD(SeriesTreesSpec, rounds), NULL, "The number of trees.", BETWEEN(1, 1e5)},
         {FIELD(SeriesTreesSpec, learning_rate), "0.08", "Multiplies each tree.", BETWEEN(0, 1), .above_minimum = true},
         {FIELD(SeriesTreesSpec, max_leaves), "31", "In a tree.", BETWEEN(2, MOST_LEAVES)},
         {FIELD(SeriesTreesSpec, min_leaf_rows), "50", "The fewest training rows in a leaf.", BETWEEN(1, 1e9)}),
     "Forecasts by boosted trees on lags, means, the calendar and the other columns.", sizeof(SeriesTreesSpec)},
    FORECASTER_FUNCTIONS,
    .traits = &(const ForecastMethod){forecast, NULL, check, create_forest, open_fit, advance},
};
