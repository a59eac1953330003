/* What a model predicts. */
#pragma once

#include "engine/base/memory.h"
#include "engine/prepare/series/calendar.h"
#include "engine/prepare/spelling.h"

/* What a forecast's members read of a series: a window of encoded rows, its whole history, or some each. */
typedef enum { READS_WINDOWS, READS_HISTORY, READS_BOTH } Reading;

/* How the data gives a row's labels in a multilabel task. Zeroed, one column has them in lists such as ["a", "b"]. */
typedef struct {
    const char *separator; /* the lists have no brackets, as in a|b, and an empty cell has no labels */
    bool has_flags;        /* each list has a 0 or a 1 for every label */
    json_t *pairs;         /* each label has a column, whose values are [no, yes]; a null stands for an empty cell */
} LabelForm;

typedef struct {
    Task task;
    Names columns;
    int64_t width;   /* numbers in a row's label: for each column, one for each step of the horizon */
    json_t *classes; /* labels as the data had them; NULL if the task has none */
    int64_t class_count, positive;
    /* A multilabel task has these in place of classes, and a row's label is a 0 or a 1 for each. Else it is NULL. */
    json_t *label_names;
    LabelForm label_form;
    /* A binary task's label is the positive class from this probability on, and so is each of several labels. With
     * none, the rule of a job in training chooses one whenever rows are scored; with neither, the label is the likelier
     * class. */
    OptionalNumber threshold;
    const DecisionSpec *decision;
    double quantile;           /* of the quantile loss; else 0 */
    double *centers, *spreads; /* a regression learns (value − center)/spread */
    double *floors;            /* 0 for a value of a forecast that was never negative in training; else −∞ */
    const char *weight_column, *exposure_column;
    /* In a forecast, the last `window` rows of a group predict its next `horizon` targets. Any other model has no time
     * column, a window of 0 and a horizon of 1. */
    SequenceSpec sequence;
    Calendar calendar;
    Reading reading;
    double time_step;  /* the usual time between a forecast's training rows; 0 if that is not known */
    Match match;       /* of a row's label to the classes */
    Match group_match; /* of the spellings of a forecast's group to one another */
} Target;

/* Works out the width and the number of classes from the other members, and leaves the values unscaled. */
void target_complete(Target *target, Arena *arena);

/* As a model file keeps it: {task, columns, classes, labels, label_form, positive, threshold, quantile, centers,
 * spreads, sample_weight, exposure, sequence, calendar, reading, never_negative, time_step, match, group_match}. The
 * record must outlive a target that is read from it, which is false if it makes no sense. */
json_t *target_to_record(const Target *target);
bool target_from_record(Target *target, const json_t *record, Arena *arena);

static inline bool target_is_forecast(const Target *target) {
    return target->sequence.time != NULL;
}

static inline bool target_reads_history(const Target *target) {
    return target->reading != READS_WINDOWS;
}

static inline bool target_reads_windows(const Target *target) {
    return target->reading != READS_HISTORY;
}

/* A forecast's shortest season, and its longest, in steps. With none they are 1. */
static inline int64_t target_season(const Target *target) {
    return target->sequence.seasons.count ? target->sequence.seasons.items[0] : 1;
}

static inline int64_t target_longest_season(const Target *target) {
    IntegerList seasons = target->sequence.seasons;
    return seasons.count ? seasons.items[seasons.count - 1] : 1;
}

/* The most steps of a history that are read. */
static inline int64_t target_history_steps(const Target *target) {
    return size_max(MOST_WINDOW, 4 * target_longest_season(target));
}

/* NULL unless it is a forecast. */
json_t *target_sequence_json(const Target *target);

/* What each row of a forecast's data says itself: its own targets, in their own units. */
Target target_of_one_row(const Target *target, Arena *arena);

/* The classes or the labels, which a prediction's probabilities are of; NULL if it has values. */
static inline json_t *target_outcomes(const Target *target) {
    return target->classes ? target->classes : target->label_names;
}

/* Whether a multilabel task gives a row the label that has this probability. */
static inline bool target_gives_label(const Target *target, double probability) {
    return probability >= (target->threshold.is_set ? target->threshold.value : 0.5);
}

/* A multilabel task's loss is the mean over its labels. Any other task counts as 1. */
static inline int64_t target_label_count(const Target *target) {
    return target->label_names ? target->width : 1;
}

/* The numbers in one prediction: a probability for each class or label, or a value for each column. */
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
