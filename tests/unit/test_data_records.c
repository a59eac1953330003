/* JSON and LIBSVM files, and reading by a training schema. */
#include "engine/data/name_index.h"
#include "tests/unit/data_support.h"

#define TWO_ROWS "['a', 'b'], [1, 'x'], [2, 'y']"

static void test_forms_of_json(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"[{\"a\": 1, \"b\": \"x\"},\n {\"b\": \"y\", \"a\": \"2\"}]", .table = TWO_ROWS},
        {"{\"a\": 1, \"b\": \"x\"}\r\n\r\n{\"a\": 2, \"b\": \"y\"}\r\n", .table = TWO_ROWS},
        {"{\"count\": 2, \"items\": [{\"a\": 1, \"b\": \"x\"}, {\"a\": 2, \"b\": \"y\"}]}", .table = TWO_ROWS},
        {"{\"a\": [1, 2], \"b\": [\"x\", \"y\"]}", .table = TWO_ROWS},
        {"{\"a\": {\"0\": 1, \"1\": 2}, \"b\": {\"0\": \"x\", \"1\": \"y\"}}", .table = TWO_ROWS},
        {"{\"columns\": [\"a\", \"b\"], \"data\": [[1, \"x\"], [2, \"y\"]]}", .table = TWO_ROWS},
        {"[[\"a\", \"b\"], [1, \"x\"], [2, \"y\"]]", .table = TWO_ROWS},
        {"[1, 2]\n[3, 4]\n", .table = "['column_1', 'column_2'], [1, 2], [3, 4]"},
        {"{\"a\": 1, \"b\": \"}\\\"\"}", .table = "['a', 'b'], [1, '}\\'']", .warning = "one row"},
        {"[{\"a\": NaN}, {\"a\": 1, \"u\": {\"v\": true}}]", .table = "['a', 'u.v'], [null, null], [1, true]"},
        {"[{\"id\": 9007199254740993}, {\"id\": -9007199254740993}]",
         .table = "['id'], ['9007199254740993'], ['-9007199254740993']", .training = "id\nx\ny\nx\n"},
        {"[{\"id\": 123456789012345678901, \"t\": [\"p\"]}]",
         .table = "['id', 't'], ['123456789012345678901', '[\\'p\\']']"},
        {"[{\"t\": [[1], [null]]}, {\"t\": null}]", .table = "['t'], [[[1], [null]]], [[[null], [null]]]"},
        {"[{\"t\": [1, 2]}, {\"t\": [1]}]",
         .error = "row 2, column \"t\" has the shape [1], but its first value has [2]"},
        {"{\"a\": 1}\n{\"a\": ,}\n", .error = "line 2: Invalid value. It goes on with: ,}"},
        {"[{\"a\": 1},\n{\"a\": 2}", .error = "cut short"},
        {"[{\"a\": 1}] x", .error = "more follows"},
        {"{\"a\": [1, 2], \"b\": [3]}", .error = "same rows"},
        {"{\"p\": [{\"a\": 1}], \"q\": [{\"a\": 2}]}", .error = "member="},
        {"{\"p\": [{\"a\": 1}], \"q\": [{\"a\": 2}]}", "{'member': 'q'}", .table = "['a'], [2]"},
        {"[[\"a\", \"b\"], [1]]", .error = "row 2 has 1 cells where there are 2 names"},
        {"// note\n[{\"a\": 1}]", .error = "not valid JSON in line 1"},
        {"[1, 2]", .error = "not a row"},
        {"[]", .error = "no rows"},
        {"[{\"a\": 1, \"b\": 2, \"a\": null}]", .error = "row 1 has the key \"a\" twice"},
        {"[{\"a\": \"\\udc00\"}]", .error = "not valid Unicode"},
        {"[{\"a\": 01}]", .error = "not valid JSON"},
        {"[{\"a\": 1.}]", .error = "not valid JSON"},
        {"[{\"a\": -Infinity}, {\"a\": 1e999}, {\"a\": -0}]", .table = "['a'], [null], [null], [0]",
         .warning = "2 cells"},
        {"[{\"t\": [{\"k\": [1.0, 1e2]}, \"\\u00e9\", NaN, []]}]",
         .table = "['t'], ['[{\\'k\\':[1,100]},\\'é\\',null,[]]']"},
        {"[{\"t\": [[1], []]}, {\"t\": [1, [2]]}, {\"t\": [[[[[[[1]]]]]]]}, {\"t\": []}]",
         .table = "['t'], ['[[1],[]]'], ['[1,[2]]'], ['[[[[[[[1]]]]]]]'], ['[]']"},
        {"[{\"t\": [3]}, {\"t\": [0, 14]}, {\"t\": []}, {\"t\": [1, 2, 3]}, {\"t\": null}]",
         .table = "['t'], ['[3]'], ['[0,14]'], ['[]'], ['[1,2,3]'], [null]"},
        {"[{\"t\": [3]}, {\"t\": [0.5, 14]}, {\"t\": [1, 2, 3]}]", .error = "has the shape [2]"},
        {"[{\"n\": 3}, {\"n\": []}]", .table = "['n'], [3], [null]"},
    };
    DATA_CHECK_ALL(CASES);
}

