/* How decode.c and encode.c see a member whose type they know only from its row. */
#pragma once

#include "engine/spec/fields.h"

typedef LIST_OF(char) AnyList;
typedef MAP_OF(char) AnyMap;

/* Of a flag, a number or a choice. An optional one is longer, and has `is_set` right after its value. */
static inline size_t field_value_bytes(const Field *field) {
    if (field->type == FIELD_FLAG) return sizeof(bool);
    return field->type == FIELD_CHOICE ? sizeof(int) : sizeof(int64_t);
}

static inline bool field_is_optional(const Field *field) {
    return field->size > field_value_bytes(field);
}
