/* `traind serve`: puts the store, the supervisor, the webhooks and the HTTP server together, and takes them apart. */
#include "api/log.h"
#include "engine/base/buffer.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "service/commands.h"
#include "service/federation/sessions.h"
#include "service/gpu_calls.h"
#include "service/mpirun.h"
#include "service/signature.h"
#include "service/supervisor.h"
#include "service/webhooks.h"
#include "store/maintenance.h"

#include <ctype.h>
#include <math.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum { SECRET_FILE_BYTES = 1 << 20, SHORTEST_TOKEN = 16, SPARE_DESCRIPTORS = 512, EXPIRED_AT_ONCE = 100 };

typedef struct {
    Buffer token, tls_certificate, tls_key;
    Store *store;
    Supervisor *supervisor;
    ModelWorkers *model_workers;
    Webhooks *webhooks;
    Sessions *sessions;
    Api *api;
    json_t *hosts;
} Service;

static json_t *run_task(void *service, const json_t *task, int client_socket, const ServerLookup *server_lookup,
                        Error *error) {
    return supervisor_run_task(((Service *)service)->supervisor, task, client_socket, server_lookup, error);
}

static void infer(void *service, InferenceCall *call) {
    gpu_calls_answer(((Service *)service)->model_workers, ((Service *)service)->supervisor, call);
}

static void tidy_model_workers(void *service) {
    model_workers_tidy(((Service *)service)->model_workers);
}

static json_t *describe_model_workers(void *service) {
    return model_workers_describe(((Service *)service)->model_workers);
}

static bool check_webhook_url(void *service, const char *url, Error *error) {
    return webhooks_check_url(((Service *)service)->webhooks, url, error);
}

static json_t *describe_workers(void *service) {
    return supervisor_describe(((Service *)service)->supervisor);
}

static json_t *list_gpus(void *service, bool is_for_job) {
    return supervisor_list_gpus(((Service *)service)->supervisor, is_for_job);
}

static bool deliver_message(void *service, const PartyDelivery *delivery, Path *reply, Error *error) {
    return sessions_deliver(((Service *)service)->sessions, delivery, reply, error);
}

static void end_sessions(void *service, SessionName name) {
    sessions_end(((Service *)service)->sessions, name);
}

/* A file's text without the white space around it; NULL for a NULL path. It may be a pipe, as in --token-file <(…). */
static const char *read_secret(const char *path, Buffer *text, Error *error) {
    FILE *file = path ? fopen(path, "re") : NULL;
    if (path && !file) error_from_errno(error, "cannot read %s", path);
    if (!file) return NULL;
    *text = (Buffer){.limit = SECRET_FILE_BYTES};
    char piece[4096];
    for (size_t length; (length = fread(piece, 1, sizeof piece, file)) > 0 && buffer_append(text, piece, length);)
        continue;
    if (ferror(file)) error_from_errno(error, "cannot read %s", path);
    fclose(file);
    if (strlen(buffer_text(text)) != text->length)
        error_set(error, ERROR_INVALID, "usage", "%s has a NUL byte, and must be plain text", path);
    while (text->length > 0 && isspace((unsigned char)text->bytes[text->length - 1]))
        text->bytes[--text->length] = '\0';
    const char *secret = buffer_text(text) + strspn(buffer_text(text), " \t\r\n");
    if (!*secret || text->overflowed) error_set(error, ERROR_INVALID, "usage", "%s is empty, or far too long", path);
    return secret;
}

static bool check_token(const char *token, const char *file, Error *error) {
    if (strpbrk(token, "\r\n"))
        return error_set(error, ERROR_INVALID, "usage", "%s has several lines, and a token is one", file);
    int characters = 0;
    for (const char *byte = token; *byte; byte++)
        characters += (*byte & 0xC0) != 0x80; /* all but UTF-8's continuation bytes */
    if (characters >= SHORTEST_TOKEN) return true;
    return error_set(error, ERROR_INVALID, "usage",
                     "the token in %s has under %d characters: make one with openssl rand -hex 32", file,
                     SHORTEST_TOKEN);
}

static bool read_secrets(Service *service, const Config *config, ApiSettings *settings, Error *error) {
    if (!config->tls_certificate_file != !config->tls_key_file)
        return error_set(error, ERROR_INVALID, "usage", "--tls-cert and --tls-key go together");
    settings->token = read_secret(config->token_file, &service->token, error);
    settings->tls_certificate = read_secret(config->tls_certificate_file, &service->tls_certificate, error);
    settings->tls_key = read_secret(config->tls_key_file, &service->tls_key, error);
    if (settings->token) check_token(settings->token, config->token_file, error);
    return !error_is_set(error);
}

static bool set_log_level(const char *name, Error *error) {
    static const char *const NAMES[] = {[LOG_INFO] = "info", [LOG_WARNING] = "warning", [LOG_ERROR] = "error"};
    for (size_t level = 0; level < COUNT_OF(NAMES); level++) {
        if (!text_equals(name, NAMES[level])) continue;
        log_set_level((LogLevel)level);
        return true;
    }
    return error_set(error, ERROR_INVALID, "usage", "--log-level takes info, warning or error, not \"%s\"", name);
}

