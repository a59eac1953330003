/* Delimited text: dialects, layouts, types and refusals. */
#include "tests/unit/data_support.h"

#include "engine/data/formats/splitter.h"

#define TWO_ROWS "['a', 'b'], [1, 2], [3, 4]"

static void test_dialects(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"a,b\r1,2\r\n3,4", .table = TWO_ROWS},
        {"a|b\n1|2\n3|4\n", .table = TWO_ROWS},
        {"  a \t b\n  1    2  \n  3    4\n", .table = TWO_ROWS},
        {"sep=^\na^b\n1^2\n3^4\n", .table = TWO_ROWS},
        {"```csv\na , b\n1 , \"2\" \n3,4\n```\n", .table = TWO_ROWS},
        {"a:b\n1:2\n3:4\n", "{'delimiter': ':'}", .table = TWO_ROWS},
        {"a\tb\n1,5\t2,5\n", .table = "['a', 'b'], [1.5, 2.5]"},
        {"a b\n1,5 2,5\n3,5 4,5\n", .table = "['a', 'b'], [1.5, 2.5], [3.5, 4.5]"},
        {"price\n1,5\n2,25\n", .table = "['price'], [1.5], [2.25]"},
        {"tags,n\na;b,1\nc;d,2\n", .table = "['tags', 'n'], ['a;b', 1], ['c;d', 2]"},
        {"full name\nAda King\nAl Bo\n", .table = "['full name'], ['Ada King'], ['Al Bo']"},
        {"review\ngood, nice\nbad\nok, fine\n", .table = "['review'], ['good, nice'], ['bad'], ['ok, fine']"},
        {"[id],[n]\n1,2\n", .table = "['[id]', '[n]'], [1, 2]"},
        {"at\n10:30:00\n11:45:00\n", .table = "['at'], [37800], [42300]"},
    };
    DATA_CHECK_ALL(CASES);
}

static void test_quotes(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"a,b\n\"x,\r\n\"\"y\"\"\",1\n\"\",2\n", .table = "['a', 'b'], ['x,\\r\\n\\'y\\'', 1], [null, 2]"},
        {"a,b\n\"x \\\"y\\\", z\",1\n", .table = "['a', 'b'], ['x \\'y\\', z', 1]"},
        {"a,b\n\"Big\" Al,1\n5\" nail,2\n", .table = "['a', 'b'], ['\\'Big\\' Al', 1], ['5\\' nail', 2]"},
        {"a,b\n'x,y',1\n", "{'quoting': 'single'}", .table = "['a', 'b'], ['x,y', 1]"},
        {"a,b\n\"x,1\ny,2\n", "{'quoting': 'none'}", .table = "['a', 'b'], ['\\'x', 1], ['y', 2]"},
        {"a,b\n\"two\nlines\",1\n\"x,2\ny,3\n", .error = "opens in line 4"},
        {"a,b\n1,2\n\"x,1\n\"y,2\n", .error = "opens in line 3"},
        {"\"a,b\n1,2\n", .error = "opens in line 1"},
    };
    DATA_CHECK_ALL(CASES);
}

