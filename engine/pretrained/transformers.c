/* BERT and its kin for texts, and ViT and DINOv2 for pictures. All are stacks of one kind of block, under other names.
 */
#include "engine/base/memory.h"
#include "engine/pretrained/blueprint.h"
#include "engine/spec/limits.h"

#include <math.h>

/* The modules of a block. The scales are NULL where there are none. */
typedef struct {
    const char *blocks;
    const char *query, *key, *value, *attention_output, *attention_norm, *attention_scale;
    const char *expansion, *contraction, *mlp_norm, *mlp_scale;
    bool norms_first; /* before each half of the block, and not after its sum */
} BlockNames;

static const BlockNames BERT = {"encoder.layer",
                                "attention.self.query",
                                "attention.self.key",
                                "attention.self.value",
                                "attention.output.dense",
                                "attention.output.LayerNorm",
                                NULL,
                                "intermediate.dense",
                                "output.dense",
                                "output.LayerNorm"};
static const BlockNames DISTILBERT = {"transformer.layer",
                                      "attention.q_lin",
                                      "attention.k_lin",
                                      "attention.v_lin",
                                      "attention.out_lin",
                                      "sa_layer_norm",
                                      NULL,
                                      "ffn.lin1",
                                      "ffn.lin2",
                                      "output_layer_norm"};
static const BlockNames VIT = {"encoder.layer",
                               "attention.attention.query",
                               "attention.attention.key",
                               "attention.attention.value",
                               "attention.output.dense",
                               "layernorm_before",
                               NULL,
                               "intermediate.dense",
                               "output.dense",
                               "layernorm_after",
                               NULL,
                               true};
static const BlockNames DINOV2 = {"encoder.layer",
                                  "attention.attention.query",
                                  "attention.attention.key",
                                  "attention.attention.value",
                                  "attention.output.dense",
                                  "norm1",
                                  "layer_scale1",
                                  "mlp.fc1",
                                  "mlp.fc2",
                                  "norm2",
                                  "layer_scale2",
                                  true};

typedef struct {
    Blueprint *blueprint;
    const BlockNames *names;
    int64_t depth, width, heads;
    const char *activation;
    double epsilon, dropout;
} Stack;

static Stack read_stack(Blueprint *blueprint, const BlockNames *names, double usual_epsilon) {
    Stack stack = {blueprint, names, config_size(blueprint, "num_hidden_layers", 0, MOST_BLOCKS)};
    stack.width = config_size(blueprint, "hidden_size", 0, MOST_UNITS);
    stack.heads = config_size(blueprint, "num_attention_heads", 0, stack.width);
    stack.activation = config_activation(blueprint, "hidden_act", "gelu");
    stack.epsilon = config_number(blueprint, "layer_norm_eps", usual_epsilon);
    stack.dropout = config_number(blueprint, "hidden_dropout_prob", 0);
    return stack;
}

static void add_norm(const Stack *stack, const char *name) {
    blueprint_add(stack->blueprint, "layer_normalization", name, "{s:f}", "epsilon", stack->epsilon);
}

static void add_dropout(const Stack *stack, const char *module) {
    if (stack->dropout == 0) return;
    blueprint_add(stack->blueprint, "dropout", blueprint_name(stack->blueprint, module, "dropout"), "{s:f}", "rate",
                  stack->dropout);
}

/* It is as wide as its tensor. */
static void add_dense(Blueprint *blueprint, const char *name, const char *activation) {
    const Tensor *weight = blueprint_require(blueprint, blueprint_name(blueprint, name, "weight"), 2, 0);
    blueprint_add(blueprint, "dense", name, "{s:I, s:s}", "units", (json_int_t)(weight ? weight->shape.sizes[0] : 1),
                  "activation", activation);
}

static void add_attention(const Stack *stack, const char *block) {
    Blueprint *blueprint = stack->blueprint;
    const BlockNames *names = stack->names;
    const char *name =
        blueprint_add(blueprint, "multi_head_attention", blueprint_name(blueprint, block, "attention"), "{s:I, s:I}",
                      "num_heads", (json_int_t)stack->heads, "key_dim", (json_int_t)(stack->width / stack->heads));
    const char *const parts[][2] = {{"query", names->query},
                                    {"key", names->key},
                                    {"value", names->value},
                                    {"attention_output", names->attention_output}};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        json_object_set_new(blueprint->modules, arena_format(blueprint->arena, "%s/%s", name, parts[i][0]),
                            json_string(blueprint_name(blueprint, block, parts[i][1])));
}

