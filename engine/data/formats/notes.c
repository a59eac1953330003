#include "engine/data/formats/notes.h"

#include "engine/base/memory.h"
#include "engine/data/cells/parsed_cell.h"
#include "engine/data/cells/unicode.h"

enum {
    FEWEST_ROWS = 3,
    MOST_SUSPECTS = 10000,
    MOST_FOOTNOTES = 60,
    LONGEST_KEY = 3,
    LONGEST_LEAD = 30,
    SHORTEST_PHRASE = 15
};

/* Of a text; for a column, the most that its labels have. */
typedef struct {
    int64_t bytes, words;
    bool is_marked;          /* like "* provisional" and "Source: the census" */
    bool starts_with_letter; /* or with anything else but a digit */
} TextTraits;

/* A row with few cells, or with no value in any column of values. */
typedef struct {
    int64_t line;
    int column; /* of its text */
    TextTraits text;
    bool is_alone;  /* it has no other cell */
    bool has_value; /* in a column of values */
    bool follows_gap;
    bool may_be_row; /* its text is in a column of texts, or follows a number like those of the rows */
} Suspect;

struct NoteFinder {
    int width;
    const bool *is_valued, *is_text;
    bool has_valued;
    Arena *arena;
    TextTraits *labels;     /* for each column */
    bool *has_short_values; /* for each column; as short as a footnote's number */
    int64_t full_rows, last_full_line, gaps;
    Suspect *suspects;
    int suspect_count;
};

NoteFinder *note_finder_new(int width, const bool *is_valued, const bool *is_text, Arena *arena) {
    NoteFinder *finder = arena_alloc(arena, 1, sizeof *finder);
    *finder = (NoteFinder){width,
                           is_valued,
                           is_text,
                           memchr(is_valued, true, (size_t)width) != NULL,
                           arena,
                           arena_alloc(arena, (size_t)width, sizeof *finder->labels),
                           arena_alloc(arena, (size_t)width, sizeof(bool))};
    return finder;
}

static bool is_marked(Span text, int64_t words) {
    static const char *const MARKS[] = {"*", "#", "(", "[", "†", "‡", "©", "※", "¹", "²", "³"};
    for (size_t i = 0; i < COUNT_OF(MARKS); i++)
        if (text.bytes[0] == MARKS[i][0] && span_starts_with(text, span_of(MARKS[i]))) return true;
    Span lead = span_first(text, LONGEST_LEAD);
    const char *colon = memchr(lead.bytes, ':', (size_t)lead.length);
    if (colon && (colon + 1 == span_end(text) || colon[1] == ' ')) return true;
    return (words >= 3 && span_end(text)[-1] == '.') ||
           ((signed char)text.bytes[0] < 0 && span_contains(lead, SPAN("：")));
}

static TextTraits traits_of(Span text) {
    int64_t words = unicode_count_words(text);
    return (TextTraits){text.length, words, is_marked(text, words), !byte_is_digit(text.bytes[0])};
}

static CellKind kind_of(Span text) {
    ParsedCell cell;
    cell_from_text(&cell, text, NULL);
    return cell.kind;
}

static bool has_value(const NoteFinder *finder, const Splitter *row) {
    for (int i = 0; i < size_min(row->count, finder->width); i++)
        if (finder->is_valued[i] && cell_kind_is_value(kind_of(row->cells[i].text))) return true;
    return false;
}

/* False for a full row. A suspect with no text has the column -1. */
static bool examine(const NoteFinder *finder, const Splitter *row, bool follows_gap, Suspect *suspect) {
    int filled[3], count = 0;
    for (int i = 0; i < row->count && count < 3; i++)
        if (row->cells[i].text.length > 0) filled[count++] = i;
    *suspect = (Suspect){row->line, -1, .is_alone = count == 1, has_value(finder, row), follows_gap};
    bool is_sparse = count == 1 || (count == 2 && finder->width > 2);
    if (count == 0 || (!is_sparse && (suspect->has_value || !finder->has_valued))) return false;
    /* A footnote's number or star may have a cell of its own. */
    Span first = row->cells[filled[0]].text;
    bool has_key = is_sparse && count == 2 && first.length <= LONGEST_KEY;
    Span text = row->cells[filled[has_key]].text;
    if (filled[has_key] >= finder->width || kind_of(text) != CELL_WORDS) return true;
    suspect->column = filled[has_key];
    suspect->text = traits_of(text);
    bool has_id = has_key && finder->has_short_values[filled[0]] && kind_of(first) == CELL_NUMBER;
    suspect->may_be_row =
        !follows_gap && !finder->is_valued[suspect->column] && (has_id || finder->is_text[suspect->column]);
    suspect->text.is_marked |= has_key && is_marked(first, 1);
    return true;
}

