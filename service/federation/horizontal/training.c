/* A party's side of a horizontal job: it holds the coordinator's spec to its share, and trains it with the others. */
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/data/dataset.h"
#include "service/federation/horizontal/horizontal.h"
#include "service/federation/horizontal/sums.h"
#include "service/federation/repeats.h"
#include "service/federation/rounds.h"

#define START_MODEL_FILE "start.safetensors"
#define HELLO_SUBJECT "public keys"

/* The coordinator says when to write a checkpoint, so no party's own clock may. */
static const double NEVER_SECONDS = 1e15;

typedef struct {
    Party *party;
    Sums sums;
    Arena arena;
    JobEnvironment environment;
    const char *start_model; /* its name in the spec, or NULL */
    json_t *warnings;        /* of the settled spec */
    Error *error;
} Training;

static const char *dataset_id(const Training *training) {
    return json_text_at(training->party->share, "dataset");
}

static bool find_dataset(void *context, const char *id, Path *folder) {
    const JobEnvironment *own = &((const Training *)context)->party->environment;
    return own->find_dataset(own->context, id, folder);
}

static bool find_model(void *context, const char *reference, char id[JOB_ID_SIZE], Path *file) {
    const Training *training = context;
    snprintf(id, JOB_ID_SIZE, "%s", reference);
    *file = path_format("%s/" START_MODEL_FILE, training->party->folder);
    return text_equals(reference, training->start_model);
}

/* The job never sees a column that is not shared, so it can neither read nor name one. */
static const Dataset *view_shared_columns(void *context, const char *id, const Dataset *dataset, Arena *arena,
                                          Error *error) {
    (void)id, (void)error;
    const Column **columns = arena_alloc(arena, (size_t)dataset->column_count + 1, sizeof *columns);
    int count = 0;
    for (const Column *column = dataset->columns; column < dataset->columns + dataset->column_count; column++)
        if (party_offers_column(context, column->name)) columns[count++] = column;
    return dataset_select_columns(dataset, columns, count, arena);
}

/* The others' text may have a value of this party's rows, or its own figures. */
static json_t *public_warnings(const json_t *warnings) {
    static const char *const CODES[] = {"column_left_out",
                                        "taken_as_classes",
                                        "maybe_classes",
                                        "merged_classes",
                                        "rare_classes_left_out",
                                        "unread_feature",
                                        "other_features",
                                        "members_left_out",
                                        "overfitting",
                                        "no_better_than_baseline",
                                        NULL};
    json_t *kept = json_array();
    for (size_t i = 0; i < json_array_size(warnings); i++)
        if (choice_index(CODES, json_text_at(json_array_get(warnings, i), "code")) >= 0)
            json_array_append(kept, json_array_get(warnings, i));
    return kept;
}

static void report(void *context, const json_t *event) {
    Training *training = context;
    if (!training->sums.events) return;
    json_t *copy = json_deep_copy(event), *warnings = json_object_get(copy, "warnings");
    if (warnings) {
        json_auto_t *all = json_copy(training->warnings);
        json_array_extend(all, warnings);
        json_object_set_new(copy, "warnings", public_warnings(all));
    }
    json_array_append_new(training->sums.events, copy);
}

/* The engine asks between rounds, so all the parties obey a command after the same one. */
static JobCommand next_command(void *context, int64_t finished_epochs) {
    (void)finished_epochs;
    Sums *sums = &((Training *)context)->sums;
    JobCommand command = sums->command;
    sums->is_saved = command == JOB_CHECKPOINT;
    if (command == JOB_CHECKPOINT) sums->command = JOB_GO_ON;
    return command;
}

/* What the engine finds wrong with one shard's rows, it may quote. That goes to this service's own log. */
static bool refuse_spec(const json_t *mistakes, Error *error) {
    const json_t *first = json_array_get(mistakes, 0);
    if (!first) return false;
    const char *pointer = json_text_at(first, "pointer"), *detail = json_text_at(first, "detail");
    *error = (Error){0};
    if (!text_is_under(pointer, "/federated/parties"))
        return error_set(error, ERROR_INVALID, "invalid_spec", "%s: %s", pointer, detail);
    fprintf(stderr, "%s\n", detail);
    int length = *detail == '/' ? (int)strcspn(detail, ":") : 0;
    return error_set(error, ERROR_INVALID, "invalid_spec", "%.*s%sits rows do not suit the job; its own log says why",
                     length, detail, length ? ": " : "");
}

