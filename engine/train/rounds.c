/* Which rounds a job has: each candidate trains on the first folds, and the one with the least loss on the rest. */
#include "engine/train/rounds.h"

#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/train/history.h"

#include <math.h>

/* So many held-out rows are enough to tell candidates apart. */
enum { TRIAL_ROWS = 3000 };

typedef struct {
    const char *name; /* NULL if the job compares none */
    Setup *setup;
    json_t *records; /* by fold */
} Contender;

static int count_folds(const Setup *setup) {
    return (int)size_max(1, setup->fold_count);
}

static JobOutcome train_folds(Rounds *rounds, Contender contender, int end) {
    JobOutcome outcome = JOB_SUCCEEDED;
    for (int fold = (int)json_array_size(contender.records);
         fold < end && outcome == JOB_SUCCEEDED && !rounds->interruption; fold++)
        outcome = setup_enter_fold(contender.setup, fold)
                      ? round_run(rounds, contender.setup, contender.name, contender.records)
                      : JOB_FAILED;
    return outcome;
}

/* A fold whose rows all weigh 0 has no metrics, which its baseline shows. */
static double held_out_loss(const json_t *records) {
    double sum = 0, rows = 0;
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i), *result = json_object_get(record, "result");
        if (isnan(json_number_at(json_object_get(result, "baseline"), "loss"))) continue;
        sum += json_number_at(record, "rows") * json_number_at(json_object_get(result, "validation"), "loss");
        rows += json_number_at(record, "rows");
    }
    return sum / rows;
}

/* Adds a row to `scores` for each candidate that finishes its trial. Until one has, the first is the best. */
static JobOutcome compare(Rounds *rounds, const json_t *spec, Contender *contenders, int trial_folds, json_t *scores,
                          Contender **best) {
    const Setup *first = contenders[0].setup;
    double least = INFINITY;
    for (size_t i = 0; i < json_array_size(first->candidates) && !rounds->interruption; i++) {
        Contender *contender = &contenders[i];
        contender->name = json_string_value(json_array_get(first->candidates, i));
        if (i > 0 && !setup_open_candidate(contender->setup, spec, first, i)) return JOB_FAILED;
        JobOutcome outcome = train_folds(rounds, *contender, trial_folds);
        if (outcome != JOB_SUCCEEDED || rounds->interruption) return outcome;
        double loss = held_out_loss(contender->records);
        json_array_append_new(scores, json_pack("{s:s, s:o}", "name", contender->name, "loss", json_from_double(loss)));
        if (loss < least) *best = contender;
        least = fmin(least, loss);
    }
    return JOB_SUCCEEDED;
}

/* A model that was cut short would only spoil the mean of finished ones. */
static void drop_unfinished(const Rounds *rounds, json_t *records) {
    size_t count = json_array_size(records);
    if (rounds->interruption && count > 1 &&
        json_integer_at(json_array_get(records, count - 1), "round") == rounds->finished)
        json_array_remove(records, count - 1);
}

/* The last round need not be the winner's, and the ended job shows this for good. */
static void report_last_progress(Rounds *rounds, Contender best) {
    size_t folds = json_array_size(best.records);
    json_t *progress = json_deep_copy(json_object_get(json_array_get(best.records, folds - 1), "progress"));
    json_object_update_new(progress, json_pack("{s:f, s:f, s:I, s:s*}", "fraction", 1.0, "eta_seconds", 0.0, "step",
                                               (json_int_t)rounds->steps, "candidate", best.name));
    if (best.setup->fold_count) json_object_set_new(progress, "fold", json_integer((json_int_t)folds));
    observer_report(rounds->observer, "progress", progress);
}

static bool finish(Rounds *rounds, Contender best, json_t *scores) {
    drop_unfinished(rounds, best.records);
    json_t *result = rounds_join(rounds, best.setup, best.records);
    if (!result) return false;
    if (rounds->interruption) json_object_set_new(result, "stop_reason", json_string(rounds->interruption));
    if (best.name)
        json_object_update_new(result, json_pack("{s:s, s:O}", "candidate", best.name, "candidates", scores));
    report_last_progress(rounds, best);
    observer_report_result(rounds->observer, result, spec_in_order(best.setup->spec));
    return true;
}

static JobOutcome run_contenders(Rounds *rounds, const json_t *spec, Contender *contenders, int count) {
    const Setup *first = contenders[0].setup;
    int folds = count_folds(first);
    int trial_folds = (int)size_min(folds, size_divide_up(TRIAL_ROWS, size_max(1, first->validation_rows.count)));
    rounds->planned = folds + (count - 1) * trial_folds;
    json_auto_t *scores = json_array();
    Contender *best = contenders;
    JobOutcome outcome = count > 1 ? compare(rounds, spec, contenders, trial_folds, scores, &best) : JOB_SUCCEEDED;
    if (outcome == JOB_SUCCEEDED) outcome = train_folds(rounds, *best, folds);
    return outcome != JOB_SUCCEEDED || finish(rounds, *best, scores) ? outcome : JOB_FAILED;
}

JobOutcome rounds_run(const json_t *spec, Setup *setup, const char *folder, const JobObserver *observer) {
    Rounds rounds = {folder, observer, setup->error, .began = clock_seconds(),
                     .time_limit = json_number_at(setup->spec, "max_runtime_seconds")};
    int count = (int)size_max(1, (int64_t)json_array_size(setup->candidates));
    Setup *others = memory_alloc((size_t)count, sizeof *others);
    Contender *contenders = memory_alloc((size_t)count, sizeof *contenders);
    for (int i = 0; i < count; i++)
        contenders[i] = (Contender){.setup = i == 0 ? setup : &others[i - 1], .records = json_array()};
    observer_report(observer, "start", NULL);
    JobOutcome outcome = run_contenders(&rounds, spec, contenders, count);
    for (int i = 0; i < count; i++) {
        json_decref(contenders[i].records);
        setup_close(&others[i]);
    }
    free(contenders);
    free(others);
    return outcome;
}
