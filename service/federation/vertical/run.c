/* A vertical job in its worker: the intersection, the passes with their reports, and then the model.
 *
 * Its checkpoint is the parties' directions. All that it saves itself is how long each pass took. */
#include "engine/base/clock.h"
#include "engine/model.h"
#include "service/federation/vertical/own_job.h"
#include "service/federation/vertical/passes.h"

#include <math.h>

/* A pass that lowers the excess loss by less than this share of it is the last. */
static const double CONVERGED = 1e-5;

enum { LEAST_SHARED_KEYS = 2 * VERTICAL_LEAST_ROWS };

/* One session with the parties. */
typedef struct {
    Arena arena;
    OwnJob own;
    const char *folder;
    const JobObserver *observer;
    Intersection intersection;
    int64_t shared_keys;
    Passes passes;
    json_t *seconds; /* by pass, of earlier sessions too */
    double pass_began;
    const char *stop_reason;
    json_t *warnings;
    Error *error;
} Run;

/* It takes the value. */
static void report(const Run *run, const char *kind, json_t *value) {
    json_auto_t *event = json_pack("{s:s, s:o*}", "event", kind, kind, value);
    run->observer->report(run->observer->context, event);
}

static void warn_of_keys(const Run *run, const OwnData *data) {
    const char *whose = data == run->own.data ? "" : "validation ";
    int64_t blank = 0, unshared = 0;
    for (int64_t row = 0; row < data->dataset->rows; row++) {
        blank += data->shared_keys[row] == KEY_BLANK;
        unshared += data->shared_keys[row] == KEY_NOT_SHARED;
    }
    if (blank)
        warning_add(run->warnings, "blank_keys", "%lld %srow(s) have no key, and are left out", (long long)blank,
                    whose);
    if (unshared)
        warning_add(run->warnings, "unshared_keys",
                    "%lld of the %lld %srows have a key that some party lacks, and are left out", (long long)unshared,
                    (long long)data->dataset->rows, whose);
}

static bool count_shared_keys(Run *run) {
    const OwnData *data = run->own.data;
    uint8_t *is_counted = intersection_new_uses(&run->intersection);
    for (int64_t row = 0; row < data->dataset->rows; row++) {
        if (data->shared_keys[row] < 0) continue;
        run->shared_keys += !is_counted[data->shared_keys[row]];
        is_counted[data->shared_keys[row]] = true;
    }
    bool has_ambiguous = false;
    for (int i = 0; i < run->intersection.party_count; i++) {
        int64_t ambiguous = run->intersection.parties[i].ambiguous_keys;
        has_ambiguous |= ambiguous > 0;
        if (ambiguous > 0)
            warning_add(run->warnings, "ambiguous_keys",
                        "party %d has %lld key(s) in rows that differ, and leaves those out", i + 1,
                        (long long)ambiguous);
    }
    return run->shared_keys >= LEAST_SHARED_KEYS ||
           error_set(run->error, ERROR_INVALID, "too_few_shared_rows",
                     "all parties have only %lld of the keys in \"%.200s\", and training needs %d; %s",
                     (long long)run->shared_keys, data->key->name, LEAST_SHARED_KEYS,
                     has_ambiguous ? "a party must have one row for each key, and one has several that differ"
                                   : "see that all write their keys in the same way");
}

static bool intersect(Run *run) {
    OwnJob *own = &run->own;
    const Spec *spec = own->job.spec;
    KeyRules rules = {0};
    for (const OwnData *data = own->data; data < own->data + own->data_count; data++)
        key_rules_extend(&rules, data->key, data->dataset->rows);
    json_t *request = key_rules_to_json(rules);
    json_object_update_new(request, json_pack("{s:s, s:s}", "type", "offer_keys", "key", spec->federated->key));
    if (!intersection_open(&run->intersection, own->job.links, request, (int)spec->threads.value, &run->arena,
                           run->error))
        return false;
    for (OwnData *data = own->data; data < own->data + own->data_count; data++) {
        data->shared_keys = intersection_find(&run->intersection, data->key, data->dataset->rows, run->error);
        if (!data->shared_keys) return false;
        warn_of_keys(run, data);
    }
    bool has_enough = count_shared_keys(run);
    report(run, "warnings", json_incref(run->warnings));
    return has_enough;
}

/* The dataset that has one of a regression's rows. `row` becomes its row there. */
static OwnData *find_row(Run *run, const Regression *regression, int64_t *row) {
    bool is_training = *row < regression->training.count;
    *row = is_training ? row_set_at(regression->training, *row)
                       : row_set_at(regression->validation, *row - regression->training.count);
    return is_training ? run->own.data : own_validation_data(&run->own);
}

