#include "engine/families/trees/histograms.h"

/* A shorter table's inputs stay in the cache, wherever its rows are. */
enum { LEAST_COPIED_ROWS = 1 << 15 };
/* With fewer rows each, the members would spend more on adding up their histograms than they save by sharing rows. */
enum { LEAST_MEMBER_ROWS = 2048 };

int64_t histograms_table_bytes(int64_t rows, int64_t inputs) {
    return rows < LEAST_COPIED_ROWS ? 0 : size_multiply(stride_for(rows), inputs);
}

static void copy_by_row(void *context, int member) {
    const Histograms *histograms = context;
    const BinnedTable table = *histograms->table;
    uint8_t *restrict by_row = histograms->by_row;
    Share tiles = share_of(table.stride / TILE_ROWS, member, team_size(histograms->team));
    for (int64_t first = tiles.first * TILE_ROWS; first < tiles.end * TILE_ROWS; first += TILE_ROWS)
        for (int64_t input = 0; input < table.input_count; input++)
#pragma GCC unroll 8
            for (int64_t row = first; row < first + TILE_ROWS; row++)
                by_row[row * table.input_count + input] = table.bins[input * table.stride + row];
}

bool histograms_open(Histograms *histograms, const BinnedTable *table, const RowState *state, int64_t input_count,
                     Team *team, Arena *arena, Error *error) {
    int lanes = lanes_of(state);
    *histograms = (Histograms){table,
                               team,
                               histogram_kernels(),
                               {lanes, state->terms, state->term_count},
                               (int64_t)HISTOGRAM_SLOTS * lanes,
                               input_count};
    histograms->partial = arena_map(arena, team_size(team) * histograms_bytes(input_count, lanes), error);
    histograms->packed = arena_map(arena, team_size(team) * histograms_bytes(input_count, 2), error);
    int64_t bytes = histograms_table_bytes(table->rows, table->input_count);
    if (bytes > 0) histograms->by_row = arena_map(arena, bytes, error);
    if (error_is_set(error)) return false;
    if (bytes > 0) team_run(team, copy_by_row, histograms);
    return true;
}

/* The integers of an input's histogram that a scan reads. */
static int64_t used_length(const Histograms *histograms, int64_t input) {
    return (size_round_up(histograms->table->inputs[input].count, SCAN_BINS) + 1) * histograms->quantizer.lanes;
}

/* The copy of the table in which these rows and inputs take up fewer cache lines. One by rows is fetched ahead, so its
 * lines count half. */
static BinMatrix choose_matrix(const Histograms *histograms, int64_t rows, int64_t inputs) {
    const BinnedTable *table = histograms->table;
    int64_t lines_by_input = inputs * size_min(rows, table->rows / CACHE_LINE);
    int64_t lines_by_row =
        size_min(rows * size_divide_up(table->input_count, CACHE_LINE), table->rows * table->input_count / CACHE_LINE);
    if (histograms->by_row && lines_by_row < 2 * lines_by_input)
        return (BinMatrix){histograms->by_row, table->input_count, 1};
    return (BinMatrix){table->bins, 1, table->stride};
}

static void fill(const Histograms *histograms, BinMatrix matrix, Indices rows, Indices inputs, int32_t *built,
                 int member) {
    for (int64_t i = 0; i < inputs.count; i++)
        memset(built + i * histograms->stride, 0, (size_t)used_length(histograms, inputs.items[i]) * sizeof *built);
    uint64_t *packed = histograms->packed + member * histograms->input_count * HISTOGRAM_SLOTS;
    if (inputs.count > 0)
        histograms->kernels->accumulate(&(Accumulation){&histograms->quantizer, matrix, rows, inputs, built, packed});
}

static Indices part_of(Indices all, Share share) {
    return (Indices){all.items + share.first, share.end - share.first};
}

void histograms_build(const Histograms *histograms, Indices rows, Indices inputs, int32_t *built, int member,
                      int members) {
    Share own = share_of(inputs.count, member, members);
    int64_t stride = histograms->stride, member_stride = histograms->input_count * stride;
    if (members == 1 || rows.count < (int64_t)LEAST_MEMBER_ROWS * members) {
        fill(histograms, choose_matrix(histograms, rows.count, own.end - own.first), rows, part_of(inputs, own),
             built + own.first * stride, member);
        return;
    }
    fill(histograms, choose_matrix(histograms, rows.count, inputs.count),
         part_of(rows, share_of(rows.count, member, members)), inputs, histograms->partial + member * member_stride,
         member);
    team_barrier(histograms->team, member);
    for (int64_t i = own.first; i < own.end; i++) {
        int64_t length = used_length(histograms, inputs.items[i]);
        memcpy(built + i * stride, histograms->partial + i * stride, (size_t)length * sizeof *built);
        for (int other = 1; other < members; other++)
            histograms->kernels->add(built + i * stride, histograms->partial + other * member_stride + i * stride,
                                     length);
    }
    team_barrier(histograms->team, member);
}

void histograms_subtract(const Histograms *histograms, int32_t *from, const int32_t *part, int member, int members) {
    Share own = share_of(histograms->table->input_count, member, members);
    for (int64_t input = own.first; input < own.end; input++)
        histograms->kernels->subtract(from + input * histograms->stride, part + input * histograms->stride,
                                      used_length(histograms, input));
}
