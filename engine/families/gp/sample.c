/* Distinct training rows, as the encoders give them: rows that differ only in what is not a feature are alike. */
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/families/gp/gp.h"
#include "engine/prepare/feed.h"

/* A prime above any row count, so that its multiples visit every row once. */
static const int64_t SCATTER = 2654435761;
enum { FIRST_LOOK_PER_ROW = 16 };

typedef struct {
    Sample *sample; /* with no elements, it only counts */
    int64_t most;
    uint64_t *hashes; /* an open table, twice as large as `most`; 0 is empty */
} Collector;

static void collect(Collector *collector, const double *row) {
    Sample *sample = collector->sample;
    uint64_t hash = 0, slots = 2 * (uint64_t)collector->most;
    for (int64_t i = 0; i < sample->width; i++) {
        uint64_t bits = 0;
        if (row[i] != 0) memcpy(&bits, &row[i], sizeof bits); /* −0 is 0 */
        hash = random_bits(hash, bits);
    }
    uint64_t slot = hash % slots;
    for (hash |= 1; collector->hashes[slot]; slot = (slot + 1) % slots)
        if (collector->hashes[slot] == hash) return;
    collector->hashes[slot] = hash;
    if (sample->elements)
        memcpy(sample->elements + sample->count * sample->width, row, (size_t)sample->width * sizeof *row);
    sample->count++;
}

static void visit_rows(Collector *collector, Predictor *reader, const Source *feed, RowSet rows, int64_t start) {
    int32_t *block = memory_alloc((size_t)reader->block_rows, sizeof *block);
    for (int64_t first = 0; first < rows.count && collector->sample->count < collector->most;
         first += reader->block_rows) {
        int64_t count = size_min(reader->block_rows, rows.count - first);
        for (int64_t i = 0; i < count; i++)
            block[i] = (int32_t)row_set_at(rows, (start + (first + i) * SCATTER) % rows.count);
        const double *encoded = predictor_run(reader, feed, (RowSet){block, 0, count});
        for (int64_t i = 0; i < count && collector->sample->count < collector->most; i++)
            collect(collector, encoded + i * collector->sample->width);
    }
    free(block);
}

/* A predictor of the input layer, whose outputs are the encoded rows. It needs no weights. */
static Predictor *open_reader(const Design *design, int64_t rows, Arena *arena, Error *error) {
    PredictorRequest request = {network_of(design)->nodes[0].name, rows, team_create_in(arena, 1, error)};
    return request.team ? predictor_open_loaded(design, NULL, request, arena, error) : NULL;
}

static bool draw_from(const Design *design, const Source *feed, RowSet rows, uint64_t seed, int64_t most,
                      Sample *sample, Error *error) {
    Arena arena = {0};
    Predictor *reader = open_reader(design, rows.count, &arena, error);
    Collector collector = {sample, most, arena_alloc(&arena, 2 * (size_t)most, sizeof(uint64_t))};
    if (reader)
        visit_rows(&collector, reader, feed, rows, random_below(random_key(seed, RANDOM_SAMPLE, 0), 0, rows.count));
    arena_free(&arena);
    return reader != NULL;
}

static int64_t input_width(const Design *design) {
    return shape_count(network_of(design)->nodes[0].output_shape);
}

static int64_t count_among(const Choice *choice, RowSet rows, int64_t most, Error *error) {
    const Design *design = &choice->design;
    Arena arena = {0};
    Sample sample = {.width = input_width(design)};
    const Source *feed =
        feed_encode_first(&design->features, design_needs(design, &arena), prepared_dataset(choice->prepared),
                          row_set_at(rows, rows.count - 1) + 1, &arena, choice->prepared->scratch_folder, error);
    bool is_counted = feed && draw_from(design, feed, rows, 0, most, &sample, error);
    arena_free(&arena);
    return is_counted ? sample.count : -1;
}

/* The first rows nearly always have enough, which spares a submission from encoding the rest. */
int64_t gp_count_distinct_rows(const Choice *choice, const Fold *fold, int64_t most, Error *error) {
    RowSet all = fold->training, first = row_set_part(all, 0, size_min(all.count, FIRST_LOOK_PER_ROW * most));
    int64_t count = count_among(choice, first, most, error);
    return count >= 0 && count < most && first.count < all.count ? count_among(choice, all, most, error) : count;
}

bool gp_sample_rows(const Fit *fit, int64_t most, Sample *sample) {
    const Design *design = &fit->choice->design;
    *sample = (Sample){.width = input_width(design)};
    sample->elements = memory_try_alloc(size_multiply(most, sample->width), sizeof(double), fit->error);
    return sample->elements &&
           draw_from(design, fit->feed, fit->fold.training, fit_seed(fit), most, sample, fit->error);
}
