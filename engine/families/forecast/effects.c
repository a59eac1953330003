#include "engine/families/forecast/effects.h"

#include "engine/base/random.h"
#include "engine/families/forecast/history.h"
#include "engine/families/forecast/ridge.h"

enum { ROUNDS = 6, NEIGHBOUR_SEASONS = 2, LEAST_CLOSED_ROWS = 3 };
/* A round reads about so many rows, and makes at most so many products. */
static const double MOST_ROWS = 200000, MOST_PRODUCTS = 4e8;
static const double MOST_LOG_FACTOR = 3, CLOSED_SHARE = 0.98, MOST_CHANCE = 1e-3;
/* What a rate and a shift are thought to be before any row is seen: most effects are factors. */
static const double USUAL_RATE = 0.2, USUAL_SHIFT = 0.05;

static const double *coefficients_of(const Panel *panel, int64_t column) {
    return panel->effects + column * inputs_count(panel->design, KNOWN_GROUP) * EFFECT_NUMBERS;
}

Effect effect_at(const Panel *panel, int64_t column, int64_t row) {
    if (!panel->effects) return (Effect){1, 0};
    double inputs[MOST_GROUP_INPUTS], rate = 0, shift = 0;
    inputs_read(panel, KNOWN_GROUP, row, inputs);
    const double *own = coefficients_of(panel, column);
    for (int64_t i = 0; i < inputs_count(panel->design, KNOWN_GROUP); i++, own += EFFECT_NUMBERS) {
        if (own[EFFECT_CLOSES] != 0 && inputs[i] == own[EFFECT_CLOSED_AT]) return (Effect){0, 0};
        rate += own[EFFECT_RATE] * inputs[i];
        shift += own[EFFECT_SHIFT] * inputs[i];
    }
    return (Effect){exp(fmax(-MOST_LOG_FACTOR, fmin(rate, MOST_LOG_FACTOR))), shift};
}

/* The rows at which an input has its least value so far, or its greatest. */
typedef struct {
    double input, rows, zeros;
} Extreme;

static void tally(Extreme *extreme, bool is_beyond, double input, double value) {
    if (is_beyond || extreme->rows == 0) *extreme = (Extreme){input};
    if (input != extreme->input) return;
    extreme->rows++;
    extreme->zeros += value == 0;
}

/* An input closes a series if at its least or its greatest the value is 0, and too often for chance. */
static void find_closures(const Panel *panel, const Examples *examples, int64_t column, double *coefficients) {
    const Series *series = panel->series;
    int64_t count = inputs_count(panel->design, KNOWN_GROUP);
    Extreme extremes[MOST_GROUP_INPUTS][2] = {0};
    double inputs[MOST_GROUP_INPUTS] = {0}, rows = 0, zeros = 0;
    for (int64_t g = 0; g < series->group_count; g++) {
        for (int64_t row = series->starts[g], end = history_training_end(examples, g); row < end; row++) {
            double value = series_value(series, row, column);
            if (isnan(value)) continue;
            rows++;
            zeros += value == 0;
            inputs_read(panel, KNOWN_GROUP, row, inputs);
            for (int64_t i = 0; i < count; i++) {
                tally(&extremes[i][0], inputs[i] < extremes[i][0].input, inputs[i], value);
                tally(&extremes[i][1], inputs[i] > extremes[i][1].input, inputs[i], value);
            }
        }
    }
    for (int64_t i = 0; i < 2 * count; i++) {
        Extreme at = extremes[i / 2][i % 2];
        if (at.rows < LEAST_CLOSED_ROWS || at.rows == rows || at.zeros < CLOSED_SHARE * at.rows ||
            pow((zeros - at.zeros) / (rows - at.rows), at.zeros) > MOST_CHANCE)
            continue;
        coefficients[i / 2 * EFFECT_NUMBERS + EFFECT_CLOSES] = 1;
        coefficients[i / 2 * EFFECT_NUMBERS + EFFECT_CLOSED_AT] = at.input;
    }
}

