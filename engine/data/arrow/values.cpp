#include "engine/data/arrow/values.h"

#include "engine/data/arrow/numbers.h"

extern "C" {
#include "engine/data/data_limits.h"
}

#include <algorithm>
#include <arrow/array/builder_primitive.h>
#include <arrow/compute/api_vector.h>
#include <arrow/compute/exec.h>
#include <arrow/extension/fixed_shape_tensor.h>
#include <arrow/util/ree_util.h>
#include <cmath>

using arrow::Type;

namespace {

/* A run stays in the first cache. TEXT_PADDING is batcher.h's CELL_PADDING. */
constexpr int64_t RUN_CELLS = 1024, RUN_BYTES = 256 << 10, TEXT_PADDING = 16;

template <typename Derived, typename Base> const Derived &as(const Base &base) {
    return static_cast<const Derived &>(base);
}

bool is_text(const arrow::DataType &type) {
    return arrow::is_string(type.id()) || type.id() == Type::STRING_VIEW;
}

bool is_bytes(const arrow::DataType &type) {
    return arrow::is_binary(type.id()) || type.id() == Type::BINARY_VIEW || type.id() == Type::FIXED_SIZE_BINARY;
}

bool is_list(const arrow::DataType &type) {
    return arrow::is_list(type.id()) || arrow::is_list_view(type.id());
}

bool is_extension(const arrow::DataType &type, std::string_view name) {
    return type.id() == Type::EXTENSION && as<arrow::ExtensionType>(type).extension_name() == name;
}

bool may_hold_ids(const arrow::DataType &type) {
    if (arrow::is_decimal(type.id())) return as<arrow::DecimalType>(type).scale() == 0;
    return type.id() == Type::INT64 || type.id() == Type::UINT64;
}

std::string_view text_at(const arrow::Array &array, int64_t index) {
    switch (array.type_id()) {
    case Type::STRING:
    case Type::BINARY: return as<arrow::BinaryArray>(array).GetView(index);
    case Type::LARGE_STRING:
    case Type::LARGE_BINARY: return as<arrow::LargeBinaryArray>(array).GetView(index);
    case Type::FIXED_SIZE_BINARY: return as<arrow::FixedSizeBinaryArray>(array).GetView(index);
    default: return as<arrow::BinaryViewArray>(array).GetView(index);
    }
}

std::string spell_uuid(std::string_view bytes) {
    std::string text;
    for (unsigned char byte : bytes) {
        if (text.size() == 8 || text.size() == 13 || text.size() == 18 || text.size() == 23) text += '-';
        text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
    }
    return text;
}

/* The items of one list. */
struct Items {
    const arrow::Array &array;
    int64_t first, count;
};

template <typename Lists> Items items_of(const arrow::Array &array, int64_t index) {
    const auto &lists = as<Lists>(array);
    return {*lists.values(), lists.value_offset(index), lists.value_length(index)};
}

Items items_at(const arrow::Array &array, int64_t index) {
    switch (array.type_id()) {
    case Type::LIST: return items_of<arrow::ListArray>(array, index);
    case Type::LARGE_LIST: return items_of<arrow::LargeListArray>(array, index);
    case Type::LIST_VIEW: return items_of<arrow::ListViewArray>(array, index);
    case Type::LARGE_LIST_VIEW: return items_of<arrow::LargeListViewArray>(array, index);
    default: return items_of<arrow::FixedSizeListArray>(array, index);
    }
}

bool lists_texts(const arrow::DataType &type) {
    if (!is_list(type)) return false;
    const arrow::DataType &items = *type.field(0)->type();
    return is_text(items.id() == Type::DICTIONARY ? *as<arrow::DictionaryType>(items).value_type() : items);
}

void append_json_string(std::string &json, std::string_view text) {
    json += '"';
    for (unsigned char byte : text) {
        char escaped[8];
        if (byte == '"' || byte == '\\') json += '\\';
        if (byte >= ' ')
            json += char(byte);
        else
            json.append(escaped, size_t(snprintf(escaped, sizeof escaped, "\\u%04x", byte)));
    }
    json += '"';
}

/* Without its nulls. It stops short once it is too long for a cell, as which it is then refused. */
std::string spell_texts(const Items &items) {
    bool is_coded = items.array.type_id() == Type::DICTIONARY;
    const arrow::Array &texts = is_coded ? *as<arrow::DictionaryArray>(items.array).dictionary() : items.array;
    std::string json = "[";
    for (int64_t i = items.first; i < items.first + items.count && std::ssize(json) <= DATA_MAX_CELL_BYTES; i++) {
        if (items.array.IsNull(i)) continue;
        if (json.size() > 1) json += ',';
        append_json_string(json,
                           text_at(texts, is_coded ? as<arrow::DictionaryArray>(items.array).GetValueIndex(i) : i));
    }
    return json + ']';
}

/* One row of nested lists. Its shape is that of the first list at each depth. */
struct Tensor {
    Budget &budget;
    bool skips_elements;
    Shape shape = {};
    std::vector<double> elements;

