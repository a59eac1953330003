/* Choosing where to split one input, from its histogram. */
#pragma once

#include "engine/families/trees/kernels/kernels.h"

typedef struct {
    float score; /* −∞ if there is no split */
    float gain;
    int32_t input;
    int place, side; /* in the Gains */
    bool saw_gaps;
} Candidate;

static const Candidate NO_CANDIDATE = {-INFINITY};

static inline void keep_better(Candidate *best, Candidate other) {
    if (other.score > best->score || (other.score == best->score && other.input < best->input)) *best = other;
}

enum { NOISE_STARTS = 2048 };

/* What ranks splits. The members of a team share one. */
typedef struct {
    const BinnedTable *table;
    const int8_t *monotone;
    bool draws_thresholds;
    int lanes;
    const GainKernels *kernels;
    float noise[NOISE_STARTS + MOST_THRESHOLDS]; /* an input's thresholds get a run of it, from a random start */
    /* Of the tree under way: */
    GainRule rule;
    float deviation;
} Judge;

void judge_open(Judge *judge, const BinnedTable *table, const BoosterSettings *settings, int lanes);
/* Makes one leaf's best split of this input the `best`, if it is better. The key is that of the draw of the inputs. */
void judge_input(const Judge *judge, const int32_t *histogram, int32_t input, uint64_t key, Candidate *best);

/* The same in three steps, for the leaves of a level, whose gains add up. */
void level_clear(const Judge *judge, int32_t input, Gains *gains);
void level_add_leaf(const Judge *judge, const int32_t *histogram, int32_t input, Gains *gains);
void level_choose(const Judge *judge, const Gains *gains, int32_t input, uint64_t key, Candidate *best);
