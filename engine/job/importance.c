/* Permutation importance (Breiman, 2001), on some of the validation rows. */
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/devices/cpu/cpu.h"
#include "engine/job/fit.h"

enum { LEAST_ROWS = 10, MOST_ROWS = 2000, MOST_BYTES = 16 << 20 };
static const double FREE_FLOPS = 2e9, SHARE_OF_TRAINING = 0.05;

/* Some validation rows, copied so that a column can be swapped in them. */
typedef struct {
    const Fit *fit;
    const Design *design;
    Arena *arena;
    int64_t count;
    int32_t *rows;
    int32_t *partners; /* the place of the row that lends each its value */
    Source *sources;   /* by slot */
    char **originals;  /* by slot: a dense source's elements, unswapped */
} Sample;

/* An encoder's inputs in a group; empty if it is not in it. */
typedef struct {
    int64_t first, end;
} InputRange;

static InputRange inputs_of(const FeatureGroup *group, const Encoder *encoder, bool is_sparse) {
    int64_t first = 0;
    for (int i = 0; i < group->encoder_count; i++) {
        int64_t width = is_sparse ? group->encoders[i]->sparse_width : group->encoders[i]->dense_width;
        if (group->encoders[i] == encoder) return (InputRange){first, first + width};
        first += width;
    }
    return (InputRange){0};
}

static int64_t affordable_rows(const Fit *fit) {
    const Features *features = &fit->choice->design.features;
    double trained = fit->flops_per_step * (double)fit->position.step;
    double rows =
        fmax(FREE_FLOPS, SHARE_OF_TRAINING * trained) / (fit->predictor->flops_per_row + 1) / features->encoder_count;
    int64_t row_bytes = 1;
    for (int i = 0; i < features->group_count; i++)
        row_bytes += 2 * features->groups[i].dense_width * element_bytes(fit->choice->design.dtype);
    return size_min(size_min((int64_t)fmin(rows, MOST_ROWS), MOST_BYTES / row_bytes), fit->fold.validation.count);
}

static void copy_dense(Sample *sample, int slot, int64_t width) {
    ElementType type = sample->design->dtype;
    size_t bytes = (size_t)(sample->count * width * element_bytes(type));
    sample->originals[slot] = arena_alloc(sample->arena, bytes, 1);
    cpu_gather(&sample->fit->validation_feed[slot], width, (RowSet){sample->rows, 0, sample->count}, type,
               sample->originals[slot]);
    void *elements = memcpy(arena_alloc(sample->arena, bytes, 1), sample->originals[slot], bytes);
    sample->sources[slot] = (Source){.type = type, .elements = elements, .scale = 1};
}

/* Partners are the same rows in another order, so a swap never changes the number of entries. */
static void make_room_for_sparse(Sample *sample, int slot) {
    const Source *all = &sample->fit->validation_feed[slot];
    size_t entries = 0;
    for (int64_t i = 0; i < sample->count; i++)
        entries += (size_t)(all->starts[sample->rows[i] + 1] - all->starts[sample->rows[i]]);
    sample->sources[slot] = (Source){
        .type = all->type,
        .elements = arena_alloc(sample->arena, entries, sizeof(double)),
        .starts = arena_alloc(sample->arena, (size_t)sample->count + 1, sizeof(int64_t)),
        .indices = arena_alloc(sample->arena, entries, sizeof(int32_t)),
    };
}

static void draw_sample(Sample *sample) {
    const Fit *fit = sample->fit;
    const Features *features = &sample->design->features;
    sample->rows = arena_alloc(sample->arena, (size_t)sample->count, sizeof(int32_t));
    sample->partners = arena_alloc(sample->arena, (size_t)sample->count, sizeof(int32_t));
    for (int64_t i = 0; i < sample->count; i++) {
        sample->rows[i] = (int32_t)row_set_at(fit->fold.validation, fit->fold.validation.count * i / sample->count);
        sample->partners[i] = (int32_t)i;
    }
    random_shuffle(random_key(fit_seed(fit), RANDOM_IMPORTANCE, 0), sample->partners, sample->count);
    sample->sources = arena_alloc(sample->arena, (size_t)dense_slot(features->group_count), sizeof(Source));
    sample->originals = arena_alloc(sample->arena, (size_t)dense_slot(features->group_count), sizeof(char *));
    for (int group = 0; group < features->group_count; group++) {
        if (features->groups[group].dense_width)
            copy_dense(sample, dense_slot(group), features->groups[group].dense_width);
        if (features->groups[group].sparse_width) make_room_for_sparse(sample, sparse_slot(group));
    }
}

static void write_inputs(const Sample *sample, int group, InputRange inputs, bool is_swapped) {
    const FeatureGroup *features = &sample->design->features.groups[group];
    const Source *source = &sample->sources[dense_slot(group)];
    int64_t size = element_bytes(source->type), width = features->dense_width;
    for (int64_t i = 0; inputs.end > inputs.first && i < sample->count; i++)
        for (int64_t at = inputs.first; at < width; at += group_step_width(features))
            memcpy((char *)source->elements + (i * width + at) * size,
                   sample->originals[dense_slot(group)] + ((is_swapped ? sample->partners[i] : i) * width + at) * size,
                   (size_t)((inputs.end - inputs.first) * size));
}