    /* False if a list is null or empty, or has another length than the first at its depth. */
    bool gather(const arrow::Array &lists, int64_t index, int depth) {
        if (lists.IsNull(index)) return false;
        Items items = items_at(lists, index);
        if (depth == shape.rank) shape.sizes[shape.rank++] = items.count;
        if (items.count == 0 || items.count != shape.sizes[depth]) return false;
        budget.spend(items.count);
        if (!is_list(*items.array.type())) {
            if (!skips_elements) append(items);
            return true;
        }
        for (int64_t i = 0; i < items.count; i++)
            if (!gather(items.array, items.first + i, depth + 1)) return false;
        return true;
    }

    void append(const Items &items) {
        int64_t count = std::ssize(elements);
        if (count + items.count > DATA_MAX_ROW_ELEMENTS) throw TooLarge();
        elements.resize(count + items.count);
        to_doubles(items.array, items.first, items.count, &elements[count]);
    }
};

} // namespace

const arrow::DataType &value_type_of(const arrow::DataType &type) {
    switch (type.id()) {
    case Type::EXTENSION: return value_type_of(*as<arrow::ExtensionType>(type).storage_type());
    case Type::DICTIONARY: return value_type_of(*as<arrow::DictionaryType>(type).value_type());
    case Type::RUN_END_ENCODED: return value_type_of(*as<arrow::RunEndEncodedType>(type).value_type());
    default: return type;
    }
}

ArrowKind kind_of(const arrow::DataType &type) {
    const arrow::DataType *values = &value_type_of(type);
    if (is_text(*values)) return type.id() == Type::DICTIONARY ? ARROW_DICTIONARY : ARROW_SCALARS;
    if (is_bytes(*values)) return is_extension(type, "arrow.uuid") ? ARROW_SCALARS : ARROW_BYTES;
    bool is_time = arrow::is_temporal(values->id()) || values->id() == Type::DURATION;
    if (is_number(*values) || is_time || values->id() == Type::NA) return ARROW_SCALARS;
    if (lists_texts(*values)) return ARROW_TEXT_LISTS;
    if (is_list(*values) && arrow::is_integer(values->field(0)->type()->id())) return ARROW_ID_LISTS;
    for (int rank = 0; rank < SHAPE_MAX_RANK && is_list(*values); rank++)
        values = values->field(0)->type().get();
    return is_number(*values) ? ARROW_LISTS : ARROW_UNREAD;
}

void validate(const arrow::Array &array) {
    bool has_only_values = arrow::is_primitive(array.type_id()) || arrow::is_decimal(array.type_id());
    check(has_only_values || array.type_id() == Type::DICTIONARY ? array.Validate() : array.ValidateFull());
}

void PaddedTexts::clear() {
    bytes.clear();
    spans.clear();
}

void PaddedTexts::add(std::string_view text) {
    bytes += text;
    spans.push_back({nullptr, std::ssize(text)});
}

