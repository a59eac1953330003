/* Distinct training rows, as the encoders give them: rows that differ only in what is not a feature are alike. */
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/features/feed.h"
#include "engine/gp/gp.h"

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
            collect(collector, encoded + i * reader->width);
    }
    free(block);
}

static bool draw_from(const Setup *setup, RowSet rows, int64_t most, Sample *sample, Error *error) {
    int64_t end = 0;
    for (int64_t i = 0; i < rows.count; i++)
        end = size_max(end, row_set_at(rows, i) + 1);
    Predictor *reader = predictor_plan(&setup->design, GP_INPUT_NODE, rows.count, 1);
    Feed feed = {0};
    bool is_ready = predictor_start(reader, NULL, 1, error) &&
                    feed_open(&feed, &setup->design.features, reader->plan->needs, setup->table.dataset, NULL, error) &&
                    feed_encode(&feed, 0, end, setup->environment->scratch_folder, error);
    Collector collector = {sample, most, memory_alloc(2 * (size_t)most, sizeof(uint64_t))};
    *sample = (Sample){0, reader->width, sample->elements};
    if (is_ready)
        visit_rows(&collector, reader, feed.sources, rows,
                   random_below(random_key(setup_seed(setup), RANDOM_SAMPLE, 0), 0, rows.count));
    free(collector.hashes);
    feed_close(&feed);
    predictor_free(reader);
    return is_ready;
}

/* The first rows nearly always have enough, which spares a submission from encoding the rest. */
int64_t gp_count_distinct_rows(const Setup *setup, int64_t most, Error *error) {
    RowSet all = setup->training_rows, first = row_set_part(all, 0, size_min(all.count, FIRST_LOOK_PER_ROW * most));
    Sample sample = {0};
    if (!draw_from(setup, first, most, &sample, error)) return -1;
    if (sample.count < most && first.count < all.count && !draw_from(setup, all, most, &sample, error)) return -1;
    return sample.count;
}

bool gp_sample_rows(const Setup *setup, int64_t most, Sample *sample, Error *error) {
    int64_t width = shape_count(setup->design.nodes[GP_INPUT_NODE].output_shape);
    *sample = (Sample){.elements = memory_try_alloc(size_multiply(most, width), sizeof(double), error)};
    return sample->elements && draw_from(setup, setup->training_rows, most, sample, error);
}
