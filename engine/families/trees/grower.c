/* A leaf-wise tree always splits the leaf that gains most. A randomized one does too, but tries only one threshold of
 * each input (Geurts et al., 2006). A symmetric one gives all its leaves the same split at each level, as CatBoost
 * does, except that a leaf which that would leave with too few rows on one side stays whole. */
#include "engine/families/trees/grower.h"

#include "engine/base/random.h"
#include "engine/families/trees/thresholds.h"

#include <float.h>
#include <stdalign.h>

enum { LEAST_DRAWN_INPUTS = 3, CYCLES_PER_SCAN = 400 };
#define MOST_KEPT_BYTES (INT64_C(256) << 20)
/* What the sizes of all the terms of one lane add up to. */
static const double LANE_BUDGET = 2e9;
/* Far above any mass, and low enough that its products with those sums are finite. */
static const double MOST_L2 = 1e17;

typedef struct Leaf {
    LeafRows rows;
    int depth;
    Candidate best;
    /* Where histograms are kept: */
    int32_t *histograms;
    bool is_unbuilt;
    struct Leaf *sibling; /* whose histograms are still their parent's; may be NULL */
} Leaf;

/* A member's best split of each of two leaves, or of a level. */
typedef struct {
    alignas(CACHE_LINE) Candidate bests[2];
} MemberBests;

/* The inputs that a leaf or a level may split on. */
typedef struct {
    uint64_t key;
    int32_t *inputs;
} Draw;

struct Grower {
    const BinnedTable *table;
    const RowState *state;
    BoosterSettings settings;
    Team *team;
    const RowKernels *row_kernels;
    Judge judge;
    Partition partition;
    Histograms histograms;
    /* Either each leaf keeps its histograms of all the inputs, and the larger child's are a subtraction, or else each
     * builds only those of its drawn inputs. The splits are the same. */
    bool keeps_histograms;
    int32_t *histogram_room;
    int32_t *all_inputs;
    bool *is_drawn; /* by input; none is, between draws */
    int64_t drawn_count;
    Gains *level_gains; /* by drawn input */
    MemberBests *found;

    /* Of the tree under way: */
    uint64_t key;
    double gain_unit;
    Leaf *leaves;
    Split *splits;
    float *gains;
    int split_count;

    /* Of the search under way: */
    Leaf **searched;
    int searched_count, members;
    Share batch; /* of those leaves: the ones of the team's present run */
    Draw draws[2];
    int64_t draw_count; /* so far in this tree */
};

static int64_t count_drawn(int64_t inputs, const BoosterSettings *settings) {
    return size_min(inputs, size_max(LEAST_DRAWN_INPUTS, llround(settings->column_share * (double)inputs)));
}

/* Subtracting sums only the smaller child's rows, about a third, but for every input; and it passes over all the bins.
 */
static bool should_keep_histograms(int64_t rows, int64_t inputs, int lanes, const BoosterSettings *settings) {
    double parent_rows = (double)rows * log2(settings->max_leaves) / settings->max_leaves;
    double saved_share = (double)count_drawn(inputs, settings) / (double)inputs - 1.0 / 3;
    return saved_share * parent_rows > MOST_BINS &&
           histograms_bytes(inputs, lanes) * settings->max_leaves <= MOST_KEPT_BYTES;
}

int64_t grower_memory_bytes(int64_t rows, int64_t inputs, int64_t summed_gradients, const BoosterSettings *settings) {
    int lanes = lanes_for(summed_gradients);
    int64_t copies = should_keep_histograms(rows, inputs, lanes, settings) ? settings->max_leaves : 2;
    return size_add(histograms_table_bytes(rows, inputs),
                    copies * histograms_bytes(inputs, lanes) + 2 * rows * (int64_t)sizeof(int32_t));
}

