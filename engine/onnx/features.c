/* The preprocessing: a table with a row for each encoding, and the groups of features that input layers read. */
#include "engine/base/memory.h"
#include "engine/onnx/translation.h"

#include <math.h>

/* A forecast takes [N, window] of each column. Its steps are encoded as so many more rows. */
OnnxValue *onnx_column_input(const Translation *translation, const Encoder *encoder, OnnxType type, Shape shape) {
    int64_t window = translation->model->design.target.sequence.window;
    if (!window) return onnx_input(translation->graph, encoder->column, type, shape);
    Shape steps = shape_count(shape) == 1 ? SHAPE(window) : SHAPE(window, shape_count(shape));
    return onnx_reshape_rows(onnx_input(translation->graph, encoder->column, type, steps), shape);
}

/* The center is taken off in two parts, as rounding a large one to float32 would shift every row. */
OnnxValue *onnx_standardise(OnnxValue *x, double center, double spread) {
    if (center != 0) {
        x = ONNX("Sub", x, onnx_float(x->graph, center));
        x = ONNX("Sub", x, onnx_float(x->graph, center - (float)center));
    }
    return onnx_scale(x, 1 / spread);
}

static Encoded translate_number(const Translation *translation, const Encoder *encoder) {
    OnnxGraph *graph = translation->graph;
    OnnxValue *x = onnx_column_input(translation, encoder, ONNX_FLOAT, SHAPE(1));
    OnnxValue *z = onnx_standardise(x, encoder->center, encoder->spread);
    OnnxValue *fill = onnx_float(graph, (json_number_at(encoder->record, "fill") - encoder->center) / encoder->spread);
    return (Encoded){ONNX("Where", ONNX("IsNaN", x), fill, z)};
}

static Encoded translate_tensor(const Translation *translation, const Encoder *encoder) {
    OnnxGraph *graph = translation->graph;
    Shape shape = encoder->sparse_width ? SHAPE(encoder->sparse_width) : encoder->shape;
    OnnxValue *x = onnx_column_input(translation, encoder, ONNX_FLOAT, shape);
    OnnxValue *infinity = onnx_float(graph, INFINITY), *is_finite = ONNX("Less", ONNX("Abs", x), infinity);
    OnnxValue *z = onnx_scale(ONNX("Where", is_finite, x, onnx_float(graph, 0)), 1 / encoder->spread);
    return encoder->sparse_width ? (Encoded){.sparse = z} : (Encoded){z};
}

static bool is_number_column(const Model *model, const char *name) {
    return text_equals(json_text_at(model_column_schema(model, name), "type"), column_type_name(COLUMN_NUMBER));
}

static const char **levels_as_texts(OnnxGraph *graph, const json_t *levels) {
    const char **texts = arena_alloc(graph->arena, json_array_size(levels), sizeof *texts);
    for (size_t i = 0; i < json_array_size(levels); i++)
        texts[i] = json_string_value(json_array_get(levels, i));
    return texts;
}

static float *levels_as_floats(OnnxGraph *graph, const json_t *levels) {
    float *numbers = arena_alloc(graph->arena, json_array_size(levels), sizeof *numbers);
    json_auto_t *level_by_float = json_object();
    for (size_t i = 0; i < json_array_size(levels); i++) {
        json_t *level = json_array_get(levels, i);
        numbers[i] = (float)strtod(json_string_value(level), NULL);
        NumberText key = text_from_float(numbers[i]);
        const char *twin = json_text_at(level_by_float, key.text);
        if (twin)
            error_set(graph->error, ERROR_INVALID, "not_in_onnx",
                      "the levels %.40s and %.40s of \"%.200s\" are one number in the float32 of an ONNX input; upload "
                      "the column as a category",
                      twin, json_string_value(level), graph->scope);
        json_object_set(level_by_float, key.text, level);
    }
    return numbers;
}

static Encoded translate_one_hot(const Translation *translation, const Encoder *encoder) {
    OnnxGraph *graph = translation->graph;
    const json_t *levels = json_object_get(encoder->record, "levels");
    bool is_number = is_number_column(translation->model, encoder->column);
    int64_t width = encoder->sparse_width, *places = arena_alloc(graph->arena, (size_t)width, sizeof *places);
    for (int64_t i = 0; i < width; i++)
        places[i] = i;
    OnnxValue *index =
        ONNX("LabelEncoder", onnx_column_input(translation, encoder, is_number ? ONNX_FLOAT : ONNX_STRING, SHAPE(1)));
    index->is_classical = true;
    if (is_number)
        onnx_with_list(index, "keys_floats", ONNX_FLOAT, levels_as_floats(graph, levels), width);
    else
        onnx_with_list(index, "keys_strings", ONNX_STRING, levels_as_texts(graph, levels), width);
    onnx_with_list(index, "values_int64s", ONNX_INT64, places, width);
    onnx_with_integer(index, "default_int64", width);
    return (Encoded){.index = onnx_reshape(index, INTEGERS(-1))};
}

