#include "engine/data/formats/survey.h"

#include "engine/base/memory.h"
#include "engine/data/cells/parsed_cell.h"
#include "engine/data/formats/notes.h"

#include <zlib.h>

enum { MASKED_COLUMNS = 64 };

struct Survey {
    Import *import;
    int width;
    bool *is_valued; /* for each column */
    NoteFinder *notes;

    int summed[TOTALS_MOST_COLUMNS], summed_count; /* the first columns of amounts */
    DecimalMark marks[TOTALS_MOST_COLUMNS];
    bool *is_amount; /* for each column */
    SummedRow *row;  /* scratch space */
    BlobWriter rows;
};

typedef struct {
    int amounts, dates, words;
    int only[2]; /* amounts that fit only one decimal mark */
} ColumnCounts;

/* A note has one cell, so such rows have no say. */
static ColumnCounts count_column(const RowSample *sample, int first_data, int column) {
    ColumnCounts counts = {0};
    for (const SampleRow *row = sample->rows + first_data; row < sample->rows + sample->row_count; row++) {
        if (column >= row->extent) continue;
        ParsedCell cell;
        cell_from_text(&cell, row->cells[column], NULL);
        counts.amounts += cell.kind == CELL_NUMBER || cell.kind == CELL_DURATION;
        counts.dates += cell.kind == CELL_DATE;
        counts.words += (cell.kind == CELL_WORDS || cell.kind == CELL_BOOLEAN) && row->extent > 1;
        for (int mark = MARK_POINT; mark <= MARK_COMMA && cell.kind == CELL_NUMBER; mark++)
            counts.only[mark] += isnan(cell.numeral.values[!mark]) != 0;
    }
    return counts;
}

static DecimalMark choose_mark(const Import *import, const RowSample *sample, ColumnCounts counts) {
    if (import->options.decimal != MARK_UNKNOWN) return import->options.decimal;
    if (counts.only[MARK_POINT] != counts.only[MARK_COMMA]) return counts.only[MARK_COMMA] > counts.only[MARK_POINT];
    return sample->dialect.delimiter == ';' ? MARK_COMMA : MARK_POINT;
}

Survey *survey_begin(Import *import, const RowSample *sample, int first_data, int width) {
    Arena *arena = &import->arena;
    Survey *survey = arena_alloc(arena, 1, sizeof *survey);
    *survey = (Survey){import,
                       width,
                       .is_valued = arena_alloc(arena, (size_t)width, sizeof(bool)),
                       .is_amount = arena_alloc(arena, (size_t)width, sizeof(bool)),
                       .row = arena_alloc(arena, 1, (size_t)summed_row_bytes(TOTALS_MOST_COLUMNS)),
                       .rows = blob_writer_begin(import->store.folder, import->error)};
    bool *is_text = arena_alloc(arena, (size_t)width, sizeof *is_text);
    ColumnBuilder *const *builders = import->builders + import->column_count - width;
    for (int column = 0; column < width; column++) {
        is_text[column] = builders[column]->schema.type == COLUMN_TEXT;
        ColumnCounts counts = count_column(sample, first_data, column);
        int values = counts.amounts + counts.dates;
        survey->is_valued[column] = values > counts.words && counts.words <= 1 + values / 20;
        survey->is_amount[column] = counts.amounts > counts.dates + counts.words;
        if (!survey->is_amount[column] || survey->summed_count == TOTALS_MOST_COLUMNS) continue;
        survey->marks[survey->summed_count] = choose_mark(import, sample, counts);
        survey->summed[survey->summed_count++] = column;
    }
    survey->notes = note_finder_new(width, survey->is_valued, is_text, arena);
    return survey;
}

static double read_amount(const Survey *survey, const Splitter *row, int index) {
    if (survey->summed[index] >= row->count) return NAN;
    ParsedCell cell;
    cell_from_text(&cell, row->cells[survey->summed[index]].text, survey->import->options.missing);
    if (cell.kind == CELL_DURATION) return cell.duration.seconds[0];
    return cell.kind == CELL_NUMBER ? cell.numeral.values[survey->marks[index]] : NAN;
}

