#include "engine/job/record.h"

#include "engine/base/memory.h"
#include "engine/job/held_out.h"

enum { RECORD_FORMAT = 1 };

static const char *const STOP_REASONS[] = {[STOP_NONE] = "",
                                           [STOP_EPOCHS] = "epochs",
                                           [STOP_CONVERGED] = "converged",
                                           [STOP_EARLY_STOPPING] = "early_stopping",
                                           [STOP_REQUESTED] = "stopped",
                                           [STOP_TIME_LIMIT] = "time_limit",
                                           NULL};

static Path path_in(const char *folder, const char *name) {
    return path_format("%s/%s", folder, name);
}

json_t *fit_result_to_json(const FitResult *result) {
    return json_pack("{s:s, s:I, s:o, s:{s:o}, s:o, s:o, s:O*, s:O*, s:o*}", "stop_reason",
                     STOP_REASONS[result->stop_reason], "epochs", (json_int_t)result->epochs, "best_epoch",
                     result->best_epoch ? json_integer(result->best_epoch) : json_null(), "train", "loss",
                     json_from_double(result->train_loss), "validation", metrics_to_json(&result->validation),
                     "baseline", metrics_to_json(&result->baseline), "parties", result->parties, "importance",
                     result->importance, "temperature",
                     result->temperature > 0 ? json_from_float((float)result->temperature) : NULL);
}

json_t *job_result_to_json(const FitResult *result) {
    const Estimate *estimate = &result->estimate;
    json_t *object = fit_result_to_json(result);
    json_object_update_new(
        object, json_pack("{s:o, s:o, s:I, s:o*}", "validation", metrics_to_json(&estimate->scores), "standard_error",
                          metrics_to_json(&estimate->standard_errors), "validation_rows", (json_int_t)estimate->rows,
                          "uncorrected",
                          estimate->uncorrected.has[METRIC_LOSS] ? metrics_to_json(&estimate->uncorrected) : NULL));
    return object;
}

bool record_save(const FitResult *result, const json_t *subject, const char *folder, Error *error) {
    json_auto_t *record = json_pack("{s:i, s:O, s:o, s:O, s:O, s:o, s:I, s:f}", "format", RECORD_FORMAT, "subject",
                                    subject, "result", fit_result_to_json(result), "summary", result->summary,
                                    "warnings", result->warnings, "progress", progress_to_json(result->progress),
                                    "history_length", (json_int_t)result->history_length, "runtime", result->runtime);
    char *text = json_to_text(record);
    bool is_saved = file_save(path_in(folder, JOB_RECORD_FILE).text, text, strlen(text), error);
    free(text);
    return is_saved;
}

static bool is_sound(const char *folder, const char *name) {
    TensorFile file;
    bool is_verified = safetensors_open(&file, path_in(folder, name).text, &(Error){0}) && file.is_verified;
    safetensors_close(&file);
    return is_verified;
}

bool record_load(FitResult *result, const json_t *subject, const char *folder, Arena *arena, Error *error) {
    const json_t *record = arena_keep_json(arena, json_load_file(path_in(folder, JOB_RECORD_FILE).text, 0, NULL));
    const json_t *stored = json_object_get(record, "result");
    json_int_t format = json_integer_at(record, "format");
    if (format > RECORD_FORMAT)
        return error_set(error, ERROR_CONFLICT, "newer_format",
                         "a fold's record has format %lld, and this traind reads up to %d; upgrade it",
                         (long long)format, RECORD_FORMAT);
    *result =
        (FitResult){(StopReason)size_max(STOP_NONE, choice_index(STOP_REASONS, json_text_at(stored, "stop_reason"))),
                    json_integer_at(stored, "epochs"),
                    json_integer_at(stored, "best_epoch"),
                    json_number_at(json_object_get(stored, "train"), "loss"),
                    metrics_from_json(json_object_get(stored, "validation")),
                    metrics_from_json(json_object_get(stored, "baseline")),
                    json_object_get(stored, "importance"),
                    NULL,
                    json_object_get(record, "summary"),
                    json_object_get(record, "warnings"),
                    progress_from_json(json_object_get(record, "progress")),
                    json_integer_at(record, "history_length"),
                    json_number_at(record, "runtime"),
                    json_number_value(json_object_get(stored, "temperature"))};
    return format == RECORD_FORMAT && result->stop_reason && json_is_object(result->summary) &&
           json_equal(json_object_get(record, "subject"), subject) && is_sound(folder, JOB_MODEL_FILE) &&
           (!held_out_exists(folder) || is_sound(folder, HELD_OUT_FILE)) && trace_is_sound(folder);
}
