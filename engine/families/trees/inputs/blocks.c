/* The list of blocks, and what each input is in the user's terms. */
#include "engine/families/trees/inputs/blocks.h"

#include "engine/base/json.h"

InputBlock *inputs_add_block(TreeInputs *inputs, InputBlock block, Arena *arena) {
    InputBlock *added = ARENA_PUSH(arena, inputs->blocks, inputs->block_count);
    *added = block;
    added->first = inputs->count;
    inputs->count += block.count;
    return added;
}

/* A search, since a table by input would let a small file claim much memory. */
const InputBlock *tree_input_block(const TreeInputs *inputs, int32_t input) {
    int32_t low = 0, high = inputs->block_count - 1;
    while (low < high) {
        int32_t middle = (low + high + 1) / 2;
        if (inputs->blocks[middle].first <= input)
            low = middle;
        else
            high = middle - 1;
    }
    return &inputs->blocks[low];
}

InputColumns tree_input_columns(const TreeInputs *inputs, int32_t input) {
    const InputBlock *block = tree_input_block(inputs, input);
    int32_t first = block->operands[0], second = block->operands[1];
    if (block_is_derived(block)) {
        first = tree_input_block(inputs, first)->operands[0];
        second = tree_input_block(inputs, second)->operands[0];
    }
    return (InputColumns){second == NO_OPERAND || second == first ? 1 : 2, {first, second}};
}

static const Encoder *encoder_at(const TreeInputs *inputs, int32_t encoder) {
    return group_at(inputs->design, encoder)->encoders[0];
}

/* `index` is among the encoder's dense inputs and then its sparse ones. */
static json_t *name_encoded(const Encoder *encoder, int64_t index) {
    json_auto_t *part = encoder->encoding->name_input ? encoder->encoding->name_input(encoder, index) : NULL;
    if (!json_is_string(part)) return json_string(encoder->column);
    return json_sprintf("%s [%s]", encoder->column, json_string_value(part));
}

static json_t *name_level(const Encoder *encoder, int64_t level) {
    if (level == encoder->vocabulary.count) return json_sprintf("%s is missing", encoder->column);
    return json_sprintf("%s = %s", encoder->column, key_at(encoder->vocabulary, level));
}

/* What a statistic or a score is of, where there are several: a class, a label, a target or a code. */
static json_t *name_signal(const Target *target, const char *what, int32_t signal) {
    NumberText room;
    if (target_output_width(target) == 1) return json_string(what);
    if (target_output_width(target) > MOST_SIGNALS) return json_sprintf("%s [code %d]", what, signal + 1);
    const json_t *outcomes = target_outcomes(target);
    return json_sprintf("%s [%s]", what,
                        outcomes ? class_text(json_array_get(outcomes, (size_t)signal), &room)
                                 : target->columns.items[signal]);
}

static json_t *name_statistic(const TreeInputs *inputs, const InputBlock *block, int32_t index) {
    json_auto_t *name =
        index == 0 ? json_string("count") : name_signal(inputs->design->target, "mean target", index - 1);
    const char *what = json_string_value(name), *first = encoder_at(inputs, block->operands[0])->column;
    if (block->operands[1] == NO_OPERAND) return json_sprintf("%s by %s", what, first);
    return json_sprintf("%s by %s and %s", what, first, encoder_at(inputs, block->operands[1])->column);
}

static json_t *name_score(const TreeInputs *inputs, const Encoder *encoder, int32_t index) {
    json_auto_t *name = name_signal(inputs->design->target, "linear score", index);
    return json_sprintf("%s of %s", json_string_value(name), encoder->column);
}

static json_t *name_operand(const TreeInputs *inputs, int32_t input) {
    const InputBlock *block = tree_input_block(inputs, input);
    return name_encoded(encoder_at(inputs, block->operands[0]), input - block->first);
}

static json_t *name_derived(const TreeInputs *inputs, const InputBlock *block) {
    json_auto_t *first = name_operand(inputs, block->operands[0]), *second = name_operand(inputs, block->operands[1]);
    const char *a = json_string_value(first), *b = json_string_value(second);
    if (block->kind != BLOCK_DIFFERENCE) return json_sprintf("%s %c %s", a, block->kind == BLOCK_RATIO ? '/' : '*', b);
    double factor = *block->table;
    if (factor == 1) return json_sprintf("%s - %s", a, b);
    return json_sprintf("%s %c %.3g * %s", a, factor > 0 ? '-' : '+', fabs(factor), b);
}

json_t *tree_input_name(const TreeInputs *inputs, int32_t input) {
    const InputBlock *block = tree_input_block(inputs, input);
    if (block_is_derived(block)) return name_derived(inputs, block);
    const Encoder *encoder = encoder_at(inputs, block->operands[0]);
    int32_t index = input - block->first;
    switch (block->kind) {
    case BLOCK_ONE_HOT: return name_level(encoder, index);
    case BLOCK_STATISTICS: return name_statistic(inputs, block, index);
    case BLOCK_TERMS: return name_encoded(encoder, encoder->dense_width + block->keys.keys[index]);
    case BLOCK_SCORES: return name_score(inputs, encoder, index);
    default: return name_operand(inputs, input);
    }
}
