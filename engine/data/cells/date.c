#include "engine/data/cells/date.h"

#include "engine/base/memory.h"
#include "engine/data/cells/zone.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

enum { SHORTEST_DATE = 6, LONGEST_PERIOD = 8, ISO_DAY_BYTES = 10, LONGEST_DATE = 60, LONGEST_WITH_REMARK = 100 };
enum { FIRST_YEAR = 1000, CENTURY_PIVOT = 69 };

static const char *const MONTHS[] = {"january", "february", "march",     "april",   "may",      "june",
                                     "july",    "august",   "september", "october", "november", "december"};
static const char *const WEEKDAYS[] = {"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"};

/* A run of digits, or the name of a month. */
typedef struct {
    int value, digits;
    bool is_name;
} DatePart;

static double midnight(int year, int month, int day) {
    static const int DAYS_BEFORE[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    if (year < FIRST_YEAR || year > 9999 || month < 1 || month > 12) return NAN;
    /* With & and |, as branches on a column's random dates would be guessed wrongly. */
    bool is_leap = (year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0));
    if (day < 1 || day > DAYS_BEFORE[month] - DAYS_BEFORE[month - 1] + (is_leap & (month == 2))) return NAN;
    int past = year - 1, days_before_1970 = 719162;
    int days = 365 * past + past / 4 - past / 100 + past / 400 + DAYS_BEFORE[month - 1] + (is_leap & (month > 2));
    return (double)(days + day - 1 - days_before_1970) * SECONDS_PER_DAY;
}

static char next_byte(Span text) {
    return text.length > 0 ? text.bytes[0] : '\0';
}

static bool take_byte(Span *text, char byte) {
    if (next_byte(*text) != byte) return false;
    *text = span_after(*text, 1);
    return true;
}

static DatePart take_digits(Span *text, int most) {
    DatePart field = {0};
    for (; field.digits < most && byte_is_digit(next_byte(*text)); field.digits++, *text = span_after(*text, 1))
        field.value = field.value * 10 + (text->bytes[0] - '0');
    return field;
}

static Span next_word(Span text) {
    int64_t length = 0;
    while (length < text.length && byte_is_letter(text.bytes[length]))
        length++;
    return span_first(text, length);
}

static bool take_word(Span *text, const char *word) {
    if (!span_spells(next_word(*text), word)) return false;
    *text = span_after(*text, (int64_t)strlen(word));
    return true;
}

/* Takes a name, or three letters or more of it; gives its number from 1, or 0. */
static int take_name(Span *text, const char *const *names, size_t count) {
    Span word = next_word(*text);
    for (size_t i = 0; i < count && word.length >= 3; i++) {
        if ((word.bytes[0] | 0x20) != names[i][0] || strncasecmp(word.bytes, names[i], (size_t)word.length) != 0)
            continue;
        *text = span_after(*text, word.length);
        return (int)i + 1;
    }
    return 0;
}

static DatePart take_field(Span *text) {
    DatePart field = take_digits(text, 4);
    if (field.digits == 0) {
        int month = take_name(text, MONTHS, COUNT_OF(MONTHS));
        return (DatePart){.value = month, .digits = month ? 2 : 0, .is_name = month > 0};
    }
    if (byte_is_letter(next_byte(*text)) && next_byte(*text) != 'T')
        (void)(take_word(text, "st") || take_word(text, "nd") || take_word(text, "rd") || take_word(text, "th"));
    return field;
}

/* One of - / . or else a space for any mix of a point or comma with spaces; NUL if there is none. */
static char take_separator(Span *text) {
    char separator = next_byte(*text);
    if (separator == '-' || separator == '/' || separator == '.' || separator == ',')
        *text = span_after(*text, 1);
    else
        separator = '\0';
    while (take_byte(text, ' '))
        separator = separator == '.' ? '.' : ' ';
    return separator;
}

static int full_year(DatePart year) {
    if (year.is_name || (year.digits != 2 && year.digits != 4)) return 0;
    if (year.digits == 4) return year.value;
    return year.value + (year.value < CENTURY_PIVOT ? 2000 : 1900);
}

static Date certain(double seconds) {
    return (Date){.seconds = {seconds, seconds}};
}

/* 2024-01, 01/2024 and Jan 2024 are the month's first day. */
static Date from_two_fields(DatePart a, DatePart b, char separator) {
    if (b.digits == 4 && (a.is_name || (a.digits == 2 && separator == '/')))
        return certain(midnight(b.value, a.value, 1));
    bool is_month = a.digits == 4 && b.digits == 2 && (separator == '-' || separator == '/' || b.is_name);
    return certain(is_month ? midnight(a.value, b.value, 1) : NAN);
}

