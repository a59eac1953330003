/* The sparse inputs of a text or of a vector. A tree asks about a few of them at a time, while a text's meaning is
 * spread thinly over many. So the trees get the terms that say most, and also a linear model's score of them all. */
#include "engine/base/vectors.h"
#include "engine/families/trees/inputs/fitting.h"

enum { RIDGE_STEPS = 10 };
/* A longer table is sampled: its entries times its signals, which is the work of one pass. */
static const double MOST_PASS_WORK = 1e7;

/* Every `step`th training row of an encoder's sparse inputs. */
typedef struct {
    const InputFitter *fitter;
    const Source *source;
    int64_t width, step;
} SparseSample;

static SparseSample sample_of(const InputFitter *fitter, int32_t encoder) {
    const Source *source = &fitter->feed[sparse_slot(encoder)];
    int64_t entries = 0;
    for (int64_t i = 0; i < fitter->rows.count; i++)
        entries += source->starts[row_set_at(fitter->rows, i) + 1] - source->starts[row_set_at(fitter->rows, i)];
    int64_t step = 1 + (int64_t)((double)entries * fitter->signal_count / MOST_PASS_WORK);
    return (SparseSample){fitter, source, group_at(fitter->design, encoder)->sparse_width, step};
}

typedef struct {
    int64_t first, end;
} Entries;

static Entries entries_at(const SparseSample *sample, int64_t index) {
    int64_t row = row_set_at(sample->fitter->rows, index);
    return (Entries){sample->source->starts[row], sample->source->starts[row + 1]};
}

/* An entry beyond a float32's range adds nothing to a sum. */
static double value_at(const SparseSample *sample, int64_t at) {
    double value = element_get(sample->source->type, sample->source->elements, at);
    return isfinite((float)value) ? value : 0;
}

/* The least-squares problem of the signals on the terms, without one inner fold or with all of them. */
typedef struct {
    double *squares;      /* by term: Σ w·x² */
    double *correlations; /* [term, signal]: Σ w·x·(y − mean) */
    double *holders;      /* by term: the rows that have it */
    double variance;      /* of the signals together */
    double rows;
} Moments;

static bool measure(Moments *moments, const SparseSample *sample, int left_out, Arena *arena) {
    const InputFitter *fitter = sample->fitter;
    int32_t count = fitter->signal_count;
    double *numbers = arena_try_alloc(arena, sample->width * (2 + count), sizeof *numbers, fitter->error);
    if (!numbers) return false;
    *moments = (Moments){numbers, numbers + 2 * sample->width, numbers + sample->width};
    for (int64_t i = 0; i < fitter->rows.count; i += sample->step) {
        if (inner_fold_at(fitter, i) == left_out) continue;
        double residuals[MOST_SIGNALS], weight = fitter->weights[i];
        for (int32_t k = 0; k < count; k++)
            residuals[k] = fitter->signals[i * count + k] - fitter->means[left_out][k];
        moments->variance += weight * vector_dot(residuals, residuals, count);
        moments->rows++;
        Entries entries = entries_at(sample, i);
        for (int64_t at = entries.first; at < entries.end; at++) {
            int64_t term = sample->source->indices[at];
            double value = value_at(sample, at);
            moments->squares[term] += weight * value * value;
            moments->holders[term]++;
            vector_add_scaled(moments->correlations + term * count, residuals, weight * value, count);
        }
    }
    moments->variance /= fmax(1, moments->rows);
    return true;
}

typedef struct {
    double merit;
    int64_t term;
} RankedTerm;

static int best_first(const void *left, const void *right) {
    const RankedTerm *a = left, *b = right;
    return a->merit != b->merit ? compare_doubles(b, a) : (a->term > b->term) - (a->term < b->term);
}

/* The variance that the term explains alone, which is about 1 by chance. A common term gets more, since it may matter
 * together with others. */
static double merit_of(const Moments *moments, int64_t term, int32_t signal_count) {
    const double *correlations = moments->correlations + term * signal_count;
    double explained = vector_dot(correlations, correlations, signal_count),
           scale = moments->squares[term] * moments->variance;
    return (scale > 0 ? explained / scale : 0) + 2 * log2(moments->holders[term]);
}

