/* Submission of a vertical job: what it cannot be, and what the parties' offers already rule out. */
#include "engine/base/memory.h"
#include "service/federation/vertical/keys.h"
#include "service/federation/vertical/own_job.h"
#include "service/federation/vertical/protocol.h"

enum { USUAL_MOST_PASSES = 50 };
/* For a row: its keys, its labels and Newton's vectors; and for a feature, its inputs in training and in scoring. */
enum { BYTES_PER_ROW = 300, BYTES_PER_CELL = 24 };

static void check_training(const Spec *spec, json_t *mistakes) {
    static const TrainingSpec NO_TRAINING;
    static const RegularizationSpec NO_REGULARIZATION;
    const TrainingSpec *training = spec->training ? spec->training : &NO_TRAINING;
    const RegularizationSpec *penalties = spec->regularization ? spec->regularization : &NO_REGULARIZATION;
    const struct {
        const char *pointer;
        bool is_given;
    } settings[] = {{"/optimizer", spec->optimizer},
                    {"/schedule", spec->schedule},
                    {"/training/batch_size", training->batch_size.rows.is_set},
                    {"/training/converge", training->converge},
                    {"/training/early_stopping", training->early_stopping},
                    {"/regularization/l1", penalties->l1 > 0},
                    {"/regularization/weight_decay", penalties->weight_decay},
                    {"/regularization/proximal", penalties->proximal},
                    {"/init", spec->init},
                    {"/frozen", spec->frozen.count > 0}};
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (settings[i].is_given)
            mistake_add(mistakes, settings[i].pointer,
                        "would do nothing: a vertical job goes to the optimum by Newton's method, on all its rows; it "
                        "takes regularization.l2, and training.epochs as the most passes");
    if (training->epochs.is_set && training->epochs.value == 0)
        mistake_add(mistakes, "/training/epochs", "must be at least 1 in a vertical job");
}

static void check_spec(FederatedJob job, json_t *mistakes) {
    const Spec *spec = job.spec;
    const char *model = spec->model->type->name;
    const ValidationSpec *validation = spec->validation;
    if (!spec->dataset) mistake_add(mistakes, "/dataset", "is required: in a vertical job it has the target");
    if (!spec->federated->key)
        mistake_add(mistakes, "/federated/key", "is required: the column that says who a row is");
    if (spec->federated->aggregation.is_set)
        mistake_add(mistakes, "/federated/aggregation", "would do nothing: a vertical job always uses Paillier");
    if (spec->federated->local_epochs != 1)
        mistake_add(mistakes, "/federated/local_epochs", "would do nothing: in a vertical job no party trains alone");
    if (!text_equals(model, "linear") && !text_equals(model, "auto"))
        mistake_add(mistakes, "/model/type", "must be \"linear\" in a vertical job");
    if (json_is_false(json_object_get(json_object_get(job.given, "model"), "fit_intercept")))
        mistake_add(mistakes, "/model/fit_intercept", "must be true, as parties measure their inputs from the median");
    if (spec_targets(spec).count != 1) mistake_add(mistakes, "/target", "must be one column in a vertical job");
    if (names_have(spec_targets(spec), spec->federated->key)) mistake_add(mistakes, "/federated/key", "is the target");
    if (spec->sequence) mistake_add(mistakes, "/sequence", "a vertical job makes no forecast");
    if (spec_ranks(spec) > 1) mistake_add(mistakes, "/distributed", "cannot go with \"federated\"");
    if (spec->device == DEVICE_CUDA) mistake_add(mistakes, "/device", "a vertical job trains on the CPU");
    if (validation && (validation->folds.is_set || validation->refit.value))
        mistake_add(mistakes, validation->folds.is_set ? "/validation/folds" : "/validation/refit",
                    "a vertical job trains one model; hold out a fraction, or with 0 none");
    if (spec->publish && spec->publish->if_better.is_set)
        mistake_add(mistakes, "/publish/if_better", "cannot compare vertical models, which each need their parties");
    check_training(spec, mistakes);
}

/* The task and the loss may have been left to the data. */
static void check_resolved(const json_t *spec, json_t *mistakes) {
    const char *task = json_text_at(spec, "task"), *loss = json_text_at(spec, "loss");
    if (text_equals(task, "multiclass") || text_equals(task, "multilabel"))
        mistake_add(mistakes, "/task", "is %s, and a vertical job takes two classes, a number or a count", task);
    else if (text_equals(task, "regression") && !text_equals(loss, "squared_error"))
        mistake_add(mistakes, "/loss", "must be \"squared_error\" in a vertical regression");
}

/* How many inputs its categories make shows only once the shared rows are known. */
static void check_offer(const Spec *spec, const json_t *offer, size_t party, Findings findings) {
    SCOPED_ARENA arena = {0};
    const json_t *listed = json_object_get(offer, "columns");
    Column *columns = arena_alloc(&arena, json_array_size(listed), sizeof *columns);
    int count = 0;
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const char *name = json_text_at(json_array_get(listed, i), "name");
        const char *type = json_text_at(json_array_get(listed, i), "type");
        bool is_one_input = text_equals(type, "number") || text_equals(type, "datetime");
        if (name) columns[count++] = (Column){name, is_one_input ? COLUMN_NUMBER : COLUMN_CATEGORY};
    }
    const Dataset *offered = dataset_of_columns(columns, count, 0, &arena);
    const char *fixed_key = json_text_at(offer, "key");
    const Column *key = dataset_match_column(offered, fixed_key ? fixed_key : spec->federated->key);
    int inputs = 0;
    for (const Column *column = columns; column < columns + count; column++)
        if (column != key) inputs += column->type == COLUMN_NUMBER ? 1 : 2;
    Pointer pointer = pointer_to_item("/federated/parties", party);
    if (!key && !fixed_key)
        mistake_add(findings.mistakes, pointer.text, "its share has no column \"%.200s\", and names no key of its own",
                    spec->federated->key);
    else if (inputs < 2)
        mistake_add(findings.mistakes, pointer.text,
                    "its share has fewer than two inputs beside the key, and the scores of one input would give its "
                    "values away");
    if (dataset_match_column(offered, spec_targets(spec).items[0]))
        warning_add(findings.warnings, "target_at_party",
                    "party %zu has a column that is named as the target; if it is the target, the model will only copy "
                    "it, so leave it out of that share's \"columns\"",
                    party + 1);
}

