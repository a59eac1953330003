/* Linear, logistic and Poisson regression: one product, whose coefficients people read. */
#include "engine/base/memory.h"
#include "engine/families/linear/attribution.h"
#include "engine/families/linear/conditioning.h"
#include "engine/families/linear/spec.h"
#include "engine/families/network/optim/recipe.h"

enum { MOST_LISTED_VALUES = 1000000, MOST_LISTED_COEFFICIENTS = 100000 };

typedef struct {
    ModelSpec base;
    bool fit_intercept;
    enum { MULTICLASS_SOFTMAX, MULTICLASS_ONE_VS_REST } multiclass;
} LinearSpec;

static Signal build_linear(const LayerCall *call) {
    Graph *graph = call->graph;
    Signal x = call->inputs[0];
    if (x.value) x.value = op_reshape(graph, x.value, SHAPE(shape_count(x.value->shape)));
    int64_t features = (x.value ? shape_last(x.value->shape) : 0) + (x.sparse ? shape_last(x.sparse->shape) : 0);
    int64_t outputs = target_output_width(call->target);
    Value *kernel = layer_variable(call, "kernel", VARIABLE_WEIGHT, SHAPE(features, outputs), NULL, NULL);
    Value *bias = ((const LinearSpec *)call->model)->fit_intercept
                      ? layer_variable(call, "bias", VARIABLE_PARAMETER, SHAPE(outputs), NULL, NULL)
                      : NULL;
    Signal y = {op_matmul(graph, x.value, x.sparse, kernel, bias)};
    if (call->purpose == BUILD_CURVATURE)
        y.direction = op_matmul(graph, x.value, x.sparse, graph_direction(graph, kernel->slot),
                                bias ? graph_direction(graph, bias->slot) : NULL);
    return y;
}

static const LayerType LINEAR_LAYER = {{"linear"}, "Linear", build_linear, .reads_sparse = true};

typedef struct {
    const Design *design;
    const void *kernel;
    int64_t row, outputs;
    int64_t lag; /* in a forecast: 1 for the window's last row, and so on back */
    double *intercepts;
    json_t *coefficients;
} Listing;

static double output_spread(const Target *target, int64_t output) {
    return target->task == TASK_REGRESSION ? target->spreads[output] : 1;
}

/* The kernel's next row, with the standardisation undone. */
static void list_coefficient(Listing *listing, const Encoder *encoder, int64_t input) {
    size_t listed = json_array_size(listing->coefficients);
    bool has_room = listed < MOST_LISTED_COEFFICIENTS && (int64_t)listed * listing->outputs < MOST_LISTED_VALUES,
         is_removed = true;
    json_auto_t *values = has_room ? json_array() : NULL;
    for (int64_t output = 0; output < listing->outputs; output++) {
        double weight =
            element_get(listing->design->variables.type, listing->kernel, listing->row * listing->outputs + output);
        double coefficient = weight * output_spread(listing->design->target, output) / encoder->spread;
        listing->intercepts[output] -= coefficient * encoder->center;
        is_removed &= weight == 0;
        if (has_room) json_array_append_new(values, json_from_double(coefficient));
    }
    listing->row++;
    if (!has_room) return;
    json_t *level = encoder->encoding->name_input ? encoder->encoding->name_input(encoder, input) : json_null();
    json_t *coefficient = json_pack("{s:s, s:o, s:O, s:b}", "column", encoder->column, "level", level, "values", values,
                                    "removed", is_removed);
    if (target_is_forecast(listing->design->target))
        json_object_set_new(coefficient, "lag", json_integer(listing->lag));
    json_array_append_new(listing->coefficients, coefficient);
}

static void list_step(Listing *listing, const Features *features) {
    const Encoder *encoders = features->encoders, *end = encoders + features->encoder_count;
    for (const Encoder *encoder = encoders; encoder < end; encoder++)
        for (int64_t input = 0; input < encoder->dense_width; input++)
            list_coefficient(listing, encoder, input);
    for (const Encoder *encoder = encoders; encoder < end; encoder++)
        for (int64_t input = 0; input < encoder->sparse_width; input++)
            list_coefficient(listing, encoder, encoder->dense_width + input);
}

/* Adds `coefficients` and `intercept`: each by its column and level, per unit of the column and in the units of the
 * target (or of the logit, or the log rate). */
