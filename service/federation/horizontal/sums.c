#include "service/federation/horizontal/sums.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/sha256.h"
#include "engine/spec/spec.h"
#include "service/federation/horizontal/horizontal.h"

#include <math.h>

enum { WIDE_FRACTION_BITS = 112, MOST_EVENTS = 1000 };

bool sums_open(Sums *sums, Party *party, Error *error) {
    *sums = (Sums){party, .unused = nonce_generate(), .error = error};
    return (hex_from_json(json_object_get(party->share, "public_key"), &sums->keys.public_key, KEY_BYTES) &&
            hex_from_json(json_object_get(party->share, "secret_key"), sums->keys.secret, KEY_BYTES)) ||
           error_set(error, ERROR_INTERNAL, "damaged_key", "the share's key is damaged");
}

json_t *sums_introduce(const Sums *sums) {
    return json_pack("{s:o, s:o}", "key", hex_to_json(&sums->keys.public_key, KEY_BYTES), "nonce",
                     hex_to_json(&sums->unused, sizeof sums->unused));
}

static json_t *take_events(Sums *sums) {
    json_t *taken = json_array(), *rest = json_array();
    for (size_t i = 0; i < json_array_size(sums->events); i++)
        json_array_append(i < MOST_EVENTS ? taken : rest, json_array_get(sums->events, i));
    json_array_clear(sums->events);
    json_array_extend(sums->events, rest);
    json_decref(rest);
    return taken;
}

bool sums_exchange(Sums *sums, const char *subject, Message reply, const char *awaited_type, Message *next) {
    json_object_update_new(reply.fields,
                           json_pack("{s:o, s:o, s:b, s:b}", "nonce", hex_to_json(&sums->unused, sizeof sums->unused),
                                     "events", take_events(sums), "leads", sums->events != NULL, "is_saved",
                                     sums->is_saved));
    sums->is_saved = false;
    if (!party_reply(sums->party, subject, reply, sums->error) || !party_receive(sums->party, next, sums->error))
        return false;
    const char *type = json_text_at(next->fields, "type");
    sums->is_greeted_again = text_equals(type, "horizontal_hello");
    return text_equals(type, awaited_type) ||
           error_set(sums->error, ERROR_CONFLICT, SESSION_LOST, "that message does not belong in its session now");
}

static bool read_nonces(Sums *sums, const json_t *fields) {
    for (int i = 0; i < sums->remote.count; i++)
        if (!hex_from_json(json_array_get(json_object_get(fields, "nonces"), (size_t)i), &sums->addends[i].nonce,
                           sizeof(Nonce)))
            return message_refuse(sums->error, "it lacks a nonce for each party");
    return true;
}

static bool send_part(Sums *sums, const char *subject, Message part, Message *result) {
    if (!sums_exchange(sums, subject, part, "horizontal_result", result) || !read_nonces(sums, result->fields))
        return false;
    const char *command = json_text_at(result->fields, "command");
    if (text_equals(command, "stop")) sums->command = JOB_STOP;
    if (text_equals(command, "checkpoint") && sums->command == JOB_GO_ON) sums->command = JOB_CHECKPOINT;
    return true;
}

/* After a mistake the engine goes on alone, to find what else is wrong. */
static bool may_send(const Sums *sums) {
    return !error_is_set(sums->error) && json_array_size(sums->mistakes) == 0;
}

static json_t *unite(void *context, const char *subject, const json_t *items) {
    Sums *sums = context;
    if (!may_send(sums)) return json_deep_copy(items);
    Message part = {json_pack("{s:{s:s, s:s}, s:O}", "step", "kind", "union", "subject", subject, "items", items)},
            result;
    json_t *all = send_part(sums, subject, part, &result) ? json_object_get(result.fields, "items") : NULL;
    if (json_is_array(all)) return json_incref(all);
    message_refuse(sums->error, "the result of a union has no items");
    return json_deep_copy(items);
}

/* A word keeps room for its sign, and for the sum of all the parties'. */
static FixedFormat format_of(RemoteSum sum, int parties) {
    if (sum.bound == 0) return (FixedFormat){FIXED_WIDE, WIDE_FRACTION_BITS};
    int bytes = sum.is_coarse ? sizeof(int32_t) : sizeof(int64_t), exponent;
    frexp(sum.bound, &exponent);
    return (FixedFormat){bytes,
                         8 * bytes - 1 - (int)ceil(log2(parties)) - (int)size_min(size_max(exponent, -900), 900)};
}

