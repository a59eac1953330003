/* The coordinator of a horizontal job. See horizontal.h. */
#include "engine/base/clock.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/model.h"
#include "service/federation/horizontal/horizontal.h"
#include "service/federation/horizontal/parts.h"
#include "service/federation/horizontal/result.h"

const FederationMode HORIZONTAL_MODE = {"horizontal", horizontal_resolve, horizontal_run, HORIZONTAL_HANDLERS};

/* One session with the parties. */
typedef struct {
    FederatedJob job;
    const JobObserver *observer;
    Arena arena;
    Arena step_arena; /* has the parts */
    Message *parts;
    Combiner combiner;
    int leader;
    int64_t rounds;
    double runtime; /* of those */
    double checkpoint_at;
    bool is_suspending, is_out_of_time;
    Error *error;
} Coordination;

static void report(const Coordination *coordination, const char *kind, json_t *value) {
    json_auto_t *event = json_pack("{s:s, s:O*}", "event", kind, kind, value);
    coordination->observer->report(coordination->observer->context, event);
}

/* Each is made anew of its one value, so that a party cannot speak to the server in the worker's name. */
static void pass_on_event(Coordination *coordination, const json_t *event) {
    const char *kind = json_text_at(event, "event");
    json_t *value = json_object_get(event, kind ? kind : "");
    if (text_equals(kind, "start")) {
        coordination->rounds = 0;
        coordination->runtime = 0;
        report(coordination, kind, NULL);
    } else if (json_is_object(value) && text_equals(kind, "progress")) {
        links_report_progress(coordination->job.links, json_incref(value));
    } else if (json_is_object(value) && text_equals(kind, "epoch")) {
        coordination->rounds = json_integer_at(value, "epoch");
        coordination->runtime += json_number_value(json_object_get(value, "seconds"));
        report(coordination, kind, value);
    } else if ((json_is_object(value) && text_equals(kind, "summary")) ||
               (json_is_array(value) && (text_equals(kind, "steps") || text_equals(kind, "warnings")))) {
        report(coordination, kind, value);
    }
}

static void pass_on_events(Coordination *coordination, const Message *reply) {
    const json_t *events = json_object_get(reply->fields, "events");
    for (size_t i = 0; i < json_array_size(events); i++)
        pass_on_event(coordination, json_array_get(events, i));
}

static json_t *collect(const Coordination *coordination, const Message *replies, const char *field) {
    json_t *values = json_array();
    for (int i = 0; i < links_count(coordination->job.links); i++) {
        json_t *value = json_object_get(replies[i].fields, field);
        json_array_append(values, json_is_string(value) ? value : json_null());
    }
    return values;
}

/* What is the coordinator's own business stays here. */
static json_t *spec_for_parties(const json_t *given) {
    static const char *const KEPT[] = {"tags", "priority", "publish", "max_runtime_seconds"};
    json_t *spec = json_deep_copy(given);
    for (size_t i = 0; i < COUNT_OF(KEPT); i++)
        json_object_del(spec, KEPT[i]);
    json_object_del(json_object_get(spec, "federated"), "parties");
    return spec;
}

static void close_mapping(void *mapping) {
    mapping_close(mapping);
}

static bool open_start_model(FederatedJob job, Mapping *file, Arena *arena, Error *error) {
    const char *reference = job.spec->init ? job.spec->init->from : NULL;
    char id[JOB_ID_SIZE];
    Path path;
    if (!reference) return true;
    if (!job.environment->find_model(job.environment->context, reference, id, &path))
        return error_set(error, ERROR_NOT_FOUND, "model_not_found", "there is no model \"%.100s\"", reference);
    arena_defer(arena, close_mapping, file);
    return mapping_open(file, path.text, error);
}

static bool start_parties(Coordination *coordination) {
    Links *links = coordination->job.links;
    size_t count = (size_t)links_count(links);
    Mapping model = {0};
    SCOPED_ARENA arena = {0};
    Message *hellos = arena_alloc(&arena, count, sizeof *hellos), *starts = arena_alloc(&arena, count, sizeof *starts);
    Message hello = {arena_keep_json(&arena, json_pack("{s:s}", "type", "horizontal_hello"))};
    if (!open_start_model(coordination->job, &model, &arena, coordination->error) ||
        !links_broadcast(links, hello, hellos, &arena, coordination->error))
        return false;
    json_auto_t *fields = json_pack(
        "{s:s, s:o, s:s, s:o, s:o}", "type", "horizontal_start", "spec", spec_for_parties(coordination->job.given),
        "aggregation", AGGREGATION_NAMES[coordination->combiner.aggregation], "keys",
        collect(coordination, hellos, "key"), "nonces", collect(coordination, hellos, "nonce"));
    for (size_t i = 0; i < count; i++) {
        starts[i] = (Message){arena_keep_json(&arena, json_copy(fields)), model.bytes, (size_t)model.length};
        json_object_set_new(starts[i].fields, "place", json_integer((json_int_t)i));
    }
    return links_exchange(links, starts, coordination->parts, &coordination->step_arena, coordination->error);
}

static double checkpoint_seconds(const Spec *spec) {
    SCOPED_ARENA arena = {0};
    return (spec->training ? spec->training : SECTION_DEFAULTS(TrainingSpec, TRAINING_FIELDS, &arena))
        ->checkpoint_seconds;
}

