/* The auto model's boosted trees. They are deep or shallow, and with derived inputs or without: a table seldom shows
 * which suits it before they are tried, and their mistakes differ enough for a blend to average them away. */
#include "engine/auto/draft.h"
#include "engine/families/trees/spec.h"

enum { SHORT_ROWS = 3000, MOST_SHALLOW_ROWS = 20000, MOST_BLENDED_ROWS = 1000000, SHALLOW_LEAVES = 8 };

typedef struct {
    TreeShape shape;
    int64_t depth; /* 0 to suit the rows */
    bool derives;
    double learning_rate;
} TreeCandidate;

static const TreeCandidate TREES[] = {
    /* The best alone on most tables. */
    [CANDIDATE_SYMMETRIC] = {SHAPE_SYMMETRIC, 6, true, 0.04},
    /* For noisy targets, on which columns mostly act alone. */
    [CANDIDATE_SHALLOW] = {SHAPE_SYMMETRIC, 3, false, 0.06},
    /* For smooth effects of numbers that count together. */
    [CANDIDATE_OBLIQUE] = {SHAPE_RANDOMIZED, 3, true, 0.06},
    /* For tables in which like rows have like targets. */
    [CANDIDATE_RANDOMIZED] = {SHAPE_RANDOMIZED, 0, false, 0.04},
    /* For rules that hold in small corners of a long table. */
    [CANDIDATE_LEAF_WISE] = {SHAPE_LEAF_WISE, 0, false, 0.04},
};

typedef struct {
    double haste;      /* multiplies the rate */
    double most_flops; /* of one fit, on a table of the usual length */
} Pace;

static const Pace PACES[] = {
    [EFFORT_QUICK] = {2, 3e10}, [EFFORT_NORMAL] = {1, 1.5e11}, [EFFORT_THOROUGH] = {0.5, 8e11}};

/* With fewer than two numbers there is nothing to derive, and so no oblique tree. */
static void suggest(const Prepared *prepared, Candidates *suited, Arena *arena) {
    TableStats stats = table_stats(prepared);
    Effort effort = auto_effort(prepared);
    if (!table_has_blend(prepared) || stats.texts == stats.features) return;
    bool is_thorough = effort == EFFORT_THOROUGH, is_long = stats.rows > MOST_FOLDED_ROWS;
    bool may_be_shallow = stats.rows <= MOST_SHALLOW_ROWS && prepared->target.class_count <= SHALLOW_LEAVES;
    candidates_add(suited, arena, is_long ? CANDIDATE_LEAF_WISE : CANDIDATE_SYMMETRIC);
    if (may_be_shallow && (effort != EFFORT_QUICK || stats.rows <= SHORT_ROWS))
        candidates_add(suited, arena, CANDIDATE_SHALLOW);
    if (effort == EFFORT_QUICK || (stats.rows > MOST_BLENDED_ROWS && !is_thorough)) return;
    if (may_be_shallow && stats.numbers >= 2) candidates_add(suited, arena, CANDIDATE_OBLIQUE);
    candidates_add(suited, arena, CANDIDATE_RANDOMIZED);
    if (stats.rows > SHORT_ROWS || is_thorough)
        candidates_add(suited, arena, is_long ? CANDIDATE_SYMMETRIC : CANDIDATE_LEAF_WISE);
}

/* On a long table the leaf-wise trees lead, and so they too get derived inputs. */
static void write_trees(Draft *draft, Candidate candidate) {
    const TreeCandidate *trees = &TREES[candidate];
    bool is_long = draft->prepared->first.examples->rows.count > MOST_FOLDED_ROWS;
    TreesSpec *model = trees_spec_new(trees->shape, draft->arena);
    if (trees->depth && !(is_long && candidate == CANDIDATE_SYMMETRIC)) model->max_depth = some_integer(trees->depth);
    if (!trees->derives && !(is_long && candidate == CANDIDATE_LEAF_WISE))
        model->inputs = ARENA_COPY(draft->arena, &(TreeInputSpec){.derived = some_integer(0)});
    draft->own->model = &model->base;
}

static void adapt_training(const Prepared *prepared, Candidate candidate, const Features *features,
                           TrainingDefaults *defaults, Arena *arena) {
    (void)features, (void)arena;
    const Pace *pace = &PACES[auto_effort(prepared)];
    defaults->boosting_rate = TREES[candidate].learning_rate * pace->haste;
    defaults->most_flops = pace->most_flops * (prepared->first.examples->rows.count > MOST_FOLDED_ROWS ? 3 : 1);
}

const AutoRules TREE_RULES = {CANDIDATE_SYMMETRIC, CANDIDATE_RANDOMIZED, suggest, write_trees, adapt_training};