Grower *grower_open(const BinnedTable *table, const RowState *state, const BoosterSettings *settings, Team *team,
                    Arena *arena, Error *error) {
    Grower *grower = ARENA_NEW(arena, Grower);
    int lanes = lanes_of(state);
    size_t inputs = (size_t)table->input_count, leaves = (size_t)settings->max_leaves;
    *grower = (Grower){table,
                       state,
                       *settings,
                       team,
                       row_kernels(),
                       .keeps_histograms = should_keep_histograms(table->rows, table->input_count, lanes, settings),
                       .all_inputs = arena_alloc(arena, inputs, sizeof(int32_t)),
                       .is_drawn = arena_alloc(arena, inputs, sizeof(bool)),
                       .drawn_count = count_drawn(table->input_count, settings),
                       .leaves = arena_alloc(arena, leaves, sizeof(Leaf)),
                       .splits = arena_alloc(arena, leaves, sizeof(Split)),
                       .gains = arena_alloc(arena, leaves, sizeof(float)),
                       .searched = arena_alloc(arena, leaves, sizeof(Leaf *))};
    for (int32_t i = 0; i < table->input_count; i++)
        grower->all_inputs[i] = i;
    for (int i = 0; i < 2; i++)
        grower->draws[i].inputs = arena_alloc(arena, inputs, sizeof(int32_t));
    judge_open(&grower->judge, table, settings, lanes);
    int64_t built = grower->keeps_histograms ? table->input_count : grower->drawn_count;
    int64_t copies = grower->keeps_histograms ? settings->max_leaves : 1;
    grower->histogram_room = arena_map(arena, copies * histograms_bytes(built, lanes), error);
    grower->level_gains = arena_map(arena, grower->drawn_count * (int64_t)sizeof(Gains), error);
    grower->found = arena_map(arena, team_size(team) * (int64_t)sizeof(MemberBests), error);
    bool is_open = partition_open(&grower->partition, table, team, arena, error) &&
                   histograms_open(&grower->histograms, table, state, built, team, arena, error);
    return is_open ? grower : NULL;
}

Indices grower_leaf_rows(const Grower *grower, int leaf) {
    return partition_rows(&grower->partition, grower->leaves[leaf].rows);
}

static bool can_split(const Grower *grower, const Leaf *leaf) {
    int most_depth = grower->settings.max_depth;
    return leaf->rows.count >= 2 * grower->settings.min_leaf_rows && (most_depth == 0 || leaf->depth < most_depth);
}

/* Floyd's sampling, which marks them, so that they can be listed in order. */
static void draw_inputs(Grower *grower, Draw *draw) {
    bool *is_drawn = grower->is_drawn;
    int32_t inputs = grower->table->input_count;
    draw->key = random_bits(grower->key, (uint64_t)grower->draw_count++);
    for (int32_t last = inputs - (int32_t)grower->drawn_count; last < inputs; last++) {
        int64_t pick = (int64_t)(random_bits32(~draw->key, (uint32_t)last) * ((uint64_t)last + 1) >> 32);
        is_drawn[last] = is_drawn[pick];
        is_drawn[pick] = true;
    }
    for (int32_t input = 0, count = 0; input < inputs; input++) {
        draw->inputs[count] = input;
        count += is_drawn[input];
        is_drawn[input] = false;
    }
}

static void update_kept_histograms(const Grower *grower, int member) {
    Indices inputs = {grower->all_inputs, grower->table->input_count};
    for (int64_t i = grower->batch.first; grower->keeps_histograms && i < grower->batch.end; i++) {
        const Leaf *leaf = grower->searched[i];
        if (!leaf->is_unbuilt) continue;
        histograms_build(&grower->histograms, partition_rows(&grower->partition, leaf->rows), inputs, leaf->histograms,
                         member, grower->members);
        if (leaf->sibling)
            histograms_subtract(&grower->histograms, leaf->sibling->histograms, leaf->histograms, member,
                                grower->members);
    }
}

/* Where a drawn input's histogram is among a leaf's. */
static int64_t histogram_index(const Grower *grower, const Draw *draw, int64_t drawn) {
    return grower->keeps_histograms ? draw->inputs[drawn] : drawn;
}

