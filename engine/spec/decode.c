/* From JSON to a struct, by its field table. */
#include "engine/base/memory.h"
#include "engine/spec/storage.h"

#include <assert.h>
#include <math.h>

typedef struct {
    Arena *arena;
    json_t *mistakes;
} Decoder;

/* It writes to `place` only if it succeeds. */
static bool decode(Decoder decoder, const Field *field, const json_t *value, const char *pointer, char *place);

static bool takes_json_type(const Field *field, const json_t *value) {
    switch (field->type) {
    case FIELD_FLAG: return json_is_boolean(value);
    case FIELD_INTEGER: return json_is_number(value) && json_number_value(value) == floor(json_number_value(value));
    case FIELD_NUMBER: return json_is_number(value);
    case FIELD_TEXT:
    case FIELD_CHOICE: return json_is_string(value);
    case FIELD_LIST: return json_is_array(value);
    case FIELD_MAP:
    case FIELD_SECTION: return json_is_object(value);
    case FIELD_VARIANT: return json_is_object(value) || json_is_string(value);
    default: return true;
    }
}

static void describe_type(const Field *field, Buffer *text) {
    static const char *const NAMES[] = {
        [FIELD_FLAG] = "true or false", [FIELD_INTEGER] = "a whole number",
        [FIELD_NUMBER] = "a number",    [FIELD_TEXT] = "a text",
        [FIELD_LIST] = "a list",        [FIELD_MAP] = "an object",
        [FIELD_SECTION] = "an object",  [FIELD_VARIANT] = "an object",
    };
    if (field->type == FIELD_EITHER) {
        for (const Field *option = field->fields; option->type; option++) {
            if (option > field->fields) buffer_append_text(text, " or ");
            describe_type(option, text);
        }
    } else if (field->type == FIELD_CHOICE) {
        for (int i = 0; field->choices[i]; i++) {
            if (i > 0) buffer_append_text(text, field->choices[i + 1] ? ", " : " or ");
            buffer_format(text, "\"%s\"", field->choices[i]);
        }
    } else {
        buffer_append_text(text, NAMES[field->type]);
    }
}

static bool refuse_type(const Field *field, const json_t *value, const char *pointer, json_t *mistakes) {
    SCOPED_BUFFER expected = {.limit = 512};
    describe_type(field, &expected);
    bool is_container = json_is_array(value) || json_is_object(value);
    SCOPED char *found =
        is_container ? memory_copy_text(json_is_array(value) ? "a list" : "an object") : json_to_text(value);
    mistake_add(mistakes, pointer, "must be %s, not %.80s", buffer_text(&expected), found);
    return false;
}

/* `verb` and `unit` make a sentence of a bound: "must have at most 3 items". */
static bool is_in_bounds(const Field *field, double amount, const char *verb, const char *unit, const char *pointer,
                         json_t *mistakes) {
    bool is_low = amount < field->minimum || (field->above_minimum && amount == field->minimum);
    bool is_high = amount > field->maximum || (field->below_maximum && amount == field->maximum);
    if (!is_low && !is_high) return true;
    const char *relation = field->below_maximum ? "less than" : "at most";
    if (is_low) relation = field->above_minimum ? "more than" : "at least";
    return mistake_add(mistakes, pointer, "must %s %s %s%s, not %s", verb, relation,
                       text_from_double(is_low ? field->minimum : field->maximum).text, unit,
                       text_from_double(amount).text);
}

static bool store(const Field *field, const void *value, char *place) {
    memcpy(place, value, field_value_bytes(field));
    if (field_is_optional(field)) *(bool *)(place + field_value_bytes(field)) = true;
    return true;
}

static bool store_pointer(const void *pointer, char *place) {
    if (pointer) memcpy(place, &pointer, sizeof pointer);
    return pointer != NULL;
}

static bool decode_number(Decoder decoder, const Field *field, const json_t *value, const char *pointer, char *place) {
    double number = json_number_value(value);
    if (!is_in_bounds(field, number, "be", "", pointer, decoder.mistakes)) return false;
    if (field->type == FIELD_NUMBER) return store(field, &number, place);
    return store(field, &(int64_t){json_is_integer(value) ? json_integer_value(value) : (int64_t)number}, place);
}

