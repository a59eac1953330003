/* .npy, .npz and IDX, and the gzip and zip around any file. */
#include "tests/unit/data_support.h"

static void test_dtypes(void **state) {
    (void)state;
    const struct {
        const char *type;
        Span items;
        ElementType element;
        const char *table;
    } cases[] = {
        {"|u1", SPAN("\0\xFF"), ELEMENT_UINT8, "['data'], [[0, 255]]"},
        {"|i1", SPAN("\1\xFF"), ELEMENT_INT32, "['data'], [[1, -1]]"},
        {"|b1", SPAN("\1\0"), ELEMENT_INT32, "['data'], [[1, 0]]"},
        {">i2", SPAN("\1\2\xFF\xFE"), ELEMENT_INT32, "['data'], [[258, -2]]"},
        {"<u4", SPAN("\1\0\0\0\0\0\0\x80"), ELEMENT_FLOAT64, "['data'], [[1, 2147483648]]"},
        {"<i8", {(const char *)(int64_t[]){5, -7}, 16}, ELEMENT_INT32, "['data'], [[5, -7]]"},
        {"<f2", SPAN("\0\x3E\0\x7E"), ELEMENT_FLOAT32, "['data'], [[1.5, null]]"},
        {">f4", SPAN("\x3D\xCC\xCC\xCD\xC0\0\0\0"), ELEMENT_FLOAT32, "['data'], [[0.1, -2]]"},
        {"<f8", {(const char *)(double[]){0.1, 1e300}, 16}, ELEMENT_FLOAT64, "['data'], [[0.1, 1e300]]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Buffer file = data_npy(cases[i].type, false, "1, 2", cases[i].items);
        Dataset *dataset = data_must_read(buffer_span(&file), NULL, NULL);
        assert_int_equal(dataset->columns[0].element, cases[i].element);
        assert_int_equal((uintptr_t)dataset->columns[0].elements % CACHE_LINE, 0);
        data_check_result(dataset, NULL, (DataCase){cases[i].type, .table = cases[i].table});
        buffer_free(&file);
    }
}

static void test_orders_and_single_axes(void **state) {
    (void)state;
    data_check_and_free(data_npy("|u1", true, "2, 2, 3", SPAN("\0\6\3\11\1\7\4\12\2\10\5\13")),
                        (DataCase){.table = "['data'], [[[0, 1, 2], [3, 4, 5]]], [[[6, 7, 8], [9, 10, 11]]]"});
    data_check_and_free(data_npy("<i2", false, "2,", SPAN("\1\0\2\0")), (DataCase){.table = "['data'], [1], [2]"});
    data_check_and_free(data_npy("<i8", false, "2,", (Span){(const char *)(int64_t[]){INT64_MAX, INT64_MIN}, 16}),
                        (DataCase){.table = "['data'], ['9223372036854775807'], ['-9223372036854775808']"});
    data_check_and_free(data_npy("<U2", false, "1,", SPAN("\xE9\0\0\0\0\0\0\0")),
                        (DataCase){.table = "['data'], ['é']"});
    data_check_and_free(data_npy("|S2", false, "2,", SPAN("abc\0")), (DataCase){.table = "['data'], ['ab'], ['c']"});
    data_check_and_free(data_npy("<M8[D]", false, "1,", SPAN("\1\0\0\0\0\0\0\0")),
                        (DataCase){.table = "['data'], ['1970-01-02']"});
    int64_t nanoseconds = INT64_C(-24817) * 86400 * 1000000000;
    data_check_and_free(data_npy("<M8[ns]", false, "1,", (Span){(const char *)&nanoseconds, 8}),
                        (DataCase){.table = "['data'], ['1902-01-21']"});
}

static void test_arrays_that_are_refused(void **state) {
    (void)state;
    data_check_and_free(data_npy("|O", false, "1,", SPAN("x")), (DataCase){.error = "pickled"});
    data_check_and_free(data_npy("<c8", false, "1,", SPAN("12345678")), (DataCase){.error = "<c8"});
    data_check_and_free(data_npy("<f4", false, "2, 2", SPAN("1234")), (DataCase){.error = "16 bytes of data, but 4"});
    data_check_and_free(data_npy("<f4", false, "9999999999999, 9999999999999", SPAN("")), (DataCase){.error = "but 0"});
    data_check_and_free(data_npy("<f4", false, "0, 2", SPAN("")), (DataCase){.error = "no rows"});
    data_check_and_free(data_npy("|S1", false, "1, 2", SPAN("ab")), (DataCase){.error = "only one axis"});
    data_check_and_free(data_npy("|u1", false, "1, 2", SPAN("ab")),
                        (DataCase){.options = "{'types': 'data:number'}", .error = "cannot be a number column"});
    data_check_bytes(SPAN("\x93NUMPY\1\0\x28\0{'descr': [('a', '|u1')], 'shape': (1,)}a"),
                     (DataCase){.error = "structured dtype"});
    data_check_bytes(SPAN("\x93NUMPY\1\0\xFF\0{}"), (DataCase){.error = "header is damaged"});
}

static void test_idx(void **state) {
    (void)state;
    data_check_bytes(SPAN("\0\0\10\2\0\0\0\2\0\0\0\2\1\2\3\4"), (DataCase){.table = "['data'], [[1, 2]], [[3, 4]]"});
    data_check_bytes(SPAN("\0\0\13\1\0\0\0\1\xFF\xFE"), (DataCase){.table = "['data'], [-2]"});
    data_check_bytes(SPAN("\0\0\10\1\0\0\0\3\1"), (DataCase){.error = "3 bytes of data, but 1"});
    data_check_bytes(SPAN("\0\0\10\3\0\0"), (DataCase){.error = "IDX header"});
}

static void test_a_bare_array_is_the_models_tensor(void **state) {
    (void)state;
    static const char TRAINING[] = "[{\"t\": [[1, 2], [3, 4]], \"y\": 1}]", ONE_ROW[] = "['t'], [[[5, 6], [7, 8]]]";
    data_check_and_free(data_npy("|u1", false, "2, 2", SPAN("\5\6\7\10")),
                        (DataCase){.training = TRAINING, .table = ONE_ROW});
    data_check_and_free(data_npy("|u1", false, "1, 2, 2, 1", SPAN("\5\6\7\10")),
                        (DataCase){.training = TRAINING, .table = ONE_ROW});
    data_check_and_free(data_npy("|u1", false, "1, 4", SPAN("\5\6\7\10")),
                        (DataCase){.training = TRAINING, .error = "the shape [4], but the model takes [2, 2]"});
}

static void test_npz(void **state) {
    (void)state;
    Buffer x = data_npy("|u1", false, "2, 2", SPAN("\1\2\3\4")), y = data_npy("|u1", false, "2,", SPAN("\0\1"));
    Buffer z = data_npy("|u1", false, "1,", SPAN("\0"));
    DataMember members[] = {{"x.npy", buffer_span(&x)}, {"y.npy", buffer_span(&y)}, {"z.npy", buffer_span(&z)}, {0}};
    data_check_and_free(data_pack(PACK_ZIP, members), (DataCase){.error = "\"x\" has 2 rows but \"z\" has 1"});
    data_check_and_free(data_pack(PACK_ZIP, members),
                        (DataCase){.options = "{'member': 'x,y'}", .table = "['x', 'y'], [[1, 2], 0], [[3, 4], 1]"});
    Buffer version = data_npy("|u1", false, "", SPAN("\3"));
    members[2].content = buffer_span(&version);
    data_check_and_free(data_pack(PACK_ZIP, members), (DataCase){.table = "['x', 'y'], [[1, 2], 0], [[3, 4], 1]",
                                                                 .warning = "\"z\" is a single value"});
    buffer_free(&version);
    buffer_free(&x);
    buffer_free(&y);
    buffer_free(&z);
}

static void test_wrappers(void **state) {
    (void)state;
    DataMember one[] = {{"d/a.csv", SPAN("a\n1\n")},
                        {"README.txt", SPAN("hi")},
                        {"__MACOSX/d/._a.csv", SPAN("x")},
                        {"d/~$a.xlsx", SPAN("x")},
                        {0}};
    DataMember two[] = {{"a.csv", SPAN("a\n1\n")}, {"b.json", SPAN("[{\"b\": 2}]")}, {0}};
    data_check_and_free(data_pack(PACK_ZIP, one), (DataCase){.table = "['a'], [1]"});
    data_check_and_free(data_pack(PACK_TAR_GZIP, one), (DataCase){.table = "['a'], [1]"});
    data_check_and_free(data_pack(PACK_ZIP, two), (DataCase){.error = "(a.csv, b.json); choose one with member="});
    data_check_and_free(data_pack(PACK_ZIP, two), (DataCase){.options = "{'member': 'b.json'}", .table = "['b'], [2]"});
    data_check_and_free(data_pack(PACK_ZIP, two),
                        (DataCase){.options = "{'member': 'c'}", .error = "holds a.csv, b.json"});
}

static Buffer zip_of(const char *name) {
    return data_pack(PACK_ZIP, (DataMember[]){{name, SPAN("a\n1\n")}, {0}});
}

static void test_archives_that_are_refused(void **state) {
    (void)state;
    enum { FLAGS_IN_HEADER = 6, FLAGS_IN_DIRECTORY = 8, CRC_IN_DIRECTORY = 16, CRC_IN_TRAILER = 4 };
    data_check_and_free(zip_of("README.md"), (DataCase){.error = "holds no data file"});
    data_check_and_free(zip_of("META-INF/manifest.xml"), (DataCase){.error = ".ods"});
    Buffer zip = zip_of("a.csv");
    data_check_bytes(span_first(buffer_span(&zip), (int64_t)zip.length - 10), (DataCase){.error = "cut short"});
    char *directory = memmem(zip.bytes, zip.length, "PK\1\2", 4),
         *trailer = memmem(zip.bytes, zip.length, "PK\7\10", 4);
    directory[CRC_IN_DIRECTORY] ^= 1;
    trailer[CRC_IN_TRAILER] ^= 1;
    data_check_bytes(buffer_span(&zip), (DataCase){.error = "bad CRC"});
    zip.bytes[FLAGS_IN_HEADER] |= 1;
    directory[FLAGS_IN_DIRECTORY] |= 1;
    data_check_and_free(zip, (DataCase){.error = "password"});
}

static Buffer gzip(Span content) {
    return data_pack(PACK_GZIP, (DataMember[]){{"data", content}, {0}});
}

static void test_what_outgrows_memory_is_unpacked_to_a_scratch_file(void **state) {
    (void)state;
    enum { COUNT = 2500000 };
    char *items = memory_alloc(COUNT, 1);
    for (int i = 0; i < COUNT; i++)
        items[i] = (char)(i % 101);
    Buffer array = data_npy("|u1", false, "2, 1250000", (Span){items, COUNT}), file = gzip(buffer_span(&array));
    Dataset *dataset = data_must_read(buffer_span(&file), NULL, NULL);
    assert_memory_equal(dataset->columns[0].elements, items, COUNT);
    dataset_close(dataset);
    buffer_free(&file);
    buffer_free(&array);
    free(items);
}

static void test_gzip_streams(void **state) {
    (void)state;
    Buffer joined = gzip(SPAN("a\n1\n")), second = gzip(SPAN("2\n"));
    buffer_append(&joined, second.bytes, second.length);
    data_check_bytes(buffer_span(&joined), (DataCase){.table = "['a'], [1], [2]"});
    data_check_bytes(span_first(buffer_span(&joined), (int64_t)joined.length - 3),
                     (DataCase){.error = "gzip stream is broken"});
    joined.bytes[joined.length - 6] ^= 1;
    data_check_and_free(joined, (DataCase){.error = "incorrect data check"});
    for (int depth = 1; depth < 4; depth++) {
        Buffer outer = gzip(buffer_span(&second));
        buffer_free(&second);
        second = outer;
    }
    data_check_and_free(second, (DataCase){.error = "inside more than 3"});
}

static void test_fortran_order_over_several_bands_of_rows(void **state) {
    (void)state;
    enum { ROWS = 360001, WIDTH = 6, COUNT = ROWS * WIDTH };
    double *items = memory_alloc(COUNT, sizeof *items);
    for (int i = 0; i < COUNT; i++) {
        int row = i % ROWS, second = i / ROWS % 2, third = i / ROWS / 2;
        items[i] = row * WIDTH + second * 3 + third;
    }
    Buffer file = data_npy("<f8", true, "360001, 2, 3", (Span){(char *)items, COUNT * sizeof *items});
    Dataset *dataset = data_must_read(buffer_span(&file), NULL, NULL);
    const double *elements = dataset->columns[0].elements;
    int matches = 0;
    for (int i = 0; i < COUNT; i++)
        matches += elements[i] == i;
    assert_int_equal(matches, COUNT);
    dataset_close(dataset);
    buffer_free(&file);
    free(items);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_dtypes),
        cmocka_unit_test(test_orders_and_single_axes),
        cmocka_unit_test(test_fortran_order_over_several_bands_of_rows),
        cmocka_unit_test(test_arrays_that_are_refused),
        cmocka_unit_test(test_idx),
        cmocka_unit_test(test_a_bare_array_is_the_models_tensor),
        cmocka_unit_test(test_npz),
        cmocka_unit_test(test_wrappers),
        cmocka_unit_test(test_archives_that_are_refused),
        cmocka_unit_test(test_what_outgrows_memory_is_unpacked_to_a_scratch_file),
        cmocka_unit_test(test_gzip_streams),
    };
    return cmocka_run_group_tests(tests, data_setup, data_teardown);
}
