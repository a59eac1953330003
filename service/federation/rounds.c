/* An epoch of the job is a round. In it each party in turn starts from the shared model and trains its local epochs,
 * with an optimizer whose state it keeps. The new shared model is the mean of theirs. Only weights, counts and metrics
 * pass between them.
 *
 * Whose turn it is follows from the parties' counts of steps, which are in the checkpoint. So a job resumes within a
 * round with no state of its own.
 *
 * Between services, each party runs this with itself as the only party here, and the mean is a sum over them all. */
#include "service/federation/rounds.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"

#include <math.h>

typedef struct {
    Fit *fit;
    FitSize size;
    double train_loss; /* over the local epochs of its last turn */
} Party;

typedef struct {
    ShardedJob job;
    Party *parties, *end;
    Metrics *validations; /* by party: of the shared model */
} Federation;

static void *open_federation(ShardedJob job) {
    Federation *federation = ARENA_NEW(job.arena, Federation);
    *federation = (Federation){job, arena_alloc(job.arena, (size_t)job.shard_count, sizeof(Party))};
    federation->end = federation->parties + job.shard_count;
    federation->validations = arena_alloc(job.arena, (size_t)job.shard_count, sizeof(Metrics));
    for (int i = 0; i < job.shard_count; i++) {
        Party *party = &federation->parties[i];
        *party = (Party){job.shards[i], fit_size(job.shards[i]), NAN};
        state_add_number(job.state, arena_format(job.arena, "party_%d/train_loss", i + 1), &party->train_loss);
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
        element_set(shared.type, shared.elements, at, origin + shift / (double)federation->job.training_rows);
    }
}

static bool blame(const Federation *federation, const Party *party) {
    Error *error = federation->job.error, own = *error;
    *error = (Error){0};
    return error_set(error, own.kind, own.code, "party %d: %s", (int)(party - federation->parties) + 1, own.detail);
}

/* A party trains on the CPU, and so takes one step at a time. */
static bool take_step(const Federation *federation, Party *party) {
    Position *position = fit_position(party->fit);
    if (!fit_advance(party->fit)) return false;
    if (position->step % party->size.steps_per_epoch == 0) position->epoch++;
    if (position->step % steps_in_turn(federation, party) == 0) party->train_loss = position->loss_sum / position->rows;
    return true;
}

/* Writes the party's move from the shared model, times its share of the rows, and the length of that in each variable.
 */
static void measure_moves(const ShardedJob *job, const Party *party, double share, double *moves, double *lengths) {
    Weights own = fit_read_weights(party->fit), shared = fit_read_weights(job->shared);
    for (int i = 0; i < fit_variable_count(job->shared); i++) {
        WeightRange range = fit_variable_range(job->shared, i);
        double squares = 0;
        for (int64_t at = range.first; at < range.end; at++) {
            moves[at] =
                share * (element_get(own.type, own.elements, at) - element_get(shared.type, shared.elements, at));
            squares += moves[at] * moves[at];
        }
        lengths[i] = sqrt(squares);
    }
}

/* The sum of the parties' lengths bounds every number of a variable's move, and shows no one party's largest. So it is
 * the unit of that variable's fixed point. */
static bool add_up_moves(const ShardedJob *job, double *moves, const double *lengths) {
    static const double LEAST_UNIT = 1e-30; /* beyond the rounding of that sum */
    /* With a longer move, as of the variance of an unscaled input, coarse words would lose the small ones beside it. */
    static const double MOST_COARSE_UNIT = 64;
    Weights shared = fit_write_weights(job->shared);
    bool is_coarse = shared.type == ELEMENT_FLOAT32;
    for (int i = 0; i < fit_variable_count(job->shared); i++) {
        WeightRange range = fit_variable_range(job->shared, i);
        is_coarse &= lengths[i] <= MOST_COARSE_UNIT;
        double factor = 1 / (lengths[i] + LEAST_UNIT);
        for (int64_t at = range.first; at < range.end; at++)
            moves[at] *= factor;
    }
    if (!isnan(lengths[0]))
        job->remote->sum(job->remote->context, (RemoteSum){"updates", moves, shared.count, 1, is_coarse});
    if (isnan(moves[0]))
        error_set(job->error, ERROR_INVALID, "diverged",
                  "training diverged: some party's loss or weights are too large to sum; lower the learning rate");
    for (int i = 0; i < fit_variable_count(job->shared) && !error_is_set(job->error); i++) {
        WeightRange range = fit_variable_range(job->shared, i);
        double unit = lengths[i] + LEAST_UNIT;
        for (int64_t at = range.first; at < range.end; at++)
            element_set(shared.type, shared.elements, at,
                        element_get(shared.type, shared.elements, at) + unit * moves[at]);
    }
    return !error_is_set(job->error);
}

