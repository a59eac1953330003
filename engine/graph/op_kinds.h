/* The kinds of op, which ops.def lists, and the attributes that ops take. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
#define OP(kind, kernel) kind,
#define OP_WITHOUT_KERNEL(kind) kind,
#include "engine/graph/ops.def"
    OP_KIND_COUNT
} OpKind;

typedef enum {
    ACTIVATION_LINEAR,
    ACTIVATION_RELU,
    ACTIVATION_LEAKY_RELU,
    ACTIVATION_ELU,
    ACTIVATION_GELU,
    ACTIVATION_SILU,
    ACTIVATION_TANH,
    ACTIVATION_SIGMOID,
    ACTIVATION_SOFTPLUS,
    ACTIVATION_SOFTMAX,
} Activation;

/* The others' slopes follow from their outputs, so they can be fused into the op before them. */
static inline bool activation_needs_input(Activation activation) {
    return activation == ACTIVATION_GELU || activation == ACTIVATION_SILU;
}

typedef enum {
    LOSS_SQUARED,
    LOSS_ABSOLUTE,
    LOSS_HUBER,
    LOSS_QUANTILE,
    LOSS_POISSON,
    LOSS_LOGISTIC,    /* the target is 0 or 1 */
    LOSS_SOFTMAX,     /* the target is a class's index, as int32 */
    LOSS_ONE_VS_REST, /* likewise */
} LossKind;

static inline bool loss_takes_classes(LossKind loss) {
    return loss == LOSS_SOFTMAX || loss == LOSS_ONE_VS_REST;
}

typedef enum { COVARIANCE_RBF, COVARIANCE_MATERN12, COVARIANCE_MATERN32, COVARIANCE_MATERN52 } CovarianceKind;

typedef enum {
    LIKELIHOOD_GAUSSIAN,
    LIKELIHOOD_POISSON,
    LIKELIHOOD_PROBIT,          /* the target is 0 or 1, and the latent function speaks for 1 */
    LIKELIHOOD_PROBIT_OF_FIRST, /* it speaks for 0 */
    LIKELIHOOD_SOFTMAX,         /* the target is a class's index, as int32 */
} Likelihood;

typedef enum { CELL_SIMPLE, CELL_LSTM, CELL_GRU } CellKind;

static inline int64_t cell_gate_count(CellKind cell) {
    if (cell == CELL_LSTM) return 4;
    return cell == CELL_GRU ? 3 : 1;
}

typedef struct {
    CellKind cell;
    bool returns_sequences;
    bool runs_backwards;
    bool keeps_time_order; /* else a sequence comes out in the order in which it was run */
    bool zeroes_masked;    /* else a masked step repeats the output before it */
} Recurrence;

enum { WINDOW_AXES = 3 };

typedef struct {
    int64_t input, output; /* lengths */
    int64_t size, stride, dilation;
    int64_t before; /* cells of padding; those after follow from the rest */
} WindowAxis;

/* Every window has three axes. One with fewer starts with axes of length 1. */
typedef struct {
    WindowAxis axes[WINDOW_AXES];
    int64_t groups;
} Window;

typedef struct {
    bool flips_rows, flips_columns;
    double row_shift[2], column_shift[2]; /* the least and the most, as shares of the picture */
} Augmentation;

/* A result that is smaller than the picture is cut from anywhere in it. */
typedef struct {
    double turns[2]; /* the least and the most, anticlockwise */
} Warp;

typedef struct {
    int64_t heads;
    bool is_causal; /* query i sees only the keys up to i */
} Attention;

typedef struct {
    Activation activation;
    uint64_t stream; /* tells apart the random ops of a graph */
    double rate, factor, epsilon, momentum, quantile;
    int axis;
    int64_t offset;
    bool may_round; /* the CPU may round the operands of its products to bfloat16 */
    union {
        LossKind loss;
        CovarianceKind covariance;
        Likelihood likelihood;
        Window window;
        Recurrence recurrence;
        Augmentation augmentation;
        Warp warp;
        Attention attention;
        const struct Packing *packings; /* by operand */
    };
} OpAttributes;