static void test_encodings(void **state) {
    (void)state;
    static const char TABLE[] = "['a', 'b'], ['é', 1]";
    data_check_bytes(SPAN("\uFEFFa,b\né,1\n"), (DataCase){.table = TABLE});
    data_check_bytes(SPAN("a,b\ne\u0301\0,1\n"), (DataCase){.table = TABLE});
    data_check_bytes(SPAN("\xFE\xFF\0a\0,\0b\0\n\0\xE9\0,\0001"), (DataCase){.table = TABLE});
    data_check_bytes(SPAN("a\0,\0b\0\n\0\xE9\0,\0001\0"), (DataCase){.table = TABLE});
    data_check_bytes(SPAN("\xFF\xFE\0\0a\0\0\0\n\0\0\0\xE9\0\0\0"), (DataCase){.table = "['a'], ['é']"});
    data_check_bytes(SPAN("\xFF\xFE\x71\x67\xAC\x4E\n\0\x71\x67"), (DataCase){.table = "['東京'], ['東']"});
    data_check_bytes(SPAN("a,b\n\xE9,1\n"), (DataCase){.table = TABLE, .warning = "line 2 is not UTF-8"});
    data_check_bytes(SPAN("a,b\n\x8E,1\n"), (DataCase){.options = "{'encoding': 'macintosh'}", .table = TABLE});
    data_check_bytes(SPAN("a,b\n\x81,1\n"), (DataCase){.error = "line 2 is not valid Windows-1252"});
    data_check_bytes(SPAN("a\n1\n"), (DataCase){.options = "{'encoding': 'morse'}", .error = "encoding=morse"});
}

static void test_a_detected_encoding_holds_for_predictions(void **state) {
    (void)state;
    static const char TOKYO[] = "city,n\n\x93\x8C\x8B\x9E\x82\xCC,1\n", TABLE[] = "['city', 'n'], ['東京の', 1]";
    Buffer training = {.limit = SIZE_HUGE};
    buffer_append_text(&training, TOKYO);
    for (int i = 0; i < 50; i++)
        buffer_append_text(&training, strchr(TOKYO, '\n') + 1);
    data_check_bytes(buffer_span(&training), (DataCase){.warning = "read as Shift_JIS"});
    data_check_bytes(span_of(TOKYO), (DataCase){.training = training.bytes, .table = TABLE, .warning = "Shift_JIS"});
    data_check_bytes(buffer_span(&training), (DataCase){.training = "city,n\nx,1\n", .warning = "Windows-1252"});
    buffer_free(&training);
}

static void test_rows_around_the_table(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"a,b,,\n\n1,2,,\n  \n,,,\n3,4,,\n,,,\n", .table = TWO_ROWS},
        {"a,b\n\"\"\n1,2\n\"\",\"\"\n3,4\n", .table = TWO_ROWS},
        {"a\n\"\"\n1\n\n\"\"\n3\n", .table = "['a'], [null], [1], [null], [3]"},
        {"a,b\n1,2\n,\n3,4\n", .training = "a,b\n5,6\n", .table = TWO_ROWS, .warning = "move up: 1 line, from line 3"},
        {"a,b\n1,2\n\n3,4\n,\n", .training = "a,b\n5,6\n", .table = TWO_ROWS},
        {"# a b\n1 2\n3 4\n", .table = TWO_ROWS},
        {"Sales\na,b\n1,2\n3,4\n", .table = TWO_ROWS, .warning = "Sales"},
        {"Sales,\n,\na,b\n1,2\n3,4\n", .table = TWO_ROWS, .warning = "Sales"},
        {"Sales, May, 2024\n\na,b\n1,2\n3,4\n", .table = TWO_ROWS, .warning = "Sales"},
        {"By,Ada\nOn,2024-01-01\n\na,b\n1,2\n3,4\n", .table = TWO_ROWS, .warning = "2 lines"},
        {"# made by x, y\n# today\na,b\n1,2\n3,4\n", .table = TWO_ROWS, .warning = "2 lines"},
        {"x,y\nz,w\na,b\n1,2\n3,4\n", "{'skip': '2'}", .table = TWO_ROWS},
        {"a,b\nkg,cm\n1,2\n3,4\n", .table = TWO_ROWS, .warning = "units"},
        {"a,b\n---,---\n1,2\n3,4\n", .table = TWO_ROWS, .warning = "under the header"},
        {"a,b\n1,2\na,b\n3,4\n", .table = TWO_ROWS, .warning = "repeat of the header"},
        {"a,b\n1,2\n3,4\nTotal,6\n\n", .table = TWO_ROWS, .warning = "totals"},
        {"a,b\nTotal,1\nx,2\nTotal,3\n", .table = "['a', 'b'], ['Total', 1], ['x', 2], ['Total', 3]"},
        {"a,b,c\n1,2,3\nSource: us\n", .table = "['a', 'b', 'c'], [1, 2, 3]", .warning = "Source: us"},
        {"a,b,c\n1,2\n3,4,5\n", .table = "['a', 'b', 'c'], [1, 2, null], [3, 4, 5]", .warning = "line 2"},
        {"a,b\n1,2\n3,4,5\n", .error = "line 3 has 3 cells"},
        {"a,b\n1,2,5\n3,4,5\n", .error = "line 2 has 3 cells"},
    };
    DATA_CHECK_ALL(CASES);
}

