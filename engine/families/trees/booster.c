#include "engine/families/trees/booster.h"

#include "engine/base/random.h"
#include "engine/base/vectors.h"
#include "engine/families/trees/grower.h"
#include "engine/families/trees/leaves.h"

#include <float.h>
#include <stdatomic.h>

/* Floats are summed within stripes of the rows, and then stripe by stripe. Their number does not follow the team's. */
enum { LEAST_STRIPE_ROWS = 2048, MOST_STRIPES = 256, MOST_STRIPE_SUMS = 1 << 21, CYCLES_PER_OUTPUT = 10 };
/* The furthest that one tree moves a logit or a log rate, where a Newton step can overshoot by any amount. */
static const double MOST_LOG_STEP = 2, LEAST_SHARE = 1e-15;

typedef enum { DRAWS_INPUTS, DRAWS_ROWS, DRAWS_SKETCH } RoundDraw;

struct Booster {
    const BinnedTable *table;
    BoosterSettings settings;
    Team *team;
    Error *error;
    const RowKernels *kernels;
    const RouteKernels *routes;
    RowState state;
    double largest_weight;
    Grower *grower;
    Forest *forest;
    int stripe_count, members;
    float *scratch; /* by member */
    RowSums *stripe_sums;
    bool is_derived;
    Round round; /* the next */

    /* Of the tree under way: */
    Tree tree;
    uint16_t *leaves;  /* by row */
    double *leaf_sums; /* by stripe, as sum_leaves has them; the first then gets them all */
    float *values, *covers;
    double *masses;
    Miss *misses; /* by row, for a loss whose leaves are quantiles; else NULL */
    _Atomic int64_t used_misses;
    atomic_int next_leaf;
};

static bool takes_quantiles(LossKind loss) {
    return loss == LOSS_ABSOLUTE || loss == LOSS_QUANTILE;
}

/* Else a row's hessian is its weight. */
static bool has_curvature(LossKind loss) {
    return loss != LOSS_SQUARED && !takes_quantiles(loss);
}

static bool has_log_link(LossKind loss) {
    return loss == LOSS_POISSON || loss == LOSS_LOGISTIC || loss == LOSS_SOFTMAX || loss == LOSS_ONE_VS_REST;
}

static int64_t leaf_sum_count(const Booster *booster) {
    return 1 + 2 * booster->state.objective.width;
}

static int64_t count_terms(int64_t width) {
    return 1 + width + (width > MOST_SUMMED_GRADIENTS ? MOST_SUMMED_GRADIENTS : 0);
}

/* Each starts with a whole tile. */
static Share stripe_rows(const Booster *booster, int64_t stripe) {
    Share tiles = share_of(booster->table->stride / TILE_ROWS, stripe, booster->stripe_count);
    return (Share){tiles.first * TILE_ROWS, size_min(tiles.end * TILE_ROWS, booster->table->rows)};
}

static double target_at(const Objective *objective, int64_t row, int64_t output) {
    const double *label = objective->labels->values + row_set_at(objective->rows, row) * objective->label_width;
    return objective->label_width == objective->width ? label[output] : label[0] == (double)output;
}

static Miss miss_at(const Booster *booster, int64_t row, int64_t output) {
    const RowState *state = &booster->state;
    float miss =
        (float)target_at(&state->objective, row, output) - state->outputs[row * state->objective.width + output];
    return (Miss){miss, state->weights ? (uint32_t)ceil(state->weights[row] / booster->largest_weight * 0x1p30) : 1};
}

static double quantile_of(const Objective *objective) {
    return objective->loss == LOSS_QUANTILE ? objective->quantile : 0.5;
}

/* While the outputs are 0. */
static double best_constant(const Booster *booster, int64_t output) {
    const Objective *objective = &booster->state.objective;
    int64_t rows = booster->table->rows, count = 0;
    if (booster->misses) {
        for (int64_t row = 0; row < rows; row++)
            if (row_weight(&booster->state, row) > 0) booster->misses[count++] = miss_at(booster, row, output);
        return select_quantile(booster->misses, count, quantile_of(objective));
    }
    double sum = 0, total = DBL_MIN;
    for (int64_t row = 0; row < rows; row++) {
        double weight = row_weight(&booster->state, row);
        sum += weight * target_at(objective, row, output);
        total += objective->labels->offsets ? weight * exp(objective->labels->offsets[row_set_at(objective->rows, row)])
                                            : weight;
    }
    double mean = sum / total;
    if (!has_log_link(objective->loss)) return mean;
    bool is_odds = objective->loss == LOSS_LOGISTIC || objective->loss == LOSS_ONE_VS_REST;
    return log(fmax(mean, LEAST_SHARE)) - (is_odds ? log(fmax(1 - mean, LEAST_SHARE)) : 0);
}

