/* Differences, ratios and products of numbers, which a tree can only approach by a staircase of splits.
 *
 * A small forest is grown first. Its most useful numbers are then combined in every pair, and each such candidate is
 * scored by the gain of cutting it into a few bins: that is, by how much of what the forest missed it can tell. */
#include "engine/base/random.h"
#include "engine/base/vectors.h"
#include "engine/families/trees/inputs/fitting.h"
#include "engine/prepare/spread.h"

enum { MOST_SAMPLED_ROWS = 16000, LEAST_SAMPLED_ROWS = 500, MOST_SAMPLED_VALUES = 1 << 23 };
enum { SCREENING_TREES = 100, SCREENING_DEPTH = 4, SCREENING_BINS = 64 };
enum { MOST_OPERANDS = 64, LEAST_OPERAND_BINS = 9, MOST_USES = 6 };
enum { CANDIDATE_BINS = 16, ROWS_PER_EDGE = 8, EDGE_ROWS = CANDIDATE_BINS * ROWS_PER_EDGE };
static const double SCREENING_RATE = 0.1, SCREENING_L2 = 3;

typedef struct {
    double gain;
    int32_t operands[2];
    BlockKind kind;
    float factor; /* of a difference */
} Candidate;

typedef struct {
    TreeInputs *inputs;
    InputRequest request;
    int64_t rows, width;
    float *values;      /* [input, rows] */
    float *derivatives; /* [rows, width, 2]: a gradient and a hessian */
    int32_t operands[MOST_OPERANDS];
    float spreads[MOST_OPERANDS];
    int operand_count;
    Arena *arena;
    Error *error;
} Screening;

static int64_t count_sampled(int64_t rows, int64_t inputs, int64_t width) {
    int64_t affordable = size_min(MOST_SAMPLED_VALUES / size_max(1, inputs), 4 * MOST_SAMPLED_ROWS / (3 + width));
    return size_min(rows, size_max(LEAST_SAMPLED_ROWS, affordable));
}

int64_t screening_memory_bytes(int64_t rows, int64_t inputs, int64_t width) {
    return count_sampled(rows, inputs, width) *
           (inputs * (int64_t)(sizeof(float) + 1) + 8 * width * (int64_t)sizeof(float));
}

/* A monotone column would escape its constraint through a derived input. */
static bool is_number(const TreeInputs *inputs, int32_t input, const NameMap *monotone) {
    const InputBlock *block = tree_input_block(inputs, input);
    if (block->kind != BLOCK_VALUES) return false;
    const Encoder *encoder = group_at(inputs->design, block->operands[0])->encoders[0];
    bool is_part_of_date = encoder->encoding == &DATE_PARTS_ENCODING && input > block->first;
    return !encoder->encoding->has_levels && !is_part_of_date && !name_map_has(monotone, encoder->column);
}

static int best_first(const void *left, const void *right) {
    const Candidate *a = left, *b = right;
    if (a->gain != b->gain) return compare_doubles(b, a);
    for (int side = 0; side < 2; side++)
        if (a->operands[side] != b->operands[side]) return a->operands[side] - b->operands[side];
    return a->kind != b->kind ? (int)a->kind - (int)b->kind : (a->factor > b->factor) - (a->factor < b->factor);
}

static void choose_operands(Screening *screening, const BinnedTable *table, const Forest *forest) {
    const TreeInputs *inputs = screening->inputs;
    Candidate *ranking = arena_alloc(screening->arena, (size_t)inputs->count, sizeof *ranking);
    for (int32_t input = 0; input < inputs->count; input++)
        ranking[input].operands[0] = input;
    for (int64_t index = 0; index < forest->tree_count; index++) {
        Tree tree = forest_tree(forest, index);
        for (int i = 0; i < tree.split_count; i++)
            ranking[tree.splits[i].input].gain += tree.gains[i];
    }
    qsort(ranking, (size_t)inputs->count, sizeof *ranking, best_first);
    for (int32_t i = 0; i < inputs->count && screening->operand_count < MOST_OPERANDS; i++) {
        int32_t input = ranking[i].operands[0];
        const InputBins *bins = &table->inputs[input];
        if (bins->count < LEAST_OPERAND_BINS || !is_number(inputs, input, &screening->request.monotone)) continue;
        screening->spreads[screening->operand_count] = bins->tops[bins->count * 3 / 4] - bins->tops[bins->count / 4];
        screening->operands[screening->operand_count++] = input;
    }
}

