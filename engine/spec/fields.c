/* Decoding by field tables. */
#include "engine/spec/fields.h"

#include "engine/base/memory.h"

#include <assert.h>
#include <math.h>
#include <stdarg.h>

const char REQUIRED[] = "required";

const Field *field_walk_next(FieldWalk *walk) {
    while (walk->depth >= 0) {
        const Field *row = walk->rows[walk->depth];
        if (!row || row->type == FIELD_END) {
            walk->depth--;
            continue;
        }
        walk->rows[walk->depth]++;
        if (row->type != FIELD_INCLUDE) return row;
        assert(walk->depth + 1 < (int)COUNT_OF(walk->rows));
        walk->rows[++walk->depth] = row->fields;
    }
    return NULL;
}

const Field *field_find(const Field *table, const char *name) {
    for_each_field (field, table)
        if (text_equals(field->name, name)) return field;
    return NULL;
}

const Variant *variant_find(VariantAt *variants, const char *name) {
    for (int i = 0; variants(i); i++)
        if (text_equals(variants(i)->name, name)) return variants(i);
    return NULL;
}

int choice_index(const char *const *choices, const char *name) {
    for (int i = 0; choices[i]; i++)
        if (text_equals(choices[i], name)) return i;
    return -1;
}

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
        for (int i = 0; field->choices[i]; i++)
            buffer_format(text, "%s\"%s\"", i == 0 ? "" : field->choices[i + 1] ? ", " : " or ", field->choices[i]);
    } else {
        buffer_append_text(text, NAMES[field->type]);
    }
}

static json_t *refuse_type(const Field *field, const json_t *value, const char *pointer, json_t *mistakes) {
    Buffer expected = {.limit = 512};
    describe_type(field, &expected);
    bool is_container = json_is_array(value) || json_is_object(value);
    char *found = is_container ? memory_copy_text(json_is_array(value) ? "a list" : "an object") : json_to_text(value);
    mistake_add(mistakes, pointer, "must be %s, not %.80s", buffer_text(&expected), found);
    free(found);
    buffer_free(&expected);
    return NULL;
}

/* `verb` and `unit` make a sentence of a bound: "must have at most 3 items". */
static bool is_in_bounds(const Field *field, double amount, const char *verb, const char *unit, const char *pointer,
                         json_t *mistakes) {
    bool is_low = amount < field->minimum || (field->above_minimum && amount == field->minimum);
    bool is_high = amount > field->maximum || (field->below_maximum && amount == field->maximum);
    if (!is_low && !is_high) return true;
    const char *relation =
        is_low ? (field->above_minimum ? "more than" : "at least") : (field->below_maximum ? "less than" : "at most");
    return mistake_add(mistakes, pointer, "must %s %s %s%s, not %s", verb, relation,
                       text_from_double(is_low ? field->minimum : field->maximum).text, unit,
                       text_from_double(amount).text);
}

static json_t *decode_number(const Field *field, const json_t *value, const char *pointer, json_t *mistakes) {
    if (!is_in_bounds(field, json_number_value(value), "be", "", pointer, mistakes)) return NULL;
    if (field->type == FIELD_NUMBER) return json_real(json_number_value(value));
    return json_integer(json_is_integer(value) ? json_integer_value(value) : (json_int_t)json_real_value(value));
}

static json_t *decode_choice(const Field *field, const json_t *value, const char *pointer, json_t *mistakes) {
    Suggestion suggestion = {.word = json_string_value(value)};
    if (choice_index(field->choices, suggestion.word) >= 0) return json_string(suggestion.word);
    for (int i = 0; field->choices[i]; i++)
        suggestion_offer(&suggestion, field->choices[i]);
    mistake_add_unknown(mistakes, pointer, "choice", suggestion);
    return NULL;
}

static json_t *decode_list(const Field *field, const json_t *value, const char *pointer, json_t *mistakes) {
    if (!is_in_bounds(field, (double)json_array_size(value), "have", " item(s)", pointer, mistakes)) return NULL;
    json_auto_t *list = json_array();
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_append_new(
            list, field_decode(field->fields, json_array_get(value, i), pointer_to_item(pointer, i).text, mistakes));
    return json_array_size(list) == json_array_size(value) ? json_incref(list) : NULL;
}

