#include "engine/families/trees/leaves.h"

#include "engine/base/random.h"

enum { BISECTIONS = 30 };

static void swap(Miss *a, Miss *b) {
    Miss held = *a;
    *a = *b;
    *b = held;
}

/* Moves those below the bound to the front, with no branch. Returns how many they are, and adds up their weight.
 * The next float is no way to include the bound: after 0 it is denormal, which a team's threads take for 0. */
static int64_t gather_below(Miss *items, int64_t count, float bound, bool is_inclusive, uint64_t *weight) {
    int64_t below = 0;
    for (int64_t i = 0; i < count; i++) {
        bool is_below = (items[i].value < bound) | (is_inclusive & (items[i].value == bound));
        *weight += is_below * (uint64_t)items[i].weight;
        swap(&items[i], &items[below]);
        below += is_below;
    }
    return below;
}

/* Quickselect. `next` is the least value that has been ruled out as too high. */
double select_quantile(Miss *items, int64_t count, double share) {
    uint64_t total = 0, before = 0;
    for (int64_t i = 0; i < count; i++)
        total += items[i].weight;
    double wanted = share * (double)total;
    float next = INFINITY;
    while (total > 0 && count > 0) {
        float pivot = items[random_below(0, (uint64_t)count, count)].value;
        uint64_t weight = before;
        int64_t below = gather_below(items, count, pivot, false, &weight);
        if (below > 0 && (double)weight >= wanted) {
            count = below;
            next = pivot;
            continue;
        }
        int64_t passed = below + gather_below(items + below, count - below, pivot, true, &weight);
        if ((double)weight > wanted || passed == below) return pivot;
        items += passed;
        count -= passed;
        before = weight;
        if ((double)weight < wanted) continue;
        for (int64_t i = 0; i < count; i++)
            next = fminf(next, items[i].value);
        return next < INFINITY ? ((double)pivot + next) / 2 : pivot;
    }
    return 0;
}

/* A run of the leaves, from left to right. */
typedef struct {
    const uint16_t *first, *end;
} LeafRun;

typedef struct {
    const double *masses;
    float *values;
} Leaves;

/* The pull of the leaves that lie beyond a level, on the side that `sign` gives. */
static double pull(Leaves leaves, LeafRun run, double level, double sign) {
    double sum = 0;
    for (const uint16_t *leaf = run.first; leaf < run.end; leaf++)
        sum += leaves.masses[*leaf] * fmax(0, sign * (leaves.values[*leaf] - level));
    return sum;
}

/* Cuts the leaves that must be lower, and raises the others, to the one level that moves them least in squares. */
static void put_in_order(Leaves leaves, LeafRun lower, LeafRun higher) {
    double low = INFINITY, high = -INFINITY;
    for (const uint16_t *leaf = higher.first; leaf < higher.end; leaf++)
        low = fmin(low, leaves.values[*leaf]);
    for (const uint16_t *leaf = lower.first; leaf < lower.end; leaf++)
        high = fmax(high, leaves.values[*leaf]);
    if (high <= low) return;
    for (int i = 0; i < BISECTIONS; i++) {
        double middle = (low + high) / 2;
        if (pull(leaves, lower, middle, 1) > pull(leaves, higher, middle, -1))
            low = middle;
        else
            high = middle;
    }
    for (const uint16_t *leaf = lower.first; leaf < lower.end; leaf++)
        leaves.values[*leaf] = fminf(leaves.values[*leaf], (float)low);
    for (const uint16_t *leaf = higher.first; leaf < higher.end; leaf++)
        leaves.values[*leaf] = fmaxf(leaves.values[*leaf], (float)low);
}

static int count_leaves(const uint16_t *counts, int child) {
    return child < 0 ? 1 : counts[child];
}

/* Children go before their parents, as cutting at a level keeps the order that they have. */
void leaves_make_monotone(Tree tree, const int8_t *directions, const double *masses, float *values) {
    uint16_t counts[MOST_LEAVES] = {0}, starts[MOST_LEAVES] = {0}, order[MOST_LEAVES] = {0};
    for (int i = tree.split_count - 1; i >= 0; i--)
        counts[i] = (uint16_t)(count_leaves(counts, tree.splits[i].children[0]) +
                               count_leaves(counts, tree.splits[i].children[1]));
    for (int i = 0; i < tree.split_count; i++) {
        for (int side = 0, start = starts[i]; side < 2; side++) {
            int child = tree.splits[i].children[side];
            if (child < 0)
                order[start] = (uint16_t)~child;
            else
                starts[child] = (uint16_t)start;
            start += count_leaves(counts, child);
        }
    }
    for (int i = tree.split_count - 1; i >= 0; i--) {
        const Split *split = &tree.splits[i];
        const uint16_t *first = order + starts[i], *middle = first + count_leaves(counts, split->children[0]);
        LeafRun left = {first, middle}, right = {middle, first + counts[i]};
        int direction = split->threshold < INFINITY ? directions[split->input] : 0;
        if (direction > 0) put_in_order((Leaves){masses, values}, left, right);
        if (direction < 0) put_in_order((Leaves){masses, values}, right, left);
    }
}
