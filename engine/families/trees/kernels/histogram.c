/* Summing rows into histograms, and reading the gain of every split from them. */
#include "engine/families/trees/kernels/kernels.h"

#define REAL_BITS 32
#include "engine/graph/real_math.h"

#include <stdalign.h>

/* A batch of rows goes through a group of inputs at a time, whose histograms stay in the first cache while it does.
 * Where the table is by rows, the next batch is fetched from memory a few rows at a time, all through this one. */
enum { BATCH_ROWS = 1024, ROWS_PER_PREFETCH = 32, NEAR_ROWS = 12, MOST_GROUP_INPUTS = 8 };
enum { INTO_SECOND_CACHE = 2 };

#define EACH_LANE_COUNT(X) X(2) X(4) X(8) X(16)

typedef struct {
    alignas(CACHE_LINE) int32_t slots[BATCH_ROWS * MOST_LANES]; /* what each row adds */
    const uint8_t *bins[BATCH_ROWS + NEAR_ROWS];                /* of each row's first input */
} Batch;

typedef struct {
    int size;
    int64_t offsets[MOST_GROUP_INPUTS]; /* of its inputs' bins */
    int32_t *histograms;
} Group;

/* Lanes go in the widest vectors that they fill. */
#if defined(__AVX512F__)
enum { VECTOR_LANES = 16 };
#elif defined(__AVX2__)
enum { VECTOR_LANES = 8 };
#else
enum { VECTOR_LANES = 4 };
#endif

#define ADD_VECTORS(size, to, from, lanes)                                          \
    do {                                                                            \
        typedef int32_t Vector __attribute__((vector_size(4 * (size)), may_alias)); \
        for (int part = 0; part < (lanes) / (size); part++)                         \
            ((Vector *)(to))[part] += ((const Vector *)(from))[part];               \
    } while (0)

/* Two lanes go as one integer, which is quicker than a vector. The count is its lower half, and never carries. */
SPECIALIZED void add_slot(int32_t *to, const int32_t *from, int lanes) {
    typedef uint64_t Pair __attribute__((may_alias));
    if (lanes == 2)
        *(Pair *)to += *(const Pair *)from;
    else if (lanes == 4)
        ADD_VECTORS(4, to, from, lanes);
    else if (lanes < VECTOR_LANES)
        ADD_VECTORS(8, to, from, lanes);
    else
        ADD_VECTORS(VECTOR_LANES, to, from, lanes);
}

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

SPECIALIZED float shrunk_square(int32_t gradient, float l1) {
    float size = fabsf((float)gradient) - l1;
    return size > 0 ? size * size : 0;
}

/* `below` has, for each threshold, the sums of the values that go left. A split must leave values on both sides,
 * except at the last bin, where it parts them from the missing ones, and no direction applies. */
SPECIALIZED void add_side(const int32_t *restrict below, const int32_t *restrict missing, const int32_t *restrict total,
                          GainRule rule, Scan scan, int side, float *restrict gains, int lanes) {
    int32_t also_left[MOST_LANES], values = total[COUNT_LANE] - missing[COUNT_LANE];
    float whole = 0, direction = (float)scan.direction;
    for (int lane = 0; lane < lanes; lane++)
        also_left[lane] = side == 0 ? missing[lane] : 0;
    for (int lane = first_gradient_lane(lanes); lane < lanes; lane++)
        whole += shrunk_square(total[lane], rule.l1);
    whole /= (float)total[mass_lane(lanes)] + rule.l2;
    for (int64_t block = scan.first; block < scan.end; block += SCAN_BINS) {
#pragma omp simd
        for (int i = 0; i < SCAN_BINS; i++) {
            const int32_t *own = below + (block + i) * lanes;
            int32_t left_rows = own[COUNT_LANE] + also_left[COUNT_LANE],
                    mass = own[mass_lane(lanes)] + also_left[mass_lane(lanes)];
            float left_mass = (float)mass + rule.l2, right_mass = (float)(total[mass_lane(lanes)] - mass) + rule.l2;
            float left = 0, right = 0;
#pragma GCC unroll 16
            for (int lane = first_gradient_lane(lanes); lane < lanes; lane++) {
                left += shrunk_square(own[lane] + also_left[lane], rule.l1);
                right += shrunk_square(total[lane] - (own[lane] + also_left[lane]), rule.l1);
            }
            int32_t gradient = own[first_gradient_lane(lanes)] + also_left[first_gradient_lane(lanes)];
            float rise =
                (float)gradient * right_mass - (float)(total[first_gradient_lane(lanes)] - gradient) * left_mass;
            bool parts_values = (own[COUNT_LANE] > 0) & (own[COUNT_LANE] < values) & (direction * rise >= 0);
            bool is_allowed = (parts_values | ((int)block + i + 1 == scan.bin_count)) &
                              (left_rows >= rule.min_leaf_rows) & (total[COUNT_LANE] - left_rows >= rule.min_leaf_rows);
            float gain = left / left_mass + right / right_mass - whole;
            gains[block + i] += is_allowed & (gain > 0) ? gain : 0;
        }
    }
}

SPECIALIZED void add_lanes_gains(const int32_t *histogram, GainRule rule, Scan scan, Gains *gains, int32_t *below,
                                 int lanes) {
    alignas(CACHE_LINE) int32_t total[MOST_LANES] = {0}, sum[MOST_LANES] = {0};
    for (int64_t block = 0; block < scan.bin_count; block += SCAN_BINS) {
        for (int64_t place = block; place < block + SCAN_BINS; place++) {
            add_slot(sum, histogram + (place + 1) * lanes, lanes);
            memcpy(below + place * lanes, sum, (size_t)lanes * sizeof *sum);
        }
    }
    for (int lane = 0; lane < lanes; lane++)
        total[lane] = histogram[lane] + below[(scan.bin_count - 1) * lanes + lane];
    for (int side = 0; side < scan.sides; side++)
        add_side(below, histogram, total, rule, scan, side, gains->by_side[side], lanes);
}

static void add_gains(const int32_t *histogram, int lanes, const GainRule *rule, Scan scan, Gains *gains) {
    alignas(CACHE_LINE) int32_t below[MOST_THRESHOLDS * MOST_LANES];
    switch (lanes) {
#define CASE(count) \
    case count: add_lanes_gains(histogram, *rule, scan, gains, below, count); break;
        EACH_LANE_COUNT(CASE)
#undef CASE
    default: break;
    }
}

/* An integer in the float's order, since a loop finds the highest of those faster. It is its own inverse. */
static inline int32_t flip_negative(int32_t bits) {
    return bits ^ (bits >> 31 & INT32_MAX);
}

static int find_best(const float *gains, const float *noise, float deviation, int count, float *score) {
    int32_t keys[MOST_THRESHOLDS], top = INT32_MIN, best = count;
    for (int i = 0; i < count; i++) {
        int32_t key = flip_negative((int32_t)real_to_bits(sqrtf(gains[i]) + deviation * noise[i]));
        int32_t is_split = -(gains[i] > 0);
        keys[i] = (key & is_split) | (INT32_MIN & ~is_split);
        top = keys[i] > top ? keys[i] : top;
    }
    float highest = real_from_bits((uint32_t)flip_negative(top));
    if (top == INT32_MIN || highest < *score) return -1;
    for (int i = 0; i < count; i++) {
        int32_t place = keys[i] == top ? i : count;
        best = place < best ? place : best;
    }
    *score = highest;
    return best;
}

const HistogramKernels OWN_KERNELS(histogram_kernels) = {accumulate, add, subtract, add_gains, find_best};
