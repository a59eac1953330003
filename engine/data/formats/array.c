#include "engine/data/formats/array.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/cells/date.h"
#include "engine/data/cells/frame_builder.h"
#include "engine/data/cells/tensor_cell.h"

#include <endian.h>
#include <stdio.h>

#include <unicode/utf8.h>

enum { BLOCK = 4096, BAND_BYTES = 16 << 20 };

typedef struct {
    Import *import;
    const NdArray *array;
    Blob *blob;
    int64_t count;
    Buffer text;
    /* In Fortran order a row is strewn over the whole file, so rows are read from a copy of a band of them. */
    char *band;
    int64_t band_first, band_end, band_rows; /* the first two count items */
} Items;

static uint64_t load_bits(const char *bytes, int64_t size, bool is_big_endian) {
    uint64_t bits = 0;
    switch (size) { /* a constant size makes each copy one load */
    case 1: return (unsigned char)*bytes;
    case 2: memcpy(&bits, bytes, 2); break;
    case 4: memcpy(&bits, bytes, 4); break;
    default: memcpy(&bits, bytes, 8); break;
    }
    return is_big_endian ? be64toh(bits) >> (64 - 8 * size) : le64toh(bits);
}

static double from_half(uint64_t bits) {
    int exponent = (int)(bits >> 10 & 31);
    double fraction = (double)(bits & 1023);
    double size = exponent == 0 ? ldexp(fraction, -24) : ldexp(fraction + 1024, exponent - 25);
    if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
    return bits >> 15 ? -size : size;
}

static double from_float_bits(uint64_t bits, int64_t size) {
    if (size == 2) return from_half(bits);
    union {
        uint64_t bits;
        double value;
    } wide = {bits};
    union {
        uint32_t bits;
        float value;
    } narrow = {(uint32_t)bits};
    return size == 4 ? narrow.value : wide.value;
}

static void copy_band(Items *items, int64_t index) {
    const NdArray *array = items->array;
    int64_t rows = array->sizes[0], row_items = items->count / rows, first_row = index / row_items;
    int64_t most_rows = size_min(size_max(BAND_BYTES / (row_items * array->item_bytes), 1), rows);
    if (!items->band) items->band = memory_resize(NULL, (size_t)(most_rows * row_items), (size_t)array->item_bytes);
    items->band_rows = size_min(most_rows, rows - first_row);
    items->band_first = first_row * row_items;
    items->band_end = items->band_first + items->band_rows * row_items;
    int64_t run_bytes = items->band_rows * array->item_bytes;
    for (int64_t i = 0; i < row_items; i++) {
        const char *run = array->items.bytes + (i * rows + first_row) * array->item_bytes;
        memcpy(items->band + i * run_bytes, run, (size_t)run_bytes);
        blob_release(items->blob, run);
    }
    blob_release_all(items->blob);
}

/* Where the item that is `index`th in row-major order lies, until the next call. */
static const char *locate(Items *items, int64_t index) {
    const NdArray *array = items->array;
    if (!array->is_column_major) return array->items.bytes + index * array->item_bytes;
    if (index < items->band_first || index >= items->band_end) copy_band(items, index);
    int64_t place = 0;
    index -= items->band_first;
    for (int axis = array->rank - 1; axis > 0; axis--) {
        place = place * array->sizes[axis] + index % array->sizes[axis];
        index /= array->sizes[axis];
    }
    return items->band + (place * items->band_rows + index) * array->item_bytes;
}

static double number_of(const NdArray *array, const char *item) {
    uint64_t bits = load_bits(item, array->item_bytes, array->is_big_endian);
    int unused_bits = 64 - 8 * (int)array->item_bytes;
    switch (array->kind) {
    case 'f': return from_float_bits(bits, array->item_bytes);
    case 'i': return (double)((int64_t)(bits << unused_bits) >> unused_bits);
    case 'M': return (int64_t)bits == INT64_MIN ? NAN : (double)(int64_t)bits * array->seconds_per_tick;
    case 'b': return bits != 0;
    default: return (double)bits;
    }
}

static void release_before(Items *items, int64_t index) {
    if (items->array->is_column_major)
        items->import->store.progress = (double)index / (double)items->count;
    else
        import_advance(items->import, items->blob, locate(items, index));
}

static void append_utf8(Buffer *text, uint64_t point) {
    uint8_t bytes[U8_MAX_LENGTH];
    int length = 0;
    U8_APPEND_UNSAFE(bytes, length, (uint32_t)point);
    buffer_append(text, bytes, (size_t)length);
}

