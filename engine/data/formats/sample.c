#include "engine/data/formats/sample.h"

#include "engine/base/memory.h"
#include "engine/data/cells/parsed_cell.h"

enum { SAMPLE_ROWS = 200, SAMPLE_CELLS = 200000, SAMPLE_BYTES = 1 << 20, FEWEST_ROWS = 4 };

static CellAppearance look_of(Span text) {
    ParsedCell value;
    cell_from_text(&value, text, NULL);
    if (value.kind == CELL_MISSING || value.kind == CELL_PLACEHOLDER) return LOOKS_EMPTY;
    /* Durations and months such as Jan-19 often name columns. */
    bool is_date = value.kind == CELL_DATE && !value.date.short_month;
    return is_date || value.kind == CELL_NUMBER || value.kind == CELL_INFINITE ? LOOKS_LIKE_VALUE : LOOKS_LIKE_WORDS;
}

/* Whether it holds what would be a delimiter in another dialect. A comma in a sentence has a space after it. */
static bool looks_unsplit(Span text) {
    for (int64_t i = 0; i < text.length; i++) {
        char byte = text.bytes[i];
        if (byte == '\t' || byte == '|' || byte == '"') return true;
        if ((byte == ',' || byte == ';') && (i + 1 == text.length || text.bytes[i + 1] != ' ')) return true;
    }
    return span_contains(text, SPAN("  "));
}

static void keep_row(RowSample *sample, SampleRow *row, const Splitter *splitter, const Import *import) {
    row->count = splitter->count;
    row->line = splitter->line;
    row->starts_quoted = splitter->cells[0].is_quoted;
    row->cells = arena_alloc(&sample->arena, (size_t)row->count, sizeof *row->cells);
    row->looks = arena_alloc(&sample->arena, (size_t)row->count, 1);
    for (int i = 0; i < row->count; i++) {
        const RawCell *cell = &splitter->cells[i];
        row->cells[i] = cell->has_escapes ? span_copy(cell->text, &sample->arena) : cell->text;
        row->looks[i] = look_of(row->cells[i]);
        row->values += row->looks[i] == LOOKS_LIKE_VALUE;
        bool is_bare = !cell->is_quoted && !cell->has_escapes;
        row->unsplit += row->looks[i] == LOOKS_LIKE_WORDS && is_bare && looks_unsplit(row->cells[i]);
        if (sample->row_count <= SAMPLE_PREAMBLE_ROWS &&
            import_find_trained(import, span_trim(row->cells[i]), (size_t)i))
            row->trained_names++;
    }
}

static int commonest_width(const RowSample *sample) {
    int width = 1, most = 0;
    for (int i = 0; i < sample->row_count; i++) {
        int count = sample->rows[i].count, rows = 0;
        for (int k = i; k < sample->row_count && count > 1; k++)
            rows += sample->rows[k].count == count;
        if (rows < most || rows == 0 || (rows == most && count < width)) continue;
        most = rows;
        width = count;
    }
    return width;
}

static RowSample take_as(const Import *import, Dialect dialect, Span text, int64_t line) {
    RowSample sample = {.dialect = dialect};
    Splitter splitter = splitter_begin(dialect, text, line);
    bool follows_gap = false;
    for (int64_t cells = 0; sample.row_count < SAMPLE_ROWS;) {
        Span from_here = splitter.rest;
        bool has_enough = cells > SAMPLE_CELLS || text.length - from_here.length > SAMPLE_BYTES;
        if ((has_enough && sample.row_count >= FEWEST_ROWS) || splitter_next(&splitter) != SPLIT_ROW) break;
        int extent = cells_extent(splitter.cells, splitter.count);
        if (extent > 0) {
            SampleRow *row = ARENA_PUSH(&sample.arena, sample.rows, sample.row_count);
            *row = (SampleRow){.extent = extent, .follows_gap = follows_gap, .from_here = from_here};
            keep_row(&sample, row, &splitter, import);
            cells += row->count;
        }
        follows_gap = extent == 0;
    }
    sample.is_too_wide = sample.row_count == 0 && splitter.count > DATA_MAX_COLUMNS;
    splitter_free(&splitter);
    sample.width = commonest_width(&sample);
    return sample;
}

typedef struct {
    int fitting_rows, later_rows; /* rows of the commonest width, and rows from the first of those on */
    double cells, values, unsplit;
    int trained_names;
} SampleTotals;

static SampleTotals tally(const RowSample *sample) {
    SampleTotals sum = {0};
    for (const SampleRow *row = sample->rows; row != sample->rows + sample->row_count; row++) {
        sum.trained_names = (int)size_max(sum.trained_names, row->trained_names);
        sum.fitting_rows += row->count == sample->width;
        sum.later_rows += sum.fitting_rows > 0;
        if (row->count != sample->width) continue;
        sum.cells += row->count;
        sum.values += row->values;
        sum.unsplit += row->unsplit;
    }
    return sum;
}

