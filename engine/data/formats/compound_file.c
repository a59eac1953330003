#include "engine/data/formats/compound_file.h"

#include "engine/base/memory.h"
#include "engine/data/formats/library.h"
#include "engine/data/formats/workbook.h"

#include <gsf/gsf.h>

enum { STEP_BYTES = 64 << 10 };

// clang-format off
#define GSF_FUNCTIONS(X)                                                                               \
    X(gsf_input_memory_new) X(gsf_infile_msole_new) X(gsf_infile_child_by_name) X(gsf_input_remaining) \
    X(gsf_input_read) X(g_object_unref) X(g_log_set_default_handler)
// clang-format on

static void silence_gsf(void);
LIBRARY_DEFINE(libgsf, gsf, "libgsf-1.so.114", GSF_FUNCTIONS, silence_gsf);

static void ignore_message(const char *domain, GLogLevelFlags level, const char *message, void *context) {
    (void)domain, (void)level, (void)message, (void)context;
}

/* It would print each fault of a damaged file. */
static void silence_gsf(void) {
    gsf.g_log_set_default_handler(ignore_message, NULL);
}

static void release(void *object) {
    if (object) gsf.g_object_unref(object);
}

static bool has_stream(GsfInfile *container, const char *name) {
    GsfInput *stream = gsf.gsf_infile_child_by_name(container, name);
    release(stream);
    return stream != NULL;
}

static void copy_stream(Import *import, GsfInput *stream, BlobWriter *writer) {
    for (int64_t length; (length = size_min(gsf.gsf_input_remaining(stream), STEP_BYTES)) > 0;) {
        const uint8_t *bytes = gsf.gsf_input_read(stream, (size_t)length, NULL);
        if (!bytes) workbook_refuse_damage(import, "it has been cut short");
        if (!bytes || !import_count_unpacked(import, length) || !blob_writer_append(writer, bytes, length)) return;
    }
}

static void copy_workbook(Import *import, GsfInfile *container, BlobWriter *writer) {
    GsfInput *stream = gsf.gsf_infile_child_by_name(container, "Workbook");
    if (!stream) stream = gsf.gsf_infile_child_by_name(container, "Book"); /* before Excel 97 */
    if (stream)
        copy_stream(import, stream, writer);
    else if (has_stream(container, "EncryptedPackage"))
        workbook_refuse_password(import);
    else
        import_refuse(import, "unsupported_format",
                      "the file is a damaged .xls workbook or another old Office document, which is not read; save its "
                      "table as .xlsx or CSV");
    release(stream);
}

bool compound_file_extract_workbook(Import *import, Span file, Blob *stream) {
    BlobWriter writer = blob_writer_begin(import->store.folder, import->error);
    if (library_load(&libgsf, import->error)) {
        GsfInput *input = gsf.gsf_input_memory_new((const uint8_t *)file.bytes, file.length, FALSE);
        GsfInfile *container = gsf.gsf_infile_msole_new(input, NULL);
        if (container)
            copy_workbook(import, container, &writer);
        else
            workbook_refuse_damage(import, "its streams cannot be found, so it may have been cut short");
        release(container);
        release(input);
    }
    return blob_writer_finish(&writer, stream);
}
