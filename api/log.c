#include "api/log.h"

#include "engine/base/files.h"
#include "engine/base/json.h"

#include <stdarg.h>
#include <time.h>
#include <unistd.h>

enum { LINE_LIMIT = 64 << 10 };

static LogLevel lowest_level;

void log_set_level(LogLevel lowest) {
    lowest_level = lowest;
}

static json_t *time_now(void) {
    struct timespec now;
    struct tm parts;
    char seconds[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(seconds, sizeof seconds, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &parts));
    return json_sprintf("%s.%03ldZ", seconds, now.tv_nsec / 1000000);
}

void log_event(LogLevel level, const char *event, const char *fields, ...) {
    static const char *const LEVELS[] = {"info", "warning", "error"};
    va_list arguments;
    va_start(arguments, fields);
    json_auto_t *details = json_vpack_ex(NULL, 0, fields, arguments); /* at any level, since it may own its values */
    va_end(arguments);
    if (level < lowest_level) return;

    json_auto_t *entry = json_pack("{s:o, s:s, s:s}", "time", time_now(), "level", LEVELS[level], "event", event);
    json_object_update(entry, details);
    Buffer line = {.limit = LINE_LIMIT};
    Error ignored = {0};
    if (json_append(&line, entry) && buffer_append_text(&line, "\n"))
        file_write_all(STDERR_FILENO, line.bytes, line.length, &ignored);
    buffer_free(&line);
}

void log_error(const char *event, const char *job, const Error *error) {
    log_event(LOG_ERROR, event, "{s:s*, s:s, s:s}", "job", job, "code", error->code, "detail", error->detail);
}
