#include "engine/data/cells/numeral.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

enum { LONGEST_NUMERAL = 400, EXACT_DIGITS = 19, GROUP_DIGITS = 3 };

static const char *const CURRENCIES[] = {"$",   "€",   "£",   "¥",   "₹",   "₩",  "₽", "₺",  "₪",  "R$", "US$",
                                         "USD", "EUR", "GBP", "CHF", "JPY", "kr", "zł",  "Kč", "円", "元"};
/* What stands between thousands, besides the point or comma that is not the decimal mark. */
static const char *const GROUPERS[] = {" ", "'", "\u00A0", "\u202F", "\u2009", "’"};

/* [sign] digits [mark digits] [exponent], with a point or a comma as its mark. */
typedef struct {
    uint64_t mantissa;
    int64_t whole_digits, fraction_digits, exponent;
    const char *first_digit;
    char mark;
    bool is_negative, has_exponent;
} Decimal;

static const char *scan_digits(const char *at, const char *end, uint64_t *value) {
    uint64_t sum = *value;
    for (; at < end && byte_is_digit(*at); at++)
        sum = sum * 10 + (uint64_t)(*at - '0');
    *value = sum;
    return at;
}

static bool scan_exponent(const char *at, const char *end, Decimal *decimal) {
    if ((*at++ | 0x20) != 'e' || at == end) return false;
    bool is_negative = *at == '-';
    at += *at == '-' || *at == '+';
    uint64_t size = 0;
    if (at == end || end - at > 4 || scan_digits(at, end, &size) != end) return false;
    decimal->exponent = is_negative ? -(int64_t)size : (int64_t)size;
    decimal->has_exponent = true;
    return true;
}

static bool scan_decimal(Span text, Decimal *decimal) {
    if (text.length == 0 || text.length > LONGEST_NUMERAL) return false;
    const char *at = text.bytes, *end = span_end(text);
    *decimal = (Decimal){.is_negative = *at == '-'};
    decimal->first_digit = at + (*at == '-' || *at == '+');
    at = scan_digits(decimal->first_digit, end, &decimal->mantissa);
    decimal->whole_digits = at - decimal->first_digit;
    if (at < end && (*at == '.' || *at == ',')) {
        const char *fraction = at + 1;
        decimal->mark = *at;
        at = scan_digits(fraction, end, &decimal->mantissa);
        decimal->fraction_digits = at - fraction;
    }
    if (decimal->whole_digits + decimal->fraction_digits == 0) return false;
    return at == end || scan_exponent(at, end, decimal);
}

/* Seventeen digits, as programs print them, fit a long double. Rounding twice is then right unless the first result
 * lies halfway between two doubles. */
double numeral_scale_widely(uint64_t mantissa, int64_t power) {
    enum { EXACT_POWER = 27 };
    if (LDBL_MANT_DIG < 64 || llabs(power) > EXACT_POWER) return NAN;
    static const long double POWERS[] = {1e0L,  1e1L,  1e2L,  1e3L,  1e4L,  1e5L,  1e6L,  1e7L,  1e8L,  1e9L,
                                         1e10L, 1e11L, 1e12L, 1e13L, 1e14L, 1e15L, 1e16L, 1e17L, 1e18L, 1e19L,
                                         1e20L, 1e21L, 1e22L, 1e23L, 1e24L, 1e25L, 1e26L, 1e27L};

    long double wide = power < 0 ? mantissa / POWERS[-power] : mantissa * POWERS[power];
    double nearest = (double)wide;
    long double mirrored = wide + (wide - nearest);
    bool is_halfway = wide != nearest && mirrored == (double)mirrored;
    return is_halfway ? NAN : nearest;
}

static double decimal_value(const Decimal *decimal, Span text) {
    bool is_exact = decimal->whole_digits + decimal->fraction_digits <= EXACT_DIGITS;
    double size = is_exact ? numeral_scale(decimal->mantissa, decimal->exponent - decimal->fraction_digits) : NAN;
    if (isnan(size))
        size = text_to_double(decimal->first_digit, (size_t)(span_end(text) - decimal->first_digit),
                              decimal->mark == ',' ? ',' : '.');
    return copysign(size, 0.5 - decimal->is_negative);
}

double numeral_parse_plain(Span text) {
    Decimal decimal;
    return scan_decimal(text, &decimal) && decimal.mark != ',' ? decimal_value(&decimal, text) : NAN;
}

static bool parse_bare(Span text, Numeral *numeral) {
    Decimal decimal;
    if (!scan_decimal(text, &decimal)) return false;
    double value = decimal_value(&decimal, text);
    *numeral = (Numeral){.values = {value, value}};
    numeral->is_code = decimal.whole_digits > 1 && text.bytes[0] == '0' && !decimal.has_exponent;
    if (!decimal.mark) {
        numeral->is_digits = decimal.whole_digits == text.length;
        numeral->is_code |= !decimal.has_exponent && fabs(value) >= 0x1p53;
        return true;
    }
    if (decimal.fraction_digits > 0 && !decimal.has_exponent)
        numeral->ending = (uint8_t)numeral_ending(decimal.fraction_digits, span_end(text)[-1] == '0');
    bool may_be_grouped = decimal.fraction_digits == GROUP_DIGITS && decimal.whole_digits > 0 &&
                          decimal.whole_digits <= GROUP_DIGITS && *decimal.first_digit != '0' && !decimal.has_exponent;
    numeral->values[decimal.mark == '.' ? MARK_COMMA : MARK_POINT] =
        may_be_grouped ? copysign((double)decimal.mantissa, value) : NAN;
    return true;
}

