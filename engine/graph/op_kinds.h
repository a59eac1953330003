/* Every op, with its operands, and the attributes that ops take.
 *
 * "?" marks an operand that may be absent. An op that works along the last axis treats all other axes as more rows.
 * Ops named _GRAD are only ever emitted by gradient rules. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    OP_VIEW,           /* x → the same memory in another shape */
    OP_ALL_REDUCE,     /* a lane's sums → the totals over all lanes */
    OP_ALL_GATHER,     /* a lane's rows → the rows of all lanes */
    OP_REDUCE_SCATTER, /* a lane's term for all rows, bias? → activation(the terms' sum + bias), for its own rows */
    OP_ACCUMULATE,     /* x → a variable's gradient */

    OP_MATMUL,             /* x?, kernel, bias?, sparse? → activation([x, sparse]·kernel + bias) */
    OP_MATMUL_INPUT_GRAD,  /* dz, kernel → dx */
    OP_MATMUL_KERNEL_GRAD, /* x?, dz, sparse? → dkernel */
    OP_COLUMN_SUM,         /* x → its sum over all but the last axis */
    OP_DENSIFY,            /* x?, sparse → [x, sparse] */
    OP_EMBED,              /* int32 ids, table → rows of the table; an id outside it gives zeros */
    OP_EMBED_GRAD,         /* int32 ids, dy → dtable */

    OP_ACTIVATION,      /* x → y */
    OP_ACTIVATION_GRAD, /* dy, y or x (see activation_needs_input) → dx */
    OP_ADD,             /* a, b → activation(a + b) */
    OP_MULTIPLY,        /* a, b → a·b */
    OP_SCALE,           /* x → factor·x */
    OP_DROPOUT,         /* x → y; it is its own gradient */
    OP_AUGMENT,         /* pictures → each flipped and shifted at random */
    OP_AUGMENT_GRAD,    /* dy → dx */

    OP_CONCATENATE,    /* a, b → both, along `axis` */
    OP_SLICE,          /* x → a part along `axis`, from `offset` on */
    OP_SLICE_GRAD,     /* dy → dx, which is zero outside the part */
    OP_BROADCAST,      /* x → repeated along its axes of size 1 */
    OP_BROADCAST_GRAD, /* dy → dx */

    OP_CONVOLVE,             /* x, kernel, bias? → y */
    OP_CONVOLVE_TRANSPOSE,   /* y, kernel, bias? → x; the adjoint of OP_CONVOLVE with the same window */
    OP_CONVOLVE_KERNEL_GRAD, /* x, dy → dkernel */
    OP_MAX_POOL,             /* x → y */
    OP_MAX_POOL_GRAD,        /* dy, x, y → dx; of equal cells the first wins */
    OP_AVERAGE_POOL,         /* x, mask? → y */
    OP_AVERAGE_POOL_GRAD,    /* dy, mask? → dx */

    OP_MOMENTS,         /* x → float64 [Σx, Σx²] per channel */
    OP_TRACK_MOMENTS,   /* x, moments, moving mean, moving variance; it moves those two in place */
    OP_BATCH_NORM,      /* x, moments, gamma, beta → activation(y) */
    OP_BATCH_NORM_SUMS, /* dy, x, moments → float64 [Σdy, Σdy·x̂], dgamma, dbeta */
    OP_BATCH_NORM_GRAD, /* dy, x, moments, sums, gamma → dx */
    OP_NORMALIZE,       /* x, mean?, variance, gamma?, beta? → y, with statistics that are given */
    OP_LAYER_NORM,      /* x, gamma, beta → y */
    OP_LAYER_NORM_GRAD, /* dy, x, gamma → dx, dgamma, dbeta */

    OP_RECURRENT,      /* projected x, kernel, bias?, mask? → y, gates, h before each step, memo? */
    OP_RECURRENT_GRAD, /* gates, kernel, dy, h before each step, memo?, mask? → dprojected, a GRU's d(h·kernel) */

    OP_LOSS,           /* z, target, weight? → the lane's share of the mean loss, dz */
    OP_LOSS_CURVATURE, /* z, target, weight?, u → 0, (d²loss/dz²)·u */

    /* Of a Gaussian process with M points. A triangle is a lower one, [M, M] with zeros above the diagonal. */
    OP_COVARIANCE,      /* x?, points, lengthscales, variance → k(x, points), or the triangle k(points, points) */
    OP_COVARIANCE_GRAD, /* x?, points, lengthscales, variance, dy → dpoints, dlengthscales, dvariance */
    OP_CHOLESKY,        /* triangle K → triangle C with C·Cᵀ = K + jitter·I, float64 jitter if raised or else 0 */
    OP_CHOLESKY_GRAD,   /* dC, C → dK */
    OP_TRIANGULAR_SOLVE,      /* x, C → C⁻¹·x, for each row */
    OP_TRIANGULAR_SOLVE_GRAD, /* dy, C, y → dx, dC */
    OP_MARGINALS, /* a, mean, root S, variance, noise? → [aᵀ·mean…, variance − ‖a‖² + ‖Sᵀa‖²…, noise?], Sᵀa… */
    OP_MARGINALS_GRAD, /* a, mean, root, variance, Sᵀa…, dy → da, dmean, droot, dvariance */
    OP_DIVERGENCE,     /* mean, root → the chunk's share of factor·KL(N(mean, S·Sᵀ) ‖ N(0, I)), dmean, droot */
    OP_EXPECTED_LOSS,  /* marginals, target, weight?, offset? → the lane's share of −mean E[log p], dmarginals */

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
    return cell == CELL_LSTM ? 4 : cell == CELL_GRU ? 3 : 1;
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

typedef struct {
    Activation activation;
    uint64_t stream; /* tells apart the random ops of a graph */
    double rate, factor, epsilon, momentum;
    int axis;
    int64_t offset;
    union {
        LossKind loss;
        CovarianceKind covariance;
        Likelihood likelihood;
        Window window;
        Recurrence recurrence;
        Augmentation augmentation;
    };
} OpAttributes;