static double seconds_so_far(const Run *run) {
    double seconds = 0;
    for (int64_t pass = 0; pass < run->passes.count; pass++)
        seconds += json_number_value(json_array_get(run->seconds, (size_t)pass));
    return seconds;
}

static void report_progress(const Run *run) {
    const Passes *passes = &run->passes;
    double count = (double)passes->count, pass_seconds = seconds_so_far(run) / count;
    bool is_done = run->stop_reason != NULL;
    json_t *progress =
        json_pack("{s:f, s:I, s:I, s:I, s:o, s:o, s:o}", "fraction", is_done ? 1 : count / (double)passes->most_passes,
                  "epoch", (json_int_t)passes->count + !is_done, "epochs", (json_int_t)passes->most_passes, "step",
                  (json_int_t)passes->count, "samples_per_second",
                  json_from_double(round((double)passes->regression->training.count / pass_seconds)), "eta_seconds",
                  is_done ? json_real(0) : json_null(), "loss", json_from_float((float)passes->regression->loss));
    links_report_progress(run->own.job.links, progress);
}

static bool may_go_on(void *context) {
    Run *run = context;
    OptionalNumber limit = run->own.job.spec->max_runtime_seconds;
    JobCommand command = run->observer->command(run->observer->context, run->passes.count);
    if (command == JOB_SUSPEND) return error_set(run->error, ERROR_CONFLICT, LINKS_SUSPENDED, "the job was suspended");
    if (limit.is_set && seconds_so_far(run) + clock_seconds() - run->pass_began >= limit.value)
        run->stop_reason = "time_limit";
    else if (command == JOB_STOP)
        run->stop_reason = "stopped";
    return !run->stop_reason;
}

static Path seconds_file(const Run *run) {
    return path_format("%s/seconds", run->folder);
}

/* One that was replayed keeps the time that it first took. */
static bool record_pass(Run *run) {
    const Regression *regression = run->passes.regression;
    json_int_t pass = run->passes.count;
    if ((size_t)pass > json_array_size(run->seconds)) {
        json_array_append_new(run->seconds, json_from_float((float)(clock_seconds() - run->pass_began)));
        SCOPED char *text = json_to_text(run->seconds);
        if (!file_save(seconds_file(run).text, text, strlen(text), run->error)) return false;
    }
    run->pass_began = clock_seconds();
    json_t *validation = regression_validate(regression, run->error);
    if (!validation) return false;
    json_auto_t *loss = json_from_double(regression->loss);
    report(run, "steps", json_pack("[{s:I, s:O, s:n}]", "step", pass, "loss", loss, "learning_rate"));
    report(run, "epoch",
           json_pack("{s:I, s:I, s:O, s:n, s:{s:O}, s:o}", "epoch", pass, "step", pass, "seconds",
                     json_array_get(run->seconds, (size_t)pass - 1), "learning_rate", "train", "loss", loss,
                     "validation", validation));
    return true;
}

static bool begin_passes(Run *run) {
    const Spec *spec = run->own.job.spec;
    Error fault = {0};
    Regression *regression = regression_open(run->own.spec, &run->own.environment, &run->arena, &fault);
    if (!regression) return error_set(run->error, fault.kind, fault.code, "among the shared rows: %s", fault.detail);
    int32_t *keys = arena_try_alloc(&run->arena, regression->inputs.rows, sizeof *keys, run->error);
    if (!keys) return false;
    for (int64_t i = 0; i < regression->inputs.rows; i++) {
        int64_t row = i;
        const OwnData *data = find_row(run, regression, &row);
        keys[i] = data->shared_keys[row];
    }
    run->passes = (Passes){&run->intersection,           regression, keys, spec->training->epochs.value,
                           spec->regularization != NULL, may_go_on,  run};
    json_t *seconds = arena_keep_json(&run->arena, json_load_file(seconds_file(run).text, 0, NULL));
    run->seconds = json_is_array(seconds) ? seconds : arena_keep_json(&run->arena, json_array());
    return passes_begin(&run->passes, run->error);
}

static bool take_passes(Run *run) {
    Passes *passes = &run->passes;
    report(run, "start", NULL);
    while (!run->stop_reason) {
        report_progress(run);
        double before = passes->regression->excess;
        if (!passes_take_one(passes, run->error) || !record_pass(run)) break;
        if (!passes_have_more(passes) || before - passes->regression->excess <= CONVERGED * before)
            run->stop_reason = "converged";
        else if (passes->count == passes->most_passes)
            run->stop_reason = "epochs";
    }
    return !error_is_set(run->error) && passes_finish(passes, run->error);
}

