/* An epoch of the job is a round. In it each party in turn starts from the shared model and trains its local epochs,
 * with an optimizer whose state it keeps. The new shared model is the mean of theirs. Only weights, counts and metrics
 * pass between them.
 *
 * Whose turn it is follows from the parties' counts of steps, which are in the checkpoint. So a job resumes within a
 * round with no state of its own. */
#include "service/federation.h"

#include <math.h>

typedef struct {
    Fit *fit;
    FitSize size;
    double train_loss;  /* over the local epochs of its last turn */
    Metrics validation; /* of the shared model */
} Party;

typedef struct {
    ShardedJob job;
    Party *parties, *end;
    double rows;
} Federation;

static void *open_federation(ShardedJob job) {
    Federation *federation = ARENA_NEW(job.arena, Federation);
    *federation = (Federation){job, arena_alloc(job.arena, (size_t)job.shard_count, sizeof(Party))};
    federation->end = federation->parties + job.shard_count;
    for (int i = 0; i < job.shard_count; i++) {
        Party *party = &federation->parties[i];
        *party = (Party){job.shards[i], fit_size(job.shards[i]), NAN};
        state_add_number(job.state, arena_format(job.arena, "party_%d/train_loss", i + 1), &party->train_loss);
        federation->rows += (double)party->size.training_rows;
    }
    return federation;
}

static int64_t steps_in_turn(const Federation *federation, const Party *party) {
    return federation->job.spec->federated->local_epochs * party->size.steps_per_epoch;
}

/* The first that has not finished this round. At the start of its turn it gets the shared model, as its anchor too. */
static Party *call_party(const Federation *federation) {
    int64_t round = fit_position(federation->job.shared)->epoch;
    Party *party = federation->parties;
    while (fit_position(party->fit)->step == (round + 1) * steps_in_turn(federation, party))
        party++;
    Position *position = fit_position(party->fit);
    if (position->step > round * steps_in_turn(federation, party)) return party;
    fit_copy_weights(party->fit, federation->job.shared);
    fit_end_epoch(party->fit, round);
    position->loss_sum = position->rows = 0;
    return party;
}

/* Weighted by the parties' rows. It is measured from the first party's, so that what none has moved keeps its bits. */
static void average_weights(const Federation *federation) {
    int count = federation->job.shard_count;
    const void *own[MOST_PARTIES];
    for (int i = 0; i < count; i++)
        own[i] = fit_read_weights(federation->parties[i].fit).elements;
    Weights first = fit_read_weights(federation->parties->fit), shared = fit_write_weights(federation->job.shared);
    for (int64_t at = 0; at < shared.count; at++) {
        double origin = element_get(first.type, first.elements, at), shift = 0;
        for (int i = 1; i < count; i++)
            shift += (double)federation->parties[i].size.training_rows * (element_get(first.type, own[i], at) - origin);
        element_set(shared.type, shared.elements, at, origin + shift / federation->rows);
    }
}

static bool blame(const Federation *federation, const Party *party) {
    Error *error = federation->job.error, own = *error;
    *error = (Error){0};
    return error_set(error, own.kind, own.code, "party %d: %s", (int)(party - federation->parties) + 1, own.detail);
}

/* A party trains on the CPU, and so takes one step at a time. */
static bool advance(void *context) {
    const Federation *federation = context;
    Fit *shared = federation->job.shared;
    Party *party = call_party(federation);
    Position *position = fit_position(party->fit), before = *position;
    if (!fit_advance(party->fit)) return blame(federation, party);
    if (position->step % party->size.steps_per_epoch == 0) position->epoch++;
    if (position->step % steps_in_turn(federation, party) == 0) party->train_loss = position->loss_sum / position->rows;
    double rows = position->rows - before.rows;
    fit_count_step(shared, (int64_t)rows, (position->loss_sum - before.loss_sum) / rows, fit_learning_rate(party->fit),
                   false);
    if (fit_position(shared)->step % fit_size(shared).steps_per_epoch == 0) average_weights(federation);
    return true;
}

/* It overwrites the parties' own weights, so it comes only between rounds, or at the end. */
static bool validate(void *context, Metrics *metrics) {
    const Federation *federation = context;
    MetricsMean mean = {0};
    for (Party *party = federation->parties; party < federation->end; party++) {
        if (party->size.validation_rows == 0) continue;
        fit_copy_weights(party->fit, federation->job.shared);
        if (!fit_validate(party->fit, &party->validation)) return false;
        metrics_mean_add(&mean, &party->validation, (double)party->size.validation_rows);
    }
    *metrics = metrics_mean(&mean);
    return true;
}

static json_t *measure_importance(void *context) {
    const Federation *federation = context;
    json_auto_t *lists = json_array();
    for (Party *party = federation->parties; party < federation->end; party++)
        json_array_append_new(lists, fit_measure_importance(party->fit));
    return importance_mean(lists, NULL);
}

/* Of the last round, and the last validation. */
static json_t *describe(void *context) {
    const Federation *federation = context;
    json_t *parties = json_array();
    for (const Party *party = federation->parties; party < federation->end; party++)
        json_array_append_new(
            parties, json_pack("{s:s, s:I, s:I, s:{s:o}, s:o}", "dataset",
                               federation->job.spec->federated->parties.items[party - federation->parties].dataset,
                               "rows", (json_int_t)party->size.training_rows, "validation_rows",
                               (json_int_t)party->size.validation_rows, "train", "loss",
                               json_from_double(party->train_loss), "validation", metrics_to_json(&party->validation)));
    return parties;
}

const Coordinator FEDERATION = {open_federation, advance, validate, measure_importance, describe};
