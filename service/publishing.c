#include "service/publishing.h"

#include "engine/base/json.h"
#include "engine/base/text.h"
#include "engine/job.h"
#include "store/models.h"

#include <math.h>

/* The name may have moved since the last call, which makes that score useless. */
static bool find_current_model(Store *store, const char *name, Comparison *comparison, Error *error) {
    Error lookup = {0};
    Id current = models_resolve(store, name, &lookup);
    if (lookup.kind != ERROR_NOT_FOUND) *error = lookup;
    if (!text_equals(current.text, comparison->model.text)) comparison->is_scored = false;
    comparison->model = current;
    return !error_is_set(error);
}

bool publishing_decide(Store *store, const json_t *publish, Comparison *comparison, json_t *result,
                       Publication *publication, Error *error) {
    const char *name = json_text_at(publish, "name"), *metric = json_text_at(publish, "if_better");
    if (metric && !find_current_model(store, name, comparison, error)) return false;
    bool is_compared = *comparison->model.text;
    if (is_compared && !comparison->is_scored) return false;

    double score = metric ? json_number_at(json_object_get(result, "validation"), metric) : NAN;
    double previous = is_compared ? json_number_at(comparison->metrics, metric) : NAN;
    const char *fault = is_compared && error_is_set(&comparison->fault) ? comparison->fault.detail : NULL;
    json_object_set_new(result, "publish",
                        json_pack("{s:s, s:n, s:o, s:o, s:s*}", "name", name, "version", "score",
                                  json_from_double(score), "previous_score", json_from_double(previous), "detail",
                                  fault));
    bool is_better = isfinite(score) && isfinite(previous) && job_metric_is_better(metric, score, previous);
    *publication = (Publication){name, !is_compared || is_better, metric ? comparison->model.text : NULL};
    return true;
}