/* The spec of a job on this party's shard, within its limits. NULL if it is wrong. */
static Spec *localize(Training *training, const json_t *given) {
    Arena *arena = &training->arena;
    json_t *copy = arena_keep_json(arena, json_copy((json_t *)given)), *mistakes = arena_keep_json(arena, json_array());
    json_object_set_new(copy, "federated",
                        json_pack("{s:[s], s:O?}", "parties", dataset_id(training), "local_epochs",
                                  json_object_get(json_object_get(given, "federated"), "local_epochs")));
    Spec *spec = copy ? spec_decode(copy, arena, mistakes) : NULL;
    if (spec && spec->validation && spec->validation->dataset)
        mistake_add(mistakes, "/validation/dataset", "is not shared");
    if (!spec || json_array_size(mistakes) > 0) {
        refuse_spec(mistakes, training->error);
        message_refuse(training->error, "it has no spec");
        return NULL;
    }
    spec->threads.value = size_min(spec->threads.value, training->environment.default_threads);
    spec->threads_per_fit.is_set = false;
    spec->max_runtime_seconds.is_set = false;
    spec->publish = NULL;
    return spec;
}

static int64_t count_rows(Training *training) {
    Path folder;
    find_dataset(training, dataset_id(training), &folder);
    Dataset *dataset = dataset_open(folder.text, training->error);
    int64_t rows = dataset ? dataset->rows : 0;
    dataset_close(dataset);
    if (rows < LEAST_SHARED_ROWS)
        error_set(training->error, ERROR_INVALID, "too_few_rows", "it has under %d rows, which no sum would hide",
                  LEAST_SHARED_ROWS);
    return rows;
}

/* The first party that has at least the mean number of rows. It tells no more of any party's size than that. */
static bool is_leader(Training *training, int64_t own_rows) {
    const RemoteShards *remote = &training->sums.remote;
    double rows = (double)own_rows;
    remote_sum(remote, "row counts", &rows, 1);
    json_auto_t *own = (double)own_rows * remote->count >= rows ? json_pack("[i]", training->sums.place) : json_array();
    json_auto_t *all = remote->unite(remote->context, "offers to lead", own);
    return json_array_size(own) > 0 && json_equal(json_array_get(all, 0), json_array_get(own, 0));
}

/* Every party resolves the spec, as that takes sums. What each chooses follows its own rows, so all take the leader's.
 */
static Spec *settle_spec(Training *training, const Spec *given, int64_t rows) {
    Sums *sums = &training->sums;
    json_auto_t *spec = spec_encode(given), *mistakes = json_array(), *offered = json_array();
    sums->mistakes = mistakes;
    json_auto_t *resolved = job_resolve(spec, &training->environment, mistakes, training->error);
    sums->mistakes = NULL;
    if (!resolved) {
        if (text_equals(training->error->code, "invalid_spec")) refuse_spec(mistakes, training->error);
        return NULL;
    }
    training->warnings = arena_keep_json(&training->arena, json_incref(json_object_get(resolved, "warnings")));
    if (is_leader(training, rows)) {
        sums->events = arena_keep_json(&training->arena, json_pack("[{s:s, s:O}]", "event", "summary", "summary",
                                                                   json_object_get(resolved, "summary")));
        json_t *own = json_object_get(resolved, "spec");
        json_object_del(json_object_get(own, "federated"), "parties");
        json_array_append(offered, own);
    }
    json_auto_t *all = sums->remote.unite(sums->remote.context, "resolved specs", offered);
    return error_is_set(training->error) ? NULL : localize(training, json_array_get(all, 0));
}

static bool check_length(const Training *training, const Spec *spec) {
    int64_t most = json_integer_at(training->party->share, "max_epochs");
    if (!spec->training || !spec->training->epochs.is_set)
        return message_refuse(training->error, "its spec is not resolved");
    int64_t earlier = size_multiply(repeats_count(training->party, ROUND_SUBJECT), spec_local_epochs(spec));
    if (!repeats_allow_pass(training->party, earlier, training->error)) return false;
    int64_t passes = spec->training->epochs.value * spec_local_epochs(spec);
    return passes <= most || error_set(training->error, ERROR_INVALID, "not_shared",
                                       "its share allows %lld passes over its rows (max_epochs), and the job has %lld",
                                       (long long)most, (long long)passes);
}

/* No party is more than one checkpoint ahead of another, unless one has lost its folder. All then start again. */
static bool rewind_to_common_checkpoint(Training *training) {
    const RemoteShards *remote = &training->sums.remote;
    CheckpointList own = job_list_checkpoints(training->party->folder);
    json_auto_t *listed = json_pack("[I, I]", (json_int_t)own.epochs[0], (json_int_t)own.epochs[1]);
    json_auto_t *all = remote->unite(remote->context, "rounds of checkpoints", listed);
    size_t count = json_array_size(all);
    SCOPED double *holders = memory_alloc(count + 1, sizeof *holders);
    for (size_t i = 0; i < count; i++) {
        json_int_t epoch = json_integer_value(json_array_get(all, i));
        holders[i] = epoch == own.epochs[0] || epoch == own.epochs[1];
    }
    remote_sum(remote, "counts", holders, (int64_t)count);
    int64_t common = 0;
    for (size_t i = 0; i < count; i++)
        if (holders[i] == remote->count) common = size_max(common, json_integer_value(json_array_get(all, i)));
    return !error_is_set(training->error) && job_keep_checkpoint(training->party->folder, common, training->error);
}

