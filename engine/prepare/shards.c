/* Opening the training data: one dataset, or shards whose columns must agree. */
#include "engine/base/memory.h"
#include "engine/prepare/preparer.h"

static Pointer shard_pointer(const Preparer *preparer, int shard) {
    return pointer_to_item(preparer->request->shards_pointer, (size_t)shard);
}

static bool is_listed(const json_t *list, const json_t *item) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), item)) return true;
    return false;
}

/* A warning that the whole job already has is not told again. */
bool findings_add_of_shard(Findings findings, Findings own, const char *pointer, int shard) {
    json_t *note;
    size_t index;
    json_array_foreach (own.warnings, index, note)
        if (!is_listed(findings.warnings, note))
            warning_add(findings.warnings, json_text_at(note, "code"), "party %d: %s", shard + 1,
                        json_text_at(note, "detail"));
    json_array_foreach (own.mistakes, index, note)
        mistake_add(findings.mistakes, pointer_to_item(pointer, (size_t)shard).text, "%s: %s",
                    json_text_at(note, "pointer"), json_text_at(note, "detail"));
    return json_array_size(own.mistakes) == 0;
}

bool prepare_each_shard(Preparer *preparer, bool (*step)(Preparer *, Examples *, Findings)) {
    Prepared *prepared = preparer->prepared;
    if (!prepared->is_sharded) return step(preparer, prepared->shards, preparer->findings);
    bool are_right = true;
    for (int i = 0; i < prepared->shard_count; i++) {
        json_auto_t *mistakes = json_array(), *warnings = json_array();
        Findings own = {mistakes, warnings, preparer->findings.error};
        are_right &= step(preparer, &prepared->shards[i], own);
        are_right &= findings_add_of_shard(preparer->findings, own, preparer->request->shards_pointer, i);
    }
    return are_right;
}

/* By each column that the spec names: 1 if the job may read it, and 0 if it is ignored. */
static NameMap named_columns(const Spec *spec, Arena *arena) {
    const ValidationSpec *validation = spec->validation;
    const char *singles[] = {spec->sample_weight, spec->exposure, validation ? validation->group_column : NULL,
                             validation ? validation->time_column : NULL};
    Names lists[] = {spec->features, spec_targets(spec), {singles, COUNT_OF(singles)}};
    NameMap named = {0};
    for (const Names *list = lists; list < lists + COUNT_OF(lists); list++)
        for (int64_t i = 0; i < list->count; i++)
            if (list->items[i]) name_map_add(&named, arena, list->items[i], 1);
    for (int64_t i = 0; i < spec->ignore.count; i++)
        name_map_add(&named, arena, spec->ignore.items[i], 0);
    return named;
}

static bool may_be_read(const Spec *spec, const NameMap *named, const char *name) {
    return name_map_has(named, name) ? name_map_find(named, name) == 1 : !spec->features.items;
}

/* All that a model must know of a column before it reads a row. */
static const char *describe_column(const Column *column, Arena *arena) {
    if (column->type != COLUMN_TENSOR) return column_type_name(column->type);
    const char *elements = column->element == ELEMENT_UINT8 ? "byte" : "numeric";
    return arena_format(arena, "%s tensor of the shape %s", column->elements ? elements : "sparse",
                        shape_text(column->shape).text);
}

