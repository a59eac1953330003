#include "engine/families/linear/attribution.h"

#include "engine/base/vectors.h"
#include "engine/devices/cpu/cpu.h"

/* For each encoder, what its inputs add to each output: [encoder, output]. */
typedef struct {
    const Design *design;
    const void *kernel;
    double *sums;
} Terms;

static Terms terms_of(const Attributor *attributor, double *sums) {
    const VariableTable *table = &attributor->design->variables;
    return (Terms){attributor->design, variable_in(table, variables_find(table, "linear/kernel"), attributor->weights),
                   sums};
}

/* The kernel of a binary task is for the positive class, and the link takes the second class's logit. */
static double sign_of(const Design *design) {
    return design->target->task == TASK_BINARY && design->target->positive == 0 ? -1 : 1;
}

static void add_input(Terms terms, const Encoder *encoder, int64_t input, double value) {
    const Design *design = terms.design;
    int64_t width = design->link.width;
    double *sums = terms.sums + (encoder - design->features.encoders) * width;
    for (int64_t k = 0; k < width; k++)
        sums[k] += sign_of(design) * value * element_get(design->variables.type, terms.kernel, input * width + k);
}

/* A plain number's encoder knows its very mean, which the background only comes near. */
static double input_at_mean(const Encoder *encoder) {
    return (json_number_at(encoder->record, "fill") - encoder->center) / encoder->spread;
}

/* Adds the mean terms of the feed's first rows. */
static void add_dense(Terms terms, const Source *feed, int64_t rows, bool is_background) {
    const FeatureGroup *group = &terms.design->features.groups[0];
    SCOPED double *inputs = memory_alloc((size_t)group->dense_width, sizeof *inputs);
    for (int64_t row = 0; group->dense_width > 0 && row < rows; row++) {
        cpu_gather(&feed[dense_slot(0)], group->dense_width, (RowSet){NULL, row, 1}, ELEMENT_FLOAT64, inputs);
        for (int64_t i = 0, input = 0; i < group->encoder_count; i++) {
            const Encoder *encoder = group->encoders[i];
            if (is_background && encoder->encoding == &NUMBER_ENCODING) inputs[input] = input_at_mean(encoder);
            for (int64_t end = input + encoder->dense_width; input < end; input++)
                add_input(terms, encoder, input, inputs[input] / (double)rows);
        }
    }
}

/* A row's entries come in the order of their encoders. */
static void add_sparse(Terms terms, const Source *feed, int64_t rows) {
    const FeatureGroup *group = &terms.design->features.groups[0];
    const Source *source = &feed[sparse_slot(0)];
    for (int64_t row = 0; group->sparse_width > 0 && row < rows; row++) {
        for (int64_t i = 0, end = 0, at = source->starts[row]; i < group->encoder_count; i++) {
            end += group->encoders[i]->sparse_width;
            for (; at < source->starts[row + 1] && source->indices[at] < end; at++)
                add_input(terms, group->encoders[i], group->dense_width + source->indices[at],
                          element_get(source->type, source->elements, at) / (double)rows);
        }
    }
}

void linear_open_attributor(Attributor *attributor, const Source *background, int64_t rows, Arena *arena) {
    const Design *design = attributor->design;
    int64_t width = design->link.width, encoder_count = design->features.encoder_count;
    Terms means = terms_of(attributor, arena_alloc(arena, (size_t)(encoder_count * width), sizeof(double)));
    add_dense(means, background, rows, true);
    add_sparse(means, background, rows);
    const Variable *bias = variables_find(&design->variables, "linear/bias");
    for (int64_t k = 0; bias && k < width; k++)
        attributor->base[k] =
            sign_of(design) * element_get(design->variables.type, attributor->weights, bias->offset + k);
    for (int64_t i = 0; i < encoder_count; i++)
        vector_add_scaled(attributor->base, means.sums + i * width, 1, width);
    attributor->flops_per_row = 100 * (double)((design->features.groups[0].dense_width + encoder_count) * width);
    attributor->own = means.sums;
}

void linear_attribute(const Attributor *attributor, const Source *feed, const double *direction, double *by_encoder) {
    int64_t width = attributor->design->link.width, encoder_count = attributor->design->features.encoder_count;
    SCOPED double *sums = memory_alloc((size_t)(encoder_count * width), sizeof *sums);
    add_dense(terms_of(attributor, sums), feed, 1, false);
    add_sparse(terms_of(attributor, sums), feed, 1);
    vector_add_scaled(sums, attributor->own, -1, encoder_count * width);
    for (int64_t i = 0; i < encoder_count; i++)
        by_encoder[i] += vector_dot(sums + i * width, direction, width);
}
