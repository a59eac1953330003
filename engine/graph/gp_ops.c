#include "engine/graph/gp_ops.h"

#include "engine/base/memory.h"
#include "engine/graph/ops.h"

Value *op_positive(Graph *graph, Value *x) {
    static const double FLOOR = POSITIVE_FLOOR;
    Shape unit = x->shape;
    for (int axis = 0; axis < unit.rank; axis++)
        unit.sizes[axis] = 1;
    Value *floors = op_broadcast(graph, graph_constant(graph, unit, &FLOOR), x->shape);
    return op_add(graph, op_activation(graph, x, ACTIVATION_SOFTPLUS), floors);
}

Value *op_covariance(Graph *graph, Value *x, Covariance covariance) {
    int64_t points = covariance.points->shape.sizes[0];
    Value *matrix =
        x ? graph_rows(graph, x, SHAPE(points)) : graph_whole(graph, covariance.points, SHAPE(points, points));
    return graph_emit(graph, (Op){OP_COVARIANCE,
                                  .inputs = {x, covariance.points, covariance.lengthscales, covariance.variance},
                                  .outputs = {matrix}, .attributes.covariance = covariance.kind});
}

/* The rows are data, so they get no gradient. */
void covariance_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    for (int i = 1; i < 4; i++)
        dinputs[i] = graph_like(graph, op->inputs[i]);
    graph_emit(graph,
               (Op){OP_COVARIANCE_GRAD, .inputs = {op->inputs[0], op->inputs[1], op->inputs[2], op->inputs[3], dy},
                    .outputs = {dinputs[1], dinputs[2], dinputs[3]}, .attributes = op->attributes});
}

Value *op_cholesky(Graph *graph, Value *matrix) {
    return graph_emit(graph, (Op){OP_CHOLESKY, .inputs = {matrix},
                                  .outputs = {graph_like(graph, matrix), graph_sums(graph, SHAPE(1))}});
}

void cholesky_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    dinputs[0] =
        graph_emit(graph, (Op){OP_CHOLESKY_GRAD, .inputs = {dy, op->outputs[0]}, .outputs = {graph_like(graph, dy)}});
}

Value *op_triangular_solve(Graph *graph, Value *x, Value *factor) {
    return graph_emit(graph, (Op){OP_TRIANGULAR_SOLVE, .inputs = {x, factor}, .outputs = {graph_like(graph, x)}});
}

void triangular_solve_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    for (int i = 0; i < 2; i++)
        dinputs[i] = graph_like(graph, op->inputs[i]);
    graph_emit(graph, (Op){OP_TRIANGULAR_SOLVE_GRAD, .inputs = {dy, op->inputs[1], op->outputs[0]},
                           .outputs = {dinputs[0], dinputs[1]}});
}

Value *op_marginals(Graph *graph, Value *whitened, Posterior posterior, Value *variance, Value *noise) {
    int64_t latents = shape_last(posterior.mean->shape);
    Value *marginals = graph_rows(graph, whitened, SHAPE(2 * latents + (noise != NULL)));
    Value *projections = graph_rows(graph, whitened, SHAPE(size_multiply(latents, shape_last(whitened->shape))));
    return graph_emit(graph, (Op){OP_MARGINALS, .inputs = {whitened, posterior.mean, posterior.root, variance, noise},
                                  .outputs = {marginals, projections}});
}

void marginals_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    Value *const *inputs = op->inputs;
    for (int i = 0; i < 4; i++)
        dinputs[i] = graph_like(graph, inputs[i]);
    graph_emit(graph,
               (Op){OP_MARGINALS_GRAD, .inputs = {inputs[0], inputs[1], inputs[2], inputs[3], op->outputs[1], dy},
                    .outputs = {dinputs[0], dinputs[1], dinputs[2], dinputs[3]}});
    if (inputs[4]) dinputs[4] = op_column_sum(graph, op_slice(graph, dy, 0, shape_last(dy->shape) - 1, 1));
}

Value *op_divergence(Graph *graph, Posterior posterior, double factor) {
    return graph_emit(graph, (Op){OP_DIVERGENCE, .inputs = {posterior.mean, posterior.root},
                                  .outputs = {graph_sums(graph, SHAPE(1)), graph_like(graph, posterior.mean),
                                              graph_like(graph, posterior.root)},
                                  .attributes.factor = factor});
}

void divergence_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    (void)graph, (void)dy;
    dinputs[0] = op->outputs[1];
    dinputs[1] = op->outputs[2];
}

Value *op_expected_loss(Graph *graph, Likelihood likelihood, Value *marginals, Value *target, Value *weight,
                        Value *offset) {
    if (likelihood == LIKELIHOOD_SOFTMAX) target = op_read_as(graph, target, ELEMENT_INT32);
    return graph_emit(graph, (Op){OP_EXPECTED_LOSS, .inputs = {marginals, target, weight, offset},
                                  .outputs = {graph_sums(graph, SHAPE(1)), graph_like(graph, marginals)},
                                  .attributes.likelihood = likelihood});
}
