/* What a model predicts, and how a dataset's rows say it. Like an encoder, it is all in a JSON record:
 * {task, columns, classes, positive, centers, spreads, sample_weight, exposure, sequence, time_step}. */
#pragma once

#include "engine/base/files.h"
#include "engine/features/encoder.h"

typedef enum { TASK_BINARY, TASK_MULTICLASS, TASK_REGRESSION, TASK_COUNT } Task;
extern const char *const TASK_NAMES[];

/* What makes a model a forecast: within each group, the last `window` rows predict the next `horizon` targets. */
typedef struct {
    const char *time; /* a column; NULL unless it is a forecast */
    const char *group;
    int64_t window, horizon; /* 0 and 1 unless it is a forecast */
    double step;             /* the usual time between training rows; NaN until that is known */
} Windowing;

extern const Field SEQUENCE_FIELDS[];

typedef struct {
    const json_t *record;
    Task task;
    const json_t *columns;
    int64_t width;         /* numbers in a row's label: for each column, one for each step of the horizon */
    const json_t *classes; /* labels as the data had them; NULL if the task has none */
    int64_t class_count, positive;
    double *centers, *spreads; /* a regression learns (value − center)/spread */
    const char *weight_column, *exposure_column;
    Windowing sequence;
} Target;

/* The record must outlive the target. False if it makes no sense. */
bool target_open(Target *target, Arena *arena, const json_t *record);

static inline bool target_is_forecast(const Target *target) {
    return target->sequence.time != NULL;
}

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
/* {text: place} */
json_t *classes_index(const json_t *classes);
/* A column's distinct values, sorted (as numbers if all are). It gives up, with NULL, beyond `most`. */
json_t *classes_of_column(const Dataset *dataset, const Column *column, int64_t most);
/* The labels of {text: label}, in that order. */
json_t *classes_sort(json_t *label_by_text);

/* For every row of a dataset. */
typedef struct {
    double *values;  /* `width` for each row: a class's index, a standardised value or a count; NaN first if unusable */
    double *weights; /* NULL if all are 1 */
    double *offsets; /* log exposure; NULL if there is none */
    int64_t missing, unknown; /* rows with no target, and with a class that the model lacks */
    Mapping room;
} Labels;

/* Only their ratios count, so they are brought near 1, where float32 holds them. A power of two changes no digit. */
void weights_rescale(double *weights, int64_t count);

/* Absent weight and exposure columns are all 1. Close the labels in any case. */
bool labels_read(Labels *labels, const Target *target, const Dataset *dataset, const char *scratch_folder,
                 Error *error);
void labels_close(Labels *labels);
bool labels_has_row(const Labels *labels, const Target *target, int64_t row);
/* Warns of the rows that are left out. `whose` is "" or, say, "validation ". */
void labels_report_unusable(const Labels *labels, const char *whose, json_t *warnings);
