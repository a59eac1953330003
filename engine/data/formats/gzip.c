#include "engine/base/memory.h"
#include "engine/data/formats/formats.h"

#include <endian.h>
#include <libdeflate.h>

#define ZLIB_CONST
#include <zlib.h>

enum { STEP_BYTES = 256 << 10, GZIP_ONLY = 16, FEWEST_AT_ONCE_BYTES = 4 << 20, MOST_AT_ONCE_BYTES = 256 << 20 };

static bool inflate_all(Import *import, Blob *blob, z_stream *stream, Bytef *step, BlobWriter *writer) {
    Span rest = blob->span;
    for (;;) {
        stream->next_in = (const Bytef *)rest.bytes;
        stream->avail_in = (uInt)size_min(rest.length, STEP_BYTES);
        stream->next_out = step;
        stream->avail_out = STEP_BYTES;
        int status = inflate(stream, Z_NO_FLUSH);
        int64_t length = stream->next_out - step;
        rest = span_between((const char *)stream->next_in, span_end(rest));
        blob_release(blob, rest.bytes);
        if (status != Z_OK && status != Z_STREAM_END)
            return import_refuse(import, "broken_gzip", "the gzip stream is broken: %s",
                                 stream->msg ? stream->msg : "it ends too soon, so the file may have been cut short");
        if (!import_count_unpacked(import, length) || !blob_writer_append(writer, step, length)) return false;
        if (status == Z_OK) continue;
        /* Files that were joined with cat are one stream after another, and tapes pad with zeros. */
        if (span_trim(rest).length == 0) return true;
        inflateReset(stream);
    }
}

/* libdeflate is over twice as fast as zlib, but needs all its output in one place, here a scratch file. A gzip stream
 * ends with its size. False if that is wrong, as for several streams, or for any other fault; zlib then names it. */
static bool inflate_at_once(Import *import, const Blob *blob, Blob *inflated) {
    uint32_t trailer = 0;
    if (blob->span.length >= (int64_t)sizeof trailer)
        memcpy(&trailer, span_end(blob->span) - sizeof trailer, sizeof trailer);
    int64_t length = le32toh(trailer), most = size_min(import->unpacked_limit - import->unpacked, MOST_AT_ONCE_BYTES);
    Mapping mapping;
    if (!import->store.folder || length < FEWEST_AT_ONCE_BYTES || length > most ||
        !mapping_create_scratch(&mapping, import->store.folder, length, &(Error){0}))
        return false;
    *inflated = (Blob){{mapping.bytes, length}, mapping};
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    size_t used = 0;
    bool is_whole = inflater &&
                    libdeflate_gzip_decompress_ex(inflater, blob->span.bytes, (size_t)blob->span.length, mapping.bytes,
                                                  (size_t)length, &used, NULL) == LIBDEFLATE_SUCCESS &&
                    used == (size_t)blob->span.length;
    libdeflate_free_decompressor(inflater);
    blob_release_all(blob);
    if (!is_whole) blob_close(inflated);
    return is_whole;
}

bool gzip_inflate(Import *import, Blob *blob, Blob *inflated) {
    *inflated = (Blob){0};
    if (inflate_at_once(import, blob, inflated)) return import_count_unpacked(import, inflated->span.length);
    z_stream stream = {0};
    if (inflateInit2(&stream, MAX_WBITS + GZIP_ONLY) != Z_OK)
        return error_set(import->error, ERROR_INTERNAL, "out_of_memory", "zlib could not start");
    BlobWriter writer = blob_writer_begin(import->store.folder, import->error);
    Bytef *step = memory_alloc(STEP_BYTES, 1);
    inflate_all(import, blob, &stream, step, &writer);
    free(step);
    inflateEnd(&stream);
    return blob_writer_finish(&writer, inflated);
}

bool gzip_read(Import *import, Blob *blob, int depth) {
    Blob inflated;
    bool is_read = gzip_inflate(import, blob, &inflated) && formats_read(import, &inflated, depth + 1);
    blob_close(&inflated);
    return is_read;
}
