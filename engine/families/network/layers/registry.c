#include "engine/families/network/layers/registry.h"

#include "engine/base/memory.h"

#define AS_ENTRY(type) &(type),
static const LayerType *const TYPES[] = {EACH_LAYER_TYPE(AS_ENTRY)};

static const Variant *layer_type_at(int index) {
    return index < (int)COUNT_OF(TYPES) ? &TYPES[index]->variant : NULL;
}

const Variant *recurrent_layer_type_at(int index) {
    for (size_t i = 0; i < COUNT_OF(TYPES); i++)
        if (TYPES[i]->is_recurrent && index-- == 0) return &TYPES[i]->variant;
    return NULL;
}

const Variant *plain_layer_type_at(int index) {
    for (size_t i = 0; i < COUNT_OF(TYPES); i++)
        if (TYPES[i] != &INPUT_LAYER && !TYPES[i]->merges && !TYPES[i]->is_wrapper && index-- == 0)
            return &TYPES[i]->variant;
    return NULL;
}

static const Field REUSE_FIELDS[] = {
    {FIELD(LayerSpec, reuse), REQUIRED, "An earlier layer, which is called again with the same variables.", SHORT_NAME},
    {FIELD(LayerSpec, name), NULL, "What later layers call the result.", SHORT_NAME},
    {LIST(LayerSpec, inputs), NULL, "The layers that it reads; by default the one before it.",
     BETWEEN(1, MOST_LAYER_INPUTS), .fields = TABLE({ITEM(const char *), SHORT_NAME})},
    {0},
};

const Field LAYER_ITEM[] = {
    {VARIANT_ITEM(LayerSpec), .variants = layer_type_at, .tag = "type", .fields = REUSE_FIELDS},
    {0},
};

LayerSpec *layer_spec_new(const char *type, Arena *arena) {
    return field_defaults(LAYER_ITEM, variant_find(layer_type_at, type), arena);
}

LayerCall layer_wrapped_call(const LayerCall *wrapper, const char *name, const Signal *input) {
    LayerCall call = *wrapper;
    call.config = wrapper->config->layer;
    call.type = call.config->type;
    call.name = name;
    call.is_frozen |= !call.config->trainable;
    call.inputs = input;
    return call;
}
