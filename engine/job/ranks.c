/* Bringing a job's ranks into step. From then on each has the same variables and state, bit for bit, because each
 * applies the same rule to the same sums; so they also agree, with no message, on when to converge or diverge. */
#include "engine/base/sha256.h"
#include "engine/job/trainer.h"

typedef struct {
    char kernels[32];
    int lanes;
    int64_t state_bytes, training_rows, validation_rows;
    char digest[SHA256_TEXT_SIZE]; /* of the spec, and of what was fitted on the rows */
} Fingerprint;

static int64_t entry_bytes(const StateEntry *entry) {
    return entry->count * (entry->type == STATE_FLOAT32 ? 4 : 8);
}

static Fingerprint fingerprint_of(const Trainer *trainer) {
    const Fit *fit = &trainer->fit;
    Fingerprint own = {.lanes = team_size(fit->predictor->team),
                       .training_rows = fit->fold.training.count,
                       .validation_rows = fit->fold.validation.count};
    snprintf(own.kernels, sizeof own.kernels, "%s", fit->device->kernels);
    for (int i = 0; i < trainer->state.count; i++)
        own.state_bytes += entry_bytes(&trainer->state.entries[i]);
    Spec spec = fit->choice->spec;
    spec.threads = (OptionalInteger){0}; /* the lanes tell what counts of those */
    json_auto_t *settled =
        json_pack("[o, o, O]", field_encode(&JOB_FIELD, &spec), target_to_record(fit->choice->design.target),
                  fit->choice->design.features.records);
    SCOPED char *text = json_to_text(settled);
    Sha256 *hash = sha256_create();
    sha256_add(hash, text, strlen(text));
    sha256_finish(hash, own.digest);
    sha256_free(hash);
    return own;
}

/* Ranks that round otherwise would drift apart, and those with other steps to take would wait for each other. Without
 * a server, each has read its own files and counted its own cores. */
static void compare_with_leader(const Trainer *trainer, Ranks *ranks) {
    Fingerprint own = fingerprint_of(trainer), leaders = own;
    ranks_broadcast(ranks, &leaders, sizeof leaders);
    if (!text_equals(own.kernels, leaders.kernels))
        error_set(trainer->fit.error, ERROR_INVALID, "ranks_differ",
                  "its machine has the %s kernels, and that of rank 0 has %s; start the server with TRAIND_KERNELS set "
                  "to the lesser",
                  own.kernels, leaders.kernels);
    else if (own.state_bytes != leaders.state_bytes || own.training_rows != leaders.training_rows ||
             own.validation_rows != leaders.validation_rows || !text_equals(own.digest, leaders.digest))
        error_set(trainer->fit.error, ERROR_INVALID, "ranks_differ", "it has another traind, spec or data than rank 0");
    else if (own.lanes != leaders.lanes)
        error_set(trainer->fit.error, ERROR_INVALID, "ranks_differ",
                  "it would train on %d thread(s), and rank 0 on %d; set \"threads\" in the spec", own.lanes,
                  leaders.lanes);
}

bool trainer_join_ranks(Trainer *trainer) {
    Ranks *ranks = trainer->fit.ranks;
    if (!ranks_agree(ranks, trainer->fit.error)) return false;
    if (!ranks) return true;
    compare_with_leader(trainer, ranks);
    if (!ranks_agree(ranks, trainer->fit.error)) return false;
    state_fetch(&trainer->state, STATE_TO_WRITE);
    for (int i = 0; i < trainer->state.count; i++)
        ranks_broadcast(ranks, trainer->state.entries[i].elements, entry_bytes(&trainer->state.entries[i]));
    trainer->fit.choice->design.family->join_ranks(&trainer->fit, ranks);
    return ranks_agree(ranks, trainer->fit.error);
}
