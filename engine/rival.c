/* publish.if_better: the published model, scored as a job's own is. */
#include "engine/job.h"

#include "engine/base/memory.h"
#include "engine/setup/setup.h"

static const char *positive_text(const Target *target, NumberText *room) {
    return class_text(json_array_get(target->classes, (size_t)target->positive), room);
}

/* Scores compare only between models that answer the same question. The dataset tells which names mean one column. */
static bool check_same_question(const Setup *setup, const Target *theirs, const Dataset *dataset, Error *error) {
    const Target *ours = &setup->target;
    const char *metric = json_text_at(setup_section(setup, "publish"), "if_better");
    if (json_array_size(theirs->columns) != json_array_size(ours->columns))
        return error_set(error, ERROR_INVALID, "other_target", "that model predicts %zu column(s), and this one %zu",
                         json_array_size(theirs->columns), json_array_size(ours->columns));
    for (size_t i = 0; i < json_array_size(ours->columns); i++) {
        const char *their_name = json_string_value(json_array_get(theirs->columns, i));
        const char *our_name = json_string_value(json_array_get(ours->columns, i));
        if (dataset_match_column(dataset, their_name) != dataset_match_column(dataset, our_name))
            return error_set(error, ERROR_INVALID, "other_target",
                             "that model predicts \"%.200s\", and this one \"%.200s\"", their_name, our_name);
    }
    if (!metric_suits(metric, theirs->task) || (text_equals(metric, "f1") && theirs->task != ours->task))
        return error_set(error, ERROR_INVALID, "other_task", "that model's task is %s, and this one's is %s",
                         TASK_NAMES[theirs->task], TASK_NAMES[ours->task]);
    NumberText rooms[2];
    if (text_equals(metric, "f1") && ours->task == TASK_BINARY &&
        !text_equals(positive_text(theirs, &rooms[0]), positive_text(ours, &rooms[1])))
        return error_set(error, ERROR_INVALID, "other_task", "that model's f1 is of another positive class");
    return (target_is_forecast(theirs) == target_is_forecast(ours) &&
            theirs->sequence.horizon == ours->sequence.horizon) ||
           error_set(error, ERROR_INVALID, "other_horizon",
                     "that model does not predict as many rows ahead as this one");
}

/* A forecast is scored on windows, which go by their last rows. */
static json_t *evaluate_on_windows(const Setup *setup, const Model *rival, const Dataset *dataset, Error *error) {
    RowSet windows = setup->validation_rows;
    int32_t *ends = memory_try_alloc(windows.count, sizeof *ends, error);
    if (!ends) return NULL;
    for (int64_t i = 0; i < windows.count; i++)
        ends[i] = series_origin_of(setup->validation_table->series, row_set_at(windows, i));
    json_t *reply = model_evaluate_rows(rival, dataset, (RowSet){ends, 0, windows.count}, setup->lanes, error);
    free(ends);
    return reply;
}

static json_t *evaluate(Setup *setup, int finished_folds, const Model *rival, const Dataset *dataset, Error *error) {
    if (!check_same_question(setup, &rival->design.target, dataset, error)) return NULL;
    if (dataset->rows != table_as_opened(setup->validation_table)->rows) {
        error_set(error, ERROR_INVALID, "other_rows", "read that model's way, the dataset has another number of rows");
        return NULL;
    }
    if (setup->validation_table->series) return evaluate_on_windows(setup, rival, dataset, error);
    RowSet rows = setup->fold_count ? setup_rows_of_folds(setup, finished_folds) : setup->validation_rows;
    return model_evaluate_rows(rival, dataset, rows, setup->lanes, error);
}

/* The rival may have typed the columns otherwise, so the rows are read again its way. */
static Dataset *open_rows(const Setup *setup, const Model *rival, Error *error) {
    const JobEnvironment *environment = setup->environment;
    const json_t *owner = setup->other_table.dataset ? setup_section(setup, "validation") : setup->spec;
    Path folder;
    if (environment->find_dataset(environment->context, json_text_at(owner, "dataset"), &folder))
        return dataset_open_as(folder.text, model_schema(rival), environment->scratch_folder, error);
    error_set(error, ERROR_NOT_FOUND, "not_found", "the job's dataset is gone");
    return NULL;
}

json_t *job_evaluate_on_validation(const json_t *spec, int finished_folds, const JobEnvironment *environment,
                                   const char *model_file, Error *error) {
    json_auto_t *mistakes = json_array();
    Setup setup;
    Model *rival = setup_open(&setup, spec, environment, mistakes, error) ? model_load(model_file, error) : NULL;
    Dataset *dataset = rival && model_require_ours(rival, error) ? open_rows(&setup, rival, error) : NULL;
    /* The rows weigh as they do in the job's own score. */
    if (dataset) rival->design.target.weight_column = setup.target.weight_column;
    json_auto_t *reply = dataset ? evaluate(&setup, finished_folds, rival, dataset, error) : NULL;
    dataset_close(dataset);
    model_free(rival);
    setup_close(&setup);
    return json_incref(json_object_get(reply, "metrics"));
}

bool job_metric_is_better(const char *metric, double score, double than) {
    return metric_is_higher_better(metric) ? score > than : score < than;
}
