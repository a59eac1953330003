/* A category as one sparse input for each level, or as its level's number. A rare or unseen level counts as missing. */
#include "engine/prepare/encoders/encoder.h"

#include "engine/base/memory.h"
#include "engine/base/vectors.h"
#include "engine/prepare/spelling.h"

#include <math.h>

static const Field FIELDS[] = {
    {FIELD(EncodingSpec, min_count), "1", "A level gets an input if so many training rows have it.", BETWEEN(1, 1e9)},
    {FIELD(EncodingSpec, max_levels), NULL, "The most inputs; the commonest levels get them.", BETWEEN(1, 1e9)},
    {FIELD(EncodingSpec, match), NULL,
     "Which spellings are one level. By default case and spaces are ignored, unless case tells short codes apart.",
     .choices = MATCH_NAMES},
    {0},
};

static bool suits(const Column *column) {
    return column->type == COLUMN_CATEGORY || column->type == COLUMN_TEXT || column->type == COLUMN_NUMBER;
}

/* Adding 0 makes −0 the same level as 0. */
static void count_numbers(const Column *column, RowSet rows, NameMap *counts, Arena *arena) {
    SCOPED double *numbers = memory_alloc((size_t)rows.count, sizeof *numbers);
    int64_t count = 0;
    for (int64_t i = 0; i < rows.count; i++)
        if (!isnan(column->numbers[row_set_at(rows, i)])) numbers[count++] = column->numbers[row_set_at(rows, i)] + 0.0;
    qsort(numbers, (size_t)count, sizeof *numbers, compare_doubles);
    for (int64_t first = 0, end = 0; first < count; first = end) {
        while (end < count && numbers[end] == numbers[first])
            end++;
        *name_map_slot(counts, arena, text_from_double(numbers[first]).text) += end - first;
    }
}

static void *summarise(Fitting fitting, ColumnRows training) {
    NameMap *counts = ARENA_NEW(fitting.arena, NameMap);
    if (training.column->type == COLUMN_NUMBER)
        count_numbers(training.column, training.rows, counts, fitting.arena);
    else
        spellings_count(training.column, training.rows, counts, fitting.arena);
    return counts;
}

static void pool(Fitting fitting, void *summary, ColumnRows training, const SpreadSums *spread) {
    (void)training, (void)spread;
    remote_sum_counts(fitting.remote, (RemoteCounts){"names of levels", summary, MOST_SHARED_NAMES}, fitting.arena);
}

static int by_name(const void *left, const void *right) {
    return strverscmp(((const NameEntry *)left)->name, ((const NameEntry *)right)->name);
}

/* The levels are sorted, so that the inputs do not depend on the order of the rows. */
static void finish(Fitting fitting, void *summary, json_t *record) {
    const EncodingSpec *settings = fitting.settings;
    Match match = (Match)settings->match.value;
    if (!settings->match.is_set && fitting.merges_spellings) {
        match = spellings_choose_match(summary);
        json_object_set_new(record, "match", json_string(MATCH_NAMES[match]));
    }
    NameMap counts = spellings_merge(summary, match, fitting.arena);
    NameEntry *ranking = encoding_rank_counts(&counts, strverscmp, fitting.arena);
    int64_t kept = settings->max_levels.is_set ? size_min(counts.count, settings->max_levels.value) : counts.count;
    while (kept > 0 && ranking[kept - 1].value < settings->min_count)
        kept--;
    qsort(ranking, (size_t)kept, sizeof *ranking, by_name);
    json_t *levels = json_array();
    for (int64_t i = 0; i < kept; i++)
        json_array_append_new(levels, json_string(ranking[i].name));
    json_object_set_new(record, "levels", levels);
}

/* The levels that are numbers, in ascending order, so that a number column is looked up without being written out. */
typedef struct {
    int64_t count;
    struct NumberLevel {
        double number;
        int32_t index;
    } items[];
} NumberLevels;

static const NumberLevels *find_number_levels(NameMap levels, Arena *arena) {
    NumberLevels *numbers = arena_alloc(arena, 1, sizeof *numbers + (size_t)levels.count * sizeof *numbers->items);
    for (int64_t i = 0; i < levels.count; i++) {
        const char *text = key_at(levels, i);
        char *end;
        double number = strtod(text, &end);
        if (end > text && !*end && isfinite(number) && text_equals(text_from_double(number).text, text))
            numbers->items[numbers->count++] = (struct NumberLevel){number, (int32_t)i};
    }
    qsort(numbers->items, (size_t)numbers->count, sizeof *numbers->items, compare_doubles);
    return numbers;
}

