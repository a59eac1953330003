/* L-BFGS ends where the conditions of Karush, Kuhn and Tucker hold, and never lets the loss rise on the way. */
#include "engine/devices/cpu/cpu.h"
#include "engine/families/network/optim/lbfgs.h"
#include "tests/unit/toy_model.h"

enum { KERNEL = 21, BIAS = 3, LENGTH = KERNEL + BIAS + 6, ROWS = 80, MOST_ITERATIONS = 1000 };

typedef double Loss(void *context, const double *point, double *gradient);

/* A logistic regression on correlated columns of unlike sizes, drawn from the key. */
static double logistic_loss(void *key, const double *point, double *gradient) {
    Draws draws = {*(uint64_t *)key};
    double loss = 0;
    memset(gradient, 0, LENGTH * sizeof *gradient);
    for (int row = 0; row < ROWS; row++) {
        double x[LENGTH], common = draw_number(&draws, 1);
        for (int i = 0; i < LENGTH; i++)
            x[i] = (common + draw_number(&draws, 1)) * (0.2 + i % 4);
        double side = x[0] - x[5] + draw_number(&draws, 2) > 0 ? 1 : -1, margin = side * vector_dot(x, point, LENGTH);
        loss += log1p(exp(-margin)) / ROWS;
        vector_add_scaled(gradient, x, -side / (1 + exp(margin)) / ROWS, LENGTH);
    }
    return loss;
}

/* Rosenbrock's bent valleys, one for each pair of elements. */
static double valley_loss(void *context, const double *point, double *gradient) {
    (void)context;
    double loss = 0;
    for (int i = 0; i < LENGTH; i += 2) {
        double across = point[i + 1] - point[i] * point[i], along = 1 - point[i];
        loss += 100 * across * across + along * along;
        gradient[i] = -400 * across * point[i] - 2 * along;
        gradient[i + 1] = 200 * across;
    }
    return loss;
}

/* Near at hand it is not finite, so the search must back away. */
static double walled_loss(void *context, const double *point, double *gradient) {
    (void)context;
    double loss = 0;
    for (int i = 0; i < LENGTH; i++) {
        loss += -20 * point[i] - log(1 - point[i]);
        gradient[i] = -20 + 1 / (1 - point[i]);
    }
    return loss;
}

static void descend(ToyModel *toy, Objective objective, double *point) {
    State state = {0};
    Error error = {0};
    Lbfgs *lbfgs = lbfgs_create(&toy->recipe, &toy->table, objective, &state, &state.arena, &error);
    assert_no_error(&error);
    Iteration last = {.loss = INFINITY};
    for (int64_t number = 1; !last.has_converged; number++) {
        assert_in_range(number, 1, MOST_ITERATIONS);
        FlatBuffer *variables = flat_wrap(cpu_device(), &toy->table, toy->variables, &state.arena, NULL);
        Iteration next = lbfgs_iterate(lbfgs, number, variables);
        assert_true(next.loss <= last.loss);
        last = next;
    }
    variables_pack(&toy->table, toy->variables, point);
    arena_free(&state.arena);
}

/* Returns how many elements are exactly zero. */
static int check_optimum(Loss *loss, uint64_t key, Penalty penalty) {
    json_auto_t *sections =
        json_sprintf("'optimizer': 'lbfgs', 'regularization': {'l1': %g, 'l2': %g}", penalty.l1, penalty.l2);
    ToyModel toy;
    toy_open(&toy, json_string_value(sections), ELEMENT_FLOAT64, KERNEL);
    double point[LENGTH], gradient[LENGTH];
    descend(&toy, (Objective){&key, loss}, point);
    loss(&key, point, gradient);
    int zeros = 0;
    for (int i = 0; i < LENGTH; i++) {
        bool is_bias = i >= KERNEL && i < KERNEL + BIAS;
        double l1 = is_bias ? toy.table.items[1].regularizer.l1 : penalty.l1;
        double l2 = is_bias ? 0 : penalty.l2 + (i < KERNEL ? 2 * toy.table.items[0].regularizer.l2 : 0);
        double smooth = gradient[i] + l2 * point[i];
        assert_near(point[i] == 0 ? fmax(0, fabs(smooth) - l1) : smooth + copysign(l1, point[i]), 0, 2e-5);
        zeros += point[i] == 0;
    }
    toy_close(&toy);
    return zeros;
}

static void test_a_smooth_optimum(void **state) {
    (void)state;
    for (uint64_t key = 0; key < 4; key++)
        assert_in_range(check_optimum(logistic_loss, key, (Penalty){0, 0.01}), 0, BIAS);
}

static void test_l1_gives_exact_zeros(void **state) {
    (void)state;
    for (uint64_t key = 0; key < 4; key++) {
        assert_in_range(check_optimum(logistic_loss, key, (Penalty){0.05, key % 2 ? 0.1 : 0}), BIAS + 1, LENGTH - 2);
        assert_in_range(check_optimum(logistic_loss, key, (Penalty){10, 0}), LENGTH - BIAS, LENGTH);
    }
}

static void test_a_loss_that_is_not_convex(void **state) {
    (void)state;
    assert_int_equal(check_optimum(valley_loss, 0, (Penalty){0}), 0);
}

static void test_a_search_backs_away_from_a_loss_that_is_not_finite(void **state) {
    (void)state;
    assert_int_equal(check_optimum(walled_loss, 0, (Penalty){0}), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_smooth_optimum),
        cmocka_unit_test(test_l1_gives_exact_zeros),
        cmocka_unit_test(test_a_loss_that_is_not_convex),
        cmocka_unit_test(test_a_search_backs_away_from_a_loss_that_is_not_finite),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
