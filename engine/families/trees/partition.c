#include "engine/families/trees/partition.h"

#include <stdatomic.h>

enum { CHUNK_ROWS = 4096, CYCLES_PER_ROW = 3 };

bool partition_open(Partition *partition, const BinnedTable *table, Team *team, Arena *arena, Error *error) {
    *partition = (Partition){table, team};
    for (int i = 0; i < 2; i++)
        partition->lists[i] = arena_map(arena, table->rows * (int64_t)sizeof(int32_t), error);
    return !error_is_set(error);
}

/* The members sort out a chunk of rows each, and then take room for them at the ends of the run that they fill. */
typedef struct {
    const Partition *partition;
    int members;
    int32_t *filled;
    _Atomic int64_t left_count, right_count;
    /* To draw: */
    const RowState *state;
    const RowKernels *kernels;
    Bag bag;
    /* To split: */
    Indices rows;
    const Split *split;
} Dealing;

static void draw_share(void *context, int member) {
    Dealing *dealing = context;
    Share own = share_of(dealing->partition->table->rows, member, dealing->members);
    for (int64_t first = own.first; first < own.end; first += CHUNK_ROWS) {
        int32_t drawn[CHUNK_ROWS];
        int64_t count =
            dealing->kernels->draw(dealing->state, dealing->bag, first, size_min(own.end, first + CHUNK_ROWS), drawn);
        memcpy(dealing->filled + atomic_fetch_add(&dealing->left_count, count), drawn, (size_t)count * sizeof *drawn);
    }
}

LeafRows partition_draw(Partition *partition, const RowState *state, const RowKernels *kernels, Bag bag) {
    Dealing dealing = {
        partition, members_for(partition->team, partition->table->rows), partition->lists[0], .state = state, kernels,
        bag};
    run_members(partition->team, dealing.members, draw_share, &dealing);
    return (LeafRows){0, 0, dealing.left_count};
}

static void split_share(void *context, int member) {
    Dealing *dealing = context;
    const BinnedTable *table = dealing->partition->table;
    const uint8_t *bins = table->bins + dealing->split->input * table->stride;
    BinTest test = bin_test_of(dealing->split);
    Share own = share_of(dealing->rows.count, member, dealing->members);
    for (int64_t first = own.first; first < own.end; first += CHUNK_ROWS) {
        const int32_t *rows = dealing->rows.items + first;
        int32_t left[CHUNK_ROWS], right[CHUNK_ROWS];
        int64_t count = size_min(CHUNK_ROWS, own.end - first), rights = 0;
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; i++) {
            int32_t row = rows[i];
            left[i - rights] = right[rights] = row;
            rights += bin_goes_right(test, bins[row]);
        }
        int64_t lefts = count - rights;
        int64_t right_end = dealing->rows.count - atomic_fetch_add(&dealing->right_count, rights);
        memcpy(dealing->filled + atomic_fetch_add(&dealing->left_count, lefts), left, (size_t)lefts * sizeof *left);
        memcpy(dealing->filled + right_end - rights, right, (size_t)rights * sizeof *right);
    }
}

void partition_split(Partition *partition, LeafRows parent, const Split *split, LeafRows children[2]) {
    int list = !parent.list;
    Dealing dealing = {partition, members_for(partition->team, CYCLES_PER_ROW * parent.count),
                       partition->lists[list] + parent.first, .rows = partition_rows(partition, parent), split};
    run_members(partition->team, dealing.members, split_share, &dealing);
    children[0] = (LeafRows){list, parent.first, dealing.left_count};
    children[1] = (LeafRows){list, parent.first + dealing.left_count, dealing.right_count};
}
