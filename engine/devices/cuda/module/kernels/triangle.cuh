/* The Cholesky factor, solves with it, and their gradients. */
#pragma once

#include "engine/devices/cuda/module/kernels/product.cuh"
#include "engine/graph/gp_formulas.h"

namespace {

/* A captured step cannot ask the host whether to try again with more jitter. So cuSOLVER always has this many tries,
 * of which float32 often needs the second, and one block goes on from there in the rare case that they all fail. */
enum { SOLVER_TRIES = REAL_BITS == 32 ? 2 : 1 };

struct FactorStatus {
    double jitter;
    int failed_pivot; /* cuSOLVER's */
    bool is_factored;
};

/* The factor is column-major, as cuSOLVER has it. */
struct Factoring {
    const real *matrix;
    real *factor;
    int64_t order;
    FactorStatus *status;

    __device__ real jittered(int64_t row, int64_t column, double jitter) const {
        if (column > row) return 0;
        return matrix[row * order + column] + (row == column ? (real)jitter : 0);
    }
};

/* In exact arithmetic no squared pivot is below the jitter, so one far below it is rounding error. */
__device__ bool is_sound_pivot(real pivot, double jitter) {
    return pivot >= (real)sqrt(jitter / 2);
}

__device__ bool factor_in_block(Factoring of, double jitter) {
    for (int64_t column = 0; column < of.order; column++) {
        real *own = of.factor + column * of.order;
        for (int64_t row = column + threadIdx.x; row < of.order; row += THREADS) {
            real rest = of.jittered(row, column, jitter);
            for (const real *earlier = of.factor; earlier < own; earlier += of.order)
                rest -= earlier[row] * earlier[column];
            own[row] = rest;
        }
        __syncthreads();
        real pivot = real_sqrt(own[column]);
        __syncthreads();
        if (!is_sound_pivot(pivot, jitter)) return false;
        for (int64_t row = column + threadIdx.x; row < of.order; row += THREADS)
            own[row] = row == column ? pivot : own[row] / pivot;
        __syncthreads();
    }
    return true;
}

/* The jitter follows from the matrix alone, by the same steps as on the CPU. */
__global__ void __launch_bounds__(THREADS) check_factor_kernel(Factoring of, int tries) {
    double jitter = tries == 1 ? FIRST_JITTER : of.status->jitter;
    bool has_flaw = of.status->failed_pivot != 0;
    for (int64_t i = threadIdx.x; i < of.order; i += THREADS)
        has_flaw |= !is_sound_pivot(of.factor[i * of.order + i], jitter);
    bool is_factored = !__syncthreads_or(has_flaw);
    real largest = 0;
    for (int64_t i = 0; !is_factored && i < of.order; i++)
        largest = of.matrix[i * of.order + i] > largest ? of.matrix[i * of.order + i] : largest;
    while (!is_factored && jitter < (double)largest) {
        jitter = raised_jitter(jitter, of.order, largest);
        if (tries < SOLVER_TRIES) break;
        is_factored = factor_in_block(of, jitter);
    }
    if (threadIdx.x == 0) *of.status = {jitter, 0, is_factored};
}

void try_solver(GpuContext &context, Factoring of, int tries) {
    cusolverDnHandle_t solver = solver_of(context);
    int order = (int)of.order, room = 0;
    auto read = [=] __device__(int64_t, int64_t row, int64_t column) {
        return of.jittered(row, column, tries == 1 ? FIRST_JITTER : of.status->jitter);
    };
    auto write = [=] __device__(int64_t, int64_t row, int64_t column, real value) {
        of.factor[column * of.order + row] = value;
    };
    transpose(context, 1, order, order, read, write);
    if (has_failed(context)) return;
    check(context, CUSOLVER(potrf_bufferSize)(solver, CUBLAS_FILL_MODE_LOWER, order, of.factor, order, &room),
          "factoring a matrix");
    real *workspace = take(context, room);
    if (has_failed(context)) return;
    check(context,
          CUSOLVER(potrf)(solver, CUBLAS_FILL_MODE_LOWER, order, of.factor, order, workspace, room,
                          &of.status->failed_pivot),
          "factoring a matrix");
    launch(context, check_factor_kernel, 1, THREADS, of, tries);
}

void cholesky(const Task &task) {
    int64_t order = width_of(task.op.inputs[0]);
    Factoring of = {task.input(0), take(task, order * order), order, take<FactorStatus>(task, 1)};
    if (has_failed(task)) return;
    for (int tries = 1; tries <= SOLVER_TRIES; tries++)
        try_solver(task, of, tries);
    real *factor = task.output(0);
    double *raised = task.output<double>(1);
    StreamState *state = task.context.state;
    /* With so much jitter, only a matrix that is not finite fails. */
    auto read = [=] __device__(int64_t, int64_t column, int64_t row) {
        if (column > row) return REAL(0);
        return of.status->is_factored ? of.factor[column * order + row] : REAL(NAN);
    };
    auto write = [=] __device__(int64_t, int64_t column, int64_t row, real value) {
        factor[row * order + column] = value;
        if (row > 0 || column > 0) return;
        *raised = of.status->jitter > FIRST_JITTER ? of.status->jitter : 0;
        state->raised_jitter = fmax(state->raised_jitter, *raised);
    };
    transpose(task, 1, order, order, read, write);
}

/* Clears what is above the diagonal, and scales what is on it. */
void keep_triangle(GpuContext &context, real *matrix, Divisor order, real diagonal_factor) {
    fill(context, matrix, order.size * order.size, [=] __device__(int64_t at) {
        int64_t row = at, column = order.peel(row);
        if (column > row) return REAL(0);
        return column < row ? matrix[at] : diagonal_factor * matrix[at];
    });
}

/* With Φ the lower triangle and half the diagonal, the gradient is C⁻ᵀ·Φ(Cᵀ·dC)·C⁻¹, folded onto its lower triangle. */
void cholesky_grad(const Task &task) {
    Divisor divisor = width_of(task.op.inputs[0]);
    int64_t order = divisor.size;
    const real *factor = task.input(1);
    real *whole = take(task, order * order);
    multiply_matrices(task, {whole, order, order, order}, transposed(factor, order), {task.input(0), order}, order);
    keep_triangle(task, whole, divisor, REAL(0.5));
    solve(task, whole, order, order, Side::AFTER, {factor, order});
    solve(task, whole, order, order, Side::BEFORE, transposed(factor, order));
    fill(task, task.output(0), order * order, [=] __device__(int64_t at) {
        int64_t row = at, column = divisor.peel(row);
        if (column > row) return REAL(0);
        return column < row ? whole[at] + whole[column * order + row] : whole[at];
    });
}

void triangular_solve(const Task &task) {
    int64_t rows = task.height(task.op.inputs[0]), order = width_of(task.op.inputs[0]);
    copy(task, task.output(0), task.input(0), rows * order);
    solve(task, task.output(0), rows, order, Side::AFTER, transposed(task.input(1), order));
}

void triangular_solve_grad(const Task &task) {
    int64_t rows = task.height(task.op.inputs[0]), order = width_of(task.op.inputs[0]);
    real *dx = task.output(0), *dfactor = task.output(1);
    copy(task, dx, task.input(0), rows * order);
    solve(task, dx, rows, order, Side::AFTER, {task.input(1), order});
    multiply_matrices(task, {dfactor, order, order, order, false, -1}, transposed(dx, order), {task.input(2), order},
                      rows);
    keep_triangle(task, dfactor, order, 1);
}

} // namespace
