/* Long runs of JSON rows, which are read in batches and on several threads. */
#include "tests/unit/data_support.h"

#include "engine/base/team.h"

#include <limits.h>

enum { ROWS = 16000, CHOICES = 8 };

typedef struct {
    const char *name, *before, *after; /* the last two go around a value in a row */
    int first_row;
    const char *values[CHOICES]; /* NULL leaves the key out */
} JsonColumnCase;

static const JsonColumnCase COLUMNS[] = {
    {"n", "\"n\":", "", 0, {"1", "-0", "0.5", "-12.25", "1e+3", "2E-2", "0.30000000000000004", "123456789.125"}},
    {"gaps", ",\"gaps\": ", "", 0, {"1", "2", "3", "null", "NaN", "\"4\"", "-0.0", NULL}},
    {"id", ",\"id\":", "", 0, {"9007199254740993", "123456789012345678901", "7", "\"007\"", "7", "7", "7", "7"}},
    {"é",
     ",\"\\u00e9\":",
     "",
     0,
     {"\"a\"", "\"é\"", "\"\\u00e9\"", "\"q\\\"\"", "\"\"", "\" a\"", "\"},{\"", "\"NA\""}},
    {"u.n", ",\"u\":{\"n\":", "}", 0, {"true", "false", "true", "false", "true", "false", "null", "true"}},
    {"day", ",\"day\":", "", 0, {"\"2024-01-31\"", "\"2024-02-01T10:00:00\"", "null", "\"2023-12-01\""}},
    {"t", ",\"t\":", "", 0, {"[1,2.5]", "[3, null]", "null", "[]", "[0,0]", "[0,1]", "[1,0]", "[1,1]"}},
    {"tags", ",\"tags\":", "", 0, {"[\"a\"]", "[\"a\", \"b\"]", "[]", "[{\"n\":1},{\"n\":2}]", "[]", "[]", "[]", "[]"}},
    {"late", ",\"late\":", "", ROWS / 2, {"1", "2", "3", "4", "5", "6", "7", "8"}},
};

static const char *value_at(size_t column, int row) {
    uint64_t mixed = ((uint64_t)row * COUNT_OF(COLUMNS) + column) * 0x9E3779B97F4A7C15;
    mixed = (mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9;
    if (row < COLUMNS[column].first_row) return NULL;
    return COLUMNS[column].values[row == 0 ? 0 : (mixed >> 40) % CHOICES];
}

/* `broken` replaces the first value of the row `broken_row`, and again of each thousandth after it. */
static Buffer write_rows(const char *opening, const char *between, const char *closing, int broken_row,
                         const char *broken) {
    Buffer file = {.limit = SIZE_HUGE};
    for (int row = 0; row < ROWS; row++) {
        buffer_format(&file, "%s{", row == 0 ? opening : between);
        for (size_t i = 0; i < COUNT_OF(COLUMNS); i++) {
            bool is_broken = broken && i == 0 && row >= broken_row && (row - broken_row) % 1000 == 0;
            const char *value = is_broken ? broken : value_at(i, row);
            if (value) buffer_format(&file, "%s%s%s", COLUMNS[i].before, value, COLUMNS[i].after);
        }
        buffer_append_text(&file, "}");
    }
    buffer_append_text(&file, closing);
    return file;
}

/* This form is read a cell at a time. */
static Buffer write_columns(void) {
    Buffer file = {.limit = SIZE_HUGE};
    for (size_t i = 0; i < COUNT_OF(COLUMNS); i++) {
        buffer_format(&file, "%s\"%s\":", i == 0 ? "{" : "],", COLUMNS[i].name);
        for (int row = 0; row < ROWS; row++)
            buffer_format(&file, "%s%s", row == 0 ? "[" : ",", value_at(i, row) ? value_at(i, row) : "null");
    }
    buffer_append_text(&file, "]}");
    return file;
}

static void check_same(const Dataset *got, const Dataset *wanted) {
    assert_int_equal(got->rows, wanted->rows);
    assert_int_equal(got->column_count, wanted->column_count);
    assert_true(json_equal(dataset_warnings(got), dataset_warnings(wanted)));
    for (int i = 0; i < got->column_count; i++) {
        const Column *column = &got->columns[i], *reference = &wanted->columns[i];
        json_auto_t *schema = dataset_column_schema(got, column), *same = dataset_column_schema(wanted, reference);
        assert_true(json_equal(schema, same));
        for (int64_t row = 0; row < got->rows; row++) {
            json_auto_t *cell = dataset_cell_json(got, column, row), *other = dataset_cell_json(wanted, reference, row);
            if (!json_equal(cell, other)) fail_msg("column %s differs in row %d", column->name, (int)row);
        }
        if (column->numbers) assert_memory_equal(column->numbers, reference->numbers, ROWS * sizeof(double));
    }
}

static void test_rows_are_read_as_their_cells_would_be_singly(void **state) {
    (void)state;
    static const char *const FORMS[][3] = {
        {"", "\n", "\n"}, {"", ",\r\n", ""}, {"[", ",", "]"}, {"{\"data\": [\n ", ",\n ", "]}"}};
    SCOPED_BUFFER columns = write_columns();
    Dataset *wanted = data_must_read(buffer_span(&columns), NULL, NULL);
    for (size_t i = 0; i < COUNT_OF(FORMS); i++) {
        SCOPED_BUFFER rows = write_rows(FORMS[i][0], FORMS[i][1], FORMS[i][2], 0, NULL);
        team_limit_threads(i == 1 ? 1 : INT_MAX);
        Dataset *got = data_must_read(buffer_span(&rows), NULL, NULL);
        check_same(got, wanted);
        dataset_close(got);
    }
    dataset_close(wanted);
}

static void test_rows_for_a_model_are_read_likewise(void **state) {
    (void)state;
    SCOPED_BUFFER columns = write_columns(), rows = write_rows("[", ", ", "]", 0, NULL);
    json_auto_t *schema = data_schema(buffer_span(&columns), NULL);
    for (int unused = 0; unused < 2; unused++) {
        Dataset *wanted = data_must_read(buffer_span(&columns), NULL, schema);
        Dataset *got = data_must_read(buffer_span(&rows), NULL, schema);
        check_same(got, wanted);
        dataset_close(got);
        dataset_close(wanted);
        json_array_remove(schema, 2);
    }
}

static void test_the_first_broken_row_is_named(void **state) {
    (void)state;
    static const char *const BROKEN[] = {"01",     "1.",      "-",   "1x",  "1e", "tru",
                                         "\"\t\"", "\"\\x\"", "[1,", "1 2", ".5", ""};
    for (size_t i = 0; i < COUNT_OF(BROKEN); i++)
        data_check_and_free(write_rows("", "\n", "", 3999, BROKEN[i]),
                            (DataCase){.error = "not valid JSON in line 4000:"});
    data_check_and_free(write_rows("[", ",", "]", 3999, "1,\"n\":2"),
                        (DataCase){.error = "row 4000 has the key \"n\" twice"});
    data_check_and_free(write_rows("[", ",\n", "]", 3999, "1}\n{\"n\":2"), (DataCase){.error = "line 4001: a comma"});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rows_are_read_as_their_cells_would_be_singly),
        cmocka_unit_test(test_rows_for_a_model_are_read_likewise),
        cmocka_unit_test(test_the_first_broken_row_is_named),
    };
    return cmocka_run_group_tests(tests, data_setup, data_teardown);
}
