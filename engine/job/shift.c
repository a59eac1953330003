/* Shifting a quantile to where the held-out rows show it to be.
 *
 * A flexible model hugs its training rows, so its 0.9 quantile may be above only three new rows in four. Adding the
 * same quantile of the held-out errors mends that, and is the constant that lowers their loss the most. */
#include "engine/base/memory.h"
#include "engine/base/weighted.h"
#include "engine/job/decisions.h"

/* The standard errors by which the share must be off. Less may be luck, and a shift would only add noise. */
static const double CLEAR_ERRORS = 2;

/* The errors are standardised, as the outputs are. */
static double find_shift(Weighted *errors, int64_t count, double quantile) {
    double total = 0, squares = 0, below = 0, level = 0;
    for (const Weighted *error = errors; error < errors + count; error++) {
        if (!isfinite(error->value)) return 0;
        total += error->weight;
        squares += error->weight * error->weight;
        below += error->value < 0 ? error->weight : 0;
        level += error->value == 0 ? error->weight : 0;
    }
    double luck = CLEAR_ERRORS * sqrt(quantile * (1 - quantile) * squares);
    if (below + level >= quantile * total - luck && below <= quantile * total + luck) return 0;
    weighted_sort(errors, count);
    return weighted_quantile(errors, count, quantile);
}

/* NULL if none is needed. */
static double *find_shifts(const HeldOut *held, Arena *arena, Error *error) {
    const Labels *labels = &held->examples->labels;
    int64_t width = held->link->width, count = held->rows.count;
    SCOPED_ARENA own = {0};
    Weighted *errors = arena_try_alloc(&own, width * count, sizeof *errors, error);
    double *shifts = arena_alloc(arena, (size_t)width, sizeof *shifts);
    double *outputs = arena_alloc(&own, (size_t)width, sizeof *outputs);
    for (int64_t i = 0; errors && i < count; i++) {
        int64_t row = row_set_at(held->rows, i);
        held_out_get(held, i, outputs);
        for (int64_t k = 0; k < width; k++)
            errors[k * count + i] =
                (Weighted){labels->values[row * width + k] - outputs[k], labels_weight(labels, row)};
    }
    bool is_needed = false;
    for (int64_t k = 0; errors && k < width; k++) {
        shifts[k] = find_shift(errors + k * count, count, held->link->target->quantile);
        is_needed |= shifts[k] != 0;
    }
    return is_needed ? shifts : NULL;
}

static Scorer *score(const HeldOut *held, Arena *arena, Error *error) {
    Scorer *scorer = scorer_create(held->link, held->rows.count, arena, error);
    double *outputs = arena_alloc(arena, (size_t)held->link->width, sizeof *outputs);
    for (int64_t i = 0; scorer && i < held->rows.count; i++) {
        held_out_get(held, i, outputs);
        scorer_add(scorer, outputs, &held->examples->labels, row_set_at(held->rows, i));
    }
    return scorer;
}

/* They keep whatever correction they have. */
static void move_scores(json_t *scores, const Metrics *before, const Metrics *after) {
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        double moved =
            json_number_at(scores, METRIC_NAMES[metric]) + metrics_get(after, metric) - metrics_get(before, metric);
        if (!isnan(moved)) json_object_set_new(scores, METRIC_NAMES[metric], json_from_double(moved));
    }
}

bool shift_quantiles(HeldOut *held, const Account *account, Arena *arena, Error *error) {
    const Target *target = held->link->target;
    /* A model of unscaled values may end in an activation that bounds them. */
    bool is_scaled = target->centers[0] != 0 || target->spreads[0] != 1;
    const double *shifts = is_scaled && !target_is_forecast(target) ? find_shifts(held, arena, error) : NULL;
    if (!shifts) return !error_is_set(error);
    SCOPED_ARENA own = {0};
    Scorer *unshifted = score(held, &own, error);
    held->shifts = shifts;
    Scorer *shifted = score(held, &own, error);
    if (!unshifted || !shifted) return false;
    Metrics before = scorer_metrics(unshifted), after = scorer_metrics(shifted);
    move_scores(json_object_get(account->result, "validation"), &before, &after);
    move_scores(json_object_get(account->result, "uncorrected"), &before, &after);
    json_object_set_new(account->summary, "validation", scorer_details(shifted, 0));
    json_t *listed = json_array();
    for (int64_t k = 0; k < target->width; k++)
        json_array_append_new(listed, json_from_double(shifts[k] * target->spreads[k]));
    json_object_set_new(account->result, "shifts", listed);
    return true;
}
