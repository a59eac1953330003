/* Splits that keep rows together: those of one group or, with only a time column, those of one instant. */
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/base/vectors.h"
#include "engine/prepare/preparer.h"

typedef struct {
    double key; /* the same for the rows of a group */
    int32_t row;
} Member;

typedef struct {
    const Member *members;
    int64_t size;
    double stratum, place; /* by which the groups are put in order */
} Group;

static int compare_members(const void *left, const void *right) {
    const Member *a = left, *b = right;
    return a->key != b->key ? compare_doubles(&a->key, &b->key) : a->row - b->row;
}

static int compare_groups(const void *left, const void *right) {
    const Group *a = left, *b = right;
    if (a->stratum != b->stratum) return compare_doubles(&a->stratum, &b->stratum);
    return a->place != b->place ? compare_doubles(&a->place, &b->place) : a->members->row - b->members->row;
}

/* −∞ for a missing value. */
static double key_of(const Column *column, int64_t row, const int32_t *merged_codes) {
    if (column->numbers) return isnan(column->numbers[row]) ? -INFINITY : column->numbers[row];
    return column->codes[row] < 0 ? -INFINITY : (double)merged_codes[column->codes[row]];
}

static void sort_members(const Examples *examples, Split split, Member *members) {
    SCOPED_ARENA arena = {0};
    const Column *column = split.groups ? split.groups : split.times;
    const int32_t *merged_codes = NULL;
    if (!column->numbers) {
        int64_t rows = examples->dataset->rows;
        Match match = split.merges_spellings ? spellings_choose_column_match(column, rows) : MATCH_EXACT;
        merged_codes = spellings_merge_codes(column, rows, match, &arena);
    }
    for (int64_t i = 0; i < examples->rows.count; i++) {
        int64_t row = row_set_at(examples->rows, i);
        members[i] = (Member){key_of(column, row, merged_codes), (int32_t)row};
    }
    qsort(members, (size_t)examples->rows.count, sizeof *members, compare_members);
}

/* A row with no value is a group of its own. */
static int64_t find_groups(const Member *members, int64_t rows, Group *groups) {
    int64_t count = 0;
    for (int64_t i = 0; i < rows; i++) {
        if (i == 0 || members[i].key != members[i - 1].key || isinf(members[i].key))
            groups[count++].members = members + i;
        groups[count - 1].size++;
    }
    return count;
}

/* −∞ if no row has a time, so that such a group trains. */
static double start_of(const Group *group, const Column *times) {
    double start = NAN;
    for (int64_t i = 0; i < group->size; i++)
        start = fmin(start, times->numbers[group->members[i].row]);
    return isnan(start) ? -INFINITY : start;
}

/* By their start, or at random within the class of their first row, or as the file has them. */
static void sort_groups(const Examples *examples, Split split, Group *groups, int64_t count) {
    for (Group *group = groups; group < groups + count; group++) {
        int32_t row = group->members->row;
        if (split.times) group->place = start_of(group, split.times);
        if (split.shuffles) group->place = random_uniform(split.key, (uint64_t)row);
        if (split.is_stratified) group->stratum = examples->labels.values[row];
    }
    qsort(groups, (size_t)count, sizeof *groups, compare_groups);
}

static void assign(Examples *examples, const Group *group, int part) {
    for (int64_t i = 0; i < group->size; i++)
        examples->parts[group->members[i].row] = (uint8_t)part;
}

/* Each group joins the smallest fold so far. */
static void fill_folds(Examples *examples, int folds, const Group *groups, int64_t count) {
    int64_t sizes[MOST_FOLDS] = {0};
    for (const Group *group = groups; group < groups + count; group++) {
        int smallest = 0;
        for (int fold = 1; fold < folds; fold++)
            if (sizes[fold] < sizes[smallest]) smallest = fold;
        sizes[smallest] += group->size;
        assign(examples, group, smallest);
    }
}

/* From the last group back, one is held if that brings the held rows nearer to what is due. Shuffled groups are held
 * evenly along the way, so that every class gives its share; others are held in one run. Each side gets a group. */
static void hold_out(Examples *examples, Split split, const Group *groups, int64_t count) {
    double held = 0, seen = 0;
    bool is_full = false;
    for (const Group *group = groups + count - 1; group > groups; group--) {
        seen += (double)group->size;
        double due = split.fraction * (split.shuffles ? seen : (double)examples->rows.count);
        bool is_needed = held == 0 && (!split.shuffles || group == groups + 1);
        bool is_held = !is_full && isfinite(group->place) && (is_needed || held + (double)group->size / 2 <= due);
        is_full = !is_held && !split.shuffles;
        if (is_held) held += (double)group->size;
        assign(examples, group, is_held ? HELD_PART : TRAINED_PART);
    }
    assign(examples, groups, TRAINED_PART);
}

static bool deal_groups(Examples *examples, Split split, Group *groups, int64_t count, Findings findings) {
    const char *name = (split.groups ? split.groups : split.times)->name;
    if (count < size_max(2, split.folds))
        return mistake_add(findings.mistakes, split.groups ? "/validation/group_column" : "/validation/time_column",
                           "\"%.200s\" has %lld different value(s), and this split needs %d", name, (long long)count,
                           (int)size_max(2, split.folds));
    sort_groups(examples, split, groups, count);
    if (split.folds)
        fill_folds(examples, split.folds, groups, count);
    else
        hold_out(examples, split, groups, count);
    return true;
}

bool split_groups(Examples *examples, Split split, Findings findings) {
    int64_t rows = examples->rows.count;
    SCOPED Member *members = memory_try_alloc(rows, sizeof *members, findings.error);
    SCOPED Group *groups = members ? memory_try_alloc(rows, sizeof *groups, findings.error) : NULL;
    if (!groups) return false;
    sort_members(examples, split, members);
    return deal_groups(examples, split, groups, find_groups(members, rows, groups), findings);
}
