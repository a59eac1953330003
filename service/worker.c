#include "service/worker.h"

#include "api/resolution.h"
#include "api/task.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/engine.h"
#include "engine/pretrained.h"
#include "service/document.h"
#include "service/federation/modes.h"
#include "service/federation/rounds.h"
#include "service/model_worker.h"
#include "service/program.h"
#include "service/slurm.h"
#include "store/model_hashes.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <unistd.h>

static FILE *events;
static bool is_silent; /* as all ranks are but the leader */
static atomic_int command_given;
static JobCommand command_of_signal[NSIG];

static void on_signal(int signal_number) {
    if (command_given != JOB_STOP) command_given = command_of_signal[signal_number];
}

void worker_obey(int signal_number, JobCommand command) {
    command_of_signal[signal_number] = command;
    sigaction(signal_number, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, signal_number);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

JobCommand worker_command(void) {
    return (JobCommand)atomic_load_explicit(&command_given, memory_order_relaxed);
}

static void send_event(const json_t *event) {
    if (is_silent) return;
    json_write(events, event);
    fputc('\n', events);
}

/* Progress comes often enough to carry the rest along. */
static void report(void *context, const json_t *event) {
    (void)context;
    send_event(event);
    if (text_equals(json_text_at(event, "event"), "progress")) fflush(events);
}

/* Where a sweep's trial waits to be compared with the others. */
typedef struct {
    int64_t epoch; /* 0 for never */
    atomic_bool is_reached;
} Pause;

static JobCommand next_command(void *context, int64_t finished_epochs) {
    Pause *pause = context;
    if (pause->epoch > 0) pause->is_reached = finished_epochs >= pause->epoch;
    JobCommand command = worker_command();
    return command == JOB_GO_ON && pause->is_reached ? JOB_SUSPEND : command;
}

static bool find_dataset(void *paths, const char *id, Path *folder) {
    const char *path = json_text_at(paths, id);
    if (path) *folder = path_format("%s", path);
    return path != NULL;
}

static bool find_model(void *paths, const char *reference, char id[JOB_ID_SIZE], Path *file) {
    snprintf(id, JOB_ID_SIZE, "%s", reference);
    return find_dataset(paths, reference, file);
}

static JobEnvironment environment_of(const json_t *task) {
    return (JobEnvironment){.context = json_object_get(task, "paths"),
                            .find_dataset = find_dataset,
                            .find_model = find_model,
                            .scratch_folder = json_text_at(task, "scratch"),
                            .default_threads = 1,
                            .coordinator = &FEDERATION};
}

static json_t *describe_file(const char *path, Error *error) {
    Model *model = model_load(path, error);
    if (!model) return NULL;
    json_t *description = model_describe(model);
    model_free(model);
    return description;
}

/* Held until the process ends, so that a worker which is still dying never writes beside its successor. Between
 * machines, only a file that is open for writing can be locked. */
static bool lock_folder(const char *folder, Error *error) {
    int descriptor = open(path_format("%s/lock", folder).text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    return (descriptor >= 0 && flock(descriptor, LOCK_EX) == 0) ||
           error_from_errno(error, "cannot lock the job's folder");
}

/* Every rank gets the signals, and must survive them. */
static void take_commands(const json_t *task) {
    if (json_flag_at(task, "must_stop")) command_given = JOB_STOP;
    worker_obey(SIGNAL_STOP, JOB_STOP);
    worker_obey(SIGNAL_SUSPEND, JOB_SUSPEND);
    worker_obey(SIGTERM, JOB_SUSPEND);
}

/* They were sound at the submission, but the job may have waited since. */
static void verify_uploaded_weights(const json_t *task, Error *error) {
    const char *id;
    json_t *hash;
    json_object_foreach (json_object_get(task, "hashes"), id, hash) {
        Error fault = {0};
        if (!model_hash_compare(json_string_value(hash), json_text_at(json_object_get(task, "paths"), id), &fault))
            error_set(error, ERROR_INTERNAL, "damaged_model",
                      "the stored model %s is damaged; restore it from a backup (%s)", id, fault.detail);
    }
}

static json_t *train(const json_t *task, Ranks *ranks, Error *error) {
    const char *folder = json_text_at(task, "folder");
    if (ranks_lead(ranks) && folder_create(folder, error)) lock_folder(folder, error);
    take_commands(task);
    if (ranks_lead(ranks)) verify_uploaded_weights(task, error);
    if (!ranks_agree(ranks, error)) return NULL;
    json_auto_t *ready = json_pack("{s:s, s:o*}", "event", "ready", "allocation", slurm_current_status());
    send_event(ready);
    fflush(events);

    Pause pause = {.epoch = json_integer_at(task, "pause_epoch")};
    JobEnvironment environment = environment_of(task);
    environment.ranks = ranks;
    JobObserver observer = {&pause, report, next_command};
    json_t *finished = json_object();
    FederationTask job = {json_text_at(task, "id"), json_object_get(task, "spec"), json_object_get(task, "parties"),
                          folder};
    JobOutcome outcome = spec_has_links(job.spec) ? federation_run(job, &environment, &observer, finished, error)
                                                  : job_run(job.spec, &environment, folder, &observer, finished, error);
    if (outcome == JOB_SUCCEEDED && ranks_lead(ranks))
        json_object_set_new(finished, "description",
                            describe_file(path_format("%s/" JOB_MODEL_FILE, folder).text, error));
    if (outcome == JOB_SUSPENDED && pause.is_reached) json_object_set_new(finished, "is_paused", json_true());
    return finished;
}

/* mpirun sets that variable. srun does not, and shows each rank only its own GPU. */
void worker_keep_to_gpu(const json_t *numbers, int rank_count) {
    const char *local_rank = rank_count > 1 ? getenv("OMPI_COMM_WORLD_LOCAL_RANK") : NULL;
    size_t place = local_rank ? strtoul(local_rank, NULL, 10) : 0;
    if (numbers)
        engine_keep_to_gpu((int)json_integer_value(json_array_get(numbers, place)));
    else if (local_rank)
        engine_keep_to_gpu((int)place);
}

static json_t *run_train(const json_t *task, Error *error) {
    int rank_count = job_rank_count(json_object_get(task, "spec"));
    worker_keep_to_gpu(json_object_get(task, "gpus"), rank_count);
    Ranks *ranks = rank_count > 1 ? ranks_join(error) : NULL;
    if (error_is_set(error)) return NULL;
    is_silent = !ranks_lead(ranks);
    json_t *outcome = train(task, ranks, error);
    ranks_leave(ranks);
    return outcome;
}

static json_t *run_slurm(const json_t *task, Error *error) {
    const char *name = json_text_at(task, "name");
    return json_flag_at(task, "cancels") && !slurm_cancel(name, error) ? NULL : slurm_query(name, error);
}

static json_t *run_gpus(const json_t *task, Error *error) {
    (void)task, (void)error;
    return engine_list_gpus();
}

static json_t *run_compare(const json_t *task, Error *error) {
    JobEnvironment environment = environment_of(task);
    ComparedModels models = {json_text_at(task, "new_model"), json_text_at(task, "live_model"),
                             json_object_get(task, "live_result")};
    return job_compare(json_object_get(task, "spec"), &environment, json_text_at(task, "folder"), models, error);
}

static json_t *ask_server(void *context, const json_t *question) {
    (void)context;
    json_auto_t *event = json_pack("{s:s, s:O}", "event", "question", "question", question);
    send_event(event);
    fflush(events);
    char *line = NULL;
    json_t *answer = getline(&line, &(size_t){0}, stdin) > 0 ? json_loads(line, 0, NULL) : NULL; /* null is no object */
    free(line);
    return answer;
}

static json_t *run_resolve(const json_t *task, Error *error) {
    JobResolver *resolve_job = spec_has_links(json_object_get(task, "given")) ? federation_resolve : job_resolve;
    return resolution_run(task, &(ServerLookup){.answer = ask_server}, resolve_job, error);
}

static json_t *run_party(const json_t *task, Error *error) {
    return party_serve(task, events, error);
}

static json_t *run_describe(const json_t *task, Error *error) {
    const char *path = json_text_at(task, "model");
    if (pretrained_is_archive(path) && !pretrained_import(path, path, json_text_at(task, "scratch"), error))
        return NULL;
    return describe_file(path, error);
}

static json_t *run_task(const json_t *task, Error *error) {
    static const struct {
        const char *kind;
        json_t *(*run)(const json_t *task, Error *error);
    } TASKS[] = {{"train", run_train},
                 {"compare", run_compare},
                 {"slurm", run_slurm},
                 {"gpus", run_gpus},
                 {"parse", task_parse},
                 {"describe", run_describe},
                 {"infer", model_worker_run},
                 {"variables", task_write_reply},
                 {"safetensors", task_write_reply},
                 {"onnx", task_write_reply},
                 {"resolve", run_resolve},
                 {"verify", task_verify},
                 {"review", task_review},
                 {"party", run_party}};
    for (size_t i = 0; i < COUNT_OF(TASKS); i++)
        if (json_integer_at(task, "protocol") == WORKER_PROTOCOL &&
            text_equals(TASKS[i].kind, json_text_at(task, "kind")))
            return TASKS[i].run(task, error);
    error_set(error, ERROR_INTERNAL, "unknown_task", "the worker and the server are different versions of traind");
    return NULL;
}

static bool has_reader(int descriptor) {
    return poll(&(struct pollfd){.fd = descriptor}, 1, 0) == 0;
}

/* False if the parent is gone already. */
static bool become_worker(void) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "traind-worker");
    FILE *score = fopen("/proc/self/oom_score_adj", "we"); /* when memory runs out, workers go before the server */
    if (score) {
        fputs("500", score);
        fclose(score);
    }
    /* What a library prints goes to the log, and not among the events. */
    events = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "w");
    dup2(STDERR_FILENO, STDOUT_FILENO);
    return events && has_reader(fileno(events));
}

