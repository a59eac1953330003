#include "engine/job.h"

#include "engine/train/trainer.h"

json_t *job_resolve(const json_t *spec, const JobEnvironment *environment, json_t *mistakes, Error *error) {
    Setup setup;
    json_t *resolved = NULL;
    if (setup_open(&setup, spec, environment, mistakes, error)) {
        Summary summary = setup_summary(&setup);
        resolved = json_pack("{s:o, s:O, s:I, s:O}", "spec", spec_in_order(setup.spec), "summary", summary.json,
                             "memory_bytes", (json_int_t)setup.memory_bytes, "warnings", setup.warnings);
        summary_free(&summary);
    }
    setup_close(&setup);
    return resolved;
}

JobOutcome job_run(const json_t *spec, const JobEnvironment *environment, const char *folder,
                   const JobObserver *observer, Error *error) {
    json_auto_t *mistakes = json_array();
    Setup setup;
    JobOutcome outcome = JOB_FAILED;
    if (setup_open(&setup, spec, environment, mistakes, error)) {
        Trainer trainer;
        if (trainer_open(&trainer, &setup, folder, observer, error)) {
            outcome = trainer_run(&trainer);
            if (outcome == JOB_FAILED) trainer_report_last_steps(&trainer);
        }
        trainer_close(&trainer);
    }
    setup_close(&setup);
    return outcome;
}

/* The other model may have typed the columns otherwise, so the rows are read again its way. */
static json_t *evaluate_other_model(const Setup *setup, const Model *model, Error *error) {
    const JobEnvironment *environment = setup->environment;
    const json_t *owner = setup->other_table.dataset ? setup_section(setup, "validation") : setup->spec;
    Path folder;
    if (!environment->find_dataset(environment->context, json_text_at(owner, "dataset"), &folder)) {
        error_set(error, ERROR_NOT_FOUND, "not_found", "the job's dataset is gone");
        return NULL;
    }
    Dataset *dataset = dataset_open_as(folder.text, model_schema(model), environment->scratch_folder, error);
    if (dataset && dataset->rows != setup->validation_table->dataset->rows)
        error_set(error, ERROR_INVALID, "other_rows", "read that model's way, the dataset has another number of rows");
    json_auto_t *reply =
        error_is_set(error) ? NULL : model_evaluate_rows(model, dataset, setup->validation_rows, setup->lanes, error);
    dataset_close(dataset);
    return json_incref(json_object_get(reply, "metrics"));
}

json_t *job_evaluate_on_validation(const json_t *spec, const JobEnvironment *environment, const char *model_file,
                                   Error *error) {
    json_auto_t *mistakes = json_array();
    Setup setup;
    Model *model = setup_open(&setup, spec, environment, mistakes, error) ? model_load(model_file, error) : NULL;
    json_t *metrics = model && model_require_ours(model, error) ? evaluate_other_model(&setup, model, error) : NULL;
    model_free(model);
    setup_close(&setup);
    return metrics;
}

bool job_metric_is_better(const char *metric, double score, double than) {
    return metric_is_higher_better(metric) ? score > than : score < than;
}
