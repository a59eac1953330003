/* publish.if_better: the published model, scored as a job's own is. */
#include "engine/job/resolved.h"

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
    if (!metric_suits(metric, theirs->task) || (metric == METRIC_F1 && theirs->task != ours->task))
        return error_set(error, ERROR_INVALID, "other_task", "that model's task is %s, and this one's is %s",
                         TASK_NAMES[theirs->task], TASK_NAMES[ours->task]);
    NumberText rooms[2];
    if (metric == METRIC_F1 && ours->task == TASK_BINARY &&
        !text_equals(positive_text(theirs, &rooms[0]), positive_text(ours, &rooms[1])))
        return error_set(error, ERROR_INVALID, "other_task", "that model's f1 is of another positive class");
    return (target_is_forecast(theirs) == target_is_forecast(ours) &&
            theirs->sequence.horizon == ours->sequence.horizon) ||
           error_set(error, ERROR_INVALID, "other_horizon",
                     "that model does not predict as many rows ahead as this one");
}

/* A forecast is scored on windows, which go by their last rows. */
static bool list_rows(Job *job, int finished_folds, RowSet *rows) {
    const Series *series = job->prepared.first.validation_examples->series;
    if (!prepared_held_rows(&job->prepared, finished_folds, rows, &job->arena, job->findings.error)) return false;
    if (!series) return true;
    int32_t *ends = arena_try_alloc(&job->arena, rows->count, sizeof *ends, job->findings.error);
    for (int64_t i = 0; ends && i < rows->count; i++)
        ends[i] = series_origin_of(series, row_set_at(*rows, i));
    *rows = (RowSet){ends, 0, rows->count};
    return ends != NULL;
}

/* The rows weigh as they do in the job's own score. */
static json_t *evaluate(Job *job, int finished_folds, const Model *published, const Dataset *dataset, Error *error) {
    const Prepared *prepared = &job->prepared;
    RowSet rows;
    if (dataset->rows != prepared->first.validation_examples->as_uploaded->rows)
        error_set(error, ERROR_INVALID, "other_rows", "read that model's way, the dataset has another number of rows");
    if (!check_same_question(prepared, &published->target, dataset, error) || error_is_set(error) ||
        !list_rows(job, finished_folds, &rows))
        return NULL;
    return model_evaluate_rows(published, dataset, rows, prepared->target.weight_column,
                               (int)prepared->spec.threads.value, error);
}

/* That model may have typed the columns otherwise, so the rows are read again its way. */
static Dataset *open_rows(const Job *job, const Model *published, Error *error) {
    const JobEnvironment *environment = job->environment;
    const Spec *spec = &job->prepared.spec;
    Path folder;
    if (environment->find_dataset(environment->context,
                                  spec->validation->dataset ? spec->validation->dataset : spec->dataset, &folder))
        return dataset_open_as(folder.text, model_schema(published), environment->scratch_folder, error);
    error_set(error, ERROR_NOT_FOUND, "not_found", "the job's dataset is gone");
    return NULL;
}

/* It needs only the job's rows, so no encoder is fitted and no model is built. */
json_t *job_evaluate_on_validation(const json_t *spec, int finished_folds, const JobEnvironment *environment,
                                   const char *model_file, Error *error) {
    json_auto_t *mistakes = json_array();
    Job job;
    bool is_prepared =
        job_prepare(&job, spec, environment, environment->prepared_file, mistakes, error) && job_is_right(&job);
    Model *published = is_prepared ? model_load(model_file, error) : NULL;
    Dataset *dataset = published && model_require_ours(published, error) ? open_rows(&job, published, error) : NULL;
    json_auto_t *reply = dataset ? evaluate(&job, finished_folds, published, dataset, error) : NULL;
    dataset_close(dataset);
    model_free(published);
    arena_free(&job.arena);
    return json_incref(json_object_get(reply, "metrics"));
}

bool job_metric_is_better(const char *metric, double score, double than) {
    return metric_is_higher_better(choice_index(METRIC_NAMES, metric)) ? score > than : score < than;
}
