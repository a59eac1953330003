/* A party's keys: its side of the intersection, and the scores that a prediction looks up. */
#include "engine/base/json.h"
#include "engine/crypto/hex.h"
#include "service/federation/vertical/keys.h"
#include "service/federation/vertical/party.h"

static void release_dataset(void *dataset) {
    dataset_close(dataset);
}

static VerticalParty *open_party(Party *party, Error *error) {
    VerticalParty *own = ARENA_NEW(&party->arena, VerticalParty);
    own->team = team_create_in(&party->arena, party->environment.default_threads, error);
    if (!hex_from_json(json_object_get(party->record, "secret"), &own->secret, sizeof own->secret))
        own->secret = psi_secret_generate();
    return own->team ? own : NULL;
}

/* Returns the key's column. A share that names its key may call it otherwise than the job does. */
static const Column *open_dataset(Party *party, VerticalParty *own, const Message *message, Error *error) {
    const JobEnvironment *environment = &party->environment;
    const char *fixed = json_text_at(party->share, "key"), *asked = json_text_at(message->fields, "key");
    if (!asked) {
        message_refuse(error, "it names no key");
        return NULL;
    }
    Path folder;
    environment->find_dataset(environment->context, json_text_at(party->share, "dataset"), &folder);
    Dataset *dataset = dataset_open_as(folder.text, NULL, environment->scratch_folder, error);
    if (!dataset) return NULL;
    arena_defer(&party->arena, release_dataset, dataset);
    own->dataset = dataset;
    const Column *key = dataset_match_column(dataset, fixed ? fixed : asked);
    if (!key || !(fixed || party_offers_column(party, key->name))) {
        error_set(error, ERROR_INVALID, "no_key", "its share has no column \"%.200s\", and names no key of its own",
                  asked);
        return NULL;
    }
    for (const Column *column = dataset->columns; column < dataset->columns + dataset->column_count; column++)
        if (column != key && party_offers_column(party, column->name))
            names_add(&own->columns, &party->arena, column->name);
    return keys_find_column(dataset, key->name, error);
}

static bool rows_agree(const VerticalParty *own, int64_t row, int64_t other) {
    for (int64_t i = 0; i < own->columns.count; i++) {
        const Column *column = dataset_column(own->dataset, own->columns.items[i]);
        json_auto_t *cell = dataset_cell_json(own->dataset, column, row);
        json_auto_t *other_cell = dataset_cell_json(own->dataset, column, other);
        if (!json_equal(cell, other_cell)) return false;
    }
    return true;
}

/* Leaves each key's row in `rows`, and takes out the keys whose rows differ, as nothing says which is meant. */
static void drop_ambiguous(VerticalParty *own, Keys *keys, int32_t *rows) {
    enum { UNSEEN = -1, AMBIGUOUS = -2 };
    memset(rows, UNSEEN, (size_t)keys->count * sizeof *rows);
    for (int32_t row = 0; row < own->dataset->rows; row++) {
        if (keys->by_row[row] < 0) continue;
        int32_t *known = &rows[keys->by_row[row]];
        if (*known == UNSEEN)
            *known = row;
        else if (*known != AMBIGUOUS && !rows_agree(own, *known, row))
            *known = AMBIGUOUS;
    }
    for (int64_t i = 0; i < keys->count; i++) {
        if (rows[i] == AMBIGUOUS) continue;
        keys->texts[own->key_count] = keys->texts[i];
        rows[own->key_count++] = rows[i];
    }
    own->ambiguous_keys = keys->count - own->key_count;
}

/* The intersection tells which values a column has. So a coordinator that may choose the key chooses only once. */
static bool check_chosen_key(const json_t *share, const Column *column, const Keys *keys, int64_t rows, Error *error) {
    if (json_text_at(share, "key")) return true;
    const char *first = json_text_at(share, "first_key");
    if (first && !text_equals(first, column->name))
        return error_set(error, ERROR_INVALID, "no_key", "its share keeps to the key of its first job, \"%.200s\"",
                         first);
    return 2 * keys->count >= rows - keys->blank_rows ||
           error_set(error, ERROR_INVALID, "no_key",
                     "most of its values of \"%.200s\" are repeats, so that is a key only if its share says so",
                     column->name);
}

static bool tag_keys(Party *party, VerticalParty *own, const Column *column, Error *error) {
    SCOPED_ARENA scratch = {0};
    Arena *arena = &party->arena;
    Keys keys;
    if (!keys_read(&keys, column, own->dataset->rows, key_rules_from_json(party->record), &scratch, error) ||
        !check_chosen_key(party->share, column, &keys, own->dataset->rows, error))
        return false;
    struct TaggedRow {
        PsiTag tag;
        int32_t row;
    } *sorted = arena_try_alloc(&scratch, keys.count + 1, sizeof *sorted, error);
    own->tags = arena_try_alloc(arena, keys.count + 1, sizeof *own->tags, error);
    own->rows = arena_try_alloc(arena, keys.count + 1, sizeof *own->rows, error);
    if (error_is_set(error)) return false;
    drop_ambiguous(own, &keys, own->rows);
    psi_tag(&own->secret, keys.texts, own->key_count, own->tags, own->team);
    for (int64_t i = 0; i < own->key_count; i++)
        sorted[i] = (struct TaggedRow){own->tags[i], own->rows[i]};
    qsort(sorted, (size_t)own->key_count, sizeof *sorted, psi_compare_tags);
    for (int64_t i = 0; i < own->key_count; i++) {
        own->tags[i] = sorted[i].tag;
        own->rows[i] = sorted[i].row;
    }
    return true;
}

