/* A party's passes: from encrypted residuals to its gradient, and from that to a direction and its scores. */
#include "engine/base/json.h"
#include "engine/base/vectors.h"
#include "engine/crypto/hex.h"
#include "engine/crypto/inner_products.h"
#include "service/federation/repeats.h"
#include "service/federation/vertical/directions.h"
#include "service/federation/vertical/party.h"
#include "service/federation/vertical/party_inputs.h"

/* For its gradient, an input is rounded to this share of its root mean square. That only bends the directions a little:
 * their scores are exact, and so the optimum is. */
static const double INPUT_UNIT = 0x1p-12;
/* Keeps a direction finite where inputs repeat one another. */
static const double LEAST_RELATIVE_PENALTY = 1e-6;

static const char BEGIN_SUBJECT[] = "its number of passes", PASS_SUBJECT[] = "a masked gradient";

typedef struct PartyTraining {
    Arena arena;
    const PaillierKey *key;
    /* The keys are in the coordinator's order, and those that train come first. */
    int64_t key_count, training_count;
    int32_t *rows;   /* by key, in the dataset */
    int32_t *places; /* by training key, among the inputs' training rows */
    PartyInputs inputs;
    InnerColumns rounded;
    double *units; /* by input */
    Directions directions;
    int64_t most_passes;
    Ciphertext *residuals;
    int64_t received; /* of those, in this pass */
    InnerWord *masks;
} PartyTraining;

static void release_training(void *own) {
    PartyTraining *training = ((VerticalParty *)own)->training;
    if (training) arena_free(&training->arena);
    free(training);
}

/* Lists the training rows in the dataset's order, which no secret has shuffled, and so is the same in every job. */
static bool place_keys(const VerticalParty *own, const int32_t *positions, RowSet *listed, Error *error) {
    PartyTraining *training = own->training;
    SCOPED int32_t *key_numbers = memory_try_alloc(own->dataset->rows, sizeof *key_numbers, error); /* from 1 */
    int32_t *list = arena_try_alloc(&training->arena, training->training_count, sizeof *list, error);
    training->rows = arena_try_alloc(&training->arena, training->key_count, sizeof(int32_t), error);
    training->places = arena_try_alloc(&training->arena, training->training_count, sizeof(int32_t), error);
    if (error_is_set(error)) return false;
    for (int32_t key = 0; key < training->key_count; key++) {
        int32_t row = training->rows[key] = own->rows[positions[key]];
        if (key_numbers[row]) return message_refuse(error, "it has a position twice");
        key_numbers[row] = key + 1;
    }
    *listed = (RowSet){list};
    for (int32_t row = 0; row < own->dataset->rows; row++) {
        if (key_numbers[row] == 0 || key_numbers[row] > training->training_count) continue;
        training->places[key_numbers[row] - 1] = (int32_t)listed->count;
        list[listed->count++] = row;
    }
    return true;
}

static bool round_inputs(PartyTraining *training, Error *error) {
    const Input *inputs = training->inputs.training.items;
    int64_t count = training->inputs.all.count;
    int64_t *starts = arena_alloc(&training->arena, (size_t)count + 1, sizeof *starts);
    for (int64_t k = 0; k < count; k++)
        starts[k + 1] = starts[k] + inputs[k].count;
    InnerEntry *entries = arena_try_alloc(&training->arena, starts[count], sizeof *entries, error);
    SCOPED int32_t *keys = memory_try_alloc(training->training_count, sizeof *keys, error);
    if (!entries || !keys) return false;
    for (int32_t key = 0; key < training->training_count; key++)
        keys[training->places[key]] = key;
    training->rounded = (InnerColumns){training->training_count, count, starts, entries};
    training->units = arena_alloc(&training->arena, (size_t)count, sizeof *training->units);
    for (int64_t k = 0; k < count; k++) {
        const Input *input = &inputs[k];
        double squares = vector_dot(input->values, input->values, input->count);
        training->units[k] = INPUT_UNIT * sqrt(squares / (double)input->count);
        for (int64_t i = 0; i < input->count; i++)
            *entries++ = (InnerEntry){keys[input->rows[i]], (int32_t)rint(input->values[i] / training->units[k])};
    }
    return true;
}

