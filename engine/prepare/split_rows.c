/* Splits in which each row goes its own way: at random and class by class, or in file order. */
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/prepare/preparer.h"

/* A class, or all the rows. */
typedef struct {
    int64_t rows, held; /* that are still to come */
    int64_t first;      /* the rows in the strata before it */
} Stratum;

typedef struct {
    Stratum *items;
    int64_t count;
    const double *classes; /* by row; NULL if there is one stratum */
} Strata;

static Stratum *stratum_of(Strata strata, int64_t row) {
    return &strata.items[strata.classes ? (int64_t)strata.classes[row] : 0];
}

static Strata count_strata(const Examples *examples, Split split) {
    Strata strata = {.count = split.is_stratified ? split.class_count : 1,
                     .classes = split.is_stratified ? examples->labels.values : NULL};
    strata.items = memory_alloc((size_t)strata.count, sizeof *strata.items);
    for (int64_t i = 0; i < examples->rows.count; i++)
        stratum_of(strata, row_set_at(examples->rows, i))->rows++;
    for (int64_t i = 1; i < strata.count; i++)
        strata.items[i].first = strata.items[i - 1].first + strata.items[i - 1].rows;
    return strata;
}

/* Rounding carries over from one class to the next, so the total is right; and every class keeps a row to train on. */
static void share_out(Strata strata, double fraction) {
    int64_t held = 0;
    for (Stratum *stratum = strata.items, *end = stratum + strata.count; stratum < end; stratum++) {
        int64_t rows = stratum->first + stratum->rows;
        int64_t due = size_max(fraction > 0 && stratum + 1 == end, llround(fraction * (double)rows)) - held;
        stratum->held = size_max(0, size_min(due, stratum->rows - 1));
        held += stratum->held;
    }
}

/* Selection sampling: each row is held with the chance that makes the count come out exactly. */
static void hold_out(Examples *examples, Split split, Strata strata) {
    share_out(strata, split.fraction);
    for (int64_t i = 0; i < examples->rows.count; i++) {
        int64_t row = row_set_at(examples->rows, i);
        Stratum *stratum = stratum_of(strata, row);
        bool is_held = split.shuffles ? random_below(split.key, (uint64_t)row, stratum->rows) < stratum->held
                                      : stratum->rows <= stratum->held;
        examples->parts[row] = is_held ? HELD_PART : TRAINED_PART;
        stratum->held -= is_held;
        stratum->rows--;
    }
}

/* As cards are dealt, each class going on where the one before ends: so the folds differ by a row at the most. */
static bool deal_folds(Examples *examples, int folds, Strata strata, uint64_t key, Error *error) {
    RowSet rows = examples->rows;
    SCOPED int32_t *deck = memory_try_alloc(rows.count, sizeof *deck, error);
    if (!deck) return false;
    for (int64_t i = 0; i < rows.count; i++)
        deck[i] = (int32_t)row_set_at(rows, i);
    random_shuffle(key, deck, rows.count);
    for (int64_t i = 0; i < rows.count; i++)
        examples->parts[deck[i]] = (uint8_t)(stratum_of(strata, deck[i])->first++ % folds);
    return true;
}

static void cut_folds(Examples *examples, int folds) {
    for (int64_t i = 0; i < examples->rows.count; i++)
        examples->parts[row_set_at(examples->rows, i)] = (uint8_t)(i * folds / examples->rows.count);
}

bool split_single_rows(Examples *examples, Split split, Findings findings) {
    if (split.folds > examples->rows.count)
        return mistake_add(findings.mistakes, "/validation/folds", "is more than the %lld row(s) that have a target",
                           (long long)examples->rows.count);
    Strata strata = count_strata(examples, split);
    bool is_split = true;
    if (!split.folds)
        hold_out(examples, split, strata);
    else if (split.shuffles)
        is_split = deal_folds(examples, split.folds, strata, split.key, findings.error);
    else
        cut_folds(examples, split.folds);
    free(strata.items);
    return is_split;
}
