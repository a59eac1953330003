/* In time that grows only with the leaves, where TreeSHAP's own algorithm takes that times the depth squared.
 *
 * Let each player be known with the chance t. The row then reaches a leaf with the chance Π g, over the players that
 * split on the way there, where g = t·met + (1 − t)·share. `met` is 1 if the row itself passes all that player's splits
 * on the way, and `share` is the part of the training rows that did. A Shapley value is the integral, over t from 0 to
 * 1, of the expected output's derivative by that player's own chance (Owen, 1972), and for one leaf that derivative is
 * value·Π g·(met − share)/g. It is a polynomial in t with a degree below the number of players on the way, so
 * Gauss–Legendre quadrature with half as many points is exact.
 *
 * One walk does all the leaves, as in Linear TreeSHAP (Yu et al., 2022): products go down, and their sums come back up.
 * Each branch multiplies the sum under it by the change that it makes to its player's slope, (met − share)/g. Along the
 * way to a leaf those changes add up to the slope that holds there. */
#include "engine/families/trees/shap.h"

#include "engine/base/memory.h"

#include <math.h>
#include <pthread.h>

/* A walk takes one vector of points. The largest rule is exact for 64 players on one way, and beyond that its error is
 * far below float32's. */
enum { POINTS_PER_WALK = 4, MOST_WALKS = 8, NEWTON_STEPS = 8 };

typedef float Points __attribute__((vector_size(POINTS_PER_WALK * sizeof(float))));

typedef struct {
    Points chances, weights;
} Quadrature;

/* By the number of walks less 1, and by walk. */
static Quadrature rules[MOST_WALKS][MOST_WALKS];

/* The Legendre polynomial of this degree, and its slope. */
static double legendre(int degree, double x, double *slope) {
    double value = x, previous = 1;
    for (int n = 2; n <= degree; n++) {
        double next = ((2 * n - 1) * x * value - (n - 1) * previous) / n;
        previous = value;
        value = next;
    }
    *slope = degree * (x * value - previous) / (x * x - 1);
    return value;
}

/* The points are that polynomial's roots, moved from (−1, 1) to (0, 1). */
static void make_rules(void) {
    for (int walks = 1; walks <= MOST_WALKS; walks++) {
        for (int i = 0, count = walks * POINTS_PER_WALK; i < count; i++) {
            double x = cos(M_PI * (i + 0.75) / (count + 0.5)), slope;
            for (int step = 0; step < NEWTON_STEPS; step++) {
                double value = legendre(count, x, &slope);
                x -= value / slope;
            }
            Quadrature *rule = &rules[walks - 1][i / POINTS_PER_WALK];
            rule->chances[i % POINTS_PER_WALK] = (float)((1 + x) / 2);
            rule->weights[i % POINTS_PER_WALK] = (float)(1 / ((1 - x * x) * slope * slope));
        }
    }
}

/* A player, on the way to the node at hand. */
typedef struct {
    Points inverse, slope; /* 1/g and (1 − share)/g */
    float share;
    bool is_met; /* once it is not, the rest no longer counts */
} Way;

typedef struct {
    float cover;
    union {
        float value; /* of a leaf, along the direction */
        int depth;   /* of the subtree of a split */
    };
} Node;

typedef struct {
    const Split *splits;
    const Node *nodes; /* indexed as a split's children are, so the leaves come before 0 */
    const float *inputs;
    const int32_t *player_by_input;
    Way *ways;    /* by player */
    Points *sums; /* by player: its integrand, times the weights */
    Points known, unknown, unmet_slope;
} Walk;

static Points visit_split(const Walk *walk, int index, Points reach);

/* Σ value·Π g, over the leaves under a node. `reach` is that product so far. */
static inline Points visit(const Walk *walk, int node, Points reach) {
    return node < 0 ? reach * walk->nodes[node].value : visit_split(walk, node, reach);
}

