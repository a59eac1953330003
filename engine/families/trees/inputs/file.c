/* The inputs as three tensors: a row for each block, and all the blocks' keys and tables one after another. */
#include "engine/families/trees/inputs/blocks.h"

static const char BLOCKS[] = "inputs/blocks", KEYS[] = "inputs/keys", TABLES[] = "inputs/tables";

enum { MOST_INPUTS = 1 << 24 };

typedef struct {
    int64_t kind, operands[2], count, key_count, table_rows;
} BlockRecord;

enum { RECORD_WIDTH = sizeof(BlockRecord) / sizeof(int64_t) };

static void add_tensor(TensorFile *file, const char *name, const TensorType *type, Shape shape, const void *elements,
                       Arena *arena) {
    *ARENA_PUSH(arena, file->tensors, file->count) = (Tensor){name, type, shape, elements};
}

void tree_inputs_save(const TreeInputs *inputs, TensorFile *tensors, Arena *arena) {
    const InputBlock *blocks = inputs->blocks, *end = blocks + inputs->block_count;
    int64_t key_count = 0, value_count = 0;
    for (const InputBlock *block = blocks; block < end; block++) {
        key_count += block->keys.count;
        value_count += block->table_rows * block->count;
    }
    BlockRecord *records = arena_alloc(arena, (size_t)inputs->block_count, sizeof *records);
    int64_t *keys = arena_alloc(arena, (size_t)key_count, sizeof *keys);
    float *values = arena_alloc(arena, (size_t)value_count, sizeof *values);
    add_tensor(tensors, BLOCKS, TENSOR_INT64, SHAPE(inputs->block_count, RECORD_WIDTH), records, arena);
    add_tensor(tensors, KEYS, TENSOR_INT64, SHAPE(key_count), keys, arena);
    add_tensor(tensors, TABLES, TENSOR_FLOAT32, SHAPE(value_count), values, arena);
    for (const InputBlock *block = blocks; block < end; block++) {
        *records++ = (BlockRecord){
            block->kind, {block->operands[0], block->operands[1]}, block->count, block->keys.count, block->table_rows};
        if (block->keys.count) keys = mempcpy(keys, block->keys.keys, (size_t)block->keys.count * sizeof *keys);
        if (block->table)
            values = mempcpy(values, block->table, (size_t)(block->table_rows * block->count) * sizeof *values);
    }
}

typedef struct {
    TreeInputs *inputs;
    const Tensor *keys, *tables;
    int64_t keys_read, values_read;
    Arena *arena;
    Error *error;
} Loading;

static bool is_category(const Design *design, int64_t encoder) {
    return encoder >= 0 && encoder < design->features.group_count &&
           group_is_category(group_at(design, (int32_t)encoder));
}

/* Whether the block's encoders are there, and have the inputs that it reads. */
static bool suits_encoders(const Design *design, const BlockRecord *record) {
    int64_t first = record->operands[0], second = record->operands[1];
    if (first < 0 || first >= design->features.group_count) return false;
    if (second != NO_OPERAND && !(record->kind == BLOCK_STATISTICS && is_category(design, second))) return false;
    const FeatureGroup *group = group_at(design, (int32_t)first);
    switch (record->kind) {
    case BLOCK_VALUES: return record->count == group->dense_width;
    case BLOCK_ONE_HOT: return group_is_category(group) && record->count == level_count(design, (int32_t)first) + 1;
    case BLOCK_STATISTICS:
        return group_is_category(group) && record->count == 1 + signal_count(design) &&
               record->table_rows == record->key_count + 1;
    case BLOCK_TERMS: return group->sparse_width > 0 && record->count == record->key_count;
    case BLOCK_SCORES:
        return group->sparse_width > 0 && record->count == signal_count(design) &&
               record->table_rows == group->sparse_width;
    default: return false;
    }
}

static bool is_within(int64_t value, int64_t least, int64_t most) {
    return value >= least && value <= most;
}

