/* A text as a bag of terms: its words, pairs of words, and runs of characters inside a word.
 *
 * A term is known only by its hash. The hashes that most training rows have get a sparse input each, so terms seldom
 * collide, and one that training never saw adds no noise. */
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/prepare/encoders/encoder.h"
#include "engine/prepare/encoders/words.h"

#include <math.h>

enum { HASH_BITS = 22, HASHES = 1 << HASH_BITS, MOST_INPUTS = 1 << 19, SHORTEST_RUN = 3 };
enum { USUAL_LONGEST_RUN = 5, MOST_FITTED_BYTES = 32 << 20 };
/* A row of inputs has this length, which gives it the weight of a few standardised numbers. */
static const double ROW_NORM = 2;

/* Saved models hold hashes that start from these, and go through random_bits. */
typedef enum { TERM_WORD = 1, TERM_PAIR, TERM_RUN } TermKind;

static const Field FIELDS[] = {
    {FIELD(EncodingSpec, word_pairs), "true", "Two words in a row are a term too."},
    {FIELD(EncodingSpec, characters), NULL,
     "Runs of 3 up to so many characters are terms too. By default 5, or 0 for texts that average over 400 bytes.",
     BETWEEN(0, 8)},
    {FIELD(EncodingSpec, min_count), "2", "A term gets an input only if so many training rows have it.",
     BETWEEN(1, 1e9)},
    {FIELD(EncodingSpec, max_terms), "30000", "The most inputs; the commonest terms get them.",
     BETWEEN(1, MOST_INPUTS)},
    {0},
};

/* Goes through a text's terms. */
typedef struct {
    bool has_pairs;
    int longest_run;
    void (*meet)(void *context, uint32_t hash);
    void *context;
} TermWalk;

static TermWalk walk_for(const EncodingSpec *settings, void (*meet)(void *, uint32_t), void *context) {
    return (TermWalk){settings->word_pairs, (int)settings->characters.value, meet, context};
}

static void meet_term(const TermWalk *walk, uint64_t bits) {
    walk->meet(walk->context, (uint32_t)(bits >> (64 - HASH_BITS)));
}

/* With a space at each end of the word, and with every digit as 0, so that a number is known by its form. */
static void walk_runs(const TermWalk *walk, const Word *word) {
    int32_t padded[LONGEST_WORD + 2];
    int length = word->length + 2;
    padded[0] = padded[length - 1] = ' ';
    for (int i = 0; i < word->length; i++)
        padded[i + 1] = word->characters[i] >= '0' && word->characters[i] <= '9' ? '0' : word->characters[i];
    for (int first = 0; first + SHORTEST_RUN <= length; first++) {
        uint64_t bits = TERM_RUN;
        for (int run = 1; run <= walk->longest_run && first + run <= length; run++) {
            bits = random_bits(bits, (uint64_t)padded[first + run - 1]);
            if (run >= SHORTEST_RUN) meet_term(walk, bits);
        }
    }
}

static void walk_terms(const TermWalk *walk, const char *text) {
    uint64_t previous = 0;
    for (Word word; word_read(&text, &word);) {
        uint64_t bits = TERM_WORD;
        for (int i = 0; i < word.length; i++)
            bits = random_bits(bits, (uint64_t)word.characters[i]);
        meet_term(walk, bits);
        if (walk->has_pairs && previous) meet_term(walk, random_bits(random_bits(TERM_PAIR, previous), bits));
        if (!word.is_mark) walk_runs(walk, &word);
        previous = bits;
    }
}

typedef struct {
    int32_t rows, last_row; /* that have the hash; the last is counted from 1 */
} Tally;

typedef struct {
    Tally *by_hash;
    uint32_t *hashes; /* those met */
    int32_t hash_count, rows;
} TermCounts;

static void count_row(void *context, uint32_t hash) {
    TermCounts *counted = context;
    Tally *tally = &counted->by_hash[hash];
    if (tally->last_row == counted->rows) return;
    if (tally->rows++ == 0) counted->hashes[counted->hash_count++] = hash;
    tally->last_row = counted->rows;
}

static int64_t count_bytes(ColumnRows training) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < training.rows.count; i++)
        bytes += (int64_t)strlen(column_text_at(training.column, row_set_at(training.rows, i)));
    return bytes;
}

