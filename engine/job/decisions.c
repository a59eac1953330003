#include "engine/job/decisions.h"

#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/job/bootstrap.h"
#include "engine/job/review/review.h"
#include "engine/model/intervals.h"
#include "engine/model/model.h"

/* More would hardly change an interval. Several targets share them, down to the least. */
enum { MOST_RESIDUALS = 20000, LEAST_RESIDUALS = 2000 };

typedef struct {
    int32_t *rows;
    Residual *residuals; /* [target, capacity] */
    int64_t capacity, count;
} Sample;

/* It passes over a row that weighs nothing, or whose prediction has overflowed. */
static void add_residuals(Sample *sample, const HeldOut *held, int64_t index, double *outputs) {
    const Target *target = held->link->target;
    const Labels *labels = &held->examples->labels;
    int64_t row = row_set_at(held->rows, index);
    double *values = outputs + held->link->width, weight = labels_weight(labels, row);
    held_out_predict(held, index, outputs, values);
    for (int64_t k = 0; k < target->width; k++) {
        double error = labels->values[row * target->width + k] * target->spreads[k] + target->centers[k] - values[k];
        double scale = intervals_base_scale(held->link, outputs, values[k], k);
        if (weight < 1e-100 || !(fabs(error / scale) < 1e100)) return;
        sample->residuals[k * sample->capacity + sample->count] = (Residual){values[k], error, scale, weight};
    }
    sample->rows[sample->count++] = (int32_t)row;
}

static Sample draw_residuals(const HeldOut *held, Arena *arena) {
    int64_t width = held->link->target->width;
    Sample sample = {.capacity = size_min(held->rows.count, size_max(LEAST_RESIDUALS, MOST_RESIDUALS / width))};
    sample.rows = arena_alloc(arena, (size_t)sample.capacity, sizeof *sample.rows);
    sample.residuals = arena_alloc(arena, (size_t)(width * sample.capacity), sizeof *sample.residuals);
    double *outputs = arena_alloc(arena, (size_t)(held->link->width + width), sizeof *outputs);
    for (int64_t i = 0; i < sample.capacity; i++)
        add_residuals(&sample, held, random_of_stretch(0, i, sample.capacity, held->rows.count), outputs);
    uint64_t *units = arena_alloc(arena, (size_t)sample.capacity, sizeof *units);
    bootstrap_find_units(ensemble_choice(held->ensemble)->prepared, (RowSet){sample.rows, 0, sample.count}, units);
    for (int64_t i = 0; i < width * sample.capacity; i++)
        sample.residuals[i].unit = units[i % sample.capacity];
    return sample;
}

/* NULL if the model is to have none. */
static json_t *calibrate_intervals(const HeldOut *held) {
    const Prepared *prepared = ensemble_choice(held->ensemble)->prepared;
    const Target *target = &prepared->target;
    bool has_values = target->task == TASK_REGRESSION || target->task == TASK_COUNT;
    if (has_values && target_is_forecast(target)) return forecast_calibrate(held);
    if (!has_values || target->width > MOST_CALIBRATED_TARGETS) return NULL;
    SCOPED_ARENA arena = {0};
    Sample sample = draw_residuals(held, &arena);
    if (sample.count == 0) return NULL;
    Intervals intervals = {sample.count};
    for (int64_t k = 0; k < target->width; k++) {
        Residuals residuals = {held->examples->dataset,
                               prepared->spec.features,
                               {sample.rows, 0, sample.count},
                               sample.residuals + k * sample.capacity,
                               target->task == TASK_COUNT};
        Calibration *calibration = calibration_fit(residuals, &arena);
        calibration->is_never_negative =
            dataset_match_column(prepared_dataset(prepared), target->columns.items[k])->minimum >= 0 &&
            dataset_match_column(residuals.dataset, target->columns.items[k])->minimum >= 0;
        *ARENA_PUSH(&arena, intervals.targets.items, intervals.targets.count) = calibration;
    }
    return intervals_to_record(&intervals);
}

/* Parties keep their rows, and rows that the starting model has learnt from were never held out. */
static bool has_held_out_rows(const Prepared *prepared) {
    bool is_at_parties = prepared->is_sharded && !prepared->spec.validation->dataset;
    return prepared->first.validation.count > 0 && !is_at_parties && !prepared->is_unscored;
}

/* One shift would not suit series that each have their own scale. */
static bool settle(const Ensemble *scored, const Account *account, Target *target, TensorFile *review, Arena *arena,
                   Error *error) {
    HeldOut held;
    if (!held_out_open(&held, scored, arena, error) ||
        (target->decision && !threshold_choose(&held, account, &target->threshold, error)) ||
        (target->quantile > 0 && !target_reads_history(target) && !shift_quantiles(&held, account, arena, error)))
        return false;
    json_object_set_new(account->result, "held_out_predictions", json_integer(held.rows.count));
    json_auto_t *intervals = calibrate_intervals(&held);
    Path model = path_format("%s/" JOB_MODEL_FILE, scored->folder);
    Amendment amendment = {target->threshold, intervals, json_object_get(account->result, "shifts")};
    return ((!intervals && !target->decision && !amendment.shifts) || model_amend(model.text, amendment, error)) &&
           review_pack(review, &held, target, arena, error);
}

bool decisions_conclude(const Ensemble *scored, const Account *account, TensorFile *review, Arena *arena,
                        Error *error) {
    const Prepared *prepared = ensemble_choice(scored)->prepared;
    Target target = prepared->target;
    *review = (TensorFile){0};
    if (has_held_out_rows(prepared) && !settle(scored, account, &target, review, arena, error)) return false;
    if (!target.threshold.is_set) return true;
    json_object_set_new(account->result, "threshold", json_real(target.threshold.value));
    if (target.task == TASK_BINARY) threshold_restate_baseline(account);
    return true;
}
