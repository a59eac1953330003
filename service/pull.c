/* `traind pull`: a pretrained model's folder, from the hub to a service or to a file. */
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/pretrained.h"
#include "service/commands.h"
#include "service/document.h"
#include "service/hub.h"
#include "service/transfer.h"
#include "store/models.h"

#include <archive.h>
#include <archive_entry.h>
#include <ctype.h>
#include <sys/stat.h>

enum { MOST_REPLY_BYTES = 1 << 20, MOST_TOKEN_BYTES = 4096, MOST_CARD_BYTES = 64 << 10 };

typedef struct {
    const Config *config;
    Hub hub;
    json_t *files; /* the names of those that were fetched */
    char token[MOST_TOKEN_BYTES];
    Error *error;
} Pull;

static bool fetch(Pull *pull, const char *file) {
    bool is_there = hub_fetch(&pull->hub, file, pull->error);
    if (is_there) json_array_append_new(pull->files, json_string(file));
    return is_there;
}

/* A model's card starts with its metadata, as YAML. */
static void tell_licence(Pull *pull) {
    static const char KEY[] = "\nlicense:";
    Hub *hub = &pull->hub;
    SCOPED char *card = memory_alloc(MOST_CARD_BYTES + 1, 1);
    FILE *stream = hub_fetch(hub, "README.md", pull->error) ? fopen(hub_path(hub, "README.md").text, "re") : NULL;
    if (stream) {
        card[fread(card, 1, MOST_CARD_BYTES, stream)] = '\0';
        fclose(stream);
    }
    const char *licence = strstr(card, KEY) ? strstr(card, KEY) + strlen(KEY) : "";
    licence += strspn(licence, " \"'-\r\n");
    int length = 0;
    while (isalnum((unsigned char)licence[length]) || (licence[length] && strchr(".-+_", licence[length])))
        length++;
    if (length == 0) length = (int)strlen(licence = "not stated");
    if (!error_is_set(pull->error)) printf("licence: %.*s; see %s/%s\n", length, licence, hub->endpoint, hub->name);
    fflush(stdout);
}

/* A large model's weights are in shards, which an index names. */
static bool fetch_shards(Pull *pull) {
    static const char INDEX[] = "model.safetensors.index.json";
    json_auto_t *index =
        hub_fetch(&pull->hub, INDEX, pull->error) ? document_read(hub_path(&pull->hub, INDEX).text, pull->error) : NULL;
    const char *tensor;
    json_t *shard;
    json_object_foreach (json_object_get(index, "weight_map"), tensor, shard) {
        const char *file = json_string_value(shard);
        if (!file || !pretrained_names_weights(file) || (!json_lists_text(pull->files, file) && !fetch(pull, file)))
            return false;
    }
    return index != NULL;
}

/* The weights come last, so that a model which cannot be used is refused before them. */
static bool fetch_folder(Pull *pull) {
    const char *name = pull->hub.name;
    if (!fetch(pull, PRETRAINED_SETTINGS[0]))
        return error_set(pull->error, ERROR_NOT_FOUND, "unknown_model", "%s has no model %s with a config.json",
                         pull->hub.endpoint, name);
    if (!pretrained_check_config(hub_path(&pull->hub, PRETRAINED_SETTINGS[0]).text, pull->error)) return false;
    tell_licence(pull);
    for (const char *const *file = PRETRAINED_SETTINGS + 1; *file; file++)
        fetch(pull, *file);
    return fetch(pull, "model.safetensors") || fetch_shards(pull) ||
           error_set(pull->error, ERROR_INVALID, "no_safetensors",
                     "%s has no model.safetensors, and a pickle is not read, as it can run code", name);
}

static bool add_to_archive(struct archive *archive, const char *name, const char *path, Error *error) {
    Mapping content;
    if (!mapping_open(&content, path, error)) return false;
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, AE_IFREG | 0644);
    archive_entry_set_size(entry, content.length);
    la_ssize_t step = archive_write_header(archive, entry) == ARCHIVE_OK ? 1 : -1;
    for (int64_t done = 0; step > 0 && done < content.length; done += step)
        step = archive_write_data(archive, content.bytes + done, (size_t)(content.length - done));
    archive_entry_free(entry);
    mapping_close(&content);
    return step > 0;
}

static bool pack_folder(const Pull *pull, const char *path) {
    struct archive *archive = archive_write_new();
    archive_write_set_format_pax_restricted(archive);
    bool is_written = archive_write_open_filename(archive, path) == ARCHIVE_OK;
    for (size_t i = 0; is_written && i < json_array_size(pull->files); i++) {
        const char *file = json_string_value(json_array_get(pull->files, i));
        is_written = add_to_archive(archive, file, hub_path(&pull->hub, file).text, pull->error);
    }
    if (!is_written || archive_write_close(archive) != ARCHIVE_OK)
        error_set(pull->error, ERROR_NO_SPACE, "cannot_write", "cannot write %s: %s", path,
                  archive_error_string(archive));
    archive_write_free(archive);
    return !error_is_set(pull->error);
}

