/* A dataset's folder: creating it, opening it again, and damage to it. */
#include "tests/unit/data_support.h"

#include "engine/data/formats/formats.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

static const char SMALL[] = "code,price,day\n1,1.5,01/02/2024\n2,,03/04/2024\n1,4.5,\n";

static Path new_folder(void) {
    static int count;
    Path folder = path_format("%s/dataset-%d", data_folder(), ++count);
    assert_true(folder_create(folder.text, &(Error){0}));
    return folder;
}

static Path create(Span content, json_t **description) {
    Path folder = new_folder(), source = data_save(content);
    Error error = {0};
    json_t *made = dataset_create(folder.text, &(DataSource){.path = source.text}, 1, NULL, &error);
    assert_no_error(&error);
    assert_int_not_equal(access(source.text, F_OK), 0);
    if (description) *description = json_incref(made);
    json_decref(made);
    return folder;
}

static void test_the_description(void **state) {
    (void)state;
    json_auto_t *description = NULL;
    Path folder = create(SPAN("n,c\n1,x\n,y\n4,y\n"), &description);
    json_auto_t *expected = data_json("{'format': 'csv', 'rows': 3, 'bytes': 15, 'warnings': [],"
                                      " 'sha256': 'fa5009f4318ceae595e96e4b549df3886aa786e3ad7d25038487d90d35c496dd',"
                                      " 'columns': [{'name': 'n', 'type': 'number', 'shape': [], 'missing': 1, "
                                      "'minimum': 1, 'maximum': 4, 'mean': 2.5},"
                                      " {'name': 'c', 'type': 'category', 'shape': [], 'missing': 0, 'distinct': 2,"
                                      " 'top': [{'value': 'y', 'count': 2}, {'value': 'x', 'count': 1}]}]}");
    if (!json_equal(description, expected)) fail_msg("%s", json_to_text(description));
    json_auto_t *again = dataset_describe_again(folder.text, data_folder(), &(Error){0});
    assert_true(json_equal(again, expected));
}

static void test_parts_are_joined_and_can_be_read_again(void **state) {
    (void)state;
    Path folder = new_folder(), images = data_save(SPAN("\0\0\10\2\0\0\0\2\0\0\0\2\1\2\3\4"));
    Path labels = data_save(SPAN("\0\0\10\1\0\0\0\2\7\11"));
    Error error = {0};
    json_decref(
        dataset_create(folder.text, (DataSource[]){{images.text, "image"}, {labels.text, "label"}}, 2, NULL, &error));
    data_check_result(dataset_open(folder.text, &error), &error,
                      (DataCase){.table = "['image', 'label'], [[1, 2], 7], [[3, 4], 9]"});
    json_auto_t *schema = data_schema(SPAN("label\n7\n"), "{'types': 'label:category'}");
    data_check_result(dataset_open_as(folder.text, schema, data_folder(), &error), &error,
                      (DataCase){.table = "['image', 'label'], [[1, 2], '7'], [[3, 4], '9']"});
}

static void test_the_upload_is_read_again_only_where_a_schema_disagrees(void **state) {
    (void)state;
    Path folder = create(span_of(SMALL), NULL);
    json_auto_t *same = data_schema(span_of(SMALL), NULL), *other = data_schema(SPAN("code,day\nx,31/01/2024\n"), NULL);
    Error error = {0};
    data_check_result(
        dataset_open_as(folder.text, other, data_folder(), &error), &error,
        (DataCase){
            .table =
                "['code', 'price', 'day'], ['1', 1.5, '2024-02-01'], ['2', null, '2024-04-03'], ['1', 4.5, null]"});
    assert_int_equal(unlink(path_format("%s/source-1", folder.text).text), 0);
    data_check_result(dataset_open_as(folder.text, same, data_folder(), &error), &error,
                      (DataCase){.warning = "month first"});
}

