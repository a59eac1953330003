/* Each filter is Holt and Winters' method with a damped trend, in the form that corrects its states by the error e:
 *
 *     e = y − (level + slope + drift + first season + second season)
 *     level += slope + drift + α·e        slope = φ·slope + β·e        season += γ·e
 *
 * The second season, and the share ρ of the last error that lingers into the next step, are from Taylor (2003). The
 * drift is a share of the whole series' slope, as in the Theta method. An error is clipped before it corrects anything,
 * after Gelper, Fried and Croux (2010), so one holiday does not move the level.
 *
 * Nothing is optimised. The filters' settings are spread evenly over what is plausible, and their forecasts are
 * averaged with weights that act as a posterior. On a short series that errs less than the single best setting, and it
 * takes one pass over the values, with the filters in vector lanes. */
#include "engine/families/smoothing/filters.h"

#include "engine/base/memory.h"

#include <math.h>

enum {
    FILTERS = 128,
    FEWEST_FOR_TREND = 6, /* known values */
    FEWEST_FOR_FAR_ERRORS = 300,
};

static const float OUTLIER_ERRORS = 2.5F; /* times the usual error */
static const float USUAL_ERROR_RATE = 0.03F, SMALLEST_ERROR = 1e-3F;
static const double FAR_ERROR_SHARE = 0.9, SMALLEST_WEIGHT = 1e-3;

typedef float Lanes[FILTERS];

/* The values as the filters read them: centred, and in units of the mean change, for which a float is enough. */
typedef struct {
    double mean, unit;
    double slope; /* in those units */
    int known;
} Standard;

typedef struct {
    Lanes alpha, beta, phi, gamma[FILTER_SEASONS], rho, drift;
    Lanes far_slopes; /* 1 + φ + φ² + … over the lead */
    float outlier_errors;

    Lanes level, slope, last_error, usual_error;
    Lanes *seasons[FILTER_SEASONS]; /* [period] */
    int periods[FILTER_SEASONS];

    /* On a long series the best filter for the next step only follows the last value, so they are also judged half a
     * season ahead. */
    int lead;
    Lanes *far_levels; /* [lead], the levels that were forecast for the coming steps */
    Lanes near_loss, near_squares, far_loss;
} Bank;

double filters_confidence(int errors) {
    return 0.5 * pow(errors, 0.9);
}

/* The slope is that of the least-squares line, shrunk by the share of the variance that the line explains. */
static Standard standardise(const double *values, int count) {
    Standard standard = {0};
    double mean_time = 0, last = values[0];
    for (int t = 0; t < count; t++) {
        if (isnan(values[t])) continue;
        standard.known++;
        standard.mean += values[t];
        standard.unit += fabs(values[t] - last);
        mean_time += t;
        last = values[t];
    }
    standard.mean /= standard.known;
    standard.unit = standard.unit / (standard.known - 1) + 1e-12;
    mean_time /= standard.known;
    double time_squares = 0, products = 0, squares = 0;
    for (int t = 0; t < count; t++) {
        if (isnan(values[t])) continue;
        double time = t - mean_time, value = (values[t] - standard.mean) / standard.unit;
        time_squares += time * time;
        products += time * value;
        squares += value * value;
    }
    if (squares > 0) standard.slope = products / time_squares * (products * products / (time_squares * squares));
    return standard;
}

/* Halton's sequence, which fills a cube evenly when each axis has a prime of its own. */
static float halton(int index, int prime) {
    float place = 1, sum = 0;
    for (int rest = index + 1; rest > 0; rest /= prime) {
        place /= (float)prime;
        sum += place * (float)(rest % prime);
    }
    return sum;
}

/* From a uniform number, one in [0, 1] that is exactly 0 for a share of the filters, and small for most others. */
static float mostly_small(float uniform, float zero_share) {
    float rest = fmaxf(uniform - zero_share, 0) / (1 - zero_share);
    return rest * sqrtf(rest);
}

static void spread_settings(Bank *bank, Standard standard, bool is_intermittent) {
    bool has_trend = !is_intermittent && standard.known >= FEWEST_FOR_TREND;
    bank->outlier_errors = is_intermittent ? INFINITY : OUTLIER_ERRORS;
    for (int i = 0; i < FILTERS; i++) {
        float alpha = fminf((is_intermittent ? 0.3F : 1.1F) * mostly_small(halton(i, 2), 0), 1);
        bank->alpha[i] = alpha;
        bank->gamma[0][i] = bank->periods[0] > 1 ? 0.4F * (1 - alpha) * mostly_small(halton(i, 3), 0.2F) : 0;
        bank->gamma[1][i] = bank->periods[1] > 1 ? 0.4F * (1 - alpha) * mostly_small(halton(i, 13), 0.2F) : 0;
        bank->usual_error[i] = 1;
        if (!has_trend) continue;
        float phi = 0.7F + 0.28F * halton(i, 19);
        bank->phi[i] = phi;
        bank->far_slopes[i] = (1 - powf(phi, (float)bank->lead)) / (1 - phi);
        bank->beta[i] = 0.4F * alpha * mostly_small(halton(i, 5), 0.4F);
        /* Two seasons mean steps of hours or less, over more of which an error lingers. */
        bank->rho[i] = (1 - alpha) * (bank->periods[1] > 1 ? cbrtf(halton(i, 7)) : sqrtf(halton(i, 7)));
        bank->drift[i] = (float)standard.slope * halton(i, 11);
    }
}

