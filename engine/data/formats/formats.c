#include "engine/data/formats/formats.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/formats/encoding.h"

typedef struct {
    int64_t offset;
    Span magic;
} Signature;

#define AT(offset, literal)              \
    {                                    \
        offset, {                        \
            literal, sizeof(literal) - 1 \
        }                                \
    }

static const Signature GZIP = AT(0, "\x1F\x8B"), NPY = AT(0, "\x93NUMPY");
static const Signature ARCHIVES[] = {AT(0, "PK\3\4"), AT(0, "PK\5\6"), AT(257, "ustar\0"), AT(257, "ustar  \0")};

static bool has_signature(Span bytes, Signature signature) {
    return bytes.length >= signature.offset && span_starts_with(span_after(bytes, signature.offset), signature.magic);
}

static bool is_archive(Span bytes) {
    for (size_t i = 0; i < COUNT_OF(ARCHIVES); i++)
        if (has_signature(bytes, ARCHIVES[i])) return true;
    return false;
}

static bool read_text(Import *import, Blob *blob) {
    Blob decoded = {0};
    Span text;
    Blob *holder = encoding_to_utf8(import, blob, &decoded, &text);
    bool is_read = holder && delimited_read(import, holder, text);
    blob_close(&decoded);
    return is_read;
}

bool formats_read(Import *import, Blob *blob, int depth) {
    Span bytes = blob->span;
    if (depth > DATA_MAX_NESTING)
        return import_refuse(import, "nested_too_deep", "the data is inside more than %d archives", DATA_MAX_NESTING);
    if (has_signature(bytes, GZIP)) return gzip_read(import, blob, depth);
    if (is_archive(bytes)) return archive_read(import, blob, depth);
    if (has_signature(bytes, NPY)) return npy_read(import, blob);
    if (idx_matches(bytes)) return idx_read(import, blob);
    return read_text(import, blob);
}
