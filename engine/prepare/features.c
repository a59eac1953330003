#include "engine/prepare/features.h"

#include "engine/base/memory.h"

static bool open_encoder(Encoder *encoder, Arena *arena, const json_t *record) {
    Field stored = *ENCODING_FIELD;
    stored.ignores_unknown_keys = true; /* those are what was learnt */
    json_auto_t *mistakes = json_array();
    const EncodingSpec *settings = field_decode(&stored, record, "/", arena, mistakes);
    const char *column = json_text_at(record, "column");
    if (json_array_size(mistakes) > 0 || !column) return false;
    *encoder = (Encoder){settings->encoding, record, settings, column, .spread = 1};
    if (!encoder->encoding->open(encoder, arena)) return false;
    encoder->dense_width = encoder->shape.rank ? shape_count(encoder->shape) : 0;
    return true;
}

bool features_open(Features *features, Arena *arena, json_t *records) {
    *features = (Features){records};
    features->encoders = arena_alloc(arena, json_array_size(records), sizeof *features->encoders);
    for (size_t i = 0; i < json_array_size(records); i++) {
        Encoder *encoder = &features->encoders[features->encoder_count++];
        if (!open_encoder(encoder, arena, json_array_get(records, i))) return false;
        name_map_add(&features->index_by_column, arena, encoder->column, (int64_t)i);
    }
    return features->encoder_count > 0;
}

const Encoder *features_find(const Features *features, const char *column) {
    int64_t index = name_map_find(&features->index_by_column, column);
    return index >= 0 ? &features->encoders[index] : NULL;
}

int features_add_group(Features *features, Arena *arena, Names columns, int64_t window) {
    FeatureGroup *group = ARENA_PUSH(arena, features->groups, features->group_count);
    group->encoder_count = columns.items ? (int)columns.count : features->encoder_count;
    group->encoders = arena_alloc(arena, (size_t)group->encoder_count, sizeof *group->encoders);
    for (int i = 0; i < group->encoder_count; i++) {
        const Encoder *encoder = columns.items ? features_find(features, columns.items[i]) : &features->encoders[i];
        group->encoders[i] = encoder;
        group->dense_width = size_add(group->dense_width, encoder->dense_width);
        group->sparse_width = size_add(group->sparse_width, encoder->sparse_width);
    }
    bool keeps_shape = group->encoder_count == 1 && group->sparse_width == 0;
    group->shape = keeps_shape ? group->encoders[0]->shape : SHAPE(group->dense_width);
    if (window) {
        Shape shape = SHAPE(window, size_add(group->dense_width, group->sparse_width));
        *group = (FeatureGroup){group->encoders, group->encoder_count, shape, shape_count(shape), .window = window};
    }
    return features->group_count - 1;
}