/* Each step of a window ends with what would be its sparse inputs. */
static void write_dense(const Sample *sample, int index, const Encoder *encoder, bool is_swapped) {
    const FeatureGroup *group = &sample->design->features.groups[index];
    write_inputs(sample, index, inputs_of(group, encoder, false), is_swapped);
    if (!group->window) return;
    InputRange levels = inputs_of(group, encoder, true);
    int64_t first = inputs_of(group, group->encoders[group->encoder_count - 1], false).end;
    write_inputs(sample, index, (InputRange){first + levels.first, first + levels.end}, is_swapped);
}

static void copy_entries(const Source *all, int64_t row, InputRange inputs, bool are_inside, SparseWriter *writer) {
    for (int64_t at = all->starts[row]; at < all->starts[row + 1]; at++)
        if ((all->indices[at] >= inputs.first && all->indices[at] < inputs.end) == are_inside)
            sparse_write(writer, all->indices[at], element_get(all->type, all->elements, at));
}

static void write_sparse(const Sample *sample, int slot, InputRange swapped) {
    const Source *all = &sample->fit->validation_feed[slot], *own = &sample->sources[slot];
    SparseWriter writer = {own->type, (int32_t *)own->indices, (void *)own->elements};
    for (int64_t i = 0; i < sample->count; i++) {
        copy_entries(all, sample->rows[i], swapped, false, &writer);
        copy_entries(all, sample->rows[sample->partners[i]], swapped, true, &writer);
        ((int64_t *)own->starts)[i + 1] = writer.count;
    }
}

static double mean_loss(const Sample *sample) {
    const Fit *fit = sample->fit;
    const Labels *labels = &fit->fold.validation_examples->labels;
    Predictor *predictor = fit->predictor;
    double sum = 0, total = 0;
    for (int64_t first = 0; first < sample->count; first += predictor->block_rows) {
        RowSet block = {NULL, first, size_min(predictor->block_rows, sample->count - first)};
        const double *outputs = predictor_run(predictor, sample->sources, block);
        for (int64_t i = 0; i < block.count; i++, outputs += sample->design->link.width) {
            int64_t row = sample->rows[first + i];
            double weight = labels_weight(labels, row), offset = labels_offset(labels, row);
            sum += weight * link_loss(&sample->design->link, outputs, offset,
                                      labels->values + row * sample->design->target->width);
            total += weight;
        }
    }
    return sum / total;
}

/* With NULL, of the rows as they are. */
static double loss_with_swapped(const Sample *sample, const Encoder *encoder) {
    const Features *features = &sample->design->features;
    for (int i = 0; i < features->group_count; i++) {
        const FeatureGroup *group = &features->groups[i];
        write_dense(sample, i, encoder, true);
        if (group->sparse_width) write_sparse(sample, sparse_slot(i), inputs_of(group, encoder, true));
    }
    double loss = mean_loss(sample);
    for (int i = 0; i < features->group_count; i++)
        write_dense(sample, i, encoder, false);
    return loss;
}

typedef struct {
    const char *column;
    int place; /* which settles ties */
    double rise;
} Importance;

static int compare_importance(const void *left, const void *right) {
    const Importance *a = left, *b = right;
    return a->rise != b->rise ? (a->rise < b->rise) - (a->rise > b->rise) : a->place - b->place;
}

static json_t *list_largest_first(Importance *ranking, int count) {
    qsort(ranking, (size_t)count, sizeof *ranking, compare_importance);
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_pack("{s:s, s:o}", "column", ranking[i].column, "importance",
                                              json_from_float((float)ranking[i].rise)));
    return list;
}

json_t *fit_measure_importance(Fit *fit) {
    const Features *features = &fit->choice->design.features;
    SCOPED_ARENA arena = {0};
    Sample sample = {fit, &fit->choice->design, &arena, affordable_rows(fit)};
    if (features->encoder_count < 2 || sample.count < LEAST_ROWS || target_reads_history(sample.design->target))
        return NULL;
    draw_sample(&sample);
    double plain = loss_with_swapped(&sample, NULL);
    Importance *ranking = arena_alloc(&arena, (size_t)features->encoder_count, sizeof *ranking);
    for (int i = 0; i < features->encoder_count; i++) {
        double rise = loss_with_swapped(&sample, &features->encoders[i]) - plain;
        ranking[i] = (Importance){features->encoders[i].column, i, isfinite(rise) ? rise : 0};
    }
    return list_largest_first(ranking, features->encoder_count);
}

json_t *importance_mean(const json_t *lists, const double *weights) {
    SCOPED_ARENA arena = {0};
    NameMap places = {0};
    Importance *ranking = NULL;
    int count = 0;
    json_t *list, *entry;
    size_t index, rank;
    double total = 0;
    json_array_foreach (lists, index, list)
        total += weights ? weights[index] : 1;
    json_array_foreach (lists, index, list) {
        json_array_foreach (list, rank, entry) {
            Importance first = {json_text_at(entry, "column"), count};
            if (!first.column) continue;
            if (name_map_add(&places, &arena, first.column, count)) *ARENA_PUSH(&arena, ranking, count) = first;
            if (ranking)
                ranking[name_map_find(&places, first.column)].rise +=
                    json_number_at(entry, "importance") * (weights ? weights[index] : 1) / total;
        }
    }
    return ranking ? list_largest_first(ranking, count) : NULL;
}