static bool open_training(Party *party, const Message *message, Error *error) {
    VerticalParty *own = party->own;
    PartyTraining *training = own->training;
    Arena *arena = &training->arena;
    PaillierPublic modulus;
    training->training_count = json_integer_at(message->fields, "training");
    training->most_passes = size_min(VERTICAL_MOST_PASSES, json_integer_at(party->share, "max_epochs"));
    if ((training->key_count = party_count_positions(own, message, error)) < 0) return false;
    if (training->training_count < 1 || training->training_count > training->key_count ||
        !hex_from_json(json_object_get(message->fields, "modulus"), &modulus, sizeof modulus))
        return message_refuse(error, "it lacks its training keys or its modulus");
    RowSet rows = {0};
    if (!(training->key = paillier_open_public(&modulus, arena, error)) ||
        !place_keys(own, message->payload, &rows, error) ||
        !party_inputs_open(&training->inputs, own->dataset, own->columns, rows, party->environment.memory_limit, arena,
                           error) ||
        !round_inputs(training, error))
        return false;
    training->masks = arena_alloc(arena, (size_t)training->rounded.count, sizeof *training->masks);
    training->residuals = arena_try_alloc(arena, inner_ciphertext_count(rows.count), sizeof(Ciphertext), error);
    return training->residuals &&
           directions_open(&training->directions, party->folder, rows, training->rounded.count, arena, error);
}

bool party_begin(Party *party, const Message *message, Error *error) {
    VerticalParty *own = party->own;
    if (!own) return party_reply_as_new(party, error);
    if (!own->dataset) return message_refuse(error, "this session only predicts");
    if (!repeats_allow_start(repeats_count(party, BEGIN_SUBJECT), error)) return false;
    if (!own->training) arena_defer(&party->arena, release_training, own);
    release_training(own);
    PartyTraining *training = own->training = memory_alloc(1, sizeof *training);
    if (!open_training(party, message, error)) return false;
    bool has_levels = false;
    for (int64_t k = 0; k < training->inputs.all.count; k++)
        has_levels |= training->inputs.all.items[k].rows != NULL;
    json_t *fields = json_pack("{s:I, s:I, s:b}", "passes", (json_int_t)training->directions.count, "most_passes",
                               (json_int_t)training->most_passes, "has_levels", has_levels);
    return party_reply(party, BEGIN_SUBJECT, (Message){fields}, error);
}

/* NULL in a process that has not seen `begin`. */
static PartyTraining *training_of(const Party *party) {
    return party->own ? ((VerticalParty *)party->own)->training : NULL;
}

static bool has_all_residuals(const PartyTraining *training) {
    return training->received == inner_ciphertext_count(training->training_count);
}

bool party_take_residuals(Party *party, const Message *message, Error *error) {
    PartyTraining *training = training_of(party);
    if (!training) return party_reply_as_new(party, error);
    if (training->directions.count >= training->most_passes)
        return error_set(error, ERROR_INVALID, "not_shared", "its share allows %lld pass(es) over its rows",
                         (long long)training->most_passes);
    if (!repeats_allow_pass(party, repeats_count(party, PASS_SUBJECT), error)) return false;
    if (json_integer_at(message->fields, "first") != training->received)
        return message_refuse(error, "its residuals are out of turn");
    int64_t lacking = inner_ciphertext_count(training->training_count) - training->received;
    int64_t count =
        payload_count(message, sizeof(Ciphertext), 1, size_min(lacking, VERTICAL_MESSAGE_CIPHERTEXTS), error);
    if (count < 0) return false;
    memcpy(training->residuals + training->received, message->payload, message->length);
    training->received += count;
    if (!has_all_residuals(training)) return party_reply(party, "a receipt", (Message){json_object()}, error);
    size_t inputs = (size_t)training->rounded.count;
    SCOPED Ciphertext *products = memory_alloc(inputs, sizeof *products);
    return inner_multiply(training->key, training->residuals, training->rounded, products, training->masks,
                          ((VerticalParty *)party->own)->team, error) &&
           party_reply(party, PASS_SUBJECT, (Message){json_object(), products, inputs * sizeof *products}, error);
}

/* A training key's score is that of its clipped inputs, like its part in the gradient. */
static bool reply_with_scores(Party *party, int64_t pass, Error *error) {
    const PartyTraining *training = training_of(party);
    const double *direction = direction_at(&training->directions, pass);
    Inputs clipped = training->inputs.training;
    clipped.count--; /* the intercept is the coordinator's */
    SCOPED double *by_row = memory_try_alloc(training->inputs.all.rows, sizeof *by_row, error);
    SCOPED double *scores = memory_try_alloc(training->key_count, sizeof *scores, error);
    if (!by_row || !scores) return false;
    inputs_multiply(&clipped, direction, by_row);
    for (int64_t key = 0; key < training->training_count; key++)
        scores[key] = by_row[training->places[key]];
    party_inputs_score(&training->inputs, direction, by_row);
    for (int64_t key = training->training_count; key < training->key_count; key++)
        scores[key] = by_row[training->rows[key]];
    json_t *fields = json_pack("{s:b}", "has_more", directions_leave_more(&training->directions, pass + 1));
    return party_reply(party, "scores of the shared rows",
                       (Message){fields, scores, (size_t)training->key_count * sizeof *scores}, error);
}