static Date from_three_fields(DatePart a, DatePart b, DatePart c, char separator, char second_separator) {
    if (b.digits > 2 || c.is_name || (a.is_name && b.is_name)) return certain(NAN);
    if (a.is_name) return certain(midnight(full_year(c), a.value, b.value));
    if (!b.is_name && (separator != second_separator || separator == ' ' || separator == ',')) return certain(NAN);
    if (a.digits == 4) return certain(c.digits <= 2 ? midnight(a.value, b.value, c.value) : NAN);
    if (b.is_name) return certain(midnight(full_year(c), b.value, a.value));
    bool is_version = separator == '.' && c.digits == 2 && (a.digits == 1 || b.digits == 1);
    if (a.digits > 2 || is_version) return certain(NAN);
    bool may_start_with_year = c.digits == 2 && !isnan(midnight(full_year(a), b.value, c.value));
    return (Date){{midnight(full_year(c), a.value, b.value), midnight(full_year(c), b.value, a.value)},
                  .has_points = separator == '.',
                  .may_start_with_year = may_start_with_year};
}

static double parse_iso_day(Span text) {
    static const int PLACES[] = {0, 1, 2, 3, 5, 6, 8, 9};
    if (text.length != ISO_DAY_BYTES || text.bytes[4] != '-' || text.bytes[7] != '-') return NAN;
    int digits[COUNT_OF(PLACES)];
    bool are_digits = true;
#pragma GCC unroll 8
    for (size_t i = 0; i < COUNT_OF(PLACES); i++) {
        are_digits &= byte_is_digit(text.bytes[PLACES[i]]);
        digits[i] = text.bytes[PLACES[i]] - '0';
    }
    int year = digits[0] * 1000 + digits[1] * 100 + digits[2] * 10 + digits[3];
    return are_digits ? midnight(year, digits[4] * 10 + digits[5], digits[6] * 10 + digits[7]) : NAN;
}

/* The two digits at `at`, or else a number that is too large for a clock. */
static int clock_pair(const char *at) {
    return byte_is_digit(at[0]) & byte_is_digit(at[1]) ? (at[0] - '0') * 10 + (at[1] - '0') : 100;
}

double date_parse_iso(Span text) {
    if (text.length <= ISO_DAY_BYTES) return parse_iso_day(text);
    Span time = span_after(text, ISO_DAY_BYTES);
    span_take_suffix(&time, SPAN("Z"));
    if (time.length != SPAN("T13:05:07").length || (time.bytes[0] != 'T' && time.bytes[0] != ' ') ||
        time.bytes[3] != ':' || time.bytes[6] != ':')
        return NAN;
    int hour = clock_pair(time.bytes + 1), minute = clock_pair(time.bytes + 4), second = clock_pair(time.bytes + 7);
    if (hour > 23 || minute > 59 || second > 59) return NAN;
    return parse_iso_day(span_first(text, ISO_DAY_BYTES)) + (hour * 60 + minute) * 60 + second;
}

/* ISO 8601's first week has 4 January in it, and a week belongs to the year of its Thursday. */
static double monday_of_week(int year, int week) {
    double fourth = midnight(year, 1, 4) / SECONDS_PER_DAY;
    double thursday = 7 * (floor((fourth + 3) / 7) + week - 1); /* as the first day of 1970 was */
    return week >= 1 && thursday * SECONDS_PER_DAY <= midnight(year, 12, 31) ? (thursday - 3) * SECONDS_PER_DAY : NAN;
}

/* The first day of 2024-Q1, 2024M01 or 2024 W05, as statistical offices write; otherwise NaN. */
static double parse_period(Span text) {
    DatePart year = take_digits(&text, 4);
    (void)(take_byte(&text, '-') || take_byte(&text, ' '));
    bool is_quarter = take_byte(&text, 'Q'), is_week = !is_quarter && take_byte(&text, 'W');
    if (!is_quarter && !is_week && !take_byte(&text, 'M')) return NAN;
    int number = take_digits(&text, 2).value;
    if (text.length > 0) return NAN;
    if (is_week) return monday_of_week(year.value, number);
    return midnight(year.value, is_quarter ? 3 * number - 2 : number, 1);
}

/* Jan 31 13:05:07 EST 2024, as Unix and Java print it. `rest` follows the day, and is left with the time. */
static Date take_year_after_time(DatePart month, DatePart day, Span *rest) {
    const char *space = memrchr(rest->bytes, ' ', (size_t)rest->length);
    if (!space) return certain(NAN);
    Span last = span_between(space + 1, span_end(*rest));
    DatePart year = take_digits(&last, 4);
    *rest = span_between(rest->bytes, space);
    return certain(last.length == 0 && rest->length > 0 && !day.is_name ? midnight(year.value, month.value, day.value)
                                                                        : NAN);
}