/* Also Subtotal, North total and Total 2024. */
static bool names_total(Span text) {
    static const int64_t LENGTH = sizeof "total" - 1;
    /* Unlike the words of totals_is_name(), these count only in a row that is a sum. */
    static const char *const WORDS[] = {"totale",   "totaal",   "totalt", "totaux", "insgesamt", "zwischensumme",
                                        "summa",    "suma",     "soma",   "razem",  "celkem",    "toplam",
                                        "yhteensä", "összesen", "jumlah", "Итого",  "Всего",     "合计",
                                        "合計",     "总计",     "總計",   "小计",   "小計",      "합계"};
    for (size_t i = 0; i < COUNT_OF(WORDS); i++)
        if (span_spells(text, WORDS[i])) return true;
    return totals_is_name(text) || span_spells(span_first(text, LENGTH + 1), "total ") ||
           (text.length > LENGTH && span_spells(span_after(text, text.length - LENGTH), "total"));
}

static void add_labels(const Survey *survey, const Splitter *row, SummedRow *summed) {
    for (int i = 0; i < size_min(size_min(row->count, survey->width), MASKED_COLUMNS); i++) {
        Span text = row->cells[i].text;
        if (text.length == 0) continue;
        bool has_digit = byte_is_digit(text.bytes[0]) || byte_is_digit(span_end(text)[-1]);
        if (has_digit || !survey->is_valued[i]) summed->usual |= UINT64_C(1) << i;
        if (has_digit && survey->is_amount[i]) continue;
        summed->labels =
            crc32_z((uLong)(uint32_t)(summed->labels + (uint64_t)i), (const Bytef *)text.bytes, (size_t)text.length);
        summed->is_named |= names_total(text);
    }
}

void survey_add(Survey *survey, const Splitter *row, bool follows_gap) {
    if (survey->width > 1) note_finder_add(survey->notes, row, follows_gap);
    SummedRow *summed = survey->row;
    *summed = (SummedRow){.line = row->line};
    bool has_amounts = false;
    for (int i = 0; i < survey->summed_count; i++) {
        summed->amounts[i] = read_amount(survey, row, i);
        has_amounts |= !isnan(summed->amounts[i]);
    }
    if (!has_amounts) return;
    add_labels(survey, row, summed);
    blob_writer_append(&survey->rows, summed, summed_row_bytes(survey->summed_count));
}

static int compare_lines(const void *left, const void *right) {
    const StrayRow *a = left, *b = right;
    return (a->line > b->line) - (a->line < b->line);
}

static void add_strays(StrayRows *strays, Lines lines, StrayKind kind, Arena *arena) {
    for (int i = 0; i < lines.count; i++)
        *ARENA_PUSH(arena, strays->rows, strays->count) = (StrayRow){lines.lines[i], kind};
}

StrayRows survey_finish(Survey *survey, bool is_whole) {
    Arena *arena = &survey->import->arena;
    Blob rows;
    blob_writer_finish(&survey->rows, &rows);
    SummedTable table = {rows.span.bytes, rows.span.length / summed_row_bytes(survey->summed_count),
                         survey->summed_count, memchr(survey->is_amount, false, (size_t)survey->width) != NULL,
                         is_whole};
    /* A row that is wrongly skipped gives every later row another's prediction. */
    table.needs_marks = survey->import->is_for_prediction && survey->import->training_schema;
    Lines notes = note_finder_finish(survey->notes, is_whole);
    for (int i = notes.count; i-- > 0 && table.count > 0;) /* a footnote's number is no amount */
        table.count -= summed_row_at(&table, table.count - 1)->line == notes.lines[i];
    StrayRows strays = {0};
    add_strays(&strays, notes, STRAY_NOTE, arena);
    add_strays(&strays, totals_find(&table, arena), STRAY_TOTAL, arena);
    if (strays.count > 0) qsort(strays.rows, (size_t)strays.count, sizeof *strays.rows, compare_lines);
    blob_close(&rows);
    return strays;
}

/* A total is half of its column's sum, or a third or a quarter if subtotals are in it too. */
static bool is_share_of_sum(double amount, const Range *range) {
    double shares = range->sum / amount;
    return shares > 1.5 && shares < 4.5 && fabs(shares - round(shares)) < 1e-4 && fabs(amount) > 2;
}

bool survey_suspects(const Survey *survey, const Splitter *row, bool follows_gap, ColumnBuilder *const *columns) {
    enum { FAR_ABOVE_MEAN = 200 };
    for (int i = 0; i < survey->summed_count; i++) {
        const Range *range = &columns[survey->summed[i]]->range;
        double amount = read_amount(survey, row, i);
        bool stands_out = range->minimum >= 0 && amount > 2 && amount >= range->maximum / 4 &&
                          amount > FAR_ABOVE_MEAN * range->sum / (double)range->count;
        if (stands_out || is_share_of_sum(amount, range) || is_share_of_sum(range->maximum, range)) return true;
    }
    return survey->width > 1 && note_finder_suspects(survey->notes, row, follows_gap);
}