static bool makes_sense(const Loading *loading, const BlockRecord *record) {
    const TreeInputs *inputs = loading->inputs;
    int64_t values_left = shape_count(loading->tables->shape) - loading->values_read;
    if (!is_within(record->count, 1, MOST_INPUTS - inputs->count) ||
        !is_within(record->key_count, 0,
                   size_min(INT32_MAX / 4, shape_count(loading->keys->shape) - loading->keys_read)) ||
        !is_within(record->table_rows, 0, values_left / record->count))
        return false;
    if (!is_within(record->kind, BLOCK_DIFFERENCE, BLOCK_KIND_COUNT - 1)) return suits_encoders(inputs->design, record);
    return record->count == 1 && record->table_rows == (record->kind == BLOCK_DIFFERENCE) &&
           is_within(record->operands[0], 0, inputs->count - 1) && is_within(record->operands[1], 0, inputs->count - 1);
}

static bool load_keys(Loading *loading, InputBlock *block, int64_t count) {
    if (block->kind != BLOCK_STATISTICS && block->kind != BLOCK_TERMS) return count == 0;
    if (!key_index_open(&block->keys, count, loading->arena, loading->error)) return false;
    int64_t end =
        block->kind == BLOCK_TERMS ? group_at(loading->inputs->design, block->operands[0])->sparse_width : SIZE_HUGE;
    for (int64_t i = 0; i < count; i++) {
        int64_t key;
        memcpy(&key, loading->keys->bytes + loading->keys_read++ * (int64_t)sizeof key, sizeof key);
        if (!is_within(key, 0, end - 1) || key_index_add(&block->keys, key) != i) return false;
    }
    return true;
}

static bool load_table(Loading *loading, InputBlock *block) {
    int64_t count = block->table_rows * block->count;
    if (count == 0) return true;
    float *table = arena_try_alloc(loading->arena, count, sizeof *table, loading->error);
    if (!(block->table = table)) return false;
    memcpy(table, loading->tables->bytes + loading->values_read * (int64_t)sizeof *table,
           (size_t)count * sizeof *table);
    loading->values_read += count;
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(table[i])) return false;
    return true;
}

static bool load_block(Loading *loading, const BlockRecord *record) {
    if (!makes_sense(loading, record)) return false;
    InputBlock plain = {(BlockKind)record->kind,
                        {(int32_t)record->operands[0], (int32_t)record->operands[1]},
                        .count = (int32_t)record->count,
                        .table_rows = record->table_rows};
    InputBlock *block = inputs_add_block(loading->inputs, plain, loading->arena);
    return load_keys(loading, block, record->key_count) && load_table(loading, block);
}

static bool derives_only_from_values(const TreeInputs *inputs) {
    for (const InputBlock *block = inputs->blocks; block < inputs->blocks + inputs->block_count; block++)
        for (int side = 0; block_is_derived(block) && side < 2; side++)
            if (tree_input_block(inputs, block->operands[side])->kind != BLOCK_VALUES) return false;
    return true;
}

static bool load_blocks(Loading *loading, const Tensor *records) {
    if (!records || !loading->keys || !loading->tables || records->type != TENSOR_INT64 ||
        loading->keys->type != TENSOR_INT64 || loading->tables->type != TENSOR_FLOAT32 || records->shape.rank != 2 ||
        records->shape.sizes[1] != RECORD_WIDTH)
        return false;
    for (int64_t i = 0; i < records->shape.sizes[0]; i++) {
        BlockRecord record;
        memcpy(&record, records->bytes + i * (int64_t)sizeof record, sizeof record);
        if (!load_block(loading, &record)) return false;
    }
    return derives_only_from_values(loading->inputs);
}

TreeInputs *tree_inputs_load(const Design *design, const TensorFile *tensors, Arena *arena, Error *error) {
    Loading loading = {ARENA_COPY(arena, &(TreeInputs){design}), safetensors_find(tensors, KEYS),
                       safetensors_find(tensors, TABLES), .arena = arena, error};
    if (load_blocks(&loading, safetensors_find(tensors, BLOCKS))) return loading.inputs;
    error_set(error, ERROR_INVALID, "invalid_model",
              "the model file is damaged: the trees' inputs do not fit its columns");
    return NULL;
}
