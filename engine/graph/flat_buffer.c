#include "engine/graph/flat_buffer.h"

#include "engine/base/memory.h"
#include "engine/base/state.h"
#include "engine/base/vectors.h"
#include "engine/graph/binding.h"

#include <assert.h>

static void release_buffer(void *resource) {
    const FlatBuffer *buffer = resource;
    buffer->device->release(buffer->address, variables_bytes(buffer->table));
}

FlatBuffer *flat_wrap(const Device *device, const VariableTable *table, void *elements, Arena *arena, Error *error) {
    FlatBuffer *buffer = ARENA_NEW(arena, FlatBuffer);
    *buffer = (FlatBuffer){device, table, error, elements, elements, HOST_IS_NEWER};
    if (device->has_host_memory) return buffer;
    buffer->address = device->allocate(device, variables_bytes(table), error);
    arena_defer(arena, release_buffer, buffer);
    return buffer->address ? buffer : NULL;
}

FlatBuffer *flat_create(const Device *device, const VariableTable *table, Arena *arena, Error *error) {
    void *host = arena_map(arena, variables_bytes(table), error);
    FlatBuffer *buffer = host ? flat_wrap(device, table, host, arena, error) : NULL;
    if (buffer) buffer->freshness = BOTH_ARE_CURRENT;
    return buffer;
}

static void transfer(const FlatBuffer *buffer, void *to, const void *from, CopyKind kind) {
    if (to != from) buffer->device->copy(buffer->device, to, from, variables_bytes(buffer->table), kind, buffer->error);
}

static void bring_to_host(FlatBuffer *buffer, const LaneOrder *order) {
    if (buffer->freshness == DEVICE_IS_NEWER) {
        transfer(buffer, buffer->host, buffer->address, DEVICE_TO_HOST);
        buffer->freshness = BOTH_ARE_CURRENT;
    }
    if (buffer->order == order) return;
    if (buffer->order) split_reorder(buffer->order, AS_DECLARED, buffer->host);
    if (order) split_reorder(order, BY_LANE, buffer->host);
    buffer->order = order;
    buffer->freshness = HOST_IS_NEWER;
}

void flat_freeze(FlatBuffer *buffer) {
    buffer->is_frozen = true;
}

const void *flat_read(FlatBuffer *buffer) {
    bring_to_host(buffer, NULL);
    return buffer->host;
}

void *flat_write(FlatBuffer *buffer) {
    bring_to_host(buffer, NULL);
    buffer->freshness = HOST_IS_NEWER;
    buffer->version++;
    return buffer->host;
}

void flat_use(FlatBuffer *buffer, const LaneOrder *order, DeviceAccess access) {
    if (buffer->order != order) bring_to_host(buffer, order);
    if (buffer->freshness == HOST_IS_NEWER) {
        transfer(buffer, buffer->address, buffer->host, HOST_TO_DEVICE);
        buffer->freshness = BOTH_ARE_CURRENT;
    }
    if (access == DEVICE_WRITES) buffer->freshness = DEVICE_IS_NEWER;
}

void flat_copy(FlatBuffer *to, FlatBuffer *from) {
    flat_use(from, NULL, DEVICE_READS);
    transfer(to, to->address, from->address, DEVICE_TO_DEVICE);
    to->order = NULL;
    to->freshness = DEVICE_IS_NEWER;
    to->version++;
}

/* So many elements at a time are widened to float64, in loops that vectorise. */
enum { MEASURED_BLOCK = 512 };

/* sums += the buffer's elements from `first` on */
static void add_widened(const FlatBuffer *buffer, int64_t first, int64_t count, double *sums) {
    if (buffer->table->type == ELEMENT_FLOAT64) {
        vector_add_scaled(sums, (const double *)buffer->host + first, 1, count);
        return;
    }
    const float *elements = (const float *)buffer->host + first;
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        sums[i] += elements[i];
}

static void measure_block(const double *values, const double *origins, int64_t count, VariableSums *sums) {
    double squares = 0, squared_moves = 0, zeros = 0;
#pragma omp simd reduction(+ : squares, squared_moves, zeros) simdlen(4)
    for (int64_t i = 0; i < count; i++) {
        squares += values[i] * values[i];
        squared_moves += (values[i] - origins[i]) * (values[i] - origins[i]);
        zeros += values[i] == 0 ? 1.0 : 0.0;
    }
    sums->squares += squares;
    sums->squared_moves += squared_moves;
    sums->zeros += zeros;
}

static void measure_on_host(FlatBuffer *const *terms, int term_count, FlatBuffer *origin, VariableSums *sums) {
    const VariableTable *table = terms[0]->table;
    for (int term = 0; term < term_count; term++)
        flat_read(terms[term]);
    if (origin) flat_read(origin);
    for (const Variable *variable = table->items; variable < table->items + table->count; variable++, sums++) {
        *sums = (VariableSums){0};
        for (int64_t first = variable->offset, end = first + variable->count; first < end; first += MEASURED_BLOCK) {
            int64_t count = size_min(MEASURED_BLOCK, end - first);
            double values[MEASURED_BLOCK] = {0}, origins[MEASURED_BLOCK] = {0};
            for (int term = 0; term < term_count; term++)
                add_widened(terms[term], first, count, values);
            if (origin) add_widened(origin, first, count, origins);
            measure_block(values, origin ? origins : values, count, sums);
        }
    }
}

void flat_measure(FlatBuffer *const *terms, int term_count, FlatBuffer *origin, VariableSums *sums) {
    FlatBuffer *buffer = terms[0];
    if (buffer->device->has_host_memory) {
        measure_on_host(terms, term_count, origin, sums);
        return;
    }
    assert(term_count == 1);
    flat_use(buffer, NULL, DEVICE_READS);
    if (origin) flat_use(origin, NULL, DEVICE_READS);
    buffer->device->measure(buffer->device, buffer->table, buffer->address, flat_address(origin), sums, buffer->error);
}

static void fetch_for_state(void *buffer, StateAccess access) {
    if (access == STATE_TO_WRITE)
        flat_write(buffer);
    else
        flat_read(buffer);
}

void flat_join_state(FlatBuffer *buffer, State *state, const char *name) {
    if (!buffer) return;
    state_add_reals(state, name, buffer->table->type, buffer->host, buffer->table->size);
    state->entries[state->count - 1].fetch = fetch_for_state;
    state->entries[state->count - 1].owner = buffer;
}
