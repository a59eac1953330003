#include "engine/onnx/encoders.h"

#include "engine/base/memory.h"

#include <math.h>

/* A forecast takes [N, window] of each column. Its steps are encoded as so many more rows. */
OnnxValue *onnx_column_input(const OnnxEncoders *encoders, const Encoder *encoder, OnnxType type, Shape shape) {
    int64_t window = encoders->window;
    if (!window) return onnx_input(encoders->graph, encoder->column, type, shape);
    Shape steps = shape_count(shape) == 1 ? SHAPE(window) : SHAPE(window, shape_count(shape));
    return onnx_reshape_rows(onnx_input(encoders->graph, encoder->column, type, steps), shape);
}

/* The center is taken off in two parts, as rounding a large one to float32 would shift every row. */
OnnxValue *onnx_standardise(OnnxValue *x, double center, double spread) {
    if (center != 0) {
        x = ONNX("Sub", x, onnx_float(x->graph, center));
        x = ONNX("Sub", x, onnx_float(x->graph, center - (float)center));
    }
    return onnx_scale(x, 1 / spread);
}

static Encoded translate_number(const OnnxEncoders *encoders, const Encoder *encoder) {
    OnnxGraph *graph = encoders->graph;
    OnnxValue *x = onnx_column_input(encoders, encoder, ONNX_FLOAT, SHAPE(1));
    OnnxValue *z = onnx_standardise(x, encoder->center, encoder->spread);
    OnnxValue *fill = onnx_float(graph, (json_number_at(encoder->record, "fill") - encoder->center) / encoder->spread);
    return (Encoded){ONNX("Where", ONNX("IsNaN", x), fill, z)};
}

static Encoded translate_tensor(const OnnxEncoders *encoders, const Encoder *encoder) {
    OnnxGraph *graph = encoders->graph;
    Shape shape = encoder->sparse_width ? SHAPE(encoder->sparse_width) : encoder->shape;
    OnnxValue *x = onnx_column_input(encoders, encoder, ONNX_FLOAT, shape);
    OnnxValue *infinity = onnx_float(graph, INFINITY), *is_finite = ONNX("Less", ONNX("Abs", x), infinity);
    OnnxValue *z = onnx_scale(ONNX("Where", is_finite, x, onnx_float(graph, 0)), 1 / encoder->spread);
    return encoder->sparse_width ? (Encoded){.sparse = z} : (Encoded){z};
}

static bool is_number_column(const json_t *schema, const char *name) {
    for (size_t i = 0; i < json_array_size(schema); i++)
        if (text_equals(json_text_at(json_array_get(schema, i), "name"), name))
            return text_equals(json_text_at(json_array_get(schema, i), "type"), column_type_name(COLUMN_NUMBER));
    return false;
}

static const char **levels_as_texts(OnnxGraph *graph, NameMap levels) {
    const char **texts = arena_alloc(graph->arena, (size_t)levels.count, sizeof *texts);
    for (int64_t i = 0; i < levels.count; i++)
        texts[i] = key_at(levels, i);
    return texts;
}

static float *levels_as_floats(OnnxGraph *graph, NameMap levels) {
    float *numbers = arena_alloc(graph->arena, (size_t)levels.count, sizeof *numbers);
    NameMap level_by_float = {0};
    for (int64_t i = 0; i < levels.count; i++) {
        numbers[i] = (float)strtod(key_at(levels, i), NULL);
        NumberText digits = text_from_float(numbers[i]);
        if (!name_map_add(&level_by_float, graph->arena, digits.text, i))
            error_set(graph->error, ERROR_INVALID, "not_in_onnx",
                      "the levels %.40s and %.40s of \"%.200s\" are one number in the float32 of an ONNX input; upload "
                      "the column as a category",
                      key_at(levels, name_map_find(&level_by_float, digits.text)), key_at(levels, i), graph->scope);
    }
    return numbers;
}

