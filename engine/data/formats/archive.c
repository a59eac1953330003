/* Decides what an archive is from the names in it. */
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/formats/formats.h"
#include "engine/data/formats/members.h"
#include "engine/data/formats/picture.h"

enum { LISTED_NAMES = 8 };

typedef struct {
    int64_t pictures, arrays, tables; /* of the chosen members; a table is any other file that may hold data */
    bool is_workbook;
    const char *foreign; /* what else it is, that we do not read */
    Buffer names;        /* the first few of all members, for a message */
    int named;
    Excerpt first_file;   /* of the arrays and tables */
    Excerpt guessed_name; /* one whose encoding is not known; may be empty */
} Census;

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

static const char *foreign_kind(const char *name) {
    if (text_equals(name, "xl/workbook.bin")) return "a binary Excel workbook (.xlsb)";
    if (text_equals(name, "META-INF/manifest.xml")) return "an OpenDocument file (.ods)";
    if (text_equals(name, "word/document.xml")) return "a Word document";
    return text_equals(name, "Index/Document.iwa") ? "an Apple Numbers file" : NULL;
}

static void count_member(const Import *import, Census *census, const Members *members) {
    const char *name = members->name;
    census->is_workbook |= text_equals(name, "xl/workbook.xml");
    if (!census->foreign) census->foreign = foreign_kind(name);
    if (!is_documentation(name) && census->named++ <= LISTED_NAMES)
        buffer_format(&census->names, "%s%s", census->named > 1 ? ", " : "",
                      census->named > LISTED_NAMES ? "..." : span_excerpt(span_of(name)).text);
    if (!is_wanted(import, name)) return;
    if (census->arrays + census->tables == 0) census->first_file = span_excerpt(span_of(name));
    if (members->is_name_guessed && !census->guessed_name.text[0]) census->guessed_name = span_excerpt(span_of(name));
    if (picture_name_matches(name))
        census->pictures++;
    else if (member_has_extension(name, "npy"))
        census->arrays++;
    else
        census->tables++;
}

static bool take_census(Import *import, Blob *blob, Census *census) {
    Members members;
    if (members_open(&members, import, blob))
        while (members_next(&members))
            count_member(import, census, &members);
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
            if (is_wanted(import, members.name) && !picture_name_matches(members.name))
                read_member(import, &members, are_several, depth);
    members_close(&members);
    return !error_is_set(import->error);
}

static bool read_pictures(Import *import, Blob *blob, const Census *census) {
    if (census->arrays + census->tables > 0)
        import_warn(import, "ignored_files",
                    "the archive is read as pictures, and its other files, such as \"%s\", are left out; to read one "
                    "of them instead, name it with member=",
                    census->first_file.text);
    if (census->guessed_name.text[0])
        import_warn(import, "guessed_encoding",
                    "names such as \"%s\" are not UTF-8, so they are read as code page 437; if their letters look "
                    "wrong, pass encoding=",
                    census->guessed_name.text);
    return pictures_read_archive(import, blob);
}

static bool read_by_census(Import *import, Blob *blob, const Census *census, int depth) {
    int64_t files = census->arrays + census->tables;
    if (census->is_workbook) return xlsx_read(import, blob);
    if (census->foreign)
        return import_refuse(import, "unsupported_format", "the file is %s, which is not read; save it as .xlsx or CSV",
                             census->foreign);
    if (census->pictures > files) return read_pictures(import, blob, census);
    if (files == 0 && import->options.member)
        return import_refuse(import, "unknown_member", "member=%s is not in the archive, which holds %s",
                             span_excerpt(span_of(import->options.member)).text, buffer_text(&census->names));
    if (files == 0) return import_refuse(import, "no_rows", "the archive holds no data file, so there are no rows");
    if (files > 1 && census->tables > 0 && !import->options.member)
        return import_refuse(import, "several_files", "the archive holds several files (%s); choose one with member=",
                             buffer_text(&census->names));
    return read_wanted(import, blob, files > 1, depth);
}

bool archive_read(Import *import, Blob *blob, int depth) {
    Census census = {.names = {.limit = 1024}};
    bool is_read = take_census(import, blob, &census) && read_by_census(import, blob, &census, depth);
    buffer_free(&census.names);
    return is_read;
}