static void test_headers(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"a,b\nx,y\n", .table = "['a', 'b'], ['x', 'y']"},
        {"x,3\n", .table = "['column_1', 'column_2'], ['x', 3]", .warning = "header=true"},
        {"p,x\nq,y\np,z\n", .table = "['column_1', 'column_2'], ['p', 'x'], ['q', 'y'], ['p', 'z']",
         .warning = "header"},
        {"7,9\n1,2\n", "{'header': 'true'}", .table = "['7', '9'], [1, 2]"},
        {"a,b\nx,y\n", "{'header': 'false'}", .table = "['column_1', 'column_2'], ['a', 'b'], ['x', 'y']"},
        {"land,2019,2020\nFR,5,7\n", .table = "['land', '2019', '2020'], ['FR', 5, 7]", .warning = "header=false"},
        {"a,a,,\"b\nc\"\n1,2,3,4\n", .table = "['a', 'a_2', 'column_3', 'b c'], [1, 2, 3, 4]", .warning = "a_2"},
        {"a,\n1,2\n3,4\n", .table = "['a', 'column_2'], [1, 2], [3, 4]"},
        {"\"a\" \"b\"\n\"r\" 5 6\n\"s\" 7 8\n", .table = "['column_1', 'a', 'b'], ['r', 5, 6], ['s', 7, 8]",
         .warning = "short"},
        {"Size,,Cost\nw,h,eur\n1,2,3\n4,5,6\n", .table = "['w', 'h', 'eur'], [1, 2, 3], [4, 5, 6]", .warning = "Size"},
        {"title\n1,2\n3,4\n", "{'skip': '1', 'header': 'true'}", .table = "['1', '2'], [3, 4]"},
        {"title\na,b\n", "{'skip': '1', 'header': 'false'}", .table = "['column_1', 'column_2'], ['a', 'b']"},
        {"a,b\n1,2\n", "{'header': 'maybe'}", .error = "header=maybe is not understood: it takes true or false"},
        {"a,b,c\n1,2,3\n# late, again\n4,5,6\n", .table = "['a', 'b', 'c'], [1, 2, 3], [4, 5, 6]",
         .warning = "as a note"},
        {"a,b\n", .error = "no rows"},
        {"\n \n", .error = "empty"},
    };
    DATA_CHECK_ALL(CASES);
}