static bool owns(const Grower *grower, Share own, const Draw *draw, int64_t drawn) {
    int64_t index = histogram_index(grower, draw, drawn);
    return index >= own.first && index < own.end;
}

static const int32_t *histograms_of(const Grower *grower, const Leaf *leaf, const Draw *draw, int member) {
    if (grower->keeps_histograms) return leaf->histograms;
    histograms_build(&grower->histograms, partition_rows(&grower->partition, leaf->rows),
                     (Indices){draw->inputs, grower->drawn_count}, grower->histogram_room, member, grower->members);
    return grower->histogram_room;
}

static bool is_last_batch(const Grower *grower) {
    return grower->batch.end == grower->searched_count;
}

/* A leaf that keeps its histograms may get them from a sibling in a later batch, so the last batch judges all. */
static Share judged_leaves(const Grower *grower) {
    if (!grower->keeps_histograms) return grower->batch;
    return (Share){0, is_last_batch(grower) ? grower->searched_count : 0};
}

static void search_leaves(void *context, int member) {
    const Grower *grower = context;
    Share own = share_of(grower->histograms.input_count, member, grower->members);
    update_kept_histograms(grower, member);
    Share judged = judged_leaves(grower);
    for (int64_t i = judged.first; i < judged.end; i++) {
        const Draw *draw = &grower->draws[i];
        Candidate *best = &grower->found[member].bests[i];
        *best = NO_CANDIDATE;
        if (!can_split(grower, grower->searched[i])) continue;
        const int32_t *histograms = histograms_of(grower, grower->searched[i], draw, member);
        for (int64_t drawn = 0; drawn < grower->drawn_count; drawn++)
            if (owns(grower, own, draw, drawn))
                judge_input(&grower->judge,
                            histograms + histogram_index(grower, draw, drawn) * grower->histograms.stride,
                            draw->inputs[drawn], draw->key, best);
    }
}

static void search_level(void *context, int member) {
    const Grower *grower = context;
    const Draw *draw = grower->draws;
    Share own = share_of(grower->histograms.input_count, member, grower->members);
    update_kept_histograms(grower, member);
    for (int64_t drawn = 0; grower->batch.first == 0 && drawn < grower->drawn_count; drawn++)
        if (owns(grower, own, draw, drawn))
            level_clear(&grower->judge, draw->inputs[drawn], &grower->level_gains[drawn]);
    Share judged = judged_leaves(grower);
    for (int64_t i = judged.first; i < judged.end; i++) {
        if (!can_split(grower, grower->searched[i])) continue;
        const int32_t *histograms = histograms_of(grower, grower->searched[i], draw, member);
        for (int64_t drawn = 0; drawn < grower->drawn_count; drawn++)
            if (owns(grower, own, draw, drawn))
                level_add_leaf(&grower->judge,
                               histograms + histogram_index(grower, draw, drawn) * grower->histograms.stride,
                               draw->inputs[drawn], &grower->level_gains[drawn]);
    }
    if (!is_last_batch(grower)) return;
    Candidate *best = grower->found[member].bests;
    *best = NO_CANDIDATE;
    for (int64_t drawn = 0; drawn < grower->drawn_count; drawn++)
        if (owns(grower, own, draw, drawn))
            level_choose(&grower->judge, &grower->level_gains[drawn], draw->inputs[drawn], draw->key, best);
}

static bool shares_rows(const Grower *grower, const Leaf *leaf) {
    bool is_built = grower->keeps_histograms ? leaf->is_unbuilt : can_split(grower, leaf);
    return is_built && histograms_share_rows(partition_rows(&grower->partition, leaf->rows), grower->members);
}

static Indices built_inputs(const Grower *grower, int64_t searched) {
    if (grower->keeps_histograms) return (Indices){grower->all_inputs, grower->table->input_count};
    const Draw *draw = grower->settings.shape == SHAPE_SYMMETRIC ? grower->draws : &grower->draws[searched];
    return (Indices){draw->inputs, grower->drawn_count};
}

