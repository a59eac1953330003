/* A forest's Shapley values, against their definition: a weighted sum over every set of players. */
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/families/trees/shap.h"
#include "tests/unit/unit.h"

enum { WIDTH = 2, TREES = 3, ROWS = 4, MOST_SPLITS = 40, MOST_PLAYERS = 12, INPUTS_PER_PLAYER = 2 };
enum { MOST_INPUTS = MOST_PLAYERS * INPUTS_PER_PLAYER };

static const double DIRECTION[WIDTH] = {0.75, -1.5};

typedef struct {
    int players, splits;
    bool is_chain; /* each split divides the newest leaf, and the players take turns */
} Case;

typedef struct {
    Forest *forest;
    int32_t player_by_input[MOST_INPUTS];
    float inputs[MOST_INPUTS];
} Game;

static double draw(void) {
    static uint64_t place;
    return random_uniform(1, place++);
}

static void add_tree(Forest *forest, Case shape) {
    Split splits[MOST_SPLITS];
    float gains[MOST_SPLITS] = {0}, values[(MOST_SPLITS + 1) * WIDTH], covers[MOST_SPLITS + 1];
    for (int i = 0; i < shape.splits; i++) {
        splits[i] = (Split){(int32_t)(draw() * forest->input_count), (float)draw(),
                            .leaf = (uint16_t)(draw() * (i + 1)), .missing_goes_right = draw() < 0.5};
        if (shape.is_chain) splits[i] = (Split){i % forest->input_count, (float)draw() / 8, .leaf = (uint16_t)i};
    }
    splits_link(splits, shape.splits);
    for (int leaf = 0; leaf <= shape.splits; leaf++)
        covers[leaf] = (float)exp(8 * draw());
    for (int i = 0; i < (shape.splits + 1) * WIDTH; i++)
        values[i] = (float)(2 * draw() - 1);
    Error error = {0};
    assert_true(forest_append(forest, (Tree){shape.splits, splits, gains, values, covers}, &error));
}

static double cover_of(Tree tree, int node) {
    if (node < 0) return tree.covers[~node];
    return cover_of(tree, tree.splits[node].children[0]) + cover_of(tree, tree.splits[node].children[1]);
}

/* `known` has a bit for each player. */
static double expected_under(const Game *game, Tree tree, int node, unsigned known) {
    if (node < 0) return DIRECTION[0] * tree.values[~node * WIDTH] + DIRECTION[1] * tree.values[~node * WIDTH + 1];
    const Split *split = &tree.splits[node];
    if (known >> game->player_by_input[split->input] & 1)
        return expected_under(game, tree, split->children[split_sends_right(split, game->inputs[split->input])], known);
    double sum = 0;
    for (int side = 0; side < 2; side++)
        sum += cover_of(tree, split->children[side]) * expected_under(game, tree, split->children[side], known);
    return sum / cover_of(tree, node);
}

static double worth_of(const Game *game, unsigned known) {
    double worth = 0;
    for (int64_t index = 0; index < game->forest->tree_count; index++) {
        Tree tree = forest_tree(game->forest, index);
        worth += expected_under(game, tree, tree_root(tree), known);
    }
    return worth;
}

static double shapley_value(const double *worths, int players, int player) {
    double value = 0;
    for (unsigned known = 0; known < 1U << players; known++) {
        int size = __builtin_popcount(known);
        if (known >> player & 1) continue;
        double weight = tgamma(size + 1) * tgamma(players - size) / tgamma(players + 1);
        value += weight * (worths[known | 1U << player] - worths[known]);
    }
    return value;
}

static void check_row(const Game *game, int players) {
    static double worths[1U << MOST_PLAYERS];
    for (unsigned known = 0; known < 1U << players; known++)
        worths[known] = worth_of(game, known);
    double values[MOST_PLAYERS] = {0}, base[WIDTH];
    forest_add_shapley_values(game->forest, (Players){game->player_by_input, players}, game->inputs, DIRECTION, values);
    for (int player = 0; player < players; player++)
        assert_near(values[player], shapley_value(worths, players, player), 2e-6);
    forest_expect(game->forest, base);
    assert_near(DIRECTION[0] * base[0] + DIRECTION[1] * base[1], worths[0], 1e-12);
}

static void test_values_are_those_of_the_definition(void **state) {
    (void)state;
    static const Case CASES[] = {{1, 0}, {1, 5}, {3, 1}, {3, 40}, {8, 30}, {8, 8, true}, {9, 9, true}, {12, 16, true}};
    for (const Case *shape = CASES; shape < CASES + COUNT_OF(CASES); shape++) {
        SCOPED_ARENA arena = {0};
        Game game = {forest_create(WIDTH, shape->players * INPUTS_PER_PLAYER, &arena)};
        for (int input = 0; input < MOST_INPUTS; input++)
            game.player_by_input[input] = input % shape->players;
        for (int tree = 0; tree < TREES; tree++)
            add_tree(game.forest, *shape);
        for (int row = 0; row < ROWS; row++) {
            for (int input = 0; input < MOST_INPUTS; input++)
                game.inputs[input] = draw() < 0.1 ? NAN : (float)draw();
            check_row(&game, shape->players);
        }
    }
}

/* Only the last leaf has a value, and the row reaches it. All the players on the way are alike, so they share alike. */
static void test_a_way_with_more_players_than_the_largest_rule(void **state) {
    (void)state;
    enum { DEPTH = 200 };
    static Split splits[DEPTH];
    static float gains[DEPTH], values[DEPTH + 1], covers[DEPTH + 1], inputs[DEPTH];
    static int32_t players[DEPTH];
    static double by_player[DEPTH];
    const double kept = 0.9;
    for (int i = 0; i < DEPTH; i++) {
        splits[i] = (Split){i, -1, .leaf = (uint16_t)i};
        covers[i] = (float)(pow(kept, i) * (1 - kept));
        players[i] = i;
    }
    covers[DEPTH] = (float)pow(kept, DEPTH);
    values[DEPTH] = 1;
    splits_link(splits, DEPTH);
    SCOPED_ARENA arena = {0};
    Forest *forest = forest_create(1, DEPTH, &arena);
    assert_true(forest_append(forest, (Tree){DEPTH, splits, gains, values, covers}, &(Error){0}));
    forest_add_shapley_values(forest, (Players){players, DEPTH}, inputs, &(double){1}, by_player);
    for (int i = 0; i < DEPTH; i++)
        assert_near(by_player[i] * DEPTH, 1 - pow(kept, DEPTH), 1e-4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_values_are_those_of_the_definition),
        cmocka_unit_test(test_a_way_with_more_players_than_the_largest_rule),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