static void settle(EncodingSpec *settings, ColumnRows training, bool scales, Arena *arena) {
    (void)scales, (void)arena;
    if (settings->characters.is_set) return;
    bool is_short = count_bytes(training) <= SHORT_TEXT_BYTES * training.rows.count;
    settings->characters = some_integer(is_short ? USUAL_LONGEST_RUN : 0);
}

/* Much text is sampled evenly: its common terms are the same. */
static void *summarise(Fitting fitting, ColumnRows training) {
    TermCounts *counted = ARENA_NEW(fitting.arena, TermCounts);
    counted->by_hash = arena_alloc(fitting.arena, HASHES, sizeof *counted->by_hash);
    counted->hashes = arena_alloc(fitting.arena, HASHES, sizeof *counted->hashes);
    TermWalk walk = walk_for(fitting.settings, count_row, counted);
    for (int64_t i = 0, stride = 1 + count_bytes(training) / MOST_FITTED_BYTES; i < training.rows.count; i += stride) {
        counted->rows++;
        walk_terms(&walk, column_text_at(training.column, row_set_at(training.rows, i)));
    }
    return counted;
}

static void merge(Fitting fitting, void *summary, const void *more) {
    (void)fitting;
    TermCounts *counted = summary;
    const TermCounts *other = more;
    counted->rows += other->rows;
    for (const uint32_t *hash = other->hashes; hash < other->hashes + other->hash_count; hash++) {
        if (counted->by_hash[*hash].rows == 0) counted->hashes[counted->hash_count++] = *hash;
        counted->by_hash[*hash].rows += other->by_hash[*hash].rows;
    }
}

static void pool(Fitting fitting, void *summary, ColumnRows training, const SpreadSums *spread) {
    (void)training, (void)spread;
    TermCounts *counted = summary;
    NameMap counts = {0};
    for (const uint32_t *hash = counted->hashes; hash < counted->hashes + counted->hash_count; hash++) {
        if (counted->by_hash[*hash].rows >= LEAST_SHARED_ROWS)
            name_map_add(&counts, fitting.arena, text_from_double(*hash).text, counted->by_hash[*hash].rows);
        counted->by_hash[*hash].rows = 0;
    }
    remote_sum_counts(fitting.remote, (RemoteCounts){"hashes of terms", &counts, fitting.settings->max_terms},
                      fitting.arena);
    double rows = counted->rows;
    remote_sum(fitting.remote, "row counts", &rows, 1);
    counted->rows = (int32_t)fmin(fmax(rows, 0), INT32_MAX);
    counted->hash_count = 0;
    for (int64_t i = 0; i < counts.count; i++) {
        double hash = text_to_double(key_at(counts, i), strlen(key_at(counts, i)), '.');
        if (!(hash >= 0 && hash < HASHES) || counted->by_hash[(uint32_t)hash].rows > 0 || counts.entries[i]->value == 0)
            continue;
        counted->by_hash[(uint32_t)hash].rows = (int32_t)size_min(counts.entries[i]->value, counted->rows);
        counted->hashes[counted->hash_count++] = (uint32_t)hash;
    }
}

static int commonest_first(const void *left, const void *right, void *tallies) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    const Tally *by_hash = tallies;
    return by_hash[a].rows != by_hash[b].rows ? by_hash[b].rows - by_hash[a].rows : (int)a - (int)b;
}

static void finish(Fitting fitting, void *summary, json_t *record) {
    TermCounts *counted = summary;
    int64_t least_rows = fitting.settings->min_count, count = 0;
    for (int32_t i = 0; i < counted->hash_count; i++)
        if (counted->by_hash[counted->hashes[i]].rows >= least_rows) counted->hashes[count++] = counted->hashes[i];
    qsort_r(counted->hashes, (size_t)count, sizeof *counted->hashes, commonest_first, counted->by_hash);
    count = size_min(count, fitting.settings->max_terms);
    json_t *hashes = json_array(), *counts = json_array();
    for (int64_t i = 0; i < count; i++) {
        json_array_append_new(hashes, json_integer(counted->hashes[i]));
        json_array_append_new(counts, json_integer(counted->by_hash[counted->hashes[i]].rows));
    }
    json_object_update_new(record,
                           json_pack("{s:i, s:o, s:o}", "rows", counted->rows, "hashes", hashes, "counts", counts));
}

typedef struct {
    uint32_t hash;
    int32_t input; /* −1 in an empty slot */
} Slot;

