#include "tests/unit/reference/reference.h"

#include "engine/graph/op_traits.h"
#include "tests/unit/unit.h"

static Reference *const REFERENCES[OP_KIND_COUNT] = {
    [OP_VIEW] = reference_copy,
    [OP_ALL_REDUCE] = reference_copy,
    [OP_MATMUL] = reference_matmul,
    [OP_DENSIFY] = reference_densify,
    [OP_EMBED] = reference_embed,
    [OP_ACTIVATION] = reference_activation,
    [OP_ADD] = reference_add,
    [OP_MULTIPLY] = reference_multiply,
    [OP_SCALE] = reference_scale,
    [OP_DROPOUT] = reference_dropout,
    [OP_AUGMENT] = reference_augment,
    [OP_WARP] = reference_warp,
    [OP_CONCATENATE] = reference_concatenate,
    [OP_SLICE] = reference_slice,
    [OP_BROADCAST] = reference_broadcast,
    [OP_CONVOLVE] = reference_convolve,
    [OP_CONVOLVE_TRANSPOSE] = reference_convolve_transpose,
    [OP_MAX_POOL] = reference_max_pool,
    [OP_AVERAGE_POOL] = reference_average_pool,
    [OP_MOMENTS] = reference_moments,
    [OP_TRACK_MOMENTS] = reference_track_moments,
    [OP_BATCH_NORM] = reference_batch_norm,
    [OP_NORMALIZE] = reference_normalize,
    [OP_LAYER_NORM] = reference_layer_norm,
    [OP_RECURRENT] = reference_recurrent,
    [OP_ATTENTION] = reference_attention,
    [OP_REPEAT] = reference_repeat,
    [OP_UNIT_NORM] = reference_unit_norm,
    [OP_LOSS] = reference_loss,
    [OP_LOSS_CURVATURE] = reference_loss_curvature,
    [OP_COVARIANCE] = reference_covariance,
    [OP_CHOLESKY] = reference_cholesky,
    [OP_TRIANGULAR_SOLVE] = reference_triangular_solve,
    [OP_MARGINALS] = reference_marginals,
    [OP_DIVERGENCE] = reference_divergence,
    [OP_EXPECTED_LOSS] = reference_expected_loss,
};

/* Variables are copied, as an op may move a statistic. */
static double *elements_for(Evaluation *evaluation, const Value *value) {
    if (!value) return NULL;
    if (value->role == VALUE_INPUT) return evaluation->inputs[value->slot];
    double **elements = &evaluation->values[value->id];
    if (*elements) return *elements;
    size_t count = (size_t)value_count(value, evaluation->rows);
    const double *start = value->role == VALUE_VARIABLE ? evaluation->variables[value->slot] : value->constant;
    *elements = arena_alloc(&evaluation->arena, count, sizeof(double));
    return start ? memcpy(*elements, start, count * sizeof(double)) : *elements;
}

void reference_evaluate(Evaluation *evaluation, const Graph *graph) {
    evaluation->values = arena_alloc(&evaluation->arena, (size_t)graph->value_count, sizeof *evaluation->values);
    evaluation->margin = INFINITY;
    for (int i = 0; i < graph->op_count; i++) {
        const Op *op = graph->ops[i];
        Operands operands = {evaluation, op, .y = elements_for(evaluation, op->outputs[0])};
        for (int input = 0; input < OP_MAX_INPUTS; input++)
            operands.inputs[input] = elements_for(evaluation, op->inputs[input]);
        if (REFERENCES[op->kind])
            REFERENCES[op->kind](&operands);
        else
            fail_msg("the op %s has no reference", OP_TRAITS[op->kind].name);
    }
}
