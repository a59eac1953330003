/* The coordinator of a federated job: FedAvg (McMahan et al., 2017), over an ordinary fit for each party. */
#pragma once

#include "engine/fit.h"

extern const Coordinator FEDERATION;

/* Of the sum that a party sends first after each round. */
#define ROUND_SUBJECT "losses and lengths of updates"
