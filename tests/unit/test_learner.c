/* What the quasi-Newton rules see of a real model: a gradient that is its loss's, and its Hessian's products. */
#include "tests/unit/draw.h"
#include "tests/unit/learner_support.h"

enum { MOST_LENGTH = 100 };
static const double STEP = 1e-5;

static double evaluate_along(Objective objective, const double *point, const double *direction, double distance,
                             double *gradient) {
    double moved[MOST_LENGTH];
    for (int i = 0; i < MOST_LENGTH; i++)
        moved[i] = point[i] + distance * direction[i];
    return objective.evaluate(objective.context, moved, gradient);
}

static void check_objective(Learner *learner) {
    Objective objective = learner_objective(learner);
    int64_t length = variables_trainable_count(learner->table);
    assert_in_range(length, 1, MOST_LENGTH);
    double point[MOST_LENGTH], direction[MOST_LENGTH], gradient[MOST_LENGTH], ahead[MOST_LENGTH], behind[MOST_LENGTH];
    Draws draws = {4};
    for (int i = 0; i < MOST_LENGTH; i++) {
        point[i] = draw_number(&draws, 0.3);
        direction[i] = draw_number(&draws, 1);
    }
    objective.evaluate(objective.context, point, gradient);
    double rise = evaluate_along(objective, point, direction, STEP, ahead) -
                  evaluate_along(objective, point, direction, -STEP, behind);
    assert_near(vector_dot(gradient, direction, length), rise / (2 * STEP), 1e-7);

    double product[MOST_LENGTH], before[MOST_LENGTH], after[MOST_LENGTH];
    variables_pack(learner->table, flat_read(learner->variables), before);
    objective.curvature(objective.context, point, direction, product);
    variables_pack(learner->table, flat_read(learner->variables), after);
    assert_memory_equal(after, before, (size_t)length * sizeof(double));
    for (int64_t i = 0; i < length; i++)
        assert_near(product[i], (ahead[i] - behind[i]) / (2 * STEP), 1e-7);
}

static void test_gradients_and_hessian_products_match_differences(void **state) {
    (void)state;
    static const char *const JOBS[] = {
        "'target': 'amount', 'model': 'linear'",
        "'target': 'label', 'model': 'linear', 'positive_class': 'no', 'class_weight': {'no': 3}",
        "'target': 'size', 'model': {'type': 'linear', 'fit_intercept': false}",
        "'target': 'size', 'model': {'type': 'linear', 'multiclass': 'ovr'}, 'frozen': ['linear/kernel']",
        ("'target': 'label', 'dtype': 'float64', 'model': {'type': 'network', 'layers': [{'type': 'dense', 'units': 5, "
         "'activation': 'tanh'}, {'type': 'batch_normalization'}, {'type': 'dropout', 'rate': 0.2}, {'type': 'dense', "
         "'units': 2}]}"),
    };
    for (size_t i = 0; i < COUNT_OF(JOBS); i++) {
        json_auto_t *members = json_sprintf("%s, 'optimizer': 'sqn', 'training': {'batch_size': 32}", JOBS[i]);
        json_auto_t *spec = job_resolve_members(json_string_value(members));
        Arena arena = {0};
        check_objective(job_open_learner(spec, &arena));
        arena_free(&arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_gradients_and_hessian_products_match_differences)};
    return cmocka_run_group_tests(tests, job_setup, data_teardown);
}