static bool run_job(Training *training, Spec *spec, json_t *finished) {
    TrainingSpec *section = ARENA_COPY(&training->arena, spec->training);
    section->checkpoint_seconds = NEVER_SECONDS;
    spec->training = section;
    json_auto_t *resolved = spec_encode(spec);
    JobObserver observer = {training, report, next_command};
    if (job_run(resolved, &training->environment, training->party->folder, &observer, finished, training->error) ==
        JOB_SUCCEEDED)
        return !error_is_set(training->error);
    static const char OF_ROWS[] = "/federated/parties";
    if (strstr(training->error->detail, OF_ROWS)) {
        json_auto_t *mistakes = json_pack("[{s:s, s:s}]", "pointer", OF_ROWS, "detail", training->error->detail);
        refuse_spec(mistakes, training->error);
    }
    return false;
}

/* It ends only with an error, as the coordinator ends the session once it has the model. */
static void hand_over_model(Training *training, json_t *finished) {
    Sums *sums = &training->sums;
    Message request;
    bool is_asked = sums_exchange(sums, "progress", (Message){json_pack("{s:{s:s}}", "step", "kind", "done")},
                                  "horizontal_model", &request);
    while (is_asked && json_array_size(sums->events) > 0)
        is_asked = sums_exchange(sums, "progress", (Message){json_object()}, "horizontal_model", &request);
    if (is_asked && !sums->events) message_refuse(training->error, "only the party that leads hands over the model");
    Mapping model;
    if (error_is_set(training->error) ||
        !mapping_open(&model, path_format("%s/" JOB_MODEL_FILE, training->party->folder).text, training->error))
        return;
    json_object_del(json_object_get(finished, "spec"), "federated");
    sums_exchange(sums, "the model",
                  (Message){json_pack("{s:O}", "finished", finished), model.bytes, (size_t)model.length}, "", &request);
    mapping_close(&model);
}

static bool keep_start_model(Training *training, const Spec *spec, const Message *start) {
    training->start_model = spec->init ? spec->init->from : NULL;
    return !training->start_model || file_save(path_format("%s/" START_MODEL_FILE, training->party->folder).text,
                                               start->payload, start->length, training->error);
}

static void train(Training *training) {
    Sums *sums = &training->sums;
    Message start;
    int64_t rows = count_rows(training);
    if (error_is_set(training->error) ||
        !repeats_allow_start(repeats_count(training->party, HELLO_SUBJECT), training->error) ||
        !sums_exchange(sums, HELLO_SUBJECT, (Message){sums_introduce(sums)}, "horizontal_start", &start))
        return;
    Spec *spec = localize(training, json_object_get(start.fields, "spec"));
    json_auto_t *finished = json_object();
    if (spec && keep_start_model(training, spec, &start) && sums_begin(sums, start.fields, &training->arena) &&
        (spec = settle_spec(training, spec, rows)) && check_length(training, spec) &&
        rewind_to_common_checkpoint(training) && run_job(training, spec, finished))
        hand_over_model(training, finished);
}

/* A whole session runs within its hello. */
static bool handle_hello(Party *party, const Message *message, Error *error) {
    (void)message;
    if (!path_exists(party->folder))
        return message_refuse(error, "a horizontal job has only the session \"" TRAINING_SESSION "\"");
    for (bool is_greeted = true; is_greeted;) {
        *error = (Error){0};
        Training training = {party, .environment = party->environment, .error = error};
        JobEnvironment *environment = &training.environment;
        environment->context = &training;
        environment->find_dataset = find_dataset;
        environment->find_model = find_model;
        environment->viewer = (DatasetViewer){party, view_shared_columns};
        environment->coordinator = &FEDERATION;
        environment->remote = &training.sums.remote;
        if (sums_open(&training.sums, party, error)) train(&training);
        is_greeted = training.sums.is_greeted_again;
        arena_free(&training.arena);
    }
    return false;
}

static bool handle_stray(Party *party, const Message *message, Error *error) {
    (void)party, (void)message;
    return error_set(error, ERROR_CONFLICT, SESSION_LOST, "it has started again since the session's hello");
}

const PartyHandler HORIZONTAL_HANDLERS[] = {
    {"horizontal_hello", handle_hello},
    {"horizontal_start", handle_stray},
    {"horizontal_result", handle_stray},
    {"horizontal_model", handle_stray},
    {0},
};
