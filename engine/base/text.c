#include "engine/base/text.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { COMPARED_LENGTH = 20 };

/* The length of the character at `bytes`, or 0 if it is cut short, overlong, a surrogate or past U+10FFFF. */
static size_t character_length(const unsigned char *bytes, size_t available) {
    static const uint32_t SMALLEST[] = {0, 0, 0x80, 0x800, 0x10000};
    if (bytes[0] < 0x80) return 1;
    size_t length = bytes[0] >= 0xF8 ? 0 : bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : bytes[0] >= 0xC0 ? 2 : 0;
    if (length == 0 || length > available) return 0;
    uint32_t point = bytes[0] & (0x7Fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80) return 0;
        point = point << 6 | (bytes[i] & 0x3Fu);
    }
    bool is_surrogate = point >= 0xD800 && point <= 0xDFFF;
    return point < SMALLEST[length] || point > 0x10FFFF || is_surrogate ? 0 : length;
}

size_t text_valid_utf8_length(const char *text, size_t length) {
    size_t at = 0;
    while (at < length) {
        size_t step = character_length((const unsigned char *)text + at, length - at);
        if (step == 0) break;
        at += step;
    }
    return at;
}

void text_repair_utf8(char *text, size_t length) {
    for (size_t at = 0; (at += text_valid_utf8_length(text + at, length - at)) < length;)
        text[at] = '?';
}

/* %g drops trailing zeros, so the search can start at the precision that the type always keeps. */
NumberText text_from_double(double value) {
    NumberText number;
    for (int digits = fabs(value) < DBL_MIN ? 1 : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        bool is_written = snprintf(number.text, sizeof number.text, "%.*g", digits, value) > 0;
        if (is_written && strtod(number.text, NULL) == value) break;
    }
    return number;
}

NumberText text_from_float(float value) {
    NumberText number;
    for (int digits = fabsf(value) < FLT_MIN ? 1 : FLT_DIG; digits <= FLT_DECIMAL_DIG; digits++) {
        bool is_written = snprintf(number.text, sizeof number.text, "%.*g", digits, (double)value) > 0;
        if (is_written && strtof(number.text, NULL) == value) break;
    }
    return number;
}

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Edits from a to b, ignoring case, where swapping two neighbours is one edit. A spec can ask for millions of these,
 * so it looks only a little past where they part, and gives up once the answer cannot be below `bound`. */
static size_t edit_distance(const char *a, const char *b, size_t bound) {
    for (; *a && same_letter(*a, *b); a++)
        b++;
    size_t a_length = strnlen(a, COMPARED_LENGTH), b_length = strnlen(b, COMPARED_LENGTH);
    unsigned char cost[COMPARED_LENGTH + 1][COMPARED_LENGTH + 1];
    for (size_t i = 0; i <= a_length; i++) {
        size_t least = SIZE_MAX;
        for (size_t j = 0; j <= b_length; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0) {
                best = smaller(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = smaller(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            }
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                best = smaller(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (unsigned char)best;
            least = smaller(least, best);
        }
        if (least >= bound) return bound;
    }
    return cost[a_length][b_length];
}

static void list_offered(Suggestion *suggestion, const char *name) {
    static const char MORE[] = "and more";
    if (suggestion->has_more) return;
    size_t length = suggestion->offered_length, room = sizeof suggestion->offered - length;
    suggestion->has_more = strnlen(name, room) + 2 * strlen(", ") + sizeof MORE > room;
    suggestion->offered_length += (size_t)snprintf(suggestion->offered + length, room, "%s%s", length ? ", " : "",
                                                   suggestion->has_more ? MORE : name);
}

bool suggestion_is_likely(const Suggestion *suggestion) {
    return suggestion->nearest && (2 * suggestion->distance <= strlen(suggestion->word) ||
                                   text_starts_with(suggestion->nearest, suggestion->word));
}

void suggestion_offer(Suggestion *suggestion, const char *name) {
    list_offered(suggestion, name);
    size_t bound = suggestion->nearest ? suggestion->distance : SIZE_MAX;
    size_t distance = edit_distance(suggestion->word, name, bound);
    if (distance >= bound) return;
    suggestion->nearest = name;
    suggestion->distance = distance;
}
