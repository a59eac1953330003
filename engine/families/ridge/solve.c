/* The normal equations, summed a block of rows at a time and solved by Cholesky's factor, all in float64. */
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/base/vectors.h"
#include "engine/devices/cpu/blas.h"
#include "engine/families/ridge/ridge.h"
#include "engine/prepare/backbone.h"

enum { BLOCK_ROWS = 256, MOST_LEFT_OUT_ROWS = 2048, MOST_LEFT_OUT_SCORES = 1 << 20 };
/* The variance of |z|, for a standard normal z. */
static const double FOLDED_VARIANCE = 1 - M_2_PI;
static const double PHASE_DEVIATION = 0.5;
/* The bias has only what keeps the equations regular. */
static const double BIAS_PENALTY = 1e-3;

typedef struct {
    Fit *fit;
    const Design *design;
    const Blas *blas;
    int inputs, randoms, width, outputs; /* the width is that of a row's features, and a 1 for the bias */
    Predictor *reader;                   /* gives the encoded rows */
    double weight_unit;                  /* the training rows' mean weight */
    double *projection, *phase;
    double *gram;         /* [width, width], of which the lower triangle; then its factor */
    double *coefficients; /* [width, outputs]; at first the right-hand side */
    double *class_weights;
    /* The block at hand. */
    int count;
    double *features, *targets, *weights;
    int64_t *labels;
} Solver;

static int feature_width(const Design *design) {
    return (int)(ridge_input_count(design) + ridge_spec(design)->random_features + 1);
}

int64_t ridge_memory_bytes(const Design *design) {
    int64_t width = feature_width(design), outputs = design->link.width;
    int64_t numbers = width * (width + outputs + 2 * BLOCK_ROWS) + design->variables.size + 3 * MOST_LEFT_OUT_SCORES;
    return variables_bytes(&design->variables) + numbers * (int64_t)sizeof(double);
}

static const Variable *variable_called(const Solver *solver, const char *name) {
    SCOPED_ARENA arena = {0};
    return variables_find(&solver->design->variables,
                          arena_format(&arena, "%s/%s", network_of(solver->design)->nodes[1].name, name));
}

static void read_variable(const Solver *solver, const char *name, double *values) {
    const Variable *variable = variable_called(solver, name);
    const void *weights = flat_read(solver->fit->weights);
    for (int64_t i = 0; i < variable->count; i++)
        values[i] = variable_get(&solver->design->variables, variable, weights, i);
}

static void write_variable(const Solver *solver, const char *name, const double *values) {
    const Variable *variable = variable_called(solver, name);
    void *weights = flat_write(solver->fit->weights);
    for (int64_t i = 0; i < variable->count; i++)
        variable_set(&solver->design->variables, variable, weights, i, values[i]);
}

static double *numbers(const Solver *solver, int64_t count, Arena *arena) {
    return arena_try_alloc(arena, count, sizeof(double), solver->fit->error);
}

static double weight_of_row(const Fit *fit, int64_t row) {
    const Labels *labels = &fit->fold.examples->labels;
    const double *by_class = fit->choice->prepared->class_weights;
    return labels_weight(labels, row) * (by_class ? by_class[(int64_t)labels->values[row]] : 1);
}

static bool open_solver(Solver *solver, Fit *fit, Arena *arena) {
    const Design *design = &fit->choice->design;
    *solver = (Solver){fit,
                       design,
                       blas_get(),
                       (int)ridge_input_count(design),
                       (int)ridge_spec(design)->random_features,
                       feature_width(design),
                       (int)design->link.width};
    int64_t width = solver->width;
    PredictorRequest request = {network_of(design)->nodes[0].name, BLOCK_ROWS, team_create_in(arena, 1, fit->error)};
    solver->reader = request.team ? predictor_open_loaded(design, NULL, request, arena, fit->error) : NULL;
    solver->projection = numbers(solver, (int64_t)solver->inputs * solver->randoms, arena);
    solver->phase = numbers(solver, solver->randoms, arena);
    solver->gram = numbers(solver, width * width, arena);
    solver->coefficients = numbers(solver, width * solver->outputs, arena);
    solver->class_weights = numbers(solver, design->target->class_count, arena);
    solver->features = numbers(solver, BLOCK_ROWS * width, arena);
    solver->targets = numbers(solver, (int64_t)BLOCK_ROWS * solver->outputs, arena);
    solver->weights = numbers(solver, BLOCK_ROWS, arena);
    solver->labels = arena_alloc(arena, BLOCK_ROWS, sizeof *solver->labels);
    RowSet rows = fit->fold.training;
    for (int64_t i = 0; i < rows.count; i++)
        solver->weight_unit += weight_of_row(fit, row_set_at(rows, i)) / (double)rows.count;
    if (!(solver->weight_unit > 0)) solver->weight_unit = 1;
    return solver->reader && !error_is_set(fit->error);
}

