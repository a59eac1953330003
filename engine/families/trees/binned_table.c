#include "engine/families/trees/binned_table.h"

#include "engine/base/random.h"
#include "engine/families/trees/shares.h"

/* The bins follow the quantiles of a sample of the rows. */
enum { MOST_SAMPLED_ROWS = 1 << 16, LEAST_SAMPLED_ROWS = 1 << 12, MOST_SAMPLED_VALUES = 1 << 25, SEARCHED_ROWS = 8 };

typedef struct {
    RowReader reader;
    RowSet rows, sample;
    int bins, members;
    int64_t block_rows, scratch_floats;
    float *sampled; /* [input, stride_for(sample.count)] */
    float *scratch; /* by member */
    bool *has_gaps; /* [member, input] */
    InputBins *inputs;
    uint8_t *table;
} Binner;

/* Its order as an integer is the number's. */
static uint32_t sort_key(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits >> 31 ? ~bits : bits | 1u << 31;
}

/* By each byte of the keys in turn, which leaves the values where they began. */
static void radix_sort(float *values, float *spare, int64_t count) {
    for (int shift = 0; shift < 32; shift += 8) {
        int32_t starts[257] = {0};
        for (int64_t i = 0; i < count; i++)
            starts[(sort_key(values[i]) >> shift & 255) + 1]++;
        for (int digit = 0; digit < 256; digit++)
            starts[digit + 1] += starts[digit];
        for (int64_t i = 0; i < count; i++)
            spare[starts[sort_key(values[i]) >> shift & 255]++] = values[i];
        float *sorted = spare;
        spare = values;
        values = sorted;
    }
}

static int64_t end_of_run(const float *sorted, int64_t first, int64_t count) {
    int64_t end = first + 1;
    while (end < count && sorted[end] == sorted[first])
        end++;
    return end;
}

static float between(float low, float high) {
    float middle = (float)(((double)low + high) / 2);
    return middle < high ? middle : low;
}

/* A heavy value, which has a bin's worth of rows, gets a bin to itself. The others share the bins that are left evenly,
 * and get one each once there are enough. */
static void choose_tops(const float *sorted, int64_t count, int bins, InputBins *input) {
    int64_t distinct = 0, light_rows = 0, light_bins = bins, filled = 0;
    for (int64_t first = 0, end; first < count; first = end, distinct++) {
        end = end_of_run(sorted, first, count);
        if ((end - first) * bins >= count)
            light_bins--;
        else
            light_rows += end - first;
    }
    input->count = 1;
    for (int64_t first = 0, end; first < count && input->count < bins; first = end) {
        end = end_of_run(sorted, first, count);
        if (end == count) break;
        bool is_heavy = (end - first) * bins >= count;
        bool next_is_heavy = (end_of_run(sorted, end, count) - end) * bins >= count;
        filled += is_heavy ? 0 : end - first;
        distinct--;
        if (!is_heavy && !next_is_heavy && filled * light_bins < light_rows && distinct > bins - input->count) continue;
        input->tops[input->count++] = between(sorted[end - 1], sorted[end]);
        light_bins -= !is_heavy;
        light_rows -= filled;
        filled = 0;
    }
    for (int bin = input->count; bin <= MOST_BINS; bin++)
        input->tops[bin] = INFINITY;
}

static void choose_bins(float *values, int64_t count, int bins, float *spare, InputBins *input) {
    int64_t present = 0;
    for (int64_t i = 0; i < count; i++) {
        values[present] = values[i];
        present += !isnan(values[i]);
    }
    radix_sort(values, spare, present);
    choose_tops(values, present, bins, input);
}

/* A binary search with no branch, of several rows side by side. True if some value is missing. */
static bool find_bins(const InputBins *input, const float *values, int64_t count, uint8_t *bins) {
    int first_step = 1;
    while (2 * first_step < input->count)
        first_step *= 2;
    for (int64_t first = 0; first < count; first += SEARCHED_ROWS) {
        uint32_t below[SEARCHED_ROWS] = {0};
        for (uint32_t step = (uint32_t)first_step; step > 0; step /= 2)
#pragma GCC unroll 8
            for (int i = 0; i < SEARCHED_ROWS; i++)
                below[i] += step & -(uint32_t)(values[first + i] > input->tops[below[i] + step]);
        for (int i = 0; i < SEARCHED_ROWS; i++)
            bins[first + i] = (uint8_t)(below[i] + !isnan(values[first + i]));
    }
    return memchr(bins, MISSING_BIN, (size_t)count) != NULL;
}

static RowSet block_at(const Binner *binner, RowSet rows, int64_t block) {
    int64_t first = block * binner->block_rows;
    return row_set_part(rows, first, size_min(binner->block_rows, rows.count - first));
}

static void read_sample(void *context, int member) {
    const Binner *binner = context;
    RowReader reader = binner->reader;
    int64_t block_rows = binner->block_rows, sample_stride = stride_for(binner->sample.count);
    Share blocks = share_of(size_divide_up(binner->sample.count, block_rows), member, binner->members);
    for (int64_t block = blocks.first; block < blocks.end; block++)
        reader.read(reader.context, block_at(binner, binner->sample, block), binner->sampled + block * block_rows,
                    sample_stride);
}

