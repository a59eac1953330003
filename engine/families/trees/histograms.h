/* The histograms of a growing tree's leaves, which a team builds together.
 *
 * Gradients are summed as 32-bit integers (after Shi et al., 2022), so a sum is the same in any order, and a leaf's
 * histogram is exactly its parent's less its sibling's. The unit is a share of the sum of all the gradients' sizes: no
 * sum can overflow, and a typical gradient has 21 bits on a thousand rows and 8 on ten million, however skewed they
 * are. The integers only choose the splits. */
#pragma once

#include "engine/families/trees/kernels/kernels.h"
#include "engine/families/trees/shares.h"

typedef struct {
    const BinnedTable *table;
    Team *team;
    const HistogramKernels *kernels;
    Quantizer quantizer;
    int64_t stride;      /* the integers from one input's histogram to the next */
    int64_t input_count; /* the most that are built at once */
    /* A long table's copy as [slab, row, input], or NULL. A slab has few enough inputs for a batch of rows to stay in
     * cache. */
    uint8_t *by_row;
    int64_t slab_inputs;
    int32_t *partial; /* by member: the histograms of its share of the rows */
    uint64_t *packed; /* by member; see Accumulation */
} Histograms;

/* The most, for so many gradients. */
static inline int lanes_for(int64_t summed_gradients) {
    int lanes = 4;
    while (lanes < first_gradient_lane(lanes) + summed_gradients)
        lanes *= 2;
    return lanes;
}

static inline int lanes_of(const RowState *state) {
    bool counts_masses = !state->mass_is_hessian && !state->weights;
    return state->summed_count == 1 && counts_masses ? 2 : lanes_for(state->summed_count);
}

/* Of one leaf's histograms of so many inputs. */
static inline int64_t histograms_bytes(int64_t inputs, int lanes) {
    return inputs * HISTOGRAM_SLOTS * lanes * (int64_t)sizeof(int32_t);
}

bool histograms_open(Histograms *histograms, const BinnedTable *table, const RowState *state, int64_t input_count,
                     Team *team, Arena *arena, Error *error);
/* Of the copy by rows, if there is one. */
int64_t histograms_table_bytes(int64_t rows, int64_t inputs);

/* Whether so many members would each take a share of these rows, rather than of the inputs. */
bool histograms_share_rows(Indices rows, int members);
/* For rows that they share, the team must first sum each member's. There is room for one leaf's sums at a time. */
void histograms_sum_shares(const Histograms *histograms, Indices rows, Indices inputs);

/* Each member calls these two, with inputs that ascend, and ends with its own share of the inputs ready, as share_of
 * has it. */
void histograms_build(const Histograms *histograms, Indices rows, Indices inputs, int32_t *built, int member,
                      int members);
void histograms_subtract(const Histograms *histograms, int32_t *from, const int32_t *part, int member, int members);
