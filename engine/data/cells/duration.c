#include "engine/data/cells/duration.h"

#include "engine/base/memory.h"
#include "engine/data/cells/date.h"
#include "engine/data/cells/numeral.h"

#include <math.h>

enum { LONGEST_DURATION = 60, MOST_DIGITS = 9, MINUTE = 60, HOUR = 3600 };

/* From the largest down. The first spelling of the next four is the letter that ISO 8601 uses. */
static const struct {
    double seconds;
    const char *spellings[5];
} UNITS[] = {
    {7 * SECONDS_PER_DAY, {"wk", "wks", "week", "weeks"}}, {SECONDS_PER_DAY, {"d", "day", "days"}},
    {HOUR, {"h", "hr", "hrs", "hour", "hours"}},           {MINUTE, {"m", "min", "mins", "minute", "minutes"}},
    {1, {"s", "sec", "secs", "second", "seconds"}},        {0.001, {"ms"}},
};
enum { UNIT_DAY = 1, UNIT_HOUR, UNIT_MINUTE, UNIT_SECOND };

static Span take_while(Span *text, bool (*holds)(char)) {
    int64_t length = 0;
    while (length < text->length && holds(text->bytes[length]))
        length++;
    Span taken = span_first(*text, length);
    *text = span_after(*text, length);
    return taken;
}

typedef struct {
    double value; /* NaN if there is no number */
    int64_t whole_digits;
    bool has_fraction;
} Amount;

static Amount take_amount(Span *text) {
    const char *start = text->bytes;
    Amount amount = {NAN, take_while(text, byte_is_digit).length};
    amount.has_fraction =
        text->length > 1 && (text->bytes[0] == '.' || text->bytes[0] == ',') && byte_is_digit(text->bytes[1]);
    if (amount.has_fraction) {
        *text = span_after(*text, 1);
        take_while(text, byte_is_digit);
    }
    Numeral numeral;
    if (amount.whole_digits == 0 || amount.whole_digits > MOST_DIGITS ||
        !numeral_parse(span_between(start, text->bytes), &numeral))
        return amount;
    /* 1,500 is thousands before a unit, but after a colon it can only have a fraction. */
    bool is_after_colon = amount.whole_digits == 2 && text->length == 0;
    bool has_comma = amount.has_fraction && start[amount.whole_digits] == ',';
    amount.value = numeral.values[has_comma && (is_after_colon || isnan(numeral.values[MARK_POINT]))];
    return amount;
}

static unsigned signs_of_clock(Amount first, bool is_pair) {
    if (first.value > 24) return DURATION_UNLIKE_CLOCK;
    if (first.value >= 6) return is_pair ? DURATION_DAYTIME_PAIR : DURATION_DAYTIME;
    return !is_pair && first.whole_digits == 1 ? DURATION_FEW_HOURS : 0;
}

static bool parse_clock(Span text, Duration *duration) {
    Amount parts[3];
    int count = 0;
    do {
        Amount part = parts[count] = take_amount(&text);
        if (isnan(part.value) || (count++ > 0 && (part.whole_digits != 2 || part.value >= 60))) return false;
    } while (count < 3 && !parts[count - 1].has_fraction && span_take_prefix(&text, SPAN(":")));
    span_take_prefix(&text, SPAN("\u202F"));
    text = span_trim(text);
    bool is_afternoon = span_spells(text, "pm"), is_of_day = is_afternoon || span_spells(text, "am");
    if (count < 2 || (is_of_day ? parts[0].value > 12 : text.length > 0)) return false;
    if (is_of_day) parts[0].value = fmod(parts[0].value, 12) + 12 * is_afternoon;
    double seconds = parts[0].value * MINUTE + parts[1].value;
    if (count == 3 || is_of_day) seconds = seconds * MINUTE + (count == 3 ? parts[2].value : 0);
    *duration = (Duration){{seconds, seconds}, DURATION_SURE};
    if (is_of_day)
        duration->signs |= DURATION_OF_DAY;
    else if (parts[count - 1].has_fraction)
        duration->signs |= DURATION_FRACTION | DURATION_UNLIKE_CLOCK;
    else if (count == 3)
        duration->signs |= signs_of_clock(parts[0], false);
    else
        *duration =
            (Duration){{seconds, seconds * MINUTE}, DURATION_SURE | DURATION_PAIR | signs_of_clock(parts[0], true)};
    return true;
}

