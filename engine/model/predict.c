/* Predictions for a dataset, a block of rows at a time, as JSON or CSV. */
#include "engine/base/csv.h"
#include "engine/base/memory.h"
#include "engine/model/model.h"

#include <math.h>

typedef struct {
    const Model *model;
    const Dataset *dataset; /* in a forecast's order, if it is one */
    Series *series;         /* NULL if it is not */
    const PredictOptions *options;
    FILE *stream;
    json_t *warnings;
    Arena arena;
    Inference *inference;
    json_t *kept_names;
    const Column **kept_columns;
    const Column *exposures;
    double *prediction;
    int64_t overflows, first_overflow; /* answers with a number that is not finite, and the row of the first */
} Request;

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

/* No more digits than the model computed. */
static json_t *number_json(const Request *request, double value) {
    return request->model->members->design->dtype == ELEMENT_FLOAT32 ? json_from_float((float)value)
                                                                     : json_from_double(value);
}

static json_t *nested_json(const Request *request, Shape shape, int axis, const double **values) {
    if (axis == shape.rank) return number_json(request, *(*values)++);
    json_t *list = json_array();
    for (int64_t i = 0; i < shape.sizes[axis]; i++)
        json_array_append_new(list, nested_json(request, shape, axis + 1, values));
    return list;
}

static json_t *class_json(const Request *request) {
    const Target *target = &request->model->target;
    json_t *probabilities = json_object();
    NumberText room;
    for (int64_t i = 0; i < target->class_count; i++)
        json_object_set_new(probabilities, class_text(json_array_get(target->classes, (size_t)i), &room),
                            number_json(request, request->prediction[i]));
    const json_t *label =
        json_array_get(target->classes, (size_t)likeliest_class(request->prediction, target->class_count));
    return json_pack("{s:o, s:o}", "label", isnan(request->prediction[0]) ? json_null() : json_deep_copy(label),
                     "probabilities", probabilities);
}

/* Several targets have lists, under the plural. */
static void add_for_target(const Request *request, json_t *prediction, const char *key, const char *plural,
                           json_t *value) {
    if (request->model->target.width == 1) {
        json_object_set_new(prediction, key, value);
        return;
    }
    if (!json_object_get(prediction, plural)) json_object_set_new(prediction, plural, json_array());
    json_array_append_new(json_object_get(prediction, plural), value);
}

/* A large mean with a small spread needs a double's digits, whatever the model's type. */
static json_t *values_json(const Request *request, const double *outputs) {
    static const double DEVIATIONS_FOR_95_PERCENT = 1.959963984540054;
    const Link *link = &request->model->link;
    json_t *prediction = json_object();
    for (int64_t i = 0; i < link->target->width; i++) {
        double value = request->prediction[i];
        add_for_target(request, prediction, "value", "values", json_from_double(value));
        if (!link_has_deviations(link)) continue;
        double deviation = link->methods->deviation(link, outputs, i), reach = DEVIATIONS_FOR_95_PERCENT * deviation;
        add_for_target(request, prediction, "std", "stds", json_from_double(deviation));
        add_for_target(request, prediction, "interval", "intervals",
                       json_pack("[o, o]", json_from_double(value - reach), json_from_double(value + reach)));
    }
    return prediction;
}

static json_t *prediction_json(const Request *request, const double *outputs, int64_t row) {
    if (request->options->layer)
        return json_pack("{s:o}", "output", nested_json(request, inference_shape(request->inference), 0, &outputs));
    double exposure = request->exposures ? request->exposures->numbers[row] : NAN;
    link_predict(&request->model->link, outputs, isnan(exposure) ? 0 : log(exposure), request->prediction);
    if (request->model->target.classes) return class_json(request);
    return values_json(request, outputs);
}

typedef struct {
    FILE *stream;
    bool is_header, is_text_exact;
    int count;
} CsvLine;

static void write_cell(CsvLine *line, const char *prefix, const char *name, const json_t *value) {
    if (line->count++) putc(',', line->stream);
    json_auto_t *title = line->is_header ? json_sprintf("%s%s", prefix, name) : NULL;
    csv_write_value(line->stream, line->is_header ? title : value, line->is_text_exact);
}

static void write_target_cells(CsvLine *line, const json_t *prediction, size_t index, const char *name) {
    const json_t *interval = json_array_get(json_object_get(prediction, "intervals"), index);
    write_cell(line, "value_", name, json_array_get(json_object_get(prediction, "values"), index));
    if (!interval) return;
    write_cell(line, "std_", name, json_array_get(json_object_get(prediction, "stds"), index));
    write_cell(line, "low_", name, json_array_get(interval, 0));
    write_cell(line, "high_", name, json_array_get(interval, 1));
}

/* Such as "sales", or in a forecast "2" or "sales_2" for the second step. */
static json_t *name_of_value(const Target *target, size_t index) {
    size_t horizon = (size_t)target->sequence.horizon;
    const char *column = target->columns.items[index / horizon];
    if (horizon == 1) return json_string(column);
    return target->columns.count == 1 ? json_sprintf("%zu", index + 1)
                                      : json_sprintf("%s_%zu", column, index % horizon + 1);
}