static Encoded translate_one_hot(const OnnxEncoders *encoders, const Encoder *encoder) {
    OnnxGraph *graph = encoders->graph;
    NameMap levels = encoder->vocabulary;
    bool is_number = is_number_column(encoders->schema, encoder->column);
    int64_t width = encoder->sparse_width, *places = arena_alloc(graph->arena, (size_t)width, sizeof *places);
    for (int64_t i = 0; i < width; i++)
        places[i] = i;
    OnnxValue *index =
        ONNX("LabelEncoder", onnx_column_input(encoders, encoder, is_number ? ONNX_FLOAT : ONNX_STRING, SHAPE(1)));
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

bool onnx_translate_encoders(OnnxEncoders *encoders) {
    const Features *features = encoders->features;
    for (int i = 0; i < features->encoder_count; i++) {
        const Encoder *encoder = &features->encoders[i];
        EncoderTranslator *translate = translator_of(encoder->encoding);
        if (!translate)
            return error_set(encoders->graph->error, ERROR_INVALID, "not_in_onnx",
                             "the column \"%.200s\" has the encoding \"%s\", which cannot be written as ONNX; leave "
                             "it out, or choose another in preprocessing.columns",
                             encoder->column, encoder->encoding->variant.name);
        encoders->graph->scope = encoder->column;
        encoders->encoded[i] = translate(encoders, encoder);
    }
    return true;
}

static Encoded encoded_by(const OnnxEncoders *encoders, const Encoder *encoder) {
    return encoders->encoded[encoder - encoders->features->encoders];
}

OnnxValue *onnx_dense_features(const OnnxEncoders *encoders, const FeatureGroup *group) {
    OnnxValue **parts = NULL;
    int count = 0;
    for (int i = 0; i < group->encoder_count; i++) {
        const Encoder *encoder = group->encoders[i];
        if (encoder->dense_width == 0) continue;
        OnnxValue *part = encoded_by(encoders, encoder).dense;
        if (encoder->shape.rank != (group->window ? 1 : group->shape.rank))
            part = onnx_reshape_rows(part, SHAPE(encoder->dense_width));
        *ARENA_PUSH(encoders->graph->arena, parts, count) = part;
    }
    if (!group->window) return onnx_concatenate(parts, count, 1);
    OnnxValue *sparse = onnx_sparse_features(encoders, group);
    if (sparse) *ARENA_PUSH(encoders->graph->arena, parts, count) = sparse;
    return onnx_reshape_rows(onnx_concatenate(parts, count, 1), group->shape);
}

OnnxValue *onnx_one_hot(OnnxValue *index, int64_t width) {
    static const float OFF_AND_ON[] = {0, 1};
    OnnxValue *depth = onnx_integers(index->graph, INTEGERS(width));
    return ONNX("OneHot", index, depth, onnx_floats(index->graph, SHAPE(2), ELEMENT_FLOAT32, OFF_AND_ON));
}

OnnxValue *onnx_sparse_features(const OnnxEncoders *encoders, const FeatureGroup *group) {
    OnnxValue **parts = NULL;
    int count = 0;
    for (int i = 0; i < group->encoder_count; i++) {
        int64_t width = group->encoders[i]->sparse_width;
        Encoded encoded = encoded_by(encoders, group->encoders[i]);
        if (width == 0) continue;
        *ARENA_PUSH(encoders->graph->arena, parts, count) =
            encoded.index ? onnx_one_hot(encoded.index, width) : encoded.sparse;
    }
    return count ? onnx_concatenate(parts, count, 1) : NULL;
}

OnnxValue *onnx_rows_or_zeros(OnnxValue *table, OnnxValue *indices) {
    return ONNX("Gather", onnx_pad(table, INTEGERS(0, 0, 1, 0)), indices);
}

OnnxValue *onnx_add_sparse_product(const OnnxEncoders *encoders, OnnxValue *sum, const FeatureGroup *group,
                                   OnnxValue *kernel, int64_t first_row) {
    for (int i = 0; i < group->encoder_count; i++) {
        int64_t width = group->encoders[i]->sparse_width;
        Encoded encoded = encoded_by(encoders, group->encoders[i]);
        if (width == 0) continue;
        OnnxValue *rows = onnx_slice(kernel, 0, first_row, width);
        OnnxValue *term =
            encoded.index ? onnx_rows_or_zeros(rows, encoded.index) : ONNX("MatMul", encoded.sparse, rows);
        sum = sum ? ONNX("Add", sum, term) : term;
        first_row += width;
    }
    return sum;
}
