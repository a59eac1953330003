#include "engine/prepare/encoders/words.h"

#include <unicode/uchar.h>
#include <unicode/utf8.h>

enum { RIGHT_QUOTE = 0x2019, LAST_ASCII = 0x7F };

typedef enum { BLANK, LETTER, IDEOGRAPH, MARK } CharacterKind;

/* Folded, and 0 at the end, which it does not pass. */
static UChar32 take_character(const char **text) {
    UChar32 character;
    int32_t length = 0;
    U8_NEXT_OR_FFFD((const uint8_t *)*text, length, -1, character);
    if (character) *text += length;
    if (character <= LAST_ASCII) return character >= 'A' && character <= 'Z' ? character - 'A' + 'a' : character;
    return character == RIGHT_QUOTE ? '\'' : u_foldCase(character, U_FOLD_CASE_DEFAULT);
}

static CharacterKind kind_of(UChar32 character) {
    if ((character >= 'a' && character <= 'z') || (character >= '0' && character <= '9')) return LETTER;
    if (character <= LAST_ASCII) return character <= ' ' || character == LAST_ASCII ? BLANK : MARK;
    uint32_t category = U_GET_GC_MASK(character);
    if (category & (U_GC_Z_MASK | U_GC_CC_MASK | U_GC_CF_MASK)) return BLANK;
    if (!(category & (U_GC_L_MASK | U_GC_M_MASK | U_GC_N_MASK))) return MARK;
    return u_getIntPropertyValue(character, UCHAR_LINE_BREAK) == U_LB_IDEOGRAPHIC ? IDEOGRAPH : LETTER;
}

static bool continues_word(UChar32 character, const char *after) {
    return kind_of(character == '\'' ? take_character(&after) : character) == LETTER;
}

bool word_read(const char **text, Word *word) {
    CharacterKind kind = BLANK;
    while (kind == BLANK) {
        word->characters[0] = take_character(text);
        if (word->characters[0] == 0) return false;
        kind = kind_of(word->characters[0]);
    }
    word->length = 1;
    word->is_mark = kind == MARK;
    while (kind == LETTER && word->length < LONGEST_WORD) {
        const char *after = *text;
        UChar32 character = take_character(&after);
        if (!continues_word(character, after)) break;
        word->characters[word->length++] = character;
        *text = after;
    }
    return true;
}

WordText word_spell(const Word *word) {
    WordText spelling;
    int length = 0;
    for (int i = 0; i < word->length; i++)
        U8_APPEND_UNSAFE(spelling.text, length, word->characters[i]);
    spelling.text[length] = '\0';
    return spelling;
}
