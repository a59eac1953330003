/* The work of a round that is done once for each row. */
#include "engine/base/random.h"
#include "engine/families/trees/kernels/kernels.h"

#define REAL_BITS 32
#include "engine/graph/formulas.h"

enum { SUM_LANES = 16, BAG_ROWS = 256 };

/* Some rows, whose arrays are all [rows, width]. */
typedef struct {
    int64_t first, rows, width;
    float *restrict outputs, *restrict targets, *restrict gradients, *restrict losses, *restrict hessians;
} Block;

typedef enum { AS_THEY_ARE, SIZES, SQUARES } Summed;

SPECIALIZED float summed_part(Summed summed, float x) {
    if (summed == SIZES) return fabsf(x);
    return summed == SQUARES ? x * x : x;
}

SPECIALIZED double sum_of(Summed summed, const float *numbers, int64_t count) {
    float lanes[SUM_LANES] = {0};
    int64_t at = 0;
    for (; at + SUM_LANES <= count; at += SUM_LANES)
#pragma omp simd
        for (int lane = 0; lane < SUM_LANES; lane++)
            lanes[lane] += summed_part(summed, numbers[at + lane]);
    double sum = 0;
    for (; at < count; at++)
        sum += summed_part(summed, numbers[at]);
    for (int lane = 0; lane < SUM_LANES; lane++)
        sum += lanes[lane];
    return sum;
}

SPECIALIZED void read_labels(const RowState *state, Block block) {
    const Objective *objective = &state->objective;
    const Labels *labels = objective->labels;
    RowSet rows = row_set_part(objective->rows, block.first, block.rows);
    int64_t width = block.width;
    memcpy(block.outputs, state->outputs + block.first * width, (size_t)(block.rows * width) * sizeof(float));
    for (int64_t i = 0; labels->offsets && i < block.rows; i++)
        block.outputs[i * width] += (float)labels->offsets[row_set_at(rows, i)];
    if (objective->label_width == width) {
        for (int64_t i = 0; i < block.rows; i++)
            for (int64_t k = 0; k < width; k++)
                block.targets[i * width + k] = (float)labels->values[row_set_at(rows, i) * width + k];
        return;
    }
    memset(block.targets, 0, (size_t)(block.rows * width) * sizeof(float));
    for (int64_t i = 0; i < block.rows; i++)
        block.targets[i * width + (int64_t)labels->values[row_set_at(rows, i)]] = 1;
}

/* A loss with no curvature counts its rows. Huber's gets the weights of reweighted least squares, whose steps never
 * overshoot. */
SPECIALIZED float step_curvature(LossKind loss, float z, float y) {
    if (loss == LOSS_ABSOLUTE || loss == LOSS_QUANTILE) return 1;
    if (loss == LOSS_HUBER) return 1 / real_clamp(fabsf(z - y), 1, INFINITY);
    return loss_curvature(loss, z, y);
}

SPECIALIZED void derive_pointwise(LossKind loss, float quantile, Block block) {
#pragma omp simd
    for (int64_t i = 0; i < block.rows * block.width; i++) {
        float z = block.outputs[i], y = block.targets[i], tilt = loss_tilt(loss, quantile, z, y);
        block.losses[i] = tilt * loss_value(loss, z, y);
        block.gradients[i] = tilt * loss_slope(loss, z, y);
        block.hessians[i] = step_curvature(loss, z, y);
    }
}

/* The hessian is the diagonal one. The losses' array first holds each row's sum of exponentials. */
static void derive_softmax(Block block) {
    int64_t width = block.width, count = block.rows * width;
    for (float *row = block.outputs; row < block.outputs + count; row += width) {
        float top = row[0];
        for (int64_t k = 1; k < width; k++)
            top = row[k] > top ? row[k] : top;
        for (int64_t k = 0; k < width; k++)
            row[k] -= top;
    }
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        block.gradients[i] = real_exp(block.outputs[i]);
    for (int64_t first = 0; first < count; first += width) {
        float sum = 0;
        for (int64_t k = 0; k < width; k++)
            sum += block.gradients[first + k];
        for (int64_t k = 0; k < width; k++)
            block.losses[first + k] = sum;
    }
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        float probability = block.gradients[i] / block.losses[i];
        block.losses[i] = block.targets[i] * (real_log(block.losses[i]) - block.outputs[i]);
        block.gradients[i] = probability - block.targets[i];
        block.hessians[i] = probability * (1 - probability);
    }
}

static void derive_loss(const Objective *objective, Block block) {
    switch (objective->loss) {
#define CASE(loss) \
    case loss: derive_pointwise(loss, (float)objective->quantile, block); break;
        EACH_POINTWISE_LOSS(CASE)
#undef CASE
    case LOSS_ONE_VS_REST: derive_pointwise(LOSS_LOGISTIC, 0, block); break;
    case LOSS_SOFTMAX: derive_softmax(block); break;
    }
}

SPECIALIZED void weigh(const float *weights, Block block) {
    for (int64_t i = 0; i < block.rows; i++) {
        for (int64_t at = i * block.width; at < (i + 1) * block.width; at++) {
            block.losses[at] *= weights[i];
            block.gradients[at] *= weights[i];
            block.hessians[at] *= weights[i];
        }
    }
}

