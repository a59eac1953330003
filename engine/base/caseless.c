#include "engine/base/caseless.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"

#include <string.h>
#include <unicode/ucasemap.h>

/* Folding makes a character at most three times as long. */
enum { MOST_GROWTH = 3 };

static char *fold(const UCaseMap *map, const char *text) {
    size_t room = MOST_GROWTH * strlen(text) + 1;
    char *folded = memory_alloc(room, 1);
    ucasemap_utf8FoldCase(map, folded, (int32_t)room, text, -1, &(UErrorCode){U_ZERO_ERROR});
    return folded;
}

bool caseless_contains(const char *text, const char *part) {
    if (text_is_ascii(text) && text_is_ascii(part)) return strcasestr(text, part) != NULL;
    UCaseMap *map = ucasemap_open("", U_FOLD_CASE_DEFAULT, &(UErrorCode){U_ZERO_ERROR});
    SCOPED char *folded_text = fold(map, text);
    SCOPED char *folded_part = fold(map, part);
    ucasemap_close(map);
    return strstr(folded_text, folded_part) != NULL;
}
