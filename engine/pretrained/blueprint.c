#include "engine/pretrained/blueprint.h"

#include "engine/base/memory.h"

#include <stdarg.h>

/* A null is how Python leaves a setting out. */
static const json_t *setting_of(const Blueprint *blueprint, const char *key) {
    const json_t *value = json_object_get(blueprint->config, key);
    return json_is_null(value) ? NULL : value;
}

int64_t config_size(const Blueprint *blueprint, const char *key, int64_t fallback, int64_t most) {
    int64_t size = setting_of(blueprint, key) ? json_integer_at(blueprint->config, key) : fallback;
    if (size >= 1 && size <= most) return size;
    blueprint_refuse(blueprint, "config.json needs \"%s\", a whole number from 1 to %lld", key, (long long)most);
    return 1;
}

double config_number(const Blueprint *blueprint, const char *key, double fallback) {
    const json_t *value = setting_of(blueprint, key);
    if (value && !json_is_number(value)) blueprint_refuse(blueprint, "\"%s\" in config.json must be a number", key);
    return value ? json_number_value(value) : fallback;
}

const char *config_activation(const Blueprint *blueprint, const char *key, const char *fallback) {
    const char *name = setting_of(blueprint, key) ? json_text_at(blueprint->config, key) : fallback;
    if (text_equals(name, "swish")) return "silu";
    if (text_equals(name, "gelu") || text_equals(name, "relu") || text_equals(name, "silu")) return name;
    blueprint_refuse(blueprint, "\"%s\" in config.json is \"%.40s\", and only gelu, relu and silu are supported", key,
                     name ? name : "");
    return fallback;
}

void config_require(const Blueprint *blueprint, const char *key, const char *json) {
    json_auto_t *wanted = json_loads(json, JSON_DECODE_ANY, NULL);
    if (setting_of(blueprint, key) && !json_equal(setting_of(blueprint, key), wanted))
        blueprint_refuse(blueprint, "\"%s\" in config.json is supported only as %s", key, json);
}

const Tensor *blueprint_find(const Blueprint *blueprint, const char *name) {
    int64_t index = name_map_find(&blueprint->tensor_by_name, name);
    return index >= 0 ? ARENA_COPY(blueprint->arena, &blueprint->tensors[index]) : NULL;
}

const Tensor *blueprint_require(const Blueprint *blueprint, const char *name, int rank, int64_t width) {
    const Tensor *tensor = blueprint_find(blueprint, name);
    if (!tensor)
        blueprint_refuse(blueprint, "the weights lack \"%s\", which config.json calls for", name);
    else if (tensor->shape.rank != rank || shape_count(tensor->shape) == 0 ||
             (width && shape_last(tensor->shape) != width))
        blueprint_refuse(blueprint, "\"%s\" is %s, which does not fit config.json", name,
                         shape_text(tensor->shape).text);
    return blueprint_has_failed(blueprint) ? NULL : tensor;
}

float *blueprint_provide(Blueprint *blueprint, const char *name, Shape shape) {
    float *elements = arena_try_alloc(blueprint->arena, shape_count(shape), sizeof *elements, blueprint->folder->error);
    if (!elements) return NULL;
    *name_map_slot(&blueprint->tensor_by_name, blueprint->arena, name) = blueprint->tensor_count;
    *ARENA_PUSH(blueprint->arena, blueprint->tensors, blueprint->tensor_count) =
        (Tensor){name, TENSOR_FLOAT32, shape, (const char *)elements};
    return elements;
}

const char *blueprint_add(Blueprint *blueprint, const char *type, const char *name, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    json_t *layer = json_pack("{s:s, s:s}", "type", type, "name", name);
    json_object_update_new(layer, json_vpack_ex(NULL, 0, format, arguments));
    va_end(arguments);
    json_array_append_new(blueprint->layers, layer);
    return name;
}

static json_t *last_layer(const Blueprint *blueprint) {
    return json_array_get(blueprint->layers, json_array_size(blueprint->layers) - 1);
}

void blueprint_connect(Blueprint *blueprint, const char *first, const char *second) {
    json_object_set_new(last_layer(blueprint), "inputs", json_pack("[s, s*]", first, second));
}

const char *blueprint_last_layer(const Blueprint *blueprint) {
    return json_text_at(last_layer(blueprint), "name");
}

const char *blueprint_name(const Blueprint *blueprint, const char *module, const char *part) {
    return arena_format(blueprint->arena, "%s.%s", module, part);
}
