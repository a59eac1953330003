/* Workbooks. A zip's checksums would stop nearly every mutation, so the input is the XML parts, between form feeds. */
#include "tests/fuzz/fuzz.h"

#include "engine/base/memory.h"

#include <archive.h>
#include <archive_entry.h>

enum { HEADER_ROOM = 16 << 10 };

static const char *const PARTS[] = {"xl/workbook.xml", "xl/_rels/workbook.xml.rels", "xl/a", "xl/b", "xl/c",
                                    "xl/_rels/a.rels"};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    char *packed = memory_alloc(length + HEADER_ROOM, 1);
    size_t used = 0;
    struct archive *archive = archive_write_new();
    archive_write_set_format_ustar(archive);
    archive_write_set_bytes_per_block(archive, 0);
    archive_write_open_memory(archive, packed, length + HEADER_ROOM, &used);
    Span rest = FUZZ_INPUT;
    for (size_t i = 0; i < COUNT_OF(PARTS); i++) {
        const char *end = memchr(rest.bytes, '\f', (size_t)rest.length);
        Span part = end ? span_between(rest.bytes, end) : rest;
        rest = span_after(rest, part.length + (end != NULL));
        struct archive_entry *entry = archive_entry_new();
        archive_entry_set_pathname(entry, PARTS[i]);
        archive_entry_set_filetype(entry, AE_IFREG);
        archive_entry_set_size(entry, part.length);
        archive_write_header(archive, entry);
        archive_write_data(archive, part.bytes, (size_t)part.length);
        archive_entry_free(entry);
    }
    archive_write_free(archive);
    fuzz_dataset((Span){packed, (int64_t)used}, "xlsx");
    free(packed);
    return 0;
}
