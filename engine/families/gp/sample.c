/* Distinct training rows, as the encoders give them: rows that differ only in what is not a feature are alike. */
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/families/gp/gp.h"
#include "engine/prepare/feed.h"

/* A prime above any row count, so that its multiples visit every row once. */
static const int64_t SCATTER = 2654435761;
enum { FIRST_LOOK_PER_ROW = 16 };

static uint64_t hash_row(const double *row, int64_t width) {
    uint64_t hash = 0;
    for (int64_t i = 0; i < width; i++) {
        uint64_t bits = 0;
        if (row[i] != 0) memcpy(&bits, &row[i], sizeof bits); /* −0 is 0 */
        hash = random_bits(hash, bits);
    }
    return hash;
}

/* A sample that has no elements is only counted. */
static void add_if_new(Sample *sample, const double *row, NameMap *seen, Arena *arena) {
    char hash[24];
    snprintf(hash, sizeof hash, "%llx", (unsigned long long)hash_row(row, sample->width));
    if (!name_map_add(seen, arena, hash, 0)) return;
    if (sample->elements)
        memcpy(sample->elements + sample->count * sample->width, row, (size_t)sample->width * sizeof *row);
    sample->count++;
}

/* The encoded rows are the outputs of the input layer, whose predictor needs no weights. */
static bool draw_from(const Design *design, const Source *feed, RowSet rows, uint64_t seed, int64_t most,
                      Sample *sample, Error *error) {
    SCOPED_ARENA arena = {0};
    PredictorRequest request = {network_of(design)->nodes[0].name, rows.count, team_create_in(&arena, 1, error)};
    Predictor *reader = request.team ? predictor_open_loaded(design, NULL, request, &arena, error) : NULL;
    if (!reader) return false;
    NameMap seen = {0};
    int32_t *block = arena_alloc(&arena, (size_t)reader->block_rows, sizeof *block);
    int64_t start = random_below(random_key(seed, RANDOM_SAMPLE, 0), 0, rows.count);
    for (int64_t first = 0; first < rows.count && sample->count < most; first += reader->block_rows) {
        int64_t count = size_min(reader->block_rows, rows.count - first);
        for (int64_t i = 0; i < count; i++)
            block[i] = (int32_t)row_set_at(rows, (start + (first + i) * SCATTER) % rows.count);
        const double *encoded = predictor_run(reader, feed, (RowSet){block, 0, count});
        for (int64_t i = 0; i < count && sample->count < most; i++)
            add_if_new(sample, encoded + i * sample->width, &seen, &arena);
    }
    return true;
}

static int64_t input_width(const Design *design) {
    return shape_count(network_of(design)->nodes[0].output_shape);
}

static int64_t count_among(const Choice *choice, RowSet rows, int64_t most, Error *error) {
    const Design *design = &choice->design;
    SCOPED_ARENA arena = {0};
    Sample sample = {.width = input_width(design)};
    const Source *feed =
        feed_encode_first(&design->features, design_needs(design, &arena), prepared_dataset(choice->prepared),
                          row_set_at(rows, rows.count - 1) + 1, 1, &arena, choice->prepared->scratch_folder, error);
    return feed && draw_from(design, feed, rows, 0, most, &sample, error) ? sample.count : -1;
}

/* The first rows nearly always have enough, which spares a submission from encoding the rest. */
int64_t gp_count_distinct_rows(const Choice *choice, const Fold *fold, int64_t most, Error *error) {
    RowSet all = fold->training, first = row_set_part(all, 0, size_min(all.count, FIRST_LOOK_PER_ROW * most));
    int64_t count = count_among(choice, first, most, error);
    return count >= 0 && count < most && first.count < all.count ? count_among(choice, all, most, error) : count;
}

bool gp_sample_rows(const Fit *fit, int64_t most, Sample *sample, Arena *arena) {
    const Design *design = &fit->choice->design;
    *sample = (Sample){.width = input_width(design)};
    sample->elements = arena_try_alloc(arena, size_multiply(most, sample->width), sizeof(double), fit->error);
    return sample->elements &&
           draw_from(design, fit->feed, fit->fold.training, fit_seed(fit), most, sample, fit->error);
}
