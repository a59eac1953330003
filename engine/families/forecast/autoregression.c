/* A ridge regression of each step of the horizon on the window, which all the series share. Each window is measured
 * from its last season's mean, in units of its own changes. */
#include "engine/base/vectors.h"
#include "engine/families/forecast/forecaster.h"
#include "engine/families/forecast/ridge.h"

static const char KERNEL[] = "kernel";
/* A longer window has the latest steps one by one, and the rest as means of several. */
enum { MOST_LAGS = 512, LATEST_LAGS = 32, MOST_ORIGINS = 200000 };
static const double MOST_PRODUCTS = 1e9, PENALTY_SHARE = 0.01, LEAST_PENALTY = 200;

static int64_t count_lags(const Target *target) {
    return size_min(target->sequence.window, MOST_LAGS);
}

static void declare(Design *design, Arena *arena) {
    const Target *target = design->target;
    Shape shape = SHAPE(target->columns.count, target->sequence.horizon, count_lags(target) + 1);
    variables_add(&design->variables, arena, (Variable){KERNEL, VARIABLE_WEIGHT, shape, .is_trainable = true});
}

static int64_t check(Choice *choice, Arena *arena) {
    (void)arena;
    return 3 * variables_bytes(&choice->design.variables) +
           choice->design.target->columns.count * MOST_LAGS * MOST_LAGS * (int64_t)sizeof(double);
}

/* Before its start and after its end, a history repeats its nearest season. */
static double value_at(const History *history, int64_t step, int64_t end) {
    int64_t season = size_min(target_season(history->panel->design->target), end);
    if (step < 0) step += size_round_up(-step, season);
    if (step >= end) step -= size_round_up(step - end + 1, season);
    return history->filled[step];
}

typedef struct {
    double center, scale;
} Frame;

/* The last input is 1. */
static Frame read_window(const History *history, int64_t end, double *inputs) {
    const Target *target = history->panel->design->target;
    int64_t window = target->sequence.window, lags = count_lags(target);
    int64_t pooled = window > lags ? size_divide_up(window - LATEST_LAGS, lags - LATEST_LAGS) : 1;
    Frame frame = {history_mean(history, size_max(0, end - target_season(target)), end),
                   history_scale(history, 0, end)};
    for (int64_t lag = 0, step = end - 1; lag < lags; lag++) {
        int64_t count = lag < LATEST_LAGS ? 1 : pooled;
        double sum = 0;
        for (int64_t i = 0; i < count; i++)
            sum += value_at(history, step--, end);
        inputs[lag] = (sum / (double)count - frame.center) / frame.scale;
    }
    inputs[lags] = 1;
    return frame;
}

static void forecast(const ForecasterWeights *weights, const History *history, double *values) {
    const Design *design = history->panel->design;
    int64_t width = count_lags(design->target) + 1, horizon = design->target->sequence.horizon;
    const double *kernel = forecaster_variable(design, weights, KERNEL) + history->column * horizon * width;
    double inputs[MOST_LAGS + 1];
    Frame frame = read_window(history, history->count, inputs);
    for (int64_t step = 0; step < horizon; step++)
        values[step] = frame.center + frame.scale * vector_dot(kernel + step * width, inputs, width);
}

typedef struct {
    Ridge **ridges; /* by target's column */
    double *weight_sums, *outputs;
} Sums;

/* An origin needs a fair part of a window before it and of a horizon after it, as far as its series has those. A row
 * of large numbers weighs less, so that no burst decides the fit. */
static void add_origin(void *context, const History *history, int64_t origin, int64_t turn) {
    (void)turn;
    const Sums *sums = context;
    const Target *target = history->panel->design->target;
    int64_t horizon = target->sequence.horizon, lags = count_lags(target), end = origin + 1;
    if (2 * end < size_min(target->sequence.window, history->count) || isnan(history->values[origin]) ||
        history->count - end < size_max(1, size_min(horizon, history->count / 3)))
        return;
    double inputs[MOST_LAGS + 1];
    Frame frame = read_window(history, end, inputs);
    for (int64_t step = 0; step < horizon; step++)
        sums->outputs[step] = (value_at(history, end + step, history->count) - frame.center) / frame.scale;
    double size = sqrt(vector_dot(inputs, inputs, lags) / (double)lags +
                       vector_dot(sums->outputs, sums->outputs, horizon) / (double)horizon);
    double weight = series_weight(history->panel->series, history->first_row + origin) / fmax(1, size);
    if (!(weight > 0)) return;
    sums->weight_sums[history->column] += weight;
    ridge_add(sums->ridges[history->column], inputs, sums->outputs, weight);
}

/* With few rows it stays near the mean of the last two seasons. */
static void penalise(const Target *target, Ridge *ridge, double weight_sum, double *towards) {
    int64_t lags = count_lags(target), horizon = target->sequence.horizon, season = target_season(target);
    int64_t seasons = season > 1 && lags == target->sequence.window ? size_min(2, lags / season) : 0;
    double penalty = PENALTY_SHARE * weight_sum + LEAST_PENALTY;
    for (int64_t lag = 0; lag < lags; lag++) {
        for (int64_t step = 0; step < horizon; step++)
            towards[step] = lag < seasons * season && (lag + step + 1) % season == 0 ? 1 / (double)seasons : 0;
        ridge_penalise(ridge, lag, penalty, towards);
    }
    ridge_penalise(ridge, lags, penalty, NULL);
}

static double advance(ForecasterFit *fit) {
    const Design *design = fit->panel.design;
    const Target *target = design->target;
    int64_t width = count_lags(target) + 1, horizon = target->sequence.horizon, columns = target->columns.count;
    SCOPED_ARENA arena = {0};
    Sums sums = {arena_alloc(&arena, (size_t)columns, sizeof(Ridge *)),
                 arena_alloc(&arena, (size_t)columns, sizeof(double)),
                 arena_alloc(&arena, (size_t)horizon, sizeof(double))};
    for (int64_t column = 0; column < columns; column++)
        sums.ridges[column] = ridge_create(width, horizon, &arena);
    int64_t most = (int64_t)fmin(MOST_ORIGINS, MOST_PRODUCTS / ((double)width * ((double)width / 2 + (double)horizon)));
    forecaster_sample(fit, (Sampling){size_max(most, 4 * width) * columns, 1, add_origin, &sums});
    for (int64_t column = 0; column < columns; column++) {
        penalise(target, sums.ridges[column], sums.weight_sums[column], sums.outputs);
        ridge_solve(sums.ridges[column], forecaster_variable(design, fit->weights, KERNEL) + column * horizon * width);
    }
    return NAN;
}

const Family AUTOREGRESSION_FAMILY = {
    {"autoregression", (const Field[]){{0}},
     "Forecasts by a ridge regression on the window of each series, scaled by itself.", sizeof(ModelSpec)},
    FORECASTER_FUNCTIONS,
    .traits = &(const ForecastMethod){forecast, declare, check, .advance = advance},
};
