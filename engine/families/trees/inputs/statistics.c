/* Target statistics (Micci-Barreca, 2001): by how much a level's rows differ from the mean, shrunk towards 0 for a rare
 * level. */
#include "engine/families/trees/inputs/fitting.h"
#include "engine/prepare/spread.h"

enum { MOST_COUNTED_ROWS = 1 << 20, KEYS_AT_ONCE = 256 };
/* Each level has so many more rows, whose target is the mean. */
static const double PRIOR_ROWS = 2;

/* The least count for which at most `most` keys have more. */
static int32_t find_cutoff(const int32_t *counts, int32_t key_count, int64_t most) {
    int32_t low = 0, high = MOST_COUNTED_ROWS;
    while (low < high) {
        int32_t middle = (low + high) / 2, commoner = 0;
        for (int32_t i = 0; i < key_count; i++)
            commoner += counts[i] > middle;
        if (commoner <= most)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool choose_keys(const InputFitter *fitter, InputBlock *block, int64_t most) {
    SCOPED_ARENA arena = {0};
    int64_t sampled = size_min(fitter->rows.count, MOST_COUNTED_ROWS);
    int64_t capacity = size_min(sampled, block_possible_keys(fitter->design, block));
    KeyIndex seen;
    int32_t *counts = arena_try_alloc(&arena, capacity, sizeof *counts, fitter->error);
    if (!counts || !key_index_open(&seen, capacity, &arena, fitter->error)) return false;
    for (int64_t i = 0; i < sampled; i++) {
        int64_t key;
        block_read_keys(fitter->design, block, fitter->feed,
                        (RowSet){NULL, row_set_sample(fitter->rows, sampled, i), 1}, &key);
        counts[key_index_add(&seen, key)]++;
    }
    int32_t cutoff = seen.count > most ? find_cutoff(counts, seen.count, most) : 0;
    if (!key_index_open(&block->keys, size_min(most, seen.count), fitter->arena, fitter->error)) return false;
    for (int32_t i = 0; i < seen.count; i++)
        if (counts[i] > cutoff) key_index_add(&block->keys, seen.keys[i]);
    return true;
}

/* Of some rows that have one key. */
typedef struct {
    double rows, weight;
    double signals[]; /* weighted */
} Sums;

/* By key, and then by inner fold. */
typedef struct {
    double *numbers;
    int64_t width; /* of one Sums */
} SumTable;

static Sums *sums_at(SumTable table, int64_t place, int fold) {
    return (Sums *)(table.numbers + (place * INNER_FOLDS + fold) * table.width);
}

static void add_rows(const InputFitter *fitter, const InputBlock *block, SumTable table) {
    int64_t keys[KEYS_AT_ONCE];
    for (int64_t first = 0; first < fitter->rows.count; first += KEYS_AT_ONCE) {
        RowSet part = row_set_part(fitter->rows, first, size_min(KEYS_AT_ONCE, fitter->rows.count - first));
        block_read_keys(fitter->design, block, fitter->feed, part, keys);
        for (int64_t i = first; i < first + part.count; i++) {
            Sums *sums = sums_at(table, key_index_find(&block->keys, keys[i - first]), inner_fold_at(fitter, i));
            sums->rows++;
            sums->weight += fitter->weights[i];
            for (int32_t k = 0; k < fitter->signal_count; k++)
                sums->signals[k] += (double)fitter->weights[i] * fitter->signals[i * fitter->signal_count + k];
        }
    }
}

/* The other folds are added up anew: taking a fold from the total would leave a trace of its targets in the rounding.
 * A row's count is of all the other rows, as a new row's is. `left_out` is INNER_FOLDS for none. */
static void write_statistics(const InputFitter *fitter, SumTable table, int64_t place, int left_out,
                             float *statistics) {
    double rows = left_out < INNER_FOLDS ? -1 : 0, weight = 0, signals[MOST_SIGNALS];
    memset(signals, 0, (size_t)fitter->signal_count * sizeof *signals);
    for (int fold = 0; fold < INNER_FOLDS; fold++) {
        const Sums *sums = sums_at(table, place, fold);
        rows += sums->rows;
        if (fold == left_out) continue;
        weight += sums->weight;
        for (int32_t k = 0; k < fitter->signal_count; k++)
            signals[k] += sums->signals[k];
    }
    statistics[0] = (float)rows;
    for (int32_t k = 0; k < fitter->signal_count; k++)
        statistics[1 + k] = (float)((signals[k] - weight * fitter->means[left_out][k]) / (weight + PRIOR_ROWS));
}

bool add_statistics(const InputFitter *fitter, int32_t first, int32_t second, int64_t most_keys) {
    InputBlock block = {BLOCK_STATISTICS, {first, second}, .count = 1 + fitter->signal_count};
    if (!choose_keys(fitter, &block, most_keys)) return false;
    block.table_rows = block.keys.count + 1;
    int64_t size = block.table_rows * block.count, width = 2 + fitter->signal_count;
    SCOPED double *numbers = memory_try_alloc(block.table_rows * INNER_FOLDS * width, sizeof *numbers, fitter->error);
    float *tables = arena_try_alloc(fitter->arena, (INNER_FOLDS + 1) * size, sizeof *tables, fitter->error);
    if (!numbers || !tables) return false;
    SumTable sums = {numbers, width};
    add_rows(fitter, &block, sums);
    for (int64_t place = 0; place < block.keys.count; place++)
        for (int fold = 0; fold <= INNER_FOLDS; fold++)
            write_statistics(fitter, sums, place, fold, tables + fold * size + place * block.count);
    block.inner_tables = tables;
    block.table = tables + INNER_FOLDS * size;
    inputs_add_block(fitter->inputs, block, fitter->arena);
    return true;
}
