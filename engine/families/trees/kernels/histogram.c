/* Summing rows into histograms, and reading the gain of every split from them. */
#include "engine/families/trees/kernels/kernels.h"

#include <stdalign.h>

/* A batch of rows goes through a few inputs at a time, whose histograms stay in the first cache while it does. */
enum { BATCH_ROWS = 1024, PREFETCH_ROWS = 24, MOST_GROUP_INPUTS = 8 };

typedef struct {
    alignas(CACHE_LINE) int32_t slots[BATCH_ROWS * MOST_LANES]; /* what each row adds */
    const uint8_t *bins[BATCH_ROWS];                            /* of each row's first input */
    int64_t count;
} Batch;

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

SPECIALIZED void add_slot(int32_t *to, const int32_t *from, int lanes) {
    if (lanes == 4)
        ADD_VECTORS(4, to, from, lanes);
    else if (lanes < VECTOR_LANES)
        ADD_VECTORS(8, to, from, lanes);
    else
        ADD_VECTORS(VECTOR_LANES, to, from, lanes);
}

SPECIALIZED void quantize(const Quantizer *quantizer, BinMatrix matrix, const int32_t *rows, Batch *batch, int lanes) {
    typedef float Floats __attribute__((vector_size(16), aligned(4), may_alias));
    typedef int32_t Integers __attribute__((vector_size(16), may_alias));
    const float *terms = quantizer->terms - MASS_LANE;
    int64_t term_count = quantizer->term_count, count = batch->count;
    Floats scales[MOST_LANES / 4];
    memcpy(scales, quantizer->scales, sizeof scales);
    for (int64_t i = 0; i < count; i++) {
        const Floats *own = (const Floats *)(terms + rows[i] * term_count);
        Integers *slot = (Integers *)(batch->slots + i * lanes);
        for (int part = 0; part < lanes / 4; part++)
            slot[part] = __builtin_convertvector(own[part] * scales[part], Integers) + (Integers){part == 0};
        batch->bins[i] = matrix.bins + rows[i] * matrix.row_stride;
    }
}

SPECIALIZED void add_group(const Batch *batch, BinMatrix matrix, const int32_t *inputs, int32_t *histograms, int group,
                           int lanes) {
    int64_t offsets[MOST_GROUP_INPUTS], count = batch->count;
    for (int j = 0; j < group; j++)
        offsets[j] = inputs[j] * matrix.input_stride;
    for (int64_t i = 0; i < count; i++) {
        const uint8_t *bins = batch->bins[i];
        alignas(CACHE_LINE) int32_t slot[MOST_LANES];
        memcpy(slot, batch->slots + i * lanes, (size_t)lanes * sizeof *slot);
#pragma GCC unroll 8
        for (int j = 0; j < group; j++)
            add_slot(histograms + ((int64_t)j * HISTOGRAM_SLOTS + bins[offsets[j]]) * lanes, slot, lanes);
    }
}

SPECIALIZED void accumulate_lanes(const Quantizer *quantizer, BinMatrix matrix, const int32_t *inputs,
                                  int64_t input_count, const int32_t *rows, int64_t row_count, int32_t *histograms,
                                  Batch *batch, int lanes) {
    int64_t stride = (int64_t)HISTOGRAM_SLOTS * lanes;
    for (int64_t first = 0; first < row_count; first += BATCH_ROWS) {
        batch->count = size_min(BATCH_ROWS, row_count - first);
        quantize(quantizer, matrix, rows + first, batch, lanes);
        int64_t done = 0;
        for (; lanes == 4 && done + 8 <= input_count; done += 8)
            add_group(batch, matrix, inputs + done, histograms + done * stride, 8, lanes);
        for (; done + 4 <= input_count; done += 4)
            add_group(batch, matrix, inputs + done, histograms + done * stride, 4, lanes);
        if (input_count - done == 3) add_group(batch, matrix, inputs + done, histograms + done * stride, 3, lanes);
        if (input_count - done == 2) add_group(batch, matrix, inputs + done, histograms + done * stride, 2, lanes);
        if (input_count - done == 1) add_group(batch, matrix, inputs + done, histograms + done * stride, 1, lanes);
    }
}

static void accumulate(const Quantizer *quantizer, BinMatrix matrix, const int32_t *inputs, int64_t input_count,
                       const int32_t *rows, int64_t row_count, int32_t *histograms) {
    Batch batch;
    if (quantizer->lanes == 4)
        accumulate_lanes(quantizer, matrix, inputs, input_count, rows, row_count, histograms, &batch, 4);
    else if (quantizer->lanes == 8)
        accumulate_lanes(quantizer, matrix, inputs, input_count, rows, row_count, histograms, &batch, 8);
    else
        accumulate_lanes(quantizer, matrix, inputs, input_count, rows, row_count, histograms, &batch, 16);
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
    for (int lane = GRADIENT_LANES; lane < lanes; lane++)
        whole += shrunk_square(total[lane], rule.l1);
    whole /= (float)total[MASS_LANE] + rule.l2;
    for (int64_t block = scan.first; block < scan.end; block += SCAN_BINS) {
#pragma omp simd
        for (int i = 0; i < SCAN_BINS; i++) {
            const int32_t *own = below + (block + i) * lanes;
            int32_t left_rows = own[COUNT_LANE] + also_left[COUNT_LANE], mass = own[MASS_LANE] + also_left[MASS_LANE];
            float left_mass = (float)mass + rule.l2, right_mass = (float)(total[MASS_LANE] - mass) + rule.l2;
            float left = 0, right = 0;
#pragma GCC unroll 16
            for (int lane = GRADIENT_LANES; lane < lanes; lane++) {
                left += shrunk_square(own[lane] + also_left[lane], rule.l1);
                right += shrunk_square(total[lane] - (own[lane] + also_left[lane]), rule.l1);
            }
            int32_t gradient = own[GRADIENT_LANES] + also_left[GRADIENT_LANES];
            float rise = (float)gradient * right_mass - (float)(total[GRADIENT_LANES] - gradient) * left_mass;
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
    if (lanes == 4)
        add_lanes_gains(histogram, *rule, scan, gains, below, 4);
    else if (lanes == 8)
        add_lanes_gains(histogram, *rule, scan, gains, below, 8);
    else
        add_lanes_gains(histogram, *rule, scan, gains, below, 16);
}

static int find_best(const float *gains, const float *noise, float deviation, int count, float *score) {
    float scores[MOST_THRESHOLDS], top = -INFINITY;
#pragma omp simd reduction(max : top)
    for (int i = 0; i < count; i++) {
        scores[i] = gains[i] > 0 ? sqrtf(gains[i]) + deviation * noise[i] : -INFINITY;
        top = scores[i] > top ? scores[i] : top;
    }
    if (top == -INFINITY || top < *score) return -1;
    int best = count;
#pragma omp simd reduction(min : best)
    for (int i = 0; i < count; i++) {
        int place = scores[i] == top ? i : count;
        best = place < best ? place : best;
    }
    *score = top;
    return best;
}

const HistogramKernels OWN_KERNELS(histogram_kernels) = {accumulate, add, subtract, add_gains, find_best};