static Span text_at(Items *items, int64_t index) {
    const NdArray *array = items->array;
    const char *item = locate(items, index);
    buffer_clear(&items->text);
    if (array->kind == 'S') buffer_append(&items->text, item, strnlen(item, (size_t)array->item_bytes));
    uint64_t point;
    for (int64_t at = 0; array->kind == 'U' && at < array->item_bytes; at += 4)
        if ((point = load_bits(item + at, 4, array->is_big_endian))) append_utf8(&items->text, point);
    if (items->text.bytes) text_repair_utf8(items->text.bytes, items->text.length);
    return (Span){buffer_text(&items->text), (int64_t)items->text.length};
}

/* As text, it keeps the digits that a double would lose. */
static void put_long_integer(FrameBuilder *frame, const NdArray *array, const char *item) {
    uint64_t bits = load_bits(item, array->item_bytes, array->is_big_endian);
    bool is_negative = array->kind == 'i' && bits >> 63;
    char digits[24];
    snprintf(digits, sizeof digits, "%s%" PRIu64, is_negative ? "-" : "", is_negative ? -bits : bits);
    frame_put_text(frame, 0, span_of(digits));
}

static void put_item(FrameBuilder *frame, Items *items, int64_t row) {
    if (items->array->kind == 'S' || items->array->kind == 'U') {
        frame_put_text(frame, 0, text_at(items, row));
        return;
    }
    double number = number_of(items->array, locate(items, row));
    if (items->array->kind == 'M' && !isnan(number))
        frame_put_text(frame, 0, span_of(date_text(number, true).text));
    else if (items->array->kind != 'f' && fabs(number) >= 0x1p53)
        put_long_integer(frame, items->array, locate(items, row));
    else
        frame_put_number(frame, 0, number);
}

static void scan_items(FrameBuilder *frame, void *reader) {
    Items *items = reader;
    for (int64_t row = 0; row < items->count; row++) {
        frame_begin_row(frame, row + 1);
        put_item(frame, items, row);
        release_before(items, row);
        if (!frame_end_row(frame)) return;
    }
}

static bool read_cells(Import *import, Items *items, const char *name) {
    FrameBuilder *frame = frame_builder_new(import, "row", false);
    bool is_read = frame_add_column(frame, span_of(name)) >= 0 && frame_fill(frame, scan_items, items);
    frame_builder_free(frame);
    buffer_free(&items->text);
    return is_read;
}

static ElementType choose_element(Items *items) {
    const NdArray *array = items->array;
    if (array->kind == 'f') return array->item_bytes == 8 ? ELEMENT_FLOAT64 : ELEMENT_FLOAT32;
    if (array->kind == 'u' && array->item_bytes == 1) return ELEMENT_UINT8;
    for (int64_t i = 0; array->item_bytes >= 4 && i < items->count; i++) {
        const char *item = array->items.bytes + i * array->item_bytes;
        double number = number_of(array, item);
        if (number < INT32_MIN || number > INT32_MAX) return ELEMENT_FLOAT64;
        if (i % BLOCK == 0) blob_release(items->blob, item);
    }
    return ELEMENT_INT32;
}

/* Bytes in row-major order are pictures, most often, and need no conversion. */
static void copy_bytes(ColumnBuilder *builder, Items *items) {
    for (int64_t first = 0; first < items->count; first += BLOCK) {
        int64_t count = size_min(BLOCK, items->count - first);
        column_builder_add_bytes(builder, (const uint8_t *)locate(items, first), count);
        release_before(items, first);
    }
}

/* Returns how many items were infinite; those become missing. */
static int64_t convert_items(ColumnBuilder *builder, Items *items) {
    ElementType element = builder->schema.element;
    int64_t row_items = shape_count(builder->schema.shape), last_missing_row = -1, infinities = 0;
    double block[BLOCK];
    for (int64_t first = 0; first < items->count; first += BLOCK) {
        int64_t count = size_min(BLOCK, items->count - first);
        for (int64_t i = 0; i < count; i++) {
            double number = number_of(items->array, locate(items, first + i));
            element_set(element, block, i, isinf(number) ? NAN : number);
            if (isfinite(number)) {
                range_add(&builder->range, number);
                continue;
            }
            infinities += !isnan(number);
            builder->missing += (first + i) / row_items != last_missing_row;
            last_missing_row = (first + i) / row_items;
        }
        spool_append(&builder->parts[PART_VALUES], block, count * element_bytes(element));
        release_before(items, first);
    }
    return infinities;
}

