#include "engine/data/formats/links.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"

enum { MOST_HOPS = 16, LONGEST_PATH = 4096 };

typedef struct {
    const char *name;
    const char *target; /* of a link, from the top of the archive; otherwise NULL */
    int64_t position;
    bool is_needed;         /* a link leads to it */
    int64_t offset, length; /* in `contents`, if so */
} Entry;

/* A file under another name. */
typedef struct {
    int64_t position; /* of the link */
    const char *name;
    const Entry *file;
} Alias;

struct Links {
    Import *import;
    Blob *archive;
    Arena arena;
    Entry *entries, **by_name;
    size_t entry_count;
    Alias *aliases;
    size_t alias_count, next_alias;
    int64_t broken_count;
    const char *first_broken;
    Blob contents;
    bool is_unpacked;
};

/* What is kept in memory counts as unpacked, which bounds it. */
static const char *join(Links *links, const char *start, const char *end) {
    import_count_unpacked(links->import, MEMBER_COST + (int64_t)(strlen(start) + strlen(end)));
    return arena_format(&links->arena, "%s%s", start, end);
}

static void list_entries(Links *links) {
    Members members;
    bool is_open = members_open(&members, links->import, links->archive);
    while (is_open && members_next_entry(&members)) {
        Entry *entry = ARENA_PUSH(&links->arena, links->entries, links->entry_count);
        *entry = (Entry){join(links, members.name, ""), .position = members.entry_count};
        if (members.is_link) entry->target = members_link_target(&members, &links->arena);
        if (entry->target) import_count_unpacked(links->import, (int64_t)strlen(entry->target));
    }
    members_close(&members);
}

static int compare_names(const void *a, const void *b) {
    return strcmp((*(Entry *const *)a)->name, (*(Entry *const *)b)->name);
}

/* The place in `by_name` of the first name that starts with `start`, or of the next one after it. */
static size_t search(const Links *links, Span start) {
    size_t low = 0;
    for (size_t high = links->entry_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strncmp(links->by_name[middle]->name, start.bytes, (size_t)start.length) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static Entry *find_entry(const Links *links, Span name) {
    size_t place = search(links, name);
    return place < links->entry_count && span_equals(span_of(links->by_name[place]->name), name) ? links->by_name[place]
                                                                                                 : NULL;
}

/* The link that the path is, or goes through. */
static const Entry *find_link_on(const Links *links, const char *path) {
    for (const char *end = strchrnul(path, '/');; end = strchrnul(end + 1, '/')) {
        const Entry *entry = find_entry(links, span_between(path, end));
        if (entry && entry->target) return entry;
        if (!*end) return NULL;
    }
}

/* The same path through no link. NULL if the links go round in a circle. */
static const char *follow(Links *links, const char *path) {
    for (int hops = 0; hops < MOST_HOPS && strlen(path) <= LONGEST_PATH; hops++) {
        const Entry *link = find_link_on(links, path);
        if (!link) return path;
        path = join(links, link->target, path + strlen(link->name));
    }
    return NULL;
}

/* False if the path leads to no file. */
static bool add_alias(Links *links, const Entry *link, const char *name, const char *path) {
    path = follow(links, path);
    Entry *file = path ? find_entry(links, span_of(path)) : NULL;
    if (!file) return false;
    file->is_needed = true;
    *ARENA_PUSH(&links->arena, links->aliases, links->alias_count) = (Alias){link->position, name, file};
    return true;
}

static void note_broken(Links *links, const char *name) {
    if (!member_is_hidden(name) && links->broken_count++ == 0) links->first_broken = name;
}

/* False if the path leads to no folder. Links to further folders in it are not followed, as they may lead back. */
static bool add_folder(Links *links, const Entry *link) {
    const char *path = follow(links, link->target);
    if (!path) return false;
    const char *folder = join(links, path, "/");
    size_t first = search(links, span_of(folder)), place = first;
    for (; place < links->entry_count && !error_is_set(links->import->error); place++) {
        const char *inner = links->by_name[place]->name;
        if (!text_starts_with(inner, folder)) break;
        const char *name = join(links, link->name, inner + strlen(path));
        if (!add_alias(links, link, name, inner)) note_broken(links, name);
    }
    return place > first;
}

Links *links_find(Import *import, Blob *archive) {
    Links *links = memory_alloc(1, sizeof *links);
    *links = (Links){import, archive};
    list_entries(links);
    links->by_name = arena_alloc(&links->arena, links->entry_count, sizeof *links->by_name);
    for (size_t i = 0; i < links->entry_count; i++)
        links->by_name[i] = &links->entries[i];
    qsort(links->by_name, links->entry_count, sizeof *links->by_name, compare_names);
    for (size_t i = 0; i < links->entry_count && !error_is_set(import->error); i++) {
        const Entry *entry = &links->entries[i];
        if (entry->target && !add_alias(links, entry, entry->name, entry->target) && !add_folder(links, entry))
            note_broken(links, entry->name);
    }
    return links;
}

const char *links_next(Links *links, int64_t position) {
    bool has_next = links->next_alias < links->alias_count && links->aliases[links->next_alias].position == position;
    return has_next ? links->aliases[links->next_alias++].name : NULL;
}

static void unpack_needed(Links *links) {
    Import *import = links->import;
    BlobWriter writer = blob_writer_begin(import->store.folder, import->error);
    Members members;
    bool is_open = members_open(&members, import, links->archive);
    for (size_t i = 0; is_open && i < links->entry_count && members_next_entry(&members); i++) {
        Entry *entry = &links->entries[i];
        entry->offset = writer.length;
        if (entry->is_needed) members_unpack(&members, &writer);
        entry->length = writer.length - entry->offset;
    }
    members_close(&members);
    blob_writer_finish(&writer, &links->contents);
    links->is_unpacked = true;
}

void links_unpack(Links *links, BlobWriter *writer) {
    if (!links->is_unpacked) unpack_needed(links);
    const Entry *file = links->aliases[links->next_alias - 1].file;
    if (error_is_set(links->import->error) || !import_count_unpacked(links->import, file->length)) return;
    for (Span rest = {links->contents.span.bytes + file->offset, file->length}; rest.length > 0;) {
        Span step = span_first(rest, MEMBER_STEP_BYTES);
        if (!blob_writer_append(writer, step.bytes, step.length)) return;
        rest = span_after(rest, step.length);
    }
    blob_release_all(&links->contents);
}

int64_t links_count_broken(const Links *links, const char **first_name) {
    if (links) *first_name = links->first_broken;
    return links ? links->broken_count : 0;
}

void links_free(Links *links) {
    if (!links) return;
    blob_close(&links->contents);
    arena_free(&links->arena);
    free(links);
}
