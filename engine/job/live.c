#include "engine/job/live.h"

#include "engine/base/memory.h"

static const char *positive_text(const Target *target, NumberText *room) {
    return class_text(json_array_get(target->classes, (size_t)target->positive), room);
}

/* Scores compare only between models that answer the same question. The dataset tells which names mean one column. */
static bool check_same_question(const Prepared *prepared, const Target *theirs, const Dataset *dataset, Error *error) {
    const Target *ours = &prepared->target;
    Metric metric = prepared->spec.publish->if_better.value;
    if (theirs->columns.count != ours->columns.count)
        return error_set(error, ERROR_INVALID, "other_target", "that model predicts %d column(s), and this one %d",
                         (int)theirs->columns.count, (int)ours->columns.count);
    for (int64_t i = 0; i < ours->columns.count; i++) {
        const char *their_name = theirs->columns.items[i], *our_name = ours->columns.items[i];
        if (dataset_match_column(dataset, their_name) != dataset_match_column(dataset, our_name))
            return error_set(error, ERROR_INVALID, "other_target",
                             "that model predicts \"%.200s\", and this one \"%.200s\"", their_name, our_name);
    }
    bool needs_same_task = metric == METRIC_F1 || theirs->label_names || ours->label_names;
    if (!metric_suits(metric, theirs->task) || (needs_same_task && theirs->task != ours->task))
        return error_set(error, ERROR_INVALID, "other_task", "that model's task is %s, and this one's is %s",
                         TASK_NAMES[theirs->task], TASK_NAMES[ours->task]);
    NumberText rooms[2];
    bool is_of_positive = metric == METRIC_F1 || metric == METRIC_PRECISION || metric == METRIC_RECALL ||
                          metric == METRIC_AVERAGE_PRECISION;
    if (metric == METRIC_QUANTILE_LOSS && theirs->quantile != ours->quantile)
        return error_set(error, ERROR_INVALID, "other_task", "that model does not predict the quantile %g",
                         ours->quantile);
    if (is_of_positive && ours->task == TASK_BINARY &&
        !text_equals(positive_text(theirs, &rooms[0]), positive_text(ours, &rooms[1])))
        return error_set(error, ERROR_INVALID, "other_task", "that model's %s is of another positive class",
                         METRIC_NAMES[metric]);
    return (target_is_forecast(theirs) == target_is_forecast(ours) &&
            theirs->sequence.horizon == ours->sequence.horizon) ||
           error_set(error, ERROR_INVALID, "other_horizon",
                     "that model does not predict as many rows ahead as this one");
}

static void release_model(void *model) {
    model_free(model);
}

static void release_dataset(void *dataset) {
    dataset_close(dataset);
}

/* That model may have typed the columns otherwise, so the rows are read again its way. */
static const Dataset *read_again(const LiveModel *live, const char *id, const Examples *examples) {
    const JobEnvironment *environment = live->job->environment;
    Error *error = live->job->findings.error;
    Path folder;
    if (!environment->find_dataset(environment->context, id, &folder)) {
        error_set(error, ERROR_NOT_FOUND, "not_found", "the job's dataset is gone");
        return NULL;
    }
    Dataset *dataset = dataset_open_as(folder.text, model_schema(live->model), environment->scratch_folder, error);
    arena_defer(&live->job->arena, release_dataset, dataset);
    if (dataset && dataset->rows != examples->as_uploaded->rows)
        error_set(error, ERROR_INVALID, "other_rows", "read that model's way, the dataset has another number of rows");
    return error_is_set(error) ? NULL : dataset;
}

/* A federated job has no table but its validation dataset. */
static bool read_datasets(LiveModel *live) {
    const Prepared *prepared = &live->job->prepared;
    const char *table = prepared->spec.dataset, *validation = prepared->spec.validation->dataset;
    if (table && !(live->table = read_again(live, table, prepared->first.examples))) return false;
    live->validation = validation ? read_again(live, validation, prepared->first.validation_examples) : live->table;
    if (!table) live->table = live->validation;
    return live->validation != NULL;
}

bool live_open(LiveModel *live, Job *job, const char *model_file, const json_t *old_result) {
    Error *error = job->findings.error;
    Model *model = model_load(model_file, error);
    arena_defer(&job->arena, release_model, model);
    *live = (LiveModel){job, model};
    if (!model || !model_require_ours(model, error) ||
        !provenance_load(&live->provenance, model_file, &job->arena, error) || !read_datasets(live))
        return false;
    if (!live->provenance.record.rows) live->provenance.record = track_record_of(old_result);
    return check_same_question(&job->prepared, &model->target, live->validation, error);
}

/* The model cannot be scored on a class that it lacks, but it is wrong there. It is taken to give such a row the
 * probability of something that never came up in as many rows. */
static void count_as_wrong(Metrics *metrics, double scored, double rows) {
    static const Metric SHARES[] = {METRIC_ACCURACY,         METRIC_BALANCED_ACCURACY, METRIC_F1,
                                    METRIC_MACRO_F1,         METRIC_PRECISION,         METRIC_RECALL,
                                    METRIC_AVERAGE_PRECISION};
    double share = scored / rows;
    for (size_t i = 0; i < COUNT_OF(SHARES); i++)
        metrics->values[SHARES[i]] *= share;
    metrics->values[METRIC_LOG_LOSS] = share * metrics->values[METRIC_LOG_LOSS] + (1 - share) * log(rows + 2);
}

bool live_score(const LiveModel *live, RowSet rows, Metrics *metrics, Error *error) {
    const Prepared *prepared = &live->job->prepared;
    const Series *series = prepared->first.validation_examples->series;
    if (series) { /* its windows go by their last rows */
        int32_t *ends = arena_try_alloc(&live->job->arena, rows.count, sizeof *ends, error);
        if (!ends) return false;
        for (int64_t i = 0; i < rows.count; i++)
            ends[i] = series_source_of(series, row_set_at(rows, i));
        rows = (RowSet){ends, 0, rows.count};
    }
    json_auto_t *reply = model_evaluate_rows(live->model, live->validation, rows, prepared->target.weight_column,
                                             (int)prepared->spec.threads.value, error);
    *metrics = metrics_from_json(json_object_get(reply, "metrics"));
    if (reply && target_outcomes(&live->model->target) && !series)
        count_as_wrong(metrics, (double)json_integer_at(reply, "rows"), (double)rows.count);
    return reply != NULL;
}
