/* A classical decomposition: a moving average over one period is the trend, and the pattern is the mean of the rest at
 * each phase.
 *
 * With few cycles those means are mostly noise, and a year of days has 365 of them. So the rest is split into bands,
 * from its finest detail to its broadest swings, and each band's means are shrunk by how well the other cycles predict
 * the one left out. Christmas then stays a spike where it recurs, and last year's weather is smoothed away. */
#include "engine/families/smoothing/seasons.h"

#include "engine/base/memory.h"
#include "engine/base/vectors.h"

#include <math.h>
#include <string.h>

enum {
    BAND_RATIO = 3,         /* of one band's width to the last one's */
    BROADEST_BAND_PART = 8, /* no band is wider than this part of the period */
    CYCLES_TO_CLIP = 4,     /* with fewer, an outlier cannot be told from the pattern */
    CLIPPING_PASSES = 3,
};

static const double OUTLIER_DEVIATIONS = 2;
static const double CHANGE_RATE = 0.15; /* so a pattern's changes are those of the last six or seven cycles */

/* Centred, so the two ends of an even window count half. It skips NaN, and is cut short at the ends. */
static void moving_average(const double *values, int count, int width, double *averages) {
    SCOPED double *sums = memory_alloc((size_t)count + 1, sizeof *sums);
    SCOPED int *known = memory_alloc((size_t)count + 1, sizeof *known);
    for (int t = 0; t < count; t++) {
        sums[t + 1] = sums[t] + (isnan(values[t]) ? 0 : values[t]);
        known[t + 1] = known[t] + !isnan(values[t]);
    }
    int outer = width / 2, inner = (width - 1) / 2;
    for (int t = 0; t < count; t++) {
        int64_t first = size_max(t - outer, 0), end = size_min(t + outer + 1, count);
        int64_t inner_first = size_max(t - inner, 0), inner_end = size_min(t + inner + 1, count);
        averages[t] = (sums[end] - sums[first] + sums[inner_end] - sums[inner_first]) /
                      (known[end] - known[first] + known[inner_end] - known[inner_first]);
    }
}

/* A window that is cut short would hold some of the season, so near the ends the trend goes on in a straight line. */
static void find_trend(const double *values, int count, int period, double *trend) {
    moving_average(values, count, period, trend);
    int first = period / 2, last = count - 1 - first, reach = (int)size_min(period, last - first);
    double early_slope = (trend[first + reach] - trend[first]) / period;
    double late_slope = (trend[last] - trend[last - reach]) / period;
    for (int step = 1; step <= first; step++) {
        trend[first - step] = trend[first] - step * early_slope;
        trend[last + step] = trend[last] + step * late_slope;
    }
}

typedef struct {
    double mean;
    int count;
} Phase;

static Phase summarise_phase(const double *values, int count, int period, int phase) {
    Phase summary = {0};
    for (int t = phase; t < count; t += period) {
        if (isnan(values[t])) continue;
        summary.mean += values[t];
        summary.count++;
    }
    if (summary.count > 0) summary.mean /= summary.count;
    return summary;
}

/* Pulls in what lies far from its phase's mean, such as a holiday, so that it does not become part of the pattern. */
static void clip_outliers(double *values, int count, int period) {
    SCOPED double *clipped = memory_alloc((size_t)count, sizeof *clipped);
    SCOPED double *means = memory_alloc((size_t)period, sizeof *means);
    for (int pass = 0; pass < CLIPPING_PASSES; pass++) {
        double deviations = 0, known = 0;
        for (int phase = 0; phase < period; phase++) {
            Phase summary = summarise_phase(pass == 0 ? values : clipped, count, period, phase);
            means[phase] = summary.mean;
            known += summary.count;
            for (int t = phase; t < count; t += period)
                if (!isnan(values[t])) deviations += fabs(values[t] - summary.mean);
        }
        double bound = OUTLIER_DEVIATIONS * deviations / known;
        for (int phase = 0; phase < period; phase++)
            for (int t = phase; t < count; t += period) {
                double low = means[phase] - bound, high = means[phase] + bound;
                double raised = values[t] < low ? low : values[t];
                clipped[t] = raised > high ? high : raised;
            }
    }
    memcpy(values, clipped, (size_t)count * sizeof *values);
}

