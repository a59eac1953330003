#include "engine/prepare/spelling.h"

#include "engine/base/memory.h"
#include "engine/data/cells/unicode.h"

#include <ctype.h>
#include <unicode/uchar.h>
#include <unicode/utf8.h>

const char *const MATCH_NAMES[] = {"exact", "trimmed", "caseless", NULL};

enum { MOST_CODE_LETTERS = 2, MOST_MIXED_CODE_LETTERS = 4 };
/* A code's rarer spellings are slips if they have less than this share of its rows. */
static const double LEAST_MEANT_SHARE = 0.15;

/* What all the spellings of a label have in common. It lives in `key` until that is used again. */
static const char *key_of(const char *text, Match match, Buffer *key) {
    SCOPED_BUFFER scratch = {.limit = SIZE_HUGE};
    Span rest = match == MATCH_CASELESS && !text_is_ascii(text) ? unicode_fold(span_of(text), &scratch) : span_of(text);
    buffer_clear(key);
    bool follows_space = false;
    for (const char *at = rest.bytes; at < span_end(rest); at++) {
        bool is_space = isspace((unsigned char)*at);
        char byte = match == MATCH_CASELESS ? (char)tolower((unsigned char)*at) : *at;
        if (!is_space && follows_space && key->length > 0) buffer_append(key, " ", 1);
        if (!is_space) buffer_append(key, &byte, 1);
        follows_space = is_space;
    }
    return buffer_text(key);
}

const char *spelling_fold(const char *text, Arena *arena) {
    SCOPED_BUFFER room = {.limit = SIZE_HUGE};
    return arena_format(arena, "%s", key_of(text, MATCH_CASELESS, &room));
}

void spellings_count(const Column *column, RowSet rows, NameMap *counts, Arena *arena) {
    SCOPED int64_t *by_code = memory_alloc((size_t)column->texts.count, sizeof *by_code);
    for (int64_t i = 0; i < rows.count; i++)
        if (column->codes[row_set_at(rows, i)] >= 0) by_code[column->codes[row_set_at(rows, i)]]++;
    for (int64_t code = 0; code < column->texts.count; code++)
        if (by_code[code]) *name_map_slot(counts, arena, text_list_at(&column->texts, code)) += by_code[code];
}

/* Such as "A", "b2" or "mW", and unlike "Far", "USA" or "No". */
static bool is_short_code(const char *text) {
    static const char *const ANSWERS[] = {"no", "ok", "ja", "si"};
    for (size_t i = 0; i < COUNT_OF(ANSWERS); i++)
        if (strcasecmp(text, ANSWERS[i]) == 0) return false;
    int letters = 0;
    bool has_small = false, is_mixed = false;
    for (int32_t at = 0; text[at];) {
        UChar32 character;
        U8_NEXT_OR_FFFD((const uint8_t *)text, at, -1, character);
        letters += u_isupper(character) || u_islower(character);
        is_mixed |= has_small && u_isupper(character);
        has_small |= u_islower(character);
    }
    return letters > 0 && letters <= (is_mixed ? MOST_MIXED_CODE_LETTERS : MOST_CODE_LETTERS);
}

/* The spellings that have one key. */
typedef struct {
    NameEntry commonest;
    int64_t rows;
    bool has_code;
} Label;

typedef LIST_OF(Label) LabelList;

/* Of equally common spellings the last in byte order wins, which is the one in lower case and with no space in front.
 */
static LabelList gather(const NameMap *counts, Match match, Arena *arena) {
    LabelList labels = {arena_alloc(arena, (size_t)counts->count, sizeof(Label))};
    NameMap index_by_key = {0};
    SCOPED_BUFFER room = {.limit = SIZE_HUGE};
    for (int64_t i = 0; i < counts->count; i++) {
        NameEntry spelling = *counts->entries[i];
        const char *key = key_of(spelling.name, match, &room);
        if (name_map_add(&index_by_key, arena, key, labels.count)) labels.items[labels.count++].commonest = spelling;
        Label *label = &labels.items[name_map_find(&index_by_key, key)];
        int64_t lead = spelling.value - label->commonest.value;
        if (lead > 0 || (lead == 0 && strcmp(spelling.name, label->commonest.name) > 0)) label->commonest = spelling;
        label->rows += spelling.value;
        label->has_code |= is_short_code(spelling.name);
    }
    return labels;
}