static void test_a_column_decides_how_its_numbers_and_dates_are_read(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"a;b\n1.234;x\n2,5;y\n", .table = "['a', 'b'], [1234, 'x'], [2.5, 'y']"},
        {"a;b\n1,234;0,5\n", .table = "['a', 'b'], [1.234, 0.5]"},
        {"a,b\n\"1,234\",0.5\n", .table = "['a', 'b'], [1234, 0.5]"},
        {"a,b\n\"1,234\",5\n", .table = "['a', 'b'], [1234, 5]", .warning = "decimal=comma"},
        {"a;b\n1,234;5\n", .table = "['a', 'b'], [1.234, 5]", .warning = "decimal=point"},
        {"a;b\n1.234;5\n", .table = "['a', 'b'], [1.234, 5]", .warning = "decimal=comma"},
        {"a;b\n1.234;5\n", "{'decimal': ','}", .table = "['a', 'b'], [1234, 5]"},
        {"a;b\n1.5;1\n2,5;2\n", .table = "['a', 'b'], ['1.5', 1], ['2,5', 2]", .warning = "mixes decimal"},
        {"a,b\n12%,$3\n", .table = "['a', 'b'], [0.12, 3]", .warning = "divided by 100"},
        {"a\n$3\n£4\n", .table = "['a'], [3], [4]", .warning = "not converted"},
        {"d\n01/02/2024\n13/02/2024\n", .table = "['d'], ['2024-02-01'], ['2024-02-13']"},
        {"d\n01/02/2024\n", .table = "['d'], ['2024-01-02']", .warning = "date_order=day_first"},
        {"d\n01/02/2024\n", "{'date_order': 'day_first'}", .table = "['d'], ['2024-02-01']"},
        {"d,e\n01/02/2024,31/01/2024\n", .table = "['d', 'e'], ['2024-02-01', '2024-01-31']"},
        {"d\n20240131\n45322\n", "{'types': 'd:datetime'}", .table = "['d'], ['2024-01-31'], ['2024-01-31']",
         .warning = "as dates"},
    };
    DATA_CHECK_ALL(CASES);
}

static void test_labels_and_missing_values(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"zip,id\n02134,12345678901234567890\n10001,7\n",
         .table = "['zip', 'id'], ['02134', '12345678901234567890'], ['10001', '7']"},
        {"n,c\n1,None\nNone,N/A\n-,?\n#DIV/0!,null\n2,x\n",
         .table = "['n', 'c'], [1, 'None'], [null, null], [null, null], [null, null], [2, 'x']"},
        {"n\n1\ninf\n", .table = "['n'], [1], [null]", .warning = "\"inf\" in line 3"},
        {"n\n1\n1e999\n", .table = "['n'], [1], [null]", .warning = "\"1e999\" in line 3"},
        {"n\n1\nx\n-1\n", "{'missing': 'x,-1'}", .table = "['n'], [1], [null], [null]"},
        {"c,n\nLe\u00A0Mans,1\nLe Mans,2\n", .table = "['c', 'n'], ['Le Mans', 1], ['Le Mans', 2]"},
        {"n,c\n-999.0,NA\n2,FR\n", "{'missing': '-999'}", .table = "['n', 'c'], [null, 'NA'], [2, 'FR']"},
        {"n,c\n1,NA\n2,FR\n", .table = "['n', 'c'], [1, 'NA'], [2, 'FR']", .warning = "missing=NA"},
        {"b,y\nTRUE,Yes\nFalse,No\n", .table = "['b', 'y'], [true, 'Yes'], [false, 'No']"},
        {"y,n\nYes,1\nN,2\nyes,3\n", .table = "['y', 'n'], ['Yes', 1], ['N', 2], ['Yes', 3]", .warning = "spellings"},
        {"c,n\nF,1\nN,2\nT,3\n", .table = "['c', 'n'], ['F', 1], ['N', 2], ['T', 3]"},
        {"c,n\nÉté,1\n\"été \",2\n", .table = "['c', 'n'], ['Été', 1], ['été ', 2]", .warning = "differ only"},
        {"n\n1\n2\nsoon\n", .table = "['n'], ['1'], ['2'], ['soon']", .warning = "types=n:number"},
        {"n\n1\n2\nsoon\n", "{'types': 'n:number'}", .table = "['n'], [1], [2], [null]", .warning = "soon"},
        {"w,n\n5 kg,1\n7 kg,2\n", .warning = "unit"},
        {"\"a,b:c\",n\n1,2\n", "{'types': 'a,b:c:category,n:text'}", .table = "['a,b:c', 'n'], ['1', '2']"},
        {"zip\n1\n", "{'types': 'zap:text'}", .error = "did you mean \"zip\""},
        {"zip\n1\n", "{'types': 'zip:word'}", .error = "types=zip:word"},
    };
    DATA_CHECK_ALL(CASES);
}

