#include "engine/data/cells/unicode.h"

#include "engine/base/memory.h"

#include <unicode/uchar.h>
#include <unicode/unorm2.h>
#include <unicode/ustring.h>
#include <unicode/utf8.h>

/* Characters below U+0300 are always in NFC. No form is more than 18 times as long as its text. */
enum { FIRST_COMBINING_LEAD = 0xCC, MOST_GROWTH = 18, LONGEST_NORMALISED = 1 << 16, UTF8_PER_UNIT = 3 };

typedef const UNormalizer2 *NormalizerGetter(UErrorCode *status);

static Span transform(Span text, NormalizerGetter *form, Buffer *scratch) {
    int32_t capacity = (int32_t)text.length * MOST_GROWTH + 1, length = 0;
    UChar *given = memory_resize(NULL, 2 * (size_t)capacity, sizeof *given), *changed = given + capacity;
    char *bytes = memory_resize(NULL, (size_t)capacity, UTF8_PER_UNIT);
    UErrorCode status = U_ZERO_ERROR; /* ICU's calls do nothing once it is set */
    u_strFromUTF8(given, capacity, &length, text.bytes, (int32_t)text.length, &status);
    const UNormalizer2 *normaliser = form(&status);
    length = unorm2_normalize(normaliser, given, length, changed, capacity, &status);
    u_strToUTF8(bytes, capacity * UTF8_PER_UNIT, &length, changed, length, &status);
    if (U_SUCCESS(status)) {
        buffer_clear(scratch);
        buffer_append(scratch, bytes, (size_t)length);
        text = (Span){buffer_text(scratch), (int64_t)scratch->length};
    }
    free(given);
    free(bytes);
    return text;
}

static Span without_invisibles(Span text, Buffer *scratch) {
    buffer_clear(scratch);
    while (text.length > 0) {
        if (span_take_prefix(&text, SPAN("\u00A0"))) {
            buffer_append(scratch, " ", 1);
            continue;
        }
        buffer_append(scratch, text.bytes, text.bytes[0] != '\0');
        text = span_after(text, 1);
    }
    return (Span){buffer_text(scratch), (int64_t)scratch->length};
}

/* ASCII with no NUL, a word at a time: subtracting 1 sets the top bit of a NUL. False for less than a word. */
static bool is_long_ascii(Span text) {
    uint64_t word, tops = 0;
    int64_t last = text.length - (int64_t)sizeof word;
    for (int64_t at = 0; last >= 0 && at < text.length; at += sizeof word) {
        memcpy(&word, text.bytes + size_min(at, last), sizeof word);
        tops |= word | (word - 0x0101010101010101);
    }
    return last >= 0 && !(tops & 0x8080808080808080);
}

Span unicode_normalise(Span text, Buffer *scratch) {
    if (is_long_ascii(text)) return text;
    unsigned char lowest = UINT8_MAX, highest = 0;
#pragma omp simd reduction(min : lowest) reduction(max : highest)
    for (int64_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.bytes[i];
        lowest = byte < lowest ? byte : lowest;
        highest = byte > highest ? byte : highest;
    }
    bool may_have_no_break_space = highest > INT8_MAX && memchr(text.bytes, *"\u00A0", (size_t)text.length);
    if (lowest == 0 || (may_have_no_break_space && span_contains(text, SPAN("\u00A0"))))
        text = without_invisibles(text, scratch);
    bool may_combine = highest >= FIRST_COMBINING_LEAD && text.length <= LONGEST_NORMALISED;
    return may_combine ? transform(text, unorm2_getNFCInstance, scratch) : text;
}

static bool is_folded_ascii(Span text) {
    for (int64_t i = 0; i < text.length; i++)
        if ((signed char)text.bytes[i] < 0 || (text.bytes[i] >= 'A' && text.bytes[i] <= 'Z')) return false;
    return true;
}

Span unicode_fold(Span text, Buffer *scratch) {
    text = span_trim(text);
    if (is_folded_ascii(text)) return text;
    return text.length <= LONGEST_NORMALISED ? transform(text, unorm2_getNFKCCasefoldInstance, scratch) : text;
}

/* A Chinese or Japanese word has about two characters, and one in Thai, Lao, Khmer, Burmese or Tibetan three or more.
 */
static int64_t count_unspaced_words(Span text) {
    int64_t sixths = 0;
    for (int32_t at = 0, length = (int32_t)text.length; at < length;) {
        UChar32 character;
        U8_NEXT_OR_FFFD((const uint8_t *)text.bytes, at, length, character);
        int breaking = u_getIntPropertyValue(character, UCHAR_LINE_BREAK);
        if (breaking == U_LB_IDEOGRAPHIC || breaking == U_LB_CONDITIONAL_JAPANESE_STARTER) sixths += 3;
        if (breaking == U_LB_COMPLEX_CONTEXT || ublock_getCode(character) == UBLOCK_TIBETAN) sixths += 2;
    }
    return (sixths + 2) / 6;
}

int64_t unicode_count_words(Span text) {
    enum { FIRST_LEAD_OF_THREE = 0xE0 };
    int gaps = 0, wide = 0;
#pragma omp simd reduction(+ : gaps, wide)
    for (int64_t i = 1; i < text.length; i++) {
        uint8_t before = (uint8_t)text.bytes[i - 1];
        gaps += (text.bytes[i] == ' ') & (before != ' ');
        wide += before >= FIRST_LEAD_OF_THREE;
    }
    return size_max(gaps + 1, wide > 2 * gaps ? count_unspaced_words(text) : 0);
}
