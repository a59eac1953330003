/* A horizontal job's messages, to both sides. Each line is a message's fields and then, after a tab, its payload; a
 * line with no tab is a message as it is on the wire. The coordinator combines the first two as parts. A party takes
 * the first as its start, and the rest as the results of its sums. */
/* Needs: service/federation/message.c */
/* Needs: service/federation/horizontal/parts.c service/federation/horizontal/sums.c */
#include "tests/fuzz/fuzz.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/spec/spec.h"
#include "service/federation/horizontal/parts.h"
#include "service/federation/horizontal/sums.h"

/* Of the secret key that is all ones. */
#define PUBLIC_KEY "a4e09292b651c278b9772c569f5fa9bb13d906b46ab68c9df9dc2b4409f8a209"
#define SECRET_KEY "0101010101010101010101010101010101010101010101010101010101010101"

struct PartyChannel {
    Span rest;
    const Sums *sums;
};

static bool read_message(Span *rest, Message *message, Arena *arena, Error *error) {
    *message = (Message){0};
    const char *end = memchr(rest->bytes, '\n', (size_t)rest->length);
    if (!end) return message_refuse(error, "there are no more");
    const char *line = rest->bytes, *tab = memchr(line, '\t', (size_t)(end - line));
    *rest = (Span){end + 1, span_end(*rest) - end - 1};
    json_auto_t *fields = tab ? json_loadb(line, (size_t)(tab - line), 0, NULL) : NULL;
    MessageHead head = fields ? message_head(fields, arena) : (MessageHead){""};
    const char *payload = fields ? tab + 1 : line;
    char *wire = arena_alloc(arena, head.length + (size_t)(end - payload) + 1, 1);
    memcpy(mempcpy(wire, head.bytes, head.length), payload, (size_t)(end - payload));
    return message_parse(message, wire, head.length + (size_t)(end - payload), arena, error);
}

/* No input could know the party's random nonce, so it is put in its place. */
static void put_nonce(const Sums *sums, const Message *message, json_int_t place) {
    json_array_set_new(json_object_get(message->fields, "nonces"), (size_t)place,
                       hex_to_json(&sums->unused, sizeof(Nonce)));
}

bool party_receive(Party *party, Message *message, Error *error) {
    if (!read_message(&party->channel->rest, message, &party->arena, error)) return false;
    put_nonce(party->channel->sums, message, party->channel->sums->place);
    return true;
}

bool party_reply(Party *party, const char *subject, Message reply, Error *error) {
    (void)party, (void)subject;
    json_decref(reply.fields);
    return !error_is_set(error);
}

void party_keep(Party *party, json_t *record) {
    party->record = arena_keep_json(&party->arena, record);
}

static void check_error(const Error *error) {
    if (error->kind == ERROR_INTERNAL) abort();
}

static void coordinate(Span rest, int aggregation) {
    SCOPED_ARENA arena = {0};
    Error error = {0};
    Message parts[2], result;
    Combiner combiner = {aggregation, 2, .arena = &arena};
    if (read_message(&rest, &parts[0], &arena, &error) && read_message(&rest, &parts[1], &arena, &error) &&
        !parts_combine(&combiner, parts, &result, &arena, &error) && (combiner.culprit > 1 || !error_is_set(&error)))
        abort();
    check_error(&error);
}

static void take_part(Span rest) {
    json_auto_t *share = json_pack("{s:s, s:s, s:[s, s, s]}", "public_key", PUBLIC_KEY, "secret_key", SECRET_KEY,
                                   "aggregations", "masked", "paillier", "plain");
    Sums sums;
    Party party = {share, .environment.default_threads = 1, .channel = &(PartyChannel){rest, &sums}};
    Error error = {0};
    Message start;
    if (sums_open(&sums, &party, &error) && party_receive(&party, &start, &error) &&
        sums_begin(&sums, start.fields, &party.arena)) {
        NameMap counts = {0};
        json_auto_t *labels = json_pack("[i]", 1);
        name_map_add(&counts, &party.arena, "1", LEAST_SHARED_ROWS);
        remote_sum_counts(&sums.remote, (RemoteCounts){"classes", &counts, 10, labels}, &party.arena);
        if ((int64_t)json_array_size(labels) != counts.count) abort();
        remote_any(&sums.remote, true);
    }
    check_error(&error);
    arena_free(&party.arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    crypto_start();
    coordinate(FUZZ_INPUT, AGGREGATION_MASKED);
    coordinate(FUZZ_INPUT, AGGREGATION_PAILLIER);
    take_part(FUZZ_INPUT);
    return 0;
}
