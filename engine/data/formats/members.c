#include "engine/data/formats/members.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/cells/unicode.h"
#include "engine/data/formats/encoding.h"
#include "engine/data/formats/links.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>

enum { TAR_BLOCK_BYTES = 512, START_STEP_BYTES = 16 << 10, LONGEST_START = 256 << 10 };

/* libarchive gives names in the calling thread's locale, and none at all for those that it cannot spell there. */
static locale_t utf8_locale;

static void make_utf8_locale(void) {
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

static la_ssize_t read_step(struct archive *archive, void *context, const void **bytes) {
    (void)archive;
    Members *members = context;
    Span step = span_first(span_after(members->blob->span, members->position), MEMBER_STEP_BYTES);
    blob_release(members->blob, step.bytes);
    members->position += step.length;
    *bytes = step.bytes;
    return step.length;
}

static la_int64_t seek(struct archive *archive, void *context, la_int64_t offset, int whence) {
    (void)archive;
    Members *members = context;
    int64_t length = members->blob->span.length;
    int64_t base = whence == SEEK_END ? length : 0;
    if (whence == SEEK_CUR) base = members->position;
    if (offset < -base || offset > length - base) return ARCHIVE_FAILED;
    return members->position = base + offset;
}

static bool refuse(const Members *members) {
    const char *cause = archive_error_string(members->archive);
    return import_refuse(members->import, "broken_archive", "the zip or tar archive cannot be read: %s",
                         cause ? cause : "it is damaged");
}

bool members_open(Members *members, Import *import, Blob *blob) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_utf8_locale);
    *members =
        (Members){.import = import, .blob = blob, .archive = archive_read_new(), .normalised = {.limit = SIZE_HUGE}};
    if (!members->archive)
        return error_set(import->error, ERROR_INTERNAL, "out_of_memory", "libarchive could not start");
    /* Only a zip's directory, at its end, tells that the archive is whole. */
    archive_read_support_format_zip_seekable(members->archive);
    archive_read_support_format_tar(members->archive);
    archive_read_set_read_callback(members->archive, read_step);
    archive_read_set_seek_callback(members->archive, seek);
    archive_read_set_callback_data(members->archive, members);
    if (archive_read_open1(members->archive) == ARCHIVE_OK) return true;
    return import_refuse(import, "broken_archive", "the zip or tar archive is damaged or has been cut short");
}

const char *member_base_name(const char *name) {
    const char *slash = strrchr(name, '/');
    return slash ? slash + 1 : name;
}

bool member_has_extension(const char *name, const char *extension) {
    const char *point = strrchr(name, '.');
    return point && strcasecmp(point + 1, extension) == 0;
}

static bool lies_under(const char *name, Span folders) {
    for (const char *slash; (slash = strchr(name, '/')); name = slash + 1)
        if (strncmp(name, folders.bytes, (size_t)folders.length) == 0 && name[folders.length] == '/') return true;
    return false;
}

/* Takes the next item of a list, which is NULL after the last. */
static Span take_item(const char **list) {
    const char *end = strchrnul(*list, ',');
    Span item = span_between(*list, end);
    span_take_prefix(&item, SPAN("./"));
    span_take_suffix(&item, SPAN("/"));
    *list = *end ? end + 1 : NULL;
    return item;
}

bool member_is_listed(const char *name, const char *list) {
    const char *base = member_base_name(name);
    Span path = span_of(name), stem = span_between(base, strchrnul(base, '.'));
    while (list) {
        Span wanted = take_item(&list);
        if (span_equals(wanted, path) || span_equals(wanted, span_of(base)) || span_equals(wanted, stem)) return true;
        if (lies_under(name, wanted)) return true;
    }
    return false;
}

bool member_list_has(const char *list, Span folder) {
    while (list) {
        Span item = take_item(&list);
        if (span_take_suffix(&item, folder) && (item.length == 0 || span_ends_with(item, SPAN("/")))) return true;
    }
    return false;
}

