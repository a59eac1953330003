/* What a recipe makes of a spec: defaults, worked schedules, and the settings that it refuses or warns of. */
#include "engine/job/resolved.h"
#include "tests/unit/assert_json.h"
#include "tests/unit/toy_model.h"

static void test_the_defaults_of_each_rule(void **state) {
    (void)state;
    static const char *const DEFAULTS[] = {
        "{'type': 'lbfgs', 'memory': 10}",
        "{'type': 'sqn', 'learning_rate': 0.01, 'update_interval': 3, 'memory': 5, 'sample_size': 5000}",
        "{'type': 'sgd', 'learning_rate': 0.01}",
        "{'type': 'sgdw', 'learning_rate': 0.01, 'momentum': 0, 'nesterov': false}",
        "{'type': 'nesterov_momentum_sgd', 'learning_rate': 0.01, 'momentum': 0.9}",
        "{'type': 'rmsprop', 'learning_rate': 0.01, 'rho': 0.99, 'epsilon': 1e-6}",
        "{'type': 'adagrad', 'learning_rate': 0.01, 'epsilon': 1e-7}",
        "{'type': 'adam', 'learning_rate': 0.001, 'beta_1': 0.9, 'beta_2': 0.999, 'epsilon': 1e-8}",
        "{'type': 'adamw', 'learning_rate': 0.001, 'beta_1': 0.9, 'beta_2': 0.999, 'epsilon': 1e-7, 'amsgrad': false}",
        "{'type': 'nadamw', 'learning_rate': 0.001, 'beta_1': 0.9, 'beta_2': 0.999, 'epsilon': 1e-7}",
    };
    assert_null(rule_at(COUNT_OF(DEFAULTS)));
    for (int i = 0; i < (int)COUNT_OF(DEFAULTS); i++) {
        json_auto_t *sections = json_sprintf("'optimizer': '%s'", rule_at(i)->name);
        ToyModel toy;
        toy_open(&toy, json_string_value(sections), ELEMENT_FLOAT32, 1);
        assert_json_new(field_encode(field_find(JOB_FIELD.fields, "optimizer"), toy.recipe.settings), DEFAULTS[i]);
        toy_close(&toy);
    }
}

static void test_restarts_step_by_step(void **state) {
    (void)state;
    static const double ANNEALING[] = {
        0.5, 0, 1, 0.904508497187474, 0.654508497187474, 0.345491502812526, 0.095491502812526, 0, 1};
    CosineSpec cosine = {some_integer(3), .eta_max = 1, .t_cur = 1, .period_multiplier = 2, .autorestart = true};
    for (int step = 1; step <= (int)COUNT_OF(ANNEALING); step++) {
        RateFactors factors = schedule_factors(&(ScheduleSpec){.cosine = &cosine}, step, 0);
        assert_near(factors.annealing, ANNEALING[step - 1], 1e-14);
        assert_int_equal(factors.is_at_restart, ANNEALING[step - 1] == 0 || ANNEALING[step - 1] == 1);
    }
}

static void test_the_last_step_that_a_job_may_have(void **state) {
    (void)state;
    for (int64_t multiplier = 1; multiplier <= 1000; multiplier *= 10) {
        CosineSpec cosine = {some_integer(2), .eta_min = 1, .eta_max = 2, .period_multiplier = multiplier,
                             .autorestart = true};
        assert_near(schedule_factors(&(ScheduleSpec){.cosine = &cosine}, 1000000000000000, 0).annealing, 1.5, 1.0 / 3);
    }
}