static bool decode_choice(Decoder decoder, const Field *field, const json_t *value, const char *pointer, char *place) {
    Suggestion suggestion = {.word = json_string_value(value)};
    int index = choice_index(field->choices, suggestion.word);
    if (index >= 0) return store(field, &index, place);
    for (int i = 0; field->choices[i]; i++)
        suggestion_offer(&suggestion, field->choices[i]);
    return mistake_add_unknown(decoder.mistakes, pointer, "choice", suggestion);
}

static bool decode_list(Decoder decoder, const Field *field, const json_t *value, const char *pointer, char *place) {
    size_t count = json_array_size(value);
    if (!is_in_bounds(field, (double)count, "have", " item(s)", pointer, decoder.mistakes)) return false;
    AnyList list = {arena_alloc(decoder.arena, count, field->size), (int64_t)count};
    bool is_whole = true;
    for (size_t i = 0; i < count; i++)
        is_whole &= decode(decoder, field->fields, json_array_get(value, i), pointer_to_item(pointer, i).text,
                           list.items + i * field->size);
    if (is_whole) memcpy(place, &list, sizeof list);
    return is_whole;
}

static bool decode_map(Decoder decoder, const Field *field, const json_t *value, const char *pointer, char *place) {
    AnyMap map = {arena_alloc(decoder.arena, json_object_size(value), field->size)};
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)value, key, member)
        if (decode(decoder, field->fields, member, pointer_to_member(pointer, key).text,
                   map.items + map.keys.count * field->size))
            name_map_add(&map.keys, decoder.arena, key, map.keys.count);
    memcpy(place, &map, sizeof map);
    return true;
}

static const char *variant_with(VariantAt *variants, const char *key) {
    for (int i = 0; variants(i); i++)
        if (field_find(variants(i)->fields, key)) return variants(i)->name;
    return NULL;
}

/* The one member of the table that has this key among its own; NULL if none does, or several. */
static const char *member_with(const Field *table, const char *key) {
    const char *found = NULL;
    for_each_field (member, table) {
        bool has_key = member->type == FIELD_SECTION ? field_find(member->fields, key) != NULL
                                                     : member->variants && variant_with(member->variants, key);
        if (has_key && found) return NULL;
        if (has_key) found = member->name;
    }
    return found;
}

static void refuse_unknown_key(const char *tag, const Field *table, const char *key, const char *pointer,
                               json_t *mistakes) {
    Suggestion suggestion = {.word = key};
    if (tag) suggestion_offer(&suggestion, tag);
    for_each_field (member, table)
        suggestion_offer(&suggestion, member->name);
    mistake_add_unknown(mistakes, pointer, "field", suggestion);
}

/* A key that another variant has, or a section within, is more likely misplaced than misspelt. */
static void refuse_key(const Field *field, const Variant *variant, const char *key, const char *pointer,
                       json_t *mistakes) {
    const char *sibling = variant->name ? variant_with(field->variants, key) : NULL;
    const char *section = member_with(variant->fields, key);
    if (section)
        mistake_add(mistakes, pointer, "\"%s\" belongs in \"%s\"", key, section);
    else if (sibling)
        mistake_add(mistakes, pointer, "\"%s\" would do nothing: it is a field of %s, not of %s", key, sibling,
                    variant->name);
    else
        refuse_unknown_key(field->tag, variant->fields, key, pointer, mistakes);
}

static char *new_struct(Arena *arena, const Field *field, const Variant *variant) {
    char *decoded = arena_alloc(arena, 1, variant->size ? variant->size : field->size);
    if (variant->name) store_pointer(variant, decoded);
    return decoded;
}

static void set_default(Arena *arena, const Field *member, char *decoded) {
    if (!member->fallback || member->fallback == REQUIRED || member->stays_unset) return;
    json_auto_t *value = json_loads(member->fallback, JSON_DECODE_ANY, NULL);
    bool is_right = decode((Decoder){arena}, member, value, "/", decoded + member->offset);
    assert(is_right);
    (void)is_right;
}

