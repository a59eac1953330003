#pragma once

#include "engine/families/network/network.h"

/* Measures a linear model's inputs, for the basis that L-BFGS searches in. It is zeroed if the kernel is frozen. */
Basis conditioning_measure(const Fit *fit, double l2);
