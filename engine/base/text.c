#include "engine/base/text.h"

#include <ctype.h>
#include <stdint.h>
#include <stdio.h>

#include <unicode/utf8.h>

enum { COMPARED_LENGTH = 20 };

size_t text_valid_utf8_length(const char *text, size_t length) {
    for (size_t at = 0; at < length;) {
        size_t start = at;
        UChar32 character;
        U8_NEXT(text, at, length, character);
        if (character < 0) return start;
    }
    return length;
}

void text_repair_utf8(char *text, size_t length) {
    for (size_t at = 0; (at += text_valid_utf8_length(text + at, length - at)) < length;)
        text[at] = '?';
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

Advice suggestion_advice(const Suggestion *suggestion) {
    Advice advice;
    if (suggestion_is_likely(suggestion) || suggestion->has_more)
        snprintf(advice.text, sizeof advice.text, "did you mean \"%.200s\"?", suggestion->nearest);
    else
        snprintf(advice.text, sizeof advice.text, "choose from %s", suggestion->offered);
    return advice;
}