/* One more word follows the values. It is not 0 if they could not be encoded, and they are then all 0. */
static void *encode(const Sums *sums, RemoteSum sum, FixedFormat format, Arena *arena) {
    char *words = arena_try_alloc(arena, sum.count + 1, (size_t)format.bytes, sums->error);
    if (!words || fixed_encode(format, sum.values, sum.count, sums->remote.count, words)) return words;
    memset(words, 0, (size_t)(sum.count * format.bytes));
    words[sum.count * format.bytes] = 1;
    return words;
}

static void decode(RemoteSum sum, FixedFormat format, const char *words) {
    double failures;
    fixed_decode(format, words + sum.count * format.bytes, 1, &failures);
    fixed_decode(format, words, sum.count, sum.values);
    for (int64_t i = 0; failures != 0 && i < sum.count; i++)
        sum.values[i] = NAN;
}

/* Leaves the part as it is to be sent. */
static bool conceal(Sums *sums, FixedFormat format, void *words, int64_t count, Message *part, Arena *arena) {
    *part = (Message){part->fields, words, (size_t)(count * format.bytes)};
    if (sums->aggregation == AGGREGATION_PLAIN) return true;
    if (sums->aggregation == AGGREGATION_MASKED)
        return mask_words(&sums->keys, &sums->unused, sums->addends, sums->remote.count, format, words, count,
                          sums->error);
    int64_t packed = paillier_packed_count(format, count);
    Ciphertext *ciphertexts = arena_try_alloc(arena, packed, sizeof *ciphertexts, sums->error);
    if (!ciphertexts) return false;
    paillier_encrypt(sums->paillier, format, words, count, ciphertexts, sums->team);
    PaillierPublic modulus = paillier_public(sums->paillier);
    json_object_set_new(part->fields, "modulus", hex_to_json(&modulus, sizeof modulus));
    *part = (Message){part->fields, ciphertexts, (size_t)packed * sizeof *ciphertexts};
    return true;
}

static void add_up(void *context, RemoteSum sum) {
    static const char *const FORMS[] = {
        [AGGREGATION_MASKED] = "masked", [AGGREGATION_PAILLIER] = "encrypted", [AGGREGATION_PLAIN] = "plain"};
    Sums *sums = context;
    if (!may_send(sums)) return;
    SCOPED_ARENA arena = {0};
    FixedFormat format = format_of(sum, sums->remote.count);
    int64_t count = sum.count + 1;
    json_auto_t *fields = json_pack("{s:{s:s, s:s, s:I, s:i}}", "step", "kind", "sum", "subject", sum.subject, "count",
                                    (json_int_t)count, "word_bytes", format.bytes);
    Message part = {fields}, result;
    void *words = encode(sums, sum, format, &arena);
    if (!words || !conceal(sums, format, words, count, &part, &arena)) return;
    json_incref(fields);
    if (!send_part(sums, arena_format(&arena, "%s %s", FORMS[sums->aggregation], sum.subject), part, &result)) return;
    if (result.length != part.length)
        message_refuse(sums->error, "the result of a sum has %zu bytes, not %zu", result.length, part.length);
    else if (sums->aggregation != AGGREGATION_PAILLIER)
        decode(sum, format, result.payload);
    else if (paillier_decrypt(sums->paillier, format, result.payload, count, words, sums->team, sums->error))
        decode(sum, format, words);
}

static bool refuse(const Sums *sums, const char *reason) {
    return error_set(sums->error, ERROR_INVALID, "not_shared", "%s", reason);
}

