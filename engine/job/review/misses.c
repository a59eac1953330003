/* The worst confusions, and the rows that the model got most wrong. */
#include "engine/base/memory.h"
#include "engine/base/vectors.h"
#include "engine/job/review/review.h"
#include "engine/model/answer.h"

enum { SHOWN_CLASSES = 3 };

/* The odds of a wrong label, or else the sum of the errors, each in its target's spread; 0 for a row that is right. */
static double wrongness_of(const Review *review, int64_t index) {
    const Target *target = &review->target;
    const double *prediction = review_prediction(review, index);
    double sum = 0;
    if (target->classes) {
        int64_t label = answer_class(target, prediction), actual = review_class(review, index);
        double others = target->task == TASK_BINARY ? prediction[actual] : 1 - prediction[label];
        sum = label == actual ? 0 : prediction[label] / others;
    }
    for (int64_t k = 0; !target->classes && k < target->width; k++) {
        double actual = review_actual(review, index, k);
        bool is_right = target->label_names && target_gives_label(target, prediction[k]) == (actual == 1);
        sum += is_right ? 0 : fabs(actual - prediction[k]) / target->spreads[k];
    }
    return isnan(sum) ? INFINITY : sum;
}

/* `room` has a number for each row, here and below. */
static json_t *list_worst(const Review *review, int64_t limit, double *room) {
    for (int64_t i = 0; i < review->count; i++)
        room[i] = wrongness_of(review, i);
    limit = size_min(limit, review->count);
    SCOPED int64_t *order = answer_rank(room, review->count, limit);
    json_t *worst = json_array();
    for (int64_t i = 0; i < limit && room[order[i]] > 0; i++)
        json_array_append_new(worst, review_answer(review, order[i], (PredictionDetail){true, SHOWN_CLASSES}));
    return worst;
}

/* A matrix of many classes would be too large, so the wrong rows' cells are sorted, and their runs counted. */
static json_t *list_confusions(const Review *review, int64_t limit, double *room) {
    const Target *target = &review->target;
    int64_t classes = target->class_count, wrong = 0, distinct = 0;
    SCOPED double *class_rows = memory_alloc((size_t)classes, sizeof *class_rows);
    for (int64_t i = 0; i < review->count; i++) {
        int64_t actual = review_class(review, i), label = answer_class(target, review_prediction(review, i));
        class_rows[actual]++;
        if (label != actual) room[wrong++] = (double)(actual * classes + label);
    }
    qsort(room, (size_t)wrong, sizeof *room, compare_doubles);
    SCOPED double *rows = memory_alloc((size_t)size_min(wrong, classes * classes) + 1, sizeof *rows);
    for (int64_t i = 0; i < wrong; i++) {
        if (distinct == 0 || room[i] != room[distinct - 1]) room[distinct++] = room[i];
        rows[distinct - 1]++;
    }
    limit = size_min(limit, distinct);
    SCOPED int64_t *order = answer_rank(rows, distinct, limit);
    json_t *confusions = json_array();
    for (int64_t i = 0; i < limit; i++) {
        size_t cell = (size_t)room[order[i]], actual = cell / (size_t)classes;
        json_array_append_new(confusions,
                              json_pack("{s:O, s:O, s:I, s:o}", "actual", json_array_get(target->classes, actual),
                                        "label", json_array_get(target->classes, cell % (size_t)classes), "rows",
                                        (json_int_t)rows[order[i]], "share",
                                        json_from_float((float)(rows[order[i]] / class_rows[actual]))));
    }
    return confusions;
}

json_t *review_misses(const Review *review, int64_t limit, Error *error) {
    SCOPED_ARENA arena = {0};
    double *room = arena_try_alloc(&arena, review->count, sizeof *room, error);
    if (!room) return NULL;
    json_t *confusions = review->target.classes ? list_confusions(review, limit, room) : json_array();
    return json_pack("{s:o, s:o}", "confusions", confusions, "worst", list_worst(review, limit, room));
}