static void test_the_limits_on_keys(void **state) {
    (void)state;
    Buffer nested = {.limit = SIZE_HUGE}, wide = {.limit = SIZE_HUGE};
    buffer_format(&nested, "[{\"%0600d\": {\"%0600d\": 1}}]", 1, 2);
    data_check_and_free(nested, (DataCase){.error = "a nested name is longer than 1000 bytes"});
    for (int i = 0; i <= 50000; i++)
        buffer_format(&wide, i == 0 ? "[[%d" : ",%d", i);
    buffer_append_text(&wide, "]]");
    data_check_and_free(wide, (DataCase){.error = "more than 50000 columns"});
}

static void test_a_key_that_first_comes_late(void **state) {
    (void)state;
    Buffer file = {.limit = SIZE_HUGE};
    for (int i = 0; i < 3000; i++)
        buffer_format(&file, i == 2900 ? "{\"late\": %d}\n" : "{\"a\": %d}\n", i);
    Dataset *dataset = data_must_read(buffer_span(&file), NULL, NULL);
    const Column *late = dataset_column(dataset, "late");
    assert_int_equal(late->missing, 2999);
    assert_near(late->numbers[2900], 2900, 0);
    dataset_close(dataset);
    buffer_free(&file);
}

static void test_libsvm(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"+1 2:0.5 1:3 # note\n-1 qid:4 2:1\n", .table = "['label', 'column_1', 'column_2'], [1, 3, 0.5], [-1, 0, 1]"},
        {"1 0:5\n2 1:6\n", .table = "['label', 'column_1', 'column_2'], [1, 5, 0], [2, 0, 6]", .warning = "start at 0"},
        {"1 5:2 2000:1\n0 3:1\n0\n",
         .table = "['label', 'features'], [1, {'4': 2, '1999': 1}], [0, {'2': 1}], [0, {}]"},
        {"1,2 1:5 2:6\n3 1:7 2:8\n", .table = "['label', 'column_1', 'column_2'], ['1,2', 5, 6], ['3', 7, 8]"},
        {"1 1:1\n1 1:2\n1 1:x\n", .error = "line 3 of the LIBSVM file has \"1:x\""},
        {"1 1:1 1:2\n", "{'format': 'libsvm'}", .error = "twice"},
        {"1 999999999:1\n", .error = "limit"},
        {"1 1:7\n", .training = "1 1:1 2:1\n", .table = "['label', 'column_1', 'column_2'], [1, 7, 0]"},
        {"1 1:7\n", .training = "1 0:1 1:1\n", .table = "['label', 'column_1', 'column_2'], [1, 0, 7]"},
        {"[{\"features\": {\"3\": 1, \"3.0\": 2}}]", .training = "1 2000:1\n", .error = "not an array of numbers"},
        {"1 2:7 3000:1\n", .training = "1 2000:1\n", .table = "['label', 'features'], [1, {'1': 7}]",
         .warning = "ignored"},
    };
    DATA_CHECK_ALL(CASES);
}

