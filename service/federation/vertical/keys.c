#include "service/federation/vertical/keys.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/name_map.h"
#include "engine/base/text.h"
#include "service/federation/vertical/protocol.h"

#include <ctype.h>
#include <math.h>

KeyRules key_rules_from_json(const json_t *fields) {
    return (KeyRules){json_flag_at(fields, "keeps_case"), json_flag_at(fields, "keeps_zeros")};
}

json_t *key_rules_to_json(KeyRules rules) {
    return json_pack("{s:b, s:b}", "keeps_case", rules.keeps_case, "keeps_zeros", rules.keeps_zeros);
}

static void write_text(const char *text, KeyRules rules, Buffer *key) {
    const char *end = text + strlen(text);
    while (isspace((unsigned char)*text))
        text++;
    while (end > text && isspace((unsigned char)end[-1]))
        end--;
    const char *point = text + strspn(text, "0123456789");
    if (point > text && (point == end || (*point == '.' && point + 1 + strspn(point + 1, "0") == end))) {
        end = point;
        while (!rules.keeps_zeros && *text == '0' && text + 1 < end)
            text++;
    }
    buffer_append(key, text, (size_t)(end - text));
    if (rules.keeps_case && !strchr(text, '@')) return; /* an e-mail address never does */
    for (size_t i = 0; i < key->length; i++)
        key->bytes[i] = (char)tolower((unsigned char)key->bytes[i]);
}

/* Empty for a blank one. Adding 0 makes −0 the same as 0. */
static const char *key_of(const Column *column, int64_t row, KeyRules rules, Buffer *key) {
    buffer_clear(key);
    if (column->codes && column->codes[row] >= 0)
        write_text(text_list_at(&column->texts, column->codes[row]), rules, key);
    else if (column->numbers && column->numbers[row] == rint(column->numbers[row]))
        buffer_format(key, "%.0f", column->numbers[row] + 0.0);
    else if (column->numbers && !isnan(column->numbers[row]))
        buffer_append_text(key, text_from_double(column->numbers[row]).text);
    return buffer_text(key);
}

static int64_t count_distinct(const Column *column, int64_t rows, KeyRules rules) {
    SCOPED_ARENA arena = {0};
    SCOPED_BUFFER key = {.limit = SIZE_HUGE};
    NameMap seen = {0};
    for (int64_t row = 0; row < rows && seen.count <= VERTICAL_MOST_KEYS; row++)
        name_map_add(&seen, &arena, key_of(column, row, rules, &key), 0);
    return seen.count;
}

void key_rules_extend(KeyRules *rules, const Column *column, int64_t rows) {
    if (!column->codes) return;
    int64_t exact = count_distinct(column, rows, (KeyRules){true, true});
    if (count_distinct(column, rows, (KeyRules){false, false}) == exact) return;
    rules->keeps_case |= count_distinct(column, rows, (KeyRules){.keeps_zeros = true}) < exact;
    rules->keeps_zeros |= count_distinct(column, rows, (KeyRules){.keeps_case = true}) < exact;
}

const Column *keys_find_column(const Dataset *dataset, const char *name, Error *error) {
    const Column *column = dataset_match_column(dataset, name);
    if (column && column->type != COLUMN_TENSOR) return column;
    if (column)
        error_set(error, ERROR_INVALID, "no_key", "the key \"%.200s\" is a tensor, and a key has one value", name);
    else
        error_set(error, ERROR_INVALID, "no_key", "the rows lack the key \"%.200s\", by which parties find them", name);
    return NULL;
}

bool keys_read(Keys *keys, const Column *column, int64_t rows, KeyRules rules, Arena *arena, Error *error) {
    *keys = (Keys){.by_row = arena_try_alloc(arena, rows + 1, sizeof *keys->by_row, error)};
    if (!keys->by_row) return false;
    SCOPED_BUFFER room = {.limit = SIZE_HUGE};
    NameMap seen = {0};
    for (int64_t row = 0; row < rows; row++) {
        const char *key = key_of(column, row, rules, &room);
        if (*key) name_map_add(&seen, arena, key, seen.count);
        keys->by_row[row] = (int32_t)name_map_find(&seen, key);
        keys->blank_rows += !*key;
        if (seen.count > VERTICAL_MOST_KEYS)
            return error_set(error, ERROR_TOO_LARGE, "too_many_keys", "the rows have more than %d keys, the limit",
                             VERTICAL_MOST_KEYS);
    }
    keys->count = seen.count;
    keys->texts = arena_alloc(arena, (size_t)seen.count, sizeof *keys->texts);
    for (int64_t i = 0; i < seen.count; i++)
        keys->texts[i] = seen.entries[i]->name;
    return true;
}