const char *member_resolve(const char *from, Span path, Arena *arena) {
    int folder_length = span_starts_with(path, SPAN("/")) ? 0 : (int)(member_base_name(from) - from);
    char *name = arena_format(arena, "%.*s%.*s", folder_length, from, (int)path.length, path.bytes), *end = name;
    for (const char *part = name, *next; *part; part = next + (*next == '/')) {
        next = strchrnul(part, '/');
        Span step = span_between(part, next);
        if (span_equals(step, SPAN("..")) && end == name) return "..";
        if (span_equals(step, SPAN(".."))) {
            char *slash = memrchr(name, '/', (size_t)(end - name));
            end = slash ? slash : name;
        } else if (step.length > 0 && !span_equals(step, SPAN("."))) {
            if (end > name) *end++ = '/';
            end = (char *)memmove(end, step.bytes, (size_t)step.length) + step.length;
        }
    }
    *end = '\0';
    return name;
}

bool member_is_hidden(const char *name) {
    if (text_equals(name, MEMBER_OF_OFFICE_FILES)) return false;
    /* What Windows and macOS keep of a folder's looks, and Office's mark on a file that is open. */
    const char *base = member_base_name(name);
    if (strcasecmp(base, "Thumbs.db") == 0 || strcasecmp(base, "desktop.ini") == 0) return true;
    if (text_equals(base, "Icon\r") || text_starts_with(base, "~$")) return true;
    for (const char *part = name; part; part = strchr(part, '/')) {
        part += *part == '/';
        if (part[0] == '.' && part[1] != '/' && part[1] != '.') return true;
        if (text_starts_with(part, "__MACOSX/")) return true;
    }
    return false;
}

/* Windows writes names in the machine's own code page, and does not say which. Zip's default, 437, has a letter for
 * every byte, so names that differ stay apart. */
static void set_name(Members *members, Span name) {
    const char *encoding = members->import->options.encoding;
    bool is_utf8 = text_valid_utf8_length(name.bytes, (size_t)name.length) == (size_t)name.length;
    members->is_name_guessed = !is_utf8 && !(encoding && encoding_decode_name(name, encoding, &members->decoded));
    if (members->is_name_guessed && !encoding_decode_name(name, "CP437", &members->decoded))
        error_set(members->import->error, ERROR_INTERNAL, "no_converter", "this system's iconv lacks code page 437");
    if (!is_utf8) name = members->decoded.span;
    span_take_prefix(&name, SPAN("./"));
    members->name = unicode_normalise(name, &members->normalised).bytes;
}

/* A tar ends in zeros, and libarchive does not miss them. */
static bool check_end(const Members *members) {
    static const char ZEROS[TAR_BLOCK_BYTES];
    if ((archive_format(members->archive) & ARCHIVE_FORMAT_BASE_MASK) != ARCHIVE_FORMAT_TAR) return true;
    Span whole = members->blob->span;
    Span end = span_after(whole, size_min(archive_read_header_position(members->archive), whole.length));
    return span_starts_with(end, (Span){ZEROS, sizeof ZEROS}) ||
           import_refuse(members->import, "broken_archive", "the tar archive has been cut short: its end is missing");
}

bool members_next_entry(Members *members) {
    while (import_count_unpacked(members->import, MEMBER_COST) && !error_is_set(members->import->error)) {
        locale_t previous = uselocale(utf8_locale);
        int status = archive_read_next_header(members->archive, &members->entry);
        bool has_entry = status == ARCHIVE_OK || status == ARCHIVE_WARN;
        const char *name = has_entry ? archive_entry_pathname(members->entry) : NULL;
        members->is_link =
            name && (archive_entry_hardlink(members->entry) || archive_entry_filetype(members->entry) == AE_IFLNK);
        uselocale(previous);
        if (status == ARCHIVE_EOF) {
            check_end(members);
            return false;
        }
        if (!name) return refuse(members);
        set_name(members, span_of(name));
        if (archive_entry_is_encrypted(members->entry))
            return import_refuse(members->import, "encrypted_archive", "the zip archive is protected by a password");
        members->entry_count++;
        if (members->is_link || archive_entry_filetype(members->entry) == AE_IFREG) return true;
    }
    return false;
}

