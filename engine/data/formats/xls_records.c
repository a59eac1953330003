#include "engine/data/formats/xls_records.h"

#include "engine/base/memory.h"
#include "engine/data/formats/encoding.h"
#include "engine/data/formats/workbook.h"

#include <unicode/ustring.h>

enum { RECORD_CONTINUE = 0x3C, HEADER_BYTES = 4 };
enum { TEXT_IS_WIDE = 1, TEXT_HAS_PHONETICS = 4, TEXT_HAS_RUNS = 8, RUN_BYTES = 4 };

static int word_at(Span bytes, int offset) {
    return (uint8_t)bytes.bytes[offset] | (uint8_t)bytes.bytes[offset + 1] << 8;
}

static bool take_record(Records *records) {
    Span rest = records->rest;
    if (rest.length < HEADER_BYTES || word_at(rest, 2) > rest.length - HEADER_BYTES)
        return workbook_refuse_damage(records->import, "it has been cut short");
    records->fields = (Span){rest.bytes + HEADER_BYTES, word_at(rest, 2)};
    records->rest = span_between(span_end(records->fields), span_end(rest));
    return true;
}

bool records_next(Records *records) {
    records->type = records->rest.length >= HEADER_BYTES ? word_at(records->rest, 0) : 0;
    return !error_is_set(records->import->error) && take_record(records);
}

/* Makes sure that there is a byte to take. */
static bool has_byte(Records *records) {
    while (records->fields.length == 0) {
        if (records->rest.length < HEADER_BYTES || word_at(records->rest, 0) != RECORD_CONTINUE)
            return workbook_refuse_damage(records->import, "a record is too short for its fields");
        if (!take_record(records)) return false;
    }
    return true;
}

uint64_t records_take(Records *records, int bytes) {
    uint64_t value = 0;
    for (int i = 0; i < bytes && has_byte(records); i++) {
        value |= (uint64_t)(uint8_t)records->fields.bytes[0] << 8 * i;
        records->fields = span_after(records->fields, 1);
    }
    return value;
}

void records_skip(Records *records, int64_t bytes) {
    while (bytes > 0 && has_byte(records)) {
        int64_t step = size_min(bytes, records->fields.length);
        records->fields = span_after(records->fields, step);
        bytes -= step;
    }
}

static Span take_code_page_text(Records *records, int length) {
    for (int i = 0; i < length && has_byte(records); i++)
        buffer_append(&records->units, &(char){(char)records_take(records, 1)}, 1);
    Span bytes = {buffer_text(&records->units), (int64_t)records->units.length};
    if (encoding_decode_name(bytes, records->code_page, &records->text)) return records->text.span;
    workbook_refuse_damage(records->import, "a text is not in its code page, %s", records->code_page);
    return SPAN("");
}

static Span units_to_utf8(Records *records) {
    int32_t count = (int32_t)(records->units.length / sizeof(UChar)), room = 3 * count + 1, length = 0;
    if (count == 0) return SPAN("");
    blob_close(&records->text);
    records->text.memory = memory_alloc((size_t)room, 1);
    u_strToUTF8WithSub(records->text.memory, room, &length, (const UChar *)records->units.bytes, count, 0xFFFD, NULL,
                       &(UErrorCode){U_ZERO_ERROR});
    return (Span){records->text.memory, length};
}

/* Its UTF-16 units have lost their high bytes if those are all 0. Each record that continues it says so anew. */
static Span take_unicode_text(Records *records, int length) {
    uint64_t flags = length > 0 || records->fields.length > 0 ? records_take(records, 1) : 0;
    int64_t trailer = flags & TEXT_HAS_RUNS ? RUN_BYTES * (int64_t)records_take(records, 2) : 0;
    if (flags & TEXT_HAS_PHONETICS) trailer += (int64_t)records_take(records, 4);
    for (int i = 0; i < length && !error_is_set(records->import->error); i++) {
        if (records->fields.length == 0) flags = records_take(records, 1);
        UChar unit = (UChar)records_take(records, flags & TEXT_IS_WIDE ? 2 : 1);
        buffer_append(&records->units, &unit, sizeof unit);
    }
    records_skip(records, trailer);
    return units_to_utf8(records);
}

Span records_take_text(Records *records, int length_bytes) {
    int length = (int)records_take(records, length_bytes);
    buffer_clear(&records->units);
    records->units.limit = SIZE_HUGE;
    return records->is_unicode ? take_unicode_text(records, length) : take_code_page_text(records, length);
}

void records_free(Records *records) {
    buffer_free(&records->units);
    blob_close(&records->text);
}
