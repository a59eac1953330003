/* The listening socket, libmicrohttpd's daemon, and their start and stop. */
#include "api/dispatch.h"
#include "api/guards.h"
#include "api/limits.h"
#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"

#include <malloc.h>
#include <math.h>
#include <netdb.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    MOST_IO_THREADS = 8,
    /* Past libmicrohttpd's own limit, clients wait in silence. It is set this far above ours, so that they get a 429.
     */
    SPARE_CONNECTIONS = 256,
    /* It holds the request's headers, a copy of its cookies, a record for each of both, and the reply's headers. */
    CONNECTION_MEMORY_BYTES = 3 * LIMIT_HEADER_BYTES,
    /* Blocks above this size are mapped on their own, and so go back to the system as soon as they are freed. */
    MAPPED_BLOCK_BYTES = 1 << 20,
};

static const double SHUTDOWN_GRACE_SECONDS = 2, TICK_SECONDS = 0.9;

static struct addrinfo *find_address(const char *listen, Error *error) {
    const char *colon = strrchr(listen, ':'), *port = colon ? colon + 1 : "";
    if (!*port || port[strspn(port, "0123456789")] || strtol(port, NULL, 10) > UINT16_MAX || colon == listen) {
        error_set(error, ERROR_INVALID, "invalid_address", "--listen takes HOST:PORT, not \"%s\"", listen);
        return NULL;
    }
    char host[256];
    int brackets = listen[0] == '[' && colon[-1] == ']';
    snprintf(host, sizeof host, "%.*s", (int)(colon - listen) - 2 * brackets, listen + brackets);
    struct addrinfo *address = NULL, wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int fault = getaddrinfo(host, port, &wanted, &address);
    if (fault) error_set(error, ERROR_INVALID, "invalid_address", "cannot listen on %s: %s", host, gai_strerror(fault));
    return fault ? NULL : address;
}

