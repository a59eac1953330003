/* A check begins in the server, where it may read a little of one dataset. If it asks for more it is broken off, and
 * made again in a child process. That holds for a model or a second dataset too, for whose sake an upload may have to
 * be parsed anew. */
#include "api/references.h"

#include "api/resolution.h"
#include "engine/base/json.h"
#include "engine/base/text.h"
#include "store/models.h"

#include <dirent.h>
#include <sys/stat.h>

enum { SMALL_BYTES = 1 << 20 }; /* summed over a sweep's trials, each of which opens the dataset again */

typedef struct {
    const Api *api;
    References references;
    int64_t opened_bytes;
    bool is_too_large;
} Inquiry;

static json_t *answer_with(Inquiry *inquiry, const char *id, const char *path) {
    json_t *needs = inquiry->references.needs;
    if (!json_lists_text(needs, id)) json_array_append_new(needs, json_string(id));
    return json_pack("{s:s, s:s}", "id", id, "path", path);
}

static json_t *find_dataset(Inquiry *inquiry, const char *id) {
    const NewDataset *upload = inquiry->references.upload;
    if (upload && text_equals(id, upload->id.text)) return answer_with(inquiry, id, upload->folder.text);
    Path folder;
    Error ignored = {0};
    return datasets_locate(inquiry->api->store, id, &folder, &ignored) ? answer_with(inquiry, id, folder.text) : NULL;
}

static json_t *find_model(Inquiry *inquiry, const char *reference) {
    Store *store = inquiry->api->store;
    Error ignored = {0};
    Id id = models_resolve(store, reference, &ignored);
    return *id.text ? answer_with(inquiry, id.text, store_model_file(store, id.text).text) : NULL;
}

static json_t *answer(void *context, const json_t *question) {
    Inquiry *inquiry = context;
    const Backend *backend = &inquiry->api->backend;
    const char *dataset = json_text_at(question, "dataset"), *model = json_text_at(question, "model");
    if (dataset) return find_dataset(inquiry, dataset);
    return model ? find_model(inquiry, model) : backend->survey_gpus(backend->context, true);
}

static int64_t folder_bytes(const char *path) {
    DIR *folder = opendir(path);
    if (!folder) return 0;
    int64_t bytes = 0;
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode)) bytes += status.st_size;
    closedir(folder);
    return bytes;
}

static json_t *answer_while_small(void *context, const json_t *question) {
    Inquiry *inquiry = context;
    json_auto_t *found = answer(inquiry, question);
    const char *path = json_text_at(found, "path");
    if (path) {
        inquiry->opened_bytes += folder_bytes(path);
        inquiry->is_too_large |= json_object_get(question, "model") || inquiry->opened_bytes > SMALL_BYTES ||
                                 json_array_size(inquiry->references.needs) > 1;
    }
    return inquiry->is_too_large ? NULL : json_incref(found);
}

json_t *references_resolve(Request *request, References references, const json_t *given, bool is_sweep, Error *error) {
    const Api *api = request->api;
    Inquiry inquiry = {api, references};
    json_auto_t *task = resolution_task(&api->settings, api->store, given, is_sweep);
    json_auto_t *outcome = resolution_run(task, &(Informant){&inquiry, answer_while_small}, error);
    if (!inquiry.is_too_large) return json_incref(outcome);
    *error = (Error){0};
    json_array_clear(references.needs);
    return api->backend.run_task(api->backend.context, task, request_watched_socket(request),
                                 &(Informant){&inquiry, answer}, error);
}
