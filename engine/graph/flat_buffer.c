#include "engine/graph/flat_buffer.h"

#include "engine/base/state.h"
#include "engine/graph/binding.h"

FlatBuffer *flat_wrap(const Device *device, const VariableTable *table, void *elements, Error *error) {
    void *address = device->has_host_memory ? elements : device->allocate(device, variables_bytes(table), error);
    if (!address && !device->has_host_memory) return NULL;
    FlatBuffer *buffer = memory_alloc(1, sizeof *buffer);
    *buffer = (FlatBuffer){device, table, error, elements, address, .freshness = HOST_IS_NEWER};
    return buffer;
}

FlatBuffer *flat_create(const Device *device, const VariableTable *table, Error *error) {
    void *host = memory_map(variables_bytes(table), error);
    FlatBuffer *buffer = host ? flat_wrap(device, table, host, error) : NULL;
    if (!buffer) {
        memory_unmap(host, variables_bytes(table));
        return NULL;
    }
    buffer->owns_host = true;
    buffer->freshness = BOTH_ARE_CURRENT;
    return buffer;
}

void flat_free(FlatBuffer *buffer) {
    if (!buffer) return;
    if (buffer->address != buffer->host) buffer->device->release(buffer->address, variables_bytes(buffer->table));
    if (buffer->owns_host) memory_unmap(buffer->host, variables_bytes(buffer->table));
    free(buffer);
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
