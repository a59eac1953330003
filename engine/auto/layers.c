/* The layers that the auto model's networks have in common. */
#include "engine/auto/draft.h"

#include <stdarg.h>

LayerSpec *draft_add(Draft *draft, const char *type) {
    LayerSpec *layer = layer_spec_new(type, draft->arena);
    *ARENA_PUSH(draft->arena, draft->layers.items, draft->layers.count) = layer;
    return layer;
}

LayerSpec *draft_add_dense(Draft *draft, int64_t units) {
    LayerSpec *dense = draft_add(draft, "dense");
    dense->units = units;
    dense->activation = ACTIVATION_RELU;
    return dense;
}

void draft_add_dropout(Draft *draft, double rate) {
    if (!spec_names_lbfgs(draft->spec)) draft_add(draft, "dropout")->rate = rate;
}

/* The mean count, or the odds that a row has a label. */
static double measure_rate(const Prepared *prepared) {
    const Target *target = &prepared->target;
    SCOPED double *means = memory_alloc((size_t)target->width, sizeof *means);
    labels_average(&prepared->first.examples->labels, target, prepared->first.training, false, means);
    double mean = 0;
    for (int64_t i = 0; i < target->width; i++)
        mean += means[i] / (double)target->width;
    return target->label_names ? mean / (1 - mean) : mean;
}

/* Neither counts nor labels can be standardised, so their outputs start at the log of that rate. It has the few digits
 * of a float, since people read the resolved spec. */
static double choose_output_bias(const Prepared *prepared) {
    static const double LEAST_RATE = 1e-15;
    if (prepared->target.task != TASK_COUNT && prepared->target.task != TASK_MULTILABEL) return 0;
    double bias = log(fmax(measure_rate(prepared), LEAST_RATE));
    return isfinite(bias) ? strtod(text_from_float((float)bias).text, NULL) : 0;
}

InitializerSpec *draft_small_kernel(Draft *draft, double variance) {
    InitializerSpec *kernel = initializer_spec_new("variance_scaling", draft->arena);
    kernel->scale = variance;
    kernel->mode = FAN_AVERAGE;
    kernel->distribution = DRAW_UNIFORM;
    return kernel;
}

/* It starts small, so that the first predictions are modest. */
LayerSpec *draft_add_output(Draft *draft) {
    InitializerSpec *bias = initializer_spec_new("constant", draft->arena);
    bias->value = choose_output_bias(draft->prepared);
    LayerSpec *output = draft_add(draft, "dense");
    output->units = target_output_width(&draft->prepared->target);
    output->kernel_initializer = draft_small_kernel(draft, 0.01);
    output->bias_initializer = bias;
    return output;
}

double draft_round(Draft *draft, double number) {
    return strtod(arena_format(draft->arena, "%.2g", number), NULL);
}

Names draft_names(Draft *draft, const char *first, ...) {
    Names names = {0};
    va_list others;
    va_start(others, first);
    for (const char *name = first; name; name = va_arg(others, const char *))
        names_add(&names, draft->arena, name);
    va_end(others);
    return names;
}
