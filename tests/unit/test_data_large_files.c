/* What only a file of some megabytes goes through: its UTF-8 is checked in pieces, and its gzip is inflated at once. */
#include "tests/unit/data_support.h"

enum { ROWS = 45000, LETTERS = 39 };

/* Nearly every byte is inside a letter of three, so pieces end in the middle of some. */
static Buffer make_table(void) {
    Buffer line = {.limit = SIZE_HUGE}, file = {.limit = SIZE_HUGE};
    for (int i = 0; i < LETTERS; i++)
        buffer_append_text(&line, "語");
    buffer_append_text(&file, "n,text\n");
    for (int row = 0; row < ROWS; row++)
        buffer_format(&file, "%d,%s\n", row, line.bytes);
    buffer_free(&line);
    return file;
}

static void check_rows(Span file, int64_t rows) {
    Dataset *dataset = data_must_read(file, NULL, NULL);
    assert_int_equal(dataset->rows, rows);
    assert_int_equal(dataset->columns[1].texts.count, 1);
    assert_near(dataset->columns[0].numbers[rows - 1], ROWS - 1, 0);
    dataset_close(dataset);
}

static void test_the_first_byte_that_is_not_utf8_is_found(void **state) {
    (void)state;
    SCOPED_BUFFER file = make_table();
    data_check_bytes(buffer_span(&file), (DataCase){0});
    strstr(file.bytes, "\n44000,")[7] = strstr(file.bytes, "\n20000,")[7] = 'x';
    data_check_bytes(buffer_span(&file), (DataCase){.warning = "line 20002 is not UTF-8"});
}

static void test_gzip_that_is_whole_joined_or_broken(void **state) {
    (void)state;
    SCOPED_BUFFER table = make_table();
    SCOPED_BUFFER packed = data_pack(PACK_GZIP, (DataMember[]){{"table.csv", buffer_span(&table)}, {0}});
    SCOPED_BUFFER twice = {.limit = SIZE_HUGE};
    check_rows(buffer_span(&packed), ROWS);
    buffer_append(&twice, packed.bytes, packed.length);
    buffer_append(&twice, packed.bytes, packed.length);
    check_rows(buffer_span(&twice), 2 * (int64_t)ROWS);
    packed.bytes[packed.length - 8] ^= 1;
    data_check_bytes(buffer_span(&packed), (DataCase){.error = "incorrect data check"});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_first_byte_that_is_not_utf8_is_found),
        cmocka_unit_test(test_gzip_that_is_whole_joined_or_broken),
    };
    return cmocka_run_group_tests(tests, data_setup, data_teardown);
}