/* NULL for none. The parties obey it when the round under way has ended. */
static const char *next_command(Coordination *coordination) {
    const JobObserver *observer = coordination->observer;
    const Spec *spec = coordination->job.spec;
    JobCommand command = observer->command(observer->context, coordination->rounds);
    if (command == JOB_STOP) return "stop";
    coordination->is_out_of_time =
        spec->max_runtime_seconds.is_set && coordination->runtime >= spec->max_runtime_seconds.value;
    if (coordination->is_out_of_time) return "stop";
    coordination->is_suspending = command == JOB_SUSPEND;
    if (!coordination->is_suspending && clock_seconds() < coordination->checkpoint_at) return NULL;
    coordination->checkpoint_at = clock_seconds() + checkpoint_seconds(spec);
    return "checkpoint";
}

static bool send_result(Coordination *coordination, Message result) {
    const char *command = next_command(coordination);
    json_object_update_new(result.fields,
                           json_pack("{s:s, s:o, s:s*}", "type", "horizontal_result", "nonces",
                                     collect(coordination, coordination->parts, "nonce"), "command", command));
    SCOPED_ARENA earlier = coordination->step_arena;
    coordination->step_arena = (Arena){0};
    return links_broadcast(coordination->job.links, result, coordination->parts, &coordination->step_arena,
                           coordination->error);
}

static bool take_steps(Coordination *coordination) {
    Links *links = coordination->job.links;
    for (Message result;;) {
        for (int i = 0; i < links_count(links); i++)
            if (json_flag_at(coordination->parts[i].fields, "leads")) coordination->leader = i;
        const Message *leading = &coordination->parts[coordination->leader];
        pass_on_events(coordination, leading);
        if (coordination->is_suspending && json_flag_at(leading->fields, "is_saved"))
            return error_set(coordination->error, ERROR_CONFLICT, LINKS_SUSPENDED, "the job was suspended");
        SCOPED_ARENA arena = {0};
        if (!parts_combine(&coordination->combiner, coordination->parts, &result, &arena, coordination->error))
            return links_blame(links, coordination->combiner.culprit, coordination->error);
        if (!result.fields) return true;
        if (!send_result(coordination, result)) return false;
    }
}

/* The leader's, with what the parties were not told or have set for themselves. */
static json_t *finished_spec(const Coordination *coordination, const json_t *theirs) {
    SCOPED_ARENA arena = {0};
    json_auto_t *mistakes = json_array();
    const Spec *given = coordination->job.spec;
    Spec *spec = spec_decode(theirs, &arena, mistakes);
    if (!spec || !spec->training || json_array_size(mistakes) > 0) return NULL;
    TrainingSpec *training = ARENA_COPY(&arena, spec->training);
    training->checkpoint_seconds = checkpoint_seconds(given);
    spec->training = training;
    spec->name = given->name;
    spec->tags = given->tags;
    spec->priority = given->priority;
    spec->dataset = NULL;
    spec->federated = given->federated;
    spec->max_runtime_seconds = given->max_runtime_seconds;
    spec->publish = given->publish;
    return spec_encode(spec);
}

/* NULL if it is wrong. */
static json_t *finished_result(const Coordination *coordination, const json_t *theirs) {
    json_t *result = result_from_leader(theirs);
    if (coordination->is_out_of_time && text_equals(json_text_at(result, "stop_reason"), "stopped"))
        json_object_set_new(result, "stop_reason", json_string("time_limit"));
    return result;
}

static bool save_model(const Message *reply, const char *folder, Error *error) {
    Path path = path_format("%s/" JOB_MODEL_FILE, folder);
    Model *model = file_save(path.text, reply->payload, reply->length, error) ? model_load(path.text, error) : NULL;
    if (model) model_free(model);
    return model != NULL;
}

static bool fetch_model(Coordination *coordination, const char *folder, json_t *finished) {
    Links *links = coordination->job.links;
    Error *error = coordination->error;
    Message request = {arena_keep_json(&coordination->arena, json_pack("{s:s}", "type", "horizontal_model"))}, reply;
    const json_t *theirs = NULL;
    while (!theirs) {
        arena_free(&coordination->step_arena);
        if (!links_send(links, coordination->leader, request, &reply, &coordination->step_arena, error)) return false;
        pass_on_events(coordination, &reply);
        theirs = json_object_get(reply.fields, "finished");
    }
    json_auto_t *spec = finished_spec(coordination, json_object_get(theirs, "spec"));
    json_auto_t *result = finished_result(coordination, json_object_get(theirs, "result"));
    if (!spec || !result) message_refuse(error, "its finished %s is wrong", spec ? "result" : "spec");
    if (error_is_set(error) || !save_model(&reply, folder, error))
        return error->kind == ERROR_NO_SPACE ? false : links_blame(links, coordination->leader, error);
    json_object_update_new(finished, json_pack("{s:O, s:O}", "result", result, "spec", spec));
    return true;
}

JobOutcome horizontal_run(FederatedJob job, const char *folder, const JobObserver *observer, json_t *finished,
                          Error *error) {
    for (;;) {
        Coordination coordination = {job, observer, .checkpoint_at = clock_seconds() + checkpoint_seconds(job.spec),
                                     .error = error};
        coordination.parts = arena_alloc(&coordination.arena, (size_t)links_count(job.links), sizeof(Message));
        coordination.combiner =
            (Combiner){job.spec->federated->aggregation.value, links_count(job.links), .arena = &coordination.arena};
        bool has_finished =
            start_parties(&coordination) && take_steps(&coordination) && fetch_model(&coordination, folder, finished);
        arena_free(&coordination.step_arena);
        arena_free(&coordination.arena);
        if (!text_equals(error->code, SESSION_LOST)) return has_finished ? JOB_SUCCEEDED : JOB_FAILED;
        *error = (Error){0};
        if (observer->command(observer->context, coordination.rounds) == JOB_SUSPEND) return JOB_SUSPENDED;
    }
}