static Shape shape_from_axis(const NdArray *array, int first_axis) {
    Shape shape = {0};
    for (int axis = first_axis; axis < array->rank && shape.rank < SHAPE_MAX_RANK; axis++)
        shape.sizes[shape.rank++] = array->sizes[axis];
    return shape;
}

/* An array that is exactly one of a model's rows may come without the axis of rows. */
static bool choose_shape(Import *import, const Items *items, ColumnBuilder *builder) {
    Shape *shape = &builder->schema.shape;
    ColumnHint hint = import_column_hint(import, builder->name);
    *shape = shape_from_axis(items->array, 1);
    if (hint.has_type && hint.schema.type != COLUMN_TENSOR)
        return import_refuse(import, "wrong_shape", "\"%s\" has rows of the shape %s, so it cannot be a %s column",
                             builder->name, shape_text(*shape).text, column_type_name(hint.schema.type));
    if (shape_count(*shape) > DATA_MAX_ROW_ELEMENTS)
        return import_refuse_size(import, "row_too_large", "a row of \"%s\" has more than %" PRId64 " numbers",
                                  builder->name, DATA_MAX_ROW_ELEMENTS);
    if (!hint.is_trained) return true;
    Shape wanted = hint.schema.shape;
    bool is_one_row = shape_count(wanted) == items->count && shape_fits(shape_from_axis(items->array, 0), wanted);
    if (!is_one_row && !shape_fits(*shape, wanted))
        return import_refuse(import, "wrong_shape", "the rows of \"%s\" have the shape %s, but the model takes %s",
                             builder->name, shape_text(*shape).text, shape_text(wanted).text);
    *shape = wanted;
    return true;
}

static bool read_tensor(Import *import, Items *items, const char *name) {
    const NdArray *array = items->array;
    if (!strchr("biuf", array->kind))
        return import_refuse(import, "unsupported_array", "\"%s\" holds texts or dates, so it may have only one axis",
                             name);
    ColumnBuilder *builder = import_add_column(import, span_of(name));
    if (!builder) return false;
    builder->schema.type = COLUMN_TENSOR;
    if (!choose_shape(import, items, builder)) return false;
    if (!import_set_rows(import, items->count / shape_count(builder->schema.shape))) return false;
    builder->schema.element = choose_element(items);
    if (builder->schema.element == ELEMENT_UINT8 && !array->is_column_major)
        copy_bytes(builder, items);
    else if (convert_items(builder, items) > 0)
        import_warn(import, "unreadable_cells", "in column \"%s\", infinite numbers are read as missing",
                    builder->name);
    return !error_is_set(import->error);
}

/* A bare array sent to a model is that model's tensor, whatever the request calls it. */
static const char *choose_name(Import *import, const NdArray *array) {
    if (import->field && (import->is_field_a_name || import_find_trained(import, span_of(import->field), 0)))
        return import->field;
    ColumnSchema schema;
    const char *trained = import_only_trained(import, COLUMN_TENSOR, &schema);
    import->has_generated_names = true;
    bool is_taken = trained && name_index_find(&import->names, span_of(trained)) >= 0;
    if (trained && !is_taken && (array->rank > 1 || !import->field)) return trained;
    return import->field ? import->field : "data";
}

bool array_read(Import *import, Blob *blob, const NdArray *array) {
    Items items = {.import = import, .array = array, .blob = blob, .count = 1, .text = {.limit = SIZE_HUGE}};
    for (int axis = 0; axis < array->rank; axis++)
        items.count = size_multiply(items.count, array->sizes[axis]);
    const char *name = choose_name(import, array);
    if (array->rank == 0) {
        import_warn(import, "skipped_array", "\"%s\" is a single value with no rows, and is left out", name);
        return true;
    }
    if (items.count == 0) return import_refuse(import, "no_rows", "the array \"%s\" is empty: it has no rows", name);
    if (size_multiply(items.count, array->item_bytes) != array->items.length)
        return import_refuse(import, "broken_array",
                             "the header of \"%s\" calls for %" PRId64 " bytes of data, but %" PRId64 " follow it",
                             name, size_multiply(items.count, array->item_bytes), array->items.length);
    ColumnHint hint = import_column_hint(import, name);
    bool has_cells =
        hint.has_type ? hint.schema.type != COLUMN_TENSOR && items.count == array->sizes[0] : array->rank == 1;
    if (array->rank == 1 && !hint.is_trained) has_cells = true;
    bool is_read = has_cells ? read_cells(import, &items, name) : read_tensor(import, &items, name);
    free(items.band);
    return is_read;
}