/* How a step's usual value falls as each rate rises, and then each shift. */
static void add_slopes(const History *history, int64_t step, double usual, double share, double *slopes) {
    const Panel *panel = history->panel;
    int64_t count = inputs_count(panel->design, KNOWN_GROUP), row = history->first_row + step;
    bool has_factors = panel->series->target->floors[history->column * panel->series->target->sequence.horizon] == 0;
    double inputs[MOST_GROUP_INPUTS] = {0}, factor = effect_at(panel, history->column, row).factor;
    inputs_read(panel, KNOWN_GROUP, row, inputs);
    for (int64_t i = 0; i < count; i++) {
        if (has_factors) slopes[i] += share * usual * inputs[i];
        slopes[count + i] += share * history->size * inputs[i] / factor;
    }
}

/* A usual value should be like those a season or two before and after it, whatever the level and the season's shape.
 * The weight makes the fit that of absolute errors in the series' own units, beyond the small ones. */
static void add_step(const History *history, int64_t step, double scale, Ridge *ridge) {
    int64_t season = target_season(history->panel->series->target), neighbours[2 * NEIGHBOUR_SEASONS], count = 0;
    double usual = 0, slopes[2 * MOST_GROUP_INPUTS] = {0};
    for (int64_t at = step - NEIGHBOUR_SEASONS * season; at <= step + NEIGHBOUR_SEASONS * season; at += season) {
        if (at == step || at < 0 || at >= history->count || isnan(history->values[at])) continue;
        neighbours[count++] = at;
        usual += history->values[at];
    }
    if (count == 0) return;
    usual /= (double)count;
    add_slopes(history, step, usual, 1 / scale, slopes);
    for (int64_t i = 0; i < count; i++)
        add_slopes(history, neighbours[i], usual, -1 / (scale * (double)count), slopes);
    double miss = (history->values[step] - usual) / scale;
    double factor = effect_at(history->panel, history->column, history->first_row + step).factor;
    ridge_add(ridge, slopes, &miss, factor * factor / fmax(1, fabs(factor * miss)));
}

/* One step of Gauss and Newton's method. */
static void improve(const Panel *panel, const Examples *examples, int64_t column, double *coefficients) {
    const Series *series = panel->series;
    int64_t count = inputs_count(panel->design, KNOWN_GROUP);
    double share = fmin(MOST_ROWS, MOST_PRODUCTS / (double)(2 * count * count)) / (double)series->ordered.rows;
    int64_t groups = size_min(series->group_count, (int64_t)ceil(4 * share * (double)series->group_count));
    uint64_t key = random_key(0, RANDOM_SAMPLE, 0);
    share *= (double)series->group_count / (double)groups;
    SCOPED_ARENA arena = {0};
    Ridge *ridge = ridge_create(2 * count, 1, &arena);
    for (int64_t i = 0; i < groups; i++) {
        int64_t g = random_of_stretch(key, i, groups, series->group_count);
        SCOPED_HISTORY history = history_read(panel, column, series->starts[g], history_training_end(examples, g));
        for (int64_t step = 0; step < history.count; step++)
            if (!isnan(history.values[step]) && random_uniform(key, (uint64_t)(history.first_row + step)) < share)
                add_step(&history, step, history_scale(&history, 0, history.count), ridge);
    }
    bool has_factors = series->target->floors[column * series->target->sequence.horizon] == 0;
    for (int64_t i = 0; i < count; i++) {
        const double *own = coefficients + i * EFFECT_NUMBERS;
        ridge_penalise(ridge, i, pow(USUAL_RATE, -2), &(double){-own[EFFECT_RATE]});
        ridge_penalise(ridge, count + i, has_factors ? pow(USUAL_SHIFT, -2) : 1, &(double){-own[EFFECT_SHIFT]});
    }
    double changes[2 * MOST_GROUP_INPUTS];
    ridge_solve(ridge, changes);
    for (int64_t i = 0; i < count; i++) {
        coefficients[i * EFFECT_NUMBERS + EFFECT_RATE] += fmax(-1, fmin(changes[i], 1));
        coefficients[i * EFFECT_NUMBERS + EFFECT_SHIFT] += changes[count + i];
    }
}

void effects_fit(const Panel *panel, const Examples *examples, double *coefficients) {
    for (int64_t column = 0; column < panel->series->target->columns.count; column++) {
        double *own = coefficients + column * inputs_count(panel->design, KNOWN_GROUP) * EFFECT_NUMBERS;
        find_closures(panel, examples, column, own);
        for (int round = 0; round < ROUNDS; round++)
            improve(panel, examples, column, own);
    }
}
