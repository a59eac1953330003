/* The job's result and summary are those of its heaviest member, but for the scores, the importances and the
 * warnings, which are of them all. */
#include "engine/job/join.h"

#include "engine/base/memory.h"

static json_t *describe_folds(const Ensemble *ensemble, const Metrics *scores) {
    const CrossValidation *first = ensemble->members[0];
    json_t *list = json_array();
    for (int fold = 0; fold < ensemble->fold_count; fold++) {
        FitResult result = first->results[fold];
        result.validation = scores[fold];
        json_t *entry = json_pack("{s:i, s:I}", "fold", fold + 1, "rows",
                                  (json_int_t)prepared_count_held(first->choice.prepared, fold));
        json_object_update_new(entry, fit_result_to_json(&result));
        json_object_del(entry, "importance");
        json_object_del(entry, "baseline");
        json_array_append_new(list, entry);
    }
    return list;
}

/* The fits tend to have the same troubles in other figures, so the first of each kind stands for them all. */
static void gather_warnings(const Ensemble *ensemble, json_t *warnings) {
    SCOPED_ARENA arena = {0};
    NameMap fit_by_code = {0};
    json_t *warning;
    size_t index;
    for (int fit = 0; fit < ensemble->member_count * ensemble->fold_count; fit++) {
        const FitResult *result = &ensemble->members[fit / ensemble->fold_count]->results[fit % ensemble->fold_count];
        json_array_foreach (result->warnings, index, warning) {
            const char *code = json_text_at(warning, "code");
            if (code) name_map_add(&fit_by_code, &arena, code, fit);
            if (name_map_find(&fit_by_code, code) == fit) json_array_append(warnings, warning);
        }
    }
    int planned = ensemble_choice(ensemble)->prepared->fold_count;
    if (ensemble->fold_count < planned)
        warning_add(warnings, "unfinished_folds",
                    "the job ended early, so the model and its scores are those of %d of its %d folds",
                    ensemble->fold_count, planned);
}

static json_t *average_importances(const Ensemble *ensemble) {
    json_auto_t *lists = json_array();
    SCOPED double *weights = memory_alloc((size_t)ensemble->member_count * MOST_FOLDS, sizeof *weights);
    for (int i = 0; i < ensemble->member_count; i++) {
        for (int fold = 0; fold < ensemble->fold_count; fold++) {
            weights[json_array_size(lists)] = ensemble->members[i]->weight;
            json_array_append(lists, ensemble->members[i]->results[fold].importance);
        }
    }
    return importance_mean(lists, weights);
}

static void average_folds(const Ensemble *ensemble, FitResult *mean) {
    const FitResult *results = ensemble->members[0]->results;
    mean->best_epoch = 0;
    mean->train_loss = mean->temperature = 0;
    json_object_set_new(mean->summary, "folds", json_integer(ensemble->fold_count));
    for (const FitResult *result = results; result < results + ensemble->fold_count; result++) {
        mean->epochs = size_max(mean->epochs, result->epochs);
        mean->train_loss += result->train_loss / ensemble->fold_count;
    }
}

bool fits_join(const Fits *fits, Account *account, Error *error) {
    const Ensemble *ensemble = fits->ensemble;
    const CrossValidation *first = ensemble->members[0];
    bool has_folds = first->choice.prepared->fold_count > 0;
    FitResult result = first->results[ensemble->fold_count - 1];
    json_auto_t *importance = result.importance = average_importances(ensemble);
    result.summary = account->summary = json_copy(first->results->summary);
    result.warnings = account->warnings = json_array();
    if (fits->interruption) result.stop_reason = fits->interruption;
    gather_warnings(ensemble, result.warnings);
    if (has_folds) average_folds(ensemble, &result);
    if (ensemble->member_count > 1)
        result.temperature = first->choice.design.target->classes ? ensemble->temperature : 0;
    SCOPED Metrics *by_fold = memory_alloc((size_t)ensemble->fold_count, sizeof *by_fold);
    if (!ensemble_save(ensemble, 0, ensemble->fold_count, path_format("%s/" JOB_MODEL_FILE, ensemble->folder).text,
                       result.summary, error) ||
        !fits_score(fits, &result, by_fold, error))
        return false;
    account->result = job_result_to_json(&result);
    if (has_folds) json_object_set_new(account->result, "folds", describe_folds(ensemble, by_fold));
    if (fits->regrouped) json_object_set_new(account->result, "copies_kept_together", json_true());
    return true;
}
