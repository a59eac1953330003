/* A model that was trained on a broken export wins any comparison on that export's rows, since the live model is wrong
 * about them. So it is the live model's failing that gives the export away.
 *
 * An honest table also grows and drifts, and must never be held back for it. So each sign here is a gross one. */
#include "engine/base/memory.h"
#include "engine/job/live.h"

/* A far fall loses this share of the model's lead over the baseline. It also takes so much from a score between 0 and
 * 1, or adds this share to an error, so that a model with hardly any lead is not judged by that. */
static const double LOST_LEAD = 0.5, LEAST_SCORE_FALL = 0.1, LEAST_ERROR_RISE = 0.5;
/* Chance gets this far on one night in 700. */
static const double STANDARD_ERRORS = 3;
/* A feature that the model relies on has this share of its loss and of all the features' importance. On few rows it
 * needs more, as chance gives any feature up to the second over their root. */
static const double LEAST_IMPORTANCE = 0.02, CHANCE_IMPORTANCE = 0.6;

enum { BATCHES = 10 };

/* Where importance was not measured, a model with a record is left to its scores, unless it has only one feature. */
static bool is_relied_on(const TrackRecord *record, const Features *features, const char *column) {
    if (!record->importance) return record->rows == 0 || features->encoder_count == 1;
    double own = 0, total = 0;
    for (size_t i = 0; i < json_array_size(record->importance); i++) {
        const json_t *entry = json_array_get(record->importance, i);
        total += fmax(0, json_number_at(entry, "importance"));
        if (text_equals(json_text_at(entry, "column"), column)) own = json_number_at(entry, "importance");
    }
    double share = fmax(LEAST_IMPORTANCE, CHANCE_IMPORTANCE / sqrt((double)record->rows));
    return own > share * fabs(metrics_get(&record->scores, METRIC_LOSS)) && own > LEAST_IMPORTANCE * total;
}

static const char *describe_change(const LiveModel *live, int encoder, const Column *column) {
    if (!column) return "is gone";
    int64_t rows = live->table->rows, earlier_rows = live->provenance.table_rows;
    double growth = earlier_rows ? (double)rows / (double)earlier_rows : 1;
    bool is_time = text_equals(column->name, live->job->prepared.spec.validation->time_column);
    switch (drift_find_gross(&live->model->profiles, encoder, column, rows, growth)) {
    case GROSS_EMPTIED: return "has lost most of its values";
    case GROSS_CONSTANT: return "has only one value";
    case GROSS_MOVED: return is_time ? NULL : "has moved far from the values that it had";
    default: return NULL;
    }
}

const char *broken_feature(const LiveModel *live) {
    const TrackRecord *record = &live->provenance.record;
    const Features *features = &live->model->members->design->features;
    if (record->rows > 0 && record->rows < LEAST_COMPARED_ROWS) return NULL;
    for (int i = 0; i < features->encoder_count; i++) {
        const char *name = features->encoders[i].column;
        const char *change = describe_change(live, i, dataset_match_column(live->table, name));
        if (change && is_relied_on(record, features, name))
            return arena_format(&live->job->arena, "\"%.200s\", which the live model relies on, %s", name, change);
    }
    return NULL;
}

/* A forecast's neighbouring windows err alike, so its batches are stretches. A table's are dealt, as it may be sorted.
 */
static RowSet take_batch(const LiveModel *live, RowSet rows, int batch, int32_t *list) {
    int64_t first = rows.count * batch / BATCHES, count = 0;
    if (live->job->prepared.kind == DATA_SERIES)
        return row_set_part(rows, first, rows.count * (batch + 1) / BATCHES - first);
    for (int64_t i = batch; i < rows.count; i += BATCHES)
        list[count++] = (int32_t)row_set_at(rows, i);
    return (RowSet){list, 0, count};
}

/* By batch means. NaN if the rows are too few. */
static double measure_standard_error(const LiveModel *live, RowSet rows, Metric metric) {
    int32_t *list = arena_try_alloc(&live->job->arena, rows.count / BATCHES + 1, sizeof *list, &(Error){0});
    double count = 0, mean = 0, variation = 0;
    for (int batch = 0; list && rows.count >= BATCHES && batch < BATCHES; batch++) {
        Metrics metrics = {0};
        live_score(live, take_batch(live, rows, batch, list), &metrics, &(Error){0});
        double score = metrics_get(&metrics, metric), from_mean = score - mean;
        if (isnan(score)) continue;
        mean += from_mean / ++count;
        variation += from_mean * (score - mean);
    }
    return count > 1 ? sqrt(variation / (count - 1) / count) : NAN;
}

static bool is_far_below(const TrackRecord *record, Metric metric, double score, double baseline) {
    double recorded = metrics_get(&record->scores, metric), recorded_baseline = metrics_get(&record->baseline, metric);
    double fall = metric_fall(metric, score, recorded), lead = metric_fall(metric, recorded_baseline, recorded);
    if (!(fall > LOST_LEAD * lead)) return false;
    if (metric_is_higher_better(metric)) return fall > LEAST_SCORE_FALL;
    /* Errors grow with a target that does, and then the baseline's do too. */
    double skill = 1 - score / baseline, recorded_skill = lead / recorded_baseline;
    return fall > LEAST_ERROR_RISE * recorded && !(skill >= recorded_skill - LOST_LEAD * fabs(recorded_skill));
}

/* Whatever the job's own metric: log loss falls for mere overconfidence, and squared errors for one wild row. */
const char *broken_scores(const LiveModel *live, RowSet rows, const Metrics *scores, const Metrics *baseline) {
    static const Metric WATCHED[] = {METRIC_AUC, METRIC_ACCURACY, METRIC_MAE};
    const TrackRecord *record = &live->provenance.record;
    for (size_t i = 0; i < COUNT_OF(WATCHED) && record->rows >= LEAST_COMPARED_ROWS; i++) {
        Metric metric = WATCHED[i];
        double score = metrics_get(scores, metric), recorded = metrics_get(&record->scores, metric);
        if (!is_far_below(record, metric, score, metrics_get(baseline, metric))) continue;
        double error = error_of_difference(record, metric, measure_standard_error(live, rows, metric), rows.count);
        if (metric_fall(metric, score, recorded) > STANDARD_ERRORS * error)
            return arena_format(&live->job->arena,
                                "the live model's %s is %.4g on %lld of its rows, far from the %.4g on its record",
                                METRIC_NAMES[metric], score, (long long)rows.count, recorded);
    }
    return NULL;
}
