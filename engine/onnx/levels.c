/* The one_hot and ordinal encodings, as a table from each spelling to its level.
 *
 * /predict cleans a text before it looks it up, and ONNX has no operators for that. So the table lists the levels, the
 * other spellings that the training data had, and a few likely ones. Each of those is read as /predict would read it.
 */
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/data/column_schema.h"
#include "engine/onnx/encoders.h"

#include <ctype.h>

/* A column with no more levels than this also gets the likely spellings, which is all that a model of 1.0.0 has. */
enum { FEW_LEVELS = 1000, REQUEST_BYTES = 64 << 10, MOST_SPELLINGS = 4000000, MOST_SPELLING_BYTES = 256 << 20 };
static const char *const BOOLEAN_SPELLINGS[] = {"true", "false", "yes", "no", "t",   "f",
                                                "y",    "n",     "1",   "0",  "1.0", "0.0"};

typedef struct {
    OnnxGraph *graph;
    const Encoder *encoder;
    const json_t *schema; /* the column's entry */
    NameMap candidates, level_by_text;
} Table;

static void add_in_usual_cases(Table *table, const char *text) {
    Arena *arena = table->graph->arena;
    char *lower = arena_format(arena, "%s", text), *upper = arena_format(arena, "%s", text);
    for (size_t i = 0; text[i]; i++) {
        lower[i] = (char)tolower((unsigned char)text[i]);
        upper[i] = (char)toupper((unsigned char)text[i]);
    }
    name_map_add(&table->candidates, arena, lower, 0);
    name_map_add(&table->candidates, arena, upper, 0);
    lower[0] = upper[0];
    name_map_add(&table->candidates, arena, lower, 0);
}

static void list_candidates(Table *table, json_t *recorded) {
    NameMap levels = table->encoder->vocabulary;
    const char *text;
    json_t *unused;
    json_object_foreach (recorded, text, unused)
        name_map_add(&table->candidates, table->graph->arena, text, 0);
    for (int64_t i = 0; levels.count <= FEW_LEVELS && i < levels.count; i++)
        add_in_usual_cases(table, key_at(levels, i));
    ColumnSchema schema;
    column_schema_from_json(table->schema, &schema);
    for (size_t i = 0; schema.booleans[true][0] && i < COUNT_OF(BOOLEAN_SPELLINGS); i++)
        add_in_usual_cases(table, BOOLEAN_SPELLINGS[i]);
}

/* The dataset has a row for each candidate from `first` on. */
static void add_known(Table *table, const Dataset *dataset, int64_t first) {
    const Encoder *encoder = table->encoder;
    Arena arena = {0};
    Binding binding = {encoder, dataset_match_column(dataset, encoder->column)};
    bool is_bound =
        binding.column && binding.column->codes && encoder->encoding->bind(&binding, &arena, NULL, table->graph->error);
    for (int64_t row = 0; is_bound && row < dataset->rows; row++) {
        int32_t code = binding.column->codes[row];
        if (code >= 0 && binding.index_by_code[code] >= 0)
            name_map_add(&table->level_by_text, table->graph->arena, key_at(table->candidates, first + row),
                         binding.index_by_code[code]);
    }
    arena_free(&arena);
}

/* Reads some candidates from `first` on as the rows of one request. Returns where they end. */
static int64_t read_candidates(Table *table, int64_t first) {
    json_auto_t *rows = json_array(), *schema = json_pack("[O?]", table->schema);
    int64_t end = first;
    for (size_t bytes = 0; end < table->candidates.count && bytes < REQUEST_BYTES; end++) {
        const char *text = key_at(table->candidates, end);
        json_array_append_new(rows, json_pack("{s:s}", table->encoder->column, text));
        bytes += strlen(table->encoder->column) + strlen(text);
    }
    char *request = json_to_text(rows);
    PredictionInput input = {INPUT_ROWS, request, strlen(request), end - first};
    SCOPED_ARENA arena = {0};
    Dataset *dataset = dataset_from_input(&input, dataset_decode_schema(schema, &arena), NULL, table->graph->error);
    if (dataset) add_known(table, dataset, first);
    dataset_close(dataset);
    free(request);
    return end;
}

/* A CSV's bare cells are trimmed, so a padded text means what it does without its padding. */
static void add_padded(Table *table, int64_t count, const char *before, const char *after) {
    Buffer padded = {.limit = SIZE_HUGE};
    for (int64_t i = 0; before && after && i < count; i++) {
        const NameEntry *entry = table->level_by_text.entries[i];
        buffer_clear(&padded);
        buffer_format(&padded, "%s%s%s", before, entry->name, after);
        name_map_add(&table->level_by_text, table->graph->arena, buffer_text(&padded), entry->value);
    }
    buffer_free(&padded);
}

static int64_t count_bytes(NameMap texts) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < texts.count; i++)
        bytes += (int64_t)strlen(key_at(texts, i));
    return bytes;
}

