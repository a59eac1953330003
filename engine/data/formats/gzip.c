#include "engine/base/memory.h"
#include "engine/data/formats/formats.h"

#define ZLIB_CONST
#include <zlib.h>

enum { STEP_BYTES = 256 << 10, GZIP_ONLY = 16 };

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

bool gzip_inflate(Import *import, Blob *blob, Blob *inflated) {
    *inflated = (Blob){0};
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
