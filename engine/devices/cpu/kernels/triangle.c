/* The Cholesky factor, solves with it, and their gradients. */
#include "engine/devices/cpu/kernels/triangle.h"

#include "engine/devices/cpu/blas.h"
#include "engine/graph/gp_formulas.h"

/* Triangles are halved down to this order, so that nearly all the work is in general products, which are fastest. */
enum { LEAF_ORDER = 32 };

static int64_t first_half(int64_t order) {
    return size_round_up(order / 2, LEAF_ORDER / 2);
}

static enum CBLAS_TRANSPOSE blas_form(Orientation orientation) {
    return orientation == TRANSPOSED ? CblasTrans : CblasNoTrans;
}

typedef struct {
    int64_t rows, columns, depth;
} Sides;

/* c ← kept·c + factor·a·b */
static void multiply(Block c, real kept, real factor, Block a, Orientation of_a, Block b, Orientation of_b,
                     Sides sides) {
    BLAS(gemm, CblasRowMajor, blas_form(of_a), blas_form(of_b), (int)sides.rows, (int)sides.columns, (int)sides.depth,
         factor, a.data, (int)a.stride, b.data, (int)b.stride, kept, c.data, (int)c.stride);
}

void triangle_multiply(Block x, int64_t rows, int64_t order, Block triangle, Orientation orientation) {
    BLAS(trmm, CblasRowMajor, CblasRight, CblasLower, blas_form(orientation), CblasNonUnit, (int)rows, (int)order, 1,
         triangle.data, (int)triangle.stride, x.data, (int)x.stride);
}

/* x ← x·T⁻¹ or x·T⁻ᵀ */
static void triangle_solve(Block x, int64_t rows, int64_t order, Block triangle, Orientation orientation) {
    BLAS(trsm, CblasRowMajor, CblasRight, CblasLower, blas_form(orientation), CblasNonUnit, (int)rows, (int)order, 1,
         triangle.data, (int)triangle.stride, x.data, (int)x.stride);
}

void triangle_of_product(Block triangle, int64_t order, real kept, real factor, Block a, Block b, int64_t rows) {
    if (order <= LEAF_ORDER) {
        multiply(triangle, kept, factor, a, TRANSPOSED, b, AS_IT_IS, (Sides){order, order, rows});
        return;
    }
    int64_t half = first_half(order), rest = order - half;
    triangle_of_product(triangle, half, kept, factor, a, b, rows);
    multiply(block_at(triangle, half, 0), kept, factor, block_at(a, 0, half), TRANSPOSED, b, AS_IT_IS,
             (Sides){rest, half, rows});
    triangle_of_product(block_at(triangle, half, half), rest, kept, factor, block_at(a, 0, half), block_at(b, 0, half),
                        rows);
}

static void clear_above_diagonal(real *matrix, int64_t order) {
    for (int64_t row = 0; row < order; row++)
        zero_reals(matrix + row * order + row + 1, order - row - 1);
}

/* For an op that may work in place. */
static real *copy_of_first_input(const Call *call) {
    if (call->outputs[0] != call->inputs[0])
        copy_reals(call->outputs[0], call->inputs[0], count_of(call, call->op->inputs[0]));
    return call->outputs[0];
}

/* In exact arithmetic no squared pivot is below the jitter, so one far below it is rounding error. */
static bool try_cholesky(const real *matrix, int64_t order, double jitter, real *factor) {
    for (int64_t row = 0; row < order; row++) {
        copy_reals(factor + row * order, matrix + row * order, row + 1);
        factor[row * order + row] += (real)jitter;
    }
    /* LAPACK is column-major, so its upper triangle is our lower one. */
    int size = (int)order, failure = 0;
    BLAS(potrf, "U", &size, factor, &size, &failure);
    for (int64_t i = 0; !failure && i < order; i++)
        failure = !(factor[i * order + i] >= (real)sqrt(jitter / 2));
    return !failure;
}

