#include "engine/prepare/copies.h"

#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/base/vectors.h"

enum { MOST_SAMPLE_ROWS = 50000, LEAST_SAMPLE_ROWS = 2000, MOST_SAMPLE_CELLS = 2000000 };
/* A tensor of so few elements is taken as that many columns, and a number of so few values as a category. */
enum { MOST_SPLIT_ELEMENTS = 256, FEW_VALUES = 16, MOST_DECIMALS = 6 };
/* Copies agree so many times as often as chance explains, and in so many pairs more. */
static const double COPIES_FACTOR = 5, LEAST_PAIRS = 3;
/* Pairs that nearly agree tell nothing more once they are this share of those that do. */
static const double NEGLIGIBLE_SHARE = 1.0 / 32;
/* For each row that repeats another. Surveys have 2 to 8, and copies in a table of a few categories up to 1. */
static const double CROWDED_NEIGHBOURS = 1.5;
static const double MOST_FALSE_MATCHES = 0.05;

static uint64_t hash_text(const char *text) {
    uint64_t hash = 1;
    for (; *text; text++)
        hash = random_bits(hash, (unsigned char)*text);
    return hash;
}

/* 0 for a missing value, like the two below. */
static inline uint64_t hash_number(double number) {
    uint64_t bits;
    memcpy(&bits, &(double){number == 0 ? 0 : number}, sizeof bits);
    return isnan(number) ? 0 : random_bits(2, bits);
}

/* Of the elements from `first` up to `end`. Zeros add nothing, so a sparse tensor hashes as a dense one does. */
static uint64_t hash_elements(const Column *column, int64_t row, int64_t first, int64_t end) {
    const SparseRows *sparse = &column->sparse;
    uint64_t hash = 1;
    for (int64_t i = first, width = shape_count(column->shape); column->elements && i < end; i++) {
        double value = element_get(column->element, column->elements, row * width + i);
        if (value != 0) hash += random_bits(hash_number(value), (uint64_t)i);
    }
    if (column->elements) return hash;
    for (int64_t at = sparse->starts[row]; at < sparse->starts[row + 1]; at++)
        if (sparse->values[at] != 0 && sparse->indices[at] >= first && sparse->indices[at] < end)
            hash += random_bits(hash_number(sparse->values[at]), (uint64_t)sparse->indices[at]);
    return hash;
}

static uint64_t hash_cell(const Column *column, int64_t row) {
    if (column->type == COLUMN_TENSOR) return hash_elements(column, row, 0, shape_count(column->shape));
    if (column->numbers) return hash_number(column->numbers[row]);
    return column->codes[row] < 0 ? 0 : hash_text(text_list_at(&column->texts, column->codes[row]));
}

static void add_columns(ComparedRows compared, Names names, uint64_t *fingerprints) {
    for (int64_t k = 0; k < names.count; k++) {
        const Column *column = dataset_match_column(compared.dataset, names.items[k]);
        uint64_t key = hash_text(names.items[k]);
        for (int64_t i = 0; column && i < compared.rows.count; i++) {
            int64_t row = row_set_at(compared.rows, i);
            uint64_t cell = column->numbers ? hash_number(column->numbers[row]) : hash_cell(column, row);
            if (cell) fingerprints[i] += random_bits(key, cell);
        }
    }
}

void fingerprint_rows(ComparedRows compared, uint64_t *fingerprints) {
    memset(fingerprints, 0, (size_t)compared.rows.count * sizeof *fingerprints);
    add_columns(compared, compared.features, fingerprints);
    add_columns(compared, compared.targets, fingerprints);
}

