/* Random tables, written in random spellings, must read back as they were: at upload, and a row at a time with the
 * schema of another spelling. ROUND_TRIPS sets the number of seeds. */
#include "tests/unit/data_support.h"

#include "engine/base/text.h"

#include <iconv.h>
#include <time.h>

typedef enum { KIND_WHOLE, KIND_AMOUNT, KIND_DOUBLE, KIND_LABEL, KIND_CODE, KIND_DAY, KIND_BOOLEAN, KIND_COUNT } Kind;

enum { MOST_COLUMNS = 8, DATE_FORMS = 6 };

typedef struct {
    unsigned short state[3];
} Random;

typedef struct {
    int columns, rows;
    Kind kinds[MOST_COLUMNS];
    double *cells; /* NaN where missing */
} RowSample;

typedef struct {
    const char *delimiter, *line_end, *missing, *encoding;
    int date_form;
    bool has_commas, has_groups, quotes_all, has_title, has_empty_rows, is_json, is_shouting;
} Spelling;

static const char *const LABELS[] = {"red",        "two words",   "Zürich", "a,b", "c;d",
                                     "say \"hi\"", "line\nbreak", "x|y",    "€uro"};

static int pick(Random *random, size_t count) {
    return (int)(nrand48(random->state) % (long)count);
}

#define PICK(random, ...) ((const char *[]){__VA_ARGS__})[pick(random, COUNT_OF(((const char *[]){__VA_ARGS__})))]

/* The first row of an amount or a day has only one reading, as the rest of its column then does. */
static double draw_cell(Random *random, Kind kind, bool is_first) {
    switch (kind) {
    case KIND_WHOLE: return pick(random, 2000000) - 1000000;
    case KIND_AMOUNT: return is_first ? 1234.5 : (pick(random, 20000000) - 10000000) / 1000.0;
    case KIND_DOUBLE: return is_first ? 0.25 : ldexp(erand48(random->state) - 0.5, pick(random, 120) - 60);
    case KIND_LABEL: return pick(random, COUNT_OF(LABELS));
    case KIND_CODE: return is_first ? 42 : pick(random, 100000);
    case KIND_DAY: return 86400.0 * (is_first ? 30 : pick(random, 30000));
    default: return pick(random, 2);
    }
}

static RowSample draw_sample(Random *random, int most_rows) {
    RowSample sample = {2 + pick(random, MOST_COLUMNS - 1), 1 + pick(random, (size_t)most_rows), .kinds = {KIND_WHOLE}};
    for (int column = 1; column < sample.columns; column++)
        sample.kinds[column] = pick(random, KIND_COUNT);
    sample.cells = memory_alloc((size_t)sample.rows * MOST_COLUMNS, sizeof *sample.cells);
    for (int row = 0; row < sample.rows; row++) {
        for (int column = 0; column < sample.columns; column++) {
            bool is_missing = row > 0 && column > 0 && pick(random, 8) == 0;
            sample.cells[row * MOST_COLUMNS + column] =
                is_missing ? NAN : draw_cell(random, sample.kinds[column], row == 0);
        }
    }
    return sample;
}

static Spelling draw_spelling(Random *random) {
    Spelling spelling = {.delimiter = PICK(random, ",", ";", "\t", "|", ", ", "   ")};
    spelling.line_end = PICK(random, "\n", "\r\n", "\r");
    spelling.missing = PICK(random, "", "NA", "n/a", "NULL", "?");
    spelling.date_form = pick(random, DATE_FORMS);
    spelling.encoding = PICK(random, "UTF-8", "UTF-8", "UTF-16", "WINDOWS-1252");
    bool *flags[] = {&spelling.has_commas,     &spelling.has_groups, &spelling.quotes_all, &spelling.has_title,
                     &spelling.has_empty_rows, &spelling.is_json,    &spelling.is_shouting};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        *flags[i] = pick(random, 4) == 0;
    return spelling;
}

static void spell_number(Buffer *text, double number, const Spelling *spelling, bool has_groups) {
    NumberText plain = text_from_double(number);
    size_t whole_end = strcspn(plain.text, ".e");
    for (size_t i = 0; plain.text[i]; i++) {
        bool starts_group = i > (number < 0) && i < whole_end && (whole_end - i) % 3 == 0;
        if (has_groups && starts_group) buffer_append_text(text, spelling->has_commas ? "." : ",");
        buffer_append(text, plain.text[i] == '.' && spelling->has_commas ? "," : &plain.text[i], 1);
    }
}

static void spell_day(Buffer *text, time_t moment, int form) {
    char forms[128];
    const char *wanted = forms;
    strftime(forms, sizeof forms, "%F|%d/%m/%Y|%m/%d/%Y|%d.%m.%Y|%d %b %Y|%B %d, %Y",
             gmtime_r(&moment, &(struct tm){0}));
    while (form-- > 0)
        wanted += strcspn(wanted, "|") + 1;
    buffer_append(text, wanted, strcspn(wanted, "|"));
}

static void spell_cell(Buffer *text, Kind kind, double cell, const Spelling *spelling) {

    buffer_clear(text);
    if (isnan(cell)) {
        buffer_append_text(text, spelling->missing);
    } else if (kind == KIND_LABEL) {
        buffer_append_text(text, LABELS[(int)cell]);
    } else if (kind == KIND_CODE) {
        buffer_format(text, "%05.0f", cell);
    } else if (kind == KIND_DAY) {
        spell_day(text, (time_t)cell, spelling->date_form);
    } else if (kind == KIND_BOOLEAN) {
        buffer_append_text(text,
                           (const char *[]){"false", "true", "FALSE", "TRUE"}[(int)cell + 2 * spelling->is_shouting]);
    } else {
        spell_number(text, cell, spelling, spelling->has_groups && kind == KIND_AMOUNT);
    }
}

