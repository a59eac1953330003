/* The inputs as ONNX nodes. Each gives the very float32 that read.c does, so that a row reaches the same leaves. */
#include "engine/families/trees/inputs/blocks.h"

typedef struct {
    const TreeInputs *inputs;
    const OnnxEncoders *encoders;
    OnnxGraph *graph;
    OnnxValue **by_block; /* [N, count] */
} Translation;

static OnnxValue *table_of(const Translation *translation, const InputBlock *block) {
    return onnx_floats(translation->graph, SHAPE(block->table_rows, block->count), ELEMENT_FLOAT32, block->table);
}

static OnnxValue *translate_statistics(const Translation *translation, const InputBlock *block) {
    const Encoded *encoded = translation->encoders->encoded;
    OnnxValue *key = encoded[block->operands[0]].index;
    if (block->operands[1] != NO_OPERAND) {
        int64_t factor = level_count(translation->inputs->design, block->operands[1]) + 1;
        key = ONNX("Mul", key, onnx_integers(translation->graph, INTEGERS(factor)));
        key = ONNX("Add", key, encoded[block->operands[1]].index);
    }
    /* A last key that no row has, since the list may not be empty. */
    int64_t count = block->keys.count + 1;
    int64_t *keys = arena_alloc(translation->graph->arena, (size_t)count, sizeof *keys);
    int64_t *places = arena_alloc(translation->graph->arena, (size_t)count, sizeof *places);
    for (int64_t i = 0; i < count; i++) {
        keys[i] = i < block->keys.count ? block->keys.keys[i] : -1;
        places[i] = i;
    }
    OnnxValue *place = ONNX("LabelEncoder", key);
    place->is_classical = true;
    onnx_with_list(place, "keys_int64s", ONNX_INT64, keys, count);
    onnx_with_list(place, "values_int64s", ONNX_INT64, places, count);
    onnx_with_integer(place, "default_int64", block->keys.count);
    return ONNX("Gather", table_of(translation, block), place);
}

static OnnxValue *translate_terms(OnnxValue *sparse, const InputBlock *block) {
    OnnxValue *terms = onnx_integer_list(sparse->graph, block->keys.keys, block->count);
    return onnx_with_integer(ONNX("Gather", sparse, terms), "axis", 1);
}

static OnnxValue *translate_scores(const Translation *translation, OnnxValue *sparse, const InputBlock *block) {
    OnnxValue *weights = onnx_cast(table_of(translation, block), ONNX_DOUBLE);
    return onnx_cast(ONNX("MatMul", onnx_cast(sparse, ONNX_DOUBLE), weights), ONNX_FLOAT);
}

static OnnxValue *operand(const Translation *translation, int32_t input) {
    const InputBlock *block = tree_input_block(translation->inputs, input);
    OnnxValue *values = translation->by_block[block - translation->inputs->blocks];
    return block->count == 1 ? values : onnx_slice(values, 1, input - block->first, 1);
}

static OnnxValue *translate_derived(const Translation *translation, const InputBlock *block) {
    static const char *const OPERATORS[] = {[BLOCK_DIFFERENCE] = "Sub", [BLOCK_RATIO] = "Div", [BLOCK_PRODUCT] = "Mul"};
    OnnxValue *first = operand(translation, block->operands[0]), *second = operand(translation, block->operands[1]);
    if (block->kind == BLOCK_DIFFERENCE) second = onnx_scale(second, *block->table);
    OnnxValue *value = ONNX(OPERATORS[block->kind], first, second);
    return ONNX("Add", value, ONNX("Sub", value, value));
}

static OnnxValue *translate_block(const Translation *translation, const InputBlock *block) {
    if (block_is_derived(block)) return translate_derived(translation, block);
    const OnnxEncoders *encoders = translation->encoders;
    const FeatureGroup *group = group_at(translation->inputs->design, block->operands[0]);
    switch (block->kind) {
    case BLOCK_ONE_HOT: return onnx_one_hot(encoders->encoded[block->operands[0]].index, block->count);
    case BLOCK_STATISTICS: return translate_statistics(translation, block);
    case BLOCK_TERMS: return translate_terms(onnx_sparse_features(encoders, group), block);
    case BLOCK_SCORES: return translate_scores(translation, onnx_sparse_features(encoders, group), block);
    default: {
        OnnxValue *values = onnx_dense_features(encoders, group);
        return group->shape.rank == 1 ? values : onnx_reshape_rows(values, SHAPE(block->count));
    }
    }
}

OnnxValue *tree_inputs_export(const TreeInputs *inputs, const OnnxEncoders *encoders, const bool *is_wanted,
                              int64_t *places) {
    OnnxGraph *graph = encoders->graph;
    Translation translation = {inputs, encoders, graph,
                               arena_alloc(graph->arena, (size_t)inputs->block_count, sizeof(OnnxValue *))};
    OnnxValue **parts = NULL;
    int part_count = 0;
    int64_t width = 0;
    for (int32_t i = 0; i < inputs->block_count; i++) {
        const InputBlock *block = &inputs->blocks[i];
        if (i > 0 && !block_is_wanted(block, is_wanted)) continue; /* the first at least tells the number of rows */
        translation.by_block[i] = translate_block(&translation, block);
        *ARENA_PUSH(graph->arena, parts, part_count) = translation.by_block[i];
        for (int32_t k = 0; k < block->count; k++)
            places[block->first + k] = width++;
    }
    if (part_count > 0) return onnx_concatenate(parts, part_count, 1);
    error_set(graph->error, ERROR_INVALID, "not_in_onnx", "the trees have no input: their columns were empty");
    return NULL;
}
