#include "tests/unit/ops/suite.h"

#include "tests/unit/ops/edges.h"
#include "tests/unit/unit.h"

typedef struct {
    const OpSuite *suite;
    DeviceCheck *check;
    const void *subject;
} SuiteTest;

static void check_op(const void *op_case, const Device *const *devices, int count) {
    check_op_case(op_case, devices, count);
}

static void check_edge(const void *edge_case, const Device *const *devices, int count) {
    for (int i = 0; i < count; i++)
        for (ElementType type = ELEMENT_FLOAT32; type <= ELEMENT_FLOAT64; type++)
            check_edge_case(edge_case, devices[i], type);
}

static void run_suite_test(void **state) {
    const SuiteTest *test = *state;
    test->suite->with_devices(test->check, test->subject);
}

int op_suite_run(const OpSuite *suite, int argument_count, char **arguments) {
    if (argument_count > 1) cmocka_set_test_filter(arguments[1]);
    size_t op_count = OP_CASE_COUNT + suite->own_case_count, count = op_count + EDGE_CASE_COUNT;
    struct CMUnitTest *tests = memory_alloc(count, sizeof *tests);
    SuiteTest *states = memory_alloc(count, sizeof *states);
    for (size_t i = 0; i < op_count; i++) {
        const OpCase *op_case = i < OP_CASE_COUNT ? &OP_CASES[i] : &suite->own_cases[i - OP_CASE_COUNT];
        states[i] = (SuiteTest){suite, check_op, op_case};
        tests[i] = (struct CMUnitTest){op_case->name, run_suite_test, .initial_state = &states[i]};
    }
    for (size_t i = op_count; i < count; i++) {
        states[i] = (SuiteTest){suite, check_edge, &EDGE_CASES[i - op_count]};
        tests[i] = (struct CMUnitTest){EDGE_CASES[i - op_count].name, run_suite_test, .initial_state = &states[i]};
    }
    int failures = _cmocka_run_group_tests(suite->name, tests, count, NULL, NULL);
    free(states);
    free(tests);
    return failures;
}
