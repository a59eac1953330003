#include "engine/data/cells/codes.h"

#include "engine/base/memory.h"

#include <stdio.h>

enum { MOST_COUNTER = 99, LOW_COUNTERS = 20, FEW_LABELS = 100, REPEATS = 2 };

typedef struct {
    Span whole, fraction;
} Code;

static bool are_digits(Span text) {
    for (int64_t i = 0; i < text.length; i++)
        if (!byte_is_digit(text.bytes[i])) return false;
    return text.length > 0;
}

/* False for an amount with a sign, a unit or an exponent. */
static bool split_code(Span text, Code *code) {
    const char *point = memchr(text.bytes, '.', (size_t)text.length);
    *code = point ? (Code){span_between(text.bytes, point), span_between(point + 1, span_end(text))} : (Code){text};
    return are_digits(code->whole) && (!point || are_digits(code->fraction));
}

/* The part after the point as a whole number. 0 for none, and -1 for .05 and .125, which count nothing. */
static int counter_of(Code code) {
    const char *digits = code.fraction.bytes;
    if (code.fraction.length == 0) return 0;
    if (code.fraction.length == 1) return digits[0] - '0';
    return code.fraction.length == 2 && digits[0] != '0' ? 10 * (digits[0] - '0') + digits[1] - '0' : -1;
}

static bool has_sibling(const Dictionary *labels, Code code, int counter) {
    char text[32];
    snprintf(text, sizeof text, "%.*s.%d", (int)size_min(code.whole.length, 16), code.whole.bytes, counter);
    return dictionary_has(labels, span_of(text));
}

/* What the labels show, taken together. */
typedef struct {
    int64_t cells, others; /* all cells, and those that are no codes */
    int64_t narrowest;     /* of the parts before the point */
    Span padded, round;    /* the first labels like 007.2 and like 4.10 */
    int64_t padded_width;
    bool has_twins, has_steps;       /* 4.10 is beside 4.1; it is beside 4.9 */
    bool counters[MOST_COUNTER + 1]; /* those that counter_of() has given */
    bool has_other_fractions;
} Evidence;

static void add_label(Evidence *seen, const Dictionary *labels, Span text, Code code) {
    seen->narrowest = size_min(seen->narrowest, code.whole.length);
    if (code.whole.length > 1 && code.whole.bytes[0] == '0' && !seen->padded_width) {
        seen->padded = text;
        seen->padded_width = code.whole.length;
    }
    int counter = counter_of(code);
    seen->has_other_fractions |= counter < 0;
    if (counter <= 0) return;
    seen->counters[counter] = true;
    if (counter % 10 != 0) return;
    if (seen->round.length == 0) seen->round = text;
    seen->has_twins |= has_sibling(labels, code, counter / 10);
    seen->has_steps |= has_sibling(labels, code, counter - 1);
}

/* Sections and versions count ... 8, 9, 10, 11 after the point, where amounts skip from 9 to 10, 25, 50 and 99. */
static bool counts_after_point(const Evidence *seen, bool are_few) {
    int used = 0, lowest = 0, highest = 0;
    for (int counter = 1; counter <= MOST_COUNTER; counter++) {
        if (!seen->counters[counter]) continue;
        if (used++ == 0) lowest = counter;
        highest = counter;
    }
    if (seen->has_other_fractions || seen->round.length == 0) return false;
    if (4 * used >= 3 * (highest - lowest + 1) && (seen->has_twins || seen->has_steps)) return true;
    /* A sample of codes has gaps, but it stops early, as cents do not. */
    bool ends_unlike_cents = highest % 5 != 0;
    return highest < LOW_COUNTERS && (ends_unlike_cents || (seen->has_twins && are_few));
}

bool codes_find(const Dictionary *labels, Span *example) {
    Evidence seen = {.narrowest = INT64_MAX};
    if (labels->is_full) return false;
    for (int64_t i = 0; i < labels->level_count; i++) {
        Span text = dictionary_level(labels, i);
        Code code;
        seen.cells += labels->counts[i];
        if (split_code(text, &code))
            add_label(&seen, labels, text, code);
        else
            seen.others += byte_is_digit(span_end(text)[-1]) ? labels->counts[i] : 0;
    }
    if (seen.others > 0) return false;
    /* One 07.5 among amounts is a slip. */
    bool is_padded = seen.padded_width > 0 && seen.narrowest >= seen.padded_width;
    *example = is_padded ? seen.padded : seen.round;
    bool are_few = labels->level_count <= FEW_LABELS && seen.cells >= REPEATS * labels->level_count;
    return is_padded || counts_after_point(&seen, are_few);
}
