/* A model's metrics on a dataset that has the target. */
#include "engine/base/memory.h"
#include "engine/model/model.h"

static int64_t score_origins(Inference *inference, RowSet origins, const Labels *labels, Scorer *scorer, Error *error) {
    for (int64_t first = 0, block_rows = inference_block_rows(inference); first < origins.count; first += block_rows) {
        RowSet block = row_set_part(origins, first, size_min(block_rows, origins.count - first));
        const double *outputs = inference_run(inference, 0, 0, block, error);
        if (!outputs) return -1;
        scorer_add_rows(scorer, inference_team(inference), (ScoredRows){outputs, labels, 0, block});
    }
    return origins.count;
}

static int64_t score_blocks(Inference *inference, const Target *target, RowSet rows, const Labels *labels,
                            Scorer *scorer, Error *error) {
    int64_t block_rows = inference_block_rows(inference), scored = 0;
    SCOPED int32_t *usable = memory_alloc((size_t)block_rows, sizeof *usable);
    for (int64_t next = 0; next < rows.count && scored >= 0;) {
        int64_t first = row_set_at(rows, next), end = first;
        RowSet block = {usable};
        for (; next < rows.count && row_set_at(rows, next) < first + block_rows; next++) {
            end = row_set_at(rows, next) + 1;
            if (labels_has_row(labels, target, end - 1)) usable[block.count++] = (int32_t)(end - 1 - first);
        }
        if (block.count == 0) continue;
        const double *outputs = inference_run(inference, first, end - first, block, error);
        if (outputs) scorer_add_rows(scorer, inference_team(inference), (ScoredRows){outputs, labels, first, block});
        scored = outputs ? scored + block.count : -1;
    }
    return scored;
}

int64_t model_score_rows(const Model *model, const Dataset *dataset, const Labels *labels, RowSet rows, int threads,
                         Scorer *scorer, json_t *warnings, Error *error) {
    Inference *inference = inference_open(
        model, dataset, (InferenceOptions){NULL, dataset->rows, threads, warnings, labels->series}, error);
    if (!inference) return -1;
    int64_t scored = labels->series ? score_origins(inference, rows, labels, scorer, error)
                                    : score_blocks(inference, &model->target, rows, labels, scorer, error);
    inference_close(inference);
    return scored;
}

/* Some rows of a dataset, and their labels. */
typedef struct {
    const Dataset *dataset;
    RowSet rows;
    Labels labels;
} Labelled;

/* Puts the origins at those rows in their place. Rows that were picked are scored as a job would score them, though
 * they have less than a window before them. */
static bool label_origins(Labelled *labelled, const Target *target, Arena *arena, json_t *warnings, Error *error) {
    RowSet asked = labelled->rows, origins;
    const Series *series = series_open(labelled->dataset, target, SERIES_WHOLE, arena, NULL, warnings, error);
    if (!series || !series_open_labels(series, &labelled->labels, arena, NULL, error) ||
        !series_list_origins(series, asked.count < labelled->dataset->rows, &origins, arena, NULL, error))
        return false;
    bool *is_asked_for = arena_try_alloc(arena, labelled->dataset->rows, sizeof *is_asked_for, error);
    int32_t *list = arena_try_alloc(arena, asked.count, sizeof *list, error);
    if (!is_asked_for || !list) return false;
    for (int64_t i = 0; i < asked.count; i++)
        is_asked_for[row_set_at(asked, i)] = true;
    labelled->dataset = &series->ordered;
    labelled->rows = (RowSet){list};
    for (int64_t i = 0; i < origins.count; i++)
        if (is_asked_for[series_source_of(series, row_set_at(origins, i))])
            list[labelled->rows.count++] = (int32_t)row_set_at(origins, i);
    if (target_reads_history(target))
        labelled->rows = series_sample_origins(labelled->rows, MOST_EVALUATED_ORIGINS, arena);
    series_write_labels(series, labelled->rows, &labelled->labels);
    return true;
}

static json_t *evaluate(const Model *model, const Labelled *labelled, int threads, Arena *arena, json_t *warnings,
                        Error *error) {
    Scorer *scorer = scorer_create(&model->link, labelled->rows.count, arena, error);
    if (!scorer) return NULL;
    int64_t scored =
        model_score_rows(model, labelled->dataset, &labelled->labels, labelled->rows, threads, scorer, warnings, error);
    if (scored == 0) error_set(error, ERROR_INVALID, "no_target", "no row has a target that the model knows");
    if (scored <= 0) return NULL;
    labels_report_unusable(&labelled->labels, "", warnings);
    if (model->target.exposure_column && !labelled->labels.offsets)
        warning_add(warnings, "absent_exposure", "the rows lack the exposure \"%.200s\", which is taken as 1",
                    model->target.exposure_column);
    Metrics metrics = scorer_metrics(scorer);
    json_t *reply = json_pack("{s:I, s:o}", "rows", (json_int_t)scored, "metrics", metrics_to_json(&metrics));
    if (target_outcomes(&model->target)) json_object_update_new(reply, scorer_details(scorer, MOST_CLASSES));
    if (isnan(metrics_get(&metrics, METRIC_LOSS)))
        warning_add(warnings, "overflow", "the loss is null, since a row overflows or no row has any weight");
    json_object_set(reply, "warnings", warnings);
    return reply;
}

json_t *model_evaluate_rows(const Model *model, const Dataset *dataset, RowSet rows, const char *weight_column,
                            int threads, Error *error) {
    if (!model_require_ours(model, error)) return NULL;
    if (target_is_embedding(&model->target)) {
        error_set(error, ERROR_INVALID, "no_target",
                  "a pretrained model gives embeddings, and has no target to be scored on");
        return NULL;
    }
    Target target = model->target;
    target.weight_column = weight_column;
    json_auto_t *warnings = json_array();
    json_array_extend(warnings, (json_t *)dataset_warnings(dataset));
    SCOPED_ARENA arena = {0};
    Labelled labelled = {dataset, rows};
    bool is_labelled = target_is_forecast(&target)
                           ? label_origins(&labelled, &target, &arena, warnings, error)
                           : labels_read(&labelled.labels, &target, dataset, &arena, NULL, error);
    return is_labelled ? evaluate(model, &labelled, threads, &arena, warnings, error) : NULL;
}

json_t *model_evaluate(const Model *model, const Dataset *dataset, int threads, Error *error) {
    return model_evaluate_rows(model, dataset, (RowSet){.count = dataset->rows}, model->target.weight_column, threads,
                               error);
}
