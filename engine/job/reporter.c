#include "engine/job/reporter.h"

#include "engine/base/json.h"

#include <math.h>

void report_event(const Reporter *reporter, const char *kind, json_t *value) {
    json_auto_t *event = json_pack("{s:s, s:o*}", "event", kind, kind, value);
    reporter->observer->report(reporter->observer->context, event);
}

void report_progress(const Reporter *reporter, Progress progress) {
    report_event(reporter, "progress", progress_to_json(progress));
}

void report_history(const Reporter *reporter, json_t *event) {
    reporter->observer->report(reporter->observer->context, event);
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
