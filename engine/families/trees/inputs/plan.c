/* Which inputs a table's columns give. */
#include "engine/families/trees/inputs/fitting.h"

enum { MOST_PAIRED = 10, LEAST_PAIRED_LEVELS = 16, MOST_PAIR_INPUTS = 128, MOST_PAIRED_ROWS = 1000000 };
enum { USUAL_ONE_HOT_LEVELS = 8, PLAIN_ONE_HOT_LEVELS = 32, ALL_ONE_HOT_INPUTS = 1000 };
enum { USUAL_DERIVED = 32, MOST_SCREENED_OUTPUTS = 32 };
/* The blocks of a kind share these. A text has its score to speak for the terms that are left out. */
enum { ALL_TABLE_VALUES = 1 << 20, LEAST_KEYS = 64, ALL_TEXT_TERMS = 256, ALL_VECTOR_TERMS = 2048, LEAST_TERMS = 16 };
enum { MOST_SCORE_WEIGHTS = 1 << 21 };
/* A byte for each row of an input, beyond which the inputs that can be done without are left out. */
static const double MOST_CELLS = 5e8;

const Field TREE_INPUT_FIELDS[] = {
    {FIELD(TreeInputSpec, one_hot_levels), NULL, "A category with up to so many levels gives an input for each.",
     BETWEEN(0, 1000)},
    {FIELD(TreeInputSpec, statistic_levels), NULL,
     "A category with at least so many levels gives its level's count of rows and mean target.", BETWEEN(2, 1e9)},
    {FIELD(TreeInputSpec, category_pairs), NULL, "Pairs of the largest categories give those too."},
    {FIELD(TreeInputSpec, linear_scores), NULL,
     "A text or a sparse vector gives a ridge regression's score, beside its most telling terms."},
    {FIELD(TreeInputSpec, derived), NULL, "The most differences, ratios and products of two numbers.", BETWEEN(0, 256)},
    {0},
};

void tree_inputs_find_needs(const ModelSpec *model, ModelNeeds *needs, Arena *arena) {
    (void)model, (void)arena;
    needs->splits = true;
}

/* A group with a lone encoder can be read in place, so the numbers of a long table are never copied. */
void tree_inputs_declare(Design *design, Arena *arena) {
    Features *features = &design->features;
    for (int i = 0; i < features->encoder_count; i++)
        features_add_group(features, arena, (Names){&features->encoders[i].column, 1}, 0);
}

typedef struct {
    const Design *design;
    const TreeInputSpec *spec;
    int64_t rows;
    TreeInputs planned;
    Arena *arena;
} Planning;

static void plan_block(Planning *plan, BlockKind kind, int32_t first, int32_t second, int64_t count) {
    if (count > 0)
        inputs_add_block(&plan->planned, (InputBlock){kind, {first, second}, .count = (int32_t)count}, plan->arena);
}

/* Two levels and a gap take one input. */
static void plan_category(Planning *plan, int32_t encoder) {
    int64_t levels = level_count(plan->design, encoder);
    bool has_statistics = levels >= plan->spec->statistic_levels.value;
    if (levels > 2 && levels <= plan->spec->one_hot_levels.value)
        plan_block(plan, BLOCK_ONE_HOT, encoder, NO_OPERAND, levels + 1);
    else if (levels <= 2 || !has_statistics)
        plan_block(plan, BLOCK_VALUES, encoder, NO_OPERAND, 1);
    if (has_statistics) plan_block(plan, BLOCK_STATISTICS, encoder, NO_OPERAND, 1 + signal_count(plan->design));
}

static void plan_sparse(Planning *plan, int32_t encoder, int64_t sharers) {
    const FeatureGroup *group = group_at(plan->design, encoder);
    int64_t all = group->encoders[0]->encoding == &HASHED_ENCODING ? ALL_TEXT_TERMS : ALL_VECTOR_TERMS;
    int64_t terms = size_max(LEAST_TERMS, size_min(all, (int64_t)MOST_CELLS / size_max(1, plan->rows)) / sharers);
    int64_t signals = signal_count(plan->design);
    plan_block(plan, BLOCK_TERMS, encoder, NO_OPERAND, size_min(terms, group->sparse_width));
    if (plan->spec->linear_scores.value && group->sparse_width * signals <= MOST_SCORE_WEIGHTS / sharers)
        plan_block(plan, BLOCK_SCORES, encoder, NO_OPERAND, signals);
}

/* The categories with the most levels, as many as the inputs of all their pairs allow. */
static int choose_paired(const Design *design, int32_t paired[MOST_PAIRED + 1]) {
    int count = 0, most = MOST_PAIRED;
    while (most * (most - 1) / 2 * (1 + signal_count(design)) > MOST_PAIR_INPUTS)
        most--;
    for (int32_t encoder = 0; encoder < design->features.group_count; encoder++) {
        if (!group_is_category(group_at(design, encoder)) || level_count(design, encoder) < LEAST_PAIRED_LEVELS)
            continue;
        int place = count;
        for (; place > 0 && level_count(design, paired[place - 1]) < level_count(design, encoder); place--)
            paired[place] = paired[place - 1];
        paired[place] = encoder;
        count += count < most;
    }
    return count;
}

