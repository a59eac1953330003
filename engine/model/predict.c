/* Predictions for a dataset, a block of rows at a time, as JSON or CSV. */
#include "engine/base/memory.h"
#include "engine/model/answer.h"
#include "engine/model/explain/explain.h"
#include "engine/model/long_csv.h"
#include "engine/model/subset.h"
#include "engine/prepare/series/closures.h"
#include "engine/prepare/wild.h"

#include <math.h>

typedef struct {
    const Model *model;
    const Dataset *dataset; /* in a forecast's order, if it is one */
    Series *series;         /* NULL if it is not */
    const PredictOptions *options;
    FILE *stream;
    json_t *warnings;
    Arena arena;
    Subset *subset; /* NULL unless the options pick series */
    Inference *inference;
    Explainer *explainer;      /* NULL unless explanations are asked for */
    IntervalReader *intervals; /* likewise */
    json_t *kept_names;
    const Column **kept_columns;
    const Column *exposures;
    double *prediction;
    int64_t overflows, first_overflow; /* answers with a number that is not finite, and the row of the first */
} Request;

/* A forecast reads its history as training did, or one slip would ruin it. It looks at all the series, so that each has
 * the same answer however they are picked. A model of release 1.0.0, which has no step, reads every value. */
static bool drop_wild_targets(Request *request, Error *error) {
    const Model *model = request->model;
    const Features *features = &model->members->design->features;
    if (!model->target.sequence.step || model->target.classes) return true;
    for (int i = 0; request->dataset && i < features->encoder_count; i++) {
        const char *name = features->encoders[i].column;
        if (!names_have(model->target.columns, name)) continue;
        const Column *column = dataset_match_column(request->dataset, name);
        double samples[DRIFT_MOST_SAMPLES];
        if (column && column->type == COLUMN_NUMBER && drift_samples(&model->profiles, i, samples) > 0)
            request->dataset = wild_drop_from_history(request->dataset, column, (TrainedRange){samples[0], samples[1]},
                                                      &request->arena, request->warnings, error);
    }
    return request->dataset != NULL;
}

static bool select_series(Request *request, Error *error) {
    const PredictOptions *options = request->options;
    const Target *target = &request->model->target;
    bool picks = subset_is_wanted(&options->series);
    if ((picks || options->series.is_long) && !target_is_forecast(target))
        return error_set(error, ERROR_INVALID, "invalid_parameter",
                         "group, q, offset, limit, history and long are for a forecast, and this model makes none");
    if (options->series.history && options->as_csv)
        return error_set(error, ERROR_INVALID, "invalid_parameter", "CSV has no place for a history: ask for JSON");
    if (options->series.is_long && options->layer)
        return error_set(error, ERROR_INVALID, "invalid_parameter", "a layer's output has no row for each time");
    if (!picks) return true;
    request->subset = subset_open(request->dataset, target, &options->series, &request->arena, error);
    if (request->subset) request->dataset = &request->subset->rows;
    return request->subset != NULL;
}

static bool order_rows(Request *request, Error *error) {
    const Target *target = &request->model->target;
    if (!target_is_forecast(target)) return true;
    request->series =
        series_open(request->dataset, target, SERIES_RECENT, &request->arena, NULL, request->warnings, error);
    if (request->series) request->dataset = &request->series->ordered;
    return request->series != NULL;
}

/* The length of the first name in the list. A column's own name may hold commas. */
static size_t first_name_length(const Dataset *dataset, const char *list) {
    size_t longest = strcspn(list, ",");
    for (const Column *column = dataset->columns; column < dataset->columns + dataset->column_count; column++) {
        size_t length = strlen(column->name);
        if (length > longest && text_starts_with(list, column->name) && (!list[length] || list[length] == ','))
            longest = length;
    }
    return longest;
}

