/* Where the variables start: given in the spec, loaded from another model, or initialised. */
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/layers/initializers.h"
#include "engine/setup/setup.h"

#include <math.h>

bool setup_open_origin(Setup *setup) {
    const JobEnvironment *environment = setup->environment;
    json_t *init = setup_section(setup, "init");
    const char *reference = json_text_at(init, "from");
    if (!reference) {
        if (json_object_size(json_object_get(init, "rename")) || json_array_size(json_object_get(init, "skip")))
            mistake_add(setup->mistakes, "/init/from",
                        "is needed, as \"rename\" and \"skip\" would do nothing without it");
        return true;
    }
    char id[JOB_ID_SIZE];
    Path file;
    Error error = {0};
    if (!environment->find_model(environment->context, reference, id, &file))
        return mistake_add(setup->mistakes, "/init/from", "there is no model \"%s\"", reference);
    json_object_set_new(init, "from", json_from_text(id));
    setup->origin = model_load(file.text, &error);
    if (!setup->origin) return setup_blame(setup, "/init/from", &error);
    if (setup->origin->is_ours && text_equals(json_text_at(init, "preprocessing"), "keep"))
        setup->kept = &setup->origin->design;
    return true;
}

/* The longest key that covers the name wins, so a variable's own entry beats its layer's. */
static const char *our_name(Setup *setup, const char *theirs, json_t *used_keys) {
    const json_t *renames = json_object_get(setup_section(setup, "init"), "rename");
    for (size_t length = strlen(theirs); length > 0; length--) {
        const json_t *ours =
            theirs[length] == '\0' || theirs[length] == '/' ? json_object_getn(renames, theirs, length) : NULL;
        if (!ours) continue;
        json_object_setn_new(used_keys, theirs, length, json_true());
        return arena_format(&setup->arena, "%s%s", json_string_value(ours), theirs + length);
    }
    return theirs;
}

static void match_tensors(Setup *setup) {
    const TensorFile *file = &setup->origin->file;
    const VariableTable *table = &setup->design.variables;
    json_auto_t *used_keys = json_object();
    for (const Tensor *tensor = file->tensors; tensor < file->tensors + file->count; tensor++) {
        const char *name = our_name(setup, tensor->name, used_keys);
        const Variable *variable = variables_find(table, name);
        bool is_renamed = name != tensor->name;
        if (variable && (is_renamed || !setup->loaded[variable - table->items]))
            setup->loaded[variable - table->items] = tensor;
        if (!variable && is_renamed)
            mistake_add_unknown(setup->mistakes, "/init/rename", "variable",
                                (Suggestion){name, variables_nearest(table, name)});
    }
    const char *key;
    json_t *value;
    json_object_foreach (json_object_get(setup_section(setup, "init"), "rename"), key, value) {
        Suggestion suggestion = {.word = key};
        if (json_object_get(used_keys, key) || json_array_size(setup->mistakes) >= MOST_MISTAKES) continue;
        for (int i = 0; i < file->count; i++)
            suggestion_offer(&suggestion, file->tensors[i].name);
        mistake_add_unknown(setup->mistakes, pointer_to_member("/init/rename", key).text,
                            "layer or variable of that model called", suggestion);
    }
}

static void skip_tensors(Setup *setup) {
    const VariableTable *table = &setup->design.variables;
    const json_t *skipped = json_object_get(setup_section(setup, "init"), "skip");
    for (size_t i = 0; i < json_array_size(skipped); i++) {
        const char *name = json_string_value(json_array_get(skipped, i));
        bool has_match = false;
        for (int index = 0; index < table->count; index++) {
            if (!variable_is_under(table->items[index].name, name)) continue;
            setup->loaded[index] = NULL;
            has_match = true;
        }
        if (!has_match)
            mistake_add_unknown(setup->mistakes, pointer_to_item("/init/skip", i).text, "layer or variable",
                                (Suggestion){name, variables_nearest(table, name)});
    }
}

static bool is_finite_tensor(const Tensor *tensor) {
    for (int64_t i = 0, count = shape_count(tensor->shape); i < count; i++)
        if (!isfinite(tensor_get(tensor, i))) return false;
    return true;
}

