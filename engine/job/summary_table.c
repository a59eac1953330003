/* A summary as Keras 2.3 prints it. Trees list their inputs in place of layers. */
#include "engine/job.h"

#include "engine/base/json.h"

#include <stdlib.h>

enum { MOST_COLUMNS = 4, LEAST_WIDTH = 10, MOST_WIDTH = 1000, CELL_BYTES = 1024 };

typedef struct {
    Buffer *text;
    int width, column_count;
    int ends[MOST_COLUMNS];
} TextTable;

static bool parse_width(TextTable *table, const char *line_length, Error *error) {
    char *end;
    long width = strtol(line_length, &end, 10);
    if (*end || width < LEAST_WIDTH || width > MOST_WIDTH)
        return error_set(error, ERROR_INVALID, "invalid_parameter", "line_length must be a whole number from %d to %d",
                         LEAST_WIDTH, MOST_WIDTH);
    table->width = (int)width;
    return true;
}

static bool parse_positions(TextTable *table, const char *text, Error *error) {
    double positions[MOST_COLUMNS] = {0};
    bool is_valid = true;
    for (int i = 0; is_valid && i < table->column_count; i++) {
        char *end;
        positions[i] = strtod(text, &end);
        is_valid = positions[i] > (i ? positions[i - 1] : 0) && positions[i] <= MOST_WIDTH &&
                   *end == (i + 1 < table->column_count ? ',' : '\0');
        text = end + 1;
    }
    if (!is_valid)
        return error_set(
            error, ERROR_INVALID, "invalid_parameter",
            "positions must be %d rising numbers between commas: fractions of the line, or columns up to %d",
            table->column_count, MOST_WIDTH);
    double unit = positions[table->column_count - 1] <= 1 ? table->width : 1;
    for (int i = 0; i < table->column_count; i++)
        table->ends[i] = (int)(positions[i] * unit);
    return true;
}

/* Appends exactly `width` characters: the text, cut or padded. A control character would break the table. */
static void append_cell(Buffer *text, const char *cell, int64_t width, bool pads) {
    for (; *cell; cell++) {
        bool starts_character = (*cell & 0xC0) != 0x80;
        if (starts_character && width-- <= 0) return;
        buffer_append(text, (unsigned char)*cell < ' ' || *cell == 0x7F ? "?" : cell, 1);
    }
    if (pads && width > 0) buffer_format(text, "%*s", (int)width, "");
}

static void append_row(const TextTable *table, const char *const cells[MOST_COLUMNS]) {
    for (int i = 0; i < table->column_count; i++) {
        bool is_last = i + 1 == table->column_count;
        append_cell(table->text, cells[i] ? cells[i] : "", table->ends[i] - (i ? table->ends[i - 1] : 0) - !is_last,
                    true);
        buffer_append_text(table->text, is_last ? "\n" : " ");
    }
}

static void append_rule(const TextTable *table, const char *character) {
    for (int i = 0; i < table->width; i++)
        buffer_append_text(table->text, character);
    buffer_append_text(table->text, "\n");
}

static void append_layer(const TextTable *table, const json_t *layer) {
    const json_t *shape = json_object_get(layer, "output_shape"), *connections = json_object_get(layer, "connections");
    char title[CELL_BYTES], params[24];
    snprintf(title, sizeof title, "%s (%s)", json_text_at(layer, "name"), json_text_at(layer, "class_name"));
    snprintf(params, sizeof params, "%lld", (long long)json_integer_at(layer, "params"));
    SCOPED_BUFFER sizes = {.limit = CELL_BYTES};
    buffer_append_text(&sizes, json_is_string(shape) ? json_string_value(shape) : "(None");
    for (size_t axis = 1; axis < json_array_size(shape); axis++)
        buffer_format(&sizes, ", %lld%s", (long long)json_integer_value(json_array_get(shape, axis)),
                      axis + 1 == json_array_size(shape) ? ")" : "");
    append_row(table,
               (const char *[]){title, buffer_text(&sizes), params, json_string_value(json_array_get(connections, 0))});
    for (size_t i = 1; table->column_count == MOST_COLUMNS && i < json_array_size(connections); i++)
        append_row(table, (const char *[]){"", "", "", json_string_value(json_array_get(connections, i))});
}

static void append_total(const TextTable *table, const char *title, json_int_t total) {
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%lld", (long long)total);
    buffer_format(table->text, "%s params: ", title);
    for (int i = 0; i < length; i++)
        buffer_format(table->text, "%s%c", i > 0 && (length - i) % 3 == 0 ? "," : "", digits[i]);
    buffer_append_text(table->text, "\n");
}

static void append_layers(const TextTable *table, const json_t *summary) {
    const json_t *layers = json_object_get(summary, "layers");
    append_row(table, (const char *[]){"Layer (type)", "Output Shape", "Param #", "Connected to"});
    append_rule(table, "=");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        append_layer(table, json_array_get(layers, i));
        append_rule(table, i + 1 < json_array_size(layers) ? "_" : "=");
    }
    append_total(table, "Total", json_integer_at(summary, "total_params"));
    append_total(table, "Trainable", json_integer_at(summary, "trainable_params"));
    append_total(table, "Non-trainable", json_integer_at(summary, "non_trainable_params"));
}

static void append_trees(const TextTable *table, const json_t *trees) {
    const json_t *inputs = json_object_get(trees, "inputs");
    append_row(table, (const char *[]){"Input", "Gain", "Splits", ""});
    append_rule(table, "=");
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const json_t *input = json_array_get(inputs, i);
        char gain[24], splits[24];
        snprintf(gain, sizeof gain, "%.1f%%", 100 * json_number_at(input, "gain"));
        snprintf(splits, sizeof splits, "%lld", (long long)json_integer_at(input, "splits"));
        append_row(table, (const char *[]){json_text_at(input, "name"), gain, splits, ""});
    }
    append_rule(table, "=");
    buffer_format(table->text, "Trees: %lld\nLeaves: %lld\n", (long long)json_integer_at(trees, "count"),
                  (long long)json_integer_at(trees, "leaves"));
}

bool job_summary_table(const json_t *summary, const char *line_length, const char *positions, Buffer *text,
                       Error *error) {
    bool is_chain = json_flag_at(summary, "is_chain");
    TextTable table = {text, is_chain ? 65 : 98, is_chain ? 3 : 4};
    if (line_length && !parse_width(&table, line_length, error)) return false;
    if (!positions) positions = is_chain ? ".45,.85,1" : ".33,.55,.67,1";
    if (!parse_positions(&table, positions, error)) return false;
    const char *name = json_text_at(summary, "name");
    buffer_append_text(text, "Model: \"");
    append_cell(text, name ? name : "model", CELL_BYTES, false);
    buffer_append_text(text, "\"\n");
    append_rule(&table, "_");
    if (json_object_get(summary, "trees"))
        append_trees(&table, json_object_get(summary, "trees"));
    else
        append_layers(&table, summary);
    append_rule(&table, "_");
    return !text->overflowed ||
           error_set(error, ERROR_TOO_LARGE, "too_large", "the table is too long; ask for the JSON form");
}
