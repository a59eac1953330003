/* The model is a network of one layer, so it predicts and is exported as one. Only its fit is its own. */
#include "engine/devices/cpu/cpu.h"
#include "engine/families/one_pass.h"
#include "engine/families/ridge/ridge.h"
#include "engine/graph/transformer_ops.h"

enum { MOST_RIDGE_INPUTS = 8192, MOST_RANDOM_FEATURES = 8192, MOST_INPUTS_PER_COLUMN = 256 };

static Value *parameter(const LayerCall *call, const char *name, int64_t count) {
    return layer_variable(call, name, VARIABLE_PARAMETER, SHAPE(count), NULL, NULL);
}

static Value *absolute(Graph *graph, Value *x) {
    return op_add(graph, op_activation(graph, x, ACTIVATION_RELU),
                  op_activation(graph, op_scale(graph, x, -1), ACTIVATION_RELU));
}

static Signal build_ridge(const LayerCall *call) {
    Graph *graph = call->graph;
    int64_t inputs = shape_count(call->inputs[0].value->shape), outputs = target_output_width(call->target);
    int64_t randoms = ((const RidgeClassifierSpec *)call->model)->random_features;
    if (!call->target->classes || target_is_forecast(call->target))
        return layer_refuse(call, "predicts one class for each row of a table; use a linear model or a network");
    if (inputs > MOST_RIDGE_INPUTS)
        return layer_refuse(call, "takes at most %d inputs, and the features make %lld", MOST_RIDGE_INPUTS,
                            (long long)inputs);
    Value *projection = layer_variable(call, RIDGE_PROJECTION, VARIABLE_WEIGHT, SHAPE(inputs, randoms), NULL, NULL);
    Value *phase = parameter(call, RIDGE_PHASE, randoms);
    Value *kernel = layer_variable(call, RIDGE_KERNEL, VARIABLE_WEIGHT, SHAPE(inputs + randoms, outputs), NULL, NULL);
    Value *bias = parameter(call, RIDGE_BIAS, outputs), *scales = parameter(call, RIDGE_SCALES, outputs);
    Value *offsets = parameter(call, RIDGE_OFFSETS, outputs);

    Value *x = op_reshape(graph, call->inputs[0].value, SHAPE(inputs));
    Value *features = op_concatenate(graph, x, absolute(graph, op_matmul(graph, x, NULL, projection, phase)), 0);
    Value *scores = op_matmul(graph, features, NULL, kernel, bias);
    Value *scaled = op_multiply(graph, scores, op_repeat(graph, scales, scores, scores->shape));
    return (Signal){op_add(graph, scaled, op_repeat(graph, offsets, scores, scores->shape))};
}

static const LayerType RIDGE_LAYER = {{"ridge"}, "RidgeClassifier", build_ridge};

static void find_needs(const ModelSpec *model, ModelNeeds *needs, Arena *arena) {
    (void)model, (void)arena;
    needs->most_inputs = MOST_INPUTS_PER_COLUMN;
}

/* NULL unless init.from is this very model, with the same encoders and classes. Else it is fitted afresh. */
static const void *load_origin(const Choice *choice, int fold, Arena *arena) {
    const Inherited *inherited = choice->prepared->inherited;
    const Target *target = choice->design.target;
    if (!choice->origin || !inherited || !json_equal(target->classes, inherited->target->classes) ||
        target->positive != inherited->target->positive)
        return NULL;
    return weights_from_tensors(&choice->design, &choice->origin->folds[fold % choice->origin->fold_count], arena,
                                &(Error){0});
}

static void check(Choice *choice, const Fold *fold, Arena *arena, Findings findings) {
    (void)fold;
    const Design *design = &choice->design;
    one_pass_settle(choice, arena, findings.mistakes);
    if (!cpu_has_lapack())
        mistake_add(findings.mistakes, "/model", "a ridge classifier needs OpenBLAS; install libopenblas0-pthread");
    SCOPED_ARENA scratch = {0};
    if (choice->origin && choice->spec.training->epochs.value == 0 && !load_origin(choice, 0, &scratch))
        mistake_add(findings.mistakes, "/init/from",
                    "is another model than this, so with no epochs it gives no weights");
    choice->memory_bytes = ridge_memory_bytes(design);
    json_t *shape = json_pack("[n, I]", (json_int_t)ridge_input_count(design));
    choice->summary = arena_keep_json(
        arena, one_pass_summary(design, json_pack("[o]", one_pass_input(design->features.groups, "input", shape))));
}

static bool open_fit(Fit *fit) {
    SCOPED_ARENA arena = {0};
    const void *origin = load_origin(fit->choice, (int)size_max(0, fit->fold.index), &arena);
    if (origin) memcpy(flat_write(fit->weights), origin, (size_t)variables_bytes(&fit->choice->design.variables));
    fit->own = ARENA_COPY(fit->arena, &(bool){origin != NULL});
    fit->steps_per_epoch = 1;
    return true;
}

static bool advance(Fit *fit) {
    const bool *goes_on = fit->own;
    double loss = ridge_fit(fit, *goes_on);
    if (error_is_set(fit->error)) return false;
    fit_count_step(fit, fit->fold.training.count, loss, 0, false);
    return true;
}

const Family RIDGE_CLASSIFIER_FAMILY = {
    {"ridge_classifier",
     TABLE({FIELD(RidgeClassifierSpec, penalty), "0.5", "More makes the model smoother.", BETWEEN(1e-6, 1e6)},
           {FIELD(RidgeClassifierSpec, random_features), "2048", "More come closer to the exact kernel.",
            BETWEEN(1, MOST_RANDOM_FEATURES)},
           {FIELD(RidgeClassifierSpec, class_names), "true",
            "Where the one feature is a text's embedding, each class's name counts as one more example."}),
     "Kernel ridge regression of the classes, on random features. It suits a few examples of embeddings.",
     sizeof(RidgeClassifierSpec)},
    ELEMENT_FLOAT32,
    network_declare,
    check,
    open_fit,
    advance,
    network_predict,
    weights_to_tensors,
    weights_from_tensors,
    .traits = &(const NetworkTraits){.layer = &RIDGE_LAYER},
    .why_unsharded = "it is solved from all the rows at once",
    .has_no_optimizer = true,
    .find_needs = find_needs,
    .open_predictor = network_open_predictor,
    .export_onnx = network_export_onnx,
};

const ModelSpec *ridge_classifier_spec_new(Arena *arena) {
    return field_defaults(&(Field){VARIANT_ITEM(ModelSpec)}, &RIDGE_CLASSIFIER_FAMILY.variant, arena);
}
