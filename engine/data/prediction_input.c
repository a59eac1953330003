/* Tells the bodies that a prediction takes apart: {"rows": [...]}, {"dataset": id}, or a data file. */
#include "engine/base/json.h"
#include "engine/data/dataset.h"
#include "engine/data/formats/encoding.h"
#include "engine/data/json_scanner.h"

#include <stdio.h>

/* What the body's first object holds. */
typedef struct {
    PredictionInput *input; /* is filled from a member of the right name and type */
    InputKind member;       /* what the name of the current member stands for */
    int64_t member_count;
    bool has_known_name, is_too_deep;
} Envelope;

static void visit_member(Envelope *envelope, const JsonToken *token) {
    PredictionInput *input = envelope->input;
    if (token->kind == TOKEN_KEY) {
        envelope->member = span_equals(token->text, SPAN("rows")) ? INPUT_ROWS : INPUT_FILE;
        if (span_equals(token->text, SPAN("dataset"))) envelope->member = INPUT_DATASET;
        envelope->has_known_name |= envelope->member != INPUT_FILE;
        envelope->member_count++;
    } else if (envelope->member == INPUT_ROWS && token->kind == TOKEN_ARRAY) {
        *input = (PredictionInput){INPUT_ROWS, .rows = token->text.bytes};
    } else if (envelope->member == INPUT_ROWS && token->kind == TOKEN_END && input->kind == INPUT_ROWS) {
        input->rows_length = (size_t)(span_end(token->text) - input->rows);
    } else if (envelope->member == INPUT_DATASET && token->kind == TOKEN_STRING && input->kind == INPUT_FILE &&
               !span_contains(token->text, SPAN("\0"))) {
        input->kind = INPUT_DATASET;
        snprintf(input->dataset, sizeof input->dataset, "%s", span_excerpt(token->text).text);
    }
}

static bool visit_envelope(void *context, const JsonToken *token) {
    Envelope *envelope = context;
    if (token->depth == 1) visit_member(envelope, token);
    if (token->depth == 2 && token->kind != TOKEN_END) envelope->input->row_count++;
    envelope->is_too_deep =
        token->depth >= JSON_MAX_DEPTH && (token->kind == TOKEN_OBJECT || token->kind == TOKEN_ARRAY);
    return !envelope->is_too_deep;
}

static bool refuse_syntax(Span body, const char *place, const char *cause, Error *error) {
    const char *line_end = memrchr(body.bytes, '\n', (size_t)(place - body.bytes));
    return error_set(error, ERROR_MALFORMED, "invalid_json", "not valid JSON at line %" PRId64 ", column %td: %s",
                     line_number_at(body, place), line_end ? place - line_end : place - body.bytes + 1, cause);
}

static bool refuse_length(size_t max_json_bytes, Error *error) {
    return error_set(error, ERROR_TOO_LARGE, "body_too_large",
                     "{\"rows\"} may have at most %zu bytes: send more as CSV or JSON Lines", max_json_bytes);
}

bool prediction_input_parse(const char *body, size_t length, size_t max_json_bytes, PredictionInput *input,
                            Error *error) {
    *input = (PredictionInput){INPUT_FILE};
    Span whole = {body, (int64_t)length}, rest = whole;
    span_take_prefix(&rest, SPAN("\uFEFF"));
    if (json_peek(&rest) != '{') return true;

    Envelope envelope = {input};
    JsonFault fault;
    if (!json_scan(&rest, (int64_t)max_json_bytes, visit_envelope, &envelope, &fault)) {
        if (envelope.is_too_deep) return json_refuse_depth(error);
        if (fault.is_too_long) return refuse_length(max_json_bytes, error);
        return refuse_syntax(whole, rest.bytes, fault.cause, error);
    }
    json_peek(&rest);
    if (rest.length > 0 && input->kind == INPUT_ROWS)
        return refuse_syntax(whole, rest.bytes, "more follows the end of the object", error);
    if (rest.length > 0 || !envelope.has_known_name) { /* JSON Lines, or one row */
        input->kind = INPUT_FILE;
        return true;
    }
    if (length > max_json_bytes) return refuse_length(max_json_bytes, error);
    return (envelope.member_count == 1 && input->kind != INPUT_FILE) ||
           error_set(error, ERROR_INVALID, "invalid_inputs",
                     "send {\"rows\": [{column: value}]}, {\"dataset\": id} or a data file, and nothing besides");
}