static double *features_of(const Solver *solver, int64_t row) {
    return solver->features + row * solver->width;
}

/* Makes a block of the rows from `first` on, with their inputs as their first features. */
static void read_block(Solver *solver, RowSet rows, int64_t first) {
    const Labels *labels = &solver->fit->fold.examples->labels;
    RowSet block = row_set_part(rows, first, size_min(solver->reader->block_rows, rows.count - first));
    const double *inputs = predictor_run(solver->reader, solver->fit->feed, block);
    solver->count = (int)block.count;
    for (int64_t i = 0; i < block.count; i++) {
        memcpy(features_of(solver, i), inputs + i * solver->inputs, (size_t)solver->inputs * sizeof *inputs);
        solver->labels[i] = (int64_t)labels->values[row_set_at(block, i)];
        solver->weights[i] = weight_of_row(solver->fit, row_set_at(block, i)) / solver->weight_unit;
    }
}

/* Returns the mean squared distance of the training rows from their center, or 1 if they are all alike. */
static double measure_inputs(Solver *solver, double *center) {
    RowSet rows = solver->fit->fold.training;
    double squares = 0;
    for (int64_t first = 0; first < rows.count; first += solver->count) {
        read_block(solver, rows, first);
        for (int i = 0; i < solver->count; i++) {
            double share = solver->weights[i] / (double)rows.count;
            vector_add_scaled(center, features_of(solver, i), share, solver->inputs);
            squares += share * vector_dot(features_of(solver, i), features_of(solver, i), solver->inputs);
        }
    }
    double variance = squares - vector_dot(center, center, solver->inputs);
    return variance > 1e-9 * squares ? variance : 1;
}

/* Each projection of a row is about standard normal. Its fold is a little off the center, as few inputs need. */
static void draw_projection(const Solver *solver, const double *center, double variance) {
    uint64_t key = random_key(fit_seed(solver->fit), RANDOM_INITIAL, 0);
    uint64_t drawn = 0;
    for (int64_t k = 0; k < solver->randoms; k++)
        solver->phase[k] = PHASE_DEVIATION * random_normal(key, drawn++);
    for (int64_t input = 0; input < solver->inputs; input++) {
        double *row = solver->projection + input * solver->randoms;
        for (int64_t k = 0; k < solver->randoms; k++)
            row[k] = random_normal(key, drawn++) / sqrt(variance);
        vector_add_scaled(solver->phase, row, -center[input], solver->randoms);
    }
    write_variable(solver, RIDGE_PROJECTION, solver->projection);
    write_variable(solver, RIDGE_PHASE, solver->phase);
}

/* Adds the block's other features, and its targets. */
static void complete_block(const Solver *solver) {
    const Target *target = solver->design->target;
    for (int i = 0; i < solver->count; i++)
        memcpy(features_of(solver, i) + solver->inputs, solver->phase, (size_t)solver->randoms * sizeof(double));
    solver->blas->dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, solver->count, solver->randoms, solver->inputs, 1,
                        solver->features, solver->width, solver->projection, solver->randoms, 1,
                        solver->features + solver->inputs, solver->width);
    for (int64_t i = 0; i < solver->count; i++) {
        double *features = features_of(solver, i);
        for (int k = solver->inputs; k < solver->width - 1; k++)
            features[k] = fabs(features[k]);
        features[solver->width - 1] = 1;
        for (int k = 0; k < solver->outputs; k++)
            solver->targets[i * solver->outputs + k] =
                solver->labels[i] == (target->task == TASK_BINARY ? target->positive : k);
    }
}