static double given_weight(const Objective *objective, int64_t row) {
    int64_t own = row_set_at(objective->rows, row);
    double weight = labels_weight(objective->labels, own);
    return objective->class_weights ? weight * objective->class_weights[(int64_t)objective->labels->values[own]]
                                    : weight;
}

/* Their mean becomes 1, so that a penalty means the same with any weights. */
static void read_weights(Booster *booster) {
    RowState *state = &booster->state;
    int64_t rows = booster->table->rows;
    double sum = DBL_MIN;
    for (int64_t row = 0; row < rows; row++)
        sum += given_weight(&state->objective, row);
    for (int64_t row = 0; row < rows; row++) {
        double weight = given_weight(&state->objective, row) / sum * (double)rows;
        state->weights[row] = weight < FLT_MIN ? 0 : (float)weight;
        booster->largest_weight = fmax(booster->largest_weight, state->weights[row]);
    }
}

static void *map_rows(const Booster *booster, int64_t count, size_t size, Arena *arena) {
    int64_t bytes = size_multiply(size_multiply(booster->table->stride + MOST_LANES, count), (int64_t)size);
    return arena_map(arena, bytes, booster->error);
}

static bool allocate_rows(Booster *booster, Arena *arena) {
    RowState *state = &booster->state;
    const Objective *objective = &state->objective;
    state->summed_count = size_min(objective->width, MOST_SUMMED_GRADIENTS);
    state->term_count = count_terms(objective->width);
    state->outputs = map_rows(booster, objective->width, sizeof(float), arena);
    state->hessians = map_rows(booster, objective->width, sizeof(float), arena);
    state->terms = map_rows(booster, state->term_count, sizeof(float), arena);
    booster->leaves = map_rows(booster, 1, sizeof *booster->leaves, arena);
    if (objective->labels->weights || objective->class_weights)
        state->weights = map_rows(booster, 1, sizeof(float), arena);
    if (takes_quantiles(objective->loss)) booster->misses = map_rows(booster, 1, sizeof *booster->misses, arena);
    if (objective->width > state->summed_count) {
        state->sketch_places = arena_alloc(arena, (size_t)objective->width, sizeof *state->sketch_places);
        state->sketch_signs = arena_alloc(arena, (size_t)objective->width, sizeof *state->sketch_signs);
    }
    if (error_is_set(booster->error)) return false;
    state->terms += state->term_count;
    return true;
}

static bool allocate_leaves(Booster *booster, Arena *arena) {
    int64_t leaves = booster->settings.max_leaves, width = booster->state.objective.width, rows = booster->table->rows;
    int64_t sums = leaves * leaf_sum_count(booster), least_rows = size_max(LEAST_STRIPE_ROWS, 8 * leaves);
    booster->stripe_count =
        (int)size_max(1, size_min(size_min(rows / least_rows, MOST_STRIPES), MOST_STRIPE_SUMS / sums));
    booster->members = booster->stripe_count > 1 ? members_for(booster->team, CYCLES_PER_OUTPUT * rows * width) : 1;
    booster->stripe_sums = arena_alloc(arena, (size_t)booster->stripe_count, sizeof(RowSums));
    booster->covers = arena_alloc(arena, (size_t)leaves, sizeof(float));
    booster->masses = arena_alloc(arena, (size_t)leaves, sizeof(double));
    booster->values = arena_try_alloc(arena, leaves * width, sizeof(float), booster->error);
    booster->leaf_sums = arena_try_alloc(arena, booster->stripe_count * sums, sizeof(double), booster->error);
    booster->scratch =
        arena_map(arena, booster->members * derive_scratch_for(width) * (int64_t)sizeof(float), booster->error);
    return !error_is_set(booster->error);
}

