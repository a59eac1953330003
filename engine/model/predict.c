/* Predictions for a dataset, a block of rows at a time, as JSON or CSV. */
#include "engine/base/memory.h"
#include "engine/model/answer.h"
#include "engine/model/explain/explain.h"
#include "engine/model/runner.h"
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
    Subset *subset;            /* NULL unless the options pick series */
    Runner *runner;            /* NULL if no series was picked */
    Shape shape;               /* of a row's outputs */
    Explainer *explainer;      /* NULL unless explanations are asked for */
    IntervalReader *intervals; /* likewise */
    json_t *kept_names;
    const Column **kept_columns;
    const Column *exposures;
    struct Scribe *scribes; /* by thread */
} Request;

/* What one thread needs to write answers. */
typedef struct Scribe {
    AnswerWriter writer;
    double *prediction, *deviations;
    PredictionInterval *intervals;
    int64_t overflows, first_overflow; /* answers with a number that is not finite, and the row of the first */
    char padding[CACHE_LINE];
} Scribe;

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

/* A closed store sells nothing. What can be negative, such as a temperature, goes on while nobody measures it. */
static bool is_closed(const Request *request, int64_t row, int64_t index) {
    const Target *target = &request->model->target;
    if (!request->series || (target->task != TASK_COUNT && target->floors[index] != 0)) return false;
    return series_is_closed(request->series, row, row + 1 + index % target->sequence.horizon);
}

static PredictionInterval interval_of(const Request *request, const double *outputs, int64_t row, int64_t index,
                                      double value) {
    if (request->series) return intervals_get_step(request->intervals, request->series, row, index, value);
    return intervals_get(request->intervals, row, outputs, value, index);
}

static Answer complete_values(const Request *request, const Scribe *scribe, const double *outputs, int64_t row) {
    static const double DEVIATIONS_FOR_95_PERCENT = 1.959963984540054;
    const Link *link = &request->model->link;
    bool has_deviations = link_has_deviations(link), has_intervals = has_deviations || request->intervals;
    for (int64_t i = 0; i < link->target->width; i++) {
        if (is_closed(request, row, i)) {
            scribe->prediction[i] = scribe->deviations[i] = 0;
            scribe->intervals[i] = (PredictionInterval){0, 0};
            continue;
        }
        double value = scribe->prediction[i];
        scribe->deviations[i] = has_deviations ? link->methods->deviation(link, outputs, i) : 0;
        double reach = DEVIATIONS_FOR_95_PERCENT * scribe->deviations[i];
        scribe->intervals[i] = request->intervals ? interval_of(request, outputs, row, i, value)
                                                  : (PredictionInterval){value - reach, value + reach};
    }
    return (Answer){scribe->prediction, has_deviations ? scribe->deviations : NULL,
                    has_intervals ? scribe->intervals : NULL};
}

static Answer answer_of(const Request *request, const Scribe *scribe, const double *outputs, int64_t row) {
    if (gives_output(request)) return (Answer){outputs};
    double exposure = request->exposures ? request->exposures->numbers[row] : NAN;
    link_predict(&request->model->link, outputs, isnan(exposure) ? 0 : log(exposure), scribe->prediction);
    if (target_outcomes(&request->model->target)) return (Answer){scribe->prediction};
    return complete_values(request, scribe, outputs, row);
}

/* A forecast first says which series it goes on from, from when, and for what times. */
static json_t *origin_json(const Series *series, int64_t row) {
    json_t *origin = json_object();
    if (series->groups) json_object_set_new(origin, "group", dataset_cell_json(&series->ordered, series->groups, row));
    json_object_set_new(origin, "after", dataset_cell_json(&series->ordered, series->times, row));
    json_t *times = json_array();
    for (int64_t step = 1; step <= series->target->sequence.horizon; step++)
        json_array_append_new(times, dataset_cell_json(&series->ordered, series->times, row + step));
    json_object_set_new(origin, "times", times);
    return origin;
}

/* NULL if no column is kept. */
static json_t *kept_json(const Request *request, int64_t row) {
    json_t *kept = json_array_size(request->kept_names) > 0 ? json_object() : NULL;
    for (size_t i = 0; i < json_array_size(request->kept_names); i++)
        json_object_set_new(kept, json_string_value(json_array_get(request->kept_names, i)),
                            dataset_cell_json(request->dataset, request->kept_columns[i], row));
    return kept;
}

/* JSON has no infinity and no NaN, so those have become null. */
static bool holds_null(json_t *value) {
    for (size_t i = 0; i < json_array_size(value); i++)
        if (holds_null(json_array_get(value, i))) return true;
    for (void *member = json_object_iter(value); member; member = json_object_iter_next(value, member))
        if (holds_null(json_object_iter_value(member))) return true;
    return json_is_null(value);
}