static Date take_day(Span *text) {
    double iso_day = parse_iso_day(span_first(*text, ISO_DAY_BYTES));
    if (!isnan(iso_day)) {
        *text = span_after(*text, ISO_DAY_BYTES);
        return certain(iso_day);
    }
    if (take_name(text, WEEKDAYS, COUNT_OF(WEEKDAYS))) take_separator(text);
    DatePart a = take_field(text);
    char separator = take_separator(text);
    if (a.digits == 0 || !separator) return certain(NAN);
    DatePart b = take_field(text);
    if (b.digits == 0) return certain(NAN);
    if (text->length == 0) return from_two_fields(a, b, separator);
    Span after_two = *text;
    char second_separator = take_separator(text);
    DatePart c = take_field(text);
    if (a.is_name && second_separator == ' ' && c.digits <= 2 && next_byte(*text) == ':') {
        *text = after_two;
        return take_year_after_time(a, b, text);
    }
    return c.digits && second_separator ? from_three_fields(a, b, c, separator, second_separator) : certain(NAN);
}

static double take_fraction(Span *text) {
    if (!take_byte(text, '.') && !take_byte(text, ',')) return 0;
    DatePart fraction = take_digits(text, 9);
    return fraction.digits ? fraction.value / pow(10, fraction.digits) : NAN;
}

/* The seconds since midnight, or NaN. */
static double take_clock(Span *text) {
    if (!take_byte(text, 'T') && !take_byte(text, ':') && take_separator(text) != ' ') return NAN;
    span_take_prefix(text, SPAN("at "));
    DatePart hour = take_digits(text, 2), second = {.digits = 2};
    if (hour.digits == 0 || !take_byte(text, ':')) return NAN;
    DatePart minute = take_digits(text, 2);
    if (take_byte(text, ':')) second = take_digits(text, 2);
    double fraction = take_fraction(text);
    if (text->length > 0) {
        span_take_prefix(text, SPAN("\u202F"));
        *text = span_trim(*text);
        bool is_morning = take_word(text, "am") || span_take_prefix(text, SPAN("a.m."));
        bool is_afternoon = take_word(text, "pm") || span_take_prefix(text, SPAN("p.m."));
        if ((is_morning || is_afternoon) && hour.value <= 12) hour.value = hour.value % 12 + (is_afternoon ? 12 : 0);
    }
    if (minute.digits != 2 || second.digits != 2) return NAN;
    if (hour.value > 24 || minute.value > 59 || second.value > 60) return NAN;
    return (hour.value * 60 + minute.value) * 60 + second.value + fraction;
}

static bool is_valid(const Date *date) {
    return !isnan(date->seconds[ORDER_MONTH_FIRST]) || !isnan(date->seconds[ORDER_DAY_FIRST]);
}

/* `text` is all that follows the day. Returns whether the whole is a date. */
static bool add_time(Date *date, Span text) {
    if (text.length == 0 || !is_valid(date)) return is_valid(date);
    double clock = take_clock(&text);
    Zone zone;
    if (isnan(clock) || !zone_parse(span_trim(text), &zone)) return false;
    for (int order = ORDER_MONTH_FIRST; order <= ORDER_DAY_FIRST; order++) {
        if (isnan(date->seconds[order])) continue;
        date->offsets[order] = zone_offset_at_local(&zone, date->seconds[order] + clock);
        date->seconds[order] = date->seconds[order] + clock - date->offsets[order];
    }
    date->has_zone = span_trim(text).length > 0;
    date->has_guessed_zone = zone.is_guessed;
    return is_valid(date);
}

/* Only a zone's name in brackets, which JavaScript and Java add, makes a date as long as a sentence. */
static bool is_too_long(Span text) {
    if (text.length <= LONGEST_DATE) return false;
    return text.length > LONGEST_WITH_REMARK || (span_end(text)[-1] != ')' && span_end(text)[-1] != ']');
}

/* Jan-19, as a spreadsheet shows a month. With nothing between the two, as in SEPT10, it is a name. */
static bool parse_short_month(Span text, Date *date) {
    int month = take_name(&text, MONTHS, COUNT_OF(MONTHS));
    bool has_separator = take_separator(&text);
    bool has_apostrophe = take_byte(&text, '\'') || span_take_prefix(&text, SPAN("’"));
    DatePart year = take_digits(&text, 2);
    if (!month || !(has_separator || has_apostrophe) || year.digits != 2 || text.length > 0) return false;
    *date = certain(midnight(full_year(year), month, 1));
    date->short_month = (unsigned char)month;
    date->short_year = (unsigned char)year.value;
    return true;
}

