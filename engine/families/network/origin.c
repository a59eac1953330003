/* Which tensors of init.from go into which variables. */
#include "engine/families/network/start.h"

#include <float.h>

static const Variable *variable_of(const Start *start, int view) {
    return &start->design->variables.items[start->layout.tensors[view].variable];
}

static bool ends_a_part(const Start *start, char letter) {
    return letter == '\0' || letter == start->layout.separator;
}

/* The longest key that covers the name wins, so a variable's own entry beats its layer's. */
static const char *renamed(Start *start, const char *theirs, bool *is_used) {
    char *key = arena_format(start->arena, "%s", theirs);
    for (size_t length = strlen(theirs); length > 0 && start->init->rename.keys.count > 0; length--) {
        key[length] = '\0';
        int64_t index = ends_a_part(start, theirs[length]) ? name_map_find(&start->init->rename.keys, key) : -1;
        if (index < 0) continue;
        is_used[index] = true;
        return arena_format(start->arena, "%s%s", start->init->rename.items[index], theirs + length);
    }
    return theirs;
}

/* A rename may also lead to one of our variables, by our name for it. Of its two biases, "_hh" marks the second. */
static int view_of_variable(const Start *start, const char *name, const char *theirs) {
    const Variable *variable = variables_find(&start->design->variables, name);
    int found = -1;
    for (int view = 0; variable && view < start->layout.count; view++)
        if (variable_of(start, view) == variable && (found < 0 || strstr(theirs, "bias_hh"))) found = view;
    return found;
}

static Suggestion suggest_view(const Start *start, const char *name) {
    Suggestion suggestion = {.word = name};
    for (int view = 0; view < start->layout.count && !mistakes_are_full(start->findings.mistakes); view++)
        suggestion_offer(&suggestion, start->layout.tensors[view].name);
    return suggestion;
}

/* By tensor of the origin: its name less the last part. */
static const char **their_layers(Start *start) {
    const TensorFile *file = start->file;
    const char **layers = arena_alloc(start->arena, (size_t)file->count, sizeof *layers);
    for (int i = 0; i < file->count; i++) {
        const char *name = file->tensors[i].name, *end = strrchr(name, start->layout.separator);
        layers[i] = end ? arena_format(start->arena, "%.*s", (int)(end - name), name) : name;
    }
    return layers;
}

static void report_unused_renames(Start *start, const bool *is_used) {
    const TensorFile *file = start->file;
    const char **layers = their_layers(start);
    for (int64_t index = 0; index < start->init->rename.keys.count; index++) {
        const char *key = key_at(start->init->rename.keys, index);
        Suggestion suggestion = {.word = key};
        if (is_used[index] || mistakes_are_full(start->findings.mistakes)) continue;
        for (int i = 0; i < file->count; i++) {
            suggestion_offer(&suggestion, file->tensors[i].name);
            if (i == 0 || !text_equals(layers[i], layers[i - 1])) suggestion_offer(&suggestion, layers[i]);
        }
        mistake_add_unknown(start->findings.mistakes, pointer_to_member("/init/rename", key).text,
                            "layer or variable of that model called", suggestion);
    }
}

static void match_tensors(Start *start) {
    const TensorFile *file = start->file;
    bool *is_used = arena_alloc(start->arena, (size_t)start->init->rename.keys.count, sizeof *is_used);
    NameMap view_by_name = {0};
    Buffer unused = {.limit = 500};
    for (int view = 0; view < start->layout.count; view++)
        *name_map_slot(&view_by_name, start->arena, start->layout.tensors[view].name) = view;
    for (const Tensor *tensor = file->tensors; tensor < file->tensors + file->count; tensor++) {
        const char *name = renamed(start, tensor->name, is_used);
        bool is_renamed = name != tensor->name;
        int view = (int)name_map_find(&view_by_name, name);
        if (view < 0 && is_renamed) view = view_of_variable(start, name, tensor->name);
        if (view >= 0 && (is_renamed || !start->sources[view])) start->sources[view] = tensor;
        if (view < 0 && is_renamed)
            mistake_add_unknown(start->findings.mistakes, "/init/rename", "variable", suggest_view(start, name));
        if (view < 0) buffer_format(&unused, "%s%.200s", unused.length ? ", " : "", tensor->name);
    }
    report_unused_renames(start, is_used);
    /* Someone else's layers are unknown, so a tensor left over is the only sign that ours differ. */
    if (unused.length && !start->origin->is_ours)
        warning_add(start->findings.warnings, "unused_tensors", "no variable takes these tensors of init.from: %s%s",
                    buffer_text(&unused), unused.overflowed ? " and more" : "");
    buffer_free(&unused);
}

static bool is_named(const Start *start, int view, const char *name) {
    const char *theirs = start->layout.tensors[view].name;
    return text_is_under(variable_of(start, view)->name, name) ||
           (text_starts_with(theirs, name) && ends_a_part(start, theirs[strlen(name)]));
}