void PaddedTexts::finish() {
    const char *next = bytes.append(TEXT_PADDING, '\0').data();
    for (Span &span : spans)
        span.bytes = std::exchange(next, next + span.length);
}

template <typename Spell>
void Converter::put_texts(const arrow::Array &array, int64_t first, int64_t end, Spell spell) const {
    PaddedTexts run;
    for (int64_t i = first; i < end; i++) {
        if (array.IsNull(i))
            run.add("");
        else
            run.add(spell(i));
        if (std::ssize(run.spans) < RUN_CELLS && std::ssize(run.bytes) < RUN_BYTES && i + 1 < end) continue;
        budget.spend(std::ssize(run.bytes));
        run.finish();
        sink.texts(column, run.spans.data(), int(run.spans.size()));
        run.clear();
    }
}

/* Texts that lie one after another pad each other, so only the last few need a copy. */
template <typename Texts> void Converter::put_packed_texts(const Texts &array) const {
    int64_t end = array.length(), padded_bytes = (array.value_data() ? array.value_data()->size() : 0) - TEXT_PADDING;
    while (end > 0 && array.value_offset(end) > padded_bytes)
        end--;
    Span run[RUN_CELLS];
    for (int64_t first = 0; first < end; first += RUN_CELLS) {
        int count = int(std::min(RUN_CELLS, end - first));
        for (int i = 0; i < count; i++) {
            std::string_view text = array.GetView(first + i);
            run[i] = {text.data(), array.IsNull(first + i) ? 0 : std::ssize(text)};
        }
        budget.spend(array.value_offset(first + count) - array.value_offset(first));
        sink.texts(column, run, count);
    }
    put_texts(array, end, array.length(), [&](int64_t i) { return array.GetView(i); });
}

void Converter::put_numbers(const arrow::Array &array) const {
    double run[RUN_CELLS];
    for (int64_t first = 0; first < array.length(); first += RUN_CELLS) {
        int count = int(std::min(RUN_CELLS, array.length() - first));
        to_doubles(array, first, count, run);
        if (is_date(*array.type()))
            sink.dates(column, run, count);
        else if (may_hold_ids(*array.type()) &&
                 std::count_if(run, run + count, [](double value) { return std::fabs(value) >= 0x1p53; }))
            put_texts(array, first, first + count, [&](int64_t i) { return to_digits(array, i); });
        else
            sink.numbers(column, run, count);
    }
}

void Converter::put_text_lists(const arrow::Array &array) const {
    put_texts(array, 0, array.length(), [&](int64_t row) {
        Items items = items_at(array, row);
        budget.spend(items.count);
        return spell_texts(items);
    });
}

void Converter::put_lists(const arrow::Array &array, const Shape *declared) const {
    static constexpr Shape RAGGED = {-1}, EMPTY = {1};
    Tensor tensor = {budget, sink.skips_elements};
    for (int64_t row = 0; row < array.length(); row++) {
        tensor.shape.rank = 0;
        tensor.elements.clear();
        if (array.IsNull(row))
            sink.tensor(column, nullptr, nullptr);
        else if (items_at(array, row).count == 0)
            sink.tensor(column, &EMPTY, nullptr);
        else if (!tensor.gather(array, row, 0))
            sink.tensor(column, &RAGGED, nullptr);
        else
            sink.tensor(column, declared ? declared : &tensor.shape, tensor.elements.data());
    }
}

void Converter::put_extension(const arrow::ExtensionArray &array) const {
    const arrow::Array &storage = *array.storage();
    if (is_extension(*array.type(), "arrow.uuid"))
        return put_texts(storage, 0, storage.length(), [&](int64_t i) { return spell_uuid(text_at(storage, i)); });
    if (!is_extension(*array.type(), "arrow.fixed_shape_tensor")) return put(storage);
    const auto &type = as<arrow::extension::FixedShapeTensorType>(*array.type());
    if (type.ndim() == 0 || type.ndim() > SHAPE_MAX_RANK || !is_number(*type.value_type())) return put(storage);
    Shape shape = {int(type.ndim())};
    std::ranges::copy(type.shape(), shape.sizes);
    put_lists(storage, &shape);
}

