#include "engine/data/formats/header_finder.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/data/cells/numeral.h"

enum { MOST_ROWS_UNDER_HEADER = 2 }; /* units, and a rule */

typedef struct {
    const RowSample *sample;
    int candidates;  /* rows that may be the header */
    int extent;      /* of the widest row of the data */
    bool *is_valued; /* for each column, whether the data holds numbers or dates there */
    int valued_count;
    bool is_legacy; /* for a model of release 1.0.0, to which a row of dashes is data */
} SampleSummary;

typedef struct {
    int words, values; /* in the columns that hold values */
} CellCounts;

static CellAppearance look_at(const SampleRow *row, int column) {
    return column < row->count ? row->looks[column] : LOOKS_EMPTY;
}

/* The later half of the sample is taken to be data, whatever is above it. */
static SampleSummary summarize_sample(const RowSample *sample, Arena *arena) {
    SampleSummary summary = {.sample = sample, .candidates = (int)size_min(sample->row_count, SAMPLE_PREAMBLE_ROWS)};
    const SampleRow *first = sample->rows + sample->row_count / 2, *end = sample->rows + sample->row_count;
    for (const SampleRow *row = first; row < end; row++)
        summary.extent = (int)size_max(summary.extent, size_min(row->extent, sample->width));
    summary.is_valued = arena_alloc(arena, (size_t)sample->width, sizeof *summary.is_valued);
    for (int column = 0; column < sample->width; column++) {
        int looks[LOOKS_LIKE_VALUE + 1] = {0};
        for (const SampleRow *row = first; row < end; row++)
            looks[look_at(row, column)] += row->extent > 1 || sample->width == 1 || row->values > 0;
        summary.is_valued[column] = looks[LOOKS_LIKE_VALUE] > 0 && looks[LOOKS_LIKE_VALUE] >= looks[LOOKS_LIKE_WORDS];
        summary.valued_count += summary.is_valued[column];
    }
    return summary;
}

static CellCounts count_cells(const SampleSummary *summary, const SampleRow *row) {
    CellCounts mix = {0};
    int shift = row->count == summary->sample->width - 1 && row->values == 0; /* R leaves out the name over row names */
    for (int column = 0; column < summary->sample->width; column++) {
        if (!summary->is_valued[column]) continue;
        CellAppearance look = look_at(row, column);
        if (look == LOOKS_EMPTY && shift && column > 0) look = look_at(row, column - 1);
        mix.words += look == LOOKS_LIKE_WORDS;
        mix.values += look == LOOKS_LIKE_VALUE;
    }
    return mix;
}

static int count_filled(const SampleRow *row) {
    int filled = 0;
    for (int i = 0; i < row->extent; i++)
        filled += row->cells[i].length > 0;
    return filled;
}

/* Wide enough to be part of the table, and not a title that a spreadsheet has padded with empty cells. */
static bool is_full(const SampleSummary *summary, const SampleRow *row) {
    bool is_unpadded = row->count >= summary->sample->width - 1 && row->count == row->extent && row->count > 1;
    return is_unpadded || 2 * row->extent > summary->extent;
}

/* Names that count up by one: years, or the 0, 1, 2 that pandas gives. */
static bool counts_up(const SampleSummary *summary, const SampleRow *row) {
    double first = NAN;
    int run = 0;
    for (int i = 0; i < row->count; i++) {
        if (row->looks[i] != LOOKS_LIKE_VALUE) continue;
        double number = numeral_parse_plain(row->cells[i]);
        if (run == 0) first = number;
        if (number != first + run++ || memchr(row->cells[i].bytes, '.', (size_t)row->cells[i].length)) return false;
    }
    if (run > 0 && count_cells(summary, row).words > 0) return true;
    return (run >= 2 && first >= 1800 && first <= 2100) || (run >= 3 && first == 0);
}

static bool has_names(const SampleSummary *summary, int index) {
    const SampleRow *row = &summary->sample->rows[index];
    if (!is_full(summary, row)) return false;
    CellCounts mix = count_cells(summary, row);
    if (mix.words > 0 && mix.words >= mix.values) return true;
    bool has_next = index + 1 < summary->sample->row_count;
    if (mix.values == 0)
        return row->values == 0 && summary->valued_count > 0 && row->cells[0].length == 0 && index == 0;
    return has_next && counts_up(summary, row) && !counts_up(summary, row + 1);
}

static bool is_data(const SampleSummary *summary, int index) {
    const SampleRow *row = &summary->sample->rows[index];
    if (row->count < summary->sample->width || has_names(summary, index)) return false;
    CellCounts mix = count_cells(summary, row);
    return mix.values > 0 && (is_full(summary, row) || mix.words == 0);
}