static void test_settings_that_do_nothing_or_too_much(void **state) {
    (void)state;
    static const struct {
        const char *sections, *pointers, *warnings;
    } CASES[] = {
        {"'optimizer': {'lr_multipliers': {'dense_1/': 2}}", "[]", "[]"},
        {"'optimizer': {'lr_multipliers': {'dense_1': 2}}", "[]", "['partial_name']"},
        {"'optimizer': {'lr_multipliers': {'conv/': 2}}", "['/optimizer/lr_multipliers/conv~1']", "[]"},
        {"'optimizer': {'lr_multipliers': {'frozen': 2}}", "['/optimizer/lr_multipliers/frozen']", "[]"},
        {"'optimizer': {'lr_multipliers': [['kernel', 2], ['dense_10', 3], [1, 'bias']]}",
         "['/optimizer/lr_multipliers/1', '/optimizer/lr_multipliers/2']", "[]"},
        {"'optimizer': {'type': 'sgd', 'beta_1': 0.5}", "['/optimizer/beta_1']", "[]"},
        {"'optimizer': {'type': 'sgdw', 'nesterov': true}", "[]", "['no_momentum']"},
        {"'schedule': {'decay_sqrt': true}", "['/schedule/decay_sqrt']", "[]"},
        {"'schedule': {'warmup_steps': 13}", "[]", "['long_warmup']"},
        {"'schedule': {'cosine': {'total_iterations': 1}}", "['/schedule/cosine/total_iterations']", "[]"},
        {"'schedule': {'cosine': {'t_cur': 12, 'eta_min': 2}}",
         "['/schedule/cosine/t_cur', '/schedule/cosine/eta_min']", "[]"},
        {"'schedule': {'cosine': {'period_multiplier': 2}}", "[]", "['no_restart']"},
        {"'schedule': {'cosine': {'period_multiplier': 2, 'autorestart': false}}",
         "['/schedule/cosine/period_multiplier']", "[]"},
        {"'regularization': {'weight_decay': {'variables': {'norm/moving_mean': {}}}}",
         "['/regularization/weight_decay/variables/norm~1moving_mean']", "[]"},
        {"'regularization': {'l2': 1, 'weight_decay': {'l2': 1}}", "[]", "['decay_scale', 'double_penalty']"},
        {"'regularization': {'weight_decay': {'variables': {'dense_1': {}}}}",
         "['/regularization/weight_decay/variables/dense_1']", "[]"},
        {"'regularization': {'weight_decay': {'scale': 'learning_rate', 'iterations': 5}}",
         "['/regularization/weight_decay/iterations']", "[]"},
        {"'optimizer': 'lbfgs', 'schedule': {'decay': 1}", "['/schedule']", "[]"},
        {"'optimizer': 'lbfgs', 'regularization': {'decouple': true}", "['/regularization/decouple']", "[]"},
        {"'optimizer': 'lbfgs', 'regularization': {'weight_decay': {'l1': 1}}", "['/regularization/weight_decay']",
         "[]"},
        {"'optimizer': 'lbfgs', 'regularization': {'proximal': {'mu': 0.1}}", "['/regularization/proximal']", "[]"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        ToyModel toy;
        toy_open(&toy, CASES[i].sections, ELEMENT_FLOAT32, 1);
        assert_each(toy.mistakes, "pointer", CASES[i].pointers);
        assert_each(toy.warnings, "code", CASES[i].warnings);
        toy_close(&toy);
    }
}

static void test_a_summary_gives_what_a_variable_really_gets(void **state) {
    (void)state;
    ToyModel toy;
    toy_open(&toy,
             "'optimizer': {'type': 'adamw', 'lr_multipliers': {'dense_1/': 0.5}}, "
             "'regularization': {'l1': 0.25, 'weight_decay': {'iterations': 16}}",
             ELEMENT_FLOAT32, 1);
    json_auto_t *row = json_object();
    recipe_describe(&toy.recipe, 0, row);
    assert_json(row,
                "{'lr_multiplier': 0.5, 'weight_decay': {'l1': 0, 'l2': 0.005}, 'penalty': {'l1': 0.25, 'l2': 0}}");
    toy_close(&toy);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_defaults_of_each_rule),
        cmocka_unit_test(test_restarts_step_by_step),
        cmocka_unit_test(test_the_last_step_that_a_job_may_have),
        cmocka_unit_test(test_settings_that_do_nothing_or_too_much),
        cmocka_unit_test(test_a_summary_gives_what_a_variable_really_gets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
