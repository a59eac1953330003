/* The booster against plain arithmetic, and its promise of the same bits. */
#include "engine/base/random.h"
#include "engine/base/weighted.h"
#include "engine/families/trees/booster.h"
#include "engine/families/trees/compact_forest.h"
#include "engine/families/trees/leaves.h"
#include "tests/unit/unit.h"

#include <float.h>

enum { INPUTS = 11, GAPPY_INPUT = 2, COARSE_INPUT = 3 };

typedef struct {
    Arena arena;
    Error error;
    int64_t rows;
    float *values; /* [INPUTS, rows] */
    Labels labels;
    Objective objective;
} Problem;

static const BoosterSettings PLAIN = {SHAPE_LEAF_WISE, GAIN_HESSIAN, 0.3, 12, 0, 3, 1, 1, .l2 = 1};

static float value_at(const Problem *problem, int64_t input, int64_t row) {
    return problem->values[input * problem->rows + row];
}

static double signal_at(const Problem *problem, int64_t row) {
    return sin(2 * value_at(problem, 0, row)) + value_at(problem, 1, row) * value_at(problem, COARSE_INPUT, row) +
           (isnan(value_at(problem, GAPPY_INPUT, row)) ? 1 : 0) + 0.3 * random_normal(2, (uint64_t)row);
}

static double label_for(LossKind loss, int64_t width, double signal) {
    if (loss == LOSS_SOFTMAX) return fmin((double)width - 1, fmax(0, floor((signal + 2) / 4 * (double)width)));
    if (loss == LOSS_LOGISTIC) return signal > 0;
    return loss == LOSS_POISSON ? floor(exp(fmin(signal, 3))) : signal;
}

static void make_problem(Problem *problem, int64_t rows, LossKind loss, int64_t width) {
    int64_t label_width = loss == LOSS_SOFTMAX ? 1 : width;
    *problem = (Problem){.rows = rows,
                         .objective = {loss, width, &problem->labels, label_width, {.count = rows}, .quantile = 0.9}};
    problem->values = arena_alloc(&problem->arena, (size_t)(INPUTS * rows), sizeof(float));
    problem->labels.values = arena_alloc(&problem->arena, (size_t)(rows * label_width), sizeof(double));
    for (int64_t i = 0; i < INPUTS * rows; i++) {
        float value = (float)random_normal(1, (uint64_t)i);
        if (i / rows == GAPPY_INPUT && i % 5 == 0) value = NAN;
        problem->values[i] = i / rows == COARSE_INPUT ? roundf(value) : value;
    }
    for (int64_t i = 0; i < rows * label_width; i++)
        problem->labels.values[i] =
            label_for(loss, width, signal_at(problem, i / label_width) - (double)(i % label_width));
}

static void give_weights(Problem *problem) {
    problem->labels.weights = arena_alloc(&problem->arena, (size_t)problem->rows, sizeof(double));
    for (int64_t row = 0; row < problem->rows; row++)
        problem->labels.weights[row] = (double)(row % 4);
}

static Booster *boost(Problem *problem, BoosterSettings settings, int rounds, int threads) {
    Team *team = team_create_in(&problem->arena, threads, &problem->error);
    const BinnedTable *table =
        binned_table_of(problem->values, INPUTS, problem->rows, MOST_BINS, team, &problem->arena, &problem->error);
    Booster *booster = booster_open(table, problem->objective, settings, team, &problem->arena, &problem->error);
    for (int round = 0; round < rounds; round++)
        booster_advance(booster);
    assert_no_error(&problem->error);
    return booster;
}

static int leaf_of(const Problem *problem, Tree tree, int64_t row) {
    int at = tree_root(tree);
    while (at >= 0)
        at = tree.splits[at]
                 .children[split_sends_right(&tree.splits[at], value_at(problem, tree.splits[at].input, row))];
    return ~at;
}

static float *predict(Problem *problem, const Forest *forest) {
    float *outputs = arena_alloc(&problem->arena, (size_t)(problem->rows * forest->width), sizeof(float));
    forest_predict(forest, problem->values, problem->rows, problem->rows, outputs);
    return outputs;
}

