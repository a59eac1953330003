#include "engine/model/explain/background.h"

#include "engine/base/random.h"

static BackgroundColumn describe_column(const Encoder *encoder, const json_t *entry) {
    BackgroundColumn column = {encoder->column, COLUMN_NUMBER, .is_sparse = json_flag_at(entry, "sparse")};
    for (ColumnType type = COLUMN_NUMBER; type <= COLUMN_TENSOR; type++)
        if (text_equals(json_text_at(entry, "type"), column_type_name(type))) column.type = type;
    if (column.type == COLUMN_TENSOR) shape_from_json(json_object_get(entry, "shape"), &column.shape);
    bool reads_words = encoder->encoding == &HASHED_ENCODING || encoder->encoding == &TOKENS_ENCODING;
    column.has_words = column.type == COLUMN_TEXT || (column.type == COLUMN_CATEGORY && reads_words);
    return column;
}

Background background_open(const Model *model, Arena *arena) {
    Background background = {0};
    NameMap entries = {0};
    for (size_t i = 0; i < json_array_size(model->schema); i++) {
        const char *name = json_text_at(json_array_get(model->schema, i), "name");
        if (name) name_map_add(&entries, arena, name, (int64_t)i);
    }
    for (const Member *member = model->members; member < model->members + model->member_count; member++) {
        const Features *features = &member->design->features;
        for (const Encoder *encoder = features->encoders; encoder < features->encoders + features->encoder_count;
             encoder++) {
            const json_t *entry = json_array_get(model->schema, (size_t)name_map_find(&entries, encoder->column));
            if (name_map_add(&background.index_by_name, arena, encoder->column, background.column_count))
                *ARENA_PUSH(arena, background.columns, background.column_count) = describe_column(encoder, entry);
        }
    }
    return background;
}

/* For a column with no profile, such as a date: from the uniform distribution with the center and the spread that some
 * member's encoder has for it. NaN if none has. */
static double draw_from_spread(const Model *model, const char *name, double share) {
    for (const Member *member = model->members; member < model->members + model->member_count; member++) {
        const Encoder *encoder = features_find(&member->design->features, name);
        if (!encoder) continue;
        double center = json_number_at(encoder->record, "center"), mean = json_number_at(encoder->record, "fill");
        if (!isnan(mean) && mean != center) return mean; /* it is not scaled */
        if (!isnan(center)) return center + json_number_at(encoder->record, "spread") * sqrt(3) * (2 * share - 1);
    }
    return NAN;
}

static void draw_column(BackgroundColumn *column, const Model *model, const int32_t *strata, int64_t rows, uint64_t key,
                        Arena *arena) {
    int64_t encoder = name_map_find(&model->members->design->features.index_by_column, column->name);
    bool has_profile = drift_has_profile(&model->profiles, encoder);
    const json_t *means = has_profile ? drift_tensor_means(&model->profiles, encoder) : NULL;
    for (size_t i = 0; i < json_array_size(means); i++)
        *ARENA_PUSH(arena, column->means.items, column->means.count) = json_number_value(json_array_get(means, i));
    for (int64_t row = 0; row < rows; row++) {
        /* Evenly spaced dates could all fall on one weekday. */
        double within = column->type == COLUMN_DATETIME ? random_uniform(key, (uint64_t)(rows + row)) : 0.5;
        double share = (strata[row] + within) / (double)rows;
        if (column->type == COLUMN_CATEGORY && has_profile)
            column->texts[row] = drift_level_at(&model->profiles, encoder, share);
        if (column->type != COLUMN_CATEGORY && column->type != COLUMN_TEXT)
            column->numbers[row] = has_profile ? drift_quantile(&model->profiles, encoder, share)
                                               : draw_from_spread(model, column->name, share);
    }
}

void background_draw(Background *background, const Model *model, int64_t rows, Arena *arena) {
    int32_t *strata = arena_alloc(arena, (size_t)rows, sizeof *strata);
    background->rows = rows;
    for (int index = 0; index < background->column_count; index++) {
        BackgroundColumn *column = &background->columns[index];
        column->numbers = arena_alloc(arena, (size_t)rows, sizeof *column->numbers);
        column->texts = arena_alloc(arena, (size_t)rows, sizeof *column->texts);
        uint64_t key = random_key(0, RANDOM_SAMPLE, (uint64_t)index);
        for (int32_t i = 0; i < rows; i++)
            strata[i] = i;
        random_shuffle(key, strata, rows);
        draw_column(column, model, strata, rows, key, arena);
    }
}