static void write_cell(Buffer *file, const char *text, const Spelling *spelling) {
    bool is_quoted = spelling->quotes_all || strpbrk(text, "\"\n") || strchr(text, spelling->delimiter[0]) ||
                     (!*text && spelling->delimiter[0] == ' ');
    buffer_append(file, "\"", is_quoted);
    for (; *text; text++)
        buffer_append(file, *text == '"' ? "\"\"" : text, *text == '"' ? 2 : 1);
    buffer_append(file, "\"", is_quoted);
}

/* Row -1 is the header. */
static void write_row(Buffer *file, const RowSample *sample, int row, const Spelling *spelling) {
    Buffer text = {.limit = SIZE_HUGE};
    json_auto_t *object = json_object();
    for (int column = 0; column < sample->columns; column++) {
        char name[] = {(char)('a' + column), 'x', '\0'};
        if (row >= 0) spell_cell(&text, sample->kinds[column], sample->cells[row * MOST_COLUMNS + column], spelling);
        json_object_set_new(object, name, json_string(buffer_text(&text)));
        if (spelling->is_json) continue;
        if (column > 0) buffer_append_text(file, spelling->delimiter);
        write_cell(file, row < 0 ? name : buffer_text(&text), spelling);
    }
    if (spelling->is_json && row >= 0) json_append(file, object);
    for (int i = 0; i <= (spelling->has_empty_rows && row % 5 == 1); i++)
        buffer_append_text(file, spelling->line_end);
    buffer_free(&text);
}

static Buffer write_file(const RowSample *sample, int rows, const Spelling *spelling) {
    Buffer text = {.limit = SIZE_HUGE}, file = {.limit = SIZE_HUGE};
    if (spelling->has_title && !spelling->is_json)
        buffer_format(&text, "Report%s%s", spelling->line_end, spelling->line_end);
    for (int row = -1; row < rows; row++)
        write_row(&text, sample, row, spelling);
    size_t left = text.length, room = 2 * left + 2;
    char *encoded = memory_alloc(room, 1), *input = text.bytes, *output = encoded;
    iconv_t converter = iconv_open(spelling->encoding, "UTF-8");
    assert_int_equal(iconv(converter, &input, &left, &output, &room), 0);
    buffer_append(&file, encoded, (size_t)(output - encoded));
    iconv_close(converter);
    free(encoded);
    buffer_free(&text);
    return file;
}

static bool cell_is_right(const Column *column, int row, Kind kind, double cell) {
    if (kind != KIND_LABEL && kind != KIND_CODE && kind != KIND_BOOLEAN)
        return column->type == (kind == KIND_DAY ? COLUMN_DATETIME : COLUMN_NUMBER) &&
               (isnan(cell) ? isnan(column->numbers[row]) : column->numbers[row] == cell);
    if (!column->codes || column->codes[row] < 0) return column->codes && isnan(cell);
    Buffer text = {.limit = SIZE_HUGE};
    spell_cell(&text, kind, cell, &(Spelling){.missing = ""});
    bool is_right = text_equals(buffer_text(&text), text_list_at(&column->texts, column->codes[row]));
    buffer_free(&text);
    return is_right;
}

static void check_file(const RowSample *sample, int rows, const Buffer *file, const json_t *schema, int seed) {
    Error error = {0};
    Dataset *dataset = data_read(buffer_span(file), NULL, schema, &error);
    bool is_right = dataset && dataset->rows == rows && dataset->column_count == sample->columns;
    for (int row = 0; is_right && row < rows; row++)
        for (int column = 0; is_right && column < sample->columns; column++)
            is_right = cell_is_right(&dataset->columns[column], row, sample->kinds[column],
                                     sample->cells[row * MOST_COLUMNS + column]);
    if (!is_right) fwrite(file->bytes, 1, (size_t)size_min((int64_t)file->length, 1000), stderr);
    if (!is_right)
        fail_msg("the file above, of seed %d, is misread %s. %s", seed, schema ? "by a schema" : "at upload",
                 error.detail);
    dataset_close(dataset);
}

static void test_tables_survive_any_spelling(void **state) {
    (void)state;
    const char *wanted = getenv("ROUND_TRIPS");
    for (int seed = 0, seeds = wanted ? (int)strtol(wanted, NULL, 10) : 400; seed < seeds; seed++) {
        Random random = {{(unsigned short)(seed >> 16), 7, (unsigned short)seed}};
        RowSample sample = draw_sample(&random, seed % 100 == 0 ? 12000 : seed % 2 ? 4 : 40);
        Spelling trained = draw_spelling(&random), sent = draw_spelling(&random);
        Buffer upload = write_file(&sample, sample.rows, &trained), row = write_file(&sample, 1, &sent);
        check_file(&sample, sample.rows, &upload, NULL, seed);
        json_auto_t *schema = data_schema(buffer_span(&upload), NULL);
        check_file(&sample, 1, &row, schema, seed);
        buffer_free(&upload);
        buffer_free(&row);
        free(sample.cells);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_tables_survive_any_spelling),
    };
    return cmocka_run_group_tests(tests, data_setup, data_teardown);
}
