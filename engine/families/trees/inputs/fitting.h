/* What the parts of tree_inputs_fit share. */
#pragma once

#include "engine/families/trees/inputs/blocks.h"

typedef struct {
    TreeInputs *inputs;
    const Design *design;
    const Source *feed;
    RowSet rows;          /* the training rows, which the next two go by */
    const float *signals; /* [rows, signal_count] */
    const float *weights; /* 1 on average */
    int32_t signal_count;
    double means[INNER_FOLDS + 1][MOST_SIGNALS]; /* without each inner fold, and then of all the rows */
    Arena *arena;
    Error *error;
} InputFitter;

static inline int inner_fold_at(const InputFitter *fitter, int64_t index) {
    return fitter->inputs->inner_folds[row_set_at(fitter->rows, index)];
}

/* plan.c. The blocks before any is fitted or derived, whose counts are the most that they can have. */
TreeInputs plan_blocks(const Design *design, const TreeInputSpec *spec, int64_t rows, Arena *arena);
bool learns_from_targets(const TreeInputs *planned);
/* Of each block of statistics. */
int64_t most_keys(const TreeInputs *planned);

/* Each of these adds one block. */

/* statistics.c. `second` is NO_OPERAND but for a pair. The commonest levels get the keys. */
bool add_statistics(const InputFitter *fitter, int32_t first, int32_t second, int64_t most_keys);
/* terms.c */
bool add_terms(const InputFitter *fitter, int32_t encoder, int64_t most_terms);
bool add_scores(const InputFitter *fitter, int32_t encoder);

/* derived.c. It adds a block for each input that it finds. */
bool add_derived(TreeInputs *inputs, const Fit *fit, InputRequest request);
int64_t screening_memory_bytes(int64_t rows, int64_t inputs, int64_t width);
