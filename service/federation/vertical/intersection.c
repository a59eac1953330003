#include "service/federation/vertical/intersection.h"

#include "engine/base/json.h"

bool parties_exchange(Links *links, Message *messages, Message *replies, Arena *arena, Error *error) {
    bool is_answered = links_exchange(links, messages, replies, arena, error);
    for (int i = 0; i < links_count(links); i++) {
        if (is_answered && messages[i].fields && json_flag_at(replies[i].fields, "is_new")) {
            error_set(error, ERROR_BUSY, PARTY_IS_NEW, "it was restarted during the request");
            is_answered = links_blame(links, i, error);
        }
        messages[i] = (Message){0};
    }
    return is_answered;
}

const double *party_read_scores(const Links *links, int party, const Message *reply, int64_t count, Error *error) {
    if (payload_count(reply, sizeof(double), count, count, error) >= 0 &&
        payload_check_numbers(reply->payload, count, error))
        return reply->payload;
    links_blame(links, party, error);
    return NULL;
}

static bool read_tags(PartyKeys *keys, const Message *reply, Error *error) {
    *keys = (PartyKeys){key_rules_from_json(reply->fields),
                        payload_count(reply, sizeof(PsiTag), 0, VERTICAL_MOST_KEYS, error),
                        json_integer_at(reply->fields, "ambiguous"), reply->payload};
    for (int64_t i = 1; i < keys->count; i++)
        if (psi_compare_tags(&keys->tags[i - 1], &keys->tags[i]) >= 0)
            return message_refuse(error, "its tags are not sorted");
    return keys->count >= 0;
}

bool intersection_open(Intersection *intersection, Links *links, json_t *request, int threads, Arena *arena,
                       Error *error) {
    int count = links_count(links);
    *intersection = (Intersection){links, team_create_in(arena, threads, error), count,
                                   arena_alloc(arena, (size_t)count, sizeof(PartyKeys)), arena};
    Message *replies = arena_alloc(arena, (size_t)count, sizeof *replies);
    arena_keep_json(arena, request);
    if (!intersection->team || !links_broadcast(links, (Message){request}, replies, arena, error)) return false;
    for (int i = 0; i < count; i++) {
        PartyKeys *keys = &intersection->parties[i];
        if (!read_tags(keys, &replies[i], error)) return links_blame(links, i, error);
        keys->positions = arena_try_alloc(arena, intersection->parties->count + 1, sizeof *keys->positions, error);
    }
    return !error_is_set(error);
}

/* The rows' keys as one party's rules read them. */
typedef struct {
    Keys keys;
    PsiSecret secret;
    int32_t *positions; /* by key; −1 if the party lacks it */
} Query;

static int64_t count_points(const Query *query, int64_t first) {
    return size_min(VERTICAL_MESSAGE_POINTS, query->keys.count - first);
}

static bool look_up(const Intersection *intersection, int party, Query *query, int64_t first, const Message *reply,
                    Error *error) {
    const PartyKeys *known = &intersection->parties[party];
    int64_t count = count_points(query, first);
    SCOPED PsiTag *tags = memory_alloc((size_t)count, sizeof *tags);
    if (payload_count(reply, sizeof(PsiPoint), count, count, error) < 0 ||
        !psi_unblind(&query->secret, reply->payload, count, tags, intersection->team, error))
        return links_blame(intersection->links, party, error);
    for (int64_t i = 0; i < count; i++) {
        const PsiTag *found = bsearch(&tags[i], known->tags, (size_t)known->count, sizeof *tags, psi_compare_tags);
        query->positions[first + i] = found ? (int32_t)(found - known->tags) : -1;
    }
    return true;
}