SPECIALIZED void find_masses(const RowState *state, Block block, float *restrict masses) {
    if (!state->mass_is_hessian) {
        for (int64_t i = 0; i < block.rows; i++)
            masses[i] = row_weight(state, block.first + i);
        return;
    }
    for (int64_t i = 0; i < block.rows; i++) {
        float sum = block.hessians[i * block.width];
        for (int64_t k = 1; k < block.width; k++)
            sum += block.hessians[i * block.width + k];
        masses[i] = sum / (float)block.width;
    }
}

SPECIALIZED void write_terms(const RowState *state, Block block, const float *masses, int64_t term_count) {
    float *restrict terms = state->terms + block.first * term_count;
    for (int64_t i = 0; i < block.rows; i++) {
        terms[i * term_count] = masses[i];
        for (int64_t k = 0; k < block.width; k++)
            terms[(i + 1) * term_count - block.width + k] = block.gradients[i * block.width + k];
    }
}

static void write_sketches(const RowState *state, Block block) {
    for (int64_t i = 0; i < block.rows; i++) {
        float *sketch = state->terms + (block.first + i) * state->term_count + 1;
        memset(sketch, 0, MOST_SUMMED_GRADIENTS * sizeof *sketch);
        for (int64_t k = 0; k < block.width; k++)
            sketch[state->sketch_places[k]] += state->sketch_signs[k] * block.gradients[i * block.width + k];
    }
}

SPECIALIZED void derive_rows(const RowState *state, int64_t first, int64_t end, float *scratch, RowSums *sums,
                             int64_t width, int64_t term_count) {
    int64_t most = derive_rows_for(width), size = most * width;
    for (; first < end; first += most) {
        Block block = {first,
                       size_min(most, end - first),
                       width,
                       scratch,
                       scratch + size,
                       scratch + 2 * size,
                       scratch + 3 * size,
                       state->hessians + first * width};
        read_labels(state, block);
        derive_loss(&state->objective, block);
        if (state->weights) weigh(state->weights + first, block);
        float *masses = block.targets;
        find_masses(state, block, masses);
        write_terms(state, block, masses, term_count);
        if (state->sketch_places) write_sketches(state, block);
        sums->loss += sum_of(AS_THEY_ARE, block.losses, block.rows * width);
        sums->mass += sum_of(AS_THEY_ARE, masses, block.rows);
        sums->gradient_sizes += sum_of(SIZES, block.gradients, block.rows * width);
        sums->gradient_squares += sum_of(SQUARES, block.gradients, block.rows * width);
    }
}

static void derive(const RowState *state, int64_t first, int64_t end, float *scratch, RowSums *sums) {
    if (state->objective.width == 1)
        derive_rows(state, first, end, scratch, sums, 1, 2);
    else
        derive_rows(state, first, end, scratch, sums, state->objective.width, state->term_count);
}

static int64_t draw(const RowState *state, Bag bag, int64_t first, int64_t end, int32_t *list) {
    int64_t count = 0;
    if (bag.limit == UINT32_MAX && !state->weights) {
        for (; count < end - first; count++)
            list[count] = (int32_t)(first + count);
        return count;
    }
    for (; first < end; first += BAG_ROWS) {
        int32_t is_in[BAG_ROWS], rows = (int32_t)size_min(BAG_ROWS, end - first);
        for (int32_t i = 0; i < BAG_ROWS; i++)
            is_in[i] = random_bits32(bag.key, (uint32_t)first + (uint32_t)i) <= bag.limit;
        for (int32_t i = 0; state->weights && i < rows; i++)
            is_in[i] &= state->weights[first + i] > 0;
        for (int32_t i = 0; i < rows; i++) {
            list[count] = (int32_t)first + i;
            count += is_in[i];
        }
    }
    return count;
}

SPECIALIZED void sum_listed(const RowState *state, const int32_t *list, int64_t count, const uint16_t *leaves,
                            double *restrict sums, int64_t width, int64_t term_count) {
    for (int64_t i = 0; i < count; i++) {
        int64_t row = list[i];
        const float *gradients = state->terms + (row + 1) * term_count - width;
        double *own = sums + leaves[row] * (1 + 2 * width);
        own[0] += row_weight(state, row);
        for (int64_t k = 0; k < width; k++) {
            own[1 + k] += gradients[k];
            own[1 + width + k] += state->hessians[row * width + k];
        }
    }
}

static void sum_leaves(const RowState *state, Bag bag, const uint16_t *leaves, int64_t first, int64_t end,
                       double *sums) {
    for (int32_t list[BAG_ROWS]; first < end; first += BAG_ROWS) {
        int64_t count = draw(state, bag, first, size_min(end, first + BAG_ROWS), list);
        if (state->objective.width == 1)
            sum_listed(state, list, count, leaves, sums, 1, 2);
        else
            sum_listed(state, list, count, leaves, sums, state->objective.width, state->term_count);
    }
}

static void add_leaves(const RowState *state, const uint16_t *leaves, const float *values, int64_t first, int64_t end) {
    float *restrict outputs = state->outputs;
    int64_t width = state->objective.width;
    for (int64_t row = first; width == 1 && row < end; row++)
        outputs[row] += values[leaves[row]];
    for (int64_t row = first; width > 1 && row < end; row++)
        for (int64_t k = 0; k < width; k++)
            outputs[row * width + k] += values[leaves[row] * width + k];
}

const RowKernels OWN_KERNELS(row_kernels) = {derive, draw, sum_leaves, add_leaves};