/* -1 if it is none of the units from `first` on. A capital alone, as in 3D and 5M, is no unit. */
static int find_unit(Span word, int first) {
    for (int unit = first; unit < (int)COUNT_OF(UNITS); unit++) {
        const char *const *spellings = UNITS[unit].spellings;
        for (size_t i = 0; i < COUNT_OF(UNITS[0].spellings) && spellings[i]; i++)
            if (word.length > 2 ? span_spells(word, spellings[i]) : span_equals(word, span_of(spellings[i])))
                return unit;
    }
    return -1;
}

/* Amounts with ever smaller units. A clock may follow the days, as Python and pandas print it. */
static bool parse_with_units(Span text, Duration *duration) {
    double seconds = 0;
    unsigned signs = 0;
    for (int unit = -1; text.length > 0;) {
        Duration clock;
        if (unit == UNIT_DAY && parse_clock(text, &clock)) {
            seconds += clock.seconds[1];
            signs = DURATION_SURE;
            break;
        }
        double amount = take_amount(&text).value;
        text = span_trim(text);
        Span word = take_while(&text, byte_is_letter);
        if (isnan(amount) || (unit = find_unit(word, unit + 1)) < 0) return false;
        seconds += amount * UNITS[unit].seconds;
        if (!signs && word.length == 1)
            signs = (unsigned)DURATION_LONE_D << (unit - UNIT_DAY);
        else
            signs = unit <= UNIT_DAY ? DURATION_DAYS : DURATION_SURE;
        span_take_prefix(&text, SPAN(","));
        text = span_trim(text);
    }
    *duration = (Duration){{seconds, seconds}, signs};
    return signs != 0;
}

/* P1DT2H3M4S. Years and months have no fixed length, and P1D may be any code. */
static bool parse_iso(Span text, Duration *duration) {
    if (!span_take_prefix(&text, SPAN("P"))) return false;
    double seconds = 0;
    bool has_time = false;
    for (int unit = UNIT_DAY; unit <= UNIT_SECOND; unit++) {
        if (unit == UNIT_HOUR && (!span_take_prefix(&text, SPAN("T")) || text.length == 0)) break;
        Span rest = text;
        double amount = take_amount(&rest).value;
        char letter = (char)(UNITS[unit].spellings[0][0] - 'a' + 'A');
        if (isnan(amount) || !span_take_prefix(&rest, (Span){&letter, 1})) continue;
        seconds += amount * UNITS[unit].seconds;
        has_time = unit > UNIT_DAY;
        text = rest;
    }
    *duration = (Duration){{seconds, seconds}, has_time ? DURATION_SURE : DURATION_LONE_D};
    return text.length == 0 && (has_time || seconds > 0);
}

bool duration_parse(Span text, Duration *duration) {
    bool is_negative = span_take_prefix(&text, SPAN("-"));
    if (text.length < 2 || text.length > LONGEST_DURATION) return false;
    if (!byte_is_digit(text.bytes[0])) return !is_negative && parse_iso(text, duration);
    /* In Python's "-1 day, 23:00:00" the sign is that of the days alone. */
    bool has_clock = span_contains(text, SPAN(":"));
    if (!parse_clock(text, duration) && ((is_negative && has_clock) || !parse_with_units(text, duration))) return false;
    for (int i = 0; i < 2 && is_negative; i++)
        duration->seconds[i] = -duration->seconds[i];
    return true;
}

bool durations_are_likely(unsigned signs) {
    if (signs & DURATION_SURE) return true;
    if (signs & DURATION_LONE_M) return signs & (DURATION_LONE_H | DURATION_LONE_S);
    return (signs & DURATION_DAYS) || signs == DURATION_LONE_H;
}

bool durations_mix_letters(unsigned signs) {
    return __builtin_popcount(signs / DURATION_LONE_D) > 1;
}

DurationForm durations_form(unsigned signs) {
    bool has_daytime = (signs & DURATION_DAYTIME) || ((signs & DURATION_DAYTIME_PAIR) && !(signs & DURATION_FEW_HOURS));
    bool is_like_clock = has_daytime && !(signs & DURATION_UNLIKE_CLOCK);
    return is_like_clock || (signs & DURATION_OF_DAY) ? DURATIONS_HOURS_FIRST : DURATIONS_MINUTES_FIRST;
}