bool add_terms(const InputFitter *fitter, int32_t encoder, int64_t most_terms) {
    SCOPED_ARENA arena = {0};
    SparseSample sample = sample_of(fitter, encoder);
    Moments moments;
    RankedTerm *ranking = arena_try_alloc(&arena, sample.width, sizeof *ranking, fitter->error);
    if (!ranking || !measure(&moments, &sample, INNER_FOLDS, &arena)) return false;
    int64_t count = 0;
    for (int64_t term = 0; term < sample.width; term++)
        if (moments.holders[term] > 0)
            ranking[count++] = (RankedTerm){merit_of(&moments, term, fitter->signal_count), term};
    qsort(ranking, (size_t)count, sizeof *ranking, best_first);
    InputBlock block = {BLOCK_TERMS, {encoder, NO_OPERAND}, .count = (int32_t)size_min(count, most_terms)};
    if (!key_index_open(&block.keys, block.count, fitter->arena, fitter->error)) return false;
    for (int32_t i = 0; i < block.count; i++)
        key_index_add(&block.keys, ranking[i].term);
    if (block.count > 0) inputs_add_block(fitter->inputs, block, fitter->arena);
    return true;
}

/* product = (XᵀWX + penalty)·direction, for all the signals at once. */
static void multiply(const SparseSample *sample, int left_out, double penalty, const double *direction,
                     double *product) {
    const InputFitter *fitter = sample->fitter;
    int32_t count = fitter->signal_count;
    const int32_t *terms = sample->source->indices;
    for (int64_t i = 0; i < sample->width * count; i++)
        product[i] = penalty * direction[i];
    for (int64_t i = 0; i < fitter->rows.count; i += sample->step) {
        if (inner_fold_at(fitter, i) == left_out) continue;
        Entries entries = entries_at(sample, i);
        double scores[MOST_SIGNALS] = {0};
        for (int64_t at = entries.first; at < entries.end; at++)
            vector_add_scaled(scores, direction + (int64_t)terms[at] * count, value_at(sample, at), count);
        for (int64_t at = entries.first; at < entries.end; at++)
            vector_add_scaled(product + (int64_t)terms[at] * count, scores, fitter->weights[i] * value_at(sample, at),
                              count);
    }
}

/* Ridge regression by conjugate gradients, preconditioned by the diagonal. The penalty is a row's mean squared norm,
 * which is the usual 1 for rows of unit length. */
static bool solve_ridge(const SparseSample *sample, int left_out, float *weights) {
    SCOPED_ARENA arena = {0};
    Moments moments;
    int32_t count = sample->fitter->signal_count;
    int64_t size = sample->width * count;
    double *solution = arena_try_alloc(&arena, 3 * size, sizeof *solution, sample->fitter->error);
    if (!solution || !measure(&moments, sample, left_out, &arena)) return false;
    double *direction = solution + size, *product = direction + size, *residual = moments.correlations;
    double penalty = 0, last_norm = INFINITY;
    for (int64_t term = 0; term < sample->width; term++)
        penalty += moments.squares[term] / fmax(1, moments.rows);
    for (int step = 0; penalty > 0 && step < RIDGE_STEPS; step++) {
        for (int64_t i = 0; i < size; i++)
            product[i] = residual[i] / (moments.squares[i / count] + penalty);
        double norm = vector_dot(residual, product, size);
        if (!(norm > 0)) break;
        vector_scale(direction, norm / last_norm, size);
        vector_add_scaled(direction, product, 1, size);
        multiply(sample, left_out, penalty, direction, product);
        double length = norm / vector_dot(direction, product, size);
        vector_add_scaled(solution, direction, length, size);
        vector_add_scaled(residual, product, -length, size);
        last_norm = norm;
    }
    for (int64_t i = 0; i < size; i++)
        weights[i] = isfinite((float)solution[i]) ? (float)solution[i] : 0;
    return true;
}

/* New rows get the mean of the inner folds' models. */
bool add_scores(const InputFitter *fitter, int32_t encoder) {
    SparseSample sample = sample_of(fitter, encoder);
    int64_t size = sample.width * fitter->signal_count;
    float *tables = arena_try_alloc(fitter->arena, (INNER_FOLDS + 1) * size, sizeof *tables, fitter->error);
    if (!tables) return false;
    float *mean = tables + INNER_FOLDS * size;
    for (int fold = 0; fold < INNER_FOLDS; fold++) {
        if (!solve_ridge(&sample, fold, tables + fold * size)) return false;
        for (int64_t i = 0; i < size; i++)
            mean[i] += tables[fold * size + i] / INNER_FOLDS;
    }
    InputBlock block = {BLOCK_SCORES,  {encoder, NO_OPERAND}, .count = fitter->signal_count,
                        .table = mean, sample.width,          tables};
    inputs_add_block(fitter->inputs, block, fitter->arena);
    return true;
}
