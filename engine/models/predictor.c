#include "engine/models/predictor.h"

#include "engine/base/memory.h"
#include "engine/devices/cpu/cpu.h"

enum { MOST_BLOCK_ROWS = 4096, MOST_BLOCK_ELEMENTS = 1 << 20 };

Predictor *predictor_plan(const Design *design, int node, int64_t rows, int lanes) {
    return predictor_plan_on(cpu_device(), design, node, rows, lanes);
}

Predictor *predictor_plan_on(const Device *device, const Design *design, int node, int64_t rows, int lanes) {
    Predictor *predictor = memory_alloc(1, sizeof *predictor);
    Graph graph;
    const Value *result = design_build(design, (GraphRequest){BUILD_INFERENCE, node}, &predictor->arena, &graph);
    int64_t widest = predictor->width = value_count(result, 1);
    for (int i = 0; i < design->features.group_count; i++)
        widest = size_max(widest, design->features.groups[i].dense_width);
    predictor->block_rows =
        size_max(1, size_min(rows, size_min(MOST_BLOCK_ROWS, size_max(lanes, MOST_BLOCK_ELEMENTS / widest))));
    predictor->plan = plan_create(&graph, device, result, size_divide_up(predictor->block_rows, lanes));
    return predictor;
}

int64_t predictor_memory_bytes(const Predictor *predictor, int lanes) {
    return size_add(size_multiply(predictor->plan->workspace_bytes, lanes),
                    predictor->block_rows * predictor->width * (int64_t)sizeof(double));
}

bool predictor_start_on(Predictor *predictor, FlatBuffer *variables, Team *team, Error *error) {
    predictor->team = team;
    predictor->outputs = memory_try_alloc(predictor->block_rows * predictor->width, sizeof(double), error);
    if (predictor->outputs) predictor->executor = executor_create(predictor->plan, team, variables, error);
    return predictor->executor != NULL;
}

bool predictor_start(Predictor *predictor, void *variables, int lanes, Error *error) {
    const Plan *plan = predictor->plan;
    return (predictor->own_team = team_create(lanes, error)) &&
           (predictor->own_variables = flat_wrap(plan->device, plan->variables, variables, error)) &&
           predictor_start_on(predictor, predictor->own_variables, predictor->own_team, error);
}

void predictor_stop(Predictor *predictor) {
    executor_free(predictor->executor);
    free(predictor->outputs);
    predictor->executor = NULL;
    predictor->outputs = NULL;
}

void predictor_free(Predictor *predictor) {
    if (!predictor) return;
    predictor_stop(predictor);
    flat_free(predictor->own_variables);
    team_free(predictor->own_team);
    arena_free(&predictor->arena);
    free(predictor);
}

const double *predictor_run(Predictor *predictor, const Source *feed, RowSet rows) {
    executor_run(predictor->executor, &(Pass){.feed = feed, .rows = rows, .results = predictor->outputs});
    return predictor->outputs;
}

void predictor_score(Predictor *predictor, const Source *feed, RowSet rows, const Labels *labels, int64_t first_label,
                     Scorer *scorer) {
    for (int64_t first = 0; first < rows.count; first += predictor->block_rows) {
        RowSet block = row_set_part(rows, first, size_min(predictor->block_rows, rows.count - first));
        const double *outputs = predictor_run(predictor, feed, block);
        scorer_add_rows(scorer, predictor->team, (ScoredRows){outputs, labels, first_label, block});
    }
}
