/* Intervals against the coverage that they promise, over many seeds and kinds of noise. */
#include "engine/model/intervals.h"
#include "tests/unit/assert_json.h"
#include "tests/unit/draw.h"

enum { MOST_ROWS = 1500, COLUMNS = 12, FRESH_ROWS = 500 };

typedef enum { NOISE_EVEN, NOISE_BY_COLUMN, NOISE_SKEWED, NOISE_WILD, NOISE_KINDS } Noise;

typedef struct {
    double cells[COLUMNS][MOST_ROWS];
    Column columns[COLUMNS];
    Dataset dataset;
    Residual residuals[MOST_ROWS];
} Table;

static const char *NAMES[COLUMNS] = {"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"};
static const Link LINK = {&(Target){.task = TASK_REGRESSION, .columns = {(const char *[]){"y"}, 1}, .width = 1},
                          LOSS_SQUARED, 1};

/* Lends its index of the columns' names. */
static Dataset *named;

static int set_up(void **state) {
    int status = data_setup(state);
    named = data_must_read(span_of("a,b,c,d,e,f,g,h,i,j,k,l\n1,2,3,4,5,6,7,8,9,10,11,12\n"), NULL, NULL);
    return status;
}

static int tear_down(void **state) {
    dataset_close(named);
    return data_teardown(state);
}

static double draw_error(Draws *draws, Noise noise, double last_column) {
    double normal = random_normal(draws->key + 1, draws->place++);
    switch (noise) {
    case NOISE_BY_COLUMN: return normal * (0.2 + last_column);
    case NOISE_SKEWED: return exp(normal) - exp(0.5);
    case NOISE_WILD: return normal / random_normal(draws->key + 1, draws->place++);
    default: return normal;
    }
}

/* Only the last column can say anything of the errors, and the prediction says nothing. */
static void draw_table(Table *table, Draws *draws, int64_t rows, Noise noise) {
    for (int k = 0; k < COLUMNS; k++) {
        for (int64_t row = 0; row < rows; row++)
            table->cells[k][row] = random_uniform(draws->key, draws->place++);
        table->columns[k] = (Column){NAMES[k], COLUMN_NUMBER, .numbers = table->cells[k]};
    }
    for (int64_t row = 0; row < rows; row++)
        table->residuals[row] = (Residual){
            table->cells[0][row], draw_error(draws, noise, table->cells[COLUMNS - 1][row]), 1, 1, (uint64_t)row};
    table->dataset = (Dataset){rows, COLUMNS, table->columns, named->storage};
}

/* As a model gets them: through their record. */
static const Intervals *calibrate(const Table *table, Arena *arena) {
    RowSet rows = {.count = table->dataset.rows};
    const Calibration *calibration =
        calibration_fit((Residuals){&table->dataset, {NAMES, COLUMNS}, rows, table->residuals}, arena);
    json_t *record = arena_keep_json(arena, intervals_to_record(&(Intervals){rows.count, {&calibration, 1}}));
    const Intervals *intervals =
        intervals_from_record(record, LINK.target, arena, arena_keep_json(arena, json_array()));
    assert_non_null(intervals);
    return intervals;
}

/* Of fresh rows, in the lower and the upper quarter of the last column, and in all. */
typedef struct {
    double covered[3], widths[3], rows[3];
} Outcome;

static Outcome try_seeds(int seeds, int64_t rows, Noise noise, double coverage) {
    static Table held, fresh;
    Outcome outcome = {0};
    for (int seed = 0; seed < seeds; seed++) {
        SCOPED_ARENA arena = {0};
        Draws draws = {random_bits((uint64_t)rows, (uint64_t)seed)};
        draw_table(&held, &draws, rows, noise);
        draw_table(&fresh, &draws, FRESH_ROWS, noise);
        IntervalReader *reader =
            intervals_open(calibrate(&held, &arena), &LINK, coverage, &fresh.dataset, &arena, &(Error){0});
        for (int64_t row = 0; row < FRESH_ROWS; row++) {
            Residual truth = fresh.residuals[row];
            PredictionInterval interval = intervals_get(reader, row, NULL, truth.value, 0);
            double low = interval.low, high = interval.high;
            double last = fresh.cells[COLUMNS - 1][row], counts[3] = {last<0.25, last> 0.75, 1};
            for (int k = 0; k < 3; k++) {
                outcome.covered[k] +=
                    counts[k] * (low <= truth.value + truth.error && truth.value + truth.error <= high);
                outcome.widths[k] += counts[k] * (high - low);
                outcome.rows[k] += counts[k];
            }
        }
    }
    for (int k = 0; k < 3; k++) {
        outcome.covered[k] /= outcome.rows[k];
        outcome.widths[k] /= outcome.rows[k];
    }
    return outcome;
}

