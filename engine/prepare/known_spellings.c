#include "engine/prepare/known_spellings.h"

#include "engine/base/json.h"

static bool is_a_level(const Encoder *encoder, const char *text) {
    return name_map_has(&encoder->vocabulary, one_hot_respell(encoder, text));
}

/* What belongs to no level is left out: a model's file should not show values that the model never learnt. */
static void add_texts(json_t *texts, const Encoder *encoder, const Column *column, json_t *cells) {
    for (int64_t code = 0; code < column->texts.count; code++) {
        const char *text = text_list_at(&column->texts, code);
        if (!name_map_has(&encoder->vocabulary, text) && is_a_level(encoder, text))
            json_object_set_new(texts, text, json_true());
    }
    const char *cell;
    json_t *label;
    json_object_foreach (cells, cell, label)
        if (json_is_string(label) && is_a_level(encoder, json_string_value(label)))
            json_object_set_new(texts, cell, json_true());
}

static void add_paddings(json_t *paddings, const json_t *more) {
    for (size_t i = 0; i < json_array_size(more); i++) {
        bool is_known = false;
        for (size_t k = 0; k < json_array_size(paddings) && !is_known; k++)
            is_known = json_equal(json_array_get(paddings, k), json_array_get(more, i));
        if (!is_known) json_array_append_new(paddings, json_deep_copy(json_array_get(more, i)));
    }
}

void known_spellings_record(const Encoder *encoder, json_t *record, const Dataset *dataset) {
    const Column *column = dataset_column(dataset, encoder->column);
    if (!encoder->encoding->has_levels || !column || !column->codes) return;
    const json_t *found = dataset_column_spellings(dataset, column), *earlier = json_object_get(record, "spellings");
    json_auto_t *texts = json_object(), *paddings = json_array();
    json_object_update(texts, json_object_get(earlier, "texts"));
    add_texts(texts, encoder, column, json_object_get(found, "cells"));
    json_array_extend(paddings, json_object_get(earlier, "paddings"));
    add_paddings(paddings, json_object_get(found, "paddings"));
    bool has_too_many = json_flag_at(earlier, "has_too_many") || json_flag_at(found, "has_too_many");
    if (has_too_many || json_object_size(texts) > 0 || json_array_size(paddings) > 0)
        json_object_set_new(
            record, "spellings",
            json_pack("{s:O, s:O, s:b}", "texts", texts, "paddings", paddings, "has_too_many", has_too_many));
}
