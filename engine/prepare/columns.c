/* Which columns are the features. */
#include "engine/base/memory.h"
#include "engine/prepare/preparer.h"

enum { MOST_NAMED_COLUMNS = 50, MOST_WINDOWED_LEVELS = 100 };

static const char LOOKS_LIKE_ID[] = "it looks like an id";

bool column_is_constant(const Column *column, int64_t rows) {
    if (column->type == COLUMN_TENSOR) return false;
    if (column->missing == rows) return true;
    if (column->numbers) return column->minimum == column->maximum;
    for (int64_t code = 1; code < column->texts.count; code++)
        if (!text_equals(text_list_at(&column->texts, code), text_list_at(&column->texts, 0))) return false;
    return column->missing == 0;
}

static bool is_id_anywhere(const Preparer *preparer, const Column *column) {
    const Prepared *prepared = preparer->prepared;
    if (prepared->remote) return name_map_has(&preparer->remote_ids, column->name);
    for (const Examples *shard = prepared->shards; shard < prepared->shards + prepared->shard_count; shard++)
        if (column_is_id(dataset_column(shard->dataset, column->name), shard->dataset->rows)) return true;
    return false;
}

static const char *first_text(const Column *column) {
    return column->texts.count > 0 ? text_list_at(&column->texts, 0) : "";
}

/* A column that is constant within each shard may still tell them apart. */
static bool is_constant_everywhere(const Preparer *preparer, const Column *column) {
    const Prepared *prepared = preparer->prepared;
    if (prepared->remote) return name_map_has(&preparer->remote_constants, column->name);
    for (const Examples *shard = prepared->shards; shard < prepared->shards + prepared->shard_count; shard++) {
        const Column *own = dataset_column(shard->dataset, column->name);
        if (!column_is_constant(own, shard->dataset->rows)) return false;
        if (own->numbers && own->minimum != column->minimum && !(isnan(own->minimum) && isnan(column->minimum)))
            return false;
        if (own->codes && !text_equals(first_text(own), first_text(column))) return false;
    }
    return true;
}

typedef struct {
    Preparer *preparer;
    const Spec *spec;
    const Dataset *dataset;
    Arena *arena;
    NameMap targets, ignored;
} Selection;

/* What a column is that cannot be a feature; else NULL. A forecast's target is a feature too. */
static const char *role_of(const Selection *selection, const char *name) {
    if (!selection->spec->sequence && name_map_has(&selection->targets, name)) return "target";
    if (text_equals(selection->spec->sample_weight, name)) return "sample weight";
    return text_equals(selection->spec->exposure, name) ? "exposure" : NULL;
}

/* Whether it is a forecast's time, group or target, which are not chosen as the other features are. */
static bool makes_the_series(const Selection *selection, const char *name) {
    const SequenceSpec *sequence = selection->spec->sequence;
    return sequence && (name_map_has(&selection->targets, name) || text_equals(sequence->time, name) ||
                        text_equals(sequence->group, name));
}

/* As a box that is ticked or left blank does. Only trees and the auto model tell a gap from the mean. */
static bool speaks_by_gaps(const Selection *selection, const Column *column) {
    const Preparer *preparer = selection->preparer;
    bool flags_gaps = preparer->request->model.is_auto && spec_scales(selection->spec) &&
                      !preparer->prepared->is_sharded && !selection->spec->sequence;
    flags_gaps |= preparer->request->model.splits;
    return flags_gaps && column->numbers && column->missing > 0 && column->missing < selection->dataset->rows;
}

static const char *reason_not_to_window(const Column *column) {
    if (column->type == COLUMN_DATETIME) return "it is a date, and not the sequence's time";
    bool is_wide = column->type == COLUMN_TEXT || column->texts.count > MOST_WINDOWED_LEVELS ||
                   (column->type == COLUMN_TENSOR && !column->elements);
    return is_wide ? "it has too many inputs for each row of a window" : NULL;
}

/* NULL for a column that may help. */
static const char *reason_to_leave_out(const Selection *selection, const Column *column) {
    const Spec *spec = selection->spec;
    if (spec_encoding(spec, column->name) || (spec->sequence && names_have(spec->sequence->known, column->name)))
        return NULL;
    if (spec->validation && text_equals(spec->validation->group_column, column->name))
        return "it is the group_column, so no validation row has a value that training has";
    if (is_id_anywhere(selection->preparer, column)) return LOOKS_LIKE_ID;
    if (is_constant_everywhere(selection->preparer, column) && !speaks_by_gaps(selection, column))
        return "it is constant";
    return spec->sequence ? reason_not_to_window(column) : NULL;
}

