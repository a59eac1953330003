#include "engine/families/trees/compact_forest.h"

#include "engine/base/random.h"

enum { MOST_COMPACT_SPLITS = INT8_MAX, MOST_QUESTIONS = UINT16_MAX, WALKED_TREES = 512 };

typedef struct {
    uint16_t question;
    int8_t steps[2]; /* left and right: how much further on that child is, or ~leaf */
} Node;

struct CompactForest {
    const Forest *forest;
    Node *nodes; /* by split */
    /* The questions are in the order of their inputs. */
    int32_t *starts; /* by input, and one more */
    float *thresholds;
    uint8_t *missing_answers;
};

static uint64_t key_of(const Split *split) {
    uint32_t threshold;
    memcpy(&threshold, &split->threshold, sizeof threshold);
    return (uint64_t)split->input << 33 | (uint64_t)split->missing_goes_right << 32 | threshold;
}

/* Numbers the nodes' questions as they first occur, and lists a split that asks each. Returns how many, or −1. */
static int number_questions(const Forest *forest, Node *nodes, const Split **askers) {
    int64_t splits = forest->starts[forest->tree_count];
    uint64_t size = 2 * (uint64_t)size_min(splits, MOST_QUESTIONS) + 1;
    SCOPED uint16_t *table = memory_alloc(size, sizeof *table); /* each is one more than a question, or 0 */
    int count = 0;
    for (int64_t i = 0; i < splits; i++) {
        uint64_t key = key_of(&forest->splits[i]), at = (random_bits(0, key) >> 32) * size >> 32;
        while (table[at] && key_of(askers[table[at] - 1]) != key)
            at = at + 1 < size ? at + 1 : 0;
        if (!table[at]) {
            if (count == MOST_QUESTIONS) return -1;
            askers[count++] = &forest->splits[i];
            table[at] = (uint16_t)count;
        }
        nodes[i].question = (uint16_t)(table[at] - 1);
    }
    return count;
}

static void sort_questions(CompactForest *compact, const Split **askers, int count, Arena *arena) {
    const Forest *forest = compact->forest;
    SCOPED uint16_t *places = memory_alloc((size_t)count, sizeof *places);
    int32_t *starts = compact->starts = arena_alloc(arena, (size_t)forest->input_count + 1, sizeof *starts);
    compact->thresholds = arena_alloc(arena, (size_t)count, sizeof *compact->thresholds);
    compact->missing_answers = arena_alloc(arena, (size_t)count, sizeof *compact->missing_answers);
    for (int i = 0; i < count; i++)
        starts[askers[i]->input]++;
    for (int32_t input = 0; input < forest->input_count; input++)
        starts[input + 1] += starts[input];
    for (int i = 0; i < count; i++) {
        places[i] = (uint16_t)--starts[askers[i]->input];
        compact->thresholds[places[i]] = askers[i]->threshold;
        compact->missing_answers[places[i]] = askers[i]->missing_goes_right;
    }
    for (int64_t i = 0; i < forest->starts[forest->tree_count]; i++)
        compact->nodes[i].question = places[compact->nodes[i].question];
}

static bool set_steps(Tree tree, Node *nodes) {
    if (tree.split_count > MOST_COMPACT_SPLITS) return false;
    for (int i = 0; i < tree.split_count; i++) {
        for (int side = 0; side < 2; side++) {
            int child = tree.splits[i].children[side];
            nodes[i].steps[side] = (int8_t)(child < 0 ? child : child - i);
        }
    }
    return true;
}

const CompactForest *compact_forest_of(const Forest *forest, Arena *arena) {
    if (forest->input_count > MOST_QUESTIONS) return NULL;
    int64_t splits = forest->starts[forest->tree_count];
    CompactForest compact = {forest, arena_alloc(arena, (size_t)splits, sizeof(Node))};
    for (int64_t i = 0; i < forest->tree_count; i++)
        if (!set_steps(forest_tree(forest, i), compact.nodes + forest->starts[i])) return NULL;
    SCOPED const Split **askers = memory_alloc((size_t)size_min(splits, MOST_QUESTIONS), sizeof(const Split *));
    int count = number_questions(forest, compact.nodes, askers);
    if (count < 0) return NULL;
    sort_questions(&compact, askers, count, arena);
    return ARENA_COPY(arena, &compact);
}

/* 1 for the right. */
static void answer_questions(const CompactForest *compact, const float *row, int64_t stride,
                             uint8_t *restrict answers) {
    const float *thresholds = compact->thresholds;
    for (int32_t input = 0; input < compact->forest->input_count; input++) {
        int32_t first = compact->starts[input], end = compact->starts[input + 1];
        float value = row[input * stride];
        if (isnan(value)) {
            memcpy(answers + first, compact->missing_answers + first, (size_t)(end - first));
            continue;
        }
#pragma omp simd
        for (int32_t i = first; i < end; i++)
            answers[i] = value > thresholds[i];
    }
}

typedef struct {
    int32_t node, tree;
} Walker;

/* All the trees go down a level at a time, so that no step waits for the one before it, and none is a branch. `reached`
 * gets each one's last step. */
static void walk_trees(const Node *nodes, const int64_t *starts, int count, const uint8_t *answers, int8_t *reached) {
    Walker lists[2][WALKED_TREES];
    int64_t active = 0;
    for (int32_t tree = 0; tree < count; tree++) {
        reached[tree] = ~0;
        lists[0][active] = (Walker){(int32_t)(starts[tree] - starts[0]), tree};
        active += starts[tree + 1] > starts[tree];
    }
    for (int level = 0; active > 0; level++) {
        const Walker *walker = lists[level % 2], *end = walker + active;
        Walker *next = lists[1 - level % 2];
        for (active = 0; walker < end; walker++) {
            Walker own = *walker;
            int8_t step = nodes[own.node].steps[answers[nodes[own.node].question]];
            reached[own.tree] = step;
            next[active] = (Walker){own.node + step, own.tree};
            active += step > 0;
        }
    }
}

void compact_forest_predict(const CompactForest *compact, const float *row, int64_t stride, float *outputs) {
    const Forest *forest = compact->forest;
    uint8_t answers[MOST_QUESTIONS];
    answer_questions(compact, row, stride, answers);
    memcpy(outputs, forest->base, (size_t)forest->width * sizeof *outputs);
    for (int64_t first = 0, width = forest->width; first < forest->tree_count; first += WALKED_TREES) {
        const int64_t *starts = forest->starts + first;
        int count = (int)size_min(WALKED_TREES, forest->tree_count - first);
        int8_t reached[WALKED_TREES];
        walk_trees(compact->nodes + starts[0], starts, count, answers, reached);
        for (int64_t k = 0; k < width; k++) {
            float sum = outputs[k];
            for (int i = 0; i < count; i++)
                sum += forest->values[(starts[i] + first + i + ~reached[i]) * width + k];
            outputs[k] = sum;
        }
    }
}
