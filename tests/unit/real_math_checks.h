/* real_math.h against libm. Like a kernel, this is compiled once for each type: define REAL_BITS first. */
#pragma once

#include "engine/graph/formulas.h"
#include "tests/unit/draw.h"
#include "tests/unit/unit.h"

#include <float.h>

#define UNIT_IN_LAST_PLACE (REAL_BITS == 32 ? FLT_EPSILON : DBL_EPSILON)
#define LARGEST_REAL ((real)(REAL_BITS == 32 ? FLT_MAX : DBL_MAX))

static long double exact_sigmoid(long double x) {
    return 1 / (1 + expl(-x));
}

static long double exact_softplus(long double x) {
    return log1pl(expl(x));
}

static long double exact_normal_cdf(long double x) {
    return erfcl(-x / sqrtl(2)) / 2;
}

static long double exact_normal_density(long double x) {
    return expl(-x * x / 2) / sqrtl(2 * acosl(-1));
}

typedef struct {
    const char *name;
    real (*ours)(real);
    long double (*exact)(long double);
    double least, most;
    double floor; /* below this the error is absolute */
} Function;

static const Function FUNCTIONS[] = {
    {"exp", real_exp, expl, 3 - EXP_LIMIT, EXP_LIMIT},
    {"expm1", real_expm1, expm1l, -1000, 80},
    {"log", real_log, logl, 0, 3},
    {"log", real_log, logl, 0, LARGEST_REAL},
    {"log1p", real_log1p_unit, log1pl, 0, 1},
    {"sigmoid", real_sigmoid, exact_sigmoid, -80, 1000},
    {"tanh", real_tanh, tanhl, -1000, 1000},
    {"softplus", real_softplus, exact_softplus, -80, 1000},
    {"normal_cdf", real_normal_cdf, exact_normal_cdf, -20, 20, 1},
    {"normal_density", real_normal_density, exact_normal_density, -20, 20, 0.25},
};

/* Half the points are spread evenly, and half over the sizes down to a billionth of that. */
static void test_functions_are_within_four_units_in_the_last_place(void **state) {
    (void)state;
    for (const Function *function = FUNCTIONS; function < FUNCTIONS + COUNT_OF(FUNCTIONS); function++) {
        for (uint64_t i = 0; i < 20000; i++) {
            double even = function->least + (function->most - function->least) * random_uniform(1, i);
            real x = (real)(i % 2 ? even : even * pow(1e-9, random_uniform(2, i)));
            long double exact = function->exact(x), error = fabsl(function->ours(x) - exact);
            if (!(error <= 4 * UNIT_IN_LAST_PLACE * fmaxl(fabsl(exact), function->floor)))
                fail_msg("%s(%.17g) is %.17g, not %.17Lg", function->name, x, function->ours(x), exact);
        }
    }
}

static void test_a_nan_goes_through(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(FUNCTIONS); i++)
        assert_true(isnan(FUNCTIONS[i].ours(NAN)));
    for (Activation activation = ACTIVATION_LINEAR; activation < ACTIVATION_SOFTMAX; activation++)
        assert_true(isnan(activation_value(activation, NAN)));
    for (LossKind loss = LOSS_SQUARED; loss <= LOSS_LOGISTIC; loss++)
        assert_true(isnan(loss_value(loss, NAN, 1)));
}

static void test_the_far_ends(void **state) {
    (void)state;
    static const double LEFT_LIMITS[] = {[ACTIVATION_ELU] = -1, [ACTIVATION_TANH] = -1, [ACTIVATION_SOFTPLUS] = 0};
    const real far = REAL(1e15);
    assert_true(isinf(real_exp(far)) && real_exp(0) == 1 && real_log(1) == 0);
    for (Activation activation = ACTIVATION_ELU; activation < ACTIVATION_SOFTMAX; activation++) {
        bool saturates = activation == ACTIVATION_TANH || activation == ACTIVATION_SIGMOID;
        real left = activation_value(activation, -far), right = activation_value(activation, far);
        assert_near(left, LEFT_LIMITS[activation], 1e-15);
        assert_near(right, saturates ? 1 : far, 1e-15);
        assert_near(activation_backward(activation, activation_needs_input(activation) ? -far : left, 1), 0, 1e-15);
        assert_near(activation_backward(activation, activation_needs_input(activation) ? far : right, 1), !saturates,
                    1e-15);
    }
    assert_near(loss_value(LOSS_LOGISTIC, -far, 1), far, 1e-15);
    assert_near(loss_value(LOSS_LOGISTIC, far, 1), 0, 1e-15);
}

static int check_real_math(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_functions_are_within_four_units_in_the_last_place),
        cmocka_unit_test(test_a_nan_goes_through),
        cmocka_unit_test(test_the_far_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