typedef struct {
    LabelIndex texts;
    const NumberLevels *numbers;
} Levels;

static bool open_levels(Encoder *encoder, Arena *arena) {
    if (!encoder_read_vocabulary(encoder, json_object_get(encoder->record, "levels"), arena)) return false;
    Levels levels = {label_index_of(encoder->vocabulary, (Match)encoder->settings->match.value, arena),
                     find_number_levels(encoder->vocabulary, arena)};
    encoder->state = ARENA_COPY(arena, &levels);
    return true;
}

static bool open_one_hot(Encoder *encoder, Arena *arena) {
    bool is_open = open_levels(encoder, arena);
    encoder->sparse_width = encoder->vocabulary.count;
    return is_open;
}

static bool open_ordinal(Encoder *encoder, Arena *arena) {
    encoder->shape = SHAPE(1);
    return open_levels(encoder, arena);
}

static int32_t index_of_number(const Encoder *encoder, double number) {
    const NumberLevels *levels = ((const Levels *)encoder->state)->numbers;
    if (isnan(number)) return -1;
    const struct NumberLevel *found =
        bsearch(&number, levels->items, (size_t)levels->count, sizeof *levels->items, compare_doubles);
    return found ? found->index : -1;
}

const char *one_hot_respell(const Encoder *encoder, const char *text) {
    if (!encoder->encoding->has_levels) return text;
    int64_t index = label_index_find(&((const Levels *)encoder->state)->texts, text);
    return index >= 0 ? key_at(encoder->vocabulary, index) : text;
}

static bool bind(Binding *binding, Arena *arena, json_t *warnings, Error *error) {
    (void)error;
    const Levels *levels = binding->encoder->state;
    const TextList *texts = &binding->column->texts;
    int32_t *index_by_code = arena_alloc(arena, (size_t)texts->count, sizeof *index_by_code);
    const char *example = NULL;
    int64_t unseen = 0;
    for (int64_t code = 0; code < texts->count; code++) {
        index_by_code[code] = (int32_t)label_index_find(&levels->texts, text_list_at(texts, code));
        if (index_by_code[code] < 0 && unseen++ == 0) example = text_list_at(texts, code);
    }
    binding->index_by_code = index_by_code;
    if (unseen)
        warning_add(
            warnings, "unseen_category",
            "\"%.100s\" has %lld value(s) that the model has not learnt, such as \"%.100s\"; they count as missing",
            binding->encoder->column, (long long)unseen, example);
    return true;
}

/* −1 if it has none. */
static int32_t level_of(const Binding *binding, int64_t row) {
    const Column *column = binding->column;
    if (!column) return -1;
    if (column->type == COLUMN_NUMBER) return index_of_number(binding->encoder, column->numbers[row]);
    return column->codes[row] >= 0 ? binding->index_by_code[column->codes[row]] : -1;
}

static void write_sparse(const Binding *binding, int64_t row, SparseWriter *writer) {
    int32_t level = level_of(binding, row);
    if (level >= 0) sparse_write(writer, level, 1);
}

static void write_ordinals(const Binding *binding, int64_t first, int64_t count, double *inputs) {
    for (int64_t i = 0; i < count; i++) {
        int32_t level = level_of(binding, first + i);
        inputs[i] = level >= 0 ? (double)level : NAN;
    }
}

static json_t *name_input(const Encoder *encoder, int64_t index) {
    return json_string(key_at(encoder->vocabulary, index));
}

const Encoding ONE_HOT_ENCODING = {
    {"one_hot", FIELDS, "A sparse input for each level. A missing, rare or unseen level sets none."},
    .has_levels = true,
    .suits = suits,
    .summarise = summarise,
    .merge = encoding_merge_counts,
    .pool = pool,
    .finish = finish,
    .open = open_one_hot,
    .bind = bind,
    .write_sparse = write_sparse,
    .name_input = name_input,
};

const Encoding ORDINAL_ENCODING = {
    {"ordinal", FIELDS, "For trees: the level's number, from which they work out its count and its target statistics."},
    .keeps_gaps = true,
    .has_levels = true,
    .suits = suits,
    .summarise = summarise,
    .merge = encoding_merge_counts,
    .finish = finish,
    .open = open_ordinal,
    .bind = bind,
    .write_dense = write_ordinals,
};
