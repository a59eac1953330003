/* Initializers against Keras's moments and bounds, and the random numbers behind them. */
#include "engine/base/random.h"
#include "engine/families/network/layers/initializers.h"
#include "engine/families/network/layers/layer.h"
#include "tests/unit/data_support.h"

/* The caller frees the elements. */
static double *initialize(const char *config, Variable variable, uint64_t key) {
    static const Field FIELD = {VARIANT_ITEM(InitializerSpec), .variants = initializer_at, .tag = "type"};
    json_auto_t *given = data_json(config), *mistakes = json_array();
    Arena arena = {0};
    variable.initializer = field_decode(&FIELD, given, "", &arena, mistakes);
    assert_int_equal(json_array_size(mistakes), 0);
    variable.count = shape_count(variable.shape);
    double *elements = memory_alloc((size_t)variable.count, sizeof *elements);
    assert_true(variable_initialize(&(VariableTable){ELEMENT_FLOAT64}, &variable, key, elements, &(Error){0}));
    arena_free(&arena);
    return elements;
}

/* The kernel is [3, 3, 20, 80]: its fan in is 180, and its fan out 720. */
static void test_moments_and_bounds(void **state) {
    (void)state;
    const double uniform = sqrt(3), cut = 2 / 0.8796256610342398, uncut = 4;
    const struct {
        const char *config;
        double mean, deviation, reach; /* the last in deviations */
    } cases[] = {
        {"'glorot_uniform'", 0, sqrt(2.0 / 900), uniform},
        {"'glorot_normal'", 0, sqrt(2.0 / 900), cut},
        {"'he_uniform'", 0, sqrt(2.0 / 180), uniform},
        {"'he_normal'", 0, sqrt(2.0 / 180), cut},
        {"'lecun_uniform'", 0, sqrt(1.0 / 180), uniform},
        {"'lecun_normal'", 0, sqrt(1.0 / 180), cut},
        {"{'type': 'variance_scaling', 'scale': 3, 'mode': 'fan_out', 'distribution': 'untruncated_normal'}", 0,
         sqrt(3.0 / 720), uncut},
        {"{'type': 'variance_scaling', 'mode': 'fan_avg', 'distribution': 'uniform'}", 0, sqrt(1.0 / 450), uniform},
        {"'uniform'", 0, 0.05 / uniform, uniform},
        {"{'type': 'random_uniform', 'minval': 1, 'maxval': 5}", 3, 2 / uniform, uniform},
        {"{'type': 'random_normal', 'mean': -1, 'stddev': 2}", -1, 2, uncut},
        {"'truncated_normal'", 0, 0.1 / cut, cut},
    };
    Shape shape = SHAPE(3, 3, 20, 80);
    double count = (double)shape_count(shape);
    for (size_t which = 0; which < COUNT_OF(cases); which++) {
        double *elements = initialize(cases[which].config, (Variable){.shape = shape}, which);
        double mean = 0, squares = 0, neighbours = 0, reach = 0, before = 0;
        for (int64_t i = 0; i < shape_count(shape); i++) {
            double standard = (elements[i] - cases[which].mean) / cases[which].deviation;
            mean += standard / count;
            squares += standard * standard / count;
            neighbours += standard * before / count;
            reach = fmax(reach, fabs(standard));
            before = standard;
        }
        assert_near(mean, 0, 4 / sqrt(count));
        assert_near(neighbours, 0, 4 / sqrt(count));
        assert_near(squares, 1, 4 * sqrt(2 / count));
        assert_near(reach, cases[which].reach, cases[which].reach == uncut ? 0.25 : 0.005);
        assert_true(cases[which].reach == uncut || reach <= cases[which].reach);
        free(elements);
    }
}

static void test_orthogonal_kernels(void **state) {
    (void)state;
    const Shape shapes[] = {SHAPE(1, 1), SHAPE(40, 40), SHAPE(16, 64), SHAPE(33, 5), SHAPE(3, 3, 2, 7)};
    for (const Shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        double *kernel = initialize("{'type': 'orthogonal', 'gain': 2}", (Variable){.shape = *shape}, 1);
        int64_t columns = shape_last(*shape), rows = shape_count(*shape) / columns;
        int64_t along = rows < columns ? 1 : columns, across = rows < columns ? columns : 1;
        for (int64_t a = 0; a < size_min(rows, columns); a++) {
            for (int64_t b = 0; b <= a; b++) {
                double product = 0;
                for (int64_t i = 0; i < size_max(rows, columns); i++)
                    product += kernel[a * across + i * along] * kernel[b * across + i * along];
                assert_near(product, a == b ? 4 : 0, 1e-11);
            }
        }
        free(kernel);
    }
}

static void test_those_that_draw_nothing(void **state) {
    (void)state;
    const struct {
        const char *config;
        Variable variable;
        double expected[6];
    } cases[] = {
        {"'ones'", {.shape = SHAPE(6)}, {1, 1, 1, 1, 1, 1}},
        {"'zeros'", {.shape = SHAPE(6), .ones_first = 2, .ones_count = 2}, {0, 0, 1, 1, 0, 0}},
        {"{'type': 'constant', 'value': -2}", {.shape = SHAPE(3, 2)}, {-2, -2, -2, -2, -2, -2}},
        {"{'type': 'identity', 'gain': 3}", {.shape = SHAPE(2, 3)}, {3, 0, 0, 0, 3, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        double *elements = initialize(cases[i].config, cases[i].variable, 1);
        assert_memory_equal(elements, cases[i].expected, sizeof cases[i].expected);
        free(elements);
    }
}

/* Saved jobs resume to the same bits only while these hold. They are SplitMix64's first outputs from the state 0. */
static void test_the_mixer_never_changes(void **state) {
    (void)state;
    assert_int_equal(random_bits(0, 0), 0xE220A8397B1DCDAFu);
    assert_int_equal(random_bits(0, 1), 0x6E789E6AA1B965F4u);
}

static void test_every_order_of_a_shuffle_is_as_likely(void **state) {
    (void)state;
    int counts[3][3][3] = {0};
    for (uint64_t epoch = 0; epoch < 6000; epoch++) {
        int32_t items[] = {0, 1, 2};
        random_shuffle(random_key(0, RANDOM_SHUFFLE, epoch), items, 3);
        counts[items[0]][items[1]][items[2]]++;
    }
    for (int first = 0; first < 3; first++)
        for (int second = 0; second < 3; second++)
            if (first != second) assert_in_range(counts[first][second][3 - first - second], 900, 1100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_moments_and_bounds),
        cmocka_unit_test(test_orthogonal_kernels),
        cmocka_unit_test(test_those_that_draw_nothing),
        cmocka_unit_test(test_the_mixer_never_changes),
        cmocka_unit_test(test_every_order_of_a_shuffle_is_as_likely),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