void note_finder_add(NoteFinder *finder, const Splitter *row, bool follows_gap) {
    Suspect suspect;
    if (finder->suspect_count == MOST_SUSPECTS) return;
    if (examine(finder, row, follows_gap, &suspect)) {
        *ARENA_PUSH(finder->arena, finder->suspects, finder->suspect_count) = suspect;
        return;
    }
    finder->gaps += follows_gap && finder->full_rows > 0;
    finder->full_rows++;
    finder->last_full_line = row->line;
    for (int i = 0; i < size_min(row->count, finder->width); i++) {
        int64_t length = row->cells[i].text.length;
        finder->has_short_values[i] |= finder->is_valued[i] && length > 0 && length <= LONGEST_KEY;
        if (finder->is_valued[i] || length == 0) continue;
        TextTraits text = traits_of(row->cells[i].text), *most = &finder->labels[i];
        *most = (TextTraits){size_max(most->bytes, text.bytes), size_max(most->words, text.words),
                             most->is_marked || text.is_marked, most->starts_with_letter || text.starts_with_letter};
    }
}

/* Far longer than any label of its column. Sentences vary more than names do, and a few rows show little of that. */
static bool is_sentence(const NoteFinder *finder, const Suspect *suspect) {
    TextTraits text = suspect->text, most = finder->labels[suspect->column];
    double factor = most.words >= 3 ? 2 + 12.0 / (double)finder->full_rows : 1.5;
    return text.words >= size_max(most.words + 2, 3) && (double)text.bytes > factor * (double)most.bytes;
}

static bool is_note_anywhere(const NoteFinder *finder, const Suspect *suspect) {
    return suspect->column >= 0 && suspect->is_alone && !suspect->may_be_row &&
           (finder->is_valued[suspect->column] ||
            (finder->labels[suspect->column].words < 3 && is_sentence(finder, suspect)));
}

/* Words under codes such as 2010-11, or a phrase under short names. */
static bool is_unlike_labels(const NoteFinder *finder, const Suspect *suspect) {
    TextTraits text = suspect->text, most = finder->labels[suspect->column];
    if (text.is_marked && !most.is_marked) return true;
    bool is_phrase = text.words > most.words && text.bytes > size_max(3 * most.bytes, SHORTEST_PHRASE);
    return suspect->is_alone && most.bytes > 0 && (is_phrase || (text.starts_with_letter && !most.starts_with_letter));
}

static bool starts_footnotes(const NoteFinder *finder, const Suspect *suspect) {
    if (suspect->column < 0 || suspect->may_be_row) return false;
    bool is_set_apart = suspect->follows_gap && finder->gaps <= 1 && !suspect->has_value;
    return is_set_apart || is_note_anywhere(finder, suspect) || is_sentence(finder, suspect) ||
           is_unlike_labels(finder, suspect);
}

bool note_finder_suspects(const NoteFinder *finder, const Splitter *row, bool follows_gap) {
    Suspect suspect;
    return finder->full_rows >= FEWEST_ROWS && examine(finder, row, follows_gap, &suspect) &&
           starts_footnotes(finder, &suspect);
}

Lines note_finder_finish(const NoteFinder *finder, bool is_whole) {
    Lines notes = {0};
    if (finder->full_rows < FEWEST_ROWS || finder->suspect_count == MOST_SUSPECTS) return notes;
    int trailing = 0;
    for (int i = 0; i < finder->suspect_count; i++)
        trailing += finder->suspects[i].line > finder->last_full_line;
    bool is_in_footnotes = false;
    for (int i = 0; i < finder->suspect_count; i++) {
        const Suspect *suspect = &finder->suspects[i];
        bool is_below = is_whole && suspect->line > finder->last_full_line && trailing <= MOST_FOOTNOTES;
        is_in_footnotes = is_below && (starts_footnotes(finder, suspect) ||
                                       (is_in_footnotes && (suspect->column >= 0 || !suspect->has_value)));
        if (is_in_footnotes || is_note_anywhere(finder, suspect))
            *ARENA_PUSH(finder->arena, notes.lines, notes.count) = suspect->line;
    }
    return notes;
}
