/* The encodings of the auto model for a table. Every input costs a row of the first kernel, which each step goes
 * through, so the columns of a kind share a budget of inputs. */
#include "engine/auto/draft.h"
#include "engine/base/memory.h"
#include "engine/prepare/encoders/words.h"

#include <math.h>

enum { ALL_BINS = 2048, LEAST_BINS = 8, LEAST_BLENDED_ROWS = 25 };
/* The knots of more normal scores would fill the header of the model's file. */
enum { MOST_SCORED_NUMBERS = 2000 };
/* Where no early stopping guards against overfitting, a bin needs more rows. */
enum { ROWS_PER_BIN = 8, ROWS_PER_UNGUARDED_BIN = 64 };
enum { ALL_LEVELS = 6000, LEAST_LEVELS = 32, ALL_TERMS = 30000, ALL_WORDS = 2000, LEAST_TERMS = 100 };
/* A level or a word that fewer rows have would only be learnt by heart; but some tables have no others. */
enum { LEAST_LEVEL_ROWS = 3, LEAST_WORD_ROWS = 5, TINY_TABLE_ROWS = 100 };
/* A binned number takes about 70 bytes of scratch space. */
static const double MOST_BINNED_CELLS = 5e7;

static bool is_flag(const Column *column) {
    return column->is_whole && column->maximum - column->minimum <= 1;
}

TableStats table_stats(const Prepared *prepared) {
    TableStats stats = {prepared->first.examples->rows.count, .features = prepared->spec.features.count};
    const TrainingSpec *training = prepared->spec.training;
    stats.stops_early = prepared->first.validation.count > 0 &&
                        (spec_leaves_stopping_open(&prepared->spec) || training->early_stopping);
    for (int64_t i = 0; i < stats.features; i++) {
        const Column *column = prepared_feature(prepared, i);
        stats.numbers += column->numbers && !is_flag(column) && spec_scales(&prepared->spec);
        stats.rare_categories += column->type == COLUMN_CATEGORY && column->texts.count * LEAST_LEVEL_ROWS > stats.rows;
        stats.levels += column->type == COLUMN_CATEGORY ? column->texts.count : 0;
        stats.texts += column->type == COLUMN_TEXT;
    }
    return stats;
}

bool table_has_blend(const Prepared *prepared) {
    return spec_allows_many_fits(&prepared->spec) && prepared->first.validation.count > 0 &&
           prepared->first.examples->rows.count >= LEAST_BLENDED_ROWS;
}

/* For each number; 0 if the table is too wide or too long to afford any. */
static int64_t count_bins(TableStats stats, int64_t most) {
    if (stats.numbers == 0 || (double)stats.rows * (double)stats.numbers > MOST_BINNED_CELLS) return 0;
    int64_t rows_per_bin = stats.stops_early ? ROWS_PER_BIN : ROWS_PER_UNGUARDED_BIN;
    int64_t bins = size_min(most, size_min(ALL_BINS / stats.numbers, stats.rows / rows_per_bin));
    return bins < LEAST_BINS ? 0 : (int64_t)exp2(floor(log2((double)bins)));
}

/* Small categories leave the rest of their share to the large. */
static int64_t most_levels(const Prepared *prepared, TableStats stats) {
    int64_t most = ALL_LEVELS;
    for (; most > LEAST_LEVELS; most = most * 3 / 4) {
        int64_t total = 0;
        for (int64_t i = 0; i < stats.features; i++) {
            const Column *column = prepared_feature(prepared, i);
            if (column->type == COLUMN_CATEGORY) total += size_min(most, column->texts.count);
        }
        if (total <= ALL_LEVELS) break;
    }
    return most;
}

static EncodingSpec *number_settings(const Column *column, TableStats stats, EncodingStyle style, Arena *arena) {
    EncodingSpec *settings =
        encoding_defaults(column->type == COLUMN_DATETIME ? &DATE_ENCODING : &ROBUST_ENCODING, arena);
    if (is_flag(column)) return settings;
    settings->bins = count_bins(stats, style.most_bins);
    if (settings->bins > 0) settings->bin_weight = style.bin_weight;
    settings->normal_scores =
        style.has_normal_scores && column->type == COLUMN_NUMBER && stats.numbers <= MOST_SCORED_NUMBERS;
    return settings;
}

static EncodingSpec *category_settings(const Column *column, TableStats stats, int64_t levels, Arena *arena) {
    bool needs_rare_levels = stats.rows < TINY_TABLE_ROWS || stats.rare_categories == stats.features;
    EncodingSpec *settings = encoding_defaults(&ONE_HOT_ENCODING, arena);
    settings->min_count = needs_rare_levels ? 1 : LEAST_LEVEL_ROWS;
    if (column->texts.count > levels) settings->max_levels = some_integer(levels);
    return settings;
}

/* Runs of three characters bridge misspellings in a short text; longer runs would only drown out its words. */
static EncodingSpec *text_settings(const Column *column, TableStats stats, EncodingStyle style, Arena *arena) {
    const TextList *texts = &column->texts;
    bool is_short = texts->count > 0 && texts->offsets[texts->count - 1] < SHORT_TEXT_BYTES * texts->count;
    EncodingSpec *settings = encoding_defaults(&HASHED_ENCODING, arena);
    settings->max_terms = size_max(LEAST_TERMS, (style.is_for_text ? ALL_TERMS : ALL_WORDS) / size_max(1, stats.texts));
    settings->characters = some_integer(style.is_for_text && is_short ? 3 : 0);
    if (!style.is_for_text) settings->min_count = LEAST_WORD_ROWS;
    return settings;
}

void draft_encode(Draft *draft, const char *column, const EncodingSpec *settings) {
    EncodingMap *encodings = &draft->encodings;
    int64_t count = encodings->keys.count;
    if (name_map_add(&encodings->keys, draft->arena, column, count))
        *ARENA_PUSH(draft->arena, encodings->items, count) = settings;
}

void draft_encode_all(Draft *draft, EncodingStyle style) {
    const Prepared *prepared = draft->prepared;
    TableStats stats = table_stats(prepared);
    int64_t levels = most_levels(prepared, stats);
    for (int64_t i = 0; i < stats.features; i++) {
        const Column *column = prepared_feature(prepared, i);
        if (column->numbers && spec_scales(draft->spec) && !prepared->is_sharded) /* shards share no quantiles */
            draft_encode(draft, column->name, number_settings(column, stats, style, draft->arena));
        if (column->type == COLUMN_CATEGORY)
            draft_encode(draft, column->name, category_settings(column, stats, levels, draft->arena));
        if (column->type == COLUMN_TEXT)
            draft_encode(draft, column->name, text_settings(column, stats, style, draft->arena));
    }
}
