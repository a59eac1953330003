/* Whole steps on the GPU, from the rows to the new variables, in bursts that the host waits for only at their end.
 *
 * The variables and the rule's state go to the GPU with the first step, and the host's are stale until it is asked to
 * hand them back. How steps are cut into bursts changes no bit. */
#pragma once

#include "engine/devices/cuda/module.h"
#include "engine/optim/optimizer.h"

typedef struct Stepper Stepper;

enum { MOST_BURST_STEPS = 1024 };

/* It borrows them all. A weight beyond the limit counts as divergence, as does any variable that is not finite. */
Stepper *stepper_create(Runner *runner, const Recipe *recipe, RuleBuffers buffers, double weight_limit);
void stepper_free(Stepper *stepper);

void stepper_add(Stepper *stepper, const Pass *pass, StepOrder order);

typedef struct {
    StepOrder order;
    GpuOutcome outcome;
} TakenStep;

/* Ends the burst, and returns its steps; NULL after a fault, which sets the runner's error. No step after one that
 * diverged has moved anything, nor has that one if its loss is not finite. */
const TakenStep *stepper_finish(Stepper *stepper);

typedef enum { VARIABLES_ONLY, WITH_RULE_STATE } Handback;

/* The host may then read and change them. False after a fault. */
bool stepper_hand_back(Stepper *stepper, Handback what);
