#include "engine/prepare/encoders/normal_scores.h"

#include <math.h>

enum { MOST_KNOTS = 256, BISECTIONS = 24 };
/* Knots are at least the first apart in score. No sample is long enough to reach the second. */
static const double KNOT_STEP = 0.25, MOST_SCORE = 8;

static double normal_cdf(double z) {
    return erfc(-z * M_SQRT1_2) / 2;
}

/* To three decimals, which keeps a wide table's records short. */
static double normal_quantile(double share) {
    double low = -MOST_SCORE, high = MOST_SCORE;
    for (int i = 0; i < BISECTIONS; i++) {
        double middle = (low + high) / 2;
        if (normal_cdf(middle) < share)
            low = middle;
        else
            high = middle;
    }
    return round(low * 1000) / 1000 + 0.0;
}

/* Equal values share their middle rank. */
void normal_scores_fit(const double *sample, int64_t count, json_t *record) {
    json_t *knots = json_array(), *scores = json_array();
    double due = 0;
    for (int64_t first = 0, end = 0; first < count; first = end) {
        while (end < count && sample[end] == sample[first])
            end++;
        double share = (double)(first + end) / 2 / (double)count;
        if (share < due && end < count) continue;
        double score = normal_quantile(share);
        json_array_append_new(knots, json_real(sample[first]));
        json_array_append_new(scores, json_real(score));
        due = normal_cdf(score + KNOT_STEP);
    }
    json_object_set_new(record, "knots", knots);
    json_object_set_new(record, "scores", scores);
}

bool normal_scores_open(NormalScores *map, const json_t *record, Arena *arena) {
    const json_t *listed_knots = json_object_get(record, "knots"), *listed_scores = json_object_get(record, "scores");
    size_t count = json_array_size(listed_knots);
    if (count == 1 || count > MOST_KNOTS || json_array_size(listed_scores) != count) return false;
    double *knots = arena_alloc(arena, count, sizeof *knots), *scores = arena_alloc(arena, count, sizeof *scores);
    for (size_t i = 0; i < count; i++) {
        knots[i] = json_number_value(json_array_get(listed_knots, i));
        scores[i] = json_number_value(json_array_get(listed_scores, i));
        if (fabs(scores[i]) > MOST_SCORE || (i > 0 && knots[i] <= knots[i - 1])) return false;
    }
    *map = (NormalScores){knots, scores, (int64_t)count};
    return true;
}

double normal_score(const NormalScores *map, double value) {
    double place = place_among_edges(map->knots, map->count - 1, value);
    int64_t knot = (int64_t)place;
    const double *score = &map->scores[knot];
    return knot + 1 < map->count ? score[0] + (place - (double)knot) * (score[1] - score[0]) : score[0];
}

/* The search has no branch on the value, which a processor would guess wrongly half the time. */
double place_among_edges(const double *edges, int64_t bins, double value) {
    if (value <= edges[0]) return 0;
    if (value >= edges[bins]) return (double)bins;
    int64_t low = 0;
    for (int64_t left = bins; left > 1; left -= left / 2)
        low += edges[low + left / 2] <= value ? left / 2 : 0;
    return (double)low + fmax(0, (value - edges[low]) / (edges[low + 1] - edges[low]));
}
