/* From the folds' models and results to the job's. */
#include "engine/base/memory.h"
#include "engine/job/checkpoint.h"
#include "engine/job/folds.h"

typedef struct {
    const CrossValidation *folds;
    const Choice *choice;
    const char *folder;
    Arena arena;
    FitResult result;
    Error *error;
} Joining;

static Path folder_of(const Joining *joining, int fold) {
    return fit_folder(joining->folder, joining->folds->fit_numbers[fold]);
}

/* Keeps the list of a fold's tensors, and its mapping, but not its header: with many folds that would be most of the
 * job's memory. */
static bool read_tensors(Joining *joining, int fold, TensorFile *tensors) {
    TensorFile *file = (TensorFile *)safetensors_open_in(
        &joining->arena, path_format("%s/" JOB_MODEL_FILE, folder_of(joining, fold).text).text, joining->error);
    if (!file) return false;
    for (Tensor *tensor = file->tensors; tensor < file->tensors + file->count; tensor++)
        tensor->name = arena_format(&joining->arena, "%s", tensor->name);
    json_decrefp(&file->header);
    *tensors = (TensorFile){.tensors = file->tensors, .count = file->count};
    return true;
}

/* The mean of linear models is a linear model, whose coefficients can still be read. */
static bool average_folds(Joining *joining, Member *member, TensorFile *tensors) {
    const Design *design = member->design;
    const VariableTable *table = &design->variables;
    double *sums = arena_try_alloc(&joining->arena, table->size, sizeof *sums, joining->error);
    void *weights = NULL;
    for (int fold = 0; sums && fold < member->fold_count; fold++) {
        if (!(weights = design->family->load(design, &tensors[fold], &joining->arena, joining->error))) return false;
        for (int64_t i = 0; i < table->size; i++)
            sums[i] += element_get(table->type, weights, i);
    }
    if (!weights) return false;
    for (int64_t i = 0; i < table->size; i++)
        element_set(table->type, weights, i, sums[i] / member->fold_count);
    if (design->family->explain) design->family->explain(design, weights, joining->result.summary);
    tensors[0] = design->family->save(design, weights, &joining->arena);
    member->fold_count = 1;
    return true;
}

static bool save_model(Joining *joining) {
    const Prepared *prepared = joining->choice->prepared;
    const Design *design = &joining->choice->design;
    TensorFile *tensors = arena_alloc(&joining->arena, (size_t)joining->folds->fold_count, sizeof *tensors);
    Member member = {design, 1, joining->folds->fold_count, tensors};
    for (int fold = 0; fold < member.fold_count; fold++)
        if (!read_tensors(joining, fold, &tensors[fold])) return false;
    if (design->family->averages_folds && !average_folds(joining, &member, tensors)) return false;
    json_auto_t *profiles = choice_profiles(joining->choice);
    return model_save(&member, 1, prepared->schema, profiles, path_format("%s/" JOB_MODEL_FILE, joining->folder).text,
                      joining->error);
}

static json_t *describe_folds(const CrossValidation *folds) {
    json_t *list = json_array();
    for (int fold = 0; fold < folds->fold_count; fold++) {
        json_t *entry = json_pack("{s:i, s:I}", "fold", fold + 1, "rows",
                                  (json_int_t)prepared_count_held(folds->choice.prepared, fold));
        json_object_update_new(entry, fit_result_to_json(&folds->results[fold]));
        json_object_del(entry, "importance");
        json_object_del(entry, "baseline");
        json_array_append_new(list, entry);
    }
    return list;
}

/* The folds tend to have the same troubles in other figures, so the first of each kind stands for them all. */
static void gather_warnings(Joining *joining) {
    const CrossValidation *folds = joining->folds;
    NameMap fold_by_code = {0};
    json_t *warning;
    size_t index;
    for (int fold = 0; fold < folds->fold_count; fold++) {
        json_array_foreach (folds->results[fold].warnings, index, warning) {
            const char *code = json_text_at(warning, "code");
            if (code) name_map_add(&fold_by_code, &joining->arena, code, fold);
            if (name_map_find(&fold_by_code, code) == fold) json_array_append(joining->result.warnings, warning);
        }
    }
    if (folds->fold_count < joining->choice->prepared->fold_count)
        warning_add(joining->result.warnings, "unfinished_folds",
                    "the job ended early, so the model and its scores are those of %d of its %d folds",
                    folds->fold_count, joining->choice->prepared->fold_count);
}

static void average_results(Joining *joining) {
    const CrossValidation *folds = joining->folds;
    FitResult *mean = &joining->result;
    json_auto_t *importances = json_array();
    mean->best_epoch = 0;
    mean->train_loss = mean->temperature = 0;
    json_object_set_new(mean->summary, "folds", json_integer(folds->fold_count));
    for (const FitResult *result = folds->results; result < folds->results + folds->fold_count; result++) {
        mean->epochs = size_max(mean->epochs, result->epochs);
        mean->train_loss += result->train_loss / folds->fold_count;
        json_array_append(importances, result->importance);
    }
    mean->importance = arena_keep_json(&joining->arena, importance_mean(importances));
}

bool fits_join(const Fits *fits, const Reporter *reporter, json_t **result, Error *error) {
    CrossValidation *folds = fits->winner;
    json_auto_t *summary = json_copy(folds->results[0].summary), *warnings = json_array();
    Joining joining = {folds, &folds->choice, fits->folder, .result = folds->results[folds->fold_count - 1], error};
    bool has_folds = folds->choice.prepared->fold_count > 0;
    joining.result.summary = summary;
    joining.result.warnings = warnings;
    if (fits->interruption) joining.result.stop_reason = fits->interruption;
    gather_warnings(&joining);
    if (has_folds) average_results(&joining);
    bool is_joined = save_model(&joining) && fits_score(fits, &joining.result, error);
    if (is_joined) {
        *result = job_result_to_json(&joining.result);
        if (has_folds) json_object_set_new(*result, "folds", describe_folds(folds));
        if (fits->regrouped) json_object_set_new(*result, "copies_kept_together", json_true());
        folds->summary = arena_keep_json(&folds->arena, json_incref(summary));
        folds->warnings = arena_keep_json(&folds->arena, json_incref(warnings));
        report_event(reporter, "summary", json_incref(summary));
        report_event(reporter, "warnings", json_incref(warnings));
    }
    arena_free(&joining.arena);
    return is_joined;
}
