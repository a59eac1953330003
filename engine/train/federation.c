#include "engine/train/federation.h"

#include "engine/base/memory.h"
#include "engine/train/baseline.h"
#include "engine/train/importance.h"

#include <math.h>

typedef struct {
    Trainer trainer;
    double train_loss;  /* over the local epochs of its last turn */
    json_t *validation; /* of the shared model */
} Party;

struct Federation {
    int64_t local_epochs;
    double rows;
    Party *parties, *end;
};

static double training_rows(const Party *party) {
    return (double)party->trainer.setup->training_rows.count;
}

/* A running mean of metrics, in which each party counts by its rows. One that cannot give a metric has no say in it. */
static void add_metrics(json_t *sums, json_t *metrics, double rows) {
    const char *name;
    json_t *value;
    json_object_foreach (metrics, name, value) {
        const json_t *old = json_object_get(sums, name);
        double weight = json_is_number(value) ? rows : 0, number = json_number_value(value);
        double sum = weight * (text_equals(name, "rmse") ? number * number : number);
        json_object_set_new(sums, name,
                            json_pack("[o, f]", json_from_double(json_number_value(json_array_get(old, 0)) + sum),
                                      json_number_value(json_array_get(old, 1)) + weight));
    }
}

static json_t *mean_metrics(json_t *sums) {
    json_t *metrics = json_object(), *pair;
    const char *name;
    json_object_foreach (sums, name, pair) {
        const json_t *sum = json_array_get(pair, 0);
        double mean = json_is_number(sum) ? json_number_value(sum) / json_number_value(json_array_get(pair, 1)) : NAN;
        json_object_set_new(metrics, name, json_from_double(text_equals(name, "rmse") ? sqrt(mean) : mean));
    }
    return metrics;
}

/* Adds a party's share of each class, or its mean label and exposure, to rows that stand for all the parties'. */
static void add_label_totals(const Setup *party, int64_t place, Labels *totals) {
    const Labels *labels = &party->table.labels;
    RowSet rows = party->training_rows;
    int64_t width = party->target.width;
    double weight = 0, exposure = 0;
    for (int64_t i = 0; i < rows.count; i++)
        weight += labels->weights ? labels->weights[row_set_at(rows, i)] : 1;
    for (int64_t i = 0; weight > 0 && i < rows.count; i++) {
        int64_t row = row_set_at(rows, i);
        double share = (labels->weights ? labels->weights[row] : 1) / weight;
        totals->weights[party->target.classes ? (int64_t)labels->values[row] : place] += share * (double)rows.count;
        for (int64_t k = 0; !party->target.classes && k < width; k++)
            totals->values[place * width + k] += share * labels->values[row * width + k];
        if (labels->offsets) exposure += share * exp(labels->offsets[row]);
    }
    if (exposure > 0) totals->offsets[place] = log(exposure);
}

/* The one constant that suits all the parties together, scored as the model will be. */
static json_t *score_baseline(const Setup *setup, Error *error) {
    const Target *target = &setup->target;
    RowSet all = {.count = target->classes ? target->class_count : setup->party_count};
    Arena arena = {0};
    Labels totals = {arena_alloc(&arena, (size_t)(all.count * target->width), sizeof(double)),
                     arena_alloc(&arena, (size_t)all.count, sizeof(double)),
                     arena_alloc(&arena, (size_t)all.count, sizeof(double))};
    for (int64_t index = 0; index < target->class_count; index++)
        totals.values[index] = (double)index;
    for (int i = 0; i < setup->party_count; i++)
        add_label_totals(&setup->parties[i], i, &totals);
    json_auto_t *sums = json_object();
    for (int i = 0; i < (setup->other_table.dataset ? 1 : setup->party_count); i++) {
        const Setup *scorer = setup->other_table.dataset ? setup : &setup->parties[i];
        RowSet rows = setup->validation_rows.count ? scorer->validation_rows : scorer->training_rows;
        json_auto_t *metrics = baseline_score(setup, &totals, all, scorer->validation_table, rows, error);
        add_metrics(sums, metrics, (double)rows.count);
    }
    arena_free(&arena);
    return mean_metrics(sums);
}

static void join_state(Party *party, int number, State *state) {
    const State *own = &party->trainer.state;
    for (const StateEntry *entry = own->entries; entry < own->entries + own->count; entry++) {
        StateEntry renamed = *entry;
        renamed.name = arena_format(&state->arena, "party_%d/%s", number, entry->name);
        *ARENA_PUSH(&state->arena, state->entries, state->count) = renamed;
    }
    state_add_number(state, arena_format(&state->arena, "party_%d/train_loss", number), &party->train_loss);
}

bool federation_open(Trainer *job) {
    Setup *setup = job->setup;
    Federation *federation = job->federation = memory_alloc(1, sizeof *federation);
    federation->local_epochs = json_integer_at(setup_section(setup, "federated"), "local_epochs");
    federation->parties = federation->end = memory_alloc((size_t)setup->party_count, sizeof(Party));
    for (int i = 0; i < setup->party_count; i++) {
        Party *party = federation->end++;
        party->train_loss = NAN;
        if (!trainer_open(&party->trainer, &setup->parties[i], NULL, NULL, job->error)) return false;
        join_state(party, i + 1, &job->state);
        federation->rows += training_rows(party);
    }
    job->statistics = federation->parties[setup->largest_party].trainer.statistics;
    job->baseline = score_baseline(setup, job->error);
    return !error_is_set(job->error);
}

