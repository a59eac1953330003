/* The layer, its fields, and what its trained variables tell. */
#include "engine/base/memory.h"
#include "engine/devices/cpu/cpu.h"
#include "engine/families/gp/gp.h"
#include "engine/families/network/optim/rules.h"

enum { MOST_INDUCING_POINTS = 16384, MOST_SUMMARISED_VALUES = 4096, MOST_RANKED_INPUTS = 10000 };

static const char *const KERNEL_NAMES[] = {
    [COVARIANCE_RBF] = "rbf",
    [COVARIANCE_MATERN12] = "matern12",
    [COVARIANCE_MATERN32] = "matern32",
    [COVARIANCE_MATERN52] = "matern52",
    NULL,
};

static Value *plain_variable(const LayerCall *call, const char *name, Shape shape) {
    return layer_variable(call, name, VARIABLE_PARAMETER, shape, NULL, NULL);
}

static Value *positive_variable(const LayerCall *call, const char *name, Shape shape) {
    Value *variable = plain_variable(call, name, shape);
    if (call->declared) call->declared->items[variable->slot].is_positive = true;
    return op_positive(call->graph, variable);
}

static Signal build_gp(const LayerCall *call) {
    if (!cpu_has_lapack())
        return layer_refuse(call, "needs the pthread build of OpenBLAS, and libopenblas.so.0 is missing or is another "
                                  "build; install libopenblas0-pthread");
    if (call->target->label_names)
        return layer_refuse(call, "cannot predict several labels to a row; use trees, a linear model or a network");
    Graph *graph = call->graph;
    const GpSpec *spec = (const GpSpec *)call->model;
    int64_t features = shape_count(call->inputs[0].value->shape), points = spec->inducing_points;
    int64_t latents = target_output_width(call->target);
    Covariance covariance = {.kind = spec->kernel};
    covariance.points = plain_variable(call, "inducing_points", SHAPE(points, features));
    covariance.lengthscales = positive_variable(call, "lengthscales", SHAPE(features));
    covariance.variance = positive_variable(call, "variance", SHAPE(1));
    Value *noise = call->target->task == TASK_REGRESSION ? positive_variable(call, "noise_variance", SHAPE(1)) : NULL;
    Posterior posterior = {.mean = plain_variable(call, "q_mu", SHAPE(points, latents))};
    posterior.root = spec->q_diag ? positive_variable(call, "q_sqrt", SHAPE(latents, points))
                                  : plain_variable(call, "q_sqrt", SHAPE(latents, points * (points + 1) / 2));

    Value *x = op_reshape(graph, call->inputs[0].value, SHAPE(features));
    Value *factor = op_cholesky(graph, op_covariance(graph, NULL, covariance));
    Value *whitened = op_triangular_solve(graph, op_covariance(graph, x, covariance), factor);
    if (call->purpose == BUILD_TRAINING) op_divergence(graph, posterior, 1 / (double)call->training_rows);
    return (Signal){op_marginals(graph, whitened, posterior, covariance.variance, noise)};
}

static json_t *element_json(const VariableTable *table, const Variable *variable, const void *values, int64_t index) {
    double value = variable_get(table, variable, values, index);
    return table->type == ELEMENT_FLOAT32 ? json_from_float((float)value) : json_from_double(value);
}

/* A list, or for a matrix a list of rows. */
static json_t *values_json(const VariableTable *table, const Variable *variable, const void *values) {
    if (variable->count > MOST_SUMMARISED_VALUES) return json_null();
    json_t *list = json_array(), *row = list;
    for (int64_t i = 0; i < variable->count; i++) {
        if (variable->shape.rank > 1 && i % shape_last(variable->shape) == 0)
            json_array_append_new(list, row = json_array());
        json_array_append_new(row, element_json(table, variable, values, i));
    }
    return list;
}

typedef struct {
    const Encoder *encoder;
    int64_t input; /* among the encoder's */
    int64_t index; /* among all */
    int64_t lag;   /* in a forecast: 1 for the window's last row, and so on back */
    double lengthscale;
} RankedInput;

