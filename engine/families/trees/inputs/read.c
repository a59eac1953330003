/* From encoded rows to the trees' inputs. onnx.c does the same sums, in the same precision. */
#include "engine/families/trees/inputs/blocks.h"

#include <float.h>

enum { KEYS_AT_ONCE = 256 };

/* One block's part of a read. */
typedef struct {
    const TreeInputs *inputs;
    const InputBlock *block;
    const InputRows *request;
    float *values; /* [block->count, stride] */
    int64_t stride;
} BlockRead;

static float within_range(float value) {
    value = value > FLT_MAX ? FLT_MAX : value;
    return value < -FLT_MAX ? -FLT_MAX : value;
}

static void read_element(const Source *source, int64_t width, int64_t index, RowSet rows, float *values) {
    bool is_raw = source->type == ELEMENT_FLOAT64 && width == 1 && source->scale == 1 && !source->has_gaps;
    if (is_raw && rows.list) {
        const double *numbers = source->elements;
#pragma omp simd
        for (int64_t i = 0; i < rows.count; i++)
            values[i] = within_range((float)numbers[rows.list[rows.first + i]]);
        return;
    }
    if (is_raw) {
        const double *numbers = (const double *)source->elements + rows.first;
#pragma omp simd
        for (int64_t i = 0; i < rows.count; i++)
            values[i] = within_range((float)numbers[i]);
        return;
    }
    for (int64_t i = 0; i < rows.count; i++) {
        double element = element_get(source->type, source->elements, row_set_at(rows, i) * width + index);
        values[i] = source->has_gaps && !isfinite(element) ? 0 : within_range((float)element * (float)source->scale);
    }
}

static void read_values(BlockRead reading) {
    const InputBlock *block = reading.block;
    const InputRows *request = reading.request;
    for (int32_t k = 0; k < block->count; k++)
        if (!request->is_wanted || request->is_wanted[block->first + k])
            read_element(&request->feed[dense_slot(block->operands[0])], block->count, k, request->rows,
                         reading.values + k * reading.stride);
}

void block_read_keys(const Design *design, const InputBlock *block, const Source *feed, RowSet rows, int64_t *keys) {
    memset(keys, 0, (size_t)rows.count * sizeof *keys);
    for (int side = 0; side < 2 && block->operands[side] != NO_OPERAND; side++) {
        const Source *source = &feed[dense_slot(block->operands[side])];
        int64_t levels = level_count(design, block->operands[side]);
        for (int64_t i = 0; i < rows.count; i++) {
            double level = element_get(source->type, source->elements, row_set_at(rows, i));
            keys[i] = keys[i] * (levels + 1) + (isnan(level) ? levels : (int64_t)level);
        }
    }
}

static void clear(BlockRead reading) {
    for (int32_t k = 0; k < reading.block->count; k++)
        memset(reading.values + k * reading.stride, 0, (size_t)reading.request->rows.count * sizeof(float));
}

static void read_one_hot(BlockRead reading) {
    const Source *source = &reading.request->feed[dense_slot(reading.block->operands[0])];
    RowSet rows = reading.request->rows;
    clear(reading);
    for (int64_t i = 0; i < rows.count; i++) {
        double level = element_get(source->type, source->elements, row_set_at(rows, i));
        int64_t index = isnan(level) ? reading.block->count - 1 : (int64_t)level;
        reading.values[index * reading.stride + i] = 1;
    }
}

static const float *table_for(BlockRead reading, int64_t row) {
    const InputBlock *block = reading.block;
    if (!reading.request->are_training || !block->inner_tables) return block->table;
    return block->inner_tables + reading.inputs->inner_folds[row] * block->table_rows * block->count;
}