TreeInputs plan_blocks(const Design *design, const TreeInputSpec *spec, int64_t rows, Arena *arena) {
    Planning plan = {design, spec, rows, {design}, arena};
    int64_t sparse_count = 0;
    for (int32_t encoder = 0; encoder < design->features.group_count; encoder++)
        sparse_count += group_at(design, encoder)->sparse_width > 0;
    for (int32_t encoder = 0; encoder < design->features.group_count; encoder++) {
        const FeatureGroup *group = group_at(design, encoder);
        if (group_is_category(group))
            plan_category(&plan, encoder);
        else
            plan_block(&plan, BLOCK_VALUES, encoder, NO_OPERAND, group->dense_width);
        if (group->sparse_width > 0) plan_sparse(&plan, encoder, size_max(1, sparse_count));
    }
    int32_t paired[MOST_PAIRED + 1];
    int count = spec->category_pairs.value ? choose_paired(design, paired) : 0;
    for (int second = 1; second < count; second++)
        for (int first = 0; first < second; first++)
            plan_block(&plan, BLOCK_STATISTICS, paired[first], paired[second], 1 + signal_count(design));
    return plan.planned;
}

static int64_t count_one_hot_inputs(const Design *design, int64_t most_levels) {
    int64_t count = 0;
    for (int32_t encoder = 0; encoder < design->features.group_count; encoder++) {
        int64_t levels = group_is_category(group_at(design, encoder)) ? level_count(design, encoder) : 0;
        count += levels > 2 && levels <= most_levels ? levels + 1 : 0;
    }
    return count;
}

const TreeInputSpec *tree_inputs_settle(const TreeInputSpec *given, bool is_plain, const Design *design,
                                        const Fold *fold, Arena *arena) {
    TreeInputSpec *spec = given ? ARENA_COPY(arena, given) : ARENA_NEW(arena, TreeInputSpec);
    int64_t rows = size_max(1, fold->training.count), affordable = (int64_t)MOST_CELLS / rows;
    int64_t spare = affordable - design->features.group_count;
    if (!spec->one_hot_levels.is_set) {
        int64_t levels = is_plain ? PLAIN_ONE_HOT_LEVELS : USUAL_ONE_HOT_LEVELS;
        while (levels > 2 && count_one_hot_inputs(design, levels) > size_min(spare, ALL_ONE_HOT_INPUTS))
            levels /= 2;
        spec->one_hot_levels = some_integer(levels);
    }
    bool gets_both = !is_plain && signal_count(design) == 1;
    if (!spec->statistic_levels.is_set)
        spec->statistic_levels = some_integer(gets_both ? 3 : size_max(3, spec->one_hot_levels.value + 1));
    if (!spec->category_pairs.is_set) spec->category_pairs = some_flag(!is_plain && rows <= MOST_PAIRED_ROWS);
    if (!spec->linear_scores.is_set) spec->linear_scores = some_flag(!is_plain);
    bool screens = !is_plain && spare >= USUAL_DERIVED && design->link.width <= MOST_SCREENED_OUTPUTS;
    if (!spec->derived.is_set) spec->derived = some_integer(screens ? USUAL_DERIVED : 0);
    return spec;
}

int64_t tree_inputs_most(const Design *design, const TreeInputSpec *spec, int64_t rows) {
    SCOPED_ARENA arena = {0};
    return plan_blocks(design, spec, rows, &arena).count + spec->derived.value;
}

static int64_t count_blocks(const TreeInputs *planned, BlockKind kind) {
    int64_t count = 0;
    for (int32_t i = 0; i < planned->block_count; i++)
        count += planned->blocks[i].kind == kind;
    return count;
}

bool learns_from_targets(const TreeInputs *planned) {
    return count_blocks(planned, BLOCK_STATISTICS) + count_blocks(planned, BLOCK_TERMS) > 0;
}

int64_t most_keys(const TreeInputs *planned) {
    int64_t blocks = size_max(1, count_blocks(planned, BLOCK_STATISTICS));
    return size_max(LEAST_KEYS, ALL_TABLE_VALUES / blocks / (1 + signal_count(planned->design)));
}

int64_t tree_inputs_memory_bytes(const Design *design, const TreeInputSpec *spec, int64_t rows) {
    enum { TABLE_BYTES = (INNER_FOLDS + 1) * sizeof(float) + INNER_FOLDS * sizeof(double) };
    SCOPED_ARENA arena = {0};
    TreeInputs planned = plan_blocks(design, spec, rows, &arena);
    int64_t values = 0, keys = size_min(rows, most_keys(&planned));
    for (const InputBlock *block = planned.blocks; block < planned.blocks + planned.block_count; block++) {
        if (block->kind == BLOCK_SCORES) values += group_at(design, block->operands[0])->sparse_width * block->count;
        if (block->kind == BLOCK_STATISTICS)
            values += size_min(keys, block_possible_keys(design, block)) * block->count;
    }
    int64_t bytes = values * TABLE_BYTES + (learns_from_targets(&planned) ? rows : 0);
    return bytes + (spec->derived.value ? screening_memory_bytes(rows, planned.count, design->link.width) : 0);
}
