/* A whole model as ONNX: the encoders, the ops, and then the link. */
#include "engine/onnx/translation.h"

/* Every link for classes is a softmax of something, which keeps a small probability's digits. */
static OnnxValue *probabilities(const Link *link, OnnxValue *z) {
    if (link->loss == LOSS_LOGISTIC) z = onnx_pad(z, INTEGERS(0, 1, 0, 0));
    if (link->loss == LOSS_ONE_VS_REST) z = ONNX("Neg", ONNX("Softplus", ONNX("Neg", z)));
    return ONNX("Softmax", z);
}

static OnnxValue *expected_count(const Target *target, OnnxValue *z) {
    OnnxValue *rate = ONNX("Exp", z);
    if (!target->exposure_column) return rate;
    OnnxValue *exposure = onnx_input(z->graph, target->exposure_column, ONNX_FLOAT, SHAPE(1));
    OnnxValue *is_missing = ONNX("IsNaN", exposure);
    return ONNX("Where", is_missing, rate, ONNX("Mul", rate, exposure));
}

static OnnxValue *in_own_units(const Target *target, OnnxValue *z) {
    z = ONNX("Mul", z, onnx_floats(z->graph, SHAPE(target->width), ELEMENT_FLOAT64, target->spreads));
    return ONNX("Add", z, onnx_floats(z->graph, SHAPE(target->width), ELEMENT_FLOAT64, target->centers));
}

static void add_output(const Link *link, OnnxValue *z) {
    const Target *target = link->target;
    Shape shape = SHAPE(target_prediction_width(target));
    z->graph->scope = json_string_value(json_array_get(target->columns, 0));
    if (target->classes)
        onnx_output(probabilities(link, z), "probabilities", shape);
    else
        onnx_output(target->task == TASK_COUNT ? expected_count(target, z) : in_own_units(target, z), "value", shape);
}

static bool translate(const Model *model, OnnxGraph *graph) {
    const Design *design = &model->design;
    Graph ops;
    const Value *result = design_build(design, (GraphRequest){BUILD_INFERENCE, NO_LAYER}, graph->arena, &ops);
    Translation translation = {
        model,
        graph,
        .encoded = arena_alloc(graph->arena, (size_t)design->features.encoder_count, sizeof(Encoded)),
        .values = arena_alloc(graph->arena, (size_t)ops.value_count, sizeof(OnnxValue *)),
        .variables = arena_alloc(graph->arena, (size_t)design->variables.count, sizeof(OnnxValue *)),
    };
    if (!onnx_translate_encoders(&translation)) return false;
    for (int i = 0; i < ops.op_count; i++)
        if (!onnx_translate_op(&translation, ops.ops[i])) return false;
    add_output(&design->link, onnx_value_of(&translation, result));
    return true;
}

static void set_as_json(json_t *metadata, const char *key, const json_t *value) {
    if (!value) return;
    char *text = json_to_text(value);
    json_object_set_new(metadata, key, json_string(text));
    free(text);
}

bool model_write_onnx(const Model *model, FILE *stream, Error *error) {
    if (!model_require_ours(model, error)) return false;
    const Target *target = &model->design.target;
    if (model->design.variables.size > ONNX_MOST_BYTES / (int64_t)sizeof(float))
        return error_set(error, ERROR_INVALID, "not_in_onnx", "the variables alone are more than an ONNX file's 2 GiB");
    json_auto_t *metadata = json_pack("{s:s}", "task", TASK_NAMES[target->task]);
    set_as_json(metadata, "target", target->columns);
    set_as_json(metadata, "classes", target->classes);
    Arena arena = {0};
    OnnxGraph graph = {&arena, error};
    bool is_written = translate(model, &graph) && onnx_encode(&graph, metadata, stream);
    arena_free(&arena);
    return is_written;
}
