#include "api/task.h"

#include "api/body.h"
#include "api/limits.h"
#include "api/routes.h"
#include "engine/base/json.h"
#include "engine/base/text.h"

bool inference_write(const json_t *inference, const Model *model, const Dataset *dataset, int threads, json_t *warnings,
                     FILE *stream, Error *error) {
    if (json_flag_at(inference, "is_evaluation")) {
        json_auto_t *evaluation = model_evaluate(model, dataset, threads, error);
        if (!evaluation) return false;
        json_object_set_new(evaluation, "model", json_from_text(json_text_at(inference, "model_id")));
        return json_write(stream, evaluation) || error_from_errno(error, "cannot write the evaluation");
    }
    bool as_csv = json_flag_at(inference, "as_csv");
    PredictOptions options = {.model_id = json_text_at(inference, "model_id"),
                              .layer = json_text_at(inference, "layer"),
                              .keep = json_text_at(inference, "keep"),
                              .as_csv = as_csv,
                              .warnings = as_csv ? warnings : NULL,
                              .threads = threads};
    return model_predict(model, dataset, &options, stream, error);
}

bool require_no_reader_options(const json_t *query, Error *error) {
    for (const Parameter *parameter = READER_PARAMETERS; parameter->name; parameter++)
        if (json_object_get(query, parameter->name))
            return error_set(error, ERROR_INVALID, "invalid_parameter",
                             "?%s= says how to read a data file, and this request has none", parameter->name);
    return true;
}

static bool starts_as_object(const char *body, size_t length) {
    size_t at = length >= 3 && memcmp(body, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    while (at < length && body[at] && strchr(" \t\r\n", body[at]))
        at++;
    return at < length && body[at] == '{';
}

/* The readers take more than strict JSON, such as Python's NaN, so one object after another need not parse here. */
static bool is_json_lines(const char *body, size_t length) {
    size_t first_length = 0, most = length < LIMIT_JSON_BYTES ? length : LIMIT_JSON_BYTES;
    while (first_length < most && body[first_length] != '\n' && body[first_length] != '\r')
        first_length++;
    if (first_length == most) return false;
    Error ignored = {0};
    json_auto_t *first = json_parse(body, first_length, &ignored);
    if (first) return !json_is_array(json_object_get(first, "rows"));
    return first_length > 0 && body[first_length - 1] == '}' &&
           !memmem(body, first_length, "\"rows\"", strlen("\"rows\"")) &&
           starts_as_object(body + first_length, length - first_length);
}

static bool check_inputs(const json_t *inputs, Error *error) {
    if (json_object_size(inputs) == 1 &&
        (json_is_array(json_object_get(inputs, "rows")) || json_text_at(inputs, "dataset")))
        return true;
    return error_set(error, ERROR_INVALID, "invalid_inputs",
                     "send {\"rows\": [{column: value}]}, {\"dataset\": id} or a data file, and nothing besides");
}

json_t *inference_parse_inputs(const char *body, size_t length, Error *error) {
    if (!starts_as_object(body, length)) return NULL;
    if (length > LIMIT_JSON_ROWS_BYTES) {
        if (!is_json_lines(body, length))
            error_set(error, ERROR_TOO_LARGE, "body_too_large",
                      "{\"rows\"} may have at most %d bytes: send more as CSV or JSON Lines", LIMIT_JSON_ROWS_BYTES);
        return NULL;
    }
    Error fault = {0};
    json_auto_t *inputs = body_parse_json(body, length, &fault);
    /* The reader of files takes JSON Lines, and the NaN that Python writes. */
    if (!inputs && !is_json_lines(body, length) && !memmem(body, length, "NaN", strlen("NaN"))) *error = fault;
    bool is_request = json_object_get(inputs, "rows") || json_object_get(inputs, "dataset");
    return is_request && check_inputs(inputs, error) ? json_incref(inputs) : NULL;
}