static void choose_share_of_bins(void *context, int member) {
    const Binner *binner = context;
    int64_t sample_stride = stride_for(binner->sample.count);
    float *scratch = binner->scratch + member * binner->scratch_floats;
    Share inputs = share_of(binner->reader.input_count, member, binner->members);
    for (int64_t i = inputs.first; i < inputs.end; i++)
        choose_bins(binner->sampled + i * sample_stride, binner->sample.count, binner->bins, scratch,
                    &binner->inputs[i]);
}

static void bin_share(void *context, int member) {
    const Binner *binner = context;
    RowReader reader = binner->reader;
    int64_t block_rows = binner->block_rows;
    float *scratch = binner->scratch + member * binner->scratch_floats;
    Share blocks = share_of(size_divide_up(binner->rows.count, block_rows), member, binner->members);
    for (int64_t block = blocks.first; block < blocks.end; block++) {
        RowSet rows = block_at(binner, binner->rows, block);
        reader.read(reader.context, rows, scratch, block_rows);
        for (int64_t i = 0; i < reader.input_count; i++)
            if (find_bins(&binner->inputs[i], scratch + i * block_rows, rows.count,
                          binner->table + i * stride_for(binner->rows.count) + block * block_rows))
                binner->has_gaps[(int64_t)member * reader.input_count + i] = true;
    }
}

static int64_t count_sampled(int64_t rows, int64_t inputs) {
    int64_t affordable = size_max(LEAST_SAMPLED_ROWS, MOST_SAMPLED_VALUES / (inputs + 1));
    return size_min(rows, size_min(MOST_SAMPLED_ROWS, affordable));
}

int64_t binned_table_memory_bytes(int64_t rows, int64_t inputs) {
    int64_t sample_bytes = stride_for(count_sampled(rows, inputs)) * (int64_t)sizeof(float);
    return size_multiply(inputs, stride_for(rows) + sample_bytes + (int64_t)sizeof(InputBins));
}

static RowSet sample_rows(RowSet all, int32_t input_count, Arena *arena) {
    int64_t count = count_sampled(all.count, input_count);
    if (count == all.count) return all;
    int32_t *list = arena_alloc(arena, (size_t)count, sizeof *list);
    for (int64_t i = 0; i < count; i++)
        list[i] = (int32_t)row_set_at(all, random_of_stretch(random_key(0, RANDOM_SAMPLE, 0), i, count, all.count));
    return (RowSet){list, 0, count};
}

const BinnedTable *binned_table_read(RowReader reader, RowSet rows, int bins, Team *team, Arena *arena, Error *error) {
    SCOPED_ARENA own = {0};
    int64_t inputs = reader.input_count, stride = stride_for(rows.count);
    Binner binner = {reader,
                     rows,
                     sample_rows(rows, reader.input_count, &own),
                     bins,
                     members_for(team, rows.count * inputs),
                     block_rows_for(reader.input_count)};
    binner.scratch_floats = size_max(binner.sample.count, inputs * binner.block_rows);
    binner.sampled = arena_try_alloc(&own, inputs * stride_for(binner.sample.count), sizeof(float), error);
    binner.scratch = arena_try_alloc(&own, binner.members * binner.scratch_floats, sizeof(float), error);
    binner.has_gaps = arena_try_alloc(&own, binner.members * inputs, sizeof(bool), error);
    binner.inputs = arena_try_alloc(arena, inputs, sizeof(InputBins), error);
    binner.table = arena_map(arena, size_multiply(inputs, stride), error);
    if (error_is_set(error)) return NULL;
    run_members(team, binner.members, read_sample, &binner);
    run_members(team, binner.members, choose_share_of_bins, &binner);
    run_members(team, binner.members, bin_share, &binner);
    for (int64_t i = 0; i < binner.members * inputs; i++)
        binner.inputs[i % inputs].has_gaps |= binner.has_gaps[i];
    return ARENA_COPY(arena, (&(BinnedTable){rows.count, stride, reader.input_count, binner.inputs, binner.table}));
}

typedef struct {
    const float *values;
    int64_t input_count, rows;
} Matrix;

static void read_matrix(void *context, RowSet rows, float *values, int64_t stride) {
    const Matrix *matrix = context;
    for (int64_t input = 0; input < matrix->input_count; input++)
        for (int64_t i = 0; i < rows.count; i++)
            values[input * stride + i] = matrix->values[input * matrix->rows + row_set_at(rows, i)];
}

const BinnedTable *binned_table_of(const float *values, int32_t input_count, int64_t rows, int bins, Team *team,
                                   Arena *arena, Error *error) {
    RowReader reader = {read_matrix, &(Matrix){values, input_count, rows}, input_count};
    return binned_table_read(reader, (RowSet){.count = rows}, bins, team, arena, error);
}
