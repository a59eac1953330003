/* What a GPU makes of an executor: a CUDA graph for each size of chunk, and a queue of the chunks to launch.
 *
 * The host stays well ahead of the GPU. It writes each chunk's arguments into the staging buffer, sends many at once,
 * and launches their graphs. It waits only when that buffer is full, or it needs an answer. */
#pragma once

#include "engine/devices/cuda/module/context.h"

/* Sets the functions of the table that take an executor. */
void program_fill_table(Device &device);
/* Launches all that is queued, and waits for it. False after a fault. */
bool program_synchronize(GpuContext &context, Error *error);
