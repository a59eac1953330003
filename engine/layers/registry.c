#include "engine/layers/registry.h"

#include "engine/base/memory.h"

#define AS_ENTRY(type) &(type),
static const LayerType *const TYPES[] = {EACH_LAYER_TYPE(AS_ENTRY)};

const Variant *layer_type_at(int index) {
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

const LayerType *layer_type_of(const json_t *config) {
    return (const LayerType *)variant_find(layer_type_at, json_text_at(config, "type"));
}

LayerCall layer_wrapped_call(const LayerCall *wrapper, const char *name, const Signal *input) {
    LayerCall call = *wrapper;
    call.config = json_object_get(wrapper->config, "layer");
    call.type = layer_type_of(call.config);
    call.name = name;
    call.is_frozen |= !json_flag_at(call.config, "trainable");
    call.inputs = input;
    return call;
}