static void open_socket(Api *api, const struct addrinfo *address, Error *error) {
    const char *listen_text = api->settings.listen;
    if (!api->settings.token && !address_is_loopback(address->ai_addr)) {
        error_set(error, ERROR_INVALID, "token_needed", "others could reach %s: give a token with --token-file",
                  listen_text);
        return;
    }
    struct sockaddr_storage bound;
    socklen_t length = sizeof bound;
    char port[NI_MAXSERV] = "";
    api->socket = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (api->socket < 0 || setsockopt(api->socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(api->socket, address->ai_addr, address->ai_addrlen) != 0 || listen(api->socket, SOMAXCONN) != 0 ||
        getsockname(api->socket, (struct sockaddr *)&bound, &length) != 0) {
        error_from_errno(error, "cannot listen on %s (--listen)", listen_text);
        return;
    }
    getnameinfo((struct sockaddr *)&bound, length, NULL, 0, port, sizeof port, NI_NUMERICSERV);
    snprintf(api->url, sizeof api->url, "%s://%.*s:%s", api->settings.tls_key ? "https" : "http",
             (int)(strrchr(listen_text, ':') - listen_text), listen_text, port);
}

Api *api_create(const ApiSettings *settings, Store *store, ApiCallbacks callbacks, Error *error) {
    Api *api = memory_alloc(1, sizeof *api);
    *api = (Api){.settings = *settings, .store = store, .callbacks = callbacks, .socket = -1};
    struct addrinfo *address = find_address(settings->listen, error);
    if (address) {
        open_socket(api, address, error);
        freeaddrinfo(address);
    }
    if (error_is_set(error)) {
        api_free(api);
        return NULL;
    }
    api->clients = (Clients){PTHREAD_MUTEX_INITIALIZER, .limit = settings->max_connections,
                             .timeout_seconds = settings->client_seconds};
    api->models = model_cache_create(settings->model_cache_bytes);
    api->verified_datasets = (VerifiedDatasets){PTHREAD_MUTEX_INITIALIZER};
    api->body_budgets.buffer_bytes.limit = LIMIT_BODY_MEMORY_BYTES;
    api->body_budgets.json_nodes.limit = LIMIT_JSON_NODES_IN_FLIGHT;
    api->reply_budget.limit = LIMIT_REPLY_MEMORY_BYTES;
    api->reply_disk_budget.limit = INT64_MAX;
    api->pools = pools_create();
    api->watches = watches_create(store, settings->max_waiting);
    return api;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **client,
                          enum MHD_ConnectionNotificationCode what) {
    Clients *clients = context;
    if (what == MHD_CONNECTION_NOTIFY_STARTED)
        *client =
            clients_add(clients, MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    else
        clients_remove(clients, *client);
}

/* In place of libmicrohttpd's decoding of URLs, which the router does piece by piece. */
static size_t leave_encoded(void *context, struct MHD_Connection *connection, char *text) {
    (void)context, (void)connection;
    return strlen(text);
}

/* By default glibc keeps what a burst of large requests has freed: it raises its thresholds to fit them, and does not
 * merge small blocks, of which a JSON tree is made. */
static void make_memory_returnable(void) {
    mallopt(M_MMAP_THRESHOLD, MAPPED_BLOCK_BYTES);
    mallopt(M_TRIM_THRESHOLD, 2 * MAPPED_BLOCK_BYTES);
    mallopt(M_MXFAST, 0);
}

static void *run_timer(void *context) {
    Api *api = context;
    for (double next_tick = 0; watches_expire(api->watches);) {
        if (clock_seconds() < next_tick) continue;
        next_tick = clock_seconds() + TICK_SECONDS;
        clients_drop_late(&api->clients);
        api->callbacks.tidy_model_workers(api->callbacks.context);
        if (atomic_exchange(&api->has_freed_memory, false)) malloc_trim(0);
    }
    return NULL;
}

bool api_start(Api *api, Error *error) {
    const ApiSettings *settings = &api->settings;
    make_memory_returnable();
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, api->socket, NULL},
        {MHD_OPTION_THREAD_POOL_SIZE, size_min(size_max(settings->cores, 2), MOST_IO_THREADS), NULL},
        {MHD_OPTION_CONNECTION_LIMIT, settings->max_connections + SPARE_CONNECTIONS, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY_BYTES, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, (intptr_t)ceil(settings->client_seconds), NULL},
        {MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1, NULL},
        {settings->tls_key ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, (void *)settings->tls_key},
        {MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)settings->tls_certificate},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags = MHD_USE_EPOLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME | (settings->tls_key ? MHD_USE_TLS : 0);
    api->daemon = MHD_start_daemon(flags, 0, NULL, NULL, dispatch_request, api, MHD_OPTION_ARRAY, options,
                                   MHD_OPTION_NOTIFY_COMPLETED, dispatch_completed, api, MHD_OPTION_NOTIFY_CONNECTION,
                                   on_connection, &api->clients, MHD_OPTION_UNESCAPE_CALLBACK, leave_encoded, NULL,
                                   MHD_OPTION_END);
    if (!api->daemon)
        return error_set(error, ERROR_INVALID, "cannot_start", "cannot start the HTTP server%s",
                         settings->tls_key ? ": --tls-cert and --tls-key must be a PEM certificate and its key" : "");
    api->socket = -1; /* the daemon's now */
    if (pthread_create(&api->timer, NULL, run_timer, api) != 0) abort();
    return true;
}

const char *api_url(const Api *api) {
    return api->url;
}

void api_forget_deleted_models(Api *api) {
    model_cache_forget_deleted(api->models, api->store);
    api->callbacks.tidy_model_workers(api->callbacks.context);
}

/* The daemon aborts if it is stopped with a connection suspended, so all that suspends one is closed first. */
void api_stop(Api *api) {
    if (!api->daemon) return;
    api->is_stopping = true;
    watches_close(api->watches);
    pools_close(api->pools);
    pthread_join(api->timer, NULL);
    for (double until = clock_seconds() + SHUTDOWN_GRACE_SECONDS;
         api->requests_in_flight > 0 && clock_seconds() < until;)
        usleep(1000);
    MHD_stop_daemon(api->daemon);
    api->daemon = NULL;
}

void api_free(Api *api) {
    if (!api) return;
    if (api->socket >= 0) close(api->socket);
    watches_free(api->watches);
    pools_free(api->pools);
    model_cache_free(api->models);
    free(api);
}
