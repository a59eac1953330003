#include "api/task.h"

#include "api/integrity.h"
#include "api/limits.h"
#include "api/spool.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/review.h"

PredictionDetail prediction_detail_from_json(const json_t *json) {
    return (PredictionDetail){json_is_number(json_object_get(json, "top")), json_integer_at(json, "top"),
                              json_number_value(json_object_get(json, "coverage")), json_flag_at(json, "explain")};
}

static json_t *prediction_detail_to_json(PredictionDetail detail) {
    return json_pack("{s:o*, s:f, s:b}", "top", detail.has_top ? json_integer(detail.top) : NULL, "coverage",
                     detail.coverage, "explain", detail.explain);
}

SeriesOptions series_options_from_json(const json_t *json) {
    return (SeriesOptions){json_text_at(json, "group"),      json_text_at(json, "q"),
                           json_integer_at(json, "offset"),  json_integer_at(json, "limit"),
                           json_integer_at(json, "history"), json_flag_at(json, "long")};
}

static json_t *series_options_to_json(SeriesOptions series) {
    return json_pack("{s:s*, s:s*, s:I, s:I, s:I, s:b}", "group", series.group, "q", series.search, "offset",
                     (json_int_t)series.offset, "limit", (json_int_t)series.limit, "history",
                     (json_int_t)series.history, "long", series.is_long);
}

json_t *inference_to_json(Inference inference) {
    const PredictOptions *options = &inference.options;
    return json_pack("{s:b, s:s, s:s*, s:s*, s:b, s:b, s:o, s:o}", "is_evaluation", inference.is_evaluation, "model_id",
                     options->model_id, "layer", options->layer, "keep", options->keep, "as_csv", options->as_csv,
                     "is_text_exact", options->is_text_exact, "detail", prediction_detail_to_json(options->detail),
                     "series", series_options_to_json(options->series));
}

static Inference inference_from_json(const json_t *json) {
    return (Inference){json_flag_at(json, "is_evaluation"),
                       {.model_id = json_text_at(json, "model_id"),
                        .layer = json_text_at(json, "layer"),
                        .keep = json_text_at(json, "keep"),
                        .as_csv = json_flag_at(json, "as_csv"),
                        .is_text_exact = json_flag_at(json, "is_text_exact"),
                        .detail = prediction_detail_from_json(json_object_get(json, "detail")),
                        .series = series_options_from_json(json_object_get(json, "series"))}};
}

bool inference_write(Inference inference, const Model *model, const Dataset *dataset, FILE *stream, Error *error) {
    if (!inference.is_evaluation) return model_predict(model, dataset, &inference.options, stream, error);
    json_auto_t *evaluation = model_evaluate(model, dataset, inference.options.threads, error);
    if (!evaluation) return false;
    json_object_set_new(evaluation, "model", json_from_text(inference.options.model_id));
    return json_write(stream, evaluation) || error_from_errno(error, "cannot write the evaluation");
}

bool require_no_reader_options(const json_t *query, Error *error) {
    for (const Parameter *parameter = READER_PARAMETERS; parameter->name; parameter++)
        if (json_object_get(query, parameter->name))
            return error_set(error, ERROR_INVALID, "invalid_parameter",
                             "?%s= says how to read a data file, and this request has none", parameter->name);
    return true;
}

/* The caller frees them. */
static DataSource *sources_of(const json_t *task, int *count) {
    const json_t *listed = json_object_get(task, "sources");
    *count = (int)json_array_size(listed);
    DataSource *sources = memory_alloc((size_t)*count, sizeof *sources);
    for (int i = 0; i < *count; i++) {
        const json_t *source = json_array_get(listed, (size_t)i);
        sources[i] = (DataSource){json_text_at(source, "path"), json_text_at(source, "field")};
    }
    return sources;
}

json_t *task_parse(const json_t *task, Error *error) {
    const char *folder = json_text_at(task, "folder");
    if (!folder_create(folder, error)) return NULL;
    int count;
    DataSource *sources = sources_of(task, &count);
    json_t *description = dataset_create(folder, sources, count, json_object_get(task, "options"), error);
    free(sources);
    return description;
}

json_t *task_verify(const json_t *task, Error *error) {
    Model *model = integrity_load_model(json_text_at(task, "model"), error);
    if (model) model_free(model);
    return json_object();
}

