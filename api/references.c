/* A spec is first checked in the server, where it may read one small dataset. If it asks for a large one, a second one
 * or a model, that check is abandoned and repeated in a child process: with two of them, an upload may have to be
 * parsed again, and the server runs no parser. Nor does it call parties. */
#include "api/references.h"

#include "api/resolution.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/spec/spec.h"
#include "store/models.h"

enum { SMALL_BYTES = 1 << 20 }; /* summed over a sweep's trials, each of which opens the dataset again */

typedef struct {
    const Api *api;
    References references;
    int64_t opened_bytes;
    bool is_too_large;
} StoreLookup;

static json_t *answer_with(StoreLookup *lookup, const char *id, const char *path) {
    json_t *needs = lookup->references.needs;
    if (!json_lists_text(needs, id)) json_array_append_new(needs, json_string(id));
    return json_pack("{s:s, s:s}", "id", id, "path", path);
}

static json_t *find_dataset(StoreLookup *lookup, const char *id) {
    const NewDataset *upload = lookup->references.upload;
    if (upload && text_equals(id, upload->id.text)) return answer_with(lookup, id, upload->folder.text);
    Path folder;
    Error ignored = {0};
    return datasets_locate(lookup->api->store, id, &folder, &ignored) ? answer_with(lookup, id, folder.text) : NULL;
}

static json_t *find_model(StoreLookup *lookup, const char *reference) {
    Store *store = lookup->api->store;
    Error ignored = {0};
    Id id = models_resolve(store, reference, &ignored);
    return *id.text ? answer_with(lookup, id.text, store_model_file(store, id.text).text) : NULL;
}

static json_t *answer(void *context, const json_t *question) {
    StoreLookup *lookup = context;
    const ApiCallbacks *callbacks = &lookup->api->callbacks;
    const char *dataset = json_text_at(question, "dataset"), *model = json_text_at(question, "model");
    if (dataset) return find_dataset(lookup, dataset);
    return model ? find_model(lookup, model) : callbacks->list_gpus(callbacks->context, true);
}

static json_t *answer_while_small(void *context, const json_t *question) {
    StoreLookup *lookup = context;
    json_auto_t *found = answer(lookup, question);
    const char *path = json_text_at(found, "path");
    if (path) {
        lookup->opened_bytes += file_stats(path).bytes;
        lookup->is_too_large |= json_object_get(question, "model") || lookup->opened_bytes > SMALL_BYTES ||
                                json_array_size(lookup->references.needs) > 1;
    }
    return lookup->is_too_large ? NULL : json_incref(found);
}

/* A sweep's checks in the server have the classes up to WORK_SMALL_BYTES to themselves. */
static void move_to_child_pool(Request *request, bool is_sweep, int64_t opened_bytes) {
    int64_t bytes = size_add(opened_bytes, request->body.bytes);
    if (is_sweep)
        request_continue(request, WORK_SWEEP, size_max(bytes, WORK_SMALL_BYTES + 1), request->running);
    else
        request_continue(request, WORK_CHILD_CHECK, bytes, request->running);
}

json_t *references_resolve(Request *request, References references, const json_t *given, bool is_sweep, Error *error) {
    const Api *api = request->api;
    StoreLookup lookup = {api, references};
    json_auto_t *task = resolution_task(&api->settings, api->store, given, is_sweep, references.prepared_file);
    if (!request->needs_child_check) {
        bool has_links = !is_sweep && spec_has_links(given);
        ServerLookup small = {&lookup, answer_while_small};
        json_auto_t *outcome = has_links ? NULL : resolution_run(task, &small, job_resolve, error);
        if (!has_links && !lookup.is_too_large) return json_incref(outcome);
        *error = (Error){0};
        json_array_clear(references.needs);
        request->needs_child_check = true;
        if (!references.upload) {
            move_to_child_pool(request, is_sweep, lookup.opened_bytes);
            return NULL;
        }
    }
    json_auto_t *outcome = api->callbacks.run_task(api->callbacks.context, task, request_watched_socket(request),
                                                   &(ServerLookup){&lookup, answer}, error);
    for (size_t i = 0; i < json_array_size(references.needs) && !error_is_set(error); i++)
        integrity_verify_upload(api->store, json_string_value(json_array_get(references.needs, i)), error);
    return error_is_set(error) ? NULL : json_incref(outcome);
}
