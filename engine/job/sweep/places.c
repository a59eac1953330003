#include "engine/job/sweep/places.h"

#include <stdint.h>
#include <stdlib.h>

enum { MOST_PLACE_BYTES = 200, MOST_PLACE_DEPTH = 16 };

typedef struct {
    char text[MOST_PLACE_BYTES + 1];
} Key;

static bool check_syntax(const char *pointer, const char *blamed, json_t *mistakes) {
    if (*pointer != '/')
        return mistake_add(mistakes, blamed, "a parameter is a JSON pointer, such as \"/optimizer/learning_rate\"");
    int depth = 0;
    for (const char *at = pointer; *at; at++) {
        depth += *at == '/';
        if (*at == '~' && at[1] != '0' && at[1] != '1')
            return mistake_add(mistakes, blamed, "in a JSON pointer, ~ is written ~0, and / within a name ~1");
    }
    return (strlen(pointer) <= MOST_PLACE_BYTES && depth <= MOST_PLACE_DEPTH) ||
           mistake_add(mistakes, blamed, "a pointer has at most %d bytes and %d parts", MOST_PLACE_BYTES,
                       MOST_PLACE_DEPTH);
}

/* Moves `rest` from one slash to the next, or to the end. */
static Key take_key(const char **rest) {
    Key key = {""};
    const char *at = *rest + 1;
    for (size_t length = 0; *at && *at != '/'; at++) {
        char letter = *at;
        if (letter == '~' && at[1]) letter = *++at == '1' ? '/' : '~';
        if (length < MOST_PLACE_BYTES) key.text[length++] = letter;
    }
    *rest = at;
    return key;
}

/* SIZE_MAX if the key is no index. */
static size_t index_of(const char *key) {
    bool is_index = *key && !key[strspn(key, "0123456789")] && (*key != '0' || !key[1]);
    return is_index ? strtoull(key, NULL, 10) : SIZE_MAX;
}

static json_t *member_of(const json_t *container, const char *key) {
    return json_is_array(container) ? json_array_get(container, index_of(key)) : json_object_get(container, key);
}

static json_t *put(json_t *container, const char *key, json_t *value) {
    if (json_is_array(container))
        json_array_set_new(container, index_of(key), value);
    else
        json_object_set_new(container, key, value);
    return value;
}

json_t *place_get(const json_t *spec, const char *pointer) {
    while (spec && *pointer)
        spec = member_of(spec, take_key(&pointer).text);
    return (json_t *)spec;
}

/* A spec may say "adam" for {"type": "adam"}. */
static json_t *enter(json_t *container, const char *key) {
    json_t *member = member_of(container, key);
    if (json_is_string(member)) return put(container, key, json_pack("{s:O}", "type", member));
    return member && !json_is_null(member) ? member : put(container, key, json_object());
}

bool place_set(json_t *spec, const char *pointer, const json_t *value, const char *blamed, json_t *mistakes) {
    if (!check_syntax(pointer, blamed, mistakes)) return false;
    json_t *container = spec;
    for (const char *rest = pointer;;) {
        int walked = (int)(rest - pointer);
        Key key = take_key(&rest);
        if (json_is_array(container) && index_of(key.text) >= json_array_size(container))
            return mistake_add(mistakes, blamed, "%.*s has no item \"%s\": it lists %zu, which count from 0", walked,
                               pointer, key.text, json_array_size(container));
        if (!json_is_array(container) && !json_is_object(container))
            return mistake_add(mistakes, blamed, "%.*s is a single value, and has no \"%s\"", walked, pointer,
                               key.text);
        if (!*rest) return put(container, key.text, json_deep_copy(value)) != NULL;
        container = enter(container, key.text);
    }
}
