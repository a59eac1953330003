/* The encodings of the auto model for a table. Every input costs a row of the first kernel, which each step goes
 * through, so the columns of a kind share a budget of inputs. */
#include "engine/base/memory.h"
#include "engine/features/words.h"
#include "engine/setup/auto_table.h"

#include <math.h>

enum { ALL_BINS = 2048, MOST_BINS = 128, LEAST_BINS = 8 };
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

Census census_take(const Setup *setup) {
    Census census = {setup->usable_rows.count, .features = (int64_t)json_array_size(setup_section(setup, "features"))};
    const json_t *training = setup_section(setup, "training");
    census.stops_early =
        training ? json_object_get(training, "early_stopping") != NULL : setup->validation_rows.count > 0;
    for (int64_t i = 0; i < census.features; i++) {
        const Column *column = setup_feature_at(setup, (size_t)i);
        census.numbers += column->numbers && !is_flag(column) && setup_scales(setup);
        census.rare_categories +=
            column->type == COLUMN_CATEGORY && column->texts.count * LEAST_LEVEL_ROWS > census.rows;
        census.levels += column->type == COLUMN_CATEGORY ? column->texts.count : 0;
        census.texts += column->type == COLUMN_TEXT;
    }
    return census;
}

int64_t census_bins(Census census) {
    if (census.numbers == 0 || (double)census.rows * (double)census.numbers > MOST_BINNED_CELLS) return 0;
    int64_t rows_per_bin = census.stops_early ? ROWS_PER_BIN : ROWS_PER_UNGUARDED_BIN;
    int64_t bins = size_min(MOST_BINS, size_min(ALL_BINS / census.numbers, census.rows / rows_per_bin));
    return bins < LEAST_BINS ? 0 : (int64_t)exp2(floor(log2((double)bins)));
}

/* Small categories leave the rest of their share to the large. */
static int64_t most_levels(const Setup *setup, Census census) {
    int64_t most = ALL_LEVELS;
    for (; most > LEAST_LEVELS; most = most * 3 / 4) {
        int64_t total = 0;
        for (int64_t i = 0; i < census.features; i++) {
            const Column *column = setup_feature_at(setup, (size_t)i);
            if (column->type == COLUMN_CATEGORY) total += size_min(most, column->texts.count);
        }
        if (total <= ALL_LEVELS) break;
    }
    return most;
}

static json_t *category_settings(const Column *column, Census census, int64_t levels) {
    bool needs_rare_levels = census.rows < TINY_TABLE_ROWS || census.rare_categories == census.features;
    json_t *settings =
        json_pack("{s:s, s:i}", "encoding", "one_hot", "min_count", needs_rare_levels ? 1 : LEAST_LEVEL_ROWS);
    if (column->texts.count > levels) json_object_set_new(settings, "max_levels", json_integer(levels));
    return settings;
}

/* Runs of three characters bridge misspellings in a short text; longer runs would only drown out its words. */
static json_t *text_settings(const Column *column, Census census, Reading reading) {
    json_int_t terms = size_max(LEAST_TERMS, (reading.is_for_text ? ALL_TERMS : ALL_WORDS) / census.texts);
    const TextList *texts = &column->texts;
    bool is_short = texts->count > 0 && texts->offsets[texts->count - 1] < SHORT_TEXT_BYTES * texts->count;
    json_t *settings = json_pack("{s:s, s:I, s:i}", "encoding", "hashed", "max_terms", terms, "characters",
                                 reading.is_for_text && is_short ? 3 : 0);
    if (!reading.is_for_text) json_object_set_new(settings, "min_count", json_integer(LEAST_WORD_ROWS));
    return settings;
}

void setup_choose_encodings(Setup *setup, Census census, Reading reading) {
    json_int_t bins = reading.has_bins ? census_bins(census) : 0, levels = most_levels(setup, census);
    for (int64_t i = 0; i < census.features; i++) {
        const Column *column = setup_feature_at(setup, (size_t)i);
        if (column->numbers && setup_scales(setup) && !setup->parties) /* they do not share quantiles */
            setup_choose_encoding(setup, column,
                                  json_pack("{s:s, s:I}", "encoding",
                                            column->type == COLUMN_DATETIME ? "date" : "robust", "bins",
                                            is_flag(column) ? 0 : bins));
        if (column->type == COLUMN_CATEGORY)
            setup_choose_encoding(setup, column, category_settings(column, census, levels));
        if (column->type == COLUMN_TEXT) setup_choose_encoding(setup, column, text_settings(column, census, reading));
    }
}
