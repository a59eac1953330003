/* A model's metrics on a dataset that has the target. */
#include "engine/base/memory.h"
#include "engine/features/feed.h"
#include "engine/features/series.h"
#include "engine/models/model_file.h"

static int64_t score_blocks(const Model *model, Predictor *predictor, Feed *feed, RowSet rows, const Labels *labels,
                            Scorer *scorer, Error *error) {
    int32_t *usable = memory_alloc((size_t)predictor->block_rows, sizeof *usable);
    int64_t scored = 0;
    for (int64_t next = 0; next < rows.count && scored >= 0;) {
        int64_t first = row_set_at(rows, next), end = first, count = 0;
        for (; next < rows.count && row_set_at(rows, next) < first + predictor->block_rows; next++) {
            end = row_set_at(rows, next) + 1;
            if (labels_has_row(labels, &model->design.target, end - 1)) usable[count++] = (int32_t)(end - 1 - first);
        }
        scored = feed_encode(feed, first, end - first, NULL, error) ? scored + count : -1;
        if (scored >= 0) predictor_score(predictor, feed->sources, (RowSet){usable, 0, count}, labels, first, scorer);
    }
    free(usable);
    return scored;
}

int64_t model_score_rows(const Model *model, const Dataset *dataset, const Labels *labels, RowSet rows, int threads,
                         Scorer *scorer, json_t *warnings, Error *error) {
    Feed feed = {0};
    Predictor *predictor = model_borrow_predictor(model, NO_LAYER, dataset->rows, threads, error);
    bool is_open =
        predictor && feed_open(&feed, &model->design.features, predictor->plan->needs, dataset, warnings, error);
    int64_t scored = is_open ? score_blocks(model, predictor, &feed, rows, labels, scorer, error) : -1;
    feed_close(&feed);
    model_return_predictor(model, predictor);
    return scored;
}

static json_t *describe_scores(const Model *model, Scorer *scorer, int64_t rows, json_t *warnings, Error *error) {
    if (rows == 0) error_set(error, ERROR_INVALID, "no_target", "no row has a target that the model knows");
    if (rows <= 0) return NULL;
    json_t *reply = json_pack("{s:I, s:o}", "rows", (json_int_t)rows, "metrics", scorer_metrics(scorer));
    if (model->design.target.classes) json_object_update_new(reply, scorer_details(scorer, MOST_CLASSES));
    json_object_set(reply, "warnings", warnings);
    return reply;
}

static json_t *evaluate_labelled(const Model *model, const Dataset *dataset, const Labels *labels, RowSet rows,
                                 int threads, json_t *warnings, Error *error) {
    const Design *design = &model->design;
    Scorer *scorer = scorer_create(&design->link, rows.count, error);
    if (!scorer) return NULL;
    int64_t scored = model_score_rows(model, dataset, labels, rows, threads, scorer, warnings, error);
    labels_report_unusable(labels, "", warnings);
    if (design->target.exposure_column && !labels->offsets)
        warning_add(warnings, "absent_exposure", "the rows lack the exposure \"%.200s\", which is taken as 1",
                    design->target.exposure_column);
    json_t *reply = describe_scores(model, scorer, scored, warnings, error);
    scorer_free(scorer);
    return reply;
}

/* Those of the series that end at these rows of the dataset and have a label. The caller frees the list. */
static RowSet list_windows(const Series *series, const Labels *labels, const Dataset *dataset, RowSet ends,
                           Error *error) {
    bool *is_asked_for = memory_try_alloc(dataset->rows, sizeof *is_asked_for, error);
    int32_t *list = is_asked_for ? memory_try_alloc(ends.count, sizeof *list, error) : NULL;
    RowSet windows = {list};
    for (int64_t i = 0; list && i < ends.count; i++)
        is_asked_for[row_set_at(ends, i)] = true;
    for (int32_t row = 0; list && row < series->ordered.rows; row++)
        if (is_asked_for[series_origin_of(series, row)] && labels_has_row(labels, series->target, row))
            list[windows.count++] = row;
    free(is_asked_for);
    return windows;
}

json_t *model_evaluate_rows(const Model *model, const Dataset *dataset, RowSet rows, int threads, Error *error) {
    if (!model_require_ours(model, error)) return NULL;
    const Target *target = &model->design.target;
    json_auto_t *warnings = json_array();
    json_array_extend(warnings, (json_t *)dataset_warnings(dataset));
    json_t *reply = NULL;
    Labels labels = {0};
    Series *series =
        target_is_forecast(target) ? series_open(dataset, target, SERIES_WHOLE, NULL, warnings, error) : NULL;
    if (series && series_read_labels(series, &labels, NULL, error)) {
        RowSet windows = list_windows(series, &labels, dataset, rows, error);
        if (windows.list)
            reply = evaluate_labelled(model, &series->ordered, &labels, windows, threads, warnings, error);
        free((void *)windows.list);
    } else if (!error_is_set(error) && labels_read(&labels, target, dataset, NULL, error)) {
        reply = evaluate_labelled(model, dataset, &labels, rows, threads, warnings, error);
    }
    labels_close(&labels);
    series_close(series);
    return reply;
}

json_t *model_evaluate(const Model *model, const Dataset *dataset, int threads, Error *error) {
    return model_evaluate_rows(model, dataset, (RowSet){.count = dataset->rows}, threads, error);
}