/* A batch has at most one leaf whose rows the members share, and their sums of those are made here. */
static Share begin_batch(const Grower *grower, int64_t first) {
    Share batch = {first, first};
    for (bool has_shared = false; batch.end < grower->searched_count; batch.end++) {
        const Leaf *leaf = grower->searched[batch.end];
        if (!shares_rows(grower, leaf)) continue;
        if (has_shared) break;
        has_shared = true;
        histograms_sum_shares(&grower->histograms, partition_rows(&grower->partition, leaf->rows),
                              built_inputs(grower, batch.end));
    }
    return batch;
}

static void run_search(Grower *grower, TeamWork *search) {
    int64_t cycles = 0;
    for (int i = 0; i < grower->searched_count; i++) {
        const Leaf *leaf = grower->searched[i];
        if (leaf->is_unbuilt || !grower->keeps_histograms) cycles += leaf->rows.count * grower->histograms.input_count;
        cycles += CYCLES_PER_SCAN * grower->drawn_count;
    }
    grower->members = team_is_alone(grower->team) ? 1 : members_for(grower->team, cycles);
    for (int64_t first = 0; first < grower->searched_count; first = grower->batch.end) {
        grower->batch = begin_batch(grower, first);
        run_members(grower->team, grower->members, search, grower);
    }
    for (int i = 0; i < grower->searched_count; i++)
        grower->searched[i]->is_unbuilt = false;
}

static Candidate best_found(const Grower *grower, int index) {
    Candidate best = NO_CANDIDATE;
    for (int member = 0; member < grower->members; member++)
        keep_better(&best, grower->found[member].bests[index]);
    return best;
}

static int32_t *histogram_room_of(const Grower *grower, int leaf) {
    int64_t index = grower->keeps_histograms ? leaf : 0;
    return grower->histogram_room + index * grower->histograms.input_count * grower->histograms.stride;
}

/* The larger child takes over its parent's histograms. */
static void make_children(Grower *grower, Leaf *left, const LeafRows rows[2]) {
    Leaf *right = &grower->leaves[++grower->split_count], parent = *left;
    *left = (Leaf){rows[0], parent.depth + 1, NO_CANDIDATE};
    *right = (Leaf){rows[1], parent.depth + 1, NO_CANDIDATE};
    Leaf *small = rows[0].count <= rows[1].count ? left : right, *large = small == left ? right : left;
    large->histograms = parent.histograms;
    small->histograms = histogram_room_of(grower, grower->split_count);
    small->is_unbuilt = can_split(grower, large);
    small->sibling = large;
}

/* False if a side would have too few rows. Where no value was missing, one that is goes with most of the rows. */
static bool split_leaf(Grower *grower, int leaf, Candidate chosen) {
    Split *split = &grower->splits[grower->split_count];
    *split = (Split){chosen.input, grower->table->inputs[chosen.input].tops[chosen.place + 1], .leaf = (uint16_t)leaf,
                     chosen.side == 1, (uint8_t)(chosen.place + 1)};
    LeafRows rows[2];
    partition_split(&grower->partition, grower->leaves[leaf].rows, split, rows);
    if (size_min(rows[0].count, rows[1].count) < grower->settings.min_leaf_rows) return false;
    if (!chosen.saw_gaps) split->missing_goes_right = rows[1].count > rows[0].count;
    grower->gains[grower->split_count] = (float)fmin(chosen.gain * grower->gain_unit, FLT_MAX);
    make_children(grower, &grower->leaves[leaf], rows);
    return true;
}

static bool is_full(const Grower *grower) {
    return grower->split_count + 1 >= grower->settings.max_leaves;
}

