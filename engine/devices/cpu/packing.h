/* Sequences of many lengths, with no work spent on their padding.
 *
 * A value of [steps, width] has room for the longest sequence in every row. Where no result can depend on the masked
 * steps, as in a transformer that ends in a masked mean, the CPU leaves out those at the end of each row, and *packs*
 * the rows that remain one after the other. The graph and the kernels know nothing of it: an op that treats each step
 * alone is given all the steps as one long row, and any other is called for each row, with that row's own length. */
#pragma once

#include "engine/devices/cpu/kernel_set.h"
#include "engine/graph/binding.h"

typedef struct Packing Packing;

/* In the executor's arena. NULL if the plan has nothing to pack. */
const Packing *packing_create(const Executor *executor);
/* Measures a chunk's rows, once the lane has loaded its inputs, and packs their ids. */
void packing_begin_chunk(const Packing *packing, int lane_number, int64_t rows);
/* Runs any op, whether its operands are packed or not. */
void packing_run(const Packing *packing, int lane, Kernel *kernel, Call *call);
/* The elements that a value has in the lane's chunk. */
int64_t packing_count(const Packing *packing, int lane, const Value *value, int64_t rows);
