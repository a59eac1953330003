/* Exponential smoothing, on series that are made up from a known signal. */
#include "engine/families/smoothing/smoothing.h"
#include "tests/unit/draw.h"
#include "tests/unit/unit.h"

#include <float.h>

enum { MOST_STEPS = 3000, MOST_AHEAD = 200 };

typedef double Signal(int t);

typedef struct {
    int count, horizon;
    int seasons[3]; /* ended by 0 */
    double values[MOST_STEPS], forecast[MOST_AHEAD];
} Case;

static void fill(Case *series, Signal *signal, double noise) {
    Draws draws = {1};
    for (int t = 0; t < series->count; t++)
        series->values[t] = signal(t) * (1 + draw_number(&draws, noise));
}

static void forecast(Case *series) {
    SmoothingInput input = {series->values, series->count, series->seasons};
    while (series->seasons[input.season_count])
        input.season_count++;
    smoothing_forecast(&input, series->horizon, series->forecast);
}

static void assert_follows(Case *series, Signal *signal, double tolerance) {
    forecast(series);
    for (int step = 0; step < series->horizon; step++)
        assert_near(series->forecast[step], signal(series->count + step), tolerance);
}

static double wave(int t, int period) {
    return sin(2 * M_PI * t / period);
}

static double hundred(int t) {
    (void)t;
    return 100;
}

static double growing_months(int t) {
    return (100 + 2 * t) * (1 + 0.3 * wave(t, 12));
}

static double falling_quarters(int t) {
    return -100 - 3 * t + 20 * wave(t, 4);
}

static double weekdays(int t) {
    return (const double[]){100, 110, 120, 115, 150, 200, 60}[t % 7];
}

static double closed_sundays(int t) {
    return t % 7 == 6 ? 0 : weekdays(t);
}

static double hours_of_the_week(int t) {
    return 1000 + (t % 168 < 120 ? 400 : 100) * wave(t, 24);
}

static double days_with_a_holiday(int t) {
    return weekdays(t) * (1 + 0.2 * wave(t, 365)) * (t % 365 == 10 ? 0.4 : 1);
}

static void test_it_follows_a_trend_and_a_season_that_grows_with_it(void **state) {
    (void)state;
    Case series = {96, 12, {12}};
    fill(&series, growing_months, 0.01);
    assert_follows(&series, growing_months, 0.05);
}

static void test_it_follows_negative_values(void **state) {
    (void)state;
    Case series = {40, 8, {4}};
    fill(&series, falling_quarters, 0.005);
    assert_follows(&series, falling_quarters, 0.03);
}

static void test_it_tells_the_weekend_s_hours_from_a_weekday_s(void **state) {
    (void)state;
    Case series = {168 * 6 + 50, 168, {24, 168}};
    fill(&series, hours_of_the_week, 0.02);
    assert_follows(&series, hours_of_the_week, 0.05);
}

static void test_it_learns_a_day_that_recurs_each_year(void **state) {
    (void)state;
    Case series = {365 * 3, 60, {7, 365}};
    fill(&series, days_with_a_holiday, 0.01);
    assert_follows(&series, days_with_a_holiday, 0.1);
}

static void test_it_does_not_repeat_noise_as_a_season(void **state) {
    (void)state;
    Case series = {110, 52, {52}};
    fill(&series, hundred, 0.2);
    forecast(&series);
    double squares = 0;
    for (int step = 0; step < series.horizon; step++)
        squares += pow(series.forecast[step] - 100, 2);
    assert_true(sqrt(squares / series.horizon) < 8); /* the noise has 20, and the mean of two years 14 */
}

static void test_gaps_do_not_shift_the_week(void **state) {
    (void)state;
    Case series = {150, 14, {7, 365}};
    fill(&series, weekdays, 0.01);
    for (int t = 0; t < series.count; t++)
        if (t < 9 || t % 5 == 0 || (t > 60 && t < 90) || t > 146) series.values[t] = NAN;
    assert_follows(&series, weekdays, 0.04);
}

static void test_an_outlier_in_the_last_week_is_not_repeated(void **state) {
    (void)state;
    for (int back = 1; back <= 7; back++) {
        Case series = {140, 14, {7}};
        fill(&series, weekdays, 0.02);
        series.values[series.count - back] *= 5;
        assert_follows(&series, weekdays, 0.08);
    }
}

static void test_a_new_level_is_taken_up(void **state) {
    (void)state;
    Case series = {200, 14, {7}};
    fill(&series, weekdays, 0.02);
    for (int t = 0; t < series.count - 10; t++)
        series.values[t] /= 2;
    assert_follows(&series, weekdays, 0.15);
}