static void assert_same_forest(const Forest *a, const Forest *b) {
    SCOPED_ARENA arena = {0};
    TensorFile first = {0}, second = {0};
    forest_save(a, &first, &arena);
    forest_save(b, &second, &arena);
    for (int i = 0; i < first.count; i++) {
        assert_int_equal(tensor_bytes(&first.tensors[i]), tensor_bytes(&second.tensors[i]));
        assert_memory_equal(first.tensors[i].bytes, second.tensors[i].bytes, (size_t)tensor_bytes(&first.tensors[i]));
    }
}

/* Of the first round, for squared error. */
static double gain_of(const Problem *problem, double base, const Split *split, double l2) {
    double sums[2] = {0}, weights[2] = {0}, all = 0;
    int64_t counts[2] = {0};
    for (int64_t row = 0; row < problem->rows; row++)
        all += labels_weight(&problem->labels, row);
    for (int64_t row = 0; row < problem->rows; row++) {
        double weight = labels_weight(&problem->labels, row) * (double)problem->rows / all;
        bool side = split_sends_right(split, value_at(problem, split->input, row));
        sums[side] += weight * (problem->labels.values[row] - base);
        weights[side] += weight;
        counts[side] += weight > 0;
    }
    if (size_min(counts[0], counts[1]) < PLAIN.min_leaf_rows) return 0;
    return sums[0] * sums[0] / (weights[0] + l2) + sums[1] * sums[1] / (weights[1] + l2);
}

static void assert_root_is_best(Problem *problem) {
    const Forest *forest = booster_forest(boost(problem, PLAIN, 1, 1));
    double best = 0;
    for (int32_t input = 0; input < INPUTS; input++) {
        for (int64_t i = 0; i < 2 * problem->rows; i++) {
            Split split = {input, value_at(problem, input, i / 2), .missing_goes_right = i % 2};
            if (!isnan(split.threshold)) best = fmax(best, gain_of(problem, forest->base[0], &split, PLAIN.l2));
        }
    }
    assert_near(gain_of(problem, forest->base[0], forest->splits, PLAIN.l2), best, 1e-6);
    assert_near(forest->gains[0], best, 1e-4);
    arena_free(&problem->arena);
}

static void the_root_has_the_best_of_all_splits(void **state) {
    (void)state;
    Problem problem;
    make_problem(&problem, 200, LOSS_SQUARED, 1);
    assert_root_is_best(&problem);
    make_problem(&problem, 200, LOSS_SQUARED, 1);
    give_weights(&problem);
    assert_root_is_best(&problem);
    make_problem(&problem, 200, LOSS_SQUARED, 1);
    for (int64_t row = 0; row < problem.rows; row++)
        problem.labels.values[row] += isnan(value_at(&problem, GAPPY_INPUT, row)) ? 10 : 0;
    assert_root_is_best(&problem);
}

/* Every hessian is the same in the first round, so both gains rank splits alike. Only one packs its histograms. */
static void packed_histograms_give_the_same_splits(void **state) {
    (void)state;
    Problem problem;
    make_problem(&problem, 150000, LOSS_LOGISTIC, 1);
    BoosterSettings settings = {SHAPE_LEAF_WISE, GAIN_HESSIAN, 0.3, 8, 0, 9000, 1, 1};
    Tree packed = forest_tree(booster_forest(boost(&problem, settings, 1, 1)), 0);
    settings.gain = GAIN_ROWS;
    Tree plain = forest_tree(booster_forest(boost(&problem, settings, 1, 1)), 0);
    assert_int_equal(packed.split_count, 7);
    assert_memory_equal(packed.splits, plain.splits, 7 * sizeof(Split));
    arena_free(&problem.arena);
}

