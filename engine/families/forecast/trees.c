/* Boosted trees that all the series and all the steps of the horizon share. A training row is one step after one
 * origin, and lags.c gives its inputs.
 *
 * A target is in many rows, one for each origin before it, and neighbouring targets err alike. So the rows are worth
 * far fewer than they number, and a leaf needs hundreds of them not to learn a few days by heart. */
#include "engine/base/random.h"
#include "engine/base/state.h"
#include "engine/families/forecast/forecaster.h"
#include "engine/families/forecast/lags.h"
#include "engine/families/trees/booster.h"

enum { USUAL_SAMPLES = 60000, MOST_USUAL_SAMPLES = 500000, MOST_SAMPLED_INPUTS = 1 << 25, BINS = 63 };
enum { USUAL_LEAF_ROWS = 400, LEAST_LEAF_ROWS = 5, LEAST_LEAVES = 16 };
/* Smoothing is fitted at each origin, and so that has a row for many steps. For each row it may read so many. */
enum { USUAL_SMOOTHED_ROWS = 24, SMOOTHED_STEPS_PER_ROW = 100, LEAST_SMOOTHED_ORIGINS = 200 };
/* So many of the origins see only the end of their past, as a request or a new series may have no more. */
static const double SHORTENED_SHARE = 0.1;
/* The hours of a day share its weather and its events, so a few weeks of them are only a few dozen samples. A leaf
 * spans several spells, and the fewer there are in all, the less is corrected. */
static const double LEAST_LEAF_SPELLS = 5, SPELLS_FOR_HALF_ROUNDS = 100;
static const double COLUMN_SHARE = 0.5, MOST_WEIGHT = 100;

static const SeriesTreesSpec *settings_of(const Design *design) {
    return (const SeriesTreesSpec *)design->model;
}

/* What smoothing has missed is mostly noise, which random thresholds fit less than the best ones do. */
static BoosterSettings booster_settings(const SeriesTreesSpec *settings, uint64_t seed) {
    return (BoosterSettings){lags_correct_smoothing(settings) ? SHAPE_RANDOMIZED : SHAPE_LEAF_WISE,
                             GAIN_HESSIAN,
                             settings->learning_rate,
                             (int)settings->max_leaves,
                             .min_leaf_rows = settings->min_leaf_rows.value,
                             .row_share = 1,
                             .column_share = COLUMN_SHARE,
                             .seed = seed};
}

/* A count's mean is wanted, and its frame may make it negative. */
static LossKind loss_of(const Design *design) {
    return design->link.loss == LOSS_POISSON ? LOSS_SQUARED : design->link.loss;
}

static int64_t count_rows(const Design *design, const Series *series) {
    return size_min(settings_of(design)->samples.value, size_multiply(series->ordered.rows, design->target->width));
}

static bool is_subdaily(const Target *target) {
    return calendar_day_steps(&target->calendar) > 1;
}

/* A spell is a day, or the horizon if that is shorter. Steps of a day or more are not limited by them. */
static double count_spells(const Series *series) {
    const Target *target = series->target;
    if (!is_subdaily(target)) return INFINITY;
    return (double)series->ordered.rows /
           (double)size_min(calendar_day_steps(&target->calendar), target->sequence.horizon);
}

static int64_t check(Choice *choice, Arena *arena) {
    const Series *series = choice->prepared->first.examples->series;
    SeriesTreesSpec *settings = ARENA_COPY(arena, settings_of(&choice->design));
    choice->design.model = &settings->base;
    int64_t inputs = lags_count(&choice->design);
    int64_t usual = size_max(USUAL_SAMPLES, size_min(series->ordered.rows, MOST_USUAL_SAMPLES));
    if (!settings->samples.is_set) settings->samples = some_integer(size_min(usual, MOST_SAMPLED_INPUTS / inputs));
    int64_t rows = count_rows(&choice->design, series);
    /* More rows are worth more trees. */
    double rounds = (lags_correct_smoothing(settings) ? 80 : 200) * sqrt(fmax(1, (double)rows / USUAL_SAMPLES));
    double spells = count_spells(series);
    if (lags_correct_smoothing(settings)) rounds /= 1 + SPELLS_FOR_HALF_ROUNDS / spells;
    if (!settings->rounds.is_set) settings->rounds = some_integer((int64_t)fmax(1, round(rounds)));
    int64_t leaf_rows = size_max(USUAL_LEAF_ROWS, llround(LEAST_LEAF_SPELLS * (double)rows / spells));
    if (!settings->min_leaf_rows.is_set)
        settings->min_leaf_rows = some_integer(size_max(LEAST_LEAF_ROWS, size_min(leaf_rows, rows / LEAST_LEAVES)));
    BoosterSettings booster = booster_settings(settings, 0);
    return rows * (inputs * (int64_t)(sizeof(float) + 1) + 2 * (int64_t)sizeof(double)) +
           booster_memory_bytes(rows, inputs, 1, &booster);
}