/* A variable is loaded if a tensor was found for it, unless it is skipped or given in the spec. */
static void choose_loaded(Start *start) {
    const Layout *layout = &start->layout;
    Names skipped = start->init->skip;
    for (int view = 0; view < layout->count; view++)
        if (start->sources[view] && layout->tensors[view].role != LAYOUT_COUNTER &&
            !init_values(start->init, variable_of(start, view)->name))
            start->loaded[layout->tensors[view].variable] = true;
    for (int64_t i = 0; i < skipped.count; i++) {
        const char *name = skipped.items[i];
        bool has_match = false;
        for (int view = 0; view < layout->count; view++) {
            if (!is_named(start, view, name)) continue;
            start->loaded[layout->tensors[view].variable] = false;
            has_match = true;
        }
        if (!has_match)
            mistake_add_unknown(start->findings.mistakes, pointer_to_item("/init/skip", (size_t)i).text,
                                "layer or variable", suggest_view(start, name));
    }
}

static bool is_needed(const Start *start, int view) {
    const LayoutTensor *tensor = &start->layout.tensors[view];
    return start->loaded[tensor->variable] && tensor->role != LAYOUT_COUNTER;
}

static bool is_finite_as(const Tensor *tensor, ElementType type) {
    double most = type == ELEMENT_FLOAT32 ? FLT_MAX : DBL_MAX;
    for (int64_t i = 0, count = shape_count(tensor->shape); i < count; i++)
        if (!(fabs(tensor_get(tensor, i)) <= most)) return false;
    return true;
}

static void check_source(Start *start, int view) {
    const LayoutTensor *wanted = &start->layout.tensors[view];
    const Tensor *source = start->sources[view];
    const char *name = variable_of(start, view)->name;
    ElementType type = start->design->variables.type;
    const char *as = start->layout.kind != LAYOUT_TORCH ? "" : arena_format(start->arena, ", as \"%s\",", wanted->name);
    if (!source)
        mistake_add(start->findings.mistakes, "/init/from", "has a part of \"%s\", but lacks the other, \"%s\"", name,
                    wanted->name);
    else if (!shape_equals(source->shape, wanted->shape))
        mistake_add(start->findings.mistakes, "/init/from",
                    "\"%s\"%s is %s there, but %s here; list it or its layer in init.skip to initialise it", name, as,
                    shape_text(source->shape).text, shape_text(wanted->shape).text);
    else if (!is_finite_as(source, type))
        mistake_add(start->findings.mistakes, "/init/from", "\"%.200s\" holds a number that is not finite in %s",
                    source->name, element_name(type));
    else if (!tensor_fits_bounds(source, variable_of(start, view)))
        mistake_add(start->findings.mistakes, "/init/from", "\"%.200s\" must be positive: at least 1e-6", source->name);
}

static void report_loaded(Start *start) {
    const VariableTable *table = &start->design->variables;
    const TensorFile *file = start->file;
    Buffer fresh = {.limit = 500};
    int loaded = 0;
    for (int i = 0; i < table->count; i++) {
        loaded += start->loaded[i];
        if (!start->loaded[i] && !init_values(start->init, table->items[i].name))
            buffer_format(&fresh, "%s%s", fresh.length ? ", " : "", table->items[i].name);
    }
    if (loaded == 0)
        mistake_add(start->findings.mistakes, "/init/from",
                    "has none of this model's variables%s; see init.rename and init.layout",
                    file->count ? arena_format(start->arena, " (it has names like \"%.200s\")", file->tensors[0].name)
                                : "");
    else if (fresh.length)
        warning_add(start->findings.warnings, "partly_loaded", "%d variable(s) are loaded; these are initialised: %s%s",
                    loaded, buffer_text(&fresh), fresh.overflowed ? " and more" : "");
    buffer_free(&fresh);
}

void start_match_origin(Start *start) {
    const char *name = LAYOUT_NAMES[start->init->layout];
    const char *written =
        start->origin->is_ours ? LAYOUT_NAMES[LAYOUT_KERAS] : json_text_at(start->file->metadata, LAYOUT_METADATA_KEY);
    Error error = {0};
    if (!layout_open(&start->layout, start->init->layout, start->design, start->arena, &error)) {
        findings_blame(start->findings, "/init/layout", &error);
        return;
    }
    /* Keras's and Theano's have the same names and shapes, so nothing else would tell. */
    if (written && !text_equals(written, name))
        warning_add(start->findings.warnings, "other_layout",
                    "init.from was written in the layout \"%.20s\", but init.layout reads it as \"%s\"", written, name);
    start->sources = arena_alloc(start->arena, (size_t)start->layout.count, sizeof *start->sources);
    match_tensors(start);
    choose_loaded(start);
    for (int view = 0; view < start->layout.count; view++)
        if (is_needed(start, view)) check_source(start, view);
    report_loaded(start);
}

void start_load_origin(const Start *start, void *values) {
    const VariableTable *table = &start->design->variables;
    for (int view = 0; view < start->layout.count; view++)
        if (is_needed(start, view))
            layout_import(&start->layout.tensors[view], start->sources[view], table->type,
                          variable_in(table, variable_of(start, view), values));
    for (int i = 0; i < table->count; i++)
        if (start->loaded[i]) variable_adopt(table, &table->items[i], values);
}
