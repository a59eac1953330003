/* NumPy's .npy: a magic, a version, and a Python dictionary of descr, fortran_order and shape before the items. */
#include "engine/base/memory.h"
#include "engine/data/formats/array.h"
#include "engine/data/formats/formats.h"

/* What follows `key` and its colon; empty if the key is not there. */
static Span value_of(Span header, Span key) {
    const char *found = memmem(header.bytes, (size_t)header.length, key.bytes, (size_t)key.length);
    if (!found) return SPAN("");
    Span rest = span_between(found + key.length, span_end(header));
    if (!span_take_prefix(&rest, SPAN("'")) && !span_take_prefix(&rest, SPAN("\""))) return SPAN("");
    rest = span_trim(rest);
    return span_take_prefix(&rest, SPAN(":")) ? span_trim(rest) : SPAN("");
}

/* -1 if there are no digits. */
static int64_t take_size(Span *text) {
    int64_t size = -1;
    for (; text->length > 0 && byte_is_digit(text->bytes[0]); *text = span_after(*text, 1))
        size = size_add(size_multiply(size_max(size, 0), 10), text->bytes[0] - '0');
    return size;
}

static bool parse_shape(Span text, NdArray *array) {
    if (!span_take_prefix(&text, SPAN("("))) return false;
    for (text = span_trim(text); !span_starts_with(text, SPAN(")")); text = span_trim(text)) {
        int64_t size = take_size(&text);
        if (size < 0 || array->rank > SHAPE_MAX_RANK) return false;
        array->sizes[array->rank++] = size;
        span_take_prefix(&text, SPAN("L"));
        span_take_prefix(&text, SPAN(","));
    }
    return true;
}

static double parse_tick(Span text) {
    static const struct {
        const char *unit;
        double seconds;
    } TICKS[] = {{"[D]", 86400}, {"[h]", 3600},  {"[m]", 60},   {"[s]", 1},
                 {"[ms]", 1e-3}, {"[us]", 1e-6}, {"[ns]", 1e-9}};
    for (size_t i = 0; i < COUNT_OF(TICKS); i++)
        if (span_starts_with(text, span_of(TICKS[i].unit))) return TICKS[i].seconds;
    return 0;
}

/* '<f4' */
static bool parse_type(Span text, NdArray *array) {
    if (text.length < 4 || !strchr("<>|=", text.bytes[1])) return false;
    array->is_big_endian = text.bytes[1] == '>';
    array->kind = text.bytes[2];
    text = span_after(text, 3);
    int64_t size = take_size(&text);
    if (size <= 0) return false;
    array->item_bytes = array->kind == 'U' ? size_multiply(size, 4) : size;
    array->seconds_per_tick = parse_tick(text);
    switch (array->kind) {
    case 'S':
    case 'U': return size <= DATA_MAX_CELL_BYTES;
    case 'b': return size == 1;
    case 'M': return size == 8 && array->seconds_per_tick > 0;
    case 'f': return size == 2 || size == 4 || size == 8;
    case 'i':
    case 'u': return size == 1 || size == 2 || size == 4 || size == 8;
    default: return false;
    }
}

static bool refuse_type(Import *import, Span type, char kind) {
    const char *comma = memchr(type.bytes, ',', (size_t)type.length);
    const char *name = import->field ? import->field : "the array";
    if (kind == 'O')
        return import_refuse(import, "unsupported_array",
                             "%s holds pickled Python objects (dtype object), which are never loaded; convert it with "
                             "astype(float) or astype(str)",
                             name);
    if (span_starts_with(type, SPAN("[")))
        return import_refuse(import, "unsupported_array",
                             "%s has a structured dtype; save each field as an array of its own with numpy.savez",
                             name);
    return import_refuse(import, "unsupported_array", "%s has the dtype %s, which is not read; convert it with astype",
                         name, span_excerpt(comma ? span_between(type.bytes, comma) : type).text);
}

static bool split_header(Span bytes, Span *header, Span *items) {
    if (!span_take_prefix(&bytes, SPAN("\x93NUMPY")) || bytes.length < 6) return false;
    int length_bytes = bytes.bytes[0] == 1 ? 2 : 4;
    int64_t length = 0;
    for (int i = length_bytes - 1; i >= 0; i--)
        length = length << 8 | (unsigned char)bytes.bytes[2 + i];
    bytes = span_after(bytes, 2 + length_bytes);
    if (length > bytes.length) return false;
    *header = span_first(bytes, length);
    *items = span_after(bytes, length);
    return true;
}

bool npy_read(Import *import, Blob *blob) {
    NdArray array = {0};
    Span header;
    if (!split_header(blob->span, &header, &array.items) || !parse_shape(value_of(header, SPAN("shape")), &array))
        return import_refuse(import, "broken_array", "the .npy header is damaged, or has more than %d axes",
                             SHAPE_MAX_RANK + 1);
    Span type = value_of(header, SPAN("descr"));
    if (!parse_type(type, &array)) return refuse_type(import, type, array.kind);
    array.is_column_major = array.rank > 1 && span_starts_with(value_of(header, SPAN("fortran_order")), SPAN("True"));
    import->format = "npy";
    return array_read(import, blob, &array);
}