static void assert_within(double found, double expected, double distance) {
    if (!(fabs(found - expected) <= distance)) fail_msg("%g is not within %g of %g", found, distance, expected);
}

/* One seed's coverage is off by about √(c(1 − c)/rows), and so the mean of many by much less. */
static void test_the_mean_coverage_is_what_was_asked_for(void **state) {
    (void)state;
    for (Noise noise = 0; noise < NOISE_KINDS; noise++) {
        assert_within(try_seeds(200, 20, noise, 0.9).covered[2], 0.9, 0.02);
        assert_within(try_seeds(60, 200, noise, 0.9).covered[2], 0.9, 0.012);
        assert_within(try_seeds(60, 200, noise, 0.5).covered[2], 0.5, 0.018);
        assert_within(try_seeds(20, 1000, noise, 0.99).covered[2], 0.99, 0.004);
    }
}

static void test_they_are_wider_only_where_the_errors_are_larger(void **state) {
    (void)state;
    Outcome uneven = try_seeds(20, MOST_ROWS, NOISE_BY_COLUMN, 0.9), even = try_seeds(20, MOST_ROWS, NOISE_EVEN, 0.9);
    assert_within(uneven.widths[1] / uneven.widths[0], 1.075 / 0.325, 0.5);
    assert_within(uneven.covered[0], 0.9, 0.03);
    assert_within(uneven.covered[1], 0.9, 0.03);
    assert_within(even.widths[2], 2 * 1.645, 0.08);
}

static void test_a_coverage_needs_enough_rows(void **state) {
    (void)state;
    static Table table;
    SCOPED_ARENA arena = {0};
    Error error = {0};
    draw_table(&table, &(Draws){1}, 9, NOISE_EVEN);
    const Intervals *intervals = calibrate(&table, &arena);
    assert_non_null(intervals_open(intervals, &LINK, 0.9, &table.dataset, &arena, &error));
    assert_null(intervals_open(intervals, &LINK, 0.95, &table.dataset, &arena, &error));
    assert_non_null(strstr(error.detail, "takes 19 held-out rows"));
}

static void test_no_error_gives_no_width(void **state) {
    (void)state;
    static Table table;
    SCOPED_ARENA arena = {0};
    draw_table(&table, &(Draws){1}, 100, NOISE_EVEN);
    for (int row = 0; row < 100; row++)
        table.residuals[row].error = 0;
    IntervalReader *reader = intervals_open(calibrate(&table, &arena), &LINK, 0.9, &table.dataset, &arena, &(Error){0});
    PredictionInterval interval = intervals_get(reader, 0, NULL, 2.5, 0);
    assert_true(interval.low == 2.5 && interval.high == 2.5);
}

static void test_a_record_whose_lists_do_not_fit_is_refused(void **state) {
    (void)state;
    static const char *const WRONG[] = {
        "'reaches': [1, 2]", "'reaches': [1], 'terms': [{'edges': [1], 'logs': [0, 0]}]",
        "'reaches': [1], 'terms': [{'levels': [], 'edges': [1], 'logs': [0]}]", "'reaches': [1], 'terms': [null]"};
    for (size_t i = 0; i < COUNT_OF(WRONG); i++) {
        SCOPED_ARENA arena = {0};
        json_auto_t *mistakes = json_array();
        json_auto_t *record = data_json(arena_format(
            &arena, "{'rows': 1, 'targets': [{'below': 1, 'above': 1, 'coverages': [0.5], %s}]}", WRONG[i]));
        assert_null(intervals_from_record(record, LINK.target, &arena, mistakes));
        assert_true(json_array_size(mistakes) > 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_mean_coverage_is_what_was_asked_for),
        cmocka_unit_test(test_they_are_wider_only_where_the_errors_are_larger),
        cmocka_unit_test(test_a_coverage_needs_enough_rows),
        cmocka_unit_test(test_no_error_gives_no_width),
        cmocka_unit_test(test_a_record_whose_lists_do_not_fit_is_refused),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
