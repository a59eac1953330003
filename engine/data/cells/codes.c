#include "engine/data/cells/codes.h"

#include "engine/base/memory.h"

enum { MOST_COUNTER = 99, FEW_LABELS = 100, REPEATS = 2 };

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

/* 4.10 beside 4.1. The labels 4 and 4.0 are too often one amount to count. */
static bool has_shorter_twin(const Dictionary *labels, Span text, Code code) {
    for (; code.fraction.length > 1 && span_end(text)[-1] == '0'; code.fraction.length--) {
        text.length--;
        if (dictionary_has(labels, text)) return true;
    }
    return false;
}

/* What the labels show, taken together. */
typedef struct {
    int64_t cells, others; /* all cells, and those that are no codes */
    int64_t narrowest;     /* of the parts before the point */
    Span padded, twin;     /* the first such labels */
    int64_t padded_width, twins;
    bool counters[MOST_COUNTER + 1]; /* the parts after the point, as whole numbers */
    bool has_other_fractions;        /* such as .05 and .125, which count nothing */
} Evidence;

static void add_label(Evidence *seen, const Dictionary *labels, Span text, Code code) {
    seen->narrowest = size_min(seen->narrowest, code.whole.length);
    if (code.whole.length > 1 && code.whole.bytes[0] == '0' && !seen->padded_width) {
        seen->padded = text;
        seen->padded_width = code.whole.length;
    }
    if (has_shorter_twin(labels, text, code) && seen->twins++ == 0) seen->twin = text;
    const char *digits = code.fraction.bytes;
    if (code.fraction.length == 1)
        seen->counters[digits[0] - '0'] = true;
    else if (code.fraction.length == 2 && digits[0] != '0')
        seen->counters[10 * (digits[0] - '0') + digits[1] - '0'] = true;
    else
        seen->has_other_fractions |= code.fraction.length > 0;
}

/* Sections and versions count 1, 2, ... 9, 10, 11 after the point, where amounts skip from 9 to 10, 20 and 25. */
static bool counts_after_point(const Evidence *seen) {
    int used = 0, highest = 0;
    for (int counter = 1; counter <= MOST_COUNTER; counter++) {
        used += seen->counters[counter];
        if (seen->counters[counter]) highest = counter;
    }
    return !seen->has_other_fractions && 4 * used >= 3 * highest;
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
    *example = is_padded ? seen.padded : seen.twin;
    /* Amounts from two sources, of which one writes 4.5 and the other 4.50, have twins all over. */
    bool are_few = labels->level_count <= FEW_LABELS && seen.cells >= REPEATS * labels->level_count &&
                   (seen.twins <= 2 || 5 * seen.twins <= labels->level_count);
    return is_padded || (seen.twins > 0 && (are_few || counts_after_point(&seen)));
}
