/* What a job may be when it is shared out: among ranks, or among the parties of a federation. */
#pragma once

#include "engine/setup/setup.h"

extern const Field DISTRIBUTED_FIELDS[];

/* First of all: sets the ranks and, for a job that is shared out, the device. False if it has no data to open. */
bool sharing_check_spec(Setup *setup);
/* Part of that, for a model or a sequence that comes later from init.from. */
void sharing_check_model(Setup *setup);
/* The ranks that share one machine's cores and memory. */
int64_t sharing_ranks_on_machine(const Setup *setup);
