#include "service/federation/vertical/passes.h"

#include "engine/base/json.h"
#include "engine/base/vectors.h"
#include "engine/crypto/hex.h"
#include "engine/crypto/inner_products.h"

/* Residuals are rounded to 2 to minus this power of their root mean square. None is more than the root of their number
 * times that, and so all fit. */
enum { RESIDUAL_BITS = 28 };
_Static_assert(RESIDUAL_BITS + (INNER_ROW_BITS + 1) / 2 < INNER_VECTOR_BITS && VERTICAL_MOST_KEYS < 1 << INNER_ROW_BITS,
               "the residuals fit");
/* Without it, scores that are only rounding could get any coefficient. */
static const double LEAST_PENALTY = 1e-12;

/* One message to each party, and their replies. */
typedef struct {
    Links *links;
    int count;
    Message *messages, *replies;
    Arena *arena;
} Exchange;

static Exchange exchange_in(const Passes *passes, Arena *arena) {
    int count = passes->intersection->party_count;
    return (Exchange){passes->intersection->links, count, arena_alloc(arena, (size_t)count, sizeof(Message)),
                      arena_alloc(arena, (size_t)count, sizeof(Message)), arena};
}

static bool exchange_run(const Exchange *exchange, Error *error) {
    return parties_exchange(exchange->links, exchange->messages, exchange->replies, exchange->arena, error);
}

/* A row with no weight has no residual, and so must not count among the ten behind a gradient. */
static KeyList list_keys(const Passes *passes) {
    uint8_t *uses = intersection_new_uses(passes->intersection);
    for (int64_t row = 0; row < passes->regression->inputs.rows; row++) {
        uint8_t *use = &uses[passes->shared_keys[row]];
        if (*use != KEY_TRAINED) *use = passes->regression->weights[row] > 0 ? KEY_TRAINED : KEY_SCORED;
    }
    return intersection_list(passes->intersection, uses);
}

/* A level that few rows have needs a penalty wherever it is, as in any linear job. */
static void set_penalties(const Passes *passes, bool party_has_levels) {
    Regression *regression = passes->regression;
    if (party_has_levels && !passes->has_given_penalty) regression->l2 = 1 / (double)regression->training.count;
    for (int64_t k = 0; k < regression->intercept; k++)
        regression->inputs.items[k].penalty = regression->l2;
}

bool passes_begin(Passes *passes, Error *error) {
    Arena *arena = passes->intersection->arena;
    PaillierSecret secret = paillier_generate();
    if (!(passes->key = paillier_open_secret(&secret, arena, error))) return false;
    PaillierPublic modulus = paillier_public(passes->key);
    passes->keys = list_keys(passes);
    Exchange exchange = exchange_in(passes, arena);
    json_auto_t *request =
        json_pack("{s:s, s:o, s:I}", "type", "begin", "modulus", hex_to_json(&modulus, sizeof modulus), "training",
                  (json_int_t)passes->keys.training_count);
    for (int i = 0; i < exchange.count; i++)
        exchange.messages[i] =
            (Message){request, passes->keys.positions[i], (size_t)passes->keys.count * sizeof(int32_t)};
    if (!exchange_run(&exchange, error)) return false;
    passes->parties = arena_alloc(arena, (size_t)exchange.count, sizeof *passes->parties);
    bool has_levels = false;
    for (int i = 0; i < exchange.count; i++) {
        const json_t *fields = exchange.replies[i].fields;
        passes->parties[i] = (PartyPasses){json_integer_at(fields, "passes"), .has_more = true};
        passes->most_passes = size_min(passes->most_passes, size_max(1, json_integer_at(fields, "most_passes")));
        has_levels |= json_flag_at(fields, "has_levels");
    }
    set_penalties(passes, has_levels);
    regression_solve(passes->regression);
    return true;
}

bool passes_have_more(const Passes *passes) {
    for (int i = 0; i < passes->intersection->party_count; i++)
        if (passes->parties[i].has_more) return true;
    return false;
}

static bool needs_gradient(const PartyPasses *party) {
    return party->has_more && party->passes >= party->saved_passes;
}

static int32_t place_of_row(const Passes *passes, int64_t row) {
    return passes->keys.places[passes->shared_keys[row]];
}

/* The rows of one key are summed, so a party does not learn how many there are. The unit is a power of two, and so
 * shows little of the residuals' size. */
static int64_t *round_residuals(const Passes *passes, double *unit, Arena *arena, Error *error) {
    const Regression *regression = passes->regression;
    int64_t count = passes->keys.training_count;
    SCOPED double *sums = memory_try_alloc(passes->keys.count, sizeof *sums, error);
    int64_t *rounded = arena_try_alloc(arena, count, sizeof *rounded, error);
    if (!sums || !rounded) return NULL;
    for (int64_t row = 0; row < regression->training.count; row++)
        sums[place_of_row(passes, row)] += regression->residuals[row];
    /* In the rows' order, as that of the keys is another in each job. A key counts once for each of its rows. */
    double squares = 0;
    for (int64_t row = 0; row < regression->training.count; row++)
        squares += sums[place_of_row(passes, row)] * sums[place_of_row(passes, row)];
    if (!isfinite(squares)) {
        error_set(error, ERROR_INVALID, "diverged", "the residuals overflow; let preprocessing.scale be \"auto\"");
        return NULL;
    }
    int exponent;
    frexp(fmax(1e-100, sqrt(squares / (double)count)), &exponent);
    *unit = ldexp(1, exponent - RESIDUAL_BITS);
    for (int64_t key = 0; key < count; key++)
        rounded[key] = llrint(sums[key] / *unit);
    return rounded;
}

