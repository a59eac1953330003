/* Running trees on a feed. Each member of the team takes its rows a block at a time, from the feed to the outputs. */
#include "engine/base/row_search.h"
#include "engine/families/trees/shares.h"
#include "engine/families/trees/trees.h"

/* A few rows go one by one, which is quicker than a tile that they would not fill. */
enum { FEW_ROWS = 8, CYCLES_PER_INPUT = 2 };

typedef struct {
    const TreeModel *model;
    Team *team;
    bool *is_wanted; /* by input; NULL while the forest grows */
    int64_t block_rows;
    float *values;  /* by member: a block's inputs */
    float *outputs; /* of the predictor's rows */
    /* In a fit: */
    const Source *validation_feed;
    RowSet validation;
    float *validation_outputs;
    int64_t validated_trees, validated_revision; /* what those are of; the first is −1 before they are of anything */
} Runner;

typedef struct {
    const Runner *runner;
    InputRows rows;
    int64_t first_tree; /* the outputs have the trees before it already; −1 if they have nothing */
    float *outputs;
    int members;
} Run;

static double forest_row_cycles(const Forest *forest) {
    return 0.1 * (double)forest_leaf_count(forest) + (double)(forest->tree_count * forest->width) +
           CYCLES_PER_INPUT * forest->input_count;
}

static void run_share(void *context, int member) {
    const Run *run = context;
    const Runner *runner = run->runner;
    const Forest *forest = runner->model->forest;
    float *values = runner->values + member * runner->block_rows * forest->input_count;
    Share tiles = share_of(size_divide_up(run->rows.rows.count, TILE_ROWS), member, run->members);
    int64_t end = size_min(tiles.end * TILE_ROWS, run->rows.rows.count);
    for (int64_t first = tiles.first * TILE_ROWS; first < end; first += runner->block_rows) {
        InputRows block = run->rows;
        block.rows = row_set_part(block.rows, first, size_min(runner->block_rows, end - first));
        const CompactForest *compact = block.rows.count <= FEW_ROWS ? runner->model->compact : NULL;
        int64_t count = block.rows.count, stride = compact ? count : stride_for(count);
        float *outputs = run->outputs + first * forest->width;
        tree_inputs_read(runner->model->inputs, block, values, stride);
        if (compact)
            for (int64_t row = 0; row < count; row++)
                compact_forest_predict(compact, values + row, stride, outputs + row * forest->width);
        else if (run->first_tree < 0)
            forest_predict(forest, values, stride, count, outputs);
        else
            forest_add_trees(forest, run->first_tree, values, stride, count, outputs);
    }
}

static void run_rows(const Runner *runner, InputRows rows, int64_t first_tree, float *outputs) {
    double cycles = (double)rows.rows.count * forest_row_cycles(runner->model->forest);
    Run run = {runner, rows, first_tree, outputs,
               rows.rows.count > TILE_ROWS ? members_for(runner->team, (int64_t)cycles) : 1};
    run.rows.is_wanted = runner->is_wanted;
    run_members(runner->team, run.members, run_share, &run);
}

bool *trees_wanted_inputs(const TreeModel *model, Arena *arena) {
    const Forest *forest = model->forest;
    bool *is_wanted = arena_alloc(arena, (size_t)forest->input_count, sizeof *is_wanted);
    for (int64_t i = 0; i < forest->starts[forest->tree_count]; i++)
        is_wanted[forest->splits[i].input] = true;
    tree_inputs_want_operands(model->inputs, is_wanted);
    return is_wanted;
}

bool trees_open_predictor(Predictor *predictor, PredictorRequest request, Arena *arena, Error *error) {
    if (request.layer) return error_set(error, ERROR_INVALID, "unknown_layer", "a trees model has no layers");
    const TreeModel *model = flat_read(predictor->weights);
    const Forest *forest = model->forest;
    Runner *runner = predictor->own = ARENA_NEW(arena, Runner);
    *runner = (Runner){model, request.team, trees_wanted_inputs(model, arena),
                       size_min(block_rows_for(forest->input_count), stride_for(predictor->block_rows))};
    int64_t values = team_size(request.team) * runner->block_rows * forest->input_count;
    runner->values = arena_map(arena, values * (int64_t)sizeof(float), error);
    runner->outputs = arena_try_alloc(arena, predictor->block_rows * forest->width, sizeof(float), error);
    predictor->flops_per_row = FLOPS_PER_CYCLE * forest_row_cycles(forest);
    predictor->memory_bytes =
        (values + predictor->block_rows * forest->width) * (int64_t)sizeof(float) +
        forest_leaf_count(forest) * (int64_t)(sizeof(Split) + (size_t)(3 + forest->width) * sizeof(float));
    return runner->values && runner->outputs;
}

Predictor *trees_open_fit_predictor(const Fit *fit, Team *team) {
    RowSet validation = fit->fold.validation;
    PredictorRequest request = {.rows = size_max(validation.count, fit->fold.training.count), team, fit->device};
    Predictor *predictor = predictor_open(&fit->choice->design, fit->weights, request, fit->arena, fit->error);
    if (!predictor) return NULL;
    Runner *runner = predictor->own;
    runner->is_wanted = NULL;
    runner->validation_feed = fit->validation_feed;
    runner->validation = validation;
    runner->validation_outputs =
        arena_try_alloc(fit->arena, validation.count * runner->model->forest->width, sizeof(float), fit->error);
    runner->validated_trees = -1;
    return runner->validation_outputs ? predictor : NULL;
}

void trees_predict_training_rows(const Fit *fit, float *outputs) {
    run_rows(fit->predictor->own, (InputRows){fit->feed, fit->fold.training, .are_training = true}, -1, outputs);
}

static void update_validation(Runner *runner) {
    const TreeModel *model = runner->model;
    int64_t first_tree = runner->validated_revision == model->revision ? runner->validated_trees : -1;
    if (first_tree < model->forest->tree_count)
        run_rows(runner, (InputRows){runner->validation_feed, runner->validation}, first_tree,
                 runner->validation_outputs);
    runner->validated_trees = model->forest->tree_count;
    runner->validated_revision = model->revision;
}

/* Among rows in ascending order; −1 if it is not one of them. */
static int64_t place_of(RowSet rows, int64_t row, int64_t guess) {
    return guess < rows.count && row_set_at(rows, guess) == row ? guess : row_set_find(rows, row);
}

/* False unless they are all validation rows. */
static bool recall(Runner *runner, RowSet rows, double *outputs) {
    int64_t width = runner->model->forest->width, place = -1;
    update_validation(runner);
    for (int64_t i = 0; i < rows.count; i++) {
        place = place_of(runner->validation, row_set_at(rows, i), place + 1);
        if (place < 0) return false;
        for (int64_t k = 0; k < width; k++)
            outputs[i * width + k] = runner->validation_outputs[place * width + k];
    }
    return true;
}

void trees_predict(Predictor *predictor, const Source *feed, RowSet rows) {
    Runner *runner = predictor->own;
    const Forest *forest = runner->model->forest;
    predictor->flops_per_row = FLOPS_PER_CYCLE * forest_row_cycles(forest);
    if (feed == runner->validation_feed && recall(runner, rows, predictor->outputs)) return;
    run_rows(runner, (InputRows){feed, rows}, -1, runner->outputs);
    for (int64_t i = 0; i < rows.count * forest->width; i++)
        predictor->outputs[i] = runner->outputs[i];
}
