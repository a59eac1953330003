#include "engine/data/options.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/data/data_limits.h"

typedef struct {
    const char *spelling;
    int value;
} OptionValue;

static const OptionValue DELIMITERS[] = {{"comma", ','}, {"semicolon", ';'}, {"tab", '\t'},   {"\\t", '\t'},
                                         {"pipe", '|'},  {"space", ' '},     {"spaces", ' '}, {"whitespace", ' '},
                                         {"none", '\n'}, {NULL, 0}};
static const OptionValue QUOTES[] = {{"\"", '"'},      {"double", '"'}, {"'", '\''},
                                     {"single", '\''}, {"none", '\n'},  {NULL, 0}};
static const OptionValue HEADERS[] = {{"true", HEADER_PRESENT},
                                      {"yes", HEADER_PRESENT},
                                      {"1", HEADER_PRESENT},
                                      {"false", HEADER_ABSENT},
                                      {"no", HEADER_ABSENT},
                                      {"0", HEADER_ABSENT},
                                      {NULL, 0}};
static const OptionValue FLAGS[] = {{"true", true}, {"false", false}, {NULL, 0}};
static const OptionValue MARKS[] = {
    {".", MARK_POINT}, {"point", MARK_POINT}, {",", MARK_COMMA}, {"comma", MARK_COMMA}, {NULL, 0}};
static const OptionValue ORDERS[] = {
    {"day_first", ORDER_DAY_FIRST}, {"month_first", ORDER_MONTH_FIRST}, {"year_first", ORDER_UNKNOWN}, {NULL, 0}};

static bool refuse(Error *error, const char *key, const char *text, const char *expected) {
    return error_set(error, ERROR_INVALID, "invalid_option", "%s=%s is not understood: it takes %s", key,
                     span_excerpt(span_of(text)).text, expected);
}

static int choose(const json_t *texts, const char *key, const OptionValue *choices, int absent, const char *expected,
                  Error *error) {
    const char *text = json_text_at(texts, key);
    if (!text) return absent;
    for (const OptionValue *choice = choices; choice->spelling; choice++)
        if (strcasecmp(text, choice->spelling) == 0) return choice->value;
    refuse(error, key, text, expected);
    return absent;
}

static char decode_delimiter(const json_t *texts, Error *error) {
    const char *text = json_text_at(texts, "delimiter");
    if (text && strlen(text) == 1 && (signed char)text[0] > 0 && !strchr("\"\r\n", text[0])) return text[0];
    return (char)choose(texts, "delimiter", DELIMITERS, 0, "one ASCII character, tab, space or none", error);
}

static void decode_picture_size(ReadOptions *options, const char *text, Error *error) {
    char *rest;
    long height = strtol(text, &rest, 10), width = height;
    if (*rest == ',' || *rest == 'x') width = strtol(rest + 1, &rest, 10);
    if (*rest || size_min(height, width) < 1 || size_max(height, width) > DATA_MAX_PICTURE_SIDE) {
        refuse(error, "image_size", text, "a height and a width of at most 2048 pixels, such as 64,64");
        return;
    }
    options->picture_height = (int)height;
    options->picture_width = (int)width;
}

static void decode_skip(ReadOptions *options, const char *text, Error *error) {
    char *rest;
    options->has_skip = true;
    options->skipped_lines = strtol(text, &rest, 10);
    if (*rest || options->skipped_lines < 0) refuse(error, "skip", text, "a number of lines");
}

/* A name may hold commas and colons, so an item ends only where a type does. */
static void decode_types(ReadOptions *options, const char *text, Arena *arena, Error *error) {
    const char *item = text;
    for (const char *colon = strchr(text, ':'); colon; colon = strchr(colon + 1, ':')) {
        const char *end = strchrnul(colon, ',');
        ColumnType type;
        if (!column_type_from_name(span_trim(span_between(colon + 1, end)), &type)) continue;
        *ARENA_PUSH(arena, options->types, options->type_count) =
            (TypeOverride){.name = span_trim(span_between(item, colon)), .type = type};
        item = *end ? end + 1 : end;
    }
    if (*item)
        refuse(error, "types", item,
               "name:type between commas, where a type is number, category, text, datetime or tensor");
}

bool options_decode(ReadOptions *options, const json_t *texts, Arena *arena, Error *error) {
    *options = (ReadOptions){
        .format = json_text_at(texts, "format"),
        .encoding = json_text_at(texts, "encoding"),
        .missing = json_text_at(texts, "missing"),
        .sheet = json_text_at(texts, "sheet"),
        .member = json_text_at(texts, "member"),
        .delimiter = decode_delimiter(texts, error),
        .quote = (char)choose(texts, "quoting", QUOTES, '"', "double, single or none", error),
        .header = choose(texts, "header", HEADERS, HEADER_UNKNOWN, "true or false", error),
        .decimal = choose(texts, "decimal", MARKS, MARK_UNKNOWN, "point or comma", error),
        .date_order = choose(texts, "date_order", ORDERS, ORDER_UNKNOWN, "day_first, month_first or year_first", error),
        .keeps_all_rows = choose(texts, "all_rows", FLAGS, false, "true or false", error),
    };
    const char *picture_size = json_text_at(texts, "image_size"), *types = json_text_at(texts, "types");
    const char *skip = json_text_at(texts, "skip");
    options->is_year_first = json_text_at(texts, "date_order") && options->date_order == ORDER_UNKNOWN;
    if (picture_size) decode_picture_size(options, picture_size, error);
    if (types) decode_types(options, types, arena, error);
    if (skip) decode_skip(options, skip, error);
    return !error_is_set(error);
}
