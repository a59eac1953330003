#include "engine/prepare/fitting.h"

#include "engine/prepare/backbone.h"
#include "engine/prepare/known_spellings.h"

enum { MOST_RECORD_BYTES = 24 << 20, ALL_ORDINAL_LEVELS = 200000, ALL_SPLIT_TERMS = 30000 };

typedef struct {
    const Prepared *prepared;
    const Spec *spec;
    const ModelNeeds *model;
    json_t *fitted;
    Findings findings;
} Fitter;

/* The record that init.from has, unless the spec asks for something else. */
static json_t *inherited_record(const Fitter *fitter, const Column *column, const EncodingSpec *given) {
    const Prepared *prepared = fitter->prepared;
    const Encoder *theirs = prepared->inherited ? features_find(prepared->inherited->features, column->name) : NULL;
    if (!theirs || !theirs->encoding->suits(column)) return NULL;
    if (theirs->encoding->keeps_gaps && !fitter->model->splits) return NULL;
    json_auto_t *own = field_encode(ENCODING_FIELD, theirs->settings), *overridden = json_copy(own);
    json_object_update_new(overridden, field_encode(ENCODING_FIELD, given));
    return json_equal(own, overridden) ? json_deep_copy(theirs->record) : NULL;
}

static bool check_encoding(const Fitter *fitter, const Column *column, const Encoding *encoding) {
    Pointer pointer = pointer_to_member("/preprocessing/columns", column->name);
    json_t *mistakes = fitter->findings.mistakes;
    if (!encoding->suits(column))
        return mistake_add(mistakes, pointer.text, "\"%.200s\" is a %s, which the %s encoding cannot take",
                           column->name, column_type_name(column->type), encoding->variant.name);
    if (encoding == &TOKENS_ENCODING && fitter->model->splits)
        return mistake_add(mistakes, pointer.text, "the tokens encoding is for an embedding; trees read \"hashed\"");
    if (encoding->keeps_gaps && !fitter->model->splits)
        return mistake_add(mistakes, pointer.text, "the %s encoding is only for a \"trees\" model",
                           encoding->variant.name);
    return !fitter->prepared->is_sharded || encoding->merge ||
           mistake_add(mistakes, pointer.text,
                       "the %s encoding is fitted on the rows' own values, which parties do not share; use \"number\"",
                       encoding->variant.name);
}

static ColumnRows training_rows(const Prepared *prepared, const Fold *fold, const char *column) {
    return (ColumnRows){dataset_column(fold->examples->dataset, column), prepared_fitting_rows(prepared, fold)};
}

static void summarise_and_finish(const Prepared *prepared, Fitting fitting, const char *column, json_t *record) {
    const Encoding *encoding = fitting.settings->encoding;
    void *summary = encoding->summarise(fitting, training_rows(prepared, prepared->shard_folds, column));
    for (int shard = 1; shard < prepared->shard_count; shard++) {
        Arena arena = {0};
        Fitting own = fitting;
        own.arena = &arena;
        encoding->merge(fitting, summary,
                        encoding->summarise(own, training_rows(prepared, &prepared->shard_folds[shard], column)));
        arena_free(&arena);
    }
    const PooledColumn *pooled = prepared_pooled_column(prepared, column);
    if (pooled && encoding->pool)
        encoding->pool(fitting, summary, training_rows(prepared, &prepared->first, column), &pooled->spread);
    encoding->finish(fitting, summary, record);
    int64_t gaps = pooled && pooled->has_gaps;
    for (int shard = 0; shard < prepared->shard_count; shard++)
        gaps += column_count_gaps(training_rows(prepared, &prepared->shard_folds[shard], column));
    if (gaps == 0) json_object_set_new(record, "had_no_gaps", json_true());
}

/* The columns of a kind share a budget, as their levels and terms must fit in the model's record. */
static int64_t share_of_budget(const Fitter *fitter, ColumnType type, int64_t budget, int64_t least) {
    const Dataset *dataset = prepared_dataset(fitter->prepared);
    int64_t sharers = 0;
    for (const Column *column = dataset->columns; column < dataset->columns + dataset->column_count; column++)
        sharers += column->type == type && (type == COLUMN_TEXT || column->texts.count > least);
    return size_max(least, budget / size_max(1, sharers));
}

static EncodingSpec *settings_for_splits(const Fitter *fitter, const Column *column, Arena *arena) {
    enum { LEAST_SHARE = 256 };
    static const Encoding *const BY_TYPE[] = {
        [COLUMN_NUMBER] = &RAW_ENCODING,    [COLUMN_CATEGORY] = &ORDINAL_ENCODING,
        [COLUMN_TEXT] = &HASHED_ENCODING,   [COLUMN_DATETIME] = &DATE_PARTS_ENCODING,
        [COLUMN_TENSOR] = &TENSOR_ENCODING,
    };
    EncodingSpec *settings = encoding_defaults(BY_TYPE[column->type], arena);
    if (column->type == COLUMN_CATEGORY && column->texts.count > LEAST_SHARE) {
        int64_t most = share_of_budget(fitter, COLUMN_CATEGORY, ALL_ORDINAL_LEVELS, LEAST_SHARE);
        if (column->texts.count > most) settings->max_levels = some_integer(most);
    }
    if (column->type == COLUMN_TEXT) {
        settings->max_terms = share_of_budget(fitter, COLUMN_TEXT, ALL_SPLIT_TERMS, LEAST_SHARE);
        settings->characters = some_integer(0);
    }
    return settings;
}

