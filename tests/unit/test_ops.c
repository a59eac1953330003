/* Every op case, on every set of CPU kernels that this processor runs. An argument such as "convolve*" picks cases. */
#include "engine/cpu/cpu.h"
#include "tests/unit/ops/check.h"
#include "tests/unit/unit.h"

static void case_matches_the_reference(void **state) {
    const Backend *backends[2 * CPU_KERNEL_SETS];
    int count = 0;
    for (CpuKernelSet set = CPU_PORTABLE; set < CPU_KERNEL_SETS; set++) {
        if (!cpu_backend_with(set, ELEMENT_FLOAT32)) continue;
        backends[count++] = cpu_backend_with(set, ELEMENT_FLOAT64);
        backends[count++] = cpu_backend_with(set, ELEMENT_FLOAT32);
    }
    check_op_case(*state, backends, count);
}

int main(int argument_count, char **arguments) {
    cpu_start();
    if (argument_count > 1) cmocka_set_test_filter(arguments[1]);
    struct CMUnitTest *tests = memory_alloc(OP_CASE_COUNT, sizeof *tests);
    for (size_t i = 0; i < OP_CASE_COUNT; i++)
        tests[i] =
            (struct CMUnitTest){OP_CASES[i].name, case_matches_the_reference, .initial_state = (void *)&OP_CASES[i]};
    int failures = _cmocka_run_group_tests("ops", tests, OP_CASE_COUNT, NULL, NULL);
    free(tests);
    return failures;
}
