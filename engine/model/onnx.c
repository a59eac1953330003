/* A whole model as ONNX: for each member its encoders, its family's nodes and its link, and then their mean. */
#include "engine/model/model.h"

/* Every link for classes is a softmax of something, which keeps a small probability's digits. */
static OnnxValue *probabilities(const Link *link, OnnxValue *z) {
    if (link->loss == LOSS_LOGISTIC) z = onnx_pad(z, INTEGERS(0, 1, 0, 0));
    if (link->loss == LOSS_ONE_VS_REST) z = ONNX("Neg", ONNX("Softplus", ONNX("Neg", z)));
    return ONNX("Softmax", z);
}

static OnnxValue *expected_count(const Target *target, const OnnxInputs *inputs, OnnxValue *z) {
    OnnxValue *rate = ONNX("Exp", z);
    if (!target->exposure_column) return rate;
    OnnxNumber exposure = onnx_number_input(inputs, target->exposure_column);
    return ONNX("Where", exposure.is_missing, rate, ONNX("Mul", rate, onnx_cast(exposure.value, ONNX_FLOAT)));
}

static OnnxValue *in_own_units(const Target *target, OnnxValue *z) {
    z = ONNX("Mul", z, onnx_floats(z->graph, SHAPE(target->width), ELEMENT_FLOAT64, target->spreads));
    z = ONNX("Add", z, onnx_floats(z->graph, SHAPE(target->width), ELEMENT_FLOAT64, target->centers));
    bool has_floor = false;
    for (int64_t i = 0; i < target->width; i++)
        has_floor |= target->floors[i] == 0;
    return has_floor ? ONNX("Max", z, onnx_floats(z->graph, SHAPE(target->width), ELEMENT_FLOAT64, target->floors)) : z;
}

static OnnxValue *prediction_of(const Link *link, const OnnxInputs *inputs, OnnxValue *z) {
    const Target *target = link->target;
    if (target_is_embedding(target)) return z;
    z->graph->scope = target->columns.items[0];
    if (target->classes) return probabilities(link, z);
    if (target->label_names) return ONNX("Sigmoid", z);
    return target->task == TASK_COUNT ? expected_count(target, inputs, z) : in_own_units(target, z);
}

static OnnxValue *translate_member(const Member *member, const OnnxInputs *inputs) {
    OnnxGraph *graph = inputs->graph;
    const Design *design = member->design;
    OnnxEncoders encoders = {graph, &design->features, inputs,
                             arena_alloc(graph->arena, (size_t)design->features.encoder_count, sizeof(Encoded))};
    if (!design->family->export_onnx)
        error_set(graph->error, ERROR_INVALID, "not_in_onnx", "a %s model cannot be written as ONNX",
                  design->family->variant.name);
    if (error_is_set(graph->error) || !onnx_translate_encoders(&encoders)) return NULL;
    OnnxValue *sum = NULL;
    for (int fold = 0; fold < member->fold_count; fold++) {
        OnnxValue *z = design->family->export_onnx(design, member->weights[fold], &encoders);
        if (!z) return NULL;
        sum = sum ? ONNX("Add", sum, z) : z;
    }
    return prediction_of(&design->link, inputs, onnx_scale(sum, 1.0 / member->fold_count));
}

static OnnxInputs plan_inputs(const Model *model, OnnxGraph *graph) {
    OnnxInputs inputs = onnx_inputs_begin(graph, model->schema, model->target.sequence.window);
    const NameMap *profiled = &model->members->design->features.index_by_column;
    for (const Member *member = model->members; member < model->members + model->member_count; member++) {
        const Features *features = &member->design->features;
        for (const Encoder *encoder = features->encoders; encoder < features->encoders + features->encoder_count;
             encoder++) {
            double samples[DRIFT_MOST_SAMPLES];
            int count = drift_samples(&model->profiles, name_map_find(profiled, encoder->column), samples);
            onnx_choose_precision(&inputs, encoder, samples, count);
            if (member->design->dtype == ELEMENT_FLOAT64) onnx_check_unscaled(&inputs, encoder, samples, count);
        }
    }
    return inputs;
}

/* The index of each row's class, or a 0 or a 1 for each of its labels. */
static void add_decision(const Target *target, OnnxValue *probabilities) {
    OnnxValue *threshold = onnx_float(probabilities->graph, target->threshold.value);
    if (target->label_names) {
        onnx_integer_output(ONNX("GreaterOrEqual", probabilities, threshold), "labels", SHAPE(target->width));
        return;
    }
    OnnxValue *is_positive = ONNX("GreaterOrEqual", onnx_slice(probabilities, 1, target->positive, 1), threshold);
    onnx_integer_output(target->positive == 1 ? is_positive : ONNX("Not", is_positive), "label", SHAPE(1));
}

static bool translate(const Model *model, OnnxGraph *graph) {
    OnnxInputs inputs = plan_inputs(model, graph);
    double total = 0;
    for (int i = 0; i < model->member_count; i++)
        total += model->members[i].weight;
    OnnxValue *mean = NULL;
    for (const Member *member = model->members; member < model->members + model->member_count; member++) {
        OnnxValue *term = translate_member(member, &inputs);
        if (!term) return false;
        term = onnx_scale(term, member->weight / total);
        mean = mean ? ONNX("Add", mean, term) : term;
    }
    if (!mean) return false;
    if (target_is_embedding(&model->target)) return onnx_output(mean, "output", SHAPE(model->link.width));
    if (model->temperature != 1) mean = ONNX("Softmax", onnx_scale(ONNX("Log", mean), 1 / model->temperature));
    onnx_output(mean, target_outcomes(&model->target) ? "probabilities" : "value",
                SHAPE(target_prediction_width(&model->target)));
    if (model->target.threshold.is_set) add_decision(&model->target, mean);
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
    const Target *target = &model->target;
    if (model->lookup)
        return error_set(error, ERROR_INVALID, "not_in_onnx", "this model needs scores that only its parties have");
    if (target_reads_history(target))
        return error_set(error, ERROR_INVALID, "not_in_onnx",
                         "this forecast reads each series' whole history, which ONNX cannot; for one that reads a "
                         "window, train \"model\": {\"type\": \"auto\", \"candidates\": [\"relative\"]}");
    int64_t count = 0;
    for (int i = 0; i < model->file->count; i++)
        count += shape_count(model->file->tensors[i].shape);
    if (count > ONNX_MOST_BYTES / (int64_t)sizeof(float))
        return error_set(error, ERROR_INVALID, "not_in_onnx", "the variables alone are more than an ONNX file's 2 GiB");
    json_auto_t *metadata = json_pack("{s:s}", "task", TASK_NAMES[target->task]);
    json_auto_t *columns = names_to_json(target->columns);
    set_as_json(metadata, "target", columns);
    set_as_json(metadata, "classes", target_outcomes(target));
    if (target_is_embedding(target)) json_object_clear(metadata);
    if (target->threshold.is_set) {
        json_object_set_new(metadata, "threshold", json_string(text_from_double(target->threshold.value).text));
        set_as_json(metadata, "positive_class", json_array_get(target->classes, (size_t)target->positive));
    }
    Arena arena = {0};
    OnnxGraph graph = {&arena, error};
    bool is_written = translate(model, &graph) && onnx_encode(&graph, metadata, stream);
    arena_free(&arena);
    return is_written;
}
