#include "engine/families/network/layers/initializers.h"

#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/base/vectors.h"
#include "engine/families/network/layers/layer.h"

/* A normal distribution cut at two deviations keeps this much of its deviation. */
static const double TRUNCATED_DEVIATION = 0.87962566103423978;

typedef enum { CONSTANT, UNIFORM, NORMAL, TRUNCATED_NORMAL, IDENTITY, ORTHOGONAL } Distribution;

typedef struct {
    Variant variant;
    Distribution distribution;
    double scale; /* a constant's value; for another distribution, if it is set, the variance is scale/fan */
    unsigned fan;
} Initializer;

static const Field NORMAL_FIELDS[] = {
    {FIELD(InitializerSpec, mean), "0", "The centre.", ANY_NUMBER},
    {FIELD(InitializerSpec, stddev), "0.05", "The standard deviation.", NOT_NEGATIVE},
    {0},
};
static const Field UNIFORM_FIELDS[] = {
    {FIELD(InitializerSpec, minval), "-0.05", "The lower end.", ANY_NUMBER},
    {FIELD(InitializerSpec, maxval), "0.05", "The upper end.", ANY_NUMBER},
    {0},
};
static const Field GAIN_FIELDS[] = {{FIELD(InitializerSpec, gain), "1", "Multiplies the matrix.", ANY_NUMBER}, {0}};
static const char *const FAN_NAMES[] = {"fan_in", "fan_out", "fan_avg", NULL};
static const char *const DISTRIBUTION_NAMES[] = {"uniform", "untruncated_normal", "truncated_normal", NULL};
static const Field SCALING_FIELDS[] = {
    {FIELD(InitializerSpec, scale), "1", "The variance is this over the fan.", POSITIVE},
    {FIELD(InitializerSpec, mode), "\"fan_in\"", "Which fan.", .choices = FAN_NAMES},
    {FIELD(InitializerSpec, distribution), "\"truncated_normal\"", "What is drawn.", .choices = DISTRIBUTION_NAMES},
    {0},
};

static const Initializer INITIALIZERS[] = {
    {{"glorot_uniform"}, UNIFORM, 1, FAN_AVERAGE},
    {{"glorot_normal"}, TRUNCATED_NORMAL, 1, FAN_AVERAGE},
    {{"he_uniform"}, UNIFORM, 2, FAN_IN},
    {{"he_normal"}, TRUNCATED_NORMAL, 2, FAN_IN},
    {{"lecun_uniform"}, UNIFORM, 1, FAN_IN},
    {{"lecun_normal"}, TRUNCATED_NORMAL, 1, FAN_IN},
    {{"variance_scaling", SCALING_FIELDS}},
    {{"random_uniform", UNIFORM_FIELDS}, UNIFORM},
    {{"uniform", UNIFORM_FIELDS}, UNIFORM},
    {{"random_normal", NORMAL_FIELDS}, NORMAL},
    {{"truncated_normal", NORMAL_FIELDS}, TRUNCATED_NORMAL},
    {{"orthogonal", GAIN_FIELDS}, ORTHOGONAL},
    {{"identity", GAIN_FIELDS}, IDENTITY},
    {{"zeros"}, CONSTANT},
    {{"ones"}, CONSTANT, 1},
    {{"constant", TABLE({FIELD(InitializerSpec, value), "0", "Of every element.", ANY_NUMBER})}, CONSTANT},
};

const Variant *initializer_at(int index) {
    return index < (int)COUNT_OF(INITIALIZERS) ? &INITIALIZERS[index].variant : NULL;
}

InitializerSpec *initializer_spec_new(const char *type, Arena *arena) {
    return field_defaults(&(Field){VARIANT_ITEM(InitializerSpec)}, variant_find(initializer_at, type), arena);
}

/* An element is center + width·(a standard draw). */
typedef struct {
    Distribution distribution;
    double center, width;
} Draw;

static double fan_of(Shape shape, unsigned fan) {
    double last = (double)shape_last(shape), before_last = shape.rank > 1 ? (double)shape.sizes[shape.rank - 2] : last;
    double window = shape.rank > 1 ? (double)shape_count(shape) / last / before_last : 1;
    const double fans[] = {[FAN_IN] = before_last, [FAN_OUT] = last, [FAN_AVERAGE] = (before_last + last) / 2};
    return window * fans[fan];
}