/* The jitter follows from the matrix alone, so lanes, a resumed job and a prediction all agree on it. */
KERNEL(cholesky) {
    const real *matrix = call->inputs[0];
    real *factor = call->outputs[0], largest = 0;
    int64_t order = width_of(call->op->inputs[0]);
    for (int64_t i = 0; i < order; i++)
        largest = matrix[i * order + i] > largest ? matrix[i * order + i] : largest;
    double jitter = FIRST_JITTER;
    bool is_factored;
    while (!(is_factored = try_cholesky(matrix, order, jitter, factor)) && jitter < (double)largest)
        jitter = raised_jitter(jitter, order, largest);
    /* With so much jitter, only a matrix that is not finite fails. */
    for (int64_t i = 0; !is_factored && i < order * order; i++)
        factor[i] = NAN;
    clear_above_diagonal(factor, order);
    *(double *)call->outputs[1] = jitter > FIRST_JITTER ? jitter : 0;
}

/* The factorization's steps in reverse, a row at a time. */
static void reverse_rows(Block gradient, Block factor, int64_t order) {
    for (int64_t i = order - 1; i >= 0; i--) {
        real *drow = block_at(gradient, i, 0).data;
        const real *row = block_at(factor, i, 0).data;
        drow[i] /= 2 * row[i];
        for (int64_t k = 0; k < i; k++)
            drow[k] -= 2 * drow[i] * row[k];
        for (int64_t j = i - 1; j >= 0; j--) {
            real *dearlier = block_at(gradient, j, 0).data;
            const real *earlier = block_at(factor, j, 0).data;
            real share = drow[j] /= earlier[j];
            dearlier[j] -= share * row[j];
            VECTORISE
            for (int64_t k = 0; k < j; k++) {
                drow[k] -= share * earlier[k];
                dearlier[k] -= share * row[k];
            }
        }
    }
}

/* Turns the factor's gradient into the matrix's, in 2·order³/3 operations. It is this factorization in reverse:
 * C₁₁ = chol(K₁₁), C₂₁ = K₂₁·C₁₁⁻ᵀ, C₂₂ = chol(K₂₂ − C₂₁·C₂₁ᵀ). */
static void reverse_cholesky(Block gradient, Block factor, int64_t order) {
    if (order <= LEAF_ORDER) {
        reverse_rows(gradient, factor, order);
        return;
    }
    int64_t half = first_half(order), rest = order - half;
    Block below = block_at(factor, half, 0), dbelow = block_at(gradient, half, 0),
          dlast = block_at(gradient, half, half);
    reverse_cholesky(dlast, block_at(factor, half, half), rest);
    /* dbelow −= (dlast + dlastᵀ)·below, whose diagonal a symmetric product counts only once. */
    BLAS(symm, CblasRowMajor, CblasLeft, CblasLower, (int)rest, (int)half, -1, dlast.data, (int)dlast.stride,
         below.data, (int)below.stride, 1, dbelow.data, (int)dbelow.stride);
    for (int64_t i = 0; i < rest; i++)
        add_scaled(block_at(dbelow, i, 0).data, block_at(below, i, 0).data, -*block_at(dlast, i, i).data, half);
    triangle_solve(dbelow, rest, half, factor, AS_IT_IS);
    triangle_of_product(gradient, half, 1, -1, dbelow, below, rest);
    reverse_cholesky(gradient, factor, half);
}

KERNEL(cholesky_grad) {
    int64_t order = width_of(call->op->inputs[0]);
    reverse_cholesky(block_of(copy_of_first_input(call), order), block_of(call->inputs[1], order), order);
    clear_above_diagonal(call->outputs[0], order);
}

KERNEL(triangular_solve) {
    int64_t rows = height_of(call, call->op->inputs[0]), order = width_of(call->op->inputs[0]);
    triangle_solve(block_of(copy_of_first_input(call), order), rows, order, block_of(call->inputs[1], order),
                   TRANSPOSED);
}

KERNEL(triangular_solve_grad) {
    int64_t rows = height_of(call, call->op->inputs[0]), order = width_of(call->op->inputs[0]);
    Block dx = block_of(copy_of_first_input(call), order);
    triangle_solve(dx, rows, order, block_of(call->inputs[1], order), AS_IT_IS);
    triangle_of_product(block_of(call->outputs[1], order), order, 0, -1, dx, block_of(call->inputs[2], order), rows);
    clear_above_diagonal(call->outputs[1], order);
}
