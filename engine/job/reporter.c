#include "engine/job/reporter.h"

#include "engine/base/clock.h"
#include "engine/base/json.h"
#include "engine/base/text.h"

#include <math.h>

void report_event(const Reporter *reporter, const char *kind, json_t *value) {
    json_auto_t *event = json_pack("{s:s, s:o*}", "event", kind, kind, value);
    if (!reporter->tells_only_progress || text_equals(kind, "progress"))
        reporter->observer->report(reporter->observer->context, event);
}

/* Steps count on through the job, while each fit has its own epochs. */
static json_t *place_in_job(const Reporter *reporter, json_t *item) {
    if (!item || reporter->planned == 0) return item;
    json_object_set_new(item, "step", json_integer(reporter->steps + json_integer_at(item, "step")));
    if (reporter->candidate) json_object_set_new(item, "candidate", json_string(reporter->candidate));
    if (reporter->fold) json_object_set_new(item, "fold", json_integer(reporter->fold));
    if (reporter->is_refit) json_object_set_new(item, "refit", json_true());
    return item;
}

void report_progress(const Reporter *reporter, Progress progress) {
    if (reporter->planned > 0) {
        double spent = clock_seconds() - reporter->began;
        progress.fraction = (reporter->finished + progress.fraction) / reporter->planned;
        progress.eta_seconds = fmin(spent * (1 - progress.fraction) / progress.fraction, reporter->time_limit - spent);
    }
    report_event(reporter, "progress", place_in_job(reporter, progress_to_json(progress)));
}

void report_history(const Reporter *reporter, json_t *event) {
    json_t *step;
    size_t index;
    place_in_job(reporter, json_object_get(event, "epoch"));
    json_array_foreach (json_object_get(event, "steps"), index, step)
        place_in_job(reporter, step);
    if (!reporter->tells_only_progress) reporter->observer->report(reporter->observer->context, event);
    json_decref(event);
}

json_t *progress_to_json(Progress progress) {
    return json_pack("{s:f, s:I, s:I, s:I, s:o, s:o, s:o}", "fraction", progress.fraction, "epoch",
                     (json_int_t)progress.epoch, "epochs", (json_int_t)progress.epochs, "step",
                     (json_int_t)progress.step, "samples_per_second",
                     json_from_double(round(progress.samples_per_second)), "eta_seconds",
                     json_from_double(fmax(0, round(10 * progress.eta_seconds) / 10)), "loss",
                     json_from_float((float)progress.loss));
}

Progress progress_from_json(const json_t *object) {
    return (Progress){json_number_value(json_object_get(object, "fraction")),
                      json_integer_at(object, "epoch"),
                      json_integer_at(object, "epochs"),
                      json_integer_at(object, "step"),
                      json_number_at(object, "samples_per_second"),
                      json_number_at(object, "eta_seconds"),
                      json_number_at(object, "loss")};
}
