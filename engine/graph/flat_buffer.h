/* One number for each element of a model's variables, in the layout of its VariableTable: the variables themselves,
 * their gradient, or a part of the optimizer's state.
 *
 * The elements live on a device. The host has a copy, which is brought up to date only when the host asks for it, and
 * goes back only if the host has written to it. So weights stay on a GPU from step to step, and code that needs them
 * now and then need not know where they are. */
#pragma once

#include "engine/graph/device.h"

typedef struct FlatBuffer FlatBuffer;
typedef struct State State;

/* Zeros. The table and the error must outlive the arena: if the device fails later on, it sets this same error, and
 * what the host reads is then out of date. */
FlatBuffer *flat_create(const Device *device, const VariableTable *table, Arena *arena, Error *error);
/* Borrows elements of the host's. On the CPU it copies nothing, and any number of buffers may read the same ones. */
FlatBuffer *flat_wrap(const Device *device, const VariableTable *table, void *elements, Arena *arena, Error *error);
/* Promises that its elements never change again, which executors that are made from now on may rely on. */
void flat_freeze(FlatBuffer *buffer);

/* The host's copy, to read or to change. The pointer is good until an executor or flat_copy next uses the buffer. */
const void *flat_read(FlatBuffer *buffer);
void *flat_write(FlatBuffer *buffer);
/* Between two buffers of one device, without the host. */
void flat_copy(FlatBuffer *to, FlatBuffer *from);
/* The sums for each variable of the total of some buffers, worked out where they are. `origin` may be NULL, and then
 * nothing has moved. Only the CPU takes more than one term. */
void flat_measure(FlatBuffer *const *terms, int term_count, FlatBuffer *origin, VariableSums *sums);
/* Makes it a part of every checkpoint. A NULL buffer, whose creation has failed, is left out. */
void flat_join_state(FlatBuffer *buffer, State *state, const char *name);
