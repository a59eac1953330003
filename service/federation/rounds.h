/* The coordinator of a federated job: FedAvg (McMahan et al., 2017), over an ordinary fit for each party. */
#pragma once

#include "engine/fit.h"

extern const Coordinator FEDERATION;
