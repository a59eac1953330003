/* Scoring one model on several shards' validation rows, as if those were one table. */
#include "engine/base/memory.h"
#include "engine/job/fit.h"

/* The second scorer may be NULL. */
static void score_rows(Fit *fit, Scorer *all, Scorer *own) {
    Predictor *predictor = fit->predictor;
    RowSet rows = fit->fold.validation;
    for (int64_t first = 0; first < rows.count; first += predictor->block_rows) {
        RowSet block = row_set_part(rows, first, size_min(predictor->block_rows, rows.count - first));
        ScoredRows scored = {predictor_run(predictor, fit->validation_feed, block), &fit->fold.examples->labels, 0,
                             block};
        scorer_add_rows(all, predictor->team, scored);
        if (own) scorer_add_rows(own, predictor->team, scored);
    }
}

bool fit_validate_on_shards(Fit *shared, Fit *const *shards, Metrics *pooled, Metrics *by_shard) {
    const Prepared *prepared = shared->choice->prepared;
    const Link *link = &shared->choice->design.link;
    SCOPED_ARENA arena = {0};
    int64_t rows = 0;
    for (int i = 0; i < prepared->shard_count; i++)
        rows += shards[i]->fold.validation.count;
    Scorer *all = scorer_create(link, rows, &arena, shared->error);
    for (int i = 0; all && i < prepared->shard_count; i++) {
        if (shards[i]->fold.validation.count == 0) continue;
        SCOPED_ARENA own_arena = {0};
        Scorer *own =
            by_shard ? scorer_create(link, shards[i]->fold.validation.count, &own_arena, shared->error) : NULL;
        fit_copy_weights(shards[i], shared);
        score_rows(shards[i], all, own);
        if (own) by_shard[i] = scorer_metrics(own);
    }
    if (!all || !scorer_pool(all, prepared->remote, &arena, shared->error)) return false;
    *pooled = scorer_metrics(all);
    return !error_is_set(shared->error);
}