/* The index of the affix that was taken from that end, or -1. */
static int take_any(Span *text, const char *const *affixes, size_t count, bool from_end) {
    if (text->length == 0) return -1;
    for (size_t i = count; i-- > 0;)
        if (from_end ? span_take_suffix(text, span_of(affixes[i]))
                     : affixes[i][0] == text->bytes[0] && span_take_prefix(text, span_of(affixes[i])))
            return (int)i;
    return -1;
}

static int64_t count_digits(Span text) {
    int64_t count = 0;
    while (count < text.length && byte_is_digit(text.bytes[count]))
        count++;
    return count;
}

/* Groups have three digits; before the last they may all have two, as in India. */
static double parse_grouped(Span text, char mark) {
    char plain[LONGEST_NUMERAL];
    int64_t length = 0, group = count_digits(text), inner_group = 0;
    Span other_mark = mark == '.' ? SPAN(",") : SPAN("."), grouper = SPAN("");
    for (int index = 0;; index++, group = count_digits(text)) {
        memcpy(plain + length, text.bytes, (size_t)group);
        length += group;
        Span rest = text = span_after(text, group);
        bool goes_on = span_take_prefix(&text, other_mark) || take_any(&text, GROUPERS, COUNT_OF(GROUPERS), false) >= 0;
        if (!goes_on && index > 0 && group != GROUP_DIGITS) return NAN;
        if (!goes_on) break;
        if (index == 0) grouper = span_between(rest.bytes, text.bytes);
        if (index == 1) inner_group = group;
        if (group < (index ? 2 : 1) || group > GROUP_DIGITS || plain[0] == '0') return NAN;
        if (!span_starts_with(rest, grouper) || (index > 0 && group != inner_group)) return NAN;
    }
    if (text.length > 0 && text.bytes[0] != mark) return NAN;
    memcpy(plain + length, text.bytes, (size_t)text.length);
    if (text.length > 0) plain[length] = '.';
    return numeral_parse_plain((Span){plain, length + text.length});
}

static bool take_minus(Span *text) {
    return span_take_prefix(text, SPAN("-")) || span_take_prefix(text, SPAN("−")) || span_take_prefix(text, SPAN("–"));
}

/* Dividing alone would make 1.1% a neighbour of 0.011. */
static double from_percent(double percent) {
    char digits[32];
    snprintf(digits, sizeof digits, "%.*g", DBL_DIG, percent / 100);
    return strtod(digits, NULL);
}

static bool parse_ornamented(Span text, Numeral *numeral) {
    bool is_negative = span_take_brackets(&text, '(', ')');
    if (!is_negative && !span_take_prefix(&text, SPAN("+"))) is_negative = take_minus(&text);
    int currency = take_any(&text, CURRENCIES, COUNT_OF(CURRENCIES), false);
    text = span_trim(text);
    if (currency >= 0 && span_equals(text, SPAN("-"))) text = SPAN("0"); /* in a spreadsheet's accounting style */
    if (!is_negative) is_negative = take_minus(&text) || span_take_brackets(&text, '(', ')');
    if (text.length == 0 || !(byte_is_digit(text.bytes[0]) || text.bytes[0] == '.' || text.bytes[0] == ','))
        return false;
    if (!is_negative) is_negative = span_take_suffix(&text, SPAN("-"));
    bool is_percent = currency < 0 && span_take_suffix(&text, SPAN("%"));
    if (currency < 0 && !is_percent && !byte_is_digit(span_end(text)[-1]))
        currency = take_any(&text, CURRENCIES, COUNT_OF(CURRENCIES), true);
    span_take_suffix(&text, SPAN("\u202F"));
    text = span_trim(text);
    if (!parse_bare(text, numeral))
        *numeral = (Numeral){.values = {parse_grouped(text, '.'), parse_grouped(text, ',')}};
    double sign = is_negative ? -1 : 1;
    *numeral = (Numeral){.values = {sign * numeral->values[MARK_POINT], sign * numeral->values[MARK_COMMA]},
                         .is_percent = is_percent,
                         .currency = (uint8_t)(currency + 1)};
    for (int mark = MARK_POINT; is_percent && mark <= MARK_COMMA; mark++)
        numeral->values[mark] = from_percent(numeral->values[mark]);
    return !isnan(numeral->values[MARK_POINT]) || !isnan(numeral->values[MARK_COMMA]);
}

/* U+FF01 to U+FF5E are ASCII in the width of a Chinese character, as East Asian keyboards type it. */
static Span narrow_wide_forms(Span text, char *narrow) {
    int64_t length = 0;
    for (int64_t i = 0; i < text.length; i++) {
        bool is_wide = i + 2 < text.length && text.bytes[i] == '\xEF' && text.bytes[i + 1] == '\xBC';
        narrow[length++] = is_wide ? (char)(text.bytes[i + 2] - '\x80' + ' ') : text.bytes[i];
        i += is_wide ? 2 : 0;
    }
    return (Span){narrow, length};
}

bool numeral_parse(Span text, Numeral *numeral) {
    if (parse_bare(text, numeral)) return true;
    if (text.length == 0 || text.length > LONGEST_NUMERAL) return false;
    bool is_word = byte_is_letter(text.bytes[0]) && !byte_is_digit(span_end(text)[-1]);
    if (is_word) return false;
    if (text.bytes[0] != '\xEF') return parse_ornamented(text, numeral);
    char narrow[LONGEST_NUMERAL] = {0};
    return parse_ornamented(narrow_wide_forms(text, narrow), numeral);
}
