/* Reading the gain of every split from a histogram. */
#include "engine/families/trees/kernels/slots.h"

#define REAL_BITS 32
#include "engine/graph/real_math.h"

SPECIALIZED float shrunk_square(int32_t gradient, float l1) {
    if (__builtin_constant_p(l1) && l1 == 0) return (float)gradient * (float)gradient;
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
            bool parts_values =
                (own[COUNT_LANE] > 0) & (own[COUNT_LANE] < values) & ((scan.direction == 0) | (direction * rise >= 0));
            bool is_allowed = (parts_values | ((int)block + i + 1 == scan.bin_count)) &
                              (left_rows >= rule.min_leaf_rows) & (total[COUNT_LANE] - left_rows >= rule.min_leaf_rows);
            float gain = (left * right_mass + right * left_mass) / (left_mass * right_mass) - whole;
            gains[block + i] += is_allowed & (gain > 0) ? gain : 0;
        }
    }
}

typedef int32_t Vector __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));

/* The places wrap around. Clang makes one instruction of the loop, and lacks the builtin. */
SPECIALIZED Vector shuffle(Vector vector, Vector places) {
#if defined(__clang__)
    Vector shuffled = {0};
    for (int i = 0; i < VECTOR_LANES; i++)
        shuffled[i] = vector[places[i] & (VECTOR_LANES - 1)];
    return shuffled;
#else
    return __builtin_shuffle(vector, places);
#endif
}

/* Each slot of a vector gets those before it, in as many steps as it takes to double up to the vector's length. */
SPECIALIZED void sum_up_by_vectors(const int32_t *slots, int64_t count, int32_t *sums, int lanes) {
    static const int32_t PLACES[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    Vector places = *(const Vector *)PLACES, before = {0};
    for (int64_t at = 0; at < count * lanes; at += VECTOR_LANES) {
        Vector own = *(const Vector *)(slots + at);
#pragma GCC unroll 4
        for (int shift = lanes; shift < VECTOR_LANES; shift *= 2)
            own += shuffle(own, places - shift) & (places >= shift);
        *(Vector *)(sums + at) = before + own;
        before += shuffle(own, (places & (lanes - 1)) + (VECTOR_LANES - lanes));
    }
}

SPECIALIZED void sum_up(const int32_t *slots, int64_t count, int32_t *sums, int lanes) {
    if (VECTOR_LANES >= 4 * lanes) {
        sum_up_by_vectors(slots, count, sums, lanes);
        return;
    }
    alignas(CACHE_LINE) int32_t sum[MOST_LANES] = {0};
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) {
        add_slot(sum, slots + i * lanes, lanes);
        memcpy(sums + i * lanes, sum, (size_t)lanes * sizeof *sum);
    }
}

/* The usual case gets loops of its own, which leave out the arithmetic for l1 and for a direction. */
SPECIALIZED void add_lanes_gains(const int32_t *histogram, GainRule rule, Scan scan, Gains *gains, int32_t *below,
                                 int lanes) {
    int32_t total[MOST_LANES];
    sum_up(histogram + lanes, size_round_up(scan.bin_count, SCAN_BINS), below, lanes);
    for (int lane = 0; lane < lanes; lane++)
        total[lane] = histogram[lane] + below[(scan.bin_count - 1) * lanes + lane];
    for (int side = 0; side < scan.sides; side++) {
        if (rule.l1 == 0 && scan.direction == 0)
            add_side(below, histogram, total, (GainRule){0, rule.l2, rule.min_leaf_rows},
                     (Scan){scan.bin_count, scan.first, scan.end}, side, gains->by_side[side], lanes);
        else
            add_side(below, histogram, total, rule, scan, side, gains->by_side[side], lanes);
    }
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

static BinRange find_range(const int32_t *histogram, int lanes, int bin_count) {
    int32_t first = bin_count * lanes, last = 0, end = ((int32_t)size_round_up(bin_count, SCAN_BINS) + 1) * lanes;
    for (int32_t at = lanes; at < end; at++) {
        int32_t is_used = -(histogram[at] != 0), up = at & is_used, down = up | (INT32_MAX & ~is_used);
        first = down < first ? down : first;
        last = up > last ? up : last;
    }
    return (BinRange){first / lanes, (last > first ? last : first) / lanes};
}

const GainKernels OWN_KERNELS(gain_kernels) = {add_gains, find_best, find_range};
