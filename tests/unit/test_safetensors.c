/* The safetensors format: round trips, other writers' files, and each way in which one can be wrong. */
#include "engine/base/safetensors.h"
#include "tests/unit/assert_json.h"

static const float KERNEL[] = {1, -2.5f, 3e-40f, INFINITY, 0, 6};
static const double SCALE = 0.1;
static const int64_t STEPS[] = {-1, INT64_C(1) << 40};

/* The caller frees the bytes. */
static Span write_sample(void) {
    const Tensor tensors[] = {
        {"dense/kernel", TENSOR_FLOAT32, SHAPE(2, 3), (const char *)KERNEL},
        {"nothing", TENSOR_FLOAT32, SHAPE(4, 0), ""},
        {"scale", TENSOR_FLOAT64, {0}, (const char *)&SCALE},
        {"steps", TENSOR_INT64, SHAPE(2), (const char *)STEPS},
    };
    json_auto_t *metadata = data_json("{'about': 'é'}");
    char *bytes;
    size_t length;
    FILE *stream = open_memstream(&bytes, &length);
    Path path = path_format("%s/saved", data_folder());
    Error error = {0};
    Mapping saved;
    safetensors_write(stream, metadata, tensors, COUNT_OF(tensors), &error);
    safetensors_save(path.text, metadata, tensors, COUNT_OF(tensors), &error);
    mapping_open(&saved, path.text, &error);
    assert_no_error(&error);
    assert_int_equal(fclose(stream), 0);
    assert_int_equal(saved.length, length);
    assert_memory_equal(saved.bytes, bytes, length);
    mapping_close(&saved);
    return (Span){bytes, (int64_t)length};
}

static void test_a_round_trip(void **state) {
    (void)state;
    Span sample = write_sample();
    TensorFile file;
    assert_true(safetensors_open(&file, data_save(sample).text, &(Error){0}));
    assert_true(file.is_verified);
    assert_int_equal(file.count, 4);
    assert_string_equal(json_text_at(file.metadata, "about"), "é");
    const Tensor *kernel = safetensors_find(&file, "dense/kernel");
    assert_true(kernel->type == TENSOR_FLOAT32 && shape_equals(kernel->shape, SHAPE(2, 3)));
    assert_int_equal((uintptr_t)kernel->bytes % CACHE_LINE, 0);
    assert_memory_equal(kernel->bytes, KERNEL, sizeof KERNEL);
    assert_int_equal(tensor_bytes(safetensors_find(&file, "nothing")), 0);
    assert_near(tensor_get(safetensors_find(&file, "scale"), 0), SCALE, 0);
    assert_near(tensor_get(safetensors_find(&file, "steps"), 1), 0x1p40, 0);
    assert_null(safetensors_find(&file, "dense"));
    safetensors_close(&file);
    free((char *)sample.bytes);
}

static bool passes_as_ours(Span content) {
    TensorFile file;
    Error error = {0};
    bool is_ours = safetensors_open(&file, data_save(content).text, &error) && file.is_verified;
    assert_true(error.kind == ERROR_NONE || error.kind == ERROR_INVALID);
    safetensors_close(&file);
    return is_ours;
}

static void test_no_cut_or_changed_byte_passes_as_ours(void **state) {
    (void)state;
    Span sample = write_sample();
    char *bytes = (char *)sample.bytes;
    for (int64_t i = 0; i < sample.length; i++) {
        assert_false(passes_as_ours((Span){bytes, i}));
        bytes[i] ^= 1;
        assert_false(passes_as_ours(sample));
        bytes[i] ^= 1;
    }
    assert_true(passes_as_ours(sample));
    free(bytes);
}

/* The header has ' for ". */
static bool open_made_up(TensorFile *file, const char *header, Span data, Error *error) {
    Buffer bytes = {.limit = SIZE_HUGE};
    buffer_append(&bytes, &(uint64_t){strlen(header)}, sizeof(uint64_t));
    for (; *header; header++)
        buffer_append(&bytes, *header == '\'' ? "\"" : header, 1);
    buffer_append(&bytes, data.bytes, (size_t)data.length);
    Path path = data_save(buffer_span(&bytes));
    buffer_free(&bytes);
    return safetensors_open(file, path.text, error);
}

