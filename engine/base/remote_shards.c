#include "engine/base/remote_shards.h"

#include "engine/base/memory.h"

/* Counts stay whole numbers in sums with this bound. */
static const double MOST_COUNT = 0x1p48;

bool remote_any(const RemoteShards *remote, bool holds) {
    double shards = holds;
    remote_sum(remote, "column summaries", &shards, 1);
    return shards != 0;
}

static int commonest_first(const void *left, const void *right, void *counts) {
    NameEntry *const *entries = ((const NameMap *)counts)->entries;
    const NameEntry *a = entries[*(const int64_t *)left], *b = entries[*(const int64_t *)right];
    return a->value != b->value ? (a->value < b->value) - (a->value > b->value) : strcmp(a->name, b->name);
}

static int by_name(const void *left, const void *right, void *counts) {
    NameEntry *const *entries = ((const NameMap *)counts)->entries;
    return strcmp(entries[*(const int64_t *)left]->name, entries[*(const int64_t *)right]->name);
}

/* Each is a name, or [name, label]. They are sorted, as any other order would tell of the rows or of their counts. */
static json_t *list_offered(RemoteCounts counted) {
    NameMap *counts = counted.counts;
    SCOPED int64_t *places = memory_alloc((size_t)counts->count + 1, sizeof *places);
    int64_t count = 0;
    for (int64_t i = 0; i < counts->count; i++)
        if (counts->entries[i]->value >= LEAST_SHARED_ROWS) places[count++] = i;
    qsort_r(places, (size_t)count, sizeof *places, commonest_first, counts);
    count = size_min(count, size_min(counted.most, MOST_SHARED_NAMES));
    qsort_r(places, (size_t)count, sizeof *places, by_name, counts);
    json_t *offered = json_array();
    for (const int64_t *place = places; place < places + count; place++) {
        const char *name = counts->entries[*place]->name;
        json_t *label = json_array_get(counted.labels, (size_t)*place);
        json_array_append_new(offered, label ? json_pack("[s, O]", name, label) : json_string(name));
    }
    return offered;
}

static bool is_label(const json_t *value) {
    return json_is_string(value) || json_is_number(value) || json_is_boolean(value);
}

void remote_sum_counts(const RemoteShards *remote, RemoteCounts counted, Arena *arena) {
    if (!remote) return;
    json_auto_t *offered = list_offered(counted), *all = remote->unite(remote->context, counted.subject, offered);
    NameMap own = *counted.counts, pooled = {0};
    json_array_clear(counted.labels);
    for (size_t i = 0; i < json_array_size(all); i++) {
        json_t *item = json_array_get(all, i), *label = json_array_get(item, 1);
        const char *name = json_string_value(counted.labels ? json_array_get(item, 0) : item);
        if (name && (!counted.labels || is_label(label)) && name_map_add(&pooled, arena, name, 0))
            json_array_append(counted.labels, label);
    }
    SCOPED double *rows = memory_alloc((size_t)pooled.count + 1, sizeof *rows);
    for (int64_t i = 0; i < pooled.count; i++) {
        int64_t count = name_map_find(&own, pooled.entries[i]->name);
        rows[i] = count >= LEAST_SHARED_ROWS ? (double)count : 0;
    }
    if (pooled.count > 0) remote->sum(remote->context, (RemoteSum){"counts", rows, pooled.count, MOST_COUNT});
    for (int64_t i = 0; i < pooled.count; i++)
        pooled.entries[i]->value = rows[i] >= 0 && rows[i] <= MOST_COUNT ? (int64_t)rows[i] : 0;
    *counted.counts = pooled;
}