double date_parse_fiscal_year(Span text) {
    DatePart first = take_digits(&text, 4);
    if (first.digits != 4 || !(take_byte(&text, '-') || take_byte(&text, '/') || span_take_prefix(&text, SPAN("–"))))
        return NAN;
    DatePart second = take_digits(&text, 4);
    bool follows = second.digits == 4 ? second.value == first.value + 1
                                      : second.digits == 2 && second.value == (first.value + 1) % 100;
    return follows && text.length == 0 ? midnight(first.value, 1, 1) : NAN;
}

bool date_parse(Span text, Date *date) {
    if (text.length > 0 && byte_is_letter(text.bytes[0]) && byte_is_digit(span_end(text)[-1]) &&
        parse_short_month(text, date))
        return true;
    if (text.length < SHORTEST_DATE || is_too_long(text)) return false;
    if (!byte_is_digit(text.bytes[0]) && !byte_is_digit(span_end(text)[-1]) && !span_contains(text, SPAN(":")))
        return false;
    double period = text.length <= LONGEST_PERIOD ? parse_period(text) : NAN;
    if (!isnan(period)) {
        *date = certain(period);
        return true;
    }
    *date = take_day(&text);
    return add_time(date, text);
}

bool date_is_suspected(Span text) {
    enum { MOST_WORDS = 4 };
    bool starts_with_digit = byte_is_digit(next_byte(text)), has_clock = false, ends_with_year = false;
    int years = 0, pairs = 0, words = 0;
    while (text.length > 0) {
        DatePart number = take_digits(&text, 9);
        ends_with_year = number.digits == 4 && number.value >= 1900 && number.value < 2100;
        if (number.digits > 2 && !ends_with_year && !has_clock) return false;
        years += ends_with_year;
        pairs += number.digits == 1 || number.digits == 2;
        has_clock |= number.digits > 0 && next_byte(text) == ':';
        if (number.digits > 0) continue;
        Span word = next_word(text);
        words += word.length > 0;
        text = span_after(text, size_max(word.length, 1));
    }
    bool has_day = pairs >= 2 || (pairs == 1 && ends_with_year && words <= 2);
    return years == 1 && words <= MOST_WORDS && has_day && (starts_with_digit || has_clock);
}

bool date_parse_year_first(Span text, Date *date) {
    if (is_too_long(text)) return false;
    DatePart year = take_digits(&text, 2);
    char separator = take_separator(&text);
    DatePart month = take_field(&text);
    if (year.digits != 2 || !separator || take_separator(&text) != separator) return false;
    DatePart day = take_digits(&text, 2);
    bool is_version = separator == '.' && (month.digits == 1 || day.digits == 1);
    if (month.digits > 2 || is_version || (!month.is_name && (separator == ' ' || separator == ','))) return false;
    Date read = certain(midnight(full_year(year), month.value, day.value));
    if (!add_time(&read, text)) return false;
    *date = read;
    return true;
}

double date_from_number(double number) {
    if (number >= 3e4 && number < 8e4) return round((number - SPREADSHEET_DAY_OF_1970) * SECONDS_PER_DAY);
    if (number >= 1e8 && number < 1e10) return number;
    if (number >= 1e11 && number < 1e13) return number / 1000;
    if (number != trunc(number) || number < FIRST_YEAR || number >= 1e8) return NAN;
    int digits = (int)number;
    if (digits <= 9999) return midnight(digits, 1, 1);
    if (digits <= 999999) return midnight(digits / 100, digits % 100, 1);
    return midnight(digits / 10000, digits / 100 % 100, digits % 100);
}

DateText date_text(double seconds, bool with_time) {
    DateText date = {{0}};
    struct tm parts;
    double whole = floor(seconds + 0.5e-6); /* rounding to microseconds may carry into the next day */
    time_t moment = (time_t)fmax(fmin(whole, 1e15), -1e15);
    if (!gmtime_r(&moment, &parts)) return date;
    size_t length = (size_t)snprintf(date.text, sizeof date.text, "%04d", parts.tm_year + 1900); /* %Y does not pad */
    length += strftime(date.text + length, sizeof date.text - length, with_time ? "-%m-%dT%T" : "-%m-%d", &parts);
    if (!with_time) return date;
    int microseconds = (int)fmax(0, fmin(round((seconds - whole) * 1e6), 999999)), digits = 6;
    for (; digits > 0 && microseconds % 10 == 0; digits--)
        microseconds /= 10;
    snprintf(date.text + length, sizeof date.text - length, digits ? ".%0*dZ" : "Z", digits, microseconds);
    return date;
}