void federation_close(Trainer *job) {
    Federation *federation = job->federation;
    if (!federation) return;
    for (Party *party = federation->parties; party < federation->end; party++) {
        trainer_close(&party->trainer);
        json_decref(party->validation);
    }
    job->statistics = NULL;
    free(federation->parties);
    free(federation);
}

static void send_shared_model(const Trainer *job, Party *party) {
    flat_copy(party->trainer.learner.variables, job->learner.variables);
}

/* Measured from the first party's, so that what no party has moved keeps its bits. */
static void average_variables(const Trainer *job) {
    const Federation *federation = job->federation;
    const VariableTable *table = job->learner.table;
    const void *firsts = flat_read(federation->parties->trainer.learner.variables);
    void *shared = flat_write(job->learner.variables);
    for (int64_t i = 0; i < table->size; i++) {
        double first = element_get(table->type, firsts, i), shift = 0;
        for (const Party *party = federation->parties + 1; party < federation->end; party++)
            shift += training_rows(party) *
                     (element_get(table->type, flat_read(party->trainer.learner.variables), i) - first);
        element_set(table->type, shared, i, first + shift / federation->rows);
    }
}

static int64_t steps_in_turn(const Federation *federation, const Party *party) {
    return federation->local_epochs * party->trainer.setup->steps_per_epoch;
}

/* The first that has not finished this round. At the start of its turn it gets the shared model, as its anchor too. */
static Party *call_party(Trainer *job) {
    Federation *federation = job->federation;
    int64_t round = job->position.epoch;
    Party *party = federation->parties;
    while (party->trainer.position.step == (round + 1) * steps_in_turn(federation, party))
        party++;
    bool begins_turn = party->trainer.position.step == round * steps_in_turn(federation, party);
    if (begins_turn) {
        send_shared_model(job, party);
        optimizer_end_epoch(party->trainer.optimizer, round);
        party->trainer.position.loss_sum = party->trainer.position.rows = 0;
    }
    return party;
}

static bool blame(const Trainer *job, const Party *party) {
    Error own = *job->error;
    *job->error = (Error){0};
    return error_set(job->error, own.kind, own.code, "party %d: %s", (int)(party - job->federation->parties) + 1,
                     own.detail);
}

bool federation_step(Trainer *job) {
    Party *party = call_party(job);
    Position *position = &party->trainer.position, before = *position;
    if (!trainer_advance(&party->trainer)) return blame(job, party);
    if (position->step % party->trainer.setup->steps_per_epoch == 0) position->epoch++;
    if (position->step % steps_in_turn(job->federation, party) == 0)
        party->train_loss = position->loss_sum / position->rows;
    double rows = position->rows - before.rows;
    job->learning_rate = party->trainer.learning_rate;
    trainer_count_step(job, (int64_t)rows, (position->loss_sum - before.loss_sum) / rows, false);
    if (job->position.step % job->setup->steps_per_epoch == 0) average_variables(job);
    return true;
}

/* Only between rounds, or at the end: it overwrites the parties' own variables. */
json_t *federation_validate(Trainer *job) {
    json_auto_t *sums = json_object();
    for (Party *party = job->federation->parties; party < job->federation->end; party++) {
        int64_t rows = party->trainer.setup->validation_rows.count;
        if (rows == 0) continue;
        send_shared_model(job, party);
        json_decref(party->validation);
        if (!(party->validation = trainer_validate(&party->trainer, NULL))) return NULL;
        add_metrics(sums, party->validation, (double)rows);
    }
    return mean_metrics(sums);
}

json_t *federation_measure_importance(Trainer *job) {
    json_auto_t *lists = json_array();
    for (Party *party = job->federation->parties; party < job->federation->end; party++)
        json_array_append_new(lists, importance_measure(&party->trainer.learner, party->trainer.position.step));
    return importance_mean(&job->setup->design.features, lists);
}

json_t *federation_describe(const Trainer *job) {
    const Federation *federation = job->federation;
    const json_t *ids = json_object_get(setup_section(job->setup, "federated"), "parties");
    json_t *parties = federation ? json_array() : NULL;
    for (size_t i = 0; federation && i < json_array_size(ids); i++) {
        const Party *party = &federation->parties[i];
        const Setup *setup = party->trainer.setup;
        json_array_append_new(parties, json_pack("{s:O, s:I, s:I, s:{s:o}, s:O?}", "dataset", json_array_get(ids, i),
                                                 "rows", (json_int_t)setup->training_rows.count, "validation_rows",
                                                 (json_int_t)setup->validation_rows.count, "train", "loss",
                                                 json_from_double(party->train_loss), "validation", party->validation));
    }
    return parties;
}
