#include "api/resolution.h"

#include "engine/base/clock.h"
#include "engine/base/json.h"
#include "engine/sweep.h"

json_t *resolution_task(const ApiSettings *settings, const Store *store, const json_t *given, bool is_sweep,
                        const char *prepared_file) {
    RankOffer offer = settings->rank_offer;
    return json_pack("{s:s, s:O, s:b, s:s*, s:s, s:I, s:I, s:f, s:{s:s*, s:I, s:I}}", "kind", "resolve", "given", given,
                     "is_sweep", is_sweep, "prepared_file", prepared_file, "scratch", store_scratch_folder(store).text,
                     "job_threads", (json_int_t)settings->job_threads, "memory_limit",
                     (json_int_t)settings->job_memory_bytes, "seconds", settings->task_seconds, "rank_offer",
                     "obstacle", offer.obstacle, "slots", (json_int_t)offer.slots, "per_machine",
                     (json_int_t)offer.per_machine);
}

/* Asks {key: value}, and frees the value. */
static json_t *ask(const ServerLookup *server_lookup, const char *key, json_t *value) {
    json_auto_t *question = json_pack("{s:o}", key, value);
    return server_lookup->answer(server_lookup->context, question);
}

static bool find_dataset(void *server_lookup, const char *id, Path *folder) {
    json_auto_t *answer = ask(server_lookup, "dataset", json_from_text(id));
    if (answer) *folder = path_format("%s", json_text_at(answer, "path"));
    return answer != NULL;
}

static bool find_model(void *server_lookup, const char *reference, char id[JOB_ID_SIZE], Path *file) {
    json_auto_t *answer = ask(server_lookup, "model", json_from_text(reference));
    if (!answer) return false;
    snprintf(id, JOB_ID_SIZE, "%s", json_text_at(answer, "id"));
    *file = path_format("%s", json_text_at(answer, "path"));
    return true;
}

static json_t *list_gpus(void *server_lookup) {
    return ask(server_lookup, "gpus", json_true());
}

static JobEnvironment environment_of(const json_t *task, const ServerLookup *server_lookup) {
    const json_t *offer = json_object_get(task, "rank_offer");
    return (JobEnvironment){.context = (void *)server_lookup,
                            .find_dataset = find_dataset,
                            .find_model = find_model,
                            .scratch_folder = json_text_at(task, "scratch"),
                            .prepared_file = json_text_at(task, "prepared_file"),
                            .default_threads = (int)json_integer_at(task, "job_threads"),
                            .memory_limit = json_integer_at(task, "memory_limit"),
                            .gpus = {(void *)server_lookup, list_gpus},
                            .rank_offer = {json_text_at(offer, "obstacle"), json_integer_at(offer, "slots"),
                                           json_integer_at(offer, "per_machine")}};
}

typedef struct {
    double limit, began;
} TimeLimit;

/* Refuses a sweep early if checking it would pass the limit: once a hundredth of the limit is spent, it extrapolates
 * from the trials so far. The first trial is not counted, as it may have waited for the GPUs' survey or for the disk.
 */
static bool may_go_on(void *context, int64_t checked, int64_t count, Error *error) {
    TimeLimit *timer = context;
    if (checked <= 1) timer->began = clock_seconds();
    double spent = clock_seconds() - timer->began;
    if (checked <= 1 || spent < timer->limit / 100) return true;
    double expected = spent / (double)(checked - 1) * (double)count;
    return expected <= timer->limit ||
           error_set(
               error, ERROR_TOO_LARGE, "took_too_long",
               "checking %lld such trials would take %.3g seconds, and the limit is %g (--task-seconds): try fewer",
               (long long)count, expected, timer->limit);
}

json_t *resolution_run(const json_t *task, const ServerLookup *server_lookup, JobResolver *resolve_job, Error *error) {
    const json_t *given = json_object_get(task, "given");
    JobEnvironment environment = environment_of(task, server_lookup);
    SweepPatience patience = {&(TimeLimit){.limit = json_number_at(task, "seconds")}, may_go_on};
    Error fault = {0};
    json_auto_t *mistakes = json_array();
    json_auto_t *resolved = json_flag_at(task, "is_sweep")
                                ? sweep_resolve(given, &environment, patience, mistakes, &fault)
                                : resolve_job(given, &environment, mistakes, &fault);
    if (json_array_size(mistakes) > 0) return json_pack("{s:O}", "mistakes", mistakes);
    if (fault.kind == ERROR_NOT_FOUND) fault.kind = ERROR_CONFLICT; /* what the spec names has just been deleted */
    *error = fault;
    return error_is_set(error) ? NULL : json_pack("{s:O}", "resolved", resolved);
}
