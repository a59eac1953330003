/* From Arrow's arrays, in all their layouts, to the runs that an ArrowSink takes. */
#pragma once

#include "engine/data/arrow/source.h"

ArrowKind kind_of(const arrow::DataType &type);
/* The type of its values, whatever encodes or wraps them. */
const arrow::DataType &value_type_of(const arrow::DataType &type);
/* Checks all that could lead out of bounds, and that texts are UTF-8. A dictionary is left to the Converter, which
 * checks it once for all the arrays that share it. */
void validate(const arrow::Array &array);

/* Copies of texts, with the padding that a sink needs. */
struct PaddedTexts {
    void clear();
    void add(std::string_view text);
    /* Makes `spans` valid. Nothing may be added afterwards. */
    void finish();

    std::string bytes;
    std::vector<Span> spans;
};

/* What is kept from one of a column's arrays to the next. */
struct LastDictionary {
    std::shared_ptr<arrow::ArrayData> data;
    PaddedTexts texts;
};

/* Gives one column's arrays to a sink. */
struct Converter {
    const ArrowSink &sink;
    void *column;
    Budget &budget;
    LastDictionary &last_dictionary;

    void put(const arrow::Array &array) const;

  private:
    void put_extension(const arrow::ExtensionArray &array) const;
    void put_dictionary(const arrow::DictionaryArray &array) const;
    void put_levels(const arrow::Array &codes) const;
    void put_runs(const arrow::RunEndEncodedArray &array) const;
    void put_taken(const arrow::Array &values, const arrow::Array &indices) const;
    void put_numbers(const arrow::Array &array) const;
    void put_text_lists(const arrow::Array &array) const;
    void put_lists(const arrow::Array &array, const Shape *declared) const;
    template <typename Texts> void put_packed_texts(const Texts &array) const;
    template <typename Spell> void put_texts(const arrow::Array &array, int64_t first, int64_t end, Spell spell) const;
};