/* `reasons` is by column, here and below. */
static void report_left_out(const Dataset *dataset, const char *const *reasons, json_t *warnings) {
    int named = 0;
    for (int i = 0; i < dataset->column_count; i++)
        if (reasons[i] && named++ < MOST_NAMED_COLUMNS)
            warning_add(warnings, "column_left_out",
                        "\"%.200s\" is left out: %s; list it in \"features\" to use it anyway",
                        dataset->columns[i].name, reasons[i]);
    if (named > MOST_NAMED_COLUMNS)
        warning_add(warnings, "column_left_out", "%d more such columns are left out", named - MOST_NAMED_COLUMNS);
}

/* Those of a type that look like ids, which are then left out no longer. */
static void take_back_ids(const Selection *selection, ColumnType type, const char **reasons, Names *useful) {
    for (int i = 0; i < selection->dataset->column_count; i++) {
        if (selection->dataset->columns[i].type != type || reasons[i] != LOOKS_LIKE_ID) continue;
        reasons[i] = NULL;
        names_add(useful, selection->arena, selection->dataset->columns[i].name);
    }
}

/* All columns with no other role, less those that cannot help. But a table of nothing else keeps its texts, which may
 * be addresses or names, or failing those its numbers. */
static Names useful_columns(const Selection *selection) {
    const Dataset *dataset = selection->dataset;
    const char **reasons = arena_alloc(selection->arena, (size_t)dataset->column_count, sizeof *reasons);
    Names useful = {0};
    for (int i = 0; i < dataset->column_count; i++) {
        const char *name = dataset->columns[i].name;
        if (role_of(selection, name) || name_map_has(&selection->ignored, name)) continue;
        if (makes_the_series(selection, name) && !spec_encoding(selection->spec, name)) continue;
        reasons[i] = reason_to_leave_out(selection, &dataset->columns[i]);
        if (!reasons[i]) names_add(&useful, selection->arena, name);
    }
    if (!selection->spec->sequence && useful.count == 0) take_back_ids(selection, COLUMN_TEXT, reasons, &useful);
    if (!selection->spec->sequence && useful.count == 0) take_back_ids(selection, COLUMN_NUMBER, reasons, &useful);
    report_left_out(dataset, reasons, selection->preparer->findings.warnings);
    return useful;
}

static Names columns_of_model(const Selection *selection) {
    const Preparer *preparer = selection->preparer;
    Names named = preparer->request->model.columns, found = {0};
    NameMap seen = {0};
    for (const char **name = named.items; named.items && name < named.items + named.count; name++)
        if (name_map_add(&seen, selection->arena, *name, 0) && dataset_column(selection->dataset, *name) &&
            !role_of(selection, *name))
            names_add(&found, selection->arena, *name);
    return found;
}

/* Those of init.from, if this dataset has them all; else the job is about other data, and only borrows weights. */
static Names inherited_columns(const Selection *selection) {
    const Inherited *inherited = selection->preparer->request->inherited;
    Names found = {0};
    for (int i = 0; inherited && i < inherited->features->encoder_count; i++) {
        const char *name = inherited->features->encoders[i].column;
        if (!dataset_column(selection->dataset, name)) return (Names){0};
        if (!role_of(selection, name) && !name_map_has(&selection->ignored, name))
            names_add(&found, selection->arena, name);
    }
    return found;
}

static Names choose_columns(const Selection *selection) {
    Names chosen = columns_of_model(selection);
    if (chosen.count == 0) chosen = inherited_columns(selection);
    return chosen.count ? chosen : useful_columns(selection);
}

/* A forecast reads its own targets first, and all that is known ahead. The auto model's networks also get the date
 * last, unless the spec says otherwise. */
static Names with_series_columns(const Selection *selection, Names others) {
    const Preparer *preparer = selection->preparer;
    Names targets = spec_targets(selection->spec), all = {0};
    for (int64_t i = 0; i < targets.count; i++)
        if (dataset_column(selection->dataset, targets.items[i]) && !names_have(others, targets.items[i]))
            names_add(&all, selection->arena, targets.items[i]);
    for (int64_t i = 0; i < others.count; i++)
        names_add(&all, selection->arena, others.items[i]);
    Names known = selection->spec->sequence->known;
    for (int64_t i = 0; i < known.count; i++)
        if (dataset_column(selection->dataset, known.items[i]) && !names_have(all, known.items[i]))
            names_add(&all, selection->arena, known.items[i]);
    const Column *times = preparer->examples->series ? preparer->examples->series->times : NULL;
    bool is_free = preparer->request->model.is_auto && !preparer->request->inherited &&
                   !selection->spec->features.items && target_reads_windows(&preparer->prepared->target);
    if (is_free && times && times->type == COLUMN_DATETIME && !name_map_has(&selection->ignored, times->name) &&
        !names_have(all, times->name))
        names_add(&all, selection->arena, times->name);
    return all;
}

