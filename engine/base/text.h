/* UTF-8, numbers as text, and "did you mean". */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

static inline bool text_equals(const char *a, const char *b) {
    return a && b && strcmp(a, b) == 0;
}

static inline bool text_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Whether a variable's name or a JSON pointer is `start`, or goes on from it after a "/". */
static inline bool text_is_under(const char *text, const char *start) {
    return text_starts_with(text, start) && (text[strlen(start)] == '\0' || text[strlen(start)] == '/');
}

/* The length of the longest prefix that is valid UTF-8. */
size_t text_valid_utf8_length(const char *text, size_t length);
/* Replaces each byte that is not part of valid UTF-8 with '?'. */
void text_repair_utf8(char *text, size_t length);

typedef struct {
    char text[32];
} NumberText;

/* The fewest digits that read back to the same value, laid out as by printf's %g. Whole numbers have no point. */
NumberText text_from_double(double value);
NumberText text_from_float(float value);
/* The double nearest to the number that the text starts with, or NaN. It takes no plus sign and no spaces. */
double text_to_double(const char *text, size_t length, char decimal_mark);

/* Finds, among the names offered, the one that a misspelt word most likely means. A name is close if it takes an edit
 * or two, or if the word is its start. Case, spaces, dashes and underscores do not count. */
typedef struct {
    const char *word;    /* the only field to set */
    const char *nearest; /* NULL until a close name is offered; borrowed */
    int distance;
    char offered[780]; /* the first names, between commas */
    size_t offered_length;
    bool has_more;
} Suggestion;

void suggestion_offer(Suggestion *suggestion, const char *name);

typedef struct {
    char text[796];
} Advice;

/* `did you mean "x"?` if a name is close, and otherwise `choose from a, b`. */
Advice suggestion_advice(const Suggestion *suggestion);

static inline bool text_is_ascii(const char *text) {
    for (; *text; text++)
        if (*text & 0x80) return false;
    return true;
}
