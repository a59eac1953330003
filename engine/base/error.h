/* The one way to report an error: fill the caller's Error, and return false or NULL.
 *
 * An Error is sticky. The first cause stays, so a run of calls can be checked once, at its end. */
#pragma once

#include <stdbool.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

typedef enum {
    ERROR_NONE,
    ERROR_MALFORMED, /* a request that does not parse */
    ERROR_INVALID,   /* it parses but is wrong, or is a file that cannot be read */
    ERROR_NOT_FOUND,
    ERROR_CONFLICT,  /* right in itself, but not in the present state */
    ERROR_TOO_LARGE, /* past a stated limit on size */
    ERROR_BUSY,      /* past a stated limit on load; it may work later */
    ERROR_NO_SPACE,  /* the disk is full or read-only; the same work may succeed later */
    ERROR_INTERNAL,  /* not the user's doing */
} ErrorKind;

typedef struct {
    ErrorKind kind;
    char code[40];    /* stable, for programs: "diverged" */
    char detail[728]; /* valid UTF-8, for people; names the cause and, where there is one, the cure */
} Error;

/* Both return false, for `return error_set(...)`. */
bool error_set(Error *error, ErrorKind kind, const char *code, const char *format, ...) PRINTF_LIKE(4);
/* Appends errno's text, and tells a full or read-only disk from other faults. */
bool error_from_errno(Error *error, const char *format, ...) PRINTF_LIKE(2);

static inline bool error_is_set(const Error *error) {
    return error->kind != ERROR_NONE;
}
