/* Holds devices against the reference. */
#pragma once

#include "engine/graph/device.h"
#include "tests/unit/ops/trial.h"

extern const OpCase OP_CASES[];
extern const size_t OP_CASE_COUNT;

/* Runs each trial of the case on each device in each floating type: on one lane, on three, and in chunks. It fails the
 * test unless the result, the loss and the moved statistics are the reference's, and the gradients its finite
 * differences. */
void check_op_case(const OpCase *op_case, const Device *const *devices, int device_count);

typedef struct {
    const Device *device;
    double rounding; /* the most that it may change a number, as a share of that */
} RoundingDevice;

/* The same in float32 alone, for devices that round more than that does. */
void check_rounded_op_case(const OpCase *op_case, const RoundingDevice *devices, int device_count);
