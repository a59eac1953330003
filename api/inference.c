#include "api/inference.h"

#include "api/gpu_inference.h"
#include "api/limits.h"
#include "api/routes.h"
#include "api/task.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"

PredictionDetail prediction_detail_from_json(const json_t *json) {
    return (PredictionDetail){json_is_number(json_object_get(json, "top")), json_integer_at(json, "top"),
                              json_number_value(json_object_get(json, "coverage")), json_flag_at(json, "explain")};
}

static SeriesOptions series_options_from_json(const json_t *json) {
    return (SeriesOptions){json_text_at(json, "group"),      json_text_at(json, "q"),
                           json_integer_at(json, "offset"),  json_integer_at(json, "limit"),
                           json_integer_at(json, "history"), json_flag_at(json, "long")};
}

Inference inference_from_json(const json_t *json) {
    return (Inference){json_flag_at(json, "is_evaluation"),
                       {.model_id = json_text_at(json, "model"),
                        .layer = json_text_at(json, "layer"),
                        .keep = json_text_at(json, "keep"),
                        .as_csv = json_flag_at(json, "as_csv"),
                        .is_text_exact = json_flag_at(json, "exact_text"),
                        .detail = prediction_detail_from_json(json),
                        .series = series_options_from_json(json)}};
}

bool inference_write(Inference inference, const Model *model, const Dataset *dataset, FILE *stream, Error *error) {
    if (!inference.is_evaluation) return model_predict(model, dataset, &inference.options, stream, error);
    json_auto_t *evaluation = model_evaluate(model, dataset, inference.options.threads, error);
    if (!evaluation) return false;
    json_object_set_new(evaluation, "model", json_from_text(inference.options.model_id));
    return json_write(stream, evaluation) || error_from_errno(error, "cannot write the evaluation");
}

json_t *reader_options_in(const json_t *query) {
    json_t *options = json_object();
    for (const Parameter *parameter = READER_PARAMETERS; parameter->name; parameter++)
        json_object_set(options, parameter->name, json_object_get(query, parameter->name));
    return options;
}

bool require_no_reader_options(const json_t *query, Error *error) {
    for (const Parameter *parameter = READER_PARAMETERS; parameter->name; parameter++)
        if (json_object_get(query, parameter->name))
            return error_set(error, ERROR_INVALID, "invalid_parameter",
                             "?%s= says how to read a data file, and this request has none", parameter->name);
    return true;
}

/* NULL, with no error, if the body is a data file and not {"rows"}. */
static Dataset *read_json_rows(const InferenceCall *call, const DataSource *source, const Model *model,
                               const char *scratch) {
    Error *error = call->error;
    Mapping file = {0};
    if (source->path && !mapping_open(&file, source->path, error)) return NULL;
    const char *body = source->path ? file.bytes : source->bytes;
    size_t length = (size_t)(source->path ? file.length : source->length);
    PredictionInput input;
    Dataset *dataset = NULL;
    if (prediction_input_identify(body, length, LIMIT_JSON_ROWS_BYTES, &input, error)) {
        /* Only the server can look up a dataset and check the token's scope, and it reads only small bodies. */
        if (input.kind == INPUT_DATASET)
            error_set(error, ERROR_INVALID, "invalid_inputs", "{\"dataset\": id} may have at most %d bytes",
                      LIMIT_UNBUDGETED_BYTES);
        if (input.kind == INPUT_ROWS && require_no_reader_options(json_object_get(call->task, "options"), error))
            dataset = dataset_from_input(&input, model_decoded_schema(model), scratch, error);
    }
    mapping_close(&file);
    return dataset;
}

static Dataset *open_input(const InferenceCall *call, const Model *model, const char *scratch) {
    const json_t *task = call->task;
    const char *folder = json_text_at(task, "dataset");
    if (folder) return dataset_open_as(folder, model_schema(model), scratch, call->error);
    int count;
    SCOPED DataSource *files = task_sources(task, &count);
    const DataSource *sources = count ? files : &(DataSource){.bytes = call->body, (int64_t)call->body_length};
    Dataset *dataset = json_flag_at(task, "may_be_json") ? read_json_rows(call, sources, model, scratch) : NULL;
    if (dataset || error_is_set(call->error)) return dataset;
    return dataset_read(sources, count ? count : 1, json_object_get(task, "options"), model_schema(model), scratch,
                        call->error);
}

static void release_dataset(void *dataset) {
    dataset_close(dataset);
}

static void release_stream(void *stream) {
    fclose(stream);
}

void inference_answer(const Model *model, InferenceCall *calls, int count, int threads, const char *scratch_folder,
                      ColumnLookup *look_up) {
    SCOPED_ARENA arena = {0};
    Prediction *predictions = NULL;
    int prediction_count = 0;
    for (InferenceCall *call = calls; call < calls + count; call++) {
        threads = inference_take_gpu(call, model, threads);
        call->reply = (Spool){scratch_folder, call->error, .memory.limit = LIMIT_PASSED_REPLY_BYTES,
                              .unread_bytes = json_integer_at(call->task, "unread_bytes")};
        Inference inference = inference_from_json(json_object_get(call->task, "inference"));
        inference.options.threads = threads;
        Dataset *given = open_input(call, model, scratch_folder);
        arena_defer(&arena, release_dataset, given);
        const Dataset *dataset = given && model_lookup(model) ? look_up(model, given, call, inference, &arena) : given;
        if (dataset && inference_asks_for_gpu(call, model, dataset, threads)) continue;
        FILE *stream = dataset ? spool_open_stream(&call->reply) : NULL;
        if (!stream) continue;
        arena_defer(&arena, release_stream, stream);
        inference.options.warnings = call->warnings = inference.options.as_csv ? json_array() : NULL;
        if (inference.is_evaluation)
            inference_write(inference, model, dataset, stream, call->error);
        else
            *ARENA_PUSH(&arena, predictions, prediction_count) =
                (Prediction){dataset, inference.options, stream, call->error};
    }
    model_predict_together(model, predictions, prediction_count);
}