/* Any shard may have the column, and one on another machine does not say. */
static void check_ignored(const Selection *selection) {
    const Prepared *prepared = selection->preparer->prepared;
    Names ignored = selection->spec->ignore;
    for (int64_t i = 0; i < ignored.count; i++) {
        bool is_anywhere = prepared->remote != NULL;
        for (int shard = 0; shard < prepared->shard_count; shard++)
            is_anywhere |= dataset_column(prepared->shards[shard].dataset, ignored.items[i]) != NULL;
        if (!is_anywhere)
            prepare_find_column(selection->preparer, ignored.items[i], pointer_to_item("/ignore", (size_t)i).text);
    }
}

static void check_listed(const Selection *selection) {
    json_t *mistakes = selection->preparer->findings.mistakes;
    Names features = selection->spec->features;
    NameMap seen = {0};
    for (int64_t i = 0; i < features.count; i++) {
        const char *name = features.items[i], *role = role_of(selection, name);
        Pointer pointer = pointer_to_item("/features", (size_t)i);
        if (!prepare_find_column(selection->preparer, name, pointer.text)) continue;
        if (role)
            mistake_add(mistakes, pointer.text, "\"%.200s\" is the %s", name, role);
        else if (!name_map_add(&seen, selection->arena, name, 0))
            mistake_add(mistakes, pointer.text, "\"%.200s\" is listed twice", name);
    }
    if (features.items && selection->spec->ignore.items)
        mistake_add(mistakes, "/ignore", "would do nothing beside \"features\"; give one of the two");
}

/* A kernel's rows go by the order of the features, so the same features take the order that init.from has. */
static Names in_inherited_order(const Selection *selection, const Features *theirs, Names ours) {
    NameMap index = names_index(ours, selection->arena);
    Names shared = {0};
    for (int i = 0; i < theirs->encoder_count; i++)
        if (name_map_has(&index, theirs->encoders[i].column))
            names_add(&shared, selection->arena, theirs->encoders[i].column);
    if (shared.count == ours.count && shared.count == theirs->encoder_count) return shared;
    warning_add(selection->preparer->findings.warnings, "other_features",
                "init.from has %d feature(s), and this job has %lld of them among its %lld; a loaded layer that reads "
                "them may not mean what it did",
                theirs->encoder_count, (long long)shared.count, (long long)ours.count);
    return ours;
}

static json_t *describe_columns(const Selection *selection, Names features) {
    const Dataset *dataset = selection->dataset;
    json_t *schema = arena_keep_json(selection->arena, json_array());
    for (int64_t i = 0; i < features.count; i++)
        json_array_append_new(schema, dataset_column_schema(dataset, dataset_column(dataset, features.items[i])));
    for (const Column *column = dataset->columns; column < dataset->columns + dataset->column_count; column++) {
        const char *role = role_of(selection, column->name);
        bool orders = makes_the_series(selection, column->name) && !names_have(features, column->name);
        json_t *entry = role || orders ? dataset_column_schema(dataset, column) : NULL;
        if (text_equals(role, "target")) json_object_set_new(entry, "is_target", json_true());
        json_array_append_new(schema, entry);
    }
    return schema;
}

bool prepare_features(Preparer *preparer) {
    Spec *spec = preparer->spec;
    Arena *arena = preparer->arena;
    Selection selection = {preparer,
                           spec,
                           preparer->examples->dataset,
                           arena,
                           names_index(spec_targets(spec), arena),
                           names_index(spec->ignore, arena)};
    check_ignored(&selection);
    check_listed(&selection);
    if (mistakes_under(preparer->findings.mistakes, "/features")) return false;
    Names features = spec->features.items ? spec->features : choose_columns(&selection);
    if (spec->sequence) features = with_series_columns(&selection, features);
    if (features.count == 0)
        return mistake_add(preparer->findings.mistakes, "/features",
                           "no column is left to learn from: the others are ignored, constant or ids");
    const Inherited *inherited = preparer->request->inherited;
    spec->features = inherited ? in_inherited_order(&selection, inherited->features, features) : features;
    spec->ignore = (Names){0};
    preparer->prepared->schema = describe_columns(&selection, spec->features);
    return true;
}
