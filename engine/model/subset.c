#include "engine/model/subset.h"

#include "engine/base/caseless.h"
#include "engine/base/vectors.h"
#include "engine/prepare/reorder.h"
#include "engine/prepare/series/timeline.h"

#include <math.h>

/* The dataset's series, numbered in the order in which forecasts list them. */
typedef struct {
    int32_t *of_row; /* −1 for a row with no group */
    int64_t count;   /* some numbers may have no rows */
} Numbering;

static size_t sort_distinct(double *numbers, size_t count) {
    qsort(numbers, count, sizeof *numbers, compare_doubles);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || numbers[i] != numbers[kept - 1]) numbers[kept++] = numbers[i];
    return kept;
}

/* New values are gathered behind the sorted ones until they are as many, so few distinct ones need few sorts. */
static bool number_by_value(Numbering *numbering, const double *values, int64_t rows, Error *error) {
    SCOPED double *distinct = memory_try_alloc(rows, sizeof *distinct, error);
    if (!distinct) return false;
    size_t sorted = 0, count = 0;
    for (const double *value = values; value < values + rows; value++) {
        if (isnan(*value) || bsearch(value, distinct, sorted, sizeof *distinct, compare_doubles)) continue;
        distinct[count++] = *value;
        if (count > 2 * sorted) sorted = count = sort_distinct(distinct, count);
    }
    count = sort_distinct(distinct, count);
    for (int64_t row = 0; row < rows; row++) {
        const double *found =
            isnan(values[row]) ? NULL : bsearch(&values[row], distinct, count, sizeof *distinct, compare_doubles);
        numbering->of_row[row] = found ? (int32_t)(found - distinct) : -1;
    }
    numbering->count = (int64_t)count;
    return true;
}

static void number_by_text(Numbering *numbering, const Column *groups, int64_t rows, Match match, Arena *arena) {
    const int32_t *ranks = timeline_rank_groups(groups, rows, match, arena);
    for (int64_t row = 0; row < rows; row++)
        numbering->of_row[row] = groups->codes[row] < 0 ? -1 : ranks[groups->codes[row]];
    numbering->count = groups->texts.count;
}

/* The series on their way to being picked. */
typedef struct {
    const Dataset *dataset;
    const Column *groups; /* NULL if all the rows are one series */
    const SeriesOptions *options;
    Numbering numbering;
    Arena arena;
} Picking;

static bool number_series(Picking *picking, Match match, Error *error) {
    const Column *groups = picking->groups;
    int64_t rows = picking->dataset->rows;
    picking->numbering = (Numbering){arena_try_alloc(&picking->arena, rows, sizeof(int32_t), error), 1};
    if (!picking->numbering.of_row) return false;
    if (groups && groups->numbers) return number_by_value(&picking->numbering, groups->numbers, rows, error);
    if (groups && groups->codes) number_by_text(&picking->numbering, groups, rows, match, &picking->arena);
    return true;
}

static bool name_matches(const Picking *picking, int64_t row) {
    const SeriesOptions *options = picking->options;
    if (!options->group && !options->search) return true;
    json_auto_t *cell = dataset_cell_json(picking->dataset, picking->groups, row);
    NumberText room;
    const char *name = class_text(cell, &room);
    return (!options->group || text_equals(name, options->group)) &&
           (!options->search || caseless_contains(name, options->search));
}

typedef struct {
    int64_t rows, place; /* where its next row goes in the subset; −1 if it is not picked */
    bool matches;
} Tally;

/* Any spelling of a group finds it. */
static void tally_series(const Picking *picking, Tally *tallies) {
    const int32_t *codes = picking->groups ? picking->groups->codes : NULL;
    SCOPED bool *is_tried = memory_alloc(codes ? (size_t)picking->groups->texts.count : 0, sizeof *is_tried);
    for (int64_t row = 0; row < picking->dataset->rows; row++) {
        if (picking->numbering.of_row[row] < 0) continue;
        Tally *tally = &tallies[picking->numbering.of_row[row]];
        if (codes ? !is_tried[codes[row]] : tally->rows == 0) tally->matches |= name_matches(picking, row);
        if (codes) is_tried[codes[row]] = true;
        tally->rows++;
    }
}

static void pick_series(Subset *subset, const Picking *picking, Tally *tallies, Arena *arena) {
    const SeriesOptions *options = picking->options;
    int64_t *starts = NULL, start_count = 0, rows = 0;
    *ARENA_PUSH(arena, starts, start_count) = 0;
    for (Tally *tally = tallies; tally < tallies + picking->numbering.count; tally++) {
        tally->place = -1;
        if (!tally->matches || subset->total++ < options->offset) continue;
        if (options->limit && start_count > options->limit) continue;
        tally->place = rows;
        rows += tally->rows;
        *ARENA_PUSH(arena, starts, start_count) = rows;
    }
    subset->starts = starts;
    subset->count = start_count - 1;
    subset->rows.rows = rows;
}

