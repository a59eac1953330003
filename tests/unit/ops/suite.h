/* The op cases and the edge cases as a test program, for any devices. */
#pragma once

#include "tests/unit/ops/check.h"

/* What to check on some devices. */
typedef void DeviceCheck(const void *subject, const Device *const *devices, int count);

typedef struct {
    const char *name;
    /* Calls the check with all its devices, at once or in turn. */
    void (*with_devices)(DeviceCheck *check, const void *subject);
    const OpCase *own_cases; /* beyond the common ones */
    size_t own_case_count;
} OpSuite;

/* Returns the number of failures. An argument such as "convolve*" picks cases. */
int op_suite_run(const OpSuite *suite, int argument_count, char **arguments);