/* One message to each party that has keys left to be asked for. */
static bool ask_from(const Intersection *intersection, Query *queries, int64_t first, Error *error) {
    SCOPED_ARENA arena = {0};
    Message *messages = arena_alloc(&arena, (size_t)intersection->party_count, sizeof *messages);
    Message *replies = arena_alloc(&arena, (size_t)intersection->party_count, sizeof *replies);
    json_auto_t *fields = json_pack("{s:s}", "type", "intersect");
    for (int i = 0; i < intersection->party_count; i++) {
        int64_t count = count_points(&queries[i], first);
        if (count <= 0) continue;
        PsiPoint *points = arena_alloc(&arena, (size_t)count, sizeof *points);
        psi_blind(&queries[i].secret, queries[i].keys.texts + first, count, points, intersection->team);
        messages[i] = (Message){fields, points, (size_t)count * sizeof *points};
    }
    if (!parties_exchange(intersection->links, messages, replies, &arena, error)) return false;
    for (int i = 0; i < intersection->party_count; i++)
        if (count_points(&queries[i], first) > 0 && !look_up(intersection, i, &queries[i], first, &replies[i], error))
            return false;
    return true;
}

static int32_t position_of_row(const Query *query, int64_t row) {
    return query->positions[query->keys.by_row[row]];
}

static int32_t share_row(Intersection *intersection, const Query *queries, int64_t row) {
    if (queries->keys.by_row[row] < 0) return KEY_BLANK;
    for (int i = 0; i < intersection->party_count; i++)
        if (position_of_row(&queries[i], row) < 0) return KEY_NOT_SHARED;
    int32_t key = position_of_row(queries, row);
    for (int i = 0; i < intersection->party_count; i++)
        intersection->parties[i].positions[key] = position_of_row(&queries[i], row);
    return key;
}

int32_t *intersection_find(Intersection *intersection, const Column *column, int64_t rows, Error *error) {
    SCOPED_ARENA arena = {0};
    Query *queries = arena_alloc(&arena, (size_t)intersection->party_count, sizeof *queries);
    int64_t most_keys = 0;
    for (int i = 0; i < intersection->party_count; i++) {
        Query *query = &queries[i];
        if (!keys_read(&query->keys, column, rows, intersection->parties[i].rules, &arena, error)) return NULL;
        query->secret = psi_secret_generate();
        query->positions = arena_alloc(&arena, (size_t)query->keys.count, sizeof *query->positions);
        most_keys = size_max(most_keys, query->keys.count);
    }
    for (int64_t first = 0; first < most_keys; first += VERTICAL_MESSAGE_POINTS)
        if (!ask_from(intersection, queries, first, error)) return NULL;
    int32_t *shared = arena_try_alloc(intersection->arena, rows + 1, sizeof *shared, error);
    for (int64_t row = 0; shared && row < rows; row++)
        shared[row] = share_row(intersection, queries, row);
    return shared;
}

uint8_t *intersection_new_uses(const Intersection *intersection) {
    return arena_alloc(intersection->arena, (size_t)intersection->parties->count, 1);
}

KeyList intersection_list(const Intersection *intersection, const uint8_t *uses) {
    int64_t keys = intersection->parties->count;
    KeyList list = {.places = arena_alloc(intersection->arena, (size_t)keys, sizeof(int32_t)),
                    arena_alloc(intersection->arena, (size_t)intersection->party_count, sizeof(int32_t *))};
    for (int64_t key = 0; key < keys; key++)
        if (uses[key] == KEY_TRAINED) list.places[key] = (int32_t)list.count++;
    list.training_count = list.count;
    for (int64_t key = 0; key < keys; key++)
        if (uses[key] == KEY_SCORED) list.places[key] = (int32_t)list.count++;
    for (int i = 0; i < intersection->party_count; i++) {
        list.positions[i] = arena_alloc(intersection->arena, (size_t)list.count, sizeof(int32_t));
        for (int64_t key = 0; key < keys; key++)
            if (uses[key] != KEY_UNUSED) list.positions[i][list.places[key]] = intersection->parties[i].positions[key];
    }
    return list;
}