static void add_mlp(const Stack *stack, const char *block) {
    add_dense(stack->blueprint, blueprint_name(stack->blueprint, block, stack->names->expansion), stack->activation);
    add_dense(stack->blueprint, blueprint_name(stack->blueprint, block, stack->names->contraction), "linear");
}

static void add_residual(const Stack *stack, const char *block, void (*add_branch)(const Stack *, const char *),
                         const char *norm, const char *scale) {
    Blueprint *blueprint = stack->blueprint;
    const char *input = blueprint_last_layer(blueprint);
    if (stack->names->norms_first) add_norm(stack, blueprint_name(blueprint, block, norm));
    add_branch(stack, block);
    const char *module = blueprint_last_layer(blueprint);
    add_dropout(stack, module);
    if (scale) blueprint_add(blueprint, "layer_scale", blueprint_name(blueprint, block, scale), "{}");
    const char *branch = blueprint_last_layer(blueprint);
    blueprint_add(blueprint, "add", blueprint_name(blueprint, module, "residual"), "{}");
    blueprint_connect(blueprint, branch, input);
    if (!stack->names->norms_first) add_norm(stack, blueprint_name(blueprint, block, norm));
}

static void add_blocks(const Stack *stack) {
    const BlockNames *names = stack->names;
    for (int i = 0; i < stack->depth && !blueprint_has_failed(stack->blueprint); i++) {
        const char *block = arena_format(stack->blueprint->arena, "%s.%d", names->blocks, i);
        add_residual(stack, block, add_attention, names->attention_norm, names->attention_scale);
        add_residual(stack, block, add_mlp, names->mlp_norm, names->mlp_scale);
    }
}

/* Our tokenizer gives padding the id 0, which XLM-RoBERTa's gives to <s>. */
static void swap_first_rows(Blueprint *blueprint, const char *name, const Tensor *table) {
    float *swapped = blueprint_provide(blueprint, name, table->shape);
    for (int64_t i = 0, width = shape_last(table->shape), count = shape_count(table->shape); swapped && i < count; i++)
        swapped[i] = (float)tensor_get(table, i < 2 * width ? (i + width) % (2 * width) : i);
}

static void add_words(const Stack *stack) {
    static const char TABLE[] = "embeddings.word_embeddings.weight";
    Blueprint *blueprint = stack->blueprint;
    const Tensor *table = blueprint_require(blueprint, TABLE, 2, stack->width);
    if (!table) return;
    if (table->shape.sizes[0] < blueprint->id_count)
        blueprint_refuse(blueprint, "the tokenizer has %lld tokens, but the weights have only %lld",
                         (long long)blueprint->id_count, (long long)table->shape.sizes[0]);
    else if (text_equals(json_text_at(json_object_get(blueprint->encoder, "tokenizer"), "type"), "sentencepiece"))
        swap_first_rows(blueprint, TABLE, table);
    blueprint_add(blueprint, "embedding", "embeddings.word_embeddings", "{s:I, s:I, s:b}", "input_dim",
                  (json_int_t)table->shape.sizes[0], "output_dim", (json_int_t)stack->width, "mask_zero", true);
}

/* A lone text has only the first token type, whose vector is therefore added to every position's. */
static void add_text_embeddings(const Stack *stack, int64_t first_position) {
    static const char POSITIONS[] = "embeddings.position_embeddings.weight",
                      TYPES[] = "embeddings.token_type_embeddings.weight";
    Blueprint *blueprint = stack->blueprint;
    int64_t width = stack->width;
    const Tensor *types = blueprint_find(blueprint, TYPES) ? blueprint_require(blueprint, TYPES, 2, width) : NULL;
    const Tensor *theirs = blueprint_require(blueprint, POSITIONS, 2, width);
    if (!theirs) return;
    int64_t positions = size_max(0, theirs->shape.sizes[0] - first_position);
    blueprint_read_texts(blueprint, positions);
    add_words(stack);
    float *ours = blueprint_provide(blueprint, POSITIONS, SHAPE(positions, width));
    for (int64_t i = 0; ours && i < positions * width; i++)
        ours[i] = (float)(tensor_get(theirs, first_position * width + i) + (types ? tensor_get(types, i % width) : 0));
    blueprint_add(blueprint, "position_embedding", "embeddings.position_embeddings", "{s:I}", "sequence_length",
                  (json_int_t)positions);
    add_norm(stack, "embeddings.LayerNorm");
    add_dropout(stack, "embeddings");
}