static void test_the_types_of_other_writers(void **state) {
    (void)state;
    const struct {
        const char *code;
        Span data;
        double value;
    } cases[] = {
        {"F16", SPAN("\x00\xC1"), -2.5},
        {"F16", SPAN("\x01\x00"), 0x1p-24},
        {"F16", SPAN("\xFF\x7B"), 65504},
        {"F16", SPAN("\x00\x7C"), INFINITY},
        {"BF16", SPAN("\x20\xC0"), -2.5},
        {"I32", SPAN("\xFE\xFF\xFF\xFF"), -2},
        {"I16", SPAN("\x00\x80"), -32768},
        {"I8", SPAN("\xFF"), -1},
        {"U16", SPAN("\x00\x80"), 32768},
        {"U32", SPAN("\0\0\0\x80"), 0x1p31},
        {"U64", SPAN("\0\0\0\0\0\0\0\x80"), 0x1p63},
        {"U8", SPAN("\xFF"), 255},
        {"BOOL", SPAN("\x01"), 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *header = json_sprintf("{'x': {'dtype': '%s', 'shape': [], 'data_offsets': [0, %d]}}",
                                           cases[i].code, (int)cases[i].data.length);
        TensorFile file;
        assert_true(open_made_up(&file, json_string_value(header), cases[i].data, &(Error){0}));
        assert_false(file.is_verified);
        assert_true(tensor_get(&file.tensors[0], 0) == cases[i].value);
        safetensors_close(&file);
    }
}

#define BYTES(name, shape, offsets) "'" name "': {'dtype': 'U8', 'shape': " shape ", 'data_offsets': " offsets "}"

static void test_each_lie_of_a_header(void **state) {
    (void)state;
    static const char *const CASES[][2] = {
        {"[]", "not a JSON object"},
        {"{" BYTES("a", "[4]", "[0, 4]") ", " BYTES("a", "[4]", "[0, 4]") "}", "not a JSON object"},
        {"{'a': 1}", "has a dtype that we do not read"},
        {"{'a': {'dtype': 'C64', 'shape': [], 'data_offsets': [0, 4]}}", "has a dtype that we do not read"},
        {"{" BYTES("a", "[-2, -2]", "[0, 4]") "}", "has no shape"},
        {"{" BYTES("a", "[1, 1, 1, 1, 1, 1, 4]", "[0, 4]") "}", "has no shape"},
        {"{" BYTES("a", "[4]", "[4, 0]") "}", "has no valid data_offsets"},
        {"{" BYTES("a", "[4]", "[-4, 0]") "}", "has no valid data_offsets"},
        {"{" BYTES("a", "[4]", "[0, 4, 8]") "}", "has no valid data_offsets"},
        {"{" BYTES("a", "[5]", "[0, 5]") "}", "runs past the end"},
        {"{" BYTES("a", "[3]", "[0, 4]") "}", "does not match its bytes"},
        {"{" BYTES("a", "[4611686018427387905, 4]", "[0, 4]") "}", "does not match its bytes"},
        {"{" BYTES("a", "[3]", "[0, 3]") ", " BYTES("b", "[2]", "[2, 4]") "}", "\"b\" overlaps"},
        {"{" BYTES("a", "[3]", "[1, 4]") "}", "follows a gap"},
        {"{" BYTES("a", "[3]", "[0, 3]") "}", "bytes are left over"},
        {"{" BYTES("a", "[4]", "[0, 4]") ", '__metadata__': ['epochs']}", "metadata is not an object"},
        {"{" BYTES("a", "[4]", "[0, 4]") ", '__metadata__': {'epochs': 3}}", "is not a text"},
        {"{" BYTES("a", "[4]", "[0, 4]") ", '__metadata__': {'traind_checksum': '0'}}", "checksum does not match"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        TensorFile file;
        Error error = {0};
        assert_false(open_made_up(&file, CASES[i][0], SPAN("abcd"), &error));
        assert_int_equal(error.kind, ERROR_INVALID);
        assert_contains(error.detail, CASES[i][1]);
        safetensors_close(&file);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_round_trip),
        cmocka_unit_test(test_no_cut_or_changed_byte_passes_as_ours),
        cmocka_unit_test(test_the_types_of_other_writers),
        cmocka_unit_test(test_each_lie_of_a_header),
    };
    return cmocka_run_group_tests(tests, data_setup, data_teardown);
}