static bool write_answer(void *context, int thread, RowOutputs given, Buffer *text, Error *error) {
    const Request *request = context;
    Scribe *scribe = &request->scribes[thread];
    int64_t row = given.row;
    int64_t history_count = request->series ? request->options->series.history : 0;
    json_auto_t *explained = request->explainer ? json_object() : NULL;
    if (explained && !explainer_add_to(request->explainer, row, explained, error)) return false;
    json_auto_t *origin = request->series ? origin_json(request->series, row) : NULL, *kept = kept_json(request, row);
    json_auto_t *history =
        history_count ? subset_history(request->subset, series_source_of(request->series, row), history_count) : NULL;
    Answer answer = answer_of(request, scribe, given.outputs, row);
    answer.origin = origin;
    answer.explained = explained;
    answer.kept = kept;
    answer.history = history;
    scribe->writer.has_null = explained && holds_null(explained);
    answer_write(&scribe->writer, &answer, given.place == 0, text);
    if (scribe->writer.has_null && scribe->overflows++ == 0) scribe->first_overflow = row;
    return true;
}

static void release_writer(void *writer) {
    answer_writer_free(writer);
}

static void open_scribes(Request *request) {
    const Model *model = request->model;
    Arena *arena = &request->arena;
    size_t width = (size_t)target_prediction_width(&model->target), padded = width + CACHE_LINE / sizeof(double);
    request->shape = inference_shape(runner_inference(request->runner));
    request->scribes = arena_alloc(arena, (size_t)runner_threads(request->runner), sizeof *request->scribes);
    for (Scribe *scribe = request->scribes; scribe < request->scribes + runner_threads(request->runner); scribe++) {
        *scribe = (Scribe){{&model->target, model->members->design->dtype, request->options,
                            gives_output(request) ? &request->shape : NULL},
                           arena_alloc(arena, padded, sizeof(double)),
                           arena_alloc(arena, padded, sizeof(double)),
                           arena_alloc(arena, padded, sizeof(PredictionInterval))};
        arena_defer(arena, release_writer, &scribe->writer);
    }
}

/* It goes first, since the header of a CSV reply may have no room for all the warnings. */
static void report_overflows(const Request *request) {
    int64_t count = 0, row = INT64_MAX;
    for (const Scribe *scribe = request->scribes; scribe < request->scribes + runner_threads(request->runner);
         scribe++) {
        count += scribe->overflows;
        if (scribe->overflows > 0) row = size_min(row, scribe->first_overflow);
    }
    if (count == 0) return;
    json_auto_t *own = json_array();
    warning_add(own, "overflow",
                "%lld prediction(s) have a null in place of a number that overflowed. The first is of row %lld%s",
                (long long)count, (long long)(request->series ? series_source_of(request->series, row) : row) + 1,
                feed_name_extreme(inference_feed(runner_inference(request->runner)), row).text);
    json_array_insert(request->warnings, 0, json_array_get(own, 0));
}

static bool write_answers(Request *request, const double *known_outputs, Error *error) {
    drift_report(&request->model->profiles, inference_feed(runner_inference(request->runner)), request->dataset->rows,
                 request->warnings);
    open_scribes(request);
    runner_run(request->runner, known_outputs, write_answer, request, request->stream, error);
    report_overflows(request);
    return !error_is_set(error);
}

static void write_head(const Request *request) {
    SCOPED_BUFFER text = {.limit = SIZE_HUGE};
    json_auto_t *id = json_from_text(request->options->model_id);
    buffer_append_text(&text, "{\"model\":");
    json_append(&text, id);
    buffer_append_text(&text, ",\"classes\":");
    json_append(&text, target_outcomes(&request->model->target));
    if (request->subset) buffer_format(&text, ",\"total\":%lld", (long long)request->subset->total);
    buffer_append_text(&text, ",\"predictions\":[");
    fputs(buffer_text(&text), request->stream);
}

/* The warnings come last, as only then are all of them known. */
static bool write_reply(Request *request, const double *known_outputs, Error *error) {
    if (!request->options->as_csv) write_head(request);
    if (request->runner && !write_answers(request, known_outputs, error)) return false;
    if (!request->options->as_csv) {
        fputs("],\"warnings\":", request->stream);
        json_write(request->stream, request->warnings);
        putc('}', request->stream);
    }
    return stream_finish(request->stream, error);
}

bool model_predict_from(const Model *model, const Dataset *dataset, const PredictOptions *options,
                        const double *outputs, FILE *stream, Error *error) {
    if (!model_require_ours(model, error)) return false;
    json_auto_t *warnings = json_array(), *kept_names = json_array();
    json_array_extend(warnings, (json_t *)dataset_warnings(dataset));
    Request request = {model, dataset, NULL, options, stream, warnings, .kept_names = kept_names};
    bool has_rows = check_detail(&request, error) && drop_wild_targets(&request, error) &&
                    select_series(&request, error) && (!request.subset || request.dataset->rows > 0);
    if (has_rows && order_rows(&request, error) && find_kept_columns(&request, error) &&
        find_exposures(&request, error) && open_intervals(&request, error)) {
        /* An explainer takes the rows in order, and has threads of its own. */
        int threads = outputs || options->detail.explain ? 1 : options->threads;
        InferenceOptions how = {options->layer, .threads = threads, warnings, request.series};
        request.runner = runner_open(model, request.dataset, how, &request.arena, error);
    }
    if (request.runner) open_explainer(&request, error);
    bool is_done = !error_is_set(error) && write_reply(&request, outputs, error);
    if (options->warnings) json_array_extend(options->warnings, warnings);
    arena_free(&request.arena);
    return is_done;
}

bool model_predict(const Model *model, const Dataset *dataset, const PredictOptions *options, FILE *stream,
                   Error *error) {
    return model_predict_from(model, dataset, options, NULL, stream, error);
}