Booster *booster_open(const BinnedTable *table, Objective objective, BoosterSettings settings, Team *team, Arena *arena,
                      Error *error) {
    Booster *booster = ARENA_NEW(arena, Booster);
    *booster = (Booster){table,
                         settings,
                         team,
                         error,
                         row_kernels(),
                         route_kernels(),
                         {objective, settings.gain == GAIN_HESSIAN && has_curvature(objective.loss)},
                         .forest = forest_create(objective.width, table->input_count, arena)};
    if (!allocate_rows(booster, arena) || !allocate_leaves(booster, arena)) return NULL;
    if (booster->state.weights) read_weights(booster);
    float *base = booster->forest->base;
    for (int64_t k = 0; k < objective.width; k++)
        base[k] = (float)best_constant(booster, k);
    for (int64_t row = 0; row < table->rows; row++)
        for (int64_t k = 0; k < objective.width; k++)
            booster->state.outputs[row * objective.width + k] = base[k];
    booster->grower = grower_open(table, &booster->state, &settings, team, arena, error);
    return booster->grower ? booster : NULL;
}

int64_t booster_memory_bytes(int64_t rows, int64_t inputs, int64_t width, const BoosterSettings *settings) {
    int64_t row_bytes = (2 * width + count_terms(width) + 1) * (int64_t)sizeof(float) + (int64_t)sizeof(uint16_t);
    return size_add(size_multiply(rows, row_bytes),
                    grower_memory_bytes(rows, inputs, size_min(width, MOST_SUMMED_GRADIENTS), settings));
}

Forest *booster_forest(Booster *booster) {
    return booster->forest;
}

float *booster_restart(Booster *booster) {
    booster->is_derived = false;
    return booster->state.outputs;
}

/* Splits for many outputs are chosen on a few sums of their gradients with random signs, whose squares add up to
 * theirs on average (Iosipoi and Vakhrushev, 2022). */
static void draw_sketch(RowState *state, uint64_t key) {
    for (int32_t k = 0; k < state->objective.width; k++) {
        state->sketch_places[k] = k % MOST_SUMMED_GRADIENTS;
        state->sketch_signs[k] = random_bits(~key, (uint64_t)k) & 1 ? 1 : -1;
    }
    random_shuffle(key, state->sketch_places, state->objective.width);
}

static void derive_share(void *context, int member) {
    Booster *booster = context;
    float *scratch = booster->scratch + member * derive_scratch_for(booster->state.objective.width);
    Share stripes = share_of(booster->stripe_count, member, booster->members);
    for (int64_t stripe = stripes.first; stripe < stripes.end; stripe++) {
        Share rows = stripe_rows(booster, stripe);
        RowSums sums = {0};
        if (booster->tree.values)
            booster->kernels->add_leaves(&booster->state, booster->leaves, booster->tree.values, rows.first, rows.end);
        booster->kernels->derive(&booster->state, rows.first, rows.end, scratch, &sums);
        booster->stripe_sums[stripe] = sums;
    }
}

/* Adds the tree under way, if there is one, to the rows' outputs, and readies the next round. */
static void derive(Booster *booster) {
    int64_t index = booster->forest->tree_count;
    uint64_t key = random_key(booster->settings.seed, RANDOM_STEP, (uint64_t)index);
    Round *round = &booster->round;
    *round = (Round){index,
                     random_bits(key, DRAWS_INPUTS),
                     {random_bits(key, DRAWS_ROWS), (uint32_t)(booster->settings.row_share * UINT32_MAX)}};
    if (booster->state.sketch_places) draw_sketch(&booster->state, random_bits(key, DRAWS_SKETCH));
    run_members(booster->team, booster->members, derive_share, booster);
    for (const RowSums *sums = booster->stripe_sums; sums < booster->stripe_sums + booster->stripe_count; sums++) {
        round->sums.loss += sums->loss;
        round->sums.mass += sums->mass;
        round->sums.gradient_sizes += sums->gradient_sizes;
        round->sums.gradient_squares += sums->gradient_squares;
    }
    booster->tree = (Tree){0};
    booster->is_derived = true;
}

double booster_loss(Booster *booster) {
    if (!booster->is_derived) derive(booster);
    return booster->round.sums.loss / (double)(booster->table->rows * booster->state.objective.label_width);
}

Derivatives booster_derivatives(Booster *booster, int64_t row) {
    if (!booster->is_derived) derive(booster);
    const RowState *state = &booster->state;
    return (Derivatives){row_gradients(state, row), state->hessians + row * state->objective.width};
}