/* Leaves the masked gradients in the replies. */
static bool send_residuals(const Passes *passes, const Exchange *exchange, double *unit, Error *error) {
    enum { MESSAGE_ROWS = VERTICAL_MESSAGE_CIPHERTEXTS * INNER_ROWS_PER_CIPHERTEXT };
    const int64_t *residuals = round_residuals(passes, unit, exchange->arena, error);
    if (!residuals) return false;
    Ciphertext *ciphertexts = arena_alloc(exchange->arena, VERTICAL_MESSAGE_CIPHERTEXTS, sizeof *ciphertexts);
    for (int64_t first = 0; first < passes->keys.training_count; first += MESSAGE_ROWS) {
        if (!passes->may_go_on(passes->context)) return false;
        int64_t rows = size_min(MESSAGE_ROWS, passes->keys.training_count - first);
        inner_encrypt(passes->key, residuals + first, rows, ciphertexts, passes->intersection->team);
        json_auto_t *fields =
            json_pack("{s:s, s:I}", "type", "residuals", "first", (json_int_t)inner_ciphertext_count(first));
        Message message = {fields, ciphertexts, (size_t)inner_ciphertext_count(rows) * sizeof *ciphertexts};
        for (int i = 0; i < exchange->count; i++)
            if (needs_gradient(&passes->parties[i])) exchange->messages[i] = message;
        if (!exchange_run(exchange, error)) return false;
    }
    return true;
}

static void write_steps(const Passes *passes, const PartyPasses *party, double *steps) {
    for (int64_t pass = 0; pass < party->passes; pass++)
        steps[pass] = passes->regression->coefficients[party->inputs[pass]];
}

/* From a party's masked gradient to the message that gives it back. */
static bool decrypt_gradient(const Passes *passes, const Exchange *exchange, int party, double unit, Error *error) {
    const Message *reply = &exchange->replies[party];
    const Regression *regression = passes->regression;
    int64_t inputs = payload_count(reply, sizeof(Ciphertext), 1, VERTICAL_MOST_INPUTS, error);
    if (inputs < 0) return links_blame(exchange->links, party, error);
    size_t bytes = (size_t)inputs * sizeof(InnerWord) + (size_t)passes->parties[party].passes * sizeof(double);
    InnerWord *masked = arena_alloc(exchange->arena, bytes, 1);
    if (!inner_decrypt(passes->key, reply->payload, inputs, masked, passes->intersection->team, error))
        return links_blame(exchange->links, party, error);
    write_steps(passes, &passes->parties[party], (double *)(masked + inputs));
    json_t *fields = json_pack("{s:s, s:f, s:f, s:o}", "type", "gradient", "unit", unit, "penalty", regression->l2,
                               "curvature", json_from_double(regression->curvature));
    exchange->messages[party] = (Message){arena_keep_json(exchange->arena, fields), masked, bytes};
    return true;
}

static bool add_scores(Passes *passes, const Exchange *exchange, int index, Error *error) {
    Regression *regression = passes->regression;
    PartyPasses *party = &passes->parties[index];
    const double *scores =
        party_read_scores(exchange->links, index, &exchange->replies[index], passes->keys.count, error);
    double *values = scores ? regression_add_input(regression, error) : NULL;
    if (!values) return false;
    for (int64_t row = 0; row < regression->inputs.rows; row++)
        values[row] = scores[place_of_row(passes, row)];
    regression->inputs.items[regression->inputs.count - 1].penalty = fmax(regression->l2, LEAST_PENALTY);
    party->inputs[party->passes++] = regression->inputs.count - 1;
    party->has_more = json_flag_at(exchange->replies[index].fields, "has_more");
    return true;
}

bool passes_take_one(Passes *passes, Error *error) {
    SCOPED_ARENA arena = {0};
    Exchange exchange = exchange_in(passes, &arena);
    bool needs_residuals = false;
    for (int i = 0; i < exchange.count; i++)
        needs_residuals |= needs_gradient(&passes->parties[i]);
    double unit = 0;
    if (needs_residuals && !send_residuals(passes, &exchange, &unit, error)) return false;
    for (int i = 0; i < exchange.count; i++) {
        const PartyPasses *party = &passes->parties[i];
        if (needs_gradient(party) && !decrypt_gradient(passes, &exchange, i, unit, error)) return false;
        if (party->has_more && !needs_gradient(party))
            exchange.messages[i].fields =
                arena_keep_json(&arena, json_pack("{s:s, s:I}", "type", "replay", "pass", (json_int_t)party->passes));
    }
    if (!exchange_run(&exchange, error)) return false;
    for (int i = 0; i < exchange.count; i++)
        if (passes->parties[i].has_more && !add_scores(passes, &exchange, i, error)) return false;
    regression_solve(passes->regression);
    passes->count++;
    return true;
}

bool passes_finish(Passes *passes, Error *error) {
    SCOPED_ARENA arena = {0};
    Exchange exchange = exchange_in(passes, &arena);
    json_auto_t *fields = json_pack("{s:s}", "type", "finish");
    for (int i = 0; i < exchange.count; i++) {
        size_t count = (size_t)passes->parties[i].passes;
        double *steps = arena_alloc(&arena, count, sizeof *steps);
        write_steps(passes, &passes->parties[i], steps);
        exchange.messages[i] = (Message){fields, steps, count * sizeof *steps};
    }
    return exchange_run(&exchange, error);
}

double passes_score(const Passes *passes, int party, int64_t row) {
    const PartyPasses *own = &passes->parties[party];
    double score = 0;
    for (const int64_t *input = own->inputs; input < own->inputs + own->passes; input++)
        score += passes->regression->coefficients[*input] * passes->regression->inputs.items[*input].values[row];
    return score;
}