static void explain(const Design *design, const void *values, json_t *summary) {
    const VariableTable *table = &design->variables;
    const Variable *bias = variables_find(table, "linear/bias");
    const Target *target = design->target;
    Listing listing = {
        design, variable_in(table, variables_find(table, "linear/kernel"), values), .outputs = design->link.width,
        .intercepts = memory_alloc((size_t)design->link.width, sizeof(double)), .coefficients = json_array()};
    for (listing.lag = group_steps(&design->features.groups[0]); listing.lag > 0; listing.lag--)
        list_step(&listing, &design->features);
    json_t *intercept = json_array();
    for (int64_t output = 0; output < listing.outputs; output++) {
        double own = bias ? element_get(table->type, values, bias->offset + output) * output_spread(target, output) : 0;
        double center = target->task == TASK_REGRESSION ? target->centers[output] : 0;
        json_array_append_new(intercept, json_from_double(listing.intercepts[output] + own + center));
    }
    json_object_set_new(summary, "coefficients", listing.coefficients);
    json_object_set_new(summary, "intercept", intercept);
    free(listing.intercepts);
}

static bool is_one_vs_rest(const ModelSpec *model) {
    return ((const LinearSpec *)model)->multiclass == MULTICLASS_ONE_VS_REST;
}

/* A model that is taken from init.from may have been for another task. */
static bool adapt(Choice *choice, Arena *arena, Findings findings) {
    Task task = choice->prepared->target.task;
    if (task == TASK_MULTICLASS || !is_one_vs_rest(choice->design.model)) return true;
    if (!choice->inherits_model)
        mistake_add(findings.mistakes, "/model/multiclass", "would do nothing in a %s task", TASK_NAMES[task]);
    LinearSpec *plain = ARENA_COPY(arena, (const LinearSpec *)choice->design.model);
    plain->multiclass = MULTICLASS_SOFTMAX;
    choice->design.model = &plain->base;
    return true;
}

/* L-BFGS goes to the optimum, wherever the spec allows it. Classes that can be separated, and levels that are seen
 * once, have no finite one without a penalty: this is that of scikit-learn's C = 1. */
static TrainingDefaults training_defaults(const Choice *choice, Arena *arena) {
    const Prepared *prepared = choice->prepared;
    bool can_search = !recipe_obstacle_to_lbfgs(&choice->spec);
    OptimizerSpec *optimizer = optimizer_spec_new(can_search ? "lbfgs" : "adam", arena);
    if (!can_search) optimizer->learning_rate = 0.03;
    bool needs_penalty = target_outcomes(&prepared->target) || choice->design.features.groups[0].sparse_width > 0;
    double l2 = 1 / (double)prepared->totals.training_rows / (double)target_label_count(&prepared->target);
    TrainingDefaults defaults = usual_training_defaults(arena);
    defaults.optimizer = optimizer;
    defaults.regularization = ARENA_COPY(arena, (&(RegularizationSpec){.l2 = needs_penalty ? l2 : 0}));
    return defaults;
}

static const NetworkTraits TRAITS = {
    .layer = &LINEAR_LAYER,
    .is_one_vs_rest = is_one_vs_rest,
    .adapt = adapt,
    .training_defaults = training_defaults,
    .precondition = conditioning_measure,
    .weight_limit = 1e8,
    .has_exact_curvature = true,
};

const Family LINEAR_FAMILY = {
    {"linear",
     TABLE({FIELD(LinearSpec, fit_intercept), "true", "Whether it has a bias."},
           {FIELD(LinearSpec, multiclass), "\"softmax\"", "Or one binary model for each class.",
            CHOICES("softmax", "ovr")}),
     "Linear, logistic or Poisson regression, by the task.", sizeof(LinearSpec)},
    ELEMENT_FLOAT64,
    NETWORK_FUNCTIONS,
    .traits = &TRAITS,
    .averages_folds = true,
    .explain = explain,
    .open_attributor = linear_open_attributor,
    .attribute = linear_attribute,
};

const ModelSpec *linear_spec_new(Arena *arena) {
    LinearSpec *linear = ARENA_COPY(arena, (&(LinearSpec){{&LINEAR_FAMILY.variant}, .fit_intercept = true}));
    return &linear->base;
}
