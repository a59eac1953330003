/* A Gaussian process's posterior at the rows, and the two terms of its loss. */
#include "engine/devices/cpu/kernels/product.h"
#include "engine/devices/cpu/kernels/triangle.h"
#include "engine/graph/gp_formulas.h"

INLINE real dot(const real *a, const real *b, int64_t count) {
    real sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* What OP_MARGINALS and its gradient share. */
typedef struct {
    int64_t rows, points, latents, root_width;
    bool is_diagonal;
    const real *whitened, *means, *roots;
    Block square; /* room for one root, unpacked */
} Operands;

static Operands take_operands(Call *call) {
    Value *const *inputs = call->op->inputs;
    int64_t points = width_of(inputs[0]), root_width = width_of(inputs[2]);
    Operands operands = {tensors_of(call, inputs[0]), points,          width_of(inputs[1]), root_width,
                         root_width == points,        call->inputs[0], call->inputs[1],     call->inputs[2]};
    if (!operands.is_diagonal) operands.square = block_of(take_scratch(call, points * points, sizeof(real)), points);
    return operands;
}

/* x ← x·S or x·Sᵀ, with the root S of one latent function. */
static void multiply_by_root(const Operands *operands, int64_t latent, Block x, Orientation orientation) {
    const real *root = operands->roots + latent * operands->root_width;
    if (operands->is_diagonal) {
        for (int64_t row = 0; row < operands->rows; row++)
            for (int64_t i = 0; i < operands->points; i++)
                x.data[row * x.stride + i] *= root[i];
        return;
    }
    for (int64_t i = 0; i < operands->points; i++)
        copy_reals(block_at(operands->square, i, 0).data, root + packed_start(i), i + 1);
    triangle_multiply(x, operands->rows, operands->points, operands->square, orientation);
}

/* The prior's variance that the points leave unexplained. Only rounding makes it negative, and then it counts as 0. */
INLINE real residual_variance(const Call *call, const Operands *operands, int64_t row) {
    const real *whitened = operands->whitened + row * operands->points;
    return *(const real *)call->inputs[3] - dot(whitened, whitened, operands->points);
}

KERNEL(marginals) {
    Operands operands = take_operands(call);
    if (is_sizing(call)) return;
    int64_t points = operands.points, latents = operands.latents, width = width_of(call->op->outputs[0]);
    real *marginals = call->outputs[0];
    Product means = product_of((Matrix){operands.whitened, points, 1}, operands.rows, points, latents, marginals);
    means.c_row_stride = width;
    product_run(&means, (Matrix){operands.means, latents, 1});
    for (int64_t row = 0; row < operands.rows; row++) {
        real residual = residual_variance(call, &operands, row);
        for (int64_t latent = 0; latent < latents; latent++)
            marginals[row * width + latents + latent] = residual < 0 ? 0 : residual;
        if (call->inputs[4]) marginals[row * width + 2 * latents] = *(const real *)call->inputs[4];
    }
    for (int64_t latent = 0; latent < latents; latent++) {
        Block projection = block_at(block_of(call->outputs[1], latents * points), 0, latent * points);
        for (int64_t row = 0; row < operands.rows; row++)
            copy_reals(block_at(projection, row, 0).data, operands.whitened + row * points, points);
        multiply_by_root(&operands, latent, projection, AS_IT_IS);
        for (int64_t row = 0; row < operands.rows; row++) {
            const real *projected = block_at(projection, row, 0).data;
            marginals[row * width + latents + latent] += dot(projected, projected, points);
        }
    }
}

static void add_root_gradient(const Operands *operands, const real *dprojection, real *droot) {
    int64_t points = operands->points;
    if (operands->is_diagonal) {
        for (int64_t row = 0; row < operands->rows; row++)
            for (int64_t i = 0; i < points; i++)
                droot[i] += operands->whitened[row * points + i] * dprojection[row * points + i];
        return;
    }
    triangle_of_product(operands->square, points, 0, 1, block_of(operands->whitened, points),
                        block_of(dprojection, points), operands->rows);
    for (int64_t i = 0; i < points; i++)
        add_scaled(droot + packed_start(i), block_at(operands->square, i, 0).data, 1, i + 1);
}

static void differentiate_means(const Call *call, const Operands *operands, Matrix dmeans) {
    int64_t rows = operands->rows, points = operands->points, latents = operands->latents;
    Product by_rows = product_of(dmeans, rows, latents, points, call->outputs[0]);
    product_run(&by_rows, (Matrix){operands->means, 1, latents});
    Product by_means = product_of((Matrix){operands->whitened, 1, points}, points, rows, latents, call->outputs[1]);
    by_means.adds = call->adds[1];
    product_run(&by_means, dmeans);
}

KERNEL(marginals_grad) {
    Operands operands = take_operands(call);
    int64_t points = operands.points, latents = operands.latents, width = width_of(call->op->inputs[5]);
    real *dprojection = take_scratch(call, operands.rows * points, sizeof(real));
    if (is_sizing(call)) return;
    const real *projections = call->inputs[4], *dy = call->inputs[5];
    real *dwhitened = call->outputs[0], *droots = begin_sum(call, 2), *dvariance = begin_sum(call, 3);
    differentiate_means(call, &operands, (Matrix){dy, width, 1});
    for (int64_t row = 0; row < operands.rows; row++) {
        if (residual_variance(call, &operands, row) < 0) continue;
        real dresidual = 0;
        for (int64_t latent = 0; latent < latents; latent++)
            dresidual += dy[row * width + latents + latent];
        *dvariance += dresidual;
        add_scaled(dwhitened + row * points, operands.whitened + row * points, -2 * dresidual, points);
    }
    for (int64_t latent = 0; latent < latents; latent++) {
        for (int64_t row = 0; row < operands.rows; row++) {
            real factor = 2 * dy[row * width + latents + latent];
            for (int64_t i = 0; i < points; i++)
                dprojection[row * points + i] = factor * projections[(row * latents + latent) * points + i];
        }
        add_root_gradient(&operands, dprojection, droots + latent * operands.root_width);
        multiply_by_root(&operands, latent, block_of(dprojection, points), TRANSPOSED);
        add_scaled(dwhitened, dprojection, 1, operands.rows * points);
    }
}

/* Returns Σx², and leaves the gradient of share·Σx²/2. */
static double shrink(const real *x, int64_t count, real share, real *dx) {
    double squares = 0;
#pragma omp simd reduction(+ : squares)
    for (int64_t i = 0; i < count; i++) {
        squares += (double)x[i] * (double)x[i];
        dx[i] = share * x[i];
    }
    return squares;
}

KERNEL(divergence) {
    const Value *mean = call->op->inputs[0], *root = call->op->inputs[1];
    const real *roots = call->inputs[1];
    real *droots = call->outputs[2];
    int64_t points = mean->shape.sizes[0], root_width = width_of(root);
    double share =
        call->op->attributes.factor * (double)call->chunk->rows.count / (double)size_max(1, call->chunk->batch_rows);
    double sum = shrink(call->inputs[0], count_of(call, mean), (real)share, call->outputs[1]) +
                 shrink(roots, count_of(call, root), (real)share, droots);
    for (int64_t latent = 0; latent < width_of(mean); latent++) {
        for (int64_t i = 0; i < points; i++) {
            int64_t diagonal = latent * root_width + (root_width == points ? i : packed_start(i) + i);
            sum -= 1 + 2 * log(fabs((double)roots[diagonal]));
            droots[diagonal] -= (real)share / roots[diagonal];
        }
    }
    *(double *)call->outputs[0] = share * sum / 2;
}

KERNEL(expected_loss) {
    const real *marginals = call->inputs[0], *weights = call->inputs[2], *offsets = call->inputs[3];
    int64_t width = width_of(call->op->inputs[0]);
    real *slopes = call->outputs[1];
    double sum = 0;
    for (int64_t row = 0; row < call->chunk->rows.count; row++, slopes += width) {
        real share = (real)call->chunk->loss_scale * (weights ? weights[row] : 1);
        sum += share * row_expected_loss(call->op->attributes.likelihood, marginals + row * width, width,
                                         call->inputs[1], row, offsets ? offsets[row] : 0, slopes);
        for (int64_t i = 0; i < width; i++)
            slopes[i] *= share;
    }
    *(double *)call->outputs[0] = sum;
}
