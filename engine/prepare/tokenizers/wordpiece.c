/* BERT's tokenizer, as Hugging Face's `tokenizers` has it. The text is cleaned, and split at spaces and around
 * punctuation. Each word then becomes the longest piece that it starts with, the longest that follows, and so on. */
#include "engine/prepare/tokenizers/tokenizer.h"

#include "engine/base/memory.h"
#include "engine/base/name_map.h"

#include <unicode/uchar.h>
#include <unicode/unorm2.h>
#include <unicode/utf16.h>
#include <unicode/utf8.h>

/* A longer word is unknown. */
enum { LONGEST_WORD = 100, LONGEST_DECOMPOSITION = 32, MARK_BYTES = 2 };
enum { REPLACEMENT_CHARACTER = 0xFFFD, DOTTED_CAPITAL_I = 0x130, DOT_ABOVE = 0x307 };

typedef struct {
    NameMap ids; /* by piece; one that goes on a word starts with ## */
    bool lowercases, splits_chinese;
    const UNormalizer2 *decomposer; /* NULL unless accents are stripped */
} WordPiece;

typedef struct {
    const Tokenizer *tokenizer;
    const WordPiece *model;
    TokenIds *ids;
    /* The word so far, after room for the mark. */
    char bytes[MARK_BYTES + U8_MAX_LENGTH * LONGEST_WORD + 1];
    int64_t length, characters;
} Cutter;

/* The longest piece of the word from `start` on, whose end it gives too; −1 if there is none. It writes the mark over
 * the bytes before, which have been dealt with. */
static int64_t find_piece(Cutter *cutter, int64_t start, int64_t *end) {
    char *word = cutter->bytes + MARK_BYTES, *piece = start ? word + start - MARK_BYTES : word;
    if (start) piece[0] = piece[1] = '#';
    for (*end = cutter->length; *end > start; --*end) {
        char next = word[*end];
        if (U8_IS_TRAIL(next)) continue;
        word[*end] = '\0';
        int64_t id = name_map_find(&cutter->model->ids, piece);
        word[*end] = next;
        if (id >= 0) return id;
    }
    return -1;
}

/* A word of which any part is unknown is unknown as a whole. */
static void end_word(Cutter *cutter) {
    int32_t pieces[LONGEST_WORD];
    int count = 0;
    bool is_known = cutter->characters <= LONGEST_WORD;
    cutter->bytes[MARK_BYTES + cutter->length] = '\0';
    for (int64_t start = 0; is_known && start < cutter->length; count++) {
        pieces[count] = (int32_t)find_piece(cutter, start, &start);
        is_known = pieces[count] >= 0;
    }
    for (int i = 0; is_known && i < count; i++)
        token_ids_add(cutter->ids, pieces[i]);
    if (!is_known) token_ids_add(cutter->ids, cutter->tokenizer->unknown);
    cutter->length = cutter->characters = 0;
}

static void add_character(Cutter *cutter, UChar32 character) {
    bool is_alone = character < 0x80 ? !u_isalnum(character) : u_ispunct(character);
    if (is_alone) end_word(cutter);
    if (++cutter->characters <= LONGEST_WORD) U8_APPEND_UNSAFE(cutter->bytes + MARK_BYTES, cutter->length, character);
    if (is_alone) end_word(cutter);
}

static void add_in_case(Cutter *cutter, UChar32 character) {
    add_character(cutter, cutter->model->lowercases ? u_tolower(character) : character);
    if (cutter->model->lowercases && character == DOTTED_CAPITAL_I) add_character(cutter, DOT_ABOVE);
}

static void add_without_accents(Cutter *cutter, UChar32 character) {
    UChar parts[LONGEST_DECOMPOSITION];
    UErrorCode status = U_ZERO_ERROR;
    int32_t length = unorm2_getDecomposition(cutter->model->decomposer, character, parts, COUNT_OF(parts), &status);
    if (length < 0 && u_charType(character) != U_NON_SPACING_MARK) add_in_case(cutter, character);
    for (int32_t at = 0; at < length;) {
        U16_NEXT(parts, at, length, character);
        if (u_charType(character) != U_NON_SPACING_MARK) add_in_case(cutter, character);
    }
}

static bool is_chinese(UChar32 character) {
    static const UChar32 RANGES[][2] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
                                        {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};
    for (size_t i = 0; i < COUNT_OF(RANGES) && character >= RANGES[i][0]; i++)
        if (character <= RANGES[i][1]) return true;
    return false;
}

static bool is_dropped(UChar32 character) {
    if (character == '\t' || character == '\n' || character == '\r') return false;
    return character < 0 || character == REPLACEMENT_CHARACTER ||
           U_GET_GC_MASK(character) & (U_GC_CC_MASK | U_GC_CF_MASK | U_GC_CO_MASK);
}

static void cut(const Tokenizer *tokenizer, Span text, TokenIds *ids) {
    Cutter cutter = {tokenizer, tokenizer->own, ids};
    for (int64_t at = 0; at < text.length && ids->count < ids->most;) {
        UChar32 character;
        U8_NEXT(text.bytes, at, text.length, character);
        if (is_dropped(character)) continue;
        bool is_space = u_isUWhiteSpace(character), is_alone = cutter.model->splits_chinese && is_chinese(character);
        if (is_space || is_alone) end_word(&cutter);
        if (is_space) continue;
        if (cutter.model->decomposer && character >= 0x80)
            add_without_accents(&cutter, character);
        else
            add_in_case(&cutter, character);
        if (is_alone) end_word(&cutter);
    }
    end_word(&cutter);
}

static int32_t id_of(const WordPiece *model, const json_t *piece) {
    return (int32_t)name_map_find(&model->ids, json_string_value(piece));
}

static bool read_specials(Tokenizer *tokenizer, const json_t *texts) {
    if (json_array_size(texts) > MOST_SPECIAL_TOKENS) return false;
    for (size_t i = 0; i < json_array_size(texts); i++) {
        const json_t *text = json_array_get(texts, i);
        int32_t id = id_of(tokenizer->own, text);
        if (id < 0 || json_string_length(text) == 0) return false;
        tokenizer->specials[tokenizer->special_count++] = (struct SpecialToken){span_of(json_string_value(text)), id};
    }
    return true;
}

/* Of a piece that is listed twice, the later counts. */
bool wordpiece_open(Tokenizer *tokenizer, const json_t *record, Arena *arena) {
    WordPiece *model = ARENA_NEW(arena, WordPiece);
    *model = (WordPiece){.lowercases = json_flag_at(record, "lowercases"), json_flag_at(record, "splits_chinese")};
    if (json_flag_at(record, "strips_accents")) model->decomposer = unorm2_getNFDInstance(&(UErrorCode){U_ZERO_ERROR});
    *tokenizer = (Tokenizer){cut, model};
    const char *pieces = json_text_at(record, "pieces");
    SCOPED char *lines = memory_copy_text(pieces ? pieces : "");
    for (char *rest = lines; rest && tokenizer->id_count < MOST_TOKEN_IDS;)
        *name_map_slot(&model->ids, arena, strsep(&rest, "\n")) = tokenizer->id_count++;
    tokenizer->first = id_of(model, json_object_get(record, "first"));
    tokenizer->last = id_of(model, json_object_get(record, "last"));
    tokenizer->unknown = id_of(model, json_object_get(record, "unknown"));
    return tokenizer->id_count < MOST_TOKEN_IDS && tokenizer->first > 0 && tokenizer->last > 0 &&
           tokenizer->unknown > 0 && read_specials(tokenizer, json_object_get(record, "specials"));
}