/* Older files have a flag for each way to pool, and newer ones its name. */
static void add_pooling(Blueprint *blueprint) {
    json_t *settings = (json_t *)folder_json(blueprint->folder, "1_Pooling/config.json"), *value;
    const char *mode = json_text_at(settings, "pooling_mode"), *key;
    json_object_foreach (settings, key, value)
        if (text_starts_with(key, "pooling_mode_") && json_is_true(value))
            mode = mode ? "several" : key + strlen("pooling_mode_");
    if (text_equals(mode, "cls") || text_equals(mode, "cls_token"))
        blueprint_add(blueprint, "first_step", "pooling", "{}");
    else if (!settings || text_equals(mode, "mean") || text_equals(mode, "mean_tokens"))
        blueprint_add(blueprint, "global_average_pooling1d", "pooling", "{}");
    else
        blueprint_refuse(blueprint, "1_Pooling/config.json must pool by the mean of the tokens or by the first (cls)");
}

/* As sentence-transformers does, which takes the mean where a folder does not say. */
static void add_sentence_modules(Blueprint *blueprint) {
    const json_t *modules = folder_json(blueprint->folder, "modules.json");
    bool normalizes = false;
    for (size_t i = 0; i < json_array_size(modules); i++) {
        const char *type = json_text_at(json_array_get(modules, i), "type"), *name = type ? strrchr(type, '.') : NULL;
        normalizes |= text_equals(name, ".Normalize");
        if (text_equals(name, ".Pooling") && !folder_file(blueprint->folder, "1_Pooling/config.json").bytes)
            blueprint_refuse(blueprint, "the folder lacks 1_Pooling/config.json, which modules.json calls for");
        if (!text_equals(name, ".Transformer") && !text_equals(name, ".Pooling") && !text_equals(name, ".Normalize"))
            blueprint_refuse(blueprint,
                             "modules.json has %.100s, and only Transformer, Pooling and Normalize are supported",
                             type ? type : "a module with no type");
    }
    add_pooling(blueprint);
    if (normalizes) blueprint_add(blueprint, "unit_normalization", "normalize", "{}");
}

static void describe_text_model(const Stack *stack, int64_t first_position) {
    config_require(stack->blueprint, "position_embedding_type", "\"absolute\"");
    config_require(stack->blueprint, "is_decoder", "false");
    add_text_embeddings(stack, first_position);
    add_blocks(stack);
    add_sentence_modules(stack->blueprint);
}

void bert_describe(Blueprint *blueprint) {
    Stack stack = read_stack(blueprint, &BERT, 1e-12);
    describe_text_model(&stack, 0);
}

/* Its positions count on from the id of its padding. */
void xlm_roberta_describe(Blueprint *blueprint) {
    Stack stack = read_stack(blueprint, &BERT, 1e-12);
    describe_text_model(&stack, config_size(blueprint, "pad_token_id", 1, 1) + 1);
}

void distilbert_describe(Blueprint *blueprint) {
    Stack stack = {blueprint, &DISTILBERT, config_size(blueprint, "n_layers", 0, MOST_BLOCKS), .epsilon = 1e-12};
    stack.width = config_size(blueprint, "dim", 0, MOST_UNITS);
    stack.heads = config_size(blueprint, "n_heads", 0, stack.width);
    stack.activation = config_activation(blueprint, "activation", "gelu");
    stack.dropout = config_number(blueprint, "dropout", 0);
    describe_text_model(&stack, 0);
}

