/* The steps of `prepare` that are only for a shard whose fellows are on other machines. Each makes a fixed number of
 * sums however many columns there are, as each sum is a trip over a network. */
#include "engine/base/memory.h"
#include "engine/base/sha256.h"
#include "engine/prepare/preparer.h"

enum { LOOKS_LIKE_ID, VARIES, VALUE, VALUE_SQUARED, COLUMN_FACTS };

/* For a constant column: 20 bits of its value's hash, or 0 if too few rows have the value to share that. */
static double hash_constant(const Column *column, int64_t rows) {
    if (rows - column->missing < LEAST_SHARED_ROWS) return 0;
    NumberText number = text_from_double(column->minimum);
    const char *text = column->numbers ? number.text : text_list_at(&column->texts, 0);
    char digits[SHA256_TEXT_SIZE];
    Sha256 *hash = sha256_create();
    sha256_add(hash, text, strlen(text));
    sha256_finish(hash, digits);
    sha256_free(hash);
    digits[5] = '\0';
    return 1 + (double)strtol(digits, NULL, 16);
}

/* All the shards' hashes are the same just when their variance is 0. */
static void survey_columns(Preparer *preparer, const Dataset *dataset) {
    const RemoteShards *remote = preparer->prepared->remote;
    double(*facts)[COLUMN_FACTS] = arena_alloc(preparer->arena, (size_t)dataset->column_count + 1, sizeof *facts);
    for (int i = 0; i < dataset->column_count; i++) {
        const Column *column = &dataset->columns[i];
        facts[i][LOOKS_LIKE_ID] = column_is_id(column, dataset->rows);
        facts[i][VARIES] = !column_is_constant(column, dataset->rows);
        facts[i][VALUE] = facts[i][VARIES] == 0 ? hash_constant(column, dataset->rows) : 0;
        facts[i][VALUE_SQUARED] = facts[i][VALUE] * facts[i][VALUE];
    }
    remote_sum(remote, "column summaries", facts[0], (int64_t)dataset->column_count * COLUMN_FACTS);
    for (int i = 0; i < dataset->column_count; i++) {
        const char *name = dataset->columns[i].name;
        if (facts[i][LOOKS_LIKE_ID] > 0) name_map_add(&preparer->remote_ids, preparer->arena, name, 0);
        if (facts[i][VARIES] == 0 && remote->count * facts[i][VALUE_SQUARED] == facts[i][VALUE] * facts[i][VALUE])
            name_map_add(&preparer->remote_constants, preparer->arena, name, 0);
    }
}

bool prepare_agree_on_columns(Preparer *preparer, const json_t *described) {
    const RemoteShards *remote = preparer->prepared->remote;
    Examples *shard = preparer->prepared->shards;
    json_auto_t *all = remote->unite(remote->context, "names of columns", described), *own = json_object();
    for (size_t i = 0; i < json_array_size(described); i++) {
        json_t *pair = json_array_get(described, i);
        json_object_set(own, json_string_value(json_array_get(pair, 0)), pair);
    }
    const Column **columns = arena_alloc(preparer->arena, json_array_size(all) + 1, sizeof *columns);
    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *pair = json_array_get(all, i);
        const char *name = json_string_value(json_array_get(pair, 0)),
                   *type = json_string_value(json_array_get(pair, 1));
        if (!json_equal(json_object_get(own, name), pair))
            return mistake_add(preparer->findings.mistakes, "/features",
                               "another party has \"%.200s\" as a %.100s, and this one does not; upload them alike "
                               "(types= sets a column's type), or list the shared ones in \"features\"",
                               name ? name : "", type ? type : "");
        columns[i] = dataset_column(shard->dataset, name);
        json_object_del(own, name);
    }
    shard->dataset = shard->as_uploaded =
        dataset_select_columns(shard->dataset, columns, (int)json_array_size(all), preparer->arena);
    survey_columns(preparer, shard->dataset);
    return !error_is_set(preparer->findings.error);
}

/* In two passes, and the second in units of the values' size, so that no size is too large or small for a sum. */
static void pool_spreads(const RemoteShards *remote, SpreadSums *spreads, int64_t count) {
    SCOPED double *moments = memory_alloc(4 * (size_t)count + 1, sizeof *moments);
    double *counts = moments, *means = counts + count, *sizes = means + count, *squares = sizes + count;
    for (int64_t i = 0; i < count; i++) {
        if (spreads[i].count < LEAST_SHARED_ROWS) spreads[i] = (SpreadSums){0};
        counts[i] = (double)spreads[i].count;
        means[i] = (double)(spreads[i].count * spreads[i].mean);
        sizes[i] = (double)(spreads[i].count * (fabsl(spreads[i].mean) + sqrtl(spreads[i].variance)));
    }
    remote_sum(remote, "column summaries", moments, 3 * count);
    for (int64_t i = 0; i < count; i++) {
        bool has_values = counts[i] > 0 && sizes[i] > 0;
        means[i] = has_values ? means[i] / counts[i] : 0;
        sizes[i] = has_values ? sizes[i] / counts[i] : 1;
        long double gap = spreads[i].mean - means[i];
        squares[i] = (double)(spreads[i].count * (spreads[i].variance + gap * gap) / sizes[i] / sizes[i]);
    }
    remote_sum(remote, "column summaries", squares, count);
    for (int64_t i = 0; i < count; i++) {
        long double variance = counts[i] > 0 ? (long double)squares[i] * sizes[i] * sizes[i] / counts[i] : 0;
        spreads[i] = (SpreadSums){counts[i] > 0 && counts[i] < 1e15 ? (int64_t)counts[i] : -isnan(counts[i]), means[i],
                                  variance};
    }
}

bool prepare_pool_columns(Preparer *preparer) {
    Prepared *prepared = preparer->prepared;
    const Dataset *dataset = prepared_dataset(prepared);
    size_t count = (size_t)dataset->column_count;
    SpreadSums *spreads = arena_alloc(preparer->arena, count + 1, sizeof *spreads);
    double *gaps = arena_alloc(preparer->arena, count + 1, sizeof *gaps);
    NameMap features = names_index(prepared->spec.features, preparer->arena);
    for (size_t i = 0; i < count; i++) {
        const Column *column = &dataset->columns[i];
        bool is_feature = name_map_has(&features, column->name);
        bool is_scaled = prepared->target.task == TASK_REGRESSION && names_have(prepared->target.columns, column->name);
        if (column->numbers && (is_feature || is_scaled))
            spreads[i] = spread_sums_of(column->numbers, 1, prepared->first.training);
        if (is_feature) gaps[i] = column_count_gaps((ColumnRows){column, prepared->first.training}) > 0;
    }
    pool_spreads(prepared->remote, spreads, dataset->column_count);
    remote_sum(prepared->remote, "column summaries", gaps, dataset->column_count);
    PooledColumn *pooled = arena_alloc(preparer->arena, count + 1, sizeof *pooled);
    prepared->pooled_columns = pooled;
    for (size_t i = 0; i < count; i++) {
        pooled[i] = (PooledColumn){spreads[i], gaps[i] != 0};
        if (spreads[i].count < 0 || !isfinite(spreads[i].variance))
            return mistake_add(preparer->findings.mistakes, "/features",
                               "some party has numbers beyond 1e30, which are too large to sum; ignore that column");
    }
    return true;
}