static void test_a_day_that_is_always_closed_is_forecast_as_zero(void **state) {
    (void)state;
    Case series = {70, 14, {7, 365}};
    fill(&series, closed_sundays, 0.02);
    assert_follows(&series, closed_sundays, 0.04);
    assert_true(series.forecast[6] == 0 && series.forecast[13] == 0);
}

static void test_an_intermittent_series_is_forecast_at_its_mean(void **state) {
    (void)state;
    Case series = {400, 14, {7}};
    Draws draws = {2};
    for (int t = 0; t < series.count; t++)
        series.values[t] = draw_chance(&draws, 0.2) ? 5 : 0;
    forecast(&series);
    for (int step = 0; step < series.horizon; step++)
        assert_near(series.forecast[step], 1, 0.6);
}

static void test_few_values_are_not_taken_for_a_trend(void **state) {
    (void)state;
    Case series = {3, 100, {7}, {100, 150, 200}};
    forecast(&series);
    assert_in_range(series.forecast[0], 150, 200);
    assert_true(series.forecast[99] == series.forecast[0]);
}

static void test_a_constant_stays_and_nothing_gives_zero(void **state) {
    (void)state;
    Case constant = {4, 3, {2}, {NAN, -0.1, NAN, -0.1}}, missing = {2, 3, {7}, {NAN, NAN}, {1, 1, 1}};
    forecast(&constant);
    forecast(&missing);
    for (int step = 0; step < 3; step++)
        assert_true(constant.forecast[step] == -0.1 && missing.forecast[step] == 0);
}

static void test_the_unit_does_not_matter(void **state) {
    (void)state;
    Case series = {60, 12, {12}};
    fill(&series, growing_months, 0.05);
    forecast(&series);
    for (int power = -300; power <= 300; power += 150) {
        Case scaled = series;
        for (int t = 0; t < series.count; t++)
            scaled.values[t] *= pow(10, power);
        forecast(&scaled);
        for (int step = 0; step < series.horizon; step++)
            assert_near(scaled.forecast[step] / pow(10, power), series.forecast[step], 1e-4);
    }
}

static void test_it_reads_no_more_than_its_history(void **state) {
    (void)state;
    Case series = {MOST_STEPS, 14, {7, 365}};
    fill(&series, days_with_a_holiday, 0.05);
    Case changed = series;
    changed.values[MOST_STEPS - smoothing_history(series.seasons, 2) - 1] = -1e9;
    forecast(&series);
    forecast(&changed);
    assert_memory_equal(series.forecast, changed.forecast, sizeof series.forecast);
}

static void test_any_series_gets_finite_values_of_its_own_sign(void **state) {
    (void)state;
    static const double VALUES[] = {0, NAN, 1, 1 + 1e-15, 7, 1e-320, 1e12, DBL_MAX, INFINITY, -3, -DBL_MAX};
    Draws draws = {3};
    for (int round = 0; round < 3000; round++) {
        Case series = {(int)draw_between(&draws, 0, 60), 20, {(int)draw_between(&draws, 0, 7), 12}};
        int64_t usual = draw_between(&draws, 0, 4), last = draw_between(&draws, 0, COUNT_OF(VALUES) - 1);
        double rare = (double)draw_between(&draws, 1, 10) / 10;
        bool has_negative = false;
        for (int t = 0; t < series.count; t++) {
            series.values[t] = VALUES[draw_chance(&draws, rare) ? draw_between(&draws, 0, last) : usual];
            has_negative |= series.values[t] < 0;
        }
        forecast(&series);
        for (int step = 0; step < series.horizon; step++)
            assert_true(isfinite(series.forecast[step]) && (has_negative || series.forecast[step] >= 0));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_it_follows_a_trend_and_a_season_that_grows_with_it),
        cmocka_unit_test(test_it_follows_negative_values),
        cmocka_unit_test(test_it_tells_the_weekend_s_hours_from_a_weekday_s),
        cmocka_unit_test(test_it_learns_a_day_that_recurs_each_year),
        cmocka_unit_test(test_it_does_not_repeat_noise_as_a_season),
        cmocka_unit_test(test_gaps_do_not_shift_the_week),
        cmocka_unit_test(test_an_outlier_in_the_last_week_is_not_repeated),
        cmocka_unit_test(test_a_new_level_is_taken_up),
        cmocka_unit_test(test_a_day_that_is_always_closed_is_forecast_as_zero),
        cmocka_unit_test(test_an_intermittent_series_is_forecast_at_its_mean),
        cmocka_unit_test(test_few_values_are_not_taken_for_a_trend),
        cmocka_unit_test(test_a_constant_stays_and_nothing_gives_zero),
        cmocka_unit_test(test_the_unit_does_not_matter),
        cmocka_unit_test(test_it_reads_no_more_than_its_history),
        cmocka_unit_test(test_any_series_gets_finite_values_of_its_own_sign),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
