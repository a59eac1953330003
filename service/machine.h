/* The cores and the memory that this process may use: the machine's, within its CPU affinity and its control groups.
 *
 * `root` is put before /proc and /sys; it is "" outside tests. */
#pragma once

#include <stdint.h>

int64_t machine_cores(const char *root);
int64_t machine_memory_bytes(const char *root);
