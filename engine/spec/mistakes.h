/* What is wrong with a spec: a JSON array of {pointer, detail}, so that a user hears of all of it at once. */
#pragma once

#include "engine/base/json.h"
#include "engine/base/text.h"

enum { MOST_MISTAKES = 100 };

/* A JSON pointer (RFC 6901). */
typedef struct {
    char text[512];
} Pointer;

Pointer pointer_to_member(const char *parent, const char *key);
Pointer pointer_to_item(const char *parent, size_t index);

/* These return false, for `return mistake_add(...)`. */
bool mistake_add(json_t *mistakes, const char *pointer, const char *format, ...) PRINTF_LIKE(3);
/* `there is no column "shpo"; did you mean "shop"?`, or the choices if none is close. */
bool mistake_add_unknown(json_t *mistakes, const char *pointer, const char *kind, Suggestion suggestion);

/* No more are kept, so a costly check may be skipped. */
static inline bool mistakes_are_full(const json_t *mistakes) {
    return json_array_size(mistakes) >= MOST_MISTAKES;
}

/* Whether there is one at this pointer or below it. */
bool mistakes_under(const json_t *mistakes, const char *pointer);

/* Where the checks of a spec put what they find. */
typedef struct {
    json_t *mistakes;
    json_t *warnings; /* an array of {code, detail}, or NULL to drop them */
    Error *error;     /* for what is not the spec's fault */
} Findings;

/* An error of the user's making becomes a mistake at `pointer`, and any other is passed on. Returns false. */
bool findings_blame(Findings findings, const char *pointer, const Error *error);
