/* Borrowed bytes, with no NUL after them. */
#pragma once

#include "engine/base/arena.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

typedef struct {
    const char *bytes;
    int64_t length;
} Span;

#define SPAN(literal) ((Span){"" literal, sizeof(literal) - 1})

static inline Span span_of(const char *text) {
    return (Span){text, (int64_t)strlen(text)};
}

static inline Span span_between(const char *start, const char *end) {
    return (Span){start, end - start};
}

static inline const char *span_end(Span span) {
    return span.bytes + span.length;
}

static inline Span span_after(Span span, int64_t count) {
    return (Span){span.bytes + count, span.length - count};
}

/* At most `count` bytes. */
static inline Span span_first(Span span, int64_t count) {
    return (Span){span.bytes, span.length < count ? span.length : count};
}

/* The copy has a NUL after it. */
static inline Span span_copy(Span span, Arena *arena) {
    char *copy = (char *)arena_alloc(arena, (size_t)span.length + 1, 1);
    memcpy(copy, span.bytes, (size_t)span.length);
    return (Span){copy, span.length};
}

static inline bool span_equals(Span a, Span b) {
    return a.length == b.length && (a.length == 0 || memcmp(a.bytes, b.bytes, (size_t)a.length) == 0);
}

static inline bool span_starts_with(Span span, Span prefix) {
    return span_equals(span_first(span, prefix.length), prefix);
}

static inline bool span_ends_with(Span span, Span suffix) {
    return span.length >= suffix.length && span_equals(span_after(span, span.length - suffix.length), suffix);
}

static inline bool span_contains(Span span, Span part) {
    return memmem(span.bytes, (size_t)span.length, part.bytes, (size_t)part.length) != NULL;
}

/* Whether it is this word in any letter case. */
static inline bool span_spells(Span span, const char *word) {
    if (span.length > 0 && (span.bytes[0] | 0x20) != (word[0] | 0x20)) return false; /* most end here, with no call */
    return (size_t)span.length == strlen(word) && strncasecmp(span.bytes, word, (size_t)span.length) == 0;
}

/* Each removes what it looks for, if that is there. */
static inline bool span_take_prefix(Span *span, Span prefix) {
    if (!span_starts_with(*span, prefix)) return false;
    *span = span_after(*span, prefix.length);
    return true;
}

static inline bool span_take_suffix(Span *span, Span suffix) {
    if (!span_ends_with(*span, suffix)) return false;
    span->length -= suffix.length;
    return true;
}

/* Takes both, or neither. */
static inline bool span_take_brackets(Span *span, char opening, char closing) {
    if (span->length < 2 || span->bytes[0] != opening || span->bytes[span->length - 1] != closing) return false;
    *span = (Span){span->bytes + 1, span->length - 2};
    return true;
}

static inline bool byte_is_digit(char byte) {
    return (unsigned char)(byte - '0') < 10;
}

static inline bool byte_is_letter(char byte) {
    return (unsigned char)((byte | 0x20) - 'a') < 26;
}

Span span_trim_slow_path(Span span);

/* Without outer spaces, no-break spaces and control characters. */
static inline Span span_trim(Span span) {
    if (span.length > 0 && (signed char)span.bytes[0] > ' ' && (signed char)span_end(span)[-1] > ' ') return span;
    return span_trim_slow_path(span);
}

/* The start of a span, for a message. */
typedef struct {
    char text[64];
} Excerpt;

Excerpt span_excerpt(Span span);