/* A party knows one row for each key, so a key's rows must not be on both sides of the split. */
static bool hold_out_by_key(OwnJob *own, Arena *arena, Error *error) {
    const OwnData *data = own->data;
    const ValidationSpec *given = own->job.spec->validation;
    Keys keys;
    if (!keys_read(&keys, data->key, data->dataset->rows, (KeyRules){true, true}, arena, error)) return false;
    bool is_decided = given && (given->dataset || given->group_column || given->time_column ||
                                (given->fraction.is_set && given->fraction.value == 0));
    if (is_decided || keys.count + keys.blank_rows == data->dataset->rows) return true;
    if (!given) json_object_set_new(own->spec, "validation", json_object());
    json_object_set_new(json_object_get(own->spec, "validation"), "group_column", json_string(data->key->name));
    return true;
}

static void restore_member(json_t *spec, const json_t *given, const char *key) {
    json_t *member = json_deep_copy(json_object_get(given, key));
    json_object_set_new(spec, key, member ? member : json_null());
}

/* The default penalty stays open, as it depends on the rows that turn out to be shared. */
static void make_vertical(json_t *spec, const OwnJob *own) {
    const Spec *given = own->job.spec;
    json_t *features = json_object_get(spec, "features");
    for (int64_t i = 0; i < own->score_columns.count; i++) {
        json_object_del(json_object_get(json_object_get(spec, "preprocessing"), "columns"),
                        own->score_columns.items[i]);
        json_array_remove(features, json_array_size(features) - 1);
    }
    if (json_array_size(features) == 0) {
        json_object_set_new(spec, "features", json_null());
        restore_member(spec, own->job.given, "ignore");
    }
    restore_member(spec, own->job.given, "federated");
    if (!given->regularization) json_object_set_new(spec, "regularization", json_null());
    bool has_epochs = given->training && given->training->epochs.is_set;
    int64_t passes = has_epochs ? size_min(given->training->epochs.value, VERTICAL_MOST_PASSES) : USUAL_MOST_PASSES;
    json_object_set_new(json_object_get(spec, "training"), "epochs", json_integer(passes));
    int64_t threads = given->threads.is_set ? given->threads.value : own->environment.default_threads;
    json_object_update_new(spec, json_pack("{s:n, s:n, s:I}", "optimizer", "schedule", "threads", (json_int_t)threads));
}

static void add_memory(json_t *resolved, const OwnJob *own, json_t *mistakes) {
    const json_t *spec = json_object_get(resolved, "spec");
    int64_t directions = own->score_columns.count * json_integer_at(json_object_get(spec, "training"), "epochs");
    int64_t row_bytes = BYTES_PER_ROW + directions * (int64_t)sizeof(double) +
                        BYTES_PER_CELL * (int64_t)json_array_size(json_object_get(spec, "features"));
    int64_t bytes = json_integer_at(resolved, "memory_bytes"), limit = own->environment.memory_limit;
    for (const OwnData *data = own->data; data < own->data + own->data_count; data++)
        bytes = size_add(bytes, size_multiply(data->dataset->rows, row_bytes));
    json_object_set_new(resolved, "memory_bytes", json_integer(bytes));
    if (limit && bytes > limit)
        mistake_add(mistakes, "/training/epochs", "the job needs %.3g GB of memory, and there is %.3g GB; allow fewer",
                    (double)bytes / 1e9, (double)limit / 1e9);
}

json_t *vertical_resolve(FederatedJob job, const json_t *offers, json_t *mistakes, Error *error) {
    SCOPED_ARENA arena = {0};
    Findings findings = {mistakes, arena_keep_json(&arena, json_array()), error};
    OwnJob own;
    check_spec(job, mistakes);
    if (json_array_size(mistakes) > 0 || !own_job_open(&own, job, &arena, findings)) return NULL;
    for (size_t i = 0; i < json_array_size(offers); i++)
        if (json_is_object(json_array_get(offers, i))) check_offer(job.spec, json_array_get(offers, i), i, findings);
    Error fault = {0};
    if (!hold_out_by_key(&own, &arena, &fault)) findings_blame(findings, "/federated/key", &fault);
    json_auto_t *resolved = error_is_set(error) ? NULL : job_resolve(own.spec, &own.environment, mistakes, error);
    if (!resolved) return NULL;
    check_resolved(json_object_get(resolved, "spec"), mistakes);
    make_vertical(json_object_get(resolved, "spec"), &own);
    add_memory(resolved, &own, mistakes);
    json_array_extend(json_object_get(resolved, "warnings"), findings.warnings);
    return json_array_size(mistakes) == 0 ? json_incref(resolved) : NULL;
}