/* Whether the rows are a table in this dialect, and not lines of text that happen to hold the delimiter. */
static bool is_table(const RowSample *sample, const SampleTotals *sum) {
    bool is_regular = 10 * sum->fitting_rows >= 9 * sum->later_rows, has_title = sample->rows[0].count == 1;
    /* Under a single word, lines of a few words each are a column of text, unless they are aligned or mostly numbers.
     */
    bool may_be_text =
        has_title && !span_contains(span_first(sample->rows[sample->row_count / 2].from_here, 80), SPAN("  "));
    if (sample->dialect.delimiter == DELIMITER_SPACES)
        return is_regular && sum->values > (may_be_text ? sum->cells / 2 : 0);
    if (!has_title) return true;
    if (sum->fitting_rows < 2) return sum->trained_names > 0;
    return (is_regular || sum->values > 0) && 2 * sum->fitting_rows > sum->later_rows;
}

/* Higher is better. One column, which every text is, scores 0. */
static double score(const RowSample *sample) {
    if (sample->row_count == 0) return sample->is_too_wide ? 1 : -1;
    SampleTotals sum = tally(sample);
    if (sample->dialect.delimiter == DELIMITER_NONE) {
        /* A name over 1,5 and 2,25 is one column with decimal commas, not a title over two. */
        bool is_one_column =
            sample->row_count > 1 && sample->rows[0].values == 0 && sum.unsplit == 0 && sum.values == sum.cells - 1;
        return 10.0 * sum.trained_names + (is_one_column ? 1.45 : 0);
    }
    if (sample->width == 1 || (!is_table(sample, &sum) && sum.trained_names < 2)) return -1;
    double titles = sample->row_count - sum.later_rows;
    double fit = sum.fitting_rows / (sum.later_rows + titles / 2), cleanness = 1 - sum.unsplit / sum.cells;
    if (titles > 0) fit = fmin(fit, 0.9);
    double tie_break = 0.04 * sum.values / sum.cells;
    return 10.0 * sum.trained_names + fit + cleanness / 2 + tie_break -
           (sample->dialect.delimiter == DELIMITER_SPACES ? 0.15 : 0);
}

/* A spreadsheet that expects commas takes a table with semicolons for ragged lines, and fills them up when it saves
 * them. The same happens the other way round. */
static char find_filler(Span text, char delimiter) {
    Span line = span_first(text, SAMPLE_BYTES);
    int64_t length = 0;
    while (length < line.length && line.bytes[length] != '\n' && line.bytes[length] != '\r')
        length++;
    char last = length > 0 ? line.bytes[length - 1] : '\0';
    return (last == ',' || last == ';') && last != delimiter && delimiter != DELIMITER_NONE ? last : '\0';
}

/* A backslash before the delimiter may also be the end of a path, so the better table decides. */
static RowSample take_with_delimiter(const Import *import, Dialect dialect, Span text, int64_t line) {
    dialect.filler = find_filler(text, dialect.delimiter);
    RowSample plain = take_as(import, dialect, text, line);
    if (!span_contains(span_first(text, SAMPLE_BYTES / 16), (Span){(char[]){'\\', dialect.delimiter}, 2})) return plain;
    dialect.width = 1;
    RowSample escaped = take_as(import, dialect, text, line);
    bool is_better = score(&escaped) > score(&plain);
    arena_free(is_better ? &plain.arena : &escaped.arena);
    return is_better ? escaped : plain;
}

RowSample sample_take(Import *import, Dialect dialect, Span text, int64_t line) {
    /* In a tie the earlier wins: a comma is the likeliest of them to be part of a cell. */
    static const char DELIMITERS[] = {'\t', ';', '|', ',', DELIMITER_NONE, DELIMITER_SPACES};
    if (dialect.delimiter) return take_with_delimiter(import, dialect, text, line);
    RowSample best = {.dialect = {',', dialect.quote}};
    double best_score = -1;
    for (size_t i = 0; i < COUNT_OF(DELIMITERS); i++) {
        dialect.delimiter = DELIMITERS[i];
        bool occurs = memchr(text.bytes, dialect.delimiter, (size_t)size_min(text.length, SAMPLE_BYTES));
        if (!occurs && dialect.delimiter != DELIMITER_NONE) continue;
        RowSample candidate = take_with_delimiter(import, dialect, text, line);
        double candidate_score = score(&candidate);
        arena_free(candidate_score > best_score ? &best.arena : &candidate.arena);
        if (candidate_score <= best_score) continue;
        best = candidate;
        best_score = candidate_score;
    }
    return best;
}