static void add_shrunk_means(const double *band, int count, int period, double *pattern) {
    SCOPED Phase *phases = memory_alloc((size_t)period, sizeof *phases);
    double products = 0, squares = 0, pairs = 0, repeated = 0;
    for (int phase = 0; phase < period; phase++) {
        Phase own = phases[phase] = summarise_phase(band, count, period, phase);
        if (own.count < 2) continue;
        for (int t = phase; t < count; t += period) {
            if (isnan(band[t])) continue;
            double others = own.mean + (own.mean - band[t]) / (own.count - 1);
            products += others * band[t];
            squares += others * others;
        }
        pairs += own.count - 1;
        repeated++;
    }
    if (products <= 0) return;
    /* The best factor for a mean of n values is n / (n + noise), where noise is relative to the pattern's variance. */
    double noise = pairs / repeated * fmax(squares / products - 1, 0);
    for (int phase = 0; phase < period; phase++)
        if (phases[phase].count > 0)
            pattern[phase] += phases[phase].mean * phases[phase].count / (phases[phase].count + noise);
}

void seasons_remove(double *values, int count, int period, double *future, int horizon) {
    SCOPED double *rest = memory_alloc((size_t)count, sizeof *rest);
    SCOPED double *smooth = memory_alloc((size_t)count, sizeof *smooth);
    SCOPED double *band = memory_alloc((size_t)count, sizeof *band);
    SCOPED double *pattern = memory_alloc((size_t)period, sizeof *pattern);
    find_trend(values, count, period, smooth);
    for (int t = 0; t < count; t++)
        rest[t] = values[t] - smooth[t];
    if (count / period >= CYCLES_TO_CLIP) clip_outliers(rest, count, period);
    for (int width = BAND_RATIO; width <= period / BROADEST_BAND_PART; width *= BAND_RATIO) {
        moving_average(rest, count, width, smooth);
        for (int t = 0; t < count; t++) {
            band[t] = rest[t] - smooth[t];
            rest[t] -= band[t];
        }
        add_shrunk_means(band, count, period, pattern);
    }
    add_shrunk_means(rest, count, period, pattern);
    for (int start = 0; start < count; start += period)
        vector_add_scaled(values + start, pattern, -1, size_min(period, count - start));
    for (int step = 0; step < horizon; step++)
        future[step] += pattern[(count + step) % period];
}

/* Each value loses only what the cycles before it showed, so what is left are true errors of a forecast. */
void seasons_remove_changes(double *values, int count, int period, int level_period, double *future, int horizon) {
    SCOPED double *level = memory_alloc((size_t)count, sizeof *level);
    SCOPED double *pattern = memory_alloc((size_t)period, sizeof *pattern);
    find_trend(values, count, level_period, level);
    double deviations = 0, known = 0;
    for (int t = 0; t < count; t++) {
        if (isnan(values[t] - level[t])) continue;
        deviations += fabs(values[t] - level[t]);
        known++;
    }
    double bound = OUTLIER_DEVIATIONS * deviations / known;
    for (int t = 0; t < count; t++) {
        values[t] -= pattern[t % period];
        double error = values[t] - level[t];
        if (!isnan(error)) pattern[t % period] += CHANGE_RATE * fmax(-bound, fmin(error, bound));
    }
    for (int step = 0; step < horizon; step++)
        future[step] += pattern[(count + step) % period];
}

void seasons_find_closed(const double *values, int count, int period, bool *is_closed) {
    int open_values = 0, open_zeros = 0;
    for (int step = 0; step < period; step++) {
        int known = 0, zeros = 0;
        for (int t = count + step - period; t >= 0; t -= period) {
            known += !isnan(values[t]);
            zeros += values[t] == 0;
        }
        is_closed[step] = zeros == known && zeros >= ZEROS_TO_CLOSE;
        if (is_closed[step]) continue;
        open_values += known;
        open_zeros += zeros;
    }
    if (10 * open_zeros >= open_values) memset(is_closed, 0, (size_t)period * sizeof *is_closed);
}