/* The engine standardises the columns of scores, which their coefficients and the intercept undo. */
static json_t *settle_variables(Run *run) {
    const Regression *trained = run->passes.regression;
    Names score_columns = run->own.score_columns;
    for (int64_t i = 0; i < trained->inputs.rows; i++) {
        int64_t row = i;
        OwnData *data = find_row(run, trained, &row);
        for (int party = 0; party < score_columns.count; party++)
            data->scores[party][row] = passes_score(&run->passes, party, i);
    }
    SCOPED_ARENA arena = {0};
    Regression *settled = regression_open(run->own.spec, &run->own.environment, &arena, run->error);
    if (!settled) return NULL;
    memcpy(settled->coefficients, trained->coefficients, (size_t)settled->inputs.count * sizeof(double));
    for (int64_t k = 0; k < settled->intercept; k++) {
        const Input *input = &settled->inputs.items[k];
        if (!names_have(score_columns, input->column)) continue;
        settled->coefficients[k] = input->spread;
        settled->coefficients[settled->intercept] += input->center;
    }
    return regression_variables(settled);
}

static void pass_on_findings(void *context, const json_t *event) {
    const Run *run = context;
    if (json_object_get(event, "summary")) run->observer->report(run->observer->context, event);
    if (!json_object_get(event, "warnings")) return;
    json_t *warnings = json_copy(run->warnings);
    json_array_extend(warnings, json_object_get(event, "warnings"));
    report(run, "warnings", warnings);
}

/* The parties have their parts by now, so nothing stops the rest. */
static JobCommand always_go_on(void *context, int64_t finished_epochs) {
    (void)context, (void)finished_epochs;
    return JOB_GO_ON;
}

/* One epoch of an ordinary job, in which no weight moves, scores the model and saves it as any other. */
static bool save_model(Run *run, json_t *finished) {
    const OwnJob *own = &run->own;
    json_t *variables = settle_variables(run);
    if (!variables) return false;
    json_auto_t *spec = json_copy(own->spec);
    json_object_update_new(spec,
                           json_pack("{s:{s:o}, s:{s:s, s:{s:i}}, s:{s:i, s:s}, s:n, s:n}", "init", "variables",
                                     variables, "optimizer", "type", "sgd", "lr_multipliers", "linear", 0, "training",
                                     "epochs", 1, "batch_size", "full", "regularization", "max_runtime_seconds"));
    json_auto_t *lookup = json_pack("{s:s, s:o, s:s}", "key", own->data->key->name, "columns",
                                    names_to_json(own->score_columns), "job", links_job(own->job.links));
    json_auto_t *key_schema = dataset_column_schema(own->data->dataset, own->data->key);
    JobObserver observer = {run, pass_on_findings, always_go_on};
    return job_run(spec, &own->environment, run->folder, &observer, finished, run->error) == JOB_SUCCEEDED &&
           model_add_lookup(path_format("%s/" JOB_MODEL_FILE, run->folder).text, lookup, key_schema, run->error);
}

static void describe_result(const Run *run, json_t *finished) {
    json_object_update_new(json_object_get(finished, "result"),
                           json_pack("{s:s, s:{s:o}, s:I, s:I}", "stop_reason", run->stop_reason, "train", "loss",
                                     json_from_double(run->passes.regression->loss), "epochs",
                                     (json_int_t)run->passes.count, "shared_rows", (json_int_t)run->shared_keys));
    json_t *spec = json_copy((json_t *)run->own.job.given);
    json_object_set_new(spec, "regularization", json_pack("{s:f}", "l2", run->passes.regression->l2));
    json_object_set_new(finished, "spec", spec);
}

static bool run_session(FederatedJob job, const char *folder, const JobObserver *observer, json_t *finished,
                        Error *error) {
    Run run = {.folder = folder, .observer = observer, .pass_began = clock_seconds(), .error = error};
    run.warnings = arena_keep_json(&run.arena, json_array());
    json_auto_t *mistakes = json_array();
    bool is_open = own_job_open(&run.own, job, &run.arena, (Findings){mistakes, .error = error});
    if (json_array_size(mistakes) > 0)
        error_set(error, ERROR_INVALID, "invalid_spec", "%s", json_text_at(json_array_get(mistakes, 0), "detail"));
    bool is_done = is_open && intersect(&run) && begin_passes(&run) && take_passes(&run) && save_model(&run, finished);
    if (is_done) {
        report_progress(&run);
        describe_result(&run, finished);
    }
    arena_free(&run.arena);
    return is_done;
}

JobOutcome vertical_run(FederatedJob job, const char *folder, const JobObserver *observer, json_t *finished,
                        Error *error) {
    while (!run_session(job, folder, observer, finished, error)) {
        if (!text_equals(error->code, PARTY_IS_NEW)) return JOB_FAILED;
        *error = (Error){0};
        if (observer->command(observer->context, 0) == JOB_SUSPEND) return JOB_SUSPENDED;
    }
    return JOB_SUCCEEDED;
}