/* Words in several cases show that the column was typed carelessly, and so speak against its codes. */
Match spellings_choose_match(const NameMap *counts) {
    SCOPED_ARENA arena = {0};
    NameMap trimmed = spellings_merge(counts, MATCH_TRIMMED, &arena);
    LabelList labels = gather(&trimmed, MATCH_CASELESS, &arena);
    int64_t code_rows = 0, rarer_in_codes = 0, rarer_in_words = 0;
    for (const Label *label = labels.items; label < labels.items + labels.count; label++) {
        int64_t rarer = label->rows - label->commonest.value;
        if (label->has_code)
            rarer_in_codes += rarer;
        else
            rarer_in_words += rarer;
        if (label->has_code && rarer > 0) code_rows += label->rows;
    }
    bool are_meant = labels.count == 1 || (double)rarer_in_codes >= LEAST_MEANT_SHARE * (double)code_rows;
    return rarer_in_codes > rarer_in_words && are_meant ? MATCH_TRIMMED : MATCH_CASELESS;
}

NameMap spellings_merge(const NameMap *counts, Match match, Arena *arena) {
    if (match == MATCH_EXACT) return *counts;
    SCOPED_ARENA own = {0};
    LabelList labels = gather(counts, match, &own);
    NameMap merged = {0};
    for (int64_t i = 0; i < labels.count; i++)
        name_map_add(&merged, arena, labels.items[i].commonest.name, labels.items[i].rows);
    return merged;
}

Match spellings_choose_column_match(const Column *column, int64_t rows) {
    SCOPED_ARENA arena = {0};
    NameMap counts = {0};
    spellings_count(column, (RowSet){.count = rows}, &counts, &arena);
    return spellings_choose_match(&counts);
}

/* A text column may give one text several codes, and any column may have a code that no row has. */
int32_t *spellings_merge_codes(const Column *column, int64_t rows, Match match, Arena *arena) {
    SCOPED_ARENA own = {0};
    NameMap counts = {0}, first_codes = {0};
    spellings_count(column, (RowSet){.count = rows}, &counts, &own);
    NameMap merged = spellings_merge(&counts, match, &own);
    for (int32_t code = 0; code < column->texts.count; code++)
        if (name_map_has(&merged, text_list_at(&column->texts, code)))
            name_map_add(&first_codes, &own, text_list_at(&column->texts, code), code);
    LabelIndex index = label_index_of(first_codes, match, &own);
    int32_t *codes = arena_alloc(arena, (size_t)column->texts.count, sizeof *codes);
    for (int32_t code = 0; code < column->texts.count; code++) {
        int64_t found = label_index_find(&index, text_list_at(&column->texts, code));
        codes[code] = found < 0 ? code : (int32_t)found;
    }
    return codes;
}

LabelIndex label_index_of(NameMap by_text, Match match, Arena *arena) {
    LabelIndex index = {match, by_text};
    SCOPED_BUFFER room = {.limit = SIZE_HUGE};
    for (int64_t i = 0; match != MATCH_EXACT && i < by_text.count; i++)
        name_map_add(&index.by_key, arena, key_of(key_at(by_text, i), match, &room), by_text.entries[i]->value);
    return index;
}

int64_t label_index_find(const LabelIndex *index, const char *text) {
    int64_t value = name_map_find(&index->by_text, text);
    if (value >= 0 || index->match == MATCH_EXACT) return value;
    SCOPED_BUFFER room = {.limit = SIZE_HUGE};
    return name_map_find(&index->by_key, key_of(text, index->match, &room));
}