static Path service_url(const Pull *pull, const char *path, const char *name) {
    const char *url = pull->config->service_url;
    int length = (int)strlen(url);
    return path_format("%.*s%s%s", length - (length > 0 && url[length - 1] == '/'), url, path, name);
}

/* The reply's JSON; NULL, with the service's own words, if it is a refusal. */
static json_t *ask_service(const Pull *pull, Transfer *transfer) {
    SCOPED_BUFFER reply = {.limit = MOST_REPLY_BYTES};
    transfer_keep_reply(transfer, &reply);
    long status = transfer_finish(transfer, pull->error);
    json_auto_t *parsed = json_parse(buffer_text(&reply), reply.length, &(Error){0});
    if (status / 100 == 2 && parsed) return json_incref(parsed);
    const char *detail = json_text_at(parsed, "detail");
    error_set(pull->error, ERROR_INVALID, "service_refused", "%s answered %ld: %s", pull->config->service_url, status,
              detail ? detail : "it is not a traind service");
    return NULL;
}

/* Now, or it would show only after the download. */
static bool reach_service(Pull *pull) {
    const char *path = pull->config->token_file;
    FILE *stream = path ? fopen(path, "re") : NULL;
    if (path && !stream) return error_from_errno(pull->error, "cannot read %s", path);
    if (stream) {
        if (fgets(pull->token, sizeof pull->token, stream)) pull->token[strcspn(pull->token, " \t\r\n")] = '\0';
        fclose(stream);
    }
    Path url = service_url(pull, "/healthz", "");
    Transfer transfer;
    transfer_begin(&transfer, url.text, NULL);
    json_decref(ask_service(pull, &transfer));
    return !error_is_set(pull->error);
}

static json_t *upload(const Pull *pull, const char *path) {
    FILE *stream = fopen(path, "re");
    struct stat status;
    if (!stream || fstat(fileno(stream), &status) != 0) {
        error_from_errno(pull->error, "cannot read %s", path);
        if (stream) fclose(stream);
        return NULL;
    }
    Path url = service_url(pull, "/v1/models", "");
    Transfer transfer;
    transfer_begin(&transfer, url.text, pull->token);
    transfer.title = "upload";
    transfer_add_header(&transfer, "Content-Type: application/x-tar");
    curl.easy_setopt(transfer.handle, CURLOPT_POST, 1L);
    curl.easy_setopt(transfer.handle, CURLOPT_READDATA, stream);
    curl.easy_setopt(transfer.handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)status.st_size);
    json_t *model = ask_service(pull, &transfer);
    fclose(stream);
    return model;
}

/* By default it is the hub's, less its owner. The caller frees it. */
static char *choose_name(const Pull *pull) {
    if (pull->config->published_name) return memory_copy_text(pull->config->published_name);
    const char *slash = strchr(pull->hub.name, '/');
    char *name = memory_copy_text(slash ? slash + 1 : pull->hub.name);
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return name;
}

static bool publish(const Pull *pull, const json_t *model, const char *name) {
    Path url = service_url(pull, "/v1/models/", name);
    json_auto_t *body = json_pack("{s:s?}", "model", json_text_at(model, "id"));
    SCOPED char *text = json_to_text(body);
    Transfer transfer;
    transfer_begin(&transfer, url.text, pull->token);
    transfer_add_header(&transfer, "Content-Type: application/json");
    curl.easy_setopt(transfer.handle, CURLOPT_CUSTOMREQUEST, "PUT");
    curl.easy_setopt(transfer.handle, CURLOPT_POSTFIELDS, text);
    json_auto_t *published = ask_service(pull, &transfer);
    if (published)
        printf("published %s as %s@%lld\n", json_text_at(model, "id"), name,
               (long long)json_integer_at(published, "version"));
    return published != NULL;
}

static bool deliver(Pull *pull) {
    const char *out = pull->config->pulled_file;
    Path packed = hub_path(&pull->hub, "folder.tar");
    SCOPED char *name = choose_name(pull);
    if (!out && (!model_name_check(name, pull->error) || !reach_service(pull))) return false;
    if (!fetch_folder(pull) || !pack_folder(pull, packed.text)) return false;
    if (out)
        return pretrained_import(packed.text, out, pull->hub.folder.text, pull->error) && printf("wrote %s\n", out);
    json_auto_t *model = upload(pull, packed.text);
    return model && publish(pull, model, name);
}

/* The download stays in the cache only if something has gone wrong, for the next try. */
bool command_pull(const Config *config, Error *error) {
    if (config->pulled_file && config->published_name)
        return error_set(error, ERROR_INVALID, "usage",
                         "--as names a model on a service, and --out writes a file instead");
    json_auto_t *files = json_array();
    Pull pull = {config, .files = files, .error = error};
    if (hub_open(&pull.hub, config->operands[0], error) && libcurl_load(error) && deliver(&pull))
        path_remove(pull.hub.folder.text, error);
    hub_close(&pull.hub);
    return !error_is_set(error);
}
