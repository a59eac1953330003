/* Shapley values by the user's columns. All the inputs that come from one column are one player. So are those that come
 * from one pair of columns, as a ratio does, and the two share that player's value equally. */
#include "engine/families/trees/shap.h"
#include "engine/families/trees/trees.h"

enum { CYCLES_PER_LEAF = 100 };

/* The encoders come first, and then the pairs. */
typedef struct {
    Players players;
    LIST_OF(InputColumns) pairs;
} Game;

void trees_open_attributor(Attributor *attributor, const Source *background, int64_t rows, Arena *arena) {
    (void)background, (void)rows; /* the leaves' covers stand for them */
    const TreeModel *model = attributor->weights;
    int32_t *by_input = arena_alloc(arena, (size_t)model->inputs->count, sizeof *by_input);
    Game *game = ARENA_NEW(arena, Game);
    game->players = (Players){by_input, attributor->design->features.encoder_count};
    NameMap player_by_pair = {0};
    for (int32_t input = 0; input < model->inputs->count; input++) {
        InputColumns columns = tree_input_columns(model->inputs, input);
        by_input[input] = columns.encoders[0];
        if (columns.count == 1) continue;
        const char *pair = arena_format(arena, "%d %d", (int)size_min(columns.encoders[0], columns.encoders[1]),
                                        (int)size_max(columns.encoders[0], columns.encoders[1]));
        if (name_map_add(&player_by_pair, arena, pair, game->players.count)) {
            *ARENA_PUSH(arena, game->pairs.items, game->pairs.count) = columns;
            game->players.count++;
        }
        by_input[input] = (int32_t)name_map_find(&player_by_pair, pair);
    }
    forest_expect(model->forest, attributor->base);
    attributor->flops_per_row =
        FLOPS_PER_CYCLE * (double)forest_leaf_count(model->forest) * (double)(CYCLES_PER_LEAF + model->forest->width);
    attributor->own = game;
}

void trees_attribute(const Attributor *attributor, const Source *feed, const double *direction, double *by_encoder) {
    const TreeModel *model = attributor->weights;
    const Game *game = attributor->own;
    SCOPED float *inputs = memory_alloc((size_t)model->inputs->count, sizeof *inputs);
    SCOPED double *by_player = memory_alloc((size_t)game->players.count, sizeof *by_player);
    tree_inputs_read(model->inputs, (InputRows){feed, {.count = 1}}, inputs, 1);
    forest_add_shapley_values(model->forest, game->players, inputs, direction, by_player);
    int64_t encoder_count = game->players.count - game->pairs.count;
    for (int64_t i = 0; i < encoder_count; i++)
        by_encoder[i] += by_player[i];
    for (int64_t i = 0; i < game->pairs.count; i++)
        for (int side = 0; side < 2; side++)
            by_encoder[game->pairs.items[i].encoders[side]] += by_player[encoder_count + i] / 2;
}
