/* A series is forecast on three scales: as it is, as square roots and as logarithms. That covers seasons and errors
 * that add to the level, that multiply it, and that lie between, as those of counts do. On each scale its seasonal
 * patterns are taken out (seasons.c), the rest is smoothed (filters.c), and the patterns are put back. */
#include "engine/families/smoothing/smoothing.h"

#include "engine/base/memory.h"
#include "engine/base/vectors.h"
#include "engine/families/smoothing/filters.h"
#include "engine/families/smoothing/seasons.h"

#include <float.h>
#include <math.h>

enum {
    FEWEST_SMOOTHED_STEPS = 400,
    FOLLOWED_CYCLES = 12,
    /* A season so many times the one before, as the year is to the week, comes too seldom for the filters to follow. */
    RARE_SEASON_RATIO = 20,
    RARE_CYCLES = 4,
    MOST_STEPS = 1 << 18,
};

typedef enum { SCALE_PLAIN, SCALE_ROOT, SCALE_LOGARITHM, SCALES } Scale;

/* Values are raised to this share of their mean, as 0 has no logarithm. */
static const double SMALLEST_SHARE = 0.02;
/* The scale that fits the past best is often not the best ahead, so the evidence for it counts little. */
static const double SCALE_EVIDENCE_POWER = 0.1;

/* The steps from the first known value to the last. */
typedef struct {
    const SmoothingInput *input;
    const double *values;
    int count, horizon; /* the horizon includes the missing steps at the end */
    int first_smoothed;
    double unit, offset; /* value / unit + offset is about 1 */
    bool has_negative, is_intermittent;
} Span;

static bool is_followed(const int *seasons, int index) {
    return index == 0 || (index < FILTER_SEASONS && seasons[index] / RARE_SEASON_RATIO < seasons[index - 1]);
}

static int64_t smoothed_steps(const int *seasons, int season_count) {
    int64_t steps = FEWEST_SMOOTHED_STEPS;
    for (int i = 0; i < season_count && is_followed(seasons, i); i++)
        steps = size_max(steps, (int64_t)FOLLOWED_CYCLES * seasons[i]);
    return steps;
}

int64_t smoothing_history(const int *seasons, int season_count) {
    int64_t longest = season_count > 0 ? seasons[season_count - 1] : 0;
    return size_min(size_max(smoothed_steps(seasons, season_count), RARE_CYCLES * longest), MOST_STEPS);
}

static Span find_span(const SmoothingInput *input, int horizon) {
    int64_t first = 0, end = input->count;
    while (first < end && isnan(input->values[first]))
        first++;
    while (first < end && isnan(input->values[end - 1]))
        end--;
    Span span = {input, input->values + first, (int)(end - first), horizon + (int)(input->count - end)};
    int64_t wanted = smoothed_steps(input->seasons, input->season_count);
    int known = 0, smoothed = 0, zeros = 0;
    double smallest = INFINITY;
    for (int t = span.count - 1; t >= 0; t--) {
        double value = span.values[t];
        if (isnan(value)) continue;
        span.unit += (fabs(value) - span.unit) / ++known; /* a sum could overflow */
        smallest = fmin(smallest, value);
        if (smoothed == wanted) continue;
        smoothed++;
        zeros += value == 0;
        span.first_smoothed = t;
    }
    span.has_negative = smallest < 0;
    span.is_intermittent = zeros > smoothed / 2;
    if (!span.has_negative && span.unit > 0) span.offset = fmax(SMALLEST_SHARE - smallest / span.unit, 0);
    return span;
}

static double to_scale(Scale scale, double value) {
    if (scale == SCALE_ROOT) return 2 * sqrt(value);
    return scale == SCALE_LOGARITHM ? log(value) : value;
}

/* A rising trend goes on in a straight line, since few things grow exponentially for long. */
static double from_scale(Scale scale, double level, double trend) {
    if (scale == SCALE_PLAIN) return level + trend;
    double rise = fmax(trend, 0), base = level + fmin(trend, 0);
    if (scale == SCALE_LOGARITHM) return exp(base) * (1 + rise);
    double root = fmax(base, 0) / 2;
    return root * (root + rise);
}

/* What taking logarithms does to the evidence, by shrinking the errors: its Jacobian. Roots do half of that. */
static double evidence_of_logarithms(const double *values, int count) {
    double sum = 0, total = 0;
    int errors = 0;
    for (int t = 1; t < count; t++) {
        if (isnan(values[t])) continue;
        sum += filters_step_weight(t, count) * log(values[t]);
        total += filters_step_weight(t, count);
        errors++;
    }
    return filters_confidence(errors) * sum / total;
}

