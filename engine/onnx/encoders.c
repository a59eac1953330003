#include "engine/onnx/encoders.h"

#include "engine/base/memory.h"

#include <math.h>

static Encoded translate_tensor(const OnnxInputs *inputs, const Encoder *encoder) {
    OnnxGraph *graph = inputs->graph;
    Shape shape = encoder->sparse_width ? SHAPE(encoder->sparse_width) : encoder->shape;
    OnnxValue *x = onnx_column_input(inputs, encoder->column, ONNX_FLOAT, shape);
    OnnxValue *infinity = onnx_float(graph, INFINITY), *is_finite = ONNX("Less", ONNX("Abs", x), infinity);
    OnnxValue *z = onnx_scale(ONNX("Where", is_finite, x, onnx_float(graph, 0)), 1 / encoder->spread);
    return encoder->sparse_width ? (Encoded){.sparse = z} : (Encoded){z};
}

static const struct {
    const Encoding *encoding;
    EncoderTranslator *translate;
} TRANSLATORS[] = {
    {&PICTURE_ENCODING, translate_tensor},
    {&NUMBER_ENCODING, onnx_translate_number},
    {&ONE_HOT_ENCODING, onnx_translate_one_hot},
    {&TENSOR_ENCODING, translate_tensor},
    {&ROBUST_ENCODING, onnx_translate_robust},
    {&DATE_ENCODING, onnx_translate_date},
    {&RAW_ENCODING, onnx_translate_raw},
    {&ORDINAL_ENCODING, onnx_translate_ordinal},
    {&DATE_PARTS_ENCODING, onnx_translate_date_parts},
};

static EncoderTranslator *translator_of(const Encoding *encoding) {
    for (size_t i = 0; i < COUNT_OF(TRANSLATORS); i++)
        if (TRANSLATORS[i].encoding == encoding) return TRANSLATORS[i].translate;
    return NULL;
}

/* Only embeddings and the encodings of words have no translation. */
static bool refuse(const Encoder *encoder, Error *error) {
    if (encoder->encoding == &EMBEDDING_ENCODING)
        return error_set(error, ERROR_INVALID, "not_in_onnx",
                         "the column \"%.200s\" is read through a pretrained model, which is "
                         "not written as ONNX; run model.safetensors with `traind predict`",
                         encoder->column);
    return error_set(
        error, ERROR_INVALID, "not_in_onnx",
        "the column \"%.200s\" has the encoding \"%s\", and ONNX cannot cut a text into words; train without "
        "the column, or run model.safetensors with `traind predict`",
        encoder->column, encoder->encoding->variant.name);
}

bool onnx_translate_encoders(OnnxEncoders *encoders) {
    const Features *features = encoders->features;
    for (int i = 0; i < features->encoder_count; i++) {
        const Encoder *encoder = &features->encoders[i];
        EncoderTranslator *translate = translator_of(encoder->encoding);
        if (!translate) return refuse(encoder, encoders->graph->error);
        encoders->graph->scope = encoder->column;
        encoders->encoded[i] = translate(encoders->inputs, encoder);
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