/* PyTorch's bicubic filter, whose a is −0.75. */
static double cubic_weight(double distance) {
    double x = fabs(distance);
    return x <= 1 ? (1.25 * x - 2.25) * x * x + 1 : -0.75 * (((x - 5) * x + 8) * x - 4);
}

/* Adds to `vector` that of a point between the cells of a square grid, which follows the class token's position. */
static void interpolate(const Tensor *positions, int64_t side, double row, double column, float *vector) {
    int64_t width = shape_last(positions->shape);
    for (int tap = 0; tap < 16; tap++) {
        int64_t y = (int64_t)floor(row) + tap / 4 - 1, x = (int64_t)floor(column) + tap % 4 - 1;
        double weight = cubic_weight(row - (double)y) * cubic_weight(column - (double)x);
        int64_t cell = 1 + size_min(size_max(y, 0), side - 1) * side + size_min(size_max(x, 0), side - 1);
        for (int64_t i = 0; i < width; i++)
            vector[i] += (float)(weight * tensor_get(positions, cell * width + i));
    }
}

/* A model that learnt on larger pictures than it is given has its grid of positions resized, once and for all. */
static void provide_grid(Blueprint *blueprint, const Tensor *theirs, int64_t height, int64_t breadth) {
    enum { MOST_PATCHES = 1 << 14 };
    int64_t width = shape_last(theirs->shape), side = llround(sqrt((double)(theirs->shape.sizes[1] - 1)));
    if (side < 1 || side * side + 1 != theirs->shape.sizes[1] ||
        height * breadth > size_min(MOST_PATCHES, 16 * side * side)) {
        blueprint_refuse(blueprint, "its positions are no square grid, or are far fewer than a picture's patches");
        return;
    }
    float *ours =
        blueprint_provide(blueprint, "embeddings.position_embeddings.weight", SHAPE(1 + height * breadth, width));
    for (int64_t i = 0; ours && i < width; i++)
        ours[i] = (float)tensor_get(theirs, i);
    for (int64_t row = 0; ours && row < height; row++)
        for (int64_t column = 0; column < breadth; column++)
            interpolate(theirs, side, ((double)row + 0.5) * (double)side / (double)height - 0.5,
                        ((double)column + 0.5) * (double)side / (double)breadth - 0.5,
                        ours + (1 + row * breadth + column) * width);
}

static void describe_picture_model(const Stack *stack) {
    Blueprint *blueprint = stack->blueprint;
    json_int_t patch = config_size(blueprint, "patch_size", 0, MOST_WINDOW), width = stack->width;
    config_require(blueprint, "qkv_bias", "true");
    blueprint_read_pictures(blueprint);
    const Tensor *positions = blueprint_require(blueprint, "embeddings.position_embeddings", 3, width);
    if (!positions) return;
    provide_grid(blueprint, positions, blueprint->picture.sizes[0] / patch, blueprint->picture.sizes[1] / patch);
    blueprint_add(blueprint, "conv2d", "embeddings.patch_embeddings.projection", "{s:I, s:I, s:I}", "filters", width,
                  "kernel_size", patch, "strides", patch);
    blueprint_add(blueprint, "reshape", "embeddings.patches", "{s:[i, I]}", "target_shape", -1, width);
    blueprint_add(blueprint, "class_token", "embeddings.cls_token", "{}");
    blueprint_add(blueprint, "position_embedding", "embeddings.position_embeddings", "{}");
    add_dropout(stack, "embeddings");
    add_blocks(stack);
    blueprint_add(blueprint, "first_step", "pooling", "{}");
    add_norm(stack, "layernorm");
}

/* One that was saved with a classifier has no pooler. */
void vit_describe(Blueprint *blueprint) {
    Stack stack = read_stack(blueprint, &VIT, 1e-12);
    config_require(blueprint, "pooler_act", "\"tanh\"");
    describe_picture_model(&stack);
    if (blueprint_find(blueprint, "pooler.dense.weight")) add_dense(blueprint, "pooler.dense", "tanh");
}

void dinov2_describe(Blueprint *blueprint) {
    Stack stack = read_stack(blueprint, &DINOV2, 1e-6);
    config_require(blueprint, "use_swiglu_ffn", "false");
    describe_picture_model(&stack);
}
