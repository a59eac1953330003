/* The other columns that the families of forecasts read, as two groups of a design's features. */
#pragma once

#include "engine/families/family.h"

/* The first has the targets, and then the columns that are read only up to the origin. */
enum { PAST_GROUP, KNOWN_GROUP };
enum { MOST_GROUP_INPUTS = 256 };

/* The rows that a family reads. */
typedef struct {
    const Design *design;
    const Series *series;
    const Source *feed;
    const double *effects; /* see effects.h; NULL for none */
} Panel;

/* Those beyond the limit are not read. */
static inline int64_t inputs_count(const Design *design, int group) {
    const FeatureGroup *features = &design->features.groups[group];
    return size_min(MOST_GROUP_INPUTS, features->dense_width + features->sparse_width);
}

/* Returns how many there are. */
static inline int64_t inputs_read(const Panel *panel, int group, int64_t row, double *inputs) {
    const FeatureGroup *features = &panel->design->features.groups[group];
    const Source *dense = &panel->feed[dense_slot(group)], *sparse = &panel->feed[sparse_slot(group)];
    int64_t count = inputs_count(panel->design, group), width = features->dense_width;
    for (int64_t i = 0; i < count; i++) {
        double input = i < width ? dense->scale * element_get(dense->type, dense->elements, row * width + i) : 0;
        inputs[i] = isfinite(input) ? input : 0;
    }
    if (features->sparse_width == 0) return count;
    for (int64_t at = sparse->starts[row]; at < sparse->starts[row + 1]; at++)
        if (width + sparse->indices[at] < count)
            inputs[width + sparse->indices[at]] = element_get(sparse->type, sparse->elements, at);
    return count;
}