/* False if there would be too many, or they would be too long. */
static bool add_paddings(Table *table, const json_t *paddings) {
    int64_t count = table->level_by_text.count, text_bytes = count_bytes(table->level_by_text), bytes = 0;
    for (size_t i = 0; i < json_array_size(paddings); i++) {
        const json_t *before = json_array_get(json_array_get(paddings, i), 0);
        const json_t *after = json_array_get(json_array_get(paddings, i), 1);
        bytes += text_bytes + count * (int64_t)(json_string_length(before) + json_string_length(after));
        if (count * (int64_t)(i + 1) > MOST_SPELLINGS || bytes > MOST_SPELLING_BYTES) return false;
        add_padded(table, count, json_string_value(before), json_string_value(after));
    }
    if (table->encoder->vocabulary.count > FEW_LEVELS) return true;
    add_padded(table, count, " ", "");
    add_padded(table, count, "", " ");
    return true;
}

static NameMap list_spellings(const OnnxInputs *inputs, const Encoder *encoder) {
    OnnxGraph *graph = inputs->graph;
    const json_t *recorded = json_object_get(encoder->record, "spellings");
    Table table = {graph, encoder, onnx_column_schema(inputs, encoder->column)};
    for (int64_t i = 0; i < encoder->vocabulary.count; i++)
        name_map_add(&table.level_by_text, graph->arena, key_at(encoder->vocabulary, i), i);
    list_candidates(&table, json_object_get(recorded, "texts"));
    for (int64_t first = 0; first < table.candidates.count;)
        first = read_candidates(&table, first);
    if (json_flag_at(recorded, "has_too_many") || !add_paddings(&table, json_object_get(recorded, "paddings")))
        error_set(graph->error, ERROR_INVALID, "not_in_onnx",
                  "the training data spelled the levels of \"%.200s\" in more ways than an ONNX file can list; trim "
                  "the column's cells, and train again",
                  encoder->column);
    return table.level_by_text;
}

/* The keys, which the caller adds, are in the order of `levels`. Any other input gives `none`. */
static OnnxValue *label_encoder(OnnxValue *x, NameMap levels, int64_t none) {
    int64_t *indices = arena_alloc(x->graph->arena, (size_t)levels.count, sizeof *indices);
    for (int64_t i = 0; i < levels.count; i++)
        indices[i] = levels.entries[i]->value;
    OnnxValue *node = ONNX("LabelEncoder", x);
    node->is_classical = true;
    onnx_with_list(node, "values_int64s", ONNX_INT64, indices, levels.count);
    return onnx_with_integer(node, "default_int64", none);
}

static OnnxValue *look_up_text(const OnnxInputs *inputs, const Encoder *encoder) {
    NameMap spellings = list_spellings(inputs, encoder);
    const char **keys = arena_alloc(inputs->graph->arena, (size_t)spellings.count, sizeof *keys);
    for (int64_t i = 0; i < spellings.count; i++)
        keys[i] = key_at(spellings, i);
    OnnxValue *x = onnx_column_input(inputs, encoder->column, ONNX_STRING, SHAPE(1));
    return onnx_with_list(label_encoder(x, spellings, encoder->vocabulary.count), "keys_strings", ONNX_STRING, keys,
                          spellings.count);
}

static OnnxValue *look_up_float32(OnnxValue *x, NameMap levels) {
    float *keys = arena_alloc(x->graph->arena, (size_t)levels.count, sizeof *keys);
    for (int64_t i = 0; i < levels.count; i++)
        keys[i] = (float)strtod(key_at(levels, i), NULL);
    return onnx_with_list(label_encoder(x, levels, levels.count), "keys_floats", ONNX_FLOAT, keys, levels.count);
}

/* LabelEncoder 2 takes no float64, so each level is compared. With no match, the last of equals is one past them. */
static OnnxValue *look_up_float64(OnnxValue *x, NameMap levels) {
    double *keys = arena_alloc(x->graph->arena, (size_t)levels.count, sizeof *keys);
    for (int64_t i = 0; i < levels.count; i++)
        keys[i] = strtod(key_at(levels, i), NULL);
    OnnxValue *matches = onnx_cast(ONNX("Equal", x, onnx_reals(x->graph, ONNX_DOUBLE, keys, levels.count)), ONNX_FLOAT);
    OnnxValue *first = ONNX("ArgMax", onnx_pad(matches, INTEGERS(0, 0, 0, 1)));
    return onnx_with_integer(onnx_with_integer(first, "axis", 1), "select_last_index", true);
}

Encoded onnx_translate_one_hot(const OnnxInputs *inputs, const Encoder *encoder) {
    const char *type = json_text_at(onnx_column_schema(inputs, encoder->column), "type");
    if (!text_equals(type, column_type_name(COLUMN_NUMBER)))
        return (Encoded){.index = onnx_reshape(look_up_text(inputs, encoder), INTEGERS(-1))};
    OnnxNumber x = onnx_number_input(inputs, encoder->column);
    OnnxValue *index = x.type == ONNX_FLOAT ? look_up_float32(x.value, encoder->vocabulary)
                                            : look_up_float64(x.value, encoder->vocabulary);
    return (Encoded){.index = onnx_reshape(index, INTEGERS(-1))};
}

Encoded onnx_translate_ordinal(const OnnxInputs *inputs, const Encoder *encoder) {
    OnnxValue *index = onnx_translate_one_hot(inputs, encoder).index, *column = onnx_reshape_rows(index, SHAPE(1));
    OnnxValue *is_missing = ONNX("Equal", column, onnx_integers(inputs->graph, INTEGERS(encoder->vocabulary.count)));
    OnnxValue *level = onnx_cast(column, ONNX_FLOAT);
    return (Encoded){ONNX("Where", is_missing, onnx_float(inputs->graph, NAN), level), index};
}