static void read_statistics(BlockRead reading) {
    const InputBlock *block = reading.block;
    RowSet rows = reading.request->rows;
    int64_t keys[KEYS_AT_ONCE];
    for (int64_t first = 0; first < rows.count; first += KEYS_AT_ONCE) {
        RowSet part = row_set_part(rows, first, size_min(KEYS_AT_ONCE, rows.count - first));
        block_read_keys(reading.inputs->design, block, reading.request->feed, part, keys);
        for (int64_t i = 0; i < part.count; i++) {
            int64_t place = key_index_find(&block->keys, keys[i]);
            const float *statistics = table_for(reading, row_set_at(part, i)) + place * block->count;
            for (int32_t k = 0; k < block->count; k++)
                reading.values[k * reading.stride + first + i] = statistics[k];
        }
    }
}

static float entry_value(const Source *source, int64_t at) {
    return within_range((float)element_get(source->type, source->elements, at));
}

static void read_terms(BlockRead reading) {
    const InputBlock *block = reading.block;
    const Source *source = &reading.request->feed[sparse_slot(block->operands[0])];
    RowSet rows = reading.request->rows;
    clear(reading);
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = row_set_at(rows, i);
        for (int64_t at = source->starts[row]; at < source->starts[row + 1]; at++) {
            int32_t place = key_index_find(&block->keys, source->indices[at]);
            if (place < block->count) reading.values[place * reading.stride + i] = entry_value(source, at);
        }
    }
}

/* In float64, so that the order of a row's entries makes no difference to the float32. */
static void read_scores(BlockRead reading) {
    const InputBlock *block = reading.block;
    const Source *source = &reading.request->feed[sparse_slot(block->operands[0])];
    RowSet rows = reading.request->rows;
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = row_set_at(rows, i);
        const float *weights = table_for(reading, row);
        for (int32_t k = 0; k < block->count; k++) {
            double score = 0;
            for (int64_t at = source->starts[row]; at < source->starts[row + 1]; at++)
                score += (double)entry_value(source, at) * weights[(int64_t)source->indices[at] * block->count + k];
            reading.values[k * reading.stride + i] = within_range((float)score);
        }
    }
}

static inline void combine(BlockKind kind, float factor, const float *first, const float *second, int64_t count,
                           float *values) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        float value = first[i] * second[i];
        if (kind == BLOCK_DIFFERENCE) value = first[i] - factor * second[i];
        if (kind == BLOCK_RATIO) value = first[i] / second[i];
        values[i] = value + (value - value); /* an infinity becomes a NaN */
    }
}

/* Each call has a constant kind, so that its loop has no branch. */
void derive_values(const InputBlock *block, const float *first, const float *second, int64_t count, float *values) {
    switch (block->kind) {
    case BLOCK_DIFFERENCE: combine(BLOCK_DIFFERENCE, *block->table, first, second, count, values); break;
    case BLOCK_RATIO: combine(BLOCK_RATIO, 1, first, second, count, values); break;
    default: combine(BLOCK_PRODUCT, 1, first, second, count, values); break;
    }
}

void tree_inputs_read(const TreeInputs *inputs, InputRows rows, float *values, int64_t stride) {
    for (const InputBlock *block = inputs->blocks; block < inputs->blocks + inputs->block_count; block++) {
        if (!block_is_wanted(block, rows.is_wanted)) continue;
        BlockRead reading = {inputs, block, &rows, values + block->first * stride, stride};
        switch (block->kind) {
        case BLOCK_VALUES: read_values(reading); break;
        case BLOCK_ONE_HOT: read_one_hot(reading); break;
        case BLOCK_STATISTICS: read_statistics(reading); break;
        case BLOCK_TERMS: read_terms(reading); break;
        case BLOCK_SCORES: read_scores(reading); break;
        default:
            derive_values(block, values + block->operands[0] * stride, values + block->operands[1] * stride,
                          rows.rows.count, reading.values);
            break;
        }
    }
}

void tree_inputs_want_operands(const TreeInputs *inputs, bool *is_wanted) {
    for (const InputBlock *block = inputs->blocks; block < inputs->blocks + inputs->block_count; block++)
        if (block_is_derived(block) && is_wanted[block->first])
            is_wanted[block->operands[0]] = is_wanted[block->operands[1]] = true;
}
