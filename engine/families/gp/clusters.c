/* k-means: seeds by k-means++, and then a few of Lloyd's iterations. Training moves the centres on from there. */
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/families/gp/gp.h"

enum { MOST_ITERATIONS = 10 };
/* The iterations together look at no more elements than this: a fraction of a second. */
static const double MOST_WORK = 2e8;

typedef struct {
    const Sample *sample;
    int64_t count;
    double *centres;
    /* By row: its nearest centre so far, and the squared distance to it. */
    int64_t *nearest;
    double *distances;
} Clusters;

static const double *row_at(const Sample *sample, int64_t row) {
    return sample->elements + row * sample->width;
}

/* Lets the rows choose this centre, if it is nearer than those before it. */
static void offer_centre(Clusters *clusters, int64_t index) {
    const Sample *sample = clusters->sample;
    const double *centre = clusters->centres + index * sample->width;
    for (int64_t row = 0; row < sample->count; row++) {
        const double *elements = row_at(sample, row);
        double distance = 0;
#pragma omp simd reduction(+ : distance)
        for (int64_t i = 0; i < sample->width; i++)
            distance += (elements[i] - centre[i]) * (elements[i] - centre[i]);
        if (index > 0 && !(distance < clusters->distances[row])) continue;
        clusters->distances[row] = distance;
        clusters->nearest[row] = index;
    }
}

/* With a chance in proportion to its squared distance, so a row that is a centre already is the last choice. */
static int64_t draw_far_row(const Clusters *clusters, double uniform) {
    double total = 0;
    for (int64_t row = 0; row < clusters->sample->count; row++)
        total += clusters->distances[row];
    double left = uniform * total;
    for (int64_t row = 0; row < clusters->sample->count; row++) {
        left -= clusters->distances[row];
        if (left < 0) return row;
    }
    return (int64_t)(uniform * (double)clusters->sample->count);
}

/* A running mean, which leaves a centre that has no rows where it is. */
static void move_centres(Clusters *clusters) {
    const Sample *sample = clusters->sample;
    SCOPED int64_t *members = memory_alloc((size_t)clusters->count, sizeof *members);
    for (int64_t row = 0; row < sample->count; row++) {
        double *centre = clusters->centres + clusters->nearest[row] * sample->width;
        double share = 1 / (double)++members[clusters->nearest[row]];
        for (int64_t i = 0; i < sample->width; i++)
            centre[i] = (1 - share) * centre[i] + share * row_at(sample, row)[i];
    }
}

double *gp_find_centres(const Sample *sample, int64_t count, uint64_t key, Arena *arena, Error *error) {
    double *centres = arena_try_alloc(arena, size_multiply(count, sample->width), sizeof *centres, error);
    if (!centres) return NULL;
    Clusters clusters = {sample, count, centres, arena_alloc(arena, (size_t)sample->count, sizeof(int64_t)),
                         arena_alloc(arena, (size_t)sample->count, sizeof(double))};
    for (int64_t index = 0; index < count; index++) {
        const double *seed = row_at(sample, draw_far_row(&clusters, random_uniform(key, (uint64_t)index)));
        memcpy(centres + index * sample->width, seed, (size_t)sample->width * sizeof *seed);
        offer_centre(&clusters, index);
    }
    move_centres(&clusters);
    int iterations =
        (int)fmin(MOST_ITERATIONS, MOST_WORK / (double)count / (double)sample->count / (double)sample->width);
    for (int iteration = 1; iteration < iterations; iteration++) {
        for (int64_t index = 0; index < count; index++)
            offer_centre(&clusters, index);
        move_centres(&clusters);
    }
    return centres;
}
