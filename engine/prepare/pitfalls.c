/* What would make a job's scores mislead: rare classes, lopsided splits, features that give the target away, and a
 * start from a model that has seen the answers. */
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/base/vectors.h"
#include "engine/prepare/prepared.h"

enum { MOST_SAMPLE_ROWS = 4000, LEAST_SAMPLE_ROWS = 200, MOST_SAMPLE_CELLS = 2000000, MOST_REPORTED_LEAKS = 10 };
/* A leak leaves this share of the differences between rows unexplained, of which chance would have made so many. */
static const double CLASS_LEAK = 0.02, VALUE_LEAK = 0.004, LEAST_EXPECTED = 20;
/* A part is lopsided with less than its share over the first, or with the second more than its share. */
static const double MOST_SHORTFALL = 4, MOST_EXCESS = 0.25;

typedef struct {
    int64_t rows;
    int first_part;
    bool is_in_several_parts;
} ClassSpread;

static ClassSpread *spread_classes(const Prepared *prepared) {
    const Examples *examples = prepared->first.examples;
    ClassSpread *spreads = memory_alloc((size_t)prepared->target.class_count, sizeof *spreads);
    for (int64_t i = 0; i < examples->rows.count; i++) {
        int64_t row = row_set_at(examples->rows, i);
        ClassSpread *spread = &spreads[(int64_t)examples->labels.values[row]];
        if (spread->rows++ == 0) spread->first_part = examples->parts[row];
        spread->is_in_several_parts |= examples->parts[row] != spread->first_part;
    }
    return spreads;
}

static void warn_of_rare_classes(const Prepared *prepared, json_t *warnings) {
    if (!prepared->target.classes || prepared->spec.validation->dataset || prepared->first.validation.count == 0)
        return;
    ClassSpread *spreads = spread_classes(prepared);
    Buffer names = {.limit = 500};
    NumberText room;
    int64_t count = 0;
    for (int64_t i = 0; i < prepared->target.class_count; i++) {
        bool is_split = spreads[i].is_in_several_parts && spreads[i].rows >= prepared->fold_count;
        if (spreads[i].rows == 0 || is_split) continue;
        buffer_format(&names, "%s\"%.100s\" (%lld row%s)", count++ ? ", " : "",
                      class_text(json_array_get(prepared->target.classes, (size_t)i), &room),
                      (long long)spreads[i].rows, spreads[i].rows > 1 ? "s" : "");
    }
    if (count)
        warning_add(warnings, "rare_classes",
                    "%lld class(es) are too rare to be %s, so the metrics say little of them: %s%s", (long long)count,
                    prepared->fold_count ? "in every fold" : "both trained on and validated", buffer_text(&names),
                    names.overflowed ? " and more" : "");
    buffer_free(&names);
    free(spreads);
}

/* Groups and instants are never cut, so a large one can take the split far from what was asked. */
static void warn_of_lopsided_split(const Prepared *prepared, json_t *warnings) {
    const ValidationSpec *section = prepared->spec.validation;
    const char *column = section->group_column ? section->group_column : section->time_column;
    if (!column || prepared->first.validation.count == 0 || prepared->seen_by_origin) return;
    const Examples *examples = prepared->first.examples;
    int64_t sizes[MOST_FOLDS] = {0}, rows = examples->rows.count;
    for (int64_t i = 0; i < rows; i++)
        sizes[examples->parts[row_set_at(examples->rows, i)]]++;
    double asked = prepared->fold_count ? 1.0 / prepared->fold_count : section->fraction.value;
    for (int part = 0; part < size_max(1, prepared->fold_count); part++) {
        double share = (double)sizes[part] / (double)rows;
        if (share >= asked / MOST_SHORTFALL && share <= asked + MOST_EXCESS) continue;
        warning_add(
            warnings, "lopsided_split",
            "rows that agree in \"%.200s\" stay together, so %s holds out %lld of the %lld rows, and not about %.0f",
            column, prepared->fold_count ? "a fold" : "the split", (long long)sizes[part], (long long)rows,
            asked * (double)rows);
        return;
    }
}