static bool rows_are_equal(const SampleRow *a, const SampleRow *b) {
    for (int i = 0; i < a->extent && a->extent == b->extent; i++)
        if (!span_equals(a->cells[i], b->cells[i])) return false;
    return a->extent == b->extent;
}

/* In a table of words alone, a first row is data if one of its cells comes again in its column. */
static bool recurs(const RowSample *sample, int index) {
    const SampleRow *row = &sample->rows[index];
    for (int column = 0; column < row->extent; column++) {
        int repeats = 0;
        for (const SampleRow *later = row + 1; later < sample->rows + sample->row_count; later++)
            repeats += column < later->count && row->cells[column].length > 0 &&
                       span_equals(row->cells[column], later->cells[column]) &&
                       (row->extent == 1 || !rows_are_equal(row, later));
        if (repeats >= (sample->row_count > 20 ? 2 : 1)) return true;
    }
    return false;
}

/* Export details may look like a small table of their own. An empty row then sets the real one apart. */
static int skip_details(const SampleSummary *summary) {
    const RowSample *sample = summary->sample;
    bool is_table_above = false;
    for (int i = 1; i + 1 < summary->candidates; i++) {
        const SampleRow *row = &sample->rows[i];
        is_table_above |= row[-1].extent > 2 && row[-1].count == sample->width && is_data(summary, i - 1);
        if (is_table_above) return 0;
        if (!row->follows_gap || !is_full(summary, row) || rows_are_equal(row, sample->rows)) continue;
        bool is_like_first = sample->rows[0].count == row->count && is_full(summary, sample->rows);
        if (summary->valued_count > 0 ? has_names(summary, i) && row->values == 0 && is_data(summary, i + 1)
                                      : !is_like_first)
            return i;
    }
    return 0;
}

/* A line that starts with # may also be the header itself, if the data follows it. */
static bool is_comment(const SampleSummary *summary, int index) {
    const SampleRow *row = &summary->sample->rows[index];
    if (!span_starts_with(row->from_here, SPAN("#"))) return false;
    if (abs(row->count - summary->sample->width) > 1) return true;
    bool is_name = row->cells[0].length == 1 && summary->sample->dialect.delimiter != DELIMITER_SPACES;
    if (is_name || index + 1 == summary->sample->row_count) return false;
    return span_starts_with(row[1].from_here, SPAN("# ")) || has_names(summary, index + 1);
}

static int skip_titles(const SampleSummary *summary) {
    int first = skip_details(summary);
    for (int i = first; i < summary->candidates; i++) {
        const SampleRow *row = &summary->sample->rows[i];
        if ((is_full(summary, row) && !is_comment(summary, i)) || is_data(summary, i)) return i;
    }
    return first;
}

/* Of rows of names one above the other, such as groups, names and units, the fullest. */
static int choose_among_names(const SampleSummary *summary, int first) {
    const SampleRow *rows = summary->sample->rows;
    int best = first;
    for (int i = first + 1; i + 1 < summary->candidates && has_names(summary, i) && rows[i].values == 0; i++) {
        bool is_better_fit = rows[i].count == summary->sample->width && rows[best].count != rows[i].count &&
                             rows[best].count + 1 != rows[i].count;
        bool is_group_row = count_filled(&rows[i]) > count_filled(&rows[best]) + (rows[best].cells[0].length == 0);
        if (is_better_fit || is_group_row) best = i;
    }
    return best;
}

static bool is_rule(const SampleRow *row) {
    for (int column = 0; column < row->extent; column++)
        for (int64_t i = 0; i < row->cells[column].length; i++)
            if (!strchr("-=:+", row->cells[column].bytes[i])) return false;
    return row->cells[row->extent - 1].length >= 3;
}

static bool is_dash(Span cell) {
    if (!span_take_brackets(&cell, '[', ']')) span_take_brackets(&cell, '(', ')');
    return span_equals(cell, SPAN("-")) || span_equals(cell, SPAN("--")) || span_equals(cell, SPAN("–")) ||
           span_equals(cell, SPAN("—"));
}

/* Over columns of values. A dash stands for no unit, unless the data has them too. */
static int count_dashes(const SampleSummary *summary, const SampleRow *row) {
    int dashes = 0;
    for (int column = 0; column < size_min(row->extent, summary->sample->width); column++)
        dashes += summary->is_valued[column] && row->looks[column] == LOOKS_EMPTY && is_dash(row->cells[column]);
    return dashes;
}

static bool has_later_dashes(const SampleSummary *summary, const SampleRow *row) {
    while (++row < summary->sample->rows + summary->sample->row_count)
        if (count_dashes(summary, row) > 0) return true;
    return false;
}

