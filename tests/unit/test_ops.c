/* Every op case and edge case, on every set of CPU kernels that this processor runs. */
#include "engine/devices/cpu/cpu.h"
#include "tests/unit/ops/suite.h"

static void with_cpu_devices(DeviceCheck *check, const void *subject) {
    const Device *devices[CPU_INSTRUCTION_SETS];
    int count = 0;
    for (InstructionSet set = CPU_PORTABLE; set < CPU_INSTRUCTION_SETS; set++)
        if (cpu_device_with(set)) devices[count++] = cpu_device_with(set);
    check(subject, devices, count);
}

int main(int argument_count, char **arguments) {
    cpu_start();
    return op_suite_run(&(OpSuite){"ops", with_cpu_devices}, argument_count, arguments);
}
