/* The log: one JSON object a line on standard error, so that no user's text can forge a line.
 *
 * Logging never waits for a reader. If standard error is a pipe, socket or terminal that is not being read, up to 1 MiB
 * of lines wait in memory; later ones are dropped, and a "log_dropped" line then says how many. */
#pragma once

#include "engine/base/error.h"

typedef enum { LOG_INFO, LOG_WARNING, LOG_ERROR } LogLevel;

/* Call before any thread starts. */
void log_set_level(LogLevel lowest);

/* Writes {time, level, event} and the fields, which are given as to json_pack. Any thread may call it. */
void log_event(LogLevel level, const char *event, const char *fields, ...);
/* `job` may be NULL. */
void log_error(const char *event, const char *job, const Error *error);