static Buffer repeat(const char *first, const char *repeated, int count) {
    Buffer file = {.limit = SIZE_HUGE};
    buffer_append_text(&file, first);
    for (int i = 0; i < count; i++)
        buffer_append_text(&file, repeated);
    return file;
}

static void test_a_long_libsvm_file_that_is_nearly_all_zeros_is_sparse(void **state) {
    (void)state;
    Buffer file = repeat("", "1 5:1 999:2\n", 10000);
    Dataset *dataset = data_must_read(buffer_span(&file), NULL, NULL);
    assert_int_equal(dataset_column(dataset, "features")->sparse.starts[10000], 20000);
    dataset_close(dataset);
    buffer_free(&file);
}

static void test_absent_cells_cannot_make_a_small_file_large(void **state) {
    (void)state;
    Buffer tensor = repeat("{\"t\": [0", ",0", 200000), keys = {.limit = SIZE_HUGE};
    buffer_append_text(&tensor, "]}");
    data_check_and_free(repeat(tensor.bytes, "{}\n", 1000), (DataCase){.error = "nearly all cells are absent"});
    buffer_free(&tensor);
    for (int i = 0; i < 20000; i++)
        buffer_format(&keys, "%s'k%d': 1", i ? ", " : "[{", i);
    buffer_append_text(&keys, "}]");
    json_auto_t *schema = data_schema(SPAN("n\n1\n"), NULL);
    data_check_rows(schema, (DataCase){keys.bytes, .error = "more than 34 MB"});
    buffer_free(&keys);
}

static void test_a_wide_model_finds_its_columns_in_any_order_and_spelling(void **state) {
    (void)state;
    Buffer training = {.limit = SIZE_HUGE};
    buffer_append_text(&training, "[{\"Zip Code\": \"02134\", \"n\": \"x\", \"N\": 1");
    for (int i = 0; i < 100; i++)
        buffer_format(&training, ", \"gene_%d\": 1", i);
    buffer_append_text(&training, "}]");
    data_check_bytes(SPAN("id,N,n,GENE 99,zip_code\n007,007,007,007,2134\n"),
                     (DataCase){.training = training.bytes,
                                .table = "['id', 'N', 'n', 'GENE 99', 'zip_code'], ['007', 7, '007', 7, '02134']"});
    Dataset *wide = data_must_read(buffer_span(&training), NULL, NULL);
    assert_ptr_equal(dataset_match_column(wide, "N"), &wide->columns[2]);
    assert_ptr_equal(dataset_match_column(wide, "Gene 99"), &wide->columns[102]);
    assert_null(dataset_column(wide, "Gene 99"));
    assert_null(dataset_match_column(wide, "gene_100"));
    dataset_close(wide);
    buffer_free(&training);
}

static void test_arrays_in_the_cells_of_a_csv(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"v,n\n\"[-1.5, 2]\",1\n", .table = "['v', 'n'], ['[-1.5, 2]', 1]", .warning = "types=v:tensor"},
        {"v,n\n,0\n\"[1, 2]\",1\n", "{'types': 'v:tensor'}", .table = "['v', 'n'], [[null, null], 0], [[1, 2], 1]"},
        {"v,n\n\"[1, 2]\",1\n[3],2\n", "{'types': 'v:tensor'}", .error = "in line 3, column \"v\" has the shape [1]"},
        {"v,n\n\"[1, 2]\",1\nx,2\n", "{'types': 'v:tensor'}", .error = "is not an array of numbers"},
        {"v,n\n1,1\n", "{'types': 'v:tensor'}", .error = "holds no JSON arrays"},
    };
    DATA_CHECK_ALL(CASES);
}

