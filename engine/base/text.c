#include "engine/base/text.h"

#include <ctype.h>
#include <stdio.h>

#include <unicode/utf8.h>

enum { UTF8_BLOCK_BYTES = 64, UTF8_LOOK_BACK = 3 };

/* Whether each byte fits the three before it, by the table of well-formed sequences in the Unicode standard. It has no
 * branches, so the compiler makes vectors of it. ICU's macro guesses wrongly at each letter of another width. */
static bool is_utf8_block(const unsigned char *bytes) {
    unsigned char is_wrong = 0;
#pragma omp simd reduction(| : is_wrong)
    for (int i = 0; i < UTF8_BLOCK_BYTES; i++) {
        unsigned char byte = bytes[i], last = bytes[i - 1];
        unsigned char must_continue = (last >= 0xC0) | (bytes[i - 2] >= 0xE0) | (bytes[i - 3] >= 0xF0);
        is_wrong |= (must_continue ^ ((byte & 0xC0) == 0x80)) | ((byte & 0xFE) == 0xC0) | (byte > 0xF4);
        is_wrong |= ((last == 0xE0) & (byte < 0xA0)) | ((last == 0xED) & (byte > 0x9F));
        is_wrong |= ((last == 0xF0) & (byte < 0x90)) | ((last == 0xF4) & (byte > 0x8F));
    }
    return !is_wrong;
}

/* From the start of a letter, to the start of the last one in the valid blocks. */
static size_t skip_utf8_blocks(const char *text, size_t start, size_t length) {
    size_t at = start;
    while (length - at >= UTF8_BLOCK_BYTES && is_utf8_block((const unsigned char *)text + at))
        at += UTF8_BLOCK_BYTES;
    while (at > start && U8_IS_TRAIL(text[--at])) {
    }
    return at;
}

size_t text_valid_utf8_length(const char *text, size_t length) {
    for (size_t at = 0; at < length;) {
        size_t start = at;
        UChar32 character;
        U8_NEXT(text, at, length, character);
        if (character < 0) return start;
        if (start < UTF8_LOOK_BACK && at >= UTF8_LOOK_BACK) at = skip_utf8_blocks(text, at, length);
    }
    return length;
}

void text_repair_utf8(char *text, size_t length) {
    for (size_t at = 0; (at += text_valid_utf8_length(text + at, length - at)) < length;)
        text[at] = '?';
}

static bool same_letter(char a, char b) {
    return a && tolower((unsigned char)a) == tolower((unsigned char)b);
}

static const char *skip_separators(const char *text) {
    while (*text == '_' || *text == '-' || *text == ' ')
        text++;
    return text;
}

/* Moves both past all that they share, whatever its case and separators. */
static void skip_shared(const char **a, const char **b) {
    while (same_letter(*(*a = skip_separators(*a)), *(*b = skip_separators(*b))))
        ++*a, ++*b;
}

/* Whether so many edits turn a into b. One adds, drops or changes a letter, or swaps two neighbours. */
static bool is_within(const char *a, const char *b, int edits) {
    skip_shared(&a, &b);
    if (!*a && !*b) return true;
    if (edits-- == 0) return false;
    if ((*a && is_within(a + 1, b, edits)) || (*b && is_within(a, b + 1, edits))) return true;
    if (!*a || !*b) return false;
    bool is_swap = same_letter(a[0], b[1]) && same_letter(b[0], a[1]);
    return is_within(a + 1, b + 1, edits) || (is_swap && is_within(a + 2, b + 2, edits));
}

static bool abbreviates(const char *word, const char *name) {
    skip_shared(&word, &name);
    return !*word;
}

/* The edits from the word to the name, where an abbreviation comes after any slip; −1 if they are not close. */
static int closeness(const char *word, const char *name) {
    enum { LEAST_FOR_ONE_EDIT = 3, LEAST_FOR_TWO_EDITS = 6, ABBREVIATION = 3 };
    size_t length = strnlen(word, LEAST_FOR_TWO_EDITS);
    int most_edits = (length >= LEAST_FOR_ONE_EDIT) + (length >= LEAST_FOR_TWO_EDITS);
    for (int edits = 0; edits <= most_edits; edits++)
        if (is_within(word, name, edits)) return edits;
    return most_edits > 0 && abbreviates(word, name) ? ABBREVIATION : -1;
}

static void list_offered(Suggestion *suggestion, const char *name) {
    static const char MORE[] = "and more";
    if (suggestion->has_more) return;
    size_t length = suggestion->offered_length, room = sizeof suggestion->offered - length;
    suggestion->has_more = strnlen(name, room) + 2 * strlen(", ") + sizeof MORE > room;
    suggestion->offered_length += (size_t)snprintf(suggestion->offered + length, room, "%s%s", length ? ", " : "",
                                                   suggestion->has_more ? MORE : name);
}

void suggestion_offer(Suggestion *suggestion, const char *name) {
    list_offered(suggestion, name);
    int distance = closeness(suggestion->word, name);
    if (distance < 0 || (suggestion->nearest && distance >= suggestion->distance)) return;
    suggestion->nearest = name;
    suggestion->distance = distance;
}

Advice suggestion_advice(const Suggestion *suggestion) {
    Advice advice = {"there are none"};
    if (suggestion->nearest)
        snprintf(advice.text, sizeof advice.text, "did you mean \"%.200s\"?", suggestion->nearest);
    else if (suggestion->offered_length > 0)
        snprintf(advice.text, sizeof advice.text, "choose from %s", suggestion->offered);
    return advice;
}
