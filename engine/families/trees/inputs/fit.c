/* Fitting the planned blocks on a fold's training rows. */
#include "engine/base/random.h"
#include "engine/base/vectors.h"
#include "engine/families/trees/inputs/fitting.h"

/* Sums of signals then stay within a float32's range. */
static const double LARGEST_SIGNAL = 1e30;

/* A group stays in one inner fold, as it does in one fold: a new group has no rows of its own to speak for it. */
static uint64_t dealing_place(const Column *groups, int64_t row) {
    uint64_t place = (uint64_t)row;
    if (groups && groups->codes && groups->codes[row] >= 0) place = (uint64_t)groups->codes[row];
    if (groups && groups->numbers && !isnan(groups->numbers[row])) memcpy(&place, &groups->numbers[row], sizeof place);
    return place;
}

static bool deal_inner_folds(TreeInputs *inputs, const Fit *fit) {
    const Dataset *dataset = fit->fold.examples->dataset;
    const ValidationSpec *validation = fit->choice->spec.validation;
    const Column *groups =
        validation && validation->group_column ? dataset_column(dataset, validation->group_column) : NULL;
    uint8_t *folds = arena_try_alloc(fit->arena, dataset->rows, sizeof *folds, fit->error);
    uint64_t key = random_key(fit_seed(fit), RANDOM_SPLIT, INNER_FOLDS);
    for (int64_t row = 0; folds && row < dataset->rows; row++)
        folds[row] = (uint8_t)random_below(key, dealing_place(groups, row), INNER_FOLDS);
    return (inputs->inner_folds = folds) != NULL;
}

static void add_output(const Target *target, int64_t output, double value, float *signals) {
    if (target_output_width(target) <= MOST_SIGNALS) {
        signals[output] = (float)value;
        return;
    }
    uint64_t signs = random_bits(0, (uint64_t)output);
    for (int k = 0; k < MOST_SIGNALS; k++)
        signals[k] += (float)(signs >> k & 1 ? value : -value);
}

/* A count's signal is its rate, and its exposure is part of its weight. */
static void write_signals(const Target *target, const Labels *labels, int64_t row, float *signals) {
    const double *label = labels->values + row * target->width;
    if (target->task == TASK_MULTICLASS) {
        add_output(target, (int64_t)*label, 1, signals);
        return;
    }
    for (int64_t output = 0; output < target->width; output++) {
        double value = label[output] / exp(labels_offset(labels, row));
        add_output(target, output, fmax(-LARGEST_SIGNAL, fmin(value, LARGEST_SIGNAL)), signals);
    }
}

static double weight_of(const Labels *labels, int64_t row) {
    return labels_weight(labels, row) * exp(labels_offset(labels, row));
}

static void average_signals(InputFitter *fitter) {
    double sums[INNER_FOLDS][MOST_SIGNALS] = {0}, weights[INNER_FOLDS] = {0};
    for (int64_t i = 0; i < fitter->rows.count; i++) {
        int fold = inner_fold_at(fitter, i);
        weights[fold] += fitter->weights[i];
        for (int32_t k = 0; k < fitter->signal_count; k++)
            sums[fold][k] += (double)fitter->weights[i] * fitter->signals[i * fitter->signal_count + k];
    }
    for (int left_out = 0; left_out <= INNER_FOLDS; left_out++) {
        double total = 0;
        for (int fold = 0; fold < INNER_FOLDS; fold++) {
            if (fold == left_out) continue;
            total += weights[fold];
            vector_add_scaled(fitter->means[left_out], sums[fold], 1, fitter->signal_count);
        }
        if (total > 0) vector_scale(fitter->means[left_out], 1 / total, fitter->signal_count);
    }
}

static bool read_signals(InputFitter *fitter, const Fit *fit, Arena *arena) {
    const Labels *labels = &fit->fold.examples->labels;
    const char *folder = fit->choice->prepared->scratch_folder;
    RowSet rows = fitter->rows;
    float *signals = arena_scratch(arena, folder, rows.count * fitter->signal_count, sizeof *signals, fit->error);
    float *weights = arena_scratch(arena, folder, rows.count, sizeof *weights, fit->error);
    if (!signals || !weights || !deal_inner_folds(fitter->inputs, fit)) return false;
    double mean_weight = 0;
    for (int64_t i = 0; i < rows.count; i++)
        mean_weight += weight_of(labels, row_set_at(rows, i)) / (double)rows.count;
    for (int64_t i = 0; i < rows.count; i++) {
        write_signals(fitter->design->target, labels, row_set_at(rows, i), signals + i * fitter->signal_count);
        weights[i] = (float)(weight_of(labels, row_set_at(rows, i)) / mean_weight);
    }
    fitter->signals = signals;
    fitter->weights = weights;
    average_signals(fitter);
    return true;
}

static bool fit_block(const InputFitter *fitter, const InputBlock *planned, int64_t keys) {
    switch (planned->kind) {
    case BLOCK_STATISTICS: return add_statistics(fitter, planned->operands[0], planned->operands[1], keys);
    case BLOCK_TERMS: return add_terms(fitter, planned->operands[0], planned->count);
    case BLOCK_SCORES: return add_scores(fitter, planned->operands[0]);
    default: inputs_add_block(fitter->inputs, *planned, fitter->arena); return true;
    }
}

TreeInputs *tree_inputs_fit(const Fit *fit, InputRequest request) {
    SCOPED_ARENA arena = {0};
    const Design *design = &fit->choice->design;
    TreeInputs planned = plan_blocks(design, request.spec, fit->fold.training.count, &arena);
    TreeInputs *inputs = ARENA_COPY(fit->arena, &(TreeInputs){design});
    InputFitter fitter = {
        inputs,    design, fit->feed, fit->fold.training, .signal_count = signal_count(design), .arena = fit->arena,
        fit->error};
    if (learns_from_targets(&planned) && !read_signals(&fitter, fit, &arena)) return NULL;
    int64_t keys = most_keys(&planned);
    for (int32_t i = 0; i < planned.block_count; i++)
        if (!fit_block(&fitter, &planned.blocks[i], keys)) return NULL;
    return request.spec->derived.value == 0 || add_derived(inputs, fit, request) ? inputs : NULL;
}