/* Fills the operands and the derivatives. */
static bool grow_forest(Screening *screening, RowSet rows, uint64_t seed) {
    Team *team = screening->request.team;
    const BinnedTable *table = binned_table_of(screening->values, screening->inputs->count, rows.count, SCREENING_BINS,
                                               team, screening->arena, screening->error);
    Objective objective = screening->request.objective;
    objective.rows = rows;
    BoosterSettings settings = {
        .shape = SHAPE_SYMMETRIC,
        .gain = GAIN_HESSIAN,
        .learning_rate = SCREENING_RATE,
        .max_leaves = 1 << SCREENING_DEPTH,
        .max_depth = SCREENING_DEPTH,
        .min_leaf_rows = 1,
        .row_share = 0.8,
        .column_share = 0.3,
        .l2 = SCREENING_L2,
        .seed = seed,
    };
    Booster *booster =
        table ? booster_open(table, objective, settings, team, screening->arena, screening->error) : NULL;
    if (!booster) return false;
    for (int round = 0; round < SCREENING_TREES; round++)
        if (!booster_advance(booster)) return false;
    choose_operands(screening, table, booster_forest(booster));
    float *pair = screening->derivatives;
    for (int64_t row = 0; row < rows.count; row++) {
        Derivatives derivatives = booster_derivatives(booster, row);
        for (int64_t k = 0; k < screening->width; k++) {
            *pair++ = derivatives.gradients[k];
            *pair++ = derivatives.hessians[k];
        }
    }
    return true;
}

/* One thread's room for one candidate. */
typedef struct {
    float *values;
    int32_t *bins;
    float *sums; /* [bin, width, 2] */
} Workspace;

/* A missing value is in bin 0. */
static void cut_into_bins(const float *values, int64_t rows, int32_t *bins) {
    double sorted[EDGE_ROWS];
    int64_t sampled = size_min(rows, EDGE_ROWS), count = 0;
    for (int64_t i = 0; i < sampled; i++) {
        sorted[count] = values[row_set_sample((RowSet){.count = rows}, sampled, i)];
        count += !isnan(sorted[count]);
    }
    qsort(sorted, (size_t)count, sizeof *sorted, compare_doubles);
    float edges[CANDIDATE_BINS] = {-INFINITY};
    for (int bin = 1; count > 0 && bin < CANDIDATE_BINS; bin++)
        edges[bin] = (float)sorted[count * bin / CANDIDATE_BINS];
#pragma omp simd
    for (int64_t i = 0; i < rows; i++) {
        int32_t bin = 0;
#pragma GCC unroll CANDIDATE_BINS
        for (int edge = 0; edge < CANDIDATE_BINS; edge++)
            bin += values[i] > edges[edge];
        bins[i] = bin;
    }
}

static double measure_gain(const Screening *screening, const Candidate *candidate, Workspace room) {
    int64_t rows = screening->rows, size = 2 * screening->width;
    derive_values(&(InputBlock){candidate->kind, .table = &candidate->factor},
                  screening->values + candidate->operands[0] * rows, screening->values + candidate->operands[1] * rows,
                  rows, room.values);
    cut_into_bins(room.values, rows, room.bins);
    memset(room.sums, 0, (size_t)((CANDIDATE_BINS + 1) * size) * sizeof *room.sums);
    for (int64_t row = 0; row < rows; row++) {
        float *sums = room.sums + room.bins[row] * size;
        for (int64_t k = 0; k < size; k += 2) {
            sums[k] += screening->derivatives[row * size + k];
            sums[k + 1] += screening->derivatives[row * size + k + 1];
        }
    }
    double gain = 0;
    for (const float *pair = room.sums; pair < room.sums + (CANDIDATE_BINS + 1) * size; pair += 2)
        gain += (double)pair[0] * pair[0] / (pair[1] + SCREENING_L2);
    return isfinite(gain) ? gain : 0;
}

typedef struct {
    const Screening *screening;
    Candidate *items;
    int64_t count;
} Candidates;

