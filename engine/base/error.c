#include "engine/base/error.h"

#include "engine/base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool error_set(Error *error, ErrorKind kind, const char *code, const char *format, ...) {
    if (error_is_set(error)) return false;
    error->kind = kind;
    snprintf(error->code, sizeof error->code, "%s", code);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->detail, sizeof error->detail, format, arguments);
    va_end(arguments);
    text_repair_utf8(error->detail, strlen(error->detail));
    return false;
}

bool error_from_errno(Error *error, const char *format, ...) {
    int cause = errno;
    char action[256], cause_text[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(action, sizeof action, format, arguments);
    va_end(arguments);
    const char *text = strerror_r(cause, cause_text, sizeof cause_text);
    if (cause == ENOSPC || cause == EDQUOT)
        return error_set(error, ERROR_NO_SPACE, "disk_full", "%s: %s", action, text);
    if (cause == EROFS) return error_set(error, ERROR_NO_SPACE, "disk_read_only", "%s: %s", action, text);
    return error_set(error, ERROR_INTERNAL, "system_error", "%s: %s", action, text);
}
