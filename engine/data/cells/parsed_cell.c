#include "engine/data/cells/parsed_cell.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"

#include <math.h>

typedef struct {
    char spelling[14]; /* in lower case */
    unsigned char length;
    CellKind kind;
    bool truth;
    unsigned pair;
} KnownWord;

#define WORD(text, ...) \
    { text, sizeof(text) - 1, .kind = __VA_ARGS__ }
#define PAIR(no, yes, bit) WORD(no, CELL_BOOLEAN, false, bit), WORD(yes, CELL_BOOLEAN, true, bit)

static const KnownWord KNOWN_WORDS[] = {
    WORD("na", CELL_MISSING),
    WORD("n/a", CELL_MISSING),
    WORD("n.a.", CELL_MISSING),
    WORD("nan", CELL_MISSING),
    WORD("-nan", CELL_MISSING),
    WORD("nat", CELL_PLACEHOLDER),
    WORD("null", CELL_MISSING),
    WORD("(null)", CELL_MISSING),
    WORD("<na>", CELL_MISSING),
    WORD("\\n", CELL_MISSING),
    WORD("?", CELL_MISSING),
    WORD("#n/a", CELL_MISSING),
    WORD("#na", CELL_MISSING),
    WORD("#div/0!", CELL_MISSING),
    WORD("#value!", CELL_MISSING),
    WORD("#ref!", CELL_MISSING),
    WORD("#name?", CELL_MISSING),
    WORD("#num!", CELL_MISSING),
    WORD("#null!", CELL_MISSING),
    WORD("#spill!", CELL_PLACEHOLDER),
    WORD("#calc!", CELL_PLACEHOLDER),
    WORD("#field!", CELL_PLACEHOLDER),
    WORD("#blocked!", CELL_PLACEHOLDER),
    WORD("#connect!", CELL_PLACEHOLDER),
    WORD("#busy!", CELL_PLACEHOLDER),
    WORD("#unknown!", CELL_PLACEHOLDER),
    WORD("#getting_data", CELL_PLACEHOLDER),
    WORD("none", CELL_PLACEHOLDER),
    WORD("nil", CELL_PLACEHOLDER),
    WORD("missing", CELL_PLACEHOLDER),
    WORD("unknown", CELL_PLACEHOLDER),
    WORD("undefined", CELL_PLACEHOLDER),
    WORD("-", CELL_PLACEHOLDER),
    WORD("--", CELL_PLACEHOLDER),
    WORD("–", CELL_PLACEHOLDER),
    WORD("—", CELL_PLACEHOLDER),
    WORD(".", CELL_PLACEHOLDER),
    WORD("..", CELL_PLACEHOLDER),
    WORD("inf", CELL_INFINITE),
    WORD("-inf", CELL_INFINITE),
    WORD("+inf", CELL_INFINITE),
    WORD("infinity", CELL_INFINITE),
    WORD("-infinity", CELL_INFINITE),
    WORD("+infinity", CELL_INFINITE),
    PAIR("false", "true", PAIR_TRUE_FALSE),
    PAIR("no", "yes", PAIR_YES_NO),
    PAIR("n", "y", PAIR_Y_N),
    PAIR("f", "t", PAIR_T_F),
    PAIR("off", "on", PAIR_ON_OFF),
};

static const KnownWord *find_known_word(Span text) {
    if (text.length >= (int64_t)sizeof KNOWN_WORDS[0].spelling) return NULL;
    char first = byte_is_letter(text.bytes[0]) ? (char)(text.bytes[0] | 0x20) : text.bytes[0];
    for (const KnownWord *word = KNOWN_WORDS; word < KNOWN_WORDS + COUNT_OF(KNOWN_WORDS); word++)
        if (word->spelling[0] == first && word->length == text.length && span_spells(text, word->spelling)) return word;
    return NULL;
}

/* A listed number matches however it is written: -999 is also -999.0. */
static bool is_listed(const char *list, Span text, double number) {
    for (const char *item = list, *end;; item = end + 1) {
        end = strchrnul(item, ',');
        Span spelling = span_trim(span_between(item, end));
        if ((text.length > 0 && span_equals(spelling, text)) || numeral_parse_plain(spelling) == number) return true;
        if (!*end) return false;
    }
}

static CellKind examine_words(ParsedCell *cell, Span text, bool has_own_missing) {
    if (date_parse(text, &cell->date)) return CELL_DATE;
    if (duration_parse(text, &cell->duration)) return CELL_DURATION;
    const KnownWord *word = find_known_word(text);
    if (!word) return CELL_WORDS;
    cell->truth = word->truth;
    cell->pair = word->pair;
    if (word->kind != CELL_MISSING) return word->kind;
    bool is_a_name = span_equals(text, SPAN("Na")) || span_equals(text, SPAN("Nan"));
    return has_own_missing || is_a_name ? CELL_PLACEHOLDER : CELL_MISSING;
}

/* No number does, so such a cell need not be tried as one first. */
static bool looks_like_iso_date(Span text) {
    return text.length >= 10 && text.bytes[4] == '-' && text.bytes[7] == '-';
}

void cell_from_text(ParsedCell *cell, Span text, const char *missing) {
    cell->text = text;
    text = span_trim(text);
    if (text.length == 0 || (missing && is_listed(missing, text, numeral_parse_plain(text))))
        cell->kind = CELL_MISSING;
    else if (looks_like_iso_date(text) && date_parse(text, &cell->date))
        cell->kind = CELL_DATE;
    else if (!numeral_parse(text, &cell->numeral))
        cell->kind = examine_words(cell, text, missing != NULL);
    else if (isinf(cell->numeral.values[MARK_POINT]) || isinf(cell->numeral.values[MARK_COMMA]))
        cell->kind = CELL_INFINITE;
    else
        cell->kind = CELL_NUMBER;
}

void cell_reparse_year_first(ParsedCell *cell) {
    if (cell->kind != CELL_DATE && cell->kind != CELL_WORDS) return;
    if (date_parse_year_first(span_trim(cell->text), &cell->date)) cell->kind = CELL_DATE;
}

void cell_from_number(ParsedCell *cell, double number, const char *missing) {
    *cell = (ParsedCell){.kind = CELL_NUMBER, .text = SPAN(""), .numeral = {.values = {number, number}}};
    if (isinf(number)) *cell = (ParsedCell){.kind = CELL_INFINITE, .text = number > 0 ? SPAN("inf") : SPAN("-inf")};
    if (isnan(number) || (missing && is_listed(missing, SPAN(""), number))) cell->kind = CELL_MISSING;
}

Excerpt cell_excerpt(const ParsedCell *cell) {
    if (cell->kind == CELL_TENSOR) return span_excerpt(SPAN("[...]"));
    if (cell->kind != CELL_NUMBER || cell->text.length > 0) return span_excerpt(cell->text);
    return span_excerpt(span_of(text_from_double(cell->numeral.values[MARK_POINT]).text));
}