/* Whether a kept column's title could be taken for one of the prediction's. */
static bool is_own_title(const json_t *prediction, const char *name) {
    static const char *const PREFIXES[][2] = {{"probability_", "probabilities"},
                                              {"value_", "values"},
                                              {"std_", "stds"},
                                              {"low_", "intervals"},
                                              {"high_", "intervals"}};
    for (size_t i = 0; i < COUNT_OF(PREFIXES); i++)
        if (text_starts_with(name, PREFIXES[i][0]) && json_object_get(prediction, PREFIXES[i][1])) return true;
    return json_object_get(prediction, text_equals(name, "low") || text_equals(name, "high") ? "interval" : name);
}

/* The kept columns, and then a column for each number or label of the prediction. */
static void write_csv_line(const Request *request, json_t *prediction, bool is_header) {
    CsvLine line = {request->stream, is_header, request->options->is_text_exact, 0};
    const char *key, *name;
    json_t *member, *value;
    json_object_foreach (json_object_get(prediction, "kept"), name, value)
        write_cell(&line, is_header && is_own_title(prediction, name) ? "kept_" : "", name, value);
    json_object_foreach (prediction, key, member) {
        if (text_equals(key, "probabilities")) {
            json_object_foreach (member, name, value)
                write_cell(&line, "probability_", name, value);
        } else if (text_equals(key, "values")) {
            for (size_t i = 0; i < json_array_size(member); i++) {
                json_auto_t *title = is_header ? name_of_value(&request->model->target, i) : NULL;
                write_target_cells(&line, prediction, i, json_string_value(title));
            }
        } else if (text_equals(key, "interval")) {
            write_cell(&line, "", "low", json_array_get(member, 0));
            write_cell(&line, "", "high", json_array_get(member, 1));
        } else if (!text_equals(key, "kept") && !text_equals(key, "stds") && !text_equals(key, "intervals")) {
            write_cell(&line, "", key, member);
        }
    }
    putc('\n', request->stream);
}

/* A forecast first says which series it goes on from, and from when. */
static json_t *with_origin(const Series *series, int64_t row, json_t *prediction) {
    json_t *whole = json_object();
    if (series->groups) json_object_set_new(whole, "group", dataset_cell_json(&series->ordered, series->groups, row));
    json_object_set_new(whole, "after", dataset_cell_json(&series->ordered, series->times, row));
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

static void write_prediction(Request *request, const double *outputs, int64_t row, bool is_first) {
    json_auto_t *prediction = prediction_json(request, outputs, row), *kept = json_object();
    if (holds_null(prediction) && request->overflows++ == 0) request->first_overflow = row;
    if (request->series) prediction = with_origin(request->series, row, prediction);
    for (size_t i = 0; i < json_array_size(request->kept_names); i++)
        json_object_set_new(kept, json_string_value(json_array_get(request->kept_names, i)),
                            dataset_cell_json(request->dataset, request->kept_columns[i], row));
    if (json_object_size(kept)) json_object_set(prediction, "kept", kept);
    if (request->options->as_csv) {
        if (is_first) write_csv_line(request, prediction, true);
        write_csv_line(request, prediction, false);
        return;
    }
    if (!is_first) putc(',', request->stream);
    json_write(request->stream, prediction);
}

/* A forecast has just one window of each group, and answers at the last row of each. */
static int64_t rows_per_answer(const Request *request) {
    return size_max(1, request->model->target.sequence.window);
}

static bool write_blocks(Request *request, Error *error) {
    int64_t block_rows = inference_block_rows(request->inference),
            width = shape_count(inference_shape(request->inference));
    int64_t stride = rows_per_answer(request), answers = request->dataset->rows / stride;
    SCOPED int32_t *ends = stride > 1 ? memory_alloc((size_t)block_rows, sizeof *ends) : NULL;
    for (int64_t i = 0; ends && i < block_rows; i++)
        ends[i] = (int32_t)(i * stride);
    for (int64_t done = 0; done < answers && !ferror(request->stream); done += block_rows) {
        RowSet block = {ends, 0, size_min(block_rows, answers - done)};
        int64_t first = (done + 1) * stride - 1;
        const double *outputs = inference_run(request->inference, first, (block.count - 1) * stride + 1, block, error);
        if (!outputs) break;
        for (int64_t i = 0; i < block.count; i++)
            write_prediction(request, outputs + i * width, first + i * stride, done + i == 0);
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
                (long long)(request->series ? series_origin_of(request->series, row) : row) + 1,
                feed_name_extreme(inference_feed(request->inference), row).text);
    json_array_insert(request->warnings, 0, json_array_get(own, 0));
}

/* The warnings come last, as only then are all of them known. */
static bool write_predictions(Request *request, Error *error) {
    drift_report(&request->model->profiles, inference_feed(request->inference), request->dataset->rows,
                 request->warnings);
    if (!request->options->as_csv) {
        json_auto_t *head = json_pack("{s:s?, s:o?}", "model", request->options->model_id, "classes",
                                      json_deep_copy(request->model->target.classes));
        json_write_unclosed(request->stream, head);
        fputs(",\"predictions\":[", request->stream);
    }
    if (!write_blocks(request, error)) return false;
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
    if (order_rows(&request, error) && find_kept_columns(&request, error) && find_exposures(&request, error)) {
        InferenceOptions how = {options->layer, request.dataset->rows / rows_per_answer(&request), options->threads,
                                warnings};
        request.inference = inference_open(model, request.dataset, how, error);
    }
    bool is_done = request.inference && write_predictions(&request, error);
    if (options->warnings) json_array_extend(options->warnings, warnings);
    inference_close(request.inference);
    arena_free(&request.arena);
    return is_done;
}