int compare_fingerprints(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* A column, or one element of a small tensor. */
typedef struct {
    double chance; /* that two rows agree in it; the factors are sorted by this */
    const Column *column;
    int64_t element; /* −1 for the whole cell */
    bool has_few_values;
} Factor;

typedef struct {
    uint64_t hash;
    int64_t count;
} Tally;

typedef struct {
    Arena arena;
    RowSet rows;
    double pairs, full_pairs; /* all of them, and those that agree in everything */
    uint64_t *hashes;         /* by row */
    Tally *tallies;           /* a hash table, at most half full */
    Factor *factors;
    int factor_count;
} Sample;

static double count_agreeing_pairs(const Sample *sample) {
    uint64_t size = 2 * (uint64_t)sample->rows.count;
    memset(sample->tallies, 0, size * sizeof *sample->tallies);
    int64_t pairs = 0;
    for (const uint64_t *hash = sample->hashes; hash < sample->hashes + sample->rows.count; hash++) {
        uint64_t at = *hash % size;
        while (sample->tallies[at].count && sample->tallies[at].hash != *hash)
            at = (at + 1) % size;
        sample->tallies[at].hash = *hash;
        pairs += sample->tallies[at].count++;
    }
    return (double)pairs;
}

static void forget_factors(Sample *sample) {
    memset(sample->hashes, 0, (size_t)sample->rows.count * sizeof *sample->hashes);
}

static uint64_t hash_factor(const Factor *factor, int64_t row) {
    int64_t element = factor->element;
    return element < 0 ? hash_cell(factor->column, row) : hash_elements(factor->column, row, element, element + 1);
}

/* Returns the pairs that agree in this factor and in those before it. */
static double compare_factor(Sample *sample, const Factor *factor) {
    for (int64_t i = 0; i < sample->rows.count; i++)
        sample->hashes[i] = random_bits(sample->hashes[i], hash_factor(factor, row_set_at(sample->rows, i)));
    return count_agreeing_pairs(sample);
}

/* The numbers in the column's range that have no more decimals than its own. */
static double count_possible_values(const Column *column, RowSet rows) {
    double scale = 1;
    for (int64_t i = 0, decimals = 0; i < rows.count; i++) {
        double value = column->numbers[row_set_at(rows, i)];
        for (; !isnan(value) && round(value * scale) / scale != value; scale *= 10)
            if (++decimals > MOST_DECIMALS) return INFINITY;
    }
    return (column->maximum - column->minimum) * scale + 1;
}

/* Copies would make a measurement look like a category, so its chance is taken from the other pairs. */
static void add_factor(Sample *sample, const Column *column, int64_t element) {
    Factor factor = {.column = column, element};
    forget_factors(sample);
    double agreeing = compare_factor(sample, &factor);
    factor.has_few_values = column->type == COLUMN_CATEGORY || agreeing * FEW_VALUES >= sample->pairs;
    factor.chance = (agreeing - (factor.has_few_values ? 0 : sample->full_pairs)) / sample->pairs;
    if (column->type == COLUMN_NUMBER)
        factor.chance = fmax(factor.chance, 1 / count_possible_values(column, sample->rows));
    *ARENA_PUSH(&sample->arena, sample->factors, sample->factor_count) = factor;
}

static void add_factors(Sample *sample, const Dataset *dataset, Names names) {
    for (int64_t k = 0; k < names.count; k++) {
        const Column *column = dataset_match_column(dataset, names.items[k]);
        if (!column) continue;
        bool is_split = column->type == COLUMN_TENSOR && shape_count(column->shape) <= MOST_SPLIT_ELEMENTS;
        for (int64_t element = 0; is_split && element < shape_count(column->shape); element++)
            add_factor(sample, column, element);
        if (!is_split) add_factor(sample, column, -1);
    }
}

/* The product of the factors' chances, from the most telling feature to the targets. A factor that follows from earlier
 * ones, as a state does from a city, must not count again, and the pairs that nearly agree show how far it does. */
static double multiply_chances(Sample *sample, int feature_count) {
    qsort(sample->factors, (size_t)feature_count, sizeof *sample->factors, compare_doubles);
    forget_factors(sample);
    double chance = 1, full = sample->full_pairs, near = sample->pairs - full;
    for (int i = 0; i < sample->factor_count && near > NEGLIGIBLE_SHARE * full; i++) {
        const Factor *factor = &sample->factors[i];
        double agreeing = compare_factor(sample, factor);
        bool is_class = i >= feature_count && factor->has_few_values; /* which the features may well settle */
        chance *= is_class ? agreeing / (near + full) : fmax(factor->chance, (agreeing - full) / near);
        near = agreeing - full;
    }
    return chance;
}

static void add_to_hashes(Sample *sample, int factor, int sign) {
    for (int64_t i = 0; i < sample->rows.count; i++) {
        uint64_t cell = hash_factor(&sample->factors[factor], row_set_at(sample->rows, i));
        sample->hashes[i] += (uint64_t)sign * random_bits(cell, (uint64_t)factor);
    }
}

static double count_repeats(const Sample *sample) {
    count_agreeing_pairs(sample);
    int64_t repeats = sample->rows.count;
    for (int64_t at = 0; at < 2 * sample->rows.count; at++)
        repeats -= sample->tallies[at].count > 0;
    return (double)repeats;
}

/* Columns that go together, as the answers of a survey do, crowd the rows into a few patterns, and the product above is
 * then too low. But there many pairs differ in just one feature, as copies do not. Each such pair counts by the odds
 * that it might have agreed. */
static bool is_crowded(Sample *sample, int feature_count) {
    forget_factors(sample);
    for (int i = 0; i < sample->factor_count; i++)
        add_to_hashes(sample, i, 1);
    double repeats = count_repeats(sample), neighbours = 0;
    for (int i = 0; i < feature_count; i++) {
        double odds = fmin(1, sample->factors[i].chance / (1 - sample->factors[i].chance));
        add_to_hashes(sample, i, -1);
        neighbours += odds * (count_agreeing_pairs(sample) - sample->full_pairs);
        add_to_hashes(sample, i, 1);
    }
    return neighbours > CROWDED_NEIGHBOURS * repeats;
}

static int64_t count_cells(ComparedRows compared) {
    int64_t cells = compared.targets.count;
    for (int64_t k = 0; k < compared.features.count; k++) {
        const Column *column = dataset_match_column(compared.dataset, compared.features.items[k]);
        cells += column && column->elements ? shape_count(column->shape) : 1;
    }
    return size_max(1, cells);
}

/* Each row is drawn on its own, so that neighbours, as copies often are, can both be in it. */
static RowSet draw_rows(ComparedRows compared, Arena *arena) {
    RowSet all = compared.rows;
    int64_t wanted = size_min(MOST_SAMPLE_ROWS, size_max(LEAST_SAMPLE_ROWS, MOST_SAMPLE_CELLS / count_cells(compared)));
    if (all.count <= wanted) return all;
    int32_t *list = arena_alloc(arena, (size_t)wanted, sizeof *list);
    uint64_t key = random_key(0, RANDOM_SAMPLE, (uint64_t)all.count);
    for (int64_t i = 0, count = 0; i < all.count; i++)
        if (random_below(key, (uint64_t)i, all.count - i) < wanted - count) list[count++] = (int32_t)row_set_at(all, i);
    return (RowSet){list, 0, wanted};
}

static Sample draw_sample(ComparedRows compared) {
    Sample sample = {0};
    sample.rows = compared.rows = draw_rows(compared, &sample.arena);
    sample.pairs = (double)sample.rows.count * (double)(sample.rows.count - 1) / 2;
    sample.hashes = arena_alloc(&sample.arena, (size_t)sample.rows.count, sizeof *sample.hashes);
    sample.tallies = arena_alloc(&sample.arena, 2 * (size_t)sample.rows.count, sizeof *sample.tallies);
    fingerprint_rows(compared, sample.hashes);
    return sample;
}

Agreement agreement_measure(ComparedRows compared) {
    Sample sample = draw_sample(compared);
    Agreement agreement = {.pairs = sample.full_pairs = count_agreeing_pairs(&sample)};
    if (agreement.pairs > 0) {
        add_factors(&sample, compared.dataset, compared.features);
        int feature_count = sample.factor_count;
        add_factors(&sample, compared.dataset, compared.targets);
        agreement.observed = sample.full_pairs / sample.pairs;
        agreement.by_chance = feature_count ? multiply_chances(&sample, feature_count) : 1;
        if (agreement_shows_copies(agreement) && is_crowded(&sample, feature_count))
            agreement.by_chance = agreement.observed;
    }
    arena_free(&sample.arena);
    return agreement;
}

double overlap_measure(ComparedRows some, ComparedRows others) {
    Sample own = draw_sample(some), theirs = draw_sample(others);
    qsort(theirs.hashes, (size_t)theirs.rows.count, sizeof *theirs.hashes, compare_fingerprints);
    double matches = 0;
    for (const uint64_t *hash = own.hashes; hash < own.hashes + own.rows.count; hash++)
        matches += bsearch(hash, theirs.hashes, (size_t)theirs.rows.count, sizeof *hash, compare_fingerprints) != NULL;
    double pairs = (double)own.rows.count * (double)theirs.rows.count;
    arena_free(&own.arena);
    arena_free(&theirs.arena);
    if (matches == 0) return 0;
    Agreement within = agreement_measure(others);
    double chance = fmin(within.by_chance, within.observed);
    if (matches - COPIES_FACTOR * chance * pairs < LEAST_PAIRS) return 0;
    return fmin(1, matches / pairs * (double)others.rows.count);
}

bool agreement_shows_copies(Agreement agreement) {
    return agreement.pairs > 0 &&
           agreement.pairs * (1 - COPIES_FACTOR * agreement.by_chance / agreement.observed) >= LEAST_PAIRS;
}

bool agreement_identifies_rows(Agreement agreement, int64_t others) {
    return fmin(agreement.by_chance, agreement.observed) * (double)others <= MOST_FALSE_MATCHES;
}