static void measure_share(void *context, int member) {
    const Candidates *candidates = context;
    const Screening *screening = candidates->screening;
    SCOPED float *values = memory_alloc((size_t)screening->rows, sizeof *values);
    SCOPED int32_t *bins = memory_alloc((size_t)screening->rows, sizeof *bins);
    SCOPED float *sums = memory_alloc((size_t)screening->width * 2 * (CANDIDATE_BINS + 1), sizeof *sums);
    for (int64_t i = member; i < candidates->count; i += team_size(screening->request.team))
        candidates->items[i].gain = measure_gain(screening, &candidates->items[i], (Workspace){values, bins, sums});
}

static void add_candidate(Candidates *candidates, int first, int second, BlockKind kind, float factor) {
    const Screening *screening = candidates->screening;
    if (isnormal(factor))
        *ARENA_PUSH(screening->arena, candidates->items, candidates->count) =
            (Candidate){0, {screening->operands[first], screening->operands[second]}, kind, factor};
}

/* The first half of the numbers are also multiplied, and added and subtracted at equal spreads, which gives a slanted
 * split to columns of different units. */
static void add_candidates(Candidates *candidates, int first, int second) {
    add_candidate(candidates, first, second, BLOCK_DIFFERENCE, 1);
    add_candidate(candidates, first, second, BLOCK_RATIO, 1);
    if (second >= MOST_OPERANDS / 2) return;
    float scale = candidates->screening->spreads[first] / candidates->screening->spreads[second];
    add_candidate(candidates, first, second, BLOCK_PRODUCT, 1);
    add_candidate(candidates, first, second, BLOCK_DIFFERENCE, -scale);
    if (scale != 1) add_candidate(candidates, first, second, BLOCK_DIFFERENCE, scale);
}

static Candidates rank_candidates(const Screening *screening) {
    Candidates candidates = {screening};
    for (int second = 1; second < screening->operand_count; second++)
        for (int first = 0; first < second; first++)
            add_candidates(&candidates, first, second);
    team_run(screening->request.team, measure_share, &candidates);
    if (candidates.count) qsort(candidates.items, (size_t)candidates.count, sizeof *candidates.items, best_first);
    return candidates;
}

/* One useful number makes all its candidates look good, so each may be in only a few. */
static void keep_best(const Screening *screening, Candidates candidates, Arena *arena) {
    TreeInputs *inputs = screening->inputs;
    int *uses = arena_alloc(screening->arena, (size_t)inputs->count, sizeof *uses);
    int64_t room = screening->request.spec->derived.value;
    for (int64_t i = 0; i < candidates.count && room > 0; i++) {
        const int32_t *operands = candidates.items[i].operands;
        if (uses[operands[0]] == MOST_USES || uses[operands[1]] == MOST_USES) continue;
        uses[operands[0]]++;
        uses[operands[1]]++;
        room--;
        InputBlock block = {candidates.items[i].kind, {operands[0], operands[1]}, .count = 1};
        if (block.kind == BLOCK_DIFFERENCE) {
            block.table = ARENA_COPY(arena, &candidates.items[i].factor);
            block.table_rows = 1;
        }
        inputs_add_block(inputs, block, arena);
    }
}

bool add_derived(TreeInputs *inputs, const Fit *fit, InputRequest request) {
    int numbers = 0;
    for (int32_t input = 0; input < inputs->count; input++)
        numbers += is_number(inputs, input, &request.monotone);
    if (numbers < 2) return true;
    SCOPED_ARENA arena = {0};
    int64_t width = request.objective.width, count = count_sampled(fit->fold.training.count, inputs->count, width);
    Screening screening = {inputs,
                           request,
                           count,
                           width,
                           arena_try_alloc(&arena, inputs->count * count, sizeof(float), fit->error),
                           arena_try_alloc(&arena, count * width * 2, sizeof(float), fit->error),
                           .arena = &arena,
                           fit->error};
    if (!screening.values || !screening.derivatives) return false;
    int32_t *list = arena_alloc(&arena, (size_t)count, sizeof *list);
    for (int64_t i = 0; i < count; i++)
        list[i] = (int32_t)row_set_sample(fit->fold.training, count, i);
    RowSet rows = {list, 0, count};
    tree_inputs_read(inputs, (InputRows){fit->feed, rows, .are_training = true}, screening.values, count);
    if (!grow_forest(&screening, rows, random_key(fit_seed(fit), RANDOM_SAMPLE, 0))) return false;
    keep_best(&screening, rank_candidates(&screening), fit->arena);
    return true;
}