bool worker_run(const char *task_file, Error *error) {
    if (!become_worker()) return error_set(error, ERROR_INTERNAL, "no_server", "the worker's server is gone");
    Error fault = {0};
    json_auto_t *task = document_read(task_file, &fault);
    links_set_policy(json_object_get(task, "link_policy"));
    json_auto_t *value = task ? run_task(task, &fault) : NULL;
    json_auto_t *last = error_is_set(&fault) ? json_pack("{s:s, s:i, s:s, s:o}", "event", "error", "kind", fault.kind,
                                                         "code", fault.code, "detail", json_from_text(fault.detail))
                                             : json_pack("{s:s, s:O}", "event", "done", "value", value);
    send_event(last);
    return fflush(events) == 0 || error_from_errno(error, "cannot report to the server");
}

bool worker_launch(const char *task_file, Error *error) {
    prctl(PR_SET_PDEATHSIG, SIGNAL_QUIT);
    if (!has_reader(STDOUT_FILENO)) return error_set(error, ERROR_INTERNAL, "no_server", "the worker's server is gone");
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    json_auto_t *task = document_read(task_file, error);
    if (!task) return false;
    json_auto_t *worker = json_pack("[o, s, s]", json_string_nocheck(path_of_program().text), "worker", task_file);
    json_array_extend(json_object_get(task, "wrapper"), worker);
    return program_become(json_object_get(task, "wrapper"), error);
}