static void check_loaded(Setup *setup) {
    const VariableTable *table = &setup->design.variables;
    const json_t *given = json_object_get(setup_section(setup, "init"), "variables");
    Buffer fresh = {.limit = 500};
    int loaded = 0;
    for (int i = 0; i < table->count; i++) {
        const Variable *variable = &table->items[i];
        const Tensor *tensor = json_object_get(given, variable->name) ? NULL : setup->loaded[i];
        loaded += tensor != NULL;
        if (!tensor && !json_object_get(given, variable->name))
            buffer_format(&fresh, "%s%s", fresh.length ? ", " : "", variable->name);
        if (tensor && !shape_equals(tensor->shape, variable->shape))
            mistake_add(setup->mistakes, "/init/from",
                        "\"%s\" is %s there, but %s here; list it or its layer in init.skip to initialise it",
                        variable->name, shape_text(tensor->shape).text, shape_text(variable->shape).text);
        else if (tensor && !is_finite_tensor(tensor))
            mistake_add(setup->mistakes, "/init/from", "\"%.200s\" holds a number that is not finite", tensor->name);
    }
    if (loaded == 0)
        mistake_add(setup->mistakes, "/init/from",
                    "has none of this model's variables%s%.200s%s; see init.rename and init.layout",
                    setup->origin->file.count ? " (it has names like \"" : "",
                    setup->origin->file.count ? setup->origin->file.tensors[0].name : "",
                    setup->origin->file.count ? "\")" : "");
    else if (fresh.length)
        warning_add(setup->warnings, "partly_loaded", "%d variable(s) are loaded; these are initialised: %s%s", loaded,
                    buffer_text(&fresh), fresh.overflowed ? " and more" : "");
    buffer_free(&fresh);
}

/* Walks nested lists in the order of the elements. With no buffer it only checks them. */
static bool read_nested(const json_t *value, Shape shape, int axis, ElementType type, void *buffer, int64_t *index) {
    if (axis == shape.rank) {
        if (buffer) element_set(type, buffer, (*index)++, json_number_value(value));
        return json_is_number(value);
    }
    if (json_array_size(value) != (size_t)shape.sizes[axis]) return false;
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!read_nested(json_array_get(value, i), shape, axis + 1, type, buffer, index)) return false;
    return true;
}

static Shape apparent_shape(const json_t *value) {
    Shape shape = {0};
    for (; json_is_array(value) && shape.rank < SHAPE_MAX_RANK; value = json_array_get(value, 0))
        shape.sizes[shape.rank++] = (int64_t)json_array_size(value);
    return shape;
}

static void check_given(Setup *setup) {
    const VariableTable *table = &setup->design.variables;
    const char *name;
    json_t *values;
    json_object_foreach (json_object_get(setup_section(setup, "init"), "variables"), name, values) {
        if (json_array_size(setup->mistakes) >= MOST_MISTAKES) return;
        Pointer pointer = pointer_to_member("/init/variables", name);
        const Variable *variable = variables_find(table, name);
        if (!variable)
            mistake_add_unknown(setup->mistakes, pointer.text, "variable",
                                (Suggestion){name, variables_nearest(table, name)});
        else if (!shape_equals(apparent_shape(values), variable->shape))
            mistake_add(setup->mistakes, pointer.text, "must have the shape %s, not %s",
                        shape_text(variable->shape).text, shape_text(apparent_shape(values)).text);
        else if (!read_nested(values, variable->shape, 0, table->type, NULL, NULL))
            mistake_add(setup->mistakes, pointer.text, "must be numbers in lists of equal length, of the shape %s",
                        shape_text(variable->shape).text);
    }
}

void setup_check_start(Setup *setup) {
    setup->loaded = arena_alloc(&setup->arena, (size_t)setup->design.variables.count, sizeof *setup->loaded);
    check_given(setup);
    if (!setup->origin) return;
    match_tensors(setup);
    skip_tensors(setup);
    check_loaded(setup);
}

bool setup_fill_variables(const Setup *setup, void *values, Error *error) {
    const VariableTable *table = &setup->design.variables;
    for (int index = 0; index < table->count; index++) {
        const Variable *variable = &table->items[index];
        const json_t *given =
            json_object_get(json_object_get(setup_section(setup, "init"), "variables"), variable->name);
        if (given) {
            read_nested(given, variable->shape, 0, table->type, values, &(int64_t){variable->offset});
        } else if (setup->loaded[index]) {
            for (int64_t i = 0; i < variable->count; i++)
                element_set(table->type, values, variable->offset + i, tensor_get(setup->loaded[index], i));
        } else if (!variable_initialize(table, variable, random_key(setup_seed(setup), RANDOM_INITIAL, (uint64_t)index),
                                        values, error)) {
            return false;
        }
    }
    return true;
}