static Forest *create_forest(const Design *design, Arena *arena) {
    return forest_create(1, lags_count(design), arena);
}

/* A past of zeros has no scale. One that is mostly 0 has a median of 0, which is no forecast. */
static bool is_beyond_trees(Past past) {
    if (history_magnitude(past.history, past.first, past.end) == 0) return true;
    return loss_of(past.history->panel->design) == LOSS_ABSOLUTE &&
           history_is_intermittent(past.history, lags_first_recent(past), past.end);
}

static void smooth(Past past, double *values) {
    history_smooth(past.history->panel->design->target, past.history->values + past.first, past.end - past.first,
                   values);
}

static void forecast(const ForecasterWeights *weights, const History *history, double *values) {
    const Design *design = history->panel->design;
    int64_t horizon = design->target->sequence.horizon, stride = stride_for(horizon);
    Past past = {history, 0, history->count};
    if (is_beyond_trees(past) || lags_correct_smoothing(settings_of(design))) smooth(past, values);
    if (is_beyond_trees(past)) return;
    SCOPED float *inputs = memory_alloc((size_t)((lags_count(design) + 1) * stride), sizeof *inputs);
    SCOPED Frame *frames = memory_alloc((size_t)horizon, sizeof *frames);
    float *outputs = inputs + lags_count(design) * stride;
    for (int64_t step = 0; step < horizon; step++)
        frames[step] = lags_write(past, step + 1, values[step], inputs + step, stride);
    forest_predict(weights->forest, inputs, stride, horizon, outputs);
    for (int64_t step = 0; step < horizon; step++)
        values[step] = frames[step].base + frames[step].scale * outputs[step];
}

typedef struct {
    uint64_t key;
    int64_t origins, rows_per_origin; /* those so far; 0 unless it corrects smoothing */
    double *smoothed;                 /* room for a horizon */
    int32_t input_count;
    int64_t rows, most_rows, stride;
    float *inputs; /* [input, stride] */
    Labels labels;
    Booster *booster;
} Training;

/* Its weight makes its loss that of the error in units of its series' changes, which is what MASE measures. */
static void add_row(Training *training, Past past, int64_t ahead) {
    const History *history = past.history;
    int64_t step = past.end - 1 + ahead, row = training->rows;
    if (step >= history->count || isnan(history->values[step]) || row == training->most_rows) return;
    Frame frame = lags_write(past, ahead, training->smoothed[ahead - 1], training->inputs + row, training->stride);
    double label = (history->values[step] - frame.base) / frame.scale;
    double weight = fmin(frame.scale / history_scale(history, 0, history->count), MOST_WEIGHT);
    if (loss_of(history->panel->design) == LOSS_SQUARED) weight *= weight;
    training->labels.values[row] = label;
    training->labels.weights[row] = weight * series_weight(history->panel->series, history->first_row + step);
    training->rows += isfinite((float)label) && training->labels.weights[row] > 0;
}

/* Smoothing errs far more, and otherwise, until it has seen the hours of a few weeks. A series that is well past that
 * should not be corrected for it. */
static bool is_unlike_later(Past past) {
    const Target *target = past.history->panel->design->target;
    int64_t window = target->sequence.window;
    return is_subdaily(target) && past.end - past.first < window && past.history->count >= 2 * window;
}

static void add_origin(void *context, const History *history, int64_t origin, int64_t turn) {
    Training *training = context;
    const SequenceSpec *sequence = &history->panel->design->target->sequence;
    uint64_t key = random_bits(training->key, (uint64_t)training->origins++);
    Past past = {history, 0, origin + 1};
    /* From a few steps up to the window, which is often sent exactly. */
    double chance = random_uniform(key, MOST_WINDOW) / SHORTENED_SHARE;
    if (chance < 1) past.first = size_max(0, past.end - llround(pow((double)sequence->window, fmin(1, 0.3 + chance))));
    if (is_beyond_trees(past)) return;
    if (training->rows_per_origin > 0 && is_unlike_later(past)) return;
    if (training->rows_per_origin == 0)
        add_row(training, past, turn + 1);
    else
        smooth(past, training->smoothed);
    for (int64_t i = 0; i < training->rows_per_origin; i++)
        add_row(training, past, random_of_stretch(key, i, training->rows_per_origin, sequence->horizon) + 1);
}