static void test_types_come_from_all_rows(void **state) {
    (void)state;
    Buffer file = {.limit = SIZE_HUGE};
    buffer_append_text(&file, "slip;code;late;comma;day;note\n");
    for (int i = 0; i < 5000; i++)
        buffer_format(&file, "%d;%d;%s;1.250;01/02/2024;the parcel came late %d\n", i, i, i < 40 ? "x" : "5", i);
    buffer_append_text(&file, "pending;007;5;0,5;13/02/2024;fine\n");
    Dataset *dataset = data_must_read(buffer_span(&file), NULL, NULL);
    static const ColumnType TYPES[] = {COLUMN_NUMBER, COLUMN_CATEGORY, COLUMN_NUMBER,
                                       COLUMN_NUMBER, COLUMN_DATETIME, COLUMN_TEXT};
    for (size_t i = 0; i < COUNT_OF(TYPES); i++)
        assert_int_equal(dataset->columns[i].type, TYPES[i]);
    assert_int_equal(dataset->columns[2].missing, 40);
    assert_near(dataset->columns[3].numbers[0], 1250, 0);
    assert_near(dataset->columns[4].numbers[0], 1706745600, 0);
    data_check_result(dataset, NULL, (DataCase){.warning = "\"pending\" in line 5002"});
    buffer_free(&file);
}

static void test_a_column_of_ids_outgrows_its_dictionary(void **state) {
    (void)state;
    Buffer file = {.limit = SIZE_HUGE};
    buffer_append_text(&file, "id\n");
    for (int i = 0; i < 250100; i++)
        buffer_format(&file, "u%d\n", i);
    Dataset *dataset = data_must_read(buffer_span(&file), NULL, NULL);
    const Column *ids = dataset->columns;
    assert_int_equal(ids->type, COLUMN_TEXT);
    assert_string_equal(text_list_at(&ids->texts, ids->codes[250099]), "u250099");
    data_check_result(dataset, NULL, (DataCase){.warning = "types=id:category"});
    buffer_free(&file);
}

static void check_limit(const char *start, char filler, size_t count, const char *words) {
    Buffer file = {.limit = SIZE_HUGE};
    char *run = memset(memory_alloc(count, 1), filler, count);
    buffer_append_text(&file, start);
    buffer_append(&file, run, count);
    Error error = {0};
    assert_null(data_read(buffer_span(&file), "{'delimiter': ','}", NULL, &error));
    assert_int_equal(error.kind, ERROR_TOO_LARGE);
    assert_contains(error.detail, words);
    buffer_free(&file);
    free(run);
}

static void test_the_stated_limits_hold(void **state) {
    (void)state;
    json_auto_t *limits = dataset_describe_limits();
    check_limit("a,b\n1,x\n2,", 'x', (size_t)json_integer_at(limits, "cell_bytes") + 1,
                "line 3, the cell of column \"b\"");
    check_limit("a", ',', (size_t)json_integer_at(limits, "dataset_columns"), "more than 50000 columns");
    check_limit("a,b\n1,", 'x', (size_t)json_integer_at(limits, "row_bytes"), "line 2 is longer than");
}

static void test_long_names_and_many_warnings_are_cut(void **state) {
    (void)state;
    Buffer name = {.limit = SIZE_HUGE}, repeats = {.limit = SIZE_HUGE};
    buffer_append_text(&name, "a");
    for (int i = 0; i < 500; i++) {
        buffer_append_text(&name, "é");
        buffer_append_text(&repeats, "a,");
    }
    buffer_append_text(&name, "\n1\n");
    buffer_append_text(&repeats, "a\n1,1\n");
    data_check_and_free(name, (DataCase){.error = "é...\" is longer than 1000 bytes"});
    data_check_and_free(repeats,
                        (DataCase){.options = "{'skip': '0', 'header': 'true'}", .warning = "only the first 100"});
}