static bool check_columns(Preparer *preparer, const NameMap *named, int shard) {
    const Dataset *first = preparer->prepared->shards[0].dataset, *own = preparer->prepared->shards[shard].dataset;
    json_t *mistakes = preparer->findings.mistakes;
    Pointer pointer = shard_pointer(preparer, shard);
    for (const Column *column = first->columns; column < first->columns + first->column_count; column++) {
        if (!may_be_read(preparer->spec, named, column->name)) continue;
        const Column *match = dataset_column(own, column->name);
        if (!match)
            return mistake_add(mistakes, pointer.text, "lacks the first party's column \"%.200s\"", column->name);
        const char *ours = describe_column(match, preparer->arena), *theirs = describe_column(column, preparer->arena);
        if (!text_equals(ours, theirs))
            return mistake_add(mistakes, pointer.text,
                               "its \"%.200s\" is a %s, and the first party's is a %s; upload them alike (types= sets "
                               "a column's type), or ignore it",
                               column->name, ours, theirs);
    }
    for (const Column *column = own->columns; column < own->columns + own->column_count; column++)
        if (may_be_read(preparer->spec, named, column->name) && !dataset_column(first, column->name))
            return mistake_add(
                mistakes, pointer.text,
                "has a column \"%.200s\" that the first party lacks; list the shared ones in \"features\"",
                column->name);
    return true;
}

bool prepare_check_shards(Preparer *preparer) {
    const Prepared *prepared = preparer->prepared;
    if (prepared->shard_count == 1 || !prepared->shards[0].dataset) return true;
    NameMap named = named_columns(preparer->spec, preparer->arena);
    bool agree = true;
    for (int i = 1; i < prepared->shard_count; i++)
        agree &= !prepared->shards[i].dataset || check_columns(preparer, &named, i);
    return agree;
}

static bool check_remote_shards(Preparer *preparer) {
    const Dataset *dataset = preparer->prepared->shards->dataset;
    NameMap named = named_columns(preparer->spec, preparer->arena);
    json_auto_t *described = json_array();
    for (const Column *column = dataset->columns; column < dataset->columns + dataset->column_count; column++)
        if (may_be_read(preparer->spec, &named, column->name))
            json_array_append_new(described,
                                  json_pack("[s, s]", column->name, describe_column(column, preparer->arena)));
    return prepare_agree_on_columns(preparer, described);
}

static const Dataset *open_shard(Preparer *preparer, int shard) {
    const PrepareRequest *request = preparer->request;
    const json_t *schema = request->inherited ? request->inherited->schema : NULL;
    if (!preparer->prepared->is_sharded)
        return request->open_dataset(request->context, preparer->spec->dataset, schema, "/dataset");
    const char *id = request->shard_ids.items[shard];
    Pointer pointer = shard_pointer(preparer, shard);
    if (!names_have((Names){request->shard_ids.items, shard}, id))
        return request->open_dataset(request->context, id, schema, pointer.text);
    mistake_add(preparer->findings.mistakes, pointer.text, "is listed twice");
    return NULL;
}

/* Known before the labels are read. */
static int64_t rows_with_target(const Spec *spec, const Dataset *dataset) {
    Names targets = spec_targets(spec);
    const Column *column = targets.count ? dataset_column(dataset, targets.items[0]) : NULL;
    return dataset->rows - (column ? column->missing : 0);
}

bool prepare_open_shards(Preparer *preparer) {
    Prepared *prepared = preparer->prepared;
    prepared->is_sharded = preparer->request->shard_ids.items != NULL;
    prepared->shard_count = prepared->is_sharded ? (int)preparer->request->shard_ids.count : 1;
    prepared->shards = arena_alloc(preparer->arena, (size_t)prepared->shard_count, sizeof *prepared->shards);
    bool are_open = true;
    for (int i = 0; i < prepared->shard_count; i++) {
        prepared->shards[i].dataset = prepared->shards[i].as_uploaded = open_shard(preparer, i);
        are_open &= prepared->shards[i].dataset != NULL;
    }
    if (!prepare_check_shards(preparer) || !are_open || (prepared->remote && !check_remote_shards(preparer)))
        return false;
    Examples *largest = prepared->shards;
    for (Examples *shard = largest + 1; shard < prepared->shards + prepared->shard_count; shard++)
        if (rows_with_target(preparer->spec, shard->dataset) > rows_with_target(preparer->spec, largest->dataset))
            largest = shard;
    prepared->first.examples = preparer->examples = largest;
    return true;
}