static bool find_kept_columns(Request *request, Error *error) {
    for (const char *rest = request->options->keep; rest && *(rest += strspn(rest, ", "));) {
        size_t length = first_name_length(request->dataset, rest);
        json_array_append_new(request->kept_names, json_from_bytes(rest, length));
        rest += length;
    }
    request->kept_columns =
        arena_alloc(&request->arena, json_array_size(request->kept_names), sizeof *request->kept_columns);
    for (size_t i = 0; i < json_array_size(request->kept_names); i++) {
        const char *name = json_string_value(json_array_get(request->kept_names, i));
        if (!(request->kept_columns[i] = dataset_match_column(request->dataset, name)))
            return error_set(error, ERROR_INVALID, "unknown_column",
                             "keep names \"%.200s\", which the rows do not have", name);
    }
    return true;
}

static bool find_exposures(Request *request, Error *error) {
    const char *name = request->model->target.exposure_column;
    if (!name || request->options->layer) return true;
    const Column *column = request->exposures = dataset_match_column(request->dataset, name);
    if (column && (column->type != COLUMN_NUMBER || column->minimum <= 0))
        return error_set(error, ERROR_INVALID, "invalid_exposure",
                         "the exposure \"%.200s\" must be a number more than 0", name);
    if (!column || column->missing)
        warning_add(request->warnings, "absent_exposure",
                    "where the exposure \"%.200s\" is missing, the prediction is for an exposure of 1", name);
    return true;
}

/* A layer's or a backbone's, as it is. */
static bool gives_output(const Request *request) {
    return request->options->layer || target_is_embedding(&request->model->target);
}

static bool check_detail(const Request *request, Error *error) {
    const Target *target = &request->model->target;
    PredictionDetail detail = request->options->detail;
    if (gives_output(request) && (detail.has_top || detail.coverage > 0 || detail.explain))
        return error_set(error, ERROR_INVALID, "invalid_parameter",
                         "top, coverage and explain would do nothing to a layer's output");
    bool has_values = target->task == TASK_REGRESSION || target->task == TASK_COUNT;
    if (has_values ? detail.has_top : detail.coverage > 0)
        return error_set(error, ERROR_INVALID, "invalid_parameter", "%s would do nothing in a %s task",
                         has_values ? "top" : "coverage", TASK_NAMES[target->task]);
    return true;
}

static bool open_intervals(Request *request, Error *error) {
    const Model *model = request->model;
    double coverage = request->options->detail.coverage;
    if (coverage == 0) return true;
    request->intervals =
        intervals_open(model->intervals, &model->link, coverage, request->dataset, &request->arena, error);
    return request->intervals != NULL;
}

static bool open_explainer(Request *request, Error *error) {
    const PredictOptions *options = request->options;
    if (!options->detail.explain) return true;
    double most = options->must_be_brief ? BRIEF_EXPLANATION_OPERATIONS : MOST_EXPLANATION_OPERATIONS;
    request->explainer =
        explainer_open(request->model, request->dataset, (ExplainerOptions){request->exposures, options->threads, most},
                       &request->arena, error);
    return request->explainer != NULL;
}

static json_t *nested_json(const Request *request, Shape shape, int axis, const double **values) {
    if (axis == shape.rank) return answer_number(request->model->members->design->dtype, *(*values)++);
    json_t *list = json_array();
    for (int64_t i = 0; i < shape.sizes[axis]; i++)
        json_array_append_new(list, nested_json(request, shape, axis + 1, values));
    return list;
}

/* A closed store sells nothing. What can be negative, such as a temperature, goes on while nobody measures it. */
static bool is_closed(const Request *request, int64_t row, int64_t index) {
    const Target *target = &request->model->target;
    if (!request->series || (target->task != TASK_COUNT && target->floors[index] != 0)) return false;
    return series_is_closed(request->series, row, row + 1 + index % target->sequence.horizon);
}

/* NULL unless a coverage is asked for. */
static json_t *interval_json(const Request *request, const double *outputs, int64_t row, int64_t index) {
    double value = request->prediction[index];
    if (!request->intervals) return NULL;
    if (request->series) return intervals_get_step(request->intervals, request->series, row, index, value);
    return intervals_get(request->intervals, row, outputs, value, index);
}

