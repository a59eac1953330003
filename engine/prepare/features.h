/* A model's encoders, and the groups of them that its input layers read. */
#pragma once

#include "engine/prepare/encoders/encoder.h"

/* A feed's sources: these three, and then a dense and a sparse one for each group. */
enum { SLOT_TARGET, SLOT_WEIGHT, SLOT_OFFSET, SLOT_GROUPS };

static inline int dense_slot(int group) {
    return SLOT_GROUPS + 2 * group;
}

static inline int sparse_slot(int group) {
    return dense_slot(group) + 1;
}

/* The encoders' dense inputs side by side, and after them their sparse inputs. A lone encoder keeps its shape.
 * A forecast has all of those for each row of its window, as one dense [steps, inputs]. */
typedef struct {
    const Encoder **encoders;
    int encoder_count;
    Shape shape; /* of the dense inputs */
    int64_t dense_width, sparse_width;
    int64_t window; /* 0 unless it is a forecast's */
} FeatureGroup;

/* The rows of the dataset that make one row of inputs. */
static inline int64_t group_steps(const FeatureGroup *group) {
    return group->window ? group->window : 1;
}

static inline int64_t group_step_width(const FeatureGroup *group) {
    return group->dense_width / group_steps(group);
}

typedef struct {
    json_t *records; /* the encoders' */
    Encoder *encoders;
    int encoder_count;
    NameMap index_by_column;
    FeatureGroup *groups;
    int group_count;
} Features;

/* The records must outlive the features. False if one of them makes no sense. */
bool features_open(Features *features, Arena *arena, json_t *records);

/* NULL if there is none. */
const Encoder *features_find(const Features *features, const char *column);
/* Adds a group of the columns, all of which are known, or of every encoder if they are left out. Returns its index. */
int features_add_group(Features *features, Arena *arena, Names columns, int64_t window);