static void test_files_are_read_as_in_training(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"Size Code\n1\n2.0\n", .training = "size_code\n1\nx\ny\n", .table = "['Size Code'], ['1'], ['2']"},
        {"v,n\n\"[1, 2]\",1\n", .training = "[{\"v\": [3, 4]}]", .table = "['v', 'n'], [[1, 2], 1]"},
        {"zip,n\n2134,007\n", .training = "zip,n\n02134,1\n", .table = "['zip', 'n'], ['02134', 7]"},
        {"a,b\n\"1,250\",x\n", .training = "a;b\n0,5;x\n", .table = "['a', 'b'], [1.25, 'x']"},
        {"b;a\n3,5;1,250\n", .training = "a,b\n0.5,0.5\n", .table = "['b', 'a'], [3.5, 1.25]", .warning = "comma"},
        {"d\n01/02/2024\n", .training = "d\n31/01/2024\n", .table = "['d'], ['2024-02-01']"},
        {"a,id\nsoon,01/02/2024\n", .training = "a\n1\n", .table = "['a', 'id'], [null, '2024-01-02']",
         .warning = "soon"},
        {"p\n12\n", .training = "p\n12%\n", .table = "['p'], [12]", .warning = "percent signs in training"},
        {"Scores\nc,other\nx,x\n", .training = "c,y\nx,1\n", .table = "['c', 'other'], ['x', 'x']",
         .warning = "Scores"},
        {"t,n\n\"[1, 2]\",1\n", .training = "[{\"t\": [3, 4], \"n\": 1}]", .table = "['t', 'n'], [[1, 2], 1]"},
        {"{\"t\": [1, 2]}", .training = "[{\"t\": [3, 4]}]", .table = "['t'], [[1, 2]]"},
    };
    DATA_CHECK_ALL(CASES);
}

static void test_after_training_on_a_file_with_no_header(void **state) {
    (void)state;
    static const char TRAINING[] = "a,p,5\nb,q,6\n";
    static const DataCase CASES[] = {
        {"a,q,7\n", .training = TRAINING, .table = "['column_1', 'column_2', 'column_3'], ['a', 'q', 7]"},
        {"a,q\n", .training = TRAINING, .table = "['column_1', 'column_2'], ['a', 'q']"},
        {"column_2,column_1\nq,a\n", .training = TRAINING, .table = "['column_2', 'column_1'], ['q', 'a']"},
        {"9,a,q,7\n", .training = TRAINING, .error = "4 columns, but the model's training file had 3"},
    };
    DATA_CHECK_ALL(CASES);
    json_auto_t *schema = data_schema(SPAN("1 0.5 0.25\n2 0.5 0.75\n"), NULL);
    json_object_del(json_array_get(schema, 2), "is_target");
    json_object_set_new(json_array_get(schema, 0), "is_target", json_true());
    data_check_result(data_must_read(SPAN("0.1 0.2\n"), NULL, schema), NULL,
                      (DataCase){.table = "['column_2', 'column_3'], [0.1, 0.2]"});
}

static void test_rows_are_read_as_in_training(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"[{'c': 1}, {'c': 2.0}, {'c': 2.5}, {'c': true}, {'c': null}, {}]", .training = "c\n1\nx\ny\n",
         .table = "['c'], ['1'], ['2'], ['2.5'], ['true'], [null], [null]"},
        {"[{'zip': 2134, 'v': 2}]", .training = "zip,v\n02134,2.0\n10001,x\n10002,y\n",
         .table = "['zip', 'v'], ['02134', '2.0']"},
        {"[{'y': true}, {'y': 0}, {'y': 'yes'}]", .training = "y,n\nYes,1\nNo,2\n",
         .table = "['y'], ['Yes'], ['No'], ['Yes']"},
        {"[{'n': '1.250'}, {'n': 1.25}, {'n': true}]", .training = "n;m\n0,5;1\n",
         .table = "['n'], [1250], [1.25], [1]"},
        {"[{'n': 'many'}, {'n': [1]}]", .training = "n\n1\n", .table = "['n'], [null], [null]",
         .warning = "\"many\" in row 1"},
        {"[{'t': [[1], [2]]}]", .training = "[{\"t\": [3, 4]}]", .table = "['t'], [[1, 2]]"},
        {"[{'t': [1, 2, 3]}]", .training = "[{\"t\": [3, 4]}]", .error = "the shape [3], but the model takes [2]"},
        {"[{'t': 'x'}]", .training = "[{\"t\": [3, 4]}]", .error = "not an array"},
        {"[{'features': {'9': 1, '10': 2}}]", .training = "1 2000:1\n", .table = "['features'], [{'9': 1, '10': 2}]"},
        {"[{'features': {'2000': 1}}]", .training = "1 2000:1\n", .error = "[2000]"},
        {"[{'n': 1, 'x': [1]}, {'n': 2, 'x': [1, 2]}]", .training = "n\n1\n",
         .table = "['n', 'x'], [1, '[1]'], [2, '[1,2]']"},
        {"[{'n': 1, 'id': 18446744073709551615, 'note': 'a\\u0000b', 'x\\u0000': 1e999}]", .training = "n\n1\n",
         .table = "['n', 'id', 'note', 'x'], [1, '18446744073709551615', 'ab', null]"},
        {"[[1]]", .training = "n\n1\n", .error = "item 1"},
        {"[{'n': 1}, 5]", .training = "n\n1\n", .error = "item 2"},
        {"[]", .training = "n\n1\n", .error = "no rows"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        json_auto_t *schema = data_schema(span_of(CASES[i].training), NULL);
        data_check_rows(schema, CASES[i]);
    }
}