static void a_leaf_takes_a_penalised_newton_step(void **state) {
    (void)state;
    Problem problem;
    make_problem(&problem, 500, LOSS_SOFTMAX, 20);
    BoosterSettings settings = PLAIN;
    settings.l1 = 0.5;
    const Forest *forest = booster_forest(boost(&problem, settings, 1, 1));
    Tree tree = forest_tree(forest, 0);
    assert_int_equal(tree.split_count + 1, settings.max_leaves);
    for (int64_t i = 0; i < (tree.split_count + 1) * forest->width; i++) {
        double share = exp(forest->base[i % forest->width]), gradient = 0, rows = 0;
        for (int64_t row = 0; row < problem.rows; row++) {
            if (leaf_of(&problem, tree, row) != i / forest->width) continue;
            gradient += share - (problem.labels.values[row] == (double)(i % forest->width));
            rows++;
        }
        double shrunk = copysign(fmax(0, fabs(gradient) - settings.l1), gradient);
        double step = -settings.learning_rate * shrunk / (rows * share * (1 - share) + settings.l2);
        assert_near(tree.values[i], fmin(step, 2), 1e-5);
        assert_near(tree.covers[i / forest->width], rows, 0);
        assert_true(rows >= settings.min_leaf_rows);
    }
    arena_free(&problem.arena);
}

static void every_loss_falls_with_every_shape(void **state) {
    (void)state;
    static const struct {
        LossKind loss;
        int64_t width;
    } CASES[] = {{LOSS_SQUARED, 1},  {LOSS_SQUARED, 2},  {LOSS_ABSOLUTE, 2}, {LOSS_HUBER, 1},   {LOSS_QUANTILE, 1},
                 {LOSS_LOGISTIC, 1}, {LOSS_LOGISTIC, 3}, {LOSS_SOFTMAX, 3},  {LOSS_SOFTMAX, 9}, {LOSS_SOFTMAX, 20}};
    for (size_t i = 0; i < 3 * COUNT_OF(CASES); i++) {
        Problem problem;
        make_problem(&problem, 400, CASES[i / 3].loss, CASES[i / 3].width);
        BoosterSettings settings = {i % 3, i % 2, 0.3, 16, 4, 2, 0.8, 0.5, .l2 = 1, .noise = 0.5};
        Booster *booster = boost(&problem, settings, 0, 1);
        double before = booster_loss(booster);
        for (int round = 0; round < 40; round++)
            assert_true(booster_advance(booster));
        assert_true(booster_loss(booster) < 0.5 * before);
        arena_free(&problem.arena);
    }
}

static void a_quantile_has_its_share_of_the_rows_below_it(void **state) {
    (void)state;
    Problem problem;
    make_problem(&problem, 3000, LOSS_QUANTILE, 1);
    BoosterSettings settings = PLAIN;
    settings.min_leaf_rows = 50;
    const float *outputs = predict(&problem, booster_forest(boost(&problem, settings, 30, 1)));
    double below = 0;
    for (int64_t row = 0; row < problem.rows; row++)
        below += problem.labels.values[row] <= outputs[row];
    assert_near(below / (double)problem.rows, 0.9, 0.015);
    arena_free(&problem.arena);
}

static void compare_quantiles(void *context, int member) {
    (void)context, (void)member;
    for (uint64_t trial = 0; trial < 2000; trial++) {
        Miss misses[20];
        Weighted sorted[20];
        int64_t count = 1 + random_below(trial, 0, 20);
        for (int64_t i = 0; i < count; i++) {
            misses[i] =
                (Miss){(float)random_below(trial, 1 + (uint64_t)i, 9) - 4, 1 + random_bits32(trial, (uint32_t)i) % 3};
            sorted[i] = (Weighted){misses[i].value, misses[i].weight};
        }
        double share = (double)(1 + trial % 7) / 8;
        weighted_sort(sorted, count);
        assert_near(select_quantile(misses, count, share), weighted_quantile(sorted, count, share), 0);
    }
}

/* A team flushes denormals, which bears on a miss of 0. */
static void selecting_a_quantile_agrees_with_sorting(void **state) {
    (void)state;
    compare_quantiles(NULL, 0);
    team_run_alone(compare_quantiles, NULL);
}

