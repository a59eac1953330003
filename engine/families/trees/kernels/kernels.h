/* The trees' inner loops. Each file of this folder is compiled once for each instruction set, into a table of
 * functions. Sums are of integers, or else in an order that does not depend on the width of a vector. */
#pragma once

#include "engine/devices/cpu/cpu.h"
#include "engine/families/trees/booster.h"

#ifndef KERNEL_SET
#define KERNEL_SET portable
#endif
#define JOIN_NAMES(name, set) name##_##set
#define NAME_IN_SET(name, set) JOIN_NAMES(name, set)
/* What a file calls its table. */
#define OWN_KERNELS(name) NAME_IN_SET(name, KERNEL_SET)

/* Declares the tables, and a function `name` that gives the one which goes with the CPU's own kernels. */
#if defined(__x86_64__)
#define DECLARE_KERNELS(Table, name)                                                  \
    extern const Table name##_portable, name##_avx2, name##_avx512;                   \
    static inline const Table *name(void) {                                           \
        const Device *device = cpu_device();                                          \
        if (device == cpu_device_with(CPU_AVX512)) return &name##_avx512;             \
        return device == cpu_device_with(CPU_AVX2) ? &name##_avx2 : &name##_portable; \
    }
#else
#define DECLARE_KERNELS(Table, name)        \
    extern const Table name##_portable;     \
    static inline const Table *name(void) { \
        return &name##_portable;            \
    }
#endif

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64 };
#elif defined(__AVX2__)
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif
enum { VECTOR_LANES = VECTOR_BYTES / 4 };

/* For a function whose callers give it constants, so that each gets loops of its own. */
#define SPECIALIZED static inline __attribute__((always_inline))

/* A histogram has a slot for each bin, whose lanes are sums over the rows in that bin: their count, their mass and
 * their gradients. Where there is one gradient and every mass is 1, a slot has two lanes, and the count is the mass. */
enum { COUNT_LANE, MOST_LANES = 16, MOST_SUMMED_GRADIENTS = MOST_LANES - 2 };

static inline int mass_lane(int lanes) {
    return lanes > 2;
}

static inline int first_gradient_lane(int lanes) {
    return mass_lane(lanes) + 1;
}

/* What boosting keeps for each row of its table. A row's mass is what a gain is divided by: its weight, or its hessian.
 * Its terms are that, the gradients that histograms sum, and then its own gradients if those were only a sketch. */
typedef struct {
    Objective objective;
    bool mass_is_hessian;
    float *outputs, *hessians; /* [rows, width] */
    float *weights;            /* NULL if all are 1 */
    float *terms;              /* [rows, term_count], with room for a slot's lanes to be read at any row */
    int64_t term_count, summed_count;
    /* By output: the sum of the sketch that it goes into, and with which sign. NULL if there is no sketch. */
    int32_t *sketch_places;
    float *sketch_signs;
} RowState;

static inline float *row_gradients(const RowState *state, int64_t row) {
    return state->terms + (row + 1) * state->term_count - state->objective.width;
}

static inline float row_weight(const RowState *state, int64_t row) {
    return state->weights ? state->weights[row] : 1;
}

/* Over rows, and over their outputs. */
typedef struct {
    double loss, mass, gradient_sizes, gradient_squares;
} RowSums;

/* The rows that one tree is grown on: those that have a weight, and a random number of at most `limit`. */
typedef struct {
    uint64_t key;
    uint32_t limit;
} Bag;

/* The rows that `derive` takes at once, and how many floats of scratch it needs for them. */
static inline int64_t derive_rows_for(int64_t width) {
    return size_max(1, 1024 / width);
}

static inline int64_t derive_scratch_for(int64_t width) {
    return 4 * derive_rows_for(width) * width;
}

/* Each takes the rows from `first` to `end`. */
typedef struct {
    /* Sets their terms and hessians from their outputs, and adds to the sums. */
    void (*derive)(const RowState *state, int64_t first, int64_t end, float *scratch, RowSums *sums);
    /* Lists those in the bag, and returns how many. */
    int64_t (*draw)(const RowState *state, Bag bag, int64_t first, int64_t end, int32_t *list);
    /* Adds those in the bag to their leaves' sums: [leaf][weight, gradients…, hessians…]. */
    void (*sum_leaves)(const RowState *state, Bag bag, const uint16_t *leaves, int64_t first, int64_t end,
                       double *sums);
    void (*add_leaves)(const RowState *state, const uint16_t *leaves, const float *values, int64_t first, int64_t end);
} RowKernels;