static void test_the_bodies_of_a_prediction(void **state) {
    (void)state;
    static const struct {
        const char *body, *error;
        InputKind kind;
    } CASES[] = {
        {"\uFEFF {\"rows\": [{\"a\": [1]}, {}]}\n", "", INPUT_ROWS},
        {"{\"dataset\": \"ds_1\"}", "", INPUT_DATASET},
        {"a,b\n1,2\n", "", INPUT_FILE},
        {"{\"a\": NaN}", "", INPUT_FILE},
        {"{\"rows\": 1, \"dataset\": \"x\"}\n{\"rows\": 2, \"dataset\": \"y\"}", "", INPUT_FILE},
        {"{\"rows\": {}}", "invalid_inputs"},
        {"{\"rows\": [], \"rows\": []}", "invalid_inputs"},
        {"{\"dataset\": \"ds_1\\u0000\"}", "invalid_inputs"},
        {"{\"rows\": [{}]} {}", "invalid_json"},
        {"{\"rows\": [{}", "invalid_json"},
        {"{\"rows\": [{\"a\": \"a text that goes on for more bytes than are allowed\"}]}", "body_too_large"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        Error error = {0};
        PredictionInput input;
        bool is_parsed = prediction_input_parse(CASES[i].body, strlen(CASES[i].body), 40, &input, &error);
        assert_string_equal(error.code, CASES[i].error);
        if (is_parsed) assert_int_equal(input.kind, CASES[i].kind);
        if (is_parsed && input.kind == INPUT_DATASET) assert_string_equal(input.dataset, "ds_1");
        if (!is_parsed || input.kind != INPUT_ROWS) continue;
        assert_int_equal(input.row_count, 2);
        assert_true(span_equals((Span){input.rows, (int64_t)input.rows_length}, SPAN("[{\"a\": [1]}, {}]")));
    }
}

static void test_rows_that_are_checked_late_are_refused_alike(void **state) {
    (void)state;
    static const char *const CASES[][2] = {
        {" { \"rows\" : [{\"a\": \"]]{\"}, {\"a\": {\"b\": 1}} ] }\n", ""},
        {"{\"rows\": [{\"a\": 1},]}", "invalid_json"},
        {"{\"rows\": [{\"a\": 1} {\"a\": 2}]}", "invalid_json"},
        {"{\"rows\": [{\"a\": 01}]}", "invalid_json"},
        {"{\"rows\": [{\"a\": \"\xFF\"}]}", "invalid_json"},
        {"{\"rows\": [{\"a\": [1]}", "invalid_json"},
        {"{\"rows\": [3, {\"a\" 1}]}", "invalid_json"},
        {"{\"rows\": [{\"a\": 1}]}\n{\"rows\": [{\"a\": 1}]}", "invalid_json"},
        {"{\"rows\": [{\"a\": 1}], \"more\": []}", "invalid_inputs"},
        {"{\"rows\": [{\"a\": [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[]}]}", "json_too_deep"},
    };
    SCOPED_ARENA arena = {0};
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        Error early = {0}, late = {0};
        PredictionInput input;
        prediction_input_parse(CASES[i][0], strlen(CASES[i][0]), 1000, &input, &early);
        if (prediction_input_identify(CASES[i][0], strlen(CASES[i][0]), 1000, &input, &late))
            dataset_close(dataset_from_input(&input, dataset_decode_schema(NULL, &arena), NULL, &late));
        assert_string_equal(late.code, CASES[i][1]);
        assert_string_equal(late.detail, early.detail);
    }
}