static void grow_leaf_wise(Grower *grower) {
    Leaf *leaves = grower->leaves;
    grower->searched[0] = leaves;
    for (grower->searched_count = 1; !is_full(grower); grower->searched_count = 2) {
        for (int i = 0; i < grower->searched_count; i++)
            draw_inputs(grower, &grower->draws[i]);
        run_search(grower, search_leaves);
        for (int i = 0; i < grower->searched_count; i++)
            grower->searched[i]->best = best_found(grower, i);
        int best = 0;
        for (int leaf = 1; leaf <= grower->split_count; leaf++)
            if (leaves[leaf].best.score > leaves[best].best.score) best = leaf;
        if (leaves[best].best.score == -INFINITY || !split_leaf(grower, best, leaves[best].best)) return;
        grower->searched[0] = &leaves[best];
        grower->searched[1] = &leaves[grower->split_count];
    }
}

/* The leaves share a level's gain by their rows. */
static void grow_symmetric(Grower *grower) {
    float all_rows = (float)grower->leaves->rows.count;
    for (int level = 0; level < grower->settings.max_depth && !is_full(grower); level++) {
        grower->searched_count = grower->split_count + 1;
        for (int leaf = 0; leaf < grower->searched_count; leaf++)
            grower->searched[leaf] = &grower->leaves[leaf];
        draw_inputs(grower, grower->draws);
        run_search(grower, search_level);
        Candidate best = best_found(grower, 0);
        for (int leaf = 0; best.score > -INFINITY && leaf < grower->searched_count && !is_full(grower); leaf++) {
            Candidate own = best;
            own.gain *= (float)grower->leaves[leaf].rows.count / all_rows;
            if (can_split(grower, &grower->leaves[leaf])) split_leaf(grower, leaf, own);
        }
    }
}

/* A symmetric tree's noise fades as the rounds add up to a whole model, as CatBoost's does. */
static double noise_share(const Grower *grower, int64_t round) {
    if (grower->settings.shape != SHAPE_SYMMETRIC) return 1;
    double left = (double)grower->table->rows * exp(-(double)round * grower->settings.learning_rate);
    return left / (1 + left);
}

static double scale_for(double sum) {
    return LANE_BUDGET / fmax(sum, 1e-20);
}

/* The noise's unit is what √gain comes to for a split that knows nothing. */
static void choose_units(Grower *grower, const Round *round) {
    const BoosterSettings *settings = &grower->settings;
    int lanes = grower->histograms.quantizer.lanes;
    bool counts_masses = mass_lane(lanes) == COUNT_LANE;
    double mass_scale = counts_masses ? 1 : scale_for(round->sums.mass);
    double gradient_scale = scale_for(round->sums.gradient_sizes);
    float *scales = grower->histograms.quantizer.scales;
    if (!counts_masses) scales[mass_lane(lanes)] = (float)mass_scale;
    for (int64_t i = 0; i < grower->state->summed_count; i++)
        scales[first_gradient_lane(lanes) + i] = (float)gradient_scale;
    grower->judge.rule = (GainRule){(float)fmin(settings->l1 * gradient_scale, FLT_MAX),
                                    (float)fmin(effective_l2(settings) * mass_scale, MOST_L2),
                                    (int32_t)size_min(settings->min_leaf_rows, INT32_MAX)};
    grower->gain_unit = mass_scale / (gradient_scale * gradient_scale);
    double variance = round->sums.gradient_squares / fmax(round->sums.mass, 1e-20) / grower->gain_unit;
    grower->judge.deviation = (float)(settings->noise * noise_share(grower, round->index) * sqrt(variance));
}

Tree grower_grow(Grower *grower, const Round *round) {
    choose_units(grower, round);
    grower->key = round->key;
    grower->draw_count = grower->split_count = 0;
    grower->leaves[0] = (Leaf){partition_draw(&grower->partition, grower->state, grower->row_kernels, round->bag), 0,
                               NO_CANDIDATE, histogram_room_of(grower, 0), .is_unbuilt = true};
    if (grower->settings.shape == SHAPE_SYMMETRIC)
        grow_symmetric(grower);
    else
        grow_leaf_wise(grower);
    splits_link(grower->splits, grower->split_count);
    return (Tree){grower->split_count, grower->splits, grower->gains};
}
