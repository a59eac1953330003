#include "engine/data/formats/number_format.h"

#include "engine/base/memory.h"
#include "engine/data/cells/date.h"

#include <math.h>
#include <stdio.h>

enum { MOST_PADDED_DIGITS = 15, DAYS_1904_TO_1970 = 24107, LAST_DAY = 2958465 };

NumberFormat number_format_built_in(int id) {
    static const struct {
        int first, last;
        NumberFormat format;
    } BUILT_IN[] = {
        {14, 17, {SHOWN_AS_DATE}}, {18, 21, {SHOWN_AS_TIME}},
        {22, 22, {SHOWN_AS_DATE}}, {27, 31, {SHOWN_AS_DATE}},
        {32, 35, {SHOWN_AS_TIME}}, {36, 36, {SHOWN_AS_DATE}},
        {45, 46, {SHOWN_AS_TIME}}, {47, 47, {SHOWN_AS_TIME, .has_fractions = true}},
        {50, 58, {SHOWN_AS_DATE}},
    };
    for (size_t i = 0; i < COUNT_OF(BUILT_IN); i++)
        if (id >= BUILT_IN[i].first && id <= BUILT_IN[i].last) return BUILT_IN[i].format;
    return (NumberFormat){SHOWN_AS_NUMBER};
}

/* The parts of a format's code. */
typedef struct {
    bool year, day, m, clock, elapsed, fractions;
    bool digits; /* a place for the number itself, in the section for positive numbers */
} FormatParts;

/* [h], [mm] or [ss], but not a colour such as [Magenta]. */
static bool is_elapsed_time(const char *bracket) {
    size_t letters = strspn(bracket + 1, "hmsHMS");
    return letters > 0 && bracket[1 + letters] == ']';
}

/* What is in quotes or brackets, or follows a backslash, an underscore or a star, is only shown. */
static FormatParts find_parts(const char *code) {
    FormatParts parts = {0};
    bool is_first_section = true, is_after_seconds = false;
    for (const char *at = code; *at; at += *at != '\0') {
        char letter = byte_is_letter(*at) ? (char)(*at | 0x20) : *at;
        bool is_general = strncasecmp(at, "General", 7) == 0 || strncasecmp(at, "Standard", 8) == 0;
        parts.year |= strncasecmp(at, "yy", 2) == 0;
        parts.day |= letter == 'y' || letter == 'd';
        parts.m |= letter == 'm';
        parts.clock |= letter == 'h' || letter == 's';
        parts.elapsed |= letter == '[' && is_elapsed_time(at);
        parts.digits |= is_first_section && (letter == '0' || letter == '#' || letter == '?' || is_general);
        is_first_section &= letter != ';';
        if (is_after_seconds && (letter == '.' || letter == ',') && at[1] == '0') {
            parts.fractions = true;
            at += strspn(at + 1, "0");
        }
        is_after_seconds = letter == 's' || (letter == '[' && is_elapsed_time(at));
        if (letter == '"' || letter == '[') at = strchrnul(at + 1, letter == '"' ? '"' : ']');
        if (letter == '\\' || letter == '_' || letter == '*') at++;
    }
    return parts;
}

NumberFormat number_format_parse(const char *code, bool is_legacy) {
    size_t zeros = strspn(code, "0");
    if (zeros > 1 && zeros <= MOST_PADDED_DIGITS && !code[zeros]) return (NumberFormat){SHOWN_AS_NUMBER, (int)zeros};
    FormatParts parts = find_parts(code);
    /* Beside a number's digits, letters are its unit: 0.0 km. */
    if (parts.digits && !parts.year && !is_legacy) return (NumberFormat){SHOWN_AS_NUMBER};
    bool has_clock = parts.clock || (is_legacy ? strstr(code, "[h") != NULL : parts.elapsed);
    /* An m is a month unless there are hours or seconds. */
    if (parts.day || (parts.m && !has_clock)) return (NumberFormat){SHOWN_AS_DATE};
    return (NumberFormat){has_clock ? SHOWN_AS_TIME : SHOWN_AS_NUMBER, .has_fractions = parts.fractions};
}

/* Excel counts 29 February 1900, a day that never was, so the days before it are one off. */
static DateText date_of(double days, bool counts_from_1904) {
    double since_1970 = counts_from_1904 ? days - DAYS_1904_TO_1970 : days + (days < 60) - SPREADSHEET_DAY_OF_1970;
    double seconds = round(since_1970 * SECONDS_PER_DAY * 1000) / 1000;
    return date_text(seconds, days != trunc(days));
}

static ShownNumber time_of(double days, bool has_fractions) {
    ShownNumber shown;
    double exact = fabs(days) * SECONDS_PER_DAY;
    long milliseconds = has_fractions ? lround(exact * 1000) : lround(exact) * 1000, seconds = milliseconds / 1000;
    int length = snprintf(shown.text, sizeof shown.text, "%s%02ld:%02ld:%02ld", days < 0 ? "-" : "", seconds / 3600,
                          seconds / 60 % 60, seconds % 60);
    if (has_fractions) snprintf(shown.text + length, sizeof shown.text - (size_t)length, ".%03ld", milliseconds % 1000);
    return shown;
}

ShownNumber number_format_apply(NumberFormat format, double number, bool counts_from_1904) {
    ShownNumber shown = {""};
    if (format.kind == SHOWN_AS_TIME && fabs(number) <= LAST_DAY) return time_of(number, format.has_fractions);
    if (format.kind == SHOWN_AS_DATE && number >= 0 && number <= LAST_DAY)
        snprintf(shown.text, sizeof shown.text, "%s", date_of(number, counts_from_1904).text);
    if (format.digits > 0 && number >= 0 && number < 1e15 && number == trunc(number))
        snprintf(shown.text, sizeof shown.text, "%0*.0f", format.digits, number);
    return shown;
}