/* Newton's step, if all rows had the mean curvature. The intercept takes part, which centres the inputs. */
static bool add_direction(PartyTraining *training, const double *gradient, double penalty, double curvature,
                          Error *error) {
    const Inputs *inputs = &training->inputs.training;
    SCOPED double *step = memory_alloc((size_t)inputs->count, sizeof *step);
    SCOPED double *weights = memory_try_alloc(inputs->rows, sizeof *weights, error);
    if (!weights) return false;
    for (int64_t row = 0; row < inputs->rows; row++)
        weights[row] = curvature / (double)inputs->rows;
    for (int64_t k = 0; k < training->rounded.count; k++)
        inputs->items[k].penalty = fmax(penalty, LEAST_RELATIVE_PENALTY * curvature);
    inputs_solve(inputs, weights, gradient, step);
    return directions_add(&training->directions, step, error);
}

bool party_take_gradient(Party *party, const Message *message, Error *error) {
    PartyTraining *training = training_of(party);
    if (!training) return party_reply_as_new(party, error);
    if (!has_all_residuals(training)) return message_refuse(error, "its gradient is out of turn");
    training->received = 0;
    int64_t inputs = training->rounded.count, pass = training->directions.count;
    int64_t words = inputs * (int64_t)(sizeof(InnerWord) / sizeof(double)) + pass;
    double unit = json_number_at(message->fields, "unit"), penalty = json_number_at(message->fields, "penalty");
    double curvature = json_number_at(message->fields, "curvature");
    if (payload_count(message, sizeof(double), words, words, error) < 0) return false;
    const InnerWord *masked = message->payload;
    const double *steps = (const double *)(masked + inputs);
    SCOPED double *gradient = memory_alloc((size_t)inputs + 1, sizeof *gradient);
    SCOPED double *coefficients = memory_alloc((size_t)inputs, sizeof *coefficients);
    if (!payload_check_numbers((double[]){unit, penalty, curvature}, 3, error) ||
        !payload_check_numbers(steps, pass, error) || !inner_unmask(masked, training->masks, inputs, gradient, error))
        return false;
    directions_combine(&training->directions, steps, pass, coefficients);
    for (int64_t k = 0; k < inputs; k++)
        gradient[k] = gradient[k] * unit * training->units[k] + penalty * coefficients[k];
    return add_direction(training, gradient, penalty, curvature, error) && reply_with_scores(party, pass, error);
}

bool party_replay(Party *party, const Message *message, Error *error) {
    const PartyTraining *training = training_of(party);
    if (!training) return party_reply_as_new(party, error);
    int64_t pass = json_integer_at(message->fields, "pass");
    if (pass < 0 || pass >= training->directions.count) return message_refuse(error, "there has been no such pass");
    return reply_with_scores(party, pass, error);
}

bool party_finish(Party *party, const Message *message, Error *error) {
    const VerticalParty *own = party->own;
    const PartyTraining *training = training_of(party);
    if (!training) return party_reply_as_new(party, error);
    int64_t passes = payload_count(message, sizeof(double), 0, training->directions.count, error);
    if (passes < 0 || !payload_check_numbers(message->payload, passes, error)) return false;
    SCOPED double *coefficients = memory_alloc((size_t)training->rounded.count, sizeof *coefficients);
    SCOPED double *by_row = memory_try_alloc(own->dataset->rows, sizeof *by_row, error);
    SCOPED double *scores = memory_try_alloc(own->key_count, sizeof *scores, error);
    if (!by_row || !scores) return false;
    directions_combine(&training->directions, message->payload, passes, coefficients);
    party_inputs_score(&training->inputs, coefficients, by_row);
    for (int64_t position = 0; position < own->key_count; position++)
        scores[position] = by_row[own->rows[position]];
    json_t *record = json_copy((json_t *)party->record);
    json_object_update_new(record, json_pack("{s:o, s:o, s:o}", "tags",
                                             hex_to_json(own->tags, (size_t)own->key_count * sizeof(PsiTag)), "scores",
                                             hex_to_json(scores, (size_t)own->key_count * sizeof *scores),
                                             "coefficients", party_inputs_describe(&training->inputs, coefficients)));
    party_keep(party, record);
    return party_reply(party, "a receipt", (Message){json_object()}, error);
}
