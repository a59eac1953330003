/* What this process really has: the machine's resources, less what its affinity and its control groups withhold.
 *
 * `root` is put before /proc and /sys; it is "" outside tests. */
#pragma once

#include <stdint.h>

int64_t machine_cores(const char *root);
int64_t machine_memory_bytes(const char *root);
