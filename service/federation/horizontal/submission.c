/* Checking a horizontal job against its parties' offers. What the spec leaves open is settled when they first meet. */
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "service/federation/horizontal/horizontal.h"

enum { COORDINATOR_BYTES = 64 << 20 };

static bool find_no_dataset(void *context, const char *id, Path *folder) {
    (void)context, (void)id, (void)folder;
    return false;
}

/* The engine checks all that it can of a simulation whose data it does not find. */
static void check_without_data(FederatedJob job, json_t *mistakes) {
    json_auto_t *simulated = json_copy((json_t *)job.given), *found = json_array();
    json_object_set_new(
        simulated, "federated",
        json_pack("{s:[s], s:I}", "parties", "remote", "local_epochs", (json_int_t)job.spec->federated->local_epochs));
    JobEnvironment environment = *job.environment;
    environment.find_dataset = find_no_dataset;
    json_decref(job_resolve(simulated, &environment, found, &(Error){0}));
    for (size_t i = 0; i < json_array_size(found); i++)
        if (!text_is_under(json_text_at(json_array_get(found, i), "pointer"), "/federated/parties"))
            json_array_append(mistakes, json_array_get(found, i));
}

static void check_sections(const Spec *spec, json_t *mistakes) {
    if (spec->federated->parties.count < 2)
        mistake_add(mistakes, "/federated/parties",
                    "needs two or more, as a sum over one party would be its own update");
    if (spec->federated->key) mistake_add(mistakes, "/federated/key", "would do nothing: it is for the vertical mode");
    if (spec->validation && spec->validation->dataset)
        mistake_add(mistakes, "/validation/dataset",
                    "cannot be scored, as the model stays with the parties until the end; evaluate it then");
    if (spec->sequence) mistake_add(mistakes, "/sequence", "cannot go with \"federated\"");
}

/* From each column's name to its place in the offer. */
static NameMap index_columns(const json_t *offer, Arena *arena) {
    const json_t *columns = json_object_get(offer, "columns");
    NameMap places = {0};
    for (size_t i = 0; i < json_array_size(columns); i++) {
        const char *name = json_text_at(json_array_get(columns, i), "name");
        if (name) name_map_add(&places, arena, name, (int64_t)i);
    }
    return places;
}

typedef struct {
    const char *url;
    const json_t *offer;
    NameMap columns;
} Offered;

static const char *type_of(const Offered *party, const char *name) {
    int64_t place = name_map_find(&party->columns, name);
    return place < 0 ? NULL
                     : json_text_at(json_array_get(json_object_get(party->offer, "columns"), (size_t)place), "type");
}

static void require_column(const Offered *party, const char *name, const char *pointer, json_t *mistakes) {
    if (!name || name_map_has(&party->columns, name) || mistakes_under(mistakes, pointer) ||
        mistakes_are_full(mistakes))
        return;
    Suggestion suggestion = {.word = name};
    for (int64_t i = 0; i < party->columns.count; i++)
        suggestion_offer(&suggestion, key_at(party->columns, i));
    mistake_add(mistakes, pointer, "the share at %.200s has no column \"%.200s\"; %.300s", party->url, name,
                suggestion_advice(&suggestion).text);
}

static void check_named_columns(const Spec *spec, const Offered *party, json_t *mistakes) {
    Names targets = spec_targets(spec);
    for (int64_t i = 0; i < targets.count; i++)
        require_column(party, targets.items[i],
                       spec->target.one ? "/target" : pointer_to_item("/target", (size_t)i).text, mistakes);
    for (int64_t i = 0; i < spec->features.count; i++)
        require_column(party, spec->features.items[i], pointer_to_item("/features", (size_t)i).text, mistakes);
    require_column(party, spec->sample_weight, "/sample_weight", mistakes);
    require_column(party, spec->exposure, "/exposure", mistakes);
    if (!spec->validation) return;
    require_column(party, spec->validation->group_column, "/validation/group_column", mistakes);
    require_column(party, spec->validation->time_column, "/validation/time_column", mistakes);
}