/* Of one tree, on all the rows but the first, which is missing an input and has this target. */
static double error_beside(double target) {
    Problem problem;
    make_problem(&problem, 2000, LOSS_SQUARED, 1);
    problem.labels.values[0] = target;
    problem.values[(INPUTS - 1) * problem.rows] = NAN;
    BoosterSettings settings = {SHAPE_LEAF_WISE, GAIN_HESSIAN, 1, 64, 0, 1, 1, 1};
    const float *outputs = predict(&problem, booster_forest(boost(&problem, settings, 1, 1)));
    double squares = 0;
    for (int64_t row = 1; row < problem.rows; row++)
        squares += pow(outputs[row] - problem.labels.values[row], 2);
    arena_free(&problem.arena);
    return squares;
}

static void an_outlier_leaves_the_small_gradients_their_splits(void **state) {
    (void)state;
    assert_near(error_beside(1e4), error_beside(20), 0.02);
}

/* The rows are enough for a team to share them, and for the table to be copied by rows. */
static void threads_and_instruction_sets_change_no_bit(void **state) {
    (void)state;
    static const struct {
        LossKind loss;
        int64_t width;
        BoosterSettings settings;
    } CASES[] = {
        {LOSS_LOGISTIC, 1, {SHAPE_LEAF_WISE, GAIN_HESSIAN, 0.3, 10, 0, 3, 1, 1}},
        {LOSS_POISSON, 1, {SHAPE_LEAF_WISE, GAIN_ROWS, 0.3, 6, 0, 3, 0.8, 0.3, .noise = 1}},
        {LOSS_SOFTMAX, 5, {SHAPE_SYMMETRIC, GAIN_ROWS, 0.3, 8, 3, 1, 0.8, 0.6, .noise = 1}},
        {LOSS_ABSOLUTE, 1, {SHAPE_RANDOMIZED, GAIN_ROWS, 0.3, 6, 0, 2, 0.8, 0.5}},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        Problem problem;
        make_problem(&problem, 33001, CASES[i].loss, CASES[i].width);
        if (CASES[i].loss == LOSS_ABSOLUTE) give_weights(&problem);
        const Forest *alone = booster_forest(boost(&problem, CASES[i].settings, 2, 1));
        setenv("TRAIND_KERNELS", "avx2", true);
        assert_same_forest(alone, booster_forest(boost(&problem, CASES[i].settings, 2, 3)));
        setenv("TRAIND_KERNELS", "portable", true);
        assert_same_forest(alone, booster_forest(boost(&problem, CASES[i].settings, 2, 1)));
        unsetenv("TRAIND_KERNELS");
        arena_free(&problem.arena);
    }
}

/* Only the last input matters, and only the last slab of the table's copy has it. */
static void a_wide_table_is_read_in_slabs(void **state) {
    (void)state;
    enum { ROWS = 1 << 15, WIDE = 131 };
    Problem problem;
    make_problem(&problem, ROWS, LOSS_SQUARED, 1);
    InputBins *inputs = arena_alloc(&problem.arena, WIDE, sizeof *inputs);
    uint8_t *bins = arena_alloc(&problem.arena, WIDE, ROWS);
    for (uint32_t i = 0; i < WIDE * ROWS; i++) {
        inputs[i / ROWS].count = 32;
        bins[i] = (uint8_t)(1 + random_bits32(1, i) % 32);
        problem.labels.values[i % ROWS] = bins[i];
    }
    BoosterSettings settings = {SHAPE_LEAF_WISE, GAIN_ROWS, 1, 32, 0, 1, 1, 1};
    BinnedTable table = {ROWS, ROWS, WIDE, inputs, bins};
    Booster *booster = booster_open(&table, problem.objective, settings,
                                    team_create_in(&problem.arena, 1, &problem.error), &problem.arena, &problem.error);
    assert_true(booster_advance(booster));
    assert_near(booster_loss(booster), 0, 1e-6);
    arena_free(&problem.arena);
}

