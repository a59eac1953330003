#include "engine/models/design.h"

#include "engine/base/memory.h"

const char *const LOSS_NAMES[] = {"squared_error", "absolute_error", "huber", "poisson", "cross_entropy", NULL};

static const Field REUSE_FIELDS[] = {
    {"reuse", FIELD_TEXT, REQUIRED, "An earlier layer, which is called again with the same variables.",
     BETWEEN(1, MOST_NAME_BYTES)},
    {"name", FIELD_TEXT, NULL, "What later layers call the result.", BETWEEN(1, MOST_NAME_BYTES)},
    {"inputs", FIELD_LIST, NULL, "The layers that it reads; by default the one before it.",
     BETWEEN(1, MOST_LAYER_INPUTS), .fields = TABLE({.type = FIELD_TEXT, BETWEEN(1, MOST_NAME_BYTES)})},
    {0},
};

const ModelFamily NETWORK_FAMILY = {
    {"network",
     TABLE(
         {"layers", FIELD_LIST, REQUIRED, "The last is the output, and gives logits or the linear predictor.",
          BETWEEN(1, MOST_LAYERS),
          .fields = TABLE({.type = FIELD_VARIANT, .variants = layer_type_at, .tag = "type", .fields = REUSE_FIELDS})}),
     "A graph of layers."},
    ELEMENT_FLOAT32,
};

const Variant *model_family_at(int index) {
    static const ModelFamily *const FAMILIES[] = {&NETWORK_FAMILY, &LINEAR_FAMILY, &GP_FAMILY, &AUTO_FAMILY};
    return index < (int)COUNT_OF(FAMILIES) ? &FAMILIES[index]->variant : NULL;
}

const Field MODEL_FIELD[] = {
    {"model", FIELD_VARIANT, "\"auto\"", "What is trained.", .variants = model_family_at, .tag = "type"},
    {0},
};

bool design_open(Design *design, json_t *record, json_t *mistakes, json_t *warnings) {
    *design = (Design){.record = json_incref(record)};
    design->variables.type = text_equals(json_text_at(record, "dtype"), "float64") ? ELEMENT_FLOAT64 : ELEMENT_FLOAT32;
    design->family =
        (const ModelFamily *)variant_find(model_family_at, json_text_at(json_object_get(record, "model"), "type"));
    if (!design->family || design->family == &AUTO_FAMILY)
        return mistake_add(mistakes, "/model", "is not a trained kind of model");
    json_int_t members = json_object_get(record, "members") ? json_integer_at(record, "members") : 1;
    if (members < 1 || members > MOST_FOLDS)
        return mistake_add(mistakes, "/model", "must have from 1 to %d members", MOST_FOLDS);
    design->member_count = (int)members;
    if (!target_open(&design->target, &design->arena, json_object_get(record, "target")))
        return mistake_add(mistakes, "/target", "its record makes no sense");
    if (!features_open(&design->features, &design->arena, json_object_get(record, "encoders")))
        return mistake_add(mistakes, "/preprocessing", "a column cannot be encoded: it is empty or too large");
    return design_wire(design, mistakes) && design_declare(design, mistakes, warnings);
}

void design_close(Design *design) {
    features_close(&design->features);
    json_decref(design->record);
    arena_free(&design->arena);
    *design = (Design){0};
}

int design_find_node(const Design *design, const char *name) {
    for (int i = design->node_count - 1; i >= 0; i--)
        if (text_equals(design->nodes[i].name, name)) return i;
    return -1;
}

const char *design_nearest_node(const Design *design, const char *name) {
    Suggestion suggestion = {.word = name};
    for (int i = 0; i < design->node_count; i++)
        suggestion_offer(&suggestion, design->nodes[i].name);
    return suggestion.nearest;
}
