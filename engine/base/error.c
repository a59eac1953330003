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
    bool is_full = cause == ENOSPC || cause == EDQUOT;
    return error_set(error, is_full ? ERROR_NO_SPACE : ERROR_INTERNAL, is_full ? "disk_full" : "system_error", "%s: %s",
                     action, strerror_r(cause, cause_text, sizeof cause_text));
}