static void boosting_goes_on_from_a_saved_forest_to_the_same_bits(void **state) {
    (void)state;
    Problem problem;
    make_problem(&problem, 640, LOSS_SOFTMAX, 16);
    BoosterSettings settings = {SHAPE_SYMMETRIC, GAIN_HESSIAN, 0.3, 16, 4, 1, 0.7, 0.3, .noise = 1};
    TensorFile saved = {0};
    forest_save(booster_forest(boost(&problem, settings, 5, 1)), &saved, &problem.arena);
    Booster *resumed = boost(&problem, settings, 0, 1);
    assert_true(forest_load(booster_forest(resumed), &saved, &problem.error));
    forest_predict(booster_forest(resumed), problem.values, problem.rows, problem.rows, booster_restart(resumed));
    for (int round = 5; round < 10; round++)
        booster_advance(resumed);
    assert_same_forest(booster_forest(resumed), booster_forest(boost(&problem, settings, 10, 1)));
    arena_free(&problem.arena);
}

/* With so few rows in a bag, many trees have no split. */
static void tiles_and_lone_rows_reach_the_same_leaves(void **state) {
    (void)state;
    Problem problem;
    make_problem(&problem, 128, LOSS_SQUARED, 2);
    BoosterSettings settings = {SHAPE_LEAF_WISE, GAIN_ROWS, 0.01, 8, 0, 3, 0.06, 1};
    Forest *forest = booster_forest(boost(&problem, settings, 1100, 1));
    while (forest_tree(forest, forest->tree_count - 1).split_count > 0)
        forest->tree_count--;
    assert_true(forest->tree_count > 1024);
    const float *tiled = predict(&problem, forest);
    const CompactForest *compact = compact_forest_of(forest, &problem.arena);
    for (int64_t row = 0; row < problem.rows; row++) {
        float alone[2], plain[2] = {forest->base[0], forest->base[1]};
        forest_predict(forest, problem.values + row, problem.rows, 1, alone);
        for (int64_t i = 0; i < 2 * forest->tree_count; i++) {
            Tree tree = forest_tree(forest, i / 2);
            plain[i % 2] += tree.values[(int64_t)leaf_of(&problem, tree, row) * 2 + i % 2];
        }
        assert_memory_equal(alone, plain, sizeof plain);
        compact_forest_predict(compact, problem.values + row, problem.rows, alone);
        assert_memory_equal(alone, plain, sizeof plain);
        assert_memory_equal(tiled + 2 * row, plain, sizeof plain);
    }
    arena_free(&problem.arena);
}

static void a_forest_is_compact_up_to_128_leaves(void **state) {
    (void)state;
    Problem problem;
    make_problem(&problem, 640, LOSS_SQUARED, 1);
    BoosterSettings settings = {SHAPE_LEAF_WISE, GAIN_ROWS, 0.1, 129, 0, 1, 1, 1};
    assert_null(compact_forest_of(booster_forest(boost(&problem, settings, 1, 1)), &problem.arena));
    settings.max_leaves--;
    const Forest *forest = booster_forest(boost(&problem, settings, 3, 1));
    const CompactForest *compact = compact_forest_of(forest, &problem.arena);
    const float *tiled = predict(&problem, forest);
    for (int64_t row = 0; row < problem.rows; row++) {
        float alone;
        compact_forest_predict(compact, problem.values + row, problem.rows, &alone);
        assert_near(alone, tiled[row], 0);
    }
    arena_free(&problem.arena);
}

static void a_constraint_holds_whatever_the_other_inputs(void **state) {
    (void)state;
    static const int8_t DIRECTIONS[INPUTS] = {1, -1, 1};
    for (int i = 0; i < 6; i++) {
        Problem problem;
        make_problem(&problem, 600, i < 3 ? LOSS_SQUARED : LOSS_ABSOLUTE, 1);
        BoosterSettings settings = {i % 3, GAIN_HESSIAN, 0.3, 32, 5, 2, 0.8, 0.5, .monotone = DIRECTIONS};
        const Forest *forest = booster_forest(boost(&problem, settings, 20, 1));
        for (int64_t input = 0; input < 3; input++) {
            const float *before = predict(&problem, forest);
            for (int64_t row = 0; row < problem.rows; row++)
                problem.values[input * problem.rows + row] += 0.4f;
            const float *after = predict(&problem, forest);
            int moved = 0;
            for (int64_t row = 0; row < problem.rows; row++) {
                assert_true(DIRECTIONS[input] * (after[row] - before[row]) >= 0);
                moved += after[row] != before[row];
            }
            assert_true(moved > 0);
        }
        arena_free(&problem.arena);
    }
}

