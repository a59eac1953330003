#include "api/task.h"

#include "api/inference.h"
#include "api/integrity.h"
#include "api/spool.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/review.h"

DataSource *task_sources(const json_t *task, int *count) {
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
    DataSource *sources = task_sources(task, &count);
    json_t *description = dataset_create(folder, sources, count, json_object_get(task, "options"), error);
    free(sources);
    return description;
}

json_t *task_verify(const json_t *task, Error *error) {
    Model *model = integrity_load_model(json_text_at(task, "model"), error);
    if (model) model_free(model);
    return json_object();
}

static void write_output(const json_t *task, const Model *model, FILE *stream, Error *error) {
    const char *kind = json_text_at(task, "kind"), *name = json_text_at(task, "name");
    if (text_equals(kind, "safetensors"))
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
    Spool spool;
    FILE *stream = open_output(task, &spool, error);
    if (stream) {
        write_output(task, model, stream, error);
        fclose(stream);
    }
    spool_free(&spool);
    model_free(model);
    return json_object();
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