static void add_block(const Solver *solver) {
    complete_block(solver);
    for (int64_t i = 0; i < solver->count; i++) {
        vector_scale(features_of(solver, i), sqrt(solver->weights[i]), solver->width);
        vector_scale(solver->targets + i * solver->outputs, sqrt(solver->weights[i]), solver->outputs);
        solver->class_weights[solver->labels[i]] += solver->weights[i];
    }
    solver->blas->dsyrk(CblasRowMajor, CblasLower, CblasTrans, solver->width, solver->count, 1, solver->features,
                        solver->width, 1, solver->gram, solver->width);
    solver->blas->dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, solver->width, solver->outputs, solver->count, 1,
                        solver->features, solver->width, solver->targets, solver->outputs, 1, solver->coefficients,
                        solver->outputs);
}

/* A name such as "card_arrival" tells a model of texts about as much as one more example would. */
static void add_class_names(Solver *solver) {
    const Features *features = &solver->design->features;
    if (!ridge_spec(solver->design)->class_names || features->encoder_count != 1) return;
    solver->count = 0;
    for (int64_t label = 0; label < solver->design->target->class_count; label++) {
        if (!embedding_of_class_name(features->encoders, label, features_of(solver, solver->count))) continue;
        solver->labels[solver->count] = label;
        solver->weights[solver->count++] = 1;
        if (solver->count < BLOCK_ROWS) continue;
        add_block(solver);
        solver->count = 0;
    }
    if (solver->count > 0) add_block(solver);
}

/* The inputs and the random features each make up half of the kernel, whose mean diagonal is then 2. The penalty draws
 * the coefficients towards what they are now. */
static void start_equations(const Solver *solver, double variance) {
    double penalty = ridge_spec(solver->design)->penalty;
    read_variable(solver, RIDGE_KERNEL, solver->coefficients);
    read_variable(solver, RIDGE_BIAS, solver->coefficients + (int64_t)(solver->width - 1) * solver->outputs);
    for (int64_t k = 0; k < solver->width; k++) {
        double own = penalty * (k < solver->inputs ? variance : FOLDED_VARIANCE * solver->randoms);
        if (k == solver->width - 1) own = BIAS_PENALTY;
        solver->gram[k * solver->width + k] = own;
        vector_scale(solver->coefficients + k * solver->outputs, own, solver->outputs);
    }
}

/* LAPACK reads by columns, so its upper triangle is our lower one. */
static bool solve(const Solver *solver) {
    int failure;
    solver->blas->dpotrf("U", &solver->width, solver->gram, &solver->width, &failure);
    if (failure)
        return error_set(solver->fit->error, ERROR_INVALID, "diverged",
                         "the ridge classifier's equations have no solution; standardise its inputs, or raise "
                         "model.penalty");
    for (int pass = 0; pass < 2; pass++)
        solver->blas->dtrsm(CblasRowMajor, CblasLeft, CblasLower, pass ? CblasTrans : CblasNoTrans, CblasNonUnit,
                            solver->width, solver->outputs, 1, solver->gram, solver->width, solver->coefficients,
                            solver->outputs);
    write_variable(solver, RIDGE_KERNEL, solver->coefficients);
    write_variable(solver, RIDGE_BIAS, solver->coefficients + (int64_t)(solver->width - 1) * solver->outputs);
    return true;
}

/* Leaving a row out divides its residual by 1 − h, where its leverage h is weight·|L⁻¹·features|². Writes the block's
 * scores for every class, and returns their weighted squared error. */