static Points visit_split(const Walk *walk, int index, Points reach) {
    const Split *split = &walk->splits[index];
    bool goes_right = split_sends_right(split, walk->inputs[split->input]);
    int taken = split->children[goes_right], other = split->children[!goes_right];
    float taken_share = walk->nodes[taken].cover / walk->nodes[index].cover;
    float other_share = walk->nodes[other].cover / walk->nodes[index].cover;
    int32_t player = walk->player_by_input[split->input];
    Way *way = &walk->ways[player], before = *way;
    if (!before.is_met) return visit(walk, taken, reach * taken_share) + visit(walk, other, reach * other_share);

    reach *= before.inverse;
    float share = before.share * taken_share;
    Points factor = walk->known + walk->unknown * share, inverse = 1 / factor, slope = (1 - share) * inverse;
    *way = (Way){inverse, slope, share, true};
    Points taken_sum = visit(walk, taken, reach * factor);
    way->is_met = false;
    Points other_sum = visit(walk, other, reach * walk->unknown * (before.share * other_share));
    *way = before;
    walk->sums[player] += taken_sum * (slope - before.slope) + other_sum * (walk->unmet_slope - before.slope);
    return taken_sum + other_sum;
}

static void describe_nodes(Tree tree, int64_t width, const double *direction, Node *nodes) {
    for (int leaf = 0; leaf <= tree.split_count; leaf++) {
        double value = 0;
        for (int64_t k = 0; k < width; k++)
            value += direction[k] * tree.values[leaf * width + k];
        nodes[~leaf] = (Node){tree.covers[leaf], .value = (float)value};
    }
    for (int index = tree.split_count - 1; index >= 0; index--) {
        int left = tree.splits[index].children[0], right = tree.splits[index].children[1];
        int64_t below = size_max(left < 0 ? 0 : nodes[left].depth, right < 0 ? 0 : nodes[right].depth);
        nodes[index] = (Node){nodes[left].cover + nodes[right].cover, .depth = (int)below + 1};
    }
}

static void walk_tree(Walk *walk, int32_t player_count) {
    int64_t most_on_one_way = size_min(walk->nodes[0].depth, player_count);
    int64_t walks = size_min(size_divide_up(most_on_one_way, 2 * POINTS_PER_WALK), MOST_WALKS);
    for (const Quadrature *rule = rules[walks - 1]; rule < rules[walks - 1] + walks; rule++) {
        walk->known = rule->chances;
        walk->unknown = 1 - rule->chances;
        walk->unmet_slope = -1 / walk->unknown;
        visit_split(walk, 0, rule->weights);
    }
}

void forest_add_shapley_values(const Forest *forest, Players players, const float *inputs, const double *direction,
                               double *by_player) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_rules);
    SCOPED Node *room = memory_resize(NULL, 2 * (size_t)MOST_LEAVES, sizeof *room);
    SCOPED Way *ways = memory_alloc((size_t)players.count, sizeof *ways);
    SCOPED Points *sums = memory_alloc((size_t)players.count, sizeof *sums);
    for (int32_t player = 0; player < players.count; player++)
        ways[player] = (Way){.inverse = (Points){0} + 1, .share = 1, .is_met = true};
    Walk walk = {NULL, room + MOST_LEAVES, inputs, players.by_input, ways, sums};
    for (int64_t index = 0; index < forest->tree_count; index++) {
        Tree tree = forest_tree(forest, index);
        if (tree.split_count == 0) continue;
        describe_nodes(tree, forest->width, direction, room + MOST_LEAVES);
        walk.splits = tree.splits;
        walk_tree(&walk, players.count);
    }
    for (int32_t player = 0; player < players.count; player++)
        for (int point = 0; point < POINTS_PER_WALK; point++)
            by_player[player] += sums[player][point];
}

void forest_expect(const Forest *forest, double *outputs) {
    for (int64_t k = 0; k < forest->width; k++)
        outputs[k] = forest->base[k];
    for (int64_t index = 0; index < forest->tree_count; index++) {
        Tree tree = forest_tree(forest, index);
        double cover = 0;
        for (int leaf = 0; leaf <= tree.split_count; leaf++)
            cover += tree.covers[leaf];
        for (int64_t k = 0; k < forest->width; k++) {
            double sum = 0;
            for (int leaf = 0; leaf <= tree.split_count; leaf++)
                sum += (double)tree.covers[leaf] * tree.values[leaf * forest->width + k];
            outputs[k] += sum / cover;
        }
    }
}
