/* What a model predicts. */
#pragma once

#include "engine/prepare/spelling.h"

typedef struct {
    Task task;
    Names columns;
    int64_t width;   /* numbers in a row's label: for each column, one for each step of the horizon */
    json_t *classes; /* labels as the data had them; NULL if the task has none */
    int64_t class_count, positive;
    /* A binary task's label is the positive class from this probability on. With none, the rule of a job in training
     * chooses one whenever rows are scored; with neither, the label is the likelier class. */
    OptionalNumber threshold;
    const DecisionSpec *decision;
    double quantile;           /* of the quantile loss; else 0 */
    double *centers, *spreads; /* a regression learns (value − center)/spread */
    const char *weight_column, *exposure_column;
    /* In a forecast, the last `window` rows of a group predict its next `horizon` targets. Any other model has no time
     * column, a window of 0 and a horizon of 1. */
    SequenceSpec sequence;
    double time_step;  /* the usual time between a forecast's training rows; 0 if that is not known */
    Match match;       /* of a row's label to the classes */
    Match group_match; /* of the spellings of a forecast's group to one another */
} Target;

/* Works out the width and the number of classes from the other members, and leaves the values unscaled. */
void target_complete(Target *target, Arena *arena);

/* As a model file keeps it: {task, columns, classes, positive, threshold, quantile, centers, spreads, sample_weight,
 * exposure, sequence, time_step, match, group_match}. The record must outlive a target that is read from it, which is
 * false if it makes no sense. */
json_t *target_to_record(const Target *target);
bool target_from_record(Target *target, const json_t *record, Arena *arena);

static inline bool target_is_forecast(const Target *target) {
    return target->sequence.time != NULL;
}

/* NULL unless it is a forecast. */
json_t *target_sequence_json(const Target *target);

/* What each row of a forecast's data says itself: its own targets, in their own units. */
Target target_of_one_row(const Target *target, Arena *arena);

/* The numbers in one prediction: a probability for each class, or a value for each column. */
static inline int64_t target_prediction_width(const Target *target) {
    return target->classes ? target->class_count : target->width;
}

/* The outputs that a model needs for it. A binary task also takes two. */
static inline int64_t target_output_width(const Target *target) {
    return target->task == TASK_BINARY ? 1 : target_prediction_width(target);
}

/* A class's label as a text, such as a key of "probabilities". The room is for a number's digits. */
const char *class_text(const json_t *label, NumberText *room);
/* From each class's text to its place. */
NameMap classes_index(const json_t *classes, Arena *arena);
/* The same, from any spelling that the target takes. */
static inline LabelIndex target_index_classes(const Target *target, Arena *arena) {
    return label_index_of(classes_index(target->classes, arena), target->match, arena);
}
/* Sorts distinct labels: as numbers if all are, and else as texts. It lives in the arena. */
json_t *classes_sort(const json_t *labels, Arena *arena);
