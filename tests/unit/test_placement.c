/* Where a job trains, and at what precision, on a machine with an H100 and 16 cores. It needs no GPU. */
#include "tests/unit/draw.h"
#include "tests/unit/job_support.h"

static json_t *survey_h100(void *context) {
    (void)context;
    return json_pack("{s:[{s:I, s:I}], s:n}", "gpus", "memory_bytes", (json_int_t)85e9, "free_bytes", (json_int_t)84e9,
                     "reason");
}

/* `members` is the inside of a spec. */
static json_t *resolve(const char *members) {
    JobEnvironment environment = TEST_ENVIRONMENT;
    environment.default_threads = 16;
    environment.gpus.survey = survey_h100;
    json_auto_t *text = json_sprintf("{%s}", members), *spec = data_json(json_string_value(text));
    json_auto_t *mistakes = json_array();
    Error error = {0};
    json_t *resolved = job_resolve(spec, &environment, mistakes, &error);
    assert_no_error(&error);
    return resolved;
}

static void create_dataset(const char *name, Buffer content) {
    Error error = {0};
    Path file = data_save(buffer_span(&content)), folder = path_format("%s/%s", data_folder(), name);
    if (folder_create(folder.text, &error))
        json_decref(dataset_create(folder.text, &(DataSource){file.text}, 1, NULL, &error));
    buffer_free(&content);
    assert_no_error(&error);
}

/* The shape of a public table, and the seconds that its default job took at commit a3e9fe4. */
typedef struct {
    const char *name;
    int rows, numbers, categories, levels, classes;
    double on_cpu, on_gpu;
} MeasuredTable;

static const MeasuredTable TABLES[] = {
    {"titanic", 891, 4, 4, 3, 2, 2.5, 2.8},
    {"telco", 7043, 3, 16, 3, 2, 6.9, 3.3},
    {"letters", 20000, 16, 0, 0, 26, 9.7, 6.0},
    {"adult", 32561, 6, 8, 13, 2, 13.5, 5.2},
};

static void create_table(MeasuredTable table) {
    Buffer text = {.limit = SIZE_HUGE};
    Draws draws = {1};
    for (int column = 0; column < table.numbers + table.categories; column++)
        buffer_format(&text, "x%d,", column);
    buffer_append_text(&text, "y\n");
    for (int row = 0; row < table.rows; row++) {
        for (int column = 0; column < table.numbers; column++)
            buffer_format(&text, "%d,", (int)draw_number(&draws, 20));
        for (int column = 0; column < table.categories; column++)
            buffer_format(&text, "k%d,", (int)fabs(draw_number(&draws, 1000)) % table.levels);
        buffer_format(&text, "c%d\n", row % table.classes);
    }
    create_dataset(table.name, text);
}

static void assert_device(const char *dataset, const char *expected) {
    json_auto_t *members = json_sprintf("'dataset': '%s', 'target': 'y'", dataset);
    json_auto_t *resolved = resolve(json_string_value(members));
    const char *device = json_text_at(json_object_get(resolved, "spec"), "device");
    if (!text_equals(device, expected)) fail_msg("%s goes to the %s", dataset, device);
}

static void test_auto_takes_the_device_on_which_a_table_was_faster(void **state) {
    (void)state;
    for (const MeasuredTable *table = TABLES; table < TABLES + COUNT_OF(TABLES); table++) {
        create_table(*table);
        assert_device(table->name, table->on_gpu < table->on_cpu ? "cuda" : "cpu");
    }
}

static void test_auto_takes_the_gpu_for_ten_thousand_pictures(void **state) {
    (void)state;
    enum { PICTURES = 10000, PIXELS = 28 * 28 };
    SCOPED char *bytes = memory_alloc(PICTURES, PIXELS + 1);
    char *classes = bytes + (size_t)PICTURES * PIXELS;
    for (uint64_t i = 0; i < (uint64_t)PICTURES * PIXELS; i++)
        bytes[i] = (char)random_bits(1, i);
    for (int i = 0; i < PICTURES; i++)
        classes[i] = (char)(i % 10);
    Buffer x = data_npy("|u1", false, "10000, 28, 28", (Span){bytes, classes - bytes}),
           y = data_npy("|u1", false, "10000,", (Span){classes, PICTURES});
    create_dataset("pictures",
                   data_pack(PACK_ZIP, (DataMember[]){{"x.npy", buffer_span(&x)}, {"y.npy", buffer_span(&y)}, {0}}));
    buffer_free(&x);
    buffer_free(&y);
    assert_device("pictures", "cuda");
}

#define TABLE_JOB "'dataset': 'table', 'target': 'label', 'features': ['a', 'b'], "
#define ON_GPU TABLE_JOB "'device': 'cuda', "
#define NETWORK "'model': {'type': 'network', 'layers': [{'type': 'dense', 'units': 1}]}"

static void test_only_a_float32_network_gets_tf32_and_nothing_gets_bf16(void **state) {
    (void)state;
    static const struct {
        const char *members;
        bool has_tf32;
    } CASES[] = {
        {ON_GPU NETWORK, true},
        {ON_GPU "'model': {'type': 'auto'}", true},
        {ON_GPU "'tf32': false, 'model': {'type': 'auto'}", false},
        {ON_GPU "'dtype': 'float64', " NETWORK, false},
        {ON_GPU "'optimizer': 'lbfgs', " NETWORK, false},
        {ON_GPU "'optimizer': 'sqn', " NETWORK, false},
        {ON_GPU "'optimizer': 'lbfgs', 'tf32': true, " NETWORK, true},
        {ON_GPU "'dtype': 'float32', 'model': {'type': 'linear'}", false},
        {ON_GPU "'dtype': 'float32', 'tf32': true, 'model': {'type': 'linear'}", true},
        {ON_GPU "'dtype': 'float32', 'model': {'type': 'gp'}", false},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        json_auto_t *resolved = resolve(CASES[i].members);
        const json_t *spec = json_object_get(resolved, "spec");
        assert_ptr_equal(json_object_get(spec, "tf32"), json_boolean(CASES[i].has_tf32));
        assert_ptr_equal(json_object_get(spec, "bf16"), json_false());
    }
}

static void test_folds_reserve_a_gpu_s_memory_each_and_cuda_s_once(void **state) {
    (void)state;
    json_auto_t *one = resolve(ON_GPU "'threads': 1, 'validation': {'folds': 10}, " NETWORK),
                *many = resolve(ON_GPU "'validation': {'folds': 10}, " NETWORK);
    assert_int_equal(json_integer_at(json_object_get(many, "spec"), "threads"), 8);
    for (const char *const *key = (const char *[]){"gpu_memory_bytes", "memory_bytes", NULL}; *key; key++)
        assert_in_range(json_integer_at(many, *key), json_integer_at(one, *key) + 1, 2 * json_integer_at(one, *key));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_auto_takes_the_device_on_which_a_table_was_faster),
        cmocka_unit_test(test_auto_takes_the_gpu_for_ten_thousand_pictures),
        cmocka_unit_test(test_only_a_float32_network_gets_tf32_and_nothing_gets_bf16),
        cmocka_unit_test(test_folds_reserve_a_gpu_s_memory_each_and_cuda_s_once),
    };
    return cmocka_run_group_tests(tests, job_setup, data_teardown);
}
