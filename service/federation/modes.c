#include "service/federation/modes.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "service/federation/horizontal/horizontal.h"
#include "service/federation/vertical/vertical.h"

const FederationMode *const FEDERATION_MODES[] = {&HORIZONTAL_MODE, &VERTICAL_MODE, NULL};

static const char *mode_name(const Spec *spec) {
    return MODE_NAMES[spec->federated->mode.value];
}

/* NULL, with a mistake, if it is not built. */
static const FederationMode *find_mode(const Spec *spec, json_t *mistakes) {
    for (const FederationMode *const *mode = FEDERATION_MODES; *mode; mode++)
        if (text_equals((*mode)->name, mode_name(spec))) return *mode;
    mistake_add(mistakes, "/federated/mode", "is not built");
    return NULL;
}

static json_t *parties_of(const json_t *spec) {
    return json_object_get(json_object_get(spec, "federated"), "parties");
}

static json_t *without_tokens(const json_t *spec, Arena *arena) {
    json_t *copy = arena_keep_json(arena, json_deep_copy(spec));
    for (size_t i = 0; i < json_array_size(parties_of(copy)); i++)
        json_object_del(json_array_get(parties_of(copy), i), "token");
    json_object_del(copy, "webhook");
    return copy;
}

static void check_link(const PartySpec *party, const char *pointer, json_t *mistakes) {
    Error fault = {0};
    if (!party->link) {
        mistake_add(mistakes, pointer, "is a dataset's id, and other parties are services; share it too");
        return;
    }
    if (!links_check_url(party->link->url, &fault))
        mistake_add(mistakes, pointer_to_member(pointer, "url").text, "%s", fault.detail);
    if (!party->link->token)
        mistake_add(mistakes, pointer_to_member(pointer, "token").text, "is required: the party's share gave it");
}

static const char *fingerprint_at(const json_t *offers, size_t party) {
    return json_text_at(json_array_get(offers, party), "fingerprint");
}

/* A party that is down is no mistake, since the job will wait for it. */
static json_t *read_offers(FederatedJob job, Findings findings) {
    json_t *offers = json_array();
    for (int i = 0; i < links_count(job.links); i++) {
        Pointer pointer = pointer_to_item("/federated/parties", (size_t)i);
        Error fault = {0};
        json_t *offer = links_read_offer(job.links, i, &fault);
        json_array_append_new(offers, offer ? offer : json_null());
        if (fault.kind == ERROR_BUSY)
            warning_add(findings.warnings, "party_down", "%s; the job will wait for it", fault.detail);
        else if (!offer)
            mistake_add(findings.mistakes, pointer.text, "%s", fault.detail);
        else if (!json_lists_text(json_object_get(offer, "modes"), mode_name(job.spec)))
            mistake_add(findings.mistakes, pointer.text, "the share at %s does not allow the %s mode",
                        links_url(job.links, i), mode_name(job.spec));
        for (size_t earlier = 0; earlier < (size_t)i; earlier++)
            if (text_equals(fingerprint_at(offers, earlier), fingerprint_at(offers, (size_t)i)))
                mistake_add(findings.mistakes, pointer.text, "shares the same dataset as party %zu", earlier + 1);
    }
    return offers;
}

static json_t *refuse(const json_t *mistakes, Error *error) {
    const json_t *first = json_array_get(mistakes, 0);
    if (first)
        error_set(error, ERROR_INVALID, "invalid_spec", "%s: %s", json_text_at(first, "pointer"),
                  json_text_at(first, "detail"));
    return NULL;
}

json_t *federation_resolve(const json_t *spec, const JobEnvironment *environment, json_t *mistakes, Error *error) {
    SCOPED_ARENA arena = {0};
    FederatedJob job = {without_tokens(spec, &arena), spec_decode(spec, &arena, mistakes), NULL, environment};
    if (!job.spec || !job.spec->federated) return refuse(mistakes, error);
    for (int64_t i = 0; i < job.spec->federated->parties.count; i++)
        check_link(&job.spec->federated->parties.items[i], pointer_to_item("/federated/parties", (size_t)i).text,
                   mistakes);
    const FederationMode *mode = find_mode(job.spec, mistakes);
    if (mistakes_under(mistakes, "/federated")) return refuse(mistakes, error);
    Findings findings = {mistakes, arena_keep_json(&arena, json_array()), error};
    Error fault = {0};
    job.links = links_open((LinkRequest){parties_of(spec), "", ""}, &arena, &fault);
    json_auto_t *offers = job.links ? read_offers(job, findings) : NULL;
    if (!job.links) findings_blame(findings, "/federated/parties", &fault);
    if (json_array_size(mistakes) > 0 || error_is_set(error)) return refuse(mistakes, error);
    job.spec = spec_decode(job.given, &arena, mistakes);
    json_t *resolved = mode->resolve(job, offers, mistakes, error);
    json_array_extend(json_object_get(resolved, "warnings"), findings.warnings);
    return resolved ? resolved : refuse(mistakes, error);
}

JobOutcome federation_run(FederationTask task, const JobEnvironment *environment, const JobObserver *observer,
                          json_t *finished, Error *error) {
    SCOPED_ARENA arena = {0};
    json_auto_t *mistakes = json_array();
    FederatedJob job = {task.spec, spec_decode(task.spec, &arena, mistakes), NULL, environment};
    const FederationMode *mode = json_array_size(mistakes) == 0 ? find_mode(job.spec, mistakes) : NULL;
    refuse(mistakes, error);
    if (!mode ||
        !(job.links = links_open((LinkRequest){task.parties, task.id, TRAINING_SESSION, observer}, &arena, error)))
        return JOB_FAILED;
    JobOutcome outcome = mode->run(job, task.folder, observer, finished, error);
    if (text_equals(error->code, LINKS_SUSPENDED)) {
        *error = (Error){0};
        return JOB_SUSPENDED;
    }
    /* A job whose own disk is full goes on later. */
    if (outcome != JOB_SUSPENDED && error->kind != ERROR_NO_SPACE) links_end(job.links);
    return outcome;
}
