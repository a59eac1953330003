#include "engine/data/formats/formats.h"
#include "engine/data/formats/members.h"

bool archive_read(Import *import, Blob *blob, int depth) {
    Members members;
    bool is_read = members_open(&members, import, blob);
    while (is_read && members_next(&members)) {
        const char *name = member_base_name(members.name);
        bool is_array = member_has_extension(name, "npy");
        if (is_array) import->field = arena_format(&import->arena, "%.*s", (int)(strlen(name) - strlen(".npy")), name);
        import->is_field_a_name = is_array;
        Blob content;
        is_read = members_extract(&members, &content) && formats_read(import, &content, depth + 1);
        if (is_array) import->format = "npz";
        blob_close(&content);
    }
    members_close(&members);
    return !error_is_set(import->error);
}
