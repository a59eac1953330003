#include "engine/families/trees/histograms.h"

/* A shorter table's inputs stay in the cache, wherever its rows are. */
enum { LEAST_COPIED_ROWS = 1 << 15, MOST_SLAB_INPUTS = 128 };
/* With fewer rows each, the members would spend more on adding up their histograms than they save by sharing rows. */
enum { LEAST_MEMBER_ROWS = 2048 };

static int64_t count_slabs(int64_t inputs) {
    return size_max(1, size_divide_up(inputs, MOST_SLAB_INPUTS));
}

int64_t histograms_table_bytes(int64_t rows, int64_t inputs) {
    return rows < LEAST_COPIED_ROWS ? 0 : size_multiply(stride_for(rows), size_round_up(inputs, count_slabs(inputs)));
}

/* Where an input's first row is in the copy. */
static uint8_t *place_by_row(const Histograms *histograms, int64_t input) {
    int64_t width = histograms->slab_inputs;
    return histograms->by_row + input / width * width * histograms->table->stride + input % width;
}

static void copy_by_row(void *context, int member) {
    const Histograms *histograms = context;
    const BinnedTable table = *histograms->table;
    int64_t width = histograms->slab_inputs;
    Share tiles = share_of(table.stride / TILE_ROWS, member, team_size(histograms->team));
    for (int64_t first = tiles.first * TILE_ROWS; first < tiles.end * TILE_ROWS; first += TILE_ROWS) {
        for (int64_t input = 0; input < table.input_count; input++) {
            uint8_t *restrict copy = place_by_row(histograms, input);
#pragma GCC unroll 8
            for (int64_t row = first; row < first + TILE_ROWS; row++)
                copy[row * width] = table.bins[input * table.stride + row];
        }
    }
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
    histograms->slab_inputs = size_divide_up(table->input_count, count_slabs(table->input_count));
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

/* Whether these rows and inputs take up fewer cache lines in the copy by rows. That is fetched ahead, so its lines
 * count half. */
static bool reads_by_row(const Histograms *histograms, int64_t rows, Indices inputs) {
    if (!histograms->by_row || inputs.count == 0) return false;
    int64_t width = histograms->slab_inputs, all_rows = histograms->table->rows;
    int64_t slabs = inputs.items[inputs.count - 1] / width - inputs.items[0] / width + 1;
    int64_t lines_by_input = inputs.count * size_min(rows, all_rows / CACHE_LINE);
    int64_t lines_by_row = slabs * size_min(rows * size_divide_up(width, CACHE_LINE), all_rows * width / CACHE_LINE);
    return lines_by_row < 2 * lines_by_input;
}

static Indices part_of(Indices all, Share share) {
    return (Indices){all.items + share.first, share.end - share.first};
}

/* `leaf_rows` counts those of other members too. */
static void fill(const Histograms *histograms, int64_t leaf_rows, Indices rows, Indices inputs, int32_t *built,
                 int member) {
    for (int64_t i = 0; i < inputs.count; i++)
        memset(built + i * histograms->stride, 0, (size_t)used_length(histograms, inputs.items[i]) * sizeof *built);
    bool is_by_row = reads_by_row(histograms, leaf_rows, inputs);
    int64_t width = histograms->slab_inputs;
    uint64_t *packed = histograms->packed + member * histograms->input_count * HISTOGRAM_SLOTS;
    for (Share run = {0, inputs.count}; run.first < inputs.count; run.first = run.end) {
        BinMatrix matrix = {histograms->table->bins, 1, histograms->table->stride};
        if (is_by_row) {
            int64_t first_input = inputs.items[run.first] / width * width;
            for (run.end = run.first; run.end < inputs.count && inputs.items[run.end] < first_input + width;)
                run.end++;
            matrix = (BinMatrix){place_by_row(histograms, first_input), width, 1, first_input};
        }
        histograms->kernels->accumulate(&(Accumulation){&histograms->quantizer, matrix, rows, part_of(inputs, run),
                                                        built + run.first * histograms->stride, packed});
    }
}

bool histograms_share_rows(Indices rows, int members) {
    return members > 1 && rows.count >= (int64_t)LEAST_MEMBER_ROWS * members;
}

typedef struct {
    const Histograms *histograms;
    Indices rows, inputs;
} SharedLeaf;

static void sum_share(void *context, int member) {
    const SharedLeaf *leaf = context;
    const Histograms *histograms = leaf->histograms;
    Indices own = part_of(leaf->rows, share_of(leaf->rows.count, member, team_size(histograms->team)));
    fill(histograms, leaf->rows.count, own, leaf->inputs,
         histograms->partial + member * histograms->input_count * histograms->stride, member);
}

void histograms_sum_shares(const Histograms *histograms, Indices rows, Indices inputs) {
    team_run(histograms->team, sum_share, &(SharedLeaf){histograms, rows, inputs});
}

void histograms_build(const Histograms *histograms, Indices rows, Indices inputs, int32_t *built, int member,
                      int members) {
    Share own = share_of(inputs.count, member, members);
    int64_t stride = histograms->stride, member_stride = histograms->input_count * stride;
    if (!histograms_share_rows(rows, members)) {
        fill(histograms, rows.count, rows, part_of(inputs, own), built + own.first * stride, member);
        return;
    }
    for (int64_t i = own.first; i < own.end; i++) {
        int64_t length = used_length(histograms, inputs.items[i]);
        memcpy(built + i * stride, histograms->partial + i * stride, (size_t)length * sizeof *built);
        for (int other = 1; other < members; other++)
            histograms->kernels->add(built + i * stride, histograms->partial + other * member_stride + i * stride,
                                     length);
    }
}

void histograms_subtract(const Histograms *histograms, int32_t *from, const int32_t *part, int member, int members) {
    Share own = share_of(histograms->table->input_count, member, members);
    for (int64_t input = own.first; input < own.end; input++)
        histograms->kernels->subtract(from + input * histograms->stride, part + input * histograms->stride,
                                      used_length(histograms, input));
}