static void skip_step(Bank *bank, int t) {
    float *far_level = bank->far_levels[t % bank->lead];
    for (int i = 0; i < FILTERS; i++) {
        bank->level[i] += bank->slope[i] + bank->drift[i];
        bank->slope[i] *= bank->phi[i];
        bank->last_error[i] *= bank->rho[i];
        far_level[i] = bank->level[i] + (float)bank->lead * bank->drift[i] + bank->far_slopes[i] * bank->slope[i];
    }
}

/* `least_alpha` makes the level the mean of the values so far, until α would forget faster than that. */
static void take_step(Bank *bank, int t, float value, float weight, float least_alpha) {
    float *first = bank->seasons[0][t % bank->periods[0]], *second = bank->seasons[1][t % bank->periods[1]];
    float *far_level = bank->far_levels[t % bank->lead];
    float lead = (float)bank->lead, outlier_errors = bank->outlier_errors;
#pragma omp simd
    for (int i = 0; i < FILTERS; i++) {
        float adjusted = value - first[i] - second[i], expected = bank->level[i] + bank->slope[i] + bank->drift[i];
        float error = adjusted - expected, surprise = fabsf(error - bank->rho[i] * bank->last_error[i]);
        bank->near_loss[i] += weight * surprise;
        bank->near_squares[i] += weight * surprise * surprise;
        bank->far_loss[i] += weight * fabsf(adjusted - far_level[i]);

        float size = fabsf(error), bound = outlier_errors * bank->usual_error[i];
        float clipped = copysignf(size < bound ? size : bound, error);
        float alpha = bank->alpha[i] > least_alpha ? bank->alpha[i] : least_alpha;
        bank->usual_error[i] += USUAL_ERROR_RATE * (size + SMALLEST_ERROR - bank->usual_error[i]);
        bank->level[i] = expected + alpha * clipped;
        bank->slope[i] = bank->phi[i] * bank->slope[i] + bank->beta[i] * clipped;
        bank->last_error[i] = clipped;
        first[i] += bank->gamma[0][i] * clipped;
        second[i] += bank->gamma[1][i] * clipped;
        far_level[i] = bank->level[i] + lead * bank->drift[i] + bank->far_slopes[i] * bank->slope[i];
    }
}

static void run(Bank *bank, const FilterInput *input, Standard standard) {
    for (int t = 0, seen = 0; t < input->count; t++) {
        float value = (float)((input->values[t] - standard.mean) / standard.unit);
        if (isnan(value)) {
            skip_step(bank, t);
        } else if (++seen > 1) {
            take_step(bank, t, value, (float)filters_step_weight(t, input->count), 1 / (float)seen);
        } else {
            for (int i = 0; i < FILTERS; i++)
                bank->level[i] = value;
        }
    }
}

/* Absolute errors are robust, but would have an intermittent series forecast as all zeros. */
static double log_loss(const Bank *bank, int i, bool is_intermittent) {
    if (is_intermittent) return log(bank->near_squares[i] + SMALLEST_ERROR) / 2;
    double near = log(bank->near_loss[i] + SMALLEST_ERROR);
    if (bank->lead == 1) return near;
    return (1 - FAR_ERROR_SHARE) * near + FAR_ERROR_SHARE * log(bank->far_loss[i] + SMALLEST_ERROR);
}

/* The drift fades over twice the length of the series, so a short one is not carried far beyond what it has shown. */
static void add_forecast(const Bank *bank, int i, int count, double weight, int horizon, double *level, double *trend) {
    double slope = bank->slope[i], drift = bank->drift[i], error = bank->last_error[i], climb = 0;
    for (int step = 0, t = count; step < horizon; step++, t++) {
        climb += slope + drift;
        slope *= bank->phi[i];
        drift *= 1 - 0.5 / count;
        error *= bank->rho[i];
        double seasons = bank->seasons[0][t % bank->periods[0]][i] + bank->seasons[1][t % bank->periods[1]][i];
        level[step] += weight * (bank->level[i] + seasons + error);
        trend[step] += weight * climb;
    }
}

double filters_forecast(const FilterInput *input, int horizon, double *level, double *trend) {
    Standard standard = standardise(input->values, input->count);
    Bank bank = {.periods = {(int)size_max(input->periods[0], 1), (int)size_max(input->periods[1], 1)}};
    bank.lead = standard.known >= FEWEST_FOR_FAR_ERRORS ? (int)size_max(bank.periods[0] / 2, 1) : 1;
    SCOPED Lanes *first = bank.seasons[0] = memory_alloc((size_t)bank.periods[0], sizeof(Lanes));
    SCOPED Lanes *second = bank.seasons[1] = memory_alloc((size_t)bank.periods[1], sizeof(Lanes));
    SCOPED Lanes *far_levels = bank.far_levels = memory_alloc((size_t)bank.lead, sizeof(Lanes));
    spread_settings(&bank, standard, input->is_intermittent);
    run(&bank, input, standard);

    double confidence = filters_confidence(standard.known - 1), losses[FILTERS], least = INFINITY, total = 0;
    for (int i = 0; i < FILTERS; i++) {
        losses[i] = log_loss(&bank, i, input->is_intermittent);
        least = fmin(least, losses[i]);
    }
    for (int step = 0; step < horizon; step++)
        level[step] = trend[step] = 0;
    for (int i = 0; i < FILTERS; i++) {
        double weight = exp(confidence * (least - losses[i]));
        if (weight < SMALLEST_WEIGHT) continue;
        add_forecast(&bank, i, input->count, weight, horizon, level, trend);
        total += weight;
    }
    for (int step = 0; step < horizon; step++) {
        level[step] = standard.mean + standard.unit * level[step] / total;
        trend[step] *= standard.unit / total;
    }
    return log(total / FILTERS) - confidence * (least + log(standard.unit));
}
