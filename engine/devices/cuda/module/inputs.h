/* How rows reach the GPU: from a copy of their source that it keeps, or else through the staging buffer with each
 * chunk. Both hold the elements as the source does, so the bits do not depend on which it is. */
#pragma once

#include "engine/devices/cuda/module/context.h"

/* The GPU's copy of one of the host's arrays. Executors that read the same array share it. */
struct ResidentArray {
    const void *original;
    int64_t bytes;
    GpuMemory<void> memory;
};

/* One of a plan's inputs. */
struct InputBinding {
    const Value *value;
    void *destination;
    const Source *kept; /* the host's source of which `copy` is the GPU's; NULL if there is none */
    Source copy;
    std::vector<std::shared_ptr<ResidentArray>> arrays; /* that the copy points to */
};

/* Copies the input's source to the GPU, if that leaves `spare_bytes` free. With no rows it only drops the old copy.
 * The caller holds the ExclusiveLock until it has synchronized. */
void input_keep(GpuContext &context, InputBinding &input, const Source *feed, int64_t rows, int64_t spare_bytes);
/* The room that inputs_stage takes in the staging buffer. */
int64_t inputs_staged_bytes(const std::vector<InputBinding> &inputs, const Source *feed, RowSet rows);
/* Describes these rows of each input in the staging buffer, with the rows themselves unless the GPU keeps them. */
const GpuInput *inputs_stage(GpuContext &context, const std::vector<InputBinding> &inputs, const Source *feed,
                             RowSet rows);