static void bins_are_even_and_a_heavy_value_has_its_own(void **state) {
    (void)state;
    enum { ROWS = 1000, BINS = 10 };
    SCOPED_ARENA arena = {0};
    Error error = {0};
    float values[3][ROWS];
    for (int row = 0; row < ROWS; row++) {
        values[0][row] = row % 10 ? 0 : (float)(row - 505);
        values[1][row] = (float[]){-FLT_MAX, 1, nextafterf(1, 2), FLT_MAX, NAN}[row % 5];
        values[2][row] = NAN;
    }
    const BinnedTable *table =
        binned_table_of(*values, 3, ROWS, BINS, team_create_in(&arena, 1, &error), &arena, &error);
    int counts[BINS + 1] = {0};
    for (int row = 0; row < ROWS; row++) {
        counts[table->bins[row]]++;
        assert_int_equal(table->bins[table->stride + row], (row + 1) % 5);
        assert_int_equal(table->bins[2 * table->stride + row], MISSING_BIN);
    }
    assert_int_equal(table->inputs[0].count, BINS);
    for (int bin = 1; bin <= BINS; bin++)
        assert_true(counts[bin] == 900 || (counts[bin] > 0 && counts[bin] <= 15));
    assert_true(!table->inputs[0].has_gaps && table->inputs[1].has_gaps);
}

/* A forest either refuses a changed byte, or predicts within its bounds, which the sanitizers watch. */
static void a_damaged_file_is_refused_or_harmless(void **state) {
    (void)state;
    Problem problem;
    make_problem(&problem, 64, LOSS_SQUARED, 1);
    TensorFile saved = {0};
    forest_save(booster_forest(boost(&problem, PLAIN, 3, 1)), &saved, &problem.arena);
    int refused = 0;
    for (Tensor *tensor = saved.tensors; tensor < saved.tensors + saved.count; tensor++) {
        for (int64_t i = 0; i < 3 * tensor_bytes(tensor); i++) {
            SCOPED_ARENA arena = {0};
            Error error = {0};
            char *byte = (char *)tensor->bytes + i / 3, sound = *byte;
            *byte = (char[]){9, 0x7F, -1}[i % 3];
            Forest *forest = forest_create(1, INPUTS, &arena);
            refused += !forest_load(forest, &saved, &error);
            assert_true(error_is_set(&error) ? forest->tree_count == 0 : !isnan(*predict(&problem, forest)));
            forest_predict(forest, problem.values, problem.rows, 1, &(float){0});
            *byte = sound;
        }
        tensor->shape.sizes[0]--;
        assert_false(forest_load(forest_create(1, INPUTS, &problem.arena), &saved, &(Error){0}));
        tensor->shape.sizes[0]++;
    }
    assert_true(refused > 500);
    arena_free(&problem.arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_root_has_the_best_of_all_splits),
        cmocka_unit_test(packed_histograms_give_the_same_splits),
        cmocka_unit_test(a_leaf_takes_a_penalised_newton_step),
        cmocka_unit_test(every_loss_falls_with_every_shape),
        cmocka_unit_test(a_quantile_has_its_share_of_the_rows_below_it),
        cmocka_unit_test(selecting_a_quantile_agrees_with_sorting),
        cmocka_unit_test(an_outlier_leaves_the_small_gradients_their_splits),
        cmocka_unit_test(threads_and_instruction_sets_change_no_bit),
        cmocka_unit_test(a_wide_table_is_read_in_slabs),
        cmocka_unit_test(boosting_goes_on_from_a_saved_forest_to_the_same_bits),
        cmocka_unit_test(tiles_and_lone_rows_reach_the_same_leaves),
        cmocka_unit_test(a_forest_is_compact_up_to_128_leaves),
        cmocka_unit_test(a_constraint_holds_whatever_the_other_inputs),
        cmocka_unit_test(bins_are_even_and_a_heavy_value_has_its_own),
        cmocka_unit_test(a_damaged_file_is_refused_or_harmless),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
