/* The registry of encodings. The first that suits a column is its default, but a text is hashed. */
#include "engine/prepare/encoders/encoder.h"

#include "engine/base/memory.h"

static const Encoding *const ENCODINGS[] = {
    &NUMBER_ENCODING,   &ONE_HOT_ENCODING, &TENSOR_ENCODING,    &HASHED_ENCODING,  &TOKENS_ENCODING,
    &ROBUST_ENCODING,   &DATE_ENCODING,    &RAW_ENCODING,       &ORDINAL_ENCODING, &DATE_PARTS_ENCODING,
    &SUBWORDS_ENCODING, &PICTURE_ENCODING, &EMBEDDING_ENCODING,
};

static const Variant *encoding_at(int index) {
    return index < (int)COUNT_OF(ENCODINGS) ? &ENCODINGS[index]->variant : NULL;
}

const Field ENCODING_FIELD[] = {{VARIANT_ITEM(EncodingSpec), .variants = encoding_at, .tag = "encoding"}, {0}};

EncodingSpec *encoding_defaults(const Encoding *encoding, Arena *arena) {
    return field_defaults(ENCODING_FIELD, &encoding->variant, arena);
}

const Encoding *encoding_for(const Column *column) {
    if (column->type == COLUMN_TEXT) return &HASHED_ENCODING;
    for (size_t i = 0; i < COUNT_OF(ENCODINGS); i++)
        if (ENCODINGS[i]->suits(column)) return ENCODINGS[i];
    return NULL;
}

int64_t column_count_gaps(ColumnRows part) {
    const Column *column = part.column;
    if (column->missing == 0 || column->type == COLUMN_TENSOR) return column->missing;
    int64_t gaps = 0;
    for (int64_t i = 0; i < part.rows.count; i++) {
        int64_t row = row_set_at(part.rows, i);
        gaps += column->numbers ? isnan(column->numbers[row]) != 0 : column->codes[row] < 0;
    }
    return gaps;
}
