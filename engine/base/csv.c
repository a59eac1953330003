#include "engine/base/csv.h"

#include "engine/base/json.h"

#include <stdlib.h>
#include <string.h>

static bool is_formula(const char *text) {
    if (*text == '\t' || *text == '\r') return true;
    text += strspn(text, " ");
    return *text && strchr("=+-@", *text);
}

void csv_write_text(FILE *stream, const char *text) {
    bool is_quoted = strpbrk(text, ",;\"\t\r\n") != NULL;
    if (is_quoted) putc('"', stream);
    if (is_formula(text)) putc('\'', stream);
    for (; *text; text++) {
        if (*text == '"') putc('"', stream);
        putc(*text, stream);
    }
    if (is_quoted) putc('"', stream);
}

void csv_write_value(FILE *stream, const json_t *value) {
    if (json_is_string(value)) {
        csv_write_text(stream, json_string_value(value));
    } else if (json_is_array(value) || json_is_object(value)) {
        char *text = json_to_text(value);
        csv_write_text(stream, text);
        free(text);
    } else if (value && !json_is_null(value)) {
        json_write(stream, value);
    }
}
