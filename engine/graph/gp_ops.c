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

Value *op_cholesky(Graph *graph, Value *matrix) {
    return graph_emit(graph, (Op){OP_CHOLESKY, .inputs = {matrix},
                                  .outputs = {graph_like(graph, matrix), graph_sums(graph, SHAPE(1))}});
}

Value *op_triangular_solve(Graph *graph, Value *x, Value *factor) {
    return graph_emit(graph, (Op){OP_TRIANGULAR_SOLVE, .inputs = {x, factor}, .outputs = {graph_like(graph, x)}});
}

Value *op_marginals(Graph *graph, Value *whitened, Posterior posterior, Value *variance, Value *noise) {
    int64_t latents = shape_last(posterior.mean->shape);
    Value *marginals = graph_rows(graph, whitened, SHAPE(2 * latents + (noise != NULL)));
    Value *projections = graph_rows(graph, whitened, SHAPE(size_multiply(latents, shape_last(whitened->shape))));
    return graph_emit(graph, (Op){OP_MARGINALS, .inputs = {whitened, posterior.mean, posterior.root, variance, noise},
                                  .outputs = {marginals, projections}});
}

Value *op_divergence(Graph *graph, Posterior posterior, double factor) {
    return graph_emit(graph, (Op){OP_DIVERGENCE, .inputs = {posterior.mean, posterior.root},
                                  .outputs = {graph_sums(graph, SHAPE(1)), graph_like(graph, posterior.mean),
                                              graph_like(graph, posterior.root)},
                                  .attributes.factor = factor});
}

Value *op_expected_loss(Graph *graph, Likelihood likelihood, Value *marginals, Value *target, Value *weight,
                        Value *offset) {
    if (likelihood == LIKELIHOOD_SOFTMAX) target = op_read_as(graph, target, ELEMENT_INT32);
    return graph_emit(graph, (Op){OP_EXPECTED_LOSS, .inputs = {marginals, target, weight, offset},
                                  .outputs = {graph_sums(graph, SHAPE(1)), graph_like(graph, marginals)},
                                  .attributes.likelihood = likelihood});
}
