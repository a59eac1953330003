/* From a struct to JSON, by its field table. What is left out of the struct is left out of the JSON. */
#include "engine/spec/storage.h"

static json_t *encode(const Field *field, const char *place);

static const void *pointer_at(const char *place) {
    const void *pointer;
    memcpy(&pointer, place, sizeof pointer);
    return pointer;
}

static json_t *encode_value(const Field *field, const char *place) {
    if (field_is_optional(field) && !*(const bool *)(place + field_value_bytes(field))) return NULL;
    switch (field->type) {
    case FIELD_FLAG: return json_boolean(*(const bool *)place);
    case FIELD_INTEGER: return json_integer(*(const int64_t *)place);
    case FIELD_NUMBER: return json_real(*(const double *)place);
    default: return json_string(field->choices[*(const int *)place]);
    }
}

static json_t *encode_list(const Field *field, const char *place) {
    AnyList list;
    memcpy(&list, place, sizeof list);
    json_t *items = list.items ? json_array() : NULL;
    for (int64_t i = 0; list.items && i < list.count; i++)
        json_array_append_new(items, encode(field->fields, list.items + i * field->size));
    return items;
}

static json_t *encode_map(const Field *field, const char *place) {
    AnyMap map;
    memcpy(&map, place, sizeof map);
    json_t *members = map.items ? json_object() : NULL;
    for (int64_t i = 0; map.items && i < map.keys.count; i++)
        json_object_set_new(members, key_at(map.keys, i), encode(field->fields, map.items + i * field->size));
    return members;
}

static json_t *encode_either(const Field *field, const char *place) {
    json_t *value = NULL;
    for (const Field *option = field->fields; option->type && !value; option++)
        value = encode(option, place + option->offset);
    return value;
}

static json_t *encode(const Field *field, const char *place) {
    switch (field->type) {
    case FIELD_TEXT: return json_string(pointer_at(place));
    case FIELD_ANY: return json_incref((json_t *)pointer_at(place));
    case FIELD_LIST: return encode_list(field, place);
    case FIELD_MAP: return encode_map(field, place);
    case FIELD_SECTION:
    case FIELD_VARIANT: return field_encode(field, pointer_at(place));
    case FIELD_EITHER: return encode_either(field, place);
    default: return encode_value(field, place);
    }
}

json_t *field_encode(const Field *field, const void *decoded) {
    if (!decoded) return NULL;
    const Variant *variant = field->type == FIELD_VARIANT ? pointer_at(decoded) : NULL;
    json_t *object = variant ? json_pack("{s:s}", field->tag, variant->name) : json_object();
    for_each_field (member, variant ? variant->fields : field->fields)
        json_object_set_new(object, member->name, encode(member, (const char *)decoded + member->offset));
    return object;
}