/* A section is a variant with no name. */
static void *decode_members(Decoder decoder, const Field *field, const Variant *variant, const json_t *value,
                            const char *pointer) {
    const char *key;
    json_t *given;
    json_object_foreach ((json_t *)value, key, given) {
        bool is_known = field->ignores_unknown_keys || text_equals(key, field->tag) || field_find(variant->fields, key);
        if (!is_known && !mistakes_are_full(decoder.mistakes))
            refuse_key(field, variant, key, pointer_to_member(pointer, key).text, decoder.mistakes);
    }
    char *decoded = new_struct(decoder.arena, field, variant);
    bool is_whole = true;
    for_each_field (member, variant->fields) {
        given = json_object_get(value, member->name);
        bool is_given = given && !json_is_null(given);
        if (is_given &&
            decode(decoder, member, given, pointer_to_member(pointer, member->name).text, decoded + member->offset))
            continue;
        set_default(decoder.arena, member, decoded);
        if (member->fallback != REQUIRED) continue;
        if (!is_given) mistake_add(decoder.mistakes, pointer_to_member(pointer, member->name).text, "is required");
        is_whole = false;
    }
    /* The document itself is kept, whatever it lacks, so that the rest of it can still be checked. */
    return is_whole || !*pointer ? decoded : NULL;
}

/* A bare text stands for an object with only that tag. */
static void *decode_variant(Decoder decoder, const Field *field, const json_t *value, const char *pointer) {
    const json_t *tag = json_is_string(value) ? value : json_object_get(value, field->tag);
    if (json_is_null(tag)) tag = NULL;
    if (!tag && field->fields && json_object_get(value, field->fields->name))
        return decode_members(decoder, field, &(Variant){.fields = field->fields}, value, pointer);
    Pointer tag_pointer = pointer_to_member(pointer, field->tag);
    Suggestion suggestion = {.word = tag ? json_string_value(tag) : field->default_variant};
    if (!suggestion.word) {
        mistake_add(decoder.mistakes, tag_pointer.text, "is required, as a text such as \"%s\"",
                    field->variants(0)->name);
        return NULL;
    }
    const Variant *variant = variant_find(field->variants, suggestion.word);
    if (variant) return decode_members(decoder, field, variant, value, pointer);
    for (int i = 0; field->variants(i); i++)
        suggestion_offer(&suggestion, field->variants(i)->name);
    mistake_add_unknown(decoder.mistakes, tag == value ? pointer : tag_pointer.text, field->tag, suggestion);
    return NULL;
}

static bool decode_either(Decoder decoder, const Field *field, const json_t *value, const char *pointer, char *place) {
    for (const Field *option = field->fields; option->type; option++)
        if (takes_json_type(option, value)) return decode(decoder, option, value, pointer, place + option->offset);
    return refuse_type(field, value, pointer, decoder.mistakes);
}

static bool decode(Decoder decoder, const Field *field, const json_t *value, const char *pointer, char *place) {
    if (!takes_json_type(field, value)) return refuse_type(field, value, pointer, decoder.mistakes);
    switch (field->type) {
    case FIELD_FLAG: return store(field, &(bool){json_is_true(value)}, place);
    case FIELD_INTEGER:
    case FIELD_NUMBER: return decode_number(decoder, field, value, pointer, place);
    case FIELD_TEXT:
        return is_in_bounds(field, (double)json_string_length(value), "have", " byte(s)", pointer, decoder.mistakes) &&
               store_pointer(arena_format(decoder.arena, "%s", json_string_value(value)), place);
    case FIELD_CHOICE: return decode_choice(decoder, field, value, pointer, place);
    case FIELD_LIST: return decode_list(decoder, field, value, pointer, place);
    case FIELD_MAP: return decode_map(decoder, field, value, pointer, place);
    case FIELD_SECTION:
        return store_pointer(decode_members(decoder, field, &(Variant){.fields = field->fields}, value, pointer),
                             place);
    case FIELD_VARIANT: return store_pointer(decode_variant(decoder, field, value, pointer), place);
    case FIELD_EITHER: return decode_either(decoder, field, value, pointer, place);
    default: return store_pointer(arena_keep_json(decoder.arena, json_incref((json_t *)value)), place);
    }
}

void *field_decode(const Field *field, const json_t *value, const char *pointer, Arena *arena, json_t *mistakes) {
    void *decoded = NULL;
    decode((Decoder){arena, mistakes}, field, value, pointer, (char *)&decoded);
    return decoded;
}

void *field_defaults(const Field *field, const Variant *variant, Arena *arena) {
    Variant section = {.fields = field->fields};
    if (!variant) variant = &section;
    char *decoded = new_struct(arena, field, variant);
    for_each_field (member, variant->fields)
        set_default(arena, member, decoded);
    return decoded;
}
