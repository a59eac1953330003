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
        for (int j = 0; j < size; j++) {
            int32_t *own = histograms + (int64_t)j * HISTOGRAM_SLOTS * lanes;
            add_slot(own + (int64_t)bins[offsets[j]] * lanes, slot, lanes);
        }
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

/* One call's work. */
typedef struct {
    const Accumulation *job;
    int64_t fetched, fetched_end; /* among the rows */
    Batch batch;
    int64_t count; /* of its rows */
} Summing;

static void prefetch_rows(Summing *summing, int64_t count) {
    const Quantizer *quantizer = summing->job->quantizer;
    BinMatrix matrix = summing->job->matrix;
    const int32_t *rows = summing->job->rows.items;
    int64_t first = summing->fetched, end = summing->fetched = size_min(first + count, summing->fetched_end);
    for (int64_t i = first; i < end; i++) {
        const uint8_t *bins = matrix.bins + rows[i] * matrix.row_stride;
        __builtin_prefetch(quantizer->terms + rows[i] * quantizer->term_count, 0, INTO_SECOND_CACHE);
        for (int64_t at = 0; at < matrix.row_stride - 1; at += CACHE_LINE)
            __builtin_prefetch(bins + at, 0, INTO_SECOND_CACHE);
        __builtin_prefetch(bins + matrix.row_stride - 1, 0, INTO_SECOND_CACHE);
    }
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

static void add_batch(Summing *summing, int32_t *histograms, int lanes) {
    const Accumulation *job = summing->job;
    int64_t most = most_group_inputs(lanes);
    int64_t fetched_at_once = size_divide_up(ROWS_PER_PREFETCH, size_divide_up(job->inputs.count, most));
    for (int64_t done = 0; done < job->inputs.count; done += most) {
        Group group = {(int)size_min(most, job->inputs.count - done),
                       .histograms = histograms + done * HISTOGRAM_SLOTS * lanes};
        for (int j = 0; j < group.size; j++)
            group.offsets[j] = (job->inputs.items[done + j] - job->matrix.first_input) * job->matrix.input_stride;
        int64_t step = summing->fetched < summing->fetched_end ? ROWS_PER_PREFETCH : summing->count;
        for (int64_t at = 0; at < summing->count; at += step) {
            prefetch_rows(summing, fetched_at_once);
            add_rows_by_lanes(&summing->batch, at, size_min(at + step, summing->count), &group, lanes);
        }
    }
}

/* A count, a mass and one gradient also fit in one 64-bit integer, which is quicker to add than a vector. Many rows are
 * summed that way, and moved to the real histograms before any of the three could overflow. */
enum { COUNT_BITS = 13, MASS_BITS = 25, GRADIENT_BITS = 26, LEAST_PACKED_ROWS = 512 };

/* Of some rows: what no bin's sums can exceed. */
typedef struct {
    int64_t count, mass, gradient;
} Load;

static Load load_of(const Summing *summing) {
    int32_t mass = 0, gradient = 0;
    for (int64_t i = 0; i < summing->count; i++) {
        mass += summing->batch.slots[4 * i + 1];
        gradient += abs(summing->batch.slots[4 * i + 2]);
    }
    return (Load){summing->count, mass, gradient};
}

static Load add_loads(Load a, Load b) {
    return (Load){a.count + b.count, a.mass + b.mass, a.gradient + b.gradient};
}

static bool can_pack(Load load) {
    return load.count < 1 << COUNT_BITS && load.mass < 1 << MASS_BITS && load.gradient < 1 << (GRADIENT_BITS - 1);
}

static void pack_batch(Summing *summing) {
    uint64_t packed[BATCH_ROWS];
    const int32_t *slots = summing->batch.slots;
    for (int64_t i = 0; i < summing->count; i++)
        packed[i] =
            1 | (uint64_t)slots[4 * i + 1] << COUNT_BITS | (uint64_t)slots[4 * i + 2] << (COUNT_BITS + MASS_BITS);
    memcpy(summing->batch.slots, packed, (size_t)summing->count * sizeof *packed);
}

static void unpack(const Accumulation *job) {
    for (int64_t input = 0; input < job->inputs.count; input++) {
        uint64_t *restrict packed = job->packed + input * HISTOGRAM_SLOTS;
        int32_t *restrict slots = job->histograms + input * HISTOGRAM_SLOTS * 4;
        for (int64_t bin = 0; bin <= MOST_BINS; bin++) {
            slots[4 * bin] += (int32_t)(packed[bin] & ((1 << COUNT_BITS) - 1));
            slots[4 * bin + 1] += (int32_t)(packed[bin] >> COUNT_BITS & ((1 << MASS_BITS) - 1));
            slots[4 * bin + 2] += (int32_t)((int64_t)packed[bin] >> (COUNT_BITS + MASS_BITS));
            slots[4 * bin + 3] += 0; /* whole slots vectorise */
            packed[bin] = 0;
        }
    }
}

/* Returns the load that the packed histograms then have. Unpacking after every batch would cost what packing saves. */
static Load add_batch_packed(Summing *summing, Load held) {
    Load own = load_of(summing);
    if (!can_pack(add_loads(own, own))) {
        add_batch(summing, summing->job->histograms, 4);
        return held;
    }
    if (!can_pack(add_loads(held, own))) {
        unpack(summing->job);
        held = (Load){0};
    }
    pack_batch(summing);
    add_batch(summing, (int32_t *)summing->job->packed, 2);
    return add_loads(held, own);
}

static void accumulate(const Accumulation *job) {
    const Quantizer *quantizer = job->quantizer;
    bool packs = quantizer->lanes == 4 && quantizer->term_count == 2 && job->rows.count >= LEAST_PACKED_ROWS;
    int64_t wanted = job->matrix.row_stride > 1 ? job->rows.count : 0;
    Load held = {0};
    Summing summing;
    summing.job = job;
    summing.fetched = 0;
    summing.fetched_end = wanted;
    prefetch_rows(&summing, BATCH_ROWS);
    for (int64_t first = 0; first < job->rows.count; first += BATCH_ROWS) {
        summing.count = size_min(BATCH_ROWS, job->rows.count - first);
        summing.fetched_end = size_min(first + 2 * (int64_t)BATCH_ROWS, wanted);
        fill_batch(&summing.batch, quantizer, job->matrix, job->rows.items + first, summing.count);
        if (packs)
            held = add_batch_packed(&summing, held);
        else
            add_batch(&summing, job->histograms, quantizer->lanes);
    }
    if (held.count > 0) unpack(job);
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
