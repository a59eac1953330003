/* A warm start is validated only on rows that init.from has not trained on. */
#include "engine/base/memory.h"
#include "engine/prepare/preparer.h"
#include "engine/prepare/seen.h"

/* Fewer, in any fold, can neither pick an epoch nor give a score. */
enum { LEAST_UNSEEN_ROWS = 5 };

/* A validation dataset is one fold. */
static int fold_of(const Examples *examples, int64_t row) {
    return examples->parts ? examples->parts[row] : 0;
}

static bool can_validate(const Prepared *prepared, const Examples *examples, RowSet rows, int fold) {
    int64_t count = 0;
    double lowest = NAN, highest = NAN;
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = row_set_at(rows, i);
        if (fold_of(examples, row) != fold) continue;
        count++;
        lowest = fmin(lowest, examples->labels.values[row * prepared->target.width]);
        highest = fmax(highest, examples->labels.values[row * prepared->target.width]);
    }
    return count >= LEAST_UNSEEN_ROWS && (!prepared->target.classes || lowest < highest);
}

/* A window's targets may overlap those of a later one that is still held out, so it cannot train either. */
static void release_rows(Examples *examples, int folds, RowSet unseen) {
    for (int64_t i = 0, next = 0; i < examples->rows.count; i++) {
        int64_t row = row_set_at(examples->rows, i);
        if (next < unseen.count && row_set_at(unseen, next) == row)
            next++;
        else if (examples->parts[row] < folds)
            examples->parts[row] = examples->series ? UNUSED_PART : (uint8_t)folds;
    }
}

bool split_keep_unseen(Prepared *prepared, const SeenRows *seen, Examples *examples, Arena *arena, Findings findings) {
    if (!seen_can_tell(seen, examples->as_uploaded) || !names_equal(seen->targets, prepared->target.columns))
        return true;
    prepared->seen_by_origin = seen;
    RowSet unseen = examples->rows;
    if (!seen_remove(seen, examples, examples->as_uploaded, &unseen, arena, findings.error)) return false;
    int folds = (int)size_max(1, prepared->fold_count);
    int64_t held = 0, held_unseen = 0;
    for (int64_t i = 0; i < examples->rows.count; i++)
        held += fold_of(examples, row_set_at(examples->rows, i)) < folds;
    for (int64_t i = 0; i < unseen.count; i++)
        held_unseen += fold_of(examples, row_set_at(unseen, i)) < folds;
    if (held_unseen == held) return true;
    for (int fold = 0; fold < folds; fold++)
        prepared->is_unscored |= !can_validate(prepared, examples, unseen, fold);
    if (prepared->is_unscored)
        warning_add(findings.warnings, "no_unseen_rows",
                    "init.from has trained on %lld of the %lld validation rows, and too few are left for a score: the "
                    "result has none, and those of the epochs flatter the model; validate on rows that it has not had",
                    (long long)(held - held_unseen), (long long)held);
    else if (examples->parts)
        release_rows(examples, folds, unseen);
    else
        examples->rows = unseen;
    return true;
}
