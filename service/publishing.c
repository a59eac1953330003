#include "service/publishing.h"

#include "engine/base/json.h"
#include "engine/base/text.h"
#include "store/models.h"

#include <math.h>

/* The name may have moved since the last call, which makes that verdict useless. */
static bool find_current_model(Store *store, const char *name, Comparison *comparison, Error *error) {
    Error lookup = {0};
    Id current = models_resolve(store, name, &lookup);
    if (lookup.kind != ERROR_NOT_FOUND) *error = lookup;
    if (!text_equals(current.text, comparison->model.text)) comparison->is_finished = false;
    comparison->model = current;
    return !error_is_set(error);
}

bool publishing_decide(Store *store, const json_t *publish, Comparison *comparison, json_t *result,
                       Publication *publication, Error *error) {
    const char *name = json_text_at(publish, "name"), *metric = json_text_at(publish, "if_better");
    if (metric && !find_current_model(store, name, comparison, error)) return false;
    bool is_compared = *comparison->model.text;
    if (is_compared && !comparison->is_finished) return false;

    double score = metric ? json_number_at(json_object_get(result, "validation"), metric) : NAN;
    const char *fault = is_compared && error_is_set(&comparison->fault) ? comparison->fault.detail : NULL;
    json_t *outcome = json_pack("{s:s, s:n, s:o, s:n, s:s*}", "name", name, "version", "score", json_from_double(score),
                                "previous_score", "detail", fault);
    if (is_compared) json_object_update(outcome, comparison->verdict);
    bool is_wanted = !is_compared || json_flag_at(outcome, "is_wanted");
    json_object_del(outcome, "is_wanted");
    json_object_set_new(result, "publish", outcome);
    *publication = (Publication){name, is_wanted, metric ? comparison->model.text : NULL};
    return true;
}

json_t *publishing_comparison_task(Store *store, const char *job, const Comparison *comparison, Error *error) {
    json_auto_t *live_result = models_job_result(store, comparison->model.text, error);
    if (error_is_set(error)) return NULL;
    return json_pack("{s:s, s:s, s:s, s:s, s:O*}", "kind", "compare", "folder", store_job_folder(store, job).text,
                     "new_model", queue_trained_file(store, job).text, "live_model",
                     store_model_file(store, comparison->model.text).text, "live_result", live_result);
}
