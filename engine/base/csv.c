#include "engine/base/csv.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"

#include <string.h>
#include <unicode/uchar.h>
#include <unicode/utf8.h>

#define DIGITS "0123456789"

/* Spreadsheets skip white space, and a reader does not see control and format characters. */
static bool is_invisible(UChar32 character) {
    return u_isUWhiteSpace(character) || U_GET_GC_MASK(character) & (U_GC_CC_MASK | U_GC_CF_MASK);
}

/* = + - @, also in the full-width and small forms, which East Asian versions of Excel take for the plain ones. */
static bool starts_formula(UChar32 character) {
    static const UChar32 STARTS[] = {'=',    '+',    '-',    '@',    0xFF1D, 0xFF0B,
                                     0xFF0D, 0xFF20, 0xFE66, 0xFE62, 0xFE63, 0xFE6B};
    for (size_t i = 0; i < COUNT_OF(STARTS); i++)
        if (character == STARTS[i]) return true;
    return false;
}

/* Whether a text is only signs, as in "-" and "++", or one sign and a number, as in "-007", "-1.5e-3", "+5%" and
 * "+49 30 1234". With no operator, name or bracket after the sign, there is nothing to compute. */
static bool is_signed_constant(const char *text) {
    if (*text != '+' && *text != '-') return false;
    if (!text[strspn(text, "+- ")]) return true;
    const char *rest = text + 1 + strspn(text + 1, DIGITS " .,");
    if (rest > text + 1 && strchr(DIGITS ".", rest[-1]) && (*rest == 'e' || *rest == 'E')) {
        const char *exponent = rest + 1 + (rest[1] == '+' || rest[1] == '-');
        if (strspn(exponent, DIGITS) > 0) rest = exponent + strspn(exponent, DIGITS);
    }
    return !rest[*rest == '%'];
}

static bool is_formula(const char *text) {
    for (int32_t at = 0; text[at];) {
        const char *start = text + at;
        UChar32 character;
        U8_NEXT_OR_FFFD(text, at, -1, character);
        if (!is_invisible(character)) return starts_formula(character) && !is_signed_constant(start);
    }
    return false;
}

void csv_append_text(Buffer *buffer, const char *text, bool is_exact) {
    bool is_quoted = strpbrk(text, ",;\"\t\r\n") != NULL;
    if (is_quoted) buffer_append_text(buffer, "\"");
    if (!is_exact && is_formula(text)) buffer_append_text(buffer, "'");
    for (const char *quote; (quote = strchr(text, '"')); text = quote + 1) {
        buffer_append(buffer, text, (size_t)(quote - text));
        buffer_append_text(buffer, "\"\"");
    }
    buffer_append_text(buffer, text);
    if (is_quoted) buffer_append_text(buffer, "\"");
}

void csv_append_value(Buffer *buffer, const json_t *value, bool is_exact) {
    if (json_is_string(value)) {
        csv_append_text(buffer, json_string_value(value), is_exact);
    } else if (json_is_array(value) || json_is_object(value)) {
        SCOPED char *text = json_to_text(value);
        csv_append_text(buffer, text, is_exact);
    } else if (value && !json_is_null(value)) {
        json_append(buffer, value);
    }
}
