/* Tells the bodies that a prediction takes apart: {"rows": [...]}, {"dataset": id}, or a data file. */
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/data/dataset.h"
#include "engine/data/formats/encoding.h"
#include "engine/data/formats/picture.h"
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

/* Moves the end back past this punctuation mark, if it comes last. */
static bool take_last(Span *text, char mark) {
    while (text->length > 0 && span_end(*text)[-1] && strchr(" \n\r\t", span_end(*text)[-1]))
        text->length--;
    bool is_there = text->length > 0 && span_end(*text)[-1] == mark;
    text->length -= is_there;
    return is_there;
}

/* An upper bound on the objects in the rows, or -1 if they may be nested too deeply. It counts the brackets within
 * strings too, which lets it take a vector of bytes at a time. */
static int64_t count_objects(Span rows) {
    enum { STEP = 32, CASE_BIT = '{' - '[' };
    int64_t objects = 0, depth = 1;
    for (; rows.length > 0; rows = span_after(rows, size_min(STEP, rows.length))) {
        char step[STEP] = {0};
        if (rows.length >= STEP)
            memcpy(step, rows.bytes, STEP);
        else
            memcpy(step, rows.bytes, (size_t)rows.length);
        uint8_t braces = 0, opened = 0, closed = 0;
#pragma omp simd reduction(+ : braces, opened, closed)
        for (int i = 0; i < STEP; i++) {
            braces += step[i] == '{';
            opened += (step[i] | CASE_BIT) == '{';
            closed += (step[i] | CASE_BIT) == '}';
        }
        if (depth + opened >= JSON_MAX_DEPTH) return -1;
        depth = size_max(1, depth + opened - closed);
        objects += braces;
    }
    return objects;
}

static bool looks_like_rows(Span body, PredictionInput *input) {
    Span rest = body;
    if (!json_take(&rest, '{') || !json_peek(&rest) || !span_take_prefix(&rest, SPAN("\"rows\"")) ||
        !json_take(&rest, ':') || json_peek(&rest) != '[' || !take_last(&rest, '}') || !take_last(&rest, ']'))
        return false;
    Span rows = {rest.bytes, rest.length + 1};
    *input = (PredictionInput){
        INPUT_ROWS,         rows.bytes, (size_t)rows.length, count_objects(rows), .unchecked_body = body.bytes,
        (size_t)body.length};
    return input->row_count > 0 && !take_last(&rest, ','); /* the reader of files forgives a last comma */
}

bool prediction_input_identify(const char *body, size_t length, size_t max_json_bytes, PredictionInput *input,
                               Error *error) {
    return (length <= max_json_bytes && looks_like_rows((Span){body, (int64_t)length}, input)) ||
           prediction_input_parse(body, length, max_json_bytes, input, error);
}

bool prediction_input_is_picture(const char *bytes, size_t length) {
    return picture_matches((Span){bytes, (int64_t)length});
}