/* A large mean with a small spread needs a double's digits, whatever the model's type. */
static json_t *values_json(const Request *request, const double *outputs, int64_t row) {
    static const double DEVIATIONS_FOR_95_PERCENT = 1.959963984540054;
    const Link *link = &request->model->link;
    json_t *prediction = json_object();
    for (int64_t i = 0; i < link->target->width; i++) {
        bool is_open = !is_closed(request, row, i);
        double value = is_open ? request->prediction[i] : 0;
        answer_add_for_target(link->target, prediction, "value", "values", json_from_double(value));
        json_t *interval =
            is_open || !request->intervals ? interval_json(request, outputs, row, i) : json_pack("[f, f]", 0.0, 0.0);
        if (link_has_deviations(link)) {
            double deviation = is_open ? link->methods->deviation(link, outputs, i) : 0,
                   reach = DEVIATIONS_FOR_95_PERCENT * deviation;
            answer_add_for_target(link->target, prediction, "std", "stds", json_from_double(deviation));
            if (!interval)
                interval = json_pack("[o, o]", json_from_double(value - reach), json_from_double(value + reach));
        }
        if (interval) answer_add_for_target(link->target, prediction, "interval", "intervals", interval);
    }
    return prediction;
}

static json_t *prediction_json(const Request *request, const double *outputs, int64_t row) {
    if (gives_output(request))
        return json_pack("{s:o}", "output", nested_json(request, inference_shape(request->inference), 0, &outputs));
    double exposure = request->exposures ? request->exposures->numbers[row] : NAN;
    link_predict(&request->model->link, outputs, isnan(exposure) ? 0 : log(exposure), request->prediction);
    if (target_outcomes(&request->model->target))
        return answer_of_classes(&request->model->target, request->prediction, request->model->members->design->dtype,
                                 request->options->detail);
    return values_json(request, outputs, row);
}

/* A forecast first says which series it goes on from, from when, and for what times. */
static json_t *with_origin(const Series *series, int64_t row, json_t *prediction) {
    json_t *whole = json_object();
    if (series->groups) json_object_set_new(whole, "group", dataset_cell_json(&series->ordered, series->groups, row));
    json_object_set_new(whole, "after", dataset_cell_json(&series->ordered, series->times, row));
    json_t *times = json_array();
    for (int64_t step = 1; step <= series->target->sequence.horizon; step++)
        json_array_append_new(times, dataset_cell_json(&series->ordered, series->times, row + step));
    json_object_set_new(whole, "times", times);
    json_object_update_new(whole, prediction);
    return whole;
}

/* JSON has no infinity and no NaN, so those have become null. */
static bool holds_null(json_t *value) {
    for (size_t i = 0; i < json_array_size(value); i++)
        if (holds_null(json_array_get(value, i))) return true;
    for (void *member = json_object_iter(value); member; member = json_object_iter_next(value, member))
        if (holds_null(json_object_iter_value(member))) return true;
    return json_is_null(value);
}

static void write_prediction(Request *request, const double *outputs, int64_t row, bool is_first, Error *error) {
    json_auto_t *prediction = prediction_json(request, outputs, row), *kept = json_object();
    if (request->explainer && !explainer_add_to(request->explainer, row, prediction, error)) return;
    if (holds_null(prediction) && request->overflows++ == 0) request->first_overflow = row;
    if (request->series) prediction = with_origin(request->series, row, prediction);
    for (size_t i = 0; i < json_array_size(request->kept_names); i++)
        json_object_set_new(kept, json_string_value(json_array_get(request->kept_names, i)),
                            dataset_cell_json(request->dataset, request->kept_columns[i], row));
    if (json_object_size(kept)) json_object_set(prediction, "kept", kept);
    if (request->options->series.history)
        json_object_set_new(
            prediction, "history",
            subset_history(request->subset, series_source_of(request->series, row), request->options->series.history));
    if (request->options->as_csv && request->options->series.is_long) {
        long_csv_write(&request->model->target, prediction, request->options, is_first, request->stream);
        return;
    }
    if (request->options->as_csv) {
        answer_write_csv(&request->model->target, prediction, request->options, is_first, request->stream);
        return;
    }
    if (!is_first) putc(',', request->stream);
    json_write(request->stream, prediction);
}

