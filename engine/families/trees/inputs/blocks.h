/* What reading, fitting and loading the blocks share. Each encoder has a group of its own, with the same number. */
#pragma once

#include "engine/base/memory.h"
#include "engine/families/trees/inputs/inputs.h"

enum { INNER_FOLDS = 10 };

/* With more outputs than this, each signal is their sum under random signs. Every class then has a code of its own, and
 * the inputs do not grow with the classes (Dietterich and Bakiri, 1995). */
enum { MOST_SIGNALS = 16 };

/* A signal is a number that statistics and scores take the mean of: a target, a rate, or whether a row has a class. */
static inline int32_t signal_count(const Design *design) {
    return (int32_t)size_min(MOST_SIGNALS, target_output_width(design->target));
}

static inline const FeatureGroup *group_at(const Design *design, int32_t encoder) {
    return &design->features.groups[encoder];
}

static inline bool group_is_category(const FeatureGroup *group) {
    return group->encoders[0]->encoding == &ORDINAL_ENCODING;
}

/* A missing level has this number. */
static inline int64_t level_count(const Design *design, int32_t encoder) {
    return group_at(design, encoder)->encoders[0]->vocabulary.count;
}

static inline int64_t block_possible_keys(const Design *design, const InputBlock *block) {
    int64_t count = level_count(design, block->operands[0]) + 1;
    return block->operands[1] == NO_OPERAND ? count : count * (level_count(design, block->operands[1]) + 1);
}

static inline bool block_is_wanted(const InputBlock *block, const bool *is_wanted) {
    for (int32_t k = 0; is_wanted && k < block->count; k++)
        if (is_wanted[block->first + k]) return true;
    return !is_wanted;
}

/* Appends a block whose `first` is yet to be set. The pointer is good until the next is added. */
InputBlock *inputs_add_block(TreeInputs *inputs, InputBlock block, Arena *arena);

/* For each row, the number of its level, or for a pair, first × (the second's level count + 1) + second. */
void block_read_keys(const Design *design, const InputBlock *block, const Source *feed, RowSet rows, int64_t *keys);
/* A derived input's values from its operands'. */
void derive_values(const InputBlock *block, const float *first, const float *second, int64_t count, float *values);
