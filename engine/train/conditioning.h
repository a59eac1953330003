/* Measures a linear model's inputs, for the basis that L-BFGS searches in. */
#pragma once

#include "engine/train/learner.h"

/* Leaves the basis zeroed for a model that it does not suit. Its memory is the setup's. */
void conditioning_measure(const Learner *learner, Basis *basis);