/* Returns the logarithm of the evidence, on that scale. */
static double forecast_on_scale(const Span *span, const double *values, Scale scale, double *forecast) {
    size_t horizon = (size_t)span->horizon;
    SCOPED double *rest = memory_alloc((size_t)span->count, sizeof *rest);
    SCOPED double *seasonal = memory_alloc(horizon, sizeof *seasonal);
    SCOPED double *level = memory_alloc(horizon, sizeof *level);
    SCOPED double *trend = memory_alloc(horizon, sizeof *trend);
    for (int t = 0; t < span->count; t++)
        rest[t] = to_scale(scale, values[t]);
    FilterInput smoothed = {rest + span->first_smoothed, span->count - span->first_smoothed,
                            .is_intermittent = span->is_intermittent};
    const int *seasons = span->input->seasons;
    for (int i = 0; i < span->input->season_count && seasons_are_seen(span->count, seasons[i]); i++) {
        if (seasons[i] < 2) continue;
        seasons_remove(rest, span->count, seasons[i], seasonal, span->horizon);
        if (is_followed(seasons, i)) smoothed.periods[i] = seasons[i];
    }
    /* The filters put most of an error down to the level, and see a phase of the longer season too seldom to tell the
     * rest. A day's mean tells the level better, so the changes in the week's shape are followed around that. */
    if (smoothed.periods[0] && smoothed.periods[1])
        seasons_remove_changes(rest, span->count, smoothed.periods[1], smoothed.periods[0], seasonal, span->horizon);
    double evidence = filters_forecast(&smoothed, span->horizon, level, trend);
    for (size_t step = 0; step < horizon; step++)
        forecast[step] = from_scale(scale, level[step] + seasonal[step], trend[step]);
    return evidence;
}

/* In the span's units. */
static void average_scales(const Span *span, double *average) {
    SCOPED double *values = memory_alloc((size_t)span->count, sizeof *values);
    SCOPED double *forecasts = memory_alloc((size_t)SCALES * (size_t)span->horizon, sizeof *forecasts);
    for (int t = 0; t < span->count; t++)
        values[t] = span->values[t] / span->unit + span->offset;
    if (span->has_negative || span->is_intermittent) {
        forecast_on_scale(span, values, SCALE_PLAIN, average);
        return;
    }
    double jacobian = evidence_of_logarithms(values + span->first_smoothed, span->count - span->first_smoothed);
    double evidence[SCALES], most = -INFINITY, total = 0;
    for (Scale scale = 0; scale < SCALES; scale++) {
        evidence[scale] = forecast_on_scale(span, values, scale, forecasts + (size_t)scale * span->horizon) -
                          jacobian * scale / SCALE_LOGARITHM;
        most = fmax(most, evidence[scale]);
    }
    for (Scale scale = 0; scale < SCALES; scale++) {
        double weight = exp(SCALE_EVIDENCE_POWER * (evidence[scale] - most));
        vector_add_scaled(average, forecasts + (size_t)scale * span->horizon, weight, span->horizon);
        total += weight;
    }
    vector_scale(average, 1 / total, span->horizon);
}

static bool is_constant(const Span *span) {
    for (int t = 1; t < span->count; t++)
        if (!isnan(span->values[t]) && span->values[t] != span->values[0]) return false;
    return true;
}

static void forecast_open_steps(const SmoothingInput *input, int horizon, double *forecast) {
    Span span = find_span(input, horizon);
    if (span.unit == 0 || is_constant(&span)) {
        for (int step = 0; step < horizon; step++)
            forecast[step] = span.count > 0 ? span.values[0] : 0;
        return;
    }
    SCOPED double *average = memory_alloc((size_t)span.horizon, sizeof *average);
    average_scales(&span, average);
    double lowest = span.has_negative ? -DBL_MAX : 0;
    for (int step = 0; step < horizon; step++) {
        double value = (average[span.horizon - horizon + step] - span.offset) * span.unit;
        forecast[step] = fmin(fmax(value, lowest), DBL_MAX);
    }
}

/* Of the longest season that the filters follow and that has been seen often enough; 0 if there is none. */
static int period_of_closures(const SmoothingInput *input, int count) {
    int period = 0;
    for (int i = 0; i < input->season_count && is_followed(input->seasons, i); i++)
        if (input->seasons[i] <= count / ZEROS_TO_CLOSE) period = input->seasons[i];
    return period;
}

/* Steps at which the series is always 0 say nothing of its level. They are smoothed as gaps, and forecast as 0. */
void smoothing_forecast(const SmoothingInput *input, int horizon, double *forecast) {
    int count = (int)size_min(input->count, smoothing_history(input->seasons, input->season_count));
    SCOPED double *values = memory_alloc((size_t)count, sizeof *values);
    for (int t = 0; t < count; t++) {
        double value = input->values[input->count - count + t];
        values[t] = isfinite(value) ? value : NAN;
    }
    int period = period_of_closures(input, count);
    SCOPED bool *is_closed = memory_alloc((size_t)period, sizeof *is_closed);
    int latest = (int)size_min(count, FOLLOWED_CYCLES * size_max(period, 1));
    seasons_find_closed(values + count - latest, latest, period, is_closed);
    for (int step = 0; step < period; step++)
        for (int t = count + step - period; is_closed[step] && t >= 0; t -= period)
            values[t] = NAN;
    forecast_open_steps(&(SmoothingInput){values, count, input->seasons, input->season_count}, horizon, forecast);
    for (int step = 0; period > 0 && step < horizon; step++)
        if (is_closed[step % period]) forecast[step] = 0;
}