/* NULL, with no error, if the body is a data file and not {"rows"}. */
static Dataset *read_json_rows(const json_t *task, const char *path, const DecodedSchema *schema, Error *error) {
    Mapping body;
    if (!mapping_open(&body, path, error)) return NULL;
    PredictionInput input;
    Dataset *dataset = NULL;
    if (prediction_input_identify(body.bytes, (size_t)body.length, LIMIT_JSON_ROWS_BYTES, &input, error)) {
        /* Only the server can look up a dataset and check the token's scope, and it reads only small bodies. */
        if (input.kind == INPUT_DATASET)
            error_set(error, ERROR_INVALID, "invalid_inputs", "{\"dataset\": id} may have at most %d bytes",
                      LIMIT_UNBUDGETED_BYTES);
        if (input.kind == INPUT_ROWS && require_no_reader_options(json_object_get(task, "options"), error))
            dataset = dataset_from_input(&input, schema, json_text_at(task, "scratch"), error);
    }
    mapping_close(&body);
    return dataset;
}

static Dataset *open_input(const json_t *task, const Model *model, Error *error) {
    const json_t *schema = model_schema(model);
    const char *folder = json_text_at(task, "dataset"), *scratch = json_text_at(task, "scratch");
    if (folder) return dataset_open_as(folder, schema, scratch, error);
    int count;
    DataSource *sources = sources_of(task, &count);
    Dataset *dataset = json_flag_at(task, "may_be_json")
                           ? read_json_rows(task, sources[0].path, model_decoded_schema(model), error)
                           : NULL;
    if (!dataset && !error_is_set(error))
        dataset = dataset_read(sources, count, json_object_get(task, "options"), schema, scratch, error);
    free(sources);
    return dataset;
}

static void infer(const json_t *task, const Model *model, json_t *warnings, FILE *stream, Error *error) {
    Dataset *dataset = open_input(task, model, error);
    if (!dataset) return;
    Inference inference = inference_from_json(json_object_get(task, "inference"));
    inference.options.threads = (int)json_integer_at(task, "threads");
    inference.options.warnings = warnings;
    inference_write(inference, model, dataset, stream, error);
    dataset_close(dataset);
}

static void write_output(const json_t *task, const Model *model, json_t *warnings, FILE *stream, Error *error) {
    const char *kind = json_text_at(task, "kind"), *name = json_text_at(task, "name");
    if (text_equals(kind, "infer"))
        infer(task, model, warnings, stream, error);
    else if (text_equals(kind, "safetensors"))
        model_write_safetensors(model, json_text_at(task, "layout"), stream, error);
    else if (text_equals(kind, "onnx"))
        model_write_onnx(model, stream, error);
    else if (name)
        model_write_variable(model, name, json_flag_at(task, "values"), stream, error);
    else
        model_write_variables(model, json_flag_at(task, "values"), stream, error);
}

/* Free the spool in any case. */
static FILE *open_output(const json_t *task, Spool *spool, Error *error) {
    *spool = (Spool){json_text_at(task, "scratch"), error, .unread_bytes = json_integer_at(task, "unread_bytes")};
    return spool_create_file(spool, json_text_at(task, "output")) ? spool_open_stream(spool) : NULL;
}

json_t *task_write_reply(const json_t *task, Error *error) {
    Model *model = integrity_load_model(json_text_at(task, "model"), error);
    if (!model) return NULL;
    json_t *warnings = json_array();
    Spool spool;
    FILE *stream = open_output(task, &spool, error);
    if (stream) {
        write_output(task, model, warnings, stream, error);
        fclose(stream);
    }
    spool_free(&spool);
    model_free(model);
    return json_pack("{s:o}", "warnings", warnings);
}

static void write_review(const json_t *task, const Review *review, FILE *stream, Error *error) {
    const char *operation = json_text_at(task, "operation");
    const json_t *query = json_object_get(task, "query");
    if (text_equals(operation, "list_held_out_predictions")) {
        PredictOptions options = {.as_csv = json_flag_at(task, "as_csv"),
                                  .is_text_exact = json_flag_at(query, "exact_text"),
                                  .detail = prediction_detail_from_json(query)};
        review_write_predictions(review,
                                 (ReviewPage){json_integer_at(task, "first"), json_integer_at(query, "limit"), options},
                                 stream, error);
        return;
    }
    json_auto_t *reply =
        text_equals(operation, "get_curves")
            ? review_curves(review, json_text_at(query, "class"), json_integer_at(query, "points"), error)
            : review_misses(review, json_integer_at(query, "limit"), error);
    if (reply && !json_write(stream, reply)) error_from_errno(error, "cannot write the reply");
}

json_t *task_review(const json_t *task, Error *error) {
    Review *review = review_open(json_text_at(task, "model"), error);
    if (!review) return NULL;
    Spool spool;
    FILE *stream = open_output(task, &spool, error);
    if (stream) {
        write_review(task, review, stream, error);
        fclose(stream);
    }
    spool_free(&spool);
    review_close(review);
    return json_object();
}
