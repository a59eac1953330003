#include "engine/prepare/seen.h"

#include "engine/base/memory.h"
#include "engine/prepare/copies.h"

enum { BUCKET_BITS = 16 };

static Names telling_columns(const Prepared *prepared, Arena *arena) {
    const Target *target = &prepared->target;
    if (!target_is_forecast(target)) return prepared->spec.features;
    Names columns = {0};
    names_add(&columns, arena, target->sequence.time);
    if (target->sequence.group) names_add(&columns, arena, target->sequence.group);
    for (int64_t i = 0; i < target->columns.count; i++)
        names_add(&columns, arena, target->columns.items[i]);
    return columns;
}

/* A model learns from a window the rows that follow it. This puts those in the windows' place, each once. With a
 * horizon of 1 it keeps their number. */
static bool list_answers(const Series *series, int64_t horizon, RowSet *rows, Arena *arena, Error *error) {
    int32_t *list = arena_try_alloc(arena, series->ordered.rows, sizeof *list, error);
    int64_t count = 0;
    for (int64_t i = 0, next = 0; list && i < rows->count; i++) {
        int64_t end = row_set_at(*rows, i);
        for (next = size_max(next, end + 1); next <= end + horizon; next++)
            if (horizon == 1 || series_was_sent(series, next)) list[count++] = series_source_of(series, next);
    }
    *rows = (RowSet){list, 0, count};
    return list != NULL;
}

static uint64_t *fingerprint_all(ComparedRows compared, Arena *arena, Error *error) {
    uint64_t *fingerprints = arena_try_alloc(arena, compared.rows.count + 1, sizeof *fingerprints, error);
    if (fingerprints) fingerprint_rows(compared, fingerprints);
    return fingerprints;
}

/* Hashes are spread evenly, so one pass by their first bits leaves little for qsort to do. */
static void sort_fingerprints(const uint64_t *from, int64_t count, uint64_t *to) {
    enum { BUCKETS = 1 << BUCKET_BITS, SHIFT = 64 - BUCKET_BITS };
    int32_t *next = memory_alloc(BUCKETS + 1, sizeof *next);
    for (int64_t i = 0; i < count; i++)
        next[(from[i] >> SHIFT) + 1]++;
    for (int bucket = 0; bucket < BUCKETS; bucket++)
        next[bucket + 1] += next[bucket];
    for (int64_t i = 0; i < count; i++)
        to[next[from[i] >> SHIFT]++] = from[i];
    for (int32_t bucket = 0, first = 0; bucket < BUCKETS; first = next[bucket++])
        if (next[bucket] > first + 1)
            qsort(to + first, (size_t)(next[bucket] - first), sizeof *to, compare_fingerprints);
    free(next);
}

static bool is_single(const uint64_t *sorted, int64_t count, int64_t at) {
    return (at == 0 || sorted[at - 1] != sorted[at]) && (at + 1 == count || sorted[at + 1] != sorted[at]);
}

/* Unless they are copies, rows that repeat agree by chance. Their share is also the chance that a new row matches an
 * old one (Good, 1953), so where they are the most, no match counts. */
static int64_t keep_telling(ComparedRows compared, const uint64_t *sorted, uint64_t *kept) {
    int64_t rows = compared.rows.count, singles = 0, count = 0;
    for (int64_t i = 0; i < rows; i++)
        singles += is_single(sorted, rows, i);
    bool has_copies = singles < rows && agreement_shows_copies(agreement_measure(compared));
    for (int64_t i = 0; i < rows && (has_copies || 2 * singles > rows); i++)
        if (has_copies ? i == 0 || sorted[i - 1] != sorted[i] : is_single(sorted, rows, i)) kept[count++] = sorted[i];
    return count;
}

const SeenRows *seen_collect(const Prepared *prepared, RowSet rows, Arena *arena, Error *error) {
    const Examples *examples = prepared->first.examples;
    if (examples->series && !list_answers(examples->series, prepared->target.sequence.horizon, &rows, arena, error))
        return NULL;
    ComparedRows compared = {examples->as_uploaded, telling_columns(prepared, arena), .rows = rows};
    uint64_t *fingerprints = fingerprint_all(compared, arena, error);
    uint64_t *sorted = fingerprints ? memory_try_alloc(rows.count + 1, sizeof *sorted, error) : NULL;
    if (!sorted) return NULL;
    sort_fingerprints(fingerprints, rows.count, sorted);
    SeenRows seen = {compared.features, prepared->target.columns, fingerprints,
                     keep_telling(compared, sorted, fingerprints)};
    free(sorted);
    return ARENA_COPY(arena, &seen);
}

const SeenRows *seen_merge(const SeenRows *seen, const SeenRows *earlier, Arena *arena, Error *error) {
    if (!seen || !earlier || !names_equal(seen->columns, earlier->columns)) return seen;
    uint64_t *merged = arena_try_alloc(arena, seen->count + earlier->count + 1, sizeof *merged, error);
    if (!merged) return NULL;
    SeenRows both = {seen->columns, seen->targets, merged};
    for (int64_t i = 0, k = 0; i < seen->count || k < earlier->count;) {
        bool is_ours = k == earlier->count || (i < seen->count && seen->fingerprints[i] < earlier->fingerprints[k]);
        uint64_t least = is_ours ? seen->fingerprints[i++] : earlier->fingerprints[k++];
        if (both.count == 0 || merged[both.count - 1] != least) merged[both.count++] = least;
    }
    return ARENA_COPY(arena, &both);
}

bool seen_can_tell(const SeenRows *seen, const Dataset *dataset) {
    for (int64_t i = 0; seen && i < seen->columns.count; i++)
        if (!dataset_match_column(dataset, seen->columns.items[i])) return false;
    return seen != NULL;
}

bool seen_remove(const SeenRows *seen, const Examples *examples, const Dataset *as_read, RowSet *rows, Arena *arena,
                 Error *error) {
    ComparedRows compared = {as_read, seen->columns, .rows = *rows};
    if (examples->series && !list_answers(examples->series, 1, &compared.rows, arena, error)) return false;
    const uint64_t *fingerprints = fingerprint_all(compared, arena, error);
    int32_t *list = arena_try_alloc(arena, rows->count + 1, sizeof *list, error);
    if (!fingerprints || !list) return false;
    int64_t count = 0;
    for (int64_t i = 0; i < rows->count; i++)
        if (!bsearch(&fingerprints[i], seen->fingerprints, (size_t)seen->count, sizeof *fingerprints,
                     compare_fingerprints))
            list[count++] = (int32_t)row_set_at(*rows, i);
    *rows = (RowSet){list, 0, count};
    return true;
}