static void test_many_names_match_exactly_before_loosely(void **state) {
    (void)state;
    SCOPED_ARENA arena = {0};
    NameIndex index = {0};
    name_index_add(&index, &arena, SPAN("Unit Price"));
    for (int i = 1; i < 100; i++)
        name_index_add(&index, &arena, span_of(arena_format(&arena, "x_%d", i)));
    name_index_add(&index, &arena, SPAN("unit_price"));
    assert_int_equal(name_index_match(&index, SPAN("unit_price")), 100);
    assert_int_equal(name_index_match(&index, SPAN("X 99")), 99);
    assert_int_equal(name_index_find(&index, SPAN("X 99")), -1);
    name_index_remove_last(&index, &arena);
    name_index_remove_last(&index, &arena);
    assert_int_equal(name_index_match(&index, SPAN("unit_price")), 0);
    assert_int_equal(name_index_match(&index, SPAN("x_99")), -1);
}

static void test_columns_match_exactly_before_loosely(void **state) {
    (void)state;
    Dataset *dataset = data_must_read(SPAN("Unit Price,unit_price\n1,2\n"), NULL, NULL);
    assert_ptr_equal(dataset_match_column(dataset, "unit_price"), &dataset->columns[1]);
    assert_ptr_equal(dataset_match_column(dataset, "UNITPRICE"), &dataset->columns[0]);
    assert_null(dataset_column(dataset, "UNITPRICE"));
    assert_null(dataset_match_column(dataset, "unit"));
    dataset_close(dataset);
}

static void test_an_array_whose_first_mebibyte_ends_between_rows(void **state) {
    (void)state;
    enum { ROWS = 140000 };
    Buffer file = {.limit = SIZE_HUGE};
    buffer_append_text(&file, "[\n");
    for (int i = 1; i <= ROWS; i++)
        buffer_append_text(&file, i < ROWS ? "[1234],\n" : "[1234]]");
    assert_int_equal(file.bytes[1 << 20], ',');
    Dataset *dataset = data_must_read(buffer_span(&file), NULL, NULL);
    assert_int_equal(dataset->rows, ROWS);
    dataset_close(dataset);
    buffer_free(&file);
}

static void test_member_names_a_key_or_a_file(void **state) {
    (void)state;
    data_check_bytes(SPAN("{\"data\": [{\"a\": 1}], \"test\": [{\"a\": 2}]}"),
                     (DataCase){.options = "{'member': 'test'}", .table = "['a'], [2]"});
    DataMember members[] = {{"train.json", SPAN("{\"items\": [{\"a\": 1}, {\"a\": 2}]}")},
                            {"test.json", SPAN("{\"items\": [{\"a\": 3}]}")},
                            {0}};
    data_check_and_free(data_pack(PACK_ZIP, members),
                        (DataCase){.options = "{'member': 'train.json'}", .table = "['a'], [1], [2]"});
}

static void test_levels_with_and_without_a_point_keep_their_spelling(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"os\n8.0\n7\n", .training = "os\n7\n8.0\n8.1\nXP\n", .table = "['os'], ['8.0'], ['7']"},
    };
    DATA_CHECK_ALL(CASES);
}

