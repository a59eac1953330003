/* Eight digits are checked and converted at a time, within one 64-bit word. A loop over single digits spends most of
 * its time on guessing wrongly where each number ends. */
#include "engine/data/cells/short_numeral.h"

#include "engine/base/memory.h"
#include "engine/data/cells/numeral.h"
#include "engine/data/cells/word_numerals.h"

#include <endian.h>
#include <math.h>

enum { WORD = 8, LONGEST = 22, MOST_WHOLE_DIGITS = 15, MOST_DIGITS = 19, SINGLES = 16 };

typedef struct {
    uint64_t mantissa;
    int whole, fraction; /* counts of digits */
} Digits;

/* A digit becomes its value. */
static uint64_t load_word(const char *at) {
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return le64toh(word) ^ 0x3030303030303030;
}

/* The top bit of each byte that is above 9. */
static uint64_t mark_others(uint64_t word) {
    return (word | (word + 0x7676767676767676)) & 0x8080808080808080;
}

/* Digits join in twos, fours and eights. */
static uint64_t join_digits(uint64_t word) {
    word = (word * (1 + (10 << 8)) >> 8) & 0x00FF00FF00FF00FF;
    word = (word * (1 + (100 << 16)) >> 16) & 0x0000FFFF0000FFFF;
    return word * (1 + (UINT64_C(10000) << 32)) >> 32;
}

/* For up to a word: the mark is squeezed out, so that one conversion does for both sides of it. */
static inline bool scan_word(const char *first, int length, char mark, Digits *digits) {
    uint64_t word = load_word(first) << 8 * (WORD - length), others = mark_others(word);
    *digits = (Digits){.whole = length};
    if (others) {
        int place = __builtin_ctzll(others) / 8;
        uint64_t before = (UINT64_C(1) << 8 * place) - 1;
        digits->fraction = WORD - 1 - place;
        digits->whole = length - 1 - digits->fraction;
        if ((others & (others - 1)) || first[digits->whole] != mark || digits->fraction == 0) return false;
        word = (word & before) << 8 | (word & ~before << 8);
    }
    digits->mantissa = join_digits(word);
    return digits->whole > 0;
}

/* Appends the digits at `at`, but at most `most` of them, to the mantissa. Returns how many there were. */
static inline int append_digits(const char *at, int most, uint64_t *mantissa) {
    static const uint64_t POWERS[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
    int count = 0;
    for (int step = WORD; step == WORD && count < most; count += step) {
        uint64_t word = load_word(at + count), others = mark_others(word);
        step = others ? __builtin_ctzll(others) / 8 : WORD;
        step = step < most - count ? step : most - count;
        if (step > 0) *mantissa = *mantissa * POWERS[step] + join_digits(word << 8 * (WORD - step));
    }
    return count;
}

static inline bool scan_words(const char *first, int length, char mark, Digits *digits) {
    *digits = (Digits){0};
    int whole = digits->whole = append_digits(first, length, &digits->mantissa);
    int significant = digits->mantissa ? whole : 0;
    if (whole == 0 || whole > MOST_WHOLE_DIGITS) return false;
    if (whole == length) return true;
    digits->fraction = append_digits(first + whole + 1, length - whole - 1, &digits->mantissa);
    return first[whole] == mark && digits->fraction > 0 && whole + 1 + digits->fraction == length &&
           significant + digits->fraction <= MOST_DIGITS;
}

static inline void count_in(NumeralCounts *tally, const char *first, Digits digits, bool is_signed) {
    tally->padded += (*first == '0') & (digits.whole > 1) & !is_signed;
    if (digits.fraction > 0) {
        tally->fractions++;
        if (digits.fraction == 3) tally->ambiguous += (digits.whole <= 3) & (*first != '0');
        tally->endings |= UINT64_C(1) << numeral_ending(digits.fraction, first[digits.whole + digits.fraction] == '0');
    } else if (!is_signed) {
        tally->digit_cells++;
        tally->bits += (digits.mantissa <= 1) & (digits.whole == 1);
        tally->digit_counts |= 1u << digits.whole;
    }
}

static int parse_singly(const Span *cells, int count, char mark, double *values, NumeralCounts *tally) {
    static const double SIGNS[] = {1, -1};
    NumeralCounts sum = *tally;
    int done = 0;
    for (; done < count && cells[done].length > 0 && cells[done].length <= LONGEST; done++) {
        bool is_negative = cells[done].bytes[0] == '-';
        const char *first = cells[done].bytes + is_negative;
        int length = (int)cells[done].length - is_negative;
        Digits digits;
        if (length > 0 && length <= WORD ? !scan_word(first, length, mark, &digits)
                                         : !scan_words(first, length, mark, &digits))
            break;
        double size = numeral_scale(digits.mantissa, -digits.fraction);
        if (isnan(size)) break;
        values[done] = size * SIGNS[is_negative];
        count_in(&sum, first, digits, is_negative);
    }
    *tally = sum;
    return done;
}

int short_numerals_parse(const Span *cells, int count, DecimalMark mark, double *values, NumeralCounts *tally) {
    char mark_byte = mark == MARK_COMMA ? ',' : '.';
    int done = 0;
    *tally = (NumeralCounts){0};
    for (int singles = SINGLES; singles == SINGLES; done += singles) {
        done += word_numerals_parse(cells + done, count - done, mark_byte, values + done, tally);
        singles = parse_singly(cells + done, (int)size_min(count - done, SINGLES), mark_byte, values + done, tally);
    }
    return done;
}