/* An open table, at most half full. */
typedef struct {
    Slot *slots;
    uint32_t mask;
    float *rarities; /* by input: the inverse document frequency */
} Terms;

static Slot *slot_for(const Terms *terms, uint32_t hash) {
    uint32_t place = hash & terms->mask;
    while (terms->slots[place].input >= 0 && terms->slots[place].hash != hash)
        place = (place + 1) & terms->mask;
    return &terms->slots[place];
}

static bool open_record(Encoder *encoder, Arena *arena) {
    const json_t *hashes = json_object_get(encoder->record, "hashes"),
                 *counts = json_object_get(encoder->record, "counts");
    size_t count = json_array_size(hashes), capacity = 1;
    json_int_t rows = json_integer_at(encoder->record, "rows");
    if (!json_is_array(hashes) || count > MOST_INPUTS) return false;
    while (capacity <= 2 * count)
        capacity *= 2;
    Terms *terms = arena_alloc(arena, 1, sizeof *terms);
    *terms = (Terms){arena_alloc(arena, capacity, sizeof(Slot)), (uint32_t)capacity - 1,
                     arena_alloc(arena, count, sizeof(float))};
    memset(terms->slots, -1, capacity * sizeof(Slot));
    for (size_t input = 0; input < count; input++) {
        uint32_t hash = (uint32_t)json_integer_value(json_array_get(hashes, input));
        json_int_t holders = json_integer_value(json_array_get(counts, input));
        if (holders < 1 || holders > rows) return false;
        *slot_for(terms, hash) = (Slot){hash, (int32_t)input};
        terms->rarities[input] = (float)(1 + log((double)rows / (double)holders));
    }
    encoder->state = terms;
    encoder->sparse_width = (int64_t)count;
    return true;
}

/* One row's terms. The weights are zero between rows. */
typedef struct {
    const Terms *terms;
    float *weights; /* by input */
    int32_t *inputs;
    int32_t count;
} Bag;

static bool bind(Binding *binding, Arena *arena, json_t *warnings, Error *error) {
    (void)warnings, (void)error;
    size_t width = (size_t)binding->encoder->sparse_width;
    Bag *bag = binding->scratch = arena_alloc(arena, 1, sizeof *bag);
    *bag = (Bag){binding->encoder->state, arena_alloc(arena, width, sizeof(float)),
                 arena_alloc(arena, width, sizeof(int32_t))};
    return true;
}

static void put_in_bag(void *context, uint32_t hash) {
    Bag *bag = context;
    int32_t input = slot_for(bag->terms, hash)->input;
    if (input >= 0 && bag->weights[input]++ == 0) bag->inputs[bag->count++] = input;
}

/* TF-IDF, with the logarithm of each count. */
static void write_sparse(const Binding *binding, int64_t row, SparseWriter *writer) {
    if (!binding->column) return;
    Bag *bag = binding->scratch;
    TermWalk walk = walk_for(binding->encoder->settings, put_in_bag, bag);
    walk_terms(&walk, column_text_at(binding->column, row));
    const int32_t *end = bag->inputs + bag->count;
    double squares = 0;
    for (const int32_t *input = bag->inputs; input < end; input++) {
        float *weight = &bag->weights[*input];
        *weight = (*weight > 1 ? 1 + logf(*weight) : 1) * bag->terms->rarities[*input];
        squares += *weight * *weight;
    }
    double scale = ROW_NORM / sqrt(squares);
    for (const int32_t *input = bag->inputs; input < end; input++) {
        sparse_write(writer, *input, scale * bag->weights[*input]);
        bag->weights[*input] = 0;
    }
    bag->count = 0;
}

static json_t *name_input(const Encoder *encoder, int64_t index) {
    const json_t *hash = json_array_get(json_object_get(encoder->record, "hashes"), (size_t)index);
    return json_sprintf("#%06llx", (unsigned long long)json_integer_value(hash));
}

const Encoding HASHED_ENCODING = {
    {"hashed", FIELDS, "A sparse input for each common word, pair of words and run of characters, weighed by TF-IDF."},
    .suits = column_has_words,
    .settle = settle,
    .summarise = summarise,
    .merge = merge,
    .pool = pool,
    .finish = finish,
    .open = open_record,
    .bind = bind,
    .write_sparse = write_sparse,
    .name_input = name_input,
};
