/* JSON Schema (2020-12) from field tables. */
#include "engine/spec/fields.h"

static void set_bounds(json_t *schema, const Field *field, const char *low, const char *high) {
    if (field->minimum > -UNBOUNDED)
        json_object_set_new(schema, field->above_minimum ? "exclusiveMinimum" : low, json_real(field->minimum));
    if (field->maximum < UNBOUNDED)
        json_object_set_new(schema, field->below_maximum ? "exclusiveMaximum" : high, json_real(field->maximum));
}

static json_t *object_schema(const Field *field, const Variant *variant) {
    json_t *properties = json_object(), *required = json_array();
    if (variant->name) json_object_set_new(properties, field->tag, json_pack("{s:s}", "const", variant->name));
    if (variant->name && !text_equals(variant->name, field->default_variant))
        json_array_append_new(required, json_string(field->tag));
    for_each_field (member, variant->fields) {
        json_object_set_new(properties, member->name, field_schema(member));
        if (member->fallback == REQUIRED) json_array_append_new(required, json_string(member->name));
    }
    return json_pack("{s:s, s:s*, s:o, s:o, s:b}", "type", "object", "description", variant->description, "properties",
                     properties, "required", required, "additionalProperties", false);
}

static json_t *variant_schema(const Field *field) {
    json_t *options = json_array(), *bare_names = json_array();
    for (int i = 0; field->variants(i); i++) {
        json_t *option = object_schema(field, field->variants(i));
        if (json_array_size(json_object_get(option, "required")) <= 1)
            json_array_append_new(bare_names, json_string(field->variants(i)->name));
        json_array_append_new(options, option);
    }
    if (field->fields) json_array_append_new(options, object_schema(field, &(Variant){.fields = field->fields}));
    if (json_array_size(bare_names))
        json_array_append_new(options, json_pack("{s:s, s:O}", "type", "string", "enum", bare_names));
    json_decref(bare_names);
    return json_pack("{s:o}", "anyOf", options);
}

static json_t *type_schema(const Field *field) {
    json_auto_t *list = json_array();
    switch (field->type) {
    case FIELD_FLAG: return json_pack("{s:s}", "type", "boolean");
    case FIELD_INTEGER: return json_pack("{s:s}", "type", "integer");
    case FIELD_NUMBER: return json_pack("{s:s}", "type", "number");
    case FIELD_TEXT: return json_pack("{s:s}", "type", "string");
    case FIELD_CHOICE:
        for (int i = 0; field->choices[i]; i++)
            json_array_append_new(list, json_string(field->choices[i]));
        return json_pack("{s:s, s:O}", "type", "string", "enum", list);
    case FIELD_LIST: return json_pack("{s:s, s:o}", "type", "array", "items", field_schema(field->fields));
    case FIELD_MAP:
        return json_pack("{s:s, s:o}", "type", "object", "additionalProperties", field_schema(field->fields));
    case FIELD_SECTION: return object_schema(field, &(Variant){.fields = field->fields});
    case FIELD_VARIANT: return variant_schema(field);
    case FIELD_EITHER:
        for (const Field *option = field->fields; option->type; option++)
            json_array_append_new(list, field_schema(option));
        return json_pack("{s:O}", "anyOf", list);
    default: return json_object();
    }
}

json_t *field_schema(const Field *field) {
    json_t *schema = type_schema(field);
    if (field->type == FIELD_INTEGER || field->type == FIELD_NUMBER) set_bounds(schema, field, "minimum", "maximum");
    if (field->type == FIELD_TEXT) set_bounds(schema, field, "minLength", "maxLength");
    if (field->type == FIELD_LIST) set_bounds(schema, field, "minItems", "maxItems");
    if (field->description) json_object_set_new(schema, "description", json_string(field->description));
    if (field->fallback && field->fallback != REQUIRED)
        json_object_set_new(schema, "default", json_loads(field->fallback, JSON_DECODE_ANY, NULL));
    return schema;
}