static Sampling plan_sampling(const Panel *panel, Training *training) {
    const Target *target = panel->design->target;
    int64_t horizon = target->sequence.horizon, samples = settings_of(panel->design)->samples.value;
    if (!lags_correct_smoothing(settings_of(panel->design))) return (Sampling){samples, horizon, add_origin, training};
    int64_t steps = size_min(history_smoothed_steps(target), panel->series->ordered.rows / panel->series->group_count);
    int64_t origins = size_min(size_divide_up(samples, size_min(horizon, USUAL_SMOOTHED_ROWS)),
                               size_max(LEAST_SMOOTHED_ORIGINS, SMOOTHED_STEPS_PER_ROW * samples / steps));
    training->rows_per_origin = size_min(horizon, size_divide_up(samples, origins));
    return (Sampling){origins, 1, add_origin, training};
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
    const Training *training = context;
    for (int32_t input = 0; input < training->input_count; input++)
        for (int64_t i = 0; i < rows.count; i++)
            values[input * stride + i] = training->inputs[input * training->stride + row_set_at(rows, i)];
}

static bool open_booster(ForecasterFit *own, Training *training) {
    Fit *fit = own->fit;
    const Design *design = own->panel.design;
    RowSet rows = {.count = training->rows};
    const BinnedTable *table = binned_table_read((RowReader){read_rows, training, training->input_count}, rows, BINS,
                                                 own->team, fit->arena, fit->error);
    if (!table) return false;
    weights_rescale(training->labels.weights, training->rows);
    Objective objective = {loss_of(design), 1, &training->labels, 1, rows, .quantile = design->target->quantile};
    training->booster = booster_open(table, objective, booster_settings(settings_of(design), fit_seed(fit)), own->team,
                                     fit->arena, fit->error);
    if (!training->booster) return false;
    own->weights->forest = booster_forest(training->booster);
    fit->state->growing = (GrowingState){save_forest, restore_forest, training};
    fit->steps_per_epoch = settings_of(design)->rounds.value;
    return true;
}

/* Where no series gives a row, there are no trees. */
static bool open_fit(ForecasterFit *own) {
    Fit *fit = own->fit;
    const Design *design = own->panel.design;
    int64_t most = count_rows(design, own->panel.series);
    Training *training = own->own = ARENA_NEW(fit->arena, Training);
    *training =
        (Training){random_key(fit_seed(fit), RANDOM_SAMPLE, 1),
                   .smoothed = arena_alloc(fit->arena, (size_t)design->target->sequence.horizon, sizeof(double)),
                   lags_count(design), .most_rows = most, stride_for(most)};
    training->inputs = arena_try_alloc(fit->arena, training->input_count * training->stride, sizeof(float), fit->error);
    training->labels.values = arena_try_alloc(fit->arena, most, sizeof(double), fit->error);
    training->labels.weights = arena_try_alloc(fit->arena, most, sizeof(double), fit->error);
    if (error_is_set(fit->error)) return false;
    forecaster_sample(own, plan_sampling(&own->panel, training));
    return training->rows == 0 || open_booster(own, training);
}

static double advance(ForecasterFit *own) {
    const Training *training = own->own;
    return training->booster && booster_advance(training->booster) ? booster_loss(training->booster) : NAN;
}

const Family SERIES_TREES_FAMILY = {
    {"series_trees",
     TABLE(
         {FIELD(SeriesTreesSpec, start), "\"level\"",
          "What the trees correct: the last season's mean, or the forecast of exponential smoothing.",
          CHOICES("level", "smoothing")},
         {FIELD(SeriesTreesSpec, samples), NULL, "The most pairs of an origin and a step that it trains on.",
          BETWEEN(1, 1e8)},
         {FIELD(SeriesTreesSpec, rounds), NULL, "The number of trees; by default it suits the data.", BETWEEN(1, 1e5)},
         {FIELD(SeriesTreesSpec, learning_rate), "0.08", "Multiplies each tree.", BETWEEN(0, 1), .above_minimum = true},
         {FIELD(SeriesTreesSpec, max_leaves), "31", "In a tree.", BETWEEN(2, MOST_LEAVES)},
         {FIELD(SeriesTreesSpec, min_leaf_rows), NULL,
          "The fewest of those pairs in a leaf; by default it suits the data.", BETWEEN(1, 1e9)}),
     "Forecasts by boosted trees on lags, means, the calendar and the other columns.", sizeof(SeriesTreesSpec)},
    FORECASTER_FUNCTIONS,
    .traits = &(const ForecastMethod){forecast, NULL, check, create_forest, open_fit, advance},
};