static int by_lengthscale(const void *left, const void *right) {
    const RankedInput *a = left, *b = right;
    if (a->lengthscale != b->lengthscale) return a->lengthscale < b->lengthscale ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

/* The shortest lengthscale comes first: the function changes fastest along it. */
static json_t *rank_inputs(const Design *design, const void *values) {
    const Variable *lengthscales = variables_find(&design->variables, "gp/lengthscales");
    const Encoder *encoders = design->features.encoders, *end = encoders + design->features.encoder_count;
    SCOPED RankedInput *inputs = memory_alloc((size_t)lengthscales->count, sizeof *inputs);
    int64_t index = 0;
    for (int64_t lag = group_steps(&design->features.groups[0]); lag > 0; lag--) {
        for (const Encoder *encoder = encoders; encoder < end; encoder++)
            for (int64_t input = 0; input < encoder->dense_width; input++, index++)
                inputs[index] = (RankedInput){encoder, input, index, lag};
        for (const Encoder *encoder = encoders; encoder < end; encoder++)
            for (int64_t input = 0; input < encoder->sparse_width; input++, index++)
                inputs[index] = (RankedInput){encoder, encoder->dense_width + input, index, lag};
    }
    for (index = 0; index < lengthscales->count; index++)
        inputs[index].lengthscale = variable_get(&design->variables, lengthscales, values, index);
    qsort(inputs, (size_t)lengthscales->count, sizeof *inputs, by_lengthscale);
    json_t *ranking = json_array();
    for (const RankedInput *at = inputs; at < inputs + size_min(lengthscales->count, MOST_RANKED_INPUTS); at++) {
        const Encoding *encoding = at->encoder->encoding;
        json_array_append_new(
            ranking, json_pack("{s:s, s:o, s:o}", "column", at->encoder->column, "level",
                               encoding->name_input ? encoding->name_input(at->encoder, at->input) : json_null(),
                               "lengthscale", element_json(&design->variables, lengthscales, values, at->index)));
        if (target_is_forecast(design->target))
            json_object_set_new(json_array_get(ranking, (size_t)(at - inputs)), "lag", json_integer(at->lag));
    }
    return ranking;
}

static void explain(const Design *design, const void *values, json_t *summary) {
    const VariableTable *table = &design->variables;
    json_t *variables = json_array();
    for (const Variable *variable = table->items; variable < table->items + table->count; variable++)
        json_array_append_new(variables, json_pack("{s:s, s:o, s:b, s:o}", "name", variable->name, "shape",
                                                   shape_to_json(variable->shape), "trainable", variable->is_trainable,
                                                   "values", values_json(table, variable, values)));
    json_object_set_new(summary, "variables", variables);
    json_object_set_new(summary, "lengthscales", rank_inputs(design, values));
}

static const LayerType GP_LAYER = {{"gp"}, "SVGP", build_gp};

/* Each input is a dense coordinate of every inducing point, and a rare one earns nothing. */
static void find_needs(const ModelSpec *model, ModelNeeds *needs, Arena *arena) {
    (void)model, (void)arena;
    needs->most_inputs = 32;
}

static TrainingDefaults training_defaults(const Choice *choice, Arena *arena) {
    (void)choice;
    OptimizerSpec *adam = optimizer_spec_new("adam", arena);
    adam->learning_rate = 0.03;
    adam->beta_2 = 0.99;
    TrainingDefaults defaults = usual_training_defaults(arena);
    defaults.optimizer = adam;
    defaults.batch_rows = 256;
    return defaults;
}

static const NetworkTraits TRAITS = {
    .layer = &GP_LAYER,
    .link = &GP_LINK,
    .adapt = gp_adapt,
    .training_defaults = training_defaults,
    .start = gp_start,
    /* It solves with a nearly singular factor, which magnifies TF32's rounding until that spoils the fit. */
    .needs_full_precision = true,
};

const Family GP_FAMILY = {
    {"gp",
     TABLE(
         {FIELD(GpSpec, kernel), "\"rbf\"", "How alike near rows are: rbf is the smoothest, matern12 the roughest.",
          .choices = KERNEL_NAMES},
         {FIELD(GpSpec, inducing_points), "128",
          "The points that stand for the rows; never more than there are distinct rows.",
          BETWEEN(1, MOST_INDUCING_POINTS)},
         {FIELD(GpSpec, q_diag), "false", "Takes the values at those points as independent: faster, and less exact."}),
     "A sparse variational Gaussian process, whose predictions say how sure they are.", sizeof(GpSpec)},
    ELEMENT_FLOAT64,
    NETWORK_FUNCTIONS,
    .traits = &TRAITS,
    .find_needs = find_needs,
    .why_unsharded = "its inducing points start as rows, which must stay with their party",
    .explain = explain,
};
