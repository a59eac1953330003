/* Decides what an archive is from the names in it. */
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/formats/formats.h"
#include "engine/data/formats/links.h"
#include "engine/data/formats/picture.h"

enum { LISTED_NAMES = 8 };

typedef struct {
    int64_t pictures, arrays, tables; /* of the chosen members; a table is any other file that may hold data */
    int64_t linked_pictures;
    bool is_office_file;
    const char *foreign; /* what else it is, that we do not read */
    Buffer names;        /* the first few of all members, for a message */
    int named;
    Excerpt first_file;   /* of the arrays and tables */
    Excerpt guessed_name; /* one whose encoding is not known; may be empty */
} ArchiveContents;

static bool is_documentation(const char *name) {
    static const char *const STARTS[] = {"readme", "license", "licence", "copying", "citation", "changelog"};
    static const char *const EXTENSIONS[] = {"md", "pdf", "names", "html", "rst", "docx", "py", "ipynb"};
    const char *base = member_base_name(name);
    for (size_t i = 0; i < COUNT_OF(STARTS); i++) {
        size_t length = strlen(STARTS[i]);
        if (strncasecmp(base, STARTS[i], length) == 0 && (!base[length] || strcasecmp(base + length, ".txt") == 0))
            return true;
    }
    for (size_t i = 0; i < COUNT_OF(EXTENSIONS); i++)
        if (member_has_extension(base, EXTENSIONS[i])) return true;
    return false;
}

static bool is_wanted(const Import *import, const char *name) {
    return import->options.member ? member_is_listed(name, import->options.member) : !is_documentation(name);
}

/* A link to a table, such as latest.csv, is no further table to choose from. Arrays and pictures each count. */
static bool is_second_name(const Import *import, const Members *members) {
    return members->is_link && !import->options.member && !member_has_extension(members->name, "npy");
}

static const char *foreign_kind(const char *name) {
    if (text_equals(name, "xl/workbook.bin")) return "a binary Excel workbook (.xlsb)";
    if (text_equals(name, "META-INF/manifest.xml")) return "an OpenDocument file (.ods)";
    if (text_equals(name, "word/document.xml")) return "a Word document";
    return text_equals(name, "Index/Document.iwa") ? "an Apple Numbers file" : NULL;
}

static void count_member(const Import *import, ArchiveContents *contents, const Members *members) {
    const char *name = members->name;
    contents->is_office_file |= text_equals(name, MEMBER_OF_OFFICE_FILES) || text_equals(name, "xl/workbook.xml");
    if (!contents->foreign) contents->foreign = foreign_kind(name);
    if (!is_documentation(name) && contents->named++ <= LISTED_NAMES)
        buffer_format(&contents->names, "%s%s", contents->named > 1 ? ", " : "",
                      contents->named > LISTED_NAMES ? "..." : span_excerpt(span_of(name)).text);
    if (!is_wanted(import, name)) return;
    if (contents->arrays + contents->tables == 0) contents->first_file = span_excerpt(span_of(name));
    if (members->is_name_guessed && !contents->guessed_name.text[0])
        contents->guessed_name = span_excerpt(span_of(name));
    contents->linked_pictures += members->is_link && picture_name_matches(name);
    if (picture_name_matches(name))
        contents->pictures++;
    else if (is_second_name(import, members))
        return;
    else if (member_has_extension(name, "npy"))
        contents->arrays++;
    else
        contents->tables++;
}

static void report_broken_links(Import *import, const ArchiveContents *contents, const Links *links) {
    const char *first;
    int64_t count = links_count_broken(links, &first);
    if (count == 0) return;
    const char *detail = arena_format(&import->arena,
                                      "%" PRId64 " of the archive's links, such as \"%s\", lead to no file in it; pack "
                                      "the files themselves, as tar --dereference does",
                                      count, span_excerpt(span_of(first)).text);
    if (contents->pictures + contents->arrays + contents->tables == 0)
        import_refuse(import, "broken_links", "%s", detail);
    else
        import_warn(import, "broken_links", "%s", detail);
}

static bool list_contents(Import *import, Blob *blob, ArchiveContents *contents) {
    Members members;
    if (members_open(&members, import, blob))
        while (members_next(&members))
            count_member(import, contents, &members);
    report_broken_links(import, contents, members.links);
    members_close(&members);
    return !error_is_set(import->error);
}

static void read_member(Import *import, Members *members, bool is_one_of_several, int depth) {
    const char *name = member_base_name(members->name);
    bool is_array = member_has_extension(name, "npy");
    if (is_array && (is_one_of_several || !import->field)) {
        import->field = arena_format(&import->arena, "%.*s", (int)(strlen(name) - strlen(".npy")), name);
        import->is_field_a_name = is_one_of_several;
    }
    Blob content;
    if (members_extract(members, &content)) formats_read(import, &content, depth + 1);
    if (is_array) import->format = "npz";
    blob_close(&content);
}

static bool read_wanted(Import *import, Blob *blob, bool are_several, int depth) {
    Members members;
    if (members_open(&members, import, blob))
        while (members_next(&members))
            if (is_wanted(import, members.name) && !picture_name_matches(members.name) &&
                !is_second_name(import, &members))
                read_member(import, &members, are_several, depth);
    members_close(&members);
    return !error_is_set(import->error);
}

static bool read_pictures(Import *import, Blob *blob, const ArchiveContents *contents) {
    if (contents->arrays + contents->tables > 0)
        import_warn(import, "ignored_files",
                    "the archive is read as pictures, and its other files, such as \"%s\", are left out; to read one "
                    "of them instead, name it with member=",
                    contents->first_file.text);
    if (contents->guessed_name.text[0])
        import_warn(import, "guessed_encoding",
                    "names such as \"%s\" are not UTF-8, so they are read as code page 437; if their letters look "
                    "wrong, pass encoding=",
                    contents->guessed_name.text);
    return pictures_read_archive(import, blob);
}

static bool read_by_contents(Import *import, Blob *blob, const ArchiveContents *contents, int depth) {
    int64_t files = contents->arrays + contents->tables;
    if (contents->foreign)
        return import_refuse(import, "unsupported_format", "the file is %s, which is not read; save it as .xlsx or CSV",
                             contents->foreign);
    if (contents->is_office_file) return xlsx_read(import, blob);
    /* A cache keeps each picture in a file named after its hash, and links to that. */
    if (contents->pictures + contents->linked_pictures > files) return read_pictures(import, blob, contents);
    if (files == 0 && import->options.member)
        return import_refuse(import, "unknown_member", "member=%s is not in the archive, which holds %s",
                             span_excerpt(span_of(import->options.member)).text, buffer_text(&contents->names));
    if (files == 0) return import_refuse(import, "no_rows", "the archive holds no data file, so there are no rows");
    if (files > 1 && contents->tables > 0 && !import->options.member)
        return import_refuse(import, "several_files", "the archive holds several files (%s); choose one with member=",
                             buffer_text(&contents->names));
    return read_wanted(import, blob, files > 1, depth);
}

bool archive_read(Import *import, Blob *blob, int depth) {
    ArchiveContents contents = {.names = {.limit = 1024}};
    bool is_read = list_contents(import, blob, &contents) && read_by_contents(import, blob, &contents, depth);
    buffer_free(&contents.names);
    return is_read;
}
