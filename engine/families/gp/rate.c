/* Where a count's latent function starts: at the log of the mean rate.
 *
 * The prior has no mean, and a rate may be e¹⁰ times from 1 either way. From 0, training would spend itself on getting
 * there, and bend the lengthscales to that end. */
#include "engine/devices/cpu/cpu.h"
#include "engine/families/gp/gp.h"
#include "engine/graph/executor.h"

static void multiply(const VariableTable *table, const char *name, void *values, double factor) {
    const Variable *variable = variables_find(table, name);
    for (int64_t i = 0; i < variable->count; i++)
        variable_set(table, variable, values, i, factor * variable_get(table, variable, values, i));
}

static Value *variable_named(Graph *graph, const char *name) {
    return graph_variable(graph, (int)(variables_find(graph->variables, name) - graph->variables->items));
}

/* From one number to the q_mu that gives the function that value at every inducing point. */
static const Plan *plan_flat_mean(const Design *design, Graph *graph) {
    Covariance covariance = {gp_spec(design)->kernel, variable_named(graph, "gp/inducing_points")};
    covariance.lengthscales = op_positive(graph, variable_named(graph, "gp/lengthscales"));
    covariance.variance = op_positive(graph, variable_named(graph, "gp/variance"));
    Value *factor = op_cholesky(graph, op_covariance(graph, NULL, covariance));
    Value *levels = op_broadcast(graph, graph_input(graph, 0, SHAPE(1), false), SHAPE(shape_last(factor->shape)));
    return plan_create(graph, cpu_device(), op_triangular_solve(graph, levels, factor), 1);
}

static bool set_flat_mean(const Design *design, double level, void *values, Error *error) {
    const VariableTable *table = &design->variables;
    const Variable *mean = variables_find(table, "gp/q_mu");
    SCOPED_ARENA arena = {0};
    const Plan *plan = plan_flat_mean(design, &(Graph){&arena, table});
    double *whitened = arena_alloc(&arena, (size_t)mean->count, sizeof *whitened);
    Team *team = team_create_in(&arena, 1, error);
    FlatBuffer *variables = flat_wrap(plan->device, table, values, &arena, error);
    Executor *executor = team ? executor_create(plan, team, variables, &arena, error) : NULL;
    if (!executor) return false;
    executor_run(executor, &(Pass){&(Source){ELEMENT_FLOAT64, &level, 1}, {.count = 1}, .results = whitened});
    for (int64_t i = 0; i < mean->count; i++)
        variable_set(table, mean, values, i, whitened[i]);
    return true;
}

/* The further the level is from 0, the smoother the function must be not to sag between the points. */
bool gp_start_at_mean_rate(const Fit *fit, void *values) {
    const Design *design = &fit->choice->design;
    double marginals[2];
    link_fit_constant(&design->link, &fit->fold.examples->labels, fit->fold.training, marginals);
    double level = marginals[0], distance = hypot(1, level);
    multiply(&design->variables, "gp/lengthscales", values, sqrt(distance));
    multiply(&design->variables, "gp/q_sqrt", values, 1 / distance);
    return set_flat_mean(design, level, values, fit->error);
}
