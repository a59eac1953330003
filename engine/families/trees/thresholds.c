#include "engine/families/trees/thresholds.h"

#include "engine/base/random.h"

/* Nearly normal: the sum of four uniform numbers, which needs no function of the C library to round alike. */
static float noise_at(uint64_t key, uint64_t place) {
    uint64_t bits = random_bits(key, place), sum = 0;
    for (int shift = 0; shift < 64; shift += 16)
        sum += bits >> shift & 0xFFFF;
    return ((float)sum / 0xFFFF - 2) * sqrtf(3);
}

void judge_open(Judge *judge, const BinnedTable *table, const BoosterSettings *settings, int lanes) {
    *judge = (Judge){table, settings->monotone, settings->shape == SHAPE_RANDOMIZED, lanes, gain_kernels()};
    for (size_t i = 0; i < COUNT_OF(judge->noise); i++)
        judge->noise[i] = noise_at(random_key(settings->seed, RANDOM_INITIAL, 0), i);
}

static Scan whole_scan(const Judge *judge, int32_t input, bool has_gaps) {
    int bins = judge->table->inputs[input].count;
    const int8_t *monotone = judge->monotone;
    return (Scan){bins, 0, (int)size_round_up(bins, SCAN_BINS), 1 + has_gaps, monotone ? monotone[input] : 0};
}

static void clear_gains(Gains *gains, Scan scan) {
    for (int side = 0; side < scan.sides; side++)
        memset(gains->by_side[side] + scan.first, 0, (size_t)(scan.end - scan.first) * sizeof(float));
}

/* Empty bins make a run of equal gains, and the middle of it is the furthest from the rows on both sides. */
static int middle_of_run(const float *gains, int place, int bin_count) {
    int low = place, high = place;
    if (place == bin_count - 1) return place;
    while (low > 0 && gains[low - 1] == gains[place])
        low--;
    while (high < bin_count - 2 && gains[high + 1] == gains[place])
        high++;
    return (low + high) / 2;
}

/* Tries the places from `first` to `end`. */
static void choose_threshold(const Judge *judge, const Gains *gains, Scan scan, int32_t input, uint64_t key, int first,
                             int end, Candidate *best) {
    for (int side = 0; side < scan.sides; side++) {
        const float *own = gains->by_side[side];
        const float *noise = judge->noise + random_bits32(key, 2 * (uint32_t)input + (uint32_t)side) % NOISE_STARTS;
        float score = best->score;
        int found = judge->kernels->find_best(own + first, noise, judge->deviation, end - first, &score);
        if (found < 0) continue;
        int place = end - first > 1 ? middle_of_run(own, first + found, scan.bin_count) : first;
        keep_better(best, (Candidate){score, own[place], input, place, side, scan.sides > 1});
    }
}

/* Evenly among the bins that the leaf's values span. Where some are missing, one more choice parts those from the rest.
 * It is −1 if there is none. */
static int draw_threshold(BinRange range, Scan scan, uint64_t key, int32_t input) {
    int choices = range.highest - range.lowest + (scan.sides > 1);
    int bin = range.lowest + (int)random_below(key, (uint64_t)input, choices);
    if (choices == 0) return -1;
    return (bin == range.highest ? scan.bin_count : bin) - 1;
}

void judge_input(const Judge *judge, const int32_t *histogram, int32_t input, uint64_t key, Candidate *best) {
    int lanes = judge->lanes;
    Scan scan = whole_scan(judge, input, histogram[COUNT_LANE] > 0);
    int first = scan.first, end = scan.end;
    if (judge->draws_thresholds) {
        first = draw_threshold(judge->kernels->find_range(histogram, lanes, scan.bin_count), scan, key, input);
        if (first < 0) return;
        end = first + 1;
        scan.first = first / SCAN_BINS * SCAN_BINS;
        scan.end = scan.first + SCAN_BINS;
    }
    Gains gains;
    clear_gains(&gains, scan);
    judge->kernels->add_gains(histogram, lanes, &judge->rule, scan, &gains);
    choose_threshold(judge, &gains, scan, input, key, first, end, best);
}

static Scan level_scan(const Judge *judge, int32_t input) {
    return whole_scan(judge, input, judge->table->inputs[input].has_gaps);
}

void level_clear(const Judge *judge, int32_t input, Gains *gains) {
    clear_gains(gains, level_scan(judge, input));
}

void level_add_leaf(const Judge *judge, const int32_t *histogram, int32_t input, Gains *gains) {
    judge->kernels->add_gains(histogram, judge->lanes, &judge->rule, level_scan(judge, input), gains);
}

void level_choose(const Judge *judge, const Gains *gains, int32_t input, uint64_t key, Candidate *best) {
    Scan scan = level_scan(judge, input);
    choose_threshold(judge, gains, scan, input, key, scan.first, scan.end, best);
}