static EncodingSpec *usual_settings(const Fitter *fitter, const Column *column, bool holds_ids, Arena *arena) {
    if (fitter->model->splits) return settings_for_splits(fitter, column, arena);
    const Encoding *encoding = holds_ids && TOKENS_ENCODING.suits(column) ? &TOKENS_ENCODING : encoding_for(column);
    EncodingSpec *settings = encoding_defaults(encoding, arena);
    int64_t most = fitter->prepared->inherited ? 0 : fitter->model->most_inputs;
    if (most && encoding == &ONE_HOT_ENCODING && column->texts.count > most) settings->max_levels = some_integer(most);
    if (most && encoding == &HASHED_ENCODING) {
        settings->max_terms = most;
        settings->characters = some_integer(0);
    }
    return settings;
}

static json_t *fit_record(const Fitter *fitter, const Column *column, const EncodingSpec *given, Arena *arena) {
    const Prepared *prepared = fitter->prepared;
    int64_t id_count = model_id_count(fitter->model, column->name);
    EncodingSpec *settings = given ? ARENA_COPY(arena, given) : usual_settings(fitter, column, id_count > 0, arena);
    if (!check_encoding(fitter, column, settings->encoding)) return NULL;
    Fitting fitting = {settings, spec_scales(fitter->spec) && !id_count, id_count, arena,
                       spec_merges_spellings(fitter->spec)};
    fitting.remote = prepared->remote;
    if (encoding_has_backbone(settings->encoding) &&
        !(fitting.backbone = prepared_find_backbone(prepared, column, settings, fitter->findings.mistakes)))
        return NULL;
    if (prepared->remote && settings->encoding == &TOKENS_ENCODING)
        tokens_settle_length(settings, training_rows(prepared, &prepared->first, column->name), prepared->remote);
    if (settings->encoding->settle)
        settings->encoding->settle(settings, training_rows(prepared, &prepared->first, column->name), fitting.scales,
                                   arena);
    json_auto_t *record = field_encode(ENCODING_FIELD, settings);
    json_object_set_new(record, "column", json_string(column->name));
    char *text = json_to_text(record);
    const char *key = arena_format(arena, "%lld %s", (long long)id_count, text);
    free(text);
    if (!json_object_get(fitter->fitted, key)) {
        summarise_and_finish(prepared, fitting, column->name, record);
        json_object_set(fitter->fitted, key, record);
    }
    return json_incref(json_object_get(fitter->fitted, key));
}

static json_t *make_record(const Fitter *fitter, const char *name) {
    const Column *column = dataset_column(prepared_dataset(fitter->prepared), name);
    const EncodingSpec *given = spec_encoding(fitter->spec, name);
    json_t *record = inherited_record(fitter, column, given);
    Arena arena = {0};
    if (!record) record = fit_record(fitter, column, given, &arena);
    arena_free(&arena);
    return record;
}

static void check_named_columns(const Fitter *fitter, Arena *arena) {
    NameMap named = fitter->spec->preprocessing->columns.keys, features = names_index(fitter->spec->features, arena);
    for (int64_t i = 0; i < named.count; i++) {
        const char *name = key_at(named, i);
        if (name_map_has(&features, name)) continue;
        Pointer pointer = pointer_to_member("/preprocessing/columns", name);
        if (prepared_find_column(fitter->prepared, name, pointer.text, fitter->findings.mistakes))
            mistake_add(fitter->findings.mistakes, pointer.text, "would do nothing: \"%.200s\" is not a feature", name);
    }
}

/* They stand in the file's header as a text, in which each quote and backslash takes two bytes. */
static bool fit_in_model_file(const Prepared *prepared, json_t *records) {
    json_auto_t *largest_parts = json_pack("[O, O, O?]", records, prepared->schema, prepared->target.classes);
    Buffer text = {.limit = MOST_RECORD_BYTES};
    bool fits = json_append(&text, largest_parts);
    size_t bytes = text.length;
    for (size_t i = 0; i < text.length; i++)
        bytes += text.bytes[i] == '"' || text.bytes[i] == '\\';
    buffer_free(&text);
    return fits && bytes <= MOST_RECORD_BYTES;
}

static const PreprocessingSpec *resolved_section(const Spec *spec, const Features *features, Arena *arena) {
    const EncodingSpec **settings = arena_alloc(arena, (size_t)features->encoder_count, sizeof *settings);
    for (int i = 0; i < features->encoder_count; i++)
        settings[i] = features->encoders[i].settings;
    PreprocessingSpec *section = ARENA_COPY(arena, spec->preprocessing);
    section->columns = (EncodingMap){settings, features->index_by_column};
    return section;
}

bool features_fit(Features *features, const Prepared *prepared, Spec *spec, const ModelNeeds *model, json_t *fitted,
                  Arena *arena, Findings findings) {
    Fitter fitter = {prepared, spec, model, fitted, findings};
    json_t *records = arena_keep_json(arena, json_array());
    for (int64_t i = 0; i < spec->features.count; i++)
        json_array_append_new(records, make_record(&fitter, spec->features.items[i]));
    check_named_columns(&fitter, arena);
    if ((int64_t)json_array_size(records) < spec->features.count) return false;
    if (!features_open(features, arena, records))
        return mistake_add(findings.mistakes, "/preprocessing", "a column cannot be encoded: it is empty or too large");
    /* A rare spelling must not leave its shard in the model. */
    for (int i = 0; i < features->encoder_count && !prepared->remote; i++)
        for (const Examples *shard = prepared->shards; shard < prepared->shards + prepared->shard_count; shard++)
            known_spellings_record(&features->encoders[i], json_array_get(records, (size_t)i), shard->dataset);
    if (!fit_in_model_file(prepared, records))
        return mistake_add(findings.mistakes, "/preprocessing",
                           "the levels of the categories take more than 24 MiB; raise a min_count, or ignore a column");
    if (prepared->backbones) features_take_backbones(features, prepared->backbones->all);
    spec->preprocessing = resolved_section(spec, features, arena);
    return true;
}