static bool read_parties(Sums *sums, const json_t *start, Arena *arena) {
    const json_t *keys = json_object_get(start, "keys"), *peers = json_object_get(sums->party->share, "peers");
    size_t count = json_array_size(keys);
    json_int_t place = json_integer_at(start, "place");
    if (count < 2) return refuse(sums, "it takes part in no sum without another party");
    if (count > MOST_PARTIES || place < 0 || place >= (json_int_t)count)
        return message_refuse(sums->error, "it has no such party");
    sums->remote = (RemoteShards){sums, (int)count, add_up, unite};
    sums->place = (int)place;
    sums->addends = arena_alloc(arena, count, sizeof *sums->addends);
    size_t pinned = 0;
    for (size_t i = 0; i < count; i++) {
        PublicKey *key = &sums->addends[i].key;
        if (!hex_from_json(json_array_get(keys, i), key, sizeof *key))
            return message_refuse(sums->error, "it lacks a key for each party");
        for (size_t earlier = 0; earlier < i; earlier++)
            if (memcmp(&sums->addends[earlier].key, key, sizeof *key) == 0)
                return refuse(sums, "the job has one party twice");
        pinned += i != (size_t)place && json_lists_text(peers, key_fingerprint(key).text);
    }
    if (memcmp(&sums->addends[place].key, &sums->keys.public_key, sizeof(PublicKey)) != 0)
        return message_refuse(sums->error, "it has another key in this party's place");
    if (json_is_array(peers) && (pinned != count - 1 || pinned != json_array_size(peers)))
        return refuse(sums, "the job's other parties are not just the \"peers\" of its share");
    return read_nonces(sums, start);
}

/* With other parties, a second sum of the same round could be subtracted from the first. */
static bool hold_to_first_round(const Sums *sums, const json_t *start) {
    char digest[SHA256_TEXT_SIZE];
    SCOPED char *spec = json_dumps(json_object_get(start, "spec"), JSON_SORT_KEYS | JSON_COMPACT);
    if (!spec) return message_refuse(sums->error, "it has no spec");
    Sha256 *hash = sha256_create();
    sha256_add(hash, spec, strlen(spec));
    sha256_finish(hash, digest);
    sha256_free(hash);
    json_auto_t *record = json_pack("{s:O, s:s, s:s}", "keys", json_object_get(start, "keys"), "aggregation",
                                    AGGREGATION_NAMES[sums->aggregation], "spec", digest);
    if (!sums->party->record) party_keep(sums->party, json_incref(record));
    return json_equal(record, sums->party->record) ||
           refuse(sums, "the job's keys, aggregation or spec differ from those of its first round");
}

/* The first party makes the key, and seals it for each of the others. Their nonces tie it to this session. */
static bool share_paillier_key(Sums *sums, Arena *arena) {
    PaillierSecret secret;
    uint8_t sealed[sizeof secret + SEAL_OVERHEAD];
    json_auto_t *own = json_array(), *nonce = NULL;
    if (sums->place == 0) secret = paillier_generate();
    for (int i = 1; sums->place == 0 && i < sums->remote.count; i++) {
        json_auto_t *theirs = hex_to_json(&sums->addends[i].nonce, sizeof(Nonce));
        if (!seal(&sums->keys, &sums->addends[i].key, json_string_value(theirs), &secret, sizeof secret, sealed,
                  sums->error))
            return false;
        json_array_append_new(own, hex_to_json(sealed, sizeof sealed));
    }
    nonce = hex_to_json(&sums->unused, sizeof(Nonce));
    json_auto_t *all = unite(sums, "sealed keys", own);
    if (sums->place > 0 && !hex_from_json(json_array_get(all, (size_t)sums->place - 1), sealed, sizeof sealed))
        message_refuse(sums->error, "it has no sealed key for this party");
    if (sums->place > 0 && !error_is_set(sums->error))
        unseal(&sums->keys, &sums->addends[0].key, json_string_value(nonce), sealed, sizeof secret, &secret,
               sums->error);
    if (!error_is_set(sums->error)) sums->paillier = paillier_open_secret(&secret, arena, sums->error);
    crypto_erase(&secret, sizeof secret);
    sums->team = sums->paillier ? team_create_in(arena, sums->party->environment.default_threads, sums->error) : NULL;
    return sums->team != NULL;
}

bool sums_begin(Sums *sums, const json_t *start, Arena *arena) {
    const char *aggregation = json_text_at(start, "aggregation");
    sums->aggregation = choice_index(AGGREGATION_NAMES, aggregation);
    if (sums->aggregation < 0 || !json_lists_text(json_object_get(sums->party->share, "aggregations"), aggregation))
        return refuse(sums, "its share does not allow that aggregation");
    return read_parties(sums, start, arena) && hold_to_first_round(sums, start) &&
           (sums->aggregation != AGGREGATION_PAILLIER || share_paillier_key(sums, arena));
}