DECLARE_KERNELS(RowKernels, row_kernels)

/* The slots from one input's histogram to the next: more than it needs, so that their bins fall in other cache sets. */
enum { HISTOGRAM_SLOTS = 260, SCAN_BINS = 16, MOST_THRESHOLDS = 256 };

/* A row adds trunc(term × scale) to each lane, and 1 to the count, whose scale is 0. */
typedef struct {
    int lanes; /* 2, 4, 8 or 16 */
    const float *terms;
    int64_t term_count;
    float scales[MOST_LANES];
} Quantizer;

/* A table's bins, input by input or row by row. */
typedef struct {
    const uint8_t *bins;
    int64_t row_stride, input_stride;
    int64_t first_input; /* that it has */
} BinMatrix;

/* Some of the table's rows or inputs. */
typedef struct {
    const int32_t *items;
    int64_t count;
} Indices;

/* Adding rows to the histograms of some inputs. */
typedef struct {
    const Quantizer *quantizer;
    BinMatrix matrix;
    Indices rows, inputs;
    int32_t *histograms; /* side by side */
    uint64_t *packed;    /* HISTOGRAM_SLOTS zeros for each input, which are zeros again at the end */
} Accumulation;

/* In the units of a histogram's integers. */
typedef struct {
    float l1, l2;
    int32_t min_leaf_rows;
} GainRule;

/* By where missing values go, left or right, and by the last bin that goes left, less 1. It is 0 for no split. */
typedef struct {
    float by_side[2][MOST_THRESHOLDS];
} Gains;

/* The splits of one input that are tried. */
typedef struct {
    int bin_count;
    int first, end; /* places in the Gains; multiples of SCAN_BINS */
    int sides;      /* 1 for missing values on the left alone */
    int direction;  /* in which the output must go; 0 for either */
} Scan;

typedef struct {
    void (*accumulate)(const Accumulation *job);
    void (*add)(int32_t *to, const int32_t *from, int64_t count);
    void (*subtract)(int32_t *to, const int32_t *from, int64_t count);
} HistogramKernels;

DECLARE_KERNELS(HistogramKernels, histogram_kernels)

typedef struct {
    int lowest, highest;
} BinRange;

typedef struct {
    void (*add_gains)(const int32_t *histogram, int lanes, const GainRule *rule, Scan scan, Gains *gains);
    /* A positive gain's score is √gain + deviation × noise. If one is at least *score, it sets that to the highest, and
     * returns its place; else −1. */
    int (*find_best)(const float *gains, const float *noise, float deviation, int count, float *score);
    /* Of the bins that have values; just the last if none has. */
    BinRange (*find_range)(const int32_t *histogram, int lanes, int bin_count);
} GainKernels;

DECLARE_KERNELS(GainKernels, gain_kernels)

typedef struct {
    /* Sets the leaves of the rows from `first` to `end`, and of any others in their last tile. */
    void (*find_leaves)(const BinnedTable *table, const Split *splits, int split_count, int64_t first, int64_t end,
                        uint16_t *leaves);
    /* As forest_add_trees, for one tile's rows. */
    void (*add_trees)(const Forest *forest, int64_t first, const float *values, int64_t stride, int64_t rows,
                      float *outputs);
} RouteKernels;

DECLARE_KERNELS(RouteKernels, route_kernels)

/* A split as one comparison of bytes: taking 1 from every bin makes the missing one the highest. */
typedef struct {
    uint8_t shift, last_left;
} BinTest;

static inline BinTest bin_test_of(const Split *split) {
    return (BinTest){split->missing_goes_right, (uint8_t)(split->last_left_bin - split->missing_goes_right)};
}

static inline bool bin_goes_right(BinTest test, uint8_t bin) {
    return (uint8_t)(bin - test.shift) > test.last_left;
}