static void test_an_upload_that_has_changed_is_not_read_again(void **state) {
    (void)state;
    Path folder = create(SPAN("code\n1\n"), NULL), source = path_format("%s/source-1", folder.text);
    json_auto_t *schema = data_schema(SPAN("code\nx\n"), NULL);
    Error changed = {0}, gone = {0};
    assert_true(dataset_verify(folder.text, &changed));
    assert_true(file_save(source.text, "code\n2\n", 7, &changed));
    data_check_result(dataset_open_as(folder.text, schema, data_folder(), &changed), &changed,
                      (DataCase){.error = "no longer matches its sha256"});
    assert_int_equal(unlink(source.text), 0);
    assert_false(dataset_verify(folder.text, &gone));
    assert_string_equal(gone.code, "damaged_dataset");
}

static void test_a_later_format_is_refused_by_its_version(void **state) {
    (void)state;
    Path folder = create(span_of(SMALL), NULL);
    int descriptor = open(path_format("%s/columns", folder.text).text, O_RDWR | O_CLOEXEC);
    assert_int_equal(pwrite(descriptor, "\2", 1, 8), 1);
    close(descriptor);
    Error error = {0};
    data_check_result(dataset_open(folder.text, &error), &error, (DataCase){.error = "stored in format 2"});
}

static void test_a_model_keeps_that_the_year_came_first(void **state) {
    (void)state;
    Path folder = create(SPAN("day\n24/03/15\n"), NULL);
    json_auto_t *schema = data_schema(SPAN("day\n23/01/02\n"), "{'date_order': 'year_first'}");
    Error error = {0};
    DataCase expected = {"[{'day': '24/03/15'}]", .table = "['day'], ['2024-03-15']"};
    data_check_result(dataset_open_as(folder.text, schema, data_folder(), &error), &error, expected);
    data_check_rows(schema, expected);
    data_check_result(data_read(SPAN("day\n15/03/24\n"), "{'date_order': 'day_first'}", schema, &error), &error,
                      expected);
}

static void test_rows_are_clamped(void **state) {
    (void)state;
    Dataset *dataset = data_must_read(SPAN("a\n1\n2\n3\n"), NULL, NULL);
    json_auto_t *last = dataset_rows_json(dataset, 2, INT64_MAX), *none = dataset_rows_json(dataset, INT64_MAX, 5);
    json_auto_t *expected = data_json("[{'a': 3}]");
    assert_true(json_equal(last, expected));
    assert_int_equal(json_array_size(none), 0);
    dataset_close(dataset);
}

static void check_large(Dataset *dataset, int rows) {
    assert_int_equal(dataset->rows, rows);
    const Column *numbers = &dataset->columns[0], *notes = &dataset->columns[1];
    assert_true(numbers->minimum == 0 && numbers->maximum == rows - 1 && numbers->is_whole);
    for (int i = 0; i < rows; i++) {
        assert_true(numbers->numbers[i] == i);
        assert_true(i < 3000 || strtol(text_list_at(&notes->texts, notes->codes[i]) + 1, NULL, 10) == i % 50000);
    }
    dataset_close(dataset);
}

/* Its first rows are so long that the columns outgrow the regions that those suggest. */
static void test_columns_that_outgrow_memory(void **state) {
    (void)state;
    enum { ROWS = 150000 };
    Buffer file = {.limit = SIZE_HUGE};
    buffer_append_text(&file, "n,note\n");
    for (int i = 0; i < ROWS; i++)
        buffer_format(&file, "%d,n%0*d\n", i, i < 3000 ? 1000 : 1, i % 50000);
    check_large(data_must_read(buffer_span(&file), NULL, NULL), ROWS);
    Path folder = create(buffer_span(&file), NULL);
    check_large(dataset_open_as(folder.text, NULL, NULL, &(Error){0}), ROWS);
    buffer_free(&file);

    DIR *entries = opendir(data_folder());
    assert_non_null(entries);
    for (const struct dirent *entry; (entry = readdir(entries));)
        assert_null(strstr(entry->d_name, "scratch"));
    closedir(entries);
}