static const struct {
    const Encoding *encoding;
    EncoderTranslator *translate;
} TRANSLATORS[] = {
    {&NUMBER_ENCODING, translate_number},  {&ONE_HOT_ENCODING, translate_one_hot},
    {&TENSOR_ENCODING, translate_tensor},  {&ROBUST_ENCODING, onnx_translate_robust},
    {&DATE_ENCODING, onnx_translate_date},
};

static EncoderTranslator *translator_of(const Encoding *encoding) {
    for (size_t i = 0; i < COUNT_OF(TRANSLATORS); i++)
        if (TRANSLATORS[i].encoding == encoding) return TRANSLATORS[i].translate;
    return NULL;
}

bool onnx_translate_encoders(Translation *translation) {
    const Features *features = &translation->model->design.features;
    for (int i = 0; i < features->encoder_count; i++) {
        const Encoder *encoder = &features->encoders[i];
        EncoderTranslator *translate = translator_of(encoder->encoding);
        if (!translate)
            return error_set(translation->graph->error, ERROR_INVALID, "not_in_onnx",
                             "the column \"%.200s\" has the encoding \"%s\", which cannot be written as ONNX; leave "
                             "it out, or choose another in preprocessing.columns",
                             encoder->column, encoder->encoding->variant.name);
        translation->graph->scope = encoder->column;
        translation->encoded[i] = translate(translation, encoder);
    }
    return true;
}

static const FeatureGroup *group_of(const Translation *translation, const Value *input) {
    return &translation->model->design.features.groups[(input->slot - SLOT_GROUPS) / 2];
}

static Encoded encoded_by(const Translation *translation, const Encoder *encoder) {
    return translation->encoded[encoder - translation->model->design.features.encoders];
}

OnnxValue *onnx_dense_features(Translation *translation, const Value *input) {
    const FeatureGroup *group = group_of(translation, input);
    OnnxValue **parts = NULL;
    int count = 0;
    for (int i = 0; i < group->encoder_count; i++) {
        const Encoder *encoder = group->encoders[i];
        if (encoder->dense_width == 0) continue;
        OnnxValue *part = encoded_by(translation, encoder).dense;
        if (encoder->shape.rank != (group->window ? 1 : input->shape.rank))
            part = onnx_reshape_rows(part, SHAPE(encoder->dense_width));
        *ARENA_PUSH(translation->graph->arena, parts, count) = part;
    }
    if (!group->window) return onnx_concatenate(parts, count, 1);
    OnnxValue *sparse = onnx_sparse_features(translation, input);
    if (sparse) *ARENA_PUSH(translation->graph->arena, parts, count) = sparse;
    return onnx_reshape_rows(onnx_concatenate(parts, count, 1), input->shape);
}

OnnxValue *onnx_one_hot(OnnxValue *index, int64_t width) {
    static const float OFF_AND_ON[] = {0, 1};
    OnnxValue *depth = onnx_integers(index->graph, INTEGERS(width));
    return ONNX("OneHot", index, depth, onnx_floats(index->graph, SHAPE(2), ELEMENT_FLOAT32, OFF_AND_ON));
}

OnnxValue *onnx_sparse_features(Translation *translation, const Value *input) {
    const FeatureGroup *group = group_of(translation, input);
    OnnxValue **parts = NULL;
    int count = 0;
    for (int i = 0; i < group->encoder_count; i++) {
        int64_t width = group->encoders[i]->sparse_width;
        Encoded encoded = encoded_by(translation, group->encoders[i]);
        if (width == 0) continue;
        *ARENA_PUSH(translation->graph->arena, parts, count) =
            encoded.index ? onnx_one_hot(encoded.index, width) : encoded.sparse;
    }
    return count ? onnx_concatenate(parts, count, 1) : NULL;
}

OnnxValue *onnx_rows_or_zeros(OnnxValue *table, OnnxValue *indices) {
    return ONNX("Gather", onnx_pad(table, INTEGERS(0, 0, 1, 0)), indices);
}

OnnxValue *onnx_add_sparse_product(Translation *translation, OnnxValue *sum, const Value *input, OnnxValue *kernel,
                                   int64_t first_row) {
    const FeatureGroup *group = group_of(translation, input);
    for (int i = 0; i < group->encoder_count; i++) {
        int64_t width = group->encoders[i]->sparse_width;
        Encoded encoded = encoded_by(translation, group->encoders[i]);
        if (width == 0) continue;
        OnnxValue *rows = onnx_slice(kernel, 0, first_row, width);
        OnnxValue *term =
            encoded.index ? onnx_rows_or_zeros(rows, encoded.index) : ONNX("MatMul", encoded.sparse, rows);
        sum = sum ? ONNX("Add", sum, term) : term;
        first_row += width;
    }
    return sum;
}
