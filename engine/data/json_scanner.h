/* Reads JSON as a stream of tokens, through RapidJSON. It builds no tree, so its memory is that of the longest string.
 *
 * Besides strict JSON it takes what Python writes: NaN comes as null, and Infinity and integers past 64 bits come as
 * strings. A string may hold NULs. Repeated keys are the caller's to notice. */
#pragma once

#include "engine/data/span.h"

enum { JSON_SCAN_MAX_DEPTH = 512 };

typedef enum {
    TOKEN_NULL,
    TOKEN_BOOLEAN,
    TOKEN_NUMBER,
    TOKEN_STRING,
    TOKEN_KEY,
    TOKEN_OBJECT, /* the opening brace */
    TOKEN_ARRAY,  /* the opening bracket */
    TOKEN_END,    /* either closing one */
} JsonTokenKind;

typedef struct {
    JsonTokenKind kind;
    int depth; /* how many objects and arrays are around it */
    Span text; /* A bracket points into the source. Other texts, which have no escapes, last only for the call. */
} JsonToken;

/* Returns false to stop the scan. */
typedef bool JsonVisitor(void *context, const JsonToken *token);

typedef struct {
    const char *cause; /* of a mistake in the syntax; NULL if there is none */
    bool is_too_long;  /* the value does not end within the limit */
} JsonFault;

/* Passes each token of the first value in `text` to `visit`, which may be NULL, and moves `text` past that value. It
 * reads at most `max_bytes`. Returns false, with `text` at that place, after a fault or when the visitor stops it. */
bool json_scan(Span *text, int64_t max_bytes, JsonVisitor *visit, void *context, JsonFault *fault);

/* For a TOKEN_NUMBER. */
double json_token_number(const JsonToken *token);
bool json_token_is_integer(const JsonToken *token);

/* Whether it is an integer that its double, `number`, may have rounded. */
static inline bool json_token_is_long_integer(const JsonToken *token, double number) {
    return (number >= 0x1p53 || number <= -0x1p53) && json_token_is_integer(token);
}

/* Moves past white space. Returns the next byte, or NUL at the end. */
static inline char json_peek(Span *text) {
    for (; text->length > 0; *text = span_after(*text, 1)) {
        char byte = text->bytes[0];
        if (byte != ' ' && byte != '\n' && byte != '\r' && byte != '\t') return byte;
    }
    return '\0';
}

/* Moves past this punctuation mark, if it comes next. */
static inline bool json_take(Span *text, char mark) {
    if (json_peek(text) != mark) return false;
    *text = span_after(*text, 1);
    return true;
}