static void test_other_formats_are_named(void **state) {
    (void)state;
    data_check_bytes(SPAN("PAR1\x15\0\0\0PAR1"), (DataCase){.error = "Parquet"});
    data_check_bytes(SPAN("PAR1,b\n1,2\n"), (DataCase){.table = "['PAR1', 'b'], [1, 2]"});
    data_check_bytes(SPAN("\xD0\xCF\x11\xE0\xA1\xB1"), (DataCase){.error = ".xls"});
    data_check_bytes(SPAN("\n<!DOCTYPE html><p>Sign in</p>"), (DataCase){.error = "HTML"});
    data_check_bytes(SPAN("version https://git-lfs.github.com/spec/v1\n"), (DataCase){.error = "git lfs pull"});
    data_check_bytes(SPAN("@relation r\n@attribute a real\n"), (DataCase){.error = "ARFF"});
    data_check_bytes(SPAN("a\n1\n"), (DataCase){.options = "{'format': 'xlsx'}", .error = "not a zip or tar"});
    data_check_bytes(SPAN("BZh91AY&SY\1\2"), (DataCase){.error = "bzip2"});
    data_check_bytes(SPAN("\177ELF\2\1\1\0\0\0\0\0"), (DataCase){.error = "binary"});
    data_check_bytes(SPAN("a\n1\n"), (DataCase){.options = "{'format': 'yaml'}", .error = "format=yaml"});
}

/* Near the end of a text there is no room for a window, and the splitter goes byte by byte. */
static void test_a_row_is_split_alike_with_and_without_a_window(void **state) {
    (void)state;
    static const char BYTES[] = "ab,,,\"\"\"\" \\\r\n";
    unsigned short seed[3] = {1, 2, 3};
    for (int i = 0; i < 50000; i++) {
        char text[128];
        int length = 1 + i % 14;
        memset(text, '\n', sizeof text);
        for (int at = 0; at < length; at++)
            text[at] = BYTES[nrand48(seed) % (long)(sizeof BYTES - 1)];
        Dialect dialect = {i % 31 ? ',' : DELIMITER_NONE, i % 11 ? '"' : QUOTE_NONE};
        Splitter slow = splitter_begin(dialect, (Span){text, length + 1}, 1);
        Splitter quick = splitter_begin(dialect, (Span){text, sizeof text}, 1);
        SplitResult result = splitter_next(&slow);
        assert_int_equal(splitter_next(&quick), result);
        assert_true(quick.count == slow.count && quick.next_line == slow.next_line &&
                    quick.rest.bytes == slow.rest.bytes);
        for (int cell = 0; cell < slow.count && result == SPLIT_ROW; cell++) {
            assert_true(span_equals(quick.cells[cell].text, slow.cells[cell].text));
            assert_int_equal(quick.cells[cell].is_quoted, slow.cells[cell].is_quoted);
        }
        splitter_free(&slow);
        splitter_free(&quick);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_dialects),
        cmocka_unit_test(test_quotes),
        cmocka_unit_test(test_a_row_is_split_alike_with_and_without_a_window),
        cmocka_unit_test(test_encodings),
        cmocka_unit_test(test_a_detected_encoding_holds_for_predictions),
        cmocka_unit_test(test_rows_around_the_table),
        cmocka_unit_test(test_headers),
        cmocka_unit_test(test_a_column_decides_how_its_numbers_and_dates_are_read),
        cmocka_unit_test(test_labels_and_missing_values),
        cmocka_unit_test(test_types_come_from_all_rows),
        cmocka_unit_test(test_a_column_of_ids_outgrows_its_dictionary),
        cmocka_unit_test(test_the_stated_limits_hold),
        cmocka_unit_test(test_long_names_and_many_warnings_are_cut),
        cmocka_unit_test(test_other_formats_are_named),
    };
    return cmocka_run_group_tests(tests, data_setup, data_teardown);
}