typedef struct {
    int64_t row;
    double label;   /* a class, or a value's rank from 0 to 1, which no outlier can sway */
    double key;     /* the target's value */
    uint64_t order; /* at random, so that the file's order counts for nothing among equal keys */
} Sampled;

typedef struct {
    uint64_t key;
    double label;
} Keyed;

typedef struct {
    Sampled *rows; /* in their random order, once it is drawn */
    Keyed *keyed;  /* room for twice as many */
    int64_t count;
    int64_t class_count; /* 0 for values */
    double chance;       /* the mean difference between any two rows */
} Sample;

static int compare_sampled(const void *left, const void *right) {
    const Sampled *a = left, *b = right;
    return a->key != b->key ? compare_doubles(&a->key, &b->key) : (a->order > b->order) - (a->order < b->order);
}

static int compare_orders(const void *left, const void *right) {
    const Sampled *a = left, *b = right;
    return (a->order > b->order) - (a->order < b->order);
}

/* Gives the rows their labels, and finds what chance makes of them. */
static void label_sample(Sample *sample, bool has_classes) {
    qsort(sample->rows, (size_t)sample->count, sizeof *sample->rows, compare_sampled);
    for (int64_t first = 0, end = 0; first < sample->count; first = end) {
        while (end < sample->count && sample->rows[end].key == sample->rows[first].key)
            end++;
        double share = (double)(end - first) / (double)sample->count;
        double rank = (double)(first + end) / 2 / (double)sample->count;
        for (int64_t i = first; i < end; i++)
            sample->rows[i].label = rank;
        sample->class_count += has_classes;
        sample->chance += share * (has_classes ? 1 - share : 2 * (rank - 0.5) * (rank - 0.5));
    }
}

static Sample draw_sample(const Prepared *prepared, int64_t columns, Arena *arena) {
    RowSet all = prepared_fitting_rows(prepared, &prepared->first);
    int64_t wanted = size_min(MOST_SAMPLE_ROWS, size_max(LEAST_SAMPLE_ROWS, MOST_SAMPLE_CELLS / columns));
    Sample sample = {.count = size_min(all.count, wanted)};
    sample.rows = arena_alloc(arena, (size_t)sample.count, sizeof *sample.rows);
    uint64_t key = random_key(0, RANDOM_SAMPLE, 0);
    for (int64_t i = 0; i < sample.count; i++) {
        int64_t row = row_set_at(all, random_of_stretch(key, i, sample.count, all.count));
        sample.rows[i] = (Sampled){row, .key = prepared->first.examples->labels.values[row * prepared->target.width],
                                   .order = random_bits(key, (uint64_t)(sample.count + i))};
    }
    label_sample(&sample, prepared->target.classes != NULL);
    qsort(sample.rows, (size_t)sample.count, sizeof *sample.rows, compare_orders);
    sample.keyed = arena_alloc(arena, 2 * (size_t)sample.count, sizeof *sample.keyed);
    return sample;
}

/* Bits that sort as the numbers do. */
static uint64_t key_of(double number) {
    uint64_t bits, sign = UINT64_C(1) << 63;
    memcpy(&bits, &(double){number == 0 ? 0 : number}, sizeof bits);
    return bits & sign ? ~bits : bits | sign;
}

