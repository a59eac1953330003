/* The held-out predictions, a page at a time or all as CSV. */
#include "engine/base/memory.h"
#include "engine/job/review/review.h"
#include "engine/model/answer.h"

/* Whole numbers are integers, as the dataset's rows have them. */
static json_t *actual_number(double value) {
    return value == floor(value) && fabs(value) < 0x1p53 ? json_integer((json_int_t)value) : json_from_double(value);
}

static json_t *list_actual_labels(const Review *review, int64_t index) {
    json_t *labels = json_array();
    for (int64_t k = 0; k < review->target.width; k++)
        if (review_actual(review, index, k) == 1)
            json_array_append(labels, json_array_get(review->target.label_names, (size_t)k));
    return labels;
}

json_t *review_answer(const Review *review, int64_t index, PredictionDetail detail) {
    const Target *target = &review->target;
    const double *prediction = review_prediction(review, index);
    json_t *answer = json_pack("{s:I}", "row", (json_int_t)tensor_get(review->rows, index));
    if (target->classes)
        json_object_set(answer, "actual", json_array_get(target->classes, (size_t)review_class(review, index)));
    if (target->label_names) json_object_set_new(answer, "actual", list_actual_labels(review, index));
    if (target_outcomes(target)) {
        json_object_update_new(answer, answer_of_classes(target, prediction, ELEMENT_FLOAT32, detail));
        return answer;
    }
    for (int64_t k = 0; k < target->width; k++) {
        answer_add_for_target(target, answer, "actual", "actual", actual_number(review_actual(review, index, k)));
        answer_add_for_target(target, answer, "value", "values", json_from_double(prediction[k]));
    }
    return answer;
}

static void write_page(const Review *review, ReviewPage page, FILE *stream) {
    int64_t first = size_min(page.first, review->count), end = size_min(first + page.limit, review->count);
    fputs("{\"data\":[", stream);
    for (int64_t i = first; i < end && !ferror(stream); i++) {
        json_auto_t *answer = review_answer(review, i, page.options.detail);
        if (i > first) putc(',', stream);
        json_write(stream, answer);
    }
    if (end < review->count)
        fprintf(stream, "],\"next\":\"%lld\"}\n", (long long)end);
    else
        fputs("],\"next\":null}\n", stream);
}

bool review_write_predictions(const Review *review, ReviewPage page, FILE *stream, Error *error) {
    PredictionDetail *detail = &page.options.detail;
    if (detail->has_top && !target_outcomes(&review->target))
        return error_set(error, ERROR_INVALID, "invalid_parameter", "top would do nothing in a %s task",
                         TASK_NAMES[review->target.task]);
    if (review->classes)
        *detail = (PredictionDetail){true, detail->has_top ? size_min(detail->top, review->kept) : review->kept};
    for (int64_t i = 0; page.options.as_csv && i < review->count && !ferror(stream); i++) {
        json_auto_t *answer = review_answer(review, i, *detail);
        answer_write_csv(&review->target, answer, &page.options, i == 0, stream);
    }
    if (!page.options.as_csv) write_page(review, page, stream);
    return stream_finish(stream, error);
}
