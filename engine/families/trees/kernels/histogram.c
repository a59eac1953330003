/* Summing rows into histograms. */
#include "engine/families/trees/kernels/slots.h"

/* A batch of rows goes through a group of inputs at a time, whose histograms stay in the first cache while it does.
 * Where the table is by rows, the next batch is fetched from memory a few rows at a time, all through this one. */
enum { BATCH_ROWS = 1024, ROWS_PER_PREFETCH = 32, NEAR_ROWS = 12, MOST_GROUP_INPUTS = 8 };
enum { INTO_SECOND_CACHE = 2 };

typedef struct {
    alignas(CACHE_LINE) int32_t slots[BATCH_ROWS * MOST_LANES]; /* what each row adds */
    const uint8_t *bins[BATCH_ROWS + NEAR_ROWS];                /* of each row's first input */
} Batch;

typedef struct {
    int size;
    int64_t offsets[MOST_GROUP_INPUTS]; /* of its inputs' bins */
    int32_t *histograms;
} Group;

SPECIALIZED void quantize(const Quantizer *quantizer, const int32_t *rows, int64_t count, int32_t *restrict slots,
                          int lanes) {
    typedef float Floats __attribute__((vector_size(16), aligned(4), may_alias));
    typedef int32_t Integers __attribute__((vector_size(16), may_alias));
    const float *terms = quantizer->terms - mass_lane(lanes);
    int64_t term_count = quantizer->term_count;
    Floats scales[MOST_LANES / 4];
    memcpy(scales, quantizer->scales, sizeof scales);
    for (int64_t i = 0; i < count; i++) {
        const Floats *own = (const Floats *)(terms + rows[i] * term_count);
        for (int part = 0; part < (lanes + 3) / 4; part++) {
            Integers sums = __builtin_convertvector(own[part] * scales[part], Integers) + (Integers){part == 0};
            memcpy(slots + i * lanes + 4 * (int64_t)part, &sums, (size_t)size_min(lanes, 4) * sizeof *slots);
        }
    }
}

SPECIALIZED void add_rows(const Batch *batch, int64_t first, int64_t end, const Group *group, int size, int lanes) {
    int64_t offsets[MOST_GROUP_INPUTS];
    for (int j = 0; j < size; j++)
        offsets[j] = group->offsets[j];
    int32_t *histograms = group->histograms;
    for (int64_t i = first; i < end; i++) {
        const uint8_t *bins = batch->bins[i];
        alignas(CACHE_LINE) int32_t slot[MOST_LANES];
        memcpy(slot, batch->slots + i * lanes, (size_t)lanes * sizeof *slot);
        __builtin_prefetch(batch->bins[i + NEAR_ROWS] + offsets[size - 1]);
        /* Else GCC keeps each histogram's address in a register of its own, and runs out of them. */
        __asm__("" : "+r"(histograms));
#pragma GCC unroll 8
        for (int j = 0; j < size; j++)
            add_slot(histograms + ((int64_t)j * HISTOGRAM_SLOTS + bins[offsets[j]]) * lanes, slot, lanes);
    }
}

SPECIALIZED int most_group_inputs(int lanes) {
    return lanes <= 4 ? MOST_GROUP_INPUTS : MOST_GROUP_INPUTS / 2;
}

SPECIALIZED void add_rows_by_size(const Batch *batch, int64_t first, int64_t end, const Group *group, int lanes) {
#pragma GCC unroll 8
    for (int size = 1; size <= most_group_inputs(lanes); size++)
        if (group->size == size) add_rows(batch, first, end, group, size, lanes);
}

/* It is apart from its caller so that its loops have all the registers. */
__attribute__((noinline)) static void add_rows_by_lanes(const Batch *batch, int64_t first, int64_t end,
                                                        const Group *group, int lanes) {
#define CASE(count) \
    if (lanes == (count)) add_rows_by_size(batch, first, end, group, count);
    EACH_LANE_COUNT(CASE)
#undef CASE
}

/* Returns `end`. */
static int64_t prefetch_rows(const Quantizer *quantizer, BinMatrix matrix, const int32_t *rows, int64_t first,
                             int64_t end) {
    for (int64_t i = first; i < end; i++) {
        const uint8_t *bins = matrix.bins + rows[i] * matrix.row_stride;
        __builtin_prefetch(quantizer->terms + rows[i] * quantizer->term_count, 0, INTO_SECOND_CACHE);
        for (int64_t at = 0; at < matrix.row_stride - 1; at += CACHE_LINE)
            __builtin_prefetch(bins + at, 0, INTO_SECOND_CACHE);
        __builtin_prefetch(bins + matrix.row_stride - 1, 0, INTO_SECOND_CACHE);
    }
    return end;
}

static void fill_batch(Batch *batch, const Quantizer *quantizer, BinMatrix matrix, const int32_t *rows, int64_t count) {
#define CASE(own) \
    if (quantizer->lanes == (own)) quantize(quantizer, rows, count, batch->slots, own);
    EACH_LANE_COUNT(CASE)
#undef CASE
    for (int64_t i = 0; i < count; i++)
        batch->bins[i] = matrix.bins + rows[i] * matrix.row_stride;
    for (int64_t i = count; i < count + NEAR_ROWS; i++)
        batch->bins[i] = matrix.bins;
}

static void accumulate(const Quantizer *quantizer, BinMatrix matrix, const int32_t *inputs, int64_t input_count,
                       const int32_t *rows, int64_t row_count, int32_t *histograms) {
    Batch batch;
    int lanes = quantizer->lanes;
    int64_t groups = size_divide_up(input_count, most_group_inputs(lanes));
    int64_t fetched_at_once = size_divide_up(ROWS_PER_PREFETCH, groups), wanted = matrix.row_stride > 1 ? row_count : 0;
    int64_t fetched = prefetch_rows(quantizer, matrix, rows, 0, size_min(BATCH_ROWS, wanted));
    for (int64_t first = 0; first < row_count; first += BATCH_ROWS) {
        int64_t count = size_min(BATCH_ROWS, row_count - first), next_end = size_min(first + 2 * BATCH_ROWS, wanted);
        fill_batch(&batch, quantizer, matrix, rows + first, count);
        for (int64_t done = 0; done < input_count; done += most_group_inputs(lanes)) {
            Group group = {(int)size_min(most_group_inputs(lanes), input_count - done),
                           .histograms = histograms + done * HISTOGRAM_SLOTS * lanes};
            for (int j = 0; j < group.size; j++)
                group.offsets[j] = inputs[done + j] * matrix.input_stride;
            int64_t step = fetched < next_end ? ROWS_PER_PREFETCH : count;
            for (int64_t at = 0; at < count; at += step) {
                fetched =
                    prefetch_rows(quantizer, matrix, rows, fetched, size_min(fetched + fetched_at_once, next_end));
                add_rows_by_lanes(&batch, at, size_min(at + step, count), &group, lanes);
            }
        }
    }
}

static void add(int32_t *restrict to, const int32_t *restrict from, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i] += from[i];
}

static void subtract(int32_t *restrict to, const int32_t *restrict from, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i] -= from[i];
}

const HistogramKernels OWN_KERNELS(histogram_kernels) = {accumulate, add, subtract};