/* A stable radix sort, into either array. With qsort this was most of the time that a sweep's submission took. */
static const Keyed *sort_by_key(Keyed *items, Keyed *spare, int64_t count) {
    uint64_t varying = 0;
    for (int64_t i = 1; i < count; i++)
        varying |= items[i].key ^ items[0].key;
    for (int shift = 0; shift < 64; shift += 8) {
        if ((uint8_t)(varying >> shift) == 0) continue;
        int32_t starts[257] = {0};
        for (int64_t i = 0; i < count; i++)
            starts[(uint8_t)(items[i].key >> shift) + 1]++;
        for (int digit = 1; digit < 256; digit++)
            starts[digit] += starts[digit - 1];
        for (int64_t i = 0; i < count; i++)
            spare[starts[(uint8_t)(items[i].key >> shift)]++] = items[i];
        Keyed *sorted = spare;
        spare = items;
        items = sorted;
    }
    return items;
}

/* Sorted by a column that gives the target away, neighbours have the same target. Being missing counts as a value. */
static bool gives_away(Sample sample, const Column *column) {
    for (int64_t i = 0; i < sample.count; i++) {
        int64_t row = sample.rows[i].row;
        double value = column->numbers ? fmax(column->numbers[row], -INFINITY) : column->codes[row];
        sample.keyed[i] = (Keyed){key_of(value), sample.rows[i].label};
    }
    const Keyed *sorted = sort_by_key(sample.keyed, sample.keyed + sample.count, sample.count);
    double pairs = 0, differences = 0;
    for (const Keyed *at = sorted + 1; at < sorted + sample.count; at++) {
        if (!column->numbers && at->key != at[-1].key) continue;
        double difference = at->label - at[-1].label;
        differences += sample.class_count ? difference != 0 : difference * difference;
        pairs++;
    }
    if (pairs < (double)sample.count / 2) return false;
    if (!sample.class_count) return pairs >= 2 * LEAST_EXPECTED && differences < VALUE_LEAK * sample.chance * pairs;
    /* Along a number, even a copy of the target must step from each class to the next. */
    double steps = column->numbers ? (double)sample.class_count - 1 : 0, expected = sample.chance * pairs - steps;
    return expected >= LEAST_EXPECTED && differences - steps < CLASS_LEAK * expected;
}

/* A lone feature that tells all is what the job is about. */
static void warn_of_leaks(const Prepared *prepared, json_t *warnings) {
    int64_t feature_count = prepared->spec.features.count;
    if (feature_count < 2) return;
    Arena arena = {0};
    Sample sample = draw_sample(prepared, feature_count, &arena);
    for (int64_t i = 0, reported = 0; i < feature_count && reported < MOST_REPORTED_LEAKS; i++) {
        const Column *column = prepared_feature(prepared, i);
        if (column->type == COLUMN_TENSOR || !gives_away(sample, column)) continue;
        warning_add(warnings, "target_leak",
                    "\"%.200s\" alone all but gives the target away; if it is not known at the time of a prediction, "
                    "list it in \"ignore\"",
                    column->name);
        reported++;
    }
    arena_free(&arena);
}

/* For a model that has no fingerprints. A table grows at its end, so only a split that draws from all of it is in
 * doubt. */
static void warn_of_seen_rows(const Prepared *prepared, const Target *start, json_t *warnings) {
    bool draws_from_all = prepared->fold_count || prepared->spec.validation->shuffle.value;
    if (!start || prepared->seen_by_origin || !names_equal(start->columns, prepared->target.columns) ||
        !draws_from_all || prepared->first.validation.count == 0)
        return;
    warning_add(warnings, "init_shuffled_split",
                "it is not known which rows init.from has trained on, and if some are among the validation rows, the "
                "scores flatter the model: validate on a dataset of its own, or by a time_column");
}

void prepared_warn_of_pitfalls(const Prepared *prepared, const Target *start, json_t *warnings) {
    bool is_series = prepared->kind == DATA_SERIES;
    if (!is_series && !prepared->is_sharded) { /* a class may well be rare in one shard */
        warn_of_rare_classes(prepared, warnings);
        warn_of_lopsided_split(prepared, warnings);
    }
    if (!is_series) warn_of_leaks(prepared, warnings);
    warn_of_seen_rows(prepared, start, warnings);
}