static json_t *decode_map(const Field *field, const json_t *value, const char *pointer, json_t *mistakes) {
    json_t *map = json_object(), *member;
    const char *key;
    json_object_foreach ((json_t *)value, key, member)
        json_object_set_new(map, key,
                            field_decode(field->fields, member, pointer_to_member(pointer, key).text, mistakes));
    return map;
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

static json_t *decode_members(const Field *field, const Variant *variant, const json_t *value, const char *pointer,
                              json_t *mistakes) {
    json_auto_t *section = variant->name ? json_pack("{s:s}", field->tag, variant->name) : json_object();
    bool is_whole = true;
    const char *key;
    json_t *given;
    json_object_foreach ((json_t *)value, key, given) {
        bool is_known = text_equals(key, field->tag) || field_find(variant->fields, key);
        if (!is_known && json_array_size(mistakes) < MOST_MISTAKES)
            refuse_key(field, variant, key, pointer_to_member(pointer, key).text, mistakes);
    }
    for_each_field (member, variant->fields) {
        given = json_object_get(value, member->name);
        bool is_given = given && !json_is_null(given);
        json_t *decoded =
            is_given ? field_decode(member, given, pointer_to_member(pointer, member->name).text, mistakes) : NULL;
        if (!decoded && member->fallback == REQUIRED) {
            if (!is_given) mistake_add(mistakes, pointer_to_member(pointer, member->name).text, "is required");
            is_whole = false;
        } else if (!decoded && member->fallback) {
            decoded = field_decode_own(member, "%s", member->fallback);
        }
        if (decoded) json_object_set_new(section, member->name, decoded);
    }
    /* The spec itself is kept, whatever it lacks, so that the rest of it can still be checked. */
    return is_whole || !*pointer ? json_incref(section) : NULL;
}

static json_t *decode_variant(const Field *field, const json_t *value, const char *pointer, json_t *mistakes) {
    const json_t *tag = json_is_string(value) ? value : json_object_get(value, field->tag);
    if (json_is_null(tag)) tag = NULL;
    if (!tag && field->fields && json_object_get(value, field->fields->name))
        return decode_members(field, &(Variant){.fields = field->fields}, value, pointer, mistakes);
    Pointer tag_pointer = pointer_to_member(pointer, field->tag);
    Suggestion suggestion = {.word = tag ? json_string_value(tag) : field->default_variant};
    if (!suggestion.word) {
        mistake_add(mistakes, tag_pointer.text, "is required, as a text such as \"%s\"", field->variants(0)->name);
        return NULL;
    }
    const Variant *variant = variant_find(field->variants, suggestion.word);
    if (variant) return decode_members(field, variant, value, pointer, mistakes);
    for (int i = 0; field->variants(i); i++)
        suggestion_offer(&suggestion, field->variants(i)->name);
    mistake_add_unknown(mistakes, tag == value ? pointer : tag_pointer.text, field->tag, suggestion);
    return NULL;
}

static json_t *decode_either(const Field *field, const json_t *value, const char *pointer, json_t *mistakes) {
    for (const Field *option = field->fields; option->type; option++)
        if (takes_json_type(option, value)) return field_decode(option, value, pointer, mistakes);
    return refuse_type(field, value, pointer, mistakes);
}

json_t *field_decode(const Field *field, const json_t *value, const char *pointer, json_t *mistakes) {
    if (!takes_json_type(field, value)) return refuse_type(field, value, pointer, mistakes);
    switch (field->type) {
    case FIELD_INTEGER:
    case FIELD_NUMBER: return decode_number(field, value, pointer, mistakes);
    case FIELD_TEXT:
        if (!is_in_bounds(field, (double)json_string_length(value), "have", " byte(s)", pointer, mistakes)) return NULL;
        return json_string(json_string_value(value));
    case FIELD_CHOICE: return decode_choice(field, value, pointer, mistakes);
    case FIELD_LIST: return decode_list(field, value, pointer, mistakes);
    case FIELD_MAP: return decode_map(field, value, pointer, mistakes);
    case FIELD_SECTION: return decode_members(field, &(Variant){.fields = field->fields}, value, pointer, mistakes);
    case FIELD_VARIANT: return decode_variant(field, value, pointer, mistakes);
    case FIELD_EITHER: return decode_either(field, value, pointer, mistakes);
    default: return json_deep_copy(value);
    }
}

json_t *field_decode_own(const Field *field, const char *format, ...) {
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    json_auto_t *value = json_loads(text, JSON_DECODE_ANY, NULL), *mistakes = json_array();
    assert(value);
    json_t *decoded = field_decode(field, value, "/", mistakes);
    assert(decoded && json_array_size(mistakes) == 0);
    return decoded;
}