/* Whether `party` has, with the same type, each column of `other` that the job may read. */
static bool check_agreement(const Spec *spec, const Offered *party, const Offered *other, const char *pointer,
                            json_t *mistakes) {
    SCOPED_ARENA arena = {0};
    NameMap features = names_index(spec->features, &arena), ignored = names_index(spec->ignore, &arena);
    for (int64_t i = 0; i < other->columns.count; i++) {
        const char *name = key_at(other->columns, i), *ours = type_of(party, name), *theirs = type_of(other, name);
        bool is_named = name_map_has(&features, name) || names_have(spec_targets(spec), name);
        if (!is_named && (spec->features.items || name_map_has(&ignored, name))) continue;
        if (!ours && !is_named)
            return mistake_add(
                mistakes, pointer,
                "%.200s shares a column \"%.200s\" that %.200s does not; list the shared ones in \"features\"",
                other->url, name, party->url);
        if (ours && theirs && !text_equals(ours, theirs))
            return mistake_add(
                mistakes, pointer,
                "\"%.100s\" is a %.20s at %.200s, and a %.20s at %.200s; upload them alike (types= sets a "
                "column's type), or ignore it",
                name, ours, party->url, theirs, other->url);
    }
    return true;
}

static void check_terms(const Spec *spec, const Offered *party, const char *pointer, json_t *mistakes) {
    const char *aggregation = AGGREGATION_NAMES[spec->federated->aggregation.value];
    if (!json_lists_text(json_object_get(party->offer, "aggregations"), aggregation))
        mistake_add(mistakes, pointer, "the share at %.200s does not allow the aggregation \"%s\"", party->url,
                    aggregation);
    int64_t passes = spec->training ? spec->training->epochs.value * spec_local_epochs(spec) : 0;
    if (passes > json_integer_at(party->offer, "max_epochs"))
        mistake_add(mistakes, pointer,
                    "the share at %.200s allows %lld passes over its rows (max_epochs), and the job has %lld",
                    party->url, (long long)json_integer_at(party->offer, "max_epochs"), (long long)passes);
}

static void check_offers(FederatedJob job, const json_t *offers, json_t *mistakes, Arena *arena) {
    Offered first = {0};
    NameMap anywhere = {0};
    bool are_all_known = true;
    for (int i = 0; i < links_count(job.links); i++) {
        const json_t *offer = json_array_get(offers, (size_t)i);
        are_all_known &= json_is_object(offer);
        if (!json_is_object(offer)) continue;
        Offered party = {links_url(job.links, i), offer, index_columns(offer, arena)};
        Pointer pointer = pointer_to_item("/federated/parties", (size_t)i);
        if (!first.offer) first = party;
        check_terms(job.spec, &party, pointer.text, mistakes);
        check_named_columns(job.spec, &party, mistakes);
        if (check_agreement(job.spec, &party, &first, pointer.text, mistakes))
            check_agreement(job.spec, &first, &party, pointer.text, mistakes);
        for (int64_t k = 0; k < party.columns.count; k++)
            name_map_add(&anywhere, arena, key_at(party.columns, k), 0);
    }
    for (int64_t i = 0; are_all_known && i < job.spec->ignore.count; i++)
        if (!name_map_has(&anywhere, job.spec->ignore.items[i]))
            require_column(&first, job.spec->ignore.items[i], pointer_to_item("/ignore", (size_t)i).text, mistakes);
}

/* The spec gets the model's id in place of a name, whose meaning may change. */
static const InitSpec *settle_init(FederatedJob job, Arena *arena) {
    const InitSpec *given = job.spec->init;
    char *id = arena_alloc(arena, JOB_ID_SIZE, 1);
    if (!given || !given->from || !job.environment->find_model(job.environment->context, given->from, id, &(Path){""}))
        return given;
    InitSpec *init = ARENA_COPY(arena, given);
    init->from = id;
    return init;
}

json_t *horizontal_resolve(FederatedJob job, const json_t *offers, json_t *mistakes, Error *error) {
    (void)error;
    SCOPED_ARENA arena = {0};
    check_sections(job.spec, mistakes);
    check_without_data(job, mistakes);
    check_offers(job, offers, mistakes, &arena);
    if (json_array_size(mistakes) > 0) return NULL;
    Spec spec = *job.spec;
    FederatedSpec federated = *spec.federated;
    federated.mode.is_set = federated.aggregation.is_set = true;
    spec.federated = &federated;
    spec.init = settle_init(job, &arena);
    spec.device = DEVICE_CPU;
    json_t *summary = json_pack("{s:s?, s:b, s:[], s:i, s:i, s:i, s:[]}", "name", spec.name, "is_chain", true, "layers",
                                "total_params", 0, "trainable_params", 0, "non_trainable_params", 0, "inputs");
    return json_pack("{s:o, s:o, s:i, s:i, s:[]}", "spec", spec_encode(&spec), "summary", summary, "memory_bytes",
                     COORDINATOR_BYTES, "gpu_memory_bytes", 0, "warnings");
}
