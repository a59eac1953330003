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

static json_t *actual_json(const Review *review, int64_t index) {
    const Target *target = &review->target;
    if (target->classes) return json_incref(json_array_get(target->classes, (size_t)review_class(review, index)));
    if (target->label_names) return list_actual_labels(review, index);
    if (target->width == 1) return actual_number(review_actual(review, index, 0));
    json_t *values = json_array();
    for (int64_t k = 0; k < target->width; k++)
        json_array_append_new(values, actual_number(review_actual(review, index, k)));
    return values;
}

static void write_answer(const Review *review, int64_t index, AnswerWriter *writer, bool is_first, Buffer *text) {
    json_auto_t *origin = json_pack("{s:I, s:o}", "row", (json_int_t)tensor_get(review->rows, index), "actual",
                                    actual_json(review, index));
    answer_write(writer, &(Answer){review_prediction(review, index), .origin = origin}, is_first, text);
}

json_t *review_answer(const Review *review, int64_t index, PredictionDetail detail) {
    SCOPED_ANSWER_WRITER writer = {&review->target, ELEMENT_FLOAT32, &(PredictOptions){.detail = detail}};
    SCOPED_BUFFER text = {.limit = SIZE_HUGE};
    write_answer(review, index, &writer, true, &text);
    return json_loads(buffer_text(&text), 0, NULL);
}

static void write_answers(const Review *review, int64_t first, int64_t end, const PredictOptions *options,
                          FILE *stream) {
    SCOPED_ANSWER_WRITER writer = {&review->target, ELEMENT_FLOAT32, options};
    SCOPED_BUFFER text = {.limit = SIZE_HUGE};
    for (int64_t i = first; i < end && !ferror(stream); i++) {
        buffer_clear(&text);
        write_answer(review, i, &writer, i == first, &text);
        fputs(buffer_text(&text), stream);
    }
}

static void write_page(const Review *review, ReviewPage page, FILE *stream) {
    int64_t first = size_min(page.first, review->count), end = size_min(first + page.limit, review->count);
    fputs("{\"data\":[", stream);
    write_answers(review, first, end, &page.options, stream);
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
    if (page.options.as_csv)
        write_answers(review, 0, review->count, &page.options, stream);
    else
        write_page(review, page, stream);
    return stream_finish(stream, error);
}