static bool copy_rows(Subset *subset, Picking *picking, Tally *tallies, Arena *arena, Error *error) {
    const Dataset *dataset = picking->dataset;
    int32_t *rows = arena_try_alloc(&picking->arena, subset->rows.rows, sizeof *rows, error);
    if (!rows) return false;
    for (int32_t row = 0; row < dataset->rows; row++) {
        int32_t number = picking->numbering.of_row[row];
        if (number >= 0 && tallies[number].place >= 0) rows[tallies[number].place++] = row;
    }
    Column *columns = arena_alloc(arena, (size_t)dataset->column_count, sizeof *columns);
    for (int i = 0; i < dataset->column_count && !error_is_set(error); i++)
        columns[i] = column_reorder(&dataset->columns[i], (RowSet){rows, 0, subset->rows.rows}, arena, NULL, error);
    subset->rows.columns = columns;
    return !error_is_set(error);
}

static bool select_rows(Subset *subset, Picking *picking, Arena *arena, Error *error) {
    const SeriesOptions *options = picking->options;
    if (picking->groups && picking->groups->type == COLUMN_TENSOR) picking->groups = NULL;
    if (!picking->groups && (options->group || options->search))
        return error_set(error, ERROR_INVALID, "invalid_parameter", "these rows are one series, which has no name");
    if (!number_series(picking, subset->target->group_match, error)) return false;
    Tally *tallies = arena_try_alloc(&picking->arena, picking->numbering.count, sizeof *tallies, error);
    if (!tallies) return false;
    tally_series(picking, tallies);
    pick_series(subset, picking, tallies, arena);
    if (options->group && subset->total == 0)
        return error_set(error, ERROR_INVALID, "unknown_group", "no row has \"%.200s\" as its \"%.200s\"",
                         options->group, picking->groups->name);
    return subset->count == 0 || copy_rows(subset, picking, tallies, arena, error);
}

Subset *subset_open(const Dataset *dataset, const Target *target, const SeriesOptions *options, Arena *arena,
                    Error *error) {
    Subset *subset = ARENA_NEW(arena, Subset);
    *subset = (Subset){*dataset, .target = target};
    const char *group = target->sequence.group;
    Picking picking = {dataset, group ? dataset_match_column(dataset, group) : NULL, options};
    bool is_done = select_rows(subset, &picking, arena, error);
    arena_free(&picking.arena);
    return is_done ? subset : NULL;
}

static int by_time_and_row(const void *left, const void *right) {
    const TimedRow *a = left, *b = right;
    return a->time != b->time ? compare_doubles(&a->time, &b->time) : a->row - b->row;
}

static int by_containing(const void *row, const void *start) {
    const int64_t *bounds = start;
    return (*(const int64_t *)row >= bounds[1]) - (*(const int64_t *)row < bounds[0]);
}

json_t *subset_history(const Subset *subset, int64_t row, int64_t most) {
    const Dataset *dataset = &subset->rows;
    Names targets = subset->target->columns;
    const Column *times = dataset_match_column(dataset, subset->target->sequence.time);
    const Column *first_target = dataset_match_column(dataset, targets.items[0]);
    const int64_t *start = bsearch(&row, subset->starts, (size_t)subset->count, sizeof *start, by_containing);
    SCOPED TimedRow *rows = memory_alloc((size_t)(start[1] - start[0]), sizeof *rows);
    int64_t count = 0, kept = 0;
    for (int64_t each = start[0]; each < start[1]; each++)
        if (!column_lacks_cell(times, each)) rows[count++] = (TimedRow){0, times->numbers[each], (int32_t)each};
    qsort(rows, (size_t)count, sizeof *rows, by_time_and_row);
    for (int64_t i = 0; i < count; i++) {
        bool is_repeated = i + 1 < count && rows[i + 1].time == rows[i].time;
        if (!is_repeated && !column_lacks_cell(first_target, rows[i].row)) rows[kept++] = rows[i];
    }
    json_t *time_list = json_array(), *value_list = json_array();
    for (int64_t i = size_max(kept - most, 0); i < kept; i++)
        json_array_append_new(time_list, dataset_cell_json(dataset, times, rows[i].row));
    for (int64_t index = 0; index < targets.count; index++) {
        const Column *column = dataset_match_column(dataset, targets.items[index]);
        for (int64_t i = size_max(kept - most, 0); i < kept; i++)
            json_array_append_new(value_list, dataset_cell_json(dataset, column, rows[i].row));
    }
    return json_pack("{s:o, s:o}", "times", time_list, "values", value_list);
}