static double score_left_out(const Solver *solver, double *scores) {
    const Target *target = solver->design->target;
    SCOPED double *fitted = memory_alloc((size_t)solver->count * (size_t)solver->outputs, sizeof *fitted);
    double squares = 0;
    complete_block(solver);
    solver->blas->dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, solver->count, solver->outputs, solver->width, 1,
                        solver->features, solver->width, solver->coefficients, solver->outputs, 0, fitted,
                        solver->outputs);
    solver->blas->dtrsm(CblasRowMajor, CblasRight, CblasLower, CblasTrans, CblasNonUnit, solver->count, solver->width,
                        1, solver->gram, solver->width, solver->features, solver->width);
    for (int64_t i = 0; i < solver->count; i++, scores += target->class_count) {
        double leverage =
            solver->weights[i] * vector_dot(features_of(solver, i), features_of(solver, i), solver->width);
        for (int64_t k = 0; k < solver->outputs; k++) {
            double wanted = solver->targets[i * solver->outputs + k];
            double residual = (wanted - fitted[i * solver->outputs + k]) / fmax(1 - leverage, 1e-9);
            scores[target->task == TASK_BINARY ? target->positive : k] = wanted - residual;
            squares += solver->weights[i] * residual * residual;
        }
        if (target->task == TASK_BINARY) scores[1 - target->positive] = 1 - scores[target->positive];
    }
    return squares;
}

/* A binary task has one output, the positive class's logit less the other's, whose score is 1 less its own. */
static void calibrate(const Solver *solver, const LeftOut *rows, Arena *arena) {
    const Target *target = solver->design->target;
    double *scales = arena_alloc(arena, (size_t)rows->classes, sizeof *scales);
    double *offsets = arena_alloc(arena, (size_t)rows->classes, sizeof *offsets);
    ridge_calibrate(rows, scales, offsets);
    if (target->task == TASK_BINARY) {
        int64_t other = 1 - target->positive;
        offsets[0] = offsets[target->positive] - offsets[other] - scales[other];
        scales[0] += scales[1];
    }
    write_variable(solver, RIDGE_SCALES, scales);
    write_variable(solver, RIDGE_OFFSETS, offsets);
}

/* Two numbers need only a sample of the rows. Returns the mean squared error of its scores. */
static double leave_each_out(Solver *solver, LeftOut *left_out, Arena *arena) {
    RowSet all = solver->fit->fold.training;
    int64_t classes = solver->design->target->class_count;
    int64_t count = size_min(all.count, size_min(MOST_LEFT_OUT_ROWS, MOST_LEFT_OUT_SCORES / classes));
    uint64_t key = random_key(fit_seed(solver->fit), RANDOM_SAMPLE, 0);
    int32_t *sample = arena_alloc(arena, (size_t)count, sizeof *sample);
    int64_t *labels = arena_alloc(arena, (size_t)count, sizeof *labels);
    double *weights = arena_alloc(arena, (size_t)count, sizeof *weights), squares = 0;
    double *scores = arena_alloc(arena, (size_t)(count * classes), sizeof *scores);
    for (int64_t i = 0; i < count; i++)
        sample[i] = (int32_t)row_set_at(all, random_of_stretch(key, i, count, all.count));
    for (int64_t first = 0; first < count; first += solver->count) {
        read_block(solver, (RowSet){sample, 0, count}, first);
        squares += score_left_out(solver, scores + first * classes);
        memcpy(labels + first, solver->labels, (size_t)solver->count * sizeof *labels);
        memcpy(weights + first, solver->weights, (size_t)solver->count * sizeof *weights);
    }
    *left_out = (LeftOut){count, classes, scores, labels, weights, solver->class_weights};
    return squares / (double)count;
}

double ridge_fit(Fit *fit, bool goes_on) {
    SCOPED_ARENA arena = {0};
    Solver solver;
    if (!open_solver(&solver, fit, &arena)) return NAN;
    double *center = arena_alloc(&arena, (size_t)solver.inputs, sizeof *center);
    double variance = measure_inputs(&solver, center);
    if (!goes_on) draw_projection(&solver, center, variance);
    read_variable(&solver, RIDGE_PROJECTION, solver.projection);
    read_variable(&solver, RIDGE_PHASE, solver.phase);

    start_equations(&solver, variance);
    for (int64_t first = 0; first < fit->fold.training.count; first += solver.count) {
        read_block(&solver, fit->fold.training, first);
        add_block(&solver);
    }
    add_class_names(&solver);
    if (!solve(&solver)) return NAN;

    LeftOut left_out;
    double loss = leave_each_out(&solver, &left_out, &arena);
    /* The model that it goes on from may have seen these rows, which would make it too sure. */
    if (!goes_on) calibrate(&solver, &left_out, &arena);
    return loss;
}