/* Raises the limit on descriptors, and returns how many connections fit in it. Each may hold a file too, and clients
 * must never use up what the store, the workers and the webhooks need. */
static int64_t affordable_connections(int64_t wanted) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return wanted;
    rlim_t needed = 2 * (rlim_t)wanted + SPARE_DESCRIPTORS;
    if (limit.rlim_cur < needed) limit.rlim_cur = limit.rlim_max < needed ? limit.rlim_max : needed;
    if (setrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur >= needed) return wanted;
    int64_t affordable = size_max(((int64_t)limit.rlim_cur - SPARE_DESCRIPTORS) / 2, 16);
    log_event(LOG_WARNING, "few_descriptors", "{s:i}", "max_connections", (int)affordable);
    return affordable;
}

static void log_store_event(const char *event, const char *path, const char *detail) {
    log_event(LOG_WARNING, event, "{s:o, s:s}", "path", json_from_text(path), "detail", detail);
}

static bool assemble(Service *service, const Config *config, Error *error) {
    ApiSettings settings = config->api;
    if (!set_log_level(config->log_level, error) || !read_secrets(service, config, &settings, error)) return false;
    if (!config_set_link_policy(config, error)) return false;
    settings.max_connections = affordable_connections(settings.max_connections);
    SupervisorSettings supervising = {config->workers, settings.cores, config->memory_bytes, config->hang_seconds,
                                      settings.task_seconds};
    supervising.launcher.slurm_options = config->slurm_options;
    if (config->hostfile && !(service->hosts = mpirun_read_hosts(config->hostfile, error))) return false;
    supervising.launcher.node_bytes = settings.job_memory_bytes;
    supervising.launcher.hosts = service->hosts;
    if (!launcher_prepare(&supervising.launcher, config->launcher, error)) return false;
    settings.rank_offer = launcher_offer_ranks(&supervising.launcher);
    if (config->database_dir && !store_keep_database_in(config->data_dir, config->database_dir, error)) return false;
    ApiCallbacks callbacks = {service,          run_task,           check_webhook_url,     signature_check_secret,
                              describe_workers, list_gpus,          deliver_message,       end_sessions,
                              .infer = infer,   tidy_model_workers, describe_model_workers};
    return (service->store = store_open(config->data_dir, log_store_event, error)) &&
           (service->supervisor = supervisor_create(service->store, supervising, error)) &&
           (service->model_workers = model_workers_create(service->store, service->supervisor, &settings)) &&
           (service->webhooks = webhooks_create(service->store, config->webhook_hosts, error)) &&
           (service->sessions = sessions_create(service->store, &settings)) &&
           (service->api = api_create(&settings, service->store, callbacks, error)) && api_start(service->api, error);
}

/* The main thread deletes what has expired, until a signal comes. Returns the signal. */
static int expire_until_signal(Service *service, double retain_days, const sigset_t *signals) {
    double period = retain_days > 0 ? fmin(fmax(retain_days * 86400 / 10, 0.1), 600) : 3600;
    for (;;) {
        Error error = {0};
        int64_t count = maintenance_expire(service->store, retain_days, EXPIRED_AT_ONCE, &error);
        if (error_is_set(&error)) log_error("expiry_failed", NULL, &error);
        if (count > 0) log_event(LOG_INFO, "expired", "{s:i}", "count", (int)count);
        api_forget_deleted_models(service->api);
        sessions_delete_abandoned(service->sessions);
        double whole, fraction = modf(count > 0 ? 0.01 : period, &whole);
        int signal_number = sigtimedwait(signals, NULL, &(struct timespec){(time_t)whole, (long)(fraction * 1e9)});
        if (signal_number > 0) return signal_number;
    }
}

static void run(Service *service, const Config *config, const sigset_t *signals) {
    supervisor_start(service->supervisor);
    webhooks_start(service->webhooks);
    log_event(LOG_INFO, "started", "{s:s, s:s, s:o}", "version", TRAIND_VERSION, "url", api_url(service->api),
              "workers", describe_workers(service));
    printf("listening on %s\n", api_url(service->api));
    fflush(stdout);

    int signal_number = expire_until_signal(service, config->retain_days, signals);

    log_event(LOG_INFO, "stopping", "{s:i}", "signal", signal_number);
    supervisor_begin_shutdown(service->supervisor);
    model_workers_close(service->model_workers);
    api_stop(service->api);
    supervisor_join(service->supervisor);
    webhooks_stop(service->webhooks);
}

bool command_serve(const Config *config, Error *error) {
    sigset_t signals; /* blocked in every thread, and awaited by this one */
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    umask(STORE_UMASK);

    Service service = {0};
    if (assemble(&service, config, error)) run(&service, config, &signals);
    api_free(service.api);
    sessions_free(service.sessions);
    model_workers_free(service.model_workers);
    webhooks_free(service.webhooks);
    supervisor_free(service.supervisor);
    store_close(service.store);
    json_decref(service.hosts);
    buffer_free(&service.token);
    buffer_free(&service.tls_certificate);
    buffer_free(&service.tls_key);
    return !error_is_set(error);
}
