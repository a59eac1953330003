/* What a job's model made of rows that it had not trained on, for people to study. It is kept in the model's
 * provenance file, and so is copied, checked and deleted with that. */
#pragma once

#include "engine/model.h"

/* Beyond that, each row of a multiclass task keeps only its likeliest classes. */
enum { MOST_HELD_OUT_PROBABILITIES = 4000000 };

typedef struct Review Review;

/* ERROR_CONFLICT, with the code "no_held_out_predictions", if that model has none. */
Review *review_open(const char *model_file, Error *error);
void review_close(Review *review);

typedef struct {
    int64_t first, limit; /* places among the held-out rows; CSV has all of them */
    PredictOptions options;
} ReviewPage;

/* Writes {data: [{row, actual, and a prediction's fields}], next}, or CSV. */
bool review_write_predictions(const Review *review, ReviewPage page, FILE *stream, Error *error);
/* {class, threshold, positives, negatives, roc, precision_recall, calibration}, with about so many points in each of
 * the first two curves. `class_name` may be NULL: two classes then have the positive one's, and more have those of
 * whether the label is right. */
json_t *review_curves(const Review *review, const char *class_name, int64_t points, Error *error);
/* {confusions: [{actual, label, rows, share}], worst: [predictions]}, with up to so many of each. */
json_t *review_misses(const Review *review, int64_t limit, Error *error);