static bool average_with_remote_parties(const Federation *federation, const Party *party) {
    enum { LOSS, RATE, LENGTHS };
    const ShardedJob *job = &federation->job;
    int64_t count = LENGTHS + fit_variable_count(job->shared);
    SCOPED double *sums = memory_alloc((size_t)count, sizeof *sums);
    SCOPED double *moves = memory_try_alloc(fit_read_weights(job->shared).count, sizeof *moves, job->error);
    if (!moves) return false;
    double share = (double)party->size.training_rows / (double)job->training_rows;
    sums[LOSS] = share * party->train_loss;
    sums[RATE] = share * fit_learning_rate(party->fit);
    measure_moves(job, party, share, moves, sums + LENGTHS);
    remote_sum(job->remote, ROUND_SUBJECT, sums, count);
    if (!add_up_moves(job, moves, sums + LENGTHS)) return false;
    fit_count_step(job->shared, job->training_rows, sums[LOSS], sums[RATE], false);
    return true;
}

static bool take_round(const Federation *federation, Party *party) {
    for (int64_t step = 0; step < steps_in_turn(federation, party); step++)
        if (!take_step(federation, party)) return false;
    return average_with_remote_parties(federation, party);
}

static bool advance(void *context) {
    const Federation *federation = context;
    Fit *shared = federation->job.shared;
    Party *party = call_party(federation);
    if (federation->job.remote) return take_round(federation, party);
    Position *position = fit_position(party->fit), before = *position;
    if (!take_step(federation, party)) return blame(federation, party);
    double rows = position->rows - before.rows;
    fit_count_step(shared, (int64_t)rows, (position->loss_sum - before.loss_sum) / rows, fit_learning_rate(party->fit),
                   false);
    if (fit_position(shared)->step % fit_size(shared).steps_per_epoch == 0) average_weights(federation);
    return true;
}

/* It overwrites the parties' own weights, so it comes only between rounds, or at the end. */
static bool validate(void *context, Metrics *metrics) {
    const Federation *federation = context;
    const ShardedJob *job = &federation->job;
    return fit_validate_on_shards(job->shared, job->shards, metrics, job->remote ? NULL : federation->validations);
}

/* The mean over the parties that have enough rows to measure it. */
static json_t *pool_importance(const ShardedJob *job, const json_t *own) {
    SCOPED_ARENA arena = {0};
    Names features = job->spec->features;
    NameMap places = names_index(features, &arena);
    double *sums = arena_alloc(&arena, (size_t)features.count + 1, sizeof *sums), *parties = sums + features.count;
    for (size_t i = 0; i < json_array_size(own); i++) {
        const json_t *entry = json_array_get(own, i);
        sums[name_map_find(&places, json_text_at(entry, "column"))] = json_number_at(entry, "importance");
    }
    *parties = own != NULL;
    remote_sum(job->remote, "scores", sums, features.count + 1);
    json_t *list = *parties > 0 ? json_array() : NULL;
    for (int64_t i = 0; list && i < features.count; i++)
        json_array_append_new(list,
                              json_pack("{s:s, s:f}", "column", features.items[i], "importance", sums[i] / *parties));
    return list;
}

static json_t *measure_importance(void *context) {
    const Federation *federation = context;
    json_auto_t *lists = json_array();
    for (Party *party = federation->parties; party < federation->end; party++)
        json_array_append_new(lists, fit_measure_importance(party->fit));
    if (!federation->job.remote) return importance_mean(lists, NULL);
    json_auto_t *pooled = json_pack("[o*]", pool_importance(&federation->job, json_array_get(lists, 0)));
    return importance_mean(pooled, NULL);
}

/* Of the last round, and the last validation. Between services, a party's own figures stay with it. */
static json_t *describe(void *context) {
    const Federation *federation = context;
    if (federation->job.remote) return NULL;
    json_t *parties = json_array();
    for (const Party *party = federation->parties; party < federation->end; party++)
        json_array_append_new(
            parties,
            json_pack("{s:s, s:I, s:I, s:{s:o}, s:o}", "dataset",
                      federation->job.spec->federated->parties.items[party - federation->parties].dataset, "rows",
                      (json_int_t)party->size.training_rows, "validation_rows", (json_int_t)party->size.validation_rows,
                      "train", "loss", json_from_double(party->train_loss), "validation",
                      metrics_to_json(&federation->validations[party - federation->parties])));
    return parties;
}

const Coordinator FEDERATION = {open_federation, advance, validate, measure_importance, describe};
