#include "engine/prepare/fold_feed.h"

#include "engine/base/memory.h"

/* One of a group's sparse inputs. */
typedef struct {
    int32_t training_rows, validation_rows; /* that have it */
    int encoder;                            /* its place in the group */
    bool is_hidden;
} Input;

/* The most inputs of an encoder that picks them from the rows; 0 for any other. */
static int64_t most_picked(const Encoder *encoder) {
    if (encoder->encoding == &HASHED_ENCODING) return encoder->settings->max_terms;
    if (encoder->encoding != &ONE_HOT_ENCODING) return 0;
    return encoder->settings->max_levels.is_set ? encoder->settings->max_levels.value : INT64_MAX;
}

/* Where only the commonest get an input, the bar is as high as the rarest of those. Returns the entries that go. */
static int64_t hide_rare_inputs(const Encoder *encoder, const Fold *fold, Input *inputs) {
    int64_t least = encoder->settings->min_count, rarest = INT32_MAX, hidden = 0;
    if (!most_picked(encoder)) return 0;
    for (const Input *input = inputs; input < inputs + encoder->sparse_width; input++)
        rarest = size_min(rarest, input->training_rows + input->validation_rows);
    if (encoder->sparse_width >= most_picked(encoder))
        least = size_max(least, rarest * fold->training.count / fold->examples->rows.count);
    for (Input *input = inputs; input < inputs + encoder->sparse_width; input++) {
        input->is_hidden = input->training_rows < least;
        hidden += input->is_hidden ? input->validation_rows : 0;
    }
    return hidden;
}

/* Returns the entries that the rows have. */
static int64_t count_holders(const Source *source, RowSet rows, bool are_training, Input *inputs) {
    int64_t entries = 0;
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = row_set_at(rows, i);
        for (int64_t at = source->starts[row]; at < source->starts[row + 1]; at++, entries++) {
            inputs[source->indices[at]].training_rows += are_training;
            inputs[source->indices[at]].validation_rows += !are_training;
        }
    }
    return entries;
}

/* What is left of each encoder's entries keeps their norm, as a text's would. */
static void copy_row(const Source *source, int64_t row, const Input *inputs, SparseWriter *writer) {
    for (int64_t first = source->starts[row], end = first; first < source->starts[row + 1]; first = end) {
        double squares = 0, kept_squares = 0;
        int encoder = inputs[source->indices[first]].encoder;
        for (; end < source->starts[row + 1] && inputs[source->indices[end]].encoder == encoder; end++) {
            double value = element_get(source->type, source->elements, end);
            squares += value * value;
            kept_squares += inputs[source->indices[end]].is_hidden ? 0 : value * value;
        }
        double scale = kept_squares < squares ? sqrt(squares / kept_squares) : 1;
        for (int64_t at = first; at < end; at++)
            if (!inputs[source->indices[at]].is_hidden)
                sparse_write(writer, source->indices[at], scale * element_get(source->type, source->elements, at));
    }
}

/* All other rows are left empty. */
static bool copy_validation_rows(Source *source, const Fold *fold, const Input *inputs, int64_t entries,
                                 const char *folder, Arena *arena, Error *error) {
    int64_t rows = fold->examples->dataset->rows;
    int64_t *starts = arena_scratch(arena, folder, rows + 1, sizeof *starts, error);
    SparseWriter writer = {source->type, arena_scratch(arena, folder, entries, sizeof(int32_t), error),
                           arena_scratch(arena, folder, entries, (size_t)element_bytes(source->type), error)};
    if (!starts || !writer.indices || !writer.values) return false;
    for (int64_t row = 0, next = 0; row < rows; row++) {
        bool is_held = next < fold->validation.count && row_set_at(fold->validation, next) == row;
        if (is_held) copy_row(source, row, inputs, &writer);
        next += is_held;
        starts[row + 1] = writer.count;
    }
    *source = (Source){.type = writer.type, .elements = writer.values, .starts = starts, .indices = writer.indices};
    return true;
}

static bool hide_in_group(Source *source, const FeatureGroup *group, const Fold *fold, const char *folder, Arena *arena,
                          Error *error) {
    Input *inputs = memory_try_alloc(group->sparse_width, sizeof *inputs, error), *own = inputs;
    if (!inputs) return false;
    count_holders(source, fold->training, true, inputs);
    int64_t entries = count_holders(source, fold->validation, false, inputs), hidden = 0;
    for (int i = 0; i < group->encoder_count; own += group->encoders[i++]->sparse_width) {
        for (int64_t k = 0; k < group->encoders[i]->sparse_width; k++)
            own[k].encoder = i;
        hidden += hide_rare_inputs(group->encoders[i], fold, own);
    }
    bool is_done = hidden == 0 || copy_validation_rows(source, fold, inputs, entries, folder, arena, error);
    free(inputs);
    return is_done;
}

static bool picks_inputs(const FeatureGroup *group) {
    for (int i = 0; group->sparse_width && i < group->encoder_count; i++)
        if (most_picked(group->encoders[i])) return true;
    return false;
}

const Source *fold_feed(const Source *feed, const Features *features, const Fold *fold, const char *scratch_folder,
                        Arena *arena, Error *error) {
    size_t slots = (size_t)dense_slot(features->group_count);
    Source *own = memcpy(arena_alloc(arena, slots, sizeof *own), feed, slots * sizeof *own);
    for (int i = 0; i < features->group_count; i++)
        if (picks_inputs(&features->groups[i]) &&
            !hide_in_group(&own[sparse_slot(i)], &features->groups[i], fold, scratch_folder, arena, error))
            return NULL;
    return own;
}
