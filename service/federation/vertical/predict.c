/* A prediction's rows find their keys as training's did, and then the parties' scores. */
#include "service/federation/vertical/predict.h"

#include "engine/base/json.h"
#include "engine/base/text.h"
#include "service/federation/vertical/intersection.h"
#include "store/store.h"

#include <math.h>

enum { MOST_SESSIONS = 3 };

typedef struct {
    Links *links;
    const Dataset *dataset;
    const Column *key;
    const json_t *names; /* of the columns of scores */
    int threads;
    Column *columns; /* by party, with room for the target */
    bool *is_shared;
    int64_t shared_rows;
    Arena *arena;
} Lookup;

static bool add_column(Lookup *lookup, int party, const KeyList *list, const int32_t *keys, const Message *reply,
                       Error *error) {
    int64_t rows = lookup->dataset->rows;
    const double *scores = party_read_scores(lookup->links, party, reply, list->count, error);
    double *numbers = scores ? arena_try_alloc(lookup->arena, rows, sizeof *numbers, error) : NULL;
    if (!numbers) return false;
    for (int64_t row = 0; row < rows; row++)
        numbers[row] = keys[row] >= 0 ? scores[list->places[keys[row]]] : NAN;
    lookup->columns[party] =
        column_of_numbers(json_string_value(json_array_get(lookup->names, (size_t)party)), numbers, rows);
    return true;
}

static bool fetch_scores(Lookup *lookup, Error *error) {
    SCOPED_ARENA arena = {0};
    Intersection intersection;
    if (!intersection_open(&intersection, lookup->links, json_pack("{s:s}", "type", "recall_keys"), lookup->threads,
                           &arena, error))
        return false;
    const int32_t *keys = intersection_find(&intersection, lookup->key, lookup->dataset->rows, error);
    if (!keys) return false;
    uint8_t *uses = intersection_new_uses(&intersection);
    lookup->shared_rows = 0;
    for (int64_t row = 0; row < lookup->dataset->rows; row++) {
        lookup->is_shared[row] = keys[row] >= 0;
        lookup->shared_rows += keys[row] >= 0;
        if (keys[row] >= 0) uses[keys[row]] = KEY_SCORED;
    }
    KeyList list = intersection_list(&intersection, uses);
    if (list.count == 0)
        return error_set(error, ERROR_INVALID, "unshared_keys", "no row has a key in \"%.200s\" that all parties have",
                         lookup->key->name);
    Message *messages = arena_alloc(&arena, (size_t)intersection.party_count, sizeof *messages);
    Message *replies = arena_alloc(&arena, (size_t)intersection.party_count, sizeof *replies);
    json_auto_t *fields = json_pack("{s:s}", "type", "score");
    for (int i = 0; i < intersection.party_count; i++)
        messages[i] = (Message){fields, list.positions[i], (size_t)list.count * sizeof(int32_t)};
    if (!parties_exchange(lookup->links, messages, replies, &arena, error)) return false;
    for (int i = 0; i < intersection.party_count; i++)
        if (!add_column(lookup, i, &list, keys, &replies[i], error)) return false;
    return true;
}

static bool ask_parties(Lookup *lookup, Error *error) {
    for (int session = 1; !fetch_scores(lookup, error); session++) {
        if (session == MOST_SESSIONS || !text_equals(error->code, PARTY_IS_NEW)) break;
        *error = (Error){0};
    }
    links_end(lookup->links);
    return !error_is_set(error);
}

static json_t *warn_of_unshared(const Lookup *lookup, bool is_evaluation) {
    json_t *warnings = json_array();
    int64_t unshared = lookup->dataset->rows - lookup->shared_rows, first = 0;
    if (unshared == 0) return warnings;
    while (lookup->is_shared[first])
        first++;
    warning_add(warnings, "unshared_keys",
                "%lld row(s), the first of them row %lld, have no key that all parties have; %s", (long long)unshared,
                (long long)first + 1,
                is_evaluation ? "they are left out, as rows with no target are"
                              : "they get the parties' mean scores, and so only this service's columns count");
    return warnings;
}

static const Column *find_target(const Model *model, const Dataset *dataset) {
    json_auto_t *description = model_describe(model);
    const char *name = json_text_at(description, "target");
    const Column *target = name ? dataset_match_column(dataset, name) : NULL;
    return target && target->type != COLUMN_TENSOR ? target : NULL;
}

const Dataset *vertical_add_scores(const Model *model, const Dataset *dataset, ScoreRequest request, Arena *arena,
                                   Error *error) {
    const json_t *record = model_lookup(model);
    Lookup lookup = {.dataset = dataset,
                     .names = json_object_get(record, "columns"),
                     (int)size_max(1, request.threads),
                     .arena = arena};
    int count = (int)json_array_size(lookup.names);
    if (json_array_size(request.parties) != (size_t)count) {
        error_set(error, ERROR_INVALID, "needs_parties",
                  "this model needs the tokens of its %d part%s, which its file does not have; use the service that "
                  "trained it, or traind predict --parties",
                  count, count == 1 ? "y" : "ies");
        return NULL;
    }
    Id session = id_create("");
    LinkRequest link_request = {request.parties, json_text_at(record, "job"), arena_format(arena, "%s", session.text)};
    lookup.columns = arena_alloc(arena, (size_t)count + 1, sizeof *lookup.columns);
    lookup.is_shared = arena_try_alloc(arena, dataset->rows + 1, sizeof *lookup.is_shared, error);
    lookup.key = keys_find_column(dataset, json_text_at(record, "key"), error);
    if (error_is_set(error) || !(lookup.links = links_open(link_request, arena, error)) || !ask_parties(&lookup, error))
        return NULL;
    const Column *target = request.is_evaluation ? find_target(model, dataset) : NULL;
    if (target) {
        lookup.columns[count] = *target;
        if (!column_keep_rows(&lookup.columns[count++], lookup.is_shared, dataset->rows, arena, error)) return NULL;
    }
    json_auto_t *warnings = warn_of_unshared(&lookup, request.is_evaluation);
    return dataset_with_columns(dataset, lookup.columns, count, warnings, arena);
}