static void sum_share(void *context, int member) {
    const Booster *booster = context;
    Tree tree = booster->tree;
    int64_t count = (tree.split_count + 1) * leaf_sum_count(booster);
    Share stripes = share_of(booster->stripe_count, member, booster->members);
    for (int64_t stripe = stripes.first; stripe < stripes.end; stripe++) {
        Share rows = stripe_rows(booster, stripe);
        double *sums = memset(booster->leaf_sums + stripe * count, 0, (size_t)count * sizeof *sums);
        booster->routes->find_leaves(booster->table, tree.splits, tree.split_count, rows.first, rows.end,
                                     booster->leaves);
        booster->kernels->sum_leaves(&booster->state, booster->round.bag, booster->leaves, rows.first, rows.end, sums);
    }
}

static void sum_leaves(Booster *booster) {
    run_members(booster->team, booster->members, sum_share, booster);
    int64_t count = (booster->tree.split_count + 1) * leaf_sum_count(booster);
    for (int64_t stripe = 1; stripe < booster->stripe_count; stripe++)
        vector_add_scaled(booster->leaf_sums, booster->leaf_sums + stripe * count, 1, count);
}

/* A loss with no curvature has no Newton step: its best step is a quantile of what the leaf's rows are missed by. */
static void find_quantiles(void *context, int member) {
    (void)member;
    Booster *booster = context;
    const Objective *objective = &booster->state.objective;
    for (int leaf; (leaf = booster->next_leaf++) <= booster->tree.split_count;) {
        Indices rows = grower_leaf_rows(booster->grower, leaf);
        Miss *misses = booster->misses + atomic_fetch_add(&booster->used_misses, rows.count);
        for (int64_t k = 0; k < objective->width; k++) {
            for (int64_t i = 0; i < rows.count; i++)
                misses[i] = miss_at(booster, rows.items[i], k);
            booster->values[leaf * objective->width + k] =
                (float)select_quantile(misses, rows.count, quantile_of(objective)) + 0.0f;
        }
    }
}

/* The penalties shrink a quantile by as much as they would a Newton step. */
static float leaf_value(const Booster *booster, double gradient, double hessian, double quantile) {
    const BoosterSettings *settings = &booster->settings;
    double kept = settings->l1 > 0 ? fmax(0, 1 - settings->l1 / fabs(gradient)) : 1;
    double step = booster->misses ? quantile * hessian : -gradient;
    double value = settings->learning_rate * kept * step / (hessian + effective_l2(settings));
    return (float)(has_log_link(booster->state.objective.loss) ? fmax(-MOST_LOG_STEP, fmin(value, MOST_LOG_STEP))
                                                               : value);
}

static void set_leaves(Booster *booster) {
    int64_t width = booster->state.objective.width;
    sum_leaves(booster);
    booster->next_leaf = 0;
    booster->used_misses = 0;
    if (booster->misses) run_members(booster->team, booster->members, find_quantiles, booster);
    for (int leaf = 0; leaf <= booster->tree.split_count; leaf++) {
        const double *sums = booster->leaf_sums + leaf * leaf_sum_count(booster);
        float *values = booster->values + leaf * width;
        booster->covers[leaf] = fmaxf((float)sums[0], FLT_MIN);
        booster->masses[leaf] = sums[1 + width] + effective_l2(&booster->settings);
        for (int64_t k = 0; k < width; k++)
            values[k] = leaf_value(booster, sums[1 + k], sums[1 + width + k], values[k]);
    }
    if (booster->settings.monotone)
        leaves_make_monotone(booster->tree, booster->settings.monotone, booster->masses, booster->values);
    booster->tree.values = booster->values;
    booster->tree.covers = booster->covers;
}

static bool is_finite(Booster *booster) {
    return isfinite(booster_loss(booster) + booster->round.sums.mass + booster->round.sums.gradient_squares) ||
           error_set(booster->error, ERROR_INVALID, "diverged",
                     "the loss is not finite after %lld trees; the targets may be too large for float32",
                     (long long)booster->forest->tree_count);
}

bool booster_advance(Booster *booster) {
    if (!is_finite(booster)) return false;
    booster->tree = grower_grow(booster->grower, &booster->round);
    set_leaves(booster);
    if (!forest_append(booster->forest, booster->tree, booster->error)) return false;
    derive(booster);
    return is_finite(booster);
}