static Draw draw_for(const InitializerSpec *config, Shape shape) {
    if (!config) return (Draw){CONSTANT, 0, 0};
    Initializer chosen = *(const Initializer *)config->type;
    if (chosen.variant.fields == SCALING_FIELDS)
        chosen = (Initializer){chosen.variant, UNIFORM + config->distribution, config->scale, config->mode};
    if (chosen.distribution != CONSTANT && chosen.scale > 0) {
        const double widths[] = {[UNIFORM] = sqrt(3), [NORMAL] = 1, [TRUNCATED_NORMAL] = 1 / TRUNCATED_DEVIATION};
        return (Draw){chosen.distribution, 0,
                      widths[chosen.distribution] * sqrt(chosen.scale / fan_of(shape, chosen.fan))};
    }
    double low = config->minval, high = config->maxval;
    switch (chosen.distribution) {
    case CONSTANT: return (Draw){CONSTANT, chosen.variant.fields ? config->value : chosen.scale, 0};
    case UNIFORM: return (Draw){UNIFORM, (low + high) / 2, (high - low) / 2};
    case IDENTITY:
    case ORTHOGONAL: return (Draw){chosen.distribution, 0, config->gain};
    default: return (Draw){chosen.distribution, config->mean, config->stddev};
    }
}

static double truncated_normal(uint64_t key) {
    for (uint64_t attempt = 0;; attempt++) {
        double value = random_normal(key, attempt);
        if (fabs(value) <= 2) return value;
    }
}

/* Takes a unit vector's direction out of four that lie together. One at a time, each would wait on its own sum and
 * read all the earlier vectors from memory again. */
static void deflate_four(double *four, const double *unit, int64_t length) {
    double *a = four, *b = a + length, *c = b + length, *d = c + length;
    double along_a = 0, along_b = 0, along_c = 0, along_d = 0;
#pragma omp simd reduction(+ : along_a, along_b, along_c, along_d)
    for (int64_t i = 0; i < length; i++) {
        along_a += unit[i] * a[i];
        along_b += unit[i] * b[i];
        along_c += unit[i] * c[i];
        along_d += unit[i] * d[i];
    }
#pragma omp simd
    for (int64_t i = 0; i < length; i++) {
        double element = unit[i];
        a[i] -= along_a * element;
        b[i] -= along_b * element;
        c[i] -= along_c * element;
        d[i] -= along_d * element;
    }
}

/* Gram–Schmidt on normal draws, which gives the same distribution as Keras's QR with its signs fixed. */
static double *orthonormal_vectors(uint64_t key, int64_t count, int64_t length, Error *error) {
    double *vectors = memory_try_alloc(size_round_up(count, 4) * length, sizeof *vectors, error);
    if (!vectors) return NULL;
    for (int64_t i = 0; i < count * length; i++)
        vectors[i] = random_normal(key, (uint64_t)i);
    for (int64_t index = 0; index < count; index++) {
        double *vector = vectors + index * length, *four = vector - index % 4 * length;
        for (const double *earlier = vectors; vector == four && earlier < four; earlier += length)
            deflate_four(four, earlier, length);
        for (const double *earlier = four; earlier < vector; earlier += length)
            vector_add_scaled(vector, earlier, -vector_dot(earlier, vector, length), length);
        double norm = sqrt(vector_dot(vector, vector, length));
        for (int64_t i = 0; i < length; i++)
            vector[i] /= norm;
    }
    return vectors;
}

bool initializer_suits(const InitializerSpec *config, Shape shape) {
    Distribution distribution = draw_for(config, shape).distribution;
    return distribution == IDENTITY ? shape.rank == 2 : distribution != ORTHOGONAL || shape.rank >= 2;
}

bool variable_initialize(const VariableTable *table, const Variable *variable, uint64_t key, void *buffer,
                         Error *error) {
    Draw draw = draw_for(variable->initializer, variable->shape);
    int64_t columns = shape_last(variable->shape), rows = variable->count / columns;
    SCOPED double *basis = NULL;
    if (draw.distribution == ORTHOGONAL &&
        !(basis = orthonormal_vectors(key, size_min(rows, columns), size_max(rows, columns), error)))
        return false;
    for (int64_t i = 0; i < variable->count; i++) {
        double standard = 0;
        if (draw.distribution == UNIFORM) standard = 2 * random_uniform(key, (uint64_t)i) - 1;
        if (draw.distribution == NORMAL) standard = random_normal(key, (uint64_t)i);
        if (draw.distribution == TRUNCATED_NORMAL) standard = truncated_normal(random_bits(key, (uint64_t)i));
        if (draw.distribution == IDENTITY) standard = i / columns == i % columns;
        if (basis) standard = rows < columns ? basis[i] : basis[i % columns * rows + i / columns];
        bool is_one = i >= variable->ones_first && i < variable->ones_first + variable->ones_count;
        element_set(table->type, buffer, variable->offset + i, is_one ? 1 : draw.center + draw.width * standard);
    }
    return true;
}