static bool reply_with_tags(Party *party, Error *error) {
    const VerticalParty *own = party->own;
    json_t *fields = key_rules_to_json(key_rules_from_json(party->record));
    json_object_set_new(fields, "ambiguous", json_integer(own->ambiguous_keys));
    return party_reply(party, "tags of its keys", (Message){fields, own->tags, (size_t)own->key_count * sizeof(PsiTag)},
                       error);
}

/* A job keeps the secret and the rules of its first message. */
bool party_offer_keys(Party *party, const Message *message, Error *error) {
    VerticalParty *own = party->own;
    if (own) return own->dataset ? reply_with_tags(party, error) : message_refuse(error, "this session only predicts");
    const Column *column = (own = open_party(party, error)) ? open_dataset(party, own, message, error) : NULL;
    if (!column) return false;
    if (!party->record) {
        KeyRules rules = key_rules_from_json(message->fields);
        key_rules_extend(&rules, column, own->dataset->rows);
        json_t *record = key_rules_to_json(rules);
        json_object_set_new(record, "secret", hex_to_json(&own->secret, sizeof own->secret));
        if (!json_text_at(party->share, "key")) json_object_set_new(record, "first_key", json_string(column->name));
        party_keep(party, record);
    }
    if (!tag_keys(party, own, column, error)) return false;
    party->own = own;
    return reply_with_tags(party, error);
}

bool party_recall_keys(Party *party, const Message *message, Error *error) {
    (void)message;
    VerticalParty *own = party->own;
    if (own) return own->scores ? reply_with_tags(party, error) : message_refuse(error, "this session only trains");
    if (!(own = open_party(party, error))) return false;
    const json_t *tags = json_object_get(party->record, "tags"), *scores = json_object_get(party->record, "scores");
    size_t count = json_string_length(tags) / 2 / sizeof(PsiTag);
    own->key_count = (int64_t)count;
    own->tags = arena_try_alloc(&party->arena, own->key_count + 1, sizeof *own->tags, error);
    own->scores = arena_try_alloc(&party->arena, own->key_count + 1, sizeof *own->scores, error);
    if (error_is_set(error)) return false;
    if (!hex_from_json(tags, own->tags, count * sizeof(PsiTag)) ||
        !hex_from_json(scores, own->scores, count * sizeof(double)))
        return error_set(
            error, ERROR_CONFLICT, "not_trained",
            "its share has no part of this model: it is another share, or its service was restored from an "
            "earlier backup");
    party->own = own;
    return reply_with_tags(party, error);
}

bool party_reply_as_new(Party *party, Error *error) {
    return party_reply(party, "a request to start over", (Message){json_pack("{s:b}", "is_new", true)}, error);
}

bool party_intersect(Party *party, const Message *message, Error *error) {
    const VerticalParty *own = party->own;
    if (!own) return party_reply_as_new(party, error);
    int64_t count = payload_count(message, sizeof(PsiPoint), 1, VERTICAL_MESSAGE_POINTS, error);
    if (count < 0) return false;
    SCOPED PsiPoint *points = memory_alloc((size_t)count, sizeof *points);
    return psi_evaluate(&own->secret, message->payload, count, points, own->team, error) &&
           party_reply(party, "the coordinator's blinded keys", (Message){json_object(), points, message->length},
                       error);
}

int64_t party_count_positions(const VerticalParty *own, const Message *message, Error *error) {
    const int32_t *positions = message->payload;
    int64_t count = payload_count(message, sizeof *positions, 1, own->key_count, error);
    for (int64_t i = 0; i < count; i++)
        if (positions[i] < 0 || positions[i] >= own->key_count) message_refuse(error, "a position is no key's");
    return error_is_set(error) ? -1 : count;
}

bool party_score(Party *party, const Message *message, Error *error) {
    const VerticalParty *own = party->own;
    if (!own) return party_reply_as_new(party, error);
    if (!own->scores) return message_refuse(error, "this session only trains");
    int64_t count = party_count_positions(own, message, error);
    SCOPED double *scores = count > 0 ? memory_try_alloc(count, sizeof *scores, error) : NULL;
    if (!scores) return false;
    for (int64_t i = 0; i < count; i++)
        scores[i] = own->scores[((const int32_t *)message->payload)[i]];
    return party_reply(party, "scores for a prediction",
                       (Message){json_object(), scores, (size_t)count * sizeof *scores}, error);
}
