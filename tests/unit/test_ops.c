/* Every op case and edge case, on every set of CPU kernels that this processor runs. */
#include "engine/devices/cpu/cpu.h"
#include "tests/unit/ops/suite.h"

static void with_cpu_backends(BackendCheck *check, const void *subject) {
    const Backend *backends[2 * CPU_KERNEL_SETS];
    int count = 0;
    for (CpuKernelSet set = CPU_PORTABLE; set < CPU_KERNEL_SETS; set++) {
        if (!cpu_backend_with(set, ELEMENT_FLOAT32)) continue;
        backends[count++] = cpu_backend_with(set, ELEMENT_FLOAT64);
        backends[count++] = cpu_backend_with(set, ELEMENT_FLOAT32);
    }
    check(subject, backends, count);
}

int main(int argument_count, char **arguments) {
    cpu_start();
    return op_suite_run(&(OpSuite){"ops", with_cpu_backends}, argument_count, arguments);
}