static void test_one_object_that_holds_rows(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"{\"range\": \"A1:B3\", \"values\": [[\"a\", \"b\"], [1, \"x\"], [2, \"y\"]]}", .table = TWO_ROWS},
        {"{\"0\": {\"a\": 1}, \"1\": {\"a\": 2}}", .warning = "one row"},
        {"{\"data\": {\"items\": [{\"a\": 1}, {\"a\": 2}]}}", .warning = "one row"},
        {"{\"n\": 1, \"values\": [[1, 2]]}", .training = "[{\"n\": 1, \"values\": [[3, 4]]}]",
         .table = "['n', 'values'], [1, [[1, 2]]]"},
    };
    DATA_CHECK_ALL(CASES);
}

static void test_libsvm_indices_that_training_lacked(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"1 0:9 1:7\n", .training = "1 1:1 2:1\n", .table = "['label', 'column_1', 'column_2'], [1, 7, 0]",
         .warning = "index 0 is ignored"},
        {"1 0:9 2:7\n", .training = "1 2000:1\n", .table = "['label', 'features'], [1, {'1': 7}]",
         .warning = "index 0 is ignored"},
        {"1 1:7 3:9\n", .training = "1 1:1 2:1\n", .table = "['label', 'column_1', 'column_2'], [1, 7, 0]",
         .warning = "past the 2"},
    };
    DATA_CHECK_ALL(CASES);
}

static void test_a_first_row_of_texts_that_are_data(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"[[\"5.1\", \"x\"], [\"4.9\", \"y\"]]", .table = "['column_1', 'column_2'], [5.1, 'x'], [4.9, 'y']",
         .warning = "header=true"},
        {"[[\"2024-01-31\"]]", .table = "['column_1'], ['2024-01-31']", .warning = "header=true"},
        {"[[\"a\", \"2024\"], [1, 2]]", "{'header': 'true'}", .table = "['a', '2024'], [1, 2]"},
        {"[[\"a\", \"2024\"], [1, 2]]", .training = "[{\"a\": 1, \"2024\": 2}]", .table = "['a', '2024'], [1, 2]"},
    };
    DATA_CHECK_ALL(CASES);
}

static void test_a_row_with_no_header_whose_last_feature_is_empty(void **state) {
    (void)state;
    static const DataCase CASES[] = {
        {"5.1,3.5,\n", .training = "1.5,2.5,3.5,a\n4.5,5.5,6.5,b\n",
         .table = "['column_1', 'column_2', 'column_3'], [5.1, 3.5, null]"},
    };
    DATA_CHECK_ALL(CASES);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_forms_of_json),
        cmocka_unit_test(test_the_limits_on_keys),
        cmocka_unit_test(test_a_key_that_first_comes_late),
        cmocka_unit_test(test_libsvm),
        cmocka_unit_test(test_a_long_libsvm_file_that_is_nearly_all_zeros_is_sparse),
        cmocka_unit_test(test_absent_cells_cannot_make_a_small_file_large),
        cmocka_unit_test(test_the_bodies_of_a_prediction),
        cmocka_unit_test(test_rows_that_are_checked_late_are_refused_alike),
        cmocka_unit_test(test_many_names_match_exactly_before_loosely),
        cmocka_unit_test(test_a_wide_model_finds_its_columns_in_any_order_and_spelling),
        cmocka_unit_test(test_arrays_in_the_cells_of_a_csv),
        cmocka_unit_test(test_files_are_read_as_in_training),
        cmocka_unit_test(test_after_training_on_a_file_with_no_header),
        cmocka_unit_test(test_rows_are_read_as_in_training),
        cmocka_unit_test(test_columns_match_exactly_before_loosely),
        cmocka_unit_test(test_an_array_whose_first_mebibyte_ends_between_rows),
        cmocka_unit_test(test_member_names_a_key_or_a_file),
        cmocka_unit_test(test_levels_with_and_without_a_point_keep_their_spelling),
        cmocka_unit_test(test_one_object_that_holds_rows),
        cmocka_unit_test(test_libsvm_indices_that_training_lacked),
        cmocka_unit_test(test_a_first_row_of_texts_that_are_data),
        cmocka_unit_test(test_a_row_with_no_header_whose_last_feature_is_empty),
    };
    return cmocka_run_group_tests(tests, data_setup, data_teardown);
}