/* A forecast answers once for each group, from its last target. */
static int64_t count_answers(const Request *request) {
    return request->series ? request->series->group_count : request->dataset->rows;
}

static bool write_blocks(Request *request, Error *error) {
    int64_t block_rows = inference_block_rows(request->inference),
            width = shape_count(inference_shape(request->inference)), answers = count_answers(request);
    SCOPED int32_t *origins = request->series ? memory_alloc((size_t)block_rows, sizeof *origins) : NULL;
    for (int64_t done = 0; done < answers && !ferror(request->stream) && !error_is_set(error); done += block_rows) {
        RowSet block = {origins, 0, size_min(block_rows, answers - done)};
        for (int64_t i = 0; origins && i < block.count; i++)
            origins[i] = (int32_t)series_last_row(request->series, done + i);
        int64_t first = origins ? 0 : done;
        const double *outputs = inference_run(request->inference, first, origins ? 0 : block.count, block, error);
        if (!outputs) break;
        for (int64_t i = 0; i < block.count && !error_is_set(error); i++)
            write_prediction(request, outputs + i * width, first + row_set_at(block, i), done + i == 0, error);
    }
    return !error_is_set(error);
}

/* It goes first, since the header of a CSV reply may have no room for all the warnings. */
static void report_overflows(const Request *request) {
    if (request->overflows == 0) return;
    int64_t row = request->first_overflow;
    json_auto_t *own = json_array();
    warning_add(own, "overflow",
                "%lld prediction(s) have a null in place of a number that overflowed. The first is of row %lld%s",
                (long long)request->overflows,
                (long long)(request->series ? series_source_of(request->series, row) : row) + 1,
                feed_name_extreme(inference_feed(request->inference), row).text);
    json_array_insert(request->warnings, 0, json_array_get(own, 0));
}

/* The warnings come last, as only then are all of them known. There is no inference if no series was picked. */
static bool write_predictions(Request *request, Error *error) {
    if (request->inference)
        drift_report(&request->model->profiles, inference_feed(request->inference), request->dataset->rows,
                     request->warnings);
    if (!request->options->as_csv) {
        json_auto_t *head = json_pack("{s:s?, s:o?}", "model", request->options->model_id, "classes",
                                      json_deep_copy(target_outcomes(&request->model->target)));
        if (request->subset) json_object_set_new(head, "total", json_integer(request->subset->total));
        json_write_unclosed(request->stream, head);
        fputs(",\"predictions\":[", request->stream);
    }
    if (request->inference && !write_blocks(request, error)) return false;
    report_overflows(request);
    if (!request->options->as_csv) {
        fputs("],\"warnings\":", request->stream);
        json_write(request->stream, request->warnings);
        putc('}', request->stream);
    }
    return stream_finish(request->stream, error);
}

bool model_predict(const Model *model, const Dataset *dataset, const PredictOptions *options, FILE *stream,
                   Error *error) {
    if (!model_require_ours(model, error)) return false;
    json_auto_t *warnings = json_array(), *kept_names = json_array();
    json_array_extend(warnings, (json_t *)dataset_warnings(dataset));
    Request request = {model, dataset, NULL, options, stream, warnings, .kept_names = kept_names};
    request.prediction = arena_alloc(&request.arena, (size_t)target_prediction_width(&model->target), sizeof(double));
    bool has_rows = check_detail(&request, error) && drop_wild_targets(&request, error) &&
                    select_series(&request, error) && (!request.subset || request.dataset->rows > 0);
    if (has_rows && order_rows(&request, error) && find_kept_columns(&request, error) &&
        find_exposures(&request, error) && open_intervals(&request, error)) {
        InferenceOptions how = {options->layer, count_answers(&request), options->threads, warnings, request.series};
        request.inference = inference_open(model, request.dataset, how, error);
    }
    if (request.inference) open_explainer(&request, error);
    bool is_done = !error_is_set(error) && write_predictions(&request, error);
    if (options->warnings) json_array_extend(options->warnings, warnings);
    inference_close(request.inference);
    arena_free(&request.arena);
    return is_done;
}