static void check_refused_past(int64_t unpacked_limit, int64_t stored_limit, const char *code) {
    Buffer text = {.limit = SIZE_HUGE};
    for (int i = 0; i < 100000; i++)
        buffer_append_text(&text, "1,2\n");
    Buffer file = data_pack(PACK_GZIP, (DataMember[]){{"data", buffer_span(&text)}, {0}});
    Error error = {0};
    Import *import = import_begin(NULL, NULL, data_folder(), 0, &error);
    import->unpacked_limit = unpacked_limit;
    import->store.limit = stored_limit;
    assert_false(formats_read(import, &(Blob){.span = buffer_span(&file)}, 0));
    assert_int_equal(error.kind, ERROR_TOO_LARGE);
    assert_string_equal(error.code, code);
    import_free(import);
    buffer_free(&file);
    buffer_free(&text);
}

static void test_what_a_file_unfolds_to_is_limited(void **state) {
    (void)state;
    check_refused_past(300000, SIZE_HUGE, "unpacked_too_large");
    check_refused_past(SIZE_HUGE, 1000000, "dataset_too_large");
}

/* Returns whether it was refused. What does open must be safe to read to its end. */
static bool is_refused(const char *folder) {
    Error error = {0};
    Dataset *dataset = dataset_open(folder, &error);
    if (dataset) json_decref(dataset_rows_json(dataset, 0, dataset->rows));
    dataset_close(dataset);
    return error_is_set(&error);
}

/* NULL if they are found to be damaged. */
static json_t *checked_rows(const char *folder) {
    Dataset *dataset = dataset_open_as(folder, NULL, NULL, &(Error){0});
    json_t *rows = dataset ? dataset_rows_json(dataset, 0, dataset->rows) : NULL;
    dataset_close(dataset);
    return rows;
}

static void check_damage(Span content) {
    Path folder = create(content, NULL);
    json_auto_t *sound = checked_rows(folder.text);
    assert_non_null(sound);
    int descriptor = open(path_format("%s/columns", folder.text).text, O_RDWR | O_CLOEXEC);
    off_t length = lseek(descriptor, 0, SEEK_END);
    for (off_t at = 0; at < length; at++) {
        unsigned char byte;
        assert_int_equal(pread(descriptor, &byte, 1, at), 1);
        assert_int_equal(pwrite(descriptor, &(unsigned char){byte ^ 0x54}, 1, at), 1);
        bool is_in_header_or_directory = at < 32 || at > length - 200;
        assert_true(is_refused(folder.text) || !is_in_header_or_directory);
        json_auto_t *rows = checked_rows(folder.text);
        assert_true(!rows || json_equal(rows, sound));
        assert_int_equal(pwrite(descriptor, &byte, 1, at), 1);
    }
    assert_false(is_refused(folder.text));
    for (length--; length >= 0; length -= 7) {
        assert_int_equal(ftruncate(descriptor, length), 0);
        assert_true(is_refused(folder.text));
    }
    close(descriptor);
}

static void test_damage_is_an_error_and_never_a_crash(void **state) {
    (void)state;
    check_damage(SPAN("[{\"n\": 1, \"c\": \"x\", \"t\": [1, 2]}, {\"n\": 2, \"c\": \"yz\", \"t\": [3, 4]}]"));
    check_damage(SPAN("1 5:2 2000:1\n0 3:1\n"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_description),
        cmocka_unit_test(test_parts_are_joined_and_can_be_read_again),
        cmocka_unit_test(test_the_upload_is_read_again_only_where_a_schema_disagrees),
        cmocka_unit_test(test_an_upload_that_has_changed_is_not_read_again),
        cmocka_unit_test(test_a_later_format_is_refused_by_its_version),
        cmocka_unit_test(test_a_model_keeps_that_the_year_came_first),
        cmocka_unit_test(test_rows_are_clamped),
        cmocka_unit_test(test_columns_that_outgrow_memory),
        cmocka_unit_test(test_what_a_file_unfolds_to_is_limited),
        cmocka_unit_test(test_damage_is_an_error_and_never_a_crash),
    };
    return cmocka_run_group_tests(tests, data_setup, data_teardown);
}