/* Units, or the dashes under a printed header. One word among numbers is more likely a slip in the data. */
static bool is_under_header(const SampleSummary *summary, int index) {
    const SampleRow *row = &summary->sample->rows[index];
    CellCounts mix = count_cells(summary, row);
    if (index + 1 >= summary->sample->row_count || row->values > 0) return false;
    if (is_rule(row)) return true;
    int words = 0;
    for (int column = 0; column < row->extent; column++)
        words += row->looks[column] == LOOKS_LIKE_WORDS;
    int dashes = summary->is_legacy ? 0 : count_dashes(summary, row);
    if (mix.words == 0) return words == 0 && dashes > 0;
    int units = mix.words + (has_later_dashes(summary, row) ? 0 : dashes);
    return (units >= 2 && units == summary->valued_count) || (mix.words == words && row->count > 1);
}

static int find_trained_header(const SampleSummary *summary) {
    int best = -1, most = 0;
    for (int i = 0; i < summary->candidates; i++) {
        const SampleRow *row = &summary->sample->rows[i];
        bool may_be_data = row->values > 0 && 2 * row->trained_names <= row->extent;
        if (row->trained_names <= most || may_be_data) continue;
        most = row->trained_names;
        best = i;
    }
    return best;
}

static int find_header(const Import *import, const SampleSummary *summary, int first) {
    if (import->options.header == HEADER_ABSENT) return -1;
    if (has_names(summary, first)) return choose_among_names(summary, first);
    const SampleRow *row = &summary->sample->rows[first];
    bool is_under_few_names = first > 0 && !row->follows_gap && row[-1].count == row->count &&
                              is_data(summary, first) && !is_comment(summary, first - 1);
    if (is_under_few_names) return first - 1;
    if (import->options.header == HEADER_PRESENT) return first;
    if (is_data(summary, first) || json_integer_at(json_array_get(import->training_schema, 0), "position")) return -1;
    bool has_gaps_only = summary->valued_count > 0 && count_filled(&summary->sample->rows[first]) == summary->extent;
    return has_gaps_only || recurs(summary->sample, first) ? -1 : first;
}

static HeaderPosition place_header(Import *import, const RowSample *sample, HeaderRows rows) {
    return (HeaderPosition){rows, header_rows_join(sample, rows, &import->arena), rows.last + 1};
}

static int count_trained_names(const Import *import, const SampleRow *row) {
    int count = 0;
    for (int i = 0; i < row->extent; i++)
        count += import_find_trained(import, span_trim(row->cells[i]), (size_t)i) != NULL;
    return count;
}

/* A model of release 1.0.0 knows the columns by one row's names alone, and numbers the others: low_2, column_1. */
static bool knows_joined_names(const Import *import, const HeaderPosition *joined, const SampleRow *alone) {
    for (int i = 0; i < joined->names.extent; i++) {
        Span name = joined->names.cells[i];
        bool is_new = i >= alone->extent || !span_equals(name, span_trim(alone->cells[i]));
        if (is_new && import_find_trained(import, name, (size_t)i))
            return count_trained_names(import, &joined->names) > alone->trained_names ||
                   !import_find_trained(import, i < alone->extent ? alone->cells[i] : SPAN(""), (size_t)i);
    }
    return false;
}

HeaderPosition header_find(Import *import, const RowSample *sample) {
    static const HeaderRows NONE = {-1, -1, -1};
    SampleSummary summary = summarize_sample(sample, &import->arena);
    summary.is_legacy = import_is_legacy(import);
    bool is_told = import->options.header != HEADER_UNKNOWN && import->options.has_skip;
    if (is_told && import->options.header == HEADER_PRESENT) return place_header(import, sample, (HeaderRows){0});
    if (is_told) return (HeaderPosition){NONE};
    int first = import->options.has_skip ? 0 : skip_titles(&summary), found = find_header(import, &summary, first);
    int trained = import->options.header == HEADER_ABSENT ? -1 : find_trained_header(&summary);
    int header = trained >= 0 ? trained : found;
    if (header < 0) return (HeaderPosition){NONE, .first_data = first};
    HeaderPosition position = place_header(import, sample, (HeaderRows){header, header, header});
    if (found >= 0) {
        HeaderPosition joined = place_header(import, sample, header_rows_around(sample, found, &import->arena));
        if (!import->training_schema || knows_joined_names(import, &joined, &position.names)) position = joined;
    }
    if (position.names.values > 0 && import->options.header == HEADER_UNKNOWN && !import->training_schema)
        import_warn(import, "numbers_in_header",
                    "line %" PRId64 " is taken as the header although it has numbers; if it is data, pass header=false",
                    position.names.line);
    while (position.first_data < size_min(sample->row_count, position.rows.last + 1 + MOST_ROWS_UNDER_HEADER) &&
           is_under_header(&summary, position.first_data))
        position.first_data++;
    return position;
}