void Converter::put_levels(const arrow::Array &codes) const {
    const std::vector<Span> &levels = last_dictionary.texts.spans;
    double indices[RUN_CELLS];
    Span run[RUN_CELLS];
    for (int64_t first = 0; first < codes.length(); first += RUN_CELLS) {
        int count = int(std::min(RUN_CELLS, codes.length() - first));
        to_doubles(codes, first, count, indices);
        int64_t bytes = 0, level_count = std::ssize(levels) - 1;
        for (int i = 0; i < count; i++) {
            if (indices[i] < 0 || indices[i] >= double(level_count))
                throw std::runtime_error("a value is not in its column's dictionary");
            run[i] = levels[std::isnan(indices[i]) ? level_count : int64_t(indices[i])];
            bytes += run[i].length;
        }
        budget.spend(bytes);
        sink.texts(column, run, count);
    }
}

void Converter::put_taken(const arrow::Array &values, const arrow::Array &indices) const {
    arrow::compute::ExecContext context(&budget.pool);
    put(*checked(arrow::compute::Take(values, indices, arrow::compute::TakeOptions::BoundsCheck(), &context)));
}

void Converter::put_dictionary(const arrow::DictionaryArray &array) const {
    const arrow::Array &values = *array.dictionary();
    bool has_texts = is_text(*values.type()) || is_bytes(*values.type());
    if (last_dictionary.data != array.data()->dictionary) {
        check(values.ValidateFull());
        last_dictionary.data = array.data()->dictionary;
        PaddedTexts &texts = last_dictionary.texts;
        texts.clear();
        for (int64_t i = 0; has_texts && i < values.length(); i++) {
            texts.add(values.IsNull(i) ? "" : text_at(values, i));
            /* Views may all show the same bytes. */
            if (std::ssize(texts.bytes) + i * int64_t(sizeof(Span)) > budget.limit) throw TooLarge();
        }
        texts.add(""); /* for the nulls */
        texts.finish();
    }
    if (has_texts)
        put_levels(*array.indices());
    else
        put_taken(values, *array.indices());
}

void Converter::put_runs(const arrow::RunEndEncodedArray &array) const {
    arrow::ArraySpan runs(*array.data());
    arrow::Int64Builder indices(&budget.pool);
    for (int64_t row = 0; row < array.length(); row++)
        check(indices.Append(arrow::ree_util::FindPhysicalIndex(runs, row, runs.offset)));
    put_taken(*array.values(), *checked(indices.Finish()));
}

void Converter::put(const arrow::Array &array) const {
    const arrow::DataType &type = *array.type();
    if (type.id() == Type::EXTENSION) return put_extension(as<arrow::ExtensionArray>(array));
    if (type.id() == Type::DICTIONARY) return put_dictionary(as<arrow::DictionaryArray>(array));
    if (type.id() == Type::RUN_END_ENCODED) return put_runs(as<arrow::RunEndEncodedArray>(array));
    if (lists_texts(type)) return put_text_lists(array);
    if (is_list(type)) return put_lists(array, nullptr);
    if (arrow::is_binary_like(type.id())) return put_packed_texts(as<arrow::BinaryArray>(array));
    if (arrow::is_large_binary_like(type.id())) return put_packed_texts(as<arrow::LargeBinaryArray>(array));
    if (is_text(type) || is_bytes(type))
        return put_texts(array, 0, array.length(), [&](int64_t i) { return text_at(array, i); });
    if (type.id() != Type::BOOL) return put_numbers(array);
    put_texts(array, 0, array.length(), [&](int64_t i) {
        return as<arrow::BooleanArray>(array).Value(i) ? std::string_view("true") : std::string_view("false");
    });
}
