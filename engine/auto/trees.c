/* The auto model's boosted trees. Trees of different shapes make different mistakes, which a blend averages away. */
#include "engine/auto/draft.h"
#include "engine/families/trees/spec.h"

enum { LEAST_ROWS = 25 };

static const TreeShape SHAPES[] = {
    [CANDIDATE_LEAF_WISE] = SHAPE_LEAF_WISE,
    [CANDIDATE_SYMMETRIC] = SHAPE_SYMMETRIC,
    [CANDIDATE_RANDOMIZED] = SHAPE_RANDOMIZED,
};

static void suggest(const Prepared *prepared, Candidates *suited, Arena *arena) {
    TableStats stats = table_stats(prepared);
    if (!spec_allows_many_fits(&prepared->spec) || prepared->first.validation.count == 0 || stats.rows < LEAST_ROWS ||
        stats.texts == stats.features)
        return;
    candidates_add(suited, arena, CANDIDATE_SYMMETRIC);
    if (auto_effort(prepared) == EFFORT_QUICK) return;
    candidates_add(suited, arena, CANDIDATE_LEAF_WISE);
    candidates_add(suited, arena, CANDIDATE_RANDOMIZED);
}

static void write_trees(Draft *draft, Candidate candidate) {
    TreesSpec *model = trees_spec_new(SHAPES[candidate], draft->arena);
    if (candidate != CANDIDATE_SYMMETRIC)
        model->inputs = ARENA_COPY(draft->arena, &(TreeInputSpec){.derived = some_integer(0)});
    draft->own->model = &model->base;
}

const AutoRules TREE_RULES = {CANDIDATE_SYMMETRIC, CANDIDATE_RANDOMIZED, suggest, write_trees};