const char *members_link_target(Members *members, Arena *arena) {
    locale_t previous = uselocale(utf8_locale);
    const char *hard = archive_entry_hardlink(members->entry), *soft = archive_entry_symlink(members->entry);
    uselocale(previous);
    if (!hard && (!soft || soft[0] == '/')) return ".."; /* a path on the machine that packed it */
    const char *from = hard ? "" : arena_format(arena, "%s", members->name);
    set_name(members, span_of(hard ? hard : soft));
    return hard ? arena_format(arena, "%s", members->name) : member_resolve(from, span_of(members->name), arena);
}

bool members_next(Members *members) {
    for (;;) {
        const char *alias = members->is_link ? links_next(members->links, members->entry_count) : NULL;
        if (alias)
            members->name = alias;
        else if (!members_next_entry(members))
            return false;
        if (members->is_link && !members->links) members->links = links_find(members->import, members->blob);
        if (error_is_set(members->import->error)) return false;
        if ((alias || !members->is_link) && !member_is_hidden(members->name)) return true;
    }
}

/* False at the member's end, and after an error. */
static bool unpack_step(Members *members, BlobWriter *writer, int64_t wanted) {
    char step[MEMBER_STEP_BYTES];
    la_ssize_t length = archive_read_data(members->archive, step, (size_t)wanted);
    if (length < 0) return refuse(members);
    return length > 0 && import_count_unpacked(members->import, length) && blob_writer_append(writer, step, length);
}

void members_unpack(Members *members, BlobWriter *writer) {
    while (unpack_step(members, writer, MEMBER_STEP_BYTES)) {
    }
}

bool members_extract(Members *members, Blob *content) {
    BlobWriter writer = blob_writer_begin(members->import->store.folder, members->import->error);
    if (members->is_link)
        links_unpack(members->links, &writer);
    else
        members_unpack(members, &writer);
    return blob_writer_finish(&writer, content);
}

static bool lies_in(Span part, Span whole) {
    return (uintptr_t)part.bytes - (uintptr_t)whole.bytes < (uintptr_t)whole.length;
}

/* libarchive passes stored bytes on from where they lie. From the first block that does not follow the last there,
 * all are copied. */
bool members_view(Members *members, Blob *content) {
    if (members->is_link || archive_entry_sparse_count(members->entry) > 0) return members_extract(members, content);
    BlobWriter writer = blob_writer_begin(members->import->store.folder, members->import->error);
    Span borrowed = SPAN("");
    const void *bytes;
    size_t length;
    int status;
    while ((status = archive_read_data_block(members->archive, &bytes, &length, &(la_int64_t){0})) == ARCHIVE_OK &&
           import_count_unpacked(members->import, (int64_t)length)) {
        Span block = {bytes, (int64_t)length};
        if (writer.length + borrowed.length == 0 && lies_in(block, members->blob->span)) {
            borrowed = block;
        } else if (length == 0 || block.bytes == span_end(borrowed)) {
            borrowed.length += block.length;
        } else {
            blob_writer_append(&writer, borrowed.bytes, borrowed.length);
            borrowed = SPAN("");
            if (!blob_writer_append(&writer, block.bytes, block.length)) break;
        }
    }
    if (status != ARCHIVE_OK && status != ARCHIVE_EOF) refuse(members);
    if (!blob_writer_finish(&writer, content)) return false;
    if (borrowed.length > 0) content->span = borrowed;
    return true;
}

bool members_extract_start(Members *members, bool (*is_enough)(Span start), Blob *content) {
    if (members->is_link || archive_entry_size(members->entry) <= START_STEP_BYTES)
        return members_extract(members, content);
    BlobWriter writer = blob_writer_begin(members->import->store.folder, members->import->error);
    while (unpack_step(members, &writer, START_STEP_BYTES))
        if (writer.length <= LONGEST_START && is_enough((Span){writer.pending.bytes, (int64_t)writer.pending.length}))
            break;
    return blob_writer_finish(&writer, content);
}

void members_close(Members *members) {
    archive_read_free(members->archive);
    members->archive = NULL;
    links_free(members->links);
    blob_close(&members->decoded);
    buffer_free(&members->normalised);
}
