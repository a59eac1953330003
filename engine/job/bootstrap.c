#include "engine/job/bootstrap.h"

#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/prepare/copies.h"

/* Many rows get fewer resamples, as their scores need little correction. */
enum { MOST_RESAMPLES = 200, LEAST_RESAMPLES = 50, USUAL_DRAWS = 1000000 };

/* With a mean of 1, by inversion. */
static uint8_t draw_poisson(double uniform) {
    uint8_t count = 0;
    for (double chance = 1 / M_E; uniform > chance && chance > 0x1p-40; chance /= ++count)
        uniform -= chance;
    return count;
}

/* 0 for a row with no group. */
static void number_groups(const Spec *spec, const Dataset *dataset, RowSet rows, uint64_t *units) {
    const char *name = spec->validation->group_column;
    const Column *column = dataset_column(dataset, name);
    if (!column || column->numbers || !spec_merges_spellings(spec)) {
        fingerprint_rows((ComparedRows){dataset, {&name, 1}, .rows = rows}, units);
        return;
    }
    SCOPED_ARENA arena = {0};
    Match match = spellings_choose_column_match(column, dataset->rows);
    const int32_t *merged = spellings_merge_codes(column, dataset->rows, match, &arena);
    for (int64_t i = 0; i < rows.count; i++) {
        int32_t code = column->codes[row_set_at(rows, i)];
        units[i] = code < 0 ? 0 : ~(uint64_t)merged[code]; /* clear of the rows' own numbers */
    }
}

/* A forecast's neighbouring windows share targets, so they go in runs. */
void bootstrap_find_units(const Prepared *prepared, RowSet rows, uint64_t *units) {
    const Spec *spec = &prepared->spec;
    const Examples *examples = prepared->first.validation_examples;
    if (prepared->keeps_copies_together) fingerprint_rows(prepared_compared_rows(prepared, examples, rows), units);
    if (spec->validation->group_column && !examples->series) number_groups(spec, examples->dataset, rows, units);
    int64_t run = examples->series ? 2 * prepared->target.sequence.horizon : 1;
    for (int64_t i = 0; i < rows.count; i++)
        if (!units[i]) units[i] = (uint64_t)(1 + row_set_at(rows, i) / run);
}

bool bootstrap_draw(Bootstrap *bootstrap, const Prepared *prepared, RowSet rows, Arena *arena, Error *error) {
    int resamples = (int)size_min(MOST_RESAMPLES, size_max(LEAST_RESAMPLES, USUAL_DRAWS / rows.count));
    *bootstrap = (Bootstrap){resamples, rows.count, 1, arena_try_alloc(arena, resamples * rows.count, 1, error)};
    uint64_t *units = arena_try_alloc(arena, rows.count, sizeof *units, error);
    if (!bootstrap->counts || !units) return false;
    bootstrap_find_units(prepared, rows, units);
    for (int resample = 0; resample < resamples; resample++) {
        uint64_t key = random_key(spec_seed(&prepared->spec, 0), RANDOM_BOOTSTRAP, (uint64_t)resample);
        for (int64_t i = 0; i < rows.count; i++)
            bootstrap->counts[resample * rows.count + i] = draw_poisson(random_uniform(key, units[i]));
    }
    qsort(units, (size_t)rows.count, sizeof *units, compare_fingerprints);
    for (int64_t i = 1; i < rows.count; i++)
        bootstrap->unit_count += units[i] != units[i - 1];
    return true;
}

int bootstrap_next_without(const Bootstrap *bootstrap, int64_t index, int resample) {
    for (int tried = 0; tried < bootstrap->resample_count; tried++) {
        resample = (resample + 1) % bootstrap->resample_count;
        if (bootstrap_counts(bootstrap, resample)[index] == 0) break;
    }
    return resample;
}

Metrics bootstrap_measure(Scorer *scorer, const RowScores *scores, int64_t rows, const uint8_t *counts) {
    scorer_clear(scorer);
    for (int64_t i = 0; i < rows; i++)
        if (!counts || counts[i]) scorer_add_scored(scorer, scores, i, counts ? counts[i] : 1);
    return scorer_metrics(scorer);
}
